//! Global value numbering: removes each node whose value, or check, or load is already there.
//!
//! One walk in reverse postorder meets every definition before its uses. Each node is simplified, and then looked up by
//! its operation and arguments. If an equal node lies in a dominating block, that one stands for it. Conditions are handed
//! to `facts` on the way, which decides later checks and branches. A block that no edge reaches any more is skipped.
//!
//! Memory is followed as a short list of locations with the values that they hold. A store replaces the entries that it may
//! alias, and a call empties the list. A join keeps what all its edges agree on, and a loop's header only what nothing in
//! the loop may store to. A handler starts with nothing, since the node that threw may have done anything first.

use super::alias::{Location, stores_in};
use super::cleanup::known_edge;
use super::facts::{Facts, entry_condition};
use super::simplify::{keeps, simplify};
use crate::cfg::{Cfg, Dominators, Loop, table};
use crate::graph::{Access, BlockRef, ENTRY, Exit, Graph, Node, Op, Region, Terminator, Value, Values};
use cranelift_entity::SecondaryMap;
use ilrun_ir::{BinaryOp, Num, UnaryOp};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// How many loaded and stored values are remembered at a time.
const MEMORY_SIZE: usize = 32;

/// What memory is known to hold.
type Memory = Vec<(Location, Value)>;
type Occurrences = SmallVec<[(Value, BlockRef); 1]>;

struct Numberer<'a> {
    graph: &'a mut Graph,
    cfg: &'a Cfg,
    dominators: &'a Dominators,
    facts: Facts<'a>,
    computed: FxHashMap<(Op, Values), Occurrences>,
    /// At the end of each block that has been visited.
    memories: SecondaryMap<BlockRef, Option<Memory>>,
    lost_edges: bool,
}

pub fn run(graph: &mut Graph, cfg: &mut Cfg) -> bool {
    let dominators = Dominators::new(cfg);
    let (facts, memories) = (Facts::new(cfg, &dominators), table(graph.blocks.len(), None));
    let computed = FxHashMap::default();
    let mut numberer = Numberer { graph, cfg, dominators: &dominators, facts, computed, memories, lost_edges: false };
    cfg.order.iter().for_each(|&block| numberer.visit(block));
    if numberer.lost_edges {
        *cfg = Cfg::new(graph);
    }
    true
}

impl Numberer<'_> {
    /// What all paths into a block agree on, or `None` if none is left.
    fn memory_at_entry(&self, block: BlockRef) -> Option<Memory> {
        let mut memory = (block == ENTRY).then(Memory::new);
        for &(from, _) in self.cfg.incoming(block) {
            let end = &self.graph[from].end;
            let Some(incoming) = self.memories[from].as_ref().filter(|_| end.edges.iter().any(|edge| edge.to == block))
            else {
                continue;
            };
            let is_unwinding = end.handler().is_some_and(|handler| handler.to == block);
            memory.get_or_insert_with(|| incoming.clone()).retain(|known| !is_unwinding && incoming.contains(known));
        }
        if self.cfg.is_cycle_head(block) {
            let cycle = Loop::at(self.cfg, self.dominators, block);
            // A cycle with several ways in may be alive though this way is not.
            let memory = if cycle.is_some() { memory.as_mut()? } else { memory.get_or_insert_default() };
            let stores = cycle.and_then(|cycle| stores_in(self.graph, &cycle));
            memory.retain(|(known, _)| {
                stores.as_ref().is_some_and(|stores| !stores.iter().any(|store| store.may_alias(*known, self.graph)))
            });
        }
        memory
    }

    fn visit(&mut self, block: BlockRef) {
        let Some(mut memory) = self.memory_at_entry(block) else { return };
        if let Some(condition) = entry_condition(self.graph, self.cfg, block) {
            self.facts.learn(self.graph, block, condition);
        }
        let mut kept = Vec::with_capacity(self.graph[block].nodes.len());
        for index in 0..self.graph[block].nodes.len() {
            let value = self.graph[block].nodes[index];
            match self.equivalent(block, value, &mut memory) {
                Some(existing) => self.graph.replace(value, existing),
                None => kept.push(value),
            }
        }
        self.graph[block].nodes = kept;
        if let [(from, 0)] = *self.cfg.incoming(block) {
            self.lost_edges |= self.graph.drop_idle_try(from);
        }
        self.memories[block] = Some(memory);

        self.graph.resolve_end(block);
        let mut end = std::mem::take(&mut self.graph[block].end);
        let taken = known_edge(self.graph, &mut end).or_else(|| {
            let Exit::Branch(cond, num) = end.exit else { return None };
            self.facts.decide(self.graph, block, cond, num, end.args[0], end.args[1]).map(|holds| usize::from(!holds))
        });
        self.lost_edges |= taken.is_some() && end.exit != Exit::Jump;
        self.graph[block].end =
            if let Some(taken) = taken { Terminator::jump(end.edges.swap_remove(taken)) } else { end };
    }

    /// A value that makes this node needless. If there is none, the node is recorded.
    fn equivalent(&mut self, block: BlockRef, value: Value, memory: &mut Memory) -> Option<Value> {
        self.graph.resolve_args(value);
        let mut node = self.graph[value].clone();
        if let Some(simpler) = self.apply_facts(block, &mut node).or_else(|| simplify(self.graph, &mut node)) {
            return Some(simpler);
        }
        let op = node.op;
        if op.is_repeatable() {
            let occurrences = self.computed.entry((op, node.args.clone())).or_default();
            if let Some(&(earlier, _)) =
                occurrences.iter().rev().take(16).find(|(_, above)| self.dominators.dominates(*above, block))
            {
                return Some(self.facts.constant(self.graph, earlier, block).unwrap_or(earlier));
            }
            occurrences.push((value, block));
        }
        if let Op::Check(cond, num @ (Num::I32 | Num::I64), _) = op {
            self.facts.learn(self.graph, block, (cond.negated(num), node.args[0], node.args[1]));
        }
        self.graph[value] = node;
        if op.clobbers_memory() {
            memory.clear();
        }
        self.through_memory(value, memory)
    }

    fn apply_facts(&mut self, block: BlockRef, node: &mut Node) -> Option<Value> {
        let (graph, facts) = (&mut *self.graph, &self.facts);
        let is_natural = |graph: &Graph, index: usize| facts.range(graph, block, node.args[index], 0).0 >= 0;
        match node.op {
            Op::Exactly(_) => return Some(node.args[0]),
            Op::Check(cond, num, _) => {
                return (facts.decide(graph, block, cond, num, node.args[0], node.args[1]) == Some(false))
                    .then_some(node.args[0]);
            }
            Op::Compare(cond, num) => {
                return facts
                    .decide(graph, block, cond, num, node.args[0], node.args[1])
                    .map(|holds| graph.int(Num::I32, holds.into()));
            }
            Op::Unary(op @ (UnaryOp::ToI8 | UnaryOp::ToU8 | UnaryOp::ToI16 | UnaryOp::ToU16), _) => {
                return keeps(op, facts.range(graph, block, node.args[0], 0)).then_some(node.args[0]);
            }
            Op::Binary(BinaryOp::Div, Num::I32) if is_natural(graph, 0) && is_natural(graph, 1) => {
                node.op = Op::Binary(BinaryOp::DivU, Num::I32)
            }
            Op::Binary(BinaryOp::Rem, Num::I32) if is_natural(graph, 0) && is_natural(graph, 1) => {
                node.op = Op::Binary(BinaryOp::RemU, Num::I32)
            }
            Op::Target(_) | Op::TypeObject | Op::CheckBox(_) => {
                node.args[1] = facts.constant(graph, node.args[1], block).unwrap_or(node.args[1])
            }
            _ => {}
        }
        None
    }

    /// Finds the value of a load in what memory is known to hold, and keeps that knowledge up to date.
    fn through_memory(&mut self, value: Value, memory: &mut Memory) -> Option<Value> {
        let location = Location::of(self.graph, value)?;
        let key = |location: Location| (location.base, Access { region: Region::Unknown, ..location.access });
        let mut held = value;
        if let Op::Store(access, _) = self.graph[value].op {
            memory.retain(|(known, _)| !known.may_alias(location, self.graph));
            held = self.graph[value].args[1];
            // The store cuts a small integer down, so only one that already fits can be passed on.
            if let Some(op) = UnaryOp::narrowing(access.scalar) {
                held = simplify(self.graph, &mut Node::new(Op::Unary(op, Num::I32), Num::I32, &[held]))?;
            }
        } else if let Some(&(_, known)) = memory.iter().find(|(known, _)| key(*known) == key(location)) {
            return Some(self.graph.resolve(known));
        }
        if memory.len() == MEMORY_SIZE {
            memory.remove(0);
        }
        memory.push((location, held));
        None
    }
}
