//! Handles: references to objects from outside the heap, in table entries that never move.
//!
//! The table has a write barrier of its own. An entry that may hold a young object is on the *recent* list, and a young
//! collection looks at no other, so its work does not grow with the number of old handles.
//!
//! A dependent handle is an *ephemeron*: it keeps its dependent alive only while something else keeps its target alive.
//! Marking one dependent can reach the target of another, so going over the table until nothing changes could take
//! quadratic time. Instead, the dependents of unmarked targets wait in a map, and the marker looks up each object that
//! it scans for as long as any are waiting.

use std::num::NonZeroUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::address::Address;
use crate::heap::{Generation, Heap};
use crate::marker::Marker;
use crate::object::ObjectRef;
use crate::slot::Slot;

const ENTRIES_PER_PAGE: usize = 128;
/// An entry, and its places in the lists of the table and of a collection.
const BYTES_PER_HANDLE: usize = size_of::<Entry>() + 3 * size_of::<usize>();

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

/// Names an entry of a heap's handle table, from any thread. Like a file descriptor it is a plain value, which .NET
/// code keeps in an integer and frees by hand, so whoever uses one must promise that it is *live*: it came from
/// [`Heap::new_handle`], it has not been freed, and that heap has not been dropped.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
#[repr(transparent)]
pub struct Handle(NonZeroUsize);

impl Handle {
    /// Undoes [`Handle::address`]. Gives `None` for null.
    #[inline]
    pub fn from_address(address: Address) -> Option<Self> {
        NonZeroUsize::new(address.as_usize()).map(Self)
    }

    /// The address of the slot that holds the target, which managed code reads directly.
    #[inline]
    pub fn address(self) -> Address {
        Address::new(self.0.get())
    }

    /// # Safety
    /// The handle is live. Unless the target is immortal, this thread is one that collections stop and scan.
    #[inline]
    pub unsafe fn target(self) -> Option<ObjectRef> {
        // SAFETY: as the caller promises.
        unsafe { Entry::at(self) }.target.acquire()
    }

    /// The second object of a dependent handle that still has a target.
    ///
    /// # Safety
    /// As for [`Handle::target`].
    pub unsafe fn dependent(self) -> Option<ObjectRef> {
        // SAFETY: as the caller promises.
        let entry = unsafe { Entry::at(self) };
        entry.target.acquire().and_then(|_| entry.dependent.acquire())
    }
}

/// A free entry holds nulls, so collections need not tell it from one in use.
#[derive(Default)]
#[repr(C)]
struct Entry {
    target: Slot,
    dependent: Slot,
    kind: AtomicU8,
    is_recent: AtomicBool,
}

impl Entry {
    /// # Safety
    /// `handle` came from a table that is still alive.
    #[inline]
    unsafe fn at<'a>(handle: Handle) -> &'a Self {
        // SAFETY: a table never frees or moves its entries.
        unsafe { &*handle.address().as_ptr() }
    }

    fn handle(&self) -> Handle {
        Handle(std::ptr::NonNull::from_ref(self).expose_provenance())
    }

    fn is(&self, kind: HandleKind) -> bool {
        self.kind.load(Relaxed) == kind as u8
    }

    fn clear(&self) {
        self.target.store(None);
        self.dependent.store(None);
    }
}

#[derive(Default)]
pub(crate) struct HandleTable {
    /// The inner vectors never grow.
    pages: Vec<Vec<Entry>>,
    free: Vec<Handle>,
    recent: Vec<Handle>,
}

impl HandleTable {
    /// What the handles in use take.
    pub fn bytes(&self) -> usize {
        (self.pages.len() * ENTRIES_PER_PAGE - self.free.len()) * BYTES_PER_HANDLE
    }

    fn take_entry(&mut self) -> Handle {
        if self.free.is_empty() {
            self.pages.push(std::iter::repeat_with(Entry::default).take(ENTRIES_PER_PAGE).collect());
            self.free.extend(self.pages[self.pages.len() - 1].iter().rev().map(Entry::handle));
        }
        self.free.pop().expect("a page has entries")
    }

    /// # Safety
    /// The handle is one of this table's, and in use.
    pub unsafe fn free(&mut self, handle: Handle) {
        // SAFETY: as the caller promises.
        unsafe { Entry::at(handle) }.clear();
        self.free.push(handle);
    }

    fn note_recent(&mut self, entry: &Entry) {
        if !entry.is_recent.load(Relaxed) {
            entry.is_recent.store(true, Relaxed);
            self.recent.push(entry.handle());
        }
    }

    /// Marks the targets of the strong handles that a collection concerns, and returns the others.
    pub fn mark_strong(&mut self, generation: Generation, marker: &mut Marker) -> WeakHandles<'_> {
        let mut weak = WeakHandles::default();
        let mut visit = |entry| weak.sort(entry, marker);
        for handle in self.recent.drain(..) {
            // SAFETY: the handle is one of this table's.
            let entry = unsafe { Entry::at(handle) };
            entry.is_recent.store(false, Relaxed);
            if generation == Generation::Young {
                visit(entry);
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
    short: Vec<&'a Entry>,
    /// Those that track resurrection, dependent handles among them.
    long: Vec<&'a Entry>,
    /// For each unmarked target of dependent handles, the dependents that wait for it.
    waiting: FxHashMap<ObjectRef, SmallVec<[ObjectRef; 2]>>,
    /// How many entries were looked at, strong ones included.
    pub visited: u64,
}

impl<'a> WeakHandles<'a> {
    fn sort(&mut self, entry: &'a Entry, marker: &mut Marker) {
        self.visited += 1;
        let target = entry.target.load();
        if entry.is(HandleKind::Strong) || entry.is(HandleKind::Pinned) {
            marker.mark(target);
        } else if target.is_none() {
            entry.dependent.store(None);
        } else if entry.is(HandleKind::Weak) {
            self.short.push(entry);
        } else {
            self.long.push(entry);
        }
    }

    /// Marks the dependents of marked targets, and all that follows from them. The marker must be drained.
    pub fn mark_dependents(&mut self, marker: &mut Marker) {
        for entry in &self.long {
            let (target, dependent) = (entry.target.load(), entry.dependent.load());
            if marker.is_unmarked(dependent)
                && marker.is_unmarked(target)
                && let Some((target, dependent)) = target.zip(dependent)
            {
                self.waiting.entry(target).or_default().push(dependent);
            } else {
                marker.mark(dependent);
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

fn clear_unmarked(entries: &[&Entry], marker: &Marker) {
    entries.iter().filter(|entry| marker.is_unmarked(entry.target.load())).for_each(|entry| entry.clear());
}

impl Heap {
    pub fn new_handle(&self, kind: HandleKind, target: Option<ObjectRef>) -> Handle {
        let mut table = self.handles.lock();
        // SAFETY: the entry is one of this heap's.
        let entry = unsafe { Entry::at(table.take_entry()) };
        entry.kind.store(kind as u8, Relaxed);
        entry.target.release(target);
        if self.reservation.marks().lacks(Address::of(target)) {
            table.note_recent(entry);
            let recent = table.recent.len();
            drop(table);
            self.charge_for_entry(recent, BYTES_PER_HANDLE);
        }
        entry.handle()
    }

    /// # Safety
    /// `handle` is a [live](Handle) handle of this heap.
    pub unsafe fn free_handle(&self, handle: Handle) {
        // SAFETY: as the caller promises.
        unsafe { self.handles.lock().free(handle) }
    }

    /// # Safety
    /// As for [`Heap::free_handle`].
    pub unsafe fn set_handle(&self, handle: Handle, target: Option<ObjectRef>) {
        // SAFETY: as the caller promises.
        unsafe { self.entry_receiving(handle, target) }.target.release(target);
    }

    /// Sets the target to `new` if it is `expected`, and returns what it was.
    ///
    /// # Safety
    /// As for [`Heap::free_handle`].
    pub unsafe fn compare_exchange_handle(
        &self,
        handle: Handle,
        new: Option<ObjectRef>,
        expected: Option<ObjectRef>,
    ) -> Option<ObjectRef> {
        // SAFETY: as the caller promises.
        let entry = unsafe { self.entry_receiving(handle, new) };
        entry.target.compare_exchange(expected, new)
    }

    /// # Safety
    /// As for [`Heap::free_handle`].
    ///
    /// # Panics
    /// If the handle is not a dependent one, and so would neither keep the object alive nor let go of it.
    pub unsafe fn set_dependent(&self, handle: Handle, object: Option<ObjectRef>) {
        // SAFETY: as the caller promises.
        let entry = unsafe { self.entry_receiving(handle, object) };
        assert!(entry.is(HandleKind::Dependent), "only a dependent handle has a dependent");
        entry.dependent.release(object);
    }

    /// The write barrier of handles: the entry of `handle`, ready to have `object` stored in it.
    ///
    /// # Safety
    /// As for [`Heap::free_handle`].
    unsafe fn entry_receiving(&self, handle: Handle, object: Option<ObjectRef>) -> &Entry {
        // SAFETY: the callers are given a handle of this heap.
        let entry = unsafe { Entry::at(handle) };
        if !entry.is_recent.load(Relaxed) && self.reservation.marks().lacks(Address::of(object)) {
            self.handles.lock().note_recent(entry);
        }
        entry
    }
}
