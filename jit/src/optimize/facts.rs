//! Range analysis: what the branches and checks above a point prove about integers and references.
//!
//! Value numbering reports each condition as it passes it, and a condition holds in every block that its own dominates.
//! To decide a test, this looks for a fact that implies it, or compares the ranges of the two sides, following their
//! definitions a few steps. A counter that starts at a natural number and grows by one under a `<` test cannot overflow,
//! and so is never negative. With the loop's own `i < length`, that is what removes a bounds check.
//!
//! Every search is bounded, and an answer of "unknown" is always safe.

use super::simplify::{argument, decide_ranges, is_valid_address, range};
use crate::cfg::{Cfg, Dominators};
use crate::graph::{BlockRef, Exit, Graph, Op, Value};
use ilrun_ir::{BinaryOp, Cond, Num};
use ilrun_vm::NULL_PAGE_SIZE;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// How far to follow a value's definition.
const MAX_DEPTH: u32 = 4;

/// That a value meets a condition against another, wherever a block dominates.
#[derive(Clone, Copy)]
struct Fact {
    cond: Cond,
    other: Value,
    block: BlockRef,
}

pub struct Facts<'a> {
    cfg: &'a Cfg,
    dominators: &'a Dominators,
    about: FxHashMap<Value, SmallVec<[Fact; 2]>>,
}

/// The condition that holds on entry to a block that only one edge of a branch leads to.
pub fn entry_condition(graph: &Graph, cfg: &Cfg, block: BlockRef) -> Option<(Cond, Value, Value)> {
    let &[(from, edge)] = cfg.incoming(block) else { return None };
    let end = &graph[from].end;
    let Exit::Branch(cond, num @ (Num::I32 | Num::I64)) = end.exit else { return None };
    Some((if edge == 0 { cond } else { cond.negated(num) }, graph.resolve(end.args[0]), graph.resolve(end.args[1])))
}

/// Whether one condition on two values means that another on the same values holds.
fn implies(known: Cond, wanted: Cond) -> bool {
    use Cond::*;
    known == wanted
        || matches!(
            (known, wanted),
            (Eq, Le | Ge | LeU | GeU) | (Lt, Le | Ne) | (Gt, Ge | Ne) | (LtU, LeU | Ne) | (GtU, GeU | Ne)
        )
}

fn signed(cond: Cond) -> Cond {
    match cond {
        Cond::LtU => Cond::Lt,
        Cond::LeU => Cond::Le,
        Cond::GtU => Cond::Gt,
        Cond::GeU => Cond::Ge,
        other => other,
    }
}

impl<'a> Facts<'a> {
    pub fn new(cfg: &'a Cfg, dominators: &'a Dominators) -> Facts<'a> {
        Facts { cfg, dominators, about: FxHashMap::default() }
    }

    /// Records that a condition holds from here on in a block, and in all that it dominates.
    pub fn learn(&mut self, graph: &Graph, block: BlockRef, (cond, a, b): (Cond, Value, Value)) {
        for (value, cond, other) in [(a, cond, b), (b, cond.swapped(), a)] {
            if graph.bits(value).is_none() {
                self.about.entry(value).or_default().push(Fact { cond, other, block });
            }
        }
    }

    fn known(&self, value: Value, at: BlockRef) -> impl Iterator<Item = Fact> {
        // The newest few are the likeliest to apply, and a bound keeps huge methods linear.
        let facts = self.about.get(&value).into_iter().flat_map(|facts| facts.iter().rev().take(32));
        facts.copied().filter(move |fact| self.dominators.dominates(fact.block, at))
    }

    /// The constant that a value has been found equal to.
    pub fn constant(&self, graph: &Graph, value: Value, at: BlockRef) -> Option<Value> {
        self.known(value, at)
            .find(|fact| fact.cond == Cond::Eq && graph.bits(fact.other).is_some())
            .map(|fact| fact.other)
    }

    pub fn decide(&self, graph: &Graph, at: BlockRef, cond: Cond, num: Num, a: Value, b: Value) -> Option<bool> {
        if num.is_float() {
            return None;
        }
        let by_range =
            || (num == Num::I32).then(|| decide_ranges(cond, self.range(graph, at, a, 0), self.range(graph, at, b, 0)));
        [(cond, true), (cond.negated(num), false)]
            .into_iter()
            .find(|&(cond, _)| self.proves(graph, at, cond, num, a, b))
            .map(|(_, holds)| holds)
            .or_else(|| by_range().flatten())
    }

    fn proves(&self, graph: &Graph, at: BlockRef, cond: Cond, num: Num, a: Value, b: Value) -> bool {
        let is_natural = |value| num == Num::I32 && self.range(graph, at, value, 0).0 >= 0;
        for fact in self.known(a, at).filter(|fact| fact.other == b) {
            // Signed and unsigned order agree once the right one of the two is known not to be negative.
            let (smaller, larger) = if matches!(signed(fact.cond), Cond::Lt | Cond::Le) { (a, b) } else { (b, a) };
            let both_natural = || is_natural(if fact.cond == signed(fact.cond) { smaller } else { larger });
            if implies(fact.cond, cond) || (implies(signed(fact.cond), signed(cond)) && both_natural()) {
                return true;
            }
        }
        match (cond, num, graph.bits(b)) {
            (Cond::Ne, Num::I64, Some(0)) => {
                self.known(a, at).any(|fact| fact.cond == Cond::GeU && graph.bits(fact.other) > Some(0))
            }
            (Cond::GeU, Num::I64, Some(limit)) if limit == NULL_PAGE_SIZE as i64 => {
                self.is_offset_of_valid(graph, at, a, b, 0)
            }
            (Cond::LtU, Num::I32, _) => match graph[a].op {
                Op::Binary(BinaryOp::RemU, _) => argument(graph, a, 1) == b,
                _ => is_natural(a) && self.is_below(graph, at, a, b, 0),
            },
            _ => false,
        }
    }

    /// An address that is worked out from a valid one is as valid as unsafe code can ask for.
    fn is_offset_of_valid(&self, graph: &Graph, at: BlockRef, value: Value, limit: Value, depth: u32) -> bool {
        is_valid_address(graph, value)
            || self.known(value, at).any(|fact| fact.cond == Cond::GeU && fact.other == limit)
            || (depth < MAX_DEPTH
                && matches!(graph[value].op, Op::Binary(BinaryOp::Add, _))
                && self.is_offset_of_valid(graph, at, argument(graph, value, 0), limit, depth + 1))
    }

    /// Whether a natural number is less than a limit, by way of another value.
    fn is_below(&self, graph: &Graph, at: BlockRef, value: Value, limit: Value, depth: u32) -> bool {
        let is_at_most = |bound: Value| {
            bound == limit
                || self.known(bound, at).any(|fact| fact.other == limit && matches!(fact.cond, Cond::Le | Cond::Lt))
        };
        let natural_and_smaller = |value: Value| match graph[value].op {
            Op::Binary(BinaryOp::Add, _) if graph.number(argument(graph, value, 1)).is_some_and(|step| step < 0) => {
                Some(argument(graph, value, 0)).filter(|&from| self.range(graph, at, from, 0).0 >= 0)
            }
            _ => None,
        };
        self.known(value, at).any(|fact| fact.cond == Cond::Lt && is_at_most(fact.other))
            || natural_and_smaller(value).is_some_and(|from| {
                is_at_most(from) || (depth < MAX_DEPTH && self.is_below(graph, at, from, limit, depth + 1))
            })
    }

    /// The least and greatest that a 32-bit integer can be at a block.
    pub fn range(&self, graph: &Graph, at: BlockRef, value: Value, depth: u32) -> (i64, i64) {
        let (mut least, mut most) = range(graph, value);
        if depth >= MAX_DEPTH || least == most {
            return (least, most);
        }
        let of_argument = |index| self.range(graph, at, argument(graph, value, index), depth + 1);
        match graph[value].op {
            Op::Param(header) if self.only_counts_up(graph, header, value, depth) => least = 0,
            Op::Binary(BinaryOp::Add, _) => {
                let (a, b) = (of_argument(0), of_argument(1));
                if a.0 + b.0 >= least && a.1 + b.1 <= most {
                    (least, most) = (a.0 + b.0, a.1 + b.1);
                }
            }
            Op::Binary(BinaryOp::Shr | BinaryOp::ShrU | BinaryOp::And, _) if let (0.., bound) = of_argument(0) => {
                (least, most) = (least.max(0), most.min(bound));
            }
            _ => {}
        }
        for fact in self.known(value, at) {
            let other = range(graph, fact.other);
            match fact.cond {
                Cond::Eq => (least, most) = (least.max(other.0), most.min(other.1)),
                Cond::Ne if other == (least, least) => least += 1,
                Cond::Lt => most = most.min(other.1 - 1),
                Cond::Le => most = most.min(other.1),
                Cond::Gt => least = least.max(other.0 + 1),
                Cond::Ge => least = least.max(other.0),
                Cond::LtU if other.0 >= 0 => (least, most) = (least.max(0), most.min(other.1 - 1)),
                Cond::LeU if other.0 >= 0 => (least, most) = (least.max(0), most.min(other.1)),
                Cond::GtU if least >= 0 && other.0 >= 0 => least = least.max(other.0 + 1),
                Cond::GeU if least >= 0 && other.0 >= 0 => least = least.max(other.0),
                _ => {}
            }
        }
        (least, most)
    }

    /// Whether a parameter starts as a natural number, and then grows by one only while below some bound.
    fn only_counts_up(&self, graph: &Graph, header: BlockRef, param: Value, depth: u32) -> bool {
        let Some(index) = graph[header].params.iter().position(|&other| other == param) else { return false };
        let edges = self.cfg.incoming(header);
        let is_natural_step = |&(from, edge): &(BlockRef, usize)| {
            // The edge may have been folded away since the predecessors were listed.
            let Some(edge) = graph[from].end.edges.get(edge).filter(|edge| edge.to == header) else { return false };
            let next = graph.resolve(edge.args[index]);
            if step_from(graph, next, param) != Some(1) {
                return next == param
                    || (self.cfg.rank(from) < self.cfg.rank(header)
                        && self.range(graph, from, next, depth + 1).0 >= 0);
            }
            let mut conditions = self
                .dominators
                .chain(from)
                .take_while(|&block| block != header)
                .filter_map(|block| entry_condition(graph, self.cfg, block));
            conditions.any(|(cond, a, b)| (cond, a) == (Cond::Lt, param) || (cond, b) == (Cond::Gt, param))
        };
        !edges.is_empty() && edges.iter().all(is_natural_step)
    }
}

/// The constant that was added to one integer to give another.
pub fn step_from(graph: &Graph, next: Value, of: Value) -> Option<i64> {
    let is_sum =
        matches!(graph[next].op, Op::Binary(BinaryOp::Add, Num::I32 | Num::I64)) && argument(graph, next, 0) == of;
    is_sum.then(|| graph.number(argument(graph, next, 1))).flatten().filter(|&step| step != 0)
}
