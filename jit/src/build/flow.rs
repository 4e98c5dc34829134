//! What the builder must know of a method's IR before it starts: the order of blocks, which registers live in memory, and
//! which carry values from block to block.
//!
//! With liveness and the registers that each loop assigns known ahead, SSA can be built in one pass: a block's parameters
//! are settled when it is reached, even if back edges are still to come. Nothing here depends on the caller, so the
//! analysis of a method is kept for the next time that it is inlined.

use crate::cfg::{reverse_postorder, table};
use cranelift_entity::{EntityRef, EntitySet, PrimaryMap, SecondaryMap};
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
    /// A slot, which the optimiser may yet replace with values.
    Slot,
    /// Locals in the interpreter's layout, where a filter or an old byref can find it.
    Frame,
}

pub struct Flow {
    pub order: Vec<BlockId>,
    pub is_cycle_head: EntitySet<BlockId>,
    /// For each head of a cycle that has no other way in, the registers that the cycle assigns.
    pub assigned_in_loop: FxHashMap<BlockId, EntitySet<Reg>>,
    /// The blocks that more than one edge leads to.
    pub is_join: EntitySet<BlockId>,
    /// In code for one loop, the blocks at which it goes back to the interpreter.
    pub is_exit: EntitySet<BlockId>,
    pub live_in: SecondaryMap<BlockId, FixedBitSet>,
    pub homes: PrimaryMap<Reg, Home>,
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
        let mut is_exit = EntitySet::new();
        if let Some(header) = loop_header.map(|header| body.block(header)) {
            let range = header.loop_span();
            for (id, block) in &body.blocks {
                let stays = match block.terminator {
                    Terminator::Dispatch { .. } => true,
                    _ => range.contains(&block.il_offset) && !block.ends_method(),
                };
                is_exit.extend((!stays).then_some(id));
            }
        }
        let onward = |block| successors(body, block).rev().take(if is_exit.contains(block) { 0 } else { usize::MAX });
        let order = reverse_postorder(count, entry, onward);

        let [mut seen, mut is_cycle_head, mut is_entered, mut is_join] = [(); 4].map(|()| EntitySet::new());
        for &block in &order {
            seen.insert(block);
            is_cycle_head.extend(onward(block).filter(|&next| seen.contains(next)));
        }
        let targets = body.blocks.values().flat_map(|block| block.terminator.successors());
        is_join.extend(targets.filter(|&next| !is_entered.insert(next)));
        let live_in = liveness(body);
        let compiled: Vec<BlockId> = order.iter().copied().filter(|&block| !is_exit.contains(block)).collect();
        let blocks = || compiled.iter().map(|&id| body.block(id));
        Flow {
            homes: homes(body, &compiled, &live_in[entry], loop_header),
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
        let later = self.order[position + 1..].iter().copied().filter(|&block| !self.is_exit.contains(block));
        let (mut pending, waiting): (Vec<BlockId>, Vec<BlockId>) = later.partition(|&block| is_reached(block));
        let mut unvisited = EntitySet::new();
        unvisited.extend(waiting);
        while let Some(block) = pending.pop() {
            for next in successors(body, block) {
                if next == self.order[position] {
                    return true;
                } else if unvisited.remove(next) {
                    pending.push(next);
                }
            }
        }
        false
    }

    pub fn live(&self, block: BlockId) -> impl Iterator<Item = Reg> {
        self.live_in[block].ones().map(Reg::new)
    }

    pub fn is_live(&self, block: BlockId, reg: Reg) -> bool {
        self.live_in[block][reg.index()]
    }

    pub fn home(&self, reg: Reg) -> Home {
        self.homes[reg]
    }

    /// For each register, the constant that it holds wherever it is live, if there is one.
    pub fn constants(&self, body: &Body) -> SecondaryMap<Reg, Option<Operand>> {
        let (mut constants, mut is_assigned) = (table(body.regs.len(), None), self.live_in[BlockId(0)].clone());
        for inst in body.blocks.values().flat_map(|block| &block.insts).map(|inst| &inst.item) {
            inst.for_each_def(|reg| {
                let is_only = !is_assigned.put(reg.index()) && !body.reg(reg).is_place && !body.reg(reg).is_exposed;
                constants[reg] = match *inst {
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
fn assigned_in_loops(body: &Body, order: &[BlockId], heads: &EntitySet<BlockId>) -> FxHashMap<BlockId, EntitySet<Reg>> {
    if heads.is_empty() {
        return FxHashMap::default();
    }
    let (mut ranks, mut predecessors) = (table(body.blocks.len(), 0), table(body.blocks.len(), Vec::new()));
    for (rank, &id) in order.iter().enumerate() {
        ranks[id] = rank;
        successors(body, id).for_each(|next| predecessors[next].push(id));
    }
    let assigned_in = |head: BlockId| {
        let (mut assigned, mut seen) = (EntitySet::with_capacity(body.regs.len()), EntitySet::new());
        let mut pending: Vec<BlockId> =
            predecessors[head].iter().copied().filter(|&from| ranks[from] >= ranks[head]).collect();
        while let Some(block) = pending.pop() {
            if ranks[block] < ranks[head] {
                return None;
            } else if seen.insert(block) {
                body.block(block).insts.iter().for_each(|inst| inst.item.for_each_def(|reg| _ = assigned.insert(reg)));
                pending.extend(predecessors[block].iter().filter(|_| block != head));
            }
        }
        Some((head, assigned))
    };
    heads.iter().filter_map(assigned_in).collect()
}

/// For each block, the registers that may be read before they are next assigned.
fn liveness(body: &Body) -> SecondaryMap<BlockId, FixedBitSet> {
    let empty = FixedBitSet::with_capacity(body.regs.len());
    let (mut live_in, mut assigned) =
        (table(body.blocks.len(), empty.clone()), table(body.blocks.len(), empty.clone()));
    for (id, block) in &body.blocks {
        let (live, assigned) = (&mut live_in[id], &mut assigned[id]);
        block.terminator.for_each_use(|reg| live.insert(reg.index()));
        for inst in block.insts.iter().rev() {
            inst.item.for_each_def(|reg| {
                live.remove(reg.index());
                assigned.insert(reg.index());
            });
            inst.item.for_each_use(|reg| live.insert(reg.index()));
        }
    }
    let mut backwards: Vec<BlockId> = body.block_ids().collect();
    backwards.sort_by_key(|&id| std::cmp::Reverse((body.block(id).il_offset, id)));
    let (mut changed, mut live) = (true, empty);
    while std::mem::take(&mut changed) {
        for &id in &backwards {
            let block = body.block(id);
            live.clear();
            block.terminator.successors().iter().for_each(|&next| live.union_with(&live_in[next]));
            live.difference_with(&assigned[id]);
            // An exception may come before any assignment.
            block.unwind.inspect(|&pad| live.union_with(&live_in[pad]));
            changed |= !live.is_subset(&live_in[id]);
            live_in[id].union_with(&live);
        }
    }
    live_in
}

/// The registers that a byref may point into when control reaches a loop, or while it runs.
fn lent_before(body: &Body, target: BlockId, compiled: &[BlockId]) -> EntitySet<Reg> {
    let mut predecessors = table(body.blocks.len(), Vec::new());
    body.block_ids().for_each(|id| successors(body, id).for_each(|next| predecessors[next].push(id)));
    let mut lent = EntitySet::new();
    let earlier = reverse_postorder(body.blocks.len(), target, |block| predecessors[block].iter().copied());
    for block in earlier.iter().chain(compiled).map(|&id| body.block(id)) {
        for (index, inst) in block.insts.iter().enumerate() {
            if let Inst::AddressOf { place: Place::Local { reg, .. }, .. } = inst.item
                && !(lent.contains(reg) || body.reg(reg).is_transient)
                && result_escapes(body, block, index, 0)
            {
                lent.insert(reg);
            }
        }
    }
    lent
}

fn homes(
    body: &Body,
    compiled: &[BlockId],
    live_at_entry: &FixedBitSet,
    loop_header: Option<BlockId>,
) -> PrimaryMap<Reg, Home> {
    let lent = loop_header.map(|header| lent_before(body, header, compiled));
    let mut definitions: PrimaryMap<Reg, u32> = body.regs.keys().map(|reg| live_at_entry[reg.index()].into()).collect();
    let mention = |block: &ilrun_ir::Block, set: &mut EntitySet<Reg>| block.for_each_mention(|reg| _ = set.insert(reg));
    let (mut mentioned, mut in_filter) = (EntitySet::with_capacity(body.regs.len()), EntitySet::new());
    body.blocks.values().filter(|block| block.is_filter).for_each(|block| mention(block, &mut in_filter));
    for block in compiled.iter().map(|&id| body.block(id)) {
        mention(block, &mut mentioned);
        block.insts.iter().for_each(|inst| inst.item.for_each_def(|reg| definitions[reg] += 1));
    }
    let home = |(reg, info): (Reg, &ilrun_ir::RegInfo)| match () {
        () if in_filter.contains(reg) || lent.as_ref().is_some_and(|lent| info.is_pinned || lent.contains(reg)) => {
            Home::Frame
        }
        () if !mentioned.contains(reg) => Home::Unused,
        () if info.is_place || info.is_pinned || matches!(info.repr, Repr::Struct(_)) => Home::Slot,
        () if definitions[reg] <= 1 => Home::Stable,
        () => Home::Varying,
    };
    body.regs.iter().map(home).collect()
}
