//! `ilrun dis`. To renew a golden file, run its command on `shapes.cs` and read the difference.

use std::fs;

use crate::{Sandbox, beside, has};

#[track_caller]
fn dis(words: &str) -> String {
    Sandbox::with_shapes().run(&format!("dis shapes.dll {words}")).exits(0).stdout
}

#[test]
fn il_and_ir_match_the_golden_files() {
    for (method, stage) in [("Total", "il"), ("Parse", "il"), ("Twice", "ir"), ("Pick", "ir")] {
        let golden = fs::read_to_string(beside(&format!("golden/{method}.{stage}"))).unwrap();
        Sandbox::with_shapes().run(&format!("dis shapes.dll Shapes.{method} --stage {stage}")).exits(0).prints(&golden);
    }
}

#[test]
fn the_compilers_stages_are_shown_with_addresses_named() {
    has(&dis("Shapes.Twice --stage ssa"), &["Shapes.Twice(System.Int32)\n", "Add"]);
    has(&dis("Shapes.Twice --stage clif"), &["function", "iadd"]);
    has(&dis("Shapes.Total --stage asm"), &["did not inline Shapes.Rounded", "; Shapes.all", "ret"]);
}

#[test]
fn a_generic_method_is_shown_for_the_types_given() {
    has(&dis("Shapes.Size --stage ir --type-args int"), &["Shapes.Size[System.Int32]()", "return 4"]);
    has(&dis("Shapes.Size --stage ir"), &["Shapes.Size[System.Object]()", "return -1"]);
    has(&dis("List.Add --type-args string"), &["List`1[System.String].Add(System.String)", "stelem"]);
}

#[test]
fn a_run_shows_the_code_that_ran_and_the_profile_behind_it() {
    let text = dis("Shapes.Total --run --deterministic --tier-threshold 500 --optimize-threshold 0 --stage asm");
    has(
        &text,
        &[
            "compiled after 500 calls",
            "when this compilation ended",
            "ran 500 times",
            "75% on Square, 25% on Disc",
            "inlined Square.Area()",
        ],
    );
    has(&text, &["; type Square  ; IL_001a\n", "cmp", "; type Disc"]);
    has(&text, &["; Shapes.Rounded(System.Double)  ; IL_002c\n"]);
    has(&text, &["inlined into Shapes.Main(System.String[]) loop at IL_"]);
}

#[test]
fn a_run_shows_each_level_with_its_reason() {
    let text =
        dis("Shapes.Total --run --deterministic --tier-threshold 500 --tier-stress --no-opt baseline --stage ssa");
    has(
        &text,
        &["compiled quickly after 500 calls", "count work", "compiled after 1 samples", "inlined Square.Area()"],
    );
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_run_shows_baseline_code() {
    let text = dis("Shapes.Total --run --deterministic --tier-threshold 500 --tier-stress --stage asm");
    has(&text, &["compiled in one pass after 500 calls", "push %rbp", "ret", "compiled after 1 samples"]);
}

#[test]
fn a_run_shows_loops_that_were_entered_while_they_ran() {
    let text = dis("Shapes.Main --run --deterministic --osr-threshold 700 --stage asm");
    has(&text, &["loop at IL_", "compiled after 700 iterations", "ret", "the interpreter entered the code"]);
}

#[test]
fn splicing_is_shown_in_the_caller_and_in_the_callee() {
    has(&dis("Shapes.Main --stage ir"), &["spliced Shapes.Twice(System.Int32)"]);
    has(&dis("Shapes.Twice --run --stage asm"), &["no machine code of its own", "spliced into Shapes.Main"]);
    for option in ["--no-opt splice", "--debug"] {
        has(&dis(&format!("Shapes.Main --stage ir {option}")), &["call Shapes.Twice(System.Int32)"]);
    }
}

#[test]
fn mistakes_are_explained() {
    let sandbox = Sandbox::with_shapes();
    for (words, said) in [
        ("Shapes.Totl", "The nearest names are:\n  Shapes.Total\n"),
        ("Shapes.Fail --run", "Shapes.Fail never ran"),
        ("Shapes.Size --type-args int,int", "--type-args must give 1"),
        ("Shapes.Size --type-args Absent", "no type is named Absent"),
    ] {
        has(&sandbox.run(&format!("dis shapes.dll {words}")).exits(125).stderr, &["shapes.dll: ", said]);
    }
    has(&dis("Shape.Area"), &["it has no IL"]);
}
