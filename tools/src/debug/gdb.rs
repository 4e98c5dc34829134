//! gdb's JIT interface: a list of object files in memory, and a function that gdb sets a breakpoint in.
//!
//! gdb finds both by name, so there is one of each in the process.

use parking_lot::Mutex;
use std::ptr::{NonNull, null_mut};

const REGISTER: u32 = 1;
const UNREGISTER: u32 = 2;

#[repr(C)]
struct Entry {
    next: *mut Entry,
    previous: *mut Entry,
    address: *const u8,
    size: u64,
}

#[repr(C)]
struct Descriptor {
    version: u32,
    action: u32,
    relevant: *mut Entry,
    first: *mut Entry,
}

#[unsafe(no_mangle)]
static mut __jit_debug_descriptor: Descriptor =
    Descriptor { version: 1, action: 0, relevant: null_mut(), first: null_mut() };

/// Guards the descriptor and every entry.
static LIST: Mutex<()> = Mutex::new(());

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn __jit_debug_register_code() {
    // Keeps the call, and the writes before it, from being optimised away.
    std::hint::black_box(&raw const __jit_debug_descriptor);
}

/// An object file that gdb knows of until this is dropped.
pub struct Registration {
    entry: NonNull<Entry>,
    _file: Vec<u8>,
}

// SAFETY: the entry is touched only under the list's lock.
unsafe impl Send for Registration {}

impl Registration {
    pub fn new(file: Vec<u8>) -> Registration {
        let entry = Entry { next: null_mut(), previous: null_mut(), address: file.as_ptr(), size: file.len() as u64 };
        let (entry, _lock) = (NonNull::from(Box::leak(Box::new(entry))), LIST.lock());
        // SAFETY: the lock is held, and the list holds only live entries.
        unsafe {
            let first = __jit_debug_descriptor.first;
            (*entry.as_ptr()).next = first;
            if let Some(first) = first.as_mut() {
                first.previous = entry.as_ptr();
            }
            __jit_debug_descriptor.first = entry.as_ptr();
            (__jit_debug_descriptor.action, __jit_debug_descriptor.relevant) = (REGISTER, entry.as_ptr());
        }
        __jit_debug_register_code();
        Registration { entry, _file: file }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        let (entry, _lock) = (self.entry.as_ptr(), LIST.lock());
        // SAFETY: as in `new`. The entry came from a box, and nothing points at it when it is freed.
        unsafe {
            let Entry { next, previous, .. } = *entry;
            match previous.as_mut() {
                Some(previous) => previous.next = next,
                None => __jit_debug_descriptor.first = next,
            }
            if let Some(next) = next.as_mut() {
                next.previous = previous;
            }
            (__jit_debug_descriptor.action, __jit_debug_descriptor.relevant) = (UNREGISTER, entry);
            __jit_debug_register_code();
            drop(Box::from_raw(entry));
        }
    }
}
