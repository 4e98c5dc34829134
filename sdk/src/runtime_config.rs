//! Reads `app.runtimeconfig.json`: the framework that a program was built for, and its `AppContext` properties.
//!
//! A program for an older .NET always rolls forward, whatever its `rollForward` says: there is nothing else to run it
//! on. Only a policy from the command line is enforced. Like dotnet's host, the reader accepts a byte order mark,
//! comments, bytes that are not UTF-8, and anything after the first value.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use json_comments::StripComments;
use semver::Version;
use serde_json::Value;

use crate::error::IoContext;
use crate::installation::versions_in;
use crate::{DOTNET, Error, Framework, HostOptions, Result, is_supported};

pub(crate) const BASE_FRAMEWORK: &str = "Microsoft.NETCore.App";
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
    /// The name and version of each shared framework, in the file's order.
    pub(crate) references: Vec<(String, String)>,
    /// The target framework's moniker, such as `net10.0`.
    pub(crate) moniker: Option<String>,
    /// The host's options, with what the files and the environment add to them.
    pub(crate) host: HostOptions,
}

impl RuntimeConfig {
    /// Reads the files beside `assembly`. A program without them has no settings. Like dotnet's host, this
    /// adds the start-up hooks that the environment names.
    pub fn of(assembly: &Path) -> Result<Self> {
        Self::with(assembly, HostOptions::default())
    }

    /// The same, under the host's options.
    pub fn with(assembly: &Path, mut host: HostOptions) -> Result<Self> {
        for named in host.runtime_config.iter().chain(&host.deps_file) {
            fs::metadata(named).trying_to("read", named)?;
        }
        let path = host.runtime_config.clone().unwrap_or_else(|| assembly.with_extension("runtimeconfig.json"));
        let mut config = read_json(&path)?.map_or(Ok(Self::default()), |json| Self::from_json(&json, &path))?;
        host.probing_paths.append(&mut config.host.probing_paths);
        // This one only gives defaults, and dotnet passes over it if it is damaged.
        let development = path.with_extension("dev.json");
        if let Ok(Some(json)) = read_json(&development) {
            let mut defaults = Self::from_json(&json, &development).unwrap_or_default();
            defaults.properties.retain(|(name, _)| config.properties.iter().all(|(own, _)| own != name));
            config.properties.extend(defaults.properties);
            host.probing_paths.extend(defaults.host.probing_paths);
        }
        if host.additional_deps.is_empty() {
            host.additional_deps = paths_in_variable("DOTNET_ADDITIONAL_DEPS");
        }
        config.host = host;
        if let Ok(inherited) = std::env::var("DOTNET_STARTUP_HOOKS") {
            let own = config.properties.extract_if(.., |(name, _)| name == STARTUP_HOOKS).map(|(_, hooks)| hooks);
            let hooks = own.fold(inherited, |all, own| format!("{all}:{own}"));
            config.properties.push((STARTUP_HOOKS.to_owned(), hooks));
        }
        Ok(config)
    }

    /// The version of the base framework that the host's options call for, from the installation of `newest`.
    pub fn base_framework(&self, newest: Framework, assembly: &Path) -> Result<Framework> {
        let versions = newest.dir().parent().unwrap_or(newest.dir());
        self.chosen_version(BASE_FRAMEWORK, versions, assembly)?.map_or(Ok(newest), |dir| Framework::at(&dir))
    }

    /// The folder among a framework's `versions` that the host's options call for, if they have a say.
    pub(crate) fn chosen_version(&self, name: &str, versions: &Path, assembly: &Path) -> Result<Option<PathBuf>> {
        let first = self.references.first().map_or(BASE_FRAMEWORK, |(first, _)| first);
        if let Some(version) = self.host.framework_version.as_ref().filter(|_| name == first) {
            let dir = versions.join(version.to_string());
            return if is_supported(version) && dir.is_dir() { Ok(Some(dir)) } else { Err(Error::NoSuchVersion(dir)) };
        }
        let wanted = self.references.iter().find(|(known, _)| known == name).map(|(_, text)| Version::parse(text));
        let (Some(policy), Some(Ok(wanted))) = (self.host.roll_forward, wanted) else { return Ok(None) };
        let mut installed = versions_in(versions);
        installed.retain(|(version, dir)| is_supported(version) && dir.join(format!("{name}.deps.json")).is_file());
        match (installed.iter().rfind(|(found, _)| policy.allows(&wanted, found)), installed.last()) {
            (None, Some((found, _))) => {
                let (path, name, found) = (assembly.to_owned(), name.to_owned(), found.clone());
                Err(Error::RollForwardRefused { path, name, wanted: wanted.into(), policy, found })
            }
            (allowed, _) => Ok(allowed.map(|(_, dir)| dir.clone())),
        }
    }

    pub(crate) fn is_switched_on(&self, switch: &str) -> bool {
        self.properties.iter().any(|(name, value)| name == switch && value.eq_ignore_ascii_case("true"))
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
        let probing = &options["additionalProbingPaths"];
        let probing = probing.as_array().into_iter().flatten().chain([probing]).filter_map(Value::as_str);
        let host = HostOptions { probing_paths: probing.map(PathBuf::from).collect(), ..Default::default() };
        Ok(Self { properties, host, moniker: options["tfm"].as_str().map(str::to_owned), ..target })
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
            config.references.extend((!is_included).then(|| (name.to_owned(), version.to_owned())));
            config.is_self_contained |= is_included && target == DOTNET;
        }
        match options["tfm"].as_str().and_then(|moniker| moniker.strip_prefix("net")) {
            Some(version) if major_minor(version).is_some_and(|target| target > DOTNET) => Err(newer(version)),
            _ => Ok(config),
        }
    }
}

pub(crate) fn paths_in_variable(name: &str) -> Vec<PathBuf> {
    let list = std::env::var_os(name).unwrap_or_default();
    std::env::split_paths(&list).filter(|path| !path.as_os_str().is_empty()).collect()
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
