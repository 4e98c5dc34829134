//! What each operation on 128-bit vectors means, written once, as `ops` does for scalars.
//!
//! A scalar operand or result lies in the low bytes of a [`Vector`].

use crate::Num;
use bytemuck::{Pod, cast};
use ilrun_vm::Scalar;
use ilrun_vm::processor::MachineOp;
use std::array::from_fn;

pub type Vector = [u8; 16];

/// The type of a vector's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Lane {
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    F32,
    F64,
}

impl Lane {
    pub fn of(scalar: Scalar) -> Lane {
        match scalar {
            Scalar::I8 => Lane::I8,
            Scalar::U8 => Lane::U8,
            Scalar::I16 => Lane::I16,
            Scalar::U16 => Lane::U16,
            Scalar::I32 => Lane::I32,
            Scalar::F32 => Lane::F32,
            Scalar::F64 => Lane::F64,
            _ => Lane::I64,
        }
    }

    pub fn scalar(self) -> Scalar {
        match self {
            Lane::I8 => Scalar::I8,
            Lane::U8 => Scalar::U8,
            Lane::I16 => Scalar::I16,
            Lane::U16 => Scalar::U16,
            Lane::I32 | Lane::U32 => Scalar::I32,
            Lane::I64 | Lane::U64 => Scalar::I64,
            Lane::F32 => Scalar::F32,
            Lane::F64 => Scalar::F64,
        }
    }

    /// In bytes.
    pub fn size(self) -> u32 {
        self.scalar().size()
    }

    pub fn count(self) -> u32 {
        16 / self.size()
    }

    pub fn is_float(self) -> bool {
        self.scalar().is_float()
    }

    pub fn is_unsigned(self) -> bool {
        matches!(self, Lane::U8 | Lane::U16 | Lane::U32 | Lane::U64)
    }

    pub fn signed(size: u32) -> Lane {
        [Lane::I8, Lane::I16, Lane::I32, Lane::I64][size.ilog2() as usize]
    }

    /// The integer of twice the size, with the same sign.
    pub fn wider(self) -> Lane {
        Lane::signed(2 * self.size()).integer(!self.is_unsigned())
    }

    /// The integer of the same size.
    pub fn integer(self, is_signed: bool) -> Lane {
        use Lane::*;
        [[U8, I8], [U16, I16], [U32, I32], [U64, I64]][self.size().ilog2() as usize][usize::from(is_signed)]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum VectorOp {
    /// A scalar in every lane.
    Splat,
    /// Two 64-bit integers, the lower first.
    Pair,
    /// Reads, and replaces, the lane that the last operand numbers. That is a constant in range.
    Extract,
    Insert,
    /// The top bit of each lane, as an integer.
    SignBits,
    /// Picks bytes from one vector, or two, by the indexes in the last. An index past the end gives zero.
    Swizzle,
    Permute,
    /// Picks bytes as x86 does: by the low four bits of each index, or zero if its top bit is set.
    LookUp,
    /// Each bit from the second operand where the first has it set, and else from the third.
    Select,
    /// The [`MachineOp`] that the last operand numbers, which is a constant.
    Machine,

    And,
    Or,
    Xor,
    Not,
    Add,
    Sub,
    Mul,
    Neg,
    Abs,
    /// Each lane of the result is all ones or all zeros.
    Eq,
    Lt,
    Le,
    /// Of floats that are equal or unordered, these give the second.
    Min,
    Max,

    // For integers alone.
    /// By one 32-bit count, modulo the width. The lane says whether a right shift keeps the sign.
    Shl,
    Shr,
    /// For lanes of 8 or 16 bits.
    AddSaturating,
    SubSaturating,
    /// For `U8` and `U16`. A half is rounded up.
    Average,
    /// Adds the products of neighbouring lanes into one of twice the size: `I16`, or `U8` by `I8` with saturation.
    MultiplyAddPairs,
    /// From signed lanes of 16 or 32 bits in two vectors, to those of half the size.
    NarrowSaturating,
    NarrowSaturatingToUnsigned,
    /// For lanes of 32 bits.
    ToFloat,
    /// To lanes of twice the size. The lower half may also be of `F32`.
    WidenLower,
    WidenUpper,

    // For floats alone.
    Div,
    Sqrt,
    Floor,
    Ceiling,
    Truncate,
    RoundToEven,
    /// Is used only where the processor has it.
    FusedMultiplyAdd,
    /// From `F32`, saturating.
    ToI32,
    ToU32,
    /// The same, but what does not fit gives the least integer.
    ToI32OrLeast,
    /// From `F64` to the lower half, with zeros above.
    Demote,
}

/// Applies a function to each pair of lanes.
#[inline(always)]
fn zip<T: Copy, U: Pod, const N: usize>(a: [T; N], b: [T; N], each: impl Fn(T, T) -> U) -> Vector {
    cast::<[U; N], _>(from_fn(|index| each(a[index], b[index])))
}

/// Makes a vector from a function of each lane's number.
#[inline(always)]
fn lanes<T: Pod>(each: impl Fn(usize) -> T) -> Vector {
    let mut result = Vector::default();
    for (index, lane) in result.chunks_exact_mut(size_of::<T>()).enumerate() {
        lane.copy_from_slice(bytemuck::bytes_of(&each(index)));
    }
    result
}

impl VectorOp {
    /// The vector that stands for a scalar, given as a constant's bits.
    pub fn from_scalar(bits: i64) -> Vector {
        cast([bits, 0])
    }

    pub fn to_scalar(vector: Vector) -> i64 {
        cast::<_, [i64; 2]>(vector)[0]
    }

    /// The types of the operands.
    pub fn operands(self, lane: Lane) -> impl ExactSizeIterator<Item = Num> {
        use VectorOp::*;
        const V: Num = Num::V128;
        let scalar = Num::of(lane.scalar());
        let (types, count) = match self {
            Splat => ([scalar; 3], 1),
            Pair => ([Num::I64; 3], 2),
            Extract | Shl | Shr => ([V, Num::I32, V], 2),
            Insert => ([V, scalar, Num::I32], 3),
            Machine => ([V, V, Num::I32], 3),
            Permute | Select | FusedMultiplyAdd => ([V; 3], 3),
            SignBits | Not | Neg | Abs | ToFloat | WidenLower | WidenUpper => ([V; 3], 1),
            Sqrt | Floor | Ceiling | Truncate | RoundToEven | ToI32 | ToU32 | ToI32OrLeast | Demote => ([V; 3], 1),
            _ => ([V; 3], 2),
        };
        types.into_iter().take(count)
    }

    pub fn result(self, lane: Lane) -> Num {
        match self {
            VectorOp::Extract => Num::of(lane.scalar()),
            VectorOp::SignBits => Num::I32,
            _ => Num::V128,
        }
    }

    /// Operands that it does not have are ignored.
    pub fn apply(self, lane: Lane, a: &Vector, b: &Vector, c: &Vector) -> Vector {
        use VectorOp::*;
        let number = |operand: &Vector| VectorOp::to_scalar(*operand) as u32;
        macro_rules! common {
            ($ty:ty, $bits:ty, $count:literal, |$x:ident, $y:ident| { $($particular:tt)* }) => {{
                let ($x, $y): ([$ty; $count], [$ty; $count]) = (cast(*a), cast(*b));
                let (bits, mask) = (cast::<_, [$bits; $count]>(*a), |holds: bool| <$bits>::from(holds).wrapping_neg());
                match self {
                    Splat => cast([$x[0]; $count]),
                    Extract => VectorOp::from_scalar(bits[number(b) as usize] as i64),
                    Insert => lanes(|index| if index == number(c) as usize { $y[0] } else { $x[index] }),
                    SignBits => {
                        let top = |index: usize| i64::from(bits[index].leading_zeros() == 0) << index;
                        VectorOp::from_scalar((0..$count).map(top).sum())
                    }
                    Eq => zip($x, $y, |x, y| mask(x == y)),
                    Lt => zip($x, $y, |x, y| mask(x < y)),
                    Le => zip($x, $y, |x, y| mask(x <= y)),
                    Min => zip($x, $y, |x, y| if x < y { x } else { y }),
                    Max => zip($x, $y, |x, y| if x > y { x } else { y }),
                    $($particular)*
                    _ => unreachable!("the front end allows no {self:?} on {lane:?}"),
                }
            }};
        }
        macro_rules! integer {
            ($ty:ty, $count:literal, wide $wide:ty, narrow $narrow:ty, $unsigned_narrow:ty) => {
                common!($ty, $ty, $count, |x, y| {
                    Add => zip(x, y, <$ty>::wrapping_add),
                    Sub => zip(x, y, <$ty>::wrapping_sub),
                    Mul => zip(x, y, <$ty>::wrapping_mul),
                    Neg => cast(x.map(<$ty>::wrapping_neg)),
                    Abs => cast(x.map(|x| if i128::from(x) < 0 { x.wrapping_neg() } else { x })),
                    Average => zip(x, y, |x, y| (x | y).wrapping_sub((x ^ y) >> 1)),
                    Shl => cast(x.map(|x| x.wrapping_shl(number(b)))),
                    Shr => cast(x.map(|x| x.wrapping_shr(number(b)))),
                    AddSaturating => zip(x, y, <$ty>::saturating_add),
                    SubSaturating => zip(x, y, <$ty>::saturating_sub),
                    NarrowSaturating => lanes(|index| {
                        let value = [x, y].as_flattened()[index] as i64;
                        value.clamp(<$narrow>::MIN.into(), <$narrow>::MAX.into()) as $narrow
                    }),
                    NarrowSaturatingToUnsigned => lanes(|index| {
                        let value = [x, y].as_flattened()[index] as i64;
                        value.clamp(0, <$unsigned_narrow>::MAX.into()) as $unsigned_narrow
                    }),
                    ToFloat => lanes(|index| x[index % $count] as f32),
                    WidenLower => lanes(|index| <$wide>::from(x[index])),
                    WidenUpper => lanes(|index| <$wide>::from(x[$count / 2 + index])),
                })
            };
        }
        macro_rules! float {
            ($ty:ty, $bits:ty, $count:literal) => {
                common!($ty, $bits, $count, |x, y| {
                    Add => zip(x, y, |x, y| x + y),
                    Sub => zip(x, y, |x, y| x - y),
                    Mul => zip(x, y, |x, y| x * y),
                    Div => zip(x, y, |x, y| x / y),
                    Neg => cast(x.map(|x| -x)),
                    Abs => cast(x.map(<$ty>::abs)),
                    Sqrt => cast(x.map(<$ty>::sqrt)),
                    Floor => cast(x.map(<$ty>::floor)),
                    Ceiling => cast(x.map(<$ty>::ceil)),
                    Truncate => cast(x.map(<$ty>::trunc)),
                    RoundToEven => cast(x.map(<$ty>::round_ties_even)),
                    FusedMultiplyAdd => lanes(|index| x[index].mul_add(y[index], cast::<_, [$ty; $count]>(*c)[index])),
                    ToI32 => lanes(|index| x[index % $count] as i32),
                    ToU32 => lanes(|index| x[index % $count] as u32),
                    ToI32OrLeast => lanes(|index| match x[index % $count] {
                        x if x < 2_147_483_648.0 => x as i32,
                        _ => i32::MIN,
                    }),
                    WidenLower => lanes(|index| f64::from(x[index])),
                    Demote => lanes(|index| x.get(index).map_or(0.0, |&x| x as f32)),
                })
            };
        }
        let pick = |bytes: &[u8], indexes: &Vector| indexes.map(|at| bytes.get(usize::from(at)).copied().unwrap_or(0));
        match (self, lane) {
            (Pair, _) => cast([*a, *b].map(VectorOp::to_scalar)),
            (Machine, _) => MachineOp::numbered(number(c) as u16).execute([*a, *b]),
            (Swizzle, _) => pick(a, b),
            (Permute, _) => pick([*a, *b].as_flattened(), c),
            (LookUp, _) => pick(a, &b.map(|index| index & 0x8F)),
            (Select, _) => from_fn(|byte| a[byte] & b[byte] | !a[byte] & c[byte]),
            (MultiplyAddPairs, Lane::U8) => lanes(|index| {
                let product = |at: usize| i16::from(a[at]) * i16::from(b[at] as i8);
                product(2 * index).saturating_add(product(2 * index + 1))
            }),
            (MultiplyAddPairs, _) => lanes(|index| {
                let [a, b]: [[i16; 8]; 2] = cast([*a, *b]);
                let product = |at: usize| i32::from(a[at]) * i32::from(b[at]);
                product(2 * index).wrapping_add(product(2 * index + 1))
            }),
            (And, _) => zip(*a, *b, |x, y| x & y),
            (Or, _) => zip(*a, *b, |x, y| x | y),
            (Xor, _) => zip(*a, *b, |x, y| x ^ y),
            (Not, _) => a.map(|x| !x),
            (_, Lane::I8) => integer!(i8, 16, wide i16, narrow i8, u8),
            (_, Lane::U8) => integer!(u8, 16, wide u16, narrow i8, u8),
            (_, Lane::I16) => integer!(i16, 8, wide i32, narrow i8, u8),
            (_, Lane::U16) => integer!(u16, 8, wide u32, narrow i8, u8),
            (_, Lane::I32) => integer!(i32, 4, wide i64, narrow i16, u16),
            (_, Lane::U32) => integer!(u32, 4, wide u64, narrow i16, u16),
            (_, Lane::I64) => integer!(i64, 2, wide i128, narrow i32, u32),
            (_, Lane::U64) => integer!(u64, 2, wide u128, narrow i32, u32),
            (_, Lane::F32) => float!(f32, u32, 4),
            (_, Lane::F64) => float!(f64, u64, 2),
        }
    }
}

/// Whether this processor multiplies and adds with one rounding. dotnet's estimates then do.
pub fn has_fused_multiply_add() -> bool {
    cfg!(target_arch = "aarch64") || ilrun_vm::processor::InstructionSet::Avx2.is_present()
}
