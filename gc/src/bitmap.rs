//! A side table with one bit for each word of the heap. The marks, the condemned bits and the finalizer flags are such.
//!
//! An address outside the heap, null among them, neither lacks its bit nor can be given one. The marker therefore
//! needs no test for null: the bounds check is that test.
#![forbid(unsafe_code)]

use std::ops::Range;
#[cfg(not(loom))]
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

#[cfg(loom)]
use loom::sync::atomic::AtomicU64;

use crate::address::Address;
use crate::lines::{BLOCK, LINE, Lines, WORD};
use crate::os::prefetch;

/// The bytes of heap that one word of a bitmap describes.
pub(crate) const BITMAP_WORD_SPAN: usize = 64 * WORD;

#[derive(Clone, Copy)]
pub(crate) struct Bitmap<'a> {
    start: Address,
    words: &'a [AtomicU64],
}

impl<'a> Bitmap<'a> {
    #[inline]
    pub fn new(start: Address, words: &'a [AtomicU64]) -> Self {
        Self { start, words }
    }

    #[inline(always)]
    fn position(self, address: Address) -> (usize, u64) {
        let offset = address.offset_from(self.start);
        (offset / BITMAP_WORD_SPAN, 1 << (offset / WORD % 64))
    }

    /// Whether `address` is in the heap with its bit clear. For marks: whether it is a young or, so far, dead object.
    #[inline(always)]
    pub fn lacks(self, address: Address) -> bool {
        let (index, bit) = self.position(address);
        self.words.get(index).is_some_and(|word| word.load(Relaxed) & bit == 0)
    }

    #[inline(always)]
    pub fn has(self, address: Address) -> bool {
        let (index, bit) = self.position(address);
        self.words.get(index).is_some_and(|word| word.load(Relaxed) & bit != 0)
    }

    /// Clears the bit if it is set, and says so. Of the threads that race for it, one succeeds.
    #[inline(always)]
    pub fn take(self, address: Address) -> bool {
        let (index, bit) = self.position(address);
        self.words
            .get(index)
            .is_some_and(|word| word.load(Relaxed) & bit != 0 && word.fetch_and(!bit, Relaxed) & bit != 0)
    }

    /// Sets the bit if the bitmap [lacks](Self::lacks) it, and says so. Only if `SHARED` may there be other writers.
    #[inline(always)]
    pub fn insert<const SHARED: bool>(self, address: Address) -> bool {
        let (index, bit) = self.position(address);
        let Some(word) = self.words.get(index) else { return false };
        let bits = word.load(Relaxed);
        if SHARED {
            return bits & bit == 0 && word.fetch_or(bit, Relaxed) & bit == 0;
        }
        if bits & bit == 0 {
            word.store(bits | bit, Relaxed);
        }
        bits & bit == 0
    }

    /// Sets or clears a bit while other threads may do the same, and returns its previous value.
    #[inline]
    pub fn swap(self, address: Address, value: bool) -> bool {
        let (index, bit) = self.position(address);
        let word = &self.words[index];
        bit & if value { word.fetch_or(bit, Relaxed) } else { word.fetch_and(!bit, Relaxed) } != 0
    }

    /// Clears a bit while no other thread writes.
    #[inline]
    pub fn clear_unshared(self, address: Address) {
        let (index, bit) = self.position(address);
        self.words[index].store(self.words[index].load(Relaxed) & !bit, Relaxed);
    }

    fn of_block(self, block: Address) -> &'a [AtomicU64] {
        &self.words[self.position(block).0..][..BLOCK / BITMAP_WORD_SPAN]
    }

    pub fn any_in_block(self, block: Address) -> bool {
        self.of_block(block).iter().fold(0, |all, word| all | word.load(Relaxed)) != 0
    }

    /// Clears the bits of the block at `block`. A page of the table that was never written stays unbacked.
    pub fn clear_block(self, block: Address) {
        if self.any_in_block(block) {
            self.of_block(block).iter().for_each(|word| word.store(0, Relaxed));
        }
    }

    /// Clears the bits of some lines of a block, while no other thread writes.
    pub fn clear_lines(self, block: Address, lines: Lines) {
        for line in lines.iter().map(|line| block + line * LINE) {
            let (index, bit) = self.position(line);
            let of_line = bit * ((1 << (LINE / WORD)) - 1);
            self.words[index].store(self.words[index].load(Relaxed) & !of_line, Relaxed);
        }
    }

    /// Takes over the bits that `other` has in a block, which include its own, while no other thread writes.
    pub fn copy(self, other: Self, block: Address) {
        if other.any_in_block(block) {
            // Reading first would map a page of zeros, which every core must then be told to forget.
            self.of_block(block)
                .iter()
                .zip(other.of_block(block))
                .for_each(|(ours, theirs)| ours.store(theirs.load(Relaxed), Relaxed));
        }
    }

    /// Clears the bits that `other` has in a block, while no other thread writes.
    pub fn exclude(self, other: Self, block: Address) {
        for (ours, theirs) in self.of_block(block).iter().zip(other.of_block(block)) {
            ours.store(ours.load(Relaxed) & !theirs.load(Relaxed), Relaxed);
        }
    }

    /// Starts loading the bit of any address.
    #[inline(always)]
    pub fn prefetch(self, address: Address) {
        self.words.get(self.position(address).0).inspect(|&word| prefetch(Address::from_ptr(word)));
    }

    /// The last address up to and including `address`, in the same block, whose bit is set.
    pub fn last_in_block(self, address: Address) -> Option<Address> {
        let (mut index, bit) = self.position(address);
        let mut bits = self.words[index].load(Relaxed) & (bit | (bit - 1));
        while bits == 0 {
            if index.is_multiple_of(BLOCK / BITMAP_WORD_SPAN) {
                return None;
            }
            index -= 1;
            bits = self.words[index].load(Relaxed);
        }
        Some(self.start + index * BITMAP_WORD_SPAN + bits.ilog2() as usize * WORD)
    }

    /// Visits the addresses in `range` whose bits are set, in ascending order.
    #[inline]
    pub fn for_each_in(self, range: Range<Address>, mut visit: impl FnMut(Address)) {
        let mut from = range.start;
        while from < range.end {
            let (index, bit) = self.position(from);
            let base = self.start + index * BITMAP_WORD_SPAN;
            set_bits(self.words[index].load(Relaxed) & !(bit - 1))
                .map(|bit| base + bit * WORD)
                .take_while(|&address| address < range.end)
                .for_each(&mut visit);
            from = base + BITMAP_WORD_SPAN;
        }
    }
}

#[inline]
pub(crate) fn set_bits(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (bits != 0).then(|| bits.trailing_zeros() as usize)?;
        bits &= bits - 1;
        Some(lowest)
    })
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::address::Extent;
    use std::thread;

    #[test]
    fn of_the_threads_that_race_for_a_bit_just_one_wins() {
        let count = if cfg!(miri) { 4 } else { 1 << 19 };
        let words = std::iter::repeat_with(AtomicU64::default).take(count).collect::<Vec<_>>();
        let (marks, heap) = (Bitmap::new(Address::NULL, &words), Address::NULL..Address::new(count * BITMAP_WORD_SPAN));
        // Losing is quicker than winning, so a thread that is behind catches up, and then they collide.
        let race = || heap.clone().every(WORD).filter(|&address| marks.insert::<true>(address)).count();
        let wins = thread::scope(|scope| [(); 4].map(|()| scope.spawn(race)).map(|thread| thread.join().unwrap()));
        assert_eq!(wins.iter().sum::<usize>(), count * 64);
    }
}
