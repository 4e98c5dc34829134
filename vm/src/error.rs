//! How Rust code says that a managed exception is, or should be, under way.

use crate::{Object, Runtime, Thread};
use ilrun_gc::{Handle, HandleKind};
use std::fmt;
use std::sync::Weak;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug)]
pub enum Error {
    /// An exception still to be created and thrown. It may be dropped without the program noticing.
    Raise(Box<Raise>),
    /// The thread is unwinding, to a handler that is already chosen or because the runtime is stopping.
    /// This must be passed on.
    Unwinding,
}

/// The description of an exception of CoreLib.
#[derive(Debug)]
pub struct Raise {
    /// The exception's full type name.
    pub class: &'static str,
    /// Without one, the type's default message stands.
    pub message: Option<String>,
    /// Further string fields to set, by name.
    pub fields: Vec<(&'static str, String)>,
    pub(crate) inner: Option<Inner>,
}

/// What is to be an exception's `InnerException`.
#[derive(Debug)]
pub(crate) enum Inner {
    Described(Error),
    Thrown(Kept),
}

/// An object that stays alive while this does.
#[derive(Debug)]
pub(crate) struct Kept {
    runtime: Weak<Runtime>,
    handle: Handle,
}

impl Kept {
    pub fn object(&self, thread: &Thread) -> Option<Object> {
        assert!(std::ptr::eq(self.runtime.as_ptr(), thread.runtime()), "the object is another runtime's");
        // SAFETY: the handle is this one's, and a runtime with a thread is alive.
        unsafe { self.handle.target() }.map(Object::from)
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        // SAFETY: this is the handle's only owner.
        self.runtime.upgrade().inspect(|runtime| unsafe { runtime.heap.free_handle(self.handle) });
    }
}

impl Error {
    #[cold]
    pub fn raise(class: &'static str, message: impl Into<String>) -> Error {
        Error::Raise(Box::new(Raise { class, message: Some(message.into()), fields: Vec::new(), inner: None }))
    }

    /// An exception with its type's default message.
    #[cold]
    pub fn plain(class: &'static str) -> Error {
        Error::Raise(Box::new(Raise { class, message: None, fields: Vec::new(), inner: None }))
    }

    /// Whether it describes an exception of exactly this class.
    pub fn is(&self, class: &str) -> bool {
        matches!(self, Error::Raise(raise) if raise.class == class)
    }

    pub fn with_field(mut self, name: &'static str, value: impl Into<String>) -> Error {
        if let Error::Raise(raise) = &mut self {
            raise.fields.push((name, value.into()));
        }
        self
    }

    pub(crate) fn caused_by(self, cause: Error) -> Error {
        self.with_inner(Inner::Described(cause))
    }

    /// Makes an exception that was caught the inner one.
    pub fn caused_by_object(self, thrown: Object) -> Error {
        let runtime = thrown.runtime();
        let handle = runtime.heap.new_handle(HandleKind::Runtime, Some(thrown.in_heap()));
        self.with_inner(Inner::Thrown(Kept { runtime: runtime.weak(), handle }))
    }

    fn with_inner(mut self, inner: Inner) -> Error {
        if let Error::Raise(raise) = &mut self {
            raise.inner = Some(inner);
        }
        self
    }

    pub fn type_load(message: impl Into<String>) -> Error {
        Error::raise("System.TypeLoadException", message)
    }

    pub fn bad_image(message: impl Into<String>) -> Error {
        Error::raise("System.BadImageFormatException", message)
    }

    pub fn invalid_program(message: impl Into<String>) -> Error {
        Error::raise("System.InvalidProgramException", message)
    }

    /// Something that .NET has and ilrun lacks.
    pub fn unimplemented(what: impl fmt::Display) -> Error {
        Error::raise("System.NotImplementedException", format!("ilrun does not implement {what}."))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Error::Raise(raise) => f.write_str(raise.message.as_deref().unwrap_or(raise.class)),
            Error::Unwinding => f.write_str("a managed exception was thrown"),
        }
    }
}

impl std::error::Error for Error {}

impl From<ilrun_metadata::BadImage> for Error {
    #[cold]
    fn from(cause: ilrun_metadata::BadImage) -> Error {
        Error::bad_image(cause.to_string())
    }
}

macro_rules! faults {
    ($($name:ident = $class:literal $(: $message:literal)?,)*) => {
        /// The exceptions that a single instruction can raise.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
        pub enum Fault { $($name,)* }

        impl Fault {
            pub(crate) const ALL: &[Fault] = &[$(Fault::$name,)*];
        }

        impl From<Fault> for Error {
            #[cold]
            fn from(fault: Fault) -> Error {
                match fault { $(Fault::$name => Error::plain($class)$(.with_field("_message", $message))?,)* }
            }
        }
    };
}

faults! {
    NullReference = "System.NullReferenceException",
    IndexOutOfRange = "System.IndexOutOfRangeException",
    DivideByZero = "System.DivideByZeroException",
    Overflow = "System.OverflowException",
    ArrayTypeMismatch = "System.ArrayTypeMismatchException",
    InvalidCast = "System.InvalidCastException",
    NullDelegateTarget = "System.ArgumentException": "Delegate to an instance method cannot have null 'this'.",
    OutOfMemory = "System.OutOfMemoryException",
    PlatformNotSupported = "System.PlatformNotSupportedException",
    ArgumentOutOfRange = "System.ArgumentOutOfRangeException",
}
