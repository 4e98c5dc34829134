//! Errors as values.

use crate::foreign::{ilrun_text, terminated};
use ilrun::{Error, ErrorKind, Exception, Result};
use std::ffi::{CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::{self, NonNull};

/// Later versions may add kinds.
#[repr(C)]
pub enum ilrun_error_kind {
    /// The framework, the SDK or an assembly is missing or unfit.
    ILRUN_ERROR_LOAD,
    /// C# source has errors. The message has a line for each.
    ILRUN_ERROR_COMPILE,
    ILRUN_ERROR_NOT_FOUND,
    /// A signature, a value, a name or a pointer is not what it has to be.
    ILRUN_ERROR_MISMATCH,
    ILRUN_ERROR_WRONG_INSTANCE,
    /// The system refused memory or a thread.
    ILRUN_ERROR_SYSTEM,
    /// A call ended with a managed exception.
    ILRUN_ERROR_EXCEPTION,
    ILRUN_ERROR_EXIT,
    /// Nothing caught an exception, as on a thread that the script started.
    ILRUN_ERROR_UNHANDLED,
    ILRUN_ERROR_STACK_OVERFLOW,
    ILRUN_ERROR_FAIL_FAST,
    /// ilrun itself could not go on.
    ILRUN_ERROR_PANIC,
    ILRUN_ERROR_TIMEOUT,
    ILRUN_ERROR_INTERRUPTED,
    /// The instance has been freed.
    ILRUN_ERROR_DROPPED,
    /// A call ran past its budget. The instance lives on.
    ILRUN_ERROR_BUDGET,
    /// A new build cannot take over from the last, which goes on running.
    ILRUN_ERROR_EDIT,
}

/// What went wrong. Only ilrun makes one, and later versions may add fields at its end.
#[repr(C)]
pub struct ilrun_error {
    kind: ilrun_error_kind,
    /// Whether the instance has stopped for good.
    is_fatal: bool,
    /// For `ILRUN_ERROR_EXIT`.
    exit_status: i32,
    message: *const c_char,
    /// This and the next two are NULL if there is no exception.
    exception_type: *const c_char,
    exception_message: *const c_char,
    exception_trace: *const c_char,
}

/// What a pointer to an [`ilrun_error`] really leads to.
#[repr(C)]
struct Whole {
    shown: ilrun_error,
    error: Error,
    texts: [Option<CString>; 4],
}

/// An error, or NULL for success.
#[repr(transparent)]
pub struct ilrun_status(Option<NonNull<ilrun_error>>);

impl ilrun_status {
    /// No panic gets to C.
    pub fn of(action: impl FnOnce() -> Result<()>) -> ilrun_status {
        let panicked = |_| Err(ilrun::internal::error(ErrorKind::Panic, "ilrun has panicked"));
        let error = catch_unwind(AssertUnwindSafe(action)).unwrap_or_else(panicked).err();
        ilrun_status(error.map(|error| NonNull::from(Box::leak(Box::new(Whole::new(error)))).cast()))
    }

    pub fn into_result(self) -> Result<()> {
        // SAFETY: every error is the box that `of` made, and C has given this one up.
        self.0.map_or(Ok(()), |error| Err(unsafe { Box::from_raw(error.cast::<Whole>().as_ptr()) }.error))
    }
}

impl Whole {
    fn new(error: Error) -> Whole {
        let part = |of: fn(&Exception) -> &str| error.exception().map(of).map(terminated);
        let message = Some(terminated(&error.to_string()));
        let texts = [message, part(Exception::type_name), part(Exception::message), part(Exception::trace)];
        let [message, exception_type, exception_message, exception_trace] =
            texts.each_ref().map(|text| text.as_ref().map_or(ptr::null(), |text| text.as_ptr()));
        let shown = ilrun_error {
            kind: error.kind().into(),
            is_fatal: error.kind().is_fatal(),
            exit_status: if let ErrorKind::Exit(status) = error.kind() { status } else { 0 },
            message,
            exception_type,
            exception_message,
            exception_trace,
        };
        Whole { shown, error, texts }
    }
}

impl From<ErrorKind> for ilrun_error_kind {
    fn from(kind: ErrorKind) -> ilrun_error_kind {
        match kind {
            ErrorKind::Load => Self::ILRUN_ERROR_LOAD,
            ErrorKind::Compile => Self::ILRUN_ERROR_COMPILE,
            ErrorKind::NotFound => Self::ILRUN_ERROR_NOT_FOUND,
            ErrorKind::Mismatch => Self::ILRUN_ERROR_MISMATCH,
            ErrorKind::WrongInstance => Self::ILRUN_ERROR_WRONG_INSTANCE,
            ErrorKind::System => Self::ILRUN_ERROR_SYSTEM,
            ErrorKind::Exception => Self::ILRUN_ERROR_EXCEPTION,
            ErrorKind::Exit(_) => Self::ILRUN_ERROR_EXIT,
            ErrorKind::Unhandled => Self::ILRUN_ERROR_UNHANDLED,
            ErrorKind::StackOverflow => Self::ILRUN_ERROR_STACK_OVERFLOW,
            ErrorKind::FailFast => Self::ILRUN_ERROR_FAIL_FAST,
            ErrorKind::Timeout => Self::ILRUN_ERROR_TIMEOUT,
            ErrorKind::Interrupted => Self::ILRUN_ERROR_INTERRUPTED,
            ErrorKind::Dropped => Self::ILRUN_ERROR_DROPPED,
            ErrorKind::Budget => Self::ILRUN_ERROR_BUDGET,
            ErrorKind::Edit => Self::ILRUN_ERROR_EDIT,
            _ => Self::ILRUN_ERROR_PANIC,
        }
    }
}

pub fn mismatch(message: impl std::fmt::Display) -> Error {
    ilrun::internal::error(ErrorKind::Mismatch, message)
}

/// For a callback to return: the script gets an exception of the type with this full name.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_throw(type_name: ilrun_text, message: ilrun_text) -> ilrun_status {
    ilrun_status::of(|| Err(Error::throw(type_name.required("type_name")?, message.required("message")?)))
}

#[unsafe(no_mangle)]
pub extern "C" fn ilrun_error_free(error: ilrun_status) {
    drop(error.into_result());
}
