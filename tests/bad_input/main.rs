//! Invalid IL, damaged files, input past a limit and unfriendly machines: what `docs/robustness.md` promises.

mod damage;
#[cfg(debug_assertions)]
mod growth;
mod invalid_il;
mod limits;
mod machines;
#[allow(dead_code, reason = "each suite uses a part of it")]
#[path = "../support/mod.rs"]
mod support;
mod verify;

use std::fs;
use std::path::{Path, PathBuf};

use ilrun_metadata::Opcode::*;
use ilrun_metadata::flags::{methods, types};
use ilrun_metadata::write::{Code, Handler, Type, Writer, locals_signature, method_signature};
use ilrun_metadata::{Element, Token};
use ilrun_sdk::Dialect;
use support::{Run, Sandbox, compile};

const VOID: Type = Type::Plain(Element::Void);
const INT: Type = Type::Plain(Element::I4);

fn sample() -> PathBuf {
    compile(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/bad_input/sample.cs"), Dialect::Plain)
}

/// An assembly whose `Main` calls each of its trials, and prints `ok` or the type of what that threw.
struct Trials {
    writer: Writer,
    object: Token,
    trials: Vec<Token>,
}

impl Trials {
    fn new() -> Trials {
        let mut writer = Writer::new("trials");
        Trials { object: writer.type_ref("System.Runtime", "System", "Object"), writer, trials: Vec::new() }
    }

    /// Adds `name.Run()`, which has one `int` local.
    fn add(&mut self, name: &str, write: impl FnOnce(&mut Code)) -> Token {
        self.writer.add_type(types::PUBLIC, "", name, self.object);
        let method =
            self.writer.add_method(methods::PUBLIC | methods::STATIC, "Run", &method_signature(false, &VOID, &[]));
        let mut code = Code::with_locals(self.writer.stand_alone_sig(&locals_signature(&[INT])));
        write(&mut code);
        self.writer.set_code(method, &code).unwrap();
        self.trials.push(method);
        method
    }

    /// Writes `trials.dll` into a new folder.
    fn finish(self) -> Sandbox {
        let Trials { mut writer, object, trials } = self;
        let class = Type::Class(writer.type_ref("System.Runtime", "System", "Type"));
        let get_type = writer.member_ref(object, "GetType", &method_signature(true, &class, &[]));
        let console = writer.type_ref("System.Console", "System", "Console");
        let print =
            writer.member_ref(console, "WriteLine", &method_signature(false, &VOID, &[Type::Plain(Element::Object)]));
        let (mut code, ok) = (Code::new(), writer.user_string("ok"));
        for trial in trials {
            let (start, end) = (code.here(), code.label());
            code.token(Call, trial).token(Ldstr, ok).token(Call, print).branch(Leave, end);
            let catch = code.here();
            code.token(Callvirt, get_type).token(Call, print).branch(Leave, end).place(end);
            code.protect(start..catch, Handler::Catch(object), catch..end);
        }
        writer.add_type(types::PUBLIC, "", "Program", object);
        let main = writer.add_method(methods::STATIC, "Main", &method_signature(false, &VOID, &[]));
        writer.set_code(main, code.op(Ret)).unwrap();
        writer.set_entry_point(main);
        let sandbox = Sandbox::new();
        fs::write(sandbox.path("trials.dll"), writer.finish().unwrap()).unwrap();
        sandbox
    }
}

#[track_caller]
fn run(sandbox: &Sandbox, args: &[&str]) -> Run {
    Run::of(sandbox.ilrun().args(args))
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}
