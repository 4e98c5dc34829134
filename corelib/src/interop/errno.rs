//! Gives managed code and C one `errno`.
//!
//! The runtime's own work between two calls, such as waiting for a lock or loading an assembly, would overwrite the C
//! library's. So the value rests in [`Local`] while managed code runs, and is handed over at every crossing, in either
//! direction. A function that returns the address of `errno` gives the program the address of that resting place.

use crate::local::Local;
use std::cell::Cell;

/// Where the C library has the `errno` of the thread that made this.
pub struct CErrno(*const Cell<i32>);

impl Default for CErrno {
    fn default() -> CErrno {
        CErrno(of_c())
    }
}

/// The C library's, for the calling thread.
#[inline]
pub fn of_c<'a>() -> &'a Cell<i32> {
    // SAFETY: the address is valid while the thread lives, and a `Cell` is not shared with another.
    unsafe { &*libc::__errno_location().cast() }
}

/// Runs C code that gives a word, with the program's `errno`. Also gives the `errno` that it leaves.
#[inline(always)]
pub fn lend(local: &Local, call: impl FnOnce() -> u64) -> (u64, i32) {
    // SAFETY: only its own thread makes or uses a `Local`.
    let (errno, lent) = (unsafe { &*local.c_errno.0 }, local.errno.get());
    errno.set(lent);
    let result = call();
    // Otherwise C may have stored to the resting place, if the program has passed its address on.
    if errno.get() != lent {
        local.errno.set(errno.get());
    }
    (result, errno.get())
}

/// Corrects a pointer that C has returned.
#[inline(always)]
pub fn redirect(local: &Local, result: u64) -> u64 {
    if result == local.c_errno.0 as u64 { local.errno.as_ptr() as u64 } else { result }
}
