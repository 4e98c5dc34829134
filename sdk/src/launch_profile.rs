//! Reads the launch profile that `dotnet run` would apply to a C# file.

use std::marker::PhantomData;
use std::path::Path;
use std::{fmt, fs};

use json_comments::StripComments;
use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::Value;

use crate::Error;

#[derive(Debug, PartialEq, Eq)]
pub struct LaunchProfile {
    /// To set in this order.
    pub variables: Vec<(String, String)>,
    /// For a run that has none of its own.
    pub arguments: Vec<String>,
}

impl LaunchProfile {
    /// The profile with this name, or else the first that runs the project, from `Properties/launchSettings.json` or
    /// else `app.run.json`.
    pub fn of(source: &Path, name: Option<&str>) -> crate::Result<Option<LaunchProfile>> {
        let files = [source.with_file_name("Properties/launchSettings.json"), source.with_extension("run.json")];
        let refuse = |path: &Path, reason: String| Error::BadProfile { path: path.to_owned(), reason };
        match files.iter().find(|file| file.is_file()) {
            Some(file) => {
                let text = fs::read_to_string(file).map_err(|cause| cause.to_string());
                text.and_then(|text| Self::parse(&text, name)).map_err(|reason| refuse(file, reason))
            }
            None if name.is_some() => Err(refuse(&files[1], "no such file".to_owned())),
            None => Ok(None),
        }
    }

    fn parse(text: &str, wanted: Option<&str>) -> Result<Option<LaunchProfile>, String> {
        let text = StripComments::new(text.trim_start_matches('\u{feff}').as_bytes());
        let text = std::io::read_to_string(text).map_err(|cause| cause.to_string())?;
        let Profiles(profiles) = serde_json::from_str(&without_trailing_commas(&text)).map_err(|it| it.to_string())?;
        let mut runnable = profiles.into_iter().filter(|(_, profile)| profile["commandName"] == "Project");
        let Some((name, profile)) = runnable.find(|(name, _)| wanted.is_none_or(|it| it.eq_ignore_ascii_case(name)))
        else {
            return wanted.map_or(Ok(None), |name| Err(format!("no profile named {name:?} runs the project")));
        };

        let mut variables = vec![("DOTNET_LAUNCH_PROFILE".to_owned(), name)];
        let urls = profile["applicationUrl"].as_str().filter(|urls| !urls.is_empty());
        variables.extend(urls.map(|urls| ("ASPNETCORE_URLS".to_owned(), urls.to_owned())));
        let own = profile["environmentVariables"].as_object().into_iter().flatten();
        variables.extend(own.filter_map(|(name, value)| Some((name.clone(), value.as_str()?.to_owned()))));
        let is_invalid =
            |(name, value): &&(String, String)| name.is_empty() || name.contains(['=', '\0']) || value.contains('\0');
        if let Some((name, _)) = variables.iter().find(is_invalid) {
            return Err(format!("the environment cannot hold the variable {name:?}"));
        }
        Ok(Some(LaunchProfile {
            variables,
            arguments: words_of(profile["commandLineArgs"].as_str().unwrap_or_default()),
        }))
    }
}

/// Splits a command line as .NET does. Only double quotes group, and backslashes escape only before one of those.
fn words_of(line: &str) -> Vec<String> {
    let (mut words, mut word, mut is_quoted, mut backslashes) = (Vec::new(), None::<String>, false, 0);
    for c in line.chars() {
        if matches!(c, ' ' | '\t') && !is_quoted {
            words.extend(word.take());
        } else if c == '"' {
            let word = word.get_or_insert_default();
            word.truncate(word.len() - backslashes + backslashes / 2);
            if backslashes % 2 == 1 { word.push(c) } else { is_quoted = !is_quoted }
        } else {
            word.get_or_insert_default().push(c);
        }
        backslashes = if c == '\\' { backslashes + 1 } else { 0 };
    }
    words.into_iter().chain(word).collect()
}

/// `dotnet run` allows a comma before a closing bracket, and JSON does not.
fn without_trailing_commas(json: &str) -> String {
    let (mut is_in_string, mut is_escaped) = (false, false);
    let is_kept = |&(at, c): &(usize, char)| {
        is_in_string ^= c == '"' && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        is_in_string || c != ',' || !json[at + 1..].trim_start().starts_with(['}', ']'])
    };
    json.char_indices().filter(is_kept).map(|(_, c)| c).collect()
}

/// A file's profiles in the order that it has them, which a `Value` would not keep.
struct Profiles(Vec<(String, Value)>);

struct InOrder(Vec<(String, Value)>);

/// Reads an object as a `T`.
struct Object<T>(PhantomData<T>);

impl<'de> Deserialize<'de> for Profiles {
    fn deserialize<D: Deserializer<'de>>(file: D) -> Result<Self, D::Error> {
        file.deserialize_map(Object::<Profiles>(PhantomData))
    }
}

impl<'de> Deserialize<'de> for InOrder {
    fn deserialize<D: Deserializer<'de>>(object: D) -> Result<Self, D::Error> {
        object.deserialize_map(Object::<InOrder>(PhantomData))
    }
}

impl<'de> Visitor<'de> for Object<Profiles> {
    type Value = Profiles;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Profiles, A::Error> {
        let mut profiles = Vec::new();
        while let Some(key) = members.next_key::<String>()? {
            if key == "profiles" {
                profiles = members.next_value::<InOrder>()?.0;
            } else {
                members.next_value::<IgnoredAny>()?;
            }
        }
        Ok(Profiles(profiles))
    }
}

impl<'de> Visitor<'de> for Object<InOrder> {
    type Value = InOrder;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object of profiles")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<InOrder, A::Error> {
        std::iter::from_fn(|| members.next_entry().transpose()).collect::<Result<_, _>>().map(InOrder)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: &str = r#"{"$schema": "x", "profiles": { // edited by hand
        "iis": {"commandName": "IISExpress"},
        "web": {"commandName": "Project", "applicationUrl": "http://a", "environmentVariables": {"A": "\",}",},},
        "batch": {"commandName": "Project", "commandLineArgs": "a \"b c\" \"\" it's \\\"d e\\f"}}}"#;

    #[test]
    fn the_first_profile_that_runs_the_project_applies_unless_one_is_named() {
        let variables = [("DOTNET_LAUNCH_PROFILE", "web"), ("ASPNETCORE_URLS", "http://a"), ("A", "\",}")];
        let first = LaunchProfile::parse(FILE, None).unwrap().unwrap();
        assert_eq!(first.variables, variables.map(|(name, value)| (name.into(), value.into())));
        let named = LaunchProfile::parse(FILE, Some("Batch")).unwrap().unwrap();
        assert_eq!(named.arguments, ["a", "b c", "", "it's", "\"d", "e\\f"]);
    }

    #[test]
    fn what_cannot_be_applied_is_refused() {
        assert!(LaunchProfile::parse(FILE, Some("iis")).is_err());
        for text in ["", "[]", r#"{"profiles": 1}"#, &FILE.replace(r#""A""#, r#""A=B""#)] {
            assert!(LaunchProfile::parse(text, None).is_err(), "{text}");
        }
    }
}
