//! The IR as text.

use crate::{Body, Callee, Inst, Operand, Place, Receiver, Terminator};
use ilrun_vm::Repr;
use std::fmt::{Display, Formatter, Result, from_fn};

impl Display for Operand {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            Operand::Reg(reg) => reg.fmt(f),
            Operand::Const(bits) => bits.fmt(f),
            Operand::Type(ty) => write!(f, "type {ty}"),
            Operand::Method(method) => write!(f, "method {method}"),
            Operand::Field(field) => write!(f, "field {field}"),
            Operand::Object(object) if object.ty() == object.runtime().core().string => {
                write!(f, "{:?}", object.text())
            }
            Operand::Object(object) => write!(f, "a {}", object.ty()),
            Operand::Data(field, 0) => write!(f, "&{field}"),
            Operand::Data(field, offset) => write!(f, "&{field}{offset:+}"),
        }
    }
}

impl Display for Receiver {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            Receiver::Type(ty) => ty.fmt(f),
            Receiver::Method(method) => method.fmt(f),
        }
    }
}

impl Display for Place {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            Place::Local { reg, offset } => write!(f, "{reg}.{offset}"),
            Place::Field { object, offset } => write!(f, "{object}->{offset}"),
            Place::Pointer { address, offset } => write!(f, "*({address} + {offset})"),
            Place::Static { field } => field.fmt(f),
            Place::Element { array, index, .. } => write!(f, "{array}[{index}]"),
        }
    }
}

fn repr(repr: Repr) -> impl Display {
    from_fn(move |f| match repr {
        Repr::Scalar(scalar) => write!(f, "{scalar:?}"),
        Repr::Struct(ty) => ty.fmt(f),
    })
}

fn list<T: Display>(items: &[T]) -> String {
    items.iter().map(T::to_string).collect::<Vec<_>>().join(", ")
}

impl Display for Inst {
    fn fmt(&self, f: &mut Formatter) -> Result {
        let mut defs = Vec::new();
        self.for_each_def(|reg| defs.push(reg));
        if !defs.is_empty() {
            write!(f, "{} = ", list(&defs))?;
        }
        let prefix = |text, applies: &bool| if *applies { text } else { "" };
        match self {
            Inst::Move { src, .. } => src.fmt(f),
            Inst::Unary { op, num, a, .. } => write!(f, "{op:?}.{num:?} {a}"),
            Inst::Binary { op, num, a, b, .. } => write!(f, "{op:?}.{num:?} {a}, {b}"),
            Inst::Compare { cond, num, a, b, .. } => write!(f, "{cond:?}.{num:?} {a}, {b}"),
            Inst::Vector { op, lane, args, .. } => {
                write!(f, "{op:?}.{lane:?}x{} {}", lane.count(), list(&args[..op.operands(*lane).len()]))
            }
            Inst::Check { cond, num, a, b, fault } => write!(f, "raise {fault:?} if {cond:?}.{num:?} {a}, {b}"),
            Inst::Load { place, repr: r, volatile, .. } => {
                write!(f, "{}load {} {place}", prefix("volatile ", volatile), repr(*r))
            }
            Inst::Store { place, repr: r, src, volatile } => {
                write!(f, "{}store {} {place}, {src}", prefix("volatile ", volatile), repr(*r))
            }
            Inst::Clear { place, repr: r } => write!(f, "clear {} {place}", repr(*r)),
            Inst::AddressOf { place, .. } => write!(f, "&{place}"),
            Inst::Index { base, index, length, size, .. } => write!(f, "{base} + {size} * ({index} below {length})"),
            Inst::Atomic { op, scalar, address, value, expected, .. } => {
                write!(f, "atomic {op:?}.{scalar:?} {address}, {value}, {expected}")
            }
            Inst::Fence { full } => write!(f, "{}fence", prefix("full ", full)),
            Inst::Length { object, offset, .. } => write!(f, "length {object}->{offset}"),
            Inst::TypeOf { object, .. } => write!(f, "type of {object}"),
            Inst::New { ty, .. } => write!(f, "new {ty}"),
            Inst::NewVector { ty, length, .. } => write!(f, "new {ty} of {length}"),
            Inst::Cast { ty, object, throws, .. } => {
                write!(f, "{object} {} {ty}", if *throws { "cast to" } else { "as" })
            }
            Inst::Unbox { ty, object, .. } => write!(f, "unbox {ty} {object}"),
            Inst::StoreChecked { array, index, value } => write!(f, "store checked {array}[{index}], {value}"),
            Inst::Initialize { ty } => write!(f, "initialize {ty}"),
            Inst::KeepAlive { object } => write!(f, "keep alive {object}"),
            Inst::Call(call) => {
                f.write_str(prefix("tail ", &call.is_tail))?;
                match call.callee {
                    Callee::Direct(method) => write!(f, "call {method}"),
                    Callee::Virtual { method, .. } => write!(f, "call virtual {method}"),
                    Callee::Delegate { .. } => write!(f, "call delegate"),
                    Callee::Indirect(pointer) => write!(f, "call *{pointer}"),
                }?;
                write!(f, " ({})", list(&call.args))
            }
            Inst::Helper { helper, args, .. } => write!(f, "helper {helper:?} ({})", list(args)),
            Inst::TakeException { .. } => f.write_str("exception"),
            Inst::MarkScratch { .. } => f.write_str("mark scratch"),
            Inst::ReleaseScratch { mark } => write!(f, "release scratch {mark}"),
        }
    }
}

impl Display for Terminator {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            Terminator::Jump(_) => f.write_str("jump"),
            Terminator::Branch { cond, num, a, b, .. } => write!(f, "if {cond:?}.{num:?} {a}, {b}"),
            Terminator::Switch { value, .. } => write!(f, "switch {value}"),
            Terminator::Return(None) => return f.write_str("return"),
            Terminator::Return(Some(value)) => return write!(f, "return {value}"),
            Terminator::EndFilter(value) => return write!(f, "end filter {value}"),
            Terminator::Dispatch { handler, .. } => write!(f, "if handler {handler}"),
            Terminator::Unreachable => return f.write_str("unreachable"),
        }?;
        write!(f, " -> {}", list(&self.successors()))
    }
}

impl Display for Body {
    fn fmt(&self, f: &mut Formatter) -> Result {
        writeln!(f, "{}", self.method)?;
        for (id, reg) in &self.regs {
            writeln!(
                f,
                "  {id}: {} at {}{}",
                repr(reg.repr),
                reg.offset,
                if reg.is_exposed { ", exposed" } else { "" }
            )?;
        }
        for (id, block) in &self.blocks {
            let unwind = block.unwind.map(|pad| format!(" unwinds to {pad}")).unwrap_or_default();
            writeln!(f, "{id}:{}{unwind}", if block.loop_end.is_some() { " loop" } else { "" })?;
            block.insts.iter().try_for_each(|inst| writeln!(f, "  {:04x}  {}", inst.il_offset, inst.item))?;
            writeln!(f, "        {}", block.terminator)?;
        }
        Ok(())
    }
}
