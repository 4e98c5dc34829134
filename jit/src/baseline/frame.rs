//! A function's frame, the ways in and out of it, and the places where it stops for the runtime.
//!
//! ```text
//! | own words, inlined bodies, arguments of natives | the method's registers | caller's frame pointer
//! ^ rsp                                                                      ^ rbp
//! ```

use super::assembly::Section;
use super::liveness::Words;
use super::x86::Gpr::*;
use super::x86::{ARGUMENTS, Alu, Flag, Mem, PRESERVED, RESULTS, THREAD, Width};
use super::{Routine, Unsupported, Writer, Written};
use crate::build::probes::{cost_of_call, cost_of_turn};
use ilrun_ir::{Block, BlockId, Body, Inst, Operand, Reg, Terminator};
use ilrun_vm::{AreaSet, CallSite, FrameLayout, FrameLocals, Helper, MethodData, Passing, Repr, Spot, Thread};
use smallvec::SmallVec;
use std::ops::Range;

/// A method that asks not to have its locals zeroed is taken at its word for those larger than this.
const ALWAYS_ZEROED: u32 = 64;
/// A leaf with fewer words than this fits in the stack's reserve, and needs no check.
const UNCHECKED_WORDS: u32 = 128;

pub struct Frame {
    /// How many words the method's registers take. They are numbered first.
    method_words: u32,
    /// The words that are in use, and the most that have been.
    pub top: u32,
    most: u32,
    /// The words that hold an instance's table, the address for the result, and the first register of the caller's.
    table: Option<u32>,
    result_address: Option<u32>,
    preserved: Option<u32>,
    /// The word of each area.
    areas: Vec<u32>,
}

impl Frame {
    pub fn new(body: &Body) -> Option<Frame> {
        let is_interpreted = !body.handlers.is_empty() || body.blocks.values().any(|block| block.loop_end.is_some());
        let method_words = if is_interpreted { body.frame_size } else { body.scratch() }.div_ceil(8);
        let (table, result_address, preserved, areas) = Default::default();
        let mut frame =
            Frame { method_words, top: method_words, most: method_words, table, result_address, preserved, areas };
        let mut claim_if = |is_wanted: bool, count| if is_wanted { frame.claim(count).map(Some) } else { Some(None) };
        // An exception skips the frames that would have put those registers back.
        let preserved = claim_if(!body.handlers.is_empty(), PRESERVED.len() as u32)?;
        let table = claim_if(body.method.has_blanks(), 1)?;
        let result_address = claim_if(matches!(body.signature.abi().result, Passing::Indirect(_)), 1)?;
        frame.claim(0).map(|_| Frame { table, result_address, preserved, ..frame })
    }

    /// Takes so many more words, if there is room, and gives the first. They are given back by lowering `top`.
    pub fn claim(&mut self, count: u32) -> Option<u32> {
        let end = self.top.checked_add(count).filter(|&end| end <= Words::CAPACITY)?;
        self.most = self.most.max(end);
        Some(std::mem::replace(&mut self.top, end))
    }

    fn size(&self) -> u32 {
        8 * self.most.next_multiple_of(2)
    }

    pub fn slot(&self, word: u32) -> Mem {
        match word.checked_sub(self.method_words) {
            Some(beyond) => Rsp.at(8 * beyond),
            None => Rbp.at(8_u32.wrapping_mul(word.wrapping_sub(self.method_words))),
        }
    }

    pub fn table(&self) -> Mem {
        self.slot(self.table.expect("only a template has blanks"))
    }

    pub fn result_address(&self) -> Mem {
        self.slot(self.result_address.expect("the function returns its result so"))
    }

    pub fn areas_of(&mut self, words: Words) -> AreaSet {
        let mut set = AreaSet::default();
        words.for_each(|word| set.insert(ilrun_vm::index_in(&mut self.areas, word)));
        set
    }

    pub fn layout(&self, call_sites: Vec<CallSite>, lasting: Words) -> FrameLayout {
        let offsets = |words: Range<u32>| {
            let slot = self.slot(words.start);
            let start = slot.offset - if slot.base == Rsp { self.size() as i32 } else { 0 };
            start..start + 8 * words.len() as i32
        };
        FrameLayout {
            call_sites: call_sites.into(),
            size: self.size(),
            locals: FrameLocals::Within(-8 * self.method_words as i32),
            areas: self.areas.iter().map(|&word| offsets(word..word + 1)).collect(),
            lasting_areas: lasting.runs().into_iter().map(offsets).collect(),
        }
    }
}

impl Writer<'_, '_> {
    pub(super) fn method(&mut self) -> Written {
        let (body, frame) = (self.placed.body, &self.function.frame);
        if let Some(first) = frame.preserved {
            (first..).zip(PRESERVED).for_each(|(word, register)| self.asm.store(8, frame.slot(word), register));
        }
        if frame.table.is_some() {
            self.asm.mov(Rax, THREAD.at(Thread::CALLEE_OFFSET));
            self.asm.mov(Rax, Rax.at(MethodData::TABLE_OFFSET));
            self.asm.store(8, frame.table(), Rax);
        }
        self.live_after = self.liveness.on_entry[BlockId(0)];
        self.receive_arguments();
        self.zero_locals();
        self.live_before = self.live_after;
        let calls = |block: &Block| block.insts.iter().any(|inst| matches!(inst.item, Inst::Call(_)));
        self.attend(
            cost_of_call(body),
            body.blocks.values().any(calls) || body.frame_size / 8 >= UNCHECKED_WORDS,
            None,
        );
        self.blocks(Words::default())?;
        self.asm.section = Section::Start;
        self.asm.enter(self.function.frame.size());
        Ok(())
    }

    fn receive_arguments(&mut self) {
        let (signature, mut pieces) = (self.placed.body.signature, SmallVec::<[_; 8]>::new());
        let abi = signature.abi();
        if let Passing::Indirect(location) = abi.result {
            let address = self.fetch(location);
            self.asm.store(8, self.function.frame.result_address(), address);
        }
        for (slot, passing) in signature.slots.iter().zip(&abi.arguments) {
            if let Passing::Pieces(own) = passing {
                pieces.push((slot.offset / 8, &own[..]));
            }
        }
        // Copies need the registers that floats come in, and the addresses are in those that the rest may take.
        self.receive_in_memory(&pieces, &ARGUMENTS);
        for (slot, passing) in signature.slots.iter().zip(&abi.arguments) {
            if let Passing::Indirect(location) = *passing {
                let address = self.fetch(location);
                self.copy_bytes(self.slot(slot.offset / 8), address.at(0), slot.repr.size());
            }
        }
        self.receive_in_registers(&pieces, &ARGUMENTS);
    }

    /// Zeroes what may be read before it is written, by the program or for long by the collector.
    pub(super) fn zero_locals(&mut self) {
        let (body, liveness) = (self.placed.body, self.liveness);
        let (mut locals, mut others) = (Words::default(), Words::default());
        for (reg, info) in body.regs.iter().skip(body.locals.start as usize) {
            let is_optional =
                matches!(info.repr, Repr::Struct(ty) if ty.size() > ALWAYS_ZEROED && ty.reference_offsets().is_empty());
            let is_local = reg.0 < body.locals.end && (body.init_locals || !is_optional);
            if is_local { &mut locals } else { &mut others }.insert(self.placed.words(reg));
        }
        let (read, may_last) = (liveness.on_entry[BlockId(0)], !liveness.cycle_heads.is_empty());
        let scanned = liveness.pointers & if may_last { read | liveness.fixed } else { read };
        for words in (locals & (read | liveness.fixed) | others & scanned).runs() {
            self.state.forget(words.clone());
            self.zero_bytes(self.slot(words.start), 8 * words.len() as u32);
        }
    }

    /// Probes for so much work, and polls if it is to. A frame that is asked to leave its loop goes on at `resumes`.
    fn attend(&mut self, cost: u16, polls: bool, resumes: Option<BlockId>) {
        let (method, back) = (self.function.method, self.asm.label());
        self.asm.alu_number(Alu::Sub, Width::Int, THREAD.at(Thread::FUEL_OFFSET), cost.into());
        let slow = self.rarely(Flag::NEGATIVE, |this| {
            this.put(R11, if method.has_blanks() { Operand::Method(method) } else { Operand::ZERO });
            this.call_keeping(Routine::Keeping(Helper::Attend));
            if let Some(block) = resumes {
                this.asm.test(Rax);
                this.asm.jump_if(Flag::EQUAL, back);
                this.hand_over(block);
                this.asm.test(Rax);
                this.asm.jump_if(Flag::EQUAL, back);
                this.return_words(0);
            } else {
                this.asm.jump(back);
            }
        });
        if polls {
            self.asm.alu(Alu::Cmp, Width::Word, Rsp, THREAD.at(Thread::STACK_LIMIT_OFFSET));
            self.asm.jump_if(Flag::BELOW, slow);
        }
        self.asm.bind(back);
        self.state.newest = None;
    }

    /// At the head of a cycle, where all words are in memory.
    pub(super) fn attend_loop(&mut self, head: BlockId) -> Written {
        let body = self.placed.body;
        // The interpreter would make the callee's frame in the place of this one.
        if body.blocks.values().any(Block::has_tail_call) {
            return Err(Unsupported);
        }
        let is_interpreted = self.function.frame.method_words == body.frame_size.div_ceil(8)
            && !matches!(body.block(head).terminator, Terminator::Dispatch { .. });
        self.live_before = self.live_after;
        self.attend(cost_of_turn(body, body.block(head)), true, is_interpreted.then_some(head));
        Ok(())
    }

    fn hand_over(&mut self, block: BlockId) {
        let fingerprint = *self.function.fingerprint.get_or_insert_with(|| self.placed.body.packed().fingerprint());
        self.put(Rsi, Operand::Method(self.function.method));
        self.asm.lea(Rdx, self.slot(0));
        self.asm.number(Rcx, i64::from(fingerprint) << 32 | i64::from(block.0));
        self.call_routine(Routine::Call(Helper::HandOver));
        self.asm.site(Spot::HANDED_OVER, None, AreaSet::default());
    }

    pub(super) fn r#return(&mut self, value: Option<Operand>) {
        match (value, &self.placed.body.signature.abi().result) {
            (Some(Operand::Reg(reg)), _) => self.return_words(self.placed.word(reg)),
            (Some(constant), Passing::Pieces(pieces)) => {
                let mut transfers = self.transfers_of(constant, pieces).collect();
                self.transfer(&mut transfers, &RESULTS);
                self.leave_and_return();
            }
            _ => self.leave_and_return(),
        }
    }

    /// Returns the value that starts at this word.
    fn return_words(&mut self, first: u32) {
        let signature = self.placed.body.signature;
        match &signature.abi().result {
            Passing::Pieces(pieces) => {
                let mut transfers = self.transfers_of_words(first, pieces).collect();
                self.transfer(&mut transfers, &RESULTS);
            }
            Passing::Indirect(_) => {
                self.store_range(first..first + signature.returns.repr().frame_size() / 8);
                self.asm.mov(R11, self.function.frame.result_address());
                self.copy_bytes(R11.at(0), self.slot(first), signature.returns.size());
            }
        }
        self.leave_and_return();
    }

    pub(super) fn leave(&mut self) {
        let frame = &self.function.frame;
        if let Some(first) = frame.preserved {
            (first..).zip(PRESERVED).for_each(|(word, register)| self.asm.mov(register, frame.slot(word)));
        }
        self.asm.leave();
    }

    fn leave_and_return(&mut self) {
        self.leave();
        self.asm.ret();
    }

    pub(super) fn load_thread(&mut self, dst: Reg, offset: u32) {
        let register = self.vacate();
        self.asm.mov(register, THREAD.at(offset));
        self.assign(self.placed.word(dst), register);
    }

    pub(super) fn take_exception(&mut self, exception: Reg, target: Option<Reg>) {
        target.inspect(|&target| self.load_thread(target, Thread::TARGET_OFFSET));
        self.load_thread(exception, Thread::EXCEPTION_OFFSET);
        self.asm.store_number(8, THREAD.at(Thread::EXCEPTION_OFFSET), 0);
    }
}
