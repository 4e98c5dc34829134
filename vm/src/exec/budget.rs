//! Ends a call that has had its time, and lets the runtime go on.
//!
//! Where a runtime [has budgets](Runtime::enable_budgets), the front end makes each loop and each calling method of a
//! *script*, which is all but the class library, test an *alarm*. The embedder sounds that often, and a thread that hears it
//! looks at its own clock. Past its budget it throws an ordinary exception. So that comes only from a script's code or from a
//! wait, where the class library is ready for one, and `finally` blocks run.
//!
//! From then on the thread is *overdue*, and no `catch` of a script's catches anything. Its `finally` blocks get some more
//! time, once. After that every test throws.

use crate::{Error, Frame, HandlerKind, Method, Result, Runtime, Thread, TypeData};
use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// The least that `finally` blocks get.
const LEAST_GRACE: Duration = Duration::from_millis(2);
/// A wait that begins late still gets this long.
const LEAST_WAIT: Duration = Duration::from_millis(1);

#[derive(Default)]
pub(super) struct Budget {
    /// None outside a call that has one, and while the clock stands still.
    end: Cell<Option<Instant>>,
    grace: Cell<Duration>,
    is_in_call: Cell<bool>,
    is_overdue: Cell<bool>,
}

impl TypeData {
    /// Code finds the alarm in `System.Object`, for which it has a symbol.
    pub const ALARM_OFFSET: u32 = std::mem::offset_of!(TypeData, alarm) as u32;
}

impl Runtime {
    /// This must come before any script is loaded.
    pub fn enable_budgets(&self) {
        self.has_budgets.store(true, Relaxed);
    }

    /// Has the threads that run scripts look at their budgets.
    pub fn sound_alarm(&self) {
        self.core().object.alarm.store(true, Relaxed);
    }
}

impl Method {
    #[inline]
    pub fn tests_alarm(self) -> bool {
        self.runtime().has_budgets.load(Relaxed) && self.is_scripts()
    }

    fn is_scripts(self) -> bool {
        let assembly = self.owner.assembly;
        (self.row != 0 || self.is_dynamic()) && !assembly.is_corelib() && !assembly.is_in_framework_folder()
    }

    /// Whether it holds the body of an async method or an iterator.
    pub fn is_state_machine(self) -> bool {
        self.name() == "MoveNext" && self.owner.name().starts_with('<')
    }
}

impl Thread {
    /// Starts the clock of a call, and tells whether it has. A call within another shares that one's budget.
    pub fn begin_budget(&self, limit: Duration) -> bool {
        let is_outermost = !self.budget.is_in_call.replace(true);
        if is_outermost {
            self.budget.grace.set((limit / 4).max(LEAST_GRACE));
            self.budget.end.set(Instant::now().checked_add(limit));
        }
        is_outermost
    }

    pub fn end_budget(&self) {
        self.budget.is_in_call.set(false);
        self.budget.is_overdue.set(false);
        self.budget.end.set(None);
    }

    #[inline]
    pub fn is_charged(&self) -> bool {
        self.budget.end.get().is_some()
    }

    pub fn is_overdue(&self) -> bool {
        self.budget.is_overdue.get()
    }

    /// Runs `action` with the budget's clock standing still, since it is the runtime's work and not the script's.
    #[inline]
    pub fn uncharged<T>(&self, action: impl FnOnce() -> T) -> T {
        let paused = self.budget.end.take().map(|end| (end, Instant::now()));
        let result = action();
        self.budget.end.set(paused.and_then(|(end, since)| end.checked_add(since.elapsed())));
        result
    }

    pub(super) fn hear_alarm(&self) -> Result<()> {
        let is_late = self.budget.end.get().is_some_and(|end| end <= Instant::now());
        self.runtime().core().object.alarm.store(is_late && self.is_overdue(), Relaxed);
        if is_late { Err(self.overrun()) } else { Ok(()) }
    }

    /// When a wait that begins now must end. One for a lock of the class library's own is left alone.
    pub fn end_of_wait(&self) -> Option<Instant> {
        let end = self.budget.end.get()?.max(Instant::now() + LEAST_WAIT);
        let takes_lock = |frame: &Frame| {
            let is_in = |class| frame.method.owner.is_core("System.Threading", class);
            is_in("Lock") || is_in("Monitor") && !frame.method.name().contains("Wait")
        };
        let frames = self.frames();
        let library = frames.split(|frame| frame.method.is_scripts()).next().unwrap_or_default();
        (!library.iter().any(takes_lock) || library.last().is_some_and(takes_lock)).then_some(end)
    }

    /// The exception that ends the call.
    #[cold]
    pub fn overrun(&self) -> Error {
        let budget = &self.budget;
        if !budget.is_overdue.replace(true) {
            budget.end.set(Instant::now().checked_add(budget.grace.get()));
            let embedder = self.runtime().embedder.get();
            if let Some(Err(error)) = embedder.map(|embedder| self.uncharged(|| embedder.after_overrun(self))) {
                return error;
            }
        }
        Error::raise("System.Threading.ThreadAbortException", "The call ran past its budget.")
    }

    /// Whether a `catch` is to let everything pass. The one around an async method's body only fails its task, and stays.
    pub(super) fn skips_handler(&self, frame: &Frame, index: usize) -> bool {
        let is_around_body = || {
            let handlers = frame.method.known_il().map_or(&[][..], |il| &il.handlers);
            frame.method.is_state_machine()
                && index + 1 == handlers.len()
                && matches!(handlers[index].kind, HandlerKind::Catch(_))
        };
        self.is_overdue() && frame.method.is_scripts() && !is_around_body()
    }
}
