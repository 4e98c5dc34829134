//! Loop peeling and loop rotation. Both copy the start of a loop out in front of it, and enter through the copy.
//!
//! Peeling copies the whole first iteration. Rotation copies only the header with its test, so that the original is reached
//! only from the end of the body, and becomes the loop's bottom.

use super::copies::Copies;
use crate::cfg::{Cfg, Dominators, Loop};
use crate::graph::{Block, BlockRef, Exit, Graph, Op, Value};

const MAX_NODES: usize = 120;
/// The least that the loop must weigh, and how many times it must go round for each entry.
const MIN_WEIGHT: f32 = 3.0;
const MIN_ITERATIONS: f32 = 2.5;
/// The same for rotation.
const MIN_ROTATED_WEIGHT: f32 = 1.5;
const MIN_ROTATED_ITERATIONS: f32 = 1.3;
const MAX_NODES_IN_TEST: usize = 4;
/// Each rotation costs a pass over the function.
const MAX_ROTATED: usize = 32;

/// Which loops of each nest a pass takes. Those of one storey have no block in common.
#[derive(Clone, Copy)]
pub enum Storey {
    Innermost,
    /// They hold loops, all of which are innermost, and no call, beside which nothing would be gained.
    Second,
}

/// Peels tight loops, and tells whether there were any.
///
/// That is for a check which gives the same answer every time, but cannot be hoisted because something that may happen
/// comes before it. Once the copy has made it, value numbering takes it out of the loop, with the loads that it guards.
pub fn peel_iterations(graph: &mut Graph, cfg: &mut Cfg, storey: Storey) -> bool {
    let loops = hot_loops(graph, cfg, storey, repeats_a_check);
    for cycle in &loops {
        let share = first_share(graph, cfg, cycle);
        peel(graph, cfg, cycle, &cycle.blocks, share);
    }
    !loops.is_empty()
}

/// Leaves loops with their test at the bottom, and tells whether there were any. That saves a jump, and lets the first
/// test be predicted apart from the rest. It costs so little that it pays even where there are few turns.
pub fn rotate(graph: &mut Graph, cfg: &mut Cfg) -> bool {
    let headers: Vec<BlockRef> = cfg.cycle_heads().collect();
    let mut rotated = 0;
    // Inner loops come later, and go first.
    for &header in headers.iter().rev() {
        if rotated < MAX_ROTATED
            && graph[header].weight >= MIN_ROTATED_WEIGHT
            && is_short_test(&graph[header])
            && let Some(cycle) = Loop::at(cfg, &Dominators::new(cfg), header)
            && cycle.is_hot(graph, cfg, MIN_ROTATED_ITERATIONS, 0.0)
            && begins_with_its_test(graph, cfg, &cycle)
        {
            peel(graph, cfg, &cycle, &[header], first_share(graph, cfg, &cycle));
            rotated += 1;
        }
    }
    rotated > 0
}

pub fn hot_loops(
    graph: &Graph,
    cfg: &Cfg,
    storey: Storey,
    is_wanted: fn(&Graph, &Cfg, &Dominators, &Loop) -> bool,
) -> Vec<Loop> {
    if cfg.cycle_heads().nth(storey as usize).is_none() {
        return Vec::new();
    }
    let dominators = Dominators::new(cfg);
    let mut loops = Loop::all(cfg, &dominators);
    let innermost: Vec<_> = loops.iter().filter(|cycle| cycle.is_innermost(cfg)).map(|cycle| cycle.header).collect();
    let calls = |&block: &BlockRef| graph[block].nodes.iter().any(|&node| matches!(graph[node].op, Op::Call(_)));
    let is_on_storey = |cycle: &Loop| match storey {
        Storey::Innermost => cycle.is_innermost(cfg),
        Storey::Second => {
            !cycle.is_innermost(cfg)
                && cycle.inner_heads(cfg).all(|head| innermost.contains(&head))
                && !cycle.blocks.iter().any(calls)
        }
    };
    loops.retain(|cycle| {
        cycle.is_hot(graph, cfg, MIN_ITERATIONS, MIN_WEIGHT)
            && cycle.blocks.iter().flat_map(|&block| graph.values_of(block)).count() <= MAX_NODES
            && is_on_storey(cycle)
            && is_wanted(graph, cfg, &dominators, cycle)
    });
    loops
}

fn is_short_test(header: &Block) -> bool {
    matches!(header.end.exit, Exit::Branch(..)) && header.nodes.len() <= MAX_NODES_IN_TEST
}

fn begins_with_its_test(graph: &Graph, cfg: &Cfg, cycle: &Loop) -> bool {
    graph[cycle.header].end.edges.iter().any(|edge| !cycle.contains(edge.to))
        && cycle
            .latches(cfg)
            .all(|(from, _)| graph[from].end.exit == Exit::Jump || cfg.incoming(cycle.header).len() > 2)
}

fn repeats_a_check(graph: &Graph, cfg: &Cfg, dominators: &Dominators, cycle: &Loop) -> bool {
    let inside: Vec<Value> = cycle.blocks.iter().flat_map(|&block| graph.values_of(block)).collect();
    let is_repeated = |&node: &Value| {
        matches!(graph[node].op, Op::Check(..) | Op::Cast { .. } | Op::CheckBox(_) | Op::Target(_))
            && !graph[node].args.iter().any(|arg| inside.contains(arg))
    };
    let mut always = cycle.blocks.iter().filter(|&&block| cycle.always_passes(cfg, dominators, block));
    Copies::can_be_made(graph, cycle)
        && !inside.iter().any(|&value| matches!(graph[value].op, Op::Call(_)))
        && always.any(|&block| graph[block].nodes.iter().any(is_repeated))
}

/// The share of a loop's turns that are first ones.
fn first_share(graph: &Graph, cfg: &Cfg, cycle: &Loop) -> f32 {
    cycle.entry_weight(graph, cfg) / graph[cycle.header].weight
}

/// Copies these blocks of the loop, which begin with its header, and enters through the copy. That has a share of their weight.
pub fn peel(graph: &mut Graph, cfg: &mut Cfg, cycle: &Loop, peeled: &[BlockRef], share: f32) {
    let copy = Copies::of(graph, peeled, share, false);
    cycle.entries(cfg).for_each(|(from, edge)| graph[from].end.edges[edge].to = copy.start);
    copy.join(graph, cfg);
}
