//! Loop versioning: makes the null and bounds checks of a counted loop once, in front of a version of it that has none.
//!
//! An index that is a linear function of the counter is in range in every turn if it is at both ends of the count. If a
//! guard fails, a copy of the loop as it was runs instead. That copy is cold, so a check is taken out only if the loop is
//! likely to need it to hold all the way.

use super::copies::Copies;
use super::counters::{Counted, Guards, change_each};
use super::facts::entry_condition;
use super::peeling::Storey;
use crate::cfg::{Cfg, Dominators};
use crate::graph::{BlockRef, Edge, Graph, Node, Op, Terminator, Value};
use ilrun_ir::{BinaryOp, Cond, Num, UnaryOp};

/// Fewer turns than this do not pay for the guards.
const MIN_TURNS: f32 = 7.0;
/// The checks of a block that runs in fewer of the turns stay.
const WORTHWHILE_SHARE: f32 = 0.3;
/// How deep an index may nest. With one product among its sums, 64 bits then hold it exactly.
const MAX_DEPTH: u32 = 4;

/// Tells whether there were any.
pub fn run(graph: &mut Graph, cfg: &mut Cfg, storey: Storey) -> bool {
    change_each(graph, cfg, storey, version)
}

struct Versioner<'a> {
    guards: Guards<'a>,
    counter: Value,
    step: Option<i64>,
}

fn version(graph: &mut Graph, cfg: &mut Cfg, dominators: &Dominators, counted: &Counted) -> Option<()> {
    let cycle = &counted.cycle;
    let least_weight = WORTHWHILE_SHARE * graph[cycle.header].weight;
    let often = cycle.blocks.iter().filter(|&&block| graph[block].weight >= least_weight);
    let nodes: Vec<_> = often.flat_map(|&block| graph[block].nodes.iter().map(move |&node| (block, node))).collect();
    let calls = nodes
        .iter()
        .any(|&(_, node)| matches!(graph[node].op, Op::Call(_) | Op::Helper(_) | Op::Leaf(_) | Op::Foreign(_)));
    if counted.turns < MIN_TURNS || calls || !Copies::can_be_made(graph, cycle) {
        return None;
    }
    let (counter, step) = (graph[cycle.header].params[counted.counter], graph.number(counted.step));
    let mut versioner = Versioner { guards: Guards::new(graph, cfg, counted, 0.0), counter, step };
    let checks: Vec<_> =
        nodes.into_iter().filter(|&(block, node)| versioner.can_guard(cfg, dominators, block, node)).collect();
    if checks.is_empty() {
        return None;
    }
    let mut ends = None;
    for &(block, check) in &checks {
        let is_after_test = counted.after_test != cycle.header && dominators.dominates(counted.after_test, block);
        versioner.guard(check, is_after_test && cfg.incoming(counted.after_test).len() == 1, &mut ends)?;
    }

    let mut guards = versioner.guards;
    let (copy, args) = (Copies::of(guards.graph, &cycle.blocks, 0.0, true), guards.starts.clone());
    guards.graph[guards.fallback].end = Terminator::jump(Edge { to: copy.start, args: args.clone() });
    guards.install(cfg, Edge { to: cycle.header, args });
    for &(block, check) in &checks {
        graph[block].nodes.retain(|&node| node != check);
    }
    cycle.blocks.iter().for_each(|&block| _ = graph.drop_idle_try(block));
    copy.join(graph, cfg);
    Some(())
}

impl Versioner<'_> {
    fn can_guard(&self, cfg: &Cfg, dominators: &Dominators, block: BlockRef, check: Value) -> bool {
        let Guards { graph, counted, .. } = &self.guards;
        let (Op::Check(cond, num, _), &[a, b]) = (graph[check].op, &graph[check].args[..]) else { return false };
        // A branch on the counter, or on what does not change, may be what keeps the check from failing.
        let is_shielded = || {
            let branches = dominators.chain(block).take_while(|&above| above != counted.cycle.header);
            let conditions =
                branches.filter(|&above| above != counted.after_test).map(|above| entry_condition(graph, cfg, above));
            conditions.flatten().any(|(_, a, b)| self.is_linear(a, 0, true) && self.is_linear(b, 0, true))
        };
        let is_always = counted.cycle.always_passes(cfg, dominators, block);
        let is_index = (cond, num) == (Cond::GeU, Num::I32)
            && (a == self.counter || (is_always && self.step.is_some() && self.is_linear(a, 0, true)));
        (is_index || self.guards.is_fixed(a)) && self.guards.is_fixed(b) && !num.is_float() && !is_shielded()
    }

    fn is_linear(&self, value: Value, depth: u32, may_multiply: bool) -> bool {
        let Guards { graph, counted, .. } = &self.guards;
        let (node, is_fixed) = (&graph[value], |&arg: &Value| self.guards.is_fixed(arg));
        let is_linear = |&arg: &Value, may_multiply| self.is_linear(arg, depth + 1, may_multiply);
        match node.op {
            _ if value == self.counter || is_fixed(&value) => true,
            _ if depth >= MAX_DEPTH => false,
            Op::Param(_) => {
                matches!(self.step, Some(1 | -1))
                    && counted.induction(graph, value).is_some_and(|(_, step)| step.abs() <= 1 << 8)
                    && may_multiply
            }
            Op::Binary(BinaryOp::Add | BinaryOp::Sub, Num::I32) => {
                node.args.iter().any(is_fixed) && node.args.iter().all(|arg| is_linear(arg, may_multiply))
            }
            Op::Binary(BinaryOp::Mul, Num::I32) => {
                may_multiply && node.args.iter().any(is_fixed) && node.args.contains(&self.counter)
            }
            Op::Binary(BinaryOp::Shl, Num::I32) => {
                matches!(graph.number(node.args[1]), Some(0..=16)) && may_multiply && is_linear(&node.args[0], false)
            }
            _ => false,
        }
    }

    /// What a linear value would be with no wrapping around, in the turn in which the counter is `at`.
    fn exact(&mut self, value: Value, at: Value, first: Value) -> Option<Value> {
        let (Node { op, args, .. }, guards) = (self.guards.graph[value].clone(), &mut self.guards);
        if value == self.counter {
            return Some(at);
        } else if guards.is_fixed(value) {
            return guards.fixed(value).map(|fixed| guards.wide(fixed));
        }
        if let Op::Binary(op, _) = op {
            let a = self.exact(args[0], at, first)?;
            let b = if op == BinaryOp::Shl { args[1] } else { self.exact(args[1], at, first)? };
            return Some(self.guards.op(op, a, b));
        }
        let (index, step) = guards.counted.induction(guards.graph, value)?;
        let (start, distance) = (guards.wide(guards.starts[index]), guards.op(BinaryOp::Sub, at, first));
        let moved = guards.with(BinaryOp::Mul, distance, step * self.step?);
        Some(guards.op(BinaryOp::Add, start, moved))
    }

    /// The counter's first value, and the last that passes the test. Where its step is not known, none goes past that.
    fn ends(&mut self) -> Option<[Value; 2]> {
        let [first, last] = self.guards.span()?;
        let Some(step) = self.step.filter(|step| step.abs() > 1) else { return Some([first, last]) };
        let distance = self.guards.op(BinaryOp::Sub, last, first);
        let spare = self.guards.with(BinaryOp::Rem, distance, step.abs());
        Some([first, self.guards.op(BinaryOp::Sub, last, spare)])
    }

    fn guard(&mut self, check: Value, is_after_test: bool, ends: &mut Option<[Value; 2]>) -> Option<()> {
        let Node { op: Op::Check(cond, num, _), args, .. } = self.guards.graph[check].clone() else { return None };
        let limit = self.guards.fixed(args[1])?;
        if self.guards.is_fixed(args[0]) {
            let value = self.guards.fixed(args[0])?;
            return self.guards.require(cond.negated(num), value, limit);
        }
        let [first, mut last] = ends.or_else(|| self.ends())?;
        *ends = Some([first, last]);
        if !is_after_test {
            let step = self.guards.wide(self.guards.counted.step);
            last = self.guards.op(BinaryOp::Add, last, step);
        }
        let limit = self.guards.append(Op::Unary(UnaryOp::ToU64, Num::I32), Num::I64, &[limit]);
        [first, last].into_iter().try_for_each(|end| {
            let index = self.exact(args[0], end, first)?;
            self.guards.require(Cond::LtU, index, limit)
        })
    }
}
