//! Turns protected regions into ordinary control flow.
//!
//! Each handler has a *dispatch* block that exceptions come to, chained outwards. A `finally` is one piece
//! of code for all ways out of its region: whoever enters it sets a register that says where to go on.

use super::Translator;
use super::regions::Part;
use super::stack::Value;
use crate::{BlockId, Inst, Operand, Reg, Terminator};
use ilrun_vm::{Handler, HandlerKind, Helper, Repr, Result, Scalar};
use smallvec::SmallVec;

#[derive(Default)]
pub(super) struct HandlerState {
    dispatch: Option<BlockId>,
    pub entry: Option<BlockId>,
    pub filter: Option<BlockId>,
    regs: Option<HandlerRegs>,
    /// The blocks in which a `finally` ends and resumes unwinding, and where else it may go on to.
    exit: Option<(BlockId, BlockId)>,
    continuations: Vec<BlockId>,
}

#[derive(Clone, Copy)]
struct HandlerRegs {
    exception: Reg,
    target: Reg,
    /// An index into the continuations, or -1 while unwinding.
    selector: Reg,
}

pub(super) fn catches(handler: &Handler) -> bool {
    matches!(handler.kind, HandlerKind::Catch(_) | HandlerKind::Filter(_))
}

impl Translator<'_> {
    pub(super) fn is_in_filter(&self, offset: u32) -> bool {
        self.regions.around(offset).next().is_some_and(|region| region.part == Part::Filter)
    }

    fn handler_regs(&mut self, index: usize) -> HandlerRegs {
        let regs = self.handlers[index].regs.unwrap_or_else(|| {
            let [exception, target, selector] =
                [Scalar::Ref, Scalar::I64, Scalar::I32].map(|s| self.new_reg(Repr::Scalar(s)));
            HandlerRegs { exception, target, selector }
        });
        *self.handlers[index].regs.insert(regs)
    }

    /// The dispatch block of the innermost handler that protects an offset.
    pub(super) fn dispatch_for(&mut self, offset: u32) -> Result<Option<BlockId>> {
        if self.il.handlers.is_empty() || self.is_in_filter(offset) { Ok(None) } else { self.dispatch_from(0, offset) }
    }

    fn dispatch_from(&mut self, first: usize, offset: u32) -> Result<Option<BlockId>> {
        let il = self.il;
        let next = self.regions.around(offset).find(|region| region.part == Part::Try && region.handler >= first);
        let Some(index) = next.map(|region| region.handler) else { return Ok(None) };
        if self.handlers[index].dispatch.is_none() {
            let dispatch = self.new_block(il.handlers[index].body.start, None);
            self.handlers[index].dispatch = Some(dispatch);
            let outer = self.dispatch_from(index + 1, offset)?;

            // The handler's entry is written in the middle of another block, which then goes on.
            let interrupted = (self.current, std::mem::take(&mut self.stack), self.offset);
            let then = self.write_entries(index)?;
            (self.current, self.stack, self.offset) = interrupted;
            self.blocks[dispatch].terminator = Terminator::Dispatch { handler: index as u32, then, outer };
        }
        Ok(self.handlers[index].dispatch)
    }

    /// Writes the blocks by which an exception enters a handler and its filter.
    fn write_entries(&mut self, index: usize) -> Result<BlockId> {
        let handler = &self.il.handlers[index];
        let regs = self.handler_regs(index);
        if let HandlerKind::Filter(start) = handler.kind {
            self.handlers[index].filter = Some(self.start_entry(start));
            let exception = self.push_result(Repr::Scalar(Scalar::Ref));
            self.emit(Inst::TakeException { exception, target: None });
            self.goto(start)?;
        }
        let entry = self.start_entry(handler.body.start);
        self.handlers[index].entry = Some(entry);
        if catches(handler) {
            self.emit(Inst::TakeException { exception: regs.exception, target: None });
            // The frames that were unwound did not give back their `localloc` memory.
            if let Some(mark) = self.scratch_mark.filter(|_| !self.flow.uses_scratch) {
                self.emit(Inst::ReleaseScratch { mark });
            }
            self.stack.push(Value::new(Scalar::Ref, regs.exception));
        } else {
            self.emit(Inst::TakeException { exception: regs.exception, target: Some(regs.target) });
            self.emit(Inst::Move { dst: regs.selector, src: Operand::Const(-1) });
        }
        self.goto(handler.body.start)?;
        Ok(entry)
    }

    fn start_entry(&mut self, offset: u32) -> BlockId {
        let block = self.new_block(offset, None);
        (self.current, self.offset) = (Some(block), offset);
        self.stack.clear();
        block
    }

    pub(super) fn leave(&mut self, target: u32) -> Result<()> {
        self.stack.clear();
        let il = self.il;
        let mut next = self.edge_to(target)?;
        let left = self.regions.left(self.offset, target).filter(|region| region.part == Part::Try);
        let finallys =
            left.map(|region| region.handler).filter(|&index| il.handlers[index].kind == HandlerKind::Finally);
        for index in finallys.collect::<SmallVec<[_; 4]>>().into_iter().rev() {
            let case = ilrun_vm::index_in(&mut self.handlers[index].continuations, next);
            // Left unset on this path, the exception and its target would be live from the method's entry on.
            let HandlerRegs { exception, target, selector } = self.handler_regs(index);
            for (dst, value) in [(exception, 0), (target, 0), (selector, case as i64)] {
                self.emit(Inst::Move { dst, src: Operand::Const(value) });
            }
            next = self.edge_to(il.handlers[index].body.start)?;
        }
        self.terminate(Terminator::Jump(next));
        Ok(())
    }

    /// The innermost handler of one sort whose body holds the current instruction.
    fn enclosing_handler(&self, part: Part) -> Result<usize> {
        let innermost = self.regions.around(self.offset).find(|region| region.part == part);
        innermost
            .map(|region| region.handler)
            .ok_or_else(|| self.invalid("the instruction is outside the handler that it needs"))
    }

    pub(super) fn end_finally(&mut self) -> Result<()> {
        let index = self.enclosing_handler(Part::Finally)?;
        let (exit, resume) = match self.handlers[index].exit {
            Some(known) => known,
            None => (self.new_block(self.offset, None), self.new_protected_block(self.offset)?),
        };
        self.handlers[index].exit = Some((exit, resume));
        self.terminate(Terminator::Jump(exit));
        Ok(())
    }

    pub(super) fn end_filter(&mut self) -> Result<()> {
        if !self.block().is_filter {
            return Err(self.invalid("endfilter is outside a filter"));
        }
        let verdict = self.pop_scalar(Scalar::I32)?;
        self.terminate(Terminator::EndFilter(verdict));
        Ok(())
    }

    pub(super) fn throw(&mut self) -> Result<()> {
        let exception = self.pop_scalar(Scalar::Ref)?;
        self.throw_with(Helper::Throw, &[exception]);
        Ok(())
    }

    pub(super) fn rethrow(&mut self) -> Result<()> {
        let exception = self.handler_regs(self.enclosing_handler(Part::Catch)?).exception;
        self.throw_with(Helper::Rethrow, &[exception.into()]);
        Ok(())
    }

    /// Ends the block with a helper that always throws.
    pub(super) fn throw_with(&mut self, helper: Helper, words: &[Operand]) {
        self.helper_into(None, helper, words);
        self.terminate(Terminator::Unreachable);
    }

    /// Writes the end of each `finally`, now that all its continuations are known.
    pub(super) fn finish_handlers(&mut self) {
        for index in 0..self.handlers.len() {
            let Some((exit, resume)) = self.handlers[index].exit else { continue };
            let regs = self.handler_regs(index);
            let cases = std::mem::take(&mut self.handlers[index].continuations);
            self.blocks[exit].terminator = Terminator::Switch { value: regs.selector.into(), cases, default: resume };
            self.current = Some(resume);
            self.offset = self.block().il_offset;
            self.throw_with(Helper::Resume, &[regs.exception.into(), regs.target.into()]);
        }
    }
}
