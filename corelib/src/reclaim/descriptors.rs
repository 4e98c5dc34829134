//! The files, pipes and sockets that a program has open.
//!
//! Its safe handles say which those are, since it may have given a descriptor away or been lent one. But a runtime can
//! stop between opening one and putting it in a handle, or between a handle's release and the `close`. A list of what
//! the class library has opened since the last collection, and not closed, covers those two gaps.

use super::Call;
use super::safe_handles::{self, Claim, SafeHandle};
use ilrun_vm::{Result, Runtime};
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::OpenOptionsExt;

const CLASSES: [&str; 3] = ["SafeFileHandle", "SafePipeHandle", "SafeSocketHandle"];
/// Which of `ForkAndExecProcess`'s arguments are the places for the parent's ends of the child's pipes.
const CHILD_PIPES: [usize; 3] = [13, 14, 15];

#[derive(Default)]
pub struct Descriptors(Mutex<FxHashMap<RawFd, Opened>>);

#[derive(Clone, Copy)]
struct Opened {
    is_socket: bool,
    /// How many collections there had been. After another, a handle that disowned it may be gone.
    collections: u64,
}

impl Descriptors {
    pub fn is_own_socket(&self, descriptor: RawFd) -> bool {
        self.0.lock().get(&descriptor).is_some_and(|opened| opened.is_socket)
    }

    fn owned(&self, runtime: &Runtime, handles: &[SafeHandle]) -> FxHashSet<RawFd> {
        let claimed = |claim| -> FxHashSet<RawFd> {
            let handles = handles.iter().filter(|it| it.claim == claim && CLASSES.contains(&it.object.ty().name()));
            // A pipe that has a socket leaves the descriptor to that.
            let handles = handles.filter(|it| !it.object.get("_pipeSocket").is_ok_and(|socket| socket.is_some()));
            handles.filter_map(|handle| RawFd::try_from(handle.value).ok()).collect()
        };
        let (mut owned, disowned) = (claimed(Claim::Owned), claimed(Claim::Disowned));
        let (opened, collections) = (self.0.lock(), runtime.heap.statistics().collections);
        let recent = opened.iter().filter(|(_, opened)| opened.collections == collections).map(|(&it, _)| it);
        owned.extend(recent.filter(|descriptor| !disowned.contains(descriptor)));
        owned.retain(|&descriptor| descriptor > libc::STDERR_FILENO);
        owned
    }

    pub fn close_all(&self, runtime: &Runtime, handles: &[SafeHandle]) {
        // SAFETY: the program owns each of them, and will never close it.
        self.owned(runtime, handles).into_iter().for_each(|descriptor| _ = unsafe { libc::close(descriptor) });
    }

    /// Closes the files but keeps their numbers, which native code that is still running may use. Those then fail.
    pub fn revoke_all(&self, runtime: &Runtime) {
        let Ok(useless) = std::fs::File::options().read(true).custom_flags(libc::O_PATH).open("/") else { return };
        for descriptor in self.owned(runtime, &safe_handles::all(runtime)) {
            // SAFETY: the program owns it, and has stopped.
            unsafe { libc::dup3(useless.as_raw_fd(), descriptor, libc::O_CLOEXEC) };
        }
    }
}

fn add(call: &Call, descriptor: RawFd, is_socket: bool) {
    if descriptor >= 0 {
        let collections = call.runtime().heap.statistics().collections;
        call.state().descriptors.0.lock().insert(descriptor, Opened { is_socket, collections });
    }
}

/// For an import whose result is zero if it has succeeded.
fn add_on_success<const N: usize>(call: &Call, is_socket: bool, read: impl FnOnce() -> [RawFd; N]) -> Result<()> {
    call.run_noting(|status| {
        if status as i32 == 0 {
            read().into_iter().for_each(|descriptor| add(call, descriptor, is_socket));
        }
    })
}

/// For an import that returns a descriptor.
pub fn open(call: &Call) -> Result<()> {
    call.run_noting(|descriptor| add(call, descriptor as RawFd, false))
}

pub fn open_socket(call: &Call) -> Result<()> {
    // SAFETY: the last argument of `Socket` and of `Accept` is the place for the new socket.
    add_on_success(call, true, || [unsafe { call.pointee::<isize>(3) } as RawFd])
}

pub fn open_pipe(call: &Call) -> Result<()> {
    // SAFETY: the first argument is the place for both ends.
    add_on_success::<2>(call, false, || unsafe { call.pointee(0) })
}

pub fn start_child(call: &Call) -> Result<()> {
    // SAFETY: each of these places holds a descriptor or -1.
    add_on_success(call, false, || CHILD_PIPES.map(|index| unsafe { call.pointee(index) }))
}

pub fn close(call: &Call) -> Result<()> {
    call.state().descriptors.0.lock().remove(&call.descriptor());
    call.run()
}
