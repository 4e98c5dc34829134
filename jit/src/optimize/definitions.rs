//! Finds the value that a variable has on entry to a block, given what each block leaves in it, and adds the parameters
//! that this takes. After Braun et al., "Simple and Efficient Construction of Static Single Assignment Form".

use crate::cfg::Cfg;
use crate::graph::{BlockRef, Graph, Value};
use ilrun_ir::Num;
use rustc_hash::FxHashMap;
use std::hash::Hash;

pub struct Definitions<'a, Variable> {
    cfg: &'a Cfg,
    /// To be filled in for every block that assigns a variable, before any value is asked for.
    pub at_exit: FxHashMap<(BlockRef, Variable), Value>,
    at_entry: FxHashMap<(BlockRef, Variable), Value>,
}

impl<'a, Variable: Copy + Eq + Hash> Definitions<'a, Variable> {
    pub fn new(cfg: &'a Cfg) -> Self {
        Definitions { cfg, at_exit: FxHashMap::default(), at_entry: FxHashMap::default() }
    }

    fn value_at_exit(&mut self, graph: &mut Graph, block: BlockRef, variable: Variable, num: Num) -> Value {
        let known = self.at_exit.get(&(block, variable)).copied();
        known.unwrap_or_else(|| self.value_at_entry(graph, block, variable, num))
    }

    pub fn value_at_entry(&mut self, graph: &mut Graph, block: BlockRef, variable: Variable, num: Num) -> Value {
        if let Some(&known) = self.at_entry.get(&(block, variable)) {
            return known;
        }
        let value = match *self.cfg.incoming(block) {
            [] => graph.int(num, 0),
            [(from, _)] => self.value_at_exit(graph, from, variable, num),
            ref edges => {
                let (index, param) = (graph[block].params.len(), graph.add_param(block, num));
                self.at_entry.insert((block, variable), param);
                edges.iter().for_each(|&(from, edge)| graph[from].end.edges[edge].args.push(param));
                for &(from, edge) in edges {
                    graph[from].end.edges[edge].args[index] = self.value_at_exit(graph, from, variable, num);
                }
                param
            }
        };
        self.at_entry.insert((block, variable), value);
        value
    }
}
