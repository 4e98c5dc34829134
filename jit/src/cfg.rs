//! The shape of a graph's control flow: order, dominators and loops.
//!
//! A [`Cfg`] is a snapshot. One is handed from pass to pass, and a pass that changes an edge makes it anew before it
//! returns. Blocks that cannot be reached stay in the graph, but are in no snapshot, and so no pass sees them.
//!
//! An edge is a *back edge* if it leads to a block no later in reverse postorder. IL can make irreducible cycles, which
//! have several ways in. Those have a head like any cycle, but are no [`Loop`], so loop optimisations pass them by.

use crate::graph::{BlockRef, ENTRY, Graph};
use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{EntityRef, EntitySet, SecondaryMap};
use smallvec::SmallVec;

/// The nodes that can be reached from `start`, each before its successors except along back edges.
pub fn reverse_postorder<K: EntityRef, I: Iterator<Item = K>>(
    count: usize,
    start: K,
    successors: impl Fn(K) -> I,
) -> Vec<K> {
    let mut seen = EntitySet::with_capacity(count);
    let (mut order, mut stack) = (Vec::with_capacity(count), vec![(start, successors(start))]);
    seen.insert(start);
    while let Some((node, rest)) = stack.last_mut() {
        match rest.find(|&next| seen.insert(next)) {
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

/// A side table with an entry for each of `count` things, made at once so that it never grows.
pub fn table<K: EntityRef, V: Clone>(count: usize, initial: V) -> SecondaryMap<K, V> {
    let mut table = SecondaryMap::with_default(initial);
    table.resize(count);
    table
}

/// A block, and which of its edges.
pub type Incoming = (BlockRef, usize);

#[derive(PartialEq)]
pub struct Cfg {
    /// The blocks that can be reached, in reverse postorder.
    pub order: Vec<BlockRef>,
    block_count: usize,
    rank: SecondaryMap<BlockRef, u32>,
    incoming: SecondaryMap<BlockRef, SmallVec<[Incoming; 2]>>,
}

impl Cfg {
    pub fn new(graph: &Graph) -> Cfg {
        let block_count = graph.blocks.len();
        let order =
            reverse_postorder(block_count, ENTRY, |block| graph[block].end.edges.iter().rev().map(|edge| edge.to));
        let (mut rank, mut incoming) = (table(block_count, u32::MAX), table(block_count, SmallVec::new()));
        for (position, &block) in (0..).zip(&order) {
            rank[block] = position;
            for (index, edge) in graph[block].end.edges.iter().enumerate() {
                incoming[edge.to].push((block, index));
            }
        }
        Cfg { order, block_count, rank, incoming }
    }

    pub fn incoming(&self, block: BlockRef) -> &[Incoming] {
        &self.incoming[block]
    }

    pub fn rank(&self, block: BlockRef) -> u32 {
        self.rank[block]
    }

    /// Whether an edge comes back to this block. Every cycle has such a block.
    pub fn is_cycle_head(&self, block: BlockRef) -> bool {
        self.incoming(block).iter().any(|&(from, _)| self.rank(from) >= self.rank(block))
    }

    pub fn cycle_heads(&self) -> impl Iterator<Item = BlockRef> {
        self.order.iter().copied().filter(|&block| self.is_cycle_head(block))
    }
}

pub struct Dominators {
    /// The entry is its own parent.
    parent: SecondaryMap<BlockRef, PackedOption<BlockRef>>,
    /// Each block's subtree, as a range of positions in a preorder of the tree.
    spans: SecondaryMap<BlockRef, (u32, u32)>,
}

impl Dominators {
    /// After Cooper, Harvey and Kennedy, "A Simple, Fast Dominance Algorithm".
    pub fn new(cfg: &Cfg) -> Dominators {
        let mut parent = table(cfg.block_count, PackedOption::default());
        parent[ENTRY] = ENTRY.into();
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for &block in &cfg.order[1..] {
                let known = cfg.incoming(block).iter().map(|edge| edge.0).filter(|&from| parent[from].is_some());
                let common = known.reduce(|mut a, mut b| {
                    while a != b {
                        let deeper = if cfg.rank(a) > cfg.rank(b) { &mut a } else { &mut b };
                        *deeper = parent[*deeper].unwrap();
                    }
                    a
                });
                changed |= std::mem::replace(&mut parent[block], common.into()).expand() != common;
            }
        }
        let mut sizes = table(cfg.block_count, 1);
        for &block in cfg.order[1..].iter().rev() {
            sizes[parent[block].unwrap()] += sizes[block];
        }
        let (mut spans, mut next_child) = (table(cfg.block_count, (0, 0)), table(cfg.block_count, 1));
        spans[ENTRY] = (0, sizes[ENTRY]);
        for &block in &cfg.order[1..] {
            let start = next_child[parent[block].unwrap()];
            next_child[parent[block].unwrap()] += sizes[block];
            (spans[block], next_child[block]) = ((start, start + sizes[block]), start + 1);
        }
        Dominators { parent, spans }
    }

    pub fn dominates(&self, above: BlockRef, below: BlockRef) -> bool {
        let (start, end) = self.spans[above];
        (start..end).contains(&self.spans[below].0)
    }

    /// A block, then each that dominates it, nearest first.
    pub fn chain(&self, block: BlockRef) -> impl Iterator<Item = BlockRef> {
        std::iter::successors(Some(block), |&block| self.parent[block].expand().filter(|_| block != ENTRY))
    }
}

/// A natural loop: a cycle that can be entered only through its header.
pub struct Loop {
    pub header: BlockRef,
    /// In reverse postorder, so the header is first.
    pub blocks: Vec<BlockRef>,
    members: EntitySet<BlockRef>,
}

/// Weights are estimates, so an edge is taken to have at least this share of its block's.
const LEAST_SHARE: f32 = 0.125;

impl Loop {
    /// The loop with this header, unless there is none or its cycles have other ways in.
    pub fn at(cfg: &Cfg, dominators: &Dominators, header: BlockRef) -> Option<Loop> {
        let latches = cfg.incoming(header).iter().map(|edge| edge.0).filter(|&from| cfg.rank(from) >= cfg.rank(header));
        let mut pending: Vec<BlockRef> = latches.collect();
        if pending.is_empty() || !pending.iter().all(|&latch| dominators.dominates(header, latch)) {
            return None;
        }
        let (mut members, mut blocks) = (EntitySet::with_capacity(cfg.block_count), vec![header]);
        members.insert(header);
        while let Some(block) = pending.pop() {
            if members.insert(block) {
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

    /// As [`Loop::all`]. Most functions have no cycle, and then need no dominators.
    pub fn all_of(cfg: &Cfg) -> Vec<Loop> {
        cfg.cycle_heads().next().map(|_| Loop::all(cfg, &Dominators::new(cfg))).unwrap_or_default()
    }

    /// Whether every way round the loop goes through a block.
    pub fn always_passes(&self, cfg: &Cfg, dominators: &Dominators, block: BlockRef) -> bool {
        self.latches(cfg).all(|(from, _)| dominators.dominates(block, from))
    }

    pub fn contains(&self, block: BlockRef) -> bool {
        self.members.contains(block)
    }

    pub fn is_innermost(&self, cfg: &Cfg) -> bool {
        self.inner_heads(cfg).next().is_none()
    }

    /// The heads of the cycles within it.
    pub fn inner_heads(&self, cfg: &Cfg) -> impl Iterator<Item = BlockRef> {
        self.blocks[1..].iter().copied().filter(|&block| cfg.is_cycle_head(block))
    }

    /// The edges that lead in from outside.
    pub fn entries(&self, cfg: &Cfg) -> impl Iterator<Item = Incoming> {
        cfg.incoming(self.header).iter().copied().filter(|&(from, _)| !self.contains(from))
    }

    /// The back edges.
    pub fn latches(&self, cfg: &Cfg) -> impl Iterator<Item = Incoming> {
        cfg.incoming(self.header).iter().copied().filter(|&(from, _)| self.contains(from))
    }

    /// How often it is entered, for each entry to the function.
    pub fn entry_weight(&self, graph: &Graph, cfg: &Cfg) -> f32 {
        // Only a block that has one way in tells what that edge weighs.
        let of_edge = |(from, _): Incoming| {
            let others =
                graph[from].end.edges.iter().filter(|it| it.to != self.header && cfg.incoming(it.to).len() == 1);
            (graph[from].weight - others.map(|edge| graph[edge.to].weight).sum::<f32>())
                .max(graph[from].weight * LEAST_SHARE)
        };
        self.entries(cfg).map(of_edge).sum::<f32>().min(graph[self.header].weight)
    }

    /// Whether it goes round at least so often for each time that it is entered, and weighs at least so much.
    pub fn is_hot(&self, graph: &Graph, cfg: &Cfg, iterations: f32, least_weight: f32) -> bool {
        let weight = graph[self.header].weight;
        // Code that takes over from the interpreter is entered for the sake of its loop, which weighs what the entry does.
        weight >= least_weight.max(iterations * self.entry_weight(graph, cfg)) || graph.is_loop && weight >= 1.0
    }
}
