//! How a test program is run, and what it must do.

use std::path::{Path, PathBuf};
use std::{env, fs};

pub struct Program {
    pub source: PathBuf,
    pub args: String,
    pub status: i32,
    pub stdout: String,
    /// How its standard error starts, if it has any.
    pub stderr: Option<String>,
}

impl Program {
    /// `X.cs` must print `X.expected`, unless there is one for the processor, such as `X.aarch64.expected`.
    /// `PROCESSOR_UNDER_TEST` names that of an emulated build.
    pub fn of_test(source: PathBuf) -> Program {
        let processor = env::var("PROCESSOR_UNDER_TEST").unwrap_or(env::consts::ARCH.to_owned());
        let (text, own) = (read(&source), source.with_extension(format!("{processor}.expected")));
        let header = |prefix: &str| text.lines().find_map(|line| line.strip_prefix(prefix)).map(str::to_owned);
        Program {
            args: header("// args: ").unwrap_or_default(),
            status: header("// exit: ").map_or(0, |status| status.trim().parse().unwrap()),
            stdout: read(&if own.exists() { own } else { source.with_extension("expected") }),
            stderr: header("// stderr: "),
            source,
        }
    }
}

pub fn read(file: &Path) -> String {
    fs::read_to_string(file).unwrap_or_else(|error| panic!("{}: {error}", file.display()))
}
