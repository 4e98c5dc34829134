//! The natives of `Thread`.

use super::parking::{Patience, check_interrupt, park};
use super::registry::{self, BACKGROUND, ManagedThread, STOPPED, UNSTARTED, current};
use crate::arguments::{ObjectSlot, Out};
use crate::fields;
use ilrun_vm::{Error, Object, Result, Thread};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

fn find(thread: &Thread, handle: usize) -> Result<Arc<ManagedThread>> {
    super::state(thread).registry.find(handle)
}

fn wrong_state(message: &str) -> Error {
    Error::raise("System.Threading.ThreadStateException", message)
}

fn run_start_callback(thread: &Thread) -> Result<()> {
    let callback = thread.runtime().corelib_type("System.Threading", "Thread")?.find_method("StartCallback", 0)?;
    thread.call(callback, &[registry::current_object(thread)?.into()]).map(drop)
}

natives! {
    "System.Environment" {
        fn get_CurrentManagedThreadId(thread) -> u32 { current(thread).id }
    }

    "System.Threading.Thread" {
        fn InternalFinalize(thread, object: Object) -> Result<()> { registry::forget(thread, object) }
        fn CatchAtSafePoint(thread) -> bool { thread.should_poll() }
    }

    replace "System.Threading.Thread" {
        fn get_OptimalMaxSpinWaitsPerSpinIteration() -> i32 { 8 }

        /// CoreLib's passes the native handle alone, and the new thread needs its object.
        fn StartCore(thread, object: Object) -> Result<()> {
            let managed = find(thread, registry::handle_of(object)?)?;
            let helper = object.get("_startHelper")?;
            let stack_size: u32 = helper.map_or(Ok(0), |helper| fields::get(helper, "_maxStackSize"))?;
            let name = object.get("_name")?.map(|name| name.text().replace('\0', ""));
            if !managed.is(UNSTARTED) || managed.is_claimed.swap(true, SeqCst) {
                return Err(wrong_state("Thread is running or terminated; it cannot restart."));
            }
            registry::spawn(thread, managed.clone(), Some(object), (name, stack_size as usize), run_start_callback)
                .inspect_err(|_| managed.is_claimed.store(false, SeqCst))
        }
    }

    qcall {
        fn ThreadNative_GetCurrentThread(thread, result: ObjectSlot) -> Result<()> {
            registry::current_object(thread).map(|object| result.set(object))
        }

        fn ThreadNative_Initialize(thread, object: ObjectSlot) -> Result<()> {
            registry::describe(object.object()?, &super::state(thread).registry.add(UNSTARTED))
        }

        fn ThreadNative_Join(thread, object: ObjectSlot, timeout: i32) -> Result<bool> {
            let other = find(thread, registry::handle_of(object.object()?)?)?;
            if other.is(UNSTARTED) {
                return Err(wrong_state("Thread has not been started."));
            }
            other.has_ended.wait_with(thread, Patience::of(timeout), || other.is(STOPPED))
        }

        fn ThreadNative_Sleep(thread, timeout: i32) -> Result<()> {
            if timeout != 0 {
                return park(thread, Patience::of(timeout), || false).map(drop);
            }
            thread.blocking(std::thread::yield_now);
            check_interrupt(thread)
        }

        fn ThreadNative_YieldThread(thread) -> bool {
            thread.blocking(std::thread::yield_now);
            true
        }

        fn ThreadNative_SpinWait(thread, iterations: i32) -> Result<()> {
            (0..iterations).try_for_each(|_| {
                std::hint::spin_loop();
                thread.poll()
            })
        }

        fn ThreadNative_PollGC(thread) -> Result<()> { thread.poll() }

        fn ThreadNative_Interrupt(thread, handle: usize) -> Result<()> {
            let other = find(thread, handle)?;
            other.is_interrupted.store(true, SeqCst);
            other.wake();
            Ok(())
        }

        fn ThreadNative_GetThreadState(thread, handle: usize) -> Result<u32> { Ok(find(thread, handle)?.state.load(SeqCst)) }
        fn ThreadNative_GetIsBackground(thread, handle: usize) -> Result<bool> { Ok(find(thread, handle)?.is(BACKGROUND)) }

        fn ThreadNative_SetIsBackground(thread, handle: usize, is_background: bool) -> Result<()> {
            let bit = if is_background { BACKGROUND } else { 0 };
            find(thread, handle)?.state.update(SeqCst, SeqCst, |state| state & !BACKGROUND | bit);
            super::state(thread).registry.foreground_changed.notify();
            Ok(())
        }

        /// Linux gives all ordinary threads one priority, so this is only remembered.
        fn ThreadNative_SetPriority(object: ObjectSlot, priority: i32) -> Result<()> {
            if fields::get(object.object()?, "_isDead")? {
                return Err(wrong_state("Thread is dead; priority cannot be accessed."));
            }
            if !(0..=4).contains(&priority) {
                let message = "The argument has an invalid value.";
                return Err(Error::raise("System.ArgumentOutOfRangeException", message).with_field("_paramName", "value"));
            }
            fields::set(object.object()?, "_priority", priority)
        }

        /// The main thread keeps its name, which is that of the process.
        fn ThreadNative_InformThreadNameChange(thread, handle: usize, name: Out<u16>, length: u32) {
            // SAFETY: CoreLib passed the address of that many.
            let name = String::from_utf16_lossy(unsafe { name.slice(length as usize) }) + "\0";
            if handle == current(thread).id as usize && system_id() != u64::from(std::process::id()) {
                // SAFETY: the name ends with a NUL, and the kernel cuts it short if need be.
                unsafe { libc::prctl(libc::PR_SET_NAME, name.as_ptr()) };
            }
        }

        fn ThreadNative_GetCurrentOSThreadId() -> u64 { system_id() }
    }
}

fn system_id() -> u64 {
    // SAFETY: `gettid` has no preconditions.
    unsafe { libc::gettid() as u64 }
}
