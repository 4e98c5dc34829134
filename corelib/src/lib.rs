//! The native half of `System.Private.CoreLib`: what the real class library asks of its runtime.
//!
//! Give a [`Library`] to a runtime. Each module serves one area of CoreLib and declares its natives with the
//! macro in `binding`. Nothing is set up before a program needs it, and a native that is missing throws,
//! when it is called, an exception that names it.

#[macro_use]
mod binding;
mod arguments;
mod math;
mod reflection;
mod strings;

use binding::{Group, Index};
use ilrun_metadata::flags::{method_impls, methods};
use ilrun_vm::{CoreLibrary, Error, Implementation, Method, Native, Object, Result, Runtime, Signature, Thread};
use std::any::Any;

const TABLES: &[&[Group]] = &[math::NATIVES, strings::NATIVES];

fn all_natives() -> impl Iterator<Item = &'static Group> + Clone {
    TABLES.iter().chain(reflection::TABLES).copied().flatten()
}

#[derive(Clone, Copy, Debug, Default)]
pub struct LibraryOptions {
    /// Whether the class library may install its process-wide signal and terminal handlers.
    pub own_signals: bool,
}

/// The natives, and all that they keep for one runtime.
pub struct Library {
    options: LibraryOptions,
    natives: Index,
    reflection: reflection::State,
}

impl Library {
    pub fn new(options: LibraryOptions) -> Library {
        Library { options, natives: Index::new(all_natives()), reflection: Default::default() }
    }

    #[inline]
    fn of_runtime(runtime: &Runtime) -> &Library {
        let library: &dyn Any = &*runtime.library;
        library.downcast_ref().expect("natives run only in the runtime whose library bound them")
    }

    #[inline]
    fn of(thread: &Thread) -> &Library {
        Library::of_runtime(thread.runtime())
    }
}

/// Stands in for a native that ilrun lacks.
fn missing_native(method: Method) -> Implementation {
    Implementation::Native(Native::new(move |thread, _| {
        let version = thread.runtime().config.framework.file_name().unwrap_or_default().display();
        let name = binding::native_name(method);
        Err(Error::unimplemented(format_args!("the native {name} (of {method}) that .NET {version} needs")))
    }))
}

impl CoreLibrary for Library {
    fn bind(&self, method: Method) -> Result<Option<Implementation>> {
        let is_corelib = method.owner.assembly.is_corelib();
        if is_corelib && let Some(native) = self.natives.find(method)? {
            return Ok(Some(native));
        }
        if method.flags & methods::PINVOKE_IMPL != 0 || method.impl_flags & method_impls::INTERNAL_CALL != 0 {
            return Ok(Some(missing_native(method)));
        }
        if method.owner.assembly.image().method_def(method.row)?.rva == 0 {
            return reflection::bind_extern(method);
        }
        Ok(None)
    }

    fn native_entry(&self, _: &Thread, _: Method) -> Result<usize> {
        Err(Error::unimplemented("callbacks from native code"))
    }

    fn unmanaged_call(&self, _: Method, _: &Signature) -> Result<Method> {
        Err(Error::unimplemented("calls through unmanaged function pointers"))
    }

    fn report_unhandled(&self, _: &Thread, exception: Object) -> Result<()> {
        eprintln!("Unhandled exception. {}", exception.ty());
        Ok(())
    }

    fn after_collection(&self, _: &Thread) {}
}
