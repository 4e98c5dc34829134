//! Copies, clears and atomic stores.

use ilrun_vm::{Object, after_interlocked, memory};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

/// Stores a reference with `store`, which gives the one that was there, and runs the barrier.
///
/// # Safety
/// `slot` holds a reference.
#[inline]
unsafe fn replace(
    slot: *mut usize,
    value: Option<Object>,
    store: impl FnOnce(&AtomicUsize, usize) -> usize,
) -> Option<Object> {
    // SAFETY: the caller's promise; references are aligned.
    let old = unsafe { Object::from_address(store(AtomicUsize::from_ptr(slot), Object::address_of(value))) };
    after_interlocked();
    if let Some(value) = value {
        value.runtime().heap.barrier().record(ilrun_gc::Address::from_ptr(slot));
    }
    old
}

natives! {
    "System.Threading.Interlocked" {
        fn ExchangeObject(slot: *mut usize, value: Option<Object>) -> Option<Object> {
            // SAFETY: the caller has checked its `ref object` for null.
            unsafe { replace(slot, value, |slot, value| slot.swap(value, SeqCst)) }
        }

        fn CompareExchangeObject(slot: *mut usize, value: Option<Object>, expected: Option<Object>) -> Option<Object> {
            let exchange = |slot: &AtomicUsize, value| {
                slot.compare_exchange(Object::address_of(expected), value, SeqCst, SeqCst).unwrap_or_else(|found| found)
            };
            // SAFETY: as above.
            unsafe { replace(slot, value, exchange) }
        }
    }

    "System.Runtime.CompilerServices.CastHelpers" {
        fn WriteBarrier(slot: *mut usize, value: Option<Object>) {
            // SAFETY: this is a `ref object`.
            unsafe { replace(slot, value, |slot, value| slot.swap(value, SeqCst)) };
        }
    }

    "System.Buffer" {
        fn BulkMoveWithWriteBarrierInternal(thread, to: *mut u8, from: *const u8, size: usize) {
            // SAFETY: CoreLib has checked both ranges, and memory that holds references is aligned.
            unsafe { thread.runtime().copy_references(to, from, size) }
        }
    }

    replace "System.SpanHelpers" {
        /// Null needs no barrier.
        fn ClearWithReferences(start: *mut u8, count: usize) {
            // SAFETY: CoreLib has checked the range.
            unsafe { memory::fill(start, 0, count * size_of::<usize>()) }
        }
    }

    qcall {
        fn Buffer_MemMove(to: *mut u8, from: *const u8, size: usize) {
            // SAFETY: CoreLib has checked both ranges.
            unsafe { memory::copy(to, from, size) }
        }

        fn Buffer_Clear(start: *mut u8, size: usize) {
            // SAFETY: CoreLib has checked the range.
            unsafe { memory::fill(start, 0, size) }
        }

        fn Interlocked_MemoryBarrierProcessWide(thread) { thread.rendezvous() }
    }
}
