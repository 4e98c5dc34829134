//! Unrolls the loops that go round a small, known number of times, as those over a cell's neighbours or a vector's parts do.
//!
//! Each turn is peeled. Value numbering then knows the counter in every copy, decides the tests, and leaves no way into the loop.

use super::copies::Copies;
use super::counters::{Counted, change_each};
use super::peeling::{Storey, peel};
use crate::cfg::{Cfg, Dominators, Loop};
use crate::graph::{BlockRef, Graph, Op};

const MAX_TURNS: usize = 9;
/// Of all copies together, and of a function that may still grow so.
const MAX_NODES: usize = 240;
const MAX_FUNCTION_NODES: usize = 4000;

/// Tells whether there were any.
pub fn run(graph: &mut Graph, cfg: &mut Cfg) -> bool {
    change_each(graph, cfg, Storey::Innermost, unroll)
}

fn unroll(graph: &mut Graph, cfg: &mut Cfg, _: &Dominators, counted: &Counted) -> Option<()> {
    let cycle = &counted.cycle;
    let turns = counted.known_turns(graph, cfg, MAX_TURNS).filter(|&turns| turns > 1)?;
    let size: usize = cycle.blocks.iter().map(|&block| graph[block].nodes.len() + 1).sum();
    let calls = |&block: &BlockRef| {
        graph[block].weight > 0.0 && graph[block].nodes.iter().any(|&node| matches!(graph[node].op, Op::Call(_)))
    };
    let is_small = turns * size <= MAX_NODES && graph.nodes.len() <= MAX_FUNCTION_NODES;
    (is_small && !cycle.blocks.iter().any(calls) && Copies::can_be_made(graph, cycle)).then_some(())?;
    // The last copy gets as far as the test.
    for _ in 0..=turns {
        let cycle = Loop::at(cfg, &Dominators::new(cfg), cycle.header).expect("peeling leaves the loop");
        peel(graph, cfg, &cycle, &cycle.blocks, 1.0 / turns as f32);
    }
    Some(())
}
