//! Lets a thread that collections neither stop nor scan use objects that can die, for a moment.
//!
//! A compiler's thread is one. It cannot hold a reference, so before its truce ends it must put what it has made or found
//! into a handle.

use parking_lot::MutexGuard;

use crate::address::Address;
use crate::allocator::Allocator;
use crate::heap::Heap;
use crate::layout::ObjectSize;

/// While it lasts, no collection runs. It must not wait for a thread that may be waiting for one.
pub struct Truce<'a> {
    heap: &'a Heap,
    allocator: MutexGuard<'a, Allocator>,
}

impl Heap {
    /// Waits for the end of any stop, and holds off the next.
    pub fn truce(&self) -> Truce<'_> {
        Truce { heap: self, allocator: self.own_allocator.lock() }
    }
}

impl Truce<'_> {
    /// As [`Heap::allocate`], but no collection is ever due, and the heap's limit does not count.
    pub fn allocate(&mut self, size: ObjectSize) -> Option<Address> {
        self.heap.allocate(&mut self.allocator, size).ok()
    }

    pub(crate) fn retire(&mut self) {
        self.heap.retire(&mut self.allocator);
    }
}
