//! A .NET 10 runtime that interprets at once and compiles what gets hot.
//!
//! ```no_run
//! use ilrun::{Options, Outcome, Program};
//!
//! let options = Options::new("/usr/share/dotnet/shared/Microsoft.NETCore.App/10.0.0");
//! let program = Program::load("app.dll".as_ref(), options)?;
//! assert_eq!(program.run(&["an argument".to_owned()]), Outcome::Exited(0));
//! # Ok::<(), ilrun::Error>(())
//! ```

// The command line names the API as any other client does.
#[cfg(feature = "cli")]
extern crate self as ilrun;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod compile_queue;
mod options;
mod program;
mod stats;
mod tiering;

pub use options::{Options, Tier};
pub use program::{Error, Outcome, Program};
pub use stats::Stats;
