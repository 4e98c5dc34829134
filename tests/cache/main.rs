//! The cache between runs, from the outside.

#[allow(dead_code, reason = "each test binary uses a part of it")]
#[path = "../support/mod.rs"]
mod support;

mod folder;
mod staleness;
mod using;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use ilrun_sdk::Dialect;
use support::{Run, Sandbox, compile, sdk};

/// All that is called a few dozen times gets its best code, and at the same point in every run.
const EAGER: [&str; 6] = [
    "--tier-threshold=40",
    "--osr-threshold=100",
    "--optimize-threshold=0",
    "--deterministic",
    "--cache",
    "--stats-json=stats.json",
];
const SECRET: i64 = 0x5EC2_E7AB_CDEF_1234;

fn state() -> &'static Path {
    static BUILT: LazyLock<PathBuf> =
        LazyLock::new(|| compile(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cache/state.cs"), Dialect::Plain));
    &BUILT
}

fn in_mode<'a>(command: &'a mut Command, mode: &str) -> &'a mut Command {
    command.env("MODE", mode).env("SECRET", (SECRET + i64::from(mode == "secret")).to_string())
}

/// What dotnet prints for `state.cs`.
fn expected(mode: &str) -> String {
    Run::of(in_mode(Command::new(sdk().root().join("dotnet")).arg(state()), mode)).exits(0).stdout
}

impl Sandbox {
    fn state(&self, options: &[&str], mode: &str) -> Command {
        let mut ilrun = self.ilrun();
        in_mode(ilrun.args(options).arg(state()), mode);
        ilrun
    }

    /// Runs `state.cs` in its usual mode, and requires the right output.
    fn run_state(&self, options: &[&str]) -> Run {
        static EXPECTED: LazyLock<String> = LazyLock::new(|| expected(""));
        Run::of(&mut self.state(options, "")).exits(0).prints(&EXPECTED)
    }

    fn cache(&self) -> PathBuf {
        self.path(".cache/ilrun/code")
    }

    fn cache_files(&self) -> Vec<PathBuf> {
        let mut files: Vec<_> =
            fs::read_dir(self.cache()).into_iter().flatten().map(|file| file.unwrap().path()).collect();
        files.sort();
        files
    }

    /// What `--trace trace.json` says of the cache: each event's name, and its reason.
    fn cache_events(&self) -> String {
        let trace: serde_json::Value = serde_json::from_slice(&fs::read(self.path("trace.json")).unwrap()).unwrap();
        let events = trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["cat"] == "cache");
        events.map(|event| format!("{}: {}\n", event["name"], event["args"]["reason"])).collect()
    }
}

fn traced() -> Vec<&'static str> {
    [&EAGER[..], &["--trace=trace.json", "--trace-only=cache"]].concat()
}
