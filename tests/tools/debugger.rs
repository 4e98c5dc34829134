//! `--debug`, under gdb.

use std::fs;

use ilrun_sdk::Dialect;

use crate::{Run, Sandbox, beside, compile, has};

/// Gives gdb each command in turn, and requires its answer. `@mark` stands for the line of `zoo.cs` with that comment.
#[track_caller]
fn session(dialect: Dialect, steps: &[(&str, &str)]) {
    const PROMPT: &str = "(the next command)";
    let (sandbox, source) = (Sandbox::new(), fs::read_to_string(beside("zoo.cs")).unwrap());
    let located = |text: &str| match text.split_once('@') {
        Some((before, mark)) => {
            let index = source.lines().position(|line| line.ends_with(&format!("// {mark}"))).unwrap();
            format!("{before}zoo.cs:{}", index + 1)
        }
        None => text.to_owned(),
    };
    let script: String = steps.iter().map(|(command, _)| format!("echo {PROMPT}\n{}\n", located(command))).collect();
    fs::write(sandbox.path("script"), format!("set debuginfod enabled off\nset breakpoint pending on\n{script}"))
        .unwrap();

    let mut gdb = sandbox.ilrun_under("gdb", "-nx -batch -x script --args");
    let run = Run::of(gdb.arg("--debug").arg(compile(&beside("zoo.cs"), dialect))).exits(0);
    let answers: Vec<_> = run.stdout.split(PROMPT).skip(1).collect();
    assert_eq!(answers.len(), steps.len());
    for (answer, (_, expected)) in answers.iter().zip(steps) {
        has(answer, &[&located(expected)]);
    }
}

#[test]
#[ignore = "needs gdb"]
fn every_kind_of_value_is_printed_by_name() {
    session(
        Dialect::Debug,
        &[
            ("break @stop", ""),
            ("run", "/@stop"),
            ("print answer", "= 42\n"),
            ("print captured", "= 1.5\n"),
            ("print dog.Legs", "= 4\n"),
            ("print dog.Friend.Friend.Legs", "= 4\n"),
            ("print dog.Diet", "= Zoo::Diet::Meat\n"),
            ("print unknown", "= Zoo::Diet::Unknown\n"),
            ("print *dog.Name", r#"= {Length = 3, Chars = u"Rex"}"#),
            ("print primes.Items[2]", "= 5\n"),
            ("print *primes", "= {Length = 4, Items = {2, 3, 5, 7}}"),
            ("print grid.Items", "= {{1, 2, 3}, {4, 5, 6}}"),
            ("print place", "= {X = 1, Y = 2}"),
            ("print names._items.Items[0].Chars", r#"= u"Ann""#),
            ("print Zoo::Dog::Count", "= 7\n"),
            ("print Zoo::Dog::Walks", "= 3\n"),
            ("print Zoo::Unused::Visits", "= 0\n"),
            ("print *grow", "= {Value = 9, Longer = 0x0, Wider = 0x0}"),
            ("ptype *grow.Longer.Longer", "Wider;"),
            ("ptype *grow.Longer.Longer.Longer.Longer", "<incomplete type>"),
        ],
    );
}

#[test]
#[ignore = "needs gdb"]
fn steps_and_backtraces_follow_the_source() {
    session(
        Dialect::Debug,
        &[
            ("break @stop", ""),
            ("run", "/@stop"),
            ("step", "/@first"),
            ("backtrace 2", "/@stop"),
            ("info args", "meals = 2"),
            ("print *this", "{<Zoo::Animal> = {Legs = 4, "),
            ("next", "Count++;"),
            ("print grams", "= 300\n"),
            ("finish", "= 300\n"),
            ("tbreak @move", ""),
            ("continue", "Zoo::Program::Move (position=..., step=10)"),
            ("next", ""),
            ("print position", "{X = 11, Y = 2}"),
            ("tbreak @lap", ""),
            ("condition $bpnum lap == 1", ""),
            ("continue", "/@lap"),
            ("print twice", "= 2\n"),
            ("break @lambda", ""),
            ("continue", "Zoo::Program::Main ()"),
            ("continue", "name=0x"),
            ("print captured", "= 1.5\n"),
            ("backtrace 3", "List`1[System.String].ForEach"),
        ],
    );
}

#[test]
#[ignore = "needs gdb"]
fn a_breakpoint_waits_for_its_method_even_a_leaf_of_optimised_il() {
    session(Dialect::Script, &[("break @leaf", ""), ("run", "/@leaf"), ("print number", "= 21\n")]);
}
