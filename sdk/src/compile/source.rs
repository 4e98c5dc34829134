//! A C# file as read from disk: its name, its bytes, and its `#:` directives.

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

pub(super) struct Source {
    /// Absolute and without `..`, so that its ancestors are the folders above it.
    pub path: PathBuf,
    pub bytes: Vec<u8>,
}

impl Source {
    pub fn read(path: &Path) -> Result<Self> {
        let bytes = fs::read(path).trying_to("read", path)?;
        let mut absolute = path::absolute(path).trying_to("find", path)?;
        if let (Some(dir), Some(name)) = (absolute.parent(), absolute.file_name())
            && dir.components().any(|part| part == path::Component::ParentDir)
        {
            absolute = dir.canonicalize().trying_to("find", path)?.join(name);
        }
        Ok(Self { path: absolute, bytes })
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

    /// Each line after its `#:`. Directives count only before the first token, so that a `#:` in a string or a comment is not one.
    pub fn directives(&self) -> Vec<String> {
        let text = self.text();
        let mut rest = text.trim_start_matches('\u{feff}');
        let mut directives = Vec::new();
        loop {
            rest = rest.trim_start();
            if let Some(directive) = rest.strip_prefix("#:") {
                directives.extend(directive.split(['\n', '\r']).next().map(|line| line.trim().to_owned()));
            }
            let trivia = match rest.as_bytes() {
                [b'#', ..] | [b'/', b'/', ..] => rest.split_once(['\n', '\r']),
                [b'/', b'*', ..] => rest[2..].split_once("*/"),
                _ => None,
            };
            let Some((_, after)) = trivia else { return directives };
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
        let cases: [(_, &[&str]); _] = [
            ("", &[]),
            ("#!/usr/bin/env ilrun\nreturn 0;", &[]),
            ("var s = @\"\n#:package A\n\";", &[]),
            ("/*/\n#:package A\n*/ return 0;", &[]),
            ("// #:package A\n/* open", &[]),
            ("\u{feff}#:property A=B", &["property A=B"]),
            ("#!/bin/x\r\n// c\r\n/* d\r\n */\r\n  #:package A@1\r\nreturn 0;", &["package A@1"]),
            ("#:project ../lib\n#:sdk A\n", &["project ../lib", "sdk A"]),
        ];
        for (text, expected) in cases {
            let utf16 = || [0xfeff].into_iter().chain(text.encode_utf16());
            let encodings = [
                text.into(),
                utf16().flat_map(u16::to_le_bytes).collect(),
                utf16().flat_map(u16::to_be_bytes).collect(),
            ];
            for bytes in encodings {
                assert_eq!(Source { path: "/app.cs".into(), bytes }.directives(), expected, "{text:?}");
            }
        }
    }
}
