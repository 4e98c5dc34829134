//! Finds the instructions of a method that can still run once its substituted constants are known.
//!
//! The class library guards whole features with tests such as `if (EventSource.IsSupported)`. Where that is known to be
//! false, what the guarded code names need not be kept. The method is cut into basic blocks, and those are followed
//! from its entry and from every handler. A branch goes one way only if constants within its own block decide it.
//!
//! The marker and the trimmer read the same blocks as live, so code that can run names nothing that was removed.

use std::ops::Range;

use ilrun_metadata::{ClauseKind, Instruction, MethodBody, Opcode, Operand, decode, encode};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Result;

pub(crate) struct LiveCode<'a> {
    pub body: MethodBody<'a>,
    steps: Vec<Step>,
    /// The steps of each basic block, and whether it can run.
    blocks: Vec<(Range<usize>, bool)>,
}

#[derive(Clone, Copy)]
struct Step {
    offset: u32,
    instruction: Instruction,
    /// What a call or a load of a static field gives.
    constant: Option<i32>,
}

impl<'a> LiveCode<'a> {
    pub fn new(body: MethodBody<'a>, mut constant_of: impl FnMut(Instruction) -> Result<Option<i32>>) -> Result<Self> {
        let (mut steps, mut offset) = (Vec::new(), 0);
        while (offset as usize) < body.code.len() {
            let instruction = decode(body.code, offset)?;
            let may_be_constant = matches!(instruction.opcode, Opcode::Call | Opcode::Callvirt | Opcode::Ldsfld);
            let constant = if may_be_constant { constant_of(instruction)? } else { None };
            steps.push(Step { offset, instruction, constant });
            offset = instruction.next;
        }
        let mut code = Self { body, blocks: vec![(0..steps.len(), true)], steps };
        if code.steps.iter().any(|step| step.constant.is_some()) {
            code.split();
            code.find_live_blocks();
        }
        Ok(code)
    }

    /// The instructions that can run, each with its offset.
    pub fn instructions(&self) -> impl Iterator<Item = (u32, Instruction)> {
        let live = self.blocks.iter().filter(|(_, is_live)| *is_live).flat_map(|(steps, _)| &self.steps[steps.clone()]);
        live.map(|step| (step.offset, step.instruction))
    }

    pub fn targets(&self, instruction: Instruction) -> impl Iterator<Item = u32> + use<'a> {
        let branch = instruction.opcode.is_branch().then_some(instruction.operand as u32);
        instruction.switch_targets(self.body.code).chain(branch)
    }

    /// Where the runtime enters handlers and filters.
    pub fn handler_entries(&self) -> impl Iterator<Item = u32> {
        self.body.clauses.iter().flat_map(|clause| {
            let filter = if let ClauseKind::Filter(start) = clause.kind { Some(start) } else { None };
            filter.into_iter().chain([clause.handler_range.start])
        })
    }

    /// How much deeper the stack of the [pruned](Self::pruned) code may be.
    pub fn extra_stack(&self) -> u16 {
        self.blocks.iter().any(|(_, is_live)| !is_live).into()
    }

    /// The code with no token left where it cannot run. Every offset stays, so symbols still fit.
    pub fn pruned(&self) -> Vec<u8> {
        let mut code = self.body.code.to_vec();
        let mut overwrite = |range: Range<u32>, ending: &[(Opcode, i32)]| {
            let mut bytes = Vec::new();
            ending.iter().for_each(|&(opcode, operand)| encode(&mut bytes, opcode, operand.into()));
            let (nops, end) = code[range.start as usize..range.end as usize].split_at_mut(range.len() - bytes.len());
            nops.fill(Opcode::Nop.encoding() as u8);
            end.copy_from_slice(&bytes);
        };
        for (steps, is_live) in &self.blocks {
            let steps = &self.steps[steps.clone()];
            for step in steps.iter().filter(|step| step.instruction.opcode == Opcode::Ldsfld) {
                let range = step.offset..step.instruction.next;
                step.constant.inspect(|&value| overwrite(range, &[(Opcode::LdcI4, value)]));
            }
            if !is_live && steps.iter().any(|step| step.instruction.opcode.operand() == Operand::Token) {
                let range = steps[0].offset..steps[steps.len() - 1].instruction.next;
                overwrite(range, &[(Opcode::Ldnull, 0), (Opcode::Throw, 0)]);
            }
        }
        code
    }

    fn split(&mut self) {
        let ranges = self.body.clauses.iter().flat_map(|clause| [&clause.try_range, &clause.handler_range]);
        let mut starts: FxHashSet<u32> = ranges.flat_map(|range| [range.start, range.end]).collect();
        starts.extend(self.handler_entries());
        for &Step { instruction, .. } in &self.steps {
            starts.extend(self.targets(instruction));
            if !instruction.opcode.falls_through() || self.targets(instruction).next().is_some() {
                starts.insert(instruction.next);
            }
        }
        let mut end = 0;
        let blocks = self.steps.chunk_by(|_, next| !starts.contains(&next.offset)).map(|block| {
            end += block.len();
            (end - block.len()..end, false)
        });
        self.blocks = blocks.collect();
    }

    fn find_live_blocks(&mut self) {
        let mut pending: Vec<u32> = self.handler_entries().chain([0]).collect();
        while let Some(offset) = pending.pop() {
            let index = self.blocks.partition_point(|(steps, _)| self.steps[steps.start].offset <= offset) - 1;
            if std::mem::replace(&mut self.blocks[index].1, true) {
                continue;
            }
            let steps = &self.steps[self.blocks[index].0.clone()];
            let (last, is_taken) = (steps[steps.len() - 1].instruction, is_taken(steps));
            pending.extend(self.targets(last).filter(|_| is_taken != Some(false)));
            pending.extend((last.opcode.falls_through() && is_taken != Some(true)).then_some(last.next));
        }
    }
}

/// Whether the branch that ends a block is taken, if constants decide that.
fn is_taken(block: &[Step]) -> Option<bool> {
    use Opcode::*;
    // The top of the stack, as far down as it holds constants.
    let (mut stack, mut locals) = (Vec::new(), FxHashMap::default());
    let (last, rest) = block.split_last()?;
    for &Step { instruction: Instruction { opcode, operand, .. }, constant, .. } in rest {
        let value = match opcode {
            Nop => continue,
            LdcI4 => Some(operand as i32),
            Ldloc => locals.get(&operand).copied(),
            Ceq => stack.pop().zip(stack.pop()).map(|(a, b)| i32::from(a == b)),
            Stloc if !stack.is_empty() => {
                locals.extend(stack.pop().map(|value| (operand, value)));
                continue;
            }
            _ => {
                stack.clear();
                locals.clear();
                constant
            }
        };
        match value {
            Some(value) => stack.push(value),
            None => stack.clear(),
        }
    }
    match (last.instruction.opcode, &stack[..]) {
        (Brtrue, [.., value]) => Some(*value != 0),
        (Brfalse, [.., value]) => Some(*value == 0),
        (Beq, [.., a, b]) => Some(a == b),
        (BneUn, [.., a, b]) => Some(a != b),
        _ => None,
    }
}
