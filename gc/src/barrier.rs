//! The write barrier, in the form that compiled code inlines.
//!
//! A young collection does not trace old objects, so it must be told where they may refer to young ones. After storing
//! a reference at the heap address `a`, the program does:
//!
//! ```text
//! if cards[a >> CARD_SHIFT] == CARD_ARMED { cards[a >> CARD_SHIFT] = CARD_DIRTY; chunks[a >> CHUNK_SHIFT] = 1 }
//! ```
//!
//! The card is that of the slot and not of the object's start, so an interior pointer is enough to find it, and one
//! store into a huge array costs the collector one line. The barrier never looks at what was stored. Only the cards
//! of old objects are armed, so most stores end at the test, and write nothing that other cores would have to fetch.
//!
//! No collection may come between the store and the barrier. Threads that race here write the same values, and a
//! collection reads them only once those threads have stopped, so relaxed accesses are enough. That holds
//! while [marking runs beside the program](crate::cycle) too, which learns of stores only from young collections.

use std::ops::Range;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use crate::address::{Address, Extent};
use crate::lines::LINE;
use crate::object::ObjectRef;
use crate::slot::Slot;

/// A card covers `1 << CARD_SHIFT` bytes.
pub const CARD_SHIFT: u32 = LINE.ilog2();
/// A chunk flag covers `1 << CHUNK_SHIFT` bytes.
pub const CHUNK_SHIFT: u32 = 17;
/// The card holds old objects, and no reference has been stored in it since the last collection.
pub const CARD_ARMED: u8 = 0b01;
/// The card holds old objects that may refer to young ones.
pub const CARD_DIRTY: u8 = 0b11;

/// Where a heap keeps its cards. It is only ever [borrowed](crate::Heap::barrier), so it cannot outlive them.
#[derive(Debug)]
pub struct Barrier {
    heap_start: Address,
    heap_size: usize,
    cards: usize,
    chunks: usize,
}

impl Barrier {
    /// # Safety
    /// The tables have a byte for each card and each chunk of `heap`, and last as long as the barrier is used.
    pub(crate) unsafe fn new(heap: Range<Address>, cards: Address, chunks: Address) -> Self {
        let biased = |table: Address, shift: u32| table.as_usize().wrapping_sub(heap.start.as_usize() >> shift);
        Self {
            heap_start: heap.start,
            heap_size: heap.bytes(),
            cards: biased(cards, CARD_SHIFT),
            chunks: biased(chunks, CHUNK_SHIFT),
        }
    }

    #[inline]
    pub fn heap_start(&self) -> Address {
        self.heap_start
    }

    /// The size of the heap's address range. Only addresses within it have cards.
    #[inline]
    pub fn heap_size(&self) -> usize {
        self.heap_size
    }

    /// What compiled code adds to `address >> CARD_SHIFT`, wrapping, to find the card.
    #[inline]
    pub fn card_bias(&self) -> usize {
        self.cards
    }

    /// What compiled code adds to `address >> CHUNK_SHIFT`, wrapping, to find the chunk flag.
    #[inline]
    pub fn chunk_bias(&self) -> usize {
        self.chunks
    }

    /// Stores a reference and records it. The store is relaxed: a caller that publishes an object fences first.
    #[inline]
    pub fn store(&self, slot: &Slot, reference: Option<ObjectRef>) {
        slot.store(reference);
        self.record(slot.address());
    }

    /// Notes that a reference was stored at `slot`, which may be any address.
    #[inline]
    pub fn record(&self, slot: Address) {
        if self.covers(slot) {
            self.dirty(slot.as_usize() >> CARD_SHIFT);
        }
    }

    /// Notes that references were stored in the `len` bytes at `start`, which lie in one object or outside the heap.
    #[inline]
    pub fn record_range(&self, start: Address, len: usize) {
        if len != 0 && self.covers(start) {
            let (start, heap_end) = (start.as_usize(), (self.heap_start + self.heap_size).as_usize());
            let last = start.saturating_add(len).min(heap_end) - 1;
            (start >> CARD_SHIFT..(last >> CARD_SHIFT) + 1).for_each(|card| self.dirty(card));
        }
    }

    #[inline]
    fn covers(&self, address: Address) -> bool {
        address.offset_from(self.heap_start) < self.heap_size
    }

    #[inline]
    fn dirty(&self, card: usize) {
        // SAFETY: the card is one of the heap's, and both tables have an entry for every address in the heap.
        let entry = |table: usize, index: usize| unsafe {
            AtomicU8::from_ptr(Address::new(table.wrapping_add(index)).as_ptr())
        };
        if entry(self.cards, card).load(Relaxed) == CARD_ARMED {
            entry(self.cards, card).store(CARD_DIRTY, Relaxed);
            entry(self.chunks, card >> (CHUNK_SHIFT - CARD_SHIFT)).store(1, Relaxed);
        }
    }
}
