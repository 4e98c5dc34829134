//! Arithmetic, comparisons and conversions.

use super::rounding::Rounding;
use super::{Lowering, Role, type_of};
use crate::graph::{Op, Value};
use crate::stand_ins::StandIn;
use cranelift_codegen::cursor::FuncCursor;
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{self as clif, InstBuilder, MemFlagsData, types};
use iced_x86::Code;
use ilrun_ir::{BinaryOp, Cond, Num, UnaryOp};
use ilrun_vm::processor::InstructionSet;
use ilrun_vm::{AreaSet, Fault};

impl Lowering<'_> {
    pub(super) fn test(&mut self, cond: Cond, num: Num, args: &[Value]) -> clif::Value {
        let tested = &self.graph[args[0]];
        let a = match (cond, self.graph.number(args[1]), tested.op) {
            // Whether a remainder is zero does not depend on its sign.
            (Cond::Eq | Cond::Ne, Some(0), Op::Binary(BinaryOp::Rem, _))
                if let Some(divisor) =
                    self.graph.number(tested.args[1]).filter(|&by| by > 0 && by.count_ones() == 1)
// Its word of the frame may be another's by now.
&& !self.spilled.words.contains_key(&tested.args[0]) =>
            {
                let dividend = self.value(tested.args[0]);
                self.with(BinaryOp::And, dividend, divisor - 1)
            }
            // Cranelift would test the operands again, and so keep them beside the result.
            (_, _, Op::Binary(BinaryOp::And, _))
                if self.graph[self.current].end.edges.iter().any(|edge| edge.args.contains(&args[0])) =>
            {
                let both = self.value(args[0]);
                self.opaque(both)
            }
            _ => self.value(args[0]),
        };
        let b = self.value(args[1]);
        let (integer, float) = match cond {
            Cond::Eq => (IntCC::Equal, FloatCC::Equal),
            Cond::Ne => (IntCC::NotEqual, FloatCC::NotEqual),
            Cond::Lt => (IntCC::SignedLessThan, FloatCC::LessThan),
            Cond::Le => (IntCC::SignedLessThanOrEqual, FloatCC::LessThanOrEqual),
            Cond::Gt => (IntCC::SignedGreaterThan, FloatCC::GreaterThan),
            Cond::Ge => (IntCC::SignedGreaterThanOrEqual, FloatCC::GreaterThanOrEqual),
            Cond::LtU => (IntCC::UnsignedLessThan, FloatCC::UnorderedOrLessThan),
            Cond::LeU => (IntCC::UnsignedLessThanOrEqual, FloatCC::UnorderedOrLessThanOrEqual),
            Cond::GtU => (IntCC::UnsignedGreaterThan, FloatCC::UnorderedOrGreaterThan),
            Cond::GeU => (IntCC::UnsignedGreaterThanOrEqual, FloatCC::UnorderedOrGreaterThanOrEqual),
        };
        if num.is_float() { self.cursor.ins().fcmp(float, a, b) } else { self.cursor.ins().icmp(integer, a, b) }
    }

    /// A constant of the same type as a value.
    pub(super) fn like(&mut self, value: clif::Value, bits: i64) -> clif::Value {
        self.int(self.cursor.func.dfg.value_type(value), bits)
    }

    pub(super) fn compare(&mut self, cond: IntCC, value: clif::Value, bits: i64) -> clif::Value {
        let constant = self.like(value, bits);
        self.cursor.ins().icmp(cond, value, constant)
    }

    pub(super) fn equals(&mut self, value: clif::Value, bits: i64) -> clif::Value {
        self.compare(IntCC::Equal, value, bits)
    }

    pub(super) fn differs(&mut self, value: clif::Value, bits: i64) -> clif::Value {
        self.compare(IntCC::NotEqual, value, bits)
    }

    /// An operation that cannot fail, with a constant on the right.
    pub(super) fn with(&mut self, op: BinaryOp, value: clif::Value, bits: i64) -> clif::Value {
        let constant = self.like(value, bits);
        self.integer(op, value, constant)
    }

    pub(super) fn offset(&mut self, value: clif::Value, distance: i64) -> clif::Value {
        if distance == 0 { value } else { self.with(BinaryOp::Add, value, distance) }
    }

    pub(super) fn times(&mut self, value: clif::Value, factor: u32) -> clif::Value {
        match factor {
            1 => value,
            _ if factor.is_power_of_two() => self.with(BinaryOp::Shl, value, factor.trailing_zeros().into()),
            // One instruction shifts and adds, in less time than a multiplication takes.
            3 | 5 | 9 => {
                let shifted = self.times(value, factor - 1);
                self.integer(BinaryOp::Add, value, shifted)
            }
            _ => self.with(BinaryOp::Mul, value, factor.into()),
        }
    }

    pub(super) fn unary(&mut self, op: UnaryOp, num: Num, operand: Value) -> clif::Value {
        use UnaryOp::*;
        let (a, to) = (self.value(operand), type_of(op.result(num)));
        if let ToI8 | ToU8 | ToI16 | ToU16 = op {
            let narrow = self.cursor.ins().ireduce(if matches!(op, ToI8 | ToU8) { types::I8 } else { types::I16 }, a);
            return if matches!(op, ToI8 | ToI16) {
                self.cursor.ins().sextend(to, narrow)
            } else {
                self.cursor.ins().uextend(to, narrow)
            };
        }
        let (counts_in_place, ins) = (self.target.is_x86 && InstructionSet::Avx2.is_present(), self.cursor.ins());
        match (op, num) {
            // Cranelift lets the result of these go to any register. Many processors then wait for what that held.
            (PopCount, _) if counts_in_place => self.x86_integer([Code::Popcnt_r32_rm32, Code::Popcnt_r64_rm64], a, a),
            (LeadingZeros, _) if counts_in_place => {
                self.x86_integer([Code::Lzcnt_r32_rm32, Code::Lzcnt_r64_rm64], a, a)
            }
            (TrailingZeros, _) if counts_in_place => {
                self.x86_integer([Code::Tzcnt_r32_rm32, Code::Tzcnt_r64_rm64], a, a)
            }
            (Neg, Num::F32 | Num::F64) => ins.fneg(a),
            (Neg, _) => ins.ineg(a),
            (Not, _) => ins.bnot(a),
            (ToI32 | ToI64, Num::F32 | Num::F64) => ins.fcvt_to_sint_sat(to, a),
            (ToU32 | ToU64, Num::F32 | Num::F64) => ins.fcvt_to_uint_sat(to, a),
            (ToI32 | ToU32, Num::I64) => ins.ireduce(to, a),
            (ToI64, Num::I32) => ins.sextend(to, a),
            (ToU64, Num::I32) => ins.uextend(to, a),
            (ToF32, Num::F64) => ins.fdemote(to, a),
            (ToF64, Num::F32) => ins.fpromote(to, a),
            (ToF32 | ToF64, Num::I32 | Num::I64) => ins.fcvt_from_sint(to, a),
            (UnsignedToF32 | UnsignedToF64, _) => ins.fcvt_from_uint(to, a),
            (ToI8 | ToU8 | ToI16 | ToU16 | ToI32 | ToU32 | ToI64 | ToU64 | ToF32 | ToF64, _) => a,
            (Reinterpret, _) => ins.bitcast(to, MemFlagsData::new(), a),
            (Sqrt, _) => ins.sqrt(a),
            (Abs, _) => ins.fabs(a),
            (Floor, _) => self.round(Rounding::Down, a),
            (Ceiling, _) => self.round(Rounding::Up, a),
            (Truncate, _) => self.round(Rounding::TowardZero, a),
            (RoundToEven, _) => self.round(Rounding::ToEven, a),
            (PopCount, _) => ins.popcnt(a),
            (LeadingZeros, _) => ins.clz(a),
            (TrailingZeros, _) => ins.ctz(a),
            (SwapBytes, _) => ins.bswap(a),
        }
    }

    pub(super) fn binary(&mut self, op: BinaryOp, num: Num, left: Value, right: Value) -> clif::Value {
        use BinaryOp::*;
        let a = self.value(left);
        if let (Div | Rem | DivU | RemU, false, Some(divisor @ 2..)) = (op, num.is_float(), self.graph.number(right)) {
            let quotient = if matches!(op, Div | Rem) {
                self.divide_signed(num, a, divisor)
            } else {
                self.divide_unsigned(num, a, divisor)
            };
            if matches!(op, Div | DivU) {
                return quotient;
            }
            let product = self.with(Mul, quotient, divisor);
            return self.integer(Sub, a, product);
        }
        if let (Mul, false, Some(factor @ 2..=9)) = (op, num.is_float(), self.graph.number(right)) {
            return self.times(a, factor as u32);
        }
        let b = self.value(right);
        let is_made_from = |made: Value, from: Value| self.graph[made].args.first() == Some(&from);
        match op {
            // `blsr` and its kin would wait for what their result's register held, on some processors.
            And | Xor if self.target.is_x86 && is_made_from(right, left) => {
                let b = self.opaque(b);
                self.integer(op, a, b)
            }
            _ if !num.is_float() => self.integer(op, a, b),
            Add => self.cursor.ins().fadd(a, b),
            Sub => self.cursor.ins().fsub(a, b),
            Mul => self.cursor.ins().fmul(a, b),
            Div => self.cursor.ins().fdiv(a, b),
            _ => unreachable!("{op:?} on floats is a call, or is not allowed"),
        }
    }

    pub(super) fn integer(&mut self, op: BinaryOp, a: clif::Value, b: clif::Value) -> clif::Value {
        use BinaryOp::*;
        let ins = self.cursor.ins();
        let (result, overflowed) = match op {
            Add => return ins.iadd(a, b),
            Sub => return ins.isub(a, b),
            Mul => return ins.imul(a, b),
            Div => return ins.sdiv(a, b),
            Rem => return ins.srem(a, b),
            DivU => return ins.udiv(a, b),
            RemU => return ins.urem(a, b),
            And => return ins.band(a, b),
            Or => return ins.bor(a, b),
            Xor => return ins.bxor(a, b),
            Shl => return ins.ishl(a, b),
            Shr => return ins.sshr(a, b),
            ShrU => return ins.ushr(a, b),
            RotateLeft => return ins.rotl(a, b),
            RotateRight => return ins.rotr(a, b),
            MulHigh => return ins.smulhi(a, b),
            MulHighU => return ins.umulhi(a, b),
            ExtractBits => return self.x86_integer([Code::VEX_Pext_r32_r32_rm32, Code::VEX_Pext_r64_r64_rm64], a, b),
            DepositBits => return self.x86_integer([Code::VEX_Pdep_r32_r32_rm32, Code::VEX_Pdep_r64_r64_rm64], a, b),
            Crc32C => return self.x86_integer([Code::Crc32_r32_rm32, Code::Crc32_r64_rm64], a, b),
            AddChecked => ins.sadd_overflow(a, b),
            AddCheckedU => ins.uadd_overflow(a, b),
            SubChecked => ins.ssub_overflow(a, b),
            SubCheckedU => ins.usub_overflow(a, b),
            MulChecked => ins.smul_overflow(a, b),
            MulCheckedU => ins.umul_overflow(a, b),
        };
        self.raise_if(overflowed, Fault::Overflow);
        result
    }

    /// The same value, in a form that Cranelift's patterns do not see through.
    pub(super) fn opaque(&mut self, value: clif::Value) -> clif::Value {
        let ty = self.cursor.func.dfg.value_type(value);
        self.cursor.ins().bitcast(ty, MemFlagsData::new(), value)
    }

    /// Writes an instruction of x86 on integers, given its codes for 32 and 64 bits.
    fn x86_integer(&mut self, codes: [Code; 2], a: clif::Value, b: clif::Value) -> clif::Value {
        self.stand_in(StandIn::Integer(codes), [a, b], |cursor, [a, b]| cursor.ins().imul(a, b))
    }

    /// See [`crate::stand_ins`].
    pub(super) fn stand_in<const N: usize>(
        &mut self,
        real: StandIn,
        operands: [clif::Value; N],
        write: impl FnOnce(&mut FuncCursor, [clif::Value; N]) -> clif::Value,
    ) -> clif::Value {
        let operands = operands.map(|operand| self.opaque(operand));
        self.begin_site(AreaSet::default(), Role::StandIn(real));
        let result = write(&mut self.cursor, operands);
        self.locate(self.position);
        self.opaque(result)
    }

    /// After Granlund and Montgomery, "Division by Invariant Integers using Multiplication".
    fn divide_signed(&mut self, num: Num, a: clif::Value, divisor: i64) -> clif::Value {
        use BinaryOp::*;
        let (bits, log) = (i64::from(type_of(num).bits()), ceiling_log(divisor));
        let sign = self.with(Shr, a, bits - 1);
        if divisor.count_ones() == 1 {
            let bias = self.with(ShrU, sign, bits - log);
            let biased = self.integer(Add, a, bias);
            return self.with(Shr, biased, log);
        }
        let multiplier = ((1_u128 << (bits - 1 + log)) / divisor as u128 + 1) as i64;
        let floor = if num == Num::I32 {
            let wide = self.cursor.ins().sextend(types::I64, a);
            let product = self.with(Mul, wide, multiplier);
            let shifted = self.with(Shr, product, 31 + log);
            self.cursor.ins().ireduce(types::I32, shifted)
        } else {
            let high = self.with(MulHigh, a, multiplier);
            let sum = self.integer(Add, high, a);
            self.with(Shr, sum, log - 1)
        };
        self.integer(Sub, floor, sign)
    }

    fn divide_unsigned(&mut self, num: Num, a: clif::Value, divisor: i64) -> clif::Value {
        use BinaryOp::*;
        if num == Num::I32 {
            let wide = self.cursor.ins().uextend(types::I64, a);
            let quotient = self.with(MulHighU, wide, (u64::MAX / divisor as u64 + 1) as i64);
            return self.cursor.ins().ireduce(types::I32, quotient);
        }
        let log = ceiling_log(divisor);
        let multiplier = (((1_u128 << log) - divisor as u128) << 64) / divisor as u128 + 1;
        let high = self.with(MulHighU, a, multiplier as i64);
        let rest = self.integer(Sub, a, high);
        let half = self.with(ShrU, rest, 1);
        let sum = self.integer(Add, half, high);
        self.with(ShrU, sum, log - 1)
    }
}

fn ceiling_log(value: i64) -> i64 {
    (64 - (value - 1).leading_zeros()).into()
}
