//! Plans where a compiled frame keeps the pointers that a collection must see.
//!
//! Cranelift does not tell where its register allocator has put a value, and its registers and spill slots are full of
//! dead ones. So each value that may be a pointer, and is live across a *safepoint*, is copied to a word of the frame,
//! and the safepoint's map names the words that are live there. Objects never move, so nothing is read back.
//!
//! A value is copied once, where it is defined, if that runs no more often than its safepoints do. Otherwise it is
//! copied at each of them, which for a poll or the slow path of an allocation costs the fast path nothing.

use super::layout::Layout;
use crate::cfg::Cfg;
use crate::graph::{BlockRef, Edge, Exit, Graph, Op, Region, Value, Values};
use fixedbitset::FixedBitSet;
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
    /// The values to copy there, to the first words.
    pub copied: Values,
    pub live: AreaSet,
}

/// The areas of a frame are these words, then the transient slots.
#[derive(Default)]
pub struct Roots {
    pub word_count: u32,
    /// The word of each value that is copied where it is defined.
    pub words: FxHashMap<Value, u32>,
    pub transient_slots: Vec<u32>,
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
fn possible_pointers(graph: &Graph, cfg: &Cfg) -> FixedBitSet {
    use BinaryOp::*;
    let (mut pointers, mut count) = (FixedBitSet::with_capacity(graph.nodes.len()), usize::MAX);
    while count != pointers.count_ones(..) {
        count = pointers.count_ones(..);
        for &id in &cfg.order {
            for (index, &value) in graph[id].params.iter().chain(&graph[id].nodes).enumerate() {
                let is_pointer = |value: &Value| pointers[value.0 as usize];
                let brings = |&(from, edge): &(BlockRef, usize)| is_pointer(&graph[from].end.edges[edge].args[index]);
                let may_be = graph[value].num == Num::I64
                    && match graph[value].op {
                        Op::Param(_) => id.0 == 0 || cfg.incoming(id).iter().any(brings),
                        Op::Binary(op, _) if !matches!(op, Add | Sub | And | Or) && !op.checks_overflow() => false,
                        Op::Binary(..) | Op::Select(..) | Op::Interior(..) | Op::Scaled(_) => {
                            graph[value].args.iter().any(is_pointer)
                        }
                        Op::Load(access) => access.region != Region::Immutable,
                        Op::Call(_) | Op::Target(_) | Op::Unary(..) | Op::Vector(..) => false,
                        _ => true,
                    };
                pointers.set(value.0 as usize, may_be);
            }
        }
    }
    pointers
}

/// The edge that the first node of a block takes if it throws.
pub fn handler_of<'a>(graph: &'a Graph, cfg: &Cfg, block: BlockRef) -> Option<&'a Edge> {
    let &(from, edge) = cfg.incoming(block).first()?;
    (graph[from].end.exit == Exit::Try && edge == 0).then(|| &graph[from].end.edges[1])
}

/// How many of a block's nodes come before its poll. The entry polls only once it has emptied the thread's buffer of
/// arguments, which a collection does not see.
pub fn nodes_before_poll(graph: &Graph, block: BlockRef) -> usize {
    let calls_out = |op: Op| {
        op.may_throw() || op.clobbers_memory() || matches!(op, Op::Store(access, _) if access.region == Region::Thread)
    };
    graph[block].nodes.iter().take_while(|&&node| block.0 == 0 && !calls_out(graph[node].op)).count()
}

/// What is known of a value that may be a pointer.
#[derive(Clone, Copy, Default)]
struct Life {
    block: u32,
    /// The first and the last position at which it is live, counting nodes in reverse postorder.
    start: u32,
    end: u32,
    cost_at_safepoints: f32,
    is_copied_at_start: bool,
}

struct Planner<'a> {
    graph: &'a Graph,
    cfg: &'a Cfg,
    pointers: FixedBitSet,
    lives: Vec<Life>,
    /// For each block, the position of its end, and the pointers from other blocks that are live at its start.
    ends: Vec<u32>,
    on_entry: Vec<Vec<Value>>,
}

pub fn plan(graph: &Graph, cfg: &Cfg, layout: &Layout) -> Roots {
    let count = graph.blocks.len();
    let (lives, ends, on_entry) = (vec![Life::default(); graph.nodes.len()], vec![0; count], vec![Vec::new(); count]);
    let mut planner = Planner { graph, cfg, pointers: possible_pointers(graph, cfg), lives, ends, on_entry };
    planner.follow_uses();
    planner.choose_copies(layout);
    planner.make_maps()
}

impl Planner<'_> {
    fn follow_uses(&mut self) {
        let (graph, mut position, mut uses) = (self.graph, 0, Vec::new());
        for &id in &self.cfg.order {
            for &value in graph[id].params.iter().chain(&graph[id].nodes) {
                self.lives[value.0 as usize] = Life { block: id.0, start: position, ..Life::default() };
                position += 1;
            }
            self.ends[id.0 as usize] = position;
            position += 1;
            let of_nodes = graph[id].nodes.iter().flat_map(|&node| graph[node].args.iter().copied());
            let of_handler = handler_of(graph, self.cfg, id).into_iter().flat_map(|edge| edge.args.iter().copied());
            let used = of_nodes.chain(graph[id].end.uses()).chain(of_handler);
            uses.extend(used.filter(|value| self.pointers[value.0 as usize]).map(|value| (value, id)));
        }
        uses.retain(|&(value, block)| self.lives[value.0 as usize].block != block.0);
        uses.sort_unstable_by_key(|&(value, _)| value);
        let mut pending = Vec::new();
        for (value, block) in uses {
            let life = &mut self.lives[value.0 as usize];
            pending.push(block);
            while let Some(block) = pending.pop() {
                let on_entry = &mut self.on_entry[block.0 as usize];
                if block.0 == life.block || on_entry.last() == Some(&value) {
                    continue;
                }
                on_entry.push(value);
                for &(from, _) in self.cfg.incoming(block) {
                    life.end = life.end.max(self.ends[from.0 as usize]);
                    pending.push(from);
                }
            }
        }
    }

    /// Visits each safepoint with its block, and the pointers that are live across it.
    fn for_each_safepoint(&self, mut visit: impl FnMut(Safepoint, Wait, BlockRef, &[Value])) {
        let graph = self.graph;
        let mut live = LiveSet { values: Vec::new(), places: vec![0; graph.nodes.len()], pointers: &self.pointers };
        for &id in &self.cfg.order {
            let (block, polls) = (&graph[id], graph.polls[id.0 as usize]);
            if !polls && !block.nodes.iter().any(|&node| wait_of(graph[node].op).is_some()) {
                continue;
            }
            let needed_by = |edge: &Edge| -> Values {
                self.on_entry[edge.to.0 as usize].iter().chain(&edge.args).copied().collect()
            };
            live.values.clear();
            block.end.edges.iter().for_each(|edge| live.extend(&self.on_entry[edge.to.0 as usize]));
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
                            in_handler.retain(|value| self.pointers[value.0 as usize]);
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
        let (graph, mut lives) = (self.graph, std::mem::take(&mut self.lives));
        self.for_each_safepoint(|safepoint, wait, block, live| {
            let position = match safepoint {
                Safepoint::Node(node) => lives[node.0 as usize].start,
                Safepoint::Poll(_) => self.ends[block.0 as usize],
            };
            for value in live {
                let life = &mut lives[value.0 as usize];
                let (home, weight) =
                    (BlockRef(life.block), if wait == Wait::Always { graph[block].weight } else { 0.0 });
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
        let mut chosen: Vec<_> =
            (0..).map(Value).zip(&self.lives).filter(|(_, life)| life.is_copied_at_start).collect();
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
        let graph = self.graph;
        let is_copied_late = |value: &&Value| !self.lives[value.0 as usize].is_copied_at_start;
        let mut first_word = 0;
        self.for_each_safepoint(|_, _, _, live| {
            first_word = live.iter().filter(is_copied_late).count().max(first_word)
        });
        let (mut words, count) = self.assign_words();
        words.values_mut().for_each(|word| *word += first_word as u32);
        let mut roots = Roots { word_count: first_word as u32 + count, words, ..Roots::default() };
        self.for_each_safepoint(|safepoint, _, _, live| {
            let copied: Values = live.iter().filter(is_copied_late).copied().collect();
            let early = live.iter().filter_map(|value| roots.words.get(value)).map(|&word| word as usize);
            let mut areas: AreaSet = (0..copied.len()).chain(early).collect();
            for slot in transient_slots(graph, safepoint) {
                areas.insert(roots.word_count as usize + roots.transient_slots.len());
                roots.transient_slots.push(slot);
            }
            if areas != AreaSet::default() {
                roots.maps.insert(safepoint, Map { copied, live: areas });
            }
        });
        roots
    }
}

/// Those that a call is given.
fn transient_slots(graph: &Graph, safepoint: Safepoint) -> SmallVec<[u32; 2]> {
    let Safepoint::Node(node) = safepoint else { return SmallVec::new() };
    let slot = |&arg: &Value| if let Op::Slot(slot) = graph[arg].op { Some(slot) } else { None };
    graph[node].args.iter().filter_map(slot).filter(|&slot| graph.slots[slot as usize].is_transient).collect()
}

/// The slots that are always scanned, each with its address.
pub fn lasting_slots(graph: &Graph, cfg: &Cfg) -> Vec<(Value, u32)> {
    let mut seen = FixedBitSet::with_capacity(graph.slots.len());
    let nodes = cfg.order.iter().flat_map(|&block| &graph[block].nodes);
    let lasting = |&value: &Value| match graph[value].op {
        Op::Slot(slot) if !graph.slots[slot as usize].is_transient && !seen.put(slot as usize) => Some((value, slot)),
        _ => None,
    };
    nodes.flat_map(|&node| &graph[node].args).filter_map(lasting).collect()
}

/// A set of pointers that is quick to change, to list and to empty.
struct LiveSet<'a> {
    values: Vec<Value>,
    /// For each value in the set, where it is listed. For others, anything.
    places: Vec<u32>,
    pointers: &'a FixedBitSet,
}

impl LiveSet<'_> {
    fn contains(&self, value: Value) -> bool {
        self.values.get(self.places[value.0 as usize] as usize) == Some(&value)
    }

    fn extend(&mut self, values: &[Value]) {
        for &value in values {
            if self.pointers[value.0 as usize] && !self.contains(value) {
                self.places[value.0 as usize] = self.values.len() as u32;
                self.values.push(value);
            }
        }
    }

    fn remove(&mut self, value: Value) {
        if self.contains(value) {
            let place = self.places[value.0 as usize];
            self.values.swap_remove(place as usize);
            self.values.get(place as usize).inspect(|moved| self.places[moved.0 as usize] = place);
        }
    }
}
