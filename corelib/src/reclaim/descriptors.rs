//! The files, pipes and sockets that a program has open.
//!
//! Its safe handles say which those are, since it may have given a descriptor away or been lent one. But a runtime can
//! stop between opening one and putting it in a handle, or between a handle's release and the `close`. A list of what
//! the class library has opened and not closed covers those two gaps. A collection may take away the handle that has
//! disowned a descriptor, so each first matches the list with the handles.

use super::Call;
use super::safe_handles::{self, Claim, SafeHandle};
use ilrun_vm::{Ptr, Result, Runtime};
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
    holder: Holder,
}

#[derive(Clone, Copy)]
enum Holder {
    /// No collection has found it in a handle, so it is this runtime's own unless a handle says otherwise.
    Runtime(Ptr<Runtime>),
    /// The address of the handle that it was found in.
    Handle(usize),
}

/// The handles that hold descriptors and make this claim.
fn claiming(handles: &[SafeHandle], claim: Claim) -> impl Iterator<Item = (RawFd, usize)> {
    let handles = handles.iter().filter(move |it| it.claim == claim && CLASSES.contains(&it.object.ty().name()));
    // A pipe that has a socket leaves the descriptor to that.
    let handles = handles.filter(|it| !it.object.get("_pipeSocket").is_ok_and(|socket| socket.is_some()));
    handles.filter_map(|handle| Some((RawFd::try_from(handle.value).ok()?, handle.object.address())))
}

impl Descriptors {
    pub fn is_own_socket(&self, descriptor: RawFd) -> bool {
        self.0.lock().get(&descriptor).is_some_and(|opened| opened.is_socket)
    }

    /// Notes which handles hold the descriptors that have been opened lately. The world is stopped.
    pub fn before_collection(&self) {
        let mut opened = self.0.lock();
        let loose = |it: &Opened| if let Holder::Runtime(runtime) = it.holder { Some(runtime) } else { None };
        let Some(runtime) = opened.values().find_map(loose) else { return };
        let handles = safe_handles::all(&runtime);
        for (descriptor, handle) in claiming(&handles, Claim::Owned).chain(claiming(&handles, Claim::Disowned)) {
            if let Some(it) = opened.get_mut(&descriptor).filter(|it| loose(it).is_some()) {
                it.holder = Holder::Handle(handle);
            }
        }
    }

    fn owned(&self, handles: &[SafeHandle]) -> FxHashSet<RawFd> {
        let claimed = |claim| claiming(handles, claim).map(|(descriptor, _)| descriptor).collect::<FxHashSet<_>>();
        let (mut owned, disowned) = (claimed(Claim::Owned), claimed(Claim::Disowned));
        let released: FxHashSet<_> = claiming(handles, Claim::Released).collect();
        let is_in_gap = |(descriptor, opened): &(&RawFd, &Opened)| match opened.holder {
            Holder::Runtime(_) => !disowned.contains(descriptor),
            Holder::Handle(handle) => released.contains(&(**descriptor, handle)),
        };
        owned.extend(self.0.lock().iter().filter(is_in_gap).map(|(&descriptor, _)| descriptor));
        owned.retain(|&descriptor| descriptor > libc::STDERR_FILENO);
        owned
    }

    pub fn close_all(&self, handles: &[SafeHandle]) {
        // SAFETY: the program owns each of them, and will never close it.
        self.owned(handles).into_iter().for_each(|descriptor| _ = unsafe { libc::close(descriptor) });
    }

    /// Closes the files but keeps their numbers, which native code that is still running may use. Those then fail.
    pub fn revoke_all(&self, runtime: &Runtime) {
        let Ok(useless) = std::fs::File::options().read(true).custom_flags(libc::O_PATH).open("/") else { return };
        for descriptor in self.owned(&safe_handles::all(runtime)) {
            // SAFETY: the program owns it, and has stopped.
            unsafe { libc::dup3(useless.as_raw_fd(), descriptor, libc::O_CLOEXEC) };
        }
    }
}

fn add(call: &Call, descriptor: RawFd, is_socket: bool) {
    if descriptor >= 0 {
        let holder = Holder::Runtime(call.runtime().pointer());
        call.state().descriptors.0.lock().insert(descriptor, Opened { is_socket, holder });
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
