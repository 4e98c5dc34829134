//! Load contexts, and what is remembered of the assemblies in them.
//!
//! A context is named by the GC handle of its `AssemblyLoadContext`, but the default one by zero, since it exists long
//! before its object does. A collectible one is never unloaded.
//!
//! The loader may load an assembly on a thread that cannot run the program's code. So the load event is not raised by
//! loading: an assembly is *announced* when one of the program's threads first binds to it.

use super::State;
use super::objects::assembly_object;
use crate::arguments::QCall;
use ilrun_vm::{Assembly, LoadContext, Object, Ptr, Result, Runtime, StaticPlace, Thread, Ty};
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::OnceLock;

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
    }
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

pub fn keep_symbols(assembly: Assembly, symbols: Vec<u8>) {
    let runtime = assembly.runtime();
    contexts(runtime).symbols.lock().insert(assembly, runtime.keep(symbols));
}

pub fn symbols_of(assembly: Assembly) -> Option<Ptr<Vec<u8>>> {
    contexts(assembly.runtime()).symbols.lock().get(&assembly).copied()
}

/// The GC handle of an assembly's `AssemblyLoadContext`, unless the program has not yet asked for that object.
pub fn context_handle(assembly: Assembly) -> Option<usize> {
    handle_of(assembly.runtime(), assembly.context)
}

pub fn handle_of(runtime: &Runtime, context: LoadContext) -> Option<usize> {
    if context == LoadContext::DEFAULT { contexts(runtime).default_handle.get().copied() } else { Some(context.0) }
}

pub fn context_class(runtime: &Runtime) -> Result<Ty> {
    runtime.corelib_type("System.Runtime.Loader", "AssemblyLoadContext")
}

/// Whether the assembly is new to a program that listens for the load event. Otherwise it is new no longer.
pub fn awaits_announcement(assembly: Assembly) -> Result<bool> {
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
