//! Calls between managed code and C.
//!
//! `marshal` says what C sees of each argument, `plan` where C wants it, `calls` and `callbacks` make the crossing,
//! and `libraries` finds the function. The class library's own imports need no conversion, and go straight by the plan,
//! or by its `shortcut`. Optimised code makes the simplest calls [by itself](ilrun_vm::CCall).
//!
//! A few of those imports would act on the whole process, or tell of it. `icu`, `signals` and `launching` each wrap some,
//! which they know by their C names. A wrapper is not a native: the import exists, and usually runs within it.

mod arch;
mod callbacks;
mod calls;
mod hresults;
pub mod icu;
mod launching;
mod libraries;
mod marshal;
mod plan;
mod shortcut;
mod signals;
mod thunks;

pub use callbacks::{native_entry, refusal_of};
pub use calls::{import, unmanaged_call};
pub use libraries::library_file_names;
pub use marshal::{Recent, unmanaged};

use crate::Library;
use crate::binding::Group;
use ilrun_vm::Runtime;

pub const TABLES: &[&[Group]] =
    &[callbacks::NATIVES, calls::NATIVES, hresults::NATIVES, libraries::NATIVES, marshal::NATIVES];

#[derive(Default)]
pub struct State {
    callbacks: parking_lot::Mutex<callbacks::Callbacks>,
    /// What the class library wants called when a child process ends, if it has no signal handler.
    child_callback: std::sync::atomic::AtomicUsize,
    libraries: libraries::Libraries,
    marshal: marshal::Cache,
}

impl State {
    pub fn forget(&self, is_freed: &dyn Fn(ilrun_vm::Lifetime) -> bool) {
        self.callbacks.lock().forget(is_freed);
        self.libraries.forget(is_freed);
        self.marshal.forget(is_freed);
    }
}

fn state(runtime: &Runtime) -> &State {
    &Library::of_runtime(runtime).interop
}

/// A copy that `free` releases, or null if there is no memory for it.
pub fn copy_to_c_heap<T: Copy>(values: &[T]) -> *mut T {
    // SAFETY: the copy is made only into a block of the same size.
    unsafe {
        let block = libc::malloc(size_of_val(values)).cast::<T>();
        if !block.is_null() {
            block.copy_from_nonoverlapping(values.as_ptr(), values.len());
        }
        block
    }
}
