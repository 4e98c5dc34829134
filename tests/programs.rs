//! Runs every C# program in `tests/programs`, and every benchmark kernel, in every mode.
//!
//! `X.expected` holds what dotnet prints for `X.cs`. `X.stdin` is optional, and so is `X.c`, which is made into
//! `./X.so`. Comments may give `// args: a b`, `// exit: N` and `// stderr: its first words`. Without the last, nothing
//! may reach standard error. Where processors differ, each has an `X.<processor>.expected`. A kernel runs at
//! scale 1 against `X.small.expected`.
//!
//! The right output proves little by itself, since a method that fails to compile is interpreted and gives it too. So
//! each run also writes its statistics, which must show that no compilation failed and that the mode did its work.
//!
//! Tests are named `folder::program::mode`: `cargo test --test programs -- ::jit` runs one mode.

mod support;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use ilrun_sdk::Dialect;
use libtest_mimic::{Arguments, Trial};
use support::program::{Program, read};
use support::{Run, Sandbox, compile};

/// Waiting for each compilation takes long, so the quick tests run only these folders in [`Mode::LowThresholds`].
const QUICK_TO_COMPILE: [&str; 3] = ["language", "reports", "kernels"];
/// How often a program may end before any compiled code has arrived, as it can on a busy machine.
const MAX_LOST_RACES: usize = 10;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Interp,
    Jit,
    /// As users run it. A short program may never be compiled at all.
    Tiered,
    /// Methods and loops change tier while they are in use. The program waits for each compilation, so its code arrives
    /// at the same point in every run.
    LowThresholds,
    /// The program does not wait, so code is installed while threads are running what it replaces.
    Racing,
    /// Code is replaced and freed as often as can be, between as many collections.
    Replacing,
    /// First code comes from Cranelift, as it does where there is no baseline compiler.
    Quick,
    GcStress,
    /// Tests the maps of compiled frames.
    CompiledStress,
    /// The run after one that has filled the cache.
    Warm,
    /// The same with little left to interpret, so that it tests stored code, its assumptions and its maps.
    WarmCode,
}

impl Mode {
    const ALL: [(Mode, &str, &str); 11] = [
        (Mode::Interp, "interp", "--tier interp"),
        (Mode::Jit, "jit", "--tier jit"),
        (Mode::Tiered, "tiered", "--tier tiered"),
        (Mode::LowThresholds, "low_thresholds", "--tier tiered --tier-threshold 8 --osr-threshold 8 --deterministic"),
        (Mode::Racing, "racing", "--tier tiered --tier-threshold 2 --osr-threshold 3 --tier-stress"),
        (
            Mode::Replacing,
            "replacing",
            "--tier-threshold 60 --osr-threshold 60 --deterministic --tier-stress --gc-stress",
        ),
        (Mode::Quick, "quick", "--tier-threshold 30 --osr-threshold 300 --deterministic --no-opt baseline"),
        (Mode::GcStress, "gc_stress", "--tier tiered --gc-stress"),
        (Mode::CompiledStress, "compiled_stress", "--tier jit --gc-stress"),
        (Mode::Warm, "warm", "--tier tiered"),
        (Mode::WarmCode, "warm_code", "--tier-threshold 12 --osr-threshold 12 --optimize-threshold 1 --gc-stress"),
    ];

    fn is_slow_for(self, folder: &str) -> bool {
        matches!(self, Mode::CompiledStress | Mode::Replacing | Mode::Quick)
            || (matches!(self, Mode::LowThresholds | Mode::Warm | Mode::WarmCode)
                && !QUICK_TO_COMPILE.contains(&folder))
    }

    /// Requires the counts that show that a run was what this mode says.
    fn check_counts(self, folder: &str, sandbox: &Sandbox) {
        let require = |name: &str, holds: fn(u64) -> bool| {
            assert!(holds(sandbox.stat(name)), "unexpected {name} in {}", read(&sandbox.path("stats.json")));
        };
        let none = |name| require(name, |count| count == 0);
        let some = |name| require(name, |count| count > 0);
        none("jit_failures");
        match self {
            Mode::Interp => ["methods_compiled", "loops_compiled", "osr_entries"].into_iter().for_each(none),
            // A method that is too large to compile is interpreted, and is counted as refused.
            Mode::Jit | Mode::CompiledStress => {
                assert_eq!(
                    sandbox.stat("methods_interpreted"),
                    sandbox.stat("jit_refusals"),
                    "interpreted, and refused"
                );
            }
            // Elsewhere some programs have no loop at all.
            Mode::LowThresholds if QUICK_TO_COMPILE.contains(&folder) => some("loops_compiled"),
            Mode::Warm => some("cache_bytecode_used"),
            Mode::WarmCode => some("cache_code_used"),
            Mode::Tiered | Mode::LowThresholds | Mode::Racing | Mode::Replacing | Mode::Quick | Mode::GcStress => {}
        }
        if self == Mode::Replacing && sandbox.stat("methods_compiled") > 100 {
            ["methods_optimized", "code_bytes_freed"].into_iter().for_each(some);
        }
        if !matches!(self, Mode::Jit | Mode::CompiledStress) {
            some("methods_interpreted");
        }
        if matches!(self, Mode::Jit | Mode::CompiledStress | Mode::LowThresholds) {
            some("methods_compiled");
        }
        if matches!(self, Mode::GcStress | Mode::CompiledStress | Mode::Replacing) {
            some("gc_young_collections");
        }
    }
}

impl Program {
    fn of_kernel(source: PathBuf) -> Program {
        let stdout = read(&source.with_extension("small.expected"));
        Program { source, args: "1".to_owned(), status: 0, stdout, stderr: None }
    }

    fn check(&self, mode: Mode, options: &str) {
        for _ in 0..MAX_LOST_RACES {
            let sandbox = Sandbox::new();
            match mode {
                Mode::Warm => (0..2).for_each(|_| self.fill_cache(&sandbox, options)),
                Mode::WarmCode => self.fill_cache(&sandbox, &options.replace(" --gc-stress", "")),
                _ => {}
            }
            self.run(&sandbox, &mut sandbox.ilrun(), options);
            mode.check_counts(&stem(self.source.parent().unwrap()), &sandbox);
            if mode != Mode::Racing || sandbox.stat("methods_compiled") > 0 {
                return;
            }
        }
        panic!("nothing was compiled in {MAX_LOST_RACES} runs");
    }

    /// What the program leaves, but for its cache, must not disturb its next run.
    fn fill_cache(&self, sandbox: &Sandbox, options: &str) {
        // A run that is made for its archive waits for the compiler.
        self.run(sandbox, sandbox.ilrun().env("ILRUN_TRAINING", "1"), options);
        for file in entries(&sandbox.path("")).filter(|file| !file.ends_with(".cache")) {
            fs::remove_file(&file).or_else(|_| fs::remove_dir_all(&file)).unwrap();
        }
    }

    /// Requires the right status and output, and leaves the statistics in the sandbox.
    fn run(&self, sandbox: &Sandbox, ilrun: &mut Command, options: &str) {
        sandbox.build_c_half(&self.source);
        ilrun.args(options.split(' ')).args(["--stats-json", "stats.json"]);
        ilrun.arg(compile(&self.source, Dialect::Plain)).args(self.args.split_whitespace());
        let stdin = self.source.with_extension("stdin");
        if stdin.exists() {
            ilrun.stdin(File::open(stdin).unwrap());
        }
        let Run { stderr, .. } = Run::of(ilrun).exits(self.status).prints(&self.stdout);
        let is_expected = self.stderr.as_ref().map_or(stderr.is_empty(), |start| stderr.starts_with(start));
        let has_complaint = stderr.contains("ilrun:") || stderr.contains("panicked at");
        assert!(is_expected && !has_complaint, "unexpected standard error:\n{stderr}");
    }
}

fn main() -> ExitCode {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut trials = Vec::new();
    for folder in entries(&root.join("tests/programs")).filter(|entry| entry.is_dir()) {
        trials.extend(trials_for(&folder, Program::of_test));
    }
    trials.extend(trials_for(&root.join("benches/programs/kernels"), Program::of_kernel));
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

fn trials_for(folder: &Path, describe: fn(PathBuf) -> Program) -> Vec<Trial> {
    let mut trials = Vec::new();
    // Mode by mode, so that parallel tests compile different programs instead of waiting for the same one.
    for (mode, name, options) in Mode::ALL {
        for source in entries(folder).filter(|file| file.extension().is_some_and(|extension| extension == "cs")) {
            let trial = Trial::test(format!("{}::{}::{name}", stem(folder), stem(&source)), move || {
                describe(source).check(mode, options);
                Ok(())
            });
            trials.push(trial.with_ignored_flag(mode.is_slow_for(&stem(folder))));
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

fn stem(path: &Path) -> String {
    path.file_stem().unwrap().to_string_lossy().into_owned()
}
