//! What the host puts into an instance: its functions, values, console and limits.

mod api;
mod closure;
mod console;
mod continuations;
mod deadline;
pub(crate) mod debugging;
mod declarations;
mod events;
mod user_values;
mod values;
mod waiters;

pub use api::Api;
pub use closure::{Closure, HostFunction};
pub(crate) use console::Stream;
pub use events::Event;
pub use user_values::UserValue;
pub use values::HostValue;
pub(crate) use values::{Shared, can_hold_value};
pub(crate) use waiters::{Waiter, block_on};

use crate::Options;
use crate::instance::Owner;
use ilrun_corelib::reclaim;
use ilrun_gc::{Collection, Generation, Tracer};
use ilrun_metadata::flags::method_impls::INTERNAL_CALL;
use ilrun_vm::{Embedder, Implementation, Method, Report, Runtime, Thread};
use std::sync::{Arc, OnceLock};

/// The host's side of one instance. The runtime owns it.
pub(crate) struct Host {
    pub deadlines: deadline::Deadlines,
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
}

impl Host {
    pub fn new(options: &Options) -> Host {
        Host {
            deadlines: Default::default(),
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
        }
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
            None if !self.api.is_empty() => self.api.bind(method, owner.clone()).map(Some),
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

    fn after_stop(&self) {
        self.waiters.wake_all();
    }

    fn before_drop(&self, runtime: &Runtime) {
        reclaim::take_back(runtime);
    }
}
