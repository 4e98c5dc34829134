//! Reads `app.runtimeconfig.json`: the framework that a program was built for, and its `AppContext` properties.
//!
//! A program for an older .NET always rolls forward, whatever its `rollForward` says: there is nothing else to run it
//! on. Like dotnet's host, the reader accepts a byte order mark, comments, bytes that are not UTF-8, and
//! anything after the first value.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use json_comments::StripComments;
use serde_json::Value;

use crate::error::IoContext;
use crate::{DOTNET, Error, Result};

const BASE_FRAMEWORK: &str = "Microsoft.NETCore.App";
const STARTUP_HOOKS: &str = "STARTUP_HOOKS";

/// The settings of a program that ilrun's framework can run.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct RuntimeConfig {
    /// `configProperties`, with booleans and numbers as text, which is how `AppContext` holds them.
    pub properties: Vec<(String, String)>,
    /// The shared frameworks that it needs beside `Microsoft.NETCore.App`.
    pub frameworks: Vec<String>,
    /// Whether its own folder holds .NET 10.
    pub is_self_contained: bool,
}

impl RuntimeConfig {
    /// Reads the files beside `assembly`. A program without them has no settings. Like dotnet's host, this
    /// adds the start-up hooks that the environment names.
    pub fn of(assembly: &Path) -> Result<Self> {
        let path = assembly.with_extension("runtimeconfig.json");
        let mut config = read_json(&path)?.map_or(Ok(Self::default()), |json| Self::from_json(&json, &path))?;
        // This one only gives defaults, and dotnet passes over it if it is damaged.
        let development = assembly.with_extension("runtimeconfig.dev.json");
        if let Ok(Some(json)) = read_json(&development) {
            let mut defaults = Self::from_json(&json, &development).unwrap_or_default().properties;
            defaults.retain(|(name, _)| config.properties.iter().all(|(own, _)| own != name));
            config.properties.extend(defaults);
        }
        if let Ok(inherited) = std::env::var("DOTNET_STARTUP_HOOKS") {
            let own = config.properties.extract_if(.., |(name, _)| name == STARTUP_HOOKS).map(|(_, hooks)| hooks);
            let hooks = own.fold(inherited, |all, own| format!("{all}:{own}"));
            config.properties.push((STARTUP_HOOKS.to_owned(), hooks));
        }
        Ok(config)
    }

    fn from_json(json: &Value, path: &Path) -> Result<Self> {
        let options = &json["runtimeOptions"];
        if !json.is_object() || !(options.is_object() || options.is_null()) {
            return Err(invalid(path, "expected an object, with an object as its runtimeOptions"));
        }
        let target = Self::targeting(options, path)?;

        let as_text = |value: &Value| match value.as_f64() {
            // As dotnet has it, and what reads the digits expects no exponent.
            Some(number) if value.is_f64() && number.fract() == 0.0 && number.abs() < 1e21 => format!("{number:.1}"),
            _ => value.as_str().map_or_else(|| value.to_string(), str::to_owned),
        };
        let properties = match &options["configProperties"] {
            Value::Null => Vec::new(),
            Value::Object(map) => map.iter().map(|(name, value)| (name.clone(), as_text(value))).collect(),
            Value::Array(items) if items.is_empty() => Vec::new(),
            _ => return Err(invalid(path, "configProperties is not an object")),
        };
        Ok(Self { properties, ..target })
    }

    fn targeting(options: &Value, path: &Path) -> Result<Self> {
        let newer = |version: &str| Error::NewerTarget { path: path.to_owned(), version: version.to_owned() };
        let list = |key| options[key].as_array().into_iter().flatten();
        let shared = options.get("framework").into_iter().chain(list("frameworks"));
        // A self-contained program brings its other frameworks along, in its own folder.
        let included = list("includedFrameworks").filter(|framework| framework["name"] == BASE_FRAMEWORK);

        let mut config = Self::default();
        for (framework, is_included) in shared.map(|shared| (shared, false)).chain(included.map(|own| (own, true))) {
            let (Some(name), Some(version)) = (framework["name"].as_str(), framework["version"].as_str()) else {
                return Err(invalid(path, "a framework lacks its name or version"));
            };
            let target = major_minor(version).ok_or_else(|| invalid(path, format!("{version:?} is not a version")))?;
            if target > DOTNET {
                return Err(newer(version));
            }
            config.frameworks.extend((name != BASE_FRAMEWORK).then(|| name.to_owned()));
            config.is_self_contained |= is_included && target == DOTNET;
        }
        match options["tfm"].as_str().and_then(|moniker| moniker.strip_prefix("net")) {
            Some(version) if major_minor(version).is_some_and(|target| target > DOTNET) => Err(newer(version)),
            _ => Ok(config),
        }
    }
}

/// Reads one of the host's files, if it exists.
pub(crate) fn read_json(path: &Path) -> Result<Option<Value>> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        bytes => parse_json(&bytes.trying_to("read", path)?, path).map(Some),
    }
}

fn parse_json(bytes: &[u8], path: &Path) -> Result<Value> {
    let text = String::from_utf8_lossy(bytes);
    let bytes = text.trim_start_matches('\u{feff}').as_bytes();
    // Stripping comments is slow, and only a file that was edited by hand has any.
    serde_json::from_slice(bytes).or_else(|_| {
        // A byte at a time, so that nothing past the value is looked at.
        let first = serde_json::Deserializer::from_reader(StripComments::new(bytes)).into_iter().next();
        first.ok_or_else(|| invalid(path, "it is empty"))?.map_err(|error| invalid(path, error))
    })
}

fn major_minor(version: &str) -> Option<(u64, u64)> {
    let mut parts = version.split(['.', '-']);
    Some((parts.next()?.parse().ok()?, parts.next()?.parse().ok()?))
}

pub(crate) fn invalid(path: &Path, reason: impl ToString) -> Error {
    Error::BadConfig { path: path.to_owned(), reason: reason.to_string() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<RuntimeConfig> {
        let path = Path::new("app.runtimeconfig.json");
        RuntimeConfig::from_json(&parse_json(text.as_bytes(), path)?, path)
    }

    fn targeting(key: &str, name: &str, version: &str) -> Result<RuntimeConfig> {
        let framework = format!(r#"{{"name": "{name}", "version": "{version}"}}"#);
        let value = if key == "framework" { framework } else { format!("[{framework}]") };
        parse(&format!(r#"{{"runtimeOptions": {{"rollForward": "Disable", "{key}": {value}}}}}"#))
    }

    #[test]
    fn properties_are_text_despite_bom_crlf_and_comments() {
        let text = "\u{feff}{ // a line\r\n\"runtimeOptions\": /* a block */ {\"configProperties\": {\r\n\
                    \"a\": true, \"b\": -12, \"c\": \"x://y/*#*/\\\"é\"}}}\r\n// the end";
        let expected = [("a", "true"), ("b", "-12"), ("c", "x://y/*#*/\"é")].map(|(k, v)| (k.into(), v.into()));
        assert_eq!(parse(text).unwrap().properties, expected);
    }

    #[test]
    fn stray_bytes_are_tolerated_and_the_development_file_gives_defaults() {
        let dir = tempfile::tempdir().unwrap();
        let write = |name: &str, properties: &[u8]| {
            let text = [br#"{"runtimeOptions": {"configProperties": {"#, properties, b"}}}}\0"].concat();
            fs::write(dir.path().join(name), text).unwrap();
        };
        write("app.runtimeconfig.json", b"\"a\": \"Jos\xE9\"");
        write("app.runtimeconfig.dev.json", br#""a": 1, "b": 2"#);
        let expected = [("a", "Jos\u{FFFD}"), ("b", "2")].map(|(name, value)| (name.into(), value.into()));
        assert_eq!(RuntimeConfig::of(&dir.path().join("app.dll")).unwrap().properties, expected);
    }

    #[test]
    fn a_missing_or_bare_file_has_no_settings() {
        let dir = tempfile::tempdir().unwrap();
        assert_eq!(RuntimeConfig::of(&dir.path().join("app.dll")).unwrap(), RuntimeConfig::default());
        assert_eq!(parse("{}").unwrap(), RuntimeConfig::default());
    }

    #[test]
    fn older_targets_roll_forward_and_newer_ones_are_refused() {
        for key in ["framework", "frameworks", "includedFrameworks"] {
            for version in ["2.1.0", "9.0.0", "10.0.0-rc.2.1", "10.0.99"] {
                assert!(targeting(key, BASE_FRAMEWORK, version).is_ok(), "{key} {version}");
            }
            for version in ["10.1.0", "11.0.0-preview.1", "100.0.0"] {
                let message = targeting(key, BASE_FRAMEWORK, version).unwrap_err().to_string();
                assert!(message.contains(&format!("built for .NET {version}")), "{message}");
            }
        }
        assert!(matches!(parse(r#"{"runtimeOptions": {"tfm": "net11.0"}}"#), Err(Error::NewerTarget { .. })));
        assert!(parse(r#"{"runtimeOptions": {"tfm": "net48"}}"#).is_ok());
    }

    #[test]
    fn only_shared_frameworks_are_needed_and_only_dotnet_10_can_be_included() {
        const WEB: &str = "Microsoft.AspNetCore.App";
        assert_eq!(targeting("frameworks", WEB, "8.0.0").unwrap().frameworks, [WEB]);
        assert_eq!(targeting("includedFrameworks", WEB, "10.0.0").unwrap(), RuntimeConfig::default());
        assert!(targeting("includedFrameworks", BASE_FRAMEWORK, "10.0.0").unwrap().is_self_contained);
        assert!(!targeting("includedFrameworks", BASE_FRAMEWORK, "9.0.0").unwrap().is_self_contained);
    }

    #[test]
    fn malformed_files_are_named() {
        let texts = [
            "",
            "{",
            "[]",
            "/* open {}",
            r#"{"runtimeOptions": 1}"#,
            r#"{"runtimeOptions": {"framework": {}}}"#,
            r#"{"runtimeOptions": {"framework": {"name": "Microsoft.NETCore.App", "version": "ten"}}}"#,
            r#"{"runtimeOptions": {"configProperties": [1]}}"#,
        ];
        for text in texts {
            let message = parse(text).expect_err(text).to_string();
            assert!(message.starts_with("app.runtimeconfig.json: not a valid"), "{message}");
        }
    }
}
