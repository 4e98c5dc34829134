//! Loop-invariant code motion: moves what does not change in a loop to a *preheader* in front of it.
//!
//! A node may move once its arguments are all defined outside the loop, and inner loops go first, so a node can leave a
//! whole nest. It then runs even if the loop would never have reached it, so it must be harmless. Arithmetic is, and so is
//! a load that cannot fault and that nothing in the loop can change. What may fail (a check, a division, any other load)
//! moves only from the very start of the loop, before any effect, where it would have failed first anyway. `peeling` deals
//! with the checks that come later.

use super::alias::{Location, stores_in};
use super::facts::entry_condition;
use super::simplify::is_valid_address;
use crate::cfg::{Cfg, Dominators, Loop};
use crate::graph::{BlockRef, Graph, Op, Region, Value};
use ilrun_ir::{BinaryOp, Cond};
use rustc_hash::FxHashSet;

/// A block that runs in fewer of a loop's iterations than this keeps its nodes, to spare registers.
const WORTHWHILE_SHARE: f32 = 0.3;

/// Tells whether there were any loops.
pub fn run(graph: &mut Graph, cfg: &mut Cfg) -> bool {
    let heads: Vec<BlockRef> = cfg.cycle_heads().collect();
    if heads.is_empty() {
        return false;
    }
    let preheaders: Vec<BlockRef> = heads.iter().map(|&head| add_preheader(graph, cfg, head)).collect();
    *cfg = Cfg::new(graph);
    let dominators = Dominators::new(cfg);
    // Inner loops come later in the order, and go first.
    for (&head, &preheader) in heads.iter().zip(&preheaders).rev() {
        if let Some(cycle) = Loop::at(cfg, &dominators, head)
            .filter(|cycle| !cycle.contains(preheader) && dominators.dominates(preheader, head))
        {
            let non_null = dominators.chain(preheader).flat_map(|block| proved_non_null(graph, cfg, block)).collect();
            hoist_from(graph, &cycle, preheader, non_null);
        }
    }
    true
}

/// Sends the forward edges of a block through a new one.
fn add_preheader(graph: &mut Graph, cfg: &Cfg, head: BlockRef) -> BlockRef {
    let forward = || cfg.incoming(head).iter().filter(|&&(from, _)| cfg.rank(from) < cfg.rank(head));
    let weight = forward().map(|&(from, _)| graph[from].weight).sum::<f32>().min(graph[head].weight);
    let preheader = graph.add_block_before(head, weight);
    forward().for_each(|&(from, edge)| graph[from].end.edges[edge].to = preheader);
    preheader
}

/// The value that a check shows not to be null.
fn checked_non_null(graph: &Graph, check: Value) -> Option<Value> {
    let node = &graph[check];
    (matches!(node.op, Op::Check(Cond::Eq, ..)) && graph.bits(node.args[1]) == Some(0)).then(|| node.args[0])
}

fn proved_non_null(graph: &Graph, cfg: &Cfg, block: BlockRef) -> Vec<Value> {
    let by_branch =
        entry_condition(graph, cfg, block).filter(|&(cond, _, b)| cond == Cond::Ne && graph.bits(b) == Some(0));
    graph[block]
        .nodes
        .iter()
        .filter_map(|&node| checked_non_null(graph, node))
        .chain(by_branch.map(|(_, a, _)| a))
        .collect()
}

fn hoist_from(graph: &mut Graph, cycle: &Loop, preheader: BlockRef, mut non_null: FxHashSet<Value>) {
    let stores = stores_in(graph, cycle);
    let mut inside: FxHashSet<Value> = cycle.blocks.iter().flat_map(|&id| graph.values_of(id)).collect();
    for &block in &cycle.blocks {
        if graph[block].weight < graph[cycle.header].weight * WORTHWHILE_SHARE {
            continue;
        }
        let mut comes_first = block == cycle.header;
        for value in std::mem::take(&mut graph[block].nodes) {
            let node = &graph[value];
            let is_unchanged = |load: Location| {
                stores.as_ref().is_some_and(|all| !all.iter().any(|store| store.may_alias(load, graph)))
            };
            let may_move = match node.op {
                Op::Binary(BinaryOp::Div | BinaryOp::Rem | BinaryOp::DivU | BinaryOp::RemU, num) if !num.is_float() => {
                    comes_first || graph.bits(node.args[1]).is_some_and(|divisor| divisor > 0)
                }
                Op::Load(access) => {
                    let cannot_fault = match access.region {
                        Region::Immutable | Region::Field | Region::Inside => {
                            // Under a type test the object may be smaller than this, but it is not at the end of the heap.
                            access.offset < 4096
                                && (non_null.contains(&node.args[0]) || is_valid_address(graph, node.args[0]))
                        }
                        region => matches!(region, Region::Static | Region::Slot | Region::Frame),
                    };
                    (comes_first || cannot_fault)
                        && (access.region == Region::Immutable || Location::of(graph, value).is_some_and(is_unchanged))
                }
                Op::Check(..) => comes_first,
                // Addresses are made where they are used, since most fold into the access.
                Op::Interior(..) | Op::Scaled(_) => false,
                op => op.is_repeatable() && !op.may_throw(),
            };
            if may_move && !node.args.iter().any(|arg| inside.contains(arg)) {
                non_null.extend(checked_non_null(graph, value));
                if !comes_first
                    && matches!(node.op, Op::Load(access) if matches!(access.region, Region::Field | Region::Inside))
                {
                    graph.speculated.insert(value);
                }
                inside.remove(&value);
                graph[preheader].nodes.push(value);
            } else {
                comes_first &= node.op.is_removable();
                graph[block].nodes.push(value);
            }
        }
    }
}
