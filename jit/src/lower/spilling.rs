//! Chooses the integers that live in the frame, because more outlast a call than there are registers to keep them in.
//!
//! Cranelift's allocator would choose by the lengths of their lives, and so often spill a loop's counter in favour of a
//! value that only a rare path reads. Here those that are read least are spilled for good, and each use reloads them.

use super::lives::{Lives, Safepoint, Wait, assign_words};
use crate::cfg::{Cfg, table};
use crate::graph::{Graph, Value};
use cranelift_entity::{EntitySet, SecondaryMap};
use ilrun_ir::Num;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// A value that is read more often than this for each call that it outlasts is left to the allocator, which may manage to
/// spill it only around the calls.
const MAX_READS_PER_CALL: f32 = 4.0;

#[derive(Default)]
pub struct Spilled {
    pub words: FxHashMap<Value, u32>,
    pub word_count: u32,
}

/// `registers` is how many a call preserves, and `preserves_all` tells the calls that preserve the others too.
pub fn choose(graph: &Graph, cfg: &Cfg, registers: usize, preserves_all: &EntitySet<Value>) -> Spilled {
    if !graph.spares_registers {
        return Spilled::default();
    }
    let is_integer = |&value: &Value| matches!(graph[value].num, Num::I32 | Num::I64) && graph[value].op.has_value();
    let mut integers = EntitySet::with_capacity(graph.nodes.len());
    integers.extend(cfg.order.iter().flat_map(|&block| graph.values_of(block)).filter(is_integer));
    let lives = Lives::new(graph, cfg, integers);

    // The weights of the calls that are short of registers, and for each value those that it outlasts.
    let (mut calls, mut outlasted) = (Vec::new(), FxHashMap::<Value, SmallVec<[u32; 4]>>::default());
    lives.for_each_safepoint(|safepoint, wait, block, live| {
        let is_plain = matches!(safepoint, Safepoint::Node(node) if !preserves_all.contains(node));
        if wait == Wait::Always && is_plain && live.len() > registers {
            live.iter().for_each(|&value| outlasted.entry(value).or_default().push(calls.len() as u32));
            calls.push(graph[block].weight);
        }
    });
    if calls.is_empty() {
        return Spilled::default();
    }
    let reads = reads(graph, cfg);
    let cost = |value: Value| reads[value] + graph[lives[value].block].weight;
    let mut candidates: Vec<_> = outlasted.into_iter().collect();
    candidates.sort_unstable_by(|(a, _), (b, _)| cost(*b).total_cmp(&cost(*a)).then(a.cmp(b)));

    let (mut taken, mut spilled) = (vec![0; calls.len()], Vec::new());
    for (value, outlasted) in candidates {
        if outlasted.iter().all(|&call| taken[call as usize] < registers) {
            outlasted.iter().for_each(|&call| taken[call as usize] += 1);
        } else if reads[value] <= MAX_READS_PER_CALL * outlasted.iter().map(|&call| calls[call as usize]).sum::<f32>() {
            spilled.push((value, lives[value].start..lives[value].end_of_uses));
        }
    }
    let (words, word_count) = assign_words(spilled);
    Spilled { words, word_count }
}

/// How often each value is expected to be read.
fn reads(graph: &Graph, cfg: &Cfg) -> SecondaryMap<Value, f32> {
    let mut reads = table(graph.nodes.len(), 0.0);
    for block in cfg.order.iter().map(|&block| &graph[block]) {
        let of_nodes = block.nodes.iter().flat_map(|&node| graph[node].args.iter().copied());
        of_nodes.chain(block.end.uses()).for_each(|value| reads[value] += block.weight);
    }
    reads
}
