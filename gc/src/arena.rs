//! The address reservation: the heap itself, and the side tables that describe it.
//!
//! The tables are slices of atomics, so using them is safe, and the bounds check doubles as the test for "in the
//! heap". Their entries for a free block are all zero.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU64};
use std::{io, slice};

use crate::barrier::{Barrier, CARD_ARMED, CARD_DIRTY, CARD_SHIFT, CHUNK_SHIFT};
use crate::lines::{BLOCK, LINE, LINES_PER_BLOCK, Lines, WORD};
use crate::os::Reservation;

const CHUNK: usize = 1 << CHUNK_SHIFT;
/// The bytes of heap that one word of a bitmap describes.
const BITMAP_WORD_SPAN: usize = 64 * WORD;
const HUGE_PAGE: usize = 2 << 20;
/// A short program stays within this much of the heap, and should not pay for clearing a huge page.
const SMALL_PAGE_PREFIX: usize = 1 << 20;
const LARGEST_HEAP: usize = 256 << 30;
const SMALLEST_HEAP: usize = 16 << 20;
/// The lowest bit of each byte of a word.
const EACH_BYTE: u64 = u64::MAX / 0xFF;

pub(crate) struct Arena {
    reservation: Reservation,
    start: usize,
    size: usize,
    marks: usize,
    finalizer_flags: usize,
    cards: usize,
    chunks: usize,
}

impl Arena {
    /// Reserves room for a heap of `wanted` bytes, or for about half of what the system allows, since stacks and
    /// code need addresses too.
    pub fn reserve(wanted: usize) -> io::Result<Self> {
        let wanted = wanted.clamp(SMALLEST_HEAP, LARGEST_HEAP).next_multiple_of(SMALLEST_HEAP);
        let half = |size: usize| (size / 2).next_multiple_of(SMALLEST_HEAP);
        let mut size = wanted;
        loop {
            match Self::reserve_exactly(size) {
                Err(_) if size > SMALLEST_HEAP => size = half(size),
                Ok(all) if size < wanted && size > SMALLEST_HEAP => {
                    drop(all);
                    return Self::reserve_exactly(half(size));
                }
                result => return result,
            }
        }
    }

    fn reserve_exactly(size: usize) -> io::Result<Self> {
        let bitmap_size = size / BITMAP_WORD_SPAN * WORD;
        let tables_size = 2 * bitmap_size + size / LINE + size / CHUNK;
        let reservation = Reservation::new(tables_size + HUGE_PAGE + size)?;
        let marks = reservation.start();
        let finalizer_flags = marks + bitmap_size;
        let cards = finalizer_flags + bitmap_size;
        let chunks = cards + size / LINE;
        let start = (marks + tables_size + SMALL_PAGE_PREFIX).next_multiple_of(HUGE_PAGE) - SMALL_PAGE_PREFIX;
        reservation.use_huge_pages_from(start + SMALL_PAGE_PREFIX);
        Ok(Self { reservation, start, size, marks, finalizer_flags, cards, chunks })
    }

    #[inline]
    pub fn contains(&self, address: usize) -> bool {
        address.wrapping_sub(self.start) < self.size
    }

    pub fn block_count(&self) -> usize {
        self.size / BLOCK
    }

    pub fn block_address(&self, block: usize) -> usize {
        self.start + block * BLOCK
    }

    pub fn block_of(&self, address: usize) -> usize {
        (address - self.start) / BLOCK
    }

    pub fn extent_of(&self, blocks: Range<usize>) -> Range<usize> {
        self.block_address(blocks.start)..self.block_address(blocks.end)
    }

    pub fn barrier(&self) -> Barrier {
        Barrier {
            heap_start: self.start,
            heap_size: self.size,
            cards: self.cards.wrapping_sub(self.start >> CARD_SHIFT),
            chunks: self.chunks.wrapping_sub(self.start >> CHUNK_SHIFT),
        }
    }

    /// A bit at the start of each old object.
    #[inline]
    pub fn marks(&self) -> Bitmap<'_> {
        Bitmap { start: self.start, words: self.table(self.marks, BITMAP_WORD_SPAN) }
    }

    #[inline]
    pub fn finalizer_flags(&self) -> Bitmap<'_> {
        Bitmap { start: self.start, words: self.table(self.finalizer_flags, BITMAP_WORD_SPAN) }
    }

    #[inline]
    pub fn cards(&self) -> Cards<'_> {
        Cards {
            start: self.start,
            bytes: self.table(self.cards, LINE),
            words: self.table(self.cards, LINE * WORD),
            chunks: self.table(self.chunks, CHUNK * WORD),
        }
    }

    /// The table at `address`, which has an atomic integer for every `span` bytes of the heap.
    #[inline]
    fn table<T>(&self, address: usize, span: usize) -> &[T] {
        // SAFETY: `reserve_exactly` laid the table out, aligned, in memory that lives as long as `self`.
        unsafe { slice::from_raw_parts(address as *const T, self.size / span) }
    }

    /// Gives the memory of some blocks back to the system. If that succeeds, they are zero again.
    ///
    /// # Safety
    /// The blocks are free.
    pub unsafe fn discard(&self, blocks: Range<usize>) -> bool {
        // SAFETY: free blocks hold nothing of use.
        unsafe { self.reservation.discard(self.extent_of(blocks)) }
    }
}

/// Sets every byte of `memory`.
///
/// # Safety
/// The memory is in a heap, holds no live object, and is the caller's alone.
#[inline]
pub(crate) unsafe fn fill(memory: Range<usize>, byte: u8) {
    // SAFETY: as the caller promises.
    unsafe { (memory.start as *mut u8).write_bytes(byte, memory.len()) }
}

/// One bit for each word of the heap.
#[derive(Clone, Copy)]
pub(crate) struct Bitmap<'a> {
    start: usize,
    words: &'a [AtomicU64],
}

impl Bitmap<'_> {
    #[inline(always)]
    fn position(self, address: usize) -> (usize, u64) {
        let offset = address.wrapping_sub(self.start);
        (offset / BITMAP_WORD_SPAN, 1 << (offset / WORD % 64))
    }

    /// Whether `address` is in the heap with its bit clear. For marks: whether it is a young or, so far, dead object.
    #[inline(always)]
    pub fn lacks(self, address: usize) -> bool {
        let (index, bit) = self.position(address);
        self.words.get(index).is_some_and(|word| word.load(Relaxed) & bit == 0)
    }

    /// Sets the bit if the bitmap [lacks](Self::lacks) it, and says so. Only if `SHARED` may there be other writers.
    #[inline(always)]
    pub fn insert<const SHARED: bool>(self, address: usize) -> bool {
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
    pub fn swap(self, address: usize, value: bool) -> bool {
        let (index, bit) = self.position(address);
        let word = &self.words[index];
        bit & if value { word.fetch_or(bit, Relaxed) } else { word.fetch_and(!bit, Relaxed) } != 0
    }

    /// Clears a bit while no other thread writes.
    pub fn clear_unshared(self, address: usize) {
        let (index, bit) = self.position(address);
        self.words[index].store(self.words[index].load(Relaxed) & !bit, Relaxed);
    }

    /// Clears the bits of the block at `block`.
    pub fn clear_block(self, block: usize) {
        self.words[self.position(block).0..][..BLOCK / BITMAP_WORD_SPAN].iter().for_each(|word| word.store(0, Relaxed));
    }

    /// The last address up to and including `address`, in the same block, whose bit is set.
    pub fn last_in_block(self, address: usize) -> Option<usize> {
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
    pub fn for_each_in(self, range: Range<usize>, mut visit: impl FnMut(usize)) {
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

/// The card table, which is also the table of line marks, and the chunk flags that summarise it.
#[derive(Clone, Copy)]
pub(crate) struct Cards<'a> {
    start: usize,
    bytes: &'a [AtomicU8],
    /// The same cards, eight at a time.
    words: &'a [AtomicU64],
    chunks: &'a [AtomicU64],
}

impl<'a> Cards<'a> {
    /// Arms every card that `memory` overlaps.
    #[inline(always)]
    pub fn arm(self, memory: Range<usize>) {
        let (first, last) = ((memory.start - self.start) / LINE, (memory.end - 1 - self.start) / LINE);
        // Most objects touch one line or two, and which of the two is not worth a branch.
        self.bytes[last].store(CARD_ARMED, Relaxed);
        self.bytes[first].store(CARD_ARMED, Relaxed);
        if last - first > 1 {
            self.bytes[first + 1..last].iter().for_each(|card| card.store(CARD_ARMED, Relaxed));
        }
    }

    pub fn is_armed(self, address: usize) -> bool {
        self.bytes[(address - self.start) / LINE].load(Relaxed) & CARD_ARMED != 0
    }

    /// Whether a young collection would visit the card of `address`.
    pub fn is_dirty(self, address: usize) -> bool {
        let chunk = (address - self.start) / CHUNK;
        let is_flagged = self.chunks[chunk / WORD].load(Relaxed).to_ne_bytes()[chunk % WORD] != 0;
        is_flagged && self.bytes[(address - self.start) / LINE].load(Relaxed) == CARD_DIRTY
    }

    fn of_block(self, block: usize) -> &'a [AtomicU64] {
        &self.words[(block - self.start) / (LINE * WORD)..][..LINES_PER_BLOCK / WORD]
    }

    /// Clears the cards of the block at `block`. A page of the table that was never written stays unbacked.
    pub fn clear_block(self, block: usize) {
        if self.any(block, CARD_ARMED) {
            self.of_block(block).iter().for_each(|word| word.store(0, Relaxed));
        }
    }

    #[inline]
    fn any(self, block: usize, bit: u8) -> bool {
        self.of_block(block).iter().fold(0, |all, word| all | word.load(Relaxed)) & (EACH_BYTE * u64::from(bit)) != 0
    }

    /// The lines of the block at `block` whose cards have `bit` set.
    #[inline]
    fn lines_with(self, block: usize, bit: u8) -> Lines {
        if !self.any(block, bit) {
            return Lines::NONE;
        }
        // The multiplication gathers the lowest bit of each byte in the top byte.
        let gather = |word: u64| (word >> bit.ilog2() & EACH_BYTE).wrapping_mul(0x0102_0408_1020_4080) >> 56;
        let words = self.of_block(block);
        Lines(u128::from_le_bytes(std::array::from_fn(|i| gather(u64::from_le(words[i].load(Relaxed))) as u8)))
    }

    /// The lines of the block at `block` that hold old objects.
    pub fn occupied_lines(self, block: usize) -> Lines {
        self.lines_with(block, CARD_ARMED)
    }

    /// Re-arms the dirty cards below `end` and visits the memory they cover, in runs that stay within a block.
    /// Returns the number of flagged chunks.
    pub fn clean(self, end: usize, mut visit: impl FnMut(Range<usize>)) -> u64 {
        let mut flagged = 0;
        for (index, word) in self.chunks[..(end - self.start).div_ceil(CHUNK * WORD)].iter().enumerate() {
            if word.load(Relaxed) == 0 {
                continue;
            }
            for bit in set_bits(u64::from_le(word.swap(0, Relaxed)) & EACH_BYTE) {
                flagged += 1;
                let chunk = self.start + (index * WORD + bit / 8) * CHUNK;
                (chunk..chunk + CHUNK).step_by(BLOCK).for_each(|block| self.clean_block(block, &mut visit));
            }
        }
        flagged
    }

    fn clean_block(self, block: usize, visit: &mut impl FnMut(Range<usize>)) {
        let mut dirty = self.lines_with(block, CARD_DIRTY & !CARD_ARMED);
        while let Some(run) = dirty.first_run(1) {
            let memory = block + run.start * LINE..block + run.end * LINE;
            dirty = dirty.without(Lines::span(run));
            self.arm(memory.clone());
            visit(memory);
        }
    }
}

#[inline]
fn set_bits(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (bits != 0).then(|| bits.trailing_zeros() as usize)?;
        bits &= bits - 1;
        Some(lowest)
    })
}
