//! Handles: references to objects from outside the heap, in table entries that never move.
//!
//! The table has a write barrier of its own. An entry that may hold a young object is on the *recent* list, and a young
//! collection looks at no other, so its work does not grow with the number of old handles.
//!
//! A dependent handle is an *ephemeron*: it keeps its dependent alive only while something else keeps its target alive.
//! Marking one dependent can reach the target of another, so going over the table until nothing changes could take
//! quadratic time. Instead, the dependents of unmarked targets wait in a map, and the marker looks up each object that
//! it scans for as long as any are waiting.
//!
//! A [cycle](crate::cycle) *screens* the table a few pages at a time, and lists the weak entries whose targets it has not
//! reached. Only those are looked at in its last stop. Meanwhile every store makes an entry recent, and the next young
//! collection has it screened again.

use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::address::Address;
use crate::bitmap::Bitmap;
use crate::heap::{Generation, Heap};
use crate::marker::Marker;
use crate::object::ObjectRef;
use crate::slot::Slot;

const ENTRIES_PER_PAGE: usize = 128;
const PAGES_PER_SCREENING: usize = 4;
/// An entry, and its places in the lists of the table and of a collection.
const BYTES_PER_HANDLE: usize = size_of::<Entry>() + 3 * size_of::<usize>();

/// For each unmarked target of dependent handles, the dependents that wait for it.
pub(crate) type Waiting = FxHashMap<ObjectRef, SmallVec<[ObjectRef; 2]>>;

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
    /// The same as `Strong`. The kind tells whoever asks what keeps an object alive that a host has the handle.
    Host = 5,
    /// Likewise, for one of the runtime's own.
    Runtime = 6,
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

    /// Whether it still has a target, which any thread may ask.
    ///
    /// # Safety
    /// The handle is live.
    pub unsafe fn has_target(self) -> bool {
        // SAFETY: as the caller promises, and the target is not used.
        unsafe { self.target() }.is_some()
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

    #[inline]
    fn kind(&self) -> HandleKind {
        use HandleKind::*;
        [Weak, WeakTrackResurrection, Strong, Pinned, Dependent, Host, Runtime][usize::from(self.kind.load(Relaxed))]
    }

    fn is(&self, kind: HandleKind) -> bool {
        self.kind.load(Relaxed) == kind as u8
    }

    fn is_strong(&self) -> bool {
        !matches!(self.kind(), HandleKind::Weak | HandleKind::WeakTrackResurrection | HandleKind::Dependent)
    }

    /// Marks the dependent if the target is marked, and otherwise has it wait.
    fn mark_dependent(&self, marker: &mut Marker, waiting: &mut Waiting) {
        let Some((target, dependent)) = self.target.load().zip(self.dependent.load()) else { return };
        if !marker.is_unmarked(Some(target)) {
            marker.mark(Some(dependent));
        } else if marker.is_unmarked(Some(dependent)) {
            waiting.entry(target).or_default().push(dependent);
        }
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
    screening: Option<Screening>,
}

/// How far a cycle has got with the table.
#[derive(Default)]
struct Screening {
    /// The pages left to the pass for strong handles, and to the one for the rest. Later pages hold only changed entries.
    strong_pages: Range<usize>,
    weak_pages: Range<usize>,
    /// Entries that have been stored to since it began.
    changed: Vec<Handle>,
    /// Weak entries that held a condemned object when they were screened.
    doubtful: Vec<Handle>,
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
    pub fn mark_strong(&mut self, generation: Generation, condemned: Bitmap, marker: &mut Marker) -> WeakHandles<'_> {
        let mut weak = WeakHandles::default();
        let mut visit = |entry| weak.sort(entry, marker);
        for handle in self.recent.drain(..) {
            // SAFETY: the handle is one of this table's.
            let entry = unsafe { Entry::at(handle) };
            entry.is_recent.store(false, Relaxed);
            if generation == Generation::Young {
                visit(entry);
            }
            if let Some(screening) = &mut self.screening
                && [&entry.target, &entry.dependent].iter().any(|slot| condemned.has(Address::of(slot.load())))
            {
                screening.changed.push(handle);
            }
        }
        if generation != Generation::Young {
            self.pages.iter().flatten().for_each(visit);
        }
        weak
    }

    /// The handles that have a target.
    pub fn in_use(&self) -> impl Iterator<Item = (Handle, HandleKind)> {
        let entries = self.pages.iter().flatten().filter(|entry| entry.target.load().is_some());
        entries.map(|entry| (entry.handle(), entry.kind()))
    }

    pub fn begin_screening(&mut self) {
        let pages = 0..self.pages.len();
        self.screening = Some(Screening { strong_pages: pages.clone(), weak_pages: pages, ..Screening::default() });
    }

    pub fn abandon_screening(&mut self) {
        self.screening = None;
    }

    /// Screens a few more entries, and tells whether there were any.
    pub fn screen(&mut self, marker: &mut Marker, waiting: &mut Waiting) -> bool {
        let Some(Screening { strong_pages, weak_pages, changed, doubtful }) = &mut self.screening else { return false };
        let next = |left: &mut Range<usize>| {
            let pages = &self.pages[left.start..left.end.min(left.start + PAGES_PER_SCREENING)];
            left.start += pages.len();
            Some(pages.iter().flatten()).filter(|_| !pages.is_empty())
        };
        if let Some(entries) = next(strong_pages) {
            entries.filter(|entry| entry.is_strong()).for_each(|entry| marker.mark(entry.target.load()));
            return true;
        }
        let mut screen = |entry: &Entry| {
            if entry.is_strong() {
                marker.mark(entry.target.load());
            } else if marker.is_unmarked(entry.target.load()) || marker.is_unmarked(entry.dependent.load()) {
                entry.mark_dependent(marker, waiting);
                doubtful.push(entry.handle());
            }
        };
        if let Some(entries) = next(weak_pages) {
            entries.for_each(screen);
            return true;
        }
        let rest = changed.len().saturating_sub(PAGES_PER_SCREENING * ENTRIES_PER_PAGE);
        // SAFETY: the handles are this table's.
        changed.drain(rest..).map(|handle| screen(unsafe { Entry::at(handle) })).count() > 0
    }

    /// Clears the doubtful entries that are short and still hold a condemned target. The world is stopped.
    pub fn clear_short_condemned(&mut self, condemned: Bitmap) {
        let Some(screening) = &mut self.screening else { return };
        screening.doubtful.retain(|&handle| {
            // SAFETY: the handle is one of this table's.
            let entry = unsafe { Entry::at(handle) };
            let is_short = entry.is(HandleKind::Weak);
            if is_short && condemned.has(Address::of(entry.target.load())) {
                entry.clear();
            }
            !is_short
        });
    }

    /// Clears all entries that still hold a condemned target, or a dependent without one. The world is stopped.
    pub fn finish_screening(&mut self, condemned: Bitmap) {
        for handle in self.screening.take().into_iter().flat_map(|screening| screening.doubtful) {
            // SAFETY: the handle is one of this table's.
            let entry = unsafe { Entry::at(handle) };
            if entry.target.load().is_none_or(|target| condemned.has(target.address())) {
                entry.clear();
            }
        }
    }
}

/// The handles whose fate depends on what marking reaches.
#[derive(Default)]
pub(crate) struct WeakHandles<'a> {
    short: Vec<&'a Entry>,
    /// Those that track resurrection, dependent handles among them.
    long: Vec<&'a Entry>,
    waiting: Waiting,
    /// How many entries were looked at, strong ones included.
    pub visited: u64,
}

impl<'a> WeakHandles<'a> {
    fn sort(&mut self, entry: &'a Entry, marker: &mut Marker) {
        self.visited += 1;
        let target = entry.target.load();
        if entry.is_strong() {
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
        self.long.iter().for_each(|entry| entry.mark_dependent(marker, &mut self.waiting));
        self.drain(marker);
    }

    /// Drains the marker, waking dependents as their targets are reached. A chain of any length takes one pass.
    pub fn drain(&mut self, marker: &mut Marker) {
        if self.waiting.is_empty() { marker.drain() } else { _ = marker.advance_waking(u64::MAX, &mut self.waiting) }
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
        if self.must_note(target) {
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

    /// Whether the next young collection must hear that a handle has been given `object`.
    fn must_note(&self, object: Option<ObjectRef>) -> bool {
        self.reservation.marks().lacks(Address::of(object)) || self.is_marking.load(Relaxed)
    }

    /// The write barrier of handles: the entry of `handle`, ready to have `object` stored in it.
    ///
    /// # Safety
    /// As for [`Heap::free_handle`].
    unsafe fn entry_receiving(&self, handle: Handle, object: Option<ObjectRef>) -> &Entry {
        // SAFETY: the callers are given a handle of this heap.
        let entry = unsafe { Entry::at(handle) };
        if !entry.is_recent.load(Relaxed) && self.must_note(object) {
            self.handles.lock().note_recent(entry);
        }
        entry
    }
}
