//! Keeps what one run has made for the next: which methods ran, their IR, profiles, bytecode and machine code.
//!
//! It stores code, and no state of the program. Every process loads its own types and runs its own static constructors.
//!
//! | file | what it does |
//! |---|---|
//! | `memory`, `past` | one runtime's view: what it can recall, and what it has to add. Start here, at [`Memory`] |
//! | `store`, `folder` | where archives are kept: in an engine, and on disk |
//! | `archive`, `entry`, `names` | the format: a program's archive, a method's entry in it, and what entries refer to |
//! | `resolver`, `assemblies` | from names to the runtime's symbols, if those still mean what they did |
//! | `save`, `namer` | from symbols to names, and so to the next archive |
//! | `build` | tells this build of ilrun from all others |
//!
//! # Why nothing stale is used
//!
//! What is stored depends on four kinds of thing, and each is checked in one place.
//!
//! 1. **ilrun's build, its settings and the processor** are an archive's [`Key`].
//! 2. **The content of assemblies.** Every name leads to assemblies, and `assemblies` resolves one only if it, and all that
//!    it was seen to refer to, is as it was.
//! 3. **The answers of the program's own resolvers** cannot be foreseen, so each part lists those that it may rest on.
//! 4. **The program's state** is in the [assumptions](ilrun_vm::Assumption) of a piece of machine code.
//!
//! Checksums tell of damage. Whatever cannot be used is an [`Obstacle`], and costs only the time to make it again.
//!
//! Recalling happens within [`Runtime::scouting`](ilrun_vm::Runtime::scouting), so it loads no assembly and runs no managed
//! code. A method whose translation once loaded an assembly is translated in every run, and so loads it at the same moment.

mod archive;
mod assemblies;
mod build;
mod entry;
mod folder;
mod memory;
mod namer;
mod names;
mod obstacle;
mod past;
mod resolver;
mod save;
mod store;

pub use build::Key;
pub use entry::Version;
pub use folder::{Folder, Listed};
pub use memory::{Counts, Memory};
pub use obstacle::Obstacle;
pub use past::Recollection;
pub use store::{Place, Store};

fn encode(value: &impl serde::Serialize) -> Vec<u8> {
    // Most of what is stored fits this, and then takes one allocation.
    postcard::to_extend(value, Vec::with_capacity(512)).expect("all that is stored has a known length")
}

fn decode<'a, T: serde::Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, Obstacle> {
    postcard::from_bytes(bytes).map_err(|_| Obstacle::Damaged)
}
