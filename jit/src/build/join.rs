//! A block at which paths meet, each with values of its own.
//!
//! An edge first carries every value. Once all forward edges are known, the block gets a parameter only where they
//! differ, or where a back edge may. One for each live register of each block would take memory like their product.

use crate::graph::{BlockRef, Edge, Graph, Values};
use ilrun_ir::Num;
use smallvec::SmallVec;

pub struct Join {
    pub block: BlockRef,
    state: State,
}

enum State {
    /// The blocks that edges have come from so far.
    Open(SmallVec<[BlockRef; 2]>),
    /// Which of an edge's values have a parameter.
    Closed(SmallVec<[bool; 16]>),
}

impl Join {
    pub fn new(graph: &mut Graph, weight: f32) -> Join {
        Join { block: graph.add_block(weight), state: State::Open(SmallVec::new()) }
    }

    /// With a parameter for every value, for a block that may be built before any edge leads to it.
    pub fn with_params(graph: &mut Graph, weight: f32, nums: impl Iterator<Item = Num>) -> Join {
        let block = graph.add_block(weight);
        Join { block, state: State::Closed(nums.map(|num| graph.add_param(block, num)).map(|_| true).collect()) }
    }

    pub fn is_reached(&self) -> bool {
        !matches!(&self.state, State::Open(sources) if sources.is_empty())
    }

    /// An edge for the terminator of `from`.
    pub fn edge(&mut self, from: BlockRef, mut args: Values) -> Edge {
        match &mut self.state {
            State::Open(sources) if sources.last() == Some(&from) => {}
            State::Open(sources) => sources.push(from),
            State::Closed(has_param) => args = passed(&args, has_param),
        }
        Edge { to: self.block, args }
    }

    /// The values on entry, once it has been reached and every block before it has been ended. `may_change` tells for
    /// each whether a later edge may bring another.
    pub fn enter(&mut self, graph: &mut Graph, may_change: impl Iterator<Item = bool>) -> Values {
        let State::Open(sources) = &self.state else { return graph[self.block].params[..].into() };
        let edges = sources.iter().flat_map(|&from| &graph[from].end.edges).filter(|edge| edge.to == self.block);
        let mut values = edges.clone().next().expect("it has been reached").args.clone();
        let mut has_param: SmallVec<[bool; 16]> = may_change.take(values.len()).collect();
        for edge in edges {
            has_param.iter_mut().zip(edge.args.iter().zip(&values)).for_each(|(differs, (a, b))| *differs |= a != b);
        }
        for (value, _) in values.iter_mut().zip(&has_param).filter(|(_, has_param)| **has_param) {
            *value = graph.add_param(self.block, graph[*value].num);
        }
        for &from in sources {
            let edges = graph[from].end.edges.iter_mut().filter(|edge| edge.to == self.block);
            edges.for_each(|edge| edge.args = passed(&edge.args, &has_param));
        }
        self.state = State::Closed(has_param);
        values
    }
}

fn passed(args: &Values, has_param: &[bool]) -> Values {
    args.iter().zip(has_param).filter(|(_, has_param)| **has_param).map(|(&arg, _)| arg).collect()
}
