//! Answers `GC.GetGCMemoryInfo`, which describes the last collection of a kind, and `GetConfigurationVariables`.

use crate::fields::set;
use crate::limits;
use ilrun_gc::{Collection, Generation, Milestone, Statistics};
use ilrun_vm::{Object, Result, Thread};
use std::ffi::c_char;
use std::mem::transmute;
use std::time::Duration;

#[derive(Default)]
pub struct History {
    /// The last ephemeral, blocking full and concurrent collection, each with the heap's figures just after it.
    last: [Option<(Collection, Statistics)>; 3],
    /// With the number of the collection that it was read for.
    memory_load: Option<(u64, u64)>,
    total_memory: Option<u64>,
}

impl History {
    pub fn record(&mut self, collection: Collection, statistics: Statistics) {
        let kind = usize::from(collection.generation == Generation::Full) + usize::from(is_concurrent(collection));
        self.last[kind] = Some((collection, statistics));
    }

    /// Given a `GCKind`: any, ephemeral, full and blocking, or background.
    fn last(&self, kind: usize) -> Option<(Collection, Statistics)> {
        match kind {
            0 => self.last.into_iter().flatten().max_by_key(|(_, statistics)| statistics.collections),
            _ => self.last.get(kind - 1).copied().flatten(),
        }
    }
}

fn is_concurrent(collection: Collection) -> bool {
    collection.milestone == Some(Milestone::MarkingEnded)
}

pub fn ticks(duration: Duration) -> i64 {
    (duration.as_nanos() / 100) as i64
}

pub fn pause_percentage(thread: &Thread) -> f64 {
    100.0 * thread.runtime().heap.counters().total_pause().div_duration_f64(super::state(thread).started.elapsed())
}

/// As on dotnet it changes only with collections, and reading it takes long.
fn memory_load(thread: &Thread, collections: u64) -> u64 {
    let known = &mut super::state(thread).history.lock().memory_load;
    known.take_if(|&mut (index, _)| index < collections);
    known.get_or_insert_with(|| (collections, limits::used_memory())).1
}

fn describe_collection(thread: &Thread, data: Object, collection: Collection, heap: Statistics) -> Result<()> {
    let is_full = collection.generation == Generation::Full;
    let size_before = collection.live_bytes + collection.freed_bytes;
    let young_before = if is_full { 0 } else { collection.marked_bytes + collection.freed_bytes };
    let figures = [
        ("_index", heap.collections),
        ("_memoryLoadBytes", memory_load(thread, heap.collections)),
        ("_heapSizeBytes", collection.live_bytes),
        ("_totalCommittedBytes", heap.committed_bytes),
        ("_promotedBytes", collection.marked_bytes),
        ("_finalizationPendingCount", collection.finalizers_pending as u64),
        ("_pauseDuration0", ticks(collection.pause) as u64),
    ];
    figures.into_iter().try_for_each(|(name, value)| set(data, name, value))?;
    // Each has the size and the fragmentation, before and after.
    set(data, "_generationInfo0", [young_before, 0, 0, 0])?;
    set(data, "_generationInfo2", [size_before.saturating_sub(young_before), 0, collection.live_bytes, 0])?;
    set(data, "_generation", collection.generation as i32)?;
    set(data, "_concurrent", is_concurrent(collection))?;
    set(data, "_pauseTimePercentage", (100.0 * pause_percentage(thread)) as i32)
}

natives! {
    "System.GC" {
        fn GetMemoryInfo(thread, data: Object, kind: u32) -> Result<()> {
            let total = *super::state(thread).history.lock().total_memory.get_or_insert_with(limits::total_memory);
            let available = thread.runtime().config.heap.max_bytes.map_or(total, |limit| limit as u64);
            set(data, "_totalAvailableMemoryBytes", available)?;
            set(data, "_highMemoryLoadThresholdBytes", total / 10 * 9)?;
            let last = super::state(thread).history.lock().last(kind as usize);
            last.map_or(Ok(()), |(collection, heap)| describe_collection(thread, data, collection, heap))
        }
    }

    qcall {
        fn GCInterface_EnumerateConfigurationValues(thread, context: usize, callback: usize) {
            const INTEGER: i32 = 0;
            const BOOLEAN: i32 = 2;
            // SAFETY: CoreLib passes the C entry point of a method with this signature.
            let report: extern "C" fn(usize, *const c_char, *const c_char, i32, usize) = unsafe { transmute(callback) };
            let config = thread.runtime().config.heap;
            let (limit, is_concurrent) = (config.max_bytes.unwrap_or(0), usize::from(!config.always_blocks));
            report(context, c"ServerGC".as_ptr(), c"System.GC.Server".as_ptr(), BOOLEAN, 0);
            report(context, c"ConcurrentGC".as_ptr(), c"System.GC.Concurrent".as_ptr(), BOOLEAN, is_concurrent);
            report(context, c"GCHeapHardLimit".as_ptr(), c"System.GC.HeapHardLimit".as_ptr(), INTEGER, limit);
        }
    }
}
