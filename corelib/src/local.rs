//! What the natives keep for each thread.

use crate::threading::Current;
use ilrun_vm::Thread;
use std::cell::{Cell, OnceCell};

/// The codes that CoreLib expects in `errno` from the natives that imitate Windows.
pub mod win32 {
    pub const FILE_NOT_FOUND: i32 = 2;
    pub const ACCESS_DENIED: i32 = 5;
    pub const INVALID_HANDLE: i32 = 6;
    pub const INVALID_PARAMETER: i32 = 87;
    pub const OPEN_FAILED: i32 = 110;
    pub const INVALID_NAME: i32 = 123;
    pub const ALREADY_EXISTS: i32 = 183;
    pub const VARIABLE_NOT_FOUND: i32 = 203;
    pub const NAME_TOO_LONG: i32 = 206;
    pub const NOT_OWNER: i32 = 288;
    pub const TOO_MANY_POSTS: i32 = 298;

    /// The words for those that CoreLib has none of its own for.
    pub fn describe(code: i32) -> Option<&'static str> {
        Some(match code {
            INVALID_HANDLE => "The handle is invalid.",
            INVALID_PARAMETER => "The parameter is incorrect.",
            OPEN_FAILED => "The system cannot open the device or file specified.",
            INVALID_NAME => "The filename, directory name, or volume label syntax is incorrect.",
            _ => return None,
        })
    }
}

#[derive(Default)]
pub struct Local {
    pub recent_structs: [Cell<Option<crate::interop::Recent>>; 16],
    pub activity: Cell<[u8; 16]>,
    pub current: OnceCell<Current>,
}

impl Local {
    #[inline(always)]
    pub fn of(thread: &Thread) -> &Local {
        thread.library_state()
    }
}

/// Sets `errno`, and gives the zero, null or false that tells of a failure.
pub fn fail<T: Default>(thread: &Thread, code: i32) -> T {
    thread.c.errno.set(code);
    T::default()
}
