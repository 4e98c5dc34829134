//! Write-barrier elimination, for stores into an object that no collection can have seen yet.
//!
//! A young collection does not trace old objects, so a store of a reference marks its card, in case it has made an old
//! object point to a young one. An object turns old by surviving a collection, and a thread is collected only at a
//! safepoint. So from its allocation to the thread's next safepoint an object is young, and a store into it needs no barrier.
//!
//! Each allocation is itself a safepoint, so only the newest object is ever known to be young. The pass follows it down
//! chains of blocks with one predecessor, and forgets it at a join, on the way to a handler, and at anything that may call
//! out. Polls are placed later, but never within such a chain: they go at the function's entry, and at the heads of loops,
//! which are joins. No pass that moves a call or an allocation may run after this one.

use crate::cfg::{Cfg, table};
use crate::graph::{Barrier, Graph, Op, Value};

/// Tells whether any barrier was dropped.
pub fn run(graph: &mut Graph, cfg: &mut Cfg) -> bool {
    // At the end of each block, the object made since the last point where a collection could happen.
    let mut newest = table(graph.blocks.len(), None::<Value>);
    let mut changed = false;
    for &block in &cfg.order {
        let mut fresh = match *cfg.incoming(block) {
            [(from, edge)] if edge == 0 || graph[from].end.handler().is_none() => newest[from],
            _ => None,
        };
        for index in 0..graph[block].nodes.len() {
            let value = graph[block].nodes[index];
            match graph[value].op {
                Op::New(_) => fresh = Some(value),
                Op::Store(access, barrier) if Some(graph[value].args[0]) == fresh => {
                    graph[value].op = Op::Store(access, Barrier::None);
                    changed |= barrier != Barrier::None;
                }
                // A check that fails does not come back here.
                Op::Check(..) | Op::Binary(..) => {}
                op if op.may_throw() || op.clobbers_memory() => fresh = None,
                _ => {}
            }
        }
        newest[block] = fresh;
    }
    changed
}
