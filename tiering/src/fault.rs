//! What becomes of a fault in ilrun's own background work: an error of the compiler, or a panic.
//!
//! The interpreter can run whatever the compiler cannot, so a user loses only speed, and is not disturbed. For the same
//! reason a test would pass with a broken compiler. So in a build with debug assertions, as every test's is, a fault
//! ends the process, whichever thread meets it and whether ilrun is the program or is embedded in it.

use ilrun_jit::{Error, ErrorKind};
use std::fmt::Display;
use std::io::Write;
use std::panic::{self, AssertUnwindSafe};

pub(crate) const COMPILER_THREAD: &str = "ilrun compiler";
pub(crate) const PRELOADER_THREAD: &str = "ilrun preloader";

/// `EX_SOFTWARE`. An abort would look too much like a program's own unhandled exception.
const INTERNAL_ERROR: i32 = 70;

/// Ends the process if debug assertions are on, and otherwise does nothing.
pub(crate) fn check(task: impl Display, cause: impl Display) {
    if cfg!(debug_assertions) {
        // `eprintln!` would go to the test harness's buffer, which ends with the process.
        let _ = std::io::stderr().write_all(format!("ilrun: internal error while {task}: {cause}\n").as_bytes());
        // SAFETY: it has no requirements. Unlike `exit`, it frees nothing that the other threads are using.
        unsafe { libc::_exit(INTERNAL_ERROR) }
    }
}

/// The compiler is right to give up only at a limit. A method is prepared before it is requested, so even a failure to load
/// it is a fault.
pub(crate) fn check_unless_limit(task: &str, cause: &Error) {
    if cause.kind() != ErrorKind::Limit {
        check(task, cause);
    }
}

/// Runs `work`, and turns its panic into a message.
pub(crate) fn catch<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    panic::catch_unwind(AssertUnwindSafe(work)).map_err(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref().copied());
        format!("a panic: {}", text.unwrap_or("it has no message"))
    })
}

/// Keeps Rust from printing the panics that background work recovers from. The panic hook belongs to the process, so
/// this is for a program to call, and not for a library.
pub fn silence_background_panics() {
    if !cfg!(debug_assertions) {
        let print = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !matches!(std::thread::current().name(), Some(COMPILER_THREAD | PRELOADER_THREAD)) {
                print(panic);
            }
        }));
    }
}
