//! If-conversion: replaces a branch that only chooses between values with conditional moves.
//!
//! Both arms then always run, so each may hold only a little arithmetic that cannot fail. A branch that the processor
//! predicts is cheaper than that, so the profile must show that both ways are taken.

use crate::cfg::Cfg;
use crate::graph::{BlockRef, Edge, Exit, Graph, Node, Op, Terminator, Value};
use ilrun_ir::{BinaryOp, Num, UnaryOp};

/// A branch whose rarer side is taken at least this often is worth removing.
const UNPREDICTABLE_SHARE: f32 = 0.15;
/// The same, where neither side has any work to skip.
const BARE_SHARE: f32 = 0.01;
const MAX_NODES_PER_ARM: usize = 2;
const MAX_SELECTS: usize = 2;

/// Tells whether anything changed.
pub fn run(graph: &mut Graph, cfg: &mut Cfg) -> bool {
    let changed = cfg.order.iter().rev().filter_map(|&block| convert(graph, cfg, block)).count() > 0;
    if changed {
        *cfg = Cfg::new(graph);
    }
    changed
}

/// Where an edge ends up, and the block of cheap nodes that it passes on the way.
fn arm(graph: &Graph, cfg: &Cfg, edge: &Edge) -> (Edge, Option<BlockRef>) {
    use BinaryOp::*;
    let block = &graph[edge.to];
    let is_cheap = |&value: &Value| match graph[value].op {
        Op::Binary(Add | Sub | And | Or | Xor | Shl | Shr | ShrU, num)
        | Op::Unary(UnaryOp::Neg | UnaryOp::Not, num) => !num.is_float(),
        Op::Binary(Mul | Div, Num::I32 | Num::I64) => matches!(graph.bits(graph[value].args[1]), Some(2..=4)),
        _ => false,
    };
    let is_arm = cfg.incoming(edge.to).len() == 1 && block.end.exit == Exit::Jump && block.params.is_empty();
    if is_arm && block.nodes.len() <= MAX_NODES_PER_ARM && block.nodes.iter().all(is_cheap) {
        return (block.end.edges[0].clone(), Some(edge.to));
    }
    (edge.clone(), None)
}

fn convert(graph: &mut Graph, cfg: &Cfg, block: BlockRef) -> Option<()> {
    let end = graph[block].end.clone();
    let Exit::Branch(cond, num) = end.exit else { return None };
    let ((then, then_arm), (otherwise, otherwise_arm)) =
        (arm(graph, cfg, &end.edges[0]), arm(graph, cfg, &end.edges[1]));
    let least = if then_arm.or(otherwise_arm).is_some() { UNPREDICTABLE_SHARE } else { BARE_SHARE };
    let differing = || then.args.iter().zip(&otherwise.args).filter(|(a, b)| a != b);
    if then.to != otherwise.to
        || !(least..=1.0 - least).contains(&end.share?)
        || differing().count() > MAX_SELECTS
        || differing().any(|(&value, _): (&Value, _)| !matches!(graph[value].num, Num::I32 | Num::I64))
    {
        return None;
    }
    for arm in then_arm.into_iter().chain(otherwise_arm) {
        let nodes = std::mem::take(&mut graph[arm].nodes);
        graph[block].nodes.extend(nodes);
    }
    let choose = |(&a, &b): (&Value, &Value)| {
        if a == b {
            return a;
        }
        let select = graph.add(Node::new(Op::Select(cond, num), graph[a].num, &[end.args[0], end.args[1], a, b]));
        *graph[block].nodes.push_mut(select)
    };
    let args = then.args.iter().zip(&otherwise.args).map(choose).collect();
    graph[block].end = Terminator::jump(Edge { to: then.to, args });
    Some(())
}
