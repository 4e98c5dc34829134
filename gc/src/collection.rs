//! One stop from start to finish, through the phases that the crate's documentation gives.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crate::address::Extent;
use crate::cycle::Phase;
use crate::heap::{Generation, Heap, State};
use crate::lines::{LINE, Lines};
use crate::marker::{Marker, Mode, WorkLists};
use crate::object::ObjectRef;
use crate::os::{CACHE_LINE, prefetch};
use crate::reservation::Reservation;
use crate::roots::Tracer;
use crate::space::Space;
use crate::statistics::{Collection, Milestone, Work};
use crate::verifier::verify;

/// How many runs of dirty cards are on their way into the cache while one is scanned.
const RUNS_AHEAD: usize = 8;
const FOUND_AT_ONCE: usize = 128;

impl Heap {
    /// Collects `generation`. A young collection also takes the [cycle](Phase) further, and is reported as a full one if
    /// it ends that one's marking. While a large heap's cycle is under way, a middle collection is only a young one.
    ///
    /// `roots` may use handles, but not [a truce](Heap::truce). It is called with the oldest generation whose roots are wanted.
    ///
    /// # Safety
    /// - Every other thread is stopped, and not inside a call to this heap, unless it only [takes steps](Heap::step), asks for a [truce](Heap::truce), or
    ///   uses only immortal objects and stores no reference in them.
    /// - Every slot of an object holds null or an object that has not been freed. Each store into an old object went
    ///   through the barrier.
    /// - No [`ObjectRef`] is used afterwards whose object was unreachable from the roots, and no memory that was
    ///   allocated but not initialised.
    ///
    /// # Panics
    /// If an allocator has not been retired, or if under stress the heap is found damaged.
    pub unsafe fn collect(&self, generation: Generation, roots: impl FnOnce(&mut Tracer, Generation)) -> Collection {
        let started = Instant::now();
        let mut own_allocator = self.own_allocator.lock();
        self.retire(&mut own_allocator);
        let (traced, rooted) = self.prepare(generation);
        let mut tracer = Tracer::new(&self.reservation);
        roots(&mut tracer, rooted);
        // SAFETY: as the caller promises.
        let mut collection = unsafe { self.collect_from(traced, rooted, tracer) };
        // Under stress, the program always gets to run beside the marking.
        let is_left_to_others = self.stress && collection.milestone.is_some();
        if self.is_marking.load(Relaxed) && !is_left_to_others && self.mark_in_stop(rooted == Generation::Full) {
            // SAFETY: the world is stopped.
            unsafe { self.report_end_of_marking(&mut collection) };
        }
        collection.generation = collection.generation.max(generation);
        collection.finalizers_pending = self.finalizers_pending();
        collection.pause = started.elapsed();
        let mut state = self.state.lock();
        state.statistics.count(&collection);
        self.counters.publish(&state.statistics);
        collection
    }

    /// Decides which generation is traced, and which one's roots are needed.
    fn prepare(&self, wanted: Generation) -> (Generation, Generation) {
        let mut state = self.state.lock();
        assert_eq!(state.space.loans(), 0, "every allocator must be retired before a collection");
        let generation = match wanted {
            Generation::Middle if state.cycle.is_swept() && !state.pacer.is_cycle_due(state.space.old_bytes()) => {
                wanted
            }
            Generation::Middle if self.stress || state.is_small() => Generation::Full,
            Generation::Middle => Generation::Young,
            _ => wanted,
        };
        if generation == Generation::Young && self.before_young_collection(&mut state) {
            return (generation, Generation::Full);
        }
        drop(state);
        if generation == Generation::Full {
            self.settle_cycle();
        }
        (generation, generation)
    }

    /// # Safety
    /// As for [`Heap::collect`].
    unsafe fn collect_from(&self, generation: Generation, rooted: Generation, tracer: Tracer) -> Collection {
        let reservation = &self.reservation;
        let mut state = self.state.lock();
        let State { space, pacer, cycle, work_lists, statistics, old_object_bytes, last_full } = &mut *state;
        if self.stress && generation != Generation::Young {
            // SAFETY: the world is stopped.
            unsafe { verify(reservation, space) }.unwrap_or_else(|fault| panic!("the heap is damaged: {fault}"));
        }
        let (mut handles, mut finalizers) = (self.handles.lock(), self.finalizers.lock());
        let mut work = Work { root_words: tracer.words(), ..Work::default() };
        let mode = if cycle.phase == Phase::Marking { Mode::Noting } else { Mode::Alone };
        let mut marker = Marker::new(reservation, mode, work_lists);
        let was_asked_for = generation == Generation::Full && pacer.begin_blocking(space.old_bytes());

        // SAFETY: the world is stopped, no block is on loan, and no mark has changed yet.
        let roots = unsafe { tracer.resolve(reservation, space, rooted) };
        match generation {
            Generation::Young => mark_from_cards(reservation, space, &mut marker, &mut work),
            Generation::Middle => *old_object_bytes -= restart_from_tenured(reservation, space, &mut marker, &mut work),
            Generation::Full => {
                restart_from_immortals(reservation, space, &mut marker);
                *old_object_bytes = 0;
            }
        }
        if generation != Generation::Young {
            finalizers.mark_queued(&mut marker);
        }
        roots.iter().for_each(|&root| marker.mark(Some(root)));
        let mut weak = handles.mark_strong(generation, reservation.condemned(), &mut marker);
        marker.drain();

        weak.mark_dependents(&mut marker);
        weak.clear_short(&marker);
        let old_registrations = finalizers.old_count();
        work.finalizable_objects = finalizers.resurrect(generation, reservation.finalizer_flags(), &mut marker) as u64;
        if mode == Mode::Noting {
            finalizers.screen_promoted(old_registrations, reservation.condemned());
        }
        weak.drain(&mut marker);
        weak.clear_long(&marker);
        (work.handles, work.marked_objects) = (weak.visited, marker.marked_objects);
        // SAFETY: each was its owner's alone, which has it no more.
        finalizers.orphaned_handles.drain(..).for_each(|handle| unsafe { handles.free(handle) });

        work.swept_blocks = space.sweep(reservation, generation, cycle.survivors(), self.stress) as u64;

        let marked_bytes = marker.marked_bytes;
        *old_object_bytes += marked_bytes;
        cycle.promoted_bytes += marked_bytes;
        let live_bytes = *old_object_bytes + statistics.immortal_bytes;
        let mut collection = Collection {
            generation,
            milestone: None,
            marked_bytes,
            freed_bytes: statistics.used_bytes.saturating_sub(live_bytes),
            live_bytes,
            finalizers_pending: 0,
            pause: Duration::ZERO,
            work,
        };
        (statistics.live_bytes, statistics.used_bytes) = (live_bytes, live_bytes);
        pacer.finish(&collection, space.old_bytes(), handles.bytes() + finalizers.bytes());
        drop((handles, finalizers));

        if generation == Generation::Full {
            (*last_full, *work_lists) = (statistics.collections + 1, WorkLists::default());
            pacer.finish_marking(live_bytes, 0);
            state.begin_releasing(reservation, was_asked_for);
            state.pass_over(reservation, usize::MAX);
        } else if cycle.phase == Phase::Marking {
            let noted = WorkLists::of_noted(std::mem::take(&mut work_lists.noted));
            self.agenda.lock().post(Some(noted).filter(|noted| !noted.is_empty()));
        } else if rooted == Generation::Full {
            self.begin_marking(&mut state, roots);
            collection.milestone = Some(Milestone::MarkingBegan);
        }
        collection
    }

    /// Adds what a cycle has found to the young collection in which its marking has ended.
    ///
    /// # Safety
    /// The world is stopped.
    unsafe fn report_end_of_marking(&self, collection: &mut Collection) {
        let mut state = self.state.lock();
        let State { space, pacer, cycle, statistics, old_object_bytes, .. } = &mut *state;
        if self.stress {
            // SAFETY: as the caller promises.
            unsafe { verify(&self.reservation, space) }.unwrap_or_else(|fault| panic!("the heap is damaged: {fault}"));
        }
        let reprieved_bytes = self.reprieved_bytes.load(Relaxed);
        let dead_bytes = *old_object_bytes - reprieved_bytes - cycle.promoted_bytes;
        *old_object_bytes -= dead_bytes;
        (collection.generation, collection.milestone) = (Generation::Full, Some(Milestone::MarkingEnded));
        collection.marked_bytes = *old_object_bytes;
        collection.freed_bytes += dead_bytes;
        collection.live_bytes -= dead_bytes;
        statistics.live_bytes -= dead_bytes;
        statistics.used_bytes -= dead_bytes;
        pacer.finish_marking(reprieved_bytes + statistics.immortal_bytes, cycle.promoted_bytes);
    }
}

/// Cleans and remembers the dirty cards, and lists those of each block.
fn clean_cards(reservation: &Reservation, space: &mut Space, dirty: &mut Vec<(usize, Lines)>) -> u64 {
    reservation.cards().clean(reservation.block_address(space.blocks().len()), |block, lines| {
        space.remember(reservation.block_of(block), lines);
        dirty.push((reservation.block_of(block), lines));
    })
}

/// Marks from some lines of some blocks, all of them armed, and gives their size.
fn scan_lines(reservation: &Reservation, space: &Space, blocks: &[(usize, Lines)], marker: &mut Marker) -> u64 {
    // Scattered lines defeat the processor's own prefetching.
    let mut ahead = blocks.iter().flat_map(|&(index, lines)| lines.extents(reservation.block_address(index)));
    let mut prefetch_next =
        || ahead.next().inspect(|run| (run.start..run.start + LINE).every(CACHE_LINE).for_each(prefetch));
    (0..RUNS_AHEAD).for_each(|_| _ = prefetch_next());
    for &(index, lines) in blocks {
        for cards in lines.extents(reservation.block_address(index)) {
            prefetch_next();
            // SAFETY: the callers give only lines that are armed.
            unsafe { marker.scan_cards(reservation, space.blocks()[index].role, space.is_unswept(index), cards) };
            marker.mark_found(FOUND_AT_ONCE);
        }
    }
    marker.mark_found(0);
    blocks.iter().map(|(_, lines)| lines.bytes() as u64).sum()
}

fn mark_from_cards(reservation: &Reservation, space: &mut Space, marker: &mut Marker, work: &mut Work) {
    let mut dirty = Vec::new();
    work.chunks = clean_cards(reservation, space, &mut dirty);
    work.card_bytes = scan_lines(reservation, space, &dirty, marker);
}

/// Forgets that the promoted objects are old, and gives their size. Marks those that tenured ones refer to.
fn restart_from_tenured(reservation: &Reservation, space: &mut Space, marker: &mut Marker, work: &mut Work) -> u64 {
    let mut remembered = space.forget_remembered();
    let aging = remembered.len();
    work.chunks = clean_cards(reservation, space, &mut remembered);
    let demoted_bytes = space.demote(reservation, remembered[..aging].iter().map(|&(index, _)| index));
    for (index, lines) in &mut remembered {
        *lines = lines.within(reservation.cards().occupied_lines(reservation.block_address(*index)));
    }
    work.card_bytes = scan_lines(reservation, space, &remembered, marker);
    demoted_bytes
}

/// Forgets which objects are old, but for the immortal ones, and marks what those refer to.
fn restart_from_immortals(reservation: &Reservation, space: &mut Space, marker: &mut Marker) {
    space.forget_remembered();
    clean_cards(reservation, space, &mut Vec::new());
    space.clear_marks(reservation);
    // SAFETY: an immortal object is complete before the heap's lock is released, and is never freed.
    space.immortals().iter().for_each(|&object| marker.rescan(unsafe { ObjectRef::at(object) }));
}
