//! Tells a host why a script's plug-ins do not unload.

use crate::{Instance, Result, Retention};

impl Instance {
    /// For each collectible `AssemblyLoadContext` that has been told to unload and is still there, what holds it.
    ///
    /// It first collects and waits for finalizers a few times, so those that can go have gone. Then it stops every thread
    /// while it searches the whole heap.
    pub fn explain_unloading(&self) -> Result<Vec<Retention>> {
        self.enter(ilrun_corelib::explain_unloading)
    }
}
