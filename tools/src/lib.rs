//! Ways to see what a runtime does. None is needed to run a program.
//!
//! [`Trace`], [`PerfMap`], [`Debugger`] and [`Listings`] are each an [`Observer`](ilrun_vm::events::Observer) of a
//! runtime's events. [`verify`] checks an assembly without running it, and [`bench`](mod@bench) times a method in other
//! processes. The command line only gives them their arguments and prints what they find.

pub mod bench;
mod debug;
mod listing;
mod names;
mod perf;
mod trace;
pub mod verify;

pub use debug::Debugger;
pub use listing::{Listings, Stage};
pub use names::{MethodPattern, instantiate};
pub use perf::PerfMap;
pub use trace::{Category, Trace};

/// These errors are only ever shown.
type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;
