//! Keeps the frame's words in the six argument registers, and stores each only when that becomes necessary.
//!
//! `rax`, `r10` and `r11` hold no word, and are free within any instruction. What a block starts with is what all the
//! blocks before it agree on, so a word that has changed is stored before a join.

use super::Writer;
use super::liveness::Words;
use super::x86::Gpr::{self, *};
use super::x86::{ARGUMENTS, Mem, Rm};
use crate::relocatable::RelocationKind;
use ilrun_ir::Operand;
use ilrun_vm::Symbol;
use std::ops::Range;

#[derive(Clone, Copy, Default)]
struct Held {
    word: Option<u16>,
    /// Whether memory is out of date.
    is_changed: bool,
    /// Whether the instruction is using it.
    is_locked: bool,
}

/// What is known at one point of the code.
#[derive(Clone, Copy, Default)]
pub struct State {
    held: [Held; ARGUMENTS.len()],
    /// The one that was taken last.
    turn: u8,
    pub facts: Facts,
    /// The word of an object that no collection has seen, so that a store into it needs no barrier.
    pub newest: Option<u32>,
}

/// Which of the frame's first words are known not to be null, and which not to be in the null page either.
#[derive(Clone, Copy, Default)]
pub struct Facts {
    non_null: u64,
    valid: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd)]
pub enum Known {
    Nothing,
    NonNull,
    Valid,
}

impl Facts {
    pub fn of(self, word: u32) -> Known {
        let bit = 1_u64.unbounded_shl(word);
        [Known::Nothing, Known::NonNull, Known::Valid]
            [usize::from(self.non_null & bit != 0) + usize::from(self.valid & bit != 0)]
    }

    pub fn set(&mut self, word: u32, known: Known) {
        let bit = 1_u64.unbounded_shl(word);
        self.non_null = self.non_null & !bit | if known >= Known::NonNull { bit } else { 0 };
        self.valid = self.valid & !bit | if known == Known::Valid { bit } else { 0 };
    }
}

impl State {
    /// Keeps what another path agrees on. Neither has a changed word that is still needed.
    pub fn meet(&mut self, other: &State) {
        for (own, other) in self.held.iter_mut().zip(other.held) {
            *own = Held { word: own.word.filter(|&word| Some(word) == other.word), ..Held::default() };
        }
        self.facts =
            Facts { non_null: self.facts.non_null & other.facts.non_null, valid: self.facts.valid & other.facts.valid };
        self.newest = None;
    }

    /// Follows a call that has overwritten every register.
    pub fn forget_registers(&mut self) {
        self.held = Default::default();
    }

    /// Comes between instructions.
    pub fn keep_only(&mut self, live: &Words) {
        for held in &mut self.held {
            let is_live = held.word.is_some_and(|word| live.contains(word.into()));
            *held = if is_live { Held { is_locked: false, ..*held } } else { Held::default() };
        }
    }

    fn find(&self, word: u32) -> Option<usize> {
        self.held.iter().position(|held| held.word == Some(word as u16))
    }

    /// Follows whatever has overwritten some words in memory.
    pub fn forget(&mut self, words: Range<u32>) {
        for held in self.held.iter_mut().filter(|held| held.word.is_some_and(|word| words.contains(&word.into()))) {
            (held.word, held.is_changed) = (None, false);
        }
        self.newest = self.newest.filter(|word| !words.contains(word));
        words.take_while(|&word| word < u64::BITS).for_each(|word| self.facts.set(word, Known::Nothing));
    }

    pub fn lock(&mut self, register: Gpr) {
        place_of(register).inspect(|&place| self.held[place].is_locked = true);
    }
}

fn place_of(register: Gpr) -> Option<usize> {
    ARGUMENTS.iter().position(|&it| it == register)
}

impl Writer<'_, '_> {
    pub(super) fn slot(&self, word: u32) -> Mem {
        self.function.frame.slot(word)
    }

    pub(super) fn word_of(&self, operand: Operand) -> Option<u32> {
        if let Operand::Reg(reg) = operand { Some(self.placed.word(reg)) } else { None }
    }

    pub(super) fn known(&self, operand: Operand) -> Known {
        match operand {
            Operand::Reg(reg) => self.state.facts.of(self.placed.word(reg)),
            Operand::Const(_) => Known::Nothing,
            _ => Known::Valid,
        }
    }

    pub(super) fn learn(&mut self, word: u32, known: Known) {
        if !self.fixed.contains(word) && known > self.state.facts.of(word) {
            self.state.facts.set(word, known);
        }
    }

    /// Where a word is. If that is a register, it stays there for this instruction.
    pub(super) fn locate(&mut self, word: u32) -> Rm {
        let Some(place) = self.state.find(word) else { return self.slot(word).into() };
        self.state.held[place].is_locked = true;
        ARGUMENTS[place].into()
    }

    /// Where an operand is, after putting a constant in a spare register.
    pub(super) fn operand(&mut self, operand: Operand, spare: Gpr) -> Rm {
        self.word_of(operand).map(|word| self.locate(word)).unwrap_or_else(|| {
            self.put(spare, operand);
            spare.into()
        })
    }

    /// Copies an operand to a register that holds no word. It may change the flags.
    pub(super) fn put(&mut self, to: Gpr, operand: Operand) {
        match operand {
            Operand::Reg(reg) => {
                let from = self.locate(self.placed.word(reg));
                self.asm.mov(to, from)
            }
            Operand::Const(bits) => self.asm.number(to, bits),
            _ => {
                let (symbol, addend) = operand.symbol().expect("it is an address");
                self.put_symbol(to, RelocationKind::Word, symbol, addend)
            }
        }
    }

    pub(super) fn put_symbol(&mut self, to: Gpr, kind: RelocationKind, symbol: Symbol, addend: i32) {
        if !symbol.has_blanks() {
            return self.asm.symbol(to, kind, symbol.listed_in(&mut self.function.symbols), addend);
        }
        self.asm.mov(to, self.function.frame.table());
        self.asm.mov(to, to.at(8 * symbol.listed_in(&mut self.function.blanks)));
        self.asm.lea(to, to.at(addend as u32));
    }

    /// A register that is this instruction's to overwrite. This may store a word, but leaves the flags alone.
    pub(super) fn vacate(&mut self) -> Gpr {
        let (held, turn) = (&self.state.held, usize::from(self.state.turn));
        let free = (0..held.len()).map(|step| (turn + 1 + step) % held.len()).filter(|&place| !held[place].is_locked);
        // The first registers take no prefix.
        let cost =
            |&place: &usize| held[place].word.map_or(place, |_| held.len() + usize::from(held[place].is_changed));
        let place = free.min_by_key(cost).expect("no instruction needs them all");
        self.store_held(place);
        (self.state.held[place], self.state.turn) = (Held { is_locked: true, ..Held::default() }, place as u8);
        ARGUMENTS[place]
    }

    /// As [`Writer::vacate`], for a result that is written when the operands have been read, and may take the place of one.
    pub(super) fn result_register(&mut self) -> Gpr {
        let is_spent =
            |held: &Held| held.is_locked && held.word.is_some_and(|word| !self.live_across.contains(word.into()));
        let Some(place) = self.state.held.iter().position(is_spent) else { return self.vacate() };
        self.state.held[place] = Held { is_locked: true, ..Held::default() };
        ARGUMENTS[place]
    }

    pub(super) fn word_in_register(&mut self, word: u32) -> Gpr {
        let Rm::Gpr(register) = self.locate(word) else {
            let register = self.vacate();
            self.asm.mov(register, self.slot(word));
            self.hold(register, word, false);
            return register;
        };
        register
    }

    fn hold(&mut self, register: Gpr, word: u32, is_changed: bool) {
        if let Some(place) = place_of(register).filter(|_| !self.fixed.contains(word)) {
            self.state.held[place] = Held { word: Some(word as u16), is_changed, is_locked: true };
        }
    }

    /// A register that has an operand, and must not be changed.
    pub(super) fn in_register(&mut self, operand: Operand) -> Gpr {
        self.word_of(operand).map(|word| self.word_in_register(word)).unwrap_or_else(|| self.writable(operand))
    }

    /// A register that has an operand, and holds no word. The other operands must have been found first.
    pub(super) fn writable(&mut self, operand: Operand) -> Gpr {
        let Some(word) = self.word_of(operand) else {
            let register = self.vacate();
            self.put(register, operand);
            return register;
        };
        self.writable_word(word)
    }

    fn writable_word(&mut self, word: u32) -> Gpr {
        if let Some(place) = self.state.find(word).filter(|_| !self.live_across.contains(word)) {
            self.state.held[place] = Held { is_locked: true, ..Held::default() };
            return ARGUMENTS[place];
        }
        let (from, register) = (self.locate(word), self.vacate());
        self.asm.mov(register, from);
        register
    }

    pub(super) fn is_needed(&self, word: u32) -> bool {
        self.live_after.contains(word) || self.fixed.contains(word)
    }

    /// Gives a word the value in a register that holds none.
    pub(super) fn assign(&mut self, word: u32, mut register: Gpr) {
        self.state.forget(word..word + 1);
        let is_stored = self.fixed.contains(word) || self.guarded.contains(word);
        if is_stored {
            self.asm.store(8, self.slot(word), register);
        } else if !self.live_after.contains(word) {
            return;
        } else if place_of(register).is_none() {
            let spare = std::mem::replace(&mut register, self.vacate());
            self.asm.mov(register, spare);
        }
        self.hold(register, word, !is_stored);
    }

    /// Copies words of the frame, which do not overlap their copies unless they are the same.
    pub(super) fn copy_words(&mut self, to: Range<u32>, from: u32) {
        const MAX_IN_REGISTERS: usize = 4;
        if to.len() > MAX_IN_REGISTERS {
            self.store_range(from..from + to.len() as u32);
            self.state.forget(to.clone());
            return self.copy_bytes(self.slot(to.start), self.slot(from), 8 * to.len() as u32);
        }
        for (to, from) in to.zip(from..).filter(|(to, from)| to != from) {
            if self.is_needed(to) {
                let (known, is_newest) = (self.state.facts.of(from), self.state.newest == Some(from));
                let register = self.writable_word(from);
                self.assign(to, register);
                self.learn(to, known);
                self.state.newest = if is_newest && !self.fixed.contains(to) { Some(to) } else { self.state.newest };
                self.unlock_all();
            } else {
                self.state.forget(to..to + 1);
            }
        }
    }

    pub(super) fn copy_operand(&mut self, to: Range<u32>, from: Operand) {
        match self.word_of(from) {
            Some(from) => self.copy_words(to, from),
            None if !self.is_needed(to.start) => self.state.forget(to),
            None => {
                let register = self.writable(from);
                self.assign(to.start, register);
                self.learn(to.start, self.known(from));
            }
        }
    }

    pub(super) fn unlock_all(&mut self) {
        self.state.held.iter_mut().for_each(|held| held.is_locked = false);
    }

    fn store_held(&mut self, place: usize) {
        if let Held { word: Some(word), is_changed: true, .. } = self.state.held[place] {
            self.asm.store(8, self.slot(word.into()), ARGUMENTS[place]);
            self.state.held[place].is_changed = false;
        }
    }

    fn store_where(&mut self, is_wanted: impl Fn(u32) -> bool) {
        for place in 0..ARGUMENTS.len() {
            if self.state.held[place].word.is_some_and(|word| is_wanted(word.into())) {
                self.store_held(place);
            }
        }
    }

    /// Brings memory up to date for some words.
    pub(super) fn store_changed(&mut self, among: Words) {
        self.store_where(|word| among.contains(word));
    }

    pub(super) fn store_range(&mut self, words: Range<u32>) {
        self.store_where(|word| words.contains(&word));
    }

    /// Fills several registers at once, from others among them. It overwrites `r11`.
    pub(super) fn shuffle(&mut self, moves: &mut smallvec::SmallVec<[(Gpr, Gpr); 6]>) {
        moves.retain(|(to, from)| to != from);
        while let Some(&(first, _)) = moves.first() {
            let Some(free) = moves.iter().position(|&(to, _)| moves.iter().all(|&(_, from)| from != to)) else {
                self.asm.mov(R11, first);
                moves.iter_mut().filter(|(_, from)| *from == first).for_each(|(_, from)| *from = R11);
                continue;
            };
            let (to, from) = moves.swap_remove(free);
            self.asm.mov(to, from);
        }
    }
}
