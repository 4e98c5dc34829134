//! What depends on the processor: the stubs between Rust and compiled code, and the order of memory accesses.

#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
mod processor;

use crate::Location;
pub use processor::*;
use std::mem::offset_of;
use std::sync::atomic::{Ordering, fence};

pub const INTEGER_ARGUMENTS: usize = 6;
pub const FLOAT_ARGUMENTS: usize = 8;

/// A call's argument registers, and afterwards its result registers.
#[repr(C)]
#[derive(Default)]
pub struct Registers {
    pub integers: [u64; INTEGER_ARGUMENTS],
    pub floats: [[u64; 2]; FLOAT_ARGUMENTS],
}

impl Registers {
    /// Where the register lies in this struct.
    pub fn offset_of(register: Location) -> u32 {
        match register {
            Location::Integer(index) => 8 * u32::from(index),
            Location::Float(index) => offset_of!(Registers, floats) as u32 + 16 * u32::from(index),
            Location::Spill(_) => unreachable!("it is no register"),
        }
    }
}

/// A function that is waiting for a call to return.
#[derive(Clone, Copy)]
pub struct NativeFrame {
    pub frame_pointer: usize,
    pub resumes_at: usize,
}

impl NativeFrame {
    /// # Safety
    /// `frame_pointer` is that of a live frame.
    pub unsafe fn caller_of(frame_pointer: usize) -> NativeFrame {
        // SAFETY: a frame pointer points at the caller's, and the return address follows.
        let [frame_pointer, resumes_at] = unsafe { *(frame_pointer as *const [usize; 2]) };
        if is_in_rare_call(resumes_at) {
            // SAFETY: that stub has a frame too, which holds nothing that its caller's map does not.
            return unsafe { NativeFrame::caller_of(frame_pointer) };
        }
        NativeFrame { frame_pointer, resumes_at }
    }
}

/// Where unwinding jumps to.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Landing {
    pub address: usize,
    pub stack_pointer: usize,
    pub frame_pointer: usize,
}

/// What stands in the entry cell of a method that has no machine code.
#[inline]
pub fn runtime_entry() -> usize {
    call_runtime as *const () as usize
}

/// What compiled code calls with a [`crate::HelperFunction`] and that helper's words.
pub fn exit_stub() -> usize {
    call_helper as *const () as usize
}

/// As [`exit_stub`], but it preserves all registers, and leaves the result in the thread's callee cell.
pub fn preserving_stub() -> usize {
    call_preserving as *const () as usize
}

/// Where a stub of the compiler's own goes, with its frame as that of [`exit_stub`], when its helper has failed.
pub fn unwinding_stub() -> usize {
    unwind as *const () as usize
}

/// Goes before a store of references to memory that other threads may read. .NET promises that a thread which finds
/// an object there sees all that was written to it before.
#[inline(always)]
pub fn before_publishing() {
    if IS_WEAKLY_ORDERED {
        fence(Ordering::Release);
    }
}

/// Goes after an atomic operation of `Interlocked`, which no later access may overtake.
#[inline(always)]
pub fn after_interlocked() {
    if IS_WEAKLY_ORDERED {
        fence(Ordering::SeqCst);
    }
}
