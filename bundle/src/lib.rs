//! Lists what a program depends on, and writes a *bundle*: a folder that runs it where no .NET is installed.
//!
//! `ilrun-reach` knows assemblies, and this crate knows the files around them. The work has four steps:
//!
//! 1. [`Roots::mark`] finds the program's frameworks and packages as a run would, and marks what it reaches.
//! 2. A [`Listing`] says which assemblies and native libraries that is, and which are missing. `ilrun deps` ends here.
//! 3. `plan` decides which files the bundle has, where, and which are trimmed.
//! 4. `folder` writes them beside the destination, and swaps the result into place.
//!
//! [`Bundle::write`] does all four. A bundle's executable is a copy of ilrun, which finds its program through
//! [`archive_in, launch_arguments`].
#![forbid(unsafe_code)]

mod content;
mod folder;
mod libraries;
mod listing;
mod marking;
mod plan;
mod training;
mod write;

pub use folder::{archive_in, launch_arguments};
pub use libraries::{Library, Place};
pub use listing::Listing;
pub use marking::{Marked, Roots, Subject};
pub use plan::Extent;
pub use training::train;
pub use write::{Bundle, Total, Written};

/// These errors are only ever shown. Each names the file that it is about.
type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;
