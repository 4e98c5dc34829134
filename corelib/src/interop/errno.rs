//! Gives managed code and C one `errno`.
//!
//! The runtime's own work between two calls, such as waiting for a lock or loading an assembly, would overwrite the C
//! library's. So the value rests in [`Local`] while managed code runs, and is handed over at every crossing, in either
//! direction. A function that returns the address of `errno` gives the program the address of that resting place.

use crate::local::Local;
use std::cell::Cell;

/// The C library's, for the calling thread.
#[inline]
pub fn of_c<'a>() -> &'a Cell<i32> {
    // SAFETY: the address is valid while the thread lives, and a `Cell` is not shared with another.
    unsafe { &*libc::__errno_location().cast() }
}

/// Runs C code, and gives the `errno` that it leaves.
#[inline]
pub fn lend(local: &Local, errno: &Cell<i32>, call: impl FnOnce()) -> i32 {
    let lent = local.errno.get();
    errno.set(lent);
    call();
    // Otherwise C may have stored to the resting place, if the program has passed its address on.
    if errno.get() != lent {
        local.errno.set(errno.get());
    }
    errno.get()
}

/// Corrects a pointer that C has returned.
#[inline]
pub fn redirect(local: &Local, errno: &Cell<i32>, result: &mut u64) {
    if *result == errno.as_ptr() as u64 {
        *result = local.errno.as_ptr() as u64;
    }
}
