//! Finds which values are live at each *safepoint*, where a function may call out and the collector look at its frame.
//!
//! A *position* counts parameters, nodes and the ends of blocks in reverse postorder.

use crate::cfg::{Cfg, table};
use crate::graph::{BlockRef, ENTRY, Edge, Graph, Op, Region, Value, Values};
use cranelift_entity::{EntitySet, SecondaryMap};
use ilrun_vm::Helper;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::{Index, Range};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Safepoint {
    Poll(BlockRef),
    Node(Value),
}

/// How a node comes to be waited on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wait {
    /// Only by throwing, after which nothing matters but what its handler needs.
    Throws,
    Seldom,
    Always,
}

fn wait_of(op: Op) -> Option<Wait> {
    use Helper::*;
    Some(match op {
        Op::Check(..) | Op::Helper(Throw | Rethrow | Resume | Raise | CopyBytes | CopyReferences | FillBytes) => {
            Wait::Throws
        }
        Op::Binary(..) if op.may_throw() => Wait::Throws,
        Op::Helper(NewString | ThreadStatics) => Wait::Seldom,
        Op::Call(_) | Op::Helper(_) => Wait::Always,
        _ if op.may_throw() => Wait::Seldom,
        _ => return None,
    })
}

/// The edge that the first node of a block takes if it throws.
pub fn handler_of<'a>(graph: &'a Graph, cfg: &Cfg, block: BlockRef) -> Option<&'a Edge> {
    let &(from, edge) = cfg.incoming(block).first()?;
    graph[from].end.handler().filter(|_| edge == 0)
}

/// How many of a block's nodes come before its poll. The entry polls only once it has emptied the thread's buffer of
/// arguments, which a collection does not see.
pub fn nodes_before_poll(graph: &Graph, block: BlockRef) -> usize {
    let calls_out = |op: Op| {
        op.may_throw() || op.clobbers_memory() || matches!(op, Op::Store(access, _) if access.region == Region::Thread)
    };
    graph[block].nodes.iter().take_while(|&&node| block == ENTRY && !calls_out(graph[node].op)).count()
}

/// Gives each value a word, which others have before and after these positions. Also gives the number of words.
pub fn assign_words(mut values: Vec<(Value, Range<u32>)>) -> (FxHashMap<Value, u32>, u32) {
    values.sort_unstable_by_key(|(_, life)| life.start);
    let (mut words, mut taken) = (FxHashMap::default(), BinaryHeap::<Reverse<(u32, u32)>>::new());
    for (value, life) in values {
        let is_free = taken.peek().is_some_and(|&Reverse((end, _))| end < life.start);
        let word = is_free.then(|| taken.pop()).flatten().map_or(taken.len() as u32, |Reverse((_, word))| word);
        taken.push(Reverse((life.end, word)));
        words.insert(value, word);
    }
    (words, taken.len() as u32)
}

#[derive(Clone, Copy)]
pub struct Life {
    pub block: BlockRef,
    pub start: u32,
    /// The end of the last block that it outlives, and of the last that has it at all.
    pub end: u32,
    pub end_of_uses: u32,
}

pub struct Lives<'a> {
    graph: &'a Graph,
    cfg: &'a Cfg,
    tracked: EntitySet<Value>,
    lives: SecondaryMap<Value, Life>,
    /// For each block, the position of its end, and the values from other blocks that are live at its start.
    ends: SecondaryMap<BlockRef, u32>,
    on_entry: SecondaryMap<BlockRef, Vec<Value>>,
}

impl Index<Value> for Lives<'_> {
    type Output = Life;

    fn index(&self, value: Value) -> &Life {
        &self.lives[value]
    }
}

impl<'a> Lives<'a> {
    pub fn new(graph: &'a Graph, cfg: &'a Cfg, tracked: EntitySet<Value>) -> Lives<'a> {
        let lives = table(graph.nodes.len(), Life { block: ENTRY, start: 0, end: 0, end_of_uses: 0 });
        let (ends, on_entry) = (table(graph.blocks.len(), 0), table(graph.blocks.len(), Vec::new()));
        let mut all = Lives { graph, cfg, tracked, lives, ends, on_entry };
        all.follow_uses();
        all
    }

    pub fn position(&self, safepoint: Safepoint) -> u32 {
        match safepoint {
            Safepoint::Node(node) => self[node].start,
            Safepoint::Poll(block) => self.ends[block],
        }
    }

    fn follow_uses(&mut self) {
        let (graph, mut position, mut uses) = (self.graph, 0, Vec::new());
        for &id in &self.cfg.order {
            let end_of_block = position + graph.values_of(id).count() as u32;
            for value in graph.values_of(id) {
                self.lives[value] = Life { block: id, start: position, end: 0, end_of_uses: end_of_block };
                position += 1;
            }
            self.ends[id] = end_of_block;
            position += 1;
            let of_nodes = graph[id].nodes.iter().flat_map(|&node| graph[node].args.iter().copied());
            let of_handler = handler_of(graph, self.cfg, id).into_iter().flat_map(|edge| edge.args.iter().copied());
            let used = of_nodes.chain(graph[id].end.uses()).chain(of_handler);
            uses.extend(used.filter(|&value| self.tracked.contains(value)).map(|value| (value, id)));
        }
        uses.retain(|&(value, block)| self.lives[value].block != block);
        uses.sort_unstable_by_key(|&(value, _)| value);
        let mut pending = Vec::new();
        for (value, block) in uses {
            let life = &mut self.lives[value];
            life.end_of_uses = life.end_of_uses.max(self.ends[block]);
            pending.push(block);
            while let Some(block) = pending.pop() {
                let on_entry = &mut self.on_entry[block];
                if block == life.block || on_entry.last() == Some(&value) {
                    continue;
                }
                on_entry.push(value);
                for &(from, _) in self.cfg.incoming(block) {
                    life.end = life.end.max(self.ends[from]);
                    pending.push(from);
                }
            }
            life.end_of_uses = life.end_of_uses.max(life.end);
        }
    }

    /// Visits each safepoint with its block, and the values that are live across it.
    pub fn for_each_safepoint(&self, mut visit: impl FnMut(Safepoint, Wait, BlockRef, &[Value])) {
        let graph = self.graph;
        let mut live = LiveSet { values: Vec::new(), places: table(graph.nodes.len(), 0), tracked: &self.tracked };
        for &id in &self.cfg.order {
            let (block, polls) = (&graph[id], graph.polls.contains(id));
            if !polls && !block.nodes.iter().any(|&node| wait_of(graph[node].op).is_some()) {
                continue;
            }
            let needed_by =
                |edge: &Edge| -> Values { self.on_entry[edge.to].iter().chain(&edge.args).copied().collect() };
            live.values.clear();
            block.end.edges.iter().for_each(|edge| live.extend(&self.on_entry[edge.to]));
            block.end.uses().for_each(|value| live.extend(&[value]));
            let before_poll = polls.then(|| nodes_before_poll(graph, id));
            for index in (0..=block.nodes.len()).rev() {
                if let Some(&node) = block.nodes.get(index) {
                    live.remove(node);
                    let handler = handler_of(graph, self.cfg, id).filter(|_| index == 0);
                    let mut in_handler = handler.map(needed_by).unwrap_or_default();
                    live.extend(&in_handler);
                    match wait_of(graph[node].op) {
                        Some(Wait::Throws) => {
                            in_handler.retain(|value| self.tracked.contains(*value));
                            visit(Safepoint::Node(node), Wait::Throws, id, &in_handler);
                        }
                        Some(wait) => visit(Safepoint::Node(node), wait, id, &live.values),
                        None => {}
                    }
                    live.extend(&graph[node].args);
                }
                if before_poll == Some(index) {
                    visit(Safepoint::Poll(id), Wait::Seldom, id, &live.values);
                }
            }
        }
    }
}

/// A set of values that is quick to change, to list and to empty.
struct LiveSet<'a> {
    values: Vec<Value>,
    /// For each value in the set, where it is listed. For others, anything.
    places: SecondaryMap<Value, u32>,
    tracked: &'a EntitySet<Value>,
}

impl LiveSet<'_> {
    fn contains(&self, value: Value) -> bool {
        self.values.get(self.places[value] as usize) == Some(&value)
    }

    fn extend(&mut self, values: &[Value]) {
        for &value in values {
            if self.tracked.contains(value) && !self.contains(value) {
                self.places[value] = self.values.len() as u32;
                self.values.push(value);
            }
        }
    }

    fn remove(&mut self, value: Value) {
        if self.contains(value) {
            let place = self.places[value];
            self.values.swap_remove(place as usize);
            self.values.get(place as usize).inspect(|&&moved| self.places[moved] = place);
        }
    }
}
