//! Keeps calls from costing the code around them its registers.
//!
//! Cranelift's register allocator knows nothing of weights. It sees that a call overwrites most registers, and that its
//! arguments must be in certain ones, and moves or spills a loop's values for that however seldom the call is made.
//! This pass changes no node. It marks the calls that are to preserve every register, and the values that are to meet
//! fixed registers only as copies. And it has lowering choose which values keep their registers across other calls.

use crate::cfg::{Cfg, Loop, table};
use crate::graph::{BlockRef, ENTRY, Exit, Graph, Op, Value};
use crate::lower::handler_of;
use cranelift_entity::{EntitySet, SecondaryMap};

/// The shares of a loop's turns, or of a function's entries, below which calls are better off preserving every register.
struct Shares {
    /// For all its calls together. Beyond this its values are spilled anyway, and there is less to gain.
    all: f32,
    /// For one call, where all together are below that, and where they are not.
    one: f32,
    one_among_many: f32,
}

/// On x86-64 a call saves just the registers that are in use.
const SELDOM: Shares = Shares { all: 0.3, one: 0.3, one_among_many: 0.05 };
/// On AArch64 it goes through a stub that saves them all, which costs as much as a dozen spills.
const RARELY: Shares = Shares { all: 0.04, one: 0.02, one_among_many: 0.001 };

pub fn run(graph: &mut Graph, cfg: &mut Cfg) -> bool {
    let loops = Loop::all_of(cfg);
    let cycles = || loops.iter().map(|cycle| &cycle.blocks[..]);
    graph.seldom_calls = calls_below(graph, cfg, cycles().chain([&cfg.order[..]]), SELDOM);
    graph.spares_registers = true;
    if !loops.is_empty() {
        graph.rare_calls = calls_below(graph, cfg, cycles(), RARELY);
        mark_lasting_values(graph, cfg);
    }
    false
}

/// Each region is some blocks, of which the first leads to the rest.
fn calls_below<'a>(
    graph: &Graph,
    cfg: &Cfg,
    regions: impl Iterator<Item = &'a [BlockRef]>,
    shares: Shares,
) -> EntitySet<Value> {
    let is_call = |&node: &Value| matches!(graph[node].op, Op::Call(_) | Op::Helper(_) | Op::Leaf(_) | Op::Foreign(_));
    let mut limits: SecondaryMap<BlockRef, f32> = table(graph.blocks.len(), 0.0);
    for blocks in regions {
        let calling = blocks.iter().filter(|&&block| graph[block].nodes.iter().any(is_call));
        let (calls, turns): (f32, _) = (calling.map(|&block| graph[block].weight).sum(), graph[blocks[0]].weight);
        let share = match blocks[0] {
            _ if calls < turns * shares.all => shares.one,
            // Outside loops, that would only make cold code longer.
            ENTRY => 0.0,
            _ => shares.one_among_many,
        };
        blocks.iter().for_each(|&block| limits[block] = limits[block].max(share * turns));
    }
    let mut calls = EntitySet::new();
    for &block in cfg.order.iter().filter(|&&block| graph[block].weight < limits[block]) {
        // Where nothing comes after, there is nothing to preserve.
        if graph[block].end.exit != Exit::Unreachable {
            let unprotected = graph[block].nodes.iter().skip(handler_of(graph, cfg, block).is_some().into());
            calls.extend(unprotected.copied().filter(is_call));
        }
    }
    calls
}

fn mark_lasting_values(graph: &mut Graph, cfg: &Cfg) {
    let mut homes: SecondaryMap<_, Option<BlockRef>> = table(graph.nodes.len(), None);
    let mut lasting = EntitySet::with_capacity(graph.nodes.len());
    for &block in &cfg.order {
        graph.values_of(block).for_each(|value| homes[value] = Some(block));
        let arguments = graph[block].nodes.iter().flat_map(|&node| graph[node].args.iter().copied());
        for value in arguments.chain(graph[block].end.uses()) {
            if homes[value].is_some_and(|home| home != block) {
                lasting.insert(value);
            }
        }
    }
    graph.lasting = lasting;
}
