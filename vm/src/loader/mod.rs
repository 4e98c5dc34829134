//! From files to types: maps assemblies, and resolves their names, tokens and signatures.
//!
//! IL names everything by *token*, a row in its own assembly's metadata. To run `call 0x0A000007`, the loader follows a
//! chain of such rows, and reads nothing else:
//!
//! | step | from | to | where |
//! |---|---|---|---|
//! | 1 | the token | a MemberRef row: a parent type, a name and a signature | [`tokens`] |
//! | 2 | the parent's TypeRef row | an AssemblyRef row, a namespace and a name | [`assembly`] |
//! | 3 | the assembly's name | a file, which is mapped | [`binder`], [`image`] |
//! | 4 | the type's name | a TypeDef row, or a forwarder that leads back to step 3 | [`assembly`] |
//! | 5 | that row and any generic arguments | a type that is laid out and validated | `signatures`, [`crate::types`] |
//! | 6 | the method's name and signature | a MethodDef row of that type or of a base class | `member_refs`, `compare` |
//!
//! Each step is taken only when some code needs it, so a program may mention an assembly that is missing as long as it
//! never uses it. Damage comes back as a `BadImageFormatException`, and what does not fit as a `TypeLoadException` or a
//! missing member. Failures are not remembered: a resolver may supply later what is missing now.
//!
//! Any thread may load, and holds no lock while it computes. Two that race may both do the work, but the first result is
//! kept and given to both. That makes addresses unique, so types, methods and assemblies are compared by address.

pub(crate) mod assembly;
pub(crate) mod binder;
mod compare;
pub(crate) mod core_types;
pub(crate) mod history;
pub(crate) mod image;
pub(crate) mod index;
mod member_refs;
pub(crate) mod name;
mod removed;
mod runnable;
mod signatures;
pub(crate) mod tokens;
mod unfinished;
