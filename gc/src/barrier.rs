//! The write barrier, in the form that compiled code inlines.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use crate::lines::LINE;

/// A card covers `1 << CARD_SHIFT` bytes.
pub const CARD_SHIFT: u32 = LINE.ilog2();
/// A chunk flag covers `1 << CHUNK_SHIFT` bytes.
pub const CHUNK_SHIFT: u32 = 17;
/// The card holds old objects, and no reference has been stored in it since the last collection.
pub const CARD_ARMED: u8 = 0b01;
/// The card holds old objects that may refer to young ones.
pub const CARD_DIRTY: u8 = 0b11;

/// Where a heap keeps its cards. After storing a reference at the heap address `a`, the program does:
///
/// ```text
/// if cards[a >> CARD_SHIFT] == CARD_ARMED { cards[a >> CARD_SHIFT] = CARD_DIRTY; chunks[a >> CHUNK_SHIFT] = 1 }
/// ```
///
/// No collection may come between the store and the barrier. A barrier must not be used after its heap is dropped.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Barrier {
    pub heap_start: usize,
    pub heap_size: usize,
    /// The card table, biased so that `address >> CARD_SHIFT` indexes it.
    pub cards: usize,
    /// The chunk flags, biased so that `address >> CHUNK_SHIFT` indexes them.
    pub chunks: usize,
}

impl Barrier {
    /// Notes that a reference was stored at `slot`, which may be any address.
    #[inline]
    pub fn record(&self, slot: usize) {
        if self.covers(slot) {
            self.dirty(slot >> CARD_SHIFT);
        }
    }

    /// Notes that references were stored in the `len` bytes at `start`, which lie in one object or outside the heap.
    #[inline]
    pub fn record_range(&self, start: usize, len: usize) {
        if len != 0 && self.covers(start) {
            let last = start.saturating_add(len).min(self.heap_start + self.heap_size) - 1;
            (start >> CARD_SHIFT..(last >> CARD_SHIFT) + 1).for_each(|card| self.dirty(card));
        }
    }

    #[inline]
    fn covers(&self, address: usize) -> bool {
        address.wrapping_sub(self.heap_start) < self.heap_size
    }

    #[inline]
    fn dirty(&self, card: usize) {
        // SAFETY: the card is one of the heap's, and both tables have an entry for every address in the heap.
        let entry = |table: usize, index: usize| unsafe { AtomicU8::from_ptr(table.wrapping_add(index) as *mut u8) };
        if entry(self.cards, card).load(Relaxed) == CARD_ARMED {
            entry(self.cards, card).store(CARD_DIRTY, Relaxed);
            entry(self.chunks, card >> (CHUNK_SHIFT - CARD_SHIFT)).store(1, Relaxed);
        }
    }
}
