//! The finalizer thread, which starts when a collection first finds work for it.
//!
//! The heap queues the dead objects, and CoreLib's `RunFinalizers` drains the queue. Requests for a pass are numbered,
//! and the thread reads the latest number before a pass and publishes it after. So whoever sees its own number served
//! knows that a whole pass began after it asked, which is what `WaitForPendingFinalizers` promises.
//!
//! Each pass ends by freeing what has been unloaded. The thread may allocate a little past the heap's limit, since its work is
//! what frees memory.

use crate::arguments::ObjectSlot;
use crate::threading::{self, Condition};
use ilrun_vm::{Fault, Method, Object, Result, Thread};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};

const NAME: &str = ".NET Finalizer";

#[derive(Default)]
pub struct State {
    is_started: AtomicBool,
    thread: OnceLock<usize>,
    /// How many passes over the queue have been asked for, and how many of those requests have been served.
    requested: AtomicU64,
    served: AtomicU64,
    has_work: Condition,
    has_served: Condition,
}

fn state(thread: &Thread) -> &State {
    &super::state(thread).finalizer
}

/// Asks for a pass over the queue, and gives the request's number. If no thread can be started, a later call tries again.
pub fn wake(thread: &Thread) -> Option<u64> {
    let state = state(thread);
    let request = state.requested.fetch_add(1, SeqCst) + 1;
    state.has_work.notify();
    if !state.is_started.swap(true, SeqCst) && threading::spawn_service(thread, NAME, serve).is_err() {
        state.is_started.store(false, SeqCst);
        return None;
    }
    Some(request)
}

fn serve(thread: &Thread) -> Result<()> {
    let state = state(thread);
    state.thread.get_or_init(|| thread.id());
    thread.allow_overdraft();
    let run_finalizers = thread.runtime().corelib_type("System", "GC")?.find_method("RunFinalizers", 0)?;
    loop {
        state.has_work.wait(thread, || state.requested.load(SeqCst) > state.served.load(SeqCst))?;
        let request = state.requested.load(SeqCst);
        thread.call(run_finalizers, &[])?;
        // SAFETY: there is one such thread, and the library forgets what it has of a unit when it is told to.
        unsafe { thread.free_unloaded() };
        ilrun_vm::wipe_stack();
        state.served.store(request, SeqCst);
        state.has_served.notify();
    }
}

pub fn wait_for_finalizers(thread: &Thread) -> Result<()> {
    let state = state(thread);
    let is_idle = !state.is_started.load(SeqCst) && thread.runtime().heap.finalizers_pending() == 0;
    if is_idle || state.thread.get() == Some(&thread.id()) {
        return Ok(());
    }
    let request = wake(thread).ok_or(Fault::OutOfMemory)?;
    state.has_served.wait(thread, || state.served.load(SeqCst) >= request)
}

natives! {
    "System.GC" {
        fn SuppressFinalizeInternal(thread, object: Object) { thread.runtime().heap.suppress_finalizer(object.in_heap()) }
    }

    qcall {
        fn GCInterface_ReRegisterForFinalize(thread, object: ObjectSlot) -> Result<()> {
            thread.register_finalizer(object.object()?)
        }

        /// Gives the finalizer to run, or null once the queue is empty.
        fn GCInterface_GetNextFinalizableObject(thread, result: ObjectSlot) -> Result<Option<Method>> {
            let runtime = thread.runtime();
            let object = runtime.heap.next_finalizable().map(Object::from);
            result.set(object);
            object.map(|object| object.ty().call_target(runtime.core().object.find_method("Finalize", 0)?)).transpose()
        }

        fn GCInterface_WaitForPendingFinalizers(thread) -> Result<()> { wait_for_finalizers(thread) }
    }
}
