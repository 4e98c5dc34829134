//! Environment variables and the processor count.
//!
//! As on dotnet, a program changes a copy of the variables, which its child processes inherit and native code
//! does not see.

use crate::arguments::{Out, Utf16};
use crate::local::{fail, win32};
use crate::{Library, limits};
use ilrun_vm::Thread;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

type Variables = Vec<(String, String)>;

#[derive(Default)]
pub struct State {
    /// None until the program first changes or lists them.
    variables: Mutex<Option<Variables>>,
}

fn variables(thread: &Thread) -> MappedMutexGuard<'_, Variables> {
    let inherited = || {
        let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        std::env::vars_os().map(|(name, value)| (text(name), text(value))).collect()
    };
    MutexGuard::map(Library::of(thread).environment.variables.lock(), |copy| copy.get_or_insert_with(inherited))
}

fn value_of(thread: &Thread, name: &str) -> Option<String> {
    match &*Library::of(thread).environment.variables.lock() {
        Some(copy) => copy.iter().find(|(known, _)| known == name).map(|(_, value)| value.clone()),
        None if name.contains('=') => None,
        None => std::env::var_os(name).map(|value| value.to_string_lossy().into_owned()),
    }
}

natives! {
    qcall {
        fn Environment_GetProcessorCount() -> u32 { limits::processor_count() }

        /// Gives the value's length, or the room that it needs with its NUL if the buffer lacks that.
        fn GetEnvironmentVariableW(thread, name: Utf16, buffer: Out<u16>, room: u32) -> u32 {
            let Some(value) = name.text().and_then(|name| value_of(thread, &name)) else {
                return fail(thread, win32::VARIABLE_NOT_FOUND);
            };
            let value: Vec<u16> = value.encode_utf16().chain([0]).collect();
            // SAFETY: CoreLib passed the address of that many.
            let Some(to) = unsafe { buffer.slice_mut(room as usize) }.get_mut(..value.len()) else { return value.len() as u32 };
            to.copy_from_slice(&value);
            value.len() as u32 - 1
        }

        fn SetEnvironmentVariableW(thread, name: Utf16, value: Utf16) -> bool {
            let (name, mut variables) = (name.text().unwrap_or_default(), variables(thread));
            variables.retain(|(known, _)| *known != name);
            variables.extend(value.text().map(|value| (name, value)));
            true
        }

        /// Gives `name=value` texts, one after another, and then an empty one.
        fn GetEnvironmentStringsW(thread) -> *mut u16 {
            let block: String = variables(thread).iter().map(|(name, value)| format!("{name}={value}\0")).collect();
            crate::interop::copy_to_c_heap(&block.encode_utf16().chain([0]).collect::<Vec<u16>>())
        }

        fn FreeEnvironmentStringsW(block: *mut u16) -> bool {
            // SAFETY: the block came from `GetEnvironmentStringsW`.
            unsafe { libc::free(block.cast()) };
            true
        }
    }
}
