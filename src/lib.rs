#![doc = include_str!("../docs/embedding.md")]

// The command line names the API as any other client does.
#[cfg(feature = "cli")]
extern crate self as ilrun;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod compile;
mod compile_queue;
mod engine;
mod error;
mod host;
mod instance;
mod options;
mod preload;
mod program;
mod script;
mod stats;
mod tiering;
mod value;

pub use compile::{Diagnostic, Script};
pub use engine::Engine;
pub use error::{Error, ErrorKind, Exception, Result};
pub use host::{Api, Closure, Event, HostFunction, UserValue};
pub use instance::{Instance, Interrupter};
pub use options::{Options, Tier};
pub use preload::Warmth;
pub use script::{Assembly, Class, Function, Method, Object, Task};
pub use stats::Stats;
pub use value::{HostClass, Pass, Plain, Signature, Span, Type, Value};

/// For ilrun's own macro and C API. It may change in any version.
#[doc(hidden)]
pub mod internal {
    pub use crate::host::HostValue;
    pub use crate::value::{Dynamic, Layout, Variadic};

    pub fn error(kind: crate::ErrorKind, message: impl std::fmt::Display) -> crate::Error {
        crate::Error::new(kind, message)
    }
}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
