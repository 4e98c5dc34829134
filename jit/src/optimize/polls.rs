//! Decides where compiled code must check its stack, and ask whether it should stop.
//!
//! A function that calls, or that has a large frame, polls on entry. Every loop must poll too, or it holds up each
//! collection and time limit until it ends. A loop is spared only if each of its turns passes another's poll, or if it is
//! counted and provably short. A tight counted loop would feel a poll, so it is *strip-mined*: it runs to a limit a few
//! thousand steps on, inside an outer loop that polls between such strips.

use super::counters::added_to;
use super::facts::step_from;
use super::simplify::range;
use crate::cfg::{Cfg, Dominators, Incoming, Loop};
use crate::graph::{BlockRef, ENTRY, Edge, Exit, Graph, Node, Op, Terminator, Value};
use cranelift_entity::EntitySet;
use ilrun_ir::{BinaryOp, Cond, Num};

/// A leaf with a frame smaller than this fits in the stack's reserve, and needs no check.
const UNCHECKED_FRAME_SIZE: u32 = 1024;
/// A strip has from this many steps to about four times that.
const STRIP: i64 = 1 << 12;
const MAX_STEP: i64 = 1 << 12;
/// What the counter passes in half a strip if its step is variable.
const VARIABLE_SPAN: i64 = 1 << 15;
/// A loop that goes round fewer times than this for each entry is better off with a poll.
const MIN_ITERATIONS: f32 = 7.0;

#[derive(Clone, Copy)]
enum Step {
    Constant(i64),
    /// It does not change in the loop, which counts up to the bound and stops short of that.
    Variable(Value),
}

/// A loop that does nothing slow but on cold paths, and ends each turn by comparing a counter with a fixed bound.
struct Counted {
    header: BlockRef,
    entries: Vec<Incoming>,
    entry_weight: f32,
    latch: BlockRef,
    /// Which of the latch's edges goes back.
    back: usize,
    /// Which of the header's parameters counts.
    counter: usize,
    step: Step,
    /// Which of the latch's arguments is the bound.
    bound: usize,
}

/// Fills in [`Graph::polls`] and [`Graph::bounded_loops`].
pub fn place(graph: &mut Graph, cfg: &mut Cfg) {
    graph.polls.extend(cfg.cycle_heads());
    let mut mined = Vec::new();
    if !graph.polls.is_empty() {
        let dominators = Dominators::new(cfg);
        // Inner loops come later, and go first.
        for cycle in Loop::all(cfg, &dominators).iter().rev() {
            let mut always = cycle.blocks.iter().filter(|&&block| cycle.always_passes(cfg, &dominators, block));
            if !always.any(|&block| block != cycle.header && graph.polls.contains(block)) {
                match Counted::of(graph, cfg, cycle).filter(|_| graph[cycle.header].weight > 0.0) {
                    Some(counted) if counted.is_short(graph) => {}
                    Some(counted) if cycle.is_hot(graph, cfg, MIN_ITERATIONS, 0.0) => mined.push(counted),
                    _ => continue,
                }
                graph.bounded_loops.insert(cycle.header);
            }
            graph.polls.remove(cycle.header);
        }
    }
    if needs_stack_check(graph, cfg) {
        graph.polls.insert(ENTRY);
    }
    for counted in &mined {
        let between = counted.mine(graph);
        graph.polls.insert(between);
    }
    if !mined.is_empty() {
        *cfg = Cfg::new(graph);
    }
}

fn needs_stack_check(graph: &Graph, cfg: &Cfg) -> bool {
    let is_large =
        |&value: &Value| matches!(graph[value].op, Op::Slot(at) if graph.slots[at].size >= UNCHECKED_FRAME_SIZE);
    let grows = |&node: &Value| matches!(graph[node].op, Op::Call(_)) || graph[node].args.iter().any(is_large);
    cfg.order.iter().any(|&id| matches!(graph[id].end.exit, Exit::TailCall(_)) || graph[id].nodes.iter().any(grows))
}

impl Counted {
    fn of(graph: &Graph, cfg: &Cfg, cycle: &Loop) -> Option<Counted> {
        let header = cycle.header;
        let is_quick = |&block: &BlockRef| {
            graph[block].weight == 0.0 || !graph[block].nodes.iter().any(|&node| graph[node].op.clobbers_memory())
        };
        let (latches, entries): (Vec<_>, _) = cfg.incoming(header).iter().partition(|(from, _)| cycle.contains(*from));
        let &[(latch, back)] = &latches[..] else { return None };
        let end = &graph[latch].end;
        let Exit::Branch(cond, num @ (Num::I32 | Num::I64)) = end.exit else { return None };
        // An inner loop that polls only between its strips, or never, would multiply the time between polls.
        let inner_loops_poll = cycle.inner_heads(cfg).all(|head| graph.polls.contains(head));
        if cycle.contains(end.edges[1 - back].to) || !inner_loops_poll || !cycle.blocks.iter().all(is_quick) {
            return None;
        }
        let goes_on = if back == 0 { cond } else { cond.negated(num) };
        let mut inside = EntitySet::new();
        inside.extend(cycle.blocks.iter().flat_map(|&block| graph.values_of(block)));
        let bound = end.args.iter().position(|&arg| !inside.contains(arg))?;
        let (value, goes_on) = (end.args[1 - bound], if bound == 1 { goes_on } else { goes_on.swapped() });
        let pairs = graph[header].params.iter().zip(&end.edges[back].args).enumerate();
        let mut tested = pairs.filter(|&(_, (&counter, &next))| [counter, next].contains(&value));
        let step_of = |counter: Value, next: Value| {
            let constant = step_from(graph, next, counter).map(Step::Constant);
            constant.or_else(|| added_to(graph, &inside, next, counter).map(Step::Variable))
        };
        let (counter, step) = tested.find_map(|(index, (&counter, &next))| Some((index, step_of(counter, next)?)))?;
        let approaches = match (goes_on, step) {
            (Cond::Lt | Cond::Le | Cond::LtU | Cond::LeU, Step::Constant(step)) => (1..=MAX_STEP).contains(&step),
            (Cond::Gt | Cond::Ge | Cond::GtU | Cond::GeU, Step::Constant(step)) => (-MAX_STEP..0).contains(&step),
            (Cond::Lt, Step::Variable(_)) => true,
            _ => false,
        };
        approaches.then(|| Counted {
            header,
            entries,
            entry_weight: cycle.entry_weight(graph, cfg),
            latch,
            back,
            counter,
            step,
            bound,
        })
    }

    /// Whether it cannot go round more often than a strip does.
    fn is_short(&self, graph: &Graph) -> bool {
        let Step::Constant(step) = self.step else { return false };
        let bound = graph[self.latch].end.args[self.bound];
        let starts = self.entries.iter().map(|&(from, edge)| graph[from].end.edges[edge].args[self.counter]);
        let is_small = |value: Value| graph[value].num == Num::I32 && matches!(range(graph, value), (0.., ..=STRIP));
        // Counting down to a bound that no unsigned value is below goes on for ever.
        !matches!(graph[self.latch].end.exit, Exit::Branch(Cond::LtU | Cond::LeU | Cond::GtU | Cond::GeU, _) if step < 0)
            && starts.chain([bound]).all(is_small)
    }

    /// Puts a loop of strips around it, and gives the block between them.
    fn mine(&self, graph: &mut Graph) -> BlockRef {
        let weight = self.entry_weight;
        let (start, finish, between) =
            (graph.add_block_before(self.header, weight), graph.add_block(weight), graph.add_block(0.0));
        let limit = self.add_limit(graph, start, graph[start].params[self.counter]);
        // An entry may be the way out of a loop that has been mined since.
        for (_, block) in graph.blocks.iter_mut().filter(|(id, _)| ![self.latch, start].contains(id)) {
            block.end.edges.iter_mut().filter(|edge| edge.to == self.header).for_each(|edge| edge.to = start);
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
        let (bound, (span, counts_up)) = (
            end.args[self.bound],
            match self.step {
                Step::Constant(step) => (STRIP * step.unsigned_abs().next_power_of_two() as i64, step > 0),
                Step::Variable(_) => (VARIABLE_SPAN, true),
            },
        );
        let (distance, rounding, mask, is_nearer) = match counts_up {
            true => (2 * span, BinaryOp::And, -span, if is_unsigned { Cond::LtU } else { Cond::Lt }),
            false => (-2 * span, BinaryOp::Or, span - 1, if is_unsigned { Cond::GtU } else { Cond::Gt }),
        };
        let least = if num == Num::I32 { i32::MIN.into() } else { i64::MIN };
        let [distance, mask, span, least, minus_one] =
            [distance, mask, span, least, -1].map(|bits| graph.int(num, bits));
        let mut append = |op: Op, args: &[Value]| {
            let value = graph.add(Node::new(op, num, args));
            *graph[block].nodes.push_mut(value)
        };
        let far = append(Op::Binary(BinaryOp::Add, num), &[counter, distance]);
        let round = append(Op::Binary(rounding, num), &[far, mask]);
        let limit = append(Op::Select(is_nearer, num), &[round, bound, round, bound]);
        let Step::Variable(step) = self.step else { return limit };
        // A step that might never pass the strip's end gets strips of one turn.
        let from_one = append(Op::Binary(BinaryOp::Add, num), &[step, minus_one]);
        append(Op::Select(Cond::LtU, num), &[from_one, span, limit, least])
    }
}
