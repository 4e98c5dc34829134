//! Load contexts, and what is remembered of the assemblies in them.
//!
//! A context is named by the GC handle of its `AssemblyLoadContext`, but the default one by zero, since it exists long
//! before its object does. A collectible one is named by its [`Lifetime`].
//!
//! As on dotnet, that lifetime is pinned until the program calls `Unload`, or drops the object, whose finalizer does. From
//! then on the lifetime keeps the object alive, and not the other way round.
//!
//! The loader may load an assembly on a thread that cannot run the program's code. So the load event is not raised by
//! loading: an assembly is *announced* when one of the program's threads first binds to it.

use super::State;
use super::objects::assembly_object;
use crate::arguments::QCall;
use crate::gc::handles::Root;
use ilrun_gc::{Address, Handle, HandleKind};
use ilrun_vm::{Assembly, Fault, Lifetime, LoadContext, Object, Pin, Ptr, Result, Runtime, StaticPlace, Thread, Ty};
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::{Arc, OnceLock};

#[derive(Default)]
pub struct Contexts {
    /// The GC handle of `AssemblyLoadContext.Default`, once the program has asked for that.
    default_handle: OnceLock<usize>,
    collectible: Mutex<FxHashMap<LoadContext, Collectible>>,
    /// The names and objects of those that have been told to unload.
    pub(super) unloading: Mutex<Vec<(String, Arc<Root>)>>,
    /// The assemblies whose load event has been raised, or had no handler.
    announced: Mutex<FxHashSet<Assembly>>,
    /// The portable PDBs that came with images in memory.
    symbols: Mutex<FxHashMap<Assembly, Ptr<Vec<u8>>>>,
}

struct Collectible {
    lifetime: Lifetime,
    /// The weak GC handle of its object.
    handle: usize,
    pin: Option<Pin>,
}

impl Contexts {
    pub fn forget(&self, is_freed: &dyn Fn(Lifetime) -> bool) {
        self.collectible.lock().retain(|_, context| !is_freed(context.lifetime));
        self.unloading.lock().retain(|(_, object)| object.has_target());
        self.announced.lock().retain(|assembly| !is_freed(assembly.lifetime));
        self.symbols.lock().retain(|assembly, _| !is_freed(assembly.lifetime));
    }
}

pub(super) fn contexts(runtime: &Runtime) -> &Contexts {
    &State::of(runtime).contexts
}

natives! {
    qcall {
        fn AssemblyNative_InitializeAssemblyLoadContext(
            thread, handle: *const usize, is_default: bool, is_collectible: bool,
        ) -> Result<usize> {
            let (runtime, context) = (thread.runtime(), LoadContext(handle as usize));
            if is_default {
                contexts(runtime).default_handle.get_or_init(|| context.0);
                return Ok(LoadContext::DEFAULT.0);
            }
            if !is_collectible {
                return Ok(context.0);
            }
            let pin = thread.new_lifetime()?;
            let lifetime = pin.lifetime();
            // SAFETY: CoreLib leaves the handle to the runtime.
            Handle::from_address(Address::from_ptr(handle)).inspect(|&handle| unsafe { lifetime.adopt(handle) });
            let known = Collectible { lifetime, handle: context.0, pin: Some(pin) };
            contexts(runtime).collectible.lock().insert(lifetime.context(), known);
            Ok(lifetime.context().0)
        }

        fn AssemblyNative_PrepareForAssemblyLoadContextRelease(thread, context: usize, strong_handle: usize) -> Result<()> {
            let (contexts, handle) = (contexts(thread.runtime()), Handle::from_address(Address::new(strong_handle)));
            let pin = contexts.collectible.lock().get_mut(&LoadContext(context)).and_then(|known| known.pin.take());
            let Some((pin, handle)) = pin.zip(handle) else { return Ok(()) };
            // SAFETY: CoreLib has just made the handle, for the context's object, and leaves it to the runtime.
            let object = unsafe {
                let object = handle.target().map(Object::from);
                thread.runtime().heap.free_handle(handle);
                object.ok_or(Fault::NullReference)?
            };
            pin.lifetime().retain(object);
            pin.lifetime().release();
            let name = object.get("_name")?.map_or_else(|| object.ty().to_string(), Object::text);
            contexts.unloading.lock().push((name, Arc::new(Root::new(HandleKind::WeakTrackResurrection, object))));
            Ok(())
        }

        fn AssemblyNative_GetLoadContextForAssembly(assembly: QCall<Assembly>) -> usize {
            context_handle(assembly.0).filter(|_| assembly.0.context != LoadContext::DEFAULT).unwrap_or(0)
        }
    }
}

/// The context that an `AssemblyLoadContext` stands for.
pub fn context_of(object: Option<Object>) -> Result<Option<LoadContext>> {
    object.map(|object| crate::fields::get(object, "_nativeAssemblyLoadContext").map(LoadContext)).transpose()
}

pub fn keep_symbols(assembly: Assembly, symbols: Vec<u8>) {
    contexts(assembly.runtime()).symbols.lock().insert(assembly, assembly.keep(symbols));
}

pub fn symbols_of(assembly: Assembly) -> Option<Ptr<Vec<u8>>> {
    contexts(assembly.runtime()).symbols.lock().get(&assembly).copied()
}

/// The GC handle of an assembly's `AssemblyLoadContext`, unless the program has not yet asked for that object.
pub fn context_handle(assembly: Assembly) -> Option<usize> {
    handle_of(assembly.runtime(), assembly.context)
}

pub fn handle_of(runtime: &Runtime, context: LoadContext) -> Option<usize> {
    if context == LoadContext::DEFAULT {
        return contexts(runtime).default_handle.get().copied();
    }
    Some(contexts(runtime).collectible.lock().get(&context).map_or(context.0, |known| known.handle))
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
