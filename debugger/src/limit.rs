//! Keeps the managed code that the debugger calls within its time.
//!
//! A late call is unwound at its thread's next poll. The [`Watchdog`] asks for that poll, and ends the waits that would put
//! it off. The first attempt runs `finally` blocks, so that locks are given back. If one of those is late too, none runs.

use crate::{Outcome, fail};
use ilrun_corelib::WaitBreaker;
use ilrun_vm::{Runtime, Thread};
use parking_lot::Mutex;
use std::cell::Cell;
use std::time::{Duration, Instant};

/// What the `finally` blocks of a late call get.
pub const GRACE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
struct Call {
    deadline: Instant,
    is_late: bool,
}

thread_local! {
    static CALL: Cell<Option<Call>> = const { Cell::new(None) };
}

/// Whether what the calling thread runs is for the debugger, and so meets no breakpoint.
pub fn is_calling() -> bool {
    CALL.get().is_some()
}

pub fn at_poll(thread: &Thread) -> ilrun_vm::Result<()> {
    let Some(call) = CALL.get().filter(|call| call.deadline <= Instant::now()) else { return Ok(()) };
    CALL.set(Some(Call { deadline: Instant::now() + GRACE, is_late: true }));
    Err(thread.abandon(!call.is_late))
}

#[derive(Default)]
pub struct Watchdog {
    /// The thread and the deadline of each call in progress.
    calls: Mutex<Vec<(u32, Instant, WaitBreaker)>>,
}

impl Watchdog {
    /// Must be called now and then. Tells whether any call is in progress.
    pub fn look(&self, runtime: &Runtime) -> bool {
        let calls = self.calls.lock();
        for (_, _, waits) in calls.iter().filter(|(_, deadline, _)| *deadline <= Instant::now()) {
            runtime.request_errands();
            waits.set(true);
        }
        !calls.is_empty()
    }

    /// Runs what may run managed code. An exception becomes a failure.
    pub fn guard<T>(
        &self,
        thread: &Thread,
        deadline: Instant,
        action: impl FnOnce() -> ilrun_vm::Result<T>,
    ) -> Outcome<T> {
        if deadline <= Instant::now() {
            fail!("the evaluation timed out");
        }
        let (id, waits) = (thread.kernel_id, WaitBreaker::of(thread));
        let was_interrupted = waits.set(false);
        self.calls.lock().push((id, deadline, waits.clone()));
        CALL.set(Some(Call { deadline, is_late: false }));
        let outcome = thread.catching(action).and_then(|outcome| match outcome {
            Ok(value) => Ok(Ok(value)),
            Err(exception) => thread.exception_text(exception).map(Err),
        });
        CALL.set(None);
        self.calls.lock().retain(|call| call.0 != id);
        waits.set(was_interrupted);
        match outcome {
            Ok(Ok(value)) => Ok(value),
            _ if deadline <= Instant::now() => fail!("the evaluation timed out"),
            Ok(Err(thrown)) => fail!("{}: {}", thrown.class, thrown.message),
            Err(_) if thread.runtime().stopped().is_some() => fail!("the program has ended"),
            Err(_) => fail!("the evaluation overflowed the stack"),
        }
    }
}
