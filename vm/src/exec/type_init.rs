//! Runs static constructors, once each, safely across threads (ECMA-335 II.10.5.3).
//!
//! The first thread to need a type runs its constructor, and others wait for that. Constructors may need each other, so before
//! it waits a thread follows the chain of who is waiting for whom. If that leads back to itself, it goes on and sees the type
//! half initialised, as the standard prescribes in place of a deadlock. A failure is final, and is thrown at every later use.

use crate::{Object, Result, Rooted, Stop, Thread, Ty};
use parking_lot::{Condvar, Mutex};
use rustc_hash::FxHashMap;
use std::sync::atomic::Ordering::Release;

#[derive(Default)]
pub(crate) struct Initializers {
    state: Mutex<State>,
    finished: Condvar,
}

#[derive(Default)]
struct State {
    /// The thread that is running each type's constructor.
    running: FxHashMap<Ty, usize>,
    /// The type that each thread is waiting for.
    waiting: FxHashMap<usize, Ty>,
    /// Each failure's `TypeInitializationException`.
    failed: FxHashMap<Ty, Rooted>,
}

enum Turn {
    /// The constructor has run, or waiting for it would never end.
    Proceed,
    Run,
    Fail(Rooted),
    Stop(Stop),
}

impl Initializers {
    /// Ends every wait, once the runtime has stopped.
    pub fn wake_all(&self) {
        drop(self.state.lock());
        self.finished.notify_all();
    }

    pub fn forget(&self, is_freed: &dyn Fn(crate::Lifetime) -> bool) {
        self.state.lock().failed.retain(|ty, _| !is_freed(ty.lifetime));
    }

    fn wait_for_turn(&self, ty: Ty, thread: usize) -> Turn {
        let mut state = self.state.lock();
        while state.running.contains_key(&ty) {
            let blocker =
                |owner: &usize| state.waiting.get(owner).and_then(|awaited| state.running.get(awaited)).copied();
            if std::iter::successors(Some(state.running[&ty]), blocker).any(|owner| owner == thread) {
                return Turn::Proceed;
            }
            if let Some(reason) = ty.runtime().stopped() {
                return Turn::Stop(reason);
            }
            state.waiting.insert(thread, ty);
            self.finished.wait(&mut state);
            state.waiting.remove(&thread);
        }
        if let Some(&failure) = state.failed.get(&ty) {
            return Turn::Fail(failure);
        }
        if !ty.needs_initialization() {
            return Turn::Proceed;
        }
        state.running.insert(ty, thread);
        Turn::Run
    }
}

impl Thread {
    /// Runs a type's static constructor, unless that has been done or this thread is doing it. Module initialisers
    /// come first.
    #[inline]
    pub fn initialize(&self, ty: Ty) -> Result<()> {
        self.initialize_modules(ty)?;
        if ty.needs_initialization() { self.run_initializer(ty) } else { Ok(()) }
    }

    /// Runs the initialisers of the modules that a type is made from.
    #[inline]
    pub fn initialize_modules(&self, ty: Ty) -> Result<()> {
        for assembly in ty.initializing_assemblies() {
            let module = assembly.module_type()?;
            if module.needs_initialization() {
                self.run_initializer(module)?;
            }
        }
        Ok(())
    }

    #[cold]
    fn run_initializer(&self, ty: Ty) -> Result<()> {
        let (initializers, id) = (&self.runtime().initializers, self.id());
        match self.blocking(|| initializers.wait_for_turn(ty, id)) {
            Turn::Proceed => return Ok(()),
            Turn::Fail(failure) => return Err(self.throw(failure.on(self))),
            Turn::Stop(reason) => return Err(self.stop(reason)),
            Turn::Run => {}
        }
        let run = || ty.static_constructor()?.map_or(Ok(0), |constructor| self.call(constructor, &[]));
        let run =
            || if self.is_charged() && ty.assembly.is_in_framework_folder() { self.uncharged(run) } else { run() };
        let outcome =
            self.catching(run).and_then(|result| result.err().map(|cause| self.wrap_failure(ty, cause)).transpose());

        let mut state = initializers.state.lock();
        state.running.remove(&ty);
        match outcome {
            Ok(None) => {
                ty.initialized.store(1, Release);
                self.runtime().history.initializations.fetch_add(1, Release);
            }
            // One that a budget has cut short is run again.
            Ok(Some(failure)) if !self.is_overdue() || ty.assembly.is_in_framework_folder() => {
                _ = state.failed.insert(ty, failure)
            }
            _ => {}
        }
        drop(state);
        initializers.finished.notify_all();
        outcome?.map_or(Ok(()), |failure| Err(self.throw(failure.on(self))))
    }

    fn wrap_failure(&self, ty: Ty, cause: Object) -> Result<Rooted> {
        let (runtime, core) = (self.runtime(), self.runtime().core());
        let class = runtime.corelib_type("System", "TypeInitializationException")?;
        let name = self.new_string(&ty.short_name())?;
        let failure = self.new_object(class)?;
        let constructor = class.find_overload(".ctor", &[core.string, core.exception])?;
        self.call(constructor, &[failure.into(), name.into(), cause.into()])?;
        Ok(ty.lifetime.retain(failure))
    }
}
