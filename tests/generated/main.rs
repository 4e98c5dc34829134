//! Generates valid IL, and requires every tier to do with it what dotnet's unoptimised code does.
//!
//! proptest gives each case a [tape](tape::Tape) of numbers. Starting a process costs as much as a hundred cases, so
//! many share an assembly, and so do the candidates when a failure is shrunk.
//!
//! For a longer run of the slow test, set `GENERATED_SEED` and `GENERATED_METHODS`.

mod method;
mod places;
mod statements;
#[allow(dead_code, reason = "each suite uses a part of it")]
#[path = "../support/mod.rs"]
mod support;
mod sweeps;
mod tape;
mod types;
mod values;

use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use ilrun_metadata::Element;
use ilrun_metadata::Opcode::*;
use ilrun_metadata::flags::{methods, types as type_flags};
use ilrun_metadata::write::{Code, Type, Writer, method_signature};
use ilrun_sdk::Dialect;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use support::{Run, Sandbox, compile, sdk};
use tape::Tape;
use types::{Module, Ty};

const CONFIG: &str = r#"{"runtimeOptions": {"framework": {"name": "Microsoft.NETCore.App", "version": "10.0.0"}}}"#;
const TAPE_LENGTH: usize = 2000;
const MAX_BATCH: usize = 500;
/// Fewer cases store too little code to show that it is used.
const MIN_BATCH: usize = 50;
/// Of dotnet, in one batch.
const MAX_CRASHES: usize = 3;
const SHRINKING_BATCH: usize = 60;
/// In seconds. Wrong code may loop for ever.
const TIME_LIMIT: &str = "170";
const SHRINKING_TIME_LIMIT: &str = "30";

/// Interpreted, compiled with no profile, compiled with one, each loop entered at its first turn, and replaced again and again.
/// The interpreter's second run has the IR of its first, and its third the bytecode. The last run has the machine code that
/// the two before made, of methods and of loops.
const MODES: [&str; 12] = [
    "--tier interp",
    "--tier interp",
    "--tier interp",
    "--tier jit",
    "--deterministic --tier-threshold 3 --osr-threshold 1000000 --optimize-threshold 0 --gc-stress",
    "--deterministic --tier-threshold 1000000 --osr-threshold 1",
    "--deterministic --tier-threshold 2 --osr-threshold 40 --tier-stress --gc-stress",
    "--deterministic --tier-threshold 1 --osr-threshold 1000000 --optimize-threshold 1000000 --gc-stress",
    "--deterministic --tier-threshold 2 --osr-threshold 40 --tier-stress --no-opt baseline",
    "--deterministic --cache --tier-threshold 3 --osr-threshold 2",
    "--deterministic --cache --tier-threshold 3 --osr-threshold 2",
    "--deterministic --cache --tier-threshold 3 --osr-threshold 2 --gc-stress --stats-json stats.json",
];

#[test]
fn a_few_generated_methods_agree_with_dotnet() {
    Bench::new().check(1, 100);
}

#[test]
#[ignore = "slow"]
fn many_generated_methods_agree_with_dotnet() {
    let setting = |name, default| env::var(name).map_or(default, |text| text.parse().unwrap());
    Bench::new().check(setting("GENERATED_SEED", 2), setting("GENERATED_METHODS", 1500) as usize);
}

#[test]
fn a_failure_shrinks_to_a_small_method() {
    // Stands in for a tier that gets every `mul` wrong.
    let multiplies = |tape: &Tape| {
        let (bytes, _) = assemble(&mut [tape.clone()]);
        let image = ilrun_metadata::Image::parse(&bytes).unwrap();
        let rows = 1..=image.row_count(ilrun_metadata::Table::MethodDef);
        rows.map(|row| image.method_body(image.method_def(row).unwrap().rva).unwrap().code).any(|code| {
            let decode = |offset| ilrun_metadata::decode(code, offset).ok();
            std::iter::successors(decode(0), |last| decode(last.next)).any(|found| found.opcode == Mul)
        })
    };
    let mut found = tapes(4).filter(multiplies).map(read).find(|tape| tape.position() > 400).unwrap();
    found = shrink(found, |candidates| candidates.iter().position(multiplies));
    assert!(multiplies(&found) && found.position() < 100, "{} choices are left", found.position());
}

fn tapes(seed: u64) -> impl Iterator<Item = Tape> {
    let mut runner = TestRunner::new(Config { rng_seed: RngSeed::Fixed(seed), ..Config::default() });
    let numbers = proptest::collection::vec(any::<u32>(), TAPE_LENGTH);
    std::iter::repeat_with(move || Tape::new(numbers.new_tree(&mut runner).unwrap().current()))
}

/// An assembly whose `Main` prints a line for each case, and how many methods the cases have. It reads the tapes.
fn assemble(tapes: &mut [Tape]) -> (Vec<u8>, usize) {
    let mut module = Module(Writer::new("cases"));
    let (void, object) = (Type::Plain(Element::Void), module.token(Ty::Object));
    let (driver, case) = (module.class("Driver"), Type::Class(module.class("Case")));
    let check =
        module.0.member_ref(driver, "Check", &method_signature(false, &void, &[Type::Plain(Element::I4), case]));
    let (mut code, mut count) = (Code::new(), 0);
    for (number, tape) in (0..).zip(tapes) {
        module.0.add_type(type_flags::PUBLIC, "", &format!("Case{number}"), object);
        let methods = method::write_case(&mut module, tape);
        count += methods.len();
        code.with(LdcI4, number).op(Ldnull).token(Ldftn, methods[methods.len() - 1].token);
        code.token(Newobj, module.method("Case.:.ctor", &[Ty::Object, Ty::Native], None)).token(Call, check);
    }
    module.0.add_type(type_flags::PUBLIC, "", "Program", object);
    let main = module.0.add_method(methods::STATIC, "Main", &method_signature(false, &void, &[]));
    module.0.set_code(main, code.op(Ret)).unwrap();
    module.0.set_entry_point(main);
    (module.0.finish().unwrap(), count)
}

fn read(tape: Tape) -> Tape {
    let mut tapes = [tape];
    assemble(&mut tapes);
    let [tape] = tapes;
    tape
}

/// Takes the shortest simplification that still fails, until there is none.
fn shrink(mut tape: Tape, mut first_failure: impl FnMut(&[Tape]) -> Option<usize>) -> Tape {
    loop {
        let mut candidates = tape.simplifications();
        candidates.retain(|candidate| read(candidate.clone()).complexity() < tape.complexity());
        let mut batches = candidates.chunks(SHRINKING_BATCH);
        match batches.find_map(|batch| first_failure(batch).map(|index| batch[index].clone())) {
            Some(simpler) => tape = read(simpler),
            None => return tape,
        }
    }
}

/// A folder with the driver, and the cases that were last written.
struct Bench {
    sandbox: Sandbox,
    cases: PathBuf,
}

impl Bench {
    fn new() -> Bench {
        let sandbox = Sandbox::new();
        let driver = compile(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/generated/driver.cs"), Dialect::Plain);
        fs::copy(driver, sandbox.path("driver.dll")).unwrap();
        fs::write(sandbox.path("cases.runtimeconfig.json"), CONFIG).unwrap();
        Bench { cases: sandbox.path("cases.dll"), sandbox }
    }

    fn check(&self, seed: u64, wanted: usize) {
        let (mut tapes, mut done) = (tapes(seed), 0);
        while done < wanted {
            let batch: Vec<_> = tapes.by_ref().take((wanted - done).div_ceil(2).clamp(MIN_BATCH, MAX_BATCH)).collect();
            let (expected, count) = self.write(&batch);
            Run::of(self.sandbox.ilrun().arg("verify").arg(&self.cases)).exits(0);
            for mode in MODES {
                if let Some((index, _)) = self.first_difference(&expected, mode, TIME_LIMIT) {
                    self.report(read(batch[index].clone()), mode);
                }
            }
            let used = self.sandbox.stat("cache_code_used");
            assert!(used > 100, "only {used} stored versions were used");
            done += count;
            println!("seed {seed}: {done} methods agree");
        }
    }

    /// Gives what dotnet prints, and the number of methods. A rare case crashes dotnet itself, and becomes an empty one.
    fn write(&self, tapes: &[Tape]) -> (String, usize) {
        let (mut tapes, mut crashes) = (tapes.to_vec(), 0);
        loop {
            let (bytes, count) = assemble(&mut tapes);
            fs::write(&self.cases, bytes).unwrap();
            let mut dotnet = Command::new(sdk().root().join("dotnet"));
            dotnet.env("DOTNET_JITMinOpts", "1").env("DOTNET_TieredCompilation", "0").env("LANG", "C.UTF-8");
            let Run { status, stdout, stderr } = Run::of(dotnet.arg(&self.cases));
            let done = stdout.lines().count();
            if done == tapes.len() {
                return (stdout, count - crashes);
            }
            let ending = format!("dotnet ends in Case{done} of {} with {status}", self.keep());
            assert!(status.signal() == Some(libc::SIGSEGV) && crashes < MAX_CRASHES, "{ending}\n{stderr}");
            println!("{ending}");
            (tapes[done], crashes) = (Tape::default(), crashes + 1);
        }
    }

    /// The first case that prints another line, ends the process or cannot be compiled, and what ilrun said.
    fn first_difference(&self, expected: &str, mode: &str, seconds: &str) -> Option<(usize, String)> {
        let run = Run::of(self.sandbox.ilrun().args(mode.split(' ')).args(["--timeout", seconds]).arg(&self.cases));
        let mut lines = run.stdout.lines();
        let differing = expected.lines().position(|line| lines.next() != Some(line));
        let named = run.stderr.split("warning: Case").nth(1).and_then(|rest| rest.split('.').next()?.parse().ok());
        let first = differing.into_iter().chain(named).min();
        assert!(first.is_some() || (run.status.success() && run.stderr.is_empty()), "{}\n{}", run.status, run.stderr);
        first.map(|index| (index, format!("{}\n{}", run.status, run.stderr)))
    }

    fn report(&self, tape: Tape, mode: &str) -> ! {
        let fails = |tapes: &[Tape]| self.first_difference(&self.write(tapes).0, mode, SHRINKING_TIME_LIMIT);
        let smallest = shrink(tape, |candidates| Some(fails(candidates)?.0));
        let said = fails(&[smallest]).map_or("It fails only after other cases.".to_owned(), |(_, said)| said);
        let listing = Run::of(self.sandbox.ilrun().arg("dis").arg(&self.cases).arg("Case0.*")).stdout;
        panic!("differs from dotnet: ilrun {mode} {}\n{said}\n{listing}", self.keep());
    }

    /// Copies the cases to where they outlast the test, and gives their path.
    fn keep(&self) -> String {
        let kept = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap().keep();
        for name in ["cases.dll", "cases.runtimeconfig.json", "driver.dll"] {
            fs::copy(self.sandbox.path(name), kept.join(name)).unwrap();
        }
        kept.join("cases.dll").display().to_string()
    }
}
