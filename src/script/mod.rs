//! The host's handles to what is in an instance.

mod assembly;

pub use assembly::Assembly;
