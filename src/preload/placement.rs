//! Keeps the preloader's thread off the core that the program is on.
//!
//! When other processes keep every core busy, the scheduler tends to put a thread beside the one that woke it, and takes
//! longer to part them than a short program runs. There the preloader would only take the program's time.

use std::os::unix::thread::JoinHandleExt;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// A program with several threads is on several cores, and the preloader is moved no more often than this.
const SETTLING: Duration = Duration::from_millis(1);

pub(super) struct Cores(libc::cpu_set_t);

impl Cores {
    /// Those that the calling thread may use, except the one that it is on.
    pub fn others() -> Option<Cores> {
        let core = current_core()?;
        // SAFETY: a set is plain bits, of the size that is stated, and has one for this core.
        unsafe {
            let mut cores: libc::cpu_set_t = std::mem::zeroed();
            libc::sched_getaffinity(0, size_of_val(&cores), &mut cores);
            libc::CPU_CLR(core, &mut cores);
            Some(Cores(cores))
        }
    }

    /// Confines the calling thread to these. Placement is only a hint, so a failure is passed over.
    pub fn move_there(&self) {
        // SAFETY: the set has the size that is stated.
        unsafe { libc::sched_setaffinity(0, size_of_val(&self.0), &self.0) };
    }

    fn confine(&self, thread: &JoinHandle<()>) {
        // SAFETY: as above, and the handle keeps its thread's identity valid.
        unsafe { libc::pthread_setaffinity_np(thread.as_pthread_t(), size_of_val(&self.0), &self.0) };
    }
}

fn current_core() -> Option<usize> {
    // SAFETY: it has no requirements.
    Some(unsafe { libc::sched_getcpu() } as usize).filter(|&core| core < libc::CPU_SETSIZE as usize)
}

#[derive(Default)]
pub(super) struct Placement {
    /// The core that is being avoided, and since when.
    avoided: Option<(usize, Instant)>,
}

impl Placement {
    /// Sends a running thread away from the calling thread's core.
    pub fn keep_apart(&mut self, helper: &JoinHandle<()>) {
        let Some(core) = current_core() else { return };
        if self.avoided.is_none_or(|(avoided, since)| avoided != core && since.elapsed() > SETTLING) {
            self.avoided = Some((core, Instant::now()));
            Cores::others().inspect(|cores| cores.confine(helper));
        }
    }
}
