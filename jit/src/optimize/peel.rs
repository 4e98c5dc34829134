//! Copies the start of a loop out in front of it: its whole first iteration, or only its first test.

use super::definitions::Definitions;
use crate::cfg::{Cfg, Dominators, Loop};
use crate::graph::{BlockRef, Exit, Graph, Op, Value};
use rustc_hash::FxHashMap;

const MAX_NODES: usize = 120;
/// The least that the loop must weigh, and how many times it must go round for each entry.
const MIN_WEIGHT: f32 = 3.0;
const MIN_ITERATIONS: f32 = 2.5;
const MAX_NODES_IN_TEST: usize = 4;

/// Peels tight loops, and tells whether there were any.
///
/// That is for a check which gives the same answer every time, but cannot be hoisted because something that may happen
/// comes before it. Once the copy has made it, value numbering takes it out of the loop, with the loads that it guards.
pub fn iterations(graph: &mut Graph) -> bool {
    let loops = hot_inner_loops(graph, repeats_a_check);
    loops.iter().for_each(|cycle| peel(graph, cycle, &cycle.blocks));
    !loops.is_empty()
}

/// Leaves tight loops with their test at the bottom, where it saves a jump, and tells whether there were any.
pub fn tests(graph: &mut Graph) -> bool {
    let loops = hot_inner_loops(graph, begins_with_its_test);
    loops.iter().for_each(|cycle| peel(graph, cycle, &[cycle.header]));
    !loops.is_empty()
}

fn hot_inner_loops(graph: &Graph, is_wanted: fn(&Graph, &Cfg, &Dominators, &Loop) -> bool) -> Vec<Loop> {
    let cfg = Cfg::new(graph);
    if !cfg.order.iter().any(|&block| cfg.is_cycle_head(block)) {
        return Vec::new();
    }
    let dominators = Dominators::new(&cfg);
    let mut loops = Loop::all(&cfg, &dominators);
    loops.retain(|cycle| {
        let weight = graph[cycle.header].weight;
        // Code that takes over from the interpreter is entered for the sake of its loop, which weighs what the entry does.
        (weight >= MIN_WEIGHT.max(MIN_ITERATIONS * entry_weight(graph, &cfg, cycle)) || graph.is_loop && weight >= 1.0)
            && cycle.blocks.iter().flat_map(|&block| values_of(graph, block)).count() <= MAX_NODES
            && !cycle.blocks[1..].iter().any(|&block| cfg.is_cycle_head(block))
            && is_wanted(graph, &cfg, &dominators, cycle)
    });
    loops
}

fn entry_weight(graph: &Graph, cfg: &Cfg, cycle: &Loop) -> f32 {
    let entries = cfg.incoming(cycle.header).iter().filter(|(from, _)| !cycle.contains(*from));
    entries.map(|&(from, _)| graph[from].weight).sum()
}

fn begins_with_its_test(graph: &Graph, cfg: &Cfg, _: &Dominators, cycle: &Loop) -> bool {
    let header = &graph[cycle.header];
    let mut latches = cfg.incoming(cycle.header).iter().filter(|(from, _)| cycle.contains(*from));
    matches!(header.end.exit, Exit::Branch(..))
        && header.end.edges.iter().any(|edge| !cycle.contains(edge.to))
        && header.nodes.len() <= MAX_NODES_IN_TEST
        && latches.all(|&(from, _)| graph[from].end.exit == Exit::Jump || cfg.incoming(cycle.header).len() > 2)
}

fn values_of(graph: &Graph, block: BlockRef) -> impl Iterator<Item = Value> {
    graph[block].params.iter().chain(&graph[block].nodes).copied()
}

fn repeats_a_check(graph: &Graph, cfg: &Cfg, dominators: &Dominators, cycle: &Loop) -> bool {
    let inside: Vec<Value> = cycle.blocks.iter().flat_map(|&block| values_of(graph, block)).collect();
    let is_repeated = |&node: &Value| {
        matches!(graph[node].op, Op::Check(..) | Op::Cast { .. } | Op::CheckBox(_) | Op::Target(_))
            && !graph[node].args.iter().any(|arg| inside.contains(arg))
    };
    let mut always = cycle.blocks.iter().filter(|&&block| cycle.always_passes(cfg, dominators, block));
    // A node that a `Try` guards must keep one way in, and it may lie outside the loop.
    !cycle.blocks.iter().any(|&block| graph[block].end.exit == Exit::Try)
        && !inside.iter().any(|&value| matches!(graph[value].op, Op::Call(_)))
        && always.any(|&block| graph[block].nodes.iter().any(is_repeated))
}

/// Copies these blocks of the loop, which begin with its header, and enters through the copy.
fn peel(graph: &mut Graph, cycle: &Loop, peeled: &[BlockRef]) {
    let cfg = Cfg::new(graph);
    let entries = || cfg.incoming(cycle.header).iter().filter(|(from, _)| !cycle.contains(*from));
    let share = (entry_weight(graph, &cfg, cycle) / graph[cycle.header].weight).min(1.0);
    let blocks: FxHashMap<BlockRef, BlockRef> =
        peeled.iter().map(|&block| (block, graph.add_block(graph[block].weight * share))).collect();
    // For each value of the loop, its block and its copy.
    let mut copies = FxHashMap::<Value, (BlockRef, Value)>::default();
    for &block in peeled {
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

    // What comes after them may now be reached from either copy.
    let joined = Cfg::new(graph);
    let mut definitions = Definitions::new(&joined);
    for (&value, &(block, copy)) in &copies {
        definitions.at_exit.extend([((block, value), value), ((blocks[&block], value), copy)]);
    }
    for &block in cfg.order.iter().filter(|block| !blocks.contains_key(block)) {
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
