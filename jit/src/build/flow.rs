//! What the builder must know of a method's IR before it starts: the order of blocks, which registers
//! live in memory, and which carry values from block to block.

use crate::cfg::reverse_postorder;
use fixedbitset::FixedBitSet;
use ilrun_ir::{BlockId, Body, Inst, Operand, Place, Reg, Terminator, result_escapes};
use ilrun_vm::Repr;
use rustc_hash::FxHashMap;

/// Where a register is kept.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Home {
    /// The compiled code never mentions it.
    Unused,
    /// One SSA value, wherever it is live.
    Stable,
    /// SSA values that meet at joins.
    Varying,
    /// A slot, which the optimiser may yet promote.
    Slot,
    /// Locals in the interpreter's layout, where a filter or an old byref can find it.
    Frame,
}

pub struct Flow {
    pub order: Vec<BlockId>,
    pub is_cycle_head: FixedBitSet,
    /// For each head of a cycle that has no other way in, the registers that the cycle assigns.
    pub assigned_in_loop: FxHashMap<BlockId, FixedBitSet>,
    /// The blocks that more than one edge leads to.
    pub is_join: FixedBitSet,
    /// In code for one loop, the blocks at which it goes back to the interpreter.
    pub is_exit: FixedBitSet,
    pub live_in: Vec<FixedBitSet>,
    pub homes: Vec<Home>,
    /// Whether any path ends in a return.
    pub returns: bool,
    pub has_tail_calls: bool,
}

fn successors(body: &Body, id: BlockId) -> impl DoubleEndedIterator<Item = BlockId> + use<> {
    body.block(id).terminator.successors().into_iter().chain(body.block(id).unwind)
}

impl Flow {
    /// For the whole method, or for the loop with this header.
    pub fn new(body: &Body, loop_header: Option<BlockId>) -> Flow {
        let (count, entry) = (body.blocks.len(), loop_header.unwrap_or(BlockId(0)));
        let mut is_exit = FixedBitSet::with_capacity(count);
        if let Some(header) = loop_header.map(|header| body.block(header)) {
            let range = header.loop_span();
            for (index, block) in body.blocks.iter().enumerate() {
                let stays = match block.terminator {
                    Terminator::Dispatch { .. } => true,
                    _ => range.contains(&block.il_offset) && !block.ends_method(),
                };
                is_exit.set(index, !stays);
            }
        }
        let onward = |block| {
            successors(body, BlockId(block)).rev().map(|next| next.0).take(if is_exit[block as usize] {
                0
            } else {
                usize::MAX
            })
        };
        let order: Vec<BlockId> = reverse_postorder(count, entry.0, onward).into_iter().map(BlockId).collect();

        let (mut seen, mut is_cycle_head) = (FixedBitSet::with_capacity(count), FixedBitSet::with_capacity(count));
        for block in &order {
            seen.insert(block.0 as usize);
            is_cycle_head.extend(onward(block.0).map(|next| next as usize).filter(|&next| seen[next]));
        }
        let (mut is_entered, mut is_join) = (FixedBitSet::with_capacity(count), FixedBitSet::with_capacity(count));
        let targets = body.blocks.iter().flat_map(|block| block.terminator.successors()).map(|next| next.0 as usize);
        is_join.extend(targets.filter(|&next| is_entered.put(next)));
        let live_in = liveness(body);
        let compiled: Vec<BlockId> = order.iter().copied().filter(|block| !is_exit[block.0 as usize]).collect();
        let blocks = || compiled.iter().map(|&id| body.block(id));
        Flow {
            homes: homes(body, &compiled, &live_in[entry.0 as usize], loop_header),
            returns: blocks().any(|block| matches!(block.terminator, Terminator::Return(_))),
            has_tail_calls: blocks().any(ilrun_ir::Block::has_tail_call),
            assigned_in_loop: assigned_in_loops(body, &compiled, &is_cycle_head),
            order,
            is_cycle_head,
            is_join,
            is_exit,
            live_in,
        }
    }

    /// Whether the blocks after this position in the order lead from one that has been reached to the block at it.
    pub fn comes_back_to(&self, body: &Body, position: usize, is_reached: impl Fn(BlockId) -> bool) -> bool {
        let later = self.order[position + 1..].iter().copied().filter(|block| !self.is_exit[block.0 as usize]);
        let (mut pending, waiting): (Vec<BlockId>, Vec<BlockId>) = later.partition(|&block| is_reached(block));
        let mut waiting: FixedBitSet = waiting.iter().map(|block| block.0 as usize).collect();
        while let Some(block) = pending.pop() {
            for next in successors(body, block) {
                if next == self.order[position] {
                    return true;
                } else if waiting.contains(next.0 as usize) {
                    waiting.remove(next.0 as usize);
                    pending.push(next);
                }
            }
        }
        false
    }

    pub fn live(&self, block: BlockId) -> impl Iterator<Item = Reg> {
        self.live_in[block.0 as usize].ones().map(|index| Reg(index as u32))
    }

    pub fn home(&self, reg: Reg) -> Home {
        self.homes[reg.0 as usize]
    }

    /// For each register, the constant that it holds wherever it is live, if there is one.
    pub fn constants(&self, body: &Body) -> Vec<Option<Operand>> {
        let (mut constants, mut is_assigned) = (vec![None; body.regs.len()], self.live_in[0].clone());
        for inst in body.blocks.iter().flat_map(|block| &block.insts).map(|inst| &inst.item) {
            inst.for_each_def(|reg| {
                let is_only = !is_assigned.put(reg.0 as usize) && !body.reg(reg).is_place && !body.reg(reg).is_exposed;
                constants[reg.0 as usize] = match *inst {
                    Inst::Move { src: constant @ Operand::Const(_), .. } if is_only => Some(constant),
                    _ => None,
                };
            });
        }
        constants
    }

    /// The registers that are a block's parameters.
    pub fn carried(&self, block: BlockId) -> impl Iterator<Item = Reg> {
        self.live(block).filter(|&reg| self.home(reg) == Home::Varying)
    }
}

/// Given the blocks in reverse postorder.
fn assigned_in_loops(body: &Body, order: &[BlockId], heads: &FixedBitSet) -> FxHashMap<BlockId, FixedBitSet> {
    if heads.is_clear() {
        return FxHashMap::default();
    }
    let (mut ranks, mut predecessors) = (vec![0; body.blocks.len()], vec![Vec::new(); body.blocks.len()]);
    for (rank, &id) in order.iter().enumerate() {
        ranks[id.0 as usize] = rank;
        successors(body, id).for_each(|next| predecessors[next.0 as usize].push(id.0 as usize));
    }
    let assigned_in = |head: usize| {
        let (mut assigned, mut seen) =
            (FixedBitSet::with_capacity(body.regs.len()), FixedBitSet::with_capacity(ranks.len()));
        let mut pending: Vec<usize> =
            predecessors[head].iter().copied().filter(|&from| ranks[from] >= ranks[head]).collect();
        while let Some(block) = pending.pop() {
            if ranks[block] < ranks[head] {
                return None;
            } else if !seen.put(block) {
                body.blocks[block]
                    .insts
                    .iter()
                    .for_each(|inst| inst.item.for_each_def(|reg| assigned.insert(reg.0 as usize)));
                pending.extend(predecessors[block].iter().filter(|_| block != head));
            }
        }
        Some((BlockId(head as u32), assigned))
    };
    heads.ones().filter_map(assigned_in).collect()
}

/// For each block, the registers that may be read before they are next assigned.
fn liveness(body: &Body) -> Vec<FixedBitSet> {
    let empty = FixedBitSet::with_capacity(body.regs.len());
    let (mut live_in, mut assigned) = (vec![empty.clone(); body.blocks.len()], vec![empty.clone(); body.blocks.len()]);
    for ((block, live), assigned) in body.blocks.iter().zip(&mut live_in).zip(&mut assigned) {
        block.terminator.for_each_use(|reg| live.insert(reg.0 as usize));
        for inst in block.insts.iter().rev() {
            inst.item.for_each_def(|reg| {
                live.remove(reg.0 as usize);
                assigned.insert(reg.0 as usize);
            });
            inst.item.for_each_use(|reg| live.insert(reg.0 as usize));
        }
    }
    let mut backwards: Vec<BlockId> = body.block_ids().collect();
    backwards.sort_by_key(|&id| std::cmp::Reverse((body.block(id).il_offset, id)));
    let (mut changed, mut live) = (true, empty);
    while std::mem::take(&mut changed) {
        for &id in &backwards {
            let (index, block) = (id.0 as usize, body.block(id));
            live.clear();
            block.terminator.successors().iter().for_each(|next| live.union_with(&live_in[next.0 as usize]));
            live.difference_with(&assigned[index]);
            // An exception may come before any assignment.
            block.unwind.inspect(|pad| live.union_with(&live_in[pad.0 as usize]));
            changed |= !live.is_subset(&live_in[index]);
            live_in[index].union_with(&live);
        }
    }
    live_in
}

/// The registers that a byref may point into when control reaches a loop, or while it runs.
fn lent_before(body: &Body, target: BlockId, compiled: &[BlockId]) -> FixedBitSet {
    let mut predecessors = vec![Vec::new(); body.blocks.len()];
    body.block_ids().for_each(|id| successors(body, id).for_each(|next| predecessors[next.0 as usize].push(id.0)));
    let mut lent = FixedBitSet::with_capacity(body.regs.len());
    let earlier = reverse_postorder(body.blocks.len(), target.0, |block| predecessors[block as usize].iter().copied());
    for block in earlier.into_iter().map(BlockId).chain(compiled.iter().copied()) {
        for (index, inst) in body.block(block).insts.iter().enumerate() {
            if let Inst::AddressOf { place: Place::Local { reg, .. }, .. } = inst.item
                && !(lent[reg.0 as usize] || body.reg(reg).is_transient)
            {
                lent.set(reg.0 as usize, result_escapes(body, body.block(block), index, 0));
            }
        }
    }
    lent
}

fn homes(body: &Body, compiled: &[BlockId], live_at_entry: &FixedBitSet, loop_header: Option<BlockId>) -> Vec<Home> {
    let lent = loop_header.map(|header| lent_before(body, header, compiled));
    let mut definitions: Vec<u32> = (0..body.regs.len()).map(|index| live_at_entry[index].into()).collect();
    let mention =
        |block: &ilrun_ir::Block, set: &mut FixedBitSet| block.for_each_mention(|reg| set.insert(reg.0 as usize));
    let [mut mentioned, mut in_filter] = [(); 2].map(|()| FixedBitSet::with_capacity(body.regs.len()));
    body.blocks.iter().filter(|block| block.is_filter).for_each(|block| mention(block, &mut in_filter));
    for block in compiled.iter().map(|&id| body.block(id)) {
        mention(block, &mut mentioned);
        block.insts.iter().for_each(|inst| inst.item.for_each_def(|reg| definitions[reg.0 as usize] += 1));
    }
    let home = |(index, reg): (usize, &ilrun_ir::RegInfo)| match () {
        () if in_filter[index] || lent.as_ref().is_some_and(|lent| reg.is_pinned || lent[index]) => Home::Frame,
        () if !mentioned[index] => Home::Unused,
        () if reg.is_place || reg.is_pinned || matches!(reg.repr, Repr::Struct(_)) => Home::Slot,
        () if definitions[index] <= 1 => Home::Stable,
        () => Home::Varying,
    };
    body.regs.iter().enumerate().map(home).collect()
}
