//! The heap's address range, and the side tables that describe it. One mapping holds them all:
//!
//! ```text
//! | marks | finalizer flags | cards | chunk flags | padding | blocks ... |
//! ```
//!
//! Each table has an entry for every address that the heap could ever use, so finding one takes a subtraction and a
//! shift, and no table ever grows or moves. That is what lets compiled code hold their addresses as constants. The
//! system backs a page only once it is touched, so the part not in use costs nothing.
//!
//! The tables are lent out as slices of atomics, so using them is safe, and the bounds check doubles as the test for
//! "in the heap". Their entries for a free block are all zero.

use std::ops::Range;
use std::{io, slice};

use crate::address::Address;
use crate::barrier::Barrier;
use crate::bitmap::{BITMAP_WORD_SPAN, Bitmap};
use crate::cards::{CHUNK, Cards};
use crate::lines::{BLOCK, LINE, WORD};
use crate::os::Mapping;

const HUGE_PAGE: usize = 2 << 20;
/// A short program stays within this much of the heap, and should not pay for clearing a huge page.
const SMALL_PAGE_PREFIX: usize = 1 << 20;
const LARGEST_HEAP: usize = 256 << 30;
const SMALLEST_HEAP: usize = 16 << 20;

pub(crate) struct Reservation {
    mapping: Mapping,
    start: Address,
    size: usize,
    marks: Address,
    finalizer_flags: Address,
    cards: Address,
    chunks: Address,
}

impl Reservation {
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
        let mapping = Mapping::new(tables_size + HUGE_PAGE + size)?;
        let marks = mapping.start();
        let finalizer_flags = marks + bitmap_size;
        let cards = finalizer_flags + bitmap_size;
        let chunks = cards + size / LINE;
        let start = (marks + tables_size + SMALL_PAGE_PREFIX).align_up(HUGE_PAGE) - SMALL_PAGE_PREFIX;
        mapping.use_huge_pages_from(start + SMALL_PAGE_PREFIX);
        Ok(Self { mapping, start, size, marks, finalizer_flags, cards, chunks })
    }

    #[inline]
    pub fn contains(&self, address: Address) -> bool {
        address.offset_from(self.start) < self.size
    }

    pub fn block_count(&self) -> usize {
        self.size / BLOCK
    }

    pub fn block_address(&self, block: usize) -> Address {
        self.start + block * BLOCK
    }

    pub fn block_of(&self, address: Address) -> usize {
        (address - self.start) / BLOCK
    }

    pub fn extent_of(&self, blocks: Range<usize>) -> Range<Address> {
        self.block_address(blocks.start)..self.block_address(blocks.end)
    }

    /// # Safety
    /// The barrier is not used once the reservation is dropped.
    pub unsafe fn barrier(&self) -> Barrier {
        // SAFETY: both tables cover the heap, and the caller answers for how long they must last.
        unsafe { Barrier::new(self.start..self.start + self.size, self.cards, self.chunks) }
    }

    /// A bit at the start of each old object.
    #[inline]
    pub fn marks(&self) -> Bitmap<'_> {
        Bitmap::new(self.start, self.table(self.marks, BITMAP_WORD_SPAN))
    }

    #[inline]
    pub fn finalizer_flags(&self) -> Bitmap<'_> {
        Bitmap::new(self.start, self.table(self.finalizer_flags, BITMAP_WORD_SPAN))
    }

    #[inline]
    pub fn cards(&self) -> Cards<'_> {
        let (bytes, words) = (self.table(self.cards, LINE), self.table(self.cards, LINE * WORD));
        Cards::new(self.start, bytes, words, self.table(self.chunks, CHUNK * WORD))
    }

    /// The table at `address`, which has an atomic integer for every `span` bytes of the heap.
    #[inline]
    fn table<T>(&self, address: Address, span: usize) -> &[T] {
        // SAFETY: `reserve_exactly` laid the table out, aligned, in memory that lives as long as `self`.
        unsafe { slice::from_raw_parts(address.as_ptr(), self.size / span) }
    }

    /// Gives the memory of some blocks back to the system. If that succeeds, they are zero again.
    ///
    /// # Safety
    /// The blocks are free, and fill whole pages.
    pub unsafe fn discard(&self, blocks: Range<usize>) -> bool {
        // SAFETY: free blocks hold nothing of use.
        unsafe { self.mapping.discard(self.extent_of(blocks)) }
    }
}
