//! Load contexts, and the order in which the program is asked for an assembly that a name stands for.
//!
//! A context is named by the GC handle of its `AssemblyLoadContext`. A collectible one is never unloaded.
//! Only the program's own threads call its resolvers and raise its events. A background thread that would
//! have to is refused, and nothing remembers that.

use super::State;
use super::objects::*;
use super::stack_traces::marked_method;
use crate::arguments::{ObjectSlot, Out, QCall, Utf16};
use ilrun_vm::{
    Assembly, AssemblyName, Error, LoadContext, MappedImage, Object, Passed, Ptr, Result, Runtime, StaticPlace, Thread,
    Ty,
};
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};
use std::path::Path;
use std::sync::{Arc, OnceLock};

const FILE_LOAD: &str = "System.IO.FileLoadException";

#[derive(Default)]
pub struct Contexts {
    /// The GC handle of `AssemblyLoadContext.Default`, once the program has asked for that.
    default_handle: OnceLock<usize>,
    collectible: Mutex<FxHashSet<LoadContext>>,
    /// Dynamic assemblies that were made with `RunAndCollect`.
    collectible_assemblies: Mutex<FxHashSet<Assembly>>,
    /// The assemblies whose load event has been raised, or had no handler.
    announced: Mutex<FxHashSet<Assembly>>,
    /// The portable PDBs that came with images in memory.
    symbols: Mutex<FxHashMap<Assembly, Ptr<Vec<u8>>>>,
}

fn contexts(runtime: &Runtime) -> &Contexts {
    &State::of(runtime).contexts
}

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
        fn AssemblyNative_InitializeAssemblyLoadContext(
            thread, handle: *const usize, is_default: bool, is_collectible: bool,
        ) -> usize {
            let (runtime, context) = (thread.runtime(), LoadContext(handle as usize));
            if is_default {
                contexts(runtime).default_handle.get_or_init(|| context.0);
                return LoadContext::DEFAULT.0;
            }
            if is_collectible {
                // Its own handle is weak, and its assemblies may need it for as long as they exist.
                // SAFETY: a handle is the address of a reference.
                unsafe { Object::from_address(handle.read()) }.map(Object::root_for_good);
                contexts(runtime).collectible.lock().insert(context);
            }
            context.0
        }

        fn AssemblyNative_PrepareForAssemblyLoadContextRelease(_context: usize, _strong_handle: usize) {}
        fn AssemblyNative_GetLoadContextForAssembly(assembly: QCall<Assembly>) -> usize { assembly.0.context.0 }
        fn AssemblyNative_GetAssemblyCount(thread) -> u32 { thread.runtime().assemblies().len() as u32 }

        /// Profiles of CoreCLR's compiler mean nothing here.
        fn MultiCoreJIT_InternalSetProfileRoot(_folder: Utf16) {}
        fn MultiCoreJIT_InternalStartProfile(_profile: Utf16, _context: usize) {}

        fn AssemblyNative_GetLoadedAssemblies(thread, result: ObjectSlot) -> Result<()> {
            let runtime = thread.runtime();
            let class = runtime.corelib_type("System.Reflection", "Assembly")?;
            array_of(thread, class, runtime.assemblies(), assembly_object).map(|all| result.set(all))
        }

        fn AssemblyNative_LoadFromPath(
            thread, context: usize, path: Utf16, _native_image: Utf16, result: ObjectSlot,
        ) -> Result<()> {
            let path = path.text().unwrap_or_default();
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
            let (runtime, assembly) = (thread.runtime(), load_image(thread, LoadContext(context), file)?);
            if symbols_size > 0 {
                contexts(runtime)
                    .symbols
                    .lock()
                    // SAFETY: CoreLib passed the address of that many.
                    .insert(assembly, runtime.keep(unsafe { symbols.slice(symbols_size as usize) }.to_vec()));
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

/// CoreLib's `NativeAssemblyNameParts`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct NameParts {
    name: Utf16,
    version: [u16; 4],
    culture: Utf16,
    key: Out<u8>,
    key_length: u32,
    flags: u32,
}

impl NameParts {
    pub fn name(self) -> AssemblyName {
        AssemblyName {
            name: self.name.text().unwrap_or_default(),
            version: self.version,
            culture: self.culture.text(),
            // SAFETY: CoreLib passed the address of that many.
            key: (!self.key.is_null()).then(|| unsafe { self.key.slice(self.key_length as usize) }.to_vec()),
            flags: self.flags,
        }
    }
}

/// A managed `AssemblyName`.
pub fn name_object(thread: &Thread, name: &AssemblyName) -> Result<Object> {
    let wide = |text: &str| text.encode_utf16().chain([0]).collect::<Vec<u16>>();
    let (simple, culture) = (wide(&name.name), wide(name.culture.as_deref().unwrap_or_default()));
    let key = name.key.as_deref();
    let version = name.version.iter().rev().fold(0, |packed, &part| packed << 16 | usize::from(part));
    // The words of a `NameParts`.
    let parts = [
        simple.as_ptr() as usize,
        version,
        name.culture.as_ref().map_or(0, |_| culture.as_ptr() as usize),
        key.map_or(0, |key| key.as_ptr() as usize),
        key.map_or(0, <[u8]>::len) | (name.flags as usize) << 32,
    ];
    let class = thread.runtime().corelib_type("System.Reflection", "AssemblyName")?;
    let (constructor, object) =
        (class.find_method_where(".ctor", 1, |types| types[0].is_type_desc())?, thread.new_object(class)?);
    // SAFETY: the parts are a `NativeAssemblyNameParts`, and outlast the call with what they point at.
    thread.call(constructor, &[object.into(), unsafe { Passed::pointer(parts.as_ptr()) }]).map(|_| object)
}

/// The context that an `AssemblyLoadContext` stands for.
pub fn context_of(object: Option<Object>) -> Result<Option<LoadContext>> {
    object.map(|object| crate::fields::get(object, "_nativeAssemblyLoadContext").map(LoadContext)).transpose()
}

pub fn mark_collectible(assembly: Assembly) {
    contexts(assembly.runtime()).collectible_assemblies.lock().insert(assembly);
}

pub fn is_collectible(assembly: Assembly) -> bool {
    let contexts = contexts(assembly.runtime());
    contexts.collectible.lock().contains(&assembly.context)
        || contexts.collectible_assemblies.lock().contains(&assembly)
}

pub fn symbols_of(assembly: Assembly) -> Option<Ptr<Vec<u8>>> {
    contexts(assembly.runtime()).symbols.lock().get(&assembly).copied()
}

/// The GC handle of an assembly's `AssemblyLoadContext`, unless the program has not yet asked for that object.
pub fn context_handle(assembly: Assembly) -> Option<usize> {
    let default = contexts(assembly.runtime()).default_handle.get().copied();
    if assembly.context == LoadContext::DEFAULT { default } else { Some(assembly.context.0) }
}

fn context_class(runtime: &Runtime) -> Result<Ty> {
    runtime.corelib_type("System.Runtime.Loader", "AssemblyLoadContext")
}

/// The assembly that a reference in metadata stands for.
pub fn bind_reference(from: Assembly, name: &AssemblyName) -> Result<Assembly> {
    let runtime = from.runtime();
    if let Some(assembly) = settled(runtime, from.context, name)?
        && !awaits_announcement(assembly)?
    {
        return Ok(assembly);
    }
    runtime.with_current_thread(|thread| {
        let found = thread.map(|thread| resolve(thread, from.context, Some(from), name)).transpose()?;
        found.flatten().ok_or_else(|| Error::missing_assembly(name))
    })
}

/// The failure to load an assembly, given what one of the program's resolvers threw.
fn failure_from(thrown: Object, name: &AssemblyName) -> Result<Error> {
    let is_a = |namespace, class| thrown.ty().ancestry().any(|ancestor| ancestor.is_core(namespace, class));
    let cause = thrown.get("_message")?.map_or_else(|| thrown.ty().to_string(), Object::text);
    let message = format!("Could not load file or assembly '{name}'. {cause}");
    let failure = match () {
        () if is_a("System.IO", "FileNotFoundException") => Error::missing_assembly(name),
        () if is_a("System", "BadImageFormatException") => Error::bad_image(message),
        () => Error::raise(FILE_LOAD, message).with_field("<FileName>k__BackingField", name.to_string()),
    };
    Ok(failure.caused_by_object(thrown))
}

/// What a name stands for, if the program has no say in it.
fn settled(runtime: &Runtime, context: LoadContext, name: &AssemblyName) -> Result<Option<Assembly>> {
    let (corelib, culture) = (runtime.core().corelib, name.culture.as_deref().unwrap_or_default());
    if name.name.eq_ignore_ascii_case(corelib.name()) {
        return Ok(Some(corelib));
    }
    let has_files = context == LoadContext::DEFAULT && culture.is_empty();
    let file = if has_files { runtime.find_assembly(&name.name)? } else { None };
    Ok(file.filter(|file| file.is_new_enough(name)).or_else(|| runtime.bound_assembly(context, name)))
}

/// One means of finding an assembly.
type Step<'a> = &'a dyn Fn() -> Result<Option<Assembly>>;

/// Finds an assembly by every means, in dotnet's order, and makes the answer stand.
fn resolve(
    thread: &Thread,
    context: LoadContext,
    requester: Option<Assembly>,
    name: &AssemblyName,
) -> Result<Option<Assembly>> {
    let (runtime, culture) = (thread.runtime(), name.culture.as_deref().unwrap_or_default());
    // CoreLib asks for these while it words an exception, which is no time to run the program's handlers.
    if name.name.strip_suffix(".resources") == Some(runtime.core().corelib.name()) {
        return Ok(None);
    }
    let is_custom = context != LoadContext::DEFAULT;
    // The loader may drop an error, so an exception from a resolver must not be left under way.
    let ask = |resolver: Step| thread.catching(resolver)?.or_else(|thrown| Err(failure_from(thrown, name)?));
    let own = |method| ask(&|| ask_context(thread, context, method, name));
    let steps: [(bool, Step); 7] = [
        (true, &|| settled(runtime, context, name)),
        (is_custom, &|| own("Resolve")),
        (is_custom && culture.is_empty(), &|| settled(runtime, LoadContext::DEFAULT, name)),
        (!culture.is_empty(), &|| own("ResolveSatelliteAssembly")),
        (is_custom && culture.is_empty(), &|| {
            ask(&|| ask_context(thread, LoadContext::DEFAULT, "ResolveUsingResolvingEvent", name))
        }),
        (true, &|| own("ResolveUsingResolvingEvent")),
        (true, &|| ask(&|| raise_resolve_event(thread, "OnAssemblyResolve", requester, &name.to_string()))),
    ];
    let found = steps.iter().filter(|(applies, _)| *applies).find_map(|(_, step)| step().transpose()).transpose()?;
    let found = found.map(|assembly| runtime.bind_name(context, name, assembly));
    found.map(|assembly| announce(thread, assembly)).transpose()
}

/// Calls one of the static methods of `AssemblyLoadContext` that take a context's handle and a name.
fn ask_context(thread: &Thread, context: LoadContext, method: &str, name: &AssemblyName) -> Result<Option<Assembly>> {
    let (runtime, class) = (thread.runtime(), context_class(thread.runtime())?);
    let mut handle = context.0;
    if context == LoadContext::DEFAULT {
        thread.call(class.find_method("get_Default", 0)?, &[])?;
        let Some(&default) = contexts(runtime).default_handle.get() else { return Ok(None) };
        handle = default;
    }
    let words = [handle.into(), name_object(thread, name)?.into()];
    thread.call_for_object(class.find_method(method, 2)?, &words)?.map(assembly_of).transpose()
}

/// Raises `AssemblyResolve`, `TypeResolve` or `ResourceResolve`, given the method of CoreLib that does so.
pub fn raise_resolve_event(
    thread: &Thread,
    method: &str,
    requester: Option<Assembly>,
    name: &str,
) -> Result<Option<Assembly>> {
    let words = [requester.map(assembly_object).transpose()?.into(), thread.new_string(name)?.into()];
    let method = context_class(thread.runtime())?.find_method(method, 2)?;
    thread.call_for_object(method, &words)?.map(assembly_of).transpose()
}

/// Whether the assembly is new to a program that listens for the load event. Otherwise it is new no longer.
fn awaits_announcement(assembly: Assembly) -> Result<bool> {
    let runtime = assembly.runtime();
    let announced = &contexts(runtime).announced;
    if assembly.is_corelib() || announced.lock().contains(&assembly) {
        return Ok(false);
    }
    let has_handler = match context_class(runtime)?.find_field("AssemblyLoad")?.static_place()? {
        // SAFETY: this is the address of a static field that holds a reference.
        StaticPlace::Address(address) => (unsafe { (address as *const usize).read_volatile() }) != 0,
        _ => true,
    };
    if !has_handler {
        announced.lock().insert(assembly);
    }
    Ok(has_handler)
}

/// Raises the load event, once for each assembly. As on dotnet, what a handler throws is dropped.
pub fn announce(thread: &Thread, assembly: Assembly) -> Result<Assembly> {
    let runtime = thread.runtime();
    if awaits_announcement(assembly)? && contexts(runtime).announced.lock().insert(assembly) {
        let (raise, object) = (context_class(runtime)?.find_method("OnAssemblyLoad", 1)?, assembly_object(assembly)?);
        let _ = thread.catching(|| thread.call(raise, &[object.into()]))?;
    }
    Ok(assembly)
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
    let is_own = context == LoadContext::DEFAULT && runtime.file_of(&name.name).is_some();
    let own = if is_own { runtime.find_assembly(&name.name)? } else { None };
    let assembly = own.map_or_else(|| runtime.add_assembly(context, file), Ok)?;
    if assembly.file.identity()?.1 != mvid && !own.is_some_and(|own| own.is_new_enough(&name)) {
        let message = format!("Could not load file or assembly '{name}'. Assembly with same name is already loaded");
        return Err(Error::raise(FILE_LOAD, message));
    }
    announce(thread, assembly)
}
