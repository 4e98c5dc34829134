//! The ways that a program ends: by `Main` or `Environment.Exit`, by `FailFast`, or by an unhandled exception.
//!
//! An orderly end has one *leader*: the first thread to ask for it raises `ProcessExit`, and then stops the runtime
//! with whatever exit code is set by then. Any other thread that asks waits for that stop. If the leader asks again
//! from a handler, the runtime stops at once.
//!
//! `FailFast` and an unhandled exception raise no `ProcessExit`. They make a report in dotnet's words, and the embedder
//! decides where it goes. Nothing here ends the process.

use crate::arguments::{ObjectSlot, Utf16};
use crate::{Library, threading};
use ilrun_vm::{Cause, Object, Report, Result, Stop, Thread};
use std::sync::OnceLock;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Default)]
pub struct State {
    code: AtomicI32,
    /// The thread that raises `ProcessExit`.
    leader: OnceLock<usize>,
}

impl State {
    pub fn set_code(&self, code: i32) {
        self.code.store(code, Relaxed);
    }
}

/// Raises `ProcessExit` and stops the runtime. If another thread is doing so already, waits for that.
pub fn shut_down(thread: &Thread) -> Stop {
    let (runtime, state) = (thread.runtime(), &Library::of(thread).exit);
    let outcome = thread.outermost(|| match state.leader.set(thread.id()) {
        Ok(()) => {
            if let Some(report) = Library::of(thread).options.report_retentions {
                report(&crate::explain_unloading(thread)?);
            }
            thread.call(runtime.corelib_type("System", "AppContext")?.find_method("OnProcessExit", 0)?, &[])
        }
        Err(_) if state.leader.get() == Some(&thread.id()) => Ok(0),
        Err(_) => Err(threading::wait_for_stop(thread)),
    });
    let reason = outcome.err().unwrap_or_else(|| Stop::Exit(state.code.load(Relaxed)));
    thread.stop(reason);
    runtime.stopped().unwrap_or(reason)
}

pub fn report_unhandled(thread: &Thread, exception: Object) -> Result<()> {
    let context = thread.runtime().corelib_type("System", "AppContext")?;
    thread.call(context.find_method("OnUnhandledException", 1)?, &[exception.into()])?;
    let text = format!("Unhandled exception. {}\n", describe(thread, exception)?);
    thread.report(Report { cause: Cause::Unhandled, text, exception: Some(thread.exception_text(exception)?) });
    Ok(())
}

/// An exception's `ToString`, or as much as can be said if that throws.
fn describe(thread: &Thread, exception: Object) -> Result<String> {
    let text = thread.catching(|| {
        let to_string = exception.ty().call_target(thread.runtime().core().object.find_method("ToString", 0)?)?;
        thread.call_for_object(to_string, &[exception.into()])
    })?;
    Ok(text.ok().flatten().map(Object::text).unwrap_or_else(|| {
        let message = exception.get("_message").ok().flatten().map(Object::text).unwrap_or_default();
        format!("{}: {message}\n{}", exception.ty(), thread.describe_stack().trim_end())
    }))
}

natives! {
    "System.Environment" {
        fn get_ExitCode(thread) -> i32 { Library::of(thread).exit.code.load(Relaxed) }
        fn set_ExitCode(thread, code: i32) { Library::of(thread).exit.set_code(code) }
    }

    qcall {
        fn Environment_Exit(thread, code: i32) -> Result<()> {
            Library::of(thread).exit.set_code(code);
            Err(thread.stop(shut_down(thread)))
        }

        fn Environment_FailFast(thread, _mark: usize, message: Utf16, exception: ObjectSlot, source: Utf16) -> Result<()> {
            // A failed assertion is no reason to end a host's instance.
            let is_assertion = |thrown: &Object| thrown.ty().name() == "DebugAssertException" && thrown.ty().assembly.is_corelib();
            if let Some(assertion) = exception.get().filter(is_assertion).filter(|_| !Library::of(thread).options.ends_with_process) {
                return Err(thread.throw(assertion));
            }
            let lines: String = [source, message].into_iter().filter_map(Utf16::text).map(|line| line + "\n").collect();
            let cause = exception.get().map(|exception| describe(thread, exception)).transpose()?;
            let cause = cause.map(|text| text + "\n").unwrap_or_default();
            let text = format!("Process terminated.\n{lines}{}{cause}", thread.describe_stack());
            let exception = exception.get().map(|exception| thread.exception_text(exception)).transpose()?;
            Err(thread.abort(Report { cause: Cause::FailFast, text, exception }))
        }
    }
}
