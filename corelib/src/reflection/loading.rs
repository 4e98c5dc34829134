//! The natives through which a program loads an assembly: from a file, from bytes, or by name.

use super::assembly_names::NameParts;
use super::contexts::{announce, context_of, keep_symbols};
use super::objects::*;
use super::resolution::{FILE_LOAD, resolve};
use super::stack_traces::marked_method;
use crate::arguments::{ObjectSlot, Out, Utf16};
use ilrun_vm::{Assembly, Error, LoadContext, MappedImage, Object, Result, Thread};
use std::path::Path;
use std::sync::Arc;

natives! {
    "System.Runtime.Loader.AssemblyLoadContext" {
        fn IsTracingEnabled() -> bool { false }
    }

    replace "Interop+HostPolicy" {
        /// A failure is thrown instead.
        fn corehost_set_error_writer(_writer: usize) -> usize { 0 }

        /// Serves `AssemblyDependencyResolver`, whose callback takes three lists of paths as C strings.
        fn corehost_resolve_component_dependencies(thread, component: Object, callback: Object) -> Result<i32> {
            let resolve = crate::Library::of(thread).options.resolve_component;
            let resolve = resolve.ok_or_else(|| Error::unimplemented("AssemblyDependencyResolver in this host"))?;
            let lists = resolve(Path::new(&component.text()))
                .map_err(|cause| Error::raise("System.InvalidOperationException", cause))?;
            let lists = lists.map(|list| list + "\0");
            let [assemblies, native, satellites] = lists.each_ref().map(|list| (list.as_ptr() as usize).into());
            let invoke = callback.ty().invoke_method()?;
            thread.call(invoke, &[callback.into(), assemblies, native, satellites]).map(|_| 0)
        }
    }

    qcall {
        fn AssemblyNative_GetAssemblyCount(thread) -> u32 { thread.runtime().pinned_assemblies().len() as u32 }

        /// Profiles of CoreCLR's compiler mean nothing here.
        fn MultiCoreJIT_InternalSetProfileRoot(_folder: Utf16) {}
        fn MultiCoreJIT_InternalStartProfile(_profile: Utf16, _context: usize) {}

        fn AssemblyNative_GetLoadedAssemblies(thread, result: ObjectSlot) -> Result<()> {
            let runtime = thread.runtime();
            let class = runtime.corelib_type("System.Reflection", "Assembly")?;
            array_of(thread, class, &runtime.pinned_assemblies(), |&(it, _)| assembly_object(it)).map(|all| result.set(all))
        }

        fn AssemblyNative_LoadFromPath(
            thread, context: usize, path: Utf16, _native_image: Utf16, result: ObjectSlot,
        ) -> Result<()> {
            let (path, _pin) = (path.text().unwrap_or_default(), thread.runtime().pin_context(LoadContext(context))?);
            if !Path::new(&path).exists() {
                return Err(Error::missing_assembly(path));
            }
            let file = MappedImage::open(Path::new(&path))?;
            assembly_object(load_image(thread, LoadContext(context), file)?).map(|assembly| result.set(assembly))
        }

        fn AssemblyNative_LoadFromStream(
            thread, context: usize, image: Out<u8>, size: u32, symbols: Out<u8>, symbols_size: u32, result: ObjectSlot,
        ) -> Result<()> {
            // SAFETY: CoreLib passed the address of that many.
            let file = MappedImage::from_bytes(unsafe { image.slice(size as usize) }.to_vec())?;
            let _pin = thread.runtime().pin_context(LoadContext(context))?;
            let assembly = load_image(thread, LoadContext(context), file)?;
            if symbols_size > 0 {
                // SAFETY: CoreLib passed the address of that many.
                keep_symbols(assembly, unsafe { symbols.slice(symbols_size as usize) }.to_vec());
            }
            assembly_object(assembly).map(|assembly| result.set(assembly))
        }

        fn AssemblyNative_InternalLoad(
            thread, parts: Out<NameParts>, requester: ObjectSlot, mark: Out<u32>, must_exist: bool, context: ObjectSlot,
            result: ObjectSlot,
        ) -> Result<()> {
            let name = parts.get().name();
            let requester = match requester.get() {
                Some(object) => Some(assembly_of(object)?),
                None if mark.is_null() => None,
                None => marked_method(thread, mark).map(|method| method.owner.assembly),
            };
            let context = context_of(context.get())?.or(requester.map(|assembly| assembly.context));
            match resolve(thread, context.unwrap_or(LoadContext::DEFAULT), requester, &name) {
                Ok(Some(assembly)) => assembly_object(assembly).map(|assembly| result.set(assembly)),
                Ok(None) if must_exist => Err(Error::missing_assembly(&name)),
                Err(failure) if !must_exist && failure.is("System.IO.FileNotFoundException") => Ok(()),
                other => other.map(drop),
            }
        }
    }
}

/// Adds an image to a context, where its name must be new or stand for the very same build. In the default context the
/// application's own file of that name stands for it instead, unless that is older.
fn load_image(thread: &Thread, context: LoadContext, file: MappedImage) -> Result<Assembly> {
    let (runtime, file) = (thread.runtime(), Arc::new(file));
    file.check_runnable()?;
    let (name, mvid) = (file.full_name()?, file.identity()?.1);
    let corelib = runtime.core().corelib;
    if name.name.eq_ignore_ascii_case(corelib.name()) {
        return if corelib.file.identity()?.1 == mvid { Ok(corelib) } else { Err(Error::missing_assembly(name)) };
    }
    let is_own = context == LoadContext::DEFAULT
        && runtime.file_of(&name.name).is_some_and(|own| !crate::context::is_stray(runtime, &own));
    let own = if is_own { runtime.find_assembly(&name.name)? } else { None };
    let assembly = own.map_or_else(|| runtime.add_assembly(context, file), Ok)?;
    if assembly.file.identity()?.1 != mvid && !own.is_some_and(|own| own.is_new_enough(&name)) {
        let message = format!("Could not load file or assembly '{name}'. Assembly with same name is already loaded");
        return Err(Error::raise(FILE_LOAD, message));
    }
    announce(thread, assembly)
}
