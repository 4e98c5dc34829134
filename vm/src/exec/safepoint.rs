//! Stops all threads for a collection.
//!
//! A thread is either *running*, and then polls often, or *parked*, and then touches no managed memory. It parks itself when
//! it answers a poll, waits or calls C, and leaves its registers where the collector can scan them.
//!
//! 1. The collector takes the list of threads, and holds that lock to the end. So taking it is how others wait for the end.
//! 2. It sets `is_stopping`, asks every thread to poll, and waits until each is parked. One that is blocked already is.
//! 3. A thread that unparks clears its own flag and then reads `is_stopping`, while the collector sets that and then reads
//!    the flag. Each has a [fence](crate::fences) in between, so at least one sees the other, and a thread that does parks again.
//!    The [stub that calls C](super::c_side) reads the request to poll instead, which is made before that fence too.
//!
//! What a parked thread runs must be `Send`. Neither a [`Thread`] nor an [`Object`](crate::Object) can be captured so, and
//! thus the compiler checks that it keeps off the heap.

use super::stack_walk::ActivationKind;
use crate::arch::SavedRegisters;
use crate::{Runtime, Thread};
use parking_lot::Mutex;
use rustc_hash::FxHashSet;
use std::mem::MaybeUninit;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};

#[derive(Default)]
pub(crate) struct World {
    threads: Mutex<Vec<Member>>,
    is_stopping: AtomicBool,
}

pub(crate) struct Member(*const Thread);

// SAFETY: other threads use only its atomics, or the rest while it is parked.
unsafe impl Send for Member {}

impl Member {
    pub fn thread(&self) -> &Thread {
        // SAFETY: a thread removes itself from the list before it is freed.
        unsafe { &*self.0 }
    }
}

impl World {
    pub fn add(&self, thread: &Thread) {
        self.threads.lock().push(Member(thread));
    }

    pub fn remove(&self, thread: &Thread) {
        thread.park_idle();
        self.threads.lock().retain(|member| !std::ptr::eq(member.0, thread));
    }

    pub fn ask_all_to_poll(&self) {
        self.threads.lock().iter().for_each(|member| member.thread().stack_limit.store(usize::MAX, SeqCst));
    }

    pub fn has_thread_in_native(&self) -> bool {
        self.threads.lock().iter().any(|member| member.thread().is_in_native.load(Relaxed))
    }
}

impl Runtime {
    /// Has one of its threads call [`Executor::run_errands`](crate::Executor::run_errands) soon. This never waits: if
    /// the threads are being stopped just now, the next to poll sees to it.
    pub fn request_errands(&self) {
        self.has_errands.store(true, SeqCst);
        for member in self.world.threads.try_lock().iter().flat_map(|threads| threads.iter()) {
            member.thread().stack_limit.store(usize::MAX, SeqCst);
        }
    }
}

/// Proof that every thread is parked.
#[derive(Clone, Copy)]
pub struct StoppedWorld<'a>(&'a [Member]);

impl StoppedWorld<'_> {
    /// The address at which each function starts that has a frame on some stack.
    pub fn running_code(self) -> FxHashSet<usize> {
        let mut running = FxHashSet::default();
        for thread in self.0.iter().map(Member::thread) {
            let mut exit_frame = thread.exit_frame.get();
            for activation in thread.activations() {
                if activation.kind == ActivationKind::Compiled {
                    running.extend(thread.native_frames(exit_frame).flatten().map(|frame| frame.code.addresses.start));
                }
                exit_frame = activation.outer_exit_frame.get();
            }
        }
        running
    }
}

impl Thread {
    /// Inlined, so that the registers of all callers are either saved here or in frames that get scanned.
    #[inline(always)]
    fn park(&self) {
        SavedRegisters::capture_into(&self.parked_registers);
        self.is_parked.store(true, Release);
    }

    /// Parks a thread that has no managed code on its stack.
    pub(super) fn park_idle(&self) {
        self.parked_registers
            .set(MaybeUninit::new(SavedRegisters { stack_pointer: self.native_stack.end, ..Default::default() }));
        self.is_parked.store(true, SeqCst);
    }

    #[inline(always)]
    pub(super) fn unpark(&self) {
        self.is_parked.store(false, Relaxed);
        crate::fences::light();
        if self.runtime().world.is_stopping.load(SeqCst) {
            self.wait_while_stopped();
        }
    }

    #[cold]
    fn wait_while_stopped(&self) {
        let world = &self.runtime().world;
        while world.is_stopping.load(SeqCst) {
            self.is_parked.store(true, SeqCst);
            drop(world.threads.lock());
            self.is_parked.store(false, SeqCst);
        }
    }

    /// Runs something that may take long, and that collections need not wait for.
    #[inline]
    pub fn blocking<T>(&self, action: impl FnOnce() -> T + Send) -> T {
        self.parked(action)
    }

    #[inline(never)]
    fn parked<T>(&self, action: impl FnOnce() -> T) -> T {
        self.park();
        let result = out_of_line(action);
        self.unpark();
        result
    }

    /// As [`Thread::blocking`], for code that does not return just because the runtime has stopped.
    #[inline]
    pub fn in_native<T>(&self, action: impl FnOnce() -> T + Send) -> T {
        let was_in_native = self.is_in_native.load(Relaxed);
        self.is_in_native.store(true, Relaxed);
        let result = self.parked(action);
        self.is_in_native.store(was_in_native, Relaxed);
        result
    }

    /// Runs managed code from within [`Thread::blocking`], as a callback from native code does.
    #[inline]
    pub(super) fn unblocked<T>(&self, action: impl FnOnce() -> T) -> T {
        let was_parked = self.is_parked.load(Relaxed);
        if was_parked {
            self.unpark();
        }
        let (outer, was_in_native) = (self.parked_registers.get(), self.is_in_native.load(Relaxed));
        let result = self.holding_references(action);
        self.parked_registers.set(outer);
        self.is_in_native.store(was_in_native, Relaxed);
        // The stub that has called C looks further only if it is asked to poll.
        if self.c.refused_callback.get().is_some() {
            self.stack_limit.store(usize::MAX, SeqCst);
        }
        self.is_parked.store(was_parked, Release);
        result
    }

    /// Stops every thread for a moment. Each passes a fence.
    pub fn rendezvous(&self) {
        self.with_all_parked(|| true, |_| ());
    }

    /// Exactly how much all threads have allocated.
    pub fn total_allocated_bytes(&self) -> u64 {
        let total = |threads: &[Member]| {
            let unreported = threads.iter().map(|member| member.thread().unreported_bytes());
            self.runtime().heap.counters().allocated_bytes() + unreported.sum::<u64>()
        };
        self.with_all_parked(|| true, total).expect("it is always needed")
    }

    /// Runs `action` with all threads parked and their allocators retired, if that is still needed when its turn comes.
    pub(crate) fn with_world_stopped<T>(
        &self,
        is_needed: impl FnOnce() -> bool,
        action: impl FnOnce(&[Member]) -> T,
    ) -> Option<T> {
        self.with_all_parked(is_needed, |threads| {
            threads.iter().for_each(|member| member.thread().retire_allocator());
            action(threads)
        })
    }

    /// Runs `action` while no thread is running managed code.
    pub fn stop_world<T>(&self, action: impl FnOnce(StoppedWorld) -> T + Send) -> T {
        self.with_all_parked(|| true, |threads| action(StoppedWorld(threads))).expect("it is always needed")
    }

    /// Has the calling thread call [`Executor::run_errands`](crate::Executor::run_errands) at its next poll.
    pub fn request_errands(&self) {
        self.runtime().has_errands.store(true, SeqCst);
        self.stack_limit.store(usize::MAX, SeqCst);
    }

    pub(super) fn with_all_parked<T>(
        &self,
        is_needed: impl FnOnce() -> bool,
        action: impl FnOnce(&[Member]) -> T,
    ) -> Option<T> {
        let runtime = self.runtime();
        self.parked(|| {
            let threads = runtime.world.threads.lock();
            if !is_needed() {
                return None;
            }
            runtime.world.is_stopping.store(true, SeqCst);
            for other in threads.iter().map(Member::thread).filter(|other| other.id() != self.id()) {
                other.stack_limit.store(usize::MAX, SeqCst);
            }
            crate::fences::heavy();
            for thread in threads.iter().map(Member::thread) {
                while !thread.is_parked.load(SeqCst) {
                    std::thread::yield_now();
                }
            }
            let result = action(&threads);
            runtime.world.is_stopping.store(false, SeqCst);
            Some(result)
        })
    }
}

/// Lets a parked thread run an action that is not `Send`.
///
/// # Safety
/// It is run on the calling thread, and touches no managed memory except data that the caller keeps alive and that holds
/// no references.
#[inline(always)]
pub unsafe fn assume_unmanaged<T>(action: impl FnOnce() -> T) -> impl FnOnce() -> T + Send {
    struct Vouched<F>(F);
    // SAFETY: the caller's promise.
    unsafe impl<F> Send for Vouched<F> {}
    let vouched = Vouched(action);
    std::convert::identity(
        #[inline(always)]
        move || ({ vouched }.0)(),
    )
}

/// Keeps the action's own variables out of the frame that is scanned while it runs.
#[inline(never)]
fn out_of_line<T>(action: impl FnOnce() -> T) -> T {
    action()
}
