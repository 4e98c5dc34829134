//! Decides where compiled code must check its stack, and ask whether it should stop.
//!
//! Every loop must poll, or it holds up each collection and time limit until it ends. A tight counted loop would feel
//! that, so it is *strip-mined*: it runs to a limit a few thousand steps on, and polls only between such strips.

use crate::cfg::{Cfg, Dominators, Loop};
use crate::graph::{BlockRef, Edge, Exit, Graph, Node, Op, Terminator, Value, Values};
use crate::optimize::simplify::range;
use fixedbitset::FixedBitSet;
use ilrun_ir::{BinaryOp, Cond, Num};

/// A leaf with a frame smaller than this fits in the stack's reserve, and needs no check.
const UNCHECKED_FRAME_SIZE: u32 = 1024;
/// A strip has from this many steps to about four times that.
const STRIP: i64 = 1 << 12;
const MAX_STEP: i64 = 1 << 12;
/// A loop that goes round fewer times than this for each entry is better off with a poll.
const MIN_ITERATIONS: f32 = 3.0;

/// A loop that does nothing slow but on cold paths, and ends each turn by comparing a counter with a fixed bound.
struct Counted {
    header: BlockRef,
    entries: Vec<(BlockRef, usize)>,
    latch: BlockRef,
    /// Which of the latch's edges goes back.
    back: usize,
    /// Which of the header's parameters counts.
    counter: usize,
    step: i64,
    /// Which of the latch's arguments is the bound.
    bound: usize,
}

/// Gives the blocks that begin with a poll.
pub fn place(graph: &mut Graph) -> FixedBitSet {
    let cfg = Cfg::new(graph);
    let mut polls = FixedBitSet::with_capacity(graph.blocks.len());
    polls.extend(cfg.order.iter().filter(|&&block| cfg.is_cycle_head(block)).map(|block| block.0 as usize));
    let mut mined = Vec::new();
    if !polls.is_clear() {
        let dominators = Dominators::new(&cfg);
        // Inner loops come later, and go first.
        for cycle in Loop::all(&cfg, &dominators).iter().rev() {
            let mut always = cycle.blocks.iter().filter(|&&block| cycle.always_passes(&cfg, &dominators, block));
            let polls_within = always.any(|&block| block != cycle.header && polls[block.0 as usize]);
            match Counted::of(graph, &cfg, cycle).filter(|_| graph[cycle.header].weight > 0.0) {
                _ if polls_within => {}
                Some(counted) if counted.is_short(graph) => {}
                Some(counted) if counted.is_tight(graph) => mined.push(counted),
                _ => continue,
            }
            polls.remove(cycle.header.0 as usize);
        }
    }
    polls.set(0, needs_stack_check(graph, &cfg));
    for counted in mined {
        polls.grow_and_insert(counted.mine(graph).0 as usize);
    }
    polls.grow(graph.blocks.len());
    polls
}

fn needs_stack_check(graph: &Graph, cfg: &Cfg) -> bool {
    let is_large = |&value: &Value| matches!(graph[value].op, Op::Slot(at) if graph.slots[at as usize].size >= UNCHECKED_FRAME_SIZE);
    let grows = |&node: &Value| matches!(graph[node].op, Op::Call(_)) || graph[node].args.iter().any(is_large);
    cfg.order.iter().any(|&id| matches!(graph[id].end.exit, Exit::TailCall(_)) || graph[id].nodes.iter().any(grows))
}

impl Counted {
    fn of(graph: &Graph, cfg: &Cfg, cycle: &Loop) -> Option<Counted> {
        let header = cycle.header;
        let is_quick = |&block: &BlockRef| {
            (block == header || !cfg.is_cycle_head(block))
                && (graph[block].weight == 0.0
                    || !graph[block].nodes.iter().any(|&node| graph[node].op.clobbers_memory()))
        };
        let (latches, entries): (Vec<_>, _) = cfg.incoming(header).iter().partition(|(from, _)| cycle.contains(*from));
        let &[(latch, back)] = &latches[..] else { return None };
        let end = &graph[latch].end;
        let Exit::Branch(cond, num @ (Num::I32 | Num::I64)) = end.exit else { return None };
        if cycle.contains(end.edges[1 - back].to) || !cycle.blocks.iter().all(is_quick) {
            return None;
        }
        let goes_on = if back == 0 { cond } else { cond.negated(num) };
        let is_inside =
            |value| cycle.blocks.iter().any(|&id| graph[id].params.contains(value) || graph[id].nodes.contains(value));
        let bound = end.args.iter().position(|arg| !is_inside(arg))?;
        let (value, goes_on) = (end.args[1 - bound], if bound == 1 { goes_on } else { goes_on.swapped() });
        let step_of = |counter: Value, next: Value| {
            let is_sum = graph[next].op == Op::Binary(BinaryOp::Add, num) && graph[next].args[0] == counter;
            (is_sum && [counter, next].contains(&value)).then(|| graph.bits(graph[next].args[1]))?
        };
        let mut pairs = graph[header].params.iter().zip(&end.edges[back].args).enumerate();
        let (counter, step) = pairs.find_map(|(index, (&counter, &next))| Some((index, step_of(counter, next)?)))?;
        let approaches = match goes_on {
            Cond::Lt | Cond::Le | Cond::LtU | Cond::LeU => (1..=MAX_STEP).contains(&step),
            Cond::Gt | Cond::Ge | Cond::GtU | Cond::GeU => (-MAX_STEP..0).contains(&step),
            _ => false,
        };
        approaches.then_some(Counted { header, entries, latch, back, counter, step, bound })
    }

    /// Whether it cannot go round more often than a strip does.
    fn is_short(&self, graph: &Graph) -> bool {
        let bound = graph[self.latch].end.args[self.bound];
        let starts = self.entries.iter().map(|&(from, edge)| graph[from].end.edges[edge].args[self.counter]);
        let is_small = |value: Value| graph[value].num == Num::I32 && matches!(range(graph, value), (0.., ..=STRIP));
        // Counting down to a bound that no unsigned value is below goes on for ever.
        !matches!(graph[self.latch].end.exit, Exit::Branch(Cond::LtU | Cond::LeU | Cond::GtU | Cond::GeU, _) if self.step < 0)
            && starts.chain([bound]).all(is_small)
    }

    fn entry_weight(&self, graph: &Graph) -> f32 {
        self.entries.iter().map(|&(from, _)| graph[from].weight).sum::<f32>().min(graph[self.header].weight)
    }

    fn is_tight(&self, graph: &Graph) -> bool {
        let weight = graph[self.header].weight;
        // Code that takes over from the interpreter is entered for the sake of its loop, which weighs what the entry does.
        weight >= MIN_ITERATIONS * self.entry_weight(graph) || graph.is_loop && weight >= 1.0
    }

    /// Puts a loop of strips around it, and gives the block between them.
    fn mine(&self, graph: &mut Graph) -> BlockRef {
        let weight = self.entry_weight(graph);
        let (start, finish, between) = (graph.add_block(weight), graph.add_block(weight), graph.add_block(0.0));
        let nums: Vec<Num> = graph[self.header].params.iter().map(|&param| graph[param].num).collect();
        let args: Values = nums.into_iter().map(|num| graph.add_param(start, num)).collect();
        let limit = self.add_limit(graph, start, args[self.counter]);
        graph[start].end = Terminator::jump(Edge { to: self.header, args });
        // An entry may be the way out of a loop that has been mined since.
        for block in
            graph.blocks.iter_mut().enumerate().filter(|(id, _)| ![self.latch, start].contains(&BlockRef(*id as u32)))
        {
            block.1.end.edges.iter_mut().filter(|edge| edge.to == self.header).for_each(|edge| edge.to = start);
        }

        let mut test = graph[self.latch].end.clone();
        let again = std::mem::replace(&mut test.edges[self.back], Edge::to(between));
        graph[between].end = Terminator::jump(Edge { to: start, ..again });
        graph[finish].end = test.with_share(None);
        let latch = &mut graph[self.latch].end;
        (latch.args[self.bound], latch.edges[1 - self.back]) = (limit, Edge::to(finish));
        between
    }

    /// The nearer of the bound and the end of a strip. That end is a round number, so the counter passes it before it
    /// can wrap around. If the end itself wraps, the strip is only short.
    fn add_limit(&self, graph: &mut Graph, block: BlockRef, counter: Value) -> Value {
        let (end, num) = (&graph[self.latch].end, graph[counter].num);
        let is_unsigned = matches!(end.exit, Exit::Branch(Cond::LtU | Cond::LeU | Cond::GtU | Cond::GeU, _));
        let (bound, span) = (end.args[self.bound], STRIP * self.step.unsigned_abs().next_power_of_two() as i64);
        let (distance, rounding, mask, is_nearer) = match self.step > 0 {
            true => (2 * span, BinaryOp::And, -span, if is_unsigned { Cond::LtU } else { Cond::Lt }),
            false => (-2 * span, BinaryOp::Or, span - 1, if is_unsigned { Cond::GtU } else { Cond::Gt }),
        };
        let [distance, mask] = [distance, mask].map(|bits| graph.int(num, bits));
        let mut append = |op: Op, args: &[Value]| {
            let value = graph.add(Node::new(op, num, args));
            *graph[block].nodes.push_mut(value)
        };
        let far = append(Op::Binary(BinaryOp::Add, num), &[counter, distance]);
        let round = append(Op::Binary(rounding, num), &[far, mask]);
        append(Op::Select(is_nearer, num), &[round, bound, round, bound])
    }
}
