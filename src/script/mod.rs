//! The host's handles to what is in an instance. Each knows its instance, and keeps nothing of it alive but an object.

mod adapters;
mod assembly;
mod class;
mod function;
mod inspection;
mod lookup;
mod matching;
mod mods;
mod object;
mod program;
mod task;
mod warm;

pub(crate) use adapters::bits_of;
pub use assembly::Assembly;
pub use class::Class;
pub(crate) use class::find_class;
pub use function::{Function, Method};
pub use inspection::Field;
pub(crate) use mods::Scripts;
pub use object::Object;
pub(crate) use object::cast;
pub use task::Task;
pub use warm::Warmth;
