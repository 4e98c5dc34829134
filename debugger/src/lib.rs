//! A debugger for C#. It lives in the process that it debugs, and speaks the Debug Adapter Protocol on a socket.
//!
//! Methods that have symbols stay in the interpreter, and call the [`Debugger`] before each statement and return and after
//! each call. The class library tiers up as usual. So a breakpoint is only an entry in a table, and no code is patched.
//!
//! | module | its job |
//! |---|---|
//! | `control` | stops threads and lets them go. Start reading here |
//! | `session` | answers an editor's requests |
//! | `sources` | says where each method is in the source, and which of its instructions are watched |
//! | `breakpoints`, `stepping` | decide whether a thread stops where it is |
//! | `frames`, `variables` | describe stacks and values |
//! | `evaluate` | parses and runs C# expressions |
//! | `memory`, `limit` | read and write values and call methods, within a time limit |
#![deny(unsafe_code)]

mod breakpoints;
mod control;
mod evaluate;
mod frames;
mod limit;
#[allow(unsafe_code)]
mod memory;
pub mod names;
pub mod protocol;
mod session;
mod sources;
mod stepping;
mod variables;

pub use control::Debugger;
pub use session::capabilities;
pub use sources::read_symbols;

/// Why a request or an expression has no result, in words for the user.
#[derive(Debug)]
pub struct Failure(pub String);

type Outcome<T> = Result<T, Failure>;

impl<T: std::fmt::Display> From<T> for Failure {
    fn from(cause: T) -> Failure {
        Failure(cause.to_string())
    }
}

macro_rules! fail {
    ($($words:tt)*) => {
        return Err($crate::Failure(format!($($words)*)))
    };
}
use fail;
