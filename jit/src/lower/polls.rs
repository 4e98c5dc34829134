//! Decides where compiled code must check its stack, and ask whether it should stop.

use crate::cfg::{Cfg, Dominators, Loop};
use crate::graph::{BlockRef, Exit, Graph, Op, Value};
use crate::optimize::facts::step_from;
use crate::optimize::simplify::range;
use fixedbitset::FixedBitSet;
use ilrun_ir::{Cond, Num};
use ilrun_vm::Fault;

/// A leaf with a frame smaller than this fits in the stack's reserve, and needs no check.
const UNCHECKED_FRAME_SIZE: u32 = 1024;

/// The blocks that begin with a poll.
pub fn polling_blocks(
    graph: &Graph,
    cfg: &Cfg,
    dominators: &Dominators,
    loops: &[Loop],
    is_sparing: bool,
) -> FixedBitSet {
    let mut polls = FixedBitSet::with_capacity(graph.blocks.len());
    polls.extend(cfg.order.iter().filter(|&&block| cfg.is_cycle_head(block)).map(|block| block.0 as usize));
    // Inner loops come later, and go first.
    for cycle in loops.iter().rev() {
        let mut always = cycle.blocks.iter().filter(|&&block| cycle.always_passes(cfg, dominators, block));
        let polls_within = always.any(|&block| block != cycle.header && polls[block.0 as usize]);
        if polls_within || is_sparing && is_short(graph, cfg, dominators, cycle) {
            polls.remove(cycle.header.0 as usize);
        }
    }
    polls.set(0, needs_stack_check(graph, cfg));
    polls
}

fn needs_stack_check(graph: &Graph, cfg: &Cfg) -> bool {
    let is_large = |&value: &Value| matches!(graph[value].op, Op::Slot(at) if graph.slots[at as usize].size >= UNCHECKED_FRAME_SIZE);
    let grows = |&node: &Value| matches!(graph[node].op, Op::Call(_)) || graph[node].args.iter().any(is_large);
    cfg.order.iter().any(|&id| matches!(graph[id].end.exit, Exit::TailCall(_)) || graph[id].nodes.iter().any(grows))
}

/// Whether a loop does nothing slow, and steps a 32-bit integer towards a bound that it cannot pass.
fn is_short(graph: &Graph, cfg: &Cfg, dominators: &Dominators, cycle: &Loop) -> bool {
    let is_quick = |&block: &BlockRef| {
        (block == cycle.header || !cfg.is_cycle_head(block))
            && !graph[block].nodes.iter().any(|&node| graph[node].op.clobbers_memory())
    };
    let counts = |(index, &counter): (usize, &Value)| {
        let latches = cfg.incoming(cycle.header).iter().filter(|&&(from, _)| cycle.contains(from));
        let mut steps = latches.map(|&(from, edge)| step_from(graph, graph[from].end.edges[edge].args[index], counter));
        let Some(step) = steps.next().flatten().filter(|&first| steps.all(|step| step == Some(first))) else {
            return false;
        };
        let mut always = cycle.blocks.iter().filter(|&&block| cycle.always_passes(cfg, dominators, block));
        always.any(|&block| is_bounded_in(graph, cycle, block, counter, step))
    };
    cycle.blocks.iter().all(is_quick) && graph[cycle.header].params.iter().enumerate().any(counts)
}

fn is_bounded_in(graph: &Graph, cycle: &Loop, block: BlockRef, counter: Value, step: i64) -> bool {
    let follows = |value: Value| value == counter || step_from(graph, value, counter).is_some();
    // No index is negative, and a small step cannot pass over all that are.
    let indexes = |&node: &Value| {
        graph[node].op == Op::Check(Cond::GeU, Num::I32, Fault::IndexOutOfRange)
            && follows(graph[node].args[0])
            && range(graph, graph[node].args[1]).0 >= 0
    };
    if step.abs() < 1 << 20 && graph[block].nodes.iter().any(indexes) {
        return true;
    }
    let end = &graph[block].end;
    let Exit::Branch(cond, Num::I32) = end.exit else { return false };
    let goes_on = match [0, 1].map(|edge| cycle.contains(end.edges[edge].to)) {
        [true, false] => cond,
        [false, true] => cond.negated(Num::I32),
        _ => return false,
    };
    let tests = [(goes_on, end.args[0], end.args[1]), (goes_on.swapped(), end.args[1], end.args[0])];
    tests.into_iter().any(|(goes_on, value, bound)| {
        let (least, most) = range(graph, bound);
        // The step after the last that passes must not wrap around.
        let ends = match goes_on {
            Cond::Lt | Cond::Le => step > 0 && most - i64::from(goes_on == Cond::Lt) + step <= i32::MAX.into(),
            Cond::Gt | Cond::Ge => step < 0 && least + i64::from(goes_on == Cond::Gt) + step >= i32::MIN.into(),
            _ => false,
        };
        ends && follows(value)
    })
}
