//! Range analysis: what the branches and checks above a point prove about integers and references.
//!
//! Value numbering reports each condition as it passes it, and a condition holds in every block that its own dominates.
//! To decide a test, this looks for a fact that implies it, or compares the ranges of the two sides, following their
//! definitions a few steps. A counter that moves only under a test which keeps it from wrapping around stays between its
//! start and that bound. With the loop's own `i < length`, that is what removes a bounds check.
//!
//! Every search is bounded, and an answer of "unknown" is always safe.

use super::simplify::{ANY, argument, decide_ranges, is_valid_address, range};
use crate::cfg::{Cfg, Dominators};
use crate::graph::{BlockRef, Exit, Graph, Op, Value};
use ilrun_ir::{BinaryOp, Cond, Num, UnaryOp};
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
    edge_condition(graph, from, edge)
}

pub fn edge_condition(graph: &Graph, from: BlockRef, edge: usize) -> Option<(Cond, Value, Value)> {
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
        let only_falls_from_below = |header| {
            let found = self.induction(graph, header, value, depth).filter(|found| !found.grows);
            found.is_some_and(|found| {
                found.starts.iter().all(|&(from, start)| self.is_below(graph, from, start, limit, depth + 1))
            })
        };
        self.known(value, at).any(|fact| fact.cond == Cond::Lt && is_at_most(fact.other))
            || matches!(graph[value].op, Op::Param(header) if depth < MAX_DEPTH && only_falls_from_below(header))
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
            Op::Param(header) if let Some(found) = self.induction(graph, header, value, depth) => {
                (least, most) = found.range
            }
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
        self.known(value, at).fold((least, most), |known, fact| narrowed(known, fact.cond, range(graph, fact.other)))
    }

    /// What a loop's parameter is at first, and how it changes. Nothing is known of one that may wrap around.
    fn induction(&self, graph: &Graph, header: BlockRef, param: Value, depth: u32) -> Option<Induction> {
        let index =
            graph[header].params.iter().position(|&other| other == param).filter(|_| self.cfg.is_cycle_head(header))?;
        let mut found = Induction { starts: SmallVec::new(), range: (i64::MAX, i64::MIN), grows: false };
        let mut turns = SmallVec::<[_; 2]>::new();
        for &(from, edge) in self.cfg.incoming(header) {
            // The edge may have been folded away since the predecessors were listed.
            let next = graph.resolve(graph[from].end.edges.get(edge).filter(|edge| edge.to == header)?.args[index]);
            if self.cfg.rank(from) < self.cfg.rank(header) {
                let start = self.range(graph, from, next, depth + 1);
                found.range = (found.range.0.min(start.0), found.range.1.max(start.1));
                found.starts.push((from, next));
            } else if next != param {
                turns.push((from, edge, next));
            }
        }
        let (first, is_single) = (found.range, turns.len() == 1);
        for (from, edge, next) in turns {
            let is_narrowed =
                matches!(graph[next].op, Op::Unary(UnaryOp::ToI8 | UnaryOp::ToU8 | UnaryOp::ToI16 | UnaryOp::ToU16, _));
            let (sum, room) = if is_narrowed { (argument(graph, next, 0), range(graph, next)) } else { (next, ANY) };
            if graph[sum].op != Op::Binary(BinaryOp::Add, Num::I32) || argument(graph, sum, 0) != param {
                return None;
            }
            let step = self.range(graph, from, argument(graph, sum, 1), depth + 2);
            let passed = self.dominators.chain(from).take_while(|&block| block != header);
            let conditions = passed.filter_map(|block| entry_condition(graph, self.cfg, block));
            let (mut before, mut always) = (ANY, ANY);
            for (cond, a, b) in conditions.chain(edge_condition(graph, from, edge)) {
                for (cond, tested, bound) in [(cond, a, b), (cond.swapped(), b, a)] {
                    let allowed = || narrowed(ANY, cond, range(graph, bound));
                    let known = match () {
                        () if tested == param => allowed(),
                        // Then each turn but the first begins with what the test has let pass.
                        () if tested == next && is_single => {
                            always = (allowed().0.min(first.0), allowed().1.max(first.1));
                            always
                        }
                        () => ANY,
                    };
                    before = (before.0.max(known.0), before.1.min(known.1));
                }
            }
            if step.0 >= 0 && before.1 + step.1 <= room.1 && first.0 >= room.0 && (is_single || !is_narrowed) {
                (found.range.1, found.grows) = (found.range.1.max(before.1 + step.1), true);
            } else if step.1 <= 0 && before.0 + step.0 >= room.0 && first.1 <= room.1 && (is_single || !is_narrowed) {
                found.range.0 = found.range.0.min(before.0 + step.0);
            } else {
                return None;
            }
            found.range = (found.range.0.max(always.0), found.range.1.min(always.1));
        }
        (!found.starts.is_empty()).then_some(found)
    }
}

struct Induction {
    /// Each with the block that it comes from.
    starts: SmallVec<[(BlockRef, Value); 1]>,
    range: (i64, i64),
    grows: bool,
}

/// What is left of a range once its value has met a condition against one in another.
fn narrowed((least, most): (i64, i64), cond: Cond, other: (i64, i64)) -> (i64, i64) {
    match cond {
        Cond::Eq => (least.max(other.0), most.min(other.1)),
        Cond::Ne if other == (least, least) => (least + 1, most),
        Cond::Lt => (least, most.min(other.1 - 1)),
        Cond::Le => (least, most.min(other.1)),
        Cond::Gt => (least.max(other.0 + 1), most),
        Cond::Ge => (least.max(other.0), most),
        Cond::LtU if other.0 >= 0 => (least.max(0), most.min(other.1 - 1)),
        Cond::LeU if other.0 >= 0 => (least.max(0), most.min(other.1)),
        Cond::GtU if least >= 0 && other.0 >= 0 => (least.max(other.0 + 1), most),
        Cond::GeU if least >= 0 && other.0 >= 0 => (least.max(other.0), most),
        _ => (least, most),
    }
}

/// The constant that was added to one integer to give another.
pub fn step_from(graph: &Graph, next: Value, of: Value) -> Option<i64> {
    let is_sum =
        matches!(graph[next].op, Op::Binary(BinaryOp::Add, Num::I32 | Num::I64)) && argument(graph, next, 0) == of;
    is_sum.then(|| graph.number(argument(graph, next, 1))).flatten().filter(|&step| step != 0)
}
