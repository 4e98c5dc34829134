//! Places, and what is loaded from them and stored to them.
//!
//! An address may use `r11`. A copy may use `rax`, `r10` and the vector registers, and so takes no address that has an index.

use super::arithmetic::immediate;
use super::registers::Known;
use super::x86::Gpr::{self, *};
use super::x86::{Alu, Flag, Mem, Width, Xmm};
use super::{Routine, Unsupported, Writer, Written};
use ilrun_ir::{AtomicOp, Num, Operand, Place, Reg};
use ilrun_vm::{Fault, NULL_PAGE_SIZE, Repr, Scalar, offsets};
use smallvec::SmallVec;

/// A struct of whole words, and no more than these, goes through the registers.
const MAX_WORDS: u32 = 3;
/// A longer copy is a loop.
const MAX_UNROLLED: u32 = 128;

fn is_few_words(repr: Repr) -> bool {
    repr.size().is_multiple_of(8) && repr.size() <= 8 * MAX_WORDS
}

/// Pieces of at most this size that cover so many bytes. The last may overlap the one before, and then holds no reference.
fn pieces(size: u32, largest: u32) -> impl Iterator<Item = (u32, u32)> + Clone {
    let piece = largest.min(1 << size.ilog2());
    (0..size.div_ceil(piece)).map(move |index| ((index * piece).min(size - piece), piece))
}

impl Writer<'_, '_> {
    /// Throws unless so much is true of an object or an address.
    pub(super) fn require(&mut self, operand: Operand, wanted: Known) {
        if self.known(operand) < wanted {
            self.checked(operand, wanted);
        }
    }

    /// The same, and gives a register that has it.
    pub(super) fn checked(&mut self, operand: Operand, wanted: Known) -> Gpr {
        let (register, is_address) = (self.in_register(operand), wanted == Known::Valid);
        if self.known(operand) < wanted {
            self.asm.alu_number(Alu::Cmp, Width::Word, register, if is_address { NULL_PAGE_SIZE as i32 } else { 0 });
            self.raise_if(if is_address { Flag::BELOW } else { Flag::EQUAL }, Fault::NullReference);
            self.word_of(operand).inspect(|&word| self.learn(word, wanted));
        }
        register
    }

    /// The address of an item, whose index is in `rax`.
    fn item(&mut self, start: Mem, size: u32) -> Mem {
        if size.is_power_of_two() && size <= 8 {
            return start.indexed(Rax, size);
        }
        self.asm.multiply_number(Width::Word, Rax, Rax.into(), size as i32);
        self.asm.lea(R11, start.indexed(Rax, 1));
        R11.at(0)
    }

    fn put_index(&mut self, index: Operand) {
        let from = self.operand(index, Rax);
        self.asm.load(Scalar::I32, Rax, from);
    }

    /// Makes a place's checks. One in the frame is brought up to date for so many bytes.
    pub(super) fn place(&mut self, place: Place, size: u32) -> Mem {
        match place {
            Place::Local { reg, offset } => {
                self.store_range(self.placed.touched(reg, offset, size));
                self.slot(self.placed.word(reg)).plus(offset)
            }
            Place::Field { object, offset } => self.checked(object, Known::NonNull).at(offset),
            Place::Pointer { address, offset } => self.checked(address, Known::Valid).at(offset),
            Place::Static { field } => {
                self.put(R11, Operand::Data(field, 0));
                R11.at(0)
            }
            Place::Element { array, index, size } => {
                let array = self.checked(array, Known::NonNull);
                self.put_index(index);
                self.asm.alu(Alu::Cmp, Width::Int, Rax, array.at(offsets::LENGTH));
                self.raise_if(Flag::NOT_BELOW, Fault::IndexOutOfRange);
                self.item(array.at(offsets::ELEMENTS), size)
            }
        }
    }

    pub(super) fn load_field(&mut self, dst: Reg, object: Operand, offset: u32, scalar: Scalar) {
        self.load(dst, Place::Field { object, offset }, Repr::Scalar(scalar), false);
    }

    pub(super) fn load(&mut self, dst: Reg, place: Place, repr: Repr, is_volatile: bool) {
        let words = self.placed.words(dst);
        if let Place::Local { reg, offset } = place
            && offset.is_multiple_of(8)
            && repr == repr.widened()
        {
            return self
                .copy_words(words.start..words.start + repr.frame_size() / 8, self.placed.word(reg) + offset / 8);
        }
        let from = self.place(place, repr.size());
        if let Some(scalar) = repr.as_moved().scalar() {
            let register = self.result_register();
            self.asm.load(scalar, register, from);
            self.assign(words.start, register);
        } else if is_few_words(repr) {
            let mut loaded = SmallVec::<[_; MAX_WORDS as usize]>::new();
            for word in words.clone() {
                if is_volatile || self.is_needed(word) {
                    let register = self.vacate();
                    self.asm.mov(register, from.plus(8 * (word - words.start)));
                    loaded.push((word, register));
                }
            }
            self.state.forget(words);
            loaded.into_iter().for_each(|(word, register)| self.assign(word, register));
        } else {
            self.state.forget(words.clone());
            self.copy_bytes(self.slot(words.start), from, repr.size());
        }
    }

    pub(super) fn store(&mut self, place: Place, repr: Repr, src: Operand) {
        if let Place::Local { reg, offset } = place
            && let words = self.placed.touched(reg, offset, repr.size())
            && words == self.placed.covered(reg, offset, repr.size())
        {
            return self.copy_operand(words, src);
        }
        // The address may be left in `rax`, and so comes last.
        let (scalar, first) = (repr.as_moved().scalar(), self.word_of(src));
        let number = scalar.and_then(|scalar| immediate(src, Width::of(Num::of(scalar))));
        let value = scalar.filter(|_| number.is_none()).map(|_| self.in_register(src));
        let to = self.place(place, repr.size());
        match (number, value, first) {
            (Some(number), ..) => self.asm.store_number(repr.size(), to, number),
            (_, Some(value), _) => self.asm.store(repr.size(), to, value),
            (_, _, Some(first)) if is_few_words(repr) => {
                let words: SmallVec<[_; MAX_WORDS as usize]> =
                    (first..first + repr.size() / 8).map(|word| self.word_in_register(word)).collect();
                (0..).zip(words).for_each(|(index, register)| self.asm.store(8, to.plus(8 * index), register));
            }
            (_, _, first) => {
                let first = first.expect("a constant is no struct");
                self.store_range(first..first + repr.frame_size() / 8);
                self.copy_bytes(to, self.slot(first), repr.size());
            }
        }
        self.note_stored(place, to, repr, src);
    }

    /// The write barrier, where one is needed.
    pub(super) fn note_stored(&mut self, place: Place, to: Mem, repr: Repr, src: Operand) {
        // A constant outlives the code, unless that can be unloaded.
        let is_lasting =
            src == Operand::ZERO || (self.word_of(src).is_none() && !self.function.method.is_collectible());
        let references = match (place, &repr) {
            (Place::Local { reg, offset }, _) => {
                return self.state.forget(self.placed.touched(reg, offset, repr.size()));
            }
            (Place::Field { object, .. }, _)
                if self.word_of(object).is_some_and(|it| self.state.newest == Some(it)) =>
            {
                return;
            }
            (_, Repr::Scalar(Scalar::Ref)) if !is_lasting => &[0],
            (_, Repr::Scalar(_)) => return,
            (_, Repr::Struct(ty)) => ty.reference_offsets(),
        };
        let to = if references.len() > 1 && to.base == R11 {
            self.unlock_all();
            let register = self.vacate();
            self.asm.lea(register, to);
            register.at(0)
        } else {
            to
        };
        for &offset in references {
            self.asm.lea(R11, to.plus(offset));
            self.call_routine(Routine::MarkCard);
        }
    }

    pub(super) fn clear(&mut self, place: Place, repr: Repr) {
        let mut to = self.place(place, if matches!(place, Place::Local { .. }) { repr.size() } else { 0 });
        if let Place::Local { reg, offset } = place {
            self.state.forget(self.placed.touched(reg, offset, repr.size()));
        } else if to.index.is_some() {
            self.asm.lea(R11, to);
            to = R11.at(0);
        }
        self.zero_bytes(to, repr.size());
    }

    pub(super) fn address_of(&mut self, dst: Reg, place: Place) {
        let (address, known) = match place {
            Place::Pointer { address, offset } => (self.in_register(address).at(offset), self.known(address)),
            _ => (self.place(place, 0), Known::Valid),
        };
        self.take_address(dst, address, if known == Known::Valid { known } else { Known::Nothing });
    }

    fn take_address(&mut self, dst: Reg, address: Mem, known: Known) {
        let (register, word) = (self.result_register(), self.placed.word(dst));
        self.asm.lea(register, address);
        self.assign(word, register);
        self.learn(word, known);
    }

    pub(super) fn index(&mut self, dst: Reg, base: Operand, index: Operand, length: Operand, size: u32) {
        let base = self.in_register(base);
        self.put_index(index);
        // No index reaches the greatest length, which stands for one that was checked already.
        if length.number() != Some(-1) {
            let length = self.operand(length, R10);
            self.asm.alu(Alu::Cmp, Width::Int, Rax, length);
            self.raise_if(Flag::NOT_BELOW, Fault::IndexOutOfRange);
        }
        let address = self.item(base.at(0), size);
        self.take_address(dst, address, Known::Nothing);
    }

    pub(super) fn atomic(
        &mut self,
        op: AtomicOp,
        scalar: Scalar,
        dst: Reg,
        [address, value, expected]: [Operand; 3],
    ) -> Written {
        if scalar.size() < 4 {
            return Err(Unsupported);
        }
        let at = self.place(Place::Pointer { address, offset: 0 }, scalar.size());
        if op == AtomicOp::CompareExchange {
            self.put(R10, value);
        }
        self.put(Rax, if op == AtomicOp::CompareExchange { expected } else { value });
        self.asm.atomic(op, Width::of(Num::of(scalar)), at);
        self.asm.lea(R11, at);
        self.assign(self.placed.word(dst), Rax);
        if scalar == Scalar::Ref {
            self.call_routine(Routine::MarkCard);
        }
        Ok(())
    }

    /// A short copy may overlap its source. Its words go one at a time, as they were written, or the processor could not
    /// forward the stores.
    pub(super) fn copy_bytes(&mut self, to: Mem, from: Mem, size: u32) {
        if size > MAX_UNROLLED {
            return self.in_loop(size, |this, at| {
                this.asm.load_xmm(16, Xmm(0), at(from));
                this.asm.store_xmm(16, at(to), Xmm(0));
            });
        }
        if size < 4 {
            let halves = pieces(size, 2).zip([Rax, R10]);
            let scalar = if size == 1 { Scalar::U8 } else { Scalar::U16 };
            halves.clone().for_each(|((at, _), register)| self.asm.load(scalar, register, from.plus(at)));
            return halves.for_each(|((at, size), register)| self.asm.store(size, to.plus(at), register));
        }
        let parts = pieces(size, if size <= 32 { 8 } else { 16 }).zip((0..).map(Xmm));
        parts.clone().for_each(|((at, size), register)| self.asm.load_xmm(size, register, from.plus(at)));
        parts.for_each(|((at, size), register)| self.asm.store_xmm(size, to.plus(at), register));
    }

    pub(super) fn zero_bytes(&mut self, to: Mem, size: u32) {
        if size < 16 {
            self.asm.number(Rax, 0);
            return pieces(size, 8).for_each(|(at, size)| self.asm.store(size, to.plus(at), Rax));
        }
        self.asm.clear_xmm(Xmm(0));
        if size > MAX_UNROLLED {
            return self.in_loop(size, |this, at| this.asm.store_xmm(16, at(to), Xmm(0)));
        }
        pieces(size, 16).for_each(|(at, _)| self.asm.store_xmm(16, to.plus(at), Xmm(0)));
    }

    /// Repeats something for each sixteen of so many bytes. It is given the way to the current ones from the first.
    fn in_loop(&mut self, size: u32, each: impl Fn(&mut Self, &dyn Fn(Mem) -> Mem)) {
        let whole = size / 16 * 16;
        self.asm.number(Rax, -i64::from(whole));
        let top = self.asm.here();
        each(self, &|start| start.plus(whole).indexed(Rax, 1));
        self.asm.alu_number(Alu::Add, Width::Word, Rax, 16);
        self.asm.jump_if(Flag::NEGATIVE, top);
        if whole != size {
            each(self, &|start| start.plus(size - 16));
        }
    }
}
