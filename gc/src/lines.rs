//! The sizes of blocks and lines, and sets of the lines of one block.
#![forbid(unsafe_code)]

use std::ops::Range;

use crate::address::Address;

pub(crate) const WORD: usize = 8;
pub(crate) const LINE: usize = 128;
pub(crate) const LINES_PER_BLOCK: usize = u128::BITS as usize;
pub(crate) const BLOCK: usize = LINE * LINES_PER_BLOCK;

/// Some of the lines of a block, by their number in it.
#[derive(Clone, Copy, Default, PartialEq, Eq, Debug)]
pub(crate) struct Lines(pub u128);

impl Lines {
    pub const NONE: Self = Self(0);
    pub const ALL: Self = Self(u128::MAX);

    #[inline]
    pub fn span(lines: Range<usize>) -> Self {
        if lines.is_empty() { Self::NONE } else { Self(u128::MAX >> (LINES_PER_BLOCK - lines.len()) << lines.start) }
    }

    pub fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub fn within(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    pub fn contains(self, line: usize) -> bool {
        self.0 >> line & 1 != 0
    }

    pub fn count(self) -> usize {
        self.0.count_ones() as usize
    }

    pub fn bytes(self) -> usize {
        self.count() * LINE
    }

    /// The whole of the first run that has at least `length` lines.
    #[inline]
    pub fn first_run(self, length: usize) -> Option<Range<usize>> {
        // A bit of `starts` stays set while `covered` lines in a row begin there.
        let (mut starts, mut covered) = (self.0, 1);
        while covered < length {
            let step = covered.min(length - covered);
            starts &= starts >> step;
            covered += step;
        }
        let start = starts.trailing_zeros() as usize;
        (starts != 0).then(|| start..start + (self.0 >> start).trailing_ones() as usize)
    }

    pub fn iter(self) -> impl Iterator<Item = usize> {
        self.runs().flatten()
    }

    #[inline]
    pub fn runs(mut self) -> impl Iterator<Item = Range<usize>> {
        std::iter::from_fn(move || self.first_run(1).inspect(|run| self = self.without(Self::span(run.clone()))))
    }

    /// The memory of each run, in the block at `block`.
    #[inline]
    pub fn extents(self, block: Address) -> impl Iterator<Item = Range<Address>> {
        self.runs().map(move |run| block + run.start * LINE..block + run.end * LINE)
    }

    /// The first line of the run that contains `line`.
    pub fn run_start(self, line: usize) -> usize {
        line + 1 - (self.0 << (LINES_PER_BLOCK - 1 - line)).leading_ones() as usize
    }

    /// The logarithm of the longest run's length, rounded down. The set must not be empty.
    pub fn longest_run_log2(self) -> usize {
        let (mut starts, mut log2) = (self.0, 0);
        while 1 << log2 < LINES_PER_BLOCK {
            starts &= starts >> (1 << log2);
            if starts == 0 {
                break;
            }
            log2 += 1;
        }
        log2
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_are_found_at_every_position_and_length() {
        for start in 2..LINES_PER_BLOCK {
            for end in start + 2..=LINES_PER_BLOCK {
                let lines = Lines::span(0..1).with(Lines::span(start..end));
                assert_eq!(lines.first_run(1), Some(0..1));
                assert_eq!(lines.first_run(2), Some(start..end));
                assert_eq!(lines.first_run(end - start), Some(start..end));
                assert_eq!(lines.first_run(end - start + 1), None);
                assert_eq!(lines.run_start(end - 1), start);
                assert_eq!(lines.longest_run_log2(), (end - start).ilog2() as usize);
            }
        }
        assert_eq!(Lines::ALL.first_run(LINES_PER_BLOCK), Some(0..LINES_PER_BLOCK));
        assert_eq!(Lines::ALL.longest_run_log2(), 7);
    }
}
