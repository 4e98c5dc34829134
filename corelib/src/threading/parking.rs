//! Puts a thread to sleep until something is so, a time has passed, it is interrupted or the runtime stops.
//!
//! A waiter first makes itself known to whoever will wake it, and then tests its condition before each sleep. A waker
//! first makes the condition true, and then wakes. A wake that comes before the sleep is kept by the system thread, so
//! none is lost, and one too many only costs another test.
//!
//! A sleeping thread counts as blocked, so collections go ahead without it. That is why a condition must not touch the
//! heap.

use super::pumping::park_or_pump;
use super::registry::{ManagedThread, WAITING, current};
use ilrun_vm::{Error, Result, Thread};
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

/// What, besides success, may end a wait.
#[derive(Clone, Copy)]
pub struct Patience {
    deadline: Option<Instant>,
    pub(super) is_interruptible: bool,
}

impl Patience {
    pub const ENDLESS: Patience = Patience { deadline: None, is_interruptible: false };

    /// That of a wait which the program asked for, with a timeout in milliseconds or -1.
    pub fn of(timeout: i32) -> Patience {
        let deadline = u64::try_from(timeout).ok().map(|timeout| Instant::now() + Duration::from_millis(timeout));
        Patience { deadline, is_interruptible: true }
    }

    pub fn uninterruptible(self) -> Patience {
        Patience { is_interruptible: false, ..self }
    }

    /// The milliseconds that are left, or -1.
    pub fn timeout(self) -> i32 {
        let left = |deadline: Instant| deadline.saturating_duration_since(Instant::now()).as_micros().div_ceil(1000);
        self.deadline.map_or(-1, |deadline| left(deadline) as i32)
    }

    pub fn has_run_out(self) -> bool {
        self.deadline.is_some_and(|deadline| deadline <= Instant::now())
    }
}

/// Throws if an interrupt is pending.
pub fn check_interrupt(thread: &Thread) -> Result<()> {
    if current(thread).is_interrupted.swap(false, SeqCst) { Err(interrupted()) } else { Ok(()) }
}

fn interrupted() -> Error {
    Error::raise("System.Threading.ThreadInterruptedException", "Thread was interrupted from a waiting state.")
}

/// Waits until `is_done`, and tells whether that came in time. Whoever makes it true must then wake this thread.
/// It must touch no managed memory, and the native that waits must hold no reference but its arguments.
pub fn park(thread: &Thread, patience: Patience, is_done: impl Fn() -> bool + Sync) -> Result<bool> {
    let end_of_budget = patience.is_interruptible.then(|| thread.end_of_wait()).flatten();
    let end_of_budget = end_of_budget.filter(|&end| patience.deadline.is_none_or(|deadline| end < deadline));
    match sleep(thread, Patience { deadline: end_of_budget.or(patience.deadline), ..patience }, is_done)? {
        false if end_of_budget.is_some() => Err(thread.overrun()),
        is_in_time => Ok(is_in_time),
    }
}

fn sleep(thread: &Thread, patience: Patience, is_done: impl Fn() -> bool + Sync) -> Result<bool> {
    let (runtime, managed) = (thread.runtime(), current(thread));
    managed.state.fetch_or(WAITING, SeqCst);
    let wait = || {
        loop {
            match patience.deadline {
                _ if is_done() => return Ok(true),
                _ if runtime.stopped().is_some() => return Ok(false),
                _ if patience.is_interruptible && managed.is_interrupted.swap(false, SeqCst) => {
                    return Err(interrupted());
                }
                _ if patience.has_run_out() => return Ok(false),
                Some(deadline) => std::thread::park_timeout(deadline.saturating_duration_since(Instant::now())),
                None => std::thread::park(),
            }
        }
    };
    // SAFETY: waits are made by natives that only pass their arguments on.
    let outcome = unsafe { thread.holding_no_references(|| thread.blocking(wait)) };
    managed.state.fetch_and(!WAITING, SeqCst);
    runtime.stopped().map_or(outcome, |reason| Err(thread.stop(reason)))
}

pub fn wait_for_stop(thread: &Thread) -> Error {
    park(thread, Patience::ENDLESS, || false).expect_err("nothing else ends this wait")
}

/// The threads that wait for one thing to come about.
#[derive(Default)]
pub struct Condition(Mutex<Vec<Arc<ManagedThread>>>);

impl Condition {
    pub fn wait(&self, thread: &Thread, is_done: impl Fn() -> bool + Sync) -> Result<()> {
        self.wait_with(thread, Patience::ENDLESS, is_done).map(drop)
    }

    pub fn wait_with(&self, thread: &Thread, patience: Patience, is_done: impl Fn() -> bool + Sync) -> Result<bool> {
        let managed = current(thread);
        self.0.lock().push(managed.clone());
        let outcome = park_or_pump(thread, patience, is_done);
        // A thread that pumps may be here twice, and its outer wait goes on.
        let mut waiters = self.0.lock();
        waiters.iter().position(|waiter| Arc::ptr_eq(waiter, managed)).map(|index| waiters.remove(index));
        outcome
    }

    /// Makes all who wait look again.
    pub fn notify(&self) {
        self.0.lock().iter().for_each(|waiter| waiter.notify());
    }
}
