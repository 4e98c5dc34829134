//! Rounds floats to whole numbers, also on a processor that has no instruction for it.
//!
//! There Cranelift would call a library, which this compiler does not link. But a double from 2^52 up has no bits for a
//! fraction, so adding 2^52 to a smaller magnitude and taking it away again rounds that to the nearest even. The other
//! roundings correct the result by one where it went the wrong way. For a single the constant is 2^23.

use super::Lowering;
use cranelift_codegen::ir::condcodes::FloatCC;
use cranelift_codegen::ir::{self as clif, InstBuilder, types};

#[derive(Clone, Copy)]
pub(super) enum Rounding {
    Down,
    Up,
    TowardZero,
    ToEven,
}

impl Lowering<'_> {
    /// Rounds a float, or each lane of a vector of floats.
    pub(super) fn round(&mut self, rounding: Rounding, a: clif::Value) -> clif::Value {
        let ty = self.cursor.func.dfg.value_type(a);
        let ins = self.cursor.ins();
        match rounding {
            _ if !self.target.can_round && ty.is_vector() => self.round_by_adding(rounding, a, ty),
            _ if !self.target.can_round => {
                let vector_type = if ty == types::F32 { types::F32X4 } else { types::F64X2 };
                let vector = ins.splat(vector_type, a);
                let rounded = self.round_by_adding(rounding, vector, vector_type);
                self.cursor.ins().extractlane(rounded, 0)
            }
            Rounding::Down => ins.floor(a),
            Rounding::Up => ins.ceil(a),
            Rounding::TowardZero => ins.trunc(a),
            Rounding::ToEven => ins.nearest(a),
        }
    }

    fn round_by_adding(&mut self, rounding: Rounding, a: clif::Value, ty: clif::Type) -> clif::Value {
        let fraction_bits = if ty == types::F32X4 { 23 } else { 52 };
        let [threshold, one, sign_bit] = [(1_u64 << fraction_bits) as f64, 1.0, -0.0].map(|number| {
            let ins = self.cursor.ins();
            let lane = if ty == types::F32X4 { ins.f32const(number as f32) } else { ins.f64const(number) };
            self.cursor.ins().splat(ty, lane)
        });
        let (sign, magnitude) = (self.cursor.ins().band(a, sign_bit), self.cursor.ins().fabs(a));
        // The others are whole already, or not numbers, and have zero added.
        let offset = self.where_less(magnitude, threshold, threshold);
        let shifted = self.cursor.ins().fadd(magnitude, offset);
        let nearest = self.cursor.ins().fsub(shifted, offset);
        let signed = self.cursor.ins().bor(nearest, sign);
        let whole = match rounding {
            Rounding::ToEven => nearest,
            Rounding::TowardZero => {
                let excess = self.where_less(magnitude, nearest, one);
                self.cursor.ins().fsub(nearest, excess)
            }
            Rounding::Down => {
                let excess = self.where_less(a, signed, one);
                self.cursor.ins().fsub(signed, excess)
            }
            Rounding::Up => {
                let shortfall = self.where_less(signed, a, one);
                self.cursor.ins().fadd(signed, shortfall)
            }
        };
        // A zero keeps the sign of what was rounded.
        self.cursor.ins().bor(whole, sign)
    }

    /// `value` in the lanes where `a < b`, and zero in the others.
    fn where_less(&mut self, a: clif::Value, b: clif::Value, value: clif::Value) -> clif::Value {
        let mask = self.cursor.ins().fcmp(FloatCC::LessThan, a, b);
        let mask = self.view(mask, self.cursor.func.dfg.value_type(value));
        self.cursor.ins().band(mask, value)
    }
}
