//! Gives memory back to the system, in a pass over the blocks after each full collection.
//!
//! The usual pass is cheap: it releases long runs of blocks that have been free since the pass before. That does nothing
//! after a peak whose survivors are scattered, since nothing moves and one object holds its block. So when far more is
//! backed than is needed, the pass is *thorough*, and releases every page that no object touches, in blocks that are in
//! use too. An allocator zeroes a hole before it uses it, and so need not know.

use std::ops::Range;

use super::{Role, Space};
use crate::address::{Address, Extent};
use crate::lines::{BLOCK, LINE, Lines};
use crate::os::page_size;
use crate::pool::Verdict;
use crate::reservation::Reservation;

/// The usual pass releases aligned groups of this many blocks, a multiple of any page size.
const USUAL_GROUP: usize = 16;
/// The side tables go back for this many blocks at a time.
const TABLE_GROUP: usize = 64;
/// A heap that has grown by this much since a thorough pass is in use again, and gets its huge pages back.
const REGROWTH: usize = 32 << 20;

/// How much a pass leaves backed.
#[derive(Clone, Copy, Default)]
pub(crate) struct Thrift {
    /// The free bytes at the lowest addresses that stay, since they are about to be used.
    pub keep_bytes: usize,
    pub is_thorough: bool,
}

#[derive(Default)]
pub(super) struct Release {
    thrift: Thrift,
    /// The size of the released pages in blocks that are in use.
    pub bytes_in_used_blocks: usize,
    total_bytes: u64,
    /// What the last thorough pass left committed, until the heap has grown again.
    low_water: Option<usize>,
    has_regrown: bool,
}

impl Space {
    pub fn released_bytes(&self) -> u64 {
        self.release.total_bytes
    }

    /// Whether memory that a thorough pass gave back has ever been needed again.
    pub fn has_regrown(&self) -> bool {
        self.release.has_regrown
    }

    pub fn begin_release(&mut self, reservation: &Reservation, thrift: Thrift) {
        self.release.thrift = thrift;
        if thrift.is_thorough {
            reservation.use_huge_pages_above(self.blocks.len());
        }
    }

    /// Takes the pass through some blocks. Nothing is condemned, and every block is swept.
    pub fn release(&mut self, reservation: &Reservation, blocks: Range<usize>) {
        let (before, Thrift { is_thorough, .. }) = (self.committed_bytes(), self.release.thrift);
        let (group, unwanted) = if is_thorough {
            (page_size().div_ceil(BLOCK), Verdict::Release)
        } else {
            (USUAL_GROUP, Verdict::ReleaseIfIdle)
        };
        let thrift = &mut self.release.thrift;
        let verdict = || if thrift.keeps(BLOCK) { Verdict::Keep } else { unwanted };
        // SAFETY: the pool offers only free blocks, in groups that fill whole pages.
        self.pool
            .release(blocks.clone(), group, verdict, |run| unsafe { reservation.discard(reservation.extent_of(run)) });
        if is_thorough {
            self.release_holes(reservation, blocks.clone());
            for start in blocks.clone().step_by(TABLE_GROUP) {
                let group = start..blocks.end.min(start + TABLE_GROUP);
                // SAFETY: nothing is condemned, and a block that is not backed is free.
                unsafe { reservation.discard_tables(group.clone(), self.pool.is_unbacked(group)) };
            }
            self.release.low_water = Some(self.committed_bytes());
        }
        self.release.total_bytes += (before - self.committed_bytes()) as u64;
    }

    fn release_holes(&mut self, reservation: &Reservation, blocks: Range<usize>) {
        let (page, mut runs) = (page_size(), Vec::<Range<Address>>::new());
        for index in blocks {
            for number in 0..BLOCK / page {
                let start = reservation.block_address(index) + number * page;
                if self.blocks[index].released_pages & 1 << number != 0
                    || !self.is_hole(reservation, index, start..start + page)
                    || self.release.thrift.keeps(page)
                {
                    continue;
                }
                self.blocks[index].released_pages |= 1 << number;
                self.release.bytes_in_used_blocks += page;
                match runs.last_mut() {
                    Some(run) if run.end == start => run.end += page,
                    _ => runs.push(start..start + page),
                }
            }
        }
        // SAFETY: these pages lie in holes that no allocator holds.
        runs.into_iter().for_each(|pages| _ = unsafe { reservation.discard(pages) });
    }

    /// Whether some memory, within a block that is in use, holds no object and is not on loan.
    fn is_hole(&self, reservation: &Reservation, index: usize, memory: Range<Address>) -> bool {
        let (holes, parts) = match self.blocks[index].role {
            Role::Free => return false,
            _ if self.blocks[index].is_immortal => return false,
            Role::Small => {
                let first = (memory.start - reservation.block_address(index)) / LINE;
                (self.blocks[index].holes, first..first + memory.bytes() / LINE)
            }
            Role::Large(slab) => {
                let (count, cell) = (slab.cut.cell_count(), |address| slab.cell_at(reservation, address));
                let cells = cell(memory.start).unwrap_or(count)..cell(memory.end - 1).map_or(count, |last| last + 1);
                (self.blocks[slab.first as usize].holes, cells)
            }
        };
        Lines::span(parts).without(holes) == Lines::NONE
    }

    /// Notes that objects are about to go into these blocks.
    #[inline]
    pub(super) fn note_use(&mut self, reservation: &Reservation, blocks: Range<usize>) {
        self.forget_released_pages(blocks);
        if self.release.low_water.is_some_and(|low| self.committed_bytes() > low + REGROWTH.max(low / 2)) {
            (self.release.low_water, self.release.has_regrown) = (None, true);
            reservation.use_huge_pages_above(0);
        }
    }

    #[inline]
    pub(super) fn forget_released_pages(&mut self, blocks: Range<usize>) {
        if self.release.bytes_in_used_blocks > 0 {
            let pages =
                self.blocks[blocks].iter_mut().map(|block| std::mem::take(&mut block.released_pages).count_ones());
            self.release.bytes_in_used_blocks -= pages.sum::<u32>() as usize * page_size();
        }
    }
}

impl Thrift {
    fn keeps(&mut self, bytes: usize) -> bool {
        let keeps = self.keep_bytes > 0;
        self.keep_bytes = self.keep_bytes.saturating_sub(bytes);
        keeps
    }
}
