//! Keeps calls from costing the code around them its registers.
//!
//! Cranelift's register allocator knows nothing of weights. It sees that a call overwrites most registers, and that its
//! arguments must be in certain ones, and moves or spills a loop's values for that however seldom the call is made.
//! This pass changes no node. It marks the calls that are to preserve every register, and the values that are to meet
//! fixed registers only as copies.

use crate::cfg::{Cfg, Loop, table};
use crate::graph::{BlockRef, Graph, Op, Value};
use crate::lower::handler_of;
use cranelift_entity::{EntitySet, SecondaryMap};

/// A call that saves every register costs as much as a dozen spills, so it is for blocks that run in less than this share
/// of their loop's turns.
const RARE_SHARE: f32 = 0.02;
/// Where all calls together have more than this share, the loop's values are spilled anyway, and there is less to gain.
const COMMON_SHARE: f32 = 0.04;
const RARE_AMONG_CALLS: f32 = 0.001;

fn tune(name: &str, default: f32) -> f32 {
    std::env::var(format!("TUNE_{name}")).map_or(default, |it| it.parse().unwrap())
}

pub fn run(graph: &mut Graph, cfg: &mut Cfg) -> bool {
    let loops = Loop::all_of(cfg);
    mark_rare_calls(graph, cfg, &loops);
    if !loops.is_empty() {
        mark_lasting_values(graph, cfg);
    }
    false
}

fn mark_rare_calls(graph: &mut Graph, cfg: &Cfg, loops: &[Loop]) {
    let is_call = |&node: &Value| matches!(graph[node].op, Op::Call(_) | Op::Helper(_) | Op::Leaf(_) | Op::Foreign(_));
    let mut limits: SecondaryMap<BlockRef, f32> = table(graph.blocks.len(), 0.0);
    let whole = (&cfg.order, graph[cfg.order[0]].weight, [tune("FC", 0.2), tune("FR", 0.0)]);
    let shares = [tune("C", 0.25), tune("R", 0.02)];
    for (blocks, turns, [common, rare]) in
        std::iter::once(whole).chain(loops.iter().map(|it| (&it.blocks, graph[it.header].weight, shares)))
    {
        let calling = blocks.iter().filter(|&&block| graph[block].nodes.iter().any(is_call));
        let calls: f32 = calling.map(|&block| graph[block].weight).sum();
        let share = if calls >= turns * common { rare } else { common };
        blocks.iter().for_each(|&block| limits[block] = share * turns);
    }
    let is_rare = |block: BlockRef| graph[block].weight < limits[block];
    let mut calls = EntitySet::new();
    for &block in cfg.order.iter().filter(|&&block| is_rare(block)) {
        let unprotected = graph[block].nodes.iter().skip(handler_of(graph, cfg, block).is_some().into());
        calls.extend(unprotected.copied().filter(is_call));
    }
    graph.rare_calls = calls;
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
