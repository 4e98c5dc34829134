//! Calls from C: to `[UnmanagedCallersOnly]` methods and to delegates, on any thread.
//!
//! An exception cannot cross C frames: it is unhandled, the runtime stops, and C gets zeros.
//!
//! A signature that cannot be marshalled is refused only when C makes the call, as on dotnet. C gets zeros then too,
//! and the exception is thrown to the managed code that called C, if there is any.

use super::arch::Registers;
use super::calls::{wrap_function, wrapped_function};
use super::marshal::{Direction, Prototype};
use super::thunks::Thunks;
use crate::arguments::{ObjectSlot, QCall};
use crate::gc::handles::Root;
use ilrun_gc::HandleKind;
use ilrun_vm::{Error, Method, Object, Ptr, Result, Runtime, Thread, Ty};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// What a thunk leads to.
pub struct Callback {
    runtime: Ptr<Runtime>,
    /// None if the signature is refused.
    prototype: Option<Arc<Prototype>>,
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
    pub fn forget(&mut self, is_freed: &dyn Fn(ilrun_vm::Lifetime) -> bool) {
        self.remove(|callback| is_freed(callback.method.lifetime));
    }

    fn remove(&mut self, is_dead: impl Fn(&Callback) -> bool) {
        self.by_entry.extract_if(|_, old| is_dead(old)).for_each(|(entry, _)| self.thunks.release(entry));
        self.entries.retain(|_, entry| self.by_entry.contains_key(entry));
    }

    fn delegate_at(&self, entry: usize) -> Option<Object> {
        self.by_entry.get(&entry)?.delegate.as_ref()?.target()
    }

    fn add(&mut self, key: usize, callback: Callback) -> Result<usize> {
        if self.thunks.is_exhausted() {
            self.remove(|old| old.delegate.as_ref().is_some_and(|root| !root.has_target()));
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

/// That of an `[UnmanagedCallersOnly]` method, or of a delegate's `Invoke`.
fn prototype_of(method: Method) -> Result<Arc<Prototype>> {
    if method.is_static() {
        Prototype::of_entry_point(method).map(Arc::new)
    } else {
        Prototype::of_delegate(method.owner, Direction::FromC)
    }
}

#[cold]
pub fn refusal_of(method: Method) -> Error {
    prototype_of(method).err().unwrap_or_else(|| Error::type_load(format!("'{method}' could not be marshaled.")))
}

/// The C entry point of an `[UnmanagedCallersOnly]` method.
pub fn native_entry(method: Method) -> Result<usize> {
    let mut callbacks = super::state(method.runtime()).callbacks.lock();
    if let Some(&entry) = callbacks.entries.get(&method.address()) {
        return Ok(entry);
    }
    let prototype = prototype_of(method).ok();
    callbacks.add(method.address(), Callback { runtime: method.runtime().pointer(), prototype, method, delegate: None })
}

/// A C entry point that invokes a delegate, for as long as that lives.
pub fn function_for(delegate: Object) -> Result<usize> {
    if let Some(function) = wrapped_function(delegate)? {
        return Ok(function);
    }
    let (ty, runtime) = (delegate.ty(), delegate.runtime());
    if !ty.arguments().is_empty() {
        let message = "The specified Type must not be a generic type.";
        return Err(Error::raise("System.ArgumentException", message).with_field("_paramName", "delegate"));
    }
    let method = ty.invoke_method()?;
    let prototype = prototype_of(method).ok();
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

/// The delegate that a C entry point was made for.
fn delegate_at(thread: &Thread, function: usize) -> Option<Object> {
    super::state(thread.runtime()).callbacks.lock().delegate_at(function)
}

/// A delegate of this type that calls a C function: the one that it was made for, if that will do.
pub fn delegate_for(thread: &Thread, ty: Ty, function: usize) -> Result<Object> {
    let known = delegate_at(thread, function).filter(|delegate| delegate.ty().ancestry().any(|class| class == ty));
    known.map_or_else(|| wrap_function(thread, ty, function), Ok)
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
    let Some(callback) = callback else { give_up(COLLECTED) };
    let c_errno = ilrun_vm::errno_of_c();
    let mut code = c_errno.get();
    // SAFETY: the caller's promise.
    let mut call = |thread: &Thread| thread.outermost(|| unsafe { callback.run(thread, registers, stack, &mut code) });
    let (runtime, method) = (callback.runtime, callback.method);
    let mut shared = None;
    let outcome = runtime.with_c_caller(|thread| thread.revisit(&mut call)).or_else(|| {
        // The owner may drop the runtime meanwhile, or be doing so now.
        shared = runtime.weak().upgrade();
        Some(shared.as_ref()?.visit(call).unwrap_or_else(|cause| give_up(&format!("Cannot attach a thread: {cause}."))))
    });
    if !matches!(outcome, Some(Ok(true))) {
        if matches!(outcome, Some(Err(_))) {
            super::signals::hold_back_answer(&runtime, method);
        }
        match &callback.prototype {
            // SAFETY: the caller's promise.
            Some(prototype) => unsafe { prototype.plan.reply(registers, &vec![0; prototype.plan.buffer_words()]) },
            None => registers.fill(0),
        }
    }
    drop(shared);
    c_errno.set(code);
}

impl Callback {
    /// Calls the method with C's `errno`, and tells whether it has given C a result.
    ///
    /// # Safety
    /// As for [`serve`].
    #[inline(always)]
    unsafe fn run(
        &self,
        thread: &Thread,
        registers: &mut Registers,
        stack: *const u64,
        code: &mut i32,
    ) -> Result<bool> {
        thread.poll()?;
        let Some(prototype) = &self.prototype else {
            thread.c.refused_callback.set(Some(self.method));
            return if thread.frames().is_empty() { Err(refusal_of(self.method)) } else { Ok(false) };
        };
        let this = self.delegate.as_ref().map(|root| root.target().unwrap_or_else(|| give_up(COLLECTED)));
        let outer = thread.c.errno.replace(*code);
        // SAFETY: the caller's promise, and the prototype was made for the method.
        unsafe { prototype.serve_call(thread, self.method, this, registers, stack) }?;
        *code = thread.c.errno.replace(outer);
        crate::reclaim::after_callback(self.method);
        Ok(true)
    }
}

natives! {
    qcall {
        fn MarshalNative_GetFunctionPointerForDelegateInternal(delegate: ObjectSlot) -> Result<usize> {
            function_for(delegate.object()?)
        }

        fn MarshalNative_GetDelegateForFunctionPointerInternal(thread, function: usize, ty: QCall<Ty>, result: ObjectSlot) -> Result<()> {
            let known = delegate_at(thread, function);
            known.map_or_else(|| wrap_function(thread, ty.0, function), Ok).map(|delegate| result.set(delegate))
        }
    }
}
