//! What a thread keeps for its calls into C, and the short way there that optimised code takes.
//!
//! **One `errno`.** The runtime's own work between two calls, such as waiting for a lock or loading an assembly, would
//! overwrite the C library's. So the value rests in the thread while managed code runs, and is handed over at every
//! crossing, in either direction. A function that returns the address of `errno` gives the program that resting place.
//!
//! **The short way.** Where all arguments travel in registers, the compiler converts them itself, as a [`CCall`] says. It then
//! calls one stub, which does what [`Thread::call_c`] does. All that is rare is left to [`come_back`].

use super::helpers::Exit;
use super::safepoint::assume_unmanaged;
use crate::{Method, Result, Runtime, Scalar, Thread, arch, fences};
use smallvec::SmallVec;
use std::cell::Cell;
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;

thread_local! {
    /// The thread's state in the runtime from which it has called the C code that it is in, if it has.
    static CALLER: Cell<*const Thread> = const { Cell::new(ptr::null()) };
}

/// Each stands in for a method, of which a caller reads only the entry word.
static STUBS: [unsafe extern "C" fn(); 2] = [arch::call_c::<true>, arch::call_c::<false>];

pub struct CSide {
    /// As the program sees it.
    pub errno: Cell<i32>,
    /// What the last function with `SetLastError` has left there.
    pub last_error: Cell<i32>,
    /// One that C has called in vain, during the call that is under way.
    pub refused_callback: Cell<Option<Method>>,
    /// The C library's `errno` and the [`CALLER`] of the thread that made this, which is the only one to use it.
    pub(crate) c_errno: *const Cell<i32>,
    pub(crate) caller: *const Cell<*const Thread>,
    /// What compiled code calls, and what that is to call.
    pub(crate) stub: &'static unsafe extern "C" fn(),
    pub(crate) function: Cell<usize>,
}

/// How the arguments and the result of a C function travel, if all do so in registers.
pub struct CCall {
    pub parameters: Box<[CValue]>,
    pub result: CValue,
    pub sets_last_error: bool,
}

pub struct CValue {
    pub conversion: Conversion,
    /// For each of its words, whether that takes the next float register, or else the next integer one.
    pub words: SmallVec<[bool; 2]>,
}

#[derive(Clone, Copy)]
pub enum Conversion {
    None,
    /// A `bool`, which C has as this integer.
    Bool(Scalar),
    /// An object, of which C gets null or the address at this offset.
    Contents(u32),
}

/// The C library's, for the calling thread.
#[inline]
pub fn errno_of_c<'a>() -> &'a Cell<i32> {
    // SAFETY: the address is valid while the thread lives, and a `Cell` is not shared with another.
    unsafe { &*libc::__errno_location().cast() }
}

impl CSide {
    pub(super) fn new() -> CSide {
        CSide {
            errno: Cell::new(0),
            last_error: Cell::new(0),
            refused_callback: Cell::new(None),
            c_errno: errno_of_c(),
            caller: CALLER.with(ptr::from_ref),
            stub: &STUBS[usize::from(fences::is_light_free())],
            function: Cell::new(0),
        }
    }

    /// If C has left its own as it was, it may have stored to the resting place, whose address the program has passed on.
    fn take_errno_back(&self, lent: i32, left: i32) {
        if left != lent {
            self.errno.set(left);
        }
    }

    /// Corrects a pointer that C has returned.
    #[inline]
    pub fn redirect(&self, result: u64) -> u64 {
        if result == self.c_errno as u64 { self.errno.as_ptr() as u64 } else { result }
    }
}

impl Thread {
    /// Runs C code that gives a word, and also gives the `errno` that it leaves. Unless it is brief, collections go on
    /// without this thread. [`Thread::return_from_c`] must follow.
    ///
    /// # Safety
    /// It touches no managed memory but what its arguments keep alive.
    #[inline(always)]
    pub unsafe fn call_c(&self, is_brief: bool, call: impl FnOnce() -> u64) -> (u64, i32) {
        // SAFETY: this is the thread that has that `errno`.
        let (errno, lent) = (unsafe { &*self.c.c_errno }, self.c.errno.get());
        let call = || {
            errno.set(lent);
            (call(), errno.get())
        };
        let outer = CALLER.replace(self);
        // SAFETY: the caller's promise.
        let (result, left) = if is_brief { call() } else { self.in_native(unsafe { assume_unmanaged(call) }) };
        CALLER.set(outer);
        self.c.take_errno_back(lent, left);
        (result, left)
    }

    /// A safepoint, which also reports a callback that has been refused.
    #[inline]
    pub fn return_from_c(&self) -> Result<()> {
        self.poll()?;
        self.c.refused_callback.take().map_or(Ok(()), |callback| Err(self.runtime().library.refusal_of(callback)))
    }
}

impl Runtime {
    /// Lends the calling thread's state, if it is in C code that this runtime has called. That keeps the runtime alive.
    #[inline(always)]
    pub fn with_c_caller<T>(&self, action: impl FnOnce(&Thread) -> Option<T>) -> Option<T> {
        let caller = CALLER.get();
        // SAFETY: it is set only during a call that the thread makes.
        let result = unsafe { caller.as_ref() }.filter(|thread| ptr::eq(thread.runtime(), self)).and_then(action);
        // The stub leaves none.
        CALLER.set(caller);
        result
    }
}

/// Finishes for the stub, which has only cleared the flag of being parked. Gives the first word of the result.
pub(crate) extern "C" fn come_back(thread: &Thread, result: u64, lent: i32, left: i32) -> Exit {
    thread.unpark();
    thread.is_in_native.store(false, Relaxed);
    CALLER.set(ptr::null());
    thread.c.take_errno_back(lent, left);
    let outcome = thread.return_from_c();
    thread.empty_handed_callee_of.set(ptr::null());
    Exit::from_result(thread, outcome.map(|()| thread.c.redirect(result) as usize))
}
