//! Handles: references to objects from outside the heap, in slots that never move.
//!
//! A slot that may hold a young object is on the *recent* list, and a young collection looks at no other.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::heap::{Generation, Heap};
use crate::marker::Marker;

const SLOTS_PER_PAGE: usize = 128;
/// A slot, and its places in the lists of the table and of a collection.
const BYTES_PER_HANDLE: usize = size_of::<Slot>() + 3 * size_of::<usize>();

/// What a handle does for its target. The numbers are those of .NET's `GCHandleType`, where it has one.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[repr(u8)]
pub enum HandleKind {
    /// Cleared once the target is unreachable, before it is finalized.
    Weak = 0,
    /// Cleared only once the target cannot be resurrected by a finalizer.
    WeakTrackResurrection = 1,
    Strong = 2,
    /// The same as `Strong`, since nothing moves.
    Pinned = 3,
    /// Keeps a second object alive for as long as the target is. Both are cleared like `WeakTrackResurrection`.
    Dependent = 4,
}

/// A free slot holds nulls, so collections need not tell it from one in use.
#[derive(Default)]
#[repr(C)]
struct Slot {
    target: AtomicUsize,
    dependent: AtomicUsize,
    kind: AtomicU8,
    is_recent: AtomicBool,
}

impl Slot {
    /// # Safety
    /// `handle` came from a table that is still alive.
    unsafe fn at<'a>(handle: usize) -> &'a Self {
        // SAFETY: a table never frees or moves its slots.
        unsafe { &*(handle as *const Self) }
    }

    fn handle(&self) -> usize {
        std::ptr::from_ref(self) as usize
    }

    fn is(&self, kind: HandleKind) -> bool {
        self.kind.load(Relaxed) == kind as u8
    }

    fn clear(&self) {
        self.target.store(0, Relaxed);
        self.dependent.store(0, Relaxed);
    }
}

#[derive(Default)]
pub(crate) struct HandleTable {
    /// The inner vectors never grow.
    pages: Vec<Vec<Slot>>,
    free: Vec<usize>,
    recent: Vec<usize>,
}

impl HandleTable {
    /// What the handles in use take.
    pub fn bytes(&self) -> usize {
        (self.pages.len() * SLOTS_PER_PAGE - self.free.len()) * BYTES_PER_HANDLE
    }

    fn take_slot(&mut self) -> usize {
        if self.free.is_empty() {
            self.pages.push(std::iter::repeat_with(Slot::default).take(SLOTS_PER_PAGE).collect());
            self.free.extend(self.pages[self.pages.len() - 1].iter().rev().map(Slot::handle));
        }
        self.free.pop().expect("a page has slots")
    }

    /// # Safety
    /// The handle is one of this table's, and in use.
    pub unsafe fn free(&mut self, handle: usize) {
        // SAFETY: as the caller promises.
        unsafe { Slot::at(handle) }.clear();
        self.free.push(handle);
    }

    fn note_recent(&mut self, slot: &Slot) {
        if !slot.is_recent.load(Relaxed) {
            slot.is_recent.store(true, Relaxed);
            self.recent.push(slot.handle());
        }
    }

    /// Marks the targets of the strong handles that a collection concerns, and returns the others.
    pub fn mark_strong(&mut self, generation: Generation, marker: &mut Marker) -> WeakHandles<'_> {
        let mut weak = WeakHandles::default();
        let mut visit = |slot| weak.sort(slot, marker);
        for handle in self.recent.drain(..) {
            // SAFETY: the handle is one of this table's.
            let slot = unsafe { Slot::at(handle) };
            slot.is_recent.store(false, Relaxed);
            if generation == Generation::Young {
                visit(slot);
            }
        }
        if generation == Generation::Full {
            self.pages.iter().flatten().for_each(visit);
        }
        weak
    }
}

/// The handles whose fate depends on what marking reaches.
#[derive(Default)]
pub(crate) struct WeakHandles<'a> {
    short: Vec<&'a Slot>,
    /// Those that track resurrection, dependent handles among them.
    long: Vec<&'a Slot>,
    /// For each unmarked target of dependent handles, the dependents that wait for it.
    waiting: FxHashMap<usize, SmallVec<[usize; 2]>>,
    /// How many slots were looked at, strong ones included.
    pub visited: u64,
}

impl<'a> WeakHandles<'a> {
    fn sort(&mut self, slot: &'a Slot, marker: &mut Marker) {
        self.visited += 1;
        let target = slot.target.load(Relaxed);
        if slot.is(HandleKind::Strong) || slot.is(HandleKind::Pinned) {
            // SAFETY: a handle holds null or an object.
            unsafe { marker.mark(target) };
        } else if target == 0 {
            slot.dependent.store(0, Relaxed);
        } else if slot.is(HandleKind::Weak) {
            self.short.push(slot);
        } else {
            self.long.push(slot);
        }
    }

    /// Marks the dependents of marked targets, and all that follows from them. The marker must be drained.
    pub fn mark_dependents(&mut self, marker: &mut Marker) {
        for slot in &self.long {
            let (target, dependent) = (slot.target.load(Relaxed), slot.dependent.load(Relaxed));
            if marker.is_unmarked(dependent) && marker.is_unmarked(target) {
                self.waiting.entry(target).or_default().push(dependent);
            } else {
                // SAFETY: a handle holds null or an object.
                unsafe { marker.mark(dependent) };
            }
        }
        self.drain(marker);
    }

    /// Drains the marker, waking dependents as their targets are reached. A chain of any length takes one pass.
    pub fn drain(&mut self, marker: &mut Marker) {
        if self.waiting.is_empty() { marker.drain() } else { marker.drain_with(|object| self.waiting.remove(&object)) }
    }

    pub fn clear_short(&self, marker: &Marker) {
        clear_unmarked(&self.short, marker);
    }

    pub fn clear_long(&self, marker: &Marker) {
        clear_unmarked(&self.long, marker);
    }
}

fn clear_unmarked(slots: &[&Slot], marker: &Marker) {
    slots.iter().filter(|slot| marker.is_unmarked(slot.target.load(Relaxed))).for_each(|slot| slot.clear());
}

/// A handle is the address of a word that holds its target, and may be read directly. What is stored in one must be
/// null or an object, and unless that object is immortal, the storing thread must be one that collections stop.
impl Heap {
    pub fn new_handle(&self, kind: HandleKind, target: usize) -> usize {
        let mut table = self.handles.lock();
        // SAFETY: the slot is one of this heap's.
        let slot = unsafe { Slot::at(table.take_slot()) };
        slot.kind.store(kind as u8, Relaxed);
        slot.target.store(target, Release);
        if self.arena.marks().lacks(target) {
            table.note_recent(slot);
            let recent = table.recent.len();
            drop(table);
            self.charge_for_entry(recent, BYTES_PER_HANDLE);
        }
        slot.handle()
    }

    /// # Safety
    /// `handle` came from this heap's [`Heap::new_handle`] and has not been freed.
    pub unsafe fn free_handle(&self, handle: usize) {
        // SAFETY: as the caller promises.
        unsafe { self.handles.lock().free(handle) }
    }

    /// # Safety
    /// As for [`Heap::free_handle`].
    pub unsafe fn set_handle(&self, handle: usize, target: usize) {
        // SAFETY: as the caller promises.
        unsafe { self.slot_receiving(handle, target) }.target.store(target, Release);
    }

    /// Sets the target to `new` if it is `expected`, and returns what it was.
    ///
    /// # Safety
    /// As for [`Heap::free_handle`].
    pub unsafe fn compare_exchange_handle(&self, handle: usize, new: usize, expected: usize) -> usize {
        // SAFETY: as the caller promises.
        let slot = unsafe { self.slot_receiving(handle, new) };
        slot.target.compare_exchange(expected, new, AcqRel, Acquire).unwrap_or_else(|actual| actual)
    }

    /// The second object of a dependent handle, or null if the handle has no target.
    ///
    /// # Safety
    /// As for [`Heap::free_handle`].
    pub unsafe fn dependent(&self, handle: usize) -> usize {
        // SAFETY: as the caller promises.
        let slot = unsafe { Slot::at(handle) };
        if slot.target.load(Acquire) == 0 { 0 } else { slot.dependent.load(Acquire) }
    }

    /// # Safety
    /// As for [`Heap::free_handle`], and the handle is a dependent one.
    pub unsafe fn set_dependent(&self, handle: usize, object: usize) {
        // SAFETY: as the caller promises.
        unsafe { self.slot_receiving(handle, object) }.dependent.store(object, Release);
    }

    /// The write barrier of handles: the slot of `handle`, ready to have `object` stored in it.
    unsafe fn slot_receiving(&self, handle: usize, object: usize) -> &Slot {
        // SAFETY: the callers are given a handle of this heap.
        let slot = unsafe { Slot::at(handle) };
        if !slot.is_recent.load(Relaxed) && self.arena.marks().lacks(object) {
            self.handles.lock().note_recent(slot);
        }
        slot
    }
}
