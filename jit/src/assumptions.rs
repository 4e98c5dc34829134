//! Decides what a function may take for granted about the program's state, and lists what it has.
//!
//! Code is stored for later runs, so it must hold no secret. A `static readonly` number may have come from the
//! environment, unless it is a truth value or its static constructor has it as a literal. Folding any other binds the code
//! to this process. That is worth it only in the optimised code of a program's own classes, and elsewhere it is loaded.

use ilrun_ir::Operand;
use ilrun_metadata::{Opcode, decode};
use ilrun_vm::events::Level;
use ilrun_vm::{Assumption, Field, Method, Native, Rooted, Symbol, Ty};

#[derive(Default)]
pub struct Assumptions {
    pub made: Vec<Assumption>,
    /// The objects that came from static fields.
    held: Vec<(Rooted, Field)>,
    pub is_bound_to_process: bool,
    /// Whether optimised code would fold more.
    pub has_held_back: bool,
}

impl Assumptions {
    /// Says that the code depends on something which no other process could check, or must not see.
    pub fn bind_to_process(&mut self) {
        self.is_bound_to_process = true;
    }

    fn assume(&mut self, assumption: Assumption) {
        if !self.made.contains(&assumption) {
            self.made.push(assumption);
        }
    }

    /// Whether code may count on a class having been initialised. A later run must wait for that before it can use the
    /// code, so a path that is cold adds no class.
    pub fn is_initialized(&mut self, class: Ty, is_cold: bool) -> bool {
        let assumption = Assumption::Initialized(class);
        let may_count = !class.needs_initialization() && (!is_cold || self.made.contains(&assumption));
        if may_count {
            self.assume(assumption);
        }
        may_count
    }

    /// The constant that code may use for a static field.
    pub fn value_of(&mut self, field: Field, level: Level) -> Option<Operand> {
        let bits = field.settled_bits()?;
        let Some(object) = field.settled_object() else {
            if matches!(bits, 0 | 1) || is_literal_in(field.owner, bits).is_some() {
                self.assume(Assumption::Bits(field, bits));
            } else if level == Level::Optimized && !field.owner.assembly.is_in_framework_folder() {
                self.bind_to_process();
            } else {
                self.has_held_back |= !field.owner.assembly.is_in_framework_folder();
                return None;
            }
            return Some(Operand::Const(bits));
        };
        // Constants are compared by address, so no object may come to be one in two ways that could part.
        let core = object.runtime().core();
        let is_empty_literal = || object.runtime().interned(&[]) == Some(object);
        if object.ty() == core.runtime_type || (object.ty() == core.string && is_empty_literal()) {
            self.assume(Assumption::Is(field, object));
        } else if object.ty() == core.string || self.holder_of(object).is_some_and(|holder| holder != field) {
            return None;
        } else if self.holder_of(object).is_none() {
            self.held.push((object, field));
            self.assume(Assumption::holding(field, object));
        }
        Some(Operand::Object(object))
    }

    fn holder_of(&self, object: Rooted) -> Option<Field> {
        self.held.iter().find(|held| held.0 == object).map(|held| held.1)
    }

    pub fn symbol_of(&self, object: Rooted) -> Symbol {
        self.holder_of(object).map_or(Symbol::Object(object), Symbol::Held)
    }

    /// Notes a call of a native. CoreLib's are the same in every run.
    pub fn call_native(&mut self, method: Method, native: &Native) {
        if !method.owner.assembly.is_corelib() {
            self.assume(Assumption::Native(method, native.leaf_address()));
        }
    }

    /// Notes that the code depends on what a method's body is.
    pub fn use_body(&mut self, method: Method) {
        if !method.has_portable_body() {
            self.bind_to_process();
        }
    }
}

fn is_literal_in(class: Ty, bits: i64) -> Option<()> {
    let constructor = class.static_constructor().ok()??;
    let image = class.assembly.image();
    let code = image.method_body(image.method_def(constructor.row).ok()?.rva).ok()?.code;
    let mut all = std::iter::successors(decode(code, 0).ok(), |last| decode(code, last.next).ok());
    all.any(|it| match it.opcode {
        Opcode::LdcI4 | Opcode::LdcR4 => [i64::from(it.operand as i32), i64::from(it.operand as u32)].contains(&bits),
        Opcode::LdcI8 | Opcode::LdcR8 => it.operand == bits,
        _ => false,
    })
    .then_some(())
}
