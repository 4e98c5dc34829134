//! Finalization: the objects that have a finalizer, and the queue of those found unreachable.
//!
//! A registration does not keep its object alive. A collection that finds the object unmarked moves it to the queue and
//! marks it after all, since its finalizer will use it. The queue is then a root until the caller takes the object.
//!
//! An object spans at least two words, so it owns two bits of the finalizer bitmap. The first says that it is on one
//! of the lists or queues here, the second that its finalizer should run. Suppressing, which every `Dispose` does, only
//! clears the second, and so needs neither a lock nor a search.
//!
//! A [cycle](crate::cycle) *screens* the old registrations a few at a time, and sets aside those of objects that it has not
//! reached. Only those are looked at with the world stopped.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use crate::address::Address;
use crate::bitmap::Bitmap;
use crate::handles::Handle;
use crate::heap::{Generation, Heap};
use crate::lines::WORD;
use crate::marker::Marker;
use crate::object::ObjectRef;

const LISTED: usize = 0;
const WANTED: usize = WORD;
const REGISTRATIONS_PER_SCREENING: usize = 512;

/// Where an unreachable object joins the queue.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Finalizer {
    Ordinary,
    /// Behind all ordinary ones.
    Critical,
}

/// What is done for an object that has become unreachable.
#[derive(Clone, Copy)]
enum Action {
    Queue(Finalizer),
    /// The handle in the word at this offset is freed.
    FreeHandle(u32),
}

#[derive(Clone, Copy)]
struct Registration {
    object: ObjectRef,
    action: Action,
}

#[derive(Default)]
pub(crate) struct Finalizers {
    /// Registered objects. The first `old_count` were there at the last collection.
    registered: Vec<Registration>,
    old_count: usize,
    /// How many of those the cycle has screened, and the registrations that it has taken out as doubtful.
    screened: usize,
    doubtful: Vec<Registration>,
    /// The unreachable objects, ordinary and critical.
    queues: [VecDeque<ObjectRef>; 2],
    /// The handles that the collection under way has taken from their owners.
    pub orphaned_handles: Vec<Handle>,
    /// Registrations beyond an object's first, each of which runs the finalizer once more, as in .NET.
    repeats: FxHashMap<ObjectRef, usize>,
}

// SAFETY: no collection frees an object that is listed here, whichever thread listed it.
unsafe impl Send for Finalizers {}

impl Finalizers {
    /// Queued objects are old, so a young collection does not need this.
    pub fn mark_queued(&self, marker: &mut Marker) {
        self.queued().for_each(|object| marker.mark(Some(object)));
    }

    /// Queues and marks the registered objects that marking did not reach. Returns how many it looked at.
    pub fn resurrect(&mut self, generation: Generation, flags: Bitmap, marker: &mut Marker) -> usize {
        let first = if generation == Generation::Young { self.old_count } else { 0 };
        let mut registered = std::mem::take(&mut self.registered);
        let (examined, mut kept) = (registered.len() - first, first);
        for index in first..registered.len() {
            if self.examine(registered[index], flags, marker) {
                registered[kept] = registered[index];
                kept += 1;
            }
        }
        registered.truncate(kept);
        (self.registered, self.old_count) = (registered, kept);
        examined
    }

    /// Acts on a registration if its object is unmarked, and tells whether it stands.
    #[inline(always)]
    fn examine(&mut self, Registration { object, action }: Registration, flags: Bitmap, marker: &mut Marker) -> bool {
        if !marker.is_unmarked(Some(object)) {
            return true;
        } else if let Action::FreeHandle(offset) = action {
            // SAFETY: the object is not freed before this collection's sweep, and was registered with this offset.
            let handle = unsafe { take_handle(object.address() + offset as usize) };
            self.orphaned_handles.extend(handle);
            self.repeats.remove(&object);
            [LISTED, WANTED].into_iter().for_each(|flag| flags.clear_unshared(object.address() + flag));
        } else if flags.lacks(object.address() + WANTED) && !self.repeats.contains_key(&object) {
            flags.swap(object.address() + LISTED, false);
        } else {
            self.queues[usize::from(matches!(action, Action::Queue(Finalizer::Critical)))].push_back(object);
            marker.mark(Some(object));
        }
        false
    }

    /// Screens a few more registrations, and tells whether there were any. Once the cycle has resurrected, it is too
    /// late to queue an object, so one that has been registered since is kept for the next.
    pub fn screen(&mut self, marker: &mut Marker, has_resurrected: bool) -> bool {
        let count = REGISTRATIONS_PER_SCREENING.min(self.old_count - self.screened);
        for _ in 0..count {
            let object = Some(self.registered[self.screened].object);
            if has_resurrected {
                marker.mark(object);
            }
            if marker.is_unmarked(object) {
                self.old_count -= 1;
                self.registered.swap(self.screened, self.old_count);
                self.doubtful.push(self.registered.swap_remove(self.old_count));
            } else {
                self.screened += 1;
            }
        }
        count > 0
    }

    /// Screens what a young collection has just made old, as far as that is plain, if all before it has been screened.
    pub fn screen_promoted(&mut self, earlier_count: usize, condemned: Bitmap) {
        if self.screened == earlier_count {
            let promoted = self.registered[earlier_count..].iter();
            self.screened += promoted.take_while(|it| !condemned.has(it.object.address())).count();
        }
    }

    pub fn old_count(&self) -> usize {
        self.old_count
    }

    /// As [`Finalizers::resurrect`], for a cycle that has screened them all. No registration is young.
    pub fn resurrect_doubtful(&mut self, flags: Bitmap, marker: &mut Marker) {
        for registration in std::mem::take(&mut self.doubtful) {
            if self.examine(registration, flags, marker) {
                self.registered.push(registration);
            }
        }
        (self.old_count, self.screened) = (self.registered.len(), self.registered.len());
    }

    /// Forgets the screening. If that leaves any doubtful, a collection of all registrations must come next.
    pub fn end_screening(&mut self) {
        self.registered.append(&mut self.doubtful);
        self.screened = 0;
    }

    pub fn queued(&self) -> impl Iterator<Item = ObjectRef> {
        self.queues.iter().flatten().copied()
    }

    /// What the registrations take.
    pub fn bytes(&self) -> usize {
        size_of_val(&self.registered[..]) + size_of_val(&self.doubtful[..])
    }

    pub fn pending(&self) -> usize {
        self.queues.iter().map(VecDeque::len).sum()
    }

    fn next(&mut self, flags: Bitmap) -> Option<ObjectRef> {
        loop {
            let queue = self.queues.iter_mut().find(|queue| !queue.is_empty())?;
            let object = queue[0];
            let repeats = self.repeats.remove(&object).unwrap_or(0);
            if repeats == 0 {
                queue.pop_front();
                flags.swap(object.address() + LISTED, false);
            } else if repeats > 1 {
                self.repeats.insert(object, repeats - 1);
            }
            if flags.swap(object.address() + WANTED, repeats > 0) {
                return Some(object);
            }
        }
    }
}

/// # Safety
/// `word` is the address of a word that no thread is using.
unsafe fn take_handle(word: Address) -> Option<Handle> {
    // SAFETY: as the caller promises.
    let tagged = unsafe { &mut *word.as_ptr::<usize>() };
    let handle = *tagged & !(WORD - 1);
    *tagged &= 1;
    Handle::from_address(Address::new(handle))
}

impl Heap {
    /// Has `object` queued for finalization once it is unreachable, or undoes [`Heap::suppress_finalizer`].
    ///
    /// # Panics
    /// If the object is not in this heap.
    pub fn register_finalizer(&self, object: ObjectRef, finalizer: Finalizer) {
        self.register(object, Action::Queue(finalizer));
    }

    /// Has the collection that finds `object` unreachable free the handle in the word at `offset`, and leave only that
    /// word's lowest bit. Weak references come by the million, and would pile up in the queue.
    ///
    /// # Safety
    /// The object has an aligned word at `offset`. At every collection, but for its three lowest bits, that word is
    /// zero or the address of a live handle of this heap that only the object uses.
    ///
    /// # Panics
    /// If the object is not in this heap.
    pub unsafe fn register_handle_owner(&self, object: ObjectRef, offset: u32) {
        self.register(object, Action::FreeHandle(offset));
    }

    fn register(&self, object: ObjectRef, action: Action) {
        assert!(self.contains(object.address()), "the object at {object:?} is not in this heap");
        let (mut finalizers, flags) = (self.finalizers.lock(), self.reservation.finalizer_flags());
        if flags.swap(object.address() + WANTED, true) {
            *finalizers.repeats.entry(object).or_default() += 1;
        } else if !flags.swap(object.address() + LISTED, true) {
            finalizers.registered.push(Registration { object, action });
            let recent = finalizers.registered.len() - finalizers.old_count;
            drop(finalizers);
            self.charge_for_entry(recent, size_of::<Registration>());
        }
    }

    /// Cancels a registration of `object`, if it has one, even when it is already queued. Takes no lock.
    pub fn suppress_finalizer(&self, object: ObjectRef) {
        let flags = self.reservation.finalizer_flags();
        if self.contains(object.address()) && !flags.lacks(object.address() + WANTED) {
            flags.swap(object.address() + WANTED, false);
        }
    }

    /// Takes the next object to finalize, critical ones last. From now on the caller must keep it alive.
    pub fn next_finalizable(&self) -> Option<ObjectRef> {
        self.finalizers.lock().next(self.reservation.finalizer_flags())
    }

    /// Every object that has been registered and not yet handed out, reachable or not.
    pub fn finalizable_objects(&self) -> Vec<ObjectRef> {
        let finalizers = self.finalizers.lock();
        let registrations = finalizers.registered.iter().chain(&finalizers.doubtful);
        registrations.map(|registration| registration.object).chain(finalizers.queued()).collect()
    }

    /// The length of the queue. An object suppressed while queued counts until [`Heap::next_finalizable`] skips it.
    pub fn finalizers_pending(&self) -> usize {
        self.finalizers.lock().pending()
    }
}
