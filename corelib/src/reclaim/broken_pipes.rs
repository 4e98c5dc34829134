//! Keeps a write to a closed pipe or socket from killing a host that has left `SIGPIPE` at its default.
//!
//! The signal goes to the thread that writes. So that thread blocks it for the length of the call, and then takes it
//! off its queue. Dispositions are never touched, and the write fails with `EPIPE`, as it does under dotnet.

use super::call::uninterrupted;
use std::mem::MaybeUninit;
use std::ptr::null_mut;

/// The C library's functions that write, for programs that import them.
const WRITERS: &str = "fclose fflush fprintf fputc fputs fwrite printf putchar puts send sendfile sendmmsg sendmsg \
    sendto splice tee vmsplice write writev";

pub fn may_raise(name: &str) -> bool {
    WRITERS.split(' ').any(|writer| writer == name)
}

/// Runs `write`, and discards any `SIGPIPE` that it raises. It must start no process.
pub fn without_sigpipe<T>(write: impl FnOnce() -> T) -> T {
    let was_blocked = mask(libc::SIG_BLOCK);
    // One that is waiting already is the host's.
    let is_hosts = was_blocked && is_pending();
    let result = write();
    if !is_hosts {
        let at_once = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the set and the time are valid, and no information is asked for.
        uninterrupted(|| unsafe { libc::sigtimedwait(&only_sigpipe(), null_mut(), &at_once) });
    }
    if !was_blocked {
        mask(libc::SIG_UNBLOCK);
    }
    result
}

/// Starts a process, which must not inherit a blocked `SIGPIPE`, however the calling thread came by one.
pub fn with_sigpipe<T>(start: impl FnOnce() -> T) -> T {
    let was_blocked = !is_pending() && mask(libc::SIG_UNBLOCK);
    let result = start();
    if was_blocked {
        mask(libc::SIG_BLOCK);
    }
    result
}

fn only_sigpipe() -> libc::sigset_t {
    let mut set = MaybeUninit::uninit();
    // SAFETY: the first call initialises the set.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        libc::sigaddset(set.as_mut_ptr(), libc::SIGPIPE);
        set.assume_init()
    }
}

/// Blocks or unblocks it for this thread, and tells whether it was blocked.
fn mask(how: libc::c_int) -> bool {
    let mut old = only_sigpipe();
    // SAFETY: both sets are valid.
    unsafe { libc::pthread_sigmask(how, &only_sigpipe(), &mut old) == 0 && libc::sigismember(&old, libc::SIGPIPE) == 1 }
}

fn is_pending() -> bool {
    let mut pending = only_sigpipe();
    // SAFETY: the set is valid.
    unsafe { libc::sigpending(&mut pending) == 0 && libc::sigismember(&pending, libc::SIGPIPE) == 1 }
}
