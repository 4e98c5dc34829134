//! Copies some blocks of a loop. Each copied value then has two definitions, and `definitions` gives the blocks that both
//! reach a parameter for it.

use super::definitions::Definitions;
use crate::cfg::{Cfg, Loop};
use crate::graph::{BlockRef, Exit, Graph, Value};
use rustc_hash::FxHashMap;

pub struct Copies {
    /// The copy of the header.
    pub start: BlockRef,
    blocks: FxHashMap<BlockRef, BlockRef>,
    /// For each value, its block and its copy.
    values: FxHashMap<Value, (BlockRef, Value)>,
}

impl Copies {
    /// Whether a whole loop can be copied.
    pub fn can_be_made(graph: &Graph, cycle: &Loop) -> bool {
        cycle.blocks.iter().map(|&block| &graph[block]).all(|block| {
            // A node that a `Try` guards must keep one way in.
            (block.end.handler().is_none() || cycle.contains(block.end.edges[0].to))
                && !block.nodes.iter().any(|&node| graph.speculated.contains(node))
        })
    }

    /// The blocks are in order, from the header on. Their back edges lead to the copy if it `loops`, and else to the
    /// original. No edge leads to the copy yet.
    pub fn of(graph: &mut Graph, originals: &[BlockRef], share: f32, loops: bool) -> Copies {
        let blocks: FxHashMap<BlockRef, BlockRef> =
            originals.iter().map(|&block| (block, graph.add_block(graph[block].weight * share))).collect();
        let mut values = FxHashMap::<Value, (BlockRef, Value)>::default();
        for &block in originals {
            for param in graph[block].params.clone() {
                values.insert(param, (block, graph.add_param(blocks[&block], graph[param].num)));
            }
            for value in graph[block].nodes.clone() {
                let mut node = graph[value].clone();
                node.args.iter_mut().for_each(|arg| *arg = values.get(arg).map_or(*arg, |copy| copy.1));
                let added = graph.add(node);
                graph[blocks[&block]].nodes.push(added);
                values.insert(value, (block, added));
            }
        }
        for &block in originals {
            let mut end = graph[block].end.clone();
            end.uses_mut().for_each(|arg| *arg = values.get(arg).map_or(*arg, |copy| copy.1));
            if let Exit::Try(node) = &mut end.exit {
                *node = values[node].1;
            }
            for edge in end.edges.iter_mut().filter(|edge| loops || edge.to != originals[0]) {
                edge.to = blocks.get(&edge.to).copied().unwrap_or(edge.to);
            }
            graph[blocks[&block]].end = end;
        }
        Copies { start: blocks[&originals[0]], blocks, values }
    }

    /// Once edges lead to the copy: brings `cfg` up to date, and lets what comes after use the values of either.
    pub fn join(self, graph: &mut Graph, cfg: &mut Cfg) {
        let original = std::mem::replace(cfg, Cfg::new(graph));
        let mut definitions = Definitions::new(cfg);
        for (&value, &(block, copy)) in &self.values {
            definitions.at_exit.extend([((block, value), value), ((self.blocks[&block], value), copy)]);
        }
        for &block in original.order.iter().filter(|block| !self.blocks.contains_key(block)) {
            let nodes = graph[block].nodes.clone();
            let used = nodes.iter().flat_map(|&node| graph[node].args.iter().copied()).chain(graph[block].end.uses());
            for old in used.filter(|value| self.values.contains_key(value)).collect::<Vec<_>>() {
                let new = definitions.value_at_entry(graph, block, old, graph[old].num);
                let rename = |value: &mut Value| *value = if *value == old { new } else { *value };
                nodes.iter().for_each(|&node| graph[node].args.iter_mut().for_each(rename));
                graph[block].end.uses_mut().for_each(rename);
            }
        }
    }
}
