//! The options that name a file to write.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use clap::builder::{PathBufValueParser, TypedValueParser};

/// Parses the file's name. An option whose file was forgotten takes the program for it, so a program is refused.
pub fn file() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().try_map(|path| match is_program(&path) {
        true => Err("this is a program, which would be overwritten. Name a file to write, and then the program"),
        false => Ok(path),
    })
}

/// C#, a script, an assembly or an executable.
fn is_program(path: &Path) -> bool {
    let is_binary = || {
        let mut start = [0; 4];
        File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
            && (start.starts_with(b"MZ") || start == *b"\x7FELF")
    };
    path.is_file() && (ilrun_sdk::is_source(path) || is_binary())
}
