//! Writes a body's blocks, each after all that lead to it except round a cycle, and passes on what is known.

use super::assembly::{Label, Section};
use super::liveness::Words;
use super::registers::{Known, State};
use super::x86::Gpr::Rax;
use super::x86::{Alu, Flag, THREAD, Width};
use super::{Routine, Writer, Written};
use crate::cfg::table;
use cranelift_entity::SecondaryMap;
use ilrun_ir::{Block, BlockId, Cond, Inst, Num, Operand, Terminator};
use ilrun_vm::{Fault, Scalar, Thread};
use smallvec::SmallVec;

/// A switch with more cases than this has a table.
const MAX_COMPARED_CASES: usize = 4;

/// The label of each block, and what is known on the ways to it that have been written.
struct Targets(SecondaryMap<BlockId, (Option<Label>, Option<State>)>);

impl Writer<'_, '_> {
    /// `outer` is what the bodies need that this one is inlined into.
    pub(super) fn blocks(&mut self, outer: Words) -> Written {
        let (body, liveness) = (self.placed.body, self.liveness);
        let mut targets = Targets(table(body.blocks.len(), (None, None)));
        targets.0[BlockId(0)].1 = Some(self.state);
        let (outer_pad, outer_guarded, has_run) = (self.pad, self.guarded, body.profile.count(BlockId(0)) > 0);
        let mut lives = SmallVec::<[Words; 16]>::new();
        for &id in &liveness.order {
            let block = body.block(id);
            let throws = matches!(block.terminator, Terminator::Unreachable | Terminator::Dispatch { .. });
            let is_cold = id != BlockId(0) && (throws || (has_run && body.profile.count(id) == 0));
            self.asm.section = if is_cold { Section::Cold } else { Section::Hot };
            let label = self.label_of(&mut targets, id);
            self.asm.bind(label);
            self.pad = block.unwind.map(|dispatch| self.label_of(&mut targets, dispatch)).or(outer_pad);
            self.guarded = liveness.for_handler(block) | outer_guarded;
            self.spot.il_offset = block.il_offset;

            let always = outer | self.guarded;
            let mut live = liveness.before_terminator(self.placed, block);
            for inst in block.insts.iter().rev() {
                lives.push(live | always);
                self.placed.remove_written(&inst.item, &mut live);
                self.placed.add_read(&inst.item, &mut live);
            }
            self.live_after = live | always;
            let is_cycle_head = liveness.cycle_heads.contains(id);
            self.state = targets.0[id].1.filter(|_| !is_cycle_head).unwrap_or_default();
            self.state.keep_only(&self.live_after);
            self.store_changed(self.guarded);
            if is_cycle_head {
                self.attend_loop(id)?;
            }
            for inst in &block.insts {
                self.live_before = std::mem::replace(&mut self.live_after, lives.pop().expect("each has pushed one"));
                self.live_across = self.live_after;
                self.placed.remove_written(&inst.item, &mut self.live_across);
                self.spot.il_offset = inst.il_offset;
                self.instruction(&inst.item)?;
                self.state.keep_only(&self.live_after);
                if matches!(&inst.item, Inst::Call(call) if call.is_tail) {
                    lives.clear();
                    break;
                }
            }
            (self.live_before, self.live_across) = (self.live_after, self.live_after);
            self.spot.il_offset = block.end_offset;
            if !block.has_tail_call() {
                self.terminator(block, &mut targets, outer);
            }
        }
        Ok(())
    }

    fn label_of(&mut self, targets: &mut Targets, block: BlockId) -> Label {
        *targets.0[block].0.get_or_insert_with(|| self.asm.label())
    }

    /// Gives the label to jump to from here, where so much is known.
    fn edge(&mut self, targets: &mut Targets, to: BlockId, state: State) -> Label {
        match &mut targets.0[to].1 {
            Some(known) => known.meet(&state),
            // An exception may come there with nothing in the registers.
            _ if matches!(self.placed.body.block(to).terminator, Terminator::Dispatch { .. }) => {}
            first => *first = Some(state),
        }
        self.label_of(targets, to)
    }

    fn jump(&mut self, targets: &mut Targets, to: BlockId) {
        let label = self.edge(targets, to, self.state);
        self.asm.jump(label);
    }

    fn jump_if(&mut self, targets: &mut Targets, flag: Flag, to: BlockId) {
        let label = self.edge(targets, to, self.state);
        self.asm.jump_if(flag, label);
    }

    fn terminator(&mut self, block: &Block, targets: &mut Targets, outer: Words) {
        for next in block.terminator.successors().into_iter().filter(|&next| self.liveness.edges[next] > 1) {
            self.store_changed(self.liveness.on_entry[next] | outer);
        }
        match block.terminator {
            Terminator::Jump(to) => self.jump(targets, to),
            Terminator::Branch { cond, num, a, b, then, otherwise } => {
                let flag = self.test(cond, num, a, b);
                let mut states = [self.state; 2];
                if let (Cond::Eq | Cond::Ne, Num::I64, Some(word), Operand::ZERO) = (cond, num, self.word_of(a), b) {
                    self.learn(word, Known::NonNull);
                    states[usize::from(cond == Cond::Eq)] = self.state;
                }
                let [then, otherwise] =
                    [(then, states[0]), (otherwise, states[1])].map(|it| self.edge(targets, it.0, it.1));
                self.asm.jump_if(flag, then);
                self.asm.jump(otherwise);
            }
            Terminator::Switch { value, ref cases, default } => self.switch(targets, value, cases, default),
            Terminator::Return(value) if self.exit.is_some() => self.leave_inlined(value),
            Terminator::Return(value) => self.r#return(value),
            Terminator::Dispatch { handler, then, outer } => {
                if let Some(outer) = outer {
                    self.asm.alu_number(Alu::Cmp, Width::Int, THREAD.at(Thread::HANDLER_OFFSET), handler as i32);
                    self.jump_if(targets, Flag::NOT_EQUAL, outer);
                }
                self.jump(targets, then);
            }
            Terminator::EndFilter(_) | Terminator::Unreachable => self.asm.trap(),
        }
    }

    fn switch(&mut self, targets: &mut Targets, value: Operand, cases: &[BlockId], default: BlockId) {
        let value = self.operand(value, Rax);
        self.asm.load(Scalar::I32, Rax, value);
        if cases.len() <= MAX_COMPARED_CASES {
            for (number, &case) in (0..).zip(cases).filter(|&(_, &case)| case != default) {
                self.asm.alu_number(Alu::Cmp, Width::Int, Rax, number);
                self.jump_if(targets, Flag::EQUAL, case);
            }
            return self.jump(targets, default);
        }
        self.asm.alu_number(Alu::Cmp, Width::Int, Rax, cases.len() as i32);
        self.jump_if(targets, Flag::NOT_BELOW, default);
        self.asm.enter_table();
        for &case in cases {
            let label = self.edge(targets, case, self.state);
            self.asm.jump_in_table(label);
        }
    }

    /// Writes what happens, out of line, if a flag is set. Nothing that it does counts for the rest.
    pub(super) fn rarely(&mut self, flag: Flag, write: impl FnOnce(&mut Self)) -> Label {
        let (label, state, section) = (self.asm.label(), self.state, self.asm.section);
        self.asm.jump_if(flag, label);
        self.asm.section = Section::Slow;
        self.asm.bind(label);
        write(self);
        (self.state, self.asm.section) = (state, section);
        label
    }

    pub(super) fn raise_if(&mut self, flag: Flag, fault: Fault) {
        self.rarely(flag, |this| {
            this.call_routine(Routine::Raise(fault));
            this.site(Words::default());
        });
    }
}
