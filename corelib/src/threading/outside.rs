//! A managed thread, as a debugger sees it.

use super::registry::{ManagedThread, current, known_object};
use crate::local::Local;
use ilrun_vm::Thread;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

/// Its `Thread.Name`, or else its number, if it has either. It is the calling thread, or the world is stopped.
pub fn thread_name(thread: &Thread) -> Option<String> {
    Local::of(thread).current.get()?;
    let name = known_object(thread).and_then(|object| object.get("_name").ok()?);
    Some(name.map_or_else(|| format!("Thread {}", current(thread).id), |name| name.text()))
}

/// Ends the waits of one thread, as `Thread.Interrupt` does.
#[derive(Clone)]
pub struct WaitBreaker(Arc<ManagedThread>);

impl WaitBreaker {
    pub fn of(thread: &Thread) -> WaitBreaker {
        WaitBreaker(current(thread).clone())
    }

    /// Sets or withdraws the interrupt, and tells whether one was pending.
    pub fn set(&self, is_interrupted: bool) -> bool {
        let was_pending = self.0.is_interrupted.swap(is_interrupted, SeqCst);
        self.0.wake();
        was_pending
    }
}
