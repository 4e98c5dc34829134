//! Stands in for `LowLevelMonitor`, on which the thread pool's locks wait.
//!
//! The real one is a mutex and a condition of the C library's. A thread that unwinds at a stop releases no lock, so
//! those who waited there would wait for ever.

use super::Call;
use crate::threading::Condition;
use ilrun_vm::{Fault, Result, Thread};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};

/// By their addresses.
#[derive(Default)]
pub struct Monitors(Mutex<FxHashMap<usize, Arc<Monitor>>>);

#[derive(Default)]
struct Monitor {
    is_held: AtomicBool,
    signals: AtomicU64,
    changed: Condition,
}

impl Monitor {
    fn of(call: &Call) -> Result<Arc<Monitor>> {
        Ok(call.state().monitors.0.lock().get(&call.word(0)).cloned().ok_or(Fault::NullReference)?)
    }

    fn acquire(&self, thread: &Thread) -> Result<()> {
        while self.is_held.swap(true, SeqCst) {
            self.changed.wait(thread, || !self.is_held.load(SeqCst))?;
        }
        Ok(())
    }

    fn release(&self) {
        self.is_held.store(false, SeqCst);
        self.changed.notify();
    }
}

pub fn create(call: &Call) -> Result<()> {
    let monitor = Arc::<Monitor>::default();
    let address = Arc::as_ptr(&monitor).addr();
    call.state().monitors.0.lock().insert(address, monitor);
    call.set_result(address);
    Ok(())
}

pub fn destroy(call: &Call) -> Result<()> {
    call.state().monitors.0.lock().remove(&call.word(0));
    Ok(())
}

pub fn acquire(call: &Call) -> Result<()> {
    Monitor::of(call)?.acquire(call.thread)
}

pub fn release(call: &Call) -> Result<()> {
    Monitor::of(call).map(|monitor| monitor.release())
}

/// Like a condition of C's, this may return without a signal of its own.
pub fn wait(call: &Call) -> Result<()> {
    let monitor = Monitor::of(call)?;
    let seen = monitor.signals.load(SeqCst);
    monitor.release();
    monitor.changed.wait(call.thread, || monitor.signals.load(SeqCst) != seen)?;
    monitor.acquire(call.thread)
}

pub fn signal_and_release(call: &Call) -> Result<()> {
    let monitor = Monitor::of(call)?;
    monitor.signals.fetch_add(1, SeqCst);
    monitor.release();
    Ok(())
}
