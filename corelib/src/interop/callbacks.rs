//! Calls from C: to `[UnmanagedCallersOnly]` methods and to delegates, on any thread.
//!
//! An exception cannot cross C frames: it is unhandled, the runtime stops, and C gets zeros.

use super::arch::Registers;
use super::calls::{wrap_function, wrapped_function};
use super::marshal::Prototype;
use super::thunks::Thunks;
use crate::arguments::{ObjectSlot, QCall};
use crate::gc::handles::Root;
use ilrun_gc::HandleKind;
use ilrun_vm::{Error, Method, Object, Ptr, Result, Runtime, Thread, Ty};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use std::sync::Arc;

/// What a thunk leads to.
pub struct Callback {
    runtime: Ptr<Runtime>,
    prototype: Arc<Prototype>,
    method: Method,
    /// The delegate that `method` invokes. The program must keep it alive.
    delegate: Option<Root>,
}

#[derive(Default)]
pub struct Callbacks {
    thunks: Thunks,
    by_entry: FxHashMap<usize, Box<Callback>>,
    /// By the address of a method or a delegate. A delegate may have died, and another have taken its place.
    entries: FxHashMap<usize, usize>,
}

impl Callbacks {
    fn delegate_at(&self, entry: usize) -> Option<Object> {
        self.by_entry.get(&entry)?.delegate.as_ref()?.target()
    }

    fn add(&mut self, key: usize, callback: Callback) -> Result<usize> {
        if self.thunks.is_exhausted() {
            let dead =
                self.by_entry.extract_if(|_, old| old.delegate.as_ref().is_some_and(|root| root.target().is_none()));
            dead.for_each(|(entry, _)| self.thunks.release(entry));
            self.entries.retain(|_, entry| self.by_entry.contains_key(entry));
        }
        let callback = Box::new(callback);
        let entry = self.thunks.allocate(&raw const *callback as usize).map_err(|cause| {
            Error::raise("System.OutOfMemoryException", format!("Cannot make an entry point for native code: {cause}."))
        })?;
        self.by_entry.insert(entry, callback);
        self.entries.insert(key, entry);
        Ok(entry)
    }
}

/// The C entry point of an `[UnmanagedCallersOnly]` method.
pub fn native_entry(method: Method) -> Result<usize> {
    let mut callbacks = super::state(method.runtime()).callbacks.lock();
    if let Some(&entry) = callbacks.entries.get(&method.address()) {
        return Ok(entry);
    }
    let prototype = Arc::new(Prototype::of_entry_point(method)?);
    callbacks.add(method.address(), Callback { runtime: method.runtime().pointer(), prototype, method, delegate: None })
}

/// A C entry point that invokes a delegate, for as long as that lives.
pub fn function_for(delegate: Object) -> Result<usize> {
    if let Some(function) = wrapped_function(delegate)? {
        return Ok(function);
    }
    let (ty, runtime) = (delegate.ty(), delegate.ty().runtime());
    let (prototype, method) = (Prototype::of_delegate(ty)?, ty.invoke_method()?);
    let mut callbacks = super::state(runtime).callbacks.lock();
    match callbacks.entries.get(&delegate.address()) {
        Some(&entry) if callbacks.delegate_at(entry) == Some(delegate) => Ok(entry),
        _ => {
            let root = Some(Root::new(HandleKind::WeakTrackResurrection, delegate));
            callbacks
                .add(delegate.address(), Callback { runtime: runtime.pointer(), prototype, method, delegate: root })
        }
    }
}

/// The delegate that a C entry point was made for, or else a new one that calls it.
pub fn delegate_for(thread: &Thread, ty: Ty, function: usize) -> Result<Object> {
    let known = super::state(thread.runtime()).callbacks.lock().delegate_at(function);
    known.filter(|delegate| delegate.ty() == ty).map_or_else(|| wrap_function(thread, ty, function), Ok)
}

/// With no managed thread to report on, and a C caller that cannot be told, nothing else is left.
fn give_up(cause: &str) -> ! {
    eprintln!("Process terminated.\n{cause}");
    std::process::abort()
}

const COLLECTED: &str = "Native code called a delegate that has been collected.";

/// Serves a call through a thunk.
///
/// # Safety
/// The registers and the stack hold the arguments that the callback's prototype describes.
pub unsafe extern "C" fn serve(callback: Option<&Callback>, registers: &mut Registers, stack: *const u64) {
    let Some(Callback { runtime, prototype, method, delegate }) = callback else { give_up(COLLECTED) };
    let mut buffer: SmallVec<[u64; 16]> = smallvec![0; prototype.plan.buffer_words()];
    // SAFETY: the caller's promise.
    unsafe { prototype.plan.receive(registers, stack, &mut buffer) };
    let call = |thread: &Thread| {
        thread.outermost(|| {
            thread.poll()?;
            let this = delegate.as_ref().map(|root| root.target().unwrap_or_else(|| give_up(COLLECTED)));
            // SAFETY: the buffer holds the prototype's C arguments, and the prototype was made for the method.
            unsafe { prototype.serve_call(thread, *method, this, &mut buffer) }
        })
    };
    // The owner may drop the runtime meanwhile.
    let runtime = runtime.shared();
    let outcome = runtime.visit(call).unwrap_or_else(|cause| give_up(&format!("Cannot attach a thread: {cause}.")));
    if outcome.is_err() {
        buffer.fill(0);
    }
    // SAFETY: the caller's promise.
    unsafe { prototype.plan.reply(registers, &buffer) };
}

natives! {
    qcall {
        fn MarshalNative_GetFunctionPointerForDelegateInternal(delegate: ObjectSlot) -> Result<usize> {
            let delegate = delegate.object()?;
            if !delegate.ty().arguments().is_empty() {
                let message = "The specified Type must not be a generic type.";
                return Err(Error::raise("System.ArgumentException", message).with_field("_paramName", "delegate"));
            }
            function_for(delegate)
        }

        fn MarshalNative_GetDelegateForFunctionPointerInternal(thread, function: usize, ty: QCall<Ty>, result: ObjectSlot) -> Result<()> {
            delegate_for(thread, ty.0, function).map(|delegate| result.set(delegate))
        }
    }
}
