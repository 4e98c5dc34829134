//! Arithmetic, comparisons and conversions, with constants folded.

use super::Translator;
use super::stack::Value;
use crate::{BinaryOp, Cond, Inst, Num, Operand, UnaryOp};
use ilrun_vm::{Fault, Repr, Result, Scalar};

/// An integer type that IL can convert to.
#[derive(Clone, Copy)]
pub(super) struct Integer {
    pub bits: u32,
    pub signed: bool,
}

impl Integer {
    fn range(self) -> (i128, i128) {
        if self.signed { (-(1 << (self.bits - 1)), (1 << (self.bits - 1)) - 1) } else { (0, (1 << self.bits) - 1) }
    }

    fn scalar(self) -> Scalar {
        match (self.bits, self.signed) {
            (8, true) => Scalar::I8,
            (8, false) => Scalar::U8,
            (16, true) => Scalar::I16,
            (16, false) => Scalar::U16,
            (32, _) => Scalar::I32,
            _ => Scalar::I64,
        }
    }
}

impl Translator<'_> {
    pub(super) fn unary(&mut self, op: UnaryOp, num: Num, a: Operand) -> Operand {
        match a {
            Operand::Const(a) => Operand::Const(op.apply(num, a)),
            _ => self.compute(op.result(num).scalar(), |dst| Inst::Unary { op, num, dst, a }),
        }
    }

    pub(super) fn binary(&mut self, op: BinaryOp, num: Num, a: Operand, b: Operand) -> Operand {
        match (op, a, b) {
            (_, Operand::Const(a), Operand::Const(b)) if let Ok(result) = op.apply(num, a, b) => Operand::Const(result),
            (BinaryOp::Add | BinaryOp::Sub, _, Operand::Const(0)) | (BinaryOp::Mul, _, Operand::Const(1))
                if !num.is_float() =>
            {
                a
            }
            (_, Operand::Const(_), Operand::Reg(_)) if op.is_commutative() && !num.is_float() => {
                self.binary(op, num, b, a)
            }
            _ => self.compute(num.scalar(), |dst| Inst::Binary { op, num, dst, a, b }),
        }
    }

    pub(super) fn pop_number(&mut self) -> Result<(Num, Operand)> {
        let value = self.pop()?;
        let num = value.num().ok_or_else(|| self.invalid("a struct is used as a number"))?;
        Ok((num, self.operand(value)?))
    }

    /// Pops two numbers, and widens one if they differ (ECMA-335 III.1.5).
    fn pop_pair(&mut self, unsigned: bool) -> Result<(Num, Operand, Operand)> {
        let ((right, b), (left, a)) = (self.pop_number()?, self.pop_number()?);
        let extension =
            |operand: Operand| if unsigned && operand.bits().is_none() { UnaryOp::ToU64 } else { UnaryOp::ToI64 };
        Ok(match (left, right) {
            _ if left == right => (left, a, b),
            (Num::I32, Num::I64) => (right, self.unary(extension(a), left, a), b),
            (Num::I64, Num::I32) => (left, a, self.unary(extension(b), right, b)),
            (Num::F32, Num::F64) => (right, self.unary(UnaryOp::ToF64, left, a), b),
            (Num::F64, Num::F32) => (left, a, self.unary(UnaryOp::ToF64, right, b)),
            _ => return Err(self.invalid("an integer and a float are combined")),
        })
    }

    pub(super) fn arithmetic(&mut self, op: BinaryOp) -> Result<()> {
        use BinaryOp::*;
        let is_pointer = |value: Value| matches!(value.repr, Repr::Scalar(Scalar::ByRef | Scalar::Ref));
        let gives_byref = is_pointer(self.peek(0)?) != is_pointer(self.peek(1)?);
        let (num, a, b) = if op.is_shift() {
            let (count, (num, value)) = (self.pop_scalar(Scalar::I32)?, self.pop_number()?);
            (num, value, count)
        } else {
            self.pop_pair(matches!(op, AddCheckedU | SubCheckedU | MulCheckedU))?
        };
        if num.is_float() && !op.takes_floats() {
            return Err(self.invalid("the operation takes no floats"));
        }
        let result = self.binary(op, num, a, b);
        self.push(Repr::Scalar(if gives_byref { Scalar::ByRef } else { num.scalar() }), result);
        Ok(())
    }

    /// Applies an operation to the top of the stack.
    pub(super) fn apply(&mut self, op: UnaryOp) -> Result<()> {
        let (num, a) = self.pop_number()?;
        if op == UnaryOp::Not && num.is_float() {
            return Err(self.invalid("the operation takes no floats"));
        }
        let is_same = matches!((op, num), (UnaryOp::ToF32, Num::F32) | (UnaryOp::ToF64, Num::F64));
        let result = if is_same { a } else { self.unary(op, num, a) };
        self.push(Repr::Scalar(op.result(num).scalar()), result);
        Ok(())
    }

    pub(super) fn pop_comparands(&mut self, cond: Cond) -> Result<(Num, Operand, Operand)> {
        // Against null, all that matters of a new box or an address is that it is not.
        let (a, b) = (self.peek(1)?, self.peek(0)?);
        if (a.is_non_null() && b.constant() == Some(0)) || (b.is_non_null() && a.constant() == Some(0)) {
            self.stack.truncate(self.stack.len() - 2);
            let [a, b] = [a, b].map(|value| Operand::Const(value.is_non_null().into()));
            return Ok((Num::I64, a, b));
        }
        self.pop_pair(matches!(cond, Cond::LtU | Cond::LeU | Cond::GtU | Cond::GeU))
    }

    pub(super) fn compare(&mut self, cond: Cond) -> Result<()> {
        let (num, a, b) = self.pop_comparands(cond)?;
        if let Some(holds) = a.compare(cond, num, b) {
            self.push_bool(holds);
            return Ok(());
        }
        // `!(x < y)` is written as a second comparison, with zero.
        if let (Operand::Reg(flag), Operand::Const(0), Cond::Eq) = (a, b, cond)
            && flag == self.temporary(self.stack.len(), Repr::Scalar(Scalar::I32))
            && let Some(Inst::Compare { cond, num, dst, .. }) = self.block().insts.last_mut().map(|last| &mut last.item)
            && *dst == flag
        {
            *cond = cond.negated(*num);
            self.stack.push(Value::new(Scalar::U8, flag));
            return Ok(());
        }
        let cond = if cond == Cond::GtU && b == Operand::ZERO && !num.is_float() { Cond::Ne } else { cond };
        let dst = self.push_result(Repr::Scalar(Scalar::U8));
        self.emit(Inst::Compare { cond, num, dst, a, b });
        Ok(())
    }

    pub(super) fn convert(&mut self, to: Integer) -> Result<()> {
        let value = self.pop()?;
        let num = value.num().ok_or_else(|| self.invalid("a struct is used as a number"))?;
        let result = match (num, to.bits, to.signed) {
            (Num::I32 | Num::I64, ..=32, _) | (Num::I64, ..) => self.coerce(value, Repr::Scalar(to.scalar()))?,
            (_, bits, signed) => {
                let op = match (bits, signed) {
                    (64, true) => UnaryOp::ToI64,
                    (64, false) => UnaryOp::ToU64,
                    (32, false) => UnaryOp::ToU32,
                    _ => UnaryOp::ToI32,
                };
                let operand = self.operand(value)?;
                let wide = Value::new(op.result(num).scalar(), self.unary(op, num, operand));
                self.coerce(wide, Repr::Scalar(to.scalar()))?
            }
        };
        self.push(Repr::Scalar(to.scalar()), result);
        Ok(())
    }

    pub(super) fn convert_checked(&mut self, to: Integer, from_unsigned: bool) -> Result<()> {
        let (num, value) = self.pop_number()?;
        let (least, most) = to.range();
        if num.is_float() {
            // In doubles every bound is exact, except that nothing lies just below the least `long`.
            let wide = if num == Num::F32 { self.unary(UnaryOp::ToF64, num, value) } else { value };
            let (below, limit) = if least == i64::MIN.into() { (Cond::LtU, least) } else { (Cond::LeU, least - 1) };
            for (cond, limit) in [(below, limit), (Cond::GeU, most + 1)] {
                self.check(cond, Num::F64, wide, Operand::Const(Num::F64.float(limit as f64)), Fault::Overflow);
            }
        } else {
            let from = Integer { bits: num.scalar().size() * 8, signed: !from_unsigned };
            let constant =
                |limit: i128| Operand::Const(if num == Num::I32 { limit as i32 as i64 } else { limit as i64 });
            if from.range().0 < least {
                self.check(Cond::Lt, num, value, constant(least), Fault::Overflow);
            }
            if from.range().1 > most {
                self.check(if from.signed { Cond::Gt } else { Cond::GtU }, num, value, constant(most), Fault::Overflow);
            }
        }
        self.stack.push(Value::new(num.scalar(), value));
        self.convert(if to.bits == 64 && num == Num::I32 { Integer { signed: !from_unsigned, ..to } } else { to })
    }

    /// `conv.r.un`. With a `conv.r4` after it, the value is rounded only once.
    pub(super) fn convert_unsigned_to_float(&mut self) -> Result<()> {
        if self.peek(0)?.num().is_some_and(Num::is_float) {
            return Ok(());
        }
        let is_single = self.following().is_some_and(|next| next.opcode == ilrun_metadata::Opcode::ConvR4);
        self.apply(if is_single { UnaryOp::UnsignedToF32 } else { UnaryOp::UnsignedToF64 })
    }

    pub(super) fn check_finite(&mut self) -> Result<()> {
        let (num, value) = self.pop_number()?;
        if !num.is_float() {
            return Err(self.invalid("ckfinite takes a float"));
        }
        let magnitude = self.unary(UnaryOp::Abs, num, value);
        self.check(Cond::GeU, num, magnitude, Operand::Const(num.float(f64::INFINITY)), Fault::Overflow);
        self.push(Repr::Scalar(num.scalar()), value);
        Ok(())
    }

    /// Pops an index as 32 bits. A native integer that does not fit becomes a negative one.
    pub(super) fn pop_index(&mut self) -> Result<Operand> {
        let (num, index) = self.pop_number()?;
        match num {
            Num::I32 => Ok(index),
            Num::I64 => {
                let high = self.binary(BinaryOp::ShrU, num, index, Operand::Const(32));
                let sign = self.unary(UnaryOp::Neg, num, high);
                let sign = self.binary(BinaryOp::Shr, num, sign, Operand::Const(63));
                let clamped = self.binary(BinaryOp::Or, num, index, sign);
                Ok(self.unary(UnaryOp::ToI32, num, clamped))
            }
            _ => Err(self.invalid("an index is a float")),
        }
    }
}
