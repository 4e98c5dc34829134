//! The card table as the collector sees it. The program's side is the [barrier](crate::Barrier).
//!
//! Each line has one byte, which is both its line mark and its card:
//!
//! | value | the line holds | it gets there when |
//! |---|---|---|
//! | 0 | nothing, or young objects | a blocking collection makes it young again, or a sweep finds it dead |
//! | armed | old objects that refer to no young one | the marker reaches an object in it, or the card is cleaned |
//! | dirty | old objects that may refer to young ones | the barrier finds it armed |
//!
//! Dirty includes the armed bit, so the sweep asks one question of both. A flag for each chunk says whether any of its
//! cards is dirty, which keeps a young collection from reading the whole table.
//!
//! Arming is a plain store, and would erase a dirty state. That is harmless for two reasons only: the world is stopped,
//! and the objects that a young collection marks share no line with older ones. Marking beside the program therefore
//! never arms a card. It has a second table of this kind, the *reprieved lines*, which the barrier knows nothing of.
#![forbid(unsafe_code)]

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU64};

use crate::address::{Address, Extent};
use crate::barrier::{CARD_ARMED, CARD_DIRTY, CHUNK_SHIFT};
use crate::bitmap::set_bits;
use crate::lines::{BLOCK, LINE, LINES_PER_BLOCK, Lines, WORD};

pub(crate) const CHUNK: usize = 1 << CHUNK_SHIFT;
/// The lowest bit of each byte of a word.
const EACH_BYTE: u64 = u64::MAX / 0xFF;

/// The card table, which is also the table of line marks, and the chunk flags that summarise it.
#[derive(Clone, Copy)]
pub(crate) struct Cards<'a> {
    start: Address,
    bytes: &'a [AtomicU8],
    /// The same cards, eight at a time.
    words: &'a [AtomicU64],
    chunks: &'a [AtomicU64],
}

impl<'a> Cards<'a> {
    #[inline]
    pub fn new(start: Address, bytes: &'a [AtomicU8], words: &'a [AtomicU64], chunks: &'a [AtomicU64]) -> Self {
        Self { start, bytes, words, chunks }
    }

    /// Arms every card that `memory` overlaps.
    #[inline(always)]
    pub fn arm(self, memory: Range<Address>) {
        let (first, last) = ((memory.start - self.start) / LINE, (memory.end - 1 - self.start) / LINE);
        // Most objects touch one line or two, and which of the two is not worth a branch.
        self.bytes[last].store(CARD_ARMED, Relaxed);
        self.bytes[first].store(CARD_ARMED, Relaxed);
        if last - first > 1 {
            self.bytes[first + 1..last].iter().for_each(|card| card.store(CARD_ARMED, Relaxed));
        }
    }

    /// Clears the cards of some whole lines. It leaves their neighbours alone, which the barrier may be writing.
    pub fn disarm(self, memory: Range<Address>) {
        let cards = &self.bytes[(memory.start - self.start) / LINE..(memory.end - self.start) / LINE];
        cards.iter().for_each(|card| card.store(0, Relaxed));
    }

    pub fn is_armed(self, address: Address) -> bool {
        self.bytes[(address - self.start) / LINE].load(Relaxed) & CARD_ARMED != 0
    }

    /// Whether a young collection would visit the card of `address`.
    pub fn is_dirty(self, address: Address) -> bool {
        let chunk = (address - self.start) / CHUNK;
        let is_flagged = self.chunks[chunk / WORD].load(Relaxed).to_ne_bytes()[chunk % WORD] != 0;
        is_flagged && self.bytes[(address - self.start) / LINE].load(Relaxed) == CARD_DIRTY
    }

    fn of_block(self, block: Address) -> &'a [AtomicU64] {
        &self.words[(block - self.start) / (LINE * WORD)..][..LINES_PER_BLOCK / WORD]
    }

    /// Clears the cards of the block at `block`. A page of the table that was never written stays unbacked.
    pub fn clear_block(self, block: Address) {
        if self.any(block, CARD_ARMED) {
            self.of_block(block).iter().for_each(|word| word.store(0, Relaxed));
        }
    }

    #[inline]
    fn any(self, block: Address, bit: u8) -> bool {
        self.of_block(block).iter().fold(0, |all, word| all | word.load(Relaxed)) & (EACH_BYTE * u64::from(bit)) != 0
    }

    /// The lines of the block at `block` whose cards have `bit` set.
    #[inline]
    fn lines_with(self, block: Address, bit: u8) -> Lines {
        if !self.any(block, bit) {
            return Lines::NONE;
        }
        // The multiplication gathers the lowest bit of each byte in the top byte.
        let gather = |word: u64| (word >> bit.ilog2() & EACH_BYTE).wrapping_mul(0x0102_0408_1020_4080) >> 56;
        let words = self.of_block(block);
        Lines(u128::from_le_bytes(std::array::from_fn(|i| gather(u64::from_le(words[i].load(Relaxed))) as u8)))
    }

    /// The lines of the block at `block` that hold old objects.
    pub fn occupied_lines(self, block: Address) -> Lines {
        self.lines_with(block, CARD_ARMED)
    }

    /// Re-arms the dirty cards below `end`, and visits each block that had some with those lines. Returns the number
    /// of flagged chunks.
    pub fn clean(self, end: Address, mut visit: impl FnMut(Address, Lines)) -> u64 {
        let mut flagged = 0;
        for (index, word) in self.chunks[..(end - self.start).div_ceil(CHUNK * WORD)].iter().enumerate() {
            if word.load(Relaxed) == 0 {
                continue;
            }
            for bit in set_bits(u64::from_le(word.swap(0, Relaxed)) & EACH_BYTE) {
                flagged += 1;
                let chunk = self.start + (index * WORD + bit / 8) * CHUNK;
                for block in (chunk..chunk + CHUNK).every(BLOCK) {
                    let dirty = self.lines_with(block, CARD_DIRTY & !CARD_ARMED);
                    if dirty != Lines::NONE {
                        dirty.extents(block).for_each(|memory| self.arm(memory));
                        visit(block, dirty);
                    }
                }
            }
        }
        flagged
    }
}
