//! The `GC` class and its kin.
//!
//! The heap has two generations, which count as 0 and 2. Every collection blocks, and none compacts.

mod finalizer;
mod generations;
pub mod handles;
mod memory_info;
mod quiet_region;

pub use memory_info::ticks;

use crate::Library;
use crate::arguments::ObjectSlot;
use crate::binding::Group;
use ilrun_gc::{Collection, Generation, Statistics};
use ilrun_metadata::Opcode;
use ilrun_vm::stubs::IlBuilder;
use ilrun_vm::{Implementation, Native, Result, Thread, Ty, wipe_stack};
use parking_lot::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicU64};
use std::time::Instant;

pub const TABLES: &[&[Group]] =
    &[NATIVES, finalizer::NATIVES, generations::NATIVES, handles::NATIVES, memory_info::NATIVES, quiet_region::NATIVES];

const OLDEST: i32 = 2;
/// Native memory that may be added between full collections, at least.
const PRESSURE_ALLOWANCE: u64 = 64 << 20;
const NOTIFICATION_NOT_APPLICABLE: i32 = 4;

pub struct State {
    started: Instant,
    history: Mutex<memory_info::History>,
    /// What `AddMemoryPressure` has added since the last full collection.
    pressure: AtomicU64,
    latency_mode: AtomicI32,
    compaction_mode: AtomicI32,
    finalizer: finalizer::State,
    watched: Mutex<generations::Watched>,
    region: Mutex<Option<quiet_region::Region>>,
}

impl Default for State {
    fn default() -> State {
        State {
            started: Instant::now(),
            history: Mutex::default(),
            pressure: 0.into(),
            latency_mode: 1.into(),
            compaction_mode: 1.into(),
            finalizer: finalizer::State::default(),
            watched: Mutex::default(),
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
    state.watched.lock().promote(collection.generation);
    if collection.generation == Generation::Full {
        state.pressure.store(0, Relaxed);
        state.compaction_mode.store(1, Relaxed);
    }
    if collection.finalizers_pending > 0 {
        finalizer::wake(thread);
    }
}

/// The heap's figures, counting all that this thread has allocated.
fn exact_statistics(thread: &Thread) -> Statistics {
    let heap = &thread.runtime().heap;
    thread.with_allocator(|allocator| heap.retire(allocator));
    heap.statistics()
}

natives! {
    "System.GC" {
        fn GetMaxGeneration() -> i32 { OLDEST }

        /// The unit in which the heap grows, to which `MemoryFailPoint` rounds a request.
        fn GetSegmentSize() -> usize { 1 << ilrun_gc::CHUNK_SHIFT }

        fn _CollectionCount(thread, generation: i32, _counts_special: bool) -> u32 {
            let statistics = thread.runtime().heap.statistics();
            match generation {
                0 => statistics.collections as u32,
                1..=OLDEST => (statistics.collections - statistics.young_collections) as u32,
                _ => 0,
            }
        }

        fn GetGenerationSize(thread, generation: i32) -> u64 {
            if generation == OLDEST { thread.runtime().heap.statistics().live_bytes } else { 0 }
        }

        fn GetAllocatedBytesForCurrentThread(thread) -> u64 { thread.with_allocator(|allocator| allocator.allocated_bytes()) }
        fn GetTotalAllocatedBytesApproximate(thread) -> u64 { exact_statistics(thread).allocated_bytes }
        fn _GetTotalPauseDuration(thread) -> i64 { memory_info::ticks(thread.runtime().heap.statistics().total_pause) }
        fn GetLastGCPercentTimeInGC(thread) -> i32 { memory_info::pause_percentage(thread) as i32 }

        /// Notifications are refused, as they are by dotnet's default collector.
        fn _RegisterForFullGCNotification(_generation_threshold: i32, _large_threshold: i32) -> bool { false }
        fn _CancelFullGCNotification() -> bool { false }
    }

    "System.Runtime.GCSettings" {
        fn get_IsServerGC() -> bool { false }
        fn GetGCLatencyMode(thread) -> i32 {
            const NO_GC_REGION: i32 = 4;
            if quiet_region::is_active(thread) { NO_GC_REGION } else { state(thread).latency_mode.load(Relaxed) }
        }

        fn GetLOHCompactionMode(thread) -> i32 { state(thread).compaction_mode.load(Relaxed) }
        fn SetLOHCompactionMode(thread, mode: i32) { state(thread).compaction_mode.store(mode, Relaxed) }

        fn SetGCLatencyMode(thread, mode: i32) -> i32 {
            const SUCCEEDED: i32 = 0;
            state(thread).latency_mode.store(mode, Relaxed);
            SUCCEEDED
        }
    }

    "System.Runtime.GCFrameRegistration" {
        /// The collector scans `localloc` memory anyway.
        fn RegisterForGCReporting(_frame: usize) {}
        fn UnregisterForGCReporting(_frame: usize) {}
    }

    generate "System.GC" {
        /// The stack is wiped first, so that the frames of the collection do not keep garbage alive.
        fn GCInterface_Collect(method) -> Result<Option<Implementation>> {
            const ONLY_IF_PRODUCTIVE: i32 = 4;
            let (owner, core) = (method.owner, method.runtime().core());
            let wipe = Native::new(|_, _| Ok(()));
            let wipe = Native { leaf: Some(wipe_stack as *const () as usize), ..wipe };
            let collect = Native::new(|thread, arguments| {
                // SAFETY: the native is given these parameters below.
                let (generation, mode): (i32, i32) = unsafe { (arguments.read(0), arguments.read(8)) };
                if mode & ONLY_IF_PRODUCTIVE == 0 {
                    thread.collect_from_native(if generation == 0 { Generation::Young } else { Generation::Full });
                }
                Ok(())
            });
            let mut il = IlBuilder::default();
            il.call(wipe.into_method(owner, "<wipe stack>", &[], core.void));
            il.arguments(0..2).call(collect.into_method(owner, "<collect>", &[core.i32; 2], core.void)).op(Opcode::Ret);
            Ok(Some(Implementation::Il(il.finish())))
        }
    }

    qcall {
        /// Every array is zeroed and stays where it is, which serves all flags.
        fn GCInterface_AllocateNewArray(thread, ty: Ty, length: i32, _flags: i32, result: ObjectSlot) -> Result<()> {
            thread.new_vector(ty, length as isize).map(|array| result.set(array))
        }

        fn GCInterface_GetTotalMemory(thread) -> u64 { exact_statistics(thread).used_bytes }

        fn GCInterface_GetTotalAllocatedBytesPrecise(thread) -> u64 {
            thread.rendezvous();
            thread.runtime().heap.statistics().allocated_bytes
        }

        fn GCInterface_AddMemoryPressure(thread, bytes: u64) {
            let added = state(thread).pressure.fetch_add(bytes, Relaxed).saturating_add(bytes);
            if added > PRESSURE_ALLOWANCE.max(thread.runtime().heap.statistics().live_bytes) {
                thread.collect(Generation::Full);
            }
        }

        fn GCInterface_RemoveMemoryPressure(thread, bytes: u64) {
            state(thread).pressure.update(Relaxed, Relaxed, |added| added.saturating_sub(bytes));
        }

        fn GCInterface_GetGenerationBudget(thread, generation: i32) -> usize {
            if generation == 0 { thread.runtime().heap.nursery_size() } else { 0 }
        }

        fn GCInterface_WaitForFullGCApproach(_timeout: i32) -> i32 { NOTIFICATION_NOT_APPLICABLE }
        fn GCInterface_WaitForFullGCComplete(_timeout: i32) -> i32 { NOTIFICATION_NOT_APPLICABLE }
    }
}
