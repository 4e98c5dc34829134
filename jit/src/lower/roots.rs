//! Plans where a compiled frame keeps the pointers that a collection must see.
//!
//! Cranelift does not tell where its register allocator has put a value, and its registers and spill slots are full of
//! dead ones. So each value that may be a pointer, and is live across a *safepoint*, is copied to a word of the frame,
//! and the safepoint's map names the words that are live there. Objects never move, so nothing is read back.
//!
//! A value is copied once, where it is defined, if that runs no more often than its safepoints do. Otherwise it is
//! copied at each of them, which for a poll or the slow path of an allocation costs the fast path nothing.
//!
//! The plan takes two walks over the safepoints. The first weighs those costs and finds each value's live range, so that
//! values whose ranges are apart can have the same word. The second makes the maps.

use super::layout::Layout;
use crate::cfg::{Cfg, table};
use crate::graph::{BlockRef, ENTRY, Edge, Graph, Op, Region, StackSlot, Value, Values};
use cranelift_entity::{EntitySet, SecondaryMap};
use ilrun_ir::{BinaryOp, Num};
use ilrun_vm::{AreaSet, Helper};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// What a copy at a safepoint that is seldom reached costs in code, as a share of a copy that is made.
const COST_OF_CODE: f32 = 0.15;

/// Where the collector may look at a frame.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Safepoint {
    Poll(BlockRef),
    Node(Value),
}

#[derive(Default)]
pub struct Map {
    /// The values to copy there, to the words from [`Roots::first_shared_word`] on.
    pub copied: Values,
    pub live: AreaSet,
}

/// The areas of a frame are these words, then the transient slots.
#[derive(Default)]
pub struct Roots {
    pub word_count: u32,
    /// The words from this one on hold what each safepoint copies for itself.
    pub first_shared_word: u32,
    /// The word of each value that is copied where it is defined.
    pub words: FxHashMap<Value, u32>,
    pub transient_slots: Vec<StackSlot>,
    pub maps: FxHashMap<Safepoint, Map>,
}

/// How a node comes to be waited on.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Wait {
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

/// The values that may be pointers. The graph does not tell those from integers of their size, but a pointer comes only
/// from memory, from a call, or from arithmetic on another.
fn possible_pointers(graph: &Graph, cfg: &Cfg) -> EntitySet<Value> {
    use BinaryOp::*;
    let (mut pointers, mut changed) = (EntitySet::with_capacity(graph.nodes.len()), true);
    while std::mem::take(&mut changed) {
        for &id in &cfg.order {
            for (index, value) in graph.values_of(id).enumerate() {
                let is_pointer = |&value: &Value| pointers.contains(value);
                let brings = |&(from, edge): &(BlockRef, usize)| is_pointer(&graph[from].end.edges[edge].args[index]);
                let may_be = graph[value].num == Num::I64
                    && match graph[value].op {
                        Op::Param(_) => id == ENTRY || cfg.incoming(id).iter().any(brings),
                        Op::Binary(op, _) if !matches!(op, Add | Sub | And | Or) && !op.checks_overflow() => false,
                        Op::Binary(..) | Op::Select(..) | Op::Interior(..) | Op::Scaled(_) => {
                            graph[value].args.iter().any(is_pointer)
                        }
                        Op::Load(access) => access.region != Region::Immutable,
                        Op::Call(_) | Op::Target(_) | Op::Unary(..) | Op::Vector(..) => false,
                        _ => true,
                    };
                changed |= may_be && pointers.insert(value);
            }
        }
    }
    pointers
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

/// What is known of a value that may be a pointer.
#[derive(Clone, Copy)]
struct Life {
    block: BlockRef,
    /// The first and the last position at which it is live, counting nodes in reverse postorder.
    start: u32,
    end: u32,
    cost_at_safepoints: f32,
    is_copied_at_start: bool,
}

impl Life {
    fn starting(block: BlockRef, start: u32) -> Life {
        Life { block, start, end: 0, cost_at_safepoints: 0.0, is_copied_at_start: false }
    }
}

struct Planner<'a> {
    graph: &'a Graph,
    cfg: &'a Cfg,
    pointers: EntitySet<Value>,
    lives: SecondaryMap<Value, Life>,
    /// For each block, the position of its end, and the pointers from other blocks that are live at its start.
    ends: SecondaryMap<BlockRef, u32>,
    on_entry: SecondaryMap<BlockRef, Vec<Value>>,
}

pub fn plan(graph: &Graph, cfg: &Cfg, layout: &Layout) -> Roots {
    let mut planner = Planner::new(graph, cfg);
    planner.choose_copies(layout);
    planner.make_maps()
}

/// For a listing: the pointers that each safepoint keeps alive.
pub fn roots_at_safepoints(graph: &Graph, cfg: &Cfg) -> FxHashMap<Safepoint, Values> {
    let mut roots = FxHashMap::default();
    Planner::new(graph, cfg).for_each_safepoint(|safepoint, _, _, live| _ = roots.insert(safepoint, live.into()));
    roots
}

impl<'a> Planner<'a> {
    fn new(graph: &'a Graph, cfg: &'a Cfg) -> Planner<'a> {
        let (lives, count) = (table(graph.nodes.len(), Life::starting(ENTRY, 0)), graph.blocks.len());
        let (pointers, ends, on_entry) = (possible_pointers(graph, cfg), table(count, 0), table(count, Vec::new()));
        let mut planner = Planner { graph, cfg, pointers, lives, ends, on_entry };
        planner.follow_uses();
        planner
    }

    fn follow_uses(&mut self) {
        let (graph, mut position, mut uses) = (self.graph, 0, Vec::new());
        for &id in &self.cfg.order {
            for value in graph.values_of(id) {
                self.lives[value] = Life::starting(id, position);
                position += 1;
            }
            self.ends[id] = position;
            position += 1;
            let of_nodes = graph[id].nodes.iter().flat_map(|&node| graph[node].args.iter().copied());
            let of_handler = handler_of(graph, self.cfg, id).into_iter().flat_map(|edge| edge.args.iter().copied());
            let used = of_nodes.chain(graph[id].end.uses()).chain(of_handler);
            uses.extend(used.filter(|&value| self.pointers.contains(value)).map(|value| (value, id)));
        }
        uses.retain(|&(value, block)| self.lives[value].block != block);
        uses.sort_unstable_by_key(|&(value, _)| value);
        let mut pending = Vec::new();
        for (value, block) in uses {
            let life = &mut self.lives[value];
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
        }
    }

    /// Visits each safepoint with its block, and the pointers that are live across it.
    fn for_each_safepoint(&self, mut visit: impl FnMut(Safepoint, Wait, BlockRef, &[Value])) {
        let graph = self.graph;
        let mut live = LiveSet { values: Vec::new(), places: table(graph.nodes.len(), 0), pointers: &self.pointers };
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
                            in_handler.retain(|value| self.pointers.contains(*value));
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

    fn choose_copies(&mut self, layout: &Layout) {
        let (graph, mut lives) = (self.graph, std::mem::replace(&mut self.lives, table(0, Life::starting(ENTRY, 0))));
        self.for_each_safepoint(|safepoint, wait, block, live| {
            let position = match safepoint {
                Safepoint::Node(node) => lives[node].start,
                Safepoint::Poll(_) => self.ends[block],
            };
            for &value in live {
                let life = &mut lives[value];
                let (home, weight) = (life.block, if wait == Wait::Always { graph[block].weight } else { 0.0 });
                life.end = life.end.max(position);
                life.cost_at_safepoints += weight.max(COST_OF_CODE * graph[home].weight);
                // A use within a loop, however cold, makes the register allocator favour the value there.
                life.is_copied_at_start |=
                    life.cost_at_safepoints >= 0.99 * graph[home].weight || layout.depth(block) > layout.depth(home);
            }
        });
        self.lives = lives;
    }

    /// Gives each value that is copied where it is defined a word, which others have before and after its life.
    fn assign_words(&self) -> (FxHashMap<Value, u32>, u32) {
        let mut chosen: Vec<_> = self.lives.iter().filter(|(_, life)| life.is_copied_at_start).collect();
        chosen.sort_unstable_by_key(|(_, life)| life.start);
        let (mut words, mut taken) = (FxHashMap::default(), BinaryHeap::<Reverse<(u32, u32)>>::new());
        for (value, life) in chosen {
            let is_free = taken.peek().is_some_and(|&Reverse((end, _))| end < life.start);
            let word = is_free.then(|| taken.pop()).flatten().map_or(taken.len() as u32, |Reverse((_, word))| word);
            taken.push(Reverse((life.end, word)));
            words.insert(value, word);
        }
        (words, taken.len() as u32)
    }

    fn make_maps(&self) -> Roots {
        let (words, first_shared_word) = self.assign_words();
        let mut roots = Roots { word_count: first_shared_word, first_shared_word, words, ..Roots::default() };
        let mut given = Vec::new();
        self.for_each_safepoint(|safepoint, _, _, live| {
            given.extend(transient_slots(self.graph, safepoint).into_iter().map(|slot| (safepoint, slot)));
            let copied: Values = live.iter().copied().filter(|&value| !self.lives[value].is_copied_at_start).collect();
            let shared = first_shared_word..first_shared_word + copied.len() as u32;
            roots.word_count = roots.word_count.max(shared.end);
            let own = live.iter().filter_map(|value| roots.words.get(value).copied());
            if !live.is_empty() {
                roots
                    .maps
                    .insert(safepoint, Map { copied, live: own.chain(shared).map(|word| word as usize).collect() });
            }
        });
        for (safepoint, slot) in given {
            roots
                .maps
                .entry(safepoint)
                .or_default()
                .live
                .insert(roots.word_count as usize + roots.transient_slots.len());
            roots.transient_slots.push(slot);
        }
        roots
    }
}

/// Those that a call is given.
fn transient_slots(graph: &Graph, safepoint: Safepoint) -> SmallVec<[StackSlot; 2]> {
    let Safepoint::Node(node) = safepoint else { return SmallVec::new() };
    let slot = |&arg: &Value| if let Op::Slot(slot) = graph[arg].op { Some(slot) } else { None };
    graph[node].args.iter().filter_map(slot).filter(|&slot| graph.slots[slot].is_transient).collect()
}

/// The slots that are always scanned, each with its address.
pub fn lasting_slots(graph: &Graph, cfg: &Cfg) -> Vec<(Value, StackSlot)> {
    let mut seen = EntitySet::with_capacity(graph.slots.len());
    let nodes = cfg.order.iter().flat_map(|&block| &graph[block].nodes);
    let lasting = |&value: &Value| match graph[value].op {
        Op::Slot(slot) if !graph.slots[slot].is_transient && seen.insert(slot) => Some((value, slot)),
        _ => None,
    };
    nodes.flat_map(|&node| &graph[node].args).filter_map(lasting).collect()
}

/// A set of pointers that is quick to change, to list and to empty.
struct LiveSet<'a> {
    values: Vec<Value>,
    /// For each value in the set, where it is listed. For others, anything.
    places: SecondaryMap<Value, u32>,
    pointers: &'a EntitySet<Value>,
}

impl LiveSet<'_> {
    fn contains(&self, value: Value) -> bool {
        self.values.get(self.places[value] as usize) == Some(&value)
    }

    fn extend(&mut self, values: &[Value]) {
        for &value in values {
            if self.pointers.contains(value) && !self.contains(value) {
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
