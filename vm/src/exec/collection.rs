//! Runs collections: the stops, the threads that help a cycle between them, and the time that a host gives it.
//!
//! A helper is no member of the world. It runs no managed code and holds no root, so no stop waits for it. One starts
//! after a stop that has left work, and ends when there is none, so an idle runtime has no such thread.

use super::safepoint::Member;
use crate::events::Event;
use crate::{Lifetime, Rooted, Runtime, Thread};
use ilrun_gc::{Generation, Phase, Step, Tracer};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

/// A helper needs next to none, unless it is the last to let go of its runtime.
const HELPER_STACK_SIZE: usize = 1 << 20;
/// Spare time goes to a young collection once this much of the nursery is used, in per cent.
const WORTH_COLLECTING: usize = 25;
/// It goes to a new cycle once no more than this much of the headroom is left.
const WORTH_BEGINNING: usize = 25;

#[derive(Default)]
pub(crate) struct Collector {
    stops: AtomicU64,
    helpers: AtomicUsize,
    /// About how long a young collection takes, which spare time must allow for.
    pause_nanoseconds: AtomicU64,
}

impl Thread {
    /// Collects garbage, with all other threads stopped. It becomes a blocking full collection if one is due.
    pub fn collect(&self, generation: Generation) {
        let may_unload = generation == Generation::Full && self.runtime().has_released_units();
        let quiet = may_unload.then(|| self.hold_off_background_work());
        self.collect_if(generation, || true, || drop(quiet));
    }

    /// As [`Thread::collect`], unless another thread gets there first.
    pub(super) fn collect_for_room(&self, generation: Generation) {
        let stops = &self.runtime().collector.stops;
        let seen = stops.load(SeqCst);
        self.collect_if(generation, || stops.load(SeqCst) == seen, || ());
    }

    fn collect_if(&self, generation: Generation, is_needed: impl FnOnce() -> bool, after_stop: impl FnOnce()) {
        let runtime = self.runtime();
        let collection = self.with_world_stopped(is_needed, |threads| {
            let generation = generation.max(runtime.heap.generation_due());
            runtime.collector.stops.fetch_add(1, SeqCst);
            let roots = |tracer: &mut Tracer, generation| runtime.trace_roots(threads, tracer, generation);
            // SAFETY: every thread is parked with its allocator retired, and all their roots are reported.
            unsafe { runtime.heap.collect(generation, roots) }
        });
        after_stop();
        let Some(collection) = collection else { return };
        if generation == Generation::Young {
            let estimate = &runtime.collector.pause_nanoseconds;
            estimate.store((estimate.load(Relaxed) + collection.pause.as_nanos() as u64) / 2, Relaxed);
        }
        self.holding_references(|| {
            runtime.events.emit(Event::Collected(collection));
            runtime.start_helpers();
            runtime.library.after_collection(self, collection);
            runtime.embedder.get().inspect(|embedder| embedder.after_collection(self, collection));
        });
    }

    /// Does now what the collector would soon have to, for about so long at most. Tells whether a cycle is unfinished.
    pub fn collect_for(&self, budget: Duration) -> bool {
        let (runtime, started) = (self.runtime(), Instant::now());
        let (heap, estimate) = (&runtime.heap, &runtime.collector.pause_nanoseconds);
        let collect_in_time = || {
            let pause = Duration::from_nanos(estimate.load(Relaxed));
            if started.elapsed() + pause >= budget || heap.generation_due() != Generation::Young {
                // One long stop must not keep all later ones out of the budget.
                estimate.store(pause.as_nanos() as u64 / 8 * 7, Relaxed);
                return false;
            }
            self.collect(Generation::Young);
            true
        };
        let begins =
            heap.phase() == Phase::Idle && heap.headroom_percent() <= WORTH_BEGINNING && heap.may_begin_cycles();
        if begins {
            heap.request_cycle();
        }
        if begins || heap.nursery_percent() >= WORTH_COLLECTING {
            collect_in_time();
        }
        let has_time = || started.elapsed() < budget && runtime.stopped().is_none();
        while has_time() {
            self.blocking(|| runtime.help_collector(has_time));
            if !has_time() {
                break;
            }
            match heap.step() {
                Step::Idle => return false,
                Step::AwaitsCollection if !collect_in_time() => break,
                _ => {}
            }
        }
        heap.phase() != Phase::Idle
    }
}

impl Runtime {
    /// Names the roots of a generation. The world is stopped.
    pub(super) fn trace_roots(&self, threads: &[Member], tracer: &mut Tracer, generation: Generation) {
        threads.iter().for_each(|member| member.thread().trace(tracer));
        if self.may_find_units_dead(generation) {
            let mut keep = |lifetime: Lifetime| tracer.ambiguous(lifetime.keeper().map_or(0, Rooted::address));
            for thread in threads.iter().map(Member::thread) {
                thread.running_collectibles(|method| method.lifetimes().into_iter().for_each(&mut keep));
                thread.pointed_at_units(|lifetime, _| keep(lifetime));
            }
        }
        self.library.trace(tracer);
        self.embedder.get().inspect(|embedder| embedder.trace(tracer, generation));
    }

    fn start_helpers(&self) {
        let (helpers, wanted) = (&self.collector.helpers, self.heap.helpers_wanted());
        // In a confined process the room is better left to the program. Allocators then do all the work.
        while wanted > 0
            && !ilrun_gc::is_confined()
            && let Some(runtime) = self.weak().upgrade()
            && helpers.fetch_update(SeqCst, SeqCst, |count| (count < wanted).then_some(count + 1)).is_ok()
        {
            let help = move || {
                runtime.help_collector(|| runtime.stopped().is_none());
                runtime.collector.helpers.fetch_sub(1, SeqCst);
            };
            let builder = std::thread::Builder::new().name("ilrun collector".to_owned()).stack_size(HELPER_STACK_SIZE);
            if builder.spawn(help).is_err() {
                helpers.fetch_sub(1, SeqCst);
                return;
            }
        }
    }

    /// Takes steps of the cycle, and reports each stretch of them that is in one phase.
    fn help_collector(&self, should_go_on: impl Fn() -> bool) {
        let (mut since, mut stretch) = (Instant::now(), None::<(Phase, Instant)>);
        let report =
            |(phase, start): (Phase, Instant), end: Instant| self.events.emit(Event::Collecting(phase, end - start));
        self.heap.help(|phase| {
            if let Some(phase) = phase.filter(|&phase| stretch.is_none_or(|(last, _)| last != phase)) {
                stretch.replace((phase, since)).into_iter().for_each(|ended| report(ended, since));
            }
            since = Instant::now();
            should_go_on()
        });
        stretch.into_iter().for_each(|ended| report(ended, since));
    }
}
