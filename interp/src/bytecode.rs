//! The interpreter's instructions. An operand is a byte offset into the frame, or a constant.
//!
//! Every scalar has a whole word in the frame. The upper half of a 32-bit one is undefined.

use crate::hot::Loop;
use crate::relocatable::{Field, Writer};
use ilrun_ir::{AtomicOp, BinaryOp, Cond, Counter, Lane, Num, Receivers, UnaryOp, VectorOp};
use ilrun_vm::{Fault, HelperFunction, Method, Ptr, Scalar, Ty};
use std::alloc::Layout;

/// Where a value is, in bytes from the start of the frame's registers.
pub type FrameOffset = u32;
/// In bytes, from the instruction that jumps.
pub type Jump = i32;

/// The operations that are common enough for opcodes of their own, each declared once. The first name of a
/// pair takes its last operand from a slot, and the second from a constant. Other operations are decoded
/// as they run, and other conditions are looked up in their [`Outcomes`].
macro_rules! with_quick_ops {
    ($consumer:ident $($extra:tt)*) => {
        $consumer! {
            binary {
                AddI32 AddI32K = Add I32; SubI32 SubI32K = Sub I32; MulI32 MulI32K = Mul I32;
                DivI32 DivI32K = Div I32; RemI32 RemI32K = Rem I32; DivUI32 DivUI32K = DivU I32; RemUI32 RemUI32K = RemU I32;
                AndI32 AndI32K = And I32; OrI32 OrI32K = Or I32; XorI32 XorI32K = Xor I32;
                ShlI32 ShlI32K = Shl I32; ShrI32 ShrI32K = Shr I32; ShrUI32 ShrUI32K = ShrU I32;
                AddI64 AddI64K = Add I64; SubI64 SubI64K = Sub I64; MulI64 MulI64K = Mul I64;
                DivI64 DivI64K = Div I64; RemI64 RemI64K = Rem I64; RemUI64 RemUI64K = RemU I64;
                AndI64 AndI64K = And I64; OrI64 OrI64K = Or I64; XorI64 XorI64K = Xor I64;
                ShlI64 ShlI64K = Shl I64; ShrI64 ShrI64K = Shr I64; ShrUI64 ShrUI64K = ShrU I64;
                AddF32 AddF32K = Add F32; SubF32 SubF32K = Sub F32; MulF32 MulF32K = Mul F32; DivF32 DivF32K = Div F32;
                AddF64 AddF64K = Add F64; SubF64 SubF64K = Sub F64; MulF64 MulF64K = Mul F64; DivF64 DivF64K = Div F64;
            }
            unary {
                SignExtend = ToI64 I32; ZeroExtend = ToU64 I32; ToU8 = ToU8 I32; ToU16 = ToU16 I32; NegI32 = Neg I32;
                ToI16 = ToI16 I32; NotI32 = Not I32; NegF32 = Neg F32; NegF64 = Neg F64; SqrtF64 = Sqrt F64;
                I32ToF64 = ToF64 I32; F64ToI32 = ToI32 F64; I32ToF32 = ToF32 I32; F32ToI32 = ToI32 F32;
                F32ToF64 = ToF64 F32; F64ToF32 = ToF32 F64; I64ToF64 = ToF64 I64;
            }
            branch {
                IfEqI32 IfEqI32K = Eq I32; IfNeI32 IfNeI32K = Ne I32; IfLtI32 IfLtI32K = Lt I32;
                IfLeI32 IfLeI32K = Le I32; IfGtI32 IfGtI32K = Gt I32; IfGeI32 IfGeI32K = Ge I32;
                IfLtUI32 IfLtUI32K = LtU I32; IfLeUI32 IfLeUI32K = LeU I32;
                IfGtUI32 IfGtUI32K = GtU I32; IfGeUI32 IfGeUI32K = GeU I32;
                IfEqI64 IfEqI64K = Eq I64; IfNeI64 IfNeI64K = Ne I64; IfLtI64 IfLtI64K = Lt I64;
                IfGeI64 IfGeI64K = Ge I64; IfLtUI64 IfLtUI64K = LtU I64; IfGeUI64 IfGeUI64K = GeU I64;
                IfLtF64 IfLtF64K = Lt F64; IfGtF64 IfGtF64K = Gt F64;
                IfLeUF64 IfLeUF64K = LeU F64; IfGeUF64 IfGeUF64K = GeU F64;
            }
            test {
                IfI32 IfI32K CompareI32 CompareI32K CheckI32 = I32; IfI64 IfI64K CompareI64 CompareI64K CheckI64 = I64;
                IfF32 IfF32K CompareF32 CompareF32K CheckF32 = F32; IfF64 IfF64K CompareF64 CompareF64K CheckF64 = F64;
            }
            // Through an address, in the frame, and in an array.
            load {
                LoadI8 LoadLocalI8 LoadElementI8 = i8 for I8;
                LoadU8 LoadLocalU8 LoadElementU8 = u8 for U8;
                LoadI16 LoadLocalI16 LoadElementI16 = i16 for I16;
                LoadU16 LoadLocalU16 LoadElementU16 = u16 for U16;
                Load32 LoadLocal32 LoadElement32 = u32 for I32 F32;
                Load64 LoadLocal64 LoadElement64 = i64 for I64 F64 Ref ByRef;
            }
            store {
                Store8 StoreLocal8 StoreElement8 = u8 for I8 U8;
                Store16 StoreLocal16 StoreElement16 = u16 for I16 U16;
                Store32 StoreLocal32 StoreElement32 = u32 for I32 F32;
                Store64 StoreLocal64 StoreElement64 = i64 for I64 F64 Ref ByRef;
            }
            $($extra)*
        }
    };
}
pub(crate) use with_quick_ops;

/// A condition, as a bit for each way in which two numbers can compare. Testing that takes no branch.
#[derive(Clone, Copy)]
pub struct Outcomes(pub u8);

impl Outcomes {
    pub fn of(cond: Cond, num: Num) -> Outcomes {
        let [zero, one, odd] = if num.is_float() { [0.0, 1.0, f64::NAN].map(|it| num.float(it)) } else { [0, 1, -1] };
        let pairs = [(zero, zero), (zero, one), (one, zero), (odd, zero), (zero, odd)];
        Outcomes(
            pairs.iter().fold(0, |bits, &(a, b)| bits | u8::from(cond.holds(num, a, b)) << Outcomes::way(num, a, b)),
        )
    }

    #[inline(always)]
    fn way(num: Num, a: i64, b: i64) -> u8 {
        // The unsigned order of floats counts a NaN as less.
        let [less, equal, below] = [Cond::Lt, Cond::Eq, Cond::LtU];
        u8::from(less.holds(num, a, b)) | u8::from(equal.holds(num, a, b)) << 1 | u8::from(below.holds(num, a, b)) << 2
    }

    #[inline(always)]
    pub fn hold(self, num: Num, a: i64, b: i64) -> bool {
        self.0 >> Outcomes::way(num, a, b) & 1 != 0
    }
}

/// Where a scalar is loaded from or stored to.
#[derive(Clone, Copy)]
pub enum Access {
    Indirect { base: FrameOffset, offset: u32 },
    Local(FrameOffset),
    Element { array: FrameOffset, index: FrameOffset },
}

/// The last operand of an instruction that has a form for constants.
#[derive(Clone, Copy)]
pub enum Source {
    Frame(FrameOffset),
    Const(i64),
}

/// A word within an instruction, which is aligned only to half of one.
#[derive(Clone, Copy)]
#[repr(C, packed(4))]
pub struct Wide<T: Copy>(pub T);

/// How an instruction holds a constant of each [`Num`].
pub mod constant {
    pub type I32 = i32;
    pub type F32 = i32;
    pub type I64 = super::Wide<i64>;
    pub type F64 = super::Wide<i64>;
}

pub trait Constant {
    fn of(bits: i64) -> Self;
    fn bits(self) -> i64;
}

impl Constant for i32 {
    fn of(bits: i64) -> i32 {
        bits as i32
    }

    #[inline(always)]
    fn bits(self) -> i64 {
        self.into()
    }
}

impl Constant for Wide<i64> {
    fn of(bits: i64) -> Self {
        Wide(bits)
    }

    #[inline(always)]
    fn bits(self) -> i64 {
        self.0
    }
}

/// Where a variant of [`Op`] with these fields ends, and the next instruction may begin.
const fn size_with(mut fields: &[Layout]) -> usize {
    let mut end: usize = 1;
    while let [field, rest @ ..] = fields {
        (end, fields) = (end.next_multiple_of(field.align()) + field.size(), rest);
    }
    end.next_multiple_of(align_of::<Op>())
}

macro_rules! declare_ops {
    ($($(#[$doc:meta])* $name:ident $({ $($field:ident: $ty:ty),* })?,)*) => {
        /// Each variant is laid out as a C struct that begins with its tag, so a stream can leave out what follows.
        #[derive(Clone, Copy)]
        #[repr(u8)]
        pub enum Op { $($(#[$doc])* $name $({ $($field: $ty),* })?,)* }

        /// The bytes that each takes.
        #[allow(non_upper_case_globals, reason = "they have the names of the variants")]
        pub mod size {
            use super::*;
            $(pub const $name: usize = size_with(&[$($(Layout::new::<$ty>()),*)?]);)*
        }

        impl Op {
            pub fn own_size(&self) -> usize {
                match self { $(Op::$name { .. } => size::$name,)* }
            }

            pub fn write(&self, to: &mut Writer) -> Option<()> {
                self.tag().write(to)?;
                match *self { $(Op::$name $({ $($field),* })? => { $($($field.write(to)?;)*)? })* }
                Some(())
            }
        }
    };
}

macro_rules! define_ops {
    (
        binary { $($binary:ident $binary_k:ident = $binary_op:ident $binary_num:ident;)* }
        unary { $($unary:ident = $unary_op:ident $unary_num:ident;)* }
        branch { $($branch:ident $branch_k:ident = $cond:ident $branch_num:ident;)* }
        test { $($if:ident $if_k:ident $compare:ident $compare_k:ident $check:ident = $test_num:ident;)* }
        load { $($load:ident $load_local:ident $load_element:ident = $load_ty:ident for $($loaded:ident)+;)* }
        store { $($store:ident $store_local:ident $store_element:ident = $store_ty:ident for $($stored:ident)+;)* }
    ) => {
        declare_ops! {
            $($binary { dst: FrameOffset, a: FrameOffset, b: FrameOffset }, $binary_k { dst: FrameOffset, a: FrameOffset, b: constant::$binary_num },)*
            $($unary { dst: FrameOffset, a: FrameOffset },)*
            $($branch { to: Jump, a: FrameOffset, b: FrameOffset }, $branch_k { to: Jump, a: FrameOffset, b: constant::$branch_num },)*
            $(
                $if { when: Outcomes, to: Jump, a: FrameOffset, b: FrameOffset },
                $if_k { when: Outcomes, to: Jump, a: FrameOffset, b: constant::$test_num },
                $compare { when: Outcomes, dst: FrameOffset, a: FrameOffset, b: FrameOffset },
                $compare_k { when: Outcomes, dst: FrameOffset, a: FrameOffset, b: constant::$test_num },
                $check { when: Outcomes, fault: Fault, a: FrameOffset, b: FrameOffset },
            )*
            $(
                $load { dst: FrameOffset, base: FrameOffset, offset: u32 },
                $load_local { dst: FrameOffset, from: FrameOffset },
                $load_element { dst: FrameOffset, array: FrameOffset, index: FrameOffset },
            )*
            $(
                $store { src: FrameOffset, base: FrameOffset, offset: u32 },
                $store_local { src: FrameOffset, to: FrameOffset },
                $store_element { src: FrameOffset, array: FrameOffset, index: FrameOffset },
            )*
            Unary { op: UnaryOp, num: Num, dst: FrameOffset, a: FrameOffset },
            Binary { op: BinaryOp, num: Num, dst: FrameOffset, a: FrameOffset, b: FrameOffset },
            Vector { op: VectorOp, lane: Lane, dst: FrameOffset, operands: [FrameOffset; 3] },
            IfNull { to: Jump, a: FrameOffset },
            IfNotNull { to: Jump, a: FrameOffset },
            /// The tests that end most loops: of a 32-bit index against an array's length, and after adding to it.
            IfBelowLength { to: Jump, index: FrameOffset, array: FrameOffset },
            IfNotBelowLength { to: Jump, index: FrameOffset, array: FrameOffset },
            StepIfBelowLength { to: Jump, index: FrameOffset, array: FrameOffset, step: i32 },
            StepIfBelow { to: Jump, index: FrameOffset, bound: FrameOffset, step: i32 },
            StepIfBelowK { to: Jump, index: FrameOffset, bound: i32, step: i32 },
            CheckNull { object: FrameOffset },

            Const { dst: FrameOffset, bits: Wide<i64> },
            /// In a template: the word that the running instance has for a symbol with blanks.
            Fill { dst: FrameOffset, index: u32 },
            /// All the code of an instance.
            EnterShared,
            Move { dst: FrameOffset, src: FrameOffset },
            MoveBytes { dst: FrameOffset, src: FrameOffset, size: u32 },
            ClearLocal { dst: FrameOffset, size: u32 },
            LoadStatic32 { dst: FrameOffset, address: Wide<usize> },
            LoadStatic64 { dst: FrameOffset, address: Wide<usize> },
            LoadStruct { dst: FrameOffset, base: FrameOffset, offset: u32, size: u32 },
            StoreStruct { has_references: bool, src: FrameOffset, base: FrameOffset, offset: u32, size: u32 },
            StoreReference { src: FrameOffset, base: FrameOffset, offset: u32 },
            StoreChecked { src: FrameOffset, array: FrameOffset, index: FrameOffset },
            Clear { base: FrameOffset, offset: u32, size: u32 },
            LocalAddress { dst: FrameOffset, of: FrameOffset },
            FieldAddress { dst: FrameOffset, object: FrameOffset, offset: u32 },
            ElementAddress { dst: FrameOffset, array: FrameOffset, index: FrameOffset, size: u32 },
            Index { dst: FrameOffset, base: FrameOffset, index: FrameOffset, length: FrameOffset, size: u32 },
            LoadChar { dst: FrameOffset, string: FrameOffset, index: FrameOffset },
            /// In an array of two dimensions.
            CellAddress { dst: FrameOffset, array: FrameOffset, row: FrameOffset, column: FrameOffset, size: u32 },
            Atomic { op: AtomicOp, scalar: Scalar, dst: FrameOffset, address: FrameOffset, value: FrameOffset, expected: FrameOffset },
            Fence,

            New { dst: FrameOffset, ty: Wide<Ty> },
            Cast { throws: bool, dst: FrameOffset, object: FrameOffset, ty: Wide<Ty> },
            Initialize { ty: Wide<Ty> },
            Helper { dst: FrameOffset, words: FrameOffset, function: Wide<HelperFunction> },
            TakeException { exception: FrameOffset, target: FrameOffset },
            MarkScratch { dst: FrameOffset },
            ReleaseScratch { mark: FrameOffset },

            Call { method: Wide<Method>, site: CallSite },
            /// As `Call`, after a `CheckNull`.
            CallOn { object: FrameOffset, method: Wide<Method>, site: CallSite },
            CallVirtual { method: Wide<Method>, receivers: Wide<Option<Ptr<Receivers>>>, site: CallSite },
            /// As `CallVirtual`, of a method that has been filled in.
            CallFilled { method: FrameOffset, receivers: Wide<Option<Ptr<Receivers>>>, site: CallSite },
            CallDelegate { target_offset: u16, method_offset: u16, receivers: Wide<Option<Ptr<Receivers>>>, site: CallSite },
            CallIndirect { pointer: FrameOffset, site: CallSite },
            Return,
            ReturnWord { src: FrameOffset },
            ReturnStruct { src: FrameOffset, size: u32 },
            Jump { to: Jump },
            /// Followed by a `Jump` for each case, and one for the default.
            Switch { value: FrameOffset, cases: u32 },
            Unreachable,

            /// Count entries to a method (as its first instruction), to a block, and to a loop's header.
            CountCall { counter: Wide<Ptr<Counter>> },
            Count { counter: Wide<Ptr<Counter>> },
            CountLoop { state: Wide<Ptr<Loop>> },
        }

        impl Op {
            pub fn binary(op: BinaryOp, num: Num, dst: FrameOffset, a: FrameOffset, b: Source) -> Option<Op> {
                Some(match (op, num, b) {
                    $(
                        (BinaryOp::$binary_op, Num::$binary_num, Source::Frame(b)) => Op::$binary { dst, a, b },
                        (BinaryOp::$binary_op, Num::$binary_num, Source::Const(b)) => Op::$binary_k { dst, a, b: Constant::of(b) },
                    )*
                    _ => return None,
                })
            }

            pub fn unary(op: UnaryOp, num: Num, dst: FrameOffset, a: FrameOffset) -> Op {
                match (op, num) {
                    $((UnaryOp::$unary_op, Num::$unary_num) => Op::$unary { dst, a },)*
                    (UnaryOp::ToI32 | UnaryOp::ToU32, Num::I64) | (UnaryOp::Reinterpret, _) => Op::Move { dst, src: a },
                    _ => Op::Unary { op, num, dst, a },
                }
            }

            pub fn branch(cond: Cond, num: Num, a: FrameOffset, b: Source) -> Op {
                match (cond, num, b) {
                    (Cond::Eq, Num::I64, Source::Const(0)) => Op::IfNull { to: 0, a },
                    (Cond::Ne, Num::I64, Source::Const(0)) => Op::IfNotNull { to: 0, a },
                    $(
                        (Cond::$cond, Num::$branch_num, Source::Frame(b)) => Op::$branch { to: 0, a, b },
                        (Cond::$cond, Num::$branch_num, Source::Const(b)) => Op::$branch_k { to: 0, a, b: Constant::of(b) },
                    )*
                    _ => Op::branch_on(Outcomes::of(cond, num), num, a, b),
                }
            }

            fn branch_on(when: Outcomes, num: Num, a: FrameOffset, b: Source) -> Op {
                match (num, b) {
                    $(
                        (Num::$test_num, Source::Frame(b)) => Op::$if { when, to: 0, a, b },
                        (Num::$test_num, Source::Const(b)) => Op::$if_k { when, to: 0, a, b: Constant::of(b) },
                    )*
                    (Num::V128, _) => unreachable!("only vector instructions compare vectors"),
                }
            }

            pub fn compare(cond: Cond, num: Num, dst: FrameOffset, a: FrameOffset, b: Source) -> Op {
                match (num, b, Outcomes::of(cond, num)) {
                    $(
                        (Num::$test_num, Source::Frame(b), when) => Op::$compare { when, dst, a, b },
                        (Num::$test_num, Source::Const(b), when) => Op::$compare_k { when, dst, a, b: Constant::of(b) },
                    )*
                    (Num::V128, ..) => unreachable!("only vector instructions compare vectors"),
                }
            }

            pub fn check(cond: Cond, num: Num, fault: Fault, a: FrameOffset, b: FrameOffset) -> Op {
                match num {
                    $(Num::$test_num => Op::$check { when: Outcomes::of(cond, num), fault, a, b },)*
                    Num::V128 => unreachable!("only vector instructions compare vectors"),
                }
            }

            pub fn load(scalar: Scalar, dst: FrameOffset, access: Access) -> Op {
                match (scalar, access) {
                    $(
                        ($(Scalar::$loaded)|+, Access::Indirect { base, offset }) => Op::$load { dst, base, offset },
                        ($(Scalar::$loaded)|+, Access::Local(from)) => Op::$load_local { dst, from },
                        ($(Scalar::$loaded)|+, Access::Element { array, index }) => Op::$load_element { dst, array, index },
                    )*
                    (Scalar::V128, _) => unreachable!("the IR has vectors as structs"),
                }
            }

            /// A store with no barrier.
            pub fn store(scalar: Scalar, src: FrameOffset, access: Access) -> Op {
                match (scalar, access) {
                    $(
                        ($(Scalar::$stored)|+, Access::Indirect { base, offset }) => Op::$store { src, base, offset },
                        ($(Scalar::$stored)|+, Access::Local(to)) => Op::$store_local { src, to },
                        ($(Scalar::$stored)|+, Access::Element { array, index }) => Op::$store_element { src, array, index },
                    )*
                    (Scalar::V128, _) => unreachable!("the IR has vectors as structs"),
                }
            }

            pub fn jump_mut(&mut self) -> Option<&mut Jump> {
                match self {
                    $(Op::$branch { to, .. } | Op::$branch_k { to, .. } |)* Op::Jump { to } => Some(to),
                    $(Op::$if { to, .. } | Op::$if_k { to, .. } |)* Op::IfNotBelowLength { to, .. } => Some(to),
                    Op::IfNull { to, .. } | Op::IfNotNull { to, .. } => Some(to),
                    Op::IfBelowLength { to, .. } | Op::StepIfBelowLength { to, .. } => Some(to),
                    Op::StepIfBelow { to, .. } | Op::StepIfBelowK { to, .. } => Some(to),
                    _ => None,
                }
            }
        }
    };
}
with_quick_ops!(define_ops);

const _: () = assert!(align_of::<Op>() == 4);

impl Op {
    pub fn tag(&self) -> u8 {
        // SAFETY: an instruction begins with its tag.
        unsafe { std::ptr::from_ref(self).cast::<u8>().read() }
    }

    /// The bytes that follow a call.
    pub fn extra_size(&self) -> usize {
        match self {
            Op::Call { site, .. } | Op::CallOn { site, .. } | Op::CallVirtual { site, .. } => site.extra_size(),
            Op::CallFilled { site, .. } | Op::CallDelegate { site, .. } | Op::CallIndirect { site, .. } => {
                site.extra_size()
            }
            _ => 0,
        }
    }
}

/// How a call passes its arguments and takes its result.
///
/// If the first words are not all, *extra* 32-bit words follow the instruction: how many more words there are, where each
/// comes from, and then for each constant its offset among the arguments and its two halves.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct CallSite {
    /// Where each word of the arguments comes from. Constants are then written over some.
    pub first_words: [FrameOffset; CallSite::FIRST_WORDS],
    pub dst: FrameOffset,
    pub result_size: u32,
    /// Room for the arguments or the result. The stack's limit leaves enough beyond it for the first words.
    pub buffer_size: u32,
    /// The bytes of its extra words, plus one for a tail call.
    pub extra: u32,
}

impl CallSite {
    /// This many words are copied for every call, since that is quicker than counting them.
    pub const FIRST_WORDS: usize = 3;

    #[inline(always)]
    pub fn extra_size(&self) -> usize {
        self.extra as usize & !1
    }

    #[inline(always)]
    pub fn is_tail(&self) -> bool {
        self.extra & 1 != 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn outcomes_agree_with_their_condition_on_every_kind_of_pair() {
        use Cond::*;
        let floats = [f64::NEG_INFINITY, -1.5, -0.0, 0.0, 2.0, f64::INFINITY, f64::NAN];
        let integers = [i64::MIN, i32::MIN.into(), -2, -1, 0, 1, 7, i32::MAX.into(), 1 << 32, i64::MAX];
        for num in [Num::I32, Num::I64, Num::F32, Num::F64] {
            let values = if num.is_float() { floats.map(|it| num.float(it)).to_vec() } else { integers.to_vec() };
            for cond in [Eq, Ne, Lt, Le, Gt, Ge, LtU, LeU, GtU, GeU] {
                for (&a, &b) in values.iter().flat_map(|a| values.iter().map(move |b| (a, b))) {
                    assert_eq!(
                        Outcomes::of(cond, num).hold(num, a, b),
                        cond.holds(num, a, b),
                        "{cond:?} {num:?} {a} {b}"
                    );
                }
            }
        }
    }
}
