//! Lets an editor debug an instance's scripts, and .NET's diagnostic tools look at them.

use crate::{Error, ErrorKind, Instance, Options, Result};
use ilrun_corelib::is_port_enabled;
use ilrun_debugger::Debugger;
use ilrun_vm::Debugger as _;
use std::sync::Arc;
use std::time::Duration;

/// Makes the debugger that the options ask for, and has them keep interpreted what it follows.
pub(crate) fn prepare(options: &mut Options) -> Result<Option<Arc<Debugger>>> {
    let Some(socket) = &options.debug_socket else { return Ok(None) };
    let refuse =
        |cause| Error::new(ErrorKind::System, format!("{}: cannot listen for a debugger: {cause}", socket.display()));
    let debugger = Debugger::new(socket).map_err(refuse)?;
    let (kept, follower) = (&mut options.tiering.compiler.kept_interpreted, debugger.clone());
    let others = kept.take();
    let is_kept = move |method| follower.follows(method) || others.as_ref().is_some_and(|filter| filter.0(method));
    *kept = Some(ilrun_tiering::MethodFilter(Arc::new(is_kept)));
    Ok(Some(debugger))
}

impl Instance {
    pub(crate) fn start_debugger(&self, debugger: Arc<Debugger>) -> Result<()> {
        let started =
            self.host().debugger.get_or_init(|| debugger).start(&self.runtime, self.host().deadlines.pauser());
        started.map_err(|cause| Error::new(ErrorKind::System, format!("cannot start the debugger's thread: {cause}")))
    }

    /// Waits until an editor has attached to the [socket](Options::debug_socket) and set its breakpoints, and tells
    /// whether that came within the limit. Without a socket it gives false at once.
    pub fn wait_for_debugger(&self, limit: Option<Duration>) -> bool {
        self.host().debugger.get().is_some_and(|debugger| debugger.wait_for_editor(&self.runtime, limit))
    }

    pub(crate) fn open_port(&self) -> Result<()> {
        let refuse =
            |cause| Error::new(ErrorKind::System, format!("cannot open the process's diagnostics port: {cause}"));
        if is_port_enabled() == Some(false) { Ok(()) } else { self.host().port.open(&self.runtime).map_err(refuse) }
    }

    pub(crate) fn close_sockets(&self) {
        self.host().port.close();
        self.host().debugger.get().inspect(|debugger| debugger.close());
    }
}
