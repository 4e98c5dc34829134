//! One collection from start to finish, through the phases that the crate's documentation gives.

use std::time::Instant;

use crate::address::Extent;
use crate::heap::{Generation, Heap, State};
use crate::marker::Marker;
use crate::object::ObjectRef;
use crate::reservation::Reservation;
use crate::roots::Tracer;
use crate::space::Space;
use crate::statistics::{Collection, Statistics, Work};
use crate::verifier::verify;

impl Heap {
    /// Collects `generation`. `roots` is called first, while the heap holds no lock.
    ///
    /// # Safety
    /// - Every other thread is stopped, and not inside a call to this heap, unless it uses only immortal objects and
    ///   stores no reference in them.
    /// - Every slot of an object holds null or an object that has not been freed. Each store into an old object went
    ///   through the barrier.
    /// - No [`ObjectRef`] is used afterwards whose object was unreachable from the roots, and no memory that was
    ///   allocated but not initialised.
    ///
    /// # Panics
    /// If an allocator has not been retired, or if under stress the heap is found damaged.
    pub unsafe fn collect(&self, generation: Generation, roots: impl FnOnce(&mut Tracer)) -> Collection {
        let started = Instant::now();
        let mut tracer = Tracer::new(&self.reservation);
        roots(&mut tracer);
        // SAFETY: as the caller promises.
        unsafe { self.collect_from(generation, tracer, started) }
    }

    /// # Safety
    /// As for [`Heap::collect`].
    unsafe fn collect_from(&self, generation: Generation, tracer: Tracer, started: Instant) -> Collection {
        let reservation = &self.reservation;
        let mut state = self.state.lock();
        let State { space, pacer, work_lists, statistics, old_object_bytes, last_full } = &mut *state;
        assert_eq!(space.loans(), 0, "every allocator must be retired before a collection");
        if self.stress && generation == Generation::Full {
            // SAFETY: the world is stopped.
            unsafe { verify(reservation, space) }.unwrap_or_else(|fault| panic!("the heap is damaged: {fault}"));
        }
        let (mut handles, mut finalizers) = (self.handles.lock(), self.finalizers.lock());
        let mut work = Work { root_words: tracer.words(), ..Work::default() };
        let mut marker = Marker::new(reservation, work_lists);

        // SAFETY: the world is stopped, no block is on loan, and no mark has changed yet.
        let roots = unsafe { tracer.resolve(reservation, space, generation) };
        match generation {
            Generation::Young => mark_from_cards(reservation, space, &mut marker, &mut work),
            Generation::Full => {
                restart_from_immortals(reservation, space, &mut marker);
                finalizers.mark_queued(&mut marker);
            }
        }
        roots.into_iter().for_each(|root| marker.mark(Some(root)));
        let mut weak = handles.mark_strong(generation, &mut marker);
        marker.drain();

        weak.mark_dependents(&mut marker);
        weak.clear_short(&marker);
        work.finalizable_objects = finalizers.resurrect(generation, reservation.finalizer_flags(), &mut marker) as u64;
        weak.drain(&mut marker);
        weak.clear_long(&marker);
        (work.handles, work.marked_objects) = (weak.visited, marker.marked_objects);
        // SAFETY: each was its owner's alone, which has it no more.
        finalizers.orphaned_handles.drain(..).for_each(|handle| unsafe { handles.free(handle) });

        work.swept_blocks = space.sweep(reservation, generation, self.stress) as u64;
        if generation == Generation::Full {
            space.release_idle(reservation, pacer.nursery());
            *last_full = statistics.collections + 1;
        }

        let marked_bytes = marker.marked_bytes;
        *old_object_bytes = marked_bytes + if generation == Generation::Young { *old_object_bytes } else { 0 };
        let live_bytes = *old_object_bytes + statistics.immortal_bytes;
        let collection = Collection {
            generation,
            marked_bytes,
            freed_bytes: statistics.used_bytes.saturating_sub(live_bytes),
            live_bytes,
            finalizers_pending: finalizers.pending(),
            pause: started.elapsed(),
            work,
        };
        pacer.finish(&collection, space.old_bytes(), handles.bytes() + finalizers.bytes());
        count(statistics, &collection);
        collection
    }
}

fn mark_from_cards(reservation: &Reservation, space: &Space, marker: &mut Marker, work: &mut Work) {
    work.chunks = reservation.cards().clean(reservation.block_address(space.blocks().len()), |cards| {
        work.card_bytes += cards.bytes() as u64;
        let role = space.blocks()[reservation.block_of(cards.start)].role;
        // SAFETY: `clean` gives runs of dirty cards, each within a block.
        unsafe { marker.scan_cards(reservation, role, cards) };
        marker.drain_if_long();
    });
}

/// Forgets which objects are old, but for the immortal ones, and marks what those refer to.
fn restart_from_immortals(reservation: &Reservation, space: &Space, marker: &mut Marker) {
    space.clear_marks(reservation);
    reservation.cards().clean(reservation.block_address(space.blocks().len()), |_| ());
    // SAFETY: an immortal object is complete before the heap's lock is released, and is never freed.
    space.immortals().iter().for_each(|&object| marker.rescan(unsafe { ObjectRef::at(object) }));
}

fn count(statistics: &mut Statistics, collection: &Collection) {
    statistics.collections += 1;
    statistics.young_collections += u64::from(collection.generation == Generation::Young);
    (statistics.live_bytes, statistics.used_bytes) = (collection.live_bytes, collection.live_bytes);
    statistics.total_pause += collection.pause;
    statistics.longest_pause = statistics.longest_pause.max(collection.pause);
}
