//! What the host puts into an instance: its functions, values, console and limits.

mod api;
mod budget;
mod closure;
mod console;
mod continuations;
mod deadline;
pub(crate) mod debugging;
mod declarations;
mod events;
mod futures;
mod user_values;
mod values;
mod waiters;

pub use api::Api;
pub use closure::{Closure, HostFunction};
pub(crate) use console::Stream;
pub use events::Event;
pub use futures::Async;
pub use user_values::UserValue;
pub use values::HostValue;
pub(crate) use values::{Shared, can_hold_value};
pub(crate) use waiters::{Waiter, block_on};

use crate::instance::Owner;
use crate::script::Scripts;
use crate::trace::Sources;
use crate::value::Crossing;
use crate::{Engine, Options};
use ilrun_corelib::reclaim;
use ilrun_gc::{Collection, Generation, Tracer};
use ilrun_metadata::flags::method_impls::INTERNAL_CALL;
use ilrun_vm::{Embedder, Implementation, Method, Report, Runtime, Thread};
use parking_lot::Mutex;
use std::sync::{Arc, OnceLock};
use std::thread::ThreadId;

/// The host's side of one instance. The runtime owns it.
pub(crate) struct Host {
    pub engine: Engine,
    pub scripts: Scripts,
    pub sources: Sources,
    pub budgets: budget::Budgets,
    pub deadlines: deadline::Deadlines,
    /// Where each thread was when a limit ended it.
    last_stacks: Mutex<Vec<(ThreadId, String)>>,
    futures: futures::Futures,
    pub debugger: OnceLock<Arc<ilrun_debugger::Debugger>>,
    pub port: Arc<ilrun_corelib::Port>,
    /// The first fault.
    pub fault: OnceLock<Report>,
    pub values: values::Values,
    pub waiters: waiters::Waiters,
    /// Set as soon as there is an instance.
    pub owner: OnceLock<Owner>,
    api: Api,
    console: Option<Arc<console::Console>>,
    continuations: continuations::Continuations,
    prints_faults: bool,
    owns_process: bool,
}

impl Host {
    pub fn new(engine: &Engine, options: &Options) -> Host {
        Host {
            engine: engine.clone(),
            scripts: Default::default(),
            sources: Default::default(),
            budgets: Default::default(),
            deadlines: Default::default(),
            last_stacks: Mutex::default(),
            futures: Default::default(),
            debugger: OnceLock::new(),
            port: Arc::default(),
            fault: OnceLock::new(),
            values: Default::default(),
            waiters: Default::default(),
            owner: OnceLock::new(),
            api: options.api.clone(),
            console: console::Console::new(options.console.clone()),
            continuations: Default::default(),
            prints_faults: options.print_faults,
            owns_process: options.owns_process,
        }
    }

    /// The stack that a limit has ended: the calling thread's, or else the first.
    pub fn last_stack(&self) -> String {
        let (stacks, own) = (self.last_stacks.lock(), std::thread::current().id());
        stacks
            .iter()
            .find(|(thread, _)| *thread == own)
            .or(stacks.first())
            .map(|(_, stack)| stack.clone())
            .unwrap_or_default()
    }
}

impl Embedder for Host {
    fn bind(&self, method: Method) -> ilrun_vm::Result<Option<Implementation>> {
        if method.owner.assembly.is_corelib() {
            return Ok(None);
        }
        if method.impl_flags & INTERNAL_CALL == 0 {
            return self.console.as_ref().map_or(Ok(None), |console| console.bind(method));
        }
        let owner = self.owner.wait();
        match self.continuations.bind(method, owner) {
            None if !self.api.is_empty() || !self.owns_process && !method.owner.assembly.is_framework => {
                self.api.bind(method, owner.clone()).map(Some)
            }
            found => Ok(found),
        }
    }

    fn trace(&self, tracer: &mut Tracer, generation: Generation) {
        self.values.trace(tracer, generation);
    }

    fn after_collection(&self, thread: &Thread, collection: Collection) {
        self.values.sweep(thread, collection.generation);
    }

    fn report(&self, report: Report) {
        if self.prints_faults {
            reclaim::without_sigpipe(|| report.print());
        }
        self.fault.get_or_init(|| report);
    }

    fn after_overrun(&self, thread: &Thread) -> ilrun_vm::Result<()> {
        self.owner.wait().within(thread.runtime(), |instance| {
            let cx = Crossing { instance, thread };
            self.budgets.note_overrun(cx).map_err(|failure| closure::throw(cx, failure))
        })
    }

    fn before_termination(&self, thread: &Thread) {
        let own = std::thread::current().id();
        if !self.owns_process && self.last_stacks.lock().iter().all(|(other, _)| *other != own) {
            let stack = Some(self.sources.stack_of(thread)).filter(|stack| !stack.is_empty());
            self.last_stacks.lock().extend(stack.map(|stack| (own, stack)));
        }
    }

    fn after_stop(&self) {
        self.budgets.wake();
        self.futures.close();
        self.waiters.wake_all();
    }

    fn before_drop(&self, runtime: &Runtime) {
        reclaim::take_back(runtime);
    }
}
