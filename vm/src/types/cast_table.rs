//! The answers that no longer fit in a type's own few words: a hash table that grows, and that compiled code searches.
//!
//! An entry is a target's address, plus one if the cast fails. A search starts at the bits of the target's key that the
//! table's mask picks, and goes on to the first zero. Readers take no lock. They may miss an answer and work it out again,
//! but never see a wrong one, and a table that has been outgrown stays for those who are still in it.
//!
//! A table keeps no type alive. It holds only targets that outlive its own, and so needs no purging.

use super::Ty;
use crate::BriefMutex;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicUsize};

const FIRST_CAPACITY: usize = 8;
/// The words in front of the entries. The mask is of bytes, not of entries.
const MASK: usize = 0;
const COUNT: usize = 1;
const OUTGROWN: usize = 2;
const ENTRIES: usize = 3;

/// One for all tables, since each answer is added only once.
static WRITER: LazyLock<BriefMutex<()>> = LazyLock::new(BriefMutex::default);
/// Stands for a type's table until it has one. Its only entry is zero.
static EMPTY: [AtomicUsize; ENTRIES + 1] = [const { AtomicUsize::new(0) }; _];

#[repr(transparent)]
pub struct CastTable(AtomicPtr<AtomicUsize>);

impl Default for CastTable {
    fn default() -> CastTable {
        CastTable(AtomicPtr::new(EMPTY.as_ptr().cast_mut()))
    }
}

/// # Safety
/// `start` is that of a table, which lasts as long as the result is used.
#[inline]
unsafe fn words_at<'a>(start: *const AtomicUsize) -> &'a [AtomicUsize] {
    // SAFETY: the mask comes first, and tells the size.
    unsafe { std::slice::from_raw_parts(start, ENTRIES + (*start).load(Relaxed) / 8 + 1) }
}

/// The entry that holds the answer for a target, or else the free one for it, and what was in it.
#[inline]
fn search(words: &[AtomicUsize], target: Ty) -> (&AtomicUsize, usize) {
    let (mask, mut offset) = (words[MASK].load(Relaxed), target.key() as usize);
    loop {
        let place = &words[ENTRIES + (offset & mask) / 8];
        let entry = place.load(Relaxed);
        if entry == 0 || entry & !1 == target.address() {
            return (place, entry);
        }
        offset = offset.wrapping_add(8);
    }
}

/// # Safety
/// The entry is zero, or the answer for a type that has not been freed.
pub(super) unsafe fn target_of(entry: usize) -> Option<Ty> {
    // SAFETY: the caller's promise.
    unsafe { Ty::from_address(entry & !1) }
}

impl CastTable {
    pub const MASK_OFFSET: u32 = 8 * MASK as u32;
    pub const ENTRIES_OFFSET: u32 = 8 * ENTRIES as u32;

    #[inline]
    fn words(&self) -> &[AtomicUsize] {
        // SAFETY: tables are freed only with this.
        unsafe { words_at(self.0.load(Acquire)) }
    }

    fn entries(&self) -> impl Iterator<Item = (Ty, usize)> {
        let entries = self.words()[ENTRIES..].iter().map(|entry| entry.load(Relaxed));
        // SAFETY: each target outlives the table.
        entries.filter_map(|entry| Some((unsafe { target_of(entry) }?, entry)))
    }

    #[inline]
    pub(super) fn answer(&self, target: Ty) -> Option<bool> {
        let (_, entry) = search(self.words(), target);
        (entry != 0).then_some(entry & 1 == 0)
    }

    pub(super) fn add(&self, target: Ty, entry: usize) {
        let _writer = WRITER.lock();
        let insert = |words: &[AtomicUsize], (target, entry)| {
            if let (place, 0) = search(words, target) {
                place.store(entry, Relaxed);
                words[COUNT].fetch_add(1, Relaxed);
            }
        };
        let (old, capacity) = (self.words(), self.words().len() - ENTRIES);
        if 2 * (old[COUNT].load(Relaxed) + 1) > capacity {
            let capacity = FIRST_CAPACITY.max(2 * capacity);
            let new: Box<[AtomicUsize]> = (0..ENTRIES + capacity).map(|_| AtomicUsize::new(0)).collect();
            new[MASK].store(8 * (capacity - 1), Relaxed);
            new[OUTGROWN].store(old.as_ptr() as usize, Relaxed);
            self.entries().for_each(|known| insert(&new, known));
            self.0.store(Box::into_raw(new).cast(), Release);
        }
        insert(self.words(), (target, entry));
    }
}

impl Drop for CastTable {
    fn drop(&mut self) {
        let mut start = self.0.get_mut().cast_const();
        while start != EMPTY.as_ptr() {
            // SAFETY: each table in the chain came from a box, and nothing reads it any more.
            let words = unsafe { Box::from_raw(std::ptr::from_ref(words_at(start)).cast_mut()) };
            start = words[OUTGROWN].load(Relaxed) as *const _;
        }
    }
}
