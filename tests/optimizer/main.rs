//! Golden tests of the optimiser: a few lines of C# beside the SSA that they become.
//!
//! `golden/X.cs` is about the optimisation that `--no-opt X` switches off, or about what is always on. Its paragraphs are
//! members of one class, and may use `prelude.cs`. A paragraph is a *case* if it ends with a comment like this:
//!
//! ```text
//! static int Twice(int x) => x * 2;
//! /* fires on Twice(i)
//! b0(v0): weight 1.00
//!   ...
//! */
//! ```
//!
//! The call is made for each `i` from 0 up, until the method is compiled with that profile. A case that `fires` must come
//! out differently with its optimisation off. One that `holds back` shows where the optimisation would be wrong or would
//! not pay, and one that `shows` is about what cannot be switched off.
//!
//! `golden/polish.cs` shows x86-64 machine code instead, and is a test only there.
//!
//! After a change to the optimiser, run `BLESS=1 cargo test --test optimizer` and read the difference.

#[allow(dead_code, reason = "each suite uses a part of it")]
#[path = "../support/mod.rs"]
mod support;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, fs};

use ilrun_jit::Optimization;
use ilrun_sdk::Dialect;
use support::{Run, Sandbox, compile};

/// Each case is called this often, and is compiled at the last call. No loop is compiled by itself.
const CALLS: &str = "100";
const TIERING: [&str; 6] =
    ["--deterministic", "--optimize-threshold=0", "--tier-threshold", CALLS, "--osr-threshold", "1000000"];
const OF_MACHINE_CODE: &str = "polish.cs";

struct GoldenFile {
    path: PathBuf,
    paragraphs: Vec<Paragraph>,
}

struct Paragraph {
    code: String,
    case: Option<Case>,
}

struct Case {
    claim: String,
    call: String,
    ssa: String,
}

impl Paragraph {
    fn parse(text: &str) -> Paragraph {
        let Some((code, comment)) = text.split_once("\n/* ") else {
            return Paragraph { code: text.into(), case: None };
        };
        let parts = || {
            Some((comment.split_once(" on ")?.0, comment.split_once(" on ")?.1.strip_suffix("*/")?.split_once('\n')?))
        };
        let (claim, (call, ssa)) = parts().unwrap_or_else(|| panic!("not a case:\n{text}"));
        assert!(["fires", "holds back", "shows"].contains(&claim), "no such claim:\n{text}");
        Paragraph { code: code.into(), case: Some(Case { claim: claim.into(), call: call.into(), ssa: ssa.into() }) }
    }
}

impl Case {
    fn method(&self) -> &str {
        self.call.split('(').next().unwrap()
    }
}

impl GoldenFile {
    fn cases(&self) -> impl Iterator<Item = &Case> {
        self.paragraphs.iter().filter_map(|paragraph| paragraph.case.as_ref())
    }

    fn bless(&self, printed: &HashMap<String, String>) {
        let text = |Paragraph { code, case }: &Paragraph| match case {
            Some(case) => format!("{code}\n/* {} on {}\n{}*/\n", case.claim, case.call, printed[case.method()]),
            None => format!("{code}\n"),
        };
        fs::write(&self.path, self.paragraphs.iter().map(text).collect::<Vec<_>>().join("\n")).unwrap();
    }
}

fn beside(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/optimizer").join(name)
}

static FILES: LazyLock<Vec<GoldenFile>> = LazyLock::new(|| {
    let mut paths: Vec<_> = fs::read_dir(beside("golden")).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| cfg!(target_arch = "x86_64") || !path.ends_with(OF_MACHINE_CODE));
    paths.sort();
    let read = |path: PathBuf| {
        let paragraphs = fs::read_to_string(&path).unwrap().trim_end().split("\n\n").map(Paragraph::parse).collect();
        GoldenFile { path, paragraphs }
    };
    paths.into_iter().map(read).collect()
});

/// All the cases as one program. It leaves out the SSA, so blessing does not make it compile again.
static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
    let (mut members, mut calls) = (String::new(), String::new());
    for Paragraph { code, case } in FILES.iter().flat_map(|file| &file.paragraphs) {
        if let Some(Case { call, .. }) = case {
            members += "[MethodImpl(MethodImplOptions.NoInlining)]\n";
            calls += &format!("for (int i = 0; i < {CALLS}; i++) {call};\n");
        }
        members += &format!("{code}\n");
    }
    let prelude = fs::read_to_string(beside("prelude.cs")).unwrap();
    let source = Path::new(env!("CARGO_TARGET_TMPDIR")).join("optimizer_cases.cs");
    fs::write(&source, format!("{prelude}partial class Cases {{\n{members}static void Main() {{\n{calls}}}\n}}\n"))
        .unwrap();
    compile(&source, Dialect::Plain)
});

/// What each case of these files becomes, by the name of its method.
fn print(files: &[GoldenFile], options: &[&str]) -> HashMap<String, String> {
    let mut printed = HashMap::new();
    for (stage, start) in [("ssa", "b0"), ("asm", "  0x0000")] {
        let of_stage = files.iter().filter(|file| file.path.ends_with(OF_MACHINE_CODE) == (stage == "asm"));
        let all = LazyLock::new(|| print_stage(stage, options));
        for name in of_stage.flat_map(GoldenFile::cases).map(Case::method) {
            let text = all.get(name).filter(|text| text.starts_with(start));
            printed.insert(name.to_owned(), text.unwrap_or_else(|| panic!("{name} was not compiled")).clone());
        }
    }
    printed
}

fn print_stage(stage: &str, options: &[&str]) -> HashMap<String, String> {
    let sandbox = Sandbox::new();
    let mut dis = sandbox.ilrun();
    dis.arg("dis").arg(&*PROGRAM).args(["Cases.*", "--stage", stage, "--run"]).args(TIERING).args(options);
    let run = Run::of(&mut dis).exits(0);
    assert_eq!(run.stderr, "");
    let method = |listing: &str| {
        let name = listing.strip_prefix("Cases.")?.split('(').next()?;
        let graph = listing.lines().skip(1).filter(|line| !line.starts_with("  ;"));
        Some((name.to_owned(), graph.map(|line| format!("{line}\n")).collect::<String>()))
    };
    run.stdout.split("\n\n").filter_map(method).collect()
}

static PRINTED: LazyLock<HashMap<String, String>> = LazyLock::new(|| print(&FILES, &[]));

#[test]
fn each_case_becomes_its_golden_ssa() {
    if env::var_os("BLESS").is_some() {
        return FILES.iter().for_each(|file| file.bless(&PRINTED));
    }
    let mut differences = String::new();
    for file in FILES.iter() {
        for case in file.cases().filter(|case| PRINTED[case.method()] != case.ssa) {
            let (path, name) = (file.path.display(), case.method());
            differences += &format!("{path}: {name}\n--- expected\n{}--- got\n{}\n", case.ssa, PRINTED[name]);
        }
    }
    assert!(differences.is_empty(), "{differences}If that is right, run again with BLESS=1.");
}

#[test]
fn each_optimisation_is_what_makes_its_cases_fire() {
    // These decide which methods get SSA, and leave that of each as it is.
    let of_tiering = [Optimization::Share, Optimization::Baseline];
    let applies = |it: &&Optimization| cfg!(target_arch = "x86_64") || **it != Optimization::Polish;
    for name in Optimization::ALL.iter().filter(|it| !of_tiering.contains(it)).filter(applies).map(|it| it.name()) {
        let file = FILES.iter().find(|file| file.path.ends_with(format!("{name}.cs")));
        let file = file.unwrap_or_else(|| panic!("there is no golden/{name}.cs"));
        for claim in ["fires", "holds back"] {
            assert!(file.cases().any(|case| case.claim == claim), "golden/{name}.cs has no case that {claim}");
        }
        let without = print(std::slice::from_ref(file), &["--no-opt", name]);
        for method in file.cases().filter(|case| case.claim == "fires").map(Case::method) {
            assert!(without[method] != PRINTED[method], "{method} is the same without {name}:\n{}", without[method]);
        }
    }
}
