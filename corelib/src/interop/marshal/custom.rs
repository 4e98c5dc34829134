//! Calls the `ICustomMarshaler` that a `MarshalAs` names. None is ever shown a null.

use crate::gc::handles::Root;
use crate::reflection::type_named;
use ilrun_gc::HandleKind;
use ilrun_metadata::{Blob, Token};
use ilrun_vm::{Assembly, Error, Fault, Object, Passed, Result, Thread, Ty};
use std::sync::{Arc, OnceLock};

/// What an attribute says of its marshaler.
#[derive(Clone, Copy)]
pub struct Request {
    assembly: Assembly,
    /// The field or the parameter that has the attribute.
    owner: Token,
}

impl Request {
    pub fn of(assembly: Assembly, owner: Token) -> Option<Request> {
        Some(Request { assembly, owner }).filter(|request| request.class_and_cookie().is_some())
    }

    fn class_and_cookie(&self) -> Option<(&str, &str)> {
        let mut blob = Blob::new(self.assembly.image().marshal_of(self.owner)?.native_type);
        let _kind = blob.compressed().ok()?;
        let [_guid, _native_name, class, cookie] = [(); 4].map(|()| blob.ser_string().ok().flatten());
        Some((class?, cookie.unwrap_or_default()))
    }
}

/// Its instance is asked for at the first call, and is shared by all that name the same class and cookie.
pub struct Marshaler {
    request: Request,
    /// The type of the managed values.
    ty: Ty,
    instance: OnceLock<Arc<Root>>,
}

fn interface(thread: &Thread) -> Result<Ty> {
    thread.runtime().corelib_type("System.Runtime.InteropServices", "ICustomMarshaler")
}

fn get_instance(thread: &Thread, class: Ty, cookie: &str) -> Result<Arc<Root>> {
    let lacks = |what| Error::raise("System.ApplicationException", format!("Custom marshaler '{class}' {what}."));
    let (interface, string) = (interface(thread)?, thread.runtime().core().string);
    if class.is_open() {
        return Err(Error::type_load(format!("Custom marshaler '{class}' has no type arguments.")));
    }
    if !class.casts_to(interface)? {
        return Err(lacks("does not implement ICustomMarshaler"));
    }
    let mut factories = class.ancestry().flat_map(|ty| ty.find_overload("GetInstance", &[string]));
    let factory =
        factories.find(|method| method.is_static() && method.signature().is_ok_and(|it| it.returns == interface));
    let factory = factory.ok_or_else(|| lacks("does not implement a static GetInstance method"))?;
    let instance = thread.call_for_object(factory, &[thread.new_string(cookie)?.into()])?;
    let instance = class.lifetime.retain(instance.ok_or_else(|| lacks("returned null from GetInstance"))?);
    Ok(Arc::new(Root::new(HandleKind::WeakTrackResurrection, instance.on(thread))))
}

type Call<T> = fn(&Thread, ilrun_vm::Method, &[Passed]) -> Result<T>;

fn non_null(native: *mut u8) -> Option<usize> {
    (!native.is_null()).then_some(native as usize)
}

impl Marshaler {
    pub fn new(request: Request, ty: Ty) -> Marshaler {
        Marshaler { request, ty, instance: OnceLock::new() }
    }

    pub fn instance(&self, thread: &Thread) -> Result<Object> {
        if self.instance.get().is_none() {
            let (class, cookie) = self.request.class_and_cookie().unwrap_or_default();
            if class.is_empty() {
                return Err(Error::type_load("The name of a custom marshaler is empty."));
            }
            let class = type_named(thread, self.request.assembly, class)?;
            let marshalers = &super::cache(&class).marshalers;
            let root = super::cached(marshalers, (class, cookie.to_owned()), || get_instance(thread, class, cookie))?;
            self.instance.get_or_init(|| root);
        }
        self.instance.get().and_then(|root| root.target()).ok_or_else(|| Fault::NullReference.into())
    }

    /// Calls a method of `ICustomMarshaler`, if there is a value to call it with.
    fn call<T: Default>(
        &self,
        thread: &Thread,
        name: &str,
        value: Option<impl Into<Passed>>,
        call: Call<T>,
    ) -> Result<T> {
        let Some(value) = value else { return Ok(T::default()) };
        let instance = self.instance(thread)?;
        let method = instance.ty().call_target(interface(thread)?.find_method(name, 1)?)?;
        call(thread, method, &[instance.into(), value.into()])
    }

    pub fn native_for(&self, thread: &Thread, object: Option<Object>) -> Result<usize> {
        self.call(thread, "MarshalManagedToNative", object, Thread::call)
    }

    pub fn managed_for(&self, thread: &Thread, native: *mut u8) -> Result<Option<Object>> {
        self.call(thread, "MarshalNativeToManaged", non_null(native), Thread::call_for_object)
    }

    /// As [`Marshaler::managed_for`], for a value that the program will take to be of its declared type.
    pub fn checked_managed_for(&self, thread: &Thread, native: *mut u8) -> Result<Option<Object>> {
        match self.managed_for(thread, native)? {
            Some(object) if !object.ty().casts_to(self.ty)? => Err(Error::invalid_cast(object.ty(), self.ty)),
            fitting => Ok(fitting),
        }
    }

    pub fn clean_up_managed(&self, thread: &Thread, object: Option<Object>) -> Result<()> {
        self.call(thread, "CleanUpManagedData", object, Thread::call).map(drop)
    }

    /// An exception is swallowed, so that the call's other values are cleaned up too.
    pub fn clean_up_native(&self, thread: &Thread, native: *mut u8) -> Result<()> {
        thread.catching(|| self.call(thread, "CleanUpNativeData", non_null(native), Thread::call)).map(drop)
    }
}
