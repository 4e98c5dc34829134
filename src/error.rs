//! Every fault as a value.

use crate::{Diagnostic, Object};
use ilrun_vm::{Cause, ExceptionText, Report, Stop};
use std::fmt;
use std::sync::Arc;

/// The result of anything that can go wrong in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong. It outlives the instance that it came from.
#[derive(Clone)]
pub struct Error(Arc<Details>);

struct Details {
    kind: ErrorKind,
    message: String,
    exception: Option<Exception>,
    diagnostics: Vec<Diagnostic>,
}

/// The kinds of [`Error`]. [`ErrorKind::is_fatal`] tells which of them stop the instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The framework, the SDK or an assembly is missing or unfit.
    Load,
    /// C# source has errors, which [`Error::diagnostics`] lists.
    Compile,
    /// There is no type or member of that name.
    NotFound,
    /// A signature, a value or a name is not what it has to be.
    Mismatch,
    /// A handle was used with an instance that it does not belong to.
    WrongInstance,
    /// The system refused memory or a thread.
    System,
    /// A call ended with a managed exception.
    Exception,
    /// The script called `Environment.Exit` with this status, or its `Main` has ended with it.
    Exit(i32),
    /// Nothing caught an exception, as on a thread that the script started.
    Unhandled,
    /// The script's recursion filled its stack.
    StackOverflow,
    /// The script called `Environment.FailFast`.
    FailFast,
    /// A host function panicked, or ilrun itself could not go on.
    Panic,
    /// A call outlasted [`Instance::set_timeout`](crate::Instance::set_timeout).
    Timeout,
    /// The host used an [`Interrupter`](crate::Interrupter).
    Interrupted,
    /// The instance has been dropped.
    Dropped,
    /// A call ran past its [budget](crate::Options::budget). The instance lives on.
    Budget,
    /// A new build cannot [take over](crate::Assembly::reload) from the last, which goes on running.
    Edit,
}

impl ErrorKind {
    /// Whether the instance has stopped for good, so that every later call gives this error again.
    pub fn is_fatal(self) -> bool {
        use ErrorKind::*;
        matches!(self, Exit(_) | Unhandled | StackOverflow | FailFast | Panic | Timeout | Interrupted | Dropped)
    }
}

/// A managed exception.
#[derive(Clone, Debug)]
pub struct Exception {
    text: ExceptionText,
    object: Option<Object>,
}

impl Exception {
    /// Its full type name, such as `System.InvalidOperationException`.
    pub fn type_name(&self) -> &str {
        &self.text.class
    }

    /// Its `Message`.
    pub fn message(&self) -> &str {
        &self.text.message
    }

    /// A line for each method that it passed through, the innermost first, with the file and the line.
    pub fn trace(&self) -> &str {
        &self.text.trace
    }

    /// The exception itself, unless its instance had stopped.
    pub fn object(&self) -> Option<&Object> {
        self.object.as_ref()
    }
}

impl Error {
    /// For a host function to return: the script gets an exception of the type with this full name.
    pub fn throw(type_name: &str, message: impl fmt::Display) -> Error {
        let text = ExceptionText { class: type_name.to_owned(), message: message.to_string(), trace: String::new() };
        Error::thrown(&format!("{type_name}: {}", text.message), text, None)
    }

    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Error {
        Error::with_exception(kind, &message.to_string(), None)
    }

    fn with_exception(kind: ErrorKind, message: &str, exception: Option<Exception>) -> Error {
        Error(Arc::new(Details { kind, message: message.trim_end().to_owned(), exception, diagnostics: Vec::new() }))
    }

    pub(crate) fn compile(message: String, diagnostics: Vec<Diagnostic>) -> Error {
        Error(Arc::new(Details { kind: ErrorKind::Compile, message, exception: None, diagnostics }))
    }

    #[cold]
    pub(crate) fn thrown(message: &str, text: ExceptionText, object: Option<Object>) -> Error {
        Error::with_exception(ErrorKind::Exception, message, Some(Exception { text, object }))
    }

    #[cold]
    pub(crate) fn stopped(reason: Stop, report: Option<&Report>, stack: &str) -> Error {
        match (reason, report) {
            (Stop::Exit(status), _) => Error::new(ErrorKind::Exit(status), format!("exited with status {status}")),
            (Stop::Timeout, _) => Error::new(ErrorKind::Timeout, format!("the time limit has passed\n{stack}")),
            (Stop::Interrupted, _) => Error::new(ErrorKind::Interrupted, format!("interrupted by the host\n{stack}")),
            (Stop::Closed, _) => Error::new(ErrorKind::Dropped, "the instance has been dropped"),
            (Stop::Abort, None) => Error::new(ErrorKind::Panic, "ilrun has panicked"),
            (Stop::Abort, Some(Report { cause, text, exception })) => {
                let kind = match cause {
                    Cause::Unhandled => ErrorKind::Unhandled,
                    Cause::StackOverflow => ErrorKind::StackOverflow,
                    Cause::FailFast => ErrorKind::FailFast,
                    Cause::Panic => ErrorKind::Panic,
                };
                Error::with_exception(kind, text, exception.clone().map(|text| Exception { text, object: None }))
            }
        }
    }

    /// What kind of fault it is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The exception that was thrown, went unhandled, or was given to `FailFast`.
    pub fn exception(&self) -> Option<&Exception> {
        self.0.exception.as_ref()
    }

    /// The compiler's errors and warnings, for an [`ErrorKind::Compile`].
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.0.diagnostics
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

/// Readable when `main` returns it.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?}: {}", self.0.kind, self.0.message)
    }
}

impl std::error::Error for Error {}
