//! Copies the first iteration of a tight loop out in front of it.
//!
//! That is for a check which gives the same answer every time, but cannot be hoisted because something that may happen
//! comes before it. Once the copy has made it, value numbering takes it out of the loop, with the loads that it guards.

use super::definitions::Definitions;
use crate::cfg::{Cfg, Dominators, Loop};
use crate::graph::{BlockRef, Exit, Graph, Op, Value};
use rustc_hash::FxHashMap;

const MAX_NODES: usize = 120;
/// The least that the loop must weigh, and how many times it must go round for each entry.
const MIN_WEIGHT: f32 = 3.0;
const MIN_ITERATIONS: f32 = 2.5;

/// Tells whether anything changed.
pub fn run(graph: &mut Graph) -> bool {
    let cfg = Cfg::new(graph);
    let dominators = Dominators::new(&cfg);
    let mut loops = Loop::all(&cfg, &dominators);
    loops.retain(|cycle| is_worthwhile(graph, &cfg, &dominators, cycle));
    loops.iter().for_each(|cycle| peel(graph, cycle));
    !loops.is_empty()
}

fn values_of(graph: &Graph, block: BlockRef) -> impl Iterator<Item = Value> {
    graph[block].params.iter().chain(&graph[block].nodes).copied()
}

fn is_worthwhile(graph: &Graph, cfg: &Cfg, dominators: &Dominators, cycle: &Loop) -> bool {
    let inside: Vec<Value> = cycle.blocks.iter().flat_map(|&block| values_of(graph, block)).collect();
    let entries = cfg.incoming(cycle.header).iter().filter(|(from, _)| !cycle.contains(*from));
    let least = MIN_WEIGHT.max(MIN_ITERATIONS * entries.map(|&(from, _)| graph[from].weight).sum::<f32>());
    // Code that takes over from the interpreter is entered for the sake of its loop, which weighs what the entry does.
    let is_hot = graph[cycle.header].weight >= least || graph.is_loop && graph[cycle.header].weight >= 1.0;
    let is_repeated = |&node: &Value| {
        matches!(graph[node].op, Op::Check(..) | Op::Cast { .. } | Op::CheckBox(_) | Op::Target(_))
            && !graph[node].args.iter().any(|arg| inside.contains(arg))
    };
    let mut always = cycle.blocks.iter().filter(|&&block| cycle.always_passes(cfg, dominators, block));
    is_hot
        && inside.len() <= MAX_NODES
        // A node that a `Try` guards must keep one way in, and it may lie outside the loop.
        && !cycle.blocks.iter().any(|&block| graph[block].end.exit == Exit::Try)
        && !cycle.blocks[1..].iter().any(|&block| cfg.is_cycle_head(block))
        && !inside.iter().any(|&value| matches!(graph[value].op, Op::Call(_)))
        && always.any(|&block| graph[block].nodes.iter().any(is_repeated))
}

fn peel(graph: &mut Graph, cycle: &Loop) {
    let cfg = Cfg::new(graph);
    let entries = || cfg.incoming(cycle.header).iter().filter(|(from, _)| !cycle.contains(*from));
    let share = (entries().map(|&(from, _)| graph[from].weight).sum::<f32>() / graph[cycle.header].weight).min(1.0);
    let blocks: FxHashMap<BlockRef, BlockRef> =
        cycle.blocks.iter().map(|&block| (block, graph.add_block(graph[block].weight * share))).collect();
    // For each value of the loop, its block and its copy.
    let mut copies = FxHashMap::<Value, (BlockRef, Value)>::default();
    for &block in &cycle.blocks {
        let (copy, mut end) = (blocks[&block], graph[block].end.clone());
        for param in graph[block].params.clone() {
            copies.insert(param, (block, graph.add_param(copy, graph[param].num)));
        }
        for value in graph[block].nodes.clone() {
            let mut node = graph[value].clone();
            node.args.iter_mut().for_each(|arg| *arg = copies.get(arg).map_or(*arg, |copy| copy.1));
            let added = graph.add(node);
            graph[copy].nodes.push(added);
            copies.insert(value, (block, added));
        }
        end.uses_mut().for_each(|arg| *arg = copies.get(arg).map_or(*arg, |copy| copy.1));
        for edge in end.edges.iter_mut().filter(|edge| edge.to != cycle.header) {
            edge.to = blocks.get(&edge.to).copied().unwrap_or(edge.to);
        }
        graph[copy].end = end;
    }
    entries().for_each(|&(from, edge)| graph[from].end.edges[edge].to = blocks[&cycle.header]);

    // What comes after the loop may now be reached from either copy.
    let joined = Cfg::new(graph);
    let mut definitions = Definitions::new(&joined);
    for (&value, &(block, copy)) in &copies {
        definitions.at_exit.extend([((block, value), value), ((blocks[&block], value), copy)]);
    }
    for &block in cfg.order.iter().filter(|&&block| !cycle.contains(block)) {
        let nodes = graph[block].nodes.clone();
        let used = nodes.iter().flat_map(|&node| graph[node].args.iter().copied()).chain(graph[block].end.uses());
        for old in used.filter(|value| copies.contains_key(value)).collect::<Vec<_>>() {
            let new = definitions.value_at_entry(graph, block, old, graph[old].num);
            let rename = |value: &mut Value| *value = if *value == old { new } else { *value };
            nodes.iter().for_each(|&node| graph[node].args.iter_mut().for_each(rename));
            graph[block].end.uses_mut().for_each(rename);
        }
    }
}
