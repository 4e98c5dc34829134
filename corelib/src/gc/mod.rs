//! The `GC` class and its kin.
//!
//! Generations 0, 1 and 2 are the heap's young, middle and full collections. None compacts.

mod finalizer;
mod generations;
pub mod handles;
mod memory_info;
mod notifications;
mod quiet_region;

pub use finalizer::wait_for_finalizers;
pub use memory_info::ticks;

use crate::Library;
use crate::arguments::ObjectSlot;
use crate::binding::Group;
use ilrun_gc::{Collection, Generation, Latency, Statistics};
use ilrun_vm::{Implementation, Native, Result, Thread, Ty};
use parking_lot::Mutex;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

pub const TABLES: &[&[Group]] = &[
    NATIVES,
    finalizer::NATIVES,
    generations::NATIVES,
    handles::NATIVES,
    memory_info::NATIVES,
    notifications::NATIVES,
    quiet_region::NATIVES,
];

const OLDEST: i32 = 2;
const GENERATIONS: [Generation; 3] = [Generation::Young, Generation::Middle, Generation::Full];
/// In the order of `GCLatencyMode`.
const LATENCIES: [Latency; 4] = [Latency::Batch, Latency::Interactive, Latency::Low, Latency::SustainedLow];

pub struct State {
    started: Instant,
    history: Mutex<memory_info::History>,
    compaction_mode: AtomicI32,
    finalizer: finalizer::State,
    notifications: notifications::Notifications,
    region: Mutex<Option<quiet_region::Region>>,
}

impl Default for State {
    fn default() -> State {
        State {
            started: Instant::now(),
            history: Mutex::default(),
            compaction_mode: 1.into(),
            finalizer: finalizer::State::default(),
            notifications: Default::default(),
            region: Mutex::default(),
        }
    }
}

fn state(thread: &Thread) -> &State {
    &Library::of(thread).gc
}

pub fn after_collection(thread: &Thread, collection: Collection) {
    let state = state(thread);
    let statistics = thread.runtime().heap.statistics();
    state.history.lock().record(collection, statistics);
    notifications::after_collection(thread, collection.generation);
    if collection.generation == Generation::Full {
        state.compaction_mode.store(1, Relaxed);
    }
    if collection.finalizers_pending > 0 || thread.runtime().take_news_of_dead_units() {
        finalizer::wake(thread);
    }
}

/// The heap's figures, counting all that this thread has allocated.
fn exact_statistics(thread: &Thread) -> Statistics {
    thread.retire_allocator();
    thread.runtime().heap.statistics()
}

natives! {
    "System.GC" {
        fn GetMaxGeneration() -> i32 { OLDEST }

        /// The unit in which the heap grows, to which `MemoryFailPoint` rounds a request.
        fn GetSegmentSize() -> usize { 1 << ilrun_gc::CHUNK_SHIFT }

        fn _CollectionCount(&thread, generation: i32, _counts_special: bool) -> u32 {
            GENERATIONS.get(generation as usize).map_or(0, |&it| thread.runtime().heap.counters().collections(it) as u32)
        }

        fn GetGenerationSize(thread, generation: i32) -> u64 {
            if generation == OLDEST { thread.runtime().heap.statistics().live_bytes } else { 0 }
        }

        fn GetAllocatedBytesForCurrentThread(&thread) -> u64 { thread.allocated_bytes() }
        fn GetTotalAllocatedBytesApproximate(&thread) -> u64 { thread.runtime().heap.counters().allocated_bytes() + thread.unreported_bytes() }
        fn _GetTotalPauseDuration(&thread) -> i64 { memory_info::ticks(thread.runtime().heap.counters().total_pause()) }
        fn GetLastGCPercentTimeInGC(thread) -> i32 { memory_info::pause_percentage(thread) as i32 }
    }

    "System.Runtime.GCSettings" {
        fn get_IsServerGC() -> bool { false }
        fn GetGCLatencyMode(thread) -> i32 {
            const NO_GC_REGION: i32 = 4;
            if quiet_region::is_active(thread) { NO_GC_REGION } else { thread.runtime().heap.latency() as i32 }
        }

        fn GetLOHCompactionMode(thread) -> i32 { state(thread).compaction_mode.load(Relaxed) }
        fn SetLOHCompactionMode(thread, mode: i32) { state(thread).compaction_mode.store(mode, Relaxed) }

        fn SetGCLatencyMode(thread, mode: i32) -> i32 {
            const SUCCEEDED: i32 = 0;
            const IN_NO_GC_REGION: i32 = 1;
            let (runtime, latency) = (thread.runtime(), LATENCIES[mode as usize]);
            if quiet_region::is_active(thread) {
                return IN_NO_GC_REGION;
            }
            // That mode relies on concurrent collections, so without them dotnet ignores it.
            if latency != Latency::SustainedLow || !runtime.config.heap.always_blocks {
                runtime.heap.set_latency(latency);
            }
            SUCCEEDED
        }
    }

    "System.Runtime.GCFrameRegistration" {
        /// The collector scans `localloc` memory anyway.
        fn RegisterForGCReporting(_frame: usize) {}
        fn UnregisterForGCReporting(_frame: usize) {}
    }

    generate "System.GC" {
        /// Patches of .NET differ in what follows the first two parameters.
        fn GCInterface_Collect(_method) -> Result<Option<Implementation>> {
            const ONLY_IF_PRODUCTIVE: i32 = 4;
            Ok(Some(Implementation::Native(Native::new(|thread, arguments| {
                // SAFETY: these are the generation and the mode.
                let (generation, mode): (i32, i32) = unsafe { (arguments.read(0), arguments.read(8)) };
                let generation = GENERATIONS.get(generation as usize).copied().unwrap_or(Generation::Full);
                if mode & ONLY_IF_PRODUCTIVE == 0 {
                    // SAFETY: it has no reference.
                    unsafe { thread.holding_no_references(|| thread.collect(generation)) }
                }
                Ok(())
            }))))
        }
    }

    qcall {
        /// Every array stays where it is, which serves the flag that asks for a pinned one.
        fn GCInterface_AllocateNewArray(thread, ty: Ty, length: i32, flags: i32, result: ObjectSlot) -> Result<()> {
            const ZEROING_IS_OPTIONAL: i32 = 16;
            let make = if flags & ZEROING_IS_OPTIONAL == 0 { Thread::new_vector } else { Thread::new_unzeroed_vector };
            // SAFETY: any collection comes before the array exists.
            unsafe { thread.holding_no_references(|| make(thread, ty, length as isize)) }.map(|array| result.set(array))
        }

        fn GCInterface_GetTotalMemory(&thread) -> u64 { thread.runtime().heap.counters().used_bytes() + thread.unreported_bytes() }

        fn GCInterface_GetTotalAllocatedBytesPrecise(thread) -> u64 { thread.total_allocated_bytes() }

        fn GCInterface_AddMemoryPressure(thread, bytes: usize) { thread.add_external_bytes(bytes) }
        fn GCInterface_RemoveMemoryPressure(thread, bytes: usize) { thread.runtime().heap.remove_external_bytes(bytes) }

        fn GCInterface_GetGenerationBudget(thread, generation: i32) -> usize {
            if generation == 0 { thread.runtime().heap.nursery_size() } else { 0 }
        }
    }
}
