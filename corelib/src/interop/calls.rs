//! Calls into C: through a `DllImport`, a function pointer, or a delegate around one.
//!
//! Nothing is looked up or checked before the first call, which is when dotnet reports what is wrong.

use super::marshal::{Direction, Prototype};
use super::{callbacks, errno, libraries};
use crate::local::Local;
use crate::{fields, reclaim};
use ilrun_metadata::flags::types::BEFORE_FIELD_INIT;
use ilrun_vm::{
    Arguments, Error, Fault, Implementation, Method, Native, Object, Origin, Result, Runtime, Scalar, Signature,
    Thread, Ty, assume_unmanaged, lazily,
};
use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

thread_local! {
    /// The thread's state in the runtime from which it has called the C code that it is in, if it has.
    static CALLER: Cell<*const Thread> = const { Cell::new(std::ptr::null()) };
}

/// Lends the calling thread's state, if it is in C code that this runtime has called. That keeps the runtime alive.
#[inline(always)]
pub(super) fn with_caller<T>(runtime: &Runtime, action: impl FnOnce(&Thread) -> Option<T>) -> Option<T> {
    let caller = CALLER.get();
    // SAFETY: it is set only during a call that the thread makes.
    let result = unsafe { caller.as_ref() }.filter(|thread| std::ptr::eq(thread.runtime(), runtime)).and_then(action);
    // A call that the action has made leaves none.
    CALLER.set(caller);
    result
}

/// Runs C code that gives a word, while collections go on without this thread.
///
/// # Safety
/// It touches no managed memory but what its arguments keep alive.
#[inline(always)]
unsafe fn in_c(thread: &Thread, local: &Local, prototype: &Prototype, call: impl FnOnce() -> u64) -> u64 {
    if prototype.sets_last_error {
        local.errno.set(0);
    }
    let (outer, call) = (CALLER.replace(thread), || errno::lend(local, call));
    // SAFETY: the caller's promise.
    let (result, left) = if prototype.is_brief { call() } else { thread.in_native(unsafe { assume_unmanaged(call) }) };
    CALLER.set(outer);
    if prototype.sets_last_error {
        local.last_pinvoke_error.set(left);
    }
    result
}

/// # Safety
/// As for [`cross`].
#[inline(never)]
unsafe fn cross_by_plan(thread: &Thread, prototype: &Prototype, function: usize, buffer: *mut u64) {
    let local = Local::of(thread);
    // SAFETY: the caller's promise. The buffer then holds the result.
    unsafe {
        prototype.plan.call(function, buffer, |call| {
            in_c(thread, local, prototype, || {
                call();
                0
            });
        });
        if prototype.plan.result.size == 8 {
            buffer.write(errno::redirect(local, buffer.read()));
        }
    }
}

/// # Safety
/// The function, and the C arguments in the buffer, are what the prototype describes.
#[inline(always)]
unsafe fn cross(thread: &Thread, prototype: &Prototype, function: usize, buffer: *mut u64) -> Result<()> {
    let local = Local::of(thread);
    // SAFETY: the caller's promise. A prototype with a shortcut has a word of buffer.
    unsafe {
        match &prototype.shortcut {
            Some(shortcut) => {
                let result = in_c(
                    thread,
                    local,
                    prototype,
                    #[inline(always)]
                    || shortcut.call(function, buffer),
                );
                buffer.write(errno::redirect(local, result));
            }
            None => cross_by_plan(thread, prototype, function, buffer),
        }
    }
    come_back(thread)
}

#[inline(never)]
fn come_back(thread: &Thread) -> Result<()> {
    thread.poll()?;
    Local::of(thread).refused_callback.take().map_or(Ok(()), |callback| Err(callbacks::refusal_of(callback)))
}

/// # Safety
/// The function and the arguments are what the prototype describes.
#[inline(always)]
unsafe fn call(thread: &Thread, prototype: &Prototype, function: usize, arguments: Arguments) -> Result<()> {
    let (Some(shortcut), true) = (&prototype.shortcut, prototype.is_bare) else {
        // SAFETY: the caller's promise.
        return unsafe { call_fully(thread, prototype, function, arguments) };
    };
    let (local, buffer) = (Local::of(thread), arguments.0.cast::<u64>());
    // SAFETY: the caller's promise. Nothing is marshalled, so the arguments are all that the call needs.
    unsafe {
        thread.holding_no_references(
            #[inline(always)]
            || {
                let call = assume_unmanaged(
                    #[inline(always)]
                    || {
                        errno::lend(
                            local,
                            #[inline(always)]
                            || shortcut.call(function, buffer),
                        )
                    },
                );
                CALLER.set(thread);
                let (result, _) = thread.in_native_empty_handed(call);
                CALLER.set(std::ptr::null());
                buffer.write(errno::redirect(local, result));
                if thread.should_poll() || local.refused_callback.get().is_some() { come_back(thread) } else { Ok(()) }
            },
        )
    }
}

/// # Safety
/// As for [`call`].
#[inline(never)]
unsafe fn call_fully(thread: &Thread, prototype: &Prototype, function: usize, arguments: Arguments) -> Result<()> {
    // SAFETY: the caller's promise. Where nothing is marshalled, the arguments are all that the call needs.
    unsafe {
        let cross = |buffer| cross(thread, prototype, function, buffer);
        if prototype.is_direct {
            return thread.holding_no_references(|| cross(arguments.0.cast()));
        }
        let lightly = prototype.is_light.then(|| prototype.call_lightly(arguments, || cross(arguments.0.cast())));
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

fn linked_on_call(method: Method) -> Native {
    /// With whether its class needs no more initialising.
    type Linked = (OnceLock<(Prototype, usize)>, AtomicBool);

    /// # Safety
    /// As for [`call`].
    #[cold]
    #[inline(never)]
    unsafe fn call_first(thread: &Thread, method: Method, linked: &Linked, arguments: Arguments) -> Result<()> {
        let is_initialized_first = method.owner.attributes & BEFORE_FIELD_INIT == 0;
        if is_initialized_first {
            thread.initialize(method.owner)?;
        }
        let (prototype, function) = lazily(&linked.0, || link(thread, method))?;
        linked.1.store(!(is_initialized_first && method.owner.needs_initialization()), Release);
        // SAFETY: the caller's promise.
        unsafe { call_fully(thread, prototype, *function, arguments) }
    }

    let linked = Linked::default();
    Native::brief(
        #[inline(always)]
        // SAFETY: the import's author vouches for the function's signature.
        move |thread, arguments| unsafe {
            match linked.0.get().filter(|_| linked.1.load(Acquire)) {
                Some((prototype, function)) => call(thread, prototype, *function, arguments),
                None => call_first(thread, method, &linked, arguments),
            }
        },
    )
}

/// A static method that takes the signature's arguments, then a C function pointer, and calls it.
pub fn unmanaged_call(caller: Method, signature: &Signature) -> Method {
    let (parameters, returns, offset) = (signature.parameters.clone(), signature.returns, signature.arguments_size);
    let with_pointer = parameters.iter().copied().chain([caller.runtime().core().isize]).collect();
    let cell = OnceLock::new();
    let native = Native::brief(
        #[inline(always)]
        move |thread, arguments| {
            let prototype = lazily(&cell, || Prototype::of_pointer(caller.owner.assembly, &parameters, returns))?;
            // SAFETY: the pointer follows the arguments, and the `calli`'s author vouches for its signature.
            unsafe {
                match arguments.read(offset) {
                    0 => Err(Fault::NullReference.into()),
                    function => call(thread, prototype, function, arguments),
                }
            }
        },
    );
    let native = reclaim::watch_foreign(caller.runtime(), signature, native);
    let signature = Signature::new(None, with_pointer, returns);
    Method::generate(caller.owner, "<calli>", Origin::Generated, signature, Some(Implementation::Native(native)))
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
        fn GetLastPInvokeError(thread) -> i32 { Local::of(thread).last_pinvoke_error.get() }
        fn SetLastPInvokeError(thread, error: i32) { Local::of(thread).last_pinvoke_error.set(error) }
    }

    replace "System.Runtime.InteropServices.Marshal" {
        fn GetLastSystemError(thread) -> i32 { Local::of(thread).errno.get() }
        fn SetLastSystemError(thread, error: i32) { Local::of(thread).errno.set(error) }
    }

    qcall {
        fn MarshalNative_Prelink(thread, method: Method) -> Result<()> {
            let is_import = method.flags & ilrun_metadata::flags::methods::PINVOKE_IMPL != 0;
            if is_import && !method.owner.assembly.is_corelib() { link(thread, method).map(drop) } else { Ok(()) }
        }
    }
}
