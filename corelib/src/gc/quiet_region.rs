//! `GC.TryStartNoGCRegion`: a stretch in which a stated amount may be allocated with no collection.
//!
//! Starting one collects, checks that the amount fits, and has the heap postpone its next collection by that much.
//! Nothing forbids a collection within it. The region remembers the heap's counts instead, and when it ends they tell
//! whether one came, and whether the program had allocated too much or had asked for it.

use super::{exact_statistics, state};
use ilrun_gc::Generation;
use ilrun_vm::Thread;

/// The results of starting a region, and of ending one.
const SUCCEEDED: i32 = 0;
const NOT_ENOUGH_MEMORY: i32 = 1;
const TOO_LARGE: i32 = 2;
const ALREADY_STARTED: i32 = 3;
const NOT_STARTED: i32 = 1;
const COLLECTION_ASKED_FOR: i32 = 2;
const SIZE_EXCEEDED: i32 = 3;

pub struct Region {
    /// The heap's count of collections when it began, and its count of allocated bytes at which it is used up.
    collections: u64,
    allocation_limit: u64,
}

pub fn is_active(thread: &Thread) -> bool {
    let collections = thread.runtime().heap.statistics().collections;
    state(thread).region.lock().as_ref().is_some_and(|region| region.collections == collections)
}

natives! {
    qcall {
        fn GCInterface_StartNoGCRegion(thread, size: u64, _has_large: bool, _large_size: i64, _forbids_full: bool) -> i32 {
            /// Space is handed out in blocks, which objects do not fill.
            const SLACK: u64 = 1 << 20;
            let runtime = thread.runtime();
            if is_active(thread) {
                return ALREADY_STARTED;
            }
            if size > crate::limits::total_memory() {
                return TOO_LARGE;
            }
            thread.collect(Generation::Young);
            let (heap, room) = (exact_statistics(thread), 2 * size + SLACK);
            if runtime.config.heap.max_bytes.is_some_and(|limit| heap.used_bytes + room > limit as u64) {
                return NOT_ENOUGH_MEMORY;
            }
            runtime.heap.postpone_collection(room as usize);
            let region = Region { collections: heap.collections, allocation_limit: heap.allocated_bytes + size };
            *state(thread).region.lock() = Some(region);
            SUCCEEDED
        }

        fn GCInterface_EndNoGCRegion(thread) -> i32 {
            thread.runtime().heap.postpone_collection(0);
            let heap = exact_statistics(thread);
            match state(thread).region.lock().take() {
                None => NOT_STARTED,
                Some(region) if region.collections == heap.collections => SUCCEEDED,
                Some(region) if heap.allocated_bytes > region.allocation_limit => SIZE_EXCEEDED,
                Some(_) => COLLECTION_ASKED_FOR,
            }
        }
    }
}
