//! The heap's address range, and the side tables that describe it. One mapping holds them all:
//!
//! ```text
//! | marks | finalizer flags | cards | condemned bits | reprieved lines | chunk flags | padding | blocks ... |
//! ```
//!
//! Each table has an entry for every address that the heap could ever use, so finding one takes a subtraction and a
//! shift, and no table ever grows or moves. That is what lets compiled code hold their addresses as constants. The
//! system backs a page only once it is touched, so the part not in use costs nothing.
//!
//! The tables are lent out as slices of atomics, so using them is safe, and the bounds check doubles as the test for
//! "in the heap". Their entries for a free block are all zero.
//!
//! Under a limit on the process's data, a page counts as soon as it is writable. The blocks then start out read-only, and
//! are *committed* in steps as the heap grows, so that heap and threads share whatever the limit allows.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::{io, slice};

use crate::address::Address;
use crate::barrier::Barrier;
use crate::bitmap::{BITMAP_WORD_SPAN, Bitmap};
use crate::cards::{CHUNK, Cards};
use crate::confinement::has_room_for;
use crate::lines::{BLOCK, LINE, WORD};
use crate::os::{self, Mapping};

const HUGE_PAGE: usize = 2 << 20;
/// A short program stays within this much of the heap, and should not pay for clearing a huge page.
const SMALL_PAGE_PREFIX: usize = 1 << 20;
const LARGEST_HEAP: usize = 256 << 30;
const SMALLEST_HEAP: usize = 16 << 20;
const COMMIT_STEP: usize = 4 << 20;

pub(crate) struct Reservation {
    mapping: Mapping,
    start: Address,
    size: usize,
    /// How much of the heap is writable. It changes only under the heap's lock.
    committed: AtomicUsize,
    marks: Address,
    finalizer_flags: Address,
    cards: Address,
    condemned: Address,
    reprieved_lines: Address,
    chunks: Address,
}

impl Reservation {
    /// Reserves room for a heap of `wanted` bytes, or for about half of what the system allows, since stacks and
    /// code need addresses too.
    pub fn reserve(wanted: usize) -> io::Result<Self> {
        let data_limit = os::data_limit();
        let wanted = data_limit.into_iter().chain(os::address_limit().map(|limit| limit / 2)).fold(wanted, usize::min);
        let commits_lazily = data_limit.is_some();
        let wanted = wanted.clamp(SMALLEST_HEAP, LARGEST_HEAP).next_multiple_of(SMALLEST_HEAP);
        let half = |size: usize| (size / 2).next_multiple_of(SMALLEST_HEAP);
        let mut size = wanted;
        loop {
            match Self::reserve_exactly(size, commits_lazily) {
                Err(_) if size > SMALLEST_HEAP => size = half(size),
                Ok(all) if size < wanted && size > SMALLEST_HEAP => {
                    drop(all);
                    return Self::reserve_exactly(half(size), commits_lazily);
                }
                result => return result,
            }
        }
    }

    fn reserve_exactly(size: usize, commits_lazily: bool) -> io::Result<Self> {
        let bitmap_size = size / BITMAP_WORD_SPAN * WORD;
        let tables_size = 3 * bitmap_size + 2 * size / LINE + size / CHUNK;
        let map = if commits_lazily { Mapping::read_only } else { Mapping::new };
        let mapping = map(tables_size + HUGE_PAGE + size)?;
        let marks = mapping.start();
        let finalizer_flags = marks + bitmap_size;
        let cards = finalizer_flags + bitmap_size;
        let condemned = cards + size / LINE;
        let reprieved_lines = condemned + bitmap_size;
        let chunks = reprieved_lines + size / LINE;
        let start = (marks + tables_size + SMALL_PAGE_PREFIX).align_up(HUGE_PAGE) - SMALL_PAGE_PREFIX;
        mapping.use_huge_pages_from(start + SMALL_PAGE_PREFIX);
        if commits_lazily {
            mapping.make_writable(marks..start)?;
        }
        let committed = AtomicUsize::new(if commits_lazily { 0 } else { size });
        Ok(Self { mapping, start, size, committed, marks, finalizer_flags, cards, condemned, reprieved_lines, chunks })
    }

    /// Makes the first so many blocks writable, and tells whether the system allows that.
    pub fn commit(&self, blocks: usize, may_use_cushion: bool) -> bool {
        let committed = self.committed.load(Relaxed);
        if blocks * BLOCK <= committed {
            return true;
        }
        let wanted = (blocks * BLOCK).next_multiple_of(COMMIT_STEP);
        let is_allowed = (may_use_cushion || has_room_for(wanted - committed))
            && self.mapping.make_writable(self.start + committed..self.start + wanted).is_ok();
        if is_allowed {
            self.committed.store(wanted, Relaxed);
        }
        is_allowed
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

    /// A bit at the start of each old object that marking beside the program has yet to reach.
    #[inline]
    pub fn condemned(&self) -> Bitmap<'_> {
        Bitmap::new(self.start, self.table(self.condemned, BITMAP_WORD_SPAN))
    }

    #[inline]
    pub fn cards(&self) -> Cards<'_> {
        self.line_table(self.cards, self.table(self.chunks, CHUNK * WORD))
    }

    /// The lines of the small objects that marking beside the program has reached, or need not reach.
    #[inline]
    pub fn reprieved_lines(&self) -> Cards<'_> {
        self.line_table(self.reprieved_lines, &[])
    }

    #[inline]
    fn line_table<'a>(&'a self, address: Address, chunks: &'a [AtomicU64]) -> Cards<'a> {
        Cards::new(self.start, self.table(address, LINE), self.table(address, LINE * WORD), chunks)
    }

    /// The table at `address`, which has an atomic integer for every `span` bytes of the heap.
    #[inline]
    fn table<T>(&self, address: Address, span: usize) -> &[T] {
        // SAFETY: `reserve_exactly` laid the table out, aligned, in memory that lives as long as `self`.
        unsafe { slice::from_raw_parts(address.as_ptr(), self.size / span) }
    }

    /// Gives some pages of the heap back to the system. If that succeeds, they are zero again.
    ///
    /// # Safety
    /// They are whole pages, and hold no object.
    pub unsafe fn discard(&self, pages: Range<Address>) -> bool {
        // SAFETY: as the caller promises.
        unsafe { self.mapping.discard(pages) }
    }

    /// Gives back the pages of the side tables that describe only these blocks, and hold nothing.
    ///
    /// # Safety
    /// Nothing is condemned, and if `are_free` the blocks are.
    pub unsafe fn discard_tables(&self, blocks: Range<usize>, are_free: bool) {
        let (bits, page) = (BITMAP_WORD_SPAN / WORD, os::page_size());
        let of_cycle = [(self.condemned, bits), (self.reprieved_lines, LINE)];
        let of_objects = [(self.marks, bits), (self.finalizer_flags, bits), (self.cards, LINE)];
        for (table, span) in of_cycle.into_iter().chain(of_objects.into_iter().filter(|_| are_free)) {
            let [start, end] = [blocks.start, blocks.end].map(|block| table + block * BLOCK / span);
            let pages = start.align_up(page)..end.align_down(page);
            if !pages.is_empty() {
                // SAFETY: these entries are zero, and will read so afterwards.
                unsafe { self.mapping.discard(pages) };
            }
        }
    }

    /// Keeps huge pages out of the first so many blocks. The kernel would otherwise fill their gaps again, in time.
    pub fn use_huge_pages_above(&self, blocks: usize) {
        self.mapping.use_huge_pages_from(
            self.start + (blocks * BLOCK).next_multiple_of(SMALL_PAGE_PREFIX).max(SMALL_PAGE_PREFIX),
        );
    }
}
