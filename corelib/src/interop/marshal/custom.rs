//! Calls the `ICustomMarshaler` that a `MarshalAs` names.

use crate::gc::handles::Root;
use crate::reflection::type_named;
use ilrun_gc::HandleKind;
use ilrun_vm::{Assembly, Error, Fault, Object, Result, Thread};
use std::sync::OnceLock;

/// What an attribute says of its marshaler.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Request {
    pub assembly: Assembly,
    pub class: &'static str,
    pub cookie: &'static str,
}

/// Its instance is asked for when a value first crosses.
pub struct Marshaler {
    request: Request,
    instance: OnceLock<Root>,
}

impl Marshaler {
    pub fn new(request: Request) -> Marshaler {
        Marshaler { request, instance: OnceLock::new() }
    }

    fn instance(&self, thread: &Thread) -> Result<Object> {
        if self.instance.get().is_none() {
            let Request { assembly, class, cookie } = self.request;
            let lacks =
                |what| Error::raise("System.ApplicationException", format!("Custom marshaler '{class}' {what}."));
            let mut factories =
                type_named(thread, assembly, class)?.ancestry().flat_map(|ty| ty.find_method("GetInstance", 1));
            let factory = factories.find(|method| method.is_static());
            let factory = factory.ok_or_else(|| lacks("does not implement a static GetInstance method"))?;
            let instance = thread.call_for_object(factory, &[thread.new_string(cookie)?.address()])?;
            let root = Root::new(HandleKind::Strong, instance.ok_or_else(|| lacks("returned null from GetInstance"))?);
            self.instance.get_or_init(|| root);
        }
        self.instance.get().and_then(Root::target).ok_or_else(|| Fault::NullReference.into())
    }

    /// Calls a method of the interface, unless the reference or pointer that it takes is null.
    pub fn call(&self, thread: &Thread, name: &str, value: usize) -> Result<usize> {
        if value == 0 {
            return Ok(0);
        }
        let interface = thread.runtime().corelib_type("System.Runtime.InteropServices", "ICustomMarshaler")?;
        let instance = self.instance(thread)?;
        thread.call(instance.ty().call_target(interface.find_method(name, 1)?)?, &[instance.address(), value])
    }
}
