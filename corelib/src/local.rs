//! What the natives keep for each thread.

use crate::threading::Current;
use ilrun_vm::{Method, Thread};
use std::any::Any;
use std::cell::{Cell, OnceCell};

/// The codes that CoreLib expects in `errno` from the natives that imitate Windows.
pub mod win32 {
    pub const FILE_NOT_FOUND: i32 = 2;
    pub const ACCESS_DENIED: i32 = 5;
    pub const INVALID_HANDLE: i32 = 6;
    pub const OPEN_FAILED: i32 = 110;
    pub const ALREADY_EXISTS: i32 = 183;
    pub const VARIABLE_NOT_FOUND: i32 = 203;
    pub const NOT_OWNER: i32 = 288;
    pub const TOO_MANY_POSTS: i32 = 298;
}

#[derive(Default)]
pub struct Local {
    /// `errno` as the program sees it. `interop::errno` keeps it in step with the C library's.
    pub errno: Cell<i32>,
    pub last_pinvoke_error: Cell<i32>,
    /// One that C has called in vain, during the native call that is under way.
    pub refused_callback: Cell<Option<Method>>,
    pub activity: Cell<[u8; 16]>,
    pub current: OnceCell<Current>,
}

impl Local {
    #[inline]
    pub fn of(thread: &Thread) -> &Local {
        let state: &dyn Any = &**thread.library_state.get_or_init(|| Box::<Local>::default());
        // SAFETY: nothing but the line above fills the cell.
        unsafe { &*std::ptr::from_ref(state).cast() }
    }

    /// Sets `errno`, and gives the zero, null or false that tells of a failure.
    pub fn fail<T: Default>(&self, code: i32) -> T {
        self.errno.set(code);
        T::default()
    }
}
