//! Unstable: for ilrun's own macro, C API and command line. It may change in any version.
//!
//! This is all that those can reach beyond the public API.

use crate::{Assembly, Error, ErrorKind, Instance, Options, Result};
use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;

pub use crate::cache::{folder as cache_folder, parse_size};
pub use crate::host::HostValue;
pub use crate::value::{Dynamic, Layout, Variadic};
pub use ilrun_corelib::process::{Launcher, exit, pose_as, raise_open_file_limit};
pub use ilrun_gc::is_confined;

pub fn error(kind: ErrorKind, message: impl std::fmt::Display) -> Error {
    Error::new(kind, message)
}

/// Says that the process runs this one program, and will end through [`exit`]. The instance may then load ICU ahead of
/// the program, take many addresses for its heap, and leave its resources to the system.
pub fn own_process(options: Options) -> Options {
    Options { owns_process: true, ..options }
}

/// Keeps the cache for this program in place of the host, and starts from the archive that came with it.
pub fn for_program(options: Options, program: PathBuf, bundled: Option<PathBuf>) -> Options {
    Options { program: Some((program, bundled)), ..options }
}

/// Does for the cache what dropping the instance would.
pub fn save_cache(instance: &Instance) {
    ilrun_tiering::Tiers::of(&instance.runtime).save();
}

/// Has `report` hear, as the program exits, of the contexts that have not unloaded.
pub fn reporting_retentions(options: Options, report: fn(&[crate::Retention])) -> Options {
    Options { report_retentions: Some(report), ..options }
}

pub fn with_launcher(options: Options, launcher: Arc<dyn Launcher>) -> Options {
    Options { launcher: Some(launcher), ..options }
}

/// As [`Assembly::run_main`], but on the calling thread, which may never come back from the program. So another thread
/// gives the outcome to `end`, which must end the process. This returns only if `Main` cannot be started.
pub fn run_main_here(
    assembly: &Assembly,
    args: &[String],
    end: impl FnOnce(Result<i32>) -> Infallible + Send,
) -> Result<Infallible> {
    assembly.run_main_here(args, end)
}

/// Opens the diagnostics port of a process that runs this one program. In a confined process its thread would be taken
/// from the program, so there it must be asked for.
pub fn open_port(instance: &Instance) {
    if ilrun_corelib::is_port_enabled().unwrap_or(!is_confined()) {
        instance.host().port.open_for_process(&instance.runtime);
    }
}

/// Removes the sockets of an instance that is never dropped.
pub fn close_sockets(instance: &Instance) {
    instance.close_sockets();
}

pub fn tiering_settings(options: &mut Options) -> &mut ilrun_tiering::Settings {
    &mut options.tiering
}

/// The runtime's own view of an assembly, for the tools. It stays valid, since this instance is never dropped.
pub fn inner_assembly(instance: &'static Instance, assembly: &Assembly) -> Result<ilrun_vm::Assembly> {
    assembly.owner.check(instance).map(|()| assembly.inner)
}

/// # Safety
/// No assembly, type or method of the runtime may be used once the instance has been dropped.
pub unsafe fn runtime(instance: &Instance) -> &ilrun_vm::Runtime {
    &instance.runtime
}
