//! Decides which way each branch falls through, and which blocks go out of line.
//!
//! Cranelift lays blocks out in reverse postorder, the second successor of a branch before the first, and then moves
//! those marked cold to the end. Its register allocator takes all between a loop's ends to be in that loop.

use crate::cfg::{Cfg, Loop, table};
use crate::graph::{BlockRef, Edge, Exit, Graph};
use cranelift_entity::{EntitySet, SecondaryMap};

/// Out of line, a path costs two jumps and spares the other path one.
const RARE_SHARE: f32 = 0.2;

pub struct Layout {
    /// How many loops each block is in.
    depths: SecondaryMap<BlockRef, u32>,
    is_cold: EntitySet<BlockRef>,
}

impl Layout {
    pub fn new(graph: &Graph, cfg: &Cfg, loops: &[Loop]) -> Layout {
        let count = graph.blocks.len();
        let mut layout = Layout { depths: table(count, 0), is_cold: EntitySet::with_capacity(count) };
        loops.iter().flat_map(|cycle| &cycle.blocks).for_each(|&block| layout.depths[block] += 1);
        for &block in &cfg.order[1..] {
            let mut forward = cfg.incoming(block).iter().filter(|&&(from, _)| cfg.rank(from) < cfg.rank(block));
            let is_rare = forward.all(|&(from, edge)| layout.is_cold(from) || layout.is_rare(graph, from, edge));
            if is_rare || graph[block].weight == 0.0 {
                layout.is_cold.insert(block);
            }
        }
        layout
    }

    pub fn is_cold(&self, block: BlockRef) -> bool {
        self.is_cold.contains(block)
    }

    /// How many loops a block is in.
    pub fn depth(&self, block: BlockRef) -> u32 {
        self.depths[block]
    }

    fn depths_after(&self, graph: &Graph, block: BlockRef) -> [u32; 2] {
        [0, 1].map(|edge| self.depths[graph[block].end.edges[edge].to])
    }

    /// However seldom a loop is left, what follows it is not rare.
    fn is_rare(&self, graph: &Graph, from: BlockRef, edge: usize) -> bool {
        let end = &graph[from].end;
        matches!(end.exit, Exit::Branch(..))
            && end.share.is_some_and(|share| [share, 1.0 - share][edge] < RARE_SHARE)
            && self.depths_after(graph, from).iter().all(|&depth| depth >= self.depths[from])
    }

    /// Which of a branch's edges is to fall through: one that can, that stays in its loop, or else the likelier.
    pub fn near_edge(&self, graph: &Graph, cfg: &Cfg, block: BlockRef) -> usize {
        let (end, here) = (&graph[block].end, self.depths[block]);
        let goes_back = |edge: &Edge| cfg.rank(edge.to) <= cfg.rank(block);
        if let Some(back) = end.edges.iter().position(goes_back)
            && !self.is_cold(end.edges[1 - back].to)
        {
            return 1 - back;
        }
        if let [first, second] = [0, 1].map(|edge| self.is_cold(end.edges[edge].to))
            && first != second
        {
            return usize::from(first);
        }
        match self.depths_after(graph, block).map(|depth| depth.min(here)) {
            [first, second] if first != second => usize::from(second > first),
            _ => match end.share {
                Some(share) => usize::from(share <= 0.5),
                None => usize::from(graph[end.edges[1].to].weight >= graph[end.edges[0].to].weight),
            },
        }
    }
}
