//! Finalization: the objects that have a finalizer, and the queue of those found unreachable.
//!
//! An object spans at least two words, so it owns two bits of the finalizer bitmap. The first says that it is on one
//! of the lists or queues here, the second that its finalizer should run. Suppressing only clears the second.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use crate::arena::Bitmap;
use crate::heap::{Generation, Heap};
use crate::lines::WORD;
use crate::marker::Marker;

const LISTED: usize = 0;
const WANTED: usize = WORD;

/// What is done for an object that has become unreachable.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Finalizer {
    /// It is queued for the caller.
    Ordinary,
    /// The same, but behind all ordinary ones.
    Critical,
    /// The collection itself frees the handle in the word at this offset, and leaves only that word's lowest bit.
    /// Weak references come by the million, and would pile up in a queue.
    FreesHandle(u32),
}

#[derive(Clone, Copy)]
struct Entry {
    object: usize,
    finalizer: Finalizer,
}

#[derive(Default)]
pub(crate) struct Finalizers {
    /// Registered objects. The first `old_count` were there at the last collection.
    registered: Vec<Entry>,
    old_count: usize,
    /// The unreachable objects, ordinary and critical.
    queues: [VecDeque<usize>; 2],
    /// The handles that the collection under way has taken from their owners.
    pub orphaned_handles: Vec<usize>,
    /// Registrations beyond an object's first, each of which runs the finalizer once more, as in .NET.
    repeats: FxHashMap<usize, usize>,
}

impl Finalizers {
    /// Queued objects are old, so only a full collection needs this.
    pub fn mark_queued(&self, marker: &mut Marker) {
        // SAFETY: every collection keeps the queued objects alive.
        self.queues.iter().flatten().for_each(|&object| unsafe { marker.mark(object) });
    }

    /// Queues and marks the registered objects that marking did not reach. Returns how many it looked at.
    pub fn resurrect(&mut self, generation: Generation, flags: Bitmap, marker: &mut Marker) -> usize {
        let first = if generation == Generation::Young { self.old_count } else { 0 };
        let examined = self.registered.len() - first;
        let mut kept = first;
        for index in first..self.registered.len() {
            let entry @ Entry { object, finalizer } = self.registered[index];
            if !marker.is_unmarked(object) {
                self.registered[kept] = entry;
                kept += 1;
            } else if let Finalizer::FreesHandle(offset) = finalizer {
                // SAFETY: the object is not freed before this collection's sweep, and was registered with this offset.
                let handle = unsafe { take_handle(object + offset as usize) };
                self.orphaned_handles.extend(handle);
                self.repeats.remove(&object);
                [LISTED, WANTED].into_iter().for_each(|flag| flags.clear_unshared(object + flag));
            } else if flags.lacks(object + WANTED) && !self.repeats.contains_key(&object) {
                flags.swap(object + LISTED, false);
            } else {
                self.queues[usize::from(finalizer == Finalizer::Critical)].push_back(object);
                // SAFETY: a registered object is not freed before this collection's sweep.
                unsafe { marker.mark(object) };
            }
        }
        self.registered.truncate(kept);
        self.old_count = kept;
        examined
    }

    /// What the registrations take.
    pub fn bytes(&self) -> usize {
        size_of_val(&self.registered[..])
    }

    pub fn pending(&self) -> usize {
        self.queues.iter().map(VecDeque::len).sum()
    }

    fn next(&mut self, flags: Bitmap) -> Option<usize> {
        loop {
            let queue = self.queues.iter_mut().find(|queue| !queue.is_empty())?;
            let object = queue[0];
            let repeats = self.repeats.remove(&object).unwrap_or(0);
            if repeats == 0 {
                queue.pop_front();
                flags.swap(object + LISTED, false);
            } else if repeats > 1 {
                self.repeats.insert(object, repeats - 1);
            }
            if flags.swap(object + WANTED, repeats > 0) {
                return Some(object);
            }
        }
    }
}

/// # Safety
/// `word` is the address of a word that no thread is using.
unsafe fn take_handle(word: usize) -> Option<usize> {
    // SAFETY: as the caller promises.
    let tagged = unsafe { &mut *(word as *mut usize) };
    let handle = *tagged & !(WORD - 1);
    *tagged &= 1;
    (handle != 0).then_some(handle)
}

impl Heap {
    /// Has `object` queued for finalization once it is unreachable, or undoes [`Heap::suppress_finalizer`].
    /// It must be an object of this heap, and a handle that it owns one of this heap's.
    pub fn register_finalizer(&self, object: usize, finalizer: Finalizer) {
        let (mut finalizers, flags) = (self.finalizers.lock(), self.arena.finalizer_flags());
        if flags.swap(object + WANTED, true) {
            *finalizers.repeats.entry(object).or_default() += 1;
        } else if !flags.swap(object + LISTED, true) {
            finalizers.registered.push(Entry { object, finalizer });
            let recent = finalizers.registered.len() - finalizers.old_count;
            drop(finalizers);
            self.charge_for_entry(recent, size_of::<Entry>());
        }
    }

    /// Cancels a registration of `object`, if it has one, even when it is already queued. Takes no lock.
    pub fn suppress_finalizer(&self, object: usize) {
        let flags = self.arena.finalizer_flags();
        if self.contains(object) && !flags.lacks(object + WANTED) {
            flags.swap(object + WANTED, false);
        }
    }

    /// Takes the next object to finalize, critical ones last. From now on the caller must keep it alive.
    pub fn next_finalizable(&self) -> Option<usize> {
        self.finalizers.lock().next(self.arena.finalizer_flags())
    }

    /// Every object that has been registered and not yet handed out, reachable or not.
    pub fn finalizable_objects(&self) -> Vec<usize> {
        let finalizers = self.finalizers.lock();
        finalizers
            .registered
            .iter()
            .map(|entry| entry.object)
            .chain(finalizers.queues.iter().flatten().copied())
            .collect()
    }

    /// The length of the queue. An object suppressed while queued counts until [`Heap::next_finalizable`] skips it.
    pub fn finalizers_pending(&self) -> usize {
        self.finalizers.lock().pending()
    }
}
