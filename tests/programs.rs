//! Runs every C# program in `tests/programs`, and every benchmark kernel, in every mode.
//!
//! `X.expected` holds what dotnet prints for `X.cs`. `X.stdin`, and the comments `// exit: N` and `// args: a b`, are
//! optional, and so is `X.c`, which is made into `./X.so`. A kernel runs at scale 1 against `X.small.expected`, and
//! the JIT must not fail on any of its methods.
//!
//! Tests are named `folder::program::mode`: `cargo test --test programs -- ::jit` runs one mode.

mod support;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use ilrun_sdk::Dialect;
use libtest_mimic::{Arguments, Trial};
use support::{Run, Sandbox, compile};

/// It tests the maps of compiled frames, and is among the slow tests.
const SLOW_MODE: &str = "compiled_stress";

const MODES: [(&str, &[&str]); 6] = [
    ("interp", &["--tier", "interp"]),
    ("jit", &["--tier", "jit"]),
    ("tiered", &["--tier", "tiered"]),
    // Nearly every method and loop changes tier while it is in use.
    ("low_thresholds", &["--tier", "tiered", "--tier-threshold", "2", "--osr-threshold", "3"]),
    ("gc_stress", &["--tier", "tiered", "--gc-stress"]),
    (SLOW_MODE, &["--tier", "jit", "--gc-stress"]),
];

type Check = fn(source: &Path, options: &[&str]);

fn main() -> ExitCode {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut trials = Vec::new();
    for folder in entries(&root.join("tests/programs")).filter(|entry| entry.is_dir()) {
        trials.extend(trials_for(&folder, check_program));
    }
    trials.extend(trials_for(&root.join("benches/programs/kernels"), check_kernel));
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

fn trials_for(folder: &Path, check: Check) -> Vec<Trial> {
    let mut trials = Vec::new();
    // Mode by mode, so that parallel tests compile different programs instead of waiting for the same one.
    for (mode, options) in MODES {
        for source in entries(folder).filter(|file| file.extension().is_some_and(|extension| extension == "cs")) {
            let [folder, program] = [folder, &source].map(|path| path.file_stem().unwrap().display());
            let trial = Trial::test(format!("{folder}::{program}::{mode}"), move || {
                check(&source, options);
                Ok(())
            });
            trials.push(trial.with_ignored_flag(mode == SLOW_MODE));
        }
    }
    assert!(!trials.is_empty(), "no programs in {}", folder.display());
    trials
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let mut entries: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    entries.sort();
    entries.into_iter()
}

fn check_program(source: &Path, options: &[&str]) {
    let text = read(source);
    let header = |prefix: &str| text.lines().find_map(|line| line.strip_prefix(prefix));

    let sandbox = Sandbox::new();
    sandbox.build_c_half(source);
    let mut ilrun = sandbox.ilrun();
    ilrun.args(options).arg(compile(source, Dialect::Plain)).args(header("// args: ").unwrap_or("").split_whitespace());
    let stdin = source.with_extension("stdin");
    if stdin.exists() {
        ilrun.stdin(File::open(stdin).unwrap());
    }
    let status = header("// exit: ").map_or(0, |status| status.trim().parse().unwrap());
    Run::of(&mut ilrun).exits(status).prints(&read(&source.with_extension("expected")));
}

fn check_kernel(source: &Path, options: &[&str]) {
    let sandbox = Sandbox::new();
    let mut ilrun = sandbox.ilrun();
    ilrun.args(options).args(["--stats-json", "stats.json"]).arg(compile(source, Dialect::Plain)).arg("1");
    Run::of(&mut ilrun).exits(0).prints(&read(&source.with_extension("small.expected")));
    assert_eq!(sandbox.stat("jit_failures"), 0, "jit_failures");
}

fn read(file: &Path) -> String {
    fs::read_to_string(file).unwrap_or_else(|error| panic!("{}: {error}", file.display()))
}
