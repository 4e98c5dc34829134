//! Ways to see what a runtime does. None is needed to run a program.
//!
//! [`Trace`], [`PerfMap`], [`Debugger`] and [`Listings`] are each an [`Observer`](ilrun_vm::events::Observer) of a
//! runtime's events. [`bench`](mod@bench) works on what other processes have measured.

pub mod bench;
mod debug;
mod listing;
mod names;
mod perf;
mod trace;

pub use debug::Debugger;
pub use listing::{Listings, Stage};
pub use names::{MethodPattern, find_type};
pub use perf::PerfMap;
pub use trace::{Category, Trace, monotonic_nanoseconds};
