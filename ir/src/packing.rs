//! The dense form in which IR is kept: a string of bytes, a small fraction of the size of a [`Body`](crate::Body).
//!
//! Most methods run a few times and are never compiled, so their IR is not needed once there is bytecode. Frames and profiles
//! depend on it, though, so it is packed, and unpacking gives back exactly what went in.
//!
//! A value is written field by field, after a byte for its variant. Numbers take seven bits a byte, and an IL offset is its
//! distance from the one before. A type, a method or the like is an index into a list of symbols. So the bytes mean the same
//! in every process that runs this build of ilrun.
//!
//! Each type's fields are listed once, for both directions, and leaving one out does not compile.

use crate::body::Draft;
use crate::{AtomicOp, BinaryOp, Cond, Lane, Num, UnaryOp, VectorOp};
use crate::{Block, BlockId, Call, Callee, Inst, Located, Operand, Place, Profile, Reg, RegInfo, Terminator};
use cranelift_entity::{EntityRef, PrimaryMap};
use ilrun_vm::{Fault, Field, Filling, Helper, Method, Ptr, Repr, Result, Rooted, Scalar, Signature, Symbol, Ty};
use smallvec::SmallVec;
use std::ops::Range;

/// The IR of a method, packed.
#[derive(PartialEq)]
pub struct PackedIr {
    bytes: Box<[u8]>,
    symbols: Box<[Symbol]>,
}

/// How many symbols are searched for one that is listed already.
const LOOK_BACK: usize = 24;

impl PackedIr {
    pub(crate) fn pack(draft: &Draft, sites: u32) -> PackedIr {
        let size: usize = draft.blocks.values().map(|block| block.insts.len() + 1).sum();
        let mut writer = Writer { bytes: Vec::with_capacity(128 + 24 * size), symbols: SmallVec::new(), il_offset: 0 };
        (draft.blocks.len() as u32, sites).write(&mut writer);
        draft.write(&mut writer);
        // Shrinking the vector might leave it in a larger block.
        PackedIr { bytes: writer.bytes[..].into(), symbols: writer.symbols[..].into() }
    }

    /// # Safety
    /// This build of ilrun packed these bytes, and each symbol stands for the same as it did then.
    pub unsafe fn from_parts(bytes: &[u8], symbols: Box<[Symbol]>) -> PackedIr {
        PackedIr { bytes: bytes.into(), symbols }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn symbols(&self) -> &[Symbol] {
        &self.symbols
    }

    /// The IR of a template's instance.
    pub(crate) fn filled(&self, filling: &Filling) -> Result<PackedIr> {
        let symbols = self.symbols.iter().map(|&symbol| filling.symbol(symbol)).collect::<Result<_>>()?;
        Ok(PackedIr { bytes: self.bytes.clone(), symbols })
    }

    fn reader(&self) -> Reader<'_> {
        Reader { bytes: self.bytes.iter(), symbols: &self.symbols, il_offset: 0 }
    }

    /// One in which nothing has run.
    pub fn new_profile(&self) -> Profile {
        // SAFETY: only `pack` makes these bytes.
        let (blocks, sites) = unsafe { <(u32, u32)>::read(&mut self.reader()) };
        Profile::new(blocks as usize, sites)
    }

    pub(crate) fn unpack(&self) -> Draft {
        // SAFETY: as above.
        unsafe { <((u32, u32), Draft)>::read(&mut self.reader()).1 }
    }

    /// The memory that it takes.
    pub(crate) fn size(&self) -> usize {
        self.bytes.len() + size_of_val(&*self.symbols)
    }
}

struct Writer {
    bytes: Vec<u8>,
    symbols: SmallVec<[Symbol; LOOK_BACK]>,
    /// What the next is measured from.
    il_offset: u32,
}

struct Reader<'a> {
    bytes: std::slice::Iter<'a, u8>,
    symbols: &'a [Symbol],
    il_offset: u32,
}

const MORE: u8 = 0x80;

impl Writer {
    #[inline]
    fn byte(&mut self, byte: u8) {
        self.bytes.push(byte);
    }

    #[inline]
    fn unsigned(&mut self, mut number: u64) {
        while number >= MORE.into() {
            self.byte(number as u8 | MORE);
            number >>= 7;
        }
        self.byte(number as u8);
    }

    /// The sign goes in the lowest bit, so that a small negative number is short too.
    #[inline]
    fn signed(&mut self, number: i64) {
        self.unsigned(((number << 1) ^ (number >> 63)) as u64);
    }

    fn symbol(&mut self, symbol: Symbol) {
        let count = self.symbols.len();
        let index = (count.saturating_sub(LOOK_BACK)..count).rfind(|&index| self.symbols[index] == symbol);
        self.symbols.extend(index.is_none().then_some(symbol));
        self.unsigned(index.unwrap_or(count) as u64);
    }

    #[inline]
    fn il_offset(&mut self, il_offset: u32) {
        self.signed((il_offset.wrapping_sub(self.il_offset) as i32).into());
        self.il_offset = il_offset;
    }

    #[inline]
    fn flags<const N: usize>(&mut self, flags: [bool; N]) {
        self.byte((0..N).map(|bit| u8::from(flags[bit]) << bit).sum());
    }

    fn list<T: Pack>(&mut self, items: &[T]) {
        self.unsigned(items.len() as u64);
        items.iter().for_each(|item| item.write(self));
    }
}

impl Reader<'_> {
    #[inline]
    fn byte(&mut self) -> u8 {
        *self.bytes.next().expect("no more is read than was written")
    }

    #[inline]
    fn unsigned(&mut self) -> u64 {
        let (mut number, mut shift) = (0, 0);
        loop {
            let byte = self.byte();
            number |= u64::from(byte & !MORE) << shift;
            if byte < MORE {
                return number;
            }
            shift += 7;
        }
    }

    #[inline]
    fn signed(&mut self) -> i64 {
        let number = self.unsigned();
        (number >> 1) as i64 ^ -((number & 1) as i64)
    }

    #[inline]
    fn symbol(&mut self) -> Symbol {
        self.symbols[self.unsigned() as usize]
    }

    #[inline]
    fn il_offset(&mut self) -> u32 {
        self.il_offset = self.il_offset.wrapping_add(self.signed() as u32);
        self.il_offset
    }

    #[inline]
    fn flags<const N: usize>(&mut self) -> [bool; N] {
        let byte = self.byte();
        std::array::from_fn(|bit| byte >> bit & 1 != 0)
    }
}

trait Pack: Sized {
    fn write(&self, to: &mut Writer);

    /// # Safety
    /// The reader is at what `write` wrote for this type, and has read all that was written before.
    unsafe fn read(from: &mut Reader) -> Self;
}

/// Implements [`Pack`] from its two halves. The second must read just what the first writes, in the same order.
macro_rules! pack {
    ($([$($generics:tt)*] $ty:ty: |$value:pat_param, $to:ident| $write:expr, |$from:ident| $read:expr;)*) => {$(
        impl<$($generics)*> Pack for $ty {
            #[inline]
            fn write(&self, $to: &mut Writer) {
                let $value = self;
                $write
            }

            #[inline]
            #[allow(unused_unsafe, reason = "numbers are read safely")]
            unsafe fn read($from: &mut Reader) -> Self {
                // SAFETY: the halves match, so the caller's promise holds for each part in its turn.
                unsafe { $read }
            }
        }
    )*};
}

/// For enums without fields. A value that is not one byte long does not compile.
macro_rules! pack_as_byte {
    ($($ty:ty),*) => {
        pack! { $([] $ty: |&value, to| to.byte(value as u8), |from| std::mem::transmute::<u8, $ty>(from.byte());)* }
    };
}

macro_rules! pack_as_symbol {
    ($($ty:ty: $kind:ident),*) => {
        pack! {$(
            [] $ty: |&value, to| to.symbol(Symbol::$kind(value)), |from| match from.symbol() {
                Symbol::$kind(value) => value,
                _ => unreachable!("a symbol keeps its kind"),
            };
        )*}
    };
}

/// Writes the fields of each kind in order, and then its flags in one byte.
macro_rules! pack_struct {
    ($($ty:ident { $($field:ident),* $(; il_offsets $($offset:ident),+)? ; flags $($flag:ident),+ })*) => {
        pack! {$(
            [] $ty: |$ty { $($field,)* $($($offset,)+)? $($flag),+ }, to| {
                $($field.write(to);)*
                $($(to.il_offset(*$offset);)+)?
                to.flags([$(*$flag),+]);
            }, |from| {
                $(let $field = Pack::read(from);)*
                $($(let $offset = from.il_offset();)+)?
                let [$($flag),+] = from.flags();
                $ty { $($field,)* $($($offset,)+)? $($flag),+ }
            };
        )*}
    };
}

macro_rules! pack_enum {
    ($($ty:ident { $($variant:ident $(($($part:ident),+))? $({ $($field:ident),* })?,)* })*) => {$(
        const _: () = {
            enum Tag { $($variant),* }
            pack! {
                [] $ty: |value, to| match value {
                    $($ty::$variant $(($($part),+))? $({ $($field),* })? => {
                        to.byte(Tag::$variant as u8);
                        $($($part.write(to);)+)?
                        $($($field.write(to);)*)?
                    })*
                }, |from| match from.byte() {
                    $(tag if tag == Tag::$variant as u8 => {
                        $($(let $part = Pack::read(from);)+)?
                        $($(let $field = Pack::read(from);)*)?
                        $ty::$variant $(($($part),+))? $({ $($field),* })?
                    })*
                    _ => unreachable!("no other tag is written"),
                };
            }
        };
    )*};
}

pack! {
    [] bool: |&value, to| to.flags([value]), |from| from.byte() != 0;
    [] u32: |&value, to| to.unsigned(value.into()), |from| from.unsigned() as u32;
    [] i64: |&value, to| to.signed(value), |from| from.signed();
    [] i32: |&value, to| to.signed(value.into()), |from| from.signed() as i32;
    [] Reg: |reg, to| reg.0.write(to), |from| Reg(u32::read(from));
    [] BlockId: |block, to| block.0.write(to), |from| BlockId(u32::read(from));
    [] Range<u32>: |range, to| (range.start, range.end).write(to), |from| u32::read(from)..u32::read(from);
    [T: Pack] Box<T>: |value, to| T::write(value, to), |from| Box::new(T::read(from));
    [T: Pack] Option<T>: |value, to| {
        value.is_some().write(to);
        value.iter().for_each(|value| value.write(to));
    }, |from| bool::read(from).then(|| T::read(from));
    [A: Pack, B: Pack] (A, B): |(a, b), to| {
        a.write(to);
        b.write(to);
    }, |from| (A::read(from), B::read(from));
    [T: Pack] Located<T>: |Located { il_offset, item }, to| {
        to.il_offset(*il_offset);
        item.write(to);
    }, |from| Located { il_offset: from.il_offset(), item: T::read(from) };
    [] [Operand; 3]: |all, to| all.iter().for_each(|operand| operand.write(to)),
        |from| [Operand::read(from), Operand::read(from), Operand::read(from)];
    [] SmallVec<[Operand; 3]>: |all, to| to.list(all), |from| (0..from.unsigned()).map(|_| Operand::read(from)).collect();
    [T: Pack] Vec<T>: |all, to| to.list(all), |from| (0..from.unsigned() as usize).map(|_| T::read(from)).collect();
    [K: EntityRef, T: Pack] PrimaryMap<K, T>: |all, to| to.list(all.as_values_slice()), |from| Vec::read(from).into();
}

pack_as_symbol!(Ty: Type, Method: Method, Field: Field, Ptr<Signature>: Signature, Rooted: Object);
pack_as_byte!(AtomicOp, BinaryOp, Cond, Fault, Helper, Lane, Num, Scalar, UnaryOp, VectorOp);

pack_struct! {
    Draft { regs, locals, frame_size, blocks, handlers, spliced; flags init_locals }
    RegInfo { repr, offset, size; flags is_temporary, is_scratch, is_exposed, is_transient, is_place, is_pinned }
    Block { insts, terminator, unwind, loop_end; il_offsets il_offset, end_offset; flags is_filter, keeps_temporaries }
    Call { callee, signature, args, dst; flags is_tail }
}

pack_enum! {
    Repr { Scalar(scalar), Struct(ty), }
    Operand { Reg(reg), Const(bits), Type(ty), Method(method), Field(field), Object(object), Data(field, offset), }
    Callee { Direct(method), Virtual { method, site }, Delegate { site }, Indirect(pointer), }
    Place {
        Local { reg, offset },
        Field { object, offset },
        Pointer { address, offset },
        Static { field },
        Element { array, index, size },
    }
    Terminator {
        Jump(target),
        Branch { cond, num, a, b, then, otherwise },
        Switch { value, cases, default },
        Return(value),
        EndFilter(value),
        Dispatch { handler, then, outer },
        Unreachable,
    }
    Inst {
        Move { dst, src },
        Unary { op, num, dst, a },
        Binary { op, num, dst, a, b },
        Compare { cond, num, dst, a, b },
        Vector { op, lane, dst, args },
        Check { cond, num, a, b, fault },
        Load { dst, place, repr, volatile },
        Store { place, repr, src, volatile },
        Clear { place, repr },
        AddressOf { dst, place },
        Index { dst, base, index, length, size },
        Atomic { op, scalar, dst, address, value, expected },
        Fence { full },
        Length { dst, object, offset },
        TypeOf { dst, object },
        New { dst, ty },
        NewVector { dst, ty, length },
        Cast { dst, ty, object, throws },
        Unbox { dst, ty, object },
        StoreChecked { array, index, value },
        Initialize { ty },
        KeepAlive { object },
        Call(call),
        Helper { helper, dst, args },
        TakeException { exception, target },
        MarkScratch { dst },
        ReleaseScratch { mark },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every method that a build with debug assertions prepares is checked too, but few have such numbers.
    #[test]
    fn extreme_numbers_come_back_as_they_went_in() {
        let mut block = Block::new(u32::MAX, Some(BlockId(u32::MAX - 1)), true);
        for shift in 0..64 {
            for bits in [1 << shift, (1_i64 << shift).wrapping_sub(1), -1 << shift, !(1 << shift)] {
                let args = [Operand::Const(bits), Operand::Const(!bits), Reg(bits as u32).into()];
                let item = Inst::Helper { helper: Helper::Unbox, dst: Some(Reg(shift)), args };
                block.insts.push(Located { il_offset: bits as u32, item });
            }
        }
        let draft = Draft {
            regs: [RegInfo { is_pinned: true, ..RegInfo::new(Repr::Scalar(Scalar::V128), u32::MAX) }]
                .into_iter()
                .collect(),
            locals: 127..128,
            init_locals: true,
            frame_size: 1 << 28,
            blocks: [block].into_iter().collect(),
            handlers: vec![(None, Some(BlockId(300)))],
            spliced: Vec::new(),
        };
        assert!(PackedIr::pack(&draft, 0).unpack() == draft);
    }
}
