//! Loads, stores, the write barrier, block copies and atomics.
//!
//! The barrier must do just what the collector's own does: if the card of the address is armed, it dirties the card and
//! flags its chunk. On a weakly ordered processor, a store of a reference that another thread may read is a release, so
//! that whoever finds the object sees it whole.

use super::{Lowering, type_of};
use crate::graph::{Access, Barrier, Region, Value};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self as clif, AtomicRmwOp, InstBuilder, MemFlagsData, types};
use ilrun_gc::{CARD_ARMED, CARD_DIRTY, CARD_SHIFT, CHUNK_SHIFT};
use ilrun_ir::{AtomicOp, BinaryOp, Num};
use ilrun_vm::{HeapWord, Helper, Scalar, Symbol};

/// Every address has been checked, and none need be aligned.
const FLAGS: MemFlagsData = MemFlagsData::new().with_notrap();
/// A longer copy or fill is a call.
const INLINE_BYTES: u32 = 256;

fn stored_type(scalar: Scalar) -> clif::Type {
    match scalar.size() {
        1 => types::I8,
        2 => types::I16,
        _ => type_of(Num::of(scalar)),
    }
}

impl Lowering<'_> {
    pub(super) fn read(&mut self, ty: clif::Type, base: clif::Value, offset: u32) -> clif::Value {
        self.cursor.ins().load(ty, FLAGS, base, offset as i32)
    }

    pub(super) fn read_word(&mut self, base: clif::Value, offset: u32) -> clif::Value {
        self.read(types::I64, base, offset)
    }

    pub(super) fn write(&mut self, base: clif::Value, offset: u32, value: clif::Value) {
        self.cursor.ins().store(FLAGS, value, base, offset as i32);
    }

    /// Keeps every access on its side, except that a load may still overtake a store.
    pub(super) fn keep_order(&mut self) {
        if self.target.is_weakly_ordered {
            self.cursor.ins().fence();
        }
    }

    /// A load that no later access overtakes.
    pub(super) fn read_acquiring(&mut self, ty: clif::Type, base: clif::Value, offset: i32) -> clif::Value {
        if self.target.is_weakly_ordered && ty.is_int() {
            let address = self.offset(base, offset.into());
            return self.cursor.ins().atomic_load(ty, FLAGS, address);
        }
        let value = self.cursor.ins().load(ty, FLAGS, base, offset);
        self.keep_order();
        value
    }

    /// A store that overtakes no earlier access.
    fn write_releasing(&mut self, base: clif::Value, offset: i32, value: clif::Value) {
        if self.target.is_weakly_ordered && self.cursor.func.dfg.value_type(value).is_int() {
            let address = self.offset(base, offset.into());
            self.cursor.ins().atomic_store(FLAGS, value, address);
        } else {
            self.keep_order();
            self.cursor.ins().store(FLAGS, value, base, offset);
        }
    }

    pub(super) fn thread(&mut self) -> clif::Value {
        self.cursor.ins().get_pinned_reg(types::I64)
    }

    pub(super) fn read_thread(&mut self, offset: u32) -> clif::Value {
        let thread = self.thread();
        self.read_word(thread, offset)
    }

    pub(super) fn write_thread(&mut self, offset: u32, value: clif::Value) {
        let thread = self.thread();
        self.write(thread, offset, value);
    }

    pub(super) fn scaled(&mut self, base: Value, index: Value, size: u32) -> clif::Value {
        let base = self.value(base);
        if let Some(index) = self.graph.number(index) {
            return self.offset(base, i64::from(index as u32) * i64::from(size));
        }
        // An address can scale its index by itself, but only by these.
        let key = (!matches!(size, 1 | 2 | 4 | 8)).then_some((self.current, index, size));
        let distance = match self.last_distance {
            Some((known, distance)) if Some(known) == key => distance,
            _ => {
                let index = self.value(index);
                let index = self.cursor.ins().uextend(types::I64, index);
                self.times(index, size)
            }
        };
        self.last_distance = key.map(|key| (key, distance)).or(self.last_distance);
        self.integer(BinaryOp::Add, base, distance)
    }

    pub(super) fn widen(&mut self, scalar: Scalar, value: clif::Value) -> clif::Value {
        match scalar {
            Scalar::I8 | Scalar::I16 => self.cursor.ins().sextend(types::I32, value),
            Scalar::U8 | Scalar::U16 => self.cursor.ins().uextend(types::I32, value),
            _ => value,
        }
    }

    pub(super) fn narrow(&mut self, scalar: Scalar, value: Value) -> clif::Value {
        match (scalar.size(), self.graph.number(value)) {
            (1 | 2, Some(bits)) => self.int(stored_type(scalar), bits),
            (1 | 2, None) => {
                let wide = self.value(value);
                self.cursor.ins().ireduce(stored_type(scalar), wide)
            }
            _ => self.value(value),
        }
    }

    pub(super) fn load(&mut self, access: Access, base: Value) -> clif::Value {
        let base = self.value(base);
        if access.region == Region::Volatile && self.target.is_weakly_ordered {
            let value = self.read_acquiring(stored_type(access.scalar), base, access.offset);
            return self.widen(access.scalar, value);
        }
        let ins = self.cursor.ins();
        match access.scalar {
            Scalar::I8 => ins.sload8(types::I32, FLAGS, base, access.offset),
            Scalar::U8 => ins.uload8(types::I32, FLAGS, base, access.offset),
            Scalar::I16 => ins.sload16(types::I32, FLAGS, base, access.offset),
            Scalar::U16 => ins.uload16(types::I32, FLAGS, base, access.offset),
            scalar => ins.load(stored_type(scalar), FLAGS, base, access.offset),
        }
    }

    pub(super) fn store(&mut self, access: Access, barrier: Barrier, base: Value, value: Value) {
        // A thread that finds an object must see all that was written to it before.
        let may_publish = access.scalar == Scalar::Ref
            && !matches!(access.region, Region::Slot | Region::Frame | Region::Thread)
            && self.graph.bits(value) != Some(0);
        let (base, value) = (self.value(base), self.narrow(access.scalar, value));
        if may_publish || access.region == Region::Volatile {
            self.write_releasing(base, access.offset, value);
        } else {
            self.cursor.ins().store(FLAGS, value, base, access.offset);
        }
        if barrier != Barrier::None {
            let address = self.offset(base, access.offset.into());
            self.mark_card(barrier, address);
        }
    }

    fn mark_card(&mut self, barrier: Barrier, address: clif::Value) {
        let done = self.next_block();
        if barrier == Barrier::Anywhere {
            let start = self.symbol(Symbol::Heap(HeapWord::Start));
            let distance = self.integer(BinaryOp::Sub, address, start);
            let (is_inside, inside) = (
                self.compare_with_symbol(IntCC::UnsignedLessThan, distance, Symbol::Heap(HeapWord::Size)),
                self.next_block(),
            );
            self.cursor.ins().brif(is_inside, inside, &[], done, &[]);
            self.switch_to(inside);
        }
        let entry = |this: &mut Self, table: HeapWord, shift: i64| {
            let (index, table) = (this.with(BinaryOp::ShrU, address, shift), this.symbol(Symbol::Heap(table)));
            this.integer(BinaryOp::Add, index, table)
        };
        let card = entry(self, HeapWord::CardBias, CARD_SHIFT as i64);
        let state = self.read(types::I8, card, 0);
        let (is_armed, armed) = (self.equals(state, CARD_ARMED.into()), self.new_block(true));
        self.cursor.ins().brif(is_armed, armed, &[], done, &[]);

        self.switch_to(armed);
        let (dirty, one) = (self.int(types::I8, CARD_DIRTY.into()), self.int(types::I8, 1));
        self.write(card, 0, dirty);
        let chunk = entry(self, HeapWord::ChunkBias, CHUNK_SHIFT as i64);
        self.write(chunk, 0, one);
        self.cursor.ins().jump(done, &[]);
        self.switch_to(done);
    }

    /// Copies bytes, or zeroes them if there is no source. The ranges are apart or the same.
    pub(super) fn fill(&mut self, to: Value, from: Option<Value>, size: u32) {
        let (to, from) = (self.value(to), from.map(|from| self.value(from)));
        if size > INLINE_BYTES {
            let words = [to, from.unwrap_or_else(|| self.word(0)), self.word(size as usize)];
            self.call_helper(if from.is_some() { Helper::CopyBytes } else { Helper::FillBytes }, &words);
            return;
        }
        let mut offset = 0;
        for ty in [types::I8X16, types::I64, types::I32, types::I16, types::I8] {
            while offset + ty.bytes() <= size {
                let value = match from {
                    Some(from) => self.read(ty, from, offset),
                    None if ty.is_vector() => self.vector_constant([0; 16]),
                    None => self.int(ty, 0),
                };
                self.write(to, offset, value);
                offset += ty.bytes();
            }
        }
    }

    pub(super) fn atomic(&mut self, op: AtomicOp, scalar: Scalar, args: &[Value]) -> clif::Value {
        let (address, value, ty) = (self.value(args[0]), self.narrow(scalar, args[1]), stored_type(scalar));
        let old = match op {
            AtomicOp::Exchange => self.cursor.ins().atomic_rmw(ty, FLAGS, AtomicRmwOp::Xchg, address, value),
            AtomicOp::Add => self.cursor.ins().atomic_rmw(ty, FLAGS, AtomicRmwOp::Add, address, value),
            AtomicOp::CompareExchange => {
                let expected = self.narrow(scalar, args[2]);
                self.cursor.ins().atomic_cas(FLAGS, address, expected, value)
            }
        };
        // `Interlocked` is a full fence, which a pair of exclusive accesses is not.
        self.keep_order();
        if scalar == Scalar::Ref {
            self.mark_card(Barrier::Anywhere, address);
        }
        self.widen(scalar, old)
    }
}
