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
use super::lives::{Lives, Safepoint, Wait, assign_words};
use crate::cfg::{Cfg, table};
use crate::graph::{BlockRef, ENTRY, Graph, Op, Region, StackSlot, Value, Values};
use cranelift_entity::EntitySet;
use ilrun_ir::{BinaryOp, Num};
use ilrun_vm::AreaSet;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::ops::Range;

/// What a copy at a safepoint that is seldom reached costs in code, as a share of a copy that is made.
const COST_OF_CODE: f32 = 0.15;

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

pub fn plan(graph: &Graph, cfg: &Cfg, layout: &Layout) -> Roots {
    let lives = Lives::new(graph, cfg, possible_pointers(graph, cfg));
    make_maps(graph, &lives, assign_words(copied_at_start(graph, &lives, layout)))
}

/// For a listing: the pointers that each safepoint keeps alive.
pub fn roots_at_safepoints(graph: &Graph, cfg: &Cfg) -> FxHashMap<Safepoint, Values> {
    let mut roots = FxHashMap::default();
    Lives::new(graph, cfg, possible_pointers(graph, cfg))
        .for_each_safepoint(|safepoint, _, _, live| _ = roots.insert(safepoint, live.into()));
    roots
}

/// The values to copy where they are defined, each with the positions between which it may be looked for.
fn copied_at_start(graph: &Graph, lives: &Lives, layout: &Layout) -> Vec<(Value, Range<u32>)> {
    // For each value, the cost of copying it at its safepoints, and the position of the last.
    let (mut costs, mut chosen) = (table(graph.nodes.len(), (0.0, 0)), EntitySet::with_capacity(graph.nodes.len()));
    lives.for_each_safepoint(|safepoint, wait, block, live| {
        for &value in live {
            let ((cost, last), home) = (&mut costs[value], lives[value].block);
            let weight = if wait == Wait::Always { graph[block].weight } else { 0.0 };
            *last = lives.position(safepoint).max(*last);
            *cost += weight.max(COST_OF_CODE * graph[home].weight);
            // A use within a loop, however cold, makes the register allocator favour the value there.
            if *cost >= 0.99 * graph[home].weight || layout.depth(block) > layout.depth(home) {
                chosen.insert(value);
            }
        }
    });
    chosen.iter().map(|value| (value, lives[value].start..lives[value].end.max(costs[value].1))).collect()
}

fn make_maps(graph: &Graph, lives: &Lives, (words, first_shared_word): (FxHashMap<Value, u32>, u32)) -> Roots {
    let mut roots = Roots { word_count: first_shared_word, first_shared_word, words, ..Roots::default() };
    let mut given = Vec::new();
    lives.for_each_safepoint(|safepoint, _, _, live| {
        given.extend(transient_slots(graph, safepoint).into_iter().map(|slot| (safepoint, slot)));
        let copied: Values = live.iter().copied().filter(|value| !roots.words.contains_key(value)).collect();
        let shared = first_shared_word..first_shared_word + copied.len() as u32;
        roots.word_count = roots.word_count.max(shared.end);
        let own = live.iter().filter_map(|value| roots.words.get(value).copied());
        if !live.is_empty() {
            roots.maps.insert(safepoint, Map { copied, live: own.chain(shared).map(|word| word as usize).collect() });
        }
    });
    for (safepoint, slot) in given {
        roots.maps.entry(safepoint).or_default().live.insert(roots.word_count as usize + roots.transient_slots.len());
        roots.transient_slots.push(slot);
    }
    roots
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
