//! Calls into C: through a `DllImport`, a function pointer, or a delegate around one.
//!
//! Nothing is looked up or checked before the first call, which is when dotnet reports what is wrong.

use super::libraries;
use super::marshal::{Direction, Prototype};
use crate::{fields, reclaim};
use ilrun_metadata::flags::types::BEFORE_FIELD_INIT;
use ilrun_vm::{
    Arguments, Error, Fault, Implementation, Method, Native, Object, Origin, Result, Scalar, Signature, Thread, Ty,
    lazily,
};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, OnceLock};

/// # Safety
/// As for [`Thread::call_c`].
#[inline(always)]
unsafe fn in_c(thread: &Thread, prototype: &Prototype, call: impl FnOnce() -> u64) -> u64 {
    if prototype.sets_last_error {
        thread.c.errno.set(0);
    }
    // SAFETY: the caller's promise.
    let (result, left) = unsafe { thread.call_c(prototype.is_brief, call) };
    if prototype.sets_last_error {
        thread.c.last_error.set(left);
    }
    result
}

/// # Safety
/// As for [`cross`].
#[inline(never)]
unsafe fn cross_by_plan(thread: &Thread, prototype: &Prototype, function: usize, buffer: *mut u64) {
    // SAFETY: the caller's promise. The buffer then holds the result.
    unsafe {
        prototype.plan.call(function, buffer, |call| {
            in_c(thread, prototype, || {
                call();
                0
            });
        });
        if prototype.plan.result.size == 8 {
            buffer.write(thread.c.redirect(buffer.read()));
        }
    }
}

/// # Safety
/// The function, and the C arguments in the buffer, are what the prototype describes.
#[inline(always)]
unsafe fn cross(thread: &Thread, prototype: &Prototype, function: usize, buffer: *mut u64) -> Result<()> {
    // SAFETY: the caller's promise. A prototype with a shortcut has a word of buffer.
    unsafe {
        match &prototype.shortcut {
            Some(shortcut) => {
                buffer.write(thread.c.redirect(in_c(thread, prototype, || shortcut.call(function, buffer))))
            }
            None => cross_by_plan(thread, prototype, function, buffer),
        }
    }
    thread.return_from_c()
}

/// # Safety
/// The function and the arguments are what the prototype describes.
unsafe fn call(thread: &Thread, prototype: &Prototype, function: usize, arguments: Arguments) -> Result<()> {
    // SAFETY: the caller's promise. Where nothing is marshalled, the arguments are all that the call needs.
    unsafe {
        let cross = |buffer| cross(thread, prototype, function, buffer);
        if prototype.is_direct {
            return thread.holding_no_references(|| cross(arguments.0.cast()));
        }
        let lightly =
            prototype.is_light.then(|| prototype.call_lightly(thread, arguments, || cross(arguments.0.cast())));
        lightly.flatten().unwrap_or_else(|| prototype.marshal_call(thread, arguments, cross))
    }
}

fn link(thread: &Thread, method: Method) -> Result<(Prototype, usize)> {
    let assembly = method.owner.assembly;
    thread.initialize(assembly.module_type()?)?;
    let import = assembly.image().impl_map_of(method.row);
    let import = import.ok_or_else(|| Error::bad_image(format!("'{method}' does not say what it imports.")))?;
    let prototype = Prototype::of_import(method, import.flags)?;
    let library = assembly.image().module_ref(import.scope)?.name;
    super::icu::before_linking(thread, method, import.name)?;
    Ok((prototype, libraries::resolve(thread, method, library, import.name)?))
}

/// The body of a `DllImport`.
pub fn import(method: Method) -> Implementation {
    let real = || super::launching::wrap(method, linked_on_call(method));
    let stand_in = super::icu::stand_in(method).or_else(|| super::signals::stand_in(method, real));
    Implementation::Native(stand_in.unwrap_or_else(real))
}

#[derive(Default)]
struct Import {
    linked: OnceLock<(Prototype, usize)>,
    /// Whether it is linked, and its class needs no more initialising.
    is_ready: AtomicBool,
}

impl Import {
    #[cold]
    fn prepare(&self, thread: &Thread, method: Method) -> Result<&(Prototype, usize)> {
        let is_initialized_first = method.owner.attributes & BEFORE_FIELD_INIT == 0;
        if is_initialized_first {
            thread.initialize(method.owner)?;
        }
        let linked @ (prototype, function) = lazily(&self.linked, || link(thread, method))?;
        if !(is_initialized_first && method.owner.needs_initialization()) {
            // SAFETY: nothing is left to do but call it.
            unsafe { method.offer_c_call(Some(*function), || prototype.in_registers()) };
            self.is_ready.store(true, Release);
        }
        Ok(linked)
    }
}

fn linked_on_call(method: Method) -> Native {
    let import = Import::default();
    let native = Native::new(move |thread, arguments| {
        let ready = import.linked.get().filter(|_| import.is_ready.load(Acquire));
        let (prototype, function) = ready.map_or_else(|| import.prepare(thread, method), Ok)?;
        // SAFETY: the import's author vouches for the function's signature.
        unsafe { call(thread, prototype, *function, arguments) }
    });
    native.calling_c()
}

/// A static method that takes the signature's arguments, then a C function pointer, and calls it.
pub fn unmanaged_call(caller: Method, signature: &Signature) -> Method {
    let (parameters, returns, offset) = (signature.parameters.clone(), signature.returns, signature.arguments_size);
    let with_pointer = parameters.iter().copied().chain([caller.runtime().core().isize]).collect();
    let (cell, made) = (OnceLock::new(), Arc::new(OnceLock::<Method>::new()));
    let itself = made.clone();
    let native = Native::new(move |thread, arguments| {
        let prototype = lazily(&cell, || {
            let prototype = Prototype::of_pointer(caller.owner.assembly, &parameters, returns)?;
            // SAFETY: nothing is left to do but call it.
            unsafe { itself.wait().offer_c_call(None, || prototype.in_registers()) };
            Ok(prototype)
        })?;
        // SAFETY: the pointer follows the arguments, and the `calli`'s author vouches for its signature.
        unsafe {
            match arguments.read(offset) {
                0 => Err(Fault::NullReference.into()),
                function => call(thread, prototype, function, arguments),
            }
        }
    });
    let native = Implementation::Native(reclaim::watch_foreign(caller.runtime(), signature, native.calling_c()));
    let signature = Signature::new(None, with_pointer, returns);
    *made.get_or_init(|| Method::generate(caller.owner, "<calli>", Origin::Generated, signature, Some(native)))
}

/// What `_invocationCount` holds in a delegate around a C function, whose address is in `_methodPtrAux`.
const WRAPS_FUNCTION: usize = usize::MAX;

pub fn wrapped_function(delegate: Object) -> Result<Option<usize>> {
    let is_wrapper = fields::get::<usize>(delegate, "_invocationCount")? == WRAPS_FUNCTION;
    is_wrapper.then(|| fields::get(delegate, "_methodPtrAux")).transpose()
}

/// A new delegate that calls a C function.
pub fn wrap_function(thread: &Thread, ty: Ty, function: usize) -> Result<Object> {
    if !ty.is_delegate() {
        let message = format!("A '{ty}' has no signature by which to call a native function.");
        return Err(Error::raise("System.ArgumentException", message));
    }
    let stub = ty.stub("unmanaged", || {
        let (prototype, invoke) =
            (Prototype::of_delegate(ty, Direction::IntoC)?, ty.invoke_method()?.shared_signature()?);
        let offset = ty.runtime().core().fields().delegate_auxiliary;
        let signature = Signature::new(Some(Scalar::Ref), invoke.parameters.clone(), invoke.returns);
        let size = signature.arguments_size as usize - 8;
        // SAFETY: `this` is such a delegate. Without it the arguments are the prototype's, and fit the same buffer.
        let native = Native::new(move |thread, arguments| unsafe {
            let function = arguments.read::<Object>(0).read(offset);
            arguments.0.copy_from(arguments.at(8), size);
            call(thread, &prototype, function, arguments)
        });
        let native = reclaim::watch_foreign(ty.runtime(), &signature, native);
        Ok(Method::generate(ty, "<unmanaged>", Origin::Generated, signature, Some(Implementation::Native(native))))
    })?;
    let delegate = thread.new_object(ty)?;
    delegate.set("_target", Some(delegate))?;
    for (name, value) in
        [("_methodPtr", stub.address()), ("_methodPtrAux", function), ("_invocationCount", WRAPS_FUNCTION)]
    {
        fields::set(delegate, name, value)?;
    }
    Ok(delegate)
}

natives! {
    "System.Runtime.InteropServices.Marshal" {
        fn GetLastPInvokeError(&thread) -> i32 { thread.c.last_error.get() }
        fn SetLastPInvokeError(&thread, error: i32) { thread.c.last_error.set(error) }
    }

    replace "System.Runtime.InteropServices.Marshal" {
        fn GetLastSystemError(&thread) -> i32 { thread.c.errno.get() }
        fn SetLastSystemError(&thread, error: i32) { thread.c.errno.set(error) }
    }

    qcall {
        fn MarshalNative_Prelink(thread, method: Method) -> Result<()> {
            let is_import = method.flags & ilrun_metadata::flags::methods::PINVOKE_IMPL != 0;
            if is_import && !method.owner.assembly.is_corelib() { link(thread, method).map(drop) } else { Ok(()) }
        }
    }
}
