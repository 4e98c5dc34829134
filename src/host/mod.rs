//! What the host puts into an instance: its functions, values, console and limits.

mod deadline;

use crate::Options;
use ilrun_gc::Collection;
use ilrun_vm::{Embedder, Implementation, Method, Report, Thread};
use std::sync::OnceLock;

/// The host's side of one instance. The runtime owns it.
pub(crate) struct Host {
    pub deadlines: deadline::Deadlines,
    /// The first fault.
    pub fault: OnceLock<Report>,
    prints_faults: bool,
}

impl Host {
    pub fn new(options: &Options) -> Host {
        Host { deadlines: Default::default(), fault: OnceLock::new(), prints_faults: options.print_faults }
    }
}

impl Embedder for Host {
    fn bind(&self, _: Method) -> ilrun_vm::Result<Option<Implementation>> {
        Ok(None)
    }

    fn after_collection(&self, _: &Thread, _: Collection) {}

    fn report(&self, report: Report) {
        if self.prints_faults {
            report.print();
        }
        self.fault.get_or_init(|| report);
    }

    fn after_stop(&self) {}
}
