//! Chooses where in a cache line a function begins.
//!
//! Processors fetch a line, or half of one, in each cycle, so a tiny loop that lies across two can take twice as long.
//! Cranelift aligns no block and tells of no block's offset. So the source locations of the hottest loops' instructions
//! are tagged, and the function as a whole is shifted.

use crate::cfg::{Cfg, Loop, table};
use crate::emitted::Emitted;
use crate::graph::{BlockRef, Graph};
use cranelift_codegen::ir::SourceLoc;
use cranelift_entity::SecondaryMap;

pub const CACHE_LINE: usize = 64;
const TAG_SHIFT: u32 = 28;
const MAX_LOOPS: usize = 7;
/// A line more or less makes no difference to a loop longer than this.
const MAX_LOOP_SIZE: usize = 4 * CACHE_LINE;

/// The innermost loops that run most.
pub struct HotLoops {
    weights: Vec<f32>,
    /// For each block, the number of its loop from 1, or 0.
    tags: SecondaryMap<BlockRef, u32>,
}

impl HotLoops {
    pub fn new(graph: &Graph, cfg: &Cfg, loops: &[Loop]) -> HotLoops {
        let mut innermost: Vec<&Loop> = loops.iter().filter(|cycle| cycle.is_innermost(cfg)).collect();
        innermost.sort_by(|a, b| graph[b.header].weight.total_cmp(&graph[a.header].weight));
        let mut hot = HotLoops { weights: Vec::new(), tags: table(graph.blocks.len(), 0) };
        for (tag, cycle) in (1..).zip(innermost).take(MAX_LOOPS) {
            hot.weights.push(graph[cycle.header].weight);
            cycle.blocks.iter().for_each(|&block| hot.tags[block] = tag);
        }
        hot
    }

    /// The source location of an instruction in a block.
    pub fn location(&self, block: BlockRef, site: u32) -> SourceLoc {
        SourceLoc::new(self.tags[block] << TAG_SHIFT | site)
    }

    /// How far into a line the code should begin.
    pub fn best_shift(&self, code: &Emitted) -> usize {
        let extent = |tag: u32| {
            // A loop's cold blocks come later, apart from the rest.
            let located = code.locations.iter().skip_while(|&&(_, location)| tag_of(location) != tag);
            let mut run = located.take_while(|&&(_, location)| tag_of(location) == tag).map(|(range, _)| range);
            let first = run.next()?;
            Some((first.start as usize, run.last().unwrap_or(first).end as usize - 1))
        };
        let weighted = (1..).zip(&self.weights).filter_map(|(tag, &weight)| Some((extent(tag)?, weight)));
        let loops: Vec<_> = weighted.filter(|((first, last), _)| last - first < MAX_LOOP_SIZE).collect();
        let cost = |shift: usize| -> f32 {
            let crossings =
                |(first, last): (usize, usize), size| ((last + shift) / size - (first + shift) / size) as f32;
            let fetches = |extent| crossings(extent, CACHE_LINE) + crossings(extent, CACHE_LINE / 2) / 2.0;
            loops.iter().map(|&(extent, weight)| weight * fetches(extent)).sum()
        };
        (0..CACHE_LINE).step_by(code.alignment as usize).min_by(|&a, &b| cost(a).total_cmp(&cost(b))).unwrap_or(0)
    }
}

fn tag_of(location: SourceLoc) -> u32 {
    location.bits() >> TAG_SHIFT
}

/// The index into [`crate::lower::Lowered::sites`] that a source location holds.
pub fn site_of(location: SourceLoc) -> u32 {
    location.bits() & ((1 << TAG_SHIFT) - 1)
}
