//! Reflection, assembly loading and code made at run time.
//!
//! CoreLib's handles are the runtime's own pointers: a method handle is a `Method`, a field handle a `Field`,
//! and the handle of an assembly, of its one module and of that module's metadata is the `Assembly`.

mod accessors;
mod activation;
mod assemblies;
mod assembly_names;
mod attributes;
mod contexts;
mod delegates;
mod dynamic_methods;
mod emit;
mod enums;
mod fields;
mod guids;
mod invoke;
mod loading;
mod metadata_import;
mod methods;
mod modules;
mod named_arguments;
mod names;
mod objects;
mod pseudo_attributes;
mod resolution;
mod retention;
mod signatures;
mod stack_traces;
mod types;

pub use accessors::accessor_body;
pub use attributes::type_named;
pub use contexts::context_handle;
pub use dynamic_methods::dynamic_body;
pub use named_arguments::NamedArguments;
pub use objects::assembly_object;
pub use resolution::bind_reference;
pub use retention::{Retention, explain_unloading};

use crate::Library;
use crate::binding::Group;
use ilrun_vm::{Assembly, Runtime};
use std::sync::OnceLock;

pub const TABLES: &[&[Group]] = &[
    accessors::NATIVES,
    activation::NATIVES,
    assemblies::NATIVES,
    attributes::NATIVES,
    contexts::NATIVES,
    delegates::NATIVES,
    dynamic_methods::NATIVES,
    emit::NATIVES,
    enums::NATIVES,
    fields::NATIVES,
    invoke::NATIVES,
    loading::NATIVES,
    metadata_import::NATIVES,
    methods::NATIVES,
    modules::NATIVES,
    signatures::NATIVES,
    stack_traces::NATIVES,
    types::NATIVES,
];

/// What reflection keeps for one runtime.
#[derive(Default)]
pub struct State {
    /// The assembly whose `Main` was started.
    pub entry_assembly: OnceLock<Assembly>,
    contexts: contexts::Contexts,
}

impl State {
    pub fn forget(&self, is_freed: &dyn Fn(ilrun_vm::Lifetime) -> bool) {
        self.contexts.forget(is_freed);
    }

    fn of(runtime: &Runtime) -> &State {
        &Library::of_runtime(runtime).reflection
    }
}
