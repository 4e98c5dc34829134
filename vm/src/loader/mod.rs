//! From files to types: maps assemblies, and resolves their names, tokens and signatures.

pub(crate) mod assembly;
pub(crate) mod binder;
pub(crate) mod core_types;
pub(crate) mod image;
pub(crate) mod name;
mod removed;
mod signatures;
pub(crate) mod tokens;
