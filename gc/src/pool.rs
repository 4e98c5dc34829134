//! Which blocks are free, and which of those the system still backs with memory.
//!
//! Runs are handed out first fit by address, which keeps the heap dense at the bottom. A block that the system does not
//! back reads as zero, so the pool tells its taker which part of a run needs clearing.
//!
//! Giving a block back costs a page fault when it is next used. So it usually goes in two steps: one pass of
//! [`Pool::release`] notes that it is idle, and the next releases it if nobody has taken it meanwhile.
#![forbid(unsafe_code)]

use std::ops::Range;

/// Runs up to this long each remember where their last search ended.
const HINTS: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Backing {
    /// Never touched, or given back: it reads as zero.
    None,
    Recent,
    /// Free, and not used since the last [`Pool::release`].
    Idle,
}

/// What becomes of the memory behind a free block.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verdict {
    Keep,
    ReleaseIfIdle,
    Release,
}

/// Blocks taken from the pool.
pub(crate) struct Run {
    pub blocks: Range<usize>,
    /// The blocks outside this range are known to be zero.
    pub stale: Range<usize>,
}

/// Hands out runs of blocks, first fit by address.
pub(crate) struct Pool {
    capacity: usize,
    /// A bit for each block; those past the end are free.
    taken: Vec<u64>,
    backing: Vec<Backing>,
    /// No run of `n + 1` free blocks starts below `hints[n]`.
    hints: [usize; HINTS],
    taken_count: usize,
    backed_count: usize,
}

impl Pool {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, taken: Vec::new(), backing: Vec::new(), hints: [0; HINTS], taken_count: 0, backed_count: 0 }
    }

    pub fn taken_count(&self) -> usize {
        self.taken_count
    }

    pub fn backed_count(&self) -> usize {
        self.backed_count
    }

    /// `is_usable` is asked whether all the blocks below an index can be written.
    pub fn take(&mut self, count: usize, is_usable: impl FnOnce(usize) -> bool) -> Option<Run> {
        let blocks = self.find(count).filter(|blocks| is_usable(blocks.end))?;
        if let Some(hint) = self.hints.get_mut(count - 1) {
            *hint = blocks.end;
        }
        if blocks.end > self.backing.len() {
            self.backing.resize(blocks.end, Backing::None);
            self.taken.resize(blocks.end.div_ceil(64), 0);
        }
        let mut stale = blocks.start..blocks.start;
        for block in blocks.clone() {
            self.taken[block / 64] |= 1 << (block % 64);
            match std::mem::replace(&mut self.backing[block], Backing::Recent) {
                Backing::None => self.backed_count += 1,
                _ if stale.is_empty() => stale = block..block + 1,
                _ => stale.end = block + 1,
            }
        }
        self.taken_count += count;
        Some(Run { blocks, stale })
    }

    fn find(&self, count: usize) -> Option<Range<usize>> {
        let mut start = self.hints[count.min(HINTS) - 1].max(self.hints[0]);
        loop {
            start = self.next_free(start);
            if count > self.capacity - start {
                return None;
            }
            match (start + 1..self.backing.len().min(start + count)).rfind(|&block| self.is_taken(block)) {
                Some(obstacle) => start = obstacle + 1,
                None => break,
            }
        }
        Some(start..start + count)
    }

    fn is_taken(&self, block: usize) -> bool {
        self.taken[block / 64] >> (block % 64) & 1 != 0
    }

    fn next_free(&self, mut block: usize) -> usize {
        while let Some(word) = self.taken.get(block / 64) {
            match !word >> (block % 64) {
                0 => block = (block + 1).next_multiple_of(64),
                free => return block + free.trailing_zeros() as usize,
            }
        }
        block
    }

    pub fn free(&mut self, blocks: Range<usize>) {
        self.taken_count -= blocks.len();
        // The blocks may complete a run that starts just before them.
        for (before, hint) in self.hints.iter_mut().enumerate() {
            *hint = blocks.start.saturating_sub(before).min(*hint);
        }
        blocks.for_each(|block| self.taken[block / 64] &= !(1 << (block % 64)));
    }

    /// Whether none of these blocks is in use or backed.
    pub fn is_unbacked(&self, blocks: Range<usize>) -> bool {
        self.backing[blocks].iter().all(|&backing| backing == Backing::None)
    }

    /// Offers `discard` the free ones among `blocks`, in aligned groups of `group`. It answers whether they are now
    /// zero. `verdict` is asked about each that is backed.
    pub fn release(
        &mut self,
        blocks: Range<usize>,
        group: usize,
        mut verdict: impl FnMut() -> Verdict,
        mut discard: impl FnMut(Range<usize>) -> bool,
    ) {
        let mut runs: Vec<Range<usize>> = Vec::new();
        for start in blocks.clone().step_by(group) {
            let (mut has_unwanted, mut has_wanted) = (false, false);
            for block in start..blocks.end.min(start + group) {
                if self.is_taken(block) {
                    has_wanted = true;
                } else if self.backing[block] != Backing::None {
                    let (verdict, was_idle) = (verdict(), self.backing[block] == Backing::Idle);
                    let goes = verdict == Verdict::Release || verdict == Verdict::ReleaseIfIdle && was_idle;
                    (has_unwanted, has_wanted) = (has_unwanted || goes, has_wanted || !goes);
                    self.backing[block] = if verdict == Verdict::Keep { Backing::Recent } else { Backing::Idle };
                }
            }
            // The last group may reach past the blocks that were ever used, but not past those that were looked at.
            if has_unwanted && !has_wanted && (start + group <= blocks.end || blocks.end == self.backing.len()) {
                match runs.last_mut() {
                    Some(run) if run.end == start => run.end += group,
                    _ => runs.push(start..start + group),
                }
            }
        }
        for run in runs.into_iter().filter(|run| discard(run.clone())) {
            for backing in self.backing.iter_mut().take(run.end).skip(run.start) {
                self.backed_count -= usize::from(std::mem::replace(backing, Backing::None) != Backing::None);
            }
        }
    }
}
