//! The host's half of budgets: the limit, the thread that sounds the runtime's alarm, and the error.
//!
//! That thread sounds it at every tick while a call is under way. So a call tells it no deadline and takes no lock, and
//! wakes it only after a long pause.

use crate::value::{Attempt, Crossing};
use crate::{Closure, Error, ErrorKind, Instance, Object, Pass, Result};
use ilrun_vm::{Runtime, Thread};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock, Weak};
use std::thread::JoinHandle;
use std::time::Duration;

const NO_LIMIT: u64 = u64::MAX;
const TICK: Duration = Duration::from_millis(1);
const IDLE_TICKS: u32 = 100;

pub struct Budgets {
    nanoseconds: AtomicU64,
    activity: Arc<Activity>,
    ticker: OnceLock<JoinHandle<()>>,
    /// Where each overdue thread was when its time ran out.
    stacks: Mutex<FxHashMap<usize, String>>,
    has_overrun: AtomicBool,
}

#[derive(Default)]
struct Activity {
    calls: AtomicUsize,
    is_asleep: AtomicBool,
}

impl Default for Budgets {
    fn default() -> Budgets {
        let (activity, ticker, stacks, has_overrun) = Default::default();
        Budgets { nanoseconds: NO_LIMIT.into(), activity, ticker, stacks, has_overrun }
    }
}

impl Instance {
    /// Changes the [budget](crate::Options::budget) of each call from now on, or lifts it. The instance must have been
    /// made with one.
    pub fn set_budget(&self, limit: Option<Duration>) -> Result<()> {
        let budgets = &self.host().budgets;
        if budgets.ticker.get().is_none() {
            return Err(Error::new(ErrorKind::Mismatch, "the instance has no budgets: make it with Options::budget"));
        }
        let nanoseconds = limit.and_then(|limit| limit.as_nanos().try_into().ok());
        budgets.nanoseconds.store(nanoseconds.unwrap_or(NO_LIMIT), Relaxed);
        Ok(())
    }

    pub(crate) fn start_budgets(&self, limit: Duration) -> Result<()> {
        let (activity, runtime) = (self.host().budgets.activity.clone(), self.runtime.weak());
        let ticker = std::thread::Builder::new().name("ilrun budget".to_owned()).spawn(move || activity.tick(&runtime));
        let refuse = |cause| Error::new(ErrorKind::System, format!("cannot start a thread to keep time: {cause}"));
        _ = self.host().budgets.ticker.set(ticker.map_err(refuse)?);
        self.runtime.enable_budgets();
        self.set_budget(Some(limit))
    }
}

impl Budgets {
    /// Starts to charge a call, if there is a limit. Tells whether it is the thread's outermost.
    #[inline]
    pub fn begin(&self, thread: &Thread) -> Option<bool> {
        match self.nanoseconds.load(Relaxed) {
            NO_LIMIT => None,
            limit => self.begin_within(thread, Duration::from_nanos(limit)),
        }
    }

    fn begin_within(&self, thread: &Thread, limit: Duration) -> Option<bool> {
        if thread.runtime().debugger.get().is_some_and(|debugger| debugger.is_attached()) {
            return None;
        }
        self.activity.calls.fetch_add(1, SeqCst);
        if self.activity.is_asleep.load(SeqCst) {
            self.wake();
        }
        Some(thread.begin_budget(limit))
    }

    /// Gives the call's error if it has run past its budget, whatever it did afterwards.
    pub fn end(&self, thread: &Thread, is_outermost: bool) -> Option<Error> {
        self.activity.calls.fetch_sub(1, Relaxed);
        let stack = thread.is_overdue().then(|| {
            let mut stacks = self.stacks.lock();
            if is_outermost { stacks.remove(&thread.id()) } else { stacks.get(&thread.id()).cloned() }
        });
        if is_outermost {
            thread.end_budget();
        }
        stack.map(|stack| {
            Error::new(ErrorKind::Budget, format!("the call ran past its budget\n{}", stack.unwrap_or_default()))
        })
    }

    pub fn note_overrun(&self, cx: Crossing) -> Attempt<()> {
        self.stacks.lock().insert(cx.thread.id(), cx.instance.host().sources.stack_of(cx.thread));
        if self.has_overrun.swap(true, Relaxed) { Ok(()) } else { spare_from_async_void(cx) }
    }

    /// Makes the thread look again, as it must once the runtime has stopped.
    pub fn wake(&self) {
        self.ticker.get().inspect(|ticker| ticker.thread().unpark());
    }
}

/// An `async void` method throws its exception again on the thread pool, where that would stop the instance.
fn spare_from_async_void(cx: Crossing) -> Attempt<()> {
    let class = cx.thread.runtime().corelib_type("System.Runtime.ExceptionServices", "ExceptionHandling")?;
    let install = class.find_method("SetUnhandledExceptionHandler", 1)?;
    let is_overrun =
        |thrown: Object| thrown.class().map(|class| class.name() == "System.Threading.ThreadAbortException");
    let (closure, mut handler) = (Closure::new(is_overrun), None::<ilrun_vm::Object>);
    // SAFETY: the parameter is a `Func<Exception, bool>`, and a local keeps that alive.
    unsafe {
        Pass::<Closure<fn(Object) -> bool>>::give(
            &closure,
            cx,
            install.signature()?.parameters[0],
            (&raw mut handler).cast(),
        )
    }?;
    // It throws if the script has a handler of its own, which then decides.
    Ok(cx.thread.catching(|| cx.thread.call(install, &[handler.into()])).map(drop)?)
}

impl Activity {
    fn tick(&self, runtime: &Weak<Runtime>) {
        let mut idle = 0;
        while let Some(runtime) = runtime.upgrade().filter(|runtime| runtime.stopped().is_none()) {
            idle = if self.calls.load(Relaxed) > 0 { 0 } else { idle + 1 };
            if idle == 0 {
                runtime.sound_alarm();
            }
            drop(runtime);
            if idle < IDLE_TICKS {
                std::thread::park_timeout(TICK);
                continue;
            }
            self.is_asleep.store(true, SeqCst);
            if self.calls.load(SeqCst) == 0 {
                std::thread::park();
            }
            self.is_asleep.store(false, SeqCst);
            idle = 0;
        }
    }
}
