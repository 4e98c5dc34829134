//! What only the owner of a process may do to it: raise its limits, give it another name, and end it.
//!
//! The command line calls these. An embedded runtime never does, so a host's process stays as the host set it up.

use crate::interop::icu;
use std::ffi::{CString, OsString};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// What a program is told of how it was started, and how the programs that it starts are run.
pub trait Launcher: std::fmt::Debug + Send + Sync {
    /// `Environment.ProcessPath`, if that is not the executable which is really running.
    fn process_path(&self) -> Option<&Path>;

    /// The folder into which a single-file program was unpacked. The assemblies there have no `Location`.
    fn unpacked_folder(&self) -> Option<&Path>;

    /// The command, from its executable on, to run in place of `program` with these arguments.
    fn substitute(&self, program: &Path, arguments: &[OsString]) -> Option<Vec<OsString>>;
}

/// Raises the soft limit on open files to the hard one, as dotnet does. If that fails, the limit stays.
pub fn raise_open_file_limit() {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the calls only fill in the structure and read it.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) == 0 && limit.rlim_cur < limit.rlim_max {
            libc::setrlimit(libc::RLIMIT_NOFILE, &libc::rlimit { rlim_cur: limit.rlim_max, ..limit });
        }
    }
}

/// Makes `Process.ProcessName` and `MainModule` those of an executable. Call it on the process's first thread.
///
/// The class library finds the main module among the files that are mapped as code, so the file is mapped, and never run.
pub fn pose_as(executable: &Path) {
    if let Ok(name) = CString::new(executable.file_name().unwrap_or_default().as_bytes()) {
        // SAFETY: the name ends with a NUL, and the kernel cuts it short if need be.
        unsafe { libc::prctl(libc::PR_SET_NAME, name.as_ptr()) };
    }
    // SAFETY: nothing reads the map, so it does not matter if the file changes.
    std::mem::forget(File::open(executable).and_then(|file| unsafe { memmap2::MmapOptions::new().map_exec(&file) }));
}

/// Ends the process, without waiting for ICU to be preloaded.
pub fn exit(status: i32) -> ! {
    if !icu::try_end_preload() {
        // SAFETY: it has no requirements. No program has opened a library, so none has left a handler to run.
        unsafe { libc::_exit(status) }
    }
    std::process::exit(status)
}
