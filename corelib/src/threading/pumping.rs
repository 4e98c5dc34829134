//! Lets a `SynchronizationContext` that has asked for it do the waiting for monitors and joins, and so for tasks.
//!
//! Such a context *pumps*: it runs the work that is posted to it while its thread waits, since that may be what the thread
//! is waiting for. It knows only wait handles, so each of these waits gets an event, which is set when the thread is
//! [notified](ManagedThread::notify). The posted work may wait in turn, so a thread can have several events at once. All
//! are set, and each wait looks again at what it is waiting for.

use super::parking::{Patience, park};
use super::registry::{ManagedThread, current, known_object};
use super::wait_handles::{Event, TIMED_OUT};
use crate::fields;
use ilrun_vm::{Object, Result, Thread};

/// As [`park`], but the thread's context may do the waiting. Whoever makes `is_done` true must notify the thread.
pub fn park_or_pump(thread: &Thread, patience: Patience, is_done: impl Fn() -> bool + Sync) -> Result<bool> {
    let context = if patience.is_interruptible { pumping_context(thread)? } else { None };
    let Some(context) = context else { return park(thread, patience, is_done) };
    let ManagedThread { events, .. } = &**current(thread);
    let event = Event::new(thread);
    let handle = event.handle;
    events.lock().push(event);
    let outcome = pump(thread, context, handle, patience, is_done);
    let _closed = events.lock().pop();
    outcome
}

fn pumping_context(thread: &Thread) -> Result<Option<Object>> {
    let Some(object) = known_object(thread) else { return Ok(None) };
    let Some(context) = object.get("_synchronizationContext")? else { return Ok(None) };
    Ok(fields::get::<bool>(context, "_requireWaitNotification")?.then_some(context))
}

fn pump(
    thread: &Thread,
    context: Object,
    event: usize,
    patience: Patience,
    is_done: impl Fn() -> bool,
) -> Result<bool> {
    let runtime = thread.runtime();
    let class = runtime.corelib_type("System.Threading", "SynchronizationContext")?;
    let wait = class.find_method("InvokeWaitMethodHelper", 4)?;
    while !is_done() {
        let handles = thread.new_vector_of(runtime.core().isize, &[event])?;
        let (needs_all, timeout) = (false, patience.timeout() as u32);
        let outcome = thread.call(wait, &[context.into(), handles.into(), needs_all.into(), timeout.into()])?;
        if outcome as u32 == TIMED_OUT || patience.has_run_out() {
            break;
        }
    }
    Ok(is_done())
}
