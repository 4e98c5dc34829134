//! Vectorises counted loops over arrays and spans: maps, fills, searches and comparisons, and reductions of integers.
//!
//! A loop on vectors goes in front of the original, and does a whole *batch* of turns at a time, or none of them. It hands
//! over when less than a batch is left, or when any turn of the next would leave the loop. So the original does the last
//! turns, takes every exit, and defines all that is used afterwards. The loop must have lost its checks by then.
//!
//! A batch loads, then tests, and only then stores. That is what the turns would have done one by one, unless one of them
//! stores where another reads, which guards rule out. Floats are never summed across lanes, since that would round
//! differently. `batches` gives the values as vectors.

use super::alias::Location;
use super::batches::{Batch, Joins, Stream};
use super::counters::{Counted, Guards, change_each};
use super::facts::Facts;
use super::peeling::Storey;
use crate::cfg::{Cfg, Dominators};
use crate::graph::{Access, BlockRef, Edge, Exit, Graph, Node, Op, Region, Terminator, Value, Values};
use ilrun_ir::{BinaryOp, Cond, Lane, Num, UnaryOp, VectorOp};
use ilrun_vm::Scalar;

/// A loop must go round for this many batches to be worth it, and for this many to get batches of twice the size.
const MIN_BATCHES: f32 = 2.0;
const DOUBLING_BATCHES: f32 = 12.0;
const MIN_TURNS: f32 = 14.0;
const MAX_OVERLAP_GUARDS: usize = 8;
/// A batch may have as many nodes as its turns have, and these for its guards and constants.
const MAX_SET_UP: usize = 80;
/// How many turns the original is then expected to make.
const TURNS_LEFT: f32 = 4.0;

/// Tells whether there were any.
pub fn run(graph: &mut Graph, cfg: &mut Cfg) -> bool {
    change_each(graph, cfg, Storey::Innermost, vectorize)
}

/// One turn, as a straight line.
#[derive(Default)]
struct Turn {
    /// In order.
    accesses: Vec<Value>,
    /// The conditions on which it leaves the loop, but for the counter's.
    exits: Vec<(Cond, Num, [Value; 2])>,
    joins: Joins,
}

impl Turn {
    fn of(graph: &mut Graph, cfg: &Cfg, counted: &Counted) -> Option<Turn> {
        let (mut turn, cycle, mut block) = (Turn::default(), &counted.cycle, counted.cycle.header);
        loop {
            for &node in &graph[block].nodes {
                match graph[node].op {
                    Op::Load(access) | Op::Store(access, _) if is_plain(access) => turn.accesses.push(node),
                    op if is_pure(op) => {}
                    _ => return None,
                }
            }
            let end = graph[block].end.clone();
            let onward = match (end.exit, end.edges.iter().position(|edge| !cycle.contains(edge.to))) {
                (Exit::Jump, _) => end.edges[0].clone(),
                (Exit::Branch(cond, num), Some(leaves)) => {
                    let cond = if leaves == 0 { cond } else { cond.negated(num) };
                    turn.exits.extend((block != counted.test).then(|| (cond, num, [end.args[0], end.args[1]])));
                    end.edges[1 - leaves].clone()
                }
                (Exit::Branch(cond, num), None) => {
                    let [then, otherwise] = [0, 1].map(|edge| past_arm(graph, cfg, &end.edges[edge]));
                    let choose = |(&a, &b): (&Value, &Value)| match a == b {
                        true => a,
                        false => *turn.joins.choices.push_mut(graph.add(Node::new(
                            Op::Select(cond, num),
                            graph[a].num,
                            &[end.args[0], end.args[1], a, b],
                        ))),
                    };
                    let args = then.args.iter().zip(&otherwise.args).map(choose).collect();
                    (then.to == otherwise.to).then_some(Edge { to: then.to, args })?
                }
                _ => return None,
            };
            if onward.to == cycle.header {
                return Some(turn);
            }
            turn.joins.values.extend(graph[onward.to].params.iter().copied().zip(onward.args));
            block = onward.to;
        }
    }
}

fn is_plain(access: Access) -> bool {
    !matches!(access.scalar, Scalar::Ref | Scalar::ByRef | Scalar::V128)
        && !matches!(access.region, Region::Volatile | Region::Thread)
}

fn is_pure(op: Op) -> bool {
    matches!(op, Op::Unary(..) | Op::Binary(..) | Op::Compare(..) | Op::Select(..) | Op::Interior(..) | Op::Scaled(_))
        && !op.may_throw()
}

/// Where an edge leads, past a block that only computes.
fn past_arm(graph: &Graph, cfg: &Cfg, edge: &Edge) -> Edge {
    let arm = &graph[edge.to];
    let is_arm = cfg.incoming(edge.to).len() == 1 && arm.params.is_empty() && arm.end.exit == Exit::Jump;
    if is_arm && arm.nodes.iter().all(|&node| is_pure(graph[node].op)) { &arm.end.edges[0] } else { edge }.clone()
}

fn access_of(graph: &Graph, node: Value) -> Access {
    let (Op::Load(access) | Op::Store(access, _)) = graph[node].op else {
        unreachable!("it is one of a turn's accesses")
    };
    access
}

/// A parameter that gathers something from every turn, and that nothing else in the loop uses.
struct Reduction {
    index: usize,
    op: VectorOp,
    lane: Lane,
    /// What the batches have gathered so far, lane by lane.
    gathered: Value,
}

fn vectorize(graph: &mut Graph, cfg: &mut Cfg, dominators: &Dominators, counted: &Counted) -> Option<()> {
    let turn = (graph.number(counted.step) == Some(1)).then(|| Turn::of(graph, cfg, counted))??;
    let (header, first_node) = (counted.cycle.header, graph.nodes.len());
    let sizes = || turn.accesses.iter().map(|&node| access_of(graph, node).scalar.size());
    let (least_size, is_uniform) = (sizes().min()?.min(4), sizes().min() == sizes().max());
    let batches = counted.turns / (16 / least_size) as f32;
    if batches < MIN_BATCHES || counted.turns < MIN_TURNS {
        return None;
    }
    let length = 16 / least_size * if is_uniform && sizes().min()? <= 4 && batches >= DOUBLING_BATCHES { 2 } else { 1 };

    let mut guards = Guards::new(graph, cfg, counted, 0.1);
    let [first, last] = guards.span()?;
    let limit = guards.with(BinaryOp::Sub, last, (length - 1).into());
    guards.require(Cond::Le, first, limit)?;
    let (entry_weight, params) = (guards.graph[guards.last].weight, guards.graph[header].params.clone());
    let weight = (guards.graph[header].weight / length as f32).max(if counted.turns.is_finite() { 0.0 } else { 1.0 });
    let (start, done) = (guards.graph.add_block(weight), guards.graph.add_block(entry_weight));
    let mut batch = Batch::new(guards, Facts::new(cfg, dominators), &turn.joins, start, [length, least_size]);
    let streams: Vec<Stream> = turn.accesses.iter().map(|&node| batch.stream_of(node)).collect::<Option<_>>()?;
    guard_overlaps(&mut batch, &turn.accesses, &streams, [first, last])?;

    // The loop on vectors has a parameter for each of the original's.
    let (mut starts, mut reductions) = (batch.guards.starts.clone(), Vec::new());
    for (index, &param) in params.iter().enumerate() {
        if counted.induction(batch.guards.graph, param).is_some() {
            batch.add_induction(param);
            continue;
        }
        let (op, lane) = batch.kind_of_reduction(param, counted.next[index])?;
        starts[index] = batch.neutral(op, lane, starts[index]);
        reductions.push(Reduction { index, op, lane, gathered: batch.guards.graph.add_param(start, Num::V128) });
    }
    let held: Values = batch.guards.graph[start].params[..].into();
    for &(cond, num, args) in &turn.exits {
        batch.leave_if_any(cond, num, args, Edge { to: done, args: held.clone() })?;
    }
    let mut next = held.clone();
    for &Reduction { index, op, lane, gathered } in &reductions {
        next[index] = batch.gather(params[index], counted.next[index], (op, lane), gathered)?;
    }
    batch.store_all(&turn.accesses)?;
    for (index, step) in
        params.iter().filter_map(|&param| counted.induction(batch.guards.graph, param)).collect::<Vec<_>>()
    {
        next[index] = batch.advance(held[index], step);
    }

    let (latch, mut guards) = (batch.current, batch.guards);
    let scalar_nodes: usize = counted.cycle.blocks.iter().map(|&block| guards.graph[block].nodes.len()).sum();
    if guards.graph.nodes.len() - first_node > MAX_SET_UP + scalar_nodes * length as usize {
        return None;
    }
    let limit = guards.append(Op::Unary(UnaryOp::ToI32, Num::I64), Num::I32, &[limit]);
    let edges = [start, done].map(|to| Edge { to, args: next.clone() });
    guards.graph[latch].end = Terminator::new(Exit::Branch(Cond::Le, Num::I32), &[next[counted.counter], limit], edges);
    hand_over(&mut guards, done, &held, &reductions);
    guards.install(cfg, Edge { to: start, args: starts });
    let share = (TURNS_LEFT / counted.turns).clamp(entry_weight / graph[header].weight, 1.0);
    counted.cycle.blocks.iter().for_each(|&block| graph[block].weight *= share);
    *cfg = Cfg::new(graph);
    Some(())
}

/// Leads from the guards that fail, and from the last batch, to the original loop.
fn hand_over(guards: &mut Guards, done: BlockRef, held: &[Value], reductions: &[Reduction]) {
    let header = guards.counted.cycle.header;
    guards.graph[guards.fallback].end = Terminator::jump(Edge { to: header, args: guards.starts.clone() });
    let mut args: Values = held.iter().map(|&param| guards.graph.add_param(done, guards.graph[param].num)).collect();
    for &Reduction { index, op, lane, .. } in reductions {
        let mut vector = args[index];
        for distance in (lane.size().ilog2()..4).map(|log| 1 << log) {
            let indexes = guards.graph.vector_constant(std::array::from_fn(|byte| byte as u8 ^ distance));
            let swapped =
                guards.append_to(done, Op::Vector(VectorOp::Permute, lane), Num::V128, &[vector, vector, indexes]);
            vector = guards.append_to(done, Op::Vector(op, lane), Num::V128, &[vector, swapped]);
        }
        let (num, zero) = (Num::of(lane.scalar()), guards.graph.int(Num::I32, 0));
        args[index] = guards.append_to(done, Op::Vector(VectorOp::Extract, lane), num, &[vector, zero]);
        // The start has stayed out of the vector, since it may be a pointer that the collector must see.
        let scalar_op = match op {
            VectorOp::Add => BinaryOp::Add,
            VectorOp::And => BinaryOp::And,
            VectorOp::Or => BinaryOp::Or,
            VectorOp::Xor => BinaryOp::Xor,
            _ => continue,
        };
        args[index] = guards.append_to(done, Op::Binary(scalar_op, num), num, &[guards.starts[index], args[index]]);
    }
    guards.graph[done].end = Terminator::jump(Edge { to: header, args });
}

/// Requires that no store of a batch falls where a later access of it is, or on another turn's store.
fn guard_overlaps(batch: &mut Batch, accesses: &[Value], streams: &[Stream], [first, last]: [Value; 2]) -> Option<()> {
    let (length, guards, mut count) = (i64::from(batch.length), &mut batch.guards, 0);
    let pairs = (0..accesses.len()).flat_map(|later| (0..later).map(move |earlier| [earlier, later]));
    for pair in pairs {
        let ([a, b], graph) = (pair.map(|index| streams[index]), &*guards.graph);
        let [a_stores, b_stores] = pair.map(|index| matches!(graph[accesses[index]].op, Op::Store(..)));
        let locations = Location::of(graph, accesses[pair[0]]).zip(Location::of(graph, accesses[pair[1]]));
        let may_alias = |(x, y): (Location, Location)| x.base == y.base || x.may_alias(y, graph);
        if !(a_stores || b_stores) || !locations.is_some_and(may_alias) {
            continue;
        }
        let is_same_array = (a.base, a.induction, a.shift, a.size) == (b.base, b.induction, b.shift, b.size);
        let distance = if is_same_array {
            guards.graph.int(Num::I64, b.constant_offset() - a.constant_offset())
        } else {
            count += 1;
            let [from, to] = [a, b].map(|stream| stream.first_address(guards));
            guards.op(BinaryOp::Sub, to, from)
        };
        // The distances that are unsafe are those above `low` and below `high`.
        let (low, high) = if a.size == b.size && a.induction.is_some() && b.induction.is_some() {
            let reach = length * i64::from(a.size);
            // A store may fall behind an earlier load, and on an earlier store of its own turn.
            (guards.graph.int(Num::I64, if a_stores { -reach } else { 0 }), guards.graph.int(Num::I64, reach))
        } else {
            let turns = guards.op(BinaryOp::Sub, last, first);
            let [of_a, of_b] = [a, b].map(|stream| {
                let moved = guards.with(BinaryOp::Mul, turns, stream.induction.map_or(0, |_| stream.size.into()));
                guards.with(BinaryOp::Add, moved, stream.size.into())
            });
            let zero = guards.graph.int(Num::I64, 0);
            (guards.op(BinaryOp::Sub, zero, of_b), of_a)
        };
        if a_stores && b_stores && a.size == b.size && guards.graph.number(distance) == Some(0) {
            continue;
        }
        let least = guards.with(BinaryOp::Add, low, 1);
        let (into, width) = (guards.op(BinaryOp::Sub, distance, least), guards.op(BinaryOp::Sub, high, least));
        guards.require(Cond::GeU, into, width)?;
    }
    (count <= MAX_OVERLAP_GUARDS).then_some(())
}
