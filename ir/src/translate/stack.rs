//! The simulated evaluation stack, and the arguments and locals that feed it.
//!
//! An entry at depth *d* names a constant, a variable, a register that is its alone, or the temporary of a
//! depth no greater than *d*. So the temporaries from the top of the stack upwards are always free.

use super::Translator;
use super::verify_il::{is_compatible, stack_type};
use crate::{Inst, Num, Operand, Place, Reg, UnaryOp};
use cranelift_entity::EntityRef;
use ilrun_vm::{Field, Repr, Result, Scalar, Ty, offsets};

#[derive(Clone, Copy)]
pub(super) struct Value {
    /// A small integer type tells what the value is known to fit.
    pub repr: Repr,
    pub source: Source,
}

/// A value that may not have been computed yet.
#[derive(Clone, Copy)]
pub(super) enum Source {
    Operand(Operand),
    /// An address within a register.
    Address(Reg, u32),
    /// A new box of a struct that is not a `Nullable<T>`.
    Boxed(Ty, Operand),
    /// A `RuntimeTypeHandle`, a `RuntimeType` and a `RuntimeFieldHandle`.
    TypeHandle(Ty),
    TypeObject(Ty),
    FieldHandle(Field),
}

impl Value {
    pub fn new(scalar: Scalar, operand: impl Into<Operand>) -> Value {
        Value::of(Repr::Scalar(scalar), operand)
    }

    pub fn of(repr: Repr, operand: impl Into<Operand>) -> Value {
        Value { repr, source: Source::Operand(operand.into()) }
    }

    pub fn constant(&self) -> Option<i64> {
        if let Source::Operand(operand) = self.source { operand.bits() } else { None }
    }

    pub fn num(&self) -> Option<Num> {
        if let Repr::Scalar(scalar) = self.repr { Some(Num::of(scalar)) } else { None }
    }

    /// Whether it is certainly an object or a valid address.
    pub fn is_non_null(&self) -> bool {
        matches!(
            self.source,
            Source::Address(..) | Source::Boxed(..) | Source::TypeObject(_) | Source::Operand(Operand::Object(_))
        )
    }

    fn reads(&self) -> Option<Reg> {
        if let Source::Operand(Operand::Reg(reg)) | Source::Boxed(_, Operand::Reg(reg)) = self.source {
            Some(reg)
        } else {
            None
        }
    }
}

/// All scalars that are held alike share their temporaries.
pub(super) fn class_of(repr: Repr) -> Repr {
    if let Repr::Scalar(scalar) = repr { Repr::Scalar(Num::of(scalar).scalar()) } else { repr }
}

#[derive(Default)]
pub(super) struct Temporaries {
    /// By stack depth. A filter runs while its method's are in use, so it has depths of its own.
    by_depth: Vec<Vec<(Repr, bool, Reg)>>,
    /// For values that last only through one instruction, and whether each is taken.
    scratch: Vec<(Repr, bool, Reg, bool)>,
    any_scratch_taken: bool,
}

impl Temporaries {
    pub fn begin_instruction(&mut self) {
        if std::mem::take(&mut self.any_scratch_taken) {
            self.scratch.iter_mut().for_each(|entry| entry.3 = false);
        }
    }
}

impl Translator<'_> {
    pub(super) fn temporary(&mut self, depth: usize, repr: Repr) -> Reg {
        let key = (class_of(repr), self.block().is_filter);
        if self.temporaries.by_depth.len() <= depth {
            self.temporaries.by_depth.resize_with(depth + 1, Vec::new);
        }
        if let Some(known) = self.temporaries.by_depth[depth].iter().find(|known| (known.0, known.1) == key) {
            return known.2;
        }
        let reg = self.new_reg(key.0);
        self.regs[reg].is_temporary = true;
        self.temporaries.by_depth[depth].push((key.0, key.1, reg));
        reg
    }

    /// A register that is free until the end of this instruction. It must not be left on the stack.
    pub(super) fn scratch(&mut self, repr: Repr) -> Reg {
        let key = (class_of(repr), self.block().is_filter);
        self.temporaries.any_scratch_taken = true;
        if let Some(free) = self.temporaries.scratch.iter_mut().find(|free| (free.0, free.1) == key && !free.3) {
            free.3 = true;
            return free.2;
        }
        let reg = self.new_reg(key.0);
        self.regs[reg].is_temporary = true;
        self.regs[reg].is_scratch = true;
        self.temporaries.scratch.push((key.0, key.1, reg, true));
        reg
    }

    /// Emits an instruction whose result goes to a scratch register.
    pub(super) fn compute(&mut self, scalar: Scalar, inst: impl FnOnce(Reg) -> Inst) -> Operand {
        let dst = self.scratch(Repr::Scalar(scalar));
        self.emit(inst(dst));
        dst.into()
    }

    /// Pushes the register that the caller is about to compute a value into.
    pub(super) fn push_result(&mut self, repr: Repr) -> Reg {
        let reg = self.temporary(self.stack.len(), repr);
        self.stack.push(Value::of(repr, reg));
        reg
    }

    pub(super) fn push_constant(&mut self, scalar: Scalar, bits: i64) {
        self.stack.push(Value::new(scalar, Operand::Const(bits)));
    }

    pub(super) fn push_bool(&mut self, value: bool) {
        self.push_constant(Scalar::U8, value.into());
    }

    /// Pushes a value that was worked out in this instruction, wherever it is.
    pub(super) fn push(&mut self, repr: Repr, operand: Operand) {
        let Operand::Reg(reg) = operand else { return self.stack.push(Value::of(repr, operand)) };
        let is_scratch = self.temporaries.scratch.iter().any(|entry| entry.2 == reg);
        let is_above =
            self.temporaries.by_depth.iter().skip(self.stack.len() + 1).flatten().any(|entry| entry.2 == reg);
        if !is_scratch && !is_above {
            return self.stack.push(Value::of(repr, reg));
        }
        let dst = self.push_result(repr);
        if !(is_scratch && self.redirect(reg, dst)) {
            self.emit(Inst::Move { dst, src: operand });
        }
    }

    /// Makes the last instruction write `to`, if it wrote `from`, which nothing else will read.
    fn redirect(&mut self, from: Reg, to: Reg) -> bool {
        let dst = self.block().insts.last_mut().and_then(|last| last.item.dst_mut()).filter(|dst| **dst == from);
        dst.map(|dst| *dst = to).is_some()
    }

    /// Whether a register that was just popped is a temporary that no entry still names.
    pub(super) fn is_spent(&self, reg: Reg) -> bool {
        self.temporaries.by_depth.iter().skip(self.stack.len()).take(2).flatten().any(|entry| entry.2 == reg)
    }

    pub(super) fn pop(&mut self) -> Result<Value> {
        self.stack.pop().ok_or_else(|| self.invalid("the stack is empty"))
    }

    /// The entry that has `above` others over it.
    pub(super) fn peek(&self, above: usize) -> Result<Value> {
        self.stack.iter().rev().nth(above).copied().ok_or_else(|| self.invalid("the stack is too shallow"))
    }

    /// Pops a value as the given type, with the conversions that IL makes implicitly.
    pub(super) fn pop_as(&mut self, repr: Repr) -> Result<Operand> {
        let value = self.pop()?;
        self.coerce(value, repr)
    }

    pub(super) fn pop_scalar(&mut self, scalar: Scalar) -> Result<Operand> {
        self.pop_as(Repr::Scalar(scalar))
    }

    /// Whether a value may be used as another type. Like dotnet, execution lets pass what is only mislabelled.
    #[inline]
    pub(super) fn may_stand_for(&self, value: Value, needed: Repr) -> bool {
        match (value.repr, needed) {
            (found, _) if found == needed => true,
            (found, _) if self.is_verifying => is_compatible(found, needed),
            (Repr::Struct(a), Repr::Struct(b)) => a.size() == b.size(),
            (Repr::Struct(_), _) | (_, Repr::Struct(_)) => false,
            (Repr::Scalar(a), Repr::Scalar(b)) => match (a.widened(), b.widened()) {
                (Scalar::I32, Scalar::Ref) | (Scalar::Ref, Scalar::I32) => value.constant() == Some(0),
                _ => a.is_float() == b.is_float(),
            },
        }
    }

    pub(super) fn coerce(&mut self, value: Value, to: Repr) -> Result<Operand> {
        if !self.may_stand_for(value, to) {
            return Err(self.invalid(format!("found {} where {} is needed", stack_type(value.repr), stack_type(to))));
        }
        let operand = self.operand(value)?;
        let (Repr::Scalar(from), Repr::Scalar(scalar)) = (value.repr, to) else { return Ok(operand) };
        let operand = match (Num::of(from), Num::of(scalar)) {
            (Num::I32, Num::I64) => self.unary(UnaryOp::ToI64, Num::I32, operand),
            (Num::I64, Num::I32) => self.unary(UnaryOp::ToI32, Num::I64, operand),
            (Num::F32, Num::F64) => self.unary(UnaryOp::ToF64, Num::F32, operand),
            (Num::F64, Num::F32) => self.unary(UnaryOp::ToF32, Num::F64, operand),
            _ => operand,
        };
        let fits = from == scalar
            || matches!((from, scalar), (Scalar::U8, Scalar::I16 | Scalar::U16) | (Scalar::I8, Scalar::I16));
        Ok(match UnaryOp::narrowing(scalar) {
            Some(op) if !fits => self.unary(op, Num::I32, operand),
            _ => operand,
        })
    }

    /// Computes a value, if it has not been, into a scratch register.
    pub(super) fn operand(&mut self, value: Value) -> Result<Operand> {
        Ok(match value.source {
            Source::Operand(operand) => operand,
            Source::Address(reg, offset) => {
                self.regs[reg].is_exposed = true;
                let place = self.local_place(reg, offset);
                self.compute(Scalar::ByRef, |dst| Inst::AddressOf { dst, place })
            }
            Source::Boxed(ty, src) => {
                let object = self.compute(Scalar::Ref, |dst| Inst::New { dst, ty });
                let place = Place::Field { object, offset: offsets::DATA };
                self.emit(Inst::Store { place, repr: ty.repr(), src, volatile: false });
                object
            }
            Source::TypeObject(ty) => Operand::Object(ty.object()?),
            Source::TypeHandle(ty) => self.wrap_reference(value.repr, Operand::Object(ty.object()?)),
            Source::FieldHandle(field) => {
                let stub = self.scratch(Repr::Scalar(Scalar::Ref));
                self.helper_into(Some(stub), ilrun_vm::Helper::FieldHandle, &[Operand::Field(field)]);
                self.wrap_reference(value.repr, stub.into())
            }
        })
    }

    /// Makes a struct whose only field is a reference.
    pub(super) fn wrap_reference(&mut self, repr: Repr, src: Operand) -> Operand {
        let reg = self.scratch(repr);
        let place = self.local_place(reg, 0);
        self.emit(Inst::Store { place, repr: Repr::Scalar(Scalar::Ref), src, volatile: false });
        reg.into()
    }

    pub(super) fn local_place(&mut self, reg: Reg, offset: u32) -> Place {
        self.regs[reg].is_place = true;
        Place::Local { reg, offset }
    }

    /// Moves an entry into the temporary of its depth.
    pub(super) fn settle(&mut self, depth: usize) -> Result<()> {
        let value = self.stack[depth];
        let (src, dst) = (self.operand(value)?, self.temporary(depth, value.repr));
        if src != dst.into() {
            self.emit(Inst::Move { dst, src });
        }
        self.stack[depth] = Value::of(value.repr, dst);
        Ok(())
    }

    /// Copies out the entries that read a variable which is about to change.
    fn spill_where(&mut self, may_change: impl Fn(&Self, Reg) -> bool) {
        for depth in 0..self.stack.len() {
            let value = self.stack[depth];
            let Some(reg) = value.reads().filter(|&reg| may_change(self, reg)) else { continue };
            let dst = self.temporary(depth, self.regs[reg].repr);
            self.emit(Inst::Move { dst, src: reg.into() });
            self.stack[depth].source = match value.source {
                Source::Boxed(ty, _) => Source::Boxed(ty, dst.into()),
                _ => Source::Operand(dst.into()),
            };
        }
    }

    /// Comes before anything that may write to memory.
    pub(super) fn spill_aliased(&mut self) {
        self.spill_where(|this, reg| this.address_taken.get(reg.index()) == Some(&true));
    }

    pub(super) fn variable(&self, index: i64, is_argument: bool) -> Result<Reg> {
        let arguments = self.signature.slots.len();
        let (first, count) = if is_argument { (0, arguments) } else { (arguments, self.il.locals.len()) };
        if index as usize >= count {
            return Err(self.invalid("there is no such argument or local"));
        }
        Ok(Reg((first + index as usize) as u32))
    }

    /// A small integer whose address is taken may have been written in part, so it is always accessed as memory.
    fn is_narrow_memory(&self, reg: Reg) -> bool {
        let repr = self.regs[reg].repr;
        self.address_taken[reg.index()] && repr != repr.widened()
    }

    pub(super) fn load_variable(&mut self, reg: Reg) {
        let repr = self.regs[reg].repr;
        if self.is_narrow_memory(reg) {
            let (place, dst) = (self.local_place(reg, 0), self.push_result(repr));
            return self.emit(Inst::Load { dst, place, repr, volatile: false });
        }
        self.stack.push(Value::of(repr, reg));
    }

    pub(super) fn store_variable(&mut self, dst: Reg) -> Result<()> {
        let repr = self.regs[dst].repr;
        let src = self.pop_as(repr)?;
        self.spill_where(|_, reg| reg == dst);
        if self.is_narrow_memory(dst) {
            let place = self.local_place(dst, 0);
            self.emit(Inst::Store { place, repr, src, volatile: false });
        } else if !matches!(src, Operand::Reg(reg) if self.is_spent(reg) && self.redirect(reg, dst)) {
            self.emit(Inst::Move { dst, src });
        }
        Ok(())
    }

    pub(super) fn duplicate(&mut self) -> Result<()> {
        // A box is made once, however often it is named.
        if let Source::Boxed(..) = self.peek(0)?.source {
            self.settle(self.stack.len() - 1)?;
        }
        self.stack.push(self.peek(0)?);
        Ok(())
    }
}
