//! Tests the writer of assemblies against the reader, the framework and dotnet.

#[allow(dead_code, reason = "each suite uses a part of it")]
mod support;

use std::fs;
use std::process::Command;

use ilrun_metadata::flags::{methods, types};
use ilrun_metadata::write::{Code, Handler, Type, Writer, locals_signature, method_signature};
use ilrun_metadata::{ClauseKind, Element, Image, MethodBody, Opcode, Table, Token, Value, decode};
use ilrun_sdk::Locator;
use support::{Run, Sandbox, sdk};

type Operands = Vec<i64>;

/// A body's instructions and clauses, with each offset replaced by the number of its instruction.
fn meaning(body: &MethodBody) -> (Vec<(Opcode, Operands)>, Vec<Operands>) {
    let (mut offsets, mut instructions) = (vec![0], Vec::new());
    while let Some(&offset) = offsets.last().filter(|&&offset| (offset as usize) < body.code.len()) {
        instructions.push(decode(body.code, offset).unwrap());
        offsets.push(instructions[instructions.len() - 1].next);
    }
    let number = |offset: u32| offsets.binary_search(&offset).unwrap() as i64;
    let instructions = instructions.iter().map(|instruction| match instruction.opcode {
        Opcode::Switch => (Opcode::Switch, instruction.switch_targets(body.code).map(number).collect()),
        opcode if opcode.is_branch() => (opcode, vec![number(instruction.operand as u32)]),
        opcode => (opcode, vec![instruction.operand]),
    });
    let clauses = body.clauses.iter().map(|clause| {
        let [flags, .., class] = clause.words().map(i64::from);
        let last = if let ClauseKind::Filter(start) = clause.kind { number(start) } else { class };
        let (protected, handler) = (&clause.try_range, &clause.handler_range);
        [&[protected.start, protected.end, handler.start, handler.end].map(number)[..], &[flags, last]].concat()
    });
    (instructions.collect(), clauses.collect())
}

#[test]
fn every_body_in_the_framework_is_written_and_read_back() {
    sdk();
    let mut bodies = 0;
    let files = fs::read_dir(Locator::from_env().framework().unwrap().dir()).unwrap().map(|file| file.unwrap().path());
    for path in files.filter(|path| path.extension() == Some("dll".as_ref())) {
        let bytes = fs::read(&path).unwrap();
        let image = Image::parse(&bytes).unwrap();
        let rows = 1..=image.row_count(Table::MethodDef);
        let body_of = |image: &Image<'_>, row| Some(image.method_def(row).unwrap().rva).filter(|&rva| rva != 0);
        let originals: Vec<_> =
            rows.filter_map(|row| Some((row, image.method_body(body_of(&image, row)?).unwrap()))).collect();

        let mut writer = Writer::without_bodies(&image).unwrap();
        for (row, body) in &originals {
            writer.set_code(Token::new(Table::MethodDef, *row), &Code::read(body).unwrap()).unwrap();
        }
        let written = writer.finish().unwrap();
        let copy = Image::parse(&written).unwrap();
        for (row, old) in &originals {
            let new = copy.method_body(body_of(&copy, *row).unwrap()).unwrap();
            let place = (&path, row);
            assert_eq!(meaning(&new), meaning(old), "{place:?}");
            assert_eq!((new.locals, new.init_locals), (old.locals, old.init_locals), "{place:?}");
            assert!(new.code.len() <= old.code.len() && new.max_stack <= old.max_stack.max(8), "{place:?}");
        }
        bodies += originals.len();
        for row in 1..=image.row_count(Table::CustomAttribute) {
            assert_eq!(copy.custom_attribute(row), image.custom_attribute(row));
        }
    }
    assert!(bodies > 100_000, "only {bodies} bodies");
}

/// Prints 7 from a catch, after `padding` bytes of protected code, then a line from a finally. It exits with 3.
fn program(padding: usize) -> Vec<u8> {
    use Opcode::*;
    let [void, int, string] = [Element::Void, Element::I4, Element::String].map(Type::Plain);
    let mut writer = Writer::new("made");
    let object = writer.type_ref("System.Runtime", "System", "Object");
    let console = writer.type_ref("System.Console", "System", "Console");
    let [print_int, print_string] =
        [int.clone(), string].map(|ty| writer.member_ref(console, "WriteLine", &method_signature(false, &void, &[ty])));
    writer.add_type(types::PUBLIC, "", "Program", object);
    let main = writer.add_method(methods::STATIC, "Main", &method_signature(false, &int, &[]));

    let mut code = Code::with_locals(writer.stand_alone_sig(&locals_signature(&[int])));
    let (start, throw, end) = (code.here(), code.label(), code.label());
    code.with(LdcI4, 7).with(Stloc, 0).with(LdcI4, 0).switch(&[throw]).branch(Leave, end);
    (0..padding).for_each(|_| _ = code.op(Nop));
    code.place(throw).op(Ldnull).op(Throw);
    let catch = code.here();
    code.op(Pop).with(Ldloc, 0).token(Call, print_int).branch(Leave, end);
    let finally = code.here();
    code.token(Ldstr, writer.user_string("d\u{f3}ne")).token(Call, print_string).op(Endfinally);
    code.place(end).with(LdcI4, 3).op(Ret);
    code.protect(start..catch, Handler::Catch(object), catch..finally);
    code.protect(start..finally, Handler::Finally, finally..end);
    writer.set_code(main, &code).unwrap();
    writer.set_entry_point(main);
    writer.finish().unwrap()
}

#[test]
fn a_new_assembly_runs_here_and_on_dotnet() {
    const CONFIG: &str = r#"{"runtimeOptions": {"framework": {"name": "Microsoft.NETCore.App", "version": "10.0.0"}}}"#;
    for padding in [0, 300] {
        let (sandbox, bytes) = (Sandbox::new(), program(padding));
        assert!(bytes == program(padding), "the output varies");
        let image = Image::parse(&bytes).unwrap();
        assert_eq!(image.method_body(image.method_def(1).unwrap().rva).unwrap().max_stack, 1);

        fs::write(sandbox.path("made.dll"), &bytes).unwrap();
        fs::write(sandbox.path("made.runtimeconfig.json"), CONFIG).unwrap();
        for mut runner in [sandbox.ilrun(), Command::new(sdk().root().join("dotnet"))] {
            Run::of(runner.env("LANG", "C.UTF-8").arg(sandbox.path("made.dll"))).exits(3).prints("7\nd\u{f3}ne\n");
        }
    }
}

#[test]
fn a_branch_is_short_for_as_long_as_it_reaches() {
    for (padding, size) in [(127, 2), (128, 5)] {
        let mut code = Code::new();
        let end = code.label();
        code.branch(Opcode::Br, end);
        (0..padding).for_each(|_| _ = code.op(Opcode::Nop));
        code.place(end).op(Opcode::Ret);
        let assembled = code.assemble(|_| unreachable!()).unwrap();
        let branch = decode(assembled.body().code, 0).unwrap();
        assert_eq!((branch.next, branch.operand), (size, i64::from(size) + padding));
    }
}

#[test]
fn misuse_is_an_error() {
    let mut code = Code::new();
    let nowhere = code.label();
    let unplaced = code.branch(Opcode::Br, nowhere).assemble(|_| unreachable!());
    assert_eq!(unplaced.unwrap_err().to_string(), "a label has no place in the code");

    let mut writer = Writer::new("made");
    writer.add(Table::ModuleRef, &[Value::Bytes(b"")]);
    assert_eq!(writer.finish().unwrap_err().to_string(), "Bytes([]) does not suit the column ModuleRef.name");
}
