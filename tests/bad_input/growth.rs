//! Loading costs no more than linear work and memory, in whichever way an assembly grows.
//!
//! Each shape of assembly is run at three sizes, each twice the last. If a cost is linear, the second step adds twice
//! what the first did, and if it is quadratic, four times. Steps leave out what start-up costs. The costs are counts,
//! of cells read from metadata tables and of bytes allocated, so they are the same on a busy machine.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use ilrun::{Engine, Instance, Options, Tier};
use ilrun_metadata::Opcode::*;
use ilrun_metadata::flags::{fields, methods, types};
use ilrun_metadata::write::{Code, Writer, field_signature, method_signature};
use ilrun_metadata::{Table, Token, Value, cells_read};

use crate::{INT, VOID};

const SIZES: [u32; 3] = [512, 1024, 2048];
/// Above 2 by enough for the logarithm of a binary search.
const MAX_RATIO: f64 = 2.4;
const VIRTUAL: u16 = methods::PUBLIC | methods::VIRTUAL;
const INTERFACE: u32 = types::PUBLIC | types::INTERFACE | types::ABSTRACT;

thread_local! {
    static BYTES_ALLOCATED: Cell<u64> = const { Cell::new(0) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: the system's allocator does all the work, and the count allocates nothing.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        BYTES_ALLOCATED.set(BYTES_ALLOCATED.get() + layout.size() as u64);
        // SAFETY: the caller's promise is passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(block, layout) }
    }
}

/// An assembly in the making, with the code of its `Main`.
struct Sample {
    writer: Writer,
    object: Token,
    main: Code,
}

impl Sample {
    fn class(&mut self, name: &str) -> Token {
        self.writer.add_type(types::PUBLIC, "", name, self.object)
    }

    /// Adds a method that takes nothing and does nothing.
    fn method(&mut self, flags: u16, name: &str) -> Token {
        let method = self.writer.add_method(flags, name, &method_signature(flags & methods::STATIC == 0, &VOID, &[]));
        if flags & methods::ABSTRACT == 0 {
            self.writer.set_code(method, Code::new().op(Ret)).unwrap();
        }
        method
    }

    /// Gives the last class a constructor, and has `Main` call each of these methods on one new object.
    fn call_on_instance(&mut self, called: &[Token]) {
        let constructor = self.method(methods::PUBLIC | methods::RT_SPECIAL_NAME, ".ctor");
        self.main.token(Newobj, constructor);
        called.iter().fold(&mut self.main, |main, &method| main.op(Dup).token(Callvirt, method)).op(Pop);
    }

    /// Adds interfaces of one method each, and then a class that lists them all. Gives it, and their methods.
    fn class_with_interfaces(&mut self, count: u32) -> (Token, Vec<Token>) {
        let (interfaces, declared): (Vec<_>, Vec<_>) = (0..count)
            .map(|number| {
                let interface = self.writer.add_type(INTERFACE, "", &format!("I{number}"), Token::NIL);
                (interface, self.method(VIRTUAL | methods::ABSTRACT, &format!("M{number}")))
            })
            .unzip();
        let class = self.class("All");
        for interface in interfaces {
            self.writer.add(Table::InterfaceImpl, &[Value::Number(class.row()), Value::Token(interface)]);
        }
        (class, declared)
    }
}

/// The cells read and the bytes allocated to run a program of this size.
fn costs(size: u32, write: fn(&mut Sample, u32)) -> [u64; 2] {
    let mut writer = Writer::new("sample");
    let mut sample =
        Sample { object: writer.type_ref("System.Runtime", "System", "Object"), writer, main: Code::new() };
    write(&mut sample, size);
    sample.class("Program");
    let Sample { mut writer, mut main, .. } = sample;
    let entry = writer.add_method(methods::PUBLIC | methods::STATIC, "Main", &method_signature(false, &INT, &[]));
    writer.set_code(entry, main.with(LdcI4, 42).op(Ret)).unwrap();
    let bytes = writer.finish().unwrap();

    crate::support::sdk();
    let instance = Instance::new(&Engine::new().unwrap(), Options::new().tier(Tier::Interp).preload(false)).unwrap();
    let before = [cells_read(), BYTES_ALLOCATED.get()];
    instance.load_bytes(bytes).unwrap();
    // The counts are this thread's, and `run_main` would start another.
    let main = instance.function::<fn() -> i32>("Program.Main").unwrap();
    assert_eq!(main.call(&instance).unwrap(), 42);
    [cells_read() - before[0], BYTES_ALLOCATED.get() - before[1]]
}

#[track_caller]
fn assert_linear(write: fn(&mut Sample, u32)) {
    let costs = SIZES.map(|size| costs(size, write));
    for (index, name) in ["cells read", "bytes allocated"].into_iter().enumerate() {
        let [small, medium, large] = costs.map(|costs| costs[index] as f64);
        let (first, second) = (medium - small, large - medium);
        let is_measured = first >= f64::from(SIZES[0]);
        assert!(is_measured && second <= MAX_RATIO * first, "{name} for {SIZES:?}: {small}, {medium}, {large}");
    }
}

#[test]
fn with_classes() {
    assert_linear(|sample, count| {
        for number in 0..count {
            sample.class(&format!("C{number}"));
            let field = sample.writer.add_field(fields::PUBLIC | fields::STATIC, "field", &INT);
            let method = sample.method(methods::PUBLIC | methods::STATIC, "Run");
            sample.main.token(Ldsfld, field).op(Pop).token(Call, method);
        }
    });
}

#[test]
fn with_members_that_are_bound_by_name() {
    assert_linear(|sample, count| {
        let class = sample.class("All");
        for name in (0..count).map(|number| format!("M{number}")) {
            sample.writer.add_field(fields::PUBLIC | fields::STATIC, &name, &INT);
            sample.method(methods::PUBLIC | methods::STATIC, &name);
            let field = sample.writer.member_ref(class, &name, &field_signature(&INT));
            let method = sample.writer.member_ref(class, &name, &method_signature(false, &VOID, &[]));
            sample.main.token(Ldsfld, field).op(Pop).token(Call, method);
        }
    });
}

#[test]
fn with_overrides() {
    assert_linear(|sample, count| {
        let base = sample.class("Base");
        let declared: Vec<_> = (0..count).map(|number| sample.method(VIRTUAL, &format!("M{number}"))).collect();
        sample.writer.add_type(types::PUBLIC, "", "Heir", base);
        (0..count).for_each(|number| _ = sample.method(VIRTUAL, &format!("M{number}")));
        sample.call_on_instance(&declared);
    });
}

#[test]
fn with_interfaces_that_are_implemented_by_name() {
    assert_linear(|sample, count| {
        let (_, declared) = sample.class_with_interfaces(count);
        (0..count).for_each(|number| _ = sample.method(VIRTUAL, &format!("M{number}")));
        sample.call_on_instance(&declared);
    });
}

#[test]
fn with_interfaces_that_are_implemented_explicitly() {
    assert_linear(|sample, count| {
        let (class, declared) = sample.class_with_interfaces(count);
        for (number, &method) in declared.iter().enumerate() {
            let body = sample.method(VIRTUAL, &format!("Body{number}"));
            sample
                .writer
                .add(Table::MethodImpl, &[Value::Number(class.row()), Value::Token(body), Value::Token(method)]);
        }
        sample.call_on_instance(&declared);
    });
}

#[test]
fn with_nested_classes_that_are_found_by_name() {
    assert_linear(|sample, count| {
        let outer = sample.class("Outer");
        let scope = Value::Token(Token::new(Table::Module, 1));
        let scope = Value::Token(sample.writer.add(Table::TypeRef, &[scope, Value::Text("Outer")]));
        for name in (0..count).map(|number| format!("N{number}")) {
            let nested = sample.writer.add_type(types::NESTED_PUBLIC, "", &name, sample.object);
            sample.writer.add(Table::NestedClass, &[Value::Number(nested.row()), Value::Number(outer.row())]);
            sample.main.token(Sizeof, sample.writer.add(Table::TypeRef, &[scope, Value::Text(&name)])).op(Pop);
        }
    });
}
