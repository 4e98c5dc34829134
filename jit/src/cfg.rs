//! The shape of a graph's control flow: order, dominators and loops.

use crate::graph::{BlockRef, Graph};
use fixedbitset::FixedBitSet;
use smallvec::SmallVec;

const UNREACHED: u32 = u32::MAX;

/// The nodes that can be reached from `start`, each before its successors except along back edges.
pub fn reverse_postorder<I: Iterator<Item = u32>>(count: usize, start: u32, successors: impl Fn(u32) -> I) -> Vec<u32> {
    let mut seen = FixedBitSet::with_capacity(count);
    let (mut order, mut stack) = (Vec::with_capacity(count), vec![(start, successors(start))]);
    seen.insert(start as usize);
    while let Some((node, rest)) = stack.last_mut() {
        match rest.find(|&next| !seen.put(next as usize)) {
            Some(next) => stack.push((next, successors(next))),
            None => {
                order.push(*node);
                stack.pop();
            }
        }
    }
    order.reverse();
    order
}

/// A block, and which of its edges.
pub type Incoming = (BlockRef, usize);

pub struct Cfg {
    /// The blocks that can be reached, in reverse postorder.
    pub order: Vec<BlockRef>,
    rank: Vec<u32>,
    incoming: Vec<SmallVec<[Incoming; 2]>>,
}

impl Cfg {
    pub fn new(graph: &Graph) -> Cfg {
        let count = graph.blocks.len();
        let successors = |block| graph[BlockRef(block)].end.edges.iter().rev().map(|edge| edge.to.0);
        let order: Vec<BlockRef> = reverse_postorder(count, 0, successors).into_iter().map(BlockRef).collect();
        let (mut rank, mut incoming) = (vec![UNREACHED; count], vec![SmallVec::new(); count]);
        for (position, &block) in (0..).zip(&order) {
            rank[block.0 as usize] = position;
            for (index, edge) in graph[block].end.edges.iter().enumerate() {
                incoming[edge.to.0 as usize].push((block, index));
            }
        }
        Cfg { order, rank, incoming }
    }

    pub fn incoming(&self, block: BlockRef) -> &[Incoming] {
        &self.incoming[block.0 as usize]
    }

    pub fn rank(&self, block: BlockRef) -> u32 {
        self.rank[block.0 as usize]
    }

    /// Whether an edge comes back to this block. Every cycle has such a block.
    pub fn is_cycle_head(&self, block: BlockRef) -> bool {
        self.incoming(block).iter().any(|&(from, _)| self.rank(from) >= self.rank(block))
    }
}

pub struct Dominators {
    parent: Vec<BlockRef>,
    /// Each block's subtree, as a range of positions in a preorder of the tree.
    spans: Vec<(u32, u32)>,
}

impl Dominators {
    /// After Cooper, Harvey and Kennedy, "A Simple, Fast Dominance Algorithm".
    pub fn new(cfg: &Cfg) -> Dominators {
        let unknown = BlockRef(UNREACHED);
        let mut parent = vec![unknown; cfg.rank.len()];
        parent[0] = BlockRef(0);
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for &block in &cfg.order[1..] {
                let known =
                    cfg.incoming(block).iter().map(|edge| edge.0).filter(|from| parent[from.0 as usize] != unknown);
                let common = known.reduce(|mut a, mut b| {
                    while a != b {
                        let deeper = if cfg.rank(a) > cfg.rank(b) { &mut a } else { &mut b };
                        *deeper = parent[deeper.0 as usize];
                    }
                    a
                });
                let common = common.expect("an earlier block leads here");
                changed |= std::mem::replace(&mut parent[block.0 as usize], common) != common;
            }
        }
        let mut sizes = vec![1; parent.len()];
        for block in cfg.order[1..].iter().rev() {
            sizes[parent[block.0 as usize].0 as usize] += sizes[block.0 as usize];
        }
        let (mut spans, mut next_child) = (vec![(0, 0); parent.len()], vec![1; parent.len()]);
        spans[0] = (0, sizes[0]);
        for block in cfg.order[1..].iter().map(|block| block.0 as usize) {
            let start = next_child[parent[block].0 as usize];
            next_child[parent[block].0 as usize] += sizes[block];
            (spans[block], next_child[block]) = ((start, start + sizes[block]), start + 1);
        }
        Dominators { parent, spans }
    }

    pub fn dominates(&self, above: BlockRef, below: BlockRef) -> bool {
        let (start, end) = self.spans[above.0 as usize];
        (start..end).contains(&self.spans[below.0 as usize].0)
    }

    /// A block, then each that dominates it, nearest first.
    pub fn chain(&self, block: BlockRef) -> impl Iterator<Item = BlockRef> {
        std::iter::successors(Some(block), |block| (block.0 != 0).then(|| self.parent[block.0 as usize]))
    }
}

/// A cycle that can be entered only through its header.
pub struct Loop {
    pub header: BlockRef,
    /// In reverse postorder, so the header is first.
    pub blocks: Vec<BlockRef>,
    members: FixedBitSet,
}

impl Loop {
    /// The loop with this header, unless there is none or its cycles have other ways in.
    pub fn at(cfg: &Cfg, dominators: &Dominators, header: BlockRef) -> Option<Loop> {
        let latches = cfg.incoming(header).iter().map(|edge| edge.0).filter(|&from| cfg.rank(from) >= cfg.rank(header));
        let mut pending: Vec<BlockRef> = latches.collect();
        if pending.is_empty() || !pending.iter().all(|&latch| dominators.dominates(header, latch)) {
            return None;
        }
        let (mut members, mut blocks) = (FixedBitSet::with_capacity(cfg.rank.len()), vec![header]);
        members.insert(header.0 as usize);
        while let Some(block) = pending.pop() {
            if !members.put(block.0 as usize) {
                blocks.push(block);
                pending.extend(cfg.incoming(block).iter().map(|edge| edge.0));
            }
        }
        blocks.sort_by_key(|&block| cfg.rank(block));
        Some(Loop { header, blocks, members })
    }

    /// Every loop, each before those inside it.
    pub fn all(cfg: &Cfg, dominators: &Dominators) -> Vec<Loop> {
        cfg.order.iter().filter_map(|&header| Loop::at(cfg, dominators, header)).collect()
    }

    /// Whether every way round the loop goes through a block.
    pub fn always_passes(&self, cfg: &Cfg, dominators: &Dominators, block: BlockRef) -> bool {
        cfg.incoming(self.header).iter().all(|&(from, _)| !self.contains(from) || dominators.dominates(block, from))
    }

    pub fn contains(&self, block: BlockRef) -> bool {
        self.members.contains(block.0 as usize)
    }
}
