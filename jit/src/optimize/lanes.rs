//! Simplifies operations on vectors. Above all it undoes the taking apart and putting together that happens when a
//! vector is copied as fields, as every `Vector3` is.

use super::simplify::{argument, simplify};
use crate::graph::{Graph, Node, Op, Value};
use ilrun_ir::{Lane, Num, Vector, VectorOp};
use std::array::from_fn;

pub fn simplify_vector(graph: &mut Graph, node: &mut Node, op: VectorOp, lane: Lane) -> Option<Value> {
    let constant = |&arg: &Value| graph.vector(arg).or_else(|| graph.number(arg).map(VectorOp::from_scalar));
    if node.args.iter().all(|arg| constant(arg).is_some()) {
        let [a, b, c] = from_fn(|index| node.args.get(index).and_then(constant).unwrap_or_default());
        let result = op.apply(lane, &a, &b, &c);
        return Some(match node.num {
            Num::V128 => graph.vector_constant(result),
            num => graph.int(num, VectorOp::to_scalar(result)),
        });
    }
    match op {
        VectorOp::Extract => extract(graph, node, lane),
        VectorOp::Insert => insert(graph, node, lane),
        VectorOp::Select if graph.vector(node.args[0]) == Some([0; 16]) => Some(node.args[2]),
        VectorOp::Select if graph.vector(node.args[0]) == Some([0xFF; 16]) => Some(node.args[1]),
        VectorOp::Splat => splat(graph, node, lane),
        VectorOp::Select if graph.vector(node.args[2]) == Some([0; 16]) => {
            *node = Node::new(Op::Vector(VectorOp::And, lane), Num::V128, &node.args[..2]);
            None
        }
        VectorOp::Permute => {
            let indexes = graph.vector(node.args[2])?;
            (0..2).find(|&source| indexes == from_fn(|byte| (16 * source + byte) as u8)).map(|source| node.args[source])
        }
        _ => None,
    }
}

/// The offset of the lane that a constant numbers.
fn start_of(graph: &Graph, lane: Lane, number: Value) -> Option<usize> {
    Some(graph.number(number)? as usize * lane.size() as usize)
}

fn extract(graph: &mut Graph, node: &mut Node, lane: Lane) -> Option<Value> {
    let (vector, size) = (node.args[0], lane.size() as usize);
    let start = start_of(graph, lane, node.args[1])?;
    // A smaller lane would cut the scalar down.
    let is_same = |other: Lane| other.scalar() == lane.scalar() && size >= 4;
    let (source, start) = match graph[vector].op {
        Op::Vector(VectorOp::Splat, other) if is_same(other) => return Some(argument(graph, vector, 0)),
        Op::Vector(VectorOp::Insert, other) => {
            let written = start_of(graph, other, argument(graph, vector, 2))?;
            if written < start + size && start < written + other.size() as usize {
                return is_same(other).then(|| argument(graph, vector, 1));
            }
            (argument(graph, vector, 0), start)
        }
        Op::Vector(VectorOp::Permute, _) => {
            let indexes = graph.vector(argument(graph, vector, 2))?;
            let first = usize::from(indexes[start]);
            let is_whole_lane = (0..size).all(|byte| usize::from(indexes[start + byte]) == first + byte);
            if !is_whole_lane || first % size != 0 || first >= 32 {
                return None;
            }
            (argument(graph, vector, first / 16), first % 16)
        }
        _ => return None,
    };
    (node.args[0], node.args[1]) = (source, graph.int(Num::I32, (start / size) as i64));
    simplify(graph, node)
}

/// Spares a lane that is spread over a vector its way through an integer register.
fn splat(graph: &mut Graph, node: &mut Node, lane: Lane) -> Option<Value> {
    let (scalar, size) = (node.args[0], lane.size() as usize);
    if !matches!(graph[scalar].op, Op::Vector(VectorOp::Extract, other) if other.size() == lane.size()) {
        return None;
    }
    let (source, start) = (argument(graph, scalar, 0), start_of(graph, lane, argument(graph, scalar, 1))?);
    let indexes = graph.vector_constant(from_fn(|byte| (start + byte % size) as u8));
    *node = Node::new(Op::Vector(VectorOp::Permute, Lane::U8), Num::V128, &[source, source, indexes]);
    None
}

/// Turns a lane that moves between vectors into a permutation, which those after it can join.
fn insert(graph: &mut Graph, node: &mut Node, lane: Lane) -> Option<Value> {
    let (vector, scalar) = (node.args[0], node.args[1]);
    if !matches!(graph[scalar].op, Op::Vector(VectorOp::Extract, other) if other.size() == lane.size()) {
        return None;
    }
    let (source, start) = (argument(graph, scalar, 0), start_of(graph, lane, node.args[2])?);
    if start_of(graph, lane, argument(graph, scalar, 1))? != start {
        return None;
    }
    let (base, mut indexes): (Value, Vector) = match graph[vector].op {
        _ if vector == source => return Some(vector),
        Op::Vector(VectorOp::Permute, _) if argument(graph, vector, 1) == source => {
            (argument(graph, vector, 0), graph.vector(argument(graph, vector, 2))?)
        }
        _ => (vector, from_fn(|byte| byte as u8)),
    };
    (start..start + lane.size() as usize).for_each(|byte| indexes[byte] = 16 + byte as u8);
    let args = [base, source, graph.vector_constant(indexes)];
    *node = Node::new(Op::Vector(VectorOp::Permute, Lane::U8), Num::V128, &args);
    simplify(graph, node)
}
