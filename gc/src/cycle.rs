//! The *cycle*: a full collection that runs beside the program, with no stops but those of young collections.
//!
//! The marks go on meaning "old" throughout, so young collections and conservative roots work as ever. The cycle has a
//! bitmap of its own, and goes through these [phases](Phase), each in short *steps* that any thread may take:
//!
//! 1. **Condemning** copies the marks into that bitmap.
//! 2. **Marking** *reprieves* what is reachable, by clearing those bits. It begins at a young collection, which leaves every
//!    object old and condemned. Whatever is made later is never condemned, so a marker reads no object that the program
//!    has published since, and needs no fence.
//! 3. **Sweeping** removes the objects that are still condemned.
//! 4. **Releasing** gives memory back to the system.
//!
//! # Keeping up with the program
//!
//! The program may store a condemned object into one that a marker has finished with, and drop its other references. But
//! the barrier dirties the card whatever is stored, and the next young collection scans that card, and every object that
//! it promotes. It *notes* the condemned objects that it sees there, and posts them to the [agenda](crate::agenda). So
//! after each young collection:
//!
//! **A condemned object that a reprieved or promoted one refers to is on the agenda, or its referrer still is.**
//!
//! A young collection that finds the agenda done notes what the stacks hold too, and marks for a bounded time. If it is
//! then done again, all that is reachable is reprieved. Otherwise the program goes on, and a later one tries again. That
//! ends, since the condemned only become fewer. A weak handle needs no read barrier: what is read from one is then on
//! a stack or in an object.
//!
//! Marking ends twice. The first time, short weak handles are cleared and the finalizable objects queued. What those
//! hold may be large, so it is marked in the same way. The second time, the other weak handles are cleared.
//!
//! Markers go on during young collections, and the two write no word in common. A collection may read a bit that a marker
//! has just cleared, and then notes an object in vain. A marker may read a slot that the program has just overwritten,
//! but that slot's card is dirty.
//!
//! # Who takes the steps
//!
//! The heap starts no thread for this. The caller lends it [helpers](Heap::step). Allocators sweep as they need room, and
//! *assist* in marking when the [pacer](crate::pacer) finds it behind, so a cycle also ends with no helper at all.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use crate::agenda::{self, Screened};
use crate::handles::Waiting;
use crate::heap::{Heap, State};
use crate::lines::BLOCK;
use crate::marker::{Marker, Mode, WorkLists};
use crate::object::ObjectRef;
use crate::os::cores;
use crate::reservation::Reservation;
use crate::space::Survivors;

/// How many objects one step of marking scans, and how many blocks one of another phase goes through.
const STEP_OBJECTS: u64 = 2048;
const STEP_BLOCKS: usize = 64;
/// Under stress the first steps are this short, so that the program runs between many even in a tiny heap.
const STRESS_STEP_OBJECTS: u64 = 4;
const IMMORTALS_PER_SCREENING: usize = 256;
/// How many steps of marking a stop may take. A small heap is allowed more, since that often ends its whole cycle.
const STEPS_PER_STOP: usize = 4;
const STEPS_PER_SMALL_STOP: usize = 24;
/// The most steps of marking that one allocation assists with.
const LONGEST_ASSIST: usize = 8;
/// How long a thread waits when all the marking that is left is in other hands.
const PATIENCE: Duration = Duration::from_micros(50);
const CORES_PER_HELPER: usize = 3;
const MAX_HELPERS: usize = 8;

/// What a cycle is doing.
#[derive(Clone, Copy, Default, PartialEq, Eq, Debug)]
pub enum Phase {
    #[default]
    Idle,
    Condemning,
    Marking,
    Sweeping,
    Releasing,
}

impl Phase {
    pub fn name(self) -> &'static str {
        match self {
            Phase::Idle => "idle",
            Phase::Condemning => "condemning",
            Phase::Marking => "marking",
            Phase::Sweeping => "sweeping",
            Phase::Releasing => "releasing",
        }
    }
}

/// What came of [`Heap::step`].
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Step {
    Worked(Phase),
    /// Other threads have all the work that is left.
    Contended,
    /// The cycle can go on only in a young collection.
    AwaitsCollection,
    Idle,
}

#[derive(Default)]
pub(crate) struct Cycle {
    pub phase: Phase,
    /// The next block in a phase that goes through them, and the end of those that it must.
    cursor: usize,
    end: usize,
    has_resurrected: bool,
    /// The size of the objects that were promoted while it was marking.
    pub promoted_bytes: u64,
}

pub(crate) type Agenda = agenda::Agenda<WorkLists, Tables>;

/// How far marking has got with what the agenda calls the tables. Handles and registrations keep their own places.
pub(crate) struct Tables {
    /// Later ones start empty, and the barrier reports what they are given.
    immortals: Range<usize>,
    waiting: Waiting,
}

// SAFETY: the objects that wait are condemned, and none of those is freed until marking is over.
unsafe impl Send for Tables {}

impl Cycle {
    pub fn survivors(&self) -> Survivors {
        match self.phase {
            Phase::Condemning => Survivors::Condemned,
            Phase::Marking => Survivors::Reprieved,
            _ => Survivors::Ignored,
        }
    }

    /// Whether it is past the point where a blocking collection would have to give it up.
    pub fn is_swept(&self) -> bool {
        matches!(self.phase, Phase::Idle | Phase::Releasing)
    }

    fn has_condemned_all(&self) -> bool {
        self.phase == Phase::Condemning && self.cursor >= self.end
    }
}

impl State {
    fn enter(&mut self, phase: Phase) {
        (self.cycle.phase, self.cycle.cursor, self.cycle.end) = (phase, 0, self.space.blocks().len());
    }

    /// Takes a phase other than marking through so many more blocks, and tells which it was, if any had some left.
    pub fn pass_over(&mut self, reservation: &Reservation, blocks: usize) -> Option<Phase> {
        let Cycle { phase, cursor, end, .. } = self.cycle;
        if matches!(phase, Phase::Idle | Phase::Marking) || self.cycle.has_condemned_all() {
            return None;
        }
        let (started, range) = (Instant::now(), cursor..end.min(cursor.saturating_add(blocks)));
        self.cycle.cursor = range.end;
        match phase {
            Phase::Condemning => self.space.condemn(reservation, range),
            Phase::Sweeping => self.space.sweep_lazily(reservation, range, self.pacer.is_under_stress()),
            _ => self.space.release(reservation, range),
        }
        match phase {
            Phase::Sweeping if self.cycle.cursor == end => self.begin_releasing(reservation, false),
            Phase::Releasing if self.cycle.cursor == end => self.cycle.phase = Phase::Idle,
            _ => {}
        }
        *self.statistics.time_in(phase) += started.elapsed();
        Some(phase)
    }

    /// What follows the sweep of any full collection.
    pub fn begin_releasing(&mut self, reservation: &Reservation, was_asked_for: bool) {
        let is_eager = was_asked_for && !self.space.has_regrown();
        let thrift = self.pacer.finish_sweep(self.space.old_bytes(), self.space.committed_bytes(), is_eager);
        self.space.begin_release(reservation, thrift);
        self.enter(Phase::Releasing);
    }

    /// Sweeps all that is left, and tells whether there was any.
    pub fn finish_sweeping(&mut self, reservation: &Reservation) -> bool {
        self.cycle.phase == Phase::Sweeping && self.pass_over(reservation, usize::MAX).is_some()
    }

    /// Does the share of the cycle that goes with handing out so many bytes. Gives the steps of marking that are owed.
    #[inline]
    pub fn pay_for(&mut self, heap: &Heap, bytes: usize) -> usize {
        let steps = bytes.div_ceil(BLOCK);
        match self.cycle.phase {
            Phase::Idle => {}
            Phase::Marking if self.is_marking_behind(heap) => return steps.min(LONGEST_ASSIST),
            Phase::Marking => {}
            // This makes system calls, so it is not hurried.
            Phase::Releasing => _ = self.pass_over(&heap.reservation, STEP_BLOCKS),
            _ => _ = self.pass_over(&heap.reservation, steps * STEP_BLOCKS),
        }
        0
    }

    pub fn is_small(&self) -> bool {
        self.pacer.is_small(self.space.weight())
    }

    fn is_marking_behind(&self, heap: &Heap) -> bool {
        self.pacer.is_marking_behind(self.space.old_bytes(), heap.reprieved_bytes.load(Relaxed))
    }
}

impl Heap {
    /// Takes one short step of the cycle. Any thread may, at any time, whether or not collections stop it.
    pub fn step(&self) -> Step {
        if self.is_marking.load(Relaxed) {
            return self.mark_step();
        }
        let mut state = self.state.lock();
        let step = match state.pass_over(&self.reservation, STEP_BLOCKS) {
            Some(phase) => Step::Worked(phase),
            None if state.cycle.phase == Phase::Idle => Step::Idle,
            None => Step::AwaitsCollection,
        };
        // An allocator that waits must not have to wait for the next step too.
        parking_lot::MutexGuard::unlock_fair(state);
        step
    }

    /// Takes steps until there is none to take, or `should_go_on`, which hears the phase of each, says no.
    pub fn help(&self, mut should_go_on: impl FnMut(Option<Phase>) -> bool) {
        loop {
            let phase = match self.step() {
                Step::Worked(phase) => Some(phase),
                Step::Contended => None,
                Step::AwaitsCollection | Step::Idle => return,
            };
            if !should_go_on(phase) {
                return;
            }
            // If it has to share a core, this is where it should lose it: between jobs, and soon.
            if phase.is_some() { thread::yield_now() } else { thread::sleep(PATIENCE) }
        }
    }

    /// How many threads could now be of use in [`Heap::help`].
    pub fn helpers_wanted(&self) -> usize {
        let state = self.state.lock();
        let wanted = match state.cycle.phase {
            Phase::Idle => 0,
            Phase::Marking if self.agenda.lock().is_done() => 0,
            Phase::Marking => (cores() / CORES_PER_HELPER).clamp(1, MAX_HELPERS),
            // Allocators get through a small heap before a thread could start.
            _ => usize::from(!state.cycle.has_condemned_all() && !state.is_small()),
        };
        if wanted == 0 || self.is_repeatable { 0 } else { wanted.min(cores() - 1) }
    }

    pub fn phase(&self) -> Phase {
        self.state.lock().cycle.phase
    }

    /// Whether nothing is left of the objects that collections have found dead.
    pub fn is_swept(&self) -> bool {
        self.phase() != Phase::Sweeping
    }

    /// Removes what is left of them now.
    pub fn finish_sweeping(&self) {
        while !self.is_swept() {
            self.step();
        }
    }

    /// Makes an allocator take steps of marking, or wait while others do.
    #[cold]
    pub(crate) fn assist(&self, steps: usize) {
        let started = Instant::now();
        for _ in 0..steps {
            match self.mark_step() {
                Step::Worked(_) => {}
                Step::Contended => thread::sleep(PATIENCE),
                Step::AwaitsCollection | Step::Idle => break,
            }
        }
        self.state.lock().statistics.assisting += started.elapsed();
    }

    fn mark_step(&self) -> Step {
        let (job, should_split) = {
            let mut agenda = self.agenda.lock();
            (agenda.take().ok_or(agenda.is_done()), agenda.is_short_of_packets())
        };
        let mut job = match job {
            Ok(job) => job,
            Err(is_done) => return if is_done { Step::AwaitsCollection } else { Step::Contended },
        };
        let stress_limit = || STEP_OBJECTS.min(STRESS_STEP_OBJECTS + self.reprieved_objects.load(Relaxed) / 256);
        let (started, limit) = (Instant::now(), if self.stress { stress_limit() } else { STEP_OBJECTS });
        let (mut lists, mut screened) = (job.packet.take().unwrap_or_default(), Screened::default());
        let has_packet = !lists.is_empty();
        let mut marker = Marker::new(&self.reservation, Mode::Reprieving, &mut lists);
        marker.mark_noted(limit as usize);
        if let Some(tables) = &mut job.tables {
            screened.is_complete = !has_packet && !self.screen(tables, &mut marker);
            marker.advance_waking(limit, &mut tables.waiting);
            screened.has_waiting = !tables.waiting.is_empty();
        } else {
            marker.advance(limit);
        }
        self.reprieved_bytes.fetch_add(marker.marked_bytes, Relaxed);
        self.reprieved_objects.fetch_add(marker.marked_objects, Relaxed);
        self.marking_nanoseconds.fetch_add(started.elapsed().as_nanos() as u64, Relaxed);
        let part = should_split.then(|| lists.split()).filter(|part| !part.is_empty());
        job.packet = Some(lists).filter(|lists| !lists.is_empty());
        self.agenda.lock().give_back(job, part, screened);
        Step::Worked(Phase::Marking)
    }

    /// Shades what a few more entries of the tables hold, and tells whether there were any. What is strong comes first,
    /// so that few of the rest are left in doubt.
    fn screen(&self, tables: &mut Tables, marker: &mut Marker) -> bool {
        let state = self.state.lock();
        let immortals = state.space.immortals()[tables.immortals.clone()].iter().take(IMMORTALS_PER_SCREENING);
        // SAFETY: an immortal object is complete before the heap's lock is released, and is never freed.
        let count = immortals.map(|&object| marker.rescan(unsafe { ObjectRef::at(object) })).count();
        let has_resurrected = state.cycle.has_resurrected;
        drop(state);
        tables.immortals.start += count;
        count > 0
            || { self.handles.lock().screen(marker, &mut tables.waiting) }
            || self.finalizers.lock().screen(marker, has_resurrected)
    }

    /// Prepares for a young collection, and begins a cycle if one is due. Tells whether marking may begin or end in this
    /// stop, which then needs the roots of old objects too.
    pub(crate) fn before_young_collection(&self, state: &mut State) -> bool {
        if state.cycle.is_swept() && state.pacer.is_cycle_due(state.space.old_bytes()) {
            state.pacer.begin_cycle(state.space.old_bytes());
            state.enter(Phase::Condemning);
        }
        // A program may collect again and again and never allocate.
        let is_small = state.is_small() && state.cycle.phase != Phase::Releasing;
        state.pass_over(&self.reservation, if is_small { usize::MAX } else { STEP_BLOCKS });
        state.cycle.has_condemned_all() || state.cycle.phase == Phase::Marking && self.agenda.lock().is_done()
    }

    /// Begins marking from `roots`, after a young collection.
    pub(crate) fn begin_marking(&self, state: &mut State, roots: Vec<ObjectRef>) {
        (state.cycle.phase, state.cycle.has_resurrected, state.cycle.promoted_bytes) = (Phase::Marking, false, 0);
        state.pacer.begin_marking(state.space.old_bytes(), state.old_object_bytes);
        [&self.reprieved_bytes, &self.reprieved_objects].iter().for_each(|count| count.store(0, Relaxed));
        self.handles.lock().begin_screening();
        let roots = roots.into_iter().chain(self.finalizers.lock().queued()).collect();
        let mut agenda = self.agenda.lock();
        agenda.open(Tables { immortals: 0..state.space.immortals().len(), waiting: Waiting::default() });
        agenda.post(Some(WorkLists::of_noted(roots)));
        self.is_marking.store(true, Relaxed);
    }

    /// Marks for a bounded time at the end of a young collection, and tells whether marking has ended. It can only if
    /// that collection `had_all_roots`. No lock is held.
    pub(crate) fn mark_in_stop(&self, had_all_roots: bool) -> bool {
        let state = self.state.lock();
        let (is_small, is_behind) = (state.is_small(), state.is_marking_behind(self));
        drop(state);
        if !had_all_roots {
            _ = is_behind.then(|| self.mark_step());
            return false;
        }
        // Steps that find little to do are many and cheap, so the limit is on both their number and their objects.
        let steps = if is_small { STEPS_PER_SMALL_STOP } else { STEPS_PER_STOP };
        let last_object = self.reprieved_objects.load(Relaxed) + steps as u64 * STEP_OBJECTS;
        for _ in 0..4 * steps {
            match self.mark_step() {
                Step::Worked(_) if self.reprieved_objects.load(Relaxed) < last_object => {}
                Step::AwaitsCollection if self.end_marking() => return true,
                Step::AwaitsCollection => {}
                _ => break,
            }
        }
        false
    }

    /// Acts on marking being done with the world stopped, and tells whether that was for the second time.
    fn end_marking(&self) -> bool {
        let (reservation, mut state) = (&self.reservation, self.state.lock());
        let (mut handles, mut finalizers) = (self.handles.lock(), self.finalizers.lock());
        if !std::mem::replace(&mut state.cycle.has_resurrected, true) {
            let mut lists = WorkLists::default();
            handles.clear_short_condemned(reservation.condemned());
            let mut marker = Marker::new(reservation, Mode::Reprieving, &mut lists);
            finalizers.resurrect_doubtful(reservation.finalizer_flags(), &mut marker);
            // SAFETY: each was its owner's alone, which has it no more.
            finalizers.orphaned_handles.drain(..).for_each(|handle| unsafe { handles.free(handle) });
            if !lists.is_empty() {
                self.agenda.lock().post(Some(lists));
                return false;
            }
        }
        assert!(self.agenda.lock().close(), "no job is out when marking is done");
        self.is_marking.store(false, Relaxed);
        handles.finish_screening(reservation.condemned());
        finalizers.end_screening();
        state.space.begin_lazy_sweep();
        state.enter(Phase::Sweeping);
        true
    }

    /// Gives up a cycle that has not finished marking, or else finishes its sweep, ahead of a blocking full collection.
    pub(crate) fn settle_cycle(&self) {
        while !self.agenda.lock().close() {
            thread::yield_now();
        }
        let mut state = self.state.lock();
        if !state.finish_sweeping(&self.reservation) && !state.cycle.is_swept() {
            self.is_marking.store(false, Relaxed);
            state.space.pardon_all(&self.reservation);
            self.handles.lock().abandon_screening();
            self.finalizers.lock().end_screening();
        }
        state.cycle.phase = Phase::Idle;
    }
}
