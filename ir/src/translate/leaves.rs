//! Splicing: replaces a call of a short method that cannot throw, such as a struct's operator or a plain constructor,
//! with a copy of its IR.
//!
//! This is inlining done in the front end, so the interpreter gains from it too. The interpreter keeps no record of
//! inlined frames, so only a method that no stack trace can miss may be spliced: one block that calls nothing, and fails
//! only on a null `this`, which is its caller's fault.

use super::Translator;
use super::stack::{Source, Value};
use crate::is_optimized;
use crate::{BinaryOp, BlockId, Body, Inst, OpenBody, Operand, Place, Reg, Terminator};
use cranelift_entity::EntityRef;
use ilrun_metadata::flags::method_impls::{NO_INLINING, NO_OPTIMIZATION, SYNCHRONIZED};
use ilrun_metadata::{Opcode, Table, Token, decode};
use ilrun_vm::{Method, Origin, Repr, Result, Scalar};
use smallvec::SmallVec;
use std::sync::atomic::Ordering::Relaxed;

const MAX_IL_BYTES: usize = 128;

/// Whether a method's IL is straight, and names nothing whose loading the program could notice. A constructor may call
/// only `object`'s, and another method only constructors, so looking at them comes to an end.
fn looks_like_leaf(method: Method) -> Option<bool> {
    use Opcode::*;
    let image = method.owner.assembly.image();
    let body = image.method_body(image.method_def(method.row).ok()?.rva).ok()?;
    let (code, mut offset) = (body.code, 0);
    while code.len() <= MAX_IL_BYTES {
        let instruction = decode(code, offset).ok()?;
        let is_own = || Token(instruction.operand as u32).table() != Some(Table::MemberRef);
        match instruction.opcode {
            Ret => return Some(instruction.next as usize == code.len()),
            Ldarg | Ldarga | LdcI4 | LdcI8 | LdcR4 | LdcR8 | Ldnull | Dup | Stfld | Ldfld | Ldflda => {}
            Add | Sub | Mul | Div | And | Or | Xor | Shl | Shr | ShrUn | Neg | Not | Ceq | Cgt | CgtUn | Clt
            | CltUn => {}
            ConvI4 | ConvI8 | ConvU1 | ConvU2 | ConvU4 | ConvU8 | ConvI | ConvU | ConvR4 | ConvR8 => {}
            Call if method.is_constructor() && method.owner.parent() == Some(method.runtime().core().object) => {}
            Newobj if !method.is_constructor() && is_own() => {}
            _ => break,
        }
        offset = instruction.next;
    }
    Some(false)
}

/// The IR of a method, if it is one block that can fail only on a null `this`.
pub(super) fn leaf(method: Method) -> Option<OpenBody> {
    let is_plain = method.impl_flags & (NO_INLINING | NO_OPTIMIZATION | SYNCHRONIZED) == 0;
    let assembly = method.owner.assembly;
    if !is_plain || method.origin != Origin::Definition || method.is_never_spliced.load(Relaxed) {
        return None;
    }
    if !looks_like_leaf(method)? {
        // An accessor looks like a leaf too, so this is none.
        method.is_never_spliced.store(true, Relaxed);
        return None;
    }
    if !is_optimized(assembly) {
        return None;
    }
    let body = OpenBody::prepare(method).ok()?;
    let [block] = body.blocks.as_values_slice() else { return None };
    let Terminator::Return(result) = block.terminator else { return None };
    let this = body.signature.has_this.then_some(Operand::Reg(Reg(0)));
    let is_variable = |reg: Reg| reg.0 < body.locals.end;
    let is_in_this = |place| match place {
        Place::Field { object: base, .. } | Place::Pointer { address: base, .. } => Some(base) == this,
        _ => false,
    };
    let is_safe = |inst: &Inst| match *inst {
        Inst::Load { place: Place::Local { .. }, .. } => true,
        Inst::Load { place, .. } => is_in_this(place),
        Inst::Store { src, .. } | Inst::Move { src, .. } | Inst::Unary { a: src, .. } if Some(src) == this => false,
        Inst::Store { place: Place::Local { reg, .. }, .. } | Inst::Clear { place: Place::Local { reg, .. }, .. } => {
            !is_variable(reg)
        }
        Inst::Store { place, .. } => is_in_this(place),
        Inst::Binary { a, b, .. } | Inst::Compare { a, b, .. } if this == Some(a) || this == Some(b) => false,
        Inst::Binary { op: BinaryOp::Div, num, b, .. } => num.is_float() || b.bits().is_some_and(|divisor| divisor > 0),
        Inst::Move { .. } | Inst::Unary { .. } | Inst::Binary { .. } | Inst::Compare { .. } => true,
        _ => false,
    };
    let insts = || block.insts.iter().map(|inst| &inst.item);
    // The access of a field then stands for the check that `callvirt` makes.
    let checks_this =
        insts().any(|inst| matches!(inst, Inst::Load { place, .. } | Inst::Store { place, .. } if is_in_this(*place)));
    let needs_check = this.is_some() && !method.owner.is_value_type() && !method.is_constructor();
    (body.locals.is_empty()
        && (this.is_none() || result != this)
        && (checks_this || !needs_check)
        && insts().all(is_safe))
    .then_some(body)
}

/// Whether a struct's constructor stores every byte of it, and reads none.
fn fills(constructor: &Body) -> bool {
    let mut stored = SmallVec::<[(u32, u32); 8]>::new();
    for inst in &constructor.blocks[BlockId(0)].insts {
        match inst.item {
            Inst::Store { place: Place::Pointer { offset, .. }, repr, .. } => stored.push((offset, repr.size())),
            Inst::Load { place: Place::Pointer { .. }, .. } => return false,
            _ => {}
        }
    }
    stored.sort_unstable();
    let end = stored.iter().try_fold(0, |end, &(offset, size)| (offset <= end).then_some(end.max(offset + size)));
    end == Some(constructor.method.owner.size())
}

/// What stands in the caller for each of a leaf's registers.
type Renaming = SmallVec<[Option<Operand>; 12]>;

impl Translator<'_> {
    /// Expands a call whose arguments are on the stack.
    pub(super) fn call_leaf(&mut self, body: &Body) -> Result<()> {
        let has_this = body.signature.has_this;
        let renaming = self.pop_for_leaf(body)?;
        let this = has_this.then(|| self.pop()).transpose()?;
        let result = self.splice(body, this, renaming)?;
        result.zip(body.signature.result).inspect(|&(value, repr)| self.push(repr, value));
        Ok(())
    }

    /// Expands a `newobj`, if its constructor is a leaf.
    pub(super) fn construct_by_leaf(&mut self, constructor: Method) -> Result<bool> {
        let Some(body) = &leaf(constructor) else { return Ok(false) };
        let (ty, renaming) = (body.method.owner, self.pop_for_leaf(body)?);
        let reg = self.new_reg(ty.repr());
        let this = if ty.is_value_type() {
            let place = self.local_place(reg, 0);
            if !fills(body) {
                self.emit(Inst::Clear { place, repr: ty.repr() });
            }
            Value { repr: Repr::Scalar(Scalar::ByRef), source: Source::Address(reg, 0) }
        } else {
            self.emit(Inst::New { dst: reg, ty });
            Value::of(ty.repr(), reg)
        };
        self.splice(body, Some(this), renaming)?;
        self.stack.push(Value::of(ty.repr(), reg));
        Ok(true)
    }

    fn pop_for_leaf(&mut self, body: &Body) -> Result<Renaming> {
        let stores =
            |inst: &Inst| matches!(inst, Inst::Store { place: Place::Field { .. } | Place::Pointer { .. }, .. });
        if body.blocks[BlockId(0)].insts.iter().any(|inst| stores(&inst.item)) {
            self.spill_aliased();
        }
        let mut renaming: Renaming = smallvec::smallvec![None; body.regs.len()];
        for (index, slot) in body.signature.slots.iter().enumerate().skip(body.signature.has_this.into()).rev() {
            let mut argument = self.pop_as(slot.repr)?;
            if body.regs[Reg::new(index)].is_place && !matches!(slot.repr, Repr::Struct(_)) {
                let dst = self.scratch(slot.repr);
                self.emit(Inst::Move { dst, src: std::mem::replace(&mut argument, dst.into()) });
            }
            renaming[index] = Some(argument);
        }
        Ok(renaming)
    }

    /// Emits a leaf's instructions, and gives its result.
    fn splice(&mut self, body: &Body, this: Option<Value>, mut renaming: Renaming) -> Result<Option<Operand>> {
        let Terminator::Return(result) = body.blocks[BlockId(0)].terminator else { unreachable!("a leaf returns") };
        // A struct that it makes gets a register of its own, which can then stay on the stack.
        if let Some(Operand::Reg(reg)) = result.filter(|_| matches!(body.signature.result, Some(Repr::Struct(_)))) {
            renaming[reg.index()].get_or_insert_with(|| self.new_reg(body.reg(reg).repr).into());
        }
        let mut rename = |translator: &mut Self, operand: Operand| match operand {
            Operand::Reg(reg) => {
                *renaming[reg.index()].get_or_insert_with(|| translator.scratch(body.reg(reg).repr).into())
            }
            constant => constant,
        };
        let register = |operand| if let Operand::Reg(reg) = operand { reg } else { unreachable!("it is no constant") };
        for mut inst in body.blocks[BlockId(0)].insts.iter().map(|inst| inst.item.clone()) {
            if let Inst::Load { place, repr, .. } | Inst::Store { place, repr, .. } | Inst::Clear { place, repr } =
                &mut inst
            {
                *place = match (*place, this) {
                    (Place::Local { reg, offset }, _) => {
                        let renamed = register(rename(self, reg.into()));
                        self.local_place(renamed, offset)
                    }
                    (Place::Field { offset, .. } | Place::Pointer { offset, .. }, Some(this)) => {
                        self.place_in(this, offset, repr.size())?
                    }
                    _ => unreachable!("a leaf has no other places"),
                };
            }
            match &mut inst {
                Inst::Store { src: a, .. } | Inst::Move { src: a, .. } | Inst::Unary { a, .. } => *a = rename(self, *a),
                Inst::Binary { a, b, .. } | Inst::Compare { a, b, .. } => {
                    (*a, *b) = (rename(self, *a), rename(self, *b))
                }
                _ => {}
            }
            if let Some(dst) = inst.dst_mut() {
                *dst = register(rename(self, (*dst).into()));
            }
            self.emit(inst);
        }
        Ok(result.map(|result| rename(self, result)))
    }
}
