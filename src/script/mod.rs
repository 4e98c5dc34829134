//! The host's handles to what is in an instance. Each knows its instance, and keeps nothing of it alive but an object.

mod assembly;
mod class;
mod function;
mod lookup;
mod object;
mod task;

pub use assembly::Assembly;
pub use class::Class;
pub(crate) use class::find_class;
pub use function::{Function, Method};
pub use object::Object;
pub(crate) use object::cast;
pub use task::Task;
