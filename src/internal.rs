//! Unstable: for ilrun's own macro, C API and command line. It may change in any version.
//!
//! This is all that those can reach beyond the public API.

use crate::{Assembly, Error, ErrorKind, Instance, Options, Result, Script};
use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use crate::cache::{folder as cache_folder, parse_size};
pub use crate::host::HostValue;
pub use crate::value::{Dynamic, Layout, Spread, Variadic};
pub use ilrun_corelib::process::{Launcher, exit, pose_as, raise_open_file_limit};
pub use ilrun_gc::is_confined;

/// What [`plain_enum!`](crate::plain_enum) needs.
pub mod crossing {
    pub use crate::value::{Attempt, Crossing, Fit, Names, Variants};
    pub use ilrun_vm::Ty;
}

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

/// Starts on the methods that an earlier run has needed. It comes once all observers are there.
pub fn start_replaying(instance: &Instance) {
    ilrun_tiering::Tiers::start_replaying(&instance.runtime);
}

/// Does for the cache what dropping the instance would. A bundle's training run first lets the compiler finish.
pub fn save_cache(instance: &Instance) {
    if crate::cache::is_training() {
        ilrun_tiering::Tiers::of(&instance.runtime).wait_for_compiler();
    }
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

/// As [`Instance::load`], but as a mod.
pub fn load_mod_file(instance: &Instance, path: &Path) -> Result<Assembly> {
    instance.load_file_with(path, |image| instance.load_mod_from(Ok(image)))
}

pub fn reload_file(assembly: &Assembly, path: &Path) -> Result<Vec<String>> {
    assembly.owner.with(|instance| instance.load_file_with(path, |image| assembly.reload_from(Ok(image))))
}

/// Compiles another version of a program of one C# file, with the compiler that stays warm.
pub fn compile_program(program: &Assembly, path: &Path, source: &[u8], dialect: ilrun_sdk::Dialect) -> Result<Script> {
    let mut library = ilrun_sdk::Library::new(program.name(), dialect);
    library.files.push((path.to_string_lossy().into_owned(), String::from_utf8_lossy(source).into_owned()));
    library.options.push("-target:exe".to_owned());
    program.owner.with(|instance| instance.host().engine.compiler().compile_warm(&library, false).map(Script::new))
}

/// The name that [`Assembly::reload`] gives for a program's `Main`.
pub fn entry_name(program: &Assembly) -> String {
    let name = |_: &Instance| {
        let entry = program.inner.image().entry_point().and_then(|token| program.inner.method_def(token.row()).ok());
        // That of an async `Main` is a wrapper.
        Ok(entry.map(|entry| ilrun_debugger::names::method_name(entry).replace("<Main>", "Main")))
    };
    program.owner.with(name).ok().flatten().unwrap_or_default()
}

pub fn has_ended(program: &Assembly) -> bool {
    program.owner.with(|instance| instance.fault().map_or(Ok(()), Err)).is_err()
}
