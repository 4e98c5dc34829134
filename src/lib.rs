#![doc = include_str!("../docs/embedding.md")]

mod cache;
mod compiler;
mod engine;
mod error;
mod host;
mod instance;
#[doc(hidden)]
pub mod internal;
mod options;
mod script;
mod stats;
mod trace;
mod unloading;
mod value;

pub use cache::Cache;
pub use compiler::{Build, Diagnostic, Profile, Script};
pub use engine::Engine;
pub use error::{Error, ErrorKind, Exception, Result};
pub use host::{Api, Async, Closure, Event, HostFunction, UserValue};
pub use ilrun_corelib::Retention;
pub use ilrun_tiering::Tier;
pub use instance::{Instance, Interrupter};
pub use options::Options;
pub use script::{Assembly, Class, Field, Function, Method, Object, Task, Warmth};
pub use stats::Stats;
pub use value::{HostClass, Pass, Plain, Signature, Span, Type, Value};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
