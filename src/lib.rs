//! A .NET 10 runtime that interprets at once and compiles what gets hot.
//!
//! ```no_run
//! use ilrun::{Engine, Instance, Options};
//!
//! let instance = Instance::new(&Engine::new()?, Options::new())?;
//! assert_eq!(instance.load("app.dll")?.run_main(&["an argument".to_owned()])?, 0);
//! # Ok::<(), ilrun::Error>(())
//! ```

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
pub use host::{Api, Closure, Event, HostFunction};
pub use instance::{Instance, Interrupter};
pub use options::{Options, Tier};
pub use preload::Warmth;
pub use script::{Assembly, Class, Function, Method, Object, Task};
pub use stats::Stats;
pub use value::{HostClass, Pass, Plain, Signature, Span, Type, Value};

/// For ilrun's own macro and C API. It may change in any version.
#[doc(hidden)]
pub mod internal {
    pub use crate::value::{Dynamic, Layout, Variadic};
}
