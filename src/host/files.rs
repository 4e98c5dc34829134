//! Closes the files, pipes and sockets that a dropped instance left open, as the end of a process would.
//!
//! No finalizer runs in a stopped instance, so this reads the safe handles itself.

use ilrun_vm::{Object, Result, Runtime};
use std::os::fd::{FromRawFd, OwnedFd};

const CLASSES: [&str; 3] = ["SafeFileHandle", "SafePipeHandle", "SafeSocketHandle"];
/// The bit of `SafeHandle._state`.
const CLOSED: i32 = 1;

/// Nothing runs on the runtime any more.
pub fn close_all(runtime: &Runtime) {
    // SAFETY: the heap keeps these objects intact, and is still there.
    let objects = runtime.heap.finalizable_objects().into_iter().filter_map(|at| unsafe { Object::from_address(at) });
    let is_frameworks = |object: &Object| object.ty().assembly.file.path.starts_with(&runtime.config.framework);
    let handles = objects.filter(|object| CLASSES.contains(&object.ty().name())).filter(is_frameworks);
    let mut descriptors: Vec<i32> = handles.filter_map(|handle| owned_descriptor(handle).ok()?).collect();
    descriptors.sort_unstable();
    descriptors.dedup();
    // SAFETY: a handle owns each of them, and will never close it.
    descriptors.into_iter().for_each(|descriptor| drop(unsafe { OwnedFd::from_raw_fd(descriptor) }));
}

fn owned_descriptor(handle: Object) -> Result<Option<i32>> {
    let offset = |name| handle.ty().find_field(name).map(|field| field.offset);
    // SAFETY: these are the types of the fields of `SafeHandle`.
    let (value, state, is_owner) = unsafe {
        (
            handle.read::<isize>(offset("handle")?),
            handle.read::<i32>(offset("_state")?),
            handle.read::<u8>(offset("_ownsHandle")?),
        )
    };
    // A pipe that has a socket leaves the descriptor to that.
    let is_lent = handle.get("_pipeSocket").is_ok_and(|socket| socket.is_some());
    Ok(i32::try_from(value).ok().filter(|&value| value > 2 && state & CLOSED == 0 && is_owner != 0 && !is_lent))
}
