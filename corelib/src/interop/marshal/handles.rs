//! Lends C the values of `SafeHandle`s and `CriticalHandle`s, and makes such objects of the values that C gives.

use super::table::inherits_interop;
use super::values::{pointer_at, put_pointer, put_reference};
use crate::fields;
use crate::gc::handles::Root;
use ilrun_gc::HandleKind;
use ilrun_vm::{Error, Fault, Field, Method, Object, Result, Runtime, Thread, Ty};

/// The members of `SafeHandle` by which one is lent.
#[derive(Clone, Copy)]
pub struct Lender {
    add_ref: Method,
    release: Method,
    value: Field,
}

impl Lender {
    pub fn new(runtime: &Runtime) -> Result<Lender> {
        let class = runtime.corelib_type("System.Runtime.InteropServices", "SafeHandle")?;
        let (add_ref, release) = (class.find_method("DangerousAddRef", 1)?, class.find_method("DangerousRelease", 0)?);
        Ok(Lender { add_ref, release, value: class.find_field("handle")? })
    }

    /// Keeps a handle open until it is taken back, and gives its value.
    ///
    /// # Safety
    /// The object is a `SafeHandle`.
    pub unsafe fn lend(&self, thread: &Thread, handle: Object) -> Result<usize> {
        let mut succeeded = false;
        // SAFETY: the caller's promise, and the parameter is a `ref bool`.
        unsafe {
            call_with(thread, self.add_ref, [handle.address(), (&raw mut succeeded).expose_provenance()])?;
            Ok(handle.read(self.value.offset))
        }
    }

    /// # Safety
    /// As for [`Lender::lend`].
    pub unsafe fn take_back(&self, thread: &Thread, handle: Object) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { call_with(thread, self.release, [handle.address()]) }
    }
}

/// Checking the arguments, as [`Thread::call`] does, would take longer than the call.
///
/// # Safety
/// The method takes just these words.
#[inline(always)]
unsafe fn call_with<const N: usize>(thread: &Thread, method: Method, words: [usize; N]) -> Result<()> {
    // SAFETY: the caller's promise.
    thread.with_arguments(method.signature()?, |arguments| unsafe {
        arguments.write(0, words);
        thread.execute(method, arguments)
    })
}

/// The `SafeHandle`s that must stay open until a call is over. Outside a call, none can be lent.
pub struct Loans(Option<Vec<(Lender, Root)>>);

impl Loans {
    pub fn new(is_in_call: bool) -> Loans {
        Loans(is_in_call.then(Vec::new))
    }

    pub fn lend(&mut self, thread: &Thread, ty: Ty, handle: Option<Object>) -> Result<usize> {
        if !inherits_interop(ty, "SafeHandle") {
            return fields::get(handle.ok_or(Fault::NullReference)?, "handle");
        }
        let loans = self.0.as_mut().ok_or_else(|| {
            let message = "Structures containing SafeHandle fields are not allowed in this operation.";
            Error::raise("System.InvalidOperationException", message)
        })?;
        let handle = handle.ok_or_else(|| {
            Error::raise("System.ArgumentNullException", "SafeHandle cannot be null.")
                .with_field("_paramName", "pHandle")
        })?;
        let lender = loans.first().map_or_else(|| Lender::new(thread.runtime()), |&(lender, _)| Ok(lender))?;
        // SAFETY: it is a value of that class.
        let value = unsafe { lender.lend(thread, handle) }?;
        loans.push((lender, Root::new(HandleKind::Strong, handle)));
        Ok(value)
    }

    pub fn end(self, thread: &Thread) -> Result<()> {
        let mut handles = self.0.iter().flatten().filter_map(|(lender, root)| Some((lender, root.target()?)));
        // SAFETY: each has been lent.
        handles.try_for_each(|(lender, handle)| unsafe { lender.take_back(thread, handle) })
    }
}

/// A handle in a field can only come back as it went.
pub fn check_unchanged(handle: Option<Object>, value: usize) -> Result<()> {
    if handle.map(|handle| fields::get(handle, "handle")).transpose()? == Some(value) {
        return Ok(());
    }
    Err(Error::raise("System.NotSupportedException", "A handle in a field cannot be created from an unmanaged handle."))
}

pub fn constructor_of(ty: Ty) -> Result<Method> {
    ty.default_constructor()?.ok_or_else(|| {
        Error::raise("System.MissingMethodException", format!("No parameterless constructor defined for type '{ty}'."))
    })
}

/// The object for a handle that C may give. It is made before the call, so that no failure can lose the handle.
pub struct NewHandle {
    object: Root,
    /// The value that C was given, which stays with its own object.
    lent: Option<*mut u8>,
}

impl NewHandle {
    /// # Safety
    /// `native` is the place for the handle, which holds a lent one if `is_lent`.
    pub unsafe fn prepare(thread: &Thread, ty: Ty, native: *mut u8, is_lent: bool) -> Result<NewHandle> {
        let object = thread.new_object(ty)?;
        thread.call(constructor_of(ty)?, &[object.into()])?;
        // SAFETY: the caller's promise.
        unsafe {
            if !is_lent {
                put_pointer(native, fields::get::<usize>(object, "handle")? as *mut u8);
            }
            Ok(NewHandle { object: Root::new(HandleKind::Strong, object), lent: is_lent.then(|| pointer_at(native)) })
        }
    }

    /// # Safety
    /// `native` is as it was for [`NewHandle::prepare`], and `managed` a place for the object.
    pub unsafe fn deliver(self, thread: &Thread, native: *const u8, managed: *mut u8) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            let value = pointer_at(native);
            let Some(object) = self.object.target().filter(|_| self.lent != Some(value)) else { return Ok(()) };
            put_reference(thread, managed, Some(object));
            fields::set(object, "handle", value as usize)
        }
    }
}
