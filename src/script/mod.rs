//! The host's handles to what is in an instance. Each knows its instance, and keeps nothing of it alive but an object.

mod assembly;
mod class;
mod compile;
mod function;
mod lookup;
mod object;
mod program;
mod task;
mod warm;

pub use assembly::Assembly;
pub use class::Class;
pub(crate) use class::find_class;
pub use compile::{Diagnostic, Script};
pub use function::{Function, Method};
pub use object::Object;
pub(crate) use object::cast;
pub use task::Task;
pub use warm::Warmth;
