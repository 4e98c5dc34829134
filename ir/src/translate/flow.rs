//! Finds the basic blocks, and joins the evaluation stack where they meet.
//!
//! One scan of the IL marks where blocks start. They are then translated in IL order, each once some edge has reached it.
//! The first edge into a block fixes the types of its stack. If a later edge brings a wider type (`int64` for `int32`,
//! `float64` for `float32`), what has been emitted is wrong, so the join is noted and the whole translation starts again.

use super::Translator;
use super::regions::Regions;
use super::stack::{Value, class_of};
use super::verify_il::stack_type;
use crate::{Block, BlockId, Cond, Inst, Num, Operand, Terminator};
use cranelift_entity::EntityRef;
use ilrun_metadata::{Instruction, Opcode};
use ilrun_vm::{HandlerKind, Repr, Result, Scalar};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

const STARTS_INSTRUCTION: u8 = 1;
const STARTS_BLOCK: u8 = 2;

pub(super) struct Flow {
    /// For each IL offset.
    marks: Vec<u8>,
    /// From the target of each backward branch to the last such branch.
    loops: FxHashMap<u32, u32>,
    joins: FxHashMap<u32, Join>,
    /// Taken in IL order, which is the order in which stack types become known.
    pending: BinaryHeap<Reverse<u32>>,
    /// The joins and depths where a narrow value meets a wide one. Finding one means starting again.
    pub widened: Vec<(u32, usize)>,
    pub must_restart: bool,
    /// Whether some `localloc` cannot be given room in the frame.
    pub uses_scratch: bool,
}

struct Join {
    block: BlockId,
    stack: SmallVec<[Repr; 2]>,
}

impl Flow {
    pub fn new(code_size: usize, widened: Vec<(u32, usize)>) -> Flow {
        Flow {
            marks: vec![0; code_size],
            loops: FxHashMap::default(),
            joins: FxHashMap::default(),
            pending: BinaryHeap::new(),
            widened,
            must_restart: false,
            uses_scratch: false,
        }
    }

    pub fn is_leader(&self, offset: u32) -> bool {
        self.marks.get(offset as usize).is_some_and(|mark| mark & STARTS_BLOCK != 0)
    }

    pub fn starts_loop(&self, offset: u32) -> bool {
        self.loops.contains_key(&offset)
    }

    pub fn is_in_loop(&self, offset: u32) -> bool {
        self.loops.iter().any(|(&start, &end)| (start..end).contains(&offset))
    }

    fn add_edge(&mut self, from: u32, to: u32) {
        self.marks[to as usize] |= STARTS_BLOCK;
        if to <= from {
            self.loops.insert(to, from);
        }
    }
}

fn wider(repr: Repr) -> Repr {
    match repr {
        Repr::Scalar(Scalar::I32) => Repr::Scalar(Scalar::I64),
        Repr::Scalar(Scalar::F32) => Repr::Scalar(Scalar::F64),
        _ => repr,
    }
}

impl Translator<'_> {
    /// One pass over all the IL, which resolves nothing: where blocks start, and whose address is taken.
    pub(super) fn scan(&mut self) -> Result<()> {
        let il = self.il;
        let mut allocations = Vec::new();
        let mut previous = [None::<Instruction>; 2];
        while (self.offset as usize) < il.code.len() {
            let (offset, instruction) = (self.offset, self.decode(self.offset)?);
            self.flow.marks[offset as usize] |= STARTS_INSTRUCTION;
            match instruction.opcode {
                Opcode::Switch => instruction.switch_targets(&il.code).for_each(|to| self.flow.add_edge(offset, to)),
                Opcode::Ldloca | Opcode::Ldarga => {
                    let reg = self.variable(instruction.operand, instruction.opcode == Opcode::Ldarga)?;
                    self.address_taken[reg.index()] = true;
                }
                Opcode::Localloc => allocations.push((offset, previous)),
                opcode if opcode.is_branch() => self.flow.add_edge(offset, instruction.operand as u32),
                _ => {}
            }
            previous = [previous[1], Some(instruction)];
            self.offset = instruction.next;
        }
        self.offset = 0;
        for handler in &il.handlers {
            let filter = if let HandlerKind::Filter(start) = handler.kind { start } else { handler.body.start };
            for offset in [handler.protected.start, handler.protected.end, handler.body.start, handler.body.end, filter]
            {
                match self.flow.marks.get_mut(offset as usize) {
                    Some(mark) => *mark |= STARTS_BLOCK,
                    None if offset as usize == il.code.len() => {}
                    None => return Err(self.invalid("a handler lies outside the method")),
                }
            }
        }
        if self.flow.marks.contains(&STARTS_BLOCK) {
            self.offset = self.flow.marks.iter().take_while(|&&mark| mark != STARTS_BLOCK).count() as u32;
            return Err(self.invalid("a branch or handler points here, into the middle of an instruction"));
        }
        self.regions = Regions::new(&il.handlers).map_err(|(offset, cause)| {
            self.offset = offset;
            self.invalid(cause)
        })?;
        self.flow.uses_scratch = allocations.iter().any(|&(offset, before)| match before {
            [Some(size), Some(convert)] if size.opcode == Opcode::LdcI4 && convert.opcode == Opcode::ConvU => {
                self.flow.is_leader(size.next) || self.flow.is_leader(offset) || !self.fits_frame(size.operand, offset)
            }
            _ => true,
        });
        Ok(())
    }

    /// Whether a `localloc` of this size, at this offset, can have a fixed place in the frame.
    pub(super) fn fits_frame(&self, size: i64, offset: u32) -> bool {
        (1..=1024).contains(&size) && !self.flow.is_in_loop(offset)
    }

    pub(super) fn new_block(&mut self, il_offset: u32, unwind: Option<BlockId>) -> BlockId {
        self.blocks.push(Block::new(il_offset, unwind, self.is_in_filter(il_offset)))
    }

    /// A new block for code at this offset, under the handlers that protect it.
    pub(super) fn new_protected_block(&mut self, il_offset: u32) -> Result<BlockId> {
        let unwind = self.dispatch_for(il_offset)?;
        Ok(self.new_block(il_offset, unwind))
    }

    /// Puts the stack where the block at `target` expects it, and gives that block.
    pub(super) fn edge_to(&mut self, target: u32) -> Result<BlockId> {
        if target as usize >= self.il.code.len() {
            return Err(self.invalid("control runs off the end of the method"));
        }
        for depth in 0..self.stack.len() {
            self.settle(depth)?;
        }
        if !self.flow.joins.contains_key(&target) {
            let block = self.new_protected_block(target)?;
            self.blocks[block].loop_end = self.flow.loops.get(&target).copied();
            let expected = |(depth, value): (usize, &Value)| {
                let repr = value.repr.widened();
                if self.flow.widened.contains(&(target, depth)) { wider(repr) } else { repr }
            };
            let stack = self.stack.iter().enumerate().map(expected).collect();
            self.flow.joins.insert(target, Join { block, stack });
            self.flow.pending.push(Reverse(target));
        }
        let Join { block, stack } = &self.flow.joins[&target];
        let (block, stack) = (*block, stack.clone());
        if stack.len() != self.stack.len() {
            return Err(self.invalid(format!("paths to IL_{target:04x} bring stacks of different depths")));
        }
        for (depth, &expected) in stack.iter().enumerate() {
            let (value, found) = (self.stack[depth], class_of(self.stack[depth].repr));
            if !self.may_stand_for(value, expected) {
                let [first, second] = [expected, value.repr].map(stack_type);
                return Err(
                    self.invalid(format!("paths to IL_{target:04x} bring different types, {first} and {second}"))
                );
            }
            if found == class_of(expected) {
                continue;
            }
            if found == wider(expected) {
                self.flow.widened.push((target, depth));
                self.flow.must_restart = true;
            }
            let (src, dst) = (self.coerce(value, expected)?, self.temporary(depth, expected));
            self.emit(Inst::Move { dst, src });
        }
        Ok(block)
    }

    pub(super) fn goto(&mut self, target: u32) -> Result<()> {
        let block = self.edge_to(target)?;
        self.terminate(Terminator::Jump(block));
        Ok(())
    }

    /// Starts on the next block that has been reached, and gives its offset.
    pub(super) fn resume_pending(&mut self) -> Option<u32> {
        let Reverse(offset) = self.flow.pending.pop()?;
        let Join { block, stack } = &self.flow.joins[&offset];
        let stack = stack.clone();
        self.current = Some(*block);
        self.stack.clear();
        for repr in stack {
            self.push_result(repr);
        }
        Some(offset)
    }

    /// Ends the block with a terminator that may fall through, and goes on where it falls.
    fn fall_through(&mut self, terminator: impl FnOnce(BlockId) -> Terminator) -> Result<()> {
        let joins = self.flow.is_leader(self.next);
        let next = if joins { self.edge_to(self.next)? } else { self.new_protected_block(self.next)? };
        self.terminate(terminator(next));
        self.current = (!joins).then_some(next);
        Ok(())
    }

    pub(super) fn branch(&mut self, cond: Cond, target: u32) -> Result<()> {
        let (mut cond, (mut num, mut a, mut b)) = (cond, self.pop_comparands(cond)?);
        if let Some(holds) = a.compare(cond, num, b) {
            return if holds { self.goto(target) } else { Ok(()) };
        }
        // Branch on a comparison itself, not on its result.
        if let (Operand::Reg(flag), Operand::Const(0), Cond::Eq | Cond::Ne) = (a, b, cond)
            && self.stack.is_empty()
            && self.is_spent(flag)
            && let Some(&Inst::Compare { cond: inner, num: inner_num, dst, a: left, b: right }) =
                self.block().insts.last().map(|last| &last.item)
            && dst == flag
        {
            self.block().insts.pop();
            cond = if cond == Cond::Ne { inner } else { inner.negated(inner_num) };
            (num, a, b) = (inner_num, left, right);
        }
        let then = self.edge_to(target)?;
        self.fall_through(|otherwise| Terminator::Branch { cond, num, a, b, then, otherwise })
    }

    /// `brtrue` and `brfalse`.
    pub(super) fn branch_on_zero(&mut self, cond: Cond, target: u32) -> Result<()> {
        let num = self
            .peek(0)?
            .num()
            .filter(|num| !num.is_float())
            .ok_or_else(|| self.invalid("the condition is no integer"))?;
        self.push_constant(num.scalar(), 0);
        self.branch(cond, target)
    }

    pub(super) fn switch(&mut self, instruction: Instruction) -> Result<()> {
        let il = self.il;
        let mut targets = instruction.switch_targets(&il.code);
        let value = self.pop_index()?;
        if let Some(case) = value.number() {
            return targets.nth(case as u32 as usize).map_or(Ok(()), |target| self.goto(target));
        }
        let cases = targets.map(|target| self.edge_to(target)).collect::<Result<_>>()?;
        self.fall_through(|default| Terminator::Switch { value, cases, default })
    }

    pub(super) fn r#return(&mut self) -> Result<()> {
        let value = self.signature.result.map(|repr| self.pop_as(repr)).transpose()?;
        if !self.stack.is_empty() {
            return Err(self.invalid("values are left on the stack at a return"));
        }
        if let Some(mark) = self.scratch_mark.filter(|_| self.flow.uses_scratch) {
            self.emit(Inst::ReleaseScratch { mark });
        }
        self.terminate(Terminator::Return(value));
        Ok(())
    }

    /// Raises the fault if the condition holds.
    pub(super) fn check(&mut self, cond: Cond, num: Num, a: Operand, b: Operand, fault: ilrun_vm::Fault) {
        if a.compare(cond, num, b) != Some(false) {
            self.emit(Inst::Check { cond, num, a, b, fault });
        }
    }
}
