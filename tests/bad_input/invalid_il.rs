//! Each kind of invalid IL: `verify` names it, and running it throws.

use ilrun_metadata::Opcode::*;
use ilrun_metadata::write::{Code, Handler, Label};
use ilrun_metadata::{MethodBody, Table, Token};

use crate::{Trials, assert_has, run};

const INVALID: &str = "System.InvalidProgramException";
const BAD_IMAGE: &str = "System.BadImageFormatException";

/// What `verify` says, what a run prints, and the code.
type Case = (&'static str, &'static str, fn(&mut Code));

/// Goes one of two ways, which then meet.
fn join(code: &mut Code, first: fn(&mut Code) -> &mut Code, second: fn(&mut Code) -> &mut Code) {
    let (other, end) = (code.label(), code.label());
    first(code.with(Ldloc, 0).branch(Brtrue, other)).branch(Br, end);
    second(code.place(other)).place(end).op(Pop).op(Ret);
}

/// Writes a try block and its handler, each given the label after both, then a return.
fn guard(code: &mut Code, kind: Handler, protected: impl Fn(&mut Code, Label), handler: impl Fn(&mut Code, Label)) {
    let (start, end) = (code.here(), code.label());
    protected(code, end);
    let middle = code.here();
    handler(code, end);
    code.place(end).op(Ret).protect(start..middle, kind, middle..end);
}

fn leave(code: &mut Code, end: Label) {
    code.branch(Leave, end);
}

fn end_finally(code: &mut Code, _: Label) {
    code.op(Endfinally);
}

/// Five labels, with a `leave` and two `endfinally`s between them, and one more of those after.
fn ladder(code: &mut Code) -> [Label; 5] {
    let labels = [(); 5].map(|()| code.label());
    code.place(labels[0]).op(Nop).place(labels[1]).branch(Leave, labels[4]);
    code.place(labels[2]).op(Endfinally).place(labels[3]).op(Endfinally).place(labels[4]).op(Ret);
    labels
}

const CASES: [Case; 29] = [
    ("IL_0001: the stack is empty", INVALID, |code| _ = code.op(Nop).op(Pop).op(Ret)),
    ("IL_0001: values are left on the stack", INVALID, |code| _ = code.op(Ldnull).op(Ret)),
    ("IL_0001: truncated: the code ends", INVALID, |code| _ = code.op(Nop)),
    ("IL_0000: there is no such argument or local", INVALID, |code| _ = code.with(Ldloc, 1).op(Pop).op(Ret)),
    ("IL_0001: found object where int32 is needed", INVALID, |code| {
        code.op(Ldnull).with(Stloc, 0).with(Ldloc, 0).op(Throw);
    }),
    ("IL_000a: an integer and a float are combined", INVALID, |code| {
        code.with(LdcI4, 1).with(LdcR8, 0).op(Add).op(Pop).op(Ret);
    }),
    ("stacks of different depths", INVALID, |code| join(code, |code| code.op(Ldnull), |code| code)),
    ("different types, int32 and float64", INVALID, |code| {
        join(code, |code| code.with(LdcI4, 1), |code| code.with(LdcR8, 0));
    }),
    ("different types, int32 and object", INVALID, |code| {
        join(code, |code| code.with(LdcI4, 1), |code| code.op(Ldnull))
    }),
    ("IL_0000: 'trials' has a bad token, 0x0600ffff", BAD_IMAGE, |code| {
        code.token(Ldftn, Token::new(Table::MethodDef, 0xFFFF)).op(Pop).op(Ret);
    }),
    ("IL_0000: the token is not a field", INVALID, |code| {
        code.token(Ldsfld, Token::new(Table::TypeDef, 2)).op(Pop).op(Ret);
    }),
    ("IL_0000: the instruction is outside the handler", INVALID, |code| _ = code.op(Rethrow)),
    ("IL_0000: the instruction is outside the handler", INVALID, |code| _ = code.op(Endfinally)),
    ("IL_0000: a try block or handler cannot return", INVALID, |code| {
        guard(code, Handler::Finally, |code, _| _ = code.op(Ret), end_finally);
    }),
    ("IL_0000: control goes out of a try block", INVALID, |code| {
        guard(code, Handler::Finally, |code, end| _ = code.branch(Br, end), end_finally);
    }),
    ("IL_0000: control goes out of a try block", INVALID, |code| {
        guard(code, Handler::Fault, |code, _| _ = code.op(Nop), end_finally);
    }),
    ("IL_0002: leave cannot end a finally", INVALID, |code| guard(code, Handler::Finally, leave, leave)),
    ("IL_0003: a handler cannot use localloc", INVALID, |code| {
        guard(code, Handler::Finally, leave, |code, _| _ = code.with(LdcI4, 8).op(Localloc).op(Pop).op(Endfinally));
    }),
    ("IL_0001: the stack is not empty at the start of a try", INVALID, |code| {
        guard(code.op(Ldnull), Handler::Finally, leave, end_finally);
    }),
    ("IL_0000: control goes into a handler, or into the middle", INVALID, |code| {
        let middle = code.label();
        guard(
            code.branch(Br, middle),
            Handler::Finally,
            |code, end| leave(code.op(Nop).place(middle), end),
            end_finally,
        );
    }),
    ("IL_0000: control goes into a handler", INVALID, |code| {
        let inside = code.label();
        guard(code.branch(Br, inside), Handler::Finally, leave, |code, _| _ = code.place(inside).op(Endfinally));
    }),
    ("IL_0001: two try blocks or handlers overlap", INVALID, |code| {
        let at = ladder(code);
        code.protect(at[0]..at[2], Handler::Fault, at[1]..at[3]);
    }),
    ("a try block, filter or handler is empty", INVALID, |code| {
        let at = ladder(code);
        code.protect(at[0]..at[0], Handler::Fault, at[2]..at[3]);
    }),
    ("a handler is listed after that of a try block around it", INVALID, |code| {
        let at = ladder(code);
        code.protect(at[0]..at[3], Handler::Fault, at[3]..at[4]).protect(at[0]..at[2], Handler::Fault, at[2]..at[3]);
    }),
    ("a handler and its try block lie in different regions", INVALID, |code| {
        let at = ladder(code);
        code.protect(at[1]..at[2], Handler::Fault, at[2]..at[3]).protect(at[0]..at[2], Handler::Fault, at[3]..at[4]);
    }),
    // Execution never looks at what a constant rules out, and lets pass what is only mislabelled.
    ("IL_0003: the stack is empty", "ok", |code| {
        let end = code.label();
        code.with(LdcI4, 1).branch(Brtrue, end).op(Pop).place(end).op(Ret);
    }),
    ("IL_0002: add takes an object as a number", "ok", |code| {
        _ = code.op(Ldnull).with(LdcI4, 1).op(Add).op(Pop).op(Ret)
    }),
    ("different types, & and object", "ok", |code| join(code, |code| code.with(Ldloca, 0), |code| code.op(Ldnull))),
    ("IL_0000: tail. does not apply", "ok", |code| _ = code.op(Tail).op(Ret)),
];

/// Bodies that no assembler would write, with the stack that their header allows.
const BYTES: [(&str, &[u8], u16); 4] = [
    ("IL_0001: unknown opcode", &[0x00, 0xA6, 0x2A], 8),
    ("IL_0000: a branch leaves the code", &[0x2B, 0x40, 0x2A], 8),
    ("IL_0003: a branch or handler points here, into the middle", &[0x2B, 0x01, 0x1F, 0x2A, 0x26, 0x2A], 8),
    ("IL_0009: the stack grows past its limit of 9 values", &[0x14; 20], 9),
];

#[test]
fn invalid_il_is_reported_and_throws() {
    let (mut trials, mut expected) = (Trials::new(), Vec::new());
    for (cause, outcome, write) in CASES {
        trials.add(&format!("Case{}", expected.len()), write);
        expected.push((cause, outcome));
    }
    for (cause, code, max_stack) in BYTES {
        let method = trials.add(&format!("Case{}", expected.len()), |_| ());
        trials.writer.set_body(method, &MethodBody { code, max_stack, ..MethodBody::REMOVED }).unwrap();
        expected.push((cause, INVALID));
    }
    let sandbox = trials.finish();

    let report = run(&sandbox, &["verify", "trials.dll"]).exits(1).stdout;
    for (number, (line, (cause, _))) in report.lines().zip(&expected).enumerate() {
        assert_has(line, &format!("trials.dll: Case{number}.Run(): IL_"));
        assert_has(line, cause);
    }
    assert!(report.ends_with(&format!("\n{} methods checked, {} faults\n", expected.len() + 1, expected.len())));

    let outcomes: String = expected.iter().map(|(_, outcome)| format!("{outcome}\n")).collect();
    for tier in ["interp", "jit"] {
        run(&sandbox, &["--tier", tier, "trials.dll"]).exits(0).prints(&outcomes);
    }
}
