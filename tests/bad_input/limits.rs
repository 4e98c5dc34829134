//! Cycles, and input on either side of each stated limit.

use ilrun_metadata::Opcode::*;
use ilrun_metadata::flags::{fields, methods, types};
use ilrun_metadata::write::{Code, Handler, Type, method_signature};
use ilrun_metadata::{Element, MethodBody, Table, Token, Value};

use crate::{INT, Trials, VOID, assert_has, run};

const TYPE_LOAD: &str = "System.TypeLoadException";
const INVALID: &str = "System.InvalidProgramException";
const STRUCT: u32 = types::PUBLIC | types::SEALED | types::SEQUENTIAL_LAYOUT;

impl Trials {
    /// The token of the type that is added after this many others.
    fn type_after(&mut self, count: u32) -> Token {
        let spacer = self.writer.add_type(0, "", "", self.object);
        Token::new(Table::TypeDef, spacer.row() + 1 + count)
    }

    fn add_struct(&mut self, name: &str, field: Type) -> Token {
        let parent = self.writer.type_ref("System.Runtime", "System", "ValueType");
        let added = self.writer.add_type(STRUCT, "", name, parent);
        self.writer.add_field(fields::PUBLIC, "inner", &field);
        added
    }

    fn add_parameter(&mut self, owner: Token) {
        self.writer
            .add(Table::GenericParam, &[Value::Number(0), Value::Number(0), Value::Token(owner), Value::Text("T")]);
    }

    /// `Tuple<T, T>`, whose name doubles in length each time that it is applied.
    fn doubled(&mut self, ty: Type) -> Type {
        Type::Instance(Type::Class(self.writer.type_ref("System.Runtime", "System", "Tuple`2")).into(), vec![ty; 2])
    }

    /// Adds a trial that loads these types in order.
    fn load(&mut self, types: &[Token]) {
        self.add("Load", |code| _ = types.iter().fold(code, |code, &ty| code.token(Sizeof, ty).op(Pop)).op(Ret));
    }

    /// Requires what the trials print, and gives what `verify` says.
    #[track_caller]
    fn give(self, outcomes: &[&str]) -> String {
        let sandbox = self.finish();
        run(&sandbox, &["trials.dll"]).exits(0).prints(&(outcomes.join("\n") + "\n"));
        run(&sandbox, &["verify", "trials.dll"]).stdout
    }
}

#[test]
fn cycles_are_load_errors() {
    let mut trials = Trials::new();
    let second = trials.type_after(1);
    let class = trials.writer.add_type(types::PUBLIC, "", "Egg", second);
    trials.writer.add_type(types::PUBLIC, "", "Hen", class);

    let itself = trials.type_after(0);
    let structure = trials.add_struct("Knot", Type::ValueType(itself));

    let interface = trials.writer.add_type(types::PUBLIC | types::INTERFACE | types::ABSTRACT, "", "ILoop", Token::NIL);
    trials.writer.add(Table::InterfaceImpl, &[Value::Number(interface.row()), Value::Token(interface)]);

    let nested = trials.writer.add_type(types::NESTED_PUBLIC, "", "Doll", trials.object);
    trials.writer.add(Table::NestedClass, &[Value::Number(nested.row()); 2]);

    let own_name = [[Value::Number(0); 6].as_slice(), &[Value::Text("trials")]].concat();
    let own = Value::Token(trials.writer.add(Table::AssemblyRef, &own_name));
    let (name, namespace) = (Value::Text("Gone"), Value::Text("Far"));
    trials.writer.add(Table::ExportedType, &[Value::Number(types::FORWARDER), Value::Number(0), name, namespace, own]);
    let forwarded = trials.writer.add(Table::TypeRef, &[own, name, namespace]);

    let itself = Type::ValueType(trials.type_after(0));
    let larger = Type::Instance(itself.clone().into(), vec![trials.doubled(Type::TypeParameter(0))]);
    let generic = trials.add_struct("Growing`1", larger);
    trials.add_parameter(generic);
    let growing = trials.writer.type_spec(&Type::Instance(itself.into(), vec![INT]));

    [class, structure, interface, nested, forwarded, growing].iter().for_each(|&ty| trials.load(&[ty]));
    let report = trials.give(&[TYPE_LOAD; 6]);
    for part in ["Egg: Could not load", "Knot: Could not", "ILoop: Could not", "Doll: Could not", "type 'Far.Gone'"] {
        assert_has(&report, part);
    }
}

#[test]
fn inheritance_and_structs_nest_256_deep_in_whatever_order_they_load() {
    let mut trials = Trials::new();
    let (mut classes, mut structs) = (vec![trials.object], vec![trials.add_struct("S0", INT)]);
    for depth in 1..=300 {
        classes.push(trials.writer.add_type(types::PUBLIC, "", &format!("C{depth}"), classes[depth - 1]));
        structs.push(trials.add_struct(&format!("S{depth}"), Type::ValueType(structs[depth - 1])));
    }
    for chain in [classes, structs] {
        [&chain[300..], &chain[255..256], &chain].iter().for_each(|types| trials.load(types));
    }
    assert_has(&trials.give(&[TYPE_LOAD, "ok", TYPE_LOAD, TYPE_LOAD, "ok", TYPE_LOAD]), "nested too deeply");
}

#[test]
fn a_class_has_4096_interfaces_which_extend_each_other_256_deep() {
    const INTERFACE: u32 = types::PUBLIC | types::INTERFACE | types::ABSTRACT;
    let mut trials = Trials::new();
    let mut add = |flags, name: String, bases: &[Token]| {
        let parent = if flags == INTERFACE { Token::NIL } else { trials.object };
        let added = trials.writer.add_type(flags, "", &name, parent);
        for &base in bases {
            trials.writer.add(Table::InterfaceImpl, &[Value::Number(added.row()), Value::Token(base)]);
        }
        added
    };
    let many: Vec<_> = (0..=4096).map(|number| add(INTERFACE, format!("I{number}"), &[])).collect();
    let classes = [4096, 4097].map(|count| add(types::PUBLIC, format!("Has{count}"), &many[..count]));
    let mut chain = vec![many[0]];
    for depth in 1..=257 {
        chain.push(add(INTERFACE, format!("Deep{depth}"), &chain[depth - 1..]));
    }
    classes.iter().chain(&chain[256..]).for_each(|&ty| trials.load(&[ty]));
    assert_has(&trials.give(&["ok", TYPE_LOAD, "ok", TYPE_LOAD]), "it has more than 4096 interfaces");
}

#[test]
fn a_signature_nests_256_deep_and_names_no_other() {
    let mut trials = Trials::new();
    for depth in [250, 300] {
        let array = (0..depth).fold(INT, |element, _| Type::Of(Element::SzArray, element.into()));
        let array = trials.writer.type_spec(&array);
        trials.load(&[array]);
    }
    let first = trials.writer.type_spec(&INT);
    let last = (0..60).fold(first, |inner, _| {
        let outer = trials.doubled(Type::Class(inner));
        trials.writer.type_spec(&outer)
    });
    trials.load(&[last]);
    trials.give(&["ok", "System.BadImageFormatException", "System.BadImageFormatException"]);
}

#[test]
fn generic_arguments_nest_1024_deep() {
    let mut trials = Trials::new();
    trials.writer.add_type(types::PUBLIC, "", "Generic", trials.object);
    // static void Grow<T>(int count)
    let grow = trials.writer.add_method(methods::PUBLIC | methods::STATIC, "Grow", &[0x10, 1, 1, 1, 8]);
    trials.add_parameter(grow);
    let larger = trials.doubled(Type::MethodParameter(0));
    let [again, first] = [larger, INT].map(|argument| trials.writer.method_spec(grow, &[argument]));
    let mut code = Code::new();
    let end = code.label();
    code.with(Ldarg, 0)
        .branch(Brfalse, end)
        .with(Ldarg, 0)
        .with(LdcI4, 1)
        .op(Sub)
        .token(Call, again)
        .place(end)
        .op(Ret);
    trials.writer.set_code(grow, &code).unwrap();
    for depth in [1000, 2000] {
        trials.add("Grow", |code| _ = code.with(LdcI4, depth).token(Call, first).op(Ret));
    }
    trials.give(&["ok", TYPE_LOAD]);
}

#[test]
fn a_method_has_limits_on_its_size_stack_and_nesting() {
    let mut trials = Trials::new();
    let huge = trials.add("Huge", |_| ());
    trials.writer.set_body(huge, &MethodBody { code: &vec![0x2A; (16 << 20) + 1], ..MethodBody::REMOVED }).unwrap();
    for depth in [4096, 4097] {
        trials.add("Deep", |code| {
            [Ldnull, Pop].iter().for_each(|&opcode| (0..depth).for_each(|_| _ = code.op(opcode)));
            code.op(Ret);
        });
    }
    for depth in [1024, 1025] {
        trials.add("Nested", |code| {
            let (start, end) = (code.here(), code.label());
            code.branch(Leave, end);
            for _ in 0..depth {
                let handler = code.here();
                let after = code.op(Endfinally).here();
                code.protect(start..handler, Handler::Finally, handler..after);
            }
            code.place(end).op(Ret);
        });
    }
    let report = trials.give(&[INVALID, "ok", INVALID, "ok", INVALID]);
    for part in ["more than 16 MiB of IL", "its limit of 4096 values", "more than 1024 deep", ", 3 faults"] {
        assert_has(&report, part);
    }
}

#[test]
fn a_method_with_many_loops_and_handlers_runs_and_stays_interpreted() {
    let mut trials = Trials::new();
    let console = trials.writer.type_ref("System.Console", "System", "Console");
    let print = trials.writer.member_ref(console, "WriteLine", &method_signature(false, &VOID, &[INT]));
    trials.add("Long", |code| {
        for _ in 0..50_000 {
            let (start, end) = (code.here(), code.label());
            code.with(Ldloc, 0).with(LdcI4, 0).branch(Blt, start).branch(Leave, end);
            let handler = code.here();
            code.with(Ldloc, 0).with(LdcI4, 1).op(Add).with(Stloc, 0).op(Endfinally).place(end);
            code.protect(start..handler, Handler::Finally, handler..end);
        }
        code.with(Ldloc, 0).token(Call, print).op(Ret);
    });
    let sandbox = trials.finish();
    assert_eq!(run(&sandbox, &["--tier", "jit", "trials.dll"]).exits(0).prints("50000\nok\n").stderr, "");
    assert_has(&run(&sandbox, &["verify", "--compile", "trials.dll"]).exits(0).stdout, "1 too large");
}

/// Leaves the assemblies in the target folder, to be timed.
#[test]
#[ignore = "slow"]
fn assemblies_of_very_many_classes_run() {
    for count in [20_000, 200_000] {
        let mut trials = Trials::new();
        for number in 0..count {
            let counter = Token::new(Table::Field, number + 1);
            trials.add(&format!("Class{number}"), |code| {
                code.token(Ldsfld, counter).with(LdcI4, number.into()).op(Add).token(Stsfld, counter).op(Ret);
            });
            trials.writer.add_field(fields::STATIC, "counter", &INT);
        }
        let sandbox = trials.finish();
        run(&sandbox, &["trials.dll"]).exits(0).prints(&"ok\n".repeat(count as usize));
        run(&sandbox, &["verify", "trials.dll"]).exits(0).prints(&format!("{} methods checked, 0 faults\n", count + 1));
        std::fs::copy(sandbox.path("trials.dll"), format!("{}/classes-{count}.dll", env!("CARGO_TARGET_TMPDIR")))
            .unwrap();
    }
}
