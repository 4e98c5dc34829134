//! From files to types: maps assemblies, and resolves their names, tokens and signatures.

pub(crate) mod assembly;
pub(crate) mod binder;
mod compare;
pub(crate) mod core_types;
pub(crate) mod image;
pub(crate) mod index;
mod member_refs;
pub(crate) mod name;
mod removed;
mod runnable;
mod signatures;
pub(crate) mod tokens;
mod unfinished;
