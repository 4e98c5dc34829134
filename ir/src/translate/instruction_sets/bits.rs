//! The members of the instruction sets' classes that take no vector.

use crate::BinaryOp::{self, *};
use crate::UnaryOp::{self, *};
use crate::translate::Translator;
use crate::{Cond, Inst, Num, Operand};
use ilrun_metadata::Element;
use ilrun_vm::{Fault, Helper, Method, Repr, Result, Scalar, Signature};

/// Writes operations on integers of one size, into scratch registers.
pub(super) struct Integers<'t, 'a> {
    pub translator: &'t mut Translator<'a>,
    pub num: Num,
}

impl Integers<'_, '_> {
    pub fn bits(&self) -> i64 {
        (8 * self.num.scalar().size()).into()
    }

    pub fn op(&mut self, op: BinaryOp, a: Operand, b: Operand) -> Operand {
        self.translator.binary(op, self.num, a, b)
    }

    pub fn with(&mut self, op: BinaryOp, a: Operand, b: i64) -> Operand {
        self.op(op, a, Operand::Const(b))
    }

    fn unary(&mut self, op: UnaryOp, a: Operand) -> Operand {
        self.translator.unary(op, self.num, a)
    }

    /// All ones if two numbers of a type meet a condition, and else zero.
    pub fn mask_if(&mut self, cond: Cond, num: Num, a: Operand, b: Operand) -> Operand {
        let holds = match a.compare(cond, num, b) {
            Some(holds) => Operand::Const(holds.into()),
            None => self.translator.compute(Scalar::I32, |dst| Inst::Compare { cond, num, dst, a, b }),
        };
        let holds = if self.num == Num::I64 { self.translator.unary(ToU64, Num::I32, holds) } else { holds };
        self.unary(Neg, holds)
    }

    /// So many of the low bits, which may be more than there are.
    fn low_bits(&mut self, value: Operand, count: Operand) -> Operand {
        let above = self.op(Shl, Operand::Const(-1), count);
        let has_above = self.mask_if(Cond::LtU, Num::I32, count, Operand::Const(self.bits()));
        let above = self.op(And, above, has_above);
        let kept = self.unary(Not, above);
        self.op(And, value, kept)
    }

    fn field(&mut self, value: Operand, start: Operand, length: Operand) -> Operand {
        let shifted = self.op(ShrU, value, start);
        let is_inside = self.mask_if(Cond::LtU, Num::I32, start, Operand::Const(self.bits()));
        let shifted = self.op(And, shifted, is_inside);
        self.low_bits(shifted, length)
    }

    /// Fewer bytes go last among zeros, which leave a checksum of zero as it is.
    fn checksum(&mut self, crc: Operand, data: Operand, data_bits: i64) -> Operand {
        if data_bits == self.bits() {
            return self.op(Crc32C, crc, data);
        }
        let mixed = self.op(Xor, crc, data);
        let last = self.with(Shl, mixed, 32 - data_bits);
        let (summed, rest) = (self.op(Crc32C, Operand::ZERO, last), self.with(ShrU, crc, data_bits));
        self.op(Xor, summed, rest)
    }

    fn reversed(&mut self, value: Operand) -> Operand {
        let steps = [(4, 0x0F0F_0F0F_0F0F_0F0F_i64), (2, 0x3333_3333_3333_3333), (1, 0x5555_5555_5555_5555)];
        steps.into_iter().fold(self.unary(SwapBytes, value), |value, (distance, mask)| {
            let mask = mask >> (64 - self.bits());
            let (low, shifted) = (self.with(And, value, mask), self.with(ShrU, value, distance));
            let (up, down) = (self.with(Shl, low, distance), self.with(And, shifted, mask));
            self.op(Or, up, down)
        })
    }

    /// The quotient and the remainder of a number that has two halves.
    fn divide(&mut self, [lower, upper, divisor]: [Operand; 3], is_signed: bool) -> [Operand; 2] {
        let (num, translator) = (self.num, &mut *self.translator);
        translator.check(Cond::Eq, num, divisor, Operand::ZERO, Fault::DivideByZero);
        if !is_signed {
            translator.check(Cond::GeU, num, upper, divisor, Fault::Overflow);
        }
        let quotient = if num == Num::I64 {
            let dst = translator.scratch(Repr::Scalar(Scalar::I64));
            let helper = if is_signed { Helper::DivideWideSigned } else { Helper::DivideWide };
            translator.helper_into(Some(dst), helper, &[lower, upper, divisor]);
            dst.into()
        } else {
            let [lower, upper] = [lower, upper].map(|half| translator.unary(ToU64, num, half));
            let upper = translator.binary(Shl, Num::I64, upper, Operand::Const(32));
            let whole = translator.binary(Or, Num::I64, upper, lower);
            let divisor = translator.unary(if is_signed { ToI64 } else { ToU64 }, num, divisor);
            let wide = translator.binary(if is_signed { Div } else { DivU }, Num::I64, whole, divisor);
            let quotient = translator.unary(ToI32, Num::I64, wide);
            if is_signed {
                let again = translator.unary(ToI64, num, quotient);
                translator.check(Cond::Ne, Num::I64, again, wide, Fault::Overflow);
            }
            quotient
        };
        let product = self.op(Mul, quotient, divisor);
        [quotient, self.op(Sub, lower, product)]
    }

    fn expand(&mut self, name: &str, signature: &Signature, [a, b, c]: [Operand; 3]) -> Option<Operand> {
        let (top, count) = (self.bits() - 1, signature.parameters.len());
        let is_signed = matches!(signature.parameters[count - 1].element, Some(Element::I4 | Element::I8 | Element::I));
        Some(match (name, count) {
            ("PopCount", 1) => self.unary(PopCount, a),
            ("LeadingZeroCount", 1) => self.unary(LeadingZeros, a),
            ("TrailingZeroCount" | "BitScanForward", 1) => self.unary(TrailingZeros, a),
            ("BitScanReverse", 1) => {
                let zeros = self.unary(LeadingZeros, a);
                self.with(Xor, zeros, top)
            }
            ("LeadingSignCount", 1) => {
                let sign = self.with(Shr, a, top);
                let differing = self.op(Xor, a, sign);
                let zeros = self.unary(LeadingZeros, differing);
                self.with(Sub, zeros, 1)
            }
            ("ReverseElementBits", 1) => self.reversed(a),
            ("ExtractLowestSetBit", 1) => {
                let negated = self.unary(Neg, a);
                self.op(And, a, negated)
            }
            ("GetMaskUpToLowestSetBit" | "ResetLowestSetBit", 1) => {
                let less = self.with(Sub, a, 1);
                self.op(if name == "ResetLowestSetBit" { And } else { Xor }, a, less)
            }
            ("AndNot", 2) => {
                let inverse = self.unary(Not, a);
                self.op(And, b, inverse)
            }
            ("BitFieldExtract", 2) => {
                let length = self.translator.binary(ShrU, Num::I32, b, Operand::Const(8));
                let start = self.translator.unary(ToU8, Num::I32, b);
                self.field(a, start, length)
            }
            ("BitFieldExtract", 3) => self.field(a, b, c),
            ("ZeroHighBits", 2) => {
                let count = if self.num == Num::I64 { self.unary(ToI32, b) } else { b };
                let count = self.translator.unary(ToU8, Num::I32, count);
                self.low_bits(a, count)
            }
            ("ParallelBitExtract", 2) => self.op(ExtractBits, a, b),
            ("ParallelBitDeposit", 2) => self.op(DepositBits, a, b),
            ("Crc32", 2) => self.checksum(a, b, (8 * signature.parameters[1].size()).into()),
            ("MultiplyHigh" | "MultiplyNoFlags", 2) => self.op(if is_signed { MulHigh } else { MulHighU }, a, b),
            ("MultiplyNoFlags", 3) => {
                let (high, low) = (self.op(MulHighU, a, b), self.op(Mul, a, b));
                self.store(c, low);
                high
            }
            ("StoreNonTemporal", 2) => {
                self.store(a, b);
                Operand::ZERO
            }
            ("DivRem", 3) => {
                let (tuple, repr) =
                    (self.translator.new_reg(signature.returns.repr()), Repr::Scalar(self.num.scalar()));
                for (offset, src) in [0, repr.size()].into_iter().zip(self.divide([a, b, c], is_signed)) {
                    let place = self.translator.local_place(tuple, offset);
                    self.translator.emit(Inst::Store { place, repr, src, volatile: false });
                }
                tuple.into()
            }
            _ => return None,
        })
    }

    fn store(&mut self, address: Operand, value: Operand) {
        self.translator.store(crate::Place::Pointer { address, offset: 0 }, Repr::Scalar(self.num.scalar()), value);
    }
}

impl Translator<'_> {
    /// If it gives false, it has changed nothing that matters.
    pub(super) fn bit_instruction(&mut self, method: Method) -> Result<bool> {
        let (name, signature) = (method.name(), method.signature()?);
        if name.ends_with("Fence") {
            self.spill_aliased();
            self.emit(Inst::Fence { full: name == "MemoryFence" });
            return Ok(true);
        }
        let Some(Repr::Scalar(scalar)) =
            signature.parameters.iter().find(|ty| ty.element.is_some()).map(|ty| ty.repr())
        else {
            return Ok(false);
        };
        let (stack, mut operands) = (self.stack.clone(), [Operand::ZERO; 3]);
        for (operand, ty) in operands.iter_mut().zip(&signature.parameters).rev() {
            *operand = self.pop_as(ty.repr())?;
        }
        let num = Num::of(scalar);
        let Some(result) = (Integers { translator: self, num }).expand(name, signature, operands) else {
            self.stack = stack;
            return Ok(false);
        };
        match signature.result {
            Some(Repr::Scalar(Scalar::I32)) if num == Num::I64 => {
                let narrow = self.unary(ToI32, num, result);
                self.push(Repr::Scalar(Scalar::I32), narrow);
            }
            Some(repr) => self.push(repr, result),
            None => {}
        }
        Ok(true)
    }
}
