//! Keeps the preloader's threads off the core that the program is on.
//!
//! When other processes keep every core busy, the scheduler tends to put a thread beside the one that woke it, and takes
//! longer to part them than a short program runs. There the preloader would only take the program's time.

use std::os::unix::thread::JoinHandleExt;
use std::sync::mpsc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// A program with several threads is on several cores, and the preloader is moved no more often than this.
const SETTLING: Duration = Duration::from_millis(1);

#[derive(Clone, Copy)]
pub(super) struct Cores(libc::cpu_set_t);

impl Cores {
    /// Those that the calling thread may use.
    fn allowed() -> Cores {
        // SAFETY: a set is plain bits, of the size that is stated.
        unsafe {
            let mut cores: libc::cpu_set_t = std::mem::zeroed();
            libc::sched_getaffinity(0, size_of_val(&cores), &mut cores);
            Cores(cores)
        }
    }

    /// The same without the one that it is on, if that leaves any.
    pub fn others() -> Option<Cores> {
        let (core, Cores(mut cores)) = (current_core()?, Cores::allowed());
        // SAFETY: a set has a bit for this core.
        unsafe {
            libc::CPU_CLR(core, &mut cores);
            (libc::CPU_COUNT(&cores) > 0).then_some(Cores(cores))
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

/// Starts optional work on another core, if there is one to spare. Once there, its thread is free to move.
pub fn start_apart(name: &str, work: impl FnOnce() + Send + 'static) -> Option<JoinHandle<()>> {
    let elsewhere = Cores::others()?;
    let (allowed, (_placing, placed)) = (Cores::allowed(), mpsc::channel::<()>());
    let started = thread::Builder::new().name(name.to_owned()).stack_size(super::STACK_SIZE).spawn(move || {
        // Whichever of the two threads runs first moves this one, and it is freed only after both have.
        elsewhere.move_there();
        _ = placed.recv();
        allowed.move_there();
        // A container's quota can be less than the cores that it sees.
        if thread::available_parallelism().is_ok_and(|cores| cores.get() > 1) {
            work();
        }
    });
    started.ok().inspect(|thread| elsewhere.confine(thread))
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
