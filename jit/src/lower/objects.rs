//! The fast paths of allocation, casts and dispatch. Each leaves the rest to a helper.

use super::Lowering;
use crate::graph::{Op, Value};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self as clif, InstBuilder, types};
use ilrun_gc::{MAX_SMALL_SIZE, SMALLEST_CLASS, size_class};
use ilrun_ir::{BinaryOp, Operand};
use ilrun_vm::{
    CastTable, Dispatch, Helper, InterfaceEntry, Method, MethodData, QuickCast, Symbol, Thread, Ty, TypeData, offsets,
};
use std::mem::offset_of;

/// The two ends of an operation whose result is a word.
#[derive(Clone, Copy)]
struct Paths {
    slow: clif::Block,
    done: clif::Block,
}

impl Lowering<'_> {
    /// Writes a fast path, which gives the result or leaves for one of the ends, and a slow one that calls a helper.
    fn with_fallback(
        &mut self,
        helper: Helper,
        words: &[Word],
        fast: impl FnOnce(&mut Self, Paths) -> clif::Value,
    ) -> clif::Value {
        let paths = Paths { slow: self.new_block(true), done: self.next_block() };
        let result = self.cursor.func.dfg.append_block_param(paths.done, types::I64);
        let value = fast(self, paths);
        self.cursor.ins().jump(paths.done, &[value.into()]);

        self.switch_to(paths.slow);
        let value = self.call_slow_path(helper, words);
        self.cursor.ins().jump(paths.done, &[value.into()]);
        self.switch_to(paths.done);
        result
    }

    fn call_slow_path(&mut self, helper: Helper, words: &[Word]) -> clif::Value {
        let word = |word: &Word| match *word {
            Word::Symbol(symbol) => self.symbol(symbol),
            Word::Value(value) => self.detached(value),
        };
        let words: Vec<clif::Value> = words.iter().map(word).collect();
        self.call_preserving(helper, &words)
    }

    /// Takes memory from one of the thread's buffers, and makes it an object. The buffer's words lie as far past
    /// `base + offset` as those of the first size class lie past the thread.
    fn bump(
        &mut self,
        ty: Ty,
        size: clif::Value,
        (base, offset): (clif::Value, u32),
        slow: clif::Block,
    ) -> clif::Value {
        self.instantiated.push(ty);
        let object = self.read_word(base, Thread::CURSORS_OFFSET + offset);
        let end = self.integer(BinaryOp::Add, object, size);
        let limit = self.read_word(base, Thread::LIMITS_OFFSET + offset);
        let is_full = self.cursor.ins().icmp(IntCC::UnsignedGreaterThan, end, limit);
        self.leave_if(is_full, slow, &[]);
        self.write(base, Thread::CURSORS_OFFSET + offset, end);
        let handle = self.symbol(Symbol::Type(ty));
        self.write(object, 0, handle);
        object
    }

    fn bump_fixed(&mut self, ty: Ty, size: usize, slow: clif::Block) -> clif::Value {
        let (buffer, size) = ((self.thread(), 8 * size_class(size) as u32), self.word(size));
        self.bump(ty, size, buffer, slow)
    }

    /// The buffer for a small size, as [`size_class`] chooses it.
    fn buffer_for(&mut self, size: clif::Value) -> (clif::Value, u32) {
        let last = self.offset(size, -1);
        let last = self.with(BinaryOp::Or, last, SMALLEST_CLASS as i64 - 1);
        let zeros = self.cursor.ins().clz(last);
        let (thread, distance) = (self.thread(), self.times(zeros, 8));
        (self.integer(BinaryOp::Sub, thread, distance), 8 * (SMALLEST_CLASS - 1).leading_zeros())
    }

    pub(super) fn new_object(&mut self, ty: Ty) -> clif::Value {
        if ty.has_finalizer() || ty.allocation_size(0).bytes() > MAX_SMALL_SIZE {
            let handle = self.symbol(Symbol::Type(ty));
            return self.call_helper(Helper::New, &[handle]);
        }
        self.with_fallback(Helper::New, &[ty.into()], |this, paths| {
            this.bump_fixed(ty, ty.allocation_size(0).bytes(), paths.slow)
        })
    }

    pub(super) fn new_vector(&mut self, ty: Ty, length: Value) -> clif::Value {
        self.with_fallback(Helper::NewVector, &[ty.into(), length.into()], |this, paths| {
            this.new_sequence(ty, offsets::ELEMENTS, ty.element_type().map_or(0, Ty::size), length, paths.slow)
        })
    }

    pub(super) fn new_string(&mut self, length: Value) -> clif::Value {
        let string = self.graph.positions[0].method.runtime().core().string;
        self.with_fallback(Helper::NewString, &[length.into()], |this, paths| {
            this.new_sequence(string, offsets::CHARS, 2, length, paths.slow)
        })
    }

    fn new_sequence(&mut self, ty: Ty, start: u32, element_size: u32, length: Value, slow: clif::Block) -> clif::Value {
        let count = self.value(length);
        let longest = (MAX_SMALL_SIZE as i64 - 8 - i64::from(start)) / i64::from(element_size.max(1));
        let object = if let Some(count) = self.graph.number(length).filter(|count| (0..=longest).contains(count)) {
            self.bump_fixed(ty, ty.allocation_size(count as usize).bytes(), slow)
        } else {
            // A negative length is left to the runtime too.
            let is_long = self.compare(IntCC::UnsignedGreaterThan, count, longest);
            self.leave_if(is_long, slow, &[]);
            // As the collector's layout has it: rounded up to a word, with at least one byte to spare.
            let bytes = self.times(count, element_size);
            let padded = self.offset(bytes, i64::from(start) + 8);
            let size = self.with(BinaryOp::And, padded, !7);
            let buffer = self.buffer_for(size);
            self.bump(ty, size, buffer, slow)
        };
        let count = self.cursor.ins().ireduce(types::I32, count);
        self.write(object, offsets::LENGTH, count);
        object
    }

    pub(super) fn cast(&mut self, ty: Ty, throws: bool, operand: Value) -> clif::Value {
        let helper = if throws { Helper::Cast } else { Helper::IsInstance };
        self.with_fallback(helper, &[ty.into(), operand.into()], |this, paths| {
            let object = this.value(operand);
            let (is_present, present) = (this.differs(object, 0), this.next_block());
            this.cursor.ins().brif(is_present, present, &[], paths.done, &[object.into()]);
            this.switch_to(present);
            let actual = this.read_word(object, 0);
            let quick = ty.quick_cast();
            let found = match quick {
                QuickCast::Cached(_) if ty.has_blanks() => {
                    let target = this.symbol(Symbol::Type(ty));
                    let is_exact = this.cursor.ins().icmp(IntCC::Equal, actual, target);
                    this.leave_if(is_exact, paths.done, &[object.into()]);
                    this.quick_answer(actual, target)
                }
                QuickCast::Always => return object,
                QuickCast::Exact => actual,
                QuickCast::Ancestor(offset) => this.read_word(actual, offset),
                QuickCast::Cached(offset) => {
                    // No type is in its own cache.
                    if !ty.is_interface() {
                        let is_exact = this.is_symbol(actual, Symbol::Type(ty));
                        this.leave_if(is_exact, paths.done, &[object.into()]);
                    }
                    this.read_word(actual, offset)
                }
            };
            let is_cached = matches!(quick, QuickCast::Cached(_));
            let search = |this: &mut Self| {
                let (target, key) = (this.symbol(Symbol::Type(ty)), this.word(ty.key() as usize & i32::MAX as usize));
                this.search_casts(actual, target, key, paths.slow)
            };
            if throws {
                let fails = this.compare_with_symbol(IntCC::NotEqual, found, Symbol::Type(ty));
                if is_cached && this.searches_casts() {
                    this.rarely(fails, |this| {
                        let fails = search(this);
                        this.leave_if(fails, paths.slow, &[]);
                    });
                } else {
                    this.leave_if(fails, paths.slow, &[]);
                }
                return object;
            }
            let passes = this.is_symbol(found, Symbol::Type(ty));
            this.leave_if(passes, paths.done, &[object.into()]);
            if is_cached {
                let failure = this.symbol_plus(Symbol::Type(ty), 1);
                let is_unknown = this.cursor.ins().icmp(IntCC::NotEqual, found, failure);
                if this.searches_casts() {
                    this.rarely(is_unknown, |this| {
                        let (fails, failed) = (search(this), this.next_block());
                        this.cursor.ins().brif(fails, failed, &[], paths.done, &[object.into()]);
                        this.switch_to(failed);
                    });
                } else {
                    this.leave_if(is_unknown, paths.slow, &[]);
                }
            }
            this.word(0)
        })
    }

    /// The word of a type that is `target` if a cast to that is known to pass.
    fn quick_answer(&mut self, actual: clif::Value, target: clif::Value) -> clif::Value {
        let place = self.read(types::I32, target, TypeData::QUICK_CAST_OFFSET);
        let place = self.cursor.ins().uextend(types::I64, place);
        let place = self.integer(BinaryOp::Add, actual, place);
        self.read_word(place, 0)
    }

    /// Whether a search of the table of casts is worth its code here. The runtime searches it too.
    fn searches_casts(&self) -> bool {
        !self.graph.is_provisional && self.graph[self.current].weight > 0.0
    }

    /// Looks a target up in the [`CastTable`] of a type, and tells whether the cast fails. Leaves if it is not there.
    fn search_casts(
        &mut self,
        actual: clif::Value,
        target: clif::Value,
        key: clif::Value,
        unknown: clif::Block,
    ) -> clif::Value {
        let table = self.read_word(actual, TypeData::CAST_TABLE_OFFSET);
        let (probe, miss, hit) = (self.next_block(), self.next_block(), self.next_block());
        let position = self.cursor.func.dfg.append_block_param(probe, types::I64);
        self.cursor.ins().jump(probe, &[key.into()]);
        self.switch_to(probe);
        let mask = self.read_word(table, CastTable::MASK_OFFSET);
        let offset = self.integer(BinaryOp::And, position, mask);
        let place = self.integer(BinaryOp::Add, table, offset);
        let entry = self.read_word(place, CastTable::ENTRIES_OFFSET);
        let answer = self.integer(BinaryOp::Xor, entry, target);
        let is_another = self.compare(IntCC::UnsignedGreaterThan, answer, 1);
        self.cursor.ins().brif(is_another, miss, &[], hit, &[]);
        self.switch_to(miss);
        let next = self.offset(offset, 8);
        self.cursor.ins().brif(entry, probe, &[next.into()], unknown, &[]);
        self.switch_to(hit);
        answer
    }

    pub(super) fn check_box(&mut self, ty: Ty, object: Value, actual: Value) {
        let actual = self.value(actual);
        let differs = self.compare_with_symbol(IntCC::NotEqual, actual, Symbol::Type(ty));
        self.rarely(differs, |this| _ = this.call_slow_path(Helper::Unbox, &[ty.into(), object.into()]));
    }

    pub(super) fn check_element(&mut self, array: Value, element: Value) {
        let any = self.graph.positions[0].method.runtime().core().object;
        let (value, done) = (self.value(element), self.next_block());
        let (is_present, present) = (self.differs(value, 0), self.next_block());
        self.cursor.ins().brif(is_present, present, &[], done, &[]);
        self.switch_to(present);
        let object = self.value(array);
        let array_type = self.read_word(object, 0);
        let (wanted, actual) = (self.read_word(array_type, TypeData::ELEMENT_OFFSET), self.read_word(value, 0));
        let is_exact = self.cursor.ins().icmp(IntCC::Equal, wanted, actual);
        self.leave_if(is_exact, done, &[]);
        let takes_any = self.is_symbol(wanted, Symbol::Type(any));
        self.leave_if(takes_any, done, &[]);
        // Most that is left is a class in an array of its parent, or in one that it has been in before.
        let found = self.quick_answer(actual, wanted);
        let is_unknown = self.cursor.ins().icmp(IntCC::NotEqual, found, wanted);
        self.rarely(is_unknown, |this| {
            if this.searches_casts() {
                let (key, slow) = (this.read_word(wanted, TypeData::KEY_OFFSET), this.next_block());
                let fails = this.search_casts(actual, wanted, key, slow);
                this.cursor.ins().brif(fails, slow, &[], done, &[]);
                this.switch_to(slow);
            }
            this.call_slow_path(Helper::CheckElement, &[array.into(), element.into()]);
        });
        self.cursor.ins().jump(done, &[]);
        self.switch_to(done);
    }

    pub(super) fn initialize(&mut self, ty: Ty) {
        let handle = self.symbol(Symbol::Type(ty));
        let state = self.read_acquiring(types::I8, handle, TypeData::INITIALIZED_OFFSET as i32);
        let is_pending = self.equals(state, 0);
        self.rarely(is_pending, |this| _ = this.call_slow_path(Helper::Initialize, &[ty.into()]));
    }

    /// Loads a word, and leaves for the slow path if it is zero.
    fn read_or(&mut self, base: clif::Value, offset: u32, slow: clif::Block) -> clif::Value {
        let word = self.read_word(base, offset);
        let is_missing = self.equals(word, 0);
        self.leave_if(is_missing, slow, &[]);
        word
    }

    pub(super) fn type_object(&mut self, object: Value, ty: Value) -> clif::Value {
        self.with_fallback(Helper::TypeOf, &[object.into()], |this, paths| {
            let ty = this.value(ty);
            this.read_or(ty, TypeData::OBJECT_OFFSET, paths.slow)
        })
    }

    pub(super) fn thread_statics(&mut self, owner: Value) -> clif::Value {
        let Op::Const(Operand::Type(ty)) = self.graph[owner].op else { unreachable!("a field's owner is known") };
        self.with_fallback(Helper::ThreadStatics, &[ty.into()], |this, paths| {
            let count = this.read_thread(Thread::STATICS_OFFSET + 8);
            let (size, offset) = (this.times(count, 8), this.symbol(Symbol::ThreadStatics(ty)));
            let is_missing = this.cursor.ins().icmp(IntCC::UnsignedLessThanOrEqual, size, offset);
            this.leave_if(is_missing, paths.slow, &[]);
            let blocks = this.read_thread(Thread::STATICS_OFFSET);
            let place = this.integer(BinaryOp::Add, blocks, offset);
            this.read_or(place, 0, paths.slow)
        })
    }

    pub(super) fn call_target(&mut self, method: Method, receiver: Value, ty: Value) -> clif::Value {
        self.with_fallback(
            Helper::CallTarget,
            &[Word::Symbol(Symbol::Method(method)), receiver.into()],
            |this, paths| {
                let ty = this.value(ty);
                let table = this.read_word(ty, TypeData::DISPATCH_TABLE_OFFSET);
                let bucket = match method.dispatch() {
                    Dispatch::Slot(index) => return this.read_or(table, 8 * index, paths.slow),
                    Dispatch::Bucket(_) if method.has_blanks() => {
                        let filled = this.symbol(Symbol::Method(method));
                        let index = this.read(types::I32, filled, MethodData::DISPATCH_OFFSET);
                        let index = this.cursor.ins().uextend(types::I64, index);
                        let distance = this.times(index, 8);
                        let place = this.integer(BinaryOp::Add, table, distance);
                        this.read_word(place, 0)
                    }
                    Dispatch::Bucket(index) => this.read_word(table, 8 * index),
                };
                let (probe, miss, hit) = (this.next_block(), this.new_block(true), this.next_block());
                let entry = this.cursor.func.dfg.append_block_param(probe, types::I64);
                this.cursor.ins().jump(probe, &[bucket.into()]);
                this.switch_to(probe);
                let declared = this.read_word(entry, offset_of!(InterfaceEntry, declared) as u32);
                let matches = this.is_symbol(declared, Symbol::Method(method));
                this.cursor.ins().brif(matches, hit, &[], miss, &[]);
                this.switch_to(miss);
                let next = this.read_word(entry, offset_of!(InterfaceEntry, next) as u32);
                this.cursor.ins().brif(next, probe, &[next.into()], paths.slow, &[]);
                this.switch_to(hit);
                this.read_word(entry, offset_of!(InterfaceEntry, target) as u32)
            },
        )
    }
}

/// An argument of a slow path, which is made only there.
#[derive(Clone, Copy)]
enum Word {
    Symbol(Symbol),
    Value(Value),
}

impl From<Ty> for Word {
    fn from(ty: Ty) -> Word {
        Word::Symbol(Symbol::Type(ty))
    }
}

impl From<Value> for Word {
    fn from(value: Value) -> Word {
        Word::Value(value)
    }
}
