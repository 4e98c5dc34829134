//! Calls the `ICustomMarshaler` that a `MarshalAs` names. None is ever shown a null.

use crate::gc::handles::Root;
use crate::reflection::type_named;
use ilrun_gc::HandleKind;
use ilrun_vm::{Assembly, Error, Fault, Object, Result, Thread, Ty};
use std::sync::{Arc, OnceLock};

/// What an attribute says of its marshaler.
#[derive(Clone, Copy)]
pub struct Request {
    pub assembly: Assembly,
    pub class: &'static str,
    pub cookie: &'static str,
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
    let instance = thread.call_for_object(factory, &[thread.new_string(cookie)?.address()])?;
    Ok(Arc::new(Root::new(HandleKind::Strong, instance.ok_or_else(|| lacks("returned null from GetInstance"))?)))
}

impl Marshaler {
    pub fn new(request: Request, ty: Ty) -> Marshaler {
        Marshaler { request, ty, instance: OnceLock::new() }
    }

    pub fn instance(&self, thread: &Thread) -> Result<Object> {
        if self.instance.get().is_none() {
            let Request { assembly, class, cookie } = self.request;
            if class.is_empty() {
                return Err(Error::type_load("The name of a custom marshaler is empty."));
            }
            let class = type_named(thread, assembly, class)?;
            let marshalers = &super::cache(&class).marshalers;
            let root = super::cached(marshalers, (class, cookie.to_owned()), || get_instance(thread, class, cookie))?;
            self.instance.get_or_init(|| root);
        }
        self.instance.get().and_then(|root| root.target()).ok_or_else(|| Fault::NullReference.into())
    }

    fn call(&self, thread: &Thread, name: &str, value: usize) -> Result<usize> {
        if value == 0 {
            return Ok(0);
        }
        let instance = self.instance(thread)?;
        thread.call(instance.ty().call_target(interface(thread)?.find_method(name, 1)?)?, &[instance.address(), value])
    }

    pub fn native_for(&self, thread: &Thread, object: Option<Object>) -> Result<usize> {
        self.call(thread, "MarshalManagedToNative", Object::address_of(object))
    }

    pub fn managed_for(&self, thread: &Thread, native: *mut u8) -> Result<Option<Object>> {
        // SAFETY: the method returns a reference.
        Ok(unsafe { Object::from_address(self.call(thread, "MarshalNativeToManaged", native as usize)?) })
    }

    /// As [`Marshaler::managed_for`], for a value that the program will take to be of its declared type.
    pub fn checked_managed_for(&self, thread: &Thread, native: *mut u8) -> Result<Option<Object>> {
        match self.managed_for(thread, native)? {
            Some(object) if !object.ty().casts_to(self.ty)? => Err(Error::invalid_cast(object.ty(), self.ty)),
            fitting => Ok(fitting),
        }
    }

    pub fn clean_up_managed(&self, thread: &Thread, object: Option<Object>) -> Result<()> {
        self.call(thread, "CleanUpManagedData", Object::address_of(object)).map(drop)
    }

    /// An exception is swallowed, so that the call's other values are cleaned up too.
    pub fn clean_up_native(&self, thread: &Thread, native: *mut u8) -> Result<()> {
        thread.catching(|| self.call(thread, "CleanUpNativeData", native as usize)).map(drop)
    }
}
