//! What `versioning` and `vectorizing` share: loops that count towards a fixed bound, and tests in front of them.
//!
//! Each pass puts a faster way through a loop behind some *guards*, and keeps the loop as it was for when one fails. So
//! a guard may ask for more than is needed, and whatever is unusual, above all an exception, still happens as written.
//! Guards do their arithmetic in 64 bits, where it cannot wrap around.

use super::facts::edge_condition;
use super::peeling::{Storey, hot_loops};
use super::simplify::{decide, simplify};
use crate::cfg::{Cfg, Dominators, Loop};
use crate::graph::{BlockRef, Edge, Exit, Graph, Node, Op, Region, Terminator, Value, Values};
use cranelift_entity::EntitySet;
use ilrun_ir::{BinaryOp, Cond, Num, UnaryOp};
use ilrun_vm::offsets;

/// Each loop that is changed costs time in proportion to the whole function.
const MAX_LOOPS: usize = 16;

/// A loop with one way back, every turn of which compares a 32-bit counter with a fixed bound.
pub struct Counted {
    pub cycle: Loop,
    inside: EntitySet<Value>,
    /// What each of the header's parameters is in the next turn.
    pub next: Values,
    /// Which of them counts, and by how much.
    pub counter: usize,
    pub step: Value,
    /// The block that ends with the test, and the one that it lets the loop go on to.
    pub test: BlockRef,
    pub after_test: BlockRef,
    /// The loop goes on while the counter plus `ahead` meets this condition against the bound.
    ahead: Option<Value>,
    cond: Cond,
    bound: Value,
    /// How often it goes round for each entry.
    pub turns: f32,
}

/// Lets `change` look at each hot, small loop that is counted, and tells whether it has changed any.
pub fn change_each(
    graph: &mut Graph,
    cfg: &mut Cfg,
    storey: Storey,
    change: fn(&mut Graph, &mut Cfg, &Dominators, &Counted) -> Option<()>,
) -> bool {
    let mut loops = hot_loops(graph, cfg, storey, |_, cfg, _, cycle| cycle.latches(cfg).count() == 1);
    loops.sort_by(|a, b| graph[b.header].weight.total_cmp(&graph[a.header].weight));
    let (mut dominators, mut changed, block_count) = (None, false, graph.blocks.len());
    for cycle in loops.into_iter().take(MAX_LOOPS) {
        let known = dominators.get_or_insert_with(|| Dominators::new(cfg));
        if Counted::of(graph, cfg, known, cycle).and_then(|counted| change(graph, cfg, known, &counted)).is_some() {
            (dominators, changed) = (None, true);
        }
    }
    // One that gave up has left blocks behind, though no edge leads to them.
    if graph.blocks.len() > block_count {
        *cfg = Cfg::new(graph);
    }
    changed
}

impl Counted {
    fn of(graph: &Graph, cfg: &Cfg, dominators: &Dominators, cycle: Loop) -> Option<Counted> {
        let (mut inside, (latch, back)) = (EntitySet::new(), cycle.latches(cfg).next()?);
        inside.extend(cycle.blocks.iter().flat_map(|&block| graph.values_of(block)));
        let (params, next) = (&graph[cycle.header].params, graph[latch].end.edges[back].args.clone());
        let added = |sum: Value, to: Value| added_to(graph, &inside, sum, to);
        let mut always = cycle.blocks.iter().filter(|&&block| dominators.dominates(block, latch));
        let (test, after_test, counter, step, ahead, cond, bound) = always.find_map(|&test| {
            let edges = &graph[test].end.edges;
            let stays = edges.iter().position(|edge| cycle.contains(edge.to))?;
            let (cond, a, b) = edge_condition(graph, test, stays).filter(|_| !cycle.contains(edges[1 - stays].to))?;
            let (cond, tested, bound) = if inside.contains(b) { (cond.swapped(), b, a) } else { (cond, a, b) };
            let counter = params.iter().position(|&param| param == tested || added(tested, param).is_some())?;
            let step = added(next[counter], params[counter])?;
            let approaches = match (cond, graph.number(step)) {
                (Cond::Lt | Cond::Le | Cond::LtU, step) => step.is_none_or(|step| step > 0),
                (Cond::Gt | Cond::Ge, Some(step)) => step < 0,
                _ => false,
            };
            (approaches && !inside.contains(bound) && graph[tested].num == Num::I32)
                .then(|| (test, edges[stays].to, counter, step, added(tested, params[counter]), cond, bound))
        })?;
        // Code that takes over from the interpreter has no profile of how often its own loop is entered.
        let is_entered_for = graph.is_loop && graph[cycle.header].weight == 1.0;
        let turns =
            if is_entered_for { f32::INFINITY } else { graph[cycle.header].weight / cycle.entry_weight(graph, cfg) };
        Some(Counted { cycle, inside, next, counter, step, test, after_test, ahead, cond, bound, turns })
    }

    pub fn contains(&self, value: Value) -> bool {
        self.inside.contains(value)
    }

    pub fn counts_up(&self) -> bool {
        !matches!(self.cond, Cond::Gt | Cond::Ge)
    }

    /// How often its test lets it go on, if that follows from constants and is no more than `most`.
    pub fn known_turns(&self, graph: &Graph, cfg: &Cfg, most: usize) -> Option<usize> {
        let [(from, edge)] = self.cycle.entries(cfg).collect::<Vec<_>>()[..] else { return None };
        let number = |value: Value| graph.number(value).map(|number| number as i32);
        let (first, step) = (number(graph[from].end.edges[edge].args[self.counter])?, number(self.step)?);
        let (ahead, bound) = (self.ahead.map_or(Some(0), number)?, number(self.bound)?);
        let tested = std::iter::successors(Some(first.wrapping_add(ahead)), |last| Some(last.wrapping_add(step)));
        tested.take(most + 1).position(|tested| !self.cond.holds(Num::I32, tested.into(), bound.into()))
    }

    /// For one of the header's parameters that changes by a constant in each turn: which it is, and that constant.
    pub fn induction(&self, graph: &Graph, value: Value) -> Option<(usize, i64)> {
        let index = graph[self.cycle.header].params.iter().position(|&param| param == value)?;
        Some((index, graph.number(added_to(graph, &self.inside, self.next[index], value)?)?))
    }
}

/// What was added to one integer to give another, if the loop does not change that.
pub fn added_to(graph: &Graph, inside: &EntitySet<Value>, sum: Value, to: Value) -> Option<Value> {
    let (Op::Binary(BinaryOp::Add, Num::I32 | Num::I64), &[a, b]) = (graph[sum].op, &graph[sum].args[..]) else {
        return None;
    };
    [(a, b), (b, a)].into_iter().find(|&(a, b)| a == to && !inside.contains(b)).map(|(_, added)| added)
}

/// A chain of blocks that test, and which no edge leads to until it is [installed](Guards::install).
pub struct Guards<'a> {
    pub graph: &'a mut Graph,
    pub counted: &'a Counted,
    first: BlockRef,
    pub last: BlockRef,
    /// What the header's parameters are at first.
    pub starts: Values,
    /// Is reached when a guard fails. The pass ends it.
    pub fallback: BlockRef,
}

impl<'a> Guards<'a> {
    pub fn new(graph: &'a mut Graph, cfg: &Cfg, counted: &'a Counted, fallback_share: f32) -> Guards<'a> {
        let (cycle, weight) = (&counted.cycle, counted.cycle.entry_weight(graph, cfg));
        let (first, fallback) =
            (graph.add_block_before(cycle.header, weight), graph.add_block(weight * fallback_share));
        let starts = match cycle.entries(cfg).collect::<Vec<_>>()[..] {
            [(from, edge)] => graph[from].end.edges[edge].args.clone(),
            _ => graph[first].params[..].into(),
        };
        Guards { graph, counted, first, last: first, starts, fallback }
    }

    /// Makes the loop's entries lead to the guards, and those along an edge.
    pub fn install(&mut self, cfg: &Cfg, onward: Edge) {
        self.counted.cycle.entries(cfg).for_each(|(from, edge)| self.graph[from].end.edges[edge].to = self.first);
        self.graph[self.last].end = Terminator::jump(onward);
    }

    pub fn append_to(&mut self, block: BlockRef, op: Op, num: Num, args: &[Value]) -> Value {
        let mut node = Node::new(op, num, args);
        simplify(self.graph, &mut node).unwrap_or_else(|| {
            let value = self.graph.add(node);
            *self.graph[block].nodes.push_mut(value)
        })
    }

    pub fn append(&mut self, op: Op, num: Num, args: &[Value]) -> Value {
        self.append_to(self.last, op, num, args)
    }

    pub fn wide(&mut self, value: Value) -> Value {
        self.append(Op::Unary(UnaryOp::ToI64, Num::I32), Num::I64, &[value])
    }

    pub fn op(&mut self, op: BinaryOp, a: Value, b: Value) -> Value {
        let num = self.graph[a].num;
        self.append(Op::Binary(op, num), num, &[a, b])
    }

    pub fn with(&mut self, op: BinaryOp, a: Value, b: i64) -> Value {
        let b = self.graph.int(self.graph[a].num, b);
        self.op(op, a, b)
    }

    /// Gives `None` if it is certain to fail.
    pub fn require(&mut self, cond: Cond, a: Value, b: Value) -> Option<()> {
        let (mut test, mut args) = ((cond, self.graph[a].num), [a, b]);
        if let Some(holds) = decide(self.graph, &mut test, &mut args) {
            return holds.then_some(());
        }
        let next = self.graph.add_block(self.graph[self.last].weight);
        let edges = [Edge::to(next), Edge::to(self.fallback)];
        self.graph[std::mem::replace(&mut self.last, next)].end =
            Terminator::new(Exit::Branch(test.0, test.1), &args, edges);
        Some(())
    }

    pub fn require_with(&mut self, cond: Cond, a: Value, b: i64) -> Option<()> {
        let b = self.graph.int(self.graph[a].num, b);
        self.require(cond, a, b)
    }

    /// Whether a value is the same in every turn, and can be had in front of the loop.
    pub fn is_fixed(&self, value: Value) -> bool {
        let node = &self.graph[value];
        let is_outside = |&arg: &Value| !self.counted.contains(arg);
        is_outside(&value)
            || match node.op {
                Op::Interior(..) | Op::Scaled(_) => node.args.iter().all(is_outside),
                Op::Load(access) if access.region == Region::Immutable && access.offset == offsets::LENGTH as i32 => {
                    is_outside(&node.args[0]) && !self.graph.speculated.contains(node.args[0])
                }
                _ => false,
            }
    }

    /// Such a value, in front of the loop.
    pub fn fixed(&mut self, value: Value) -> Option<Value> {
        let Node { op, num, args, .. } = self.graph[value].clone();
        if !self.counted.contains(value) || !self.is_fixed(value) {
            return self.is_fixed(value).then_some(value);
        }
        if let Op::Load(_) = op {
            self.require_with(Cond::Ne, args[0], 0)?;
        }
        Some(self.append(op, num, &args))
    }

    /// The counter's first value, and the farthest with which the test lets the loop go on, in 64 bits. Requires that
    /// neither the counter nor what is tested wraps around on the way.
    pub fn span(&mut self) -> Option<[Value; 2]> {
        let Counted { counter, step, ahead, cond, bound, .. } = *self.counted;
        let (within, end) = if self.counted.counts_up() { (Cond::Le, i32::MAX) } else { (Cond::Ge, i32::MIN) };
        let (first, wide_bound) = (self.wide(self.starts[counter]), self.wide(bound));
        let inward = match cond {
            Cond::Lt | Cond::LtU => -1,
            Cond::Gt => 1,
            _ => 0,
        };
        let mut last = self.with(BinaryOp::Add, wide_bound, inward);
        let known_step = self.graph.number(step);
        if known_step.is_none() {
            self.require_with(Cond::Gt, step, 0)?;
        }
        let wide_step = self.wide(step);
        if known_step != Some(-inward) {
            let beyond = self.op(BinaryOp::Add, last, wide_step);
            self.require_with(within, beyond, end.into())?;
        }
        let mut first_tested = first;
        if let Some(ahead) = ahead {
            let wide_ahead = self.wide(ahead);
            (first_tested, last) =
                (self.op(BinaryOp::Add, first, wide_ahead), self.op(BinaryOp::Sub, last, wide_ahead));
            let above_least = self.with(BinaryOp::Sub, first_tested, i32::MIN.into());
            self.require_with(Cond::LeU, above_least, u32::MAX.into())?;
            if ahead != step {
                let beyond = self.op(BinaryOp::Add, last, wide_step);
                self.require_with(within, beyond, end.into())?;
            }
        }
        if cond == Cond::LtU {
            let signs = self.op(BinaryOp::Or, first_tested, wide_bound);
            self.require_with(Cond::Ge, signs, 0)?;
        }
        Some([first, last])
    }
}
