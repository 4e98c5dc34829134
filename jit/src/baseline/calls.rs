//! Calls of methods, natives and helpers, and how values get to and from the registers of the convention.

use super::assembly::Section;
use super::liveness::Words;
use super::registers::Known;
use super::x86::Gpr::{self, *};
use super::x86::{ARGUMENTS, Alu, Flag, Mem, RESULTS, Rm, THREAD, Width, Xmm};
use super::{Routine, Unsupported, Writer, Written};
use crate::build::probes::COST_OF_RECEIVER;
use crate::relocatable::RelocationKind;
use ilrun_ir::{Call, Callee, Operand, Reg};
use ilrun_vm::{Dispatch, Helper, Leaf, Location, Method, Native, Passing, Piece, Probe, Repr, Scalar, Symbol, Thread};
use smallvec::SmallVec;

/// Something that is passed.
#[derive(Clone, Copy)]
pub(super) enum Passed {
    Word(u32),
    /// Part of a word, or two words, in the frame.
    Part(u32, u32, Scalar),
    Constant(Operand),
    AddressOf(u32),
    Stored(Mem),
    /// A delegate's, which is in `r10`.
    Target,
}

pub(super) type Transfers = SmallVec<[(Location, Passed); 8]>;

/// The first word of each of some values, with its pieces.
type Received<'a> = [(u32, &'a [Piece])];

/// Whether a piece has a word to itself.
fn is_whole(piece: &Piece, all: &[Piece]) -> bool {
    let is_alone = all.iter().filter(|other| other.offset / 8 == piece.offset / 8).count() == 1;
    piece.offset.is_multiple_of(8) && piece.scalar != Scalar::V128 && is_alone
}

fn spill(word: u16) -> Mem {
    THREAD.at(Thread::SPILL_OFFSET + 8 * u32::from(word))
}

impl Writer<'_, '_> {
    pub(super) fn transfers_of_words<'p>(
        &self,
        first: u32,
        pieces: &'p [Piece],
    ) -> impl Iterator<Item = (Location, Passed)> + use<'p> {
        pieces.iter().map(move |piece| match piece.offset.is_multiple_of(8) && matches!(piece.scalar.size(), 4 | 8) {
            true => (piece.location, Passed::Word(first + piece.offset / 8)),
            false => (piece.location, Passed::Part(first, piece.offset, piece.scalar)),
        })
    }

    pub(super) fn transfers_of<'p>(
        &self,
        operand: Operand,
        pieces: &'p [Piece],
    ) -> impl Iterator<Item = (Location, Passed)> + use<'p> {
        let word = self.word_of(operand);
        let passed =
            move |(location, words)| (location, if word.is_some() { words } else { Passed::Constant(operand) });
        self.transfers_of_words(word.unwrap_or(0), pieces).map(passed)
    }

    fn put_passed(&mut self, to: Gpr, passed: Passed) {
        match passed {
            Passed::Word(word) => {
                let from = self.locate(word);
                self.asm.mov(to, from)
            }
            Passed::Part(first, offset, scalar) => self.asm.load(scalar, to, self.slot(first).plus(offset)),
            Passed::Constant(operand) => self.put(to, operand),
            Passed::AddressOf(word) => self.asm.lea(to, self.slot(word)),
            Passed::Stored(at) => self.asm.mov(to, at),
            Passed::Target => self.asm.mov(to, R10),
        }
    }

    /// Puts values where the convention wants them. That leaves `rax` alone unless it is among the `integers`.
    pub(super) fn transfer(&mut self, transfers: &mut Transfers, integers: &[Gpr]) {
        let mut moves = SmallVec::new();
        transfers.retain(|&mut (location, passed)| {
            if let Passed::Part(first, offset, scalar) = passed {
                self.store_range(first + offset / 8..first + (offset + scalar.size()).div_ceil(8));
            }
            match (location, passed) {
                (Location::Integer(index), Passed::Word(word)) if let Rm::Gpr(from) = self.locate(word) => {
                    moves.push((integers[usize::from(index)], from))
                }
                (Location::Integer(_), _) => return true,
                (Location::Float(index), Passed::Part(first, offset, scalar)) => {
                    self.asm.load_xmm(scalar.size(), Xmm(index), self.slot(first).plus(offset))
                }
                (Location::Float(index), _) => {
                    self.put_passed(R11, passed);
                    self.asm.load_xmm(8, Xmm(index), R11);
                }
                (Location::Spill(word), _) => {
                    self.put_passed(R11, passed);
                    self.asm.store(8, spill(word), R11);
                }
            }
            false
        });
        self.shuffle(&mut moves);
        self.state.forget_registers();
        for &(location, passed) in transfers.iter() {
            let Location::Integer(index) = location else { unreachable!("the others have gone") };
            self.put_passed(integers[usize::from(index)], passed);
        }
    }

    /// A register that has an argument which is an address.
    pub(super) fn fetch(&mut self, location: Location) -> Gpr {
        match location {
            Location::Integer(index) => return ARGUMENTS[usize::from(index)],
            Location::Spill(word) => self.asm.mov(R11, spill(word)),
            Location::Float(_) => unreachable!("an address is no float"),
        }
        R11
    }

    /// Stores the pieces that have arrived anywhere but as words in the `integers`.
    pub(super) fn receive_in_memory(&mut self, values: &Received, integers: &[Gpr]) {
        for &(first, pieces) in values {
            for piece in pieces {
                let (to, size) = (self.slot(first).plus(piece.offset), piece.scalar.size());
                match piece.location {
                    Location::Integer(_) if is_whole(piece, pieces) => {}
                    Location::Integer(index) => self.asm.store(size, to, integers[usize::from(index)]),
                    Location::Float(index) => self.asm.store_xmm(size, to, Xmm(index)),
                    Location::Spill(word) => {
                        self.asm.mov(R11, spill(word));
                        self.asm.store(if is_whole(piece, pieces) { 8 } else { size }, to, R11);
                    }
                }
            }
        }
    }

    /// Takes the rest. No register holds a word yet.
    pub(super) fn receive_in_registers(&mut self, values: &Received, integers: &[Gpr]) {
        let mut words = SmallVec::<[_; 6]>::new();
        for &(first, pieces) in values {
            for piece in pieces.iter().filter(|piece| is_whole(piece, pieces)) {
                if let Location::Integer(index) = piece.location {
                    self.state.lock(integers[usize::from(index)]);
                    words.push((first + piece.offset / 8, integers[usize::from(index)]));
                }
            }
        }
        words.into_iter().for_each(|(word, register)| self.assign(word, register));
    }

    pub(super) fn call(&mut self, call: &Call) -> Written {
        if let (Callee::Direct(method), false) = (call.callee, call.is_tail) {
            if let Some(native) = method.known_native() {
                return self.call_native(method, native, call);
            } else if self.inline(method, call)? {
                return Ok(());
            }
        }
        let (abi, mut transfers, mut live) = (call.signature.abi(), Transfers::new(), self.live_across);
        for (&arg, passing) in call.args.iter().zip(&abi.arguments) {
            match (passing, arg) {
                (Passing::Pieces(pieces), _) => transfers.extend(self.transfers_of(arg, pieces)),
                // The callee only reads it, and so needs no copy.
                (&Passing::Indirect(location), Operand::Reg(reg)) if !call.is_tail => {
                    live.insert(self.placed.words(reg));
                    transfers.push((location, Passed::AddressOf(self.placed.word(reg))));
                }
                _ => return Err(Unsupported),
            }
        }
        match (&abi.result, call.dst) {
            (&Passing::Indirect(location), _) if call.is_tail => {
                transfers.push((location, Passed::Stored(self.function.frame.result_address())))
            }
            (&Passing::Indirect(location), dst) => {
                transfers.push((location, Passed::AddressOf(self.placed.word(dst.ok_or(Unsupported)?))))
            }
            _ => {}
        }
        let near = self.find_callee(call, &mut transfers);
        self.store_changed(live);
        self.transfer(&mut transfers, &ARGUMENTS);
        if call.is_tail {
            self.leave();
        }
        match near {
            Some(method) => {
                let symbol = Symbol::Method(method).listed_in(&mut self.function.symbols);
                self.asm.transfer(!call.is_tail, RelocationKind::X86Call, symbol);
            }
            None => {
                self.asm.store(8, THREAD.at(Thread::CALLEE_OFFSET), Rax);
                self.asm.transfer_to(!call.is_tail, Rax.at(0));
            }
        }
        if !call.is_tail {
            self.site(live);
            self.receive_result(call, abi.result_pieces());
        }
        Ok(())
    }

    fn receive_result(&mut self, call: &Call, pieces: &[Piece]) {
        if let Some(words) = call.dst.map(|dst| self.placed.words(dst)) {
            self.state.forget(words.clone());
            self.receive_in_memory(&[(words.start, pieces)], &RESULTS);
            self.receive_in_registers(&[(words.start, pieces)], &RESULTS);
        }
    }

    /// Gives the method if the call can go straight to its code, and else leaves it in `rax`.
    fn find_callee(&mut self, call: &Call, transfers: &mut Transfers) -> Option<Method> {
        match call.callee {
            Callee::Direct(method) if self.is_near(method) => return Some(method),
            Callee::Direct(method) => self.put(Rax, Operand::Method(method)),
            Callee::Indirect(pointer) => self.put(Rax, pointer),
            Callee::Virtual { method, site } => {
                self.require(call.args[0], Known::NonNull);
                self.put(R10, call.args[0]);
                self.put(R11, Operand::Method(method));
                self.asm.number(Rax, site.into());
                self.call_keeping(match method.dispatch() {
                    Dispatch::Slot(index) => Routine::FindInSlot(index),
                    Dispatch::Bucket(index) => Routine::FindInBucket((!method.has_blanks()).then_some(index as u8)),
                });
            }
            Callee::Delegate { site } => {
                let (delegate, method) = (self.checked(call.args[0], Known::NonNull), self.function.method);
                let fields = method.runtime().core().fields();
                if self.asm.section == Section::Hot {
                    self.probe_delegate(site, delegate.at(fields.delegate_method));
                }
                self.asm.mov(Rax, delegate.at(fields.delegate_method));
                self.asm.mov(R10, delegate.at(fields.delegate_target));
                transfers[0].1 = Passed::Target;
            }
        }
        None
    }

    fn is_near(&self, method: Method) -> bool {
        let will_have_code = self.asm.section == Section::Hot && method.bytecode.is_set();
        // Only the linker's table leads to direct callers, and it has no method that could be freed.
        let is_listed = !method.is_collectible() && (method.direct_entry().is_some() || will_have_code);
        (is_listed || method == self.function.method) && !method.has_blanks()
    }

    fn probe_delegate(&mut self, site: u32, method: Mem) {
        let back = self.asm.label();
        self.asm.alu_number(Alu::Sub, Width::Int, THREAD.at(Thread::FUEL_OFFSET), COST_OF_RECEIVER.into());
        self.rarely(Flag::NEGATIVE, |this| {
            this.asm.number(R11, Probe::Delegate { site }.to_word() as i64);
            this.asm.mov(R10, method);
            this.call_routine(Routine::Keeping(Helper::Sample));
            this.site(Words::default());
            this.asm.jump(back);
        });
        self.asm.bind(back);
    }

    fn call_native(&mut self, method: Method, native: &Native, call: &Call) -> Written {
        self.function.assumptions.call_native(method, native);
        let (signature, abi) = (call.signature, call.signature.abi());
        let mut reprs = signature.slots.iter().map(|slot| slot.repr).chain(signature.result);
        let mut transfers = Transfers::new();
        for (&arg, passing) in call.args.iter().zip(&abi.arguments) {
            transfers.extend(self.transfers_of(arg, if let Passing::Pieces(pieces) = passing { pieces } else { &[] }));
        }
        let fits_c = reprs.all(|repr| matches!(repr, Repr::Scalar(_)))
            && transfers.iter().all(|(location, _)| !matches!(location, Location::Spill(_)));
        if let Some(Leaf { address: function, takes_thread: false }) = native.leaf().filter(|_| fits_c) {
            self.store_changed(self.live_across);
            self.transfer(&mut transfers, &ARGUMENTS);
            self.put_symbol(Rax, RelocationKind::Word, Symbol::Function(function), 0);
            self.asm.transfer_to(true, Rax);
            self.receive_result(call, abi.result_pieces());
            return Ok(());
        }

        let first = self.function.frame.claim(signature.buffer_size().max(8) / 8).ok_or(Unsupported)?;
        let mut buffer = Words::default();
        buffer.insert(first..self.function.frame.top);
        let outer = (self.fixed, self.pointers, std::mem::replace(&mut self.live_across, self.live_before));
        (self.fixed, self.pointers) = (self.fixed | buffer, self.pointers | buffer);
        for (&arg, slot) in call.args.iter().zip(&signature.slots) {
            let start = first + slot.offset / 8;
            if slot.repr.widened() == Repr::Scalar(Scalar::I32) {
                // A native may read the whole word.
                let from = self.operand(arg, Rax);
                self.asm.extend_sign(Rax, from);
                self.assign(start, Rax);
            } else {
                self.copy_operand(start..start + slot.repr.frame_size() / 8, arg);
            }
            self.unlock_all();
        }
        self.live_across = outer.2;
        self.call_helper(
            Helper::CallNative,
            [Passed::Constant(Operand::Method(method)), Passed::AddressOf(first)].into_iter(),
            buffer,
        );
        match (call.dst, signature.result) {
            (Some(dst), Some(Repr::Scalar(scalar))) => {
                let register = self.vacate();
                self.asm.load(scalar, register, self.slot(first));
                self.assign(self.placed.word(dst), register);
            }
            (Some(dst), _) => self.copy_words(self.placed.words(dst), first),
            _ => {}
        }
        (self.fixed, self.pointers, self.function.frame.top) = (outer.0, outer.1, first);
        Ok(())
    }

    fn call_helper(&mut self, helper: Helper, words: impl Iterator<Item = Passed>, more_live: Words) {
        let live = self.live_across | more_live;
        self.store_changed(live);
        self.transfer(&mut (1..).map(Location::Integer).zip(words).collect(), &ARGUMENTS);
        self.call_routine(Routine::Call(helper));
        self.site(live);
    }

    pub(super) fn helper(&mut self, helper: Helper, dst: Option<Reg>, args: &[Operand]) {
        match (helper, dst, args) {
            (Helper::TypeOf, Some(dst), &[object]) => {
                self.put(R11, object);
                self.assign_result_of(Routine::TypeOf, dst, Known::Valid)
            }
            (Helper::ThreadStatics, Some(dst), &[Operand::Type(ty)]) => {
                self.put_type(R11, ty);
                self.put_symbol(R10, RelocationKind::Word, Symbol::ThreadStatics(ty), 0);
                self.assign_result_of(Routine::ThreadStatics, dst, Known::Valid)
            }
            _ => {
                let passed = |&arg: &Operand| self.word_of(arg).map_or(Passed::Constant(arg), Passed::Word);
                let words: SmallVec<[_; 3]> = args.iter().map(passed).collect();
                self.call_helper(helper, words.into_iter(), Words::default());
                dst.inspect(|&dst| self.assign(self.placed.word(dst), Rax));
            }
        }
    }
}
