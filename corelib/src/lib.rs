//! The native half of `System.Private.CoreLib`: what the real class library asks of its runtime.
//!
//! Give a [`Library`] to a runtime. Each module serves one area of CoreLib and declares its natives with the
//! macro in `binding`. Nothing is set up before a program needs it, and a native that is missing throws,
//! when it is called, an exception that names it.

#[macro_use]
mod binding;
mod arguments;
mod arrays;
mod context;
mod diagnostics;
mod environment;
mod exit;
mod fields;
mod gc;
mod instructions;
mod interop;
mod limits;
mod local;
mod math;
mod memory;
mod objects;
pub mod process;
mod program;
pub mod reclaim;
mod reflection;
mod repeatable;
mod spans;
mod streams;
mod strings;
mod threading;
mod value_types;

pub use diagnostics::port::{Port, is_enabled as is_port_enabled};
pub use diagnostics::record::now as monotonic_nanoseconds;
pub use diagnostics::socket::PrivateSocket;
pub use interop::{icu, library_file_names};
pub use limits::{allows_concurrent_collection, heap_limit};
pub use program::run_main;
pub use reflection::{Retention, explain_unloading};
pub use threading::{WaitBreaker, main_stack_size, thread_name};

use binding::{Group, Index};
use ilrun_gc::{Collection, Tracer};
use ilrun_metadata::flags::{method_impls, methods};
use ilrun_metadata::{Blob, Table, Token};
use ilrun_vm::{
    Assembly, AssemblyName, CoreLibrary, Error, Implementation, Method, Native, Object, Origin, Result, Runtime,
    Signature, Thread,
};

const TABLES: &[&[Group]] = &[
    arrays::NATIVES,
    context::NATIVES,
    diagnostics::NATIVES,
    diagnostics::event_sources::NATIVES,
    diagnostics::providers::NATIVES,
    environment::NATIVES,
    exit::NATIVES,
    instructions::NATIVES,
    math::NATIVES,
    memory::NATIVES,
    // The first native that accepts a method is taken, so these come before those that they stand in for.
    repeatable::NATIVES,
    objects::NATIVES,
    streams::NATIVES,
    strings::NATIVES,
    value_types::NATIVES,
];

fn all_natives() -> impl Iterator<Item = &'static Group> + Clone {
    [TABLES, gc::TABLES, interop::TABLES, reflection::TABLES, spans::TABLES, threading::TABLES]
        .into_iter()
        .flatten()
        .copied()
        .flatten()
}

#[derive(Clone, Copy, Debug, Default)]
pub struct LibraryOptions {
    /// Whether the class library may install its process-wide signal and terminal handlers.
    pub own_signals: bool,
    /// Whether the process ends with the runtime, so that nothing need be [taken back](reclaim).
    pub ends_with_process: bool,
    /// Whether the hashes of strings, `HashCode` and objects are the same in every run.
    pub repeatable_hashes: bool,
    pub resolve_component: Option<ComponentResolver>,
    /// Hears, as the program exits, of the contexts that have not unloaded.
    pub report_retentions: Option<fn(&[Retention])>,
}

/// Lists a plug-in's assemblies, its folders of native libraries and its folders of satellite assemblies, each
/// as paths with colons between them, or says why it cannot.
pub type ComponentResolver = fn(&std::path::Path) -> Result<[String; 3], String>;

/// The natives, and all that they keep for one runtime.
#[derive(Default)]
pub struct Library {
    options: LibraryOptions,
    launcher: Option<std::sync::Arc<dyn process::Launcher>>,
    natives: Index,
    context: context::Context,
    diagnostics: diagnostics::State,
    environment: environment::State,
    exit: exit::State,
    gc: gc::State,
    interop: interop::State,
    reclaim: reclaim::State,
    reflection: reflection::State,
    threading: threading::State,
}

impl Library {
    pub fn new(options: LibraryOptions) -> Library {
        Library { options, ..Default::default() }
    }

    #[inline]
    fn of_runtime(runtime: &Runtime) -> &Library {
        runtime.library_as()
    }

    #[inline]
    fn of(thread: &Thread) -> &Library {
        Library::of_runtime(thread.runtime())
    }
}

/// As CoreLib states it, since the framework's folder may have any name.
fn framework_version(runtime: &Runtime) -> Option<&str> {
    let (image, manifest) = (runtime.core().corelib.image(), Token::new(Table::Assembly, 1));
    let value = image.find_attribute(manifest, "System.Reflection", "AssemblyInformationalVersionAttribute")?;
    Blob::new(value.get(2..)?).ser_string().ok()??.split('+').next()
}

/// Stands in for a native that ilrun lacks.
fn missing_native(method: Method) -> Implementation {
    Implementation::Native(Native::new(move |thread, _| {
        let version = framework_version(thread.runtime()).unwrap_or("10");
        let name = binding::native_name(&method);
        Err(Error::unimplemented(format_args!("the native {name} (of {method}) that .NET {version} needs")))
    }))
}

impl CoreLibrary for Library {
    fn bind(&self, method: Method) -> Result<Option<Implementation>> {
        if let Origin::Dynamic(_) = method.origin {
            return reflection::dynamic_body(method).map(Some);
        }
        let is_corelib = method.owner.assembly.is_corelib();
        if is_corelib && let Some(native) = self.natives.find(method)? {
            return Ok(Some(native));
        }
        let image = method.owner.assembly.image();
        if method.flags & methods::PINVOKE_IMPL != 0 {
            let library = image.impl_map_of(method.row).map(|import| image.module_ref(import.scope)).transpose()?;
            return Ok(Some(match library.map_or("", |library| library.name) {
                "QCall" if is_corelib => diagnostics::session_writer(method).unwrap_or_else(|| missing_native(method)),
                library => reclaim::watch_import(method, library, interop::import(method)),
            }));
        }
        if method.impl_flags & method_impls::INTERNAL_CALL != 0 {
            return Ok(Some(missing_native(method)));
        }
        if image.method_def(method.row)?.rva == 0 {
            return reflection::accessor_body(method);
        }
        Ok(None)
    }

    fn owns_file(&self, runtime: &Runtime, file: &std::path::Path) -> bool {
        // A host may load any assembly under any name.
        self.options.ends_with_process && !context::is_unlisted(runtime, file)
    }

    fn bind_assembly(&self, from: Assembly, name: &AssemblyName) -> Result<Assembly> {
        reflection::bind_reference(from, name)
    }

    fn native_entry(&self, _: &Thread, method: Method) -> Result<usize> {
        interop::native_entry(method)
    }

    fn refusal_of(&self, callback: Method) -> ilrun_vm::Error {
        interop::refusal_of(callback)
    }

    fn unmanaged_call(&self, caller: Method, signature: &Signature) -> Result<Method> {
        Ok(interop::unmanaged_call(caller, signature))
    }

    fn report_unhandled(&self, thread: &Thread, exception: Object) -> Result<()> {
        exit::report_unhandled(thread, exception)
    }

    fn before_throw(&self, thread: &Thread, exception: Object) -> Result<()> {
        diagnostics::before_throw(thread, exception)
    }

    fn trace(&self, tracer: &mut Tracer) {
        self.reclaim.before_collection();
        self.threading.trace(tracer);
    }

    fn after_collection(&self, thread: &Thread, collection: Collection) {
        gc::after_collection(thread, collection);
    }

    fn forget(&self, is_freed: &dyn Fn(ilrun_vm::Lifetime) -> bool) {
        self.interop.forget(is_freed);
        self.reflection.forget(is_freed);
    }

    fn after_stop(&self) {
        self.threading.wake_all();
        self.reclaim.after_stop();
    }
}
