//! Stops a runtime for good, and says why.
//!
//! Every thread unwinds at its next poll, running no handler, and every wait in the runtime wakes. A thread in native
//! code does so when it returns. The first reason stands.

use crate::{Error, Object, Runtime, Thread, TraceEntry};
use std::io::{self, Write};

/// Why a runtime stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    Exit(i32),
    /// A fault, of which there has been a [`Report`].
    Abort,
    Timeout,
    Interrupted,
    /// Its owner has dropped it.
    Closed,
}

/// The last words of a runtime that is about to abort.
#[derive(Clone, Debug)]
pub struct Report {
    pub cause: Cause,
    /// As dotnet would print it.
    pub text: String,
    pub exception: Option<ExceptionText>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Unhandled,
    StackOverflow,
    FailFast,
    /// Rust code has panicked, or the runtime cannot go on.
    Panic,
}

/// An exception, in a form that outlives its runtime.
#[derive(Clone, Debug)]
pub struct ExceptionText {
    pub class: String,
    pub message: String,
    pub trace: String,
}

impl Report {
    pub fn new(cause: Cause, text: String) -> Report {
        Report { cause, text, exception: None }
    }

    pub fn print(&self) {
        // With nowhere to report to, the exit status still tells.
        let _ = io::stderr().write_all(self.text.as_bytes());
    }
}

impl crate::Method {
    pub fn is_hidden_from_traces(self) -> bool {
        let (namespace, name) = ("System.Diagnostics", "StackTraceHiddenAttribute");
        let on_owner = self.owner.assembly.image().find_attribute(self.owner.token(), namespace, name);
        self.has_attribute(namespace, name) || on_owner.is_some()
    }
}

impl Runtime {
    /// Stops it from any thread that is not running its managed code.
    pub fn stop(&self, reason: Stop) {
        self.stop.get_or_init(|| reason);
        self.world.ask_all_to_poll();
        self.initializers.wake_all();
        self.library.after_stop();
        self.embedder.get().inspect(|embedder| embedder.after_stop());
    }

    /// Waits for it to stop, on a thread that is not attached. Threads that are in native code may linger.
    pub fn wait_until_stopped(&self) -> Stop {
        *self.stop.wait()
    }

    /// Why it stopped, if it has.
    #[inline]
    pub fn stopped(&self) -> Option<Stop> {
        self.stop.get().copied()
    }
}

impl Thread {
    /// Stops the runtime, and starts to unwind this thread. Pass the result on.
    #[cold]
    pub fn stop(&self, reason: Stop) -> Error {
        let runtime = self.runtime();
        if matches!(reason, Stop::Timeout | Stop::Interrupted) {
            runtime.embedder.get().inspect(|embedder| embedder.before_termination(self));
        }
        self.blocking(|| runtime.stop(reason));
        self.terminate()
    }

    /// Tells the embedder of a fault, or else standard error.
    pub fn report(&self, report: Report) {
        let runtime = self.runtime();
        self.in_native(|| match runtime.embedder.get() {
            Some(embedder) => embedder.report(report),
            None => report.print(),
        });
    }

    /// Reports a fault, and stops the runtime.
    #[cold]
    pub fn abort(&self, report: Report) -> Error {
        self.report(report);
        self.stop(Stop::Abort)
    }

    /// Runs the exception's `Message`, and no other managed code. This fails only by termination.
    pub fn exception_text(&self, exception: Object) -> crate::Result<ExceptionText> {
        let class = exception.ty().to_string();
        if !self.is_exception(exception) {
            return Ok(ExceptionText { class, message: String::new(), trace: String::new() });
        }
        let line = |entry: &TraceEntry| format!("   at {}\n", entry.method);
        let is_shown = |entry: &&TraceEntry| !entry.method.is_hidden_from_traces();
        let trace = self.trace_of(exception).iter().filter(is_shown).map(line).collect();
        let message = self.catching(|| {
            let getter = self.runtime().core().exception.find_method("get_Message", 0)?;
            self.call_for_object(exception.ty().call_target(getter)?, &[exception.into()])
        })?;
        let message = message.unwrap_or_else(|_| exception.get("_message").ok().flatten());
        Ok(ExceptionText { class, message: message.map(Object::text).unwrap_or_default(), trace })
    }
}
