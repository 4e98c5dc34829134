//! Reads the class library's `SafeHandle`s, which say what a program that has stopped still owns.

use crate::fields;
use ilrun_vm::{Object, Runtime};

/// The parts of `SafeHandle._state`.
const CLOSED: i32 = 1;
const ONE_USER: i32 = 4;

pub struct SafeHandle {
    pub object: Object,
    pub value: usize,
    pub claim: Claim,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Claim {
    Owned,
    /// It has been released, or the runtime stopped on the way there.
    Released,
    /// It was only ever borrowed, or the program has given it away.
    Disowned,
}

/// Those that have not been collected. No collection may run while they are in use.
pub fn all(runtime: &Runtime) -> Vec<SafeHandle> {
    let objects = runtime.heap.finalizable_objects().into_iter().map(Object::from);
    let is_handle = |object: &Object| {
        object.ty().assembly.is_in_framework_folder()
            && object.ty().ancestry().any(|ty| ty.is_core("System.Runtime.InteropServices", "SafeHandle"))
    };
    objects.filter(is_handle).filter_map(|object| read(object).ok()).collect()
}

fn read(object: Object) -> ilrun_vm::Result<SafeHandle> {
    let state: i32 = fields::get(object, "_state")?;
    // A socket's handle is always released, and closes its descriptor only if this says so.
    let is_owner =
        fields::get(object, "_ownsHandle")? && fields::get(object, "<OwnsHandle>k__BackingField").unwrap_or(true);
    let claim = match state {
        _ if !is_owner => Claim::Disowned,
        _ if state & CLOSED == 0 => Claim::Owned,
        ..ONE_USER => Claim::Released,
        _ => Claim::Disowned,
    };
    Ok(SafeHandle { object, value: fields::get(object, "handle")?, claim })
}
