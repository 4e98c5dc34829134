//! Removes the write barriers of stores into an object that no collection can have seen yet.

use crate::cfg::Cfg;
use crate::graph::{Barrier, Exit, Graph, Op, Value};

pub fn run(graph: &mut Graph) {
    let cfg = Cfg::new(graph);
    // At the end of each block, the object made since the last point where a collection could happen.
    let mut newest: Vec<Option<Value>> = vec![None; graph.blocks.len()];
    for &block in &cfg.order {
        let mut fresh = match *cfg.incoming(block) {
            [(from, edge)] if (graph[from].end.exit, edge) != (Exit::Try, 1) => newest[from.0 as usize],
            _ => None,
        };
        for index in 0..graph[block].nodes.len() {
            let value = graph[block].nodes[index];
            match graph[value].op {
                Op::New(_) => fresh = Some(value),
                Op::Store(access, _) if Some(graph[value].args[0]) == fresh => {
                    graph[value].op = Op::Store(access, Barrier::None)
                }
                // A check that fails does not come back here.
                Op::Check(..) | Op::Binary(..) => {}
                op if op.may_throw() || op.clobbers_memory() => fresh = None,
                _ => {}
            }
        }
        newest[block.0 as usize] = fresh;
    }
}
