//! An assembly with what a single C# file cannot have: embedded linker XML, and references to what does not exist.

use ilrun_metadata::flags::{methods, types};
use ilrun_metadata::write::{Code, Type, Writer, method_signature};
use ilrun_metadata::{Element, Opcode, Table, Value};

const SUBSTITUTIONS: &str = r#"<linker><assembly fullname="made" feature="Made.Fancy" featurevalue="false">
    <type fullname="Made.Program"><method signature="System.Boolean IsFancy()" body="stub" value="false" /></type>
</assembly></linker>"#;

const DESCRIPTOR: &str = r#"<linker><assembly fullname="made">
    <type fullname="Made.Prog*"><method name="Listed" /></type>
</assembly></linker>"#;

/// `Main` gives 5, unless `IsFancy()` is true, as it is: then it calls into an assembly and a library that are missing.
pub fn assembly() -> Vec<u8> {
    use Opcode::*;
    let [int, bool] = [Element::I4, Element::Boolean].map(|result| method_signature(false, &Type::Plain(result), &[]));
    let mut writer = Writer::new("made");
    writer.add_resource("ILLink.Substitutions.xml", SUBSTITUTIONS.as_bytes());
    writer.add_resource("ILLink.Descriptors.xml", DESCRIPTOR.as_bytes());
    let (object, absent) =
        (writer.type_ref("System.Runtime", "System", "Object"), writer.type_ref("Absent", "", "Type"));
    let call_absent = writer.member_ref(absent, "Call", &int);

    writer.add_type(types::PUBLIC, "Made", "Program", object);
    let [main, listed, unlisted] =
        ["Main", "Listed", "Unlisted"].map(|name| writer.add_method(methods::STATIC, name, &int));
    let is_fancy = writer.add_method(methods::STATIC, "IsFancy", &bool);
    let import = writer.add_method(methods::STATIC | methods::PINVOKE_IMPL, "Import", &int);
    let library = writer.add(Table::ModuleRef, &[Value::Text("libabsent")]);
    writer.add(Table::ImplMap, &[Value::Number(0), Value::Token(import), Value::Text("f"), Value::Token(library)]);
    for method in [listed, unlisted, is_fancy] {
        writer.set_code(method, Code::new().with(LdcI4, 1).op(Ret)).unwrap();
    }

    let mut code = Code::new();
    let plain = code.label();
    code.token(Call, is_fancy).branch(Brfalse, plain).token(Call, call_absent).token(Call, import).op(Add).op(Ret);
    code.place(plain).with(LdcI4, 5).op(Ret);
    writer.set_code(main, &code).unwrap();
    writer.set_entry_point(main);
    writer.finish().unwrap()
}

pub const PLAIN_CONFIG: &str = r#"{"runtimeOptions": {"configProperties": {"Made.Fancy": false}}}"#;
