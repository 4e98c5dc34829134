//! Full collections beside the program: how much their stops do, their pacing, and real threads.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use ilrun_gc::Finalizer::Ordinary;
use ilrun_gc::Generation::{Full, Young};
use ilrun_gc::{Config, HandleKind, Heap, Latency, Milestone, Phase};

use crate::mock::*;

/// A table of nodes, whose entries are replaced or exchanged at random. Each holds a node with its own number.
struct Cache {
    table: usize,
    entries: usize,
    seed: usize,
}

impl Cache {
    fn new(runtime: &mut Runtime, entries: usize) -> Self {
        let cache = Self { table: runtime.rooted(Type::References, entries), entries, seed: 1 };
        (0..entries).for_each(|index| cache.fill(runtime, cache.table + DATA + 8 * index));
        cache
    }

    fn fill(&self, runtime: &mut Runtime, slot: usize) {
        let outer = runtime.node();
        runtime.store(slot, outer);
        let inner = runtime.node();
        write(inner + VALUE, inner);
        runtime.store(outer + LEFT, inner);
    }

    fn any_slot(&mut self) -> usize {
        self.seed = self.seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        self.table + DATA + 8 * ((self.seed >> 33) % self.entries)
    }

    fn churn(&mut self, runtime: &mut Runtime, steps: usize) {
        for _ in 0..steps {
            let slot = self.any_slot();
            self.fill(runtime, slot);
            let [first, second] = [(); 2].map(|()| read(self.any_slot()) + LEFT);
            let inner = [first, second].map(read);
            assert_eq!(inner.map(|inner| read(inner + VALUE)), inner);
            runtime.store(first, inner[1]);
            runtime.store(second, inner[0]);
        }
    }
}

#[test]
fn with_no_helper_the_heap_stays_bounded_and_nothing_blocks() {
    let mut runtime = Runtime::new();
    let mut cache = Cache::new(&mut runtime, 600_000);
    let blocking = |heap: &Heap| heap.statistics().full_collections - heap.statistics().concurrent_collections;
    let while_small = blocking(&runtime.heap);
    cache.churn(&mut runtime, 2_500_000);
    let statistics = runtime.heap.statistics();
    assert!(statistics.concurrent_collections >= 3 && blocking(&runtime.heap) == while_small, "{statistics:?}");
    assert!(statistics.committed_bytes < 4 * 600_000 * 72, "{statistics:?}");
    assert!(runtime.heap.nursery_size() <= 2 * MIB);
}

#[test]
fn helpers_mark_while_the_program_moves_references() {
    let mut runtime = Runtime::with(Config { stress: true, ..Config::default() });
    let (mut cache, is_over) = (Cache::new(&mut runtime, 3000), AtomicBool::new(false));
    // SAFETY: the heap is only ever shared, and outlives the threads.
    let heap: &Heap = unsafe { &*std::ptr::from_ref(&runtime.heap) };
    thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                while !is_over.load(Relaxed) {
                    heap.help(|_| !is_over.load(Relaxed));
                    thread::sleep(std::time::Duration::from_micros(100));
                }
            });
        }
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            while heap.statistics().concurrent_collections < 20 {
                cache.churn(&mut runtime, 1000);
            }
        }));
        is_over.store(true, Relaxed);
        outcome.unwrap();
    });
    assert_eq!(runtime.collect(Full).live_bytes, 3000 * 72 + 24);
}

#[test]
fn no_stop_of_a_cycle_looks_at_old_objects_handles_or_registrations() {
    let mut runtime = Runtime::new();
    let table = runtime.rooted(Type::References, 1_500_000);
    for index in 0..1_500_000 {
        let node = runtime.node();
        runtime.store(table + DATA + 8 * index, node);
        if index % 16 == 0 {
            runtime.weak(node);
            runtime.register_finalizer(node, Ordinary);
        }
    }
    runtime.collect(Full);
    let stops = runtime.run_cycle();
    let milestones = stops.iter().filter_map(|stop| stop.milestone).collect::<Vec<_>>();
    assert_eq!(milestones, [Milestone::MarkingBegan, Milestone::MarkingEnded]);
    for work in stops.iter().map(|stop| stop.work) {
        assert_eq!((work.marked_objects, work.handles, work.finalizable_objects, work.swept_blocks), (0, 0, 0, 0));
    }
}

#[test]
fn what_a_finalizable_object_holds_is_marked_beside_the_program() {
    let mut runtime = Runtime::new();
    runtime.list(2 * MIB);
    let (owner, held) = (runtime.stack[0], read(runtime.stack[0] + LEFT));
    runtime.register_finalizer(owner, Ordinary);
    let (short, long) = (runtime.weak(held), runtime.new_handle(HandleKind::WeakTrackResurrection, held));
    runtime.collect(Full);
    runtime.stack.clear();
    let stops = runtime.run_cycle();
    assert!(stops.iter().any(|stop| stop.finalizers_pending == 1 && stop.generation == Young), "{stops:?}");
    assert_eq!((read(short), read(long), runtime.finalize_all()), (0, held, vec![owner]));
    assert_eq!(runtime.run_cycle().last().unwrap().live_bytes, 0);
    assert_eq!(read(long), 0);
}

#[test]
fn a_chain_of_dependents_is_followed_against_the_order_of_its_handles() {
    let mut runtime = Runtime::new();
    let nodes = (0..200_000).map(|_| runtime.rooted(Type::Node, 0)).collect::<Vec<_>>();
    let handles = nodes.windows(2).map(|pair| runtime.ephemeron(pair[1], pair[0])).collect::<Vec<_>>();
    runtime.collect(Full);
    runtime.stack = vec![nodes[150_000]];
    runtime.run_cycle();
    assert_eq!([0, 149_999, 150_000].map(|index| runtime.dependent(handles[index])), [nodes[0], nodes[149_999], 0]);
}

#[test]
fn a_blocking_collection_takes_over_in_every_phase() {
    for phase in [Phase::Condemning, Phase::Marking, Phase::Sweeping, Phase::Releasing] {
        let mut runtime = Runtime::with(Config { stress: true, ..Config::default() });
        let table = runtime.rooted(Type::References, 64);
        for index in 0..64 {
            let array = runtime.array(Type::Bytes, 100 * KIB);
            runtime.store(table + DATA + 8 * index, array);
        }
        runtime.collect(Full);
        runtime.heap.request_cycle();
        runtime.collect(Young);
        while runtime.heap.phase() != phase {
            if runtime.heap.step() == ilrun_gc::Step::AwaitsCollection {
                runtime.collect(Young);
            }
        }
        write(table + DATA, 0);
        assert_eq!(runtime.collect(Full).work.marked_objects, 64, "{phase:?}");
        assert_eq!(runtime.run_cycle().last().unwrap().freed_bytes, 0);
    }
}

#[test]
fn the_latency_mode_decides_how_full_collections_run() {
    for (latency, expected) in
        [(Latency::Batch, (true, false)), (Latency::SustainedLow, (false, true)), (Latency::Low, (false, false))]
    {
        let mut runtime = Runtime::new();
        runtime.heap.set_latency(latency);
        runtime.list(2 * MIB);
        let statistics = runtime.heap.statistics();
        let blocking = statistics.full_collections - statistics.concurrent_collections;
        assert_eq!((blocking > 0, statistics.concurrent_collections > 0), expected, "{latency:?}");
    }
}
