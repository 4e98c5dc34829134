//! Marks what a program can reach, remembers why, and trims its assemblies to that.
//!
//! Give a [`Marker`] its roots, and call [`Marker::advance`] until it has finished. Then ask it for a [`Report`], for
//! the chain that leads to a name, or for a trimmed copy of each assembly.
//!
//! The marker follows metadata, so a generic method counts once for all its instantiations. What it marks includes
//! every method that can run, unless it has a [blind spot](Marker::blind_spot).
#![forbid(unsafe_code)]

mod annotations;
mod attributes;
mod error;
mod linker_xml;
mod live_code;
mod marker;
mod marks;
mod report;
mod substitutions;
mod trim;
mod world;

pub use error::{Error, Result};
pub use marker::{Marker, Trust, Warning};
pub use report::{Absence, AssemblyUse, Import, Link, Report, Share};
pub use trim::without_native_code;
pub use world::{AssemblyId, Files, Search};
