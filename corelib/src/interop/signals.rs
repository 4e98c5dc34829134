//! Keeps `libSystem.Native` from the process's signal handlers and terminal, unless the host has given it those.
//!
//! Without a handler for `SIGCHLD`, a thread waits for each child process, and then tells the class library.

use crate::Library;
use ilrun_vm::{Arguments, Error, Method, Native, Result, Runtime, Thread};
use std::sync::Weak;
use std::sync::atomic::Ordering::Relaxed;

/// Which of `SystemNative_ForkAndExecProcess`'s arguments is the place for the child's id.
const CHILD_ARGUMENT: usize = 12;

/// What stands in for an import, given a way to make the real one.
pub fn stand_in(method: Method, real: impl FnOnce() -> Native) -> Option<Native> {
    if Library::of_runtime(method.runtime()).options.own_signals {
        return None;
    }
    let name = crate::binding::native_name(&method).strip_prefix("SystemNative_")?;
    let signature = method.signature().ok()?;
    Some(match name {
        // This reports success, since the console works without it.
        "InitializeTerminalAndSignalHandling" if signature.returns.size() == 4 => Native::new(|_, arguments| {
            // SAFETY: the result is a 32-bit integer.
            unsafe { arguments.write(0, 1_i32) };
            Ok(())
        }),
        // These keep process-wide state, which would outlive the runtime.
        "SetTerminalInvalidationHandler"
        | "SetDelayedSigChildConsoleConfigurationHandler"
        | "SetPosixSignalHandler"
        | "SetKeypadXmit"
        | "ConfigureTerminalForChildProcess"
            if signature.result.is_none() =>
        {
            Native::new(|_, _| Ok(()))
        }
        "EnablePosixSignalHandling" => Native::new(|_, _| {
            let message = "This needs a signal handler, which ilrun's host has not allowed.";
            Err(Error::raise("System.PlatformNotSupportedException", message))
        }),
        "RegisterForSigChld" if signature.arguments_size == 8 => Native::new(|thread, arguments| {
            // SAFETY: the argument is a function pointer.
            super::state(thread.runtime()).child_callback.store(unsafe { arguments.read(0) }, Relaxed);
            Ok(())
        }),
        "ForkAndExecProcess" => {
            let (real, offset) = (real(), signature.slots.get(CHILD_ARGUMENT)?.offset);
            // SAFETY: the arguments are that import's.
            Native::new(move |thread, arguments| unsafe { start_child(thread, arguments, offset, &real) })
        }
        _ => return None,
    })
}

/// Comes after a callback that a stop has cut short. From a signal's handler, a zero would tell C that the program
/// left the signal alone, which then kills a process that is about to exit with a status of its own.
pub fn hold_back_answer(runtime: &Runtime, callback: Method) {
    let handles_signals = callback.owner.is_core("System.Runtime.InteropServices", "PosixSignalRegistration");
    while handles_signals && Library::of_runtime(runtime).options.ends_with_process {
        std::thread::park();
    }
}

/// # Safety
/// The argument at `offset` is where `real` puts the child's id, and its result is zero if it has.
unsafe fn start_child(thread: &Thread, arguments: Arguments, offset: u32, real: &Native) -> Result<()> {
    // SAFETY: the caller's promise.
    let child = unsafe {
        let place = arguments.read::<*const libc::pid_t>(offset);
        real.call(thread, arguments)?;
        if arguments.read::<i32>(0) != 0 {
            return Ok(());
        }
        place.read()
    };
    let (runtime, watcher) = (thread.runtime().weak(), std::thread::Builder::new().name("ilrun child".to_owned()));
    let started = thread.blocking(|| watcher.spawn(move || watch(child, &runtime)));
    let refuse = |cause| Error::raise("System.OutOfMemoryException", format!("Cannot start a thread: {cause}."));
    started.map(drop).map_err(refuse)
}

/// The class library reaps the child while it can. This thread keeps no runtime alive while it waits.
fn watch(child: libc::pid_t, runtime: &Weak<Runtime>) {
    let wait = |flags| {
        let mut info = std::mem::MaybeUninit::uninit();
        // SAFETY: the call writes only to `info`.
        while unsafe { libc::waitid(libc::P_PID, child as libc::id_t, info.as_mut_ptr(), libc::WEXITED | flags) } != 0
            && std::io::Error::last_os_error().kind() == std::io::ErrorKind::Interrupted
        {}
    };
    wait(libc::WNOWAIT);
    let Some(runtime) = runtime.upgrade().filter(|runtime| runtime.stopped().is_none()) else {
        return wait(libc::WNOHANG);
    };
    let callback = super::state(&runtime).child_callback.load(Relaxed);
    // SAFETY: this is null or what `RegisterForSigChld` was given, whose runtime is alive.
    if let Some(callback) = unsafe { std::mem::transmute::<usize, Option<extern "C" fn(i32, i32) -> i32>>(callback) } {
        let (reaps_all, configures_console) = (0, 0);
        callback(reaps_all, configures_console);
    }
}
