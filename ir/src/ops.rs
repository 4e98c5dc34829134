//! What each arithmetic operation means, written once. The interpreter runs these functions, and both the
//! front end and the optimiser fold constants with them.
//!
//! Values travel as 64 bits. Of a 32-bit operand only the low half is read; a 32-bit integer result is
//! sign-extended, and a 32-bit float zero-extended.

use ilrun_vm::{Fault, Scalar, processor};

/// The types that arithmetic is done in. References and pointers are `I64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Num {
    I32,
    I64,
    F32,
    F64,
    /// Only for a [`VectorOp`](crate::VectorOp).
    V128,
}

impl Num {
    #[inline]
    pub fn of(scalar: Scalar) -> Num {
        match scalar {
            Scalar::I64 | Scalar::Ref | Scalar::ByRef => Num::I64,
            Scalar::F32 => Num::F32,
            Scalar::F64 => Num::F64,
            Scalar::V128 => Num::V128,
            _ => Num::I32,
        }
    }

    #[inline]
    pub fn scalar(self) -> Scalar {
        match self {
            Num::I32 => Scalar::I32,
            Num::I64 => Scalar::I64,
            Num::F32 => Scalar::F32,
            Num::F64 => Scalar::F64,
            Num::V128 => Scalar::V128,
        }
    }

    #[inline]
    pub fn is_float(self) -> bool {
        matches!(self, Num::F32 | Num::F64)
    }

    /// The constant for a float of this type.
    #[inline]
    pub fn float(self, value: f64) -> i64 {
        if self == Num::F32 { single_bits(value as f32) } else { double_bits(value) }
    }
}

#[inline(always)]
fn single(bits: i64) -> f32 {
    f32::from_bits(bits as u32)
}

#[inline(always)]
fn double(bits: i64) -> f64 {
    f64::from_bits(bits as u64)
}

#[inline(always)]
fn single_bits(value: f32) -> i64 {
    value.to_bits().into()
}

#[inline(always)]
fn double_bits(value: f64) -> i64 {
    value.to_bits() as i64
}

/// For floats, the `U` forms also hold when the operands are unordered, as does `Ne`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cond {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
    LtU,
    LeU,
    GtU,
    GeU,
}

impl Cond {
    #[inline(always)]
    #[allow(clippy::neg_cmp_op_on_partial_ord, reason = "negation is how unordered operands come to pass")]
    pub fn holds(self, num: Num, a: i64, b: i64) -> bool {
        macro_rules! compare {
            ($a:expr, $b:expr, $unsigned_a:expr, $unsigned_b:expr) => {
                match self {
                    Cond::Eq => $a == $b,
                    Cond::Ne => $a != $b,
                    Cond::Lt => $a < $b,
                    Cond::Le => $a <= $b,
                    Cond::Gt => $a > $b,
                    Cond::Ge => $a >= $b,
                    Cond::LtU => !($unsigned_a >= $unsigned_b),
                    Cond::LeU => !($unsigned_a > $unsigned_b),
                    Cond::GtU => !($unsigned_a <= $unsigned_b),
                    Cond::GeU => !($unsigned_a < $unsigned_b),
                }
            };
        }
        match num {
            Num::I32 => compare!(a as i32, b as i32, a as u32, b as u32),
            Num::I64 => compare!(a, b, a as u64, b as u64),
            Num::F32 => compare!(single(a), single(b), single(a), single(b)),
            Num::F64 => compare!(double(a), double(b), double(a), double(b)),
            Num::V128 => unreachable!("vectors have operations of their own"),
        }
    }

    /// The condition that holds exactly when this one does not.
    pub fn negated(self, num: Num) -> Cond {
        use Cond::*;
        let (integer, float) = match self {
            Eq => (Ne, Ne),
            Ne => (Eq, Eq),
            Lt => (Ge, GeU),
            Le => (Gt, GtU),
            Gt => (Le, LeU),
            Ge => (Lt, LtU),
            LtU => (GeU, Ge),
            LeU => (GtU, Gt),
            GtU => (LeU, Le),
            GeU => (LtU, Lt),
        };
        if num.is_float() { float } else { integer }
    }

    /// The same condition with its operands exchanged.
    pub fn swapped(self) -> Cond {
        use Cond::*;
        match self {
            Eq | Ne => self,
            Lt => Gt,
            Le => Ge,
            Gt => Lt,
            Ge => Le,
            LtU => GtU,
            LeU => GeU,
            GtU => LtU,
            GeU => LeU,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BinaryOp {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    DivU,
    RemU,
    And,
    Or,
    Xor,
    /// The count of a shift or rotation is a 32-bit integer, taken modulo the width.
    Shl,
    Shr,
    ShrU,
    RotateLeft,
    RotateRight,
    /// The upper half of the double-width product.
    MulHigh,
    MulHighU,
    /// These three are used only where the processor has them. The right operand is the mask, or the data.
    ExtractBits,
    DepositBits,
    Crc32C,
    AddChecked,
    AddCheckedU,
    SubChecked,
    SubCheckedU,
    MulChecked,
    MulCheckedU,
}

impl BinaryOp {
    #[inline(always)]
    pub fn apply(self, num: Num, a: i64, b: i64) -> Result<i64, Fault> {
        use BinaryOp::*;
        macro_rules! integer {
            ($signed:ty, $unsigned:ty) => {{
                let (count, a, b, ua, ub) = (b as u32, a as $signed, b as $signed, a as $unsigned, b as $unsigned);
                let signed = |result: Option<$unsigned>| result.map(|result| result as $signed);
                let result = match self {
                    Div | Rem | DivU | RemU if b == 0 => return Err(Fault::DivideByZero),
                    Add => Some(a.wrapping_add(b)),
                    Sub => Some(a.wrapping_sub(b)),
                    Mul => Some(a.wrapping_mul(b)),
                    Div => a.checked_div(b),
                    Rem => a.checked_rem(b),
                    DivU => signed(ua.checked_div(ub)),
                    RemU => signed(ua.checked_rem(ub)),
                    And => Some(a & b),
                    Or => Some(a | b),
                    Xor => Some(a ^ b),
                    Shl => Some(a.wrapping_shl(count)),
                    Shr => Some(a.wrapping_shr(count)),
                    ShrU => signed(Some(ua.wrapping_shr(count))),
                    RotateLeft => Some(a.rotate_left(count)),
                    RotateRight => Some(a.rotate_right(count)),
                    MulHigh => Some(((i128::from(a) * i128::from(b)) >> <$signed>::BITS) as $signed),
                    MulHighU => Some(((u128::from(ua) * u128::from(ub)) >> <$signed>::BITS) as $signed),
                    ExtractBits => Some(processor::extract_bits(ua.into(), ub.into()) as $signed),
                    DepositBits => Some(processor::deposit_bits(ua.into(), ub.into()) as $signed),
                    Crc32C => Some(processor::crc32c(ua as u32, ub.into(), <$signed>::BITS) as $signed),
                    AddChecked => a.checked_add(b),
                    AddCheckedU => signed(ua.checked_add(ub)),
                    SubChecked => a.checked_sub(b),
                    SubCheckedU => signed(ua.checked_sub(ub)),
                    MulChecked => a.checked_mul(b),
                    MulCheckedU => signed(ua.checked_mul(ub)),
                };
                result.map(i64::from).ok_or(Fault::Overflow)
            }};
        }
        macro_rules! float {
            ($a:expr, $b:expr) => {
                match self {
                    Add => $a + $b,
                    Sub => $a - $b,
                    Mul => $a * $b,
                    Div => $a / $b,
                    Rem => $a % $b,
                    _ => unreachable!("the front end allows no other operation on floats"),
                }
            };
        }
        match num {
            Num::I32 => integer!(i32, u32),
            Num::I64 => integer!(i64, u64),
            Num::F32 => Ok(single_bits(float!(single(a), single(b)))),
            Num::F64 => Ok(double_bits(float!(double(a), double(b)))),
            Num::V128 => unreachable!("vectors have operations of their own"),
        }
    }

    pub fn takes_floats(self) -> bool {
        matches!(self, BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul | BinaryOp::Div | BinaryOp::Rem)
    }

    pub fn is_shift(self) -> bool {
        matches!(self, BinaryOp::Shl | BinaryOp::Shr | BinaryOp::ShrU | BinaryOp::RotateLeft | BinaryOp::RotateRight)
    }

    pub fn is_commutative(self) -> bool {
        matches!(self, BinaryOp::Add | BinaryOp::Mul | BinaryOp::And | BinaryOp::Or | BinaryOp::Xor)
    }

    pub fn checks_overflow(self) -> bool {
        use BinaryOp::*;
        matches!(self, AddChecked | AddCheckedU | SubChecked | SubCheckedU | MulChecked | MulCheckedU)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum UnaryOp {
    Neg,
    Not,
    /// Cuts a 32-bit integer down to a narrower type, and widens it again.
    ToI8,
    ToU8,
    ToI16,
    ToU16,
    /// From an integer, these truncate or extend. From a float they saturate, and NaN gives zero.
    ToI32,
    ToU32,
    ToI64,
    ToU64,
    ToF32,
    ToF64,
    UnsignedToF32,
    UnsignedToF64,
    /// Between an integer and the float of its size.
    Reinterpret,
    Sqrt,
    Abs,
    Floor,
    Ceiling,
    Truncate,
    RoundToEven,
    PopCount,
    LeadingZeros,
    TrailingZeros,
    SwapBytes,
}

impl UnaryOp {
    #[inline(always)]
    pub fn apply(self, num: Num, a: i64) -> i64 {
        use UnaryOp::*;
        macro_rules! integer {
            ($signed:ty, $unsigned:ty) => {{
                let (a, unsigned) = (a as $signed, a as $unsigned);
                match self {
                    Neg => a.wrapping_neg().into(),
                    Not => (!a).into(),
                    ToI8 => (a as i8).into(),
                    ToU8 => (a as u8).into(),
                    ToI16 => (a as i16).into(),
                    ToU16 => (a as u16).into(),
                    ToI32 | ToU32 => (a as i32).into(),
                    ToI64 => a.into(),
                    ToU64 | Reinterpret => unsigned as i64,
                    ToF32 => single_bits(a as f32),
                    ToF64 => double_bits(a as f64),
                    UnsignedToF32 => single_bits(unsigned as f32),
                    UnsignedToF64 => double_bits(unsigned as f64),
                    PopCount => a.count_ones().into(),
                    LeadingZeros => a.leading_zeros().into(),
                    TrailingZeros => a.trailing_zeros().into(),
                    SwapBytes => a.swap_bytes().into(),
                    _ => unreachable!("the front end allows no other operation on integers"),
                }
            }};
        }
        macro_rules! float {
            ($a:expr, $bits:ident, $signed:ty) => {
                match self {
                    Neg => $bits(-$a),
                    ToI32 => ($a as i32).into(),
                    ToU32 => ($a as u32 as i32).into(),
                    ToI64 => $a as i64,
                    ToU64 => $a as u64 as i64,
                    ToF32 => single_bits($a as f32),
                    ToF64 => double_bits($a.into()),
                    Reinterpret => (a as $signed).into(),
                    Sqrt => $bits($a.sqrt()),
                    Abs => $bits($a.abs()),
                    Floor => $bits($a.floor()),
                    Ceiling => $bits($a.ceil()),
                    Truncate => $bits($a.trunc()),
                    RoundToEven => $bits($a.round_ties_even()),
                    _ => unreachable!("the front end allows no other operation on floats"),
                }
            };
        }
        match num {
            Num::I32 => integer!(i32, u32),
            Num::I64 => integer!(i64, u64),
            Num::F32 => float!(single(a), single_bits, i32),
            Num::F64 => float!(double(a), double_bits, i64),
            Num::V128 => unreachable!("vectors have operations of their own"),
        }
    }

    /// The type of the result, given that of the operand.
    pub fn result(self, num: Num) -> Num {
        use UnaryOp::*;
        match (self, num) {
            (ToI8 | ToU8 | ToI16 | ToU16 | ToI32 | ToU32, _) | (Reinterpret, Num::F32) => Num::I32,
            (ToI64 | ToU64, _) | (Reinterpret, Num::F64) => Num::I64,
            (ToF32 | UnsignedToF32, _) | (Reinterpret, Num::I32) => Num::F32,
            (ToF64 | UnsignedToF64, _) | (Reinterpret, Num::I64) => Num::F64,
            _ => num,
        }
    }

    /// What cuts a 32-bit integer down to a scalar that is narrower.
    pub fn narrowing(scalar: Scalar) -> Option<UnaryOp> {
        match scalar {
            Scalar::I8 => Some(UnaryOp::ToI8),
            Scalar::U8 => Some(UnaryOp::ToU8),
            Scalar::I16 => Some(UnaryOp::ToI16),
            Scalar::U16 => Some(UnaryOp::ToU16),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CONDS: [Cond; 10] =
        [Cond::Eq, Cond::Ne, Cond::Lt, Cond::Le, Cond::Gt, Cond::Ge, Cond::LtU, Cond::LeU, Cond::GtU, Cond::GeU];

    #[test]
    fn negating_and_swapping_hold_for_edge_values() {
        for num in [Num::I32, Num::I64, Num::F32, Num::F64] {
            let floats = [f64::NAN, -0.0, 0.0, 1.5, f64::NEG_INFINITY].map(|value| num.float(value));
            let values = if num.is_float() { floats } else { [0, 1, -1, i32::MIN.into(), i64::MAX] };
            for (cond, a, b) in
                CONDS.into_iter().flat_map(|c| values.into_iter().flat_map(move |a| values.map(|b| (c, a, b))))
            {
                assert_ne!(cond.holds(num, a, b), cond.negated(num).holds(num, a, b), "{cond:?} {num:?} {a} {b}");
                assert_eq!(cond.holds(num, a, b), cond.swapped().holds(num, b, a), "{cond:?} {num:?} {a} {b}");
            }
        }
    }

    #[test]
    fn division_faults_as_on_dotnet() {
        assert_eq!(BinaryOp::Rem.apply(Num::I32, i32::MIN.into(), -1), Err(Fault::Overflow));
        assert_eq!(BinaryOp::DivU.apply(Num::I32, 1, 1 << 32), Err(Fault::DivideByZero));
        assert_eq!(BinaryOp::DivU.apply(Num::I32, -1, 1), Ok(-1));
    }

    #[test]
    fn floats_saturate_to_integers() {
        assert_eq!(UnaryOp::ToI32.apply(Num::F64, Num::F64.float(1e20)), i32::MAX.into());
        assert_eq!(UnaryOp::ToU64.apply(Num::F32, Num::F32.float(-5.0)), 0);
        assert_eq!(UnaryOp::ToI64.apply(Num::F64, Num::F64.float(f64::NAN)), 0);
    }
}
