//! Parts a loop that has a likely way back to its start and an unlikely one into two loops, one inside the other.
//!
//! Nested loops that begin at the same place share their header, and so look like one. Apart, the inner one is small and
//! has nothing of the other's calls and stores in it, so the passes for tight loops apply to it.

use crate::cfg::{Cfg, Dominators, Incoming, Loop};
use crate::graph::{Exit, Graph};

/// A way back is unlikely if it is taken less than this often for each time that the likeliest is. All such together must
/// be no more than this share of the turns.
const UNLIKELY_SHARE: f32 = 0.2;
const MIN_WEIGHT: f32 = 3.0;

fn weight_of(graph: &Graph, (from, edge): Incoming) -> f32 {
    let (block, end) = (&graph[from], &graph[from].end);
    match (end.exit, end.share) {
        (Exit::Branch(..), Some(share)) => block.weight * [share, 1.0 - share][edge],
        _ => block.weight / end.edges.len() as f32,
    }
}

/// Tells whether there were any.
pub fn run(graph: &mut Graph, cfg: &mut Cfg) -> bool {
    if !cfg.cycle_heads().any(|head| cfg.incoming(head).len() > 2) {
        return false;
    }
    let mut changed = false;
    for cycle in Loop::all(cfg, &Dominators::new(cfg)) {
        let likeliest = cycle.latches(cfg).map(|latch| weight_of(graph, latch)).fold(0.0, f32::max);
        let unlikely: Vec<_> =
            cycle.latches(cfg).filter(|&it| weight_of(graph, it) < UNLIKELY_SHARE * likeliest).collect();
        let weight = unlikely.iter().map(|&latch| weight_of(graph, latch)).sum::<f32>();
        let is_hot = cycle.is_hot(graph, cfg, MIN_WEIGHT, MIN_WEIGHT);
        if is_hot && !unlikely.is_empty() && weight <= UNLIKELY_SHARE * graph[cycle.header].weight {
            let outer = graph.add_block_before(cycle.header, weight + cycle.entry_weight(graph, cfg));
            cycle.entries(cfg).chain(unlikely).for_each(|(from, edge)| graph[from].end.edges[edge].to = outer);
            changed = true;
        }
    }
    if changed {
        *cfg = Cfg::new(graph);
    }
    changed
}
