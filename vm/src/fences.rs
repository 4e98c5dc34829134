//! A full fence in two unequal halves, for two threads that each write a flag and then read the other's.
//!
//! One of them must see the other's write, which takes a fence on both sides. Where one side runs far more often, the other
//! can pay for both: [`heavy`] has the kernel interrupt every core that is running this process, and then [`light`] need
//! only keep the compiler from reordering. Until [`enable`] has succeeded, both are ordinary fences.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, compiler_fence, fence};

static IS_ENABLED: AtomicBool = AtomicBool::new(false);

fn membarrier(command: libc::c_int) -> bool {
    // SAFETY: the call takes no pointer.
    unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) == 0 }
}

/// To be called before the process has a second thread. Later it would wait for the kernel for many milliseconds.
pub fn enable() {
    IS_ENABLED.store(membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED), SeqCst);
}

/// Whether [`light`] is no instruction at all.
pub(crate) fn is_light_free() -> bool {
    IS_ENABLED.load(Relaxed)
}

#[inline(always)]
pub fn light() {
    if IS_ENABLED.load(Relaxed) { compiler_fence(SeqCst) } else { fence(SeqCst) }
}

/// Takes a few microseconds.
pub fn heavy() {
    fence(SeqCst);
    if IS_ENABLED.load(Relaxed) {
        assert!(membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED), "the kernel refuses a barrier that it had granted");
    }
}
