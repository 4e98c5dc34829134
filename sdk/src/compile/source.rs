//! A C# file as read from disk: its name, its bytes, and what its `#:` directives ask of the build.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::path::{self, Path, PathBuf};

use crate::Result;
use crate::error::IoContext;

/// Whether `path` is C# to compile: a `.cs` file, or a script of any other name that starts with `#!`.
pub fn is_source(path: &Path) -> bool {
    match path.extension().and_then(OsStr::to_str).map(str::to_ascii_lowercase).as_deref() {
        Some("cs") => true,
        Some("dll" | "exe") => false,
        _ => {
            let mut start = [0; 2];
            path.is_file()
                && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
                && &start == b"#!"
        }
    }
}

/// What it takes to build a file, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Needs {
    /// No directives: the compiler alone.
    Compiler,
    /// Properties, packages or an SDK: `dotnet build`.
    Build,
    /// Projects or more sources: `dotnet build`, on every run, since they may have changed.
    OtherFiles,
}

pub(super) struct Source {
    /// Absolute.
    pub path: PathBuf,
    pub bytes: Vec<u8>,
}

impl Source {
    pub fn read(path: &Path) -> Result<Self> {
        let bytes = fs::read(path).trying_to("read", path)?;
        Ok(Self { path: path::absolute(path).trying_to("find", path)?, bytes })
    }

    pub fn dir(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// The file's name, without the characters that the compiler would take for syntax.
    pub fn file_name(&self) -> String {
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        name.trim().replace(|c: char| c.is_control() || r#""*,:;<=>?\|"#.contains(c), "_")
    }

    pub fn assembly_name(&self) -> String {
        Path::new(&self.file_name()).file_stem().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// The program among a build's output. A directive may have given it another name than the file's.
    pub fn program_in(&self, dir: &Path) -> Option<PathBuf> {
        let program = |name: &str| Some(dir.join(format!("{name}.dll"))).filter(|dll| dll.is_file());
        program(&self.assembly_name()).or_else(|| {
            let mut entries = fs::read_dir(dir).ok()?.flatten();
            entries.find_map(|entry| program(entry.file_name().to_str()?.strip_suffix(".runtimeconfig.json")?))
        })
    }

    /// Directives count only before the first token, so that a `#:` in a string or a comment is not one.
    pub fn needs(&self) -> Needs {
        let text = self.text();
        let mut rest = text.trim_start_matches('\u{feff}');
        let mut needs = Needs::Compiler;
        loop {
            rest = rest.trim_start();
            if let Some(directive) = rest.strip_prefix("#:") {
                needs = needs.max(match directive.split_whitespace().next() {
                    Some("property" | "package" | "sdk") => Needs::Build,
                    _ => Needs::OtherFiles,
                });
            }
            let trivia = match rest.as_bytes() {
                [b'#', ..] | [b'/', b'/', ..] => rest.split_once(['\n', '\r']),
                [b'/', b'*', ..] => rest[2..].split_once("*/"),
                _ => None,
            };
            let Some((_, after)) = trivia else { return needs };
            rest = after;
        }
    }

    fn text(&self) -> Cow<'_, str> {
        let unit = match self.bytes[..] {
            [0xff, 0xfe, ..] => u16::from_le_bytes,
            [0xfe, 0xff, ..] => u16::from_be_bytes,
            _ => return String::from_utf8_lossy(&self.bytes),
        };
        String::from_utf16_lossy(&self.bytes.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>()).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn directives_count_only_before_the_first_token() {
        let cases = [
            ("", Needs::Compiler),
            ("#!/usr/bin/env ilrun\nreturn 0;", Needs::Compiler),
            ("var s = @\"\n#:package A\n\";", Needs::Compiler),
            ("/*/\n#:package A\n*/ return 0;", Needs::Compiler),
            ("// #:package A\n/* open", Needs::Compiler),
            ("\u{feff}#:property A=B", Needs::Build),
            ("#!/bin/x\r\n// c\r\n/* d\r\n */\r\n  #:package A@1\r\nreturn 0;", Needs::Build),
            ("#:project ../lib\n#:sdk A\n", Needs::OtherFiles),
        ];
        for (text, expected) in cases {
            let utf16 = || [0xfeff].into_iter().chain(text.encode_utf16());
            let encodings = [
                text.into(),
                utf16().flat_map(u16::to_le_bytes).collect(),
                utf16().flat_map(u16::to_be_bytes).collect(),
            ];
            for bytes in encodings {
                assert_eq!(Source { path: "/app.cs".into(), bytes }.needs(), expected, "{text:?}");
            }
        }
    }
}
