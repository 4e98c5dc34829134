//! Lets a thread that the runtime did not start run managed code: a host's, or a native library's.
//!
//! Such a *foreign thread* joins a runtime on its first visit, and is parked between visits. The runtime owns its state, which
//! goes when the runtime or the thread ends, whichever is first. Nothing is known of its own stack, so managed
//! code runs on another: one for each system thread, whatever runtimes it visits and however their calls nest.

use super::thread::stack_position;
use crate::arena::Aliased;
use crate::{Runtime, Stop, Thread, arch, os};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::cell::{Cell, OnceCell, RefCell};
use std::io;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr;
use std::sync::Weak;

const STACK_SIZE: usize = 16 << 20;

thread_local! {
    /// The runtime visited last, and this thread's state there. `BELONGINGS` keeps its address from being reused.
    static LAST: Cell<(*const Runtime, *const Thread)> = const { Cell::new((ptr::null(), ptr::null())) };
    /// The top of the mapped stack while nothing runs on it, and otherwise zero.
    static IDLE_STACK: Cell<usize> = const { Cell::new(0) };
    static BELONGINGS: Belongings = Belongings::default();
}

/// What a system thread must clear up when it ends.
#[derive(Default)]
struct Belongings {
    stack: OnceCell<Stack>,
    visited: RefCell<Vec<Weak<Runtime>>>,
}

enum Stack {
    Mapped(os::Stack),
    /// That of a thread which was started to run managed code.
    Own(Range<usize>),
}

impl Belongings {
    fn stack(&self, size: usize) -> io::Result<Range<usize>> {
        if self.stack.get().is_none() {
            let stack = os::Stack::new(size)?;
            IDLE_STACK.set(stack.addresses().end);
            self.stack.get_or_init(|| Stack::Mapped(stack));
        }
        Ok(match self.stack.get().expect("set just above") {
            Stack::Mapped(stack) => stack.addresses(),
            Stack::Own(addresses) => addresses.clone(),
        })
    }
}

impl Drop for Belongings {
    fn drop(&mut self) {
        LAST.set((ptr::null(), ptr::null()));
        if matches!(self.stack.get(), Some(Stack::Mapped(_))) && IDLE_STACK.replace(0) == 0 {
            // The process is exiting from within a visit, on this very stack.
            return std::mem::forget(self.stack.take());
        }
        for runtime in self.visited.take().iter().filter_map(Weak::upgrade) {
            let foreign = runtime.foreign_threads.0.lock().remove(&os::thread_id());
            drop(foreign);
        }
    }
}

/// Says that the calling thread's own stack is fit for managed code, also in the runtimes that it visits.
pub(super) fn offer_own_stack(addresses: Range<usize>) {
    let _ = BELONGINGS.try_with(|belongings| belongings.stack.set(Stack::Own(addresses)).is_ok());
}

/// Gives the calling thread a stack of this size for its visits, unless it has one already.
pub fn prepare_to_visit(stack_size: usize) -> io::Result<()> {
    BELONGINGS.with(|belongings| belongings.stack(stack_size)).map(drop)
}

#[derive(Default)]
pub(crate) struct ForeignThreads(Mutex<FxHashMap<libc::pthread_t, ForeignThread>>);

struct ForeignThread(Aliased<Thread>);

// SAFETY: another thread touches it only to drop it, once nothing can run on its runtime.
unsafe impl Send for ForeignThread {}

impl Drop for ForeignThread {
    fn drop(&mut self) {
        self.0.unpark();
        self.0.runtime().leave(&self.0);
    }
}

impl ForeignThreads {
    pub fn detach_all(&self) {
        drop(std::mem::take(&mut *self.0.lock()));
    }
}

impl Thread {
    /// A quicker [`Runtime::visit`] for the C code that this thread has called, unless that has changed stacks.
    #[inline]
    pub fn revisit<T>(&self, action: impl FnOnce(&Thread) -> T) -> Option<T> {
        self.native_stack.contains(&stack_position()).then(|| self.unblocked(|| action(self)))
    }
}

impl Runtime {
    /// Runs `action` with the calling thread as one of this runtime's, whatever thread it is. Visits may nest.
    /// The result is `Send`, which keeps objects from leaving with it.
    #[inline]
    pub fn visit<T: Send>(&self, action: impl FnOnce(&Thread) -> T) -> io::Result<T> {
        let (runtime, known) = LAST.get();
        let thread = if ptr::eq(runtime, self) { known } else { self.find_or_join()? };
        // SAFETY: this is the calling thread's own state, which lasts while both it and the runtime do.
        let thread = unsafe { &*thread };
        let guarded =
            || catch_unwind(AssertUnwindSafe(|| action(thread))).inspect_err(|_| _ = thread.stop(Stop::Abort));
        // SAFETY: the action catches panics.
        let outcome = unsafe { on_own_stack(&thread.native_stack, || thread.unblocked(guarded)) }?;
        Ok(outcome.unwrap_or_else(|panic| resume_unwind(panic)))
    }

    #[cold]
    fn find_or_join(&self) -> io::Result<*const Thread> {
        let id = os::thread_id();
        let known = self.foreign_threads.0.lock().get(&id).map(|foreign| ptr::from_ref(&*foreign.0));
        if known.is_none()
            && let Some(&member) = self.attached.lock().get(&id)
        {
            return Ok(member as *const Thread);
        }
        let foreign = known.map_or_else(|| self.join_foreign(), Ok)?;
        LAST.set((self, foreign));
        Ok(foreign)
    }

    fn join_foreign(&self) -> io::Result<*const Thread> {
        let join = |belongings: &Belongings| {
            let stack = belongings.stack(STACK_SIZE)?;
            // SAFETY: the action catches panics. A thread's state is too large to be built on a small stack.
            let joined =
                unsafe { on_own_stack(&stack, || catch_unwind(AssertUnwindSafe(|| self.join(stack.clone())))) }?;
            let foreign = ForeignThread(joined.unwrap_or_else(|panic| resume_unwind(panic))?);
            foreign.0.park_idle();
            let thread = ptr::from_ref(&*foreign.0);
            self.foreign_threads.0.lock().insert(os::thread_id(), foreign);
            let mut visited = belongings.visited.borrow_mut();
            visited.retain(|runtime| runtime.strong_count() > 0);
            visited.push(self.weak());
            Ok(thread)
        };
        BELONGINGS.try_with(join).map_err(|_| io::Error::other("the thread is ending"))?
    }
}

/// Runs `action` on the stack that [`Belongings`] gave, which the thread may be on already.
///
/// # Safety
/// `action` does not unwind.
#[inline(always)]
unsafe fn on_own_stack<T>(stack: &Range<usize>, action: impl FnOnce() -> T) -> io::Result<T> {
    let top = stack.end;
    if IDLE_STACK.get() == top {
        IDLE_STACK.set(0);
        // SAFETY: nothing runs on the mapped stack, and the rest is the caller's promise.
        let result = unsafe { on_stack(top, action) };
        IDLE_STACK.set(top);
        Ok(result)
    } else if stack.contains(&stack_position()) {
        Ok(action())
    } else {
        Err(io::Error::other("a call into managed code is suspended on another stack of this thread"))
    }
}

/// # Safety
/// The memory below `top` is a stack that nothing uses, and `action` does not unwind.
#[inline]
unsafe fn on_stack<T, F: FnOnce() -> T>(top: usize, action: F) -> T {
    unsafe extern "C" fn run<T, F: FnOnce() -> T>(call: *mut u8) {
        // SAFETY: this is the pair below, whose action is taken only here.
        unsafe {
            let (action, result) = &mut *call.cast::<(MaybeUninit<F>, MaybeUninit<T>)>();
            result.write(action.assume_init_read()());
        }
    }
    let mut call = (MaybeUninit::new(action), MaybeUninit::<T>::uninit());
    // SAFETY: the caller's promise, and `run` fills in the result.
    unsafe {
        arch::call_on_stack((&raw mut call).cast(), run::<T, F>, top);
        call.1.assume_init()
    }
}
