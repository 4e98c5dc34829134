//! Runs each shell script in `tests/defaults`. One exits 0 if `$ILRUN`, with no options, behaves as `dotnet` does.
//!
//! They start the C# compiler afresh, so they are among the slow tests.

#[expect(dead_code, reason = "the scripts compile their own programs")]
mod support;

use std::fs;
use std::path::Path;
use std::process::{Command, ExitCode};

use libtest_mimic::{Arguments, Trial};
use support::{Run, Sandbox};

fn main() -> ExitCode {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/defaults");
    let mut scripts: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    scripts.retain(|file| file.extension().is_some_and(|extension| extension == "sh"));
    scripts.sort();
    assert!(!scripts.is_empty(), "no scripts in tests/defaults");
    let trials = scripts.into_iter().map(|script| {
        let name = script.file_stem().unwrap().display().to_string();
        let check = move || {
            run(&script);
            Ok(())
        };
        Trial::test(name, check).with_ignored_flag(true)
    });
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit_code()
}

fn run(script: &Path) {
    let sandbox = Sandbox::new();
    let ilrun = sandbox.ilrun();
    let mut shell = Command::new("sh");
    for (name, value) in ilrun.get_envs() {
        match value {
            Some(value) => shell.env(name, value),
            None => shell.env_remove(name),
        };
    }
    Run::of(shell.arg(script).current_dir(sandbox.path("")).env("ILRUN", ilrun.get_program())).exits(0);
}
