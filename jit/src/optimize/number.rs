//! Global value numbering: one walk in dominator order that simplifies each node, and removes those whose
//! value, or whose check, or whose load, is already there.

use super::alias::{Location, stores_in};
use super::cleanup::known_edge;
use super::facts::{Facts, entry_condition};
use super::simplify::simplify;
use crate::cfg::{Cfg, Dominators, Loop};
use crate::graph::{Access, BlockRef, Exit, Graph, Node, Op, Region, Terminator, Value, Values};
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
    memories: Vec<Option<Memory>>,
}

pub fn run(graph: &mut Graph) {
    let cfg = Cfg::new(graph);
    let dominators = Dominators::new(&cfg);
    let (facts, memories) = (Facts::new(&cfg, &dominators), vec![None; graph.blocks.len()]);
    let mut numberer =
        Numberer { graph, cfg: &cfg, dominators: &dominators, facts, computed: FxHashMap::default(), memories };
    cfg.order.iter().for_each(|&block| numberer.visit(block));

    // A handler need not be ready for a node that has gone.
    for &block in &cfg.order {
        let end = &graph[block].end;
        if end.exit == Exit::Try
            && !graph[end.edges[0].to].nodes.first().is_some_and(|&first| graph[first].op.may_throw())
        {
            graph[block].end = Terminator::jump(end.edges[0].clone());
        }
    }
}

impl Numberer<'_> {
    /// What all paths into a block agree on, or `None` if none is left.
    fn memory_at_entry(&self, block: BlockRef) -> Option<Memory> {
        let mut memory = (block.0 == 0).then(Memory::new);
        for &(from, _) in self.cfg.incoming(block) {
            let end = &self.graph[from].end;
            let Some(incoming) =
                self.memories[from.0 as usize].as_ref().filter(|_| end.edges.iter().any(|edge| edge.to == block))
            else {
                continue;
            };
            let is_unwinding = end.exit == Exit::Try && end.edges[1].to == block;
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
        // If the node that a `Try` guards has gone, the next must not pass for it.
        if let [(from, 0)] = *self.cfg.incoming(block)
            && self.graph[from].end.exit == Exit::Try
            && kept.first() != self.graph[block].nodes.first()
        {
            self.graph[from].end = Terminator::jump(self.graph[from].end.edges[0].clone());
        }
        self.graph[block].nodes = kept;
        self.memories[block.0 as usize] = Some(memory);

        self.graph.resolve_end(block);
        let mut end = std::mem::take(&mut self.graph[block].end);
        let taken = known_edge(self.graph, &mut end).or_else(|| {
            let Exit::Branch(cond, num) = end.exit else { return None };
            self.facts.decide(self.graph, block, cond, num, end.args[0], end.args[1]).map(|holds| usize::from(!holds))
        });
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
