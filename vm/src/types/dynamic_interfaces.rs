//! `IDynamicInterfaceCastable`: an object that is asked about each interface which its class lacks.
//!
//! Such a class never has a failed cast to an interface in its cache, so compiled code comes to the runtime for it, and
//! no other cast pays anything. Its dispatch table holds a stub that asks the receiver where the call is to go.

use super::Ty;
use crate::stubs::IlBuilder;
use crate::{Error, Member, Method, Native, Object, Origin, Result, Scalar, Signature, Thread};
use ilrun_metadata::Opcode;
use std::sync::atomic::Ordering::Relaxed;

const INTEROP: &str = "System.Runtime.InteropServices";

impl Ty {
    /// Finds out whether objects of this type are asked, when a cast to an interface has failed.
    pub(super) fn learn_whether_objects_decide(self) -> Result<bool> {
        if self.objects_decide.load(Relaxed) == UNKNOWN {
            let is_castable = |interface: &Ty| interface.is_core(INTEROP, "IDynamicInterfaceCastable");
            let is_class = self.is_reference() && !self.is_interface();
            let decides = is_class && self.declared_interfaces()?.all.as_slice().iter().any(is_castable);
            self.objects_decide.store(if decides { YES } else { NO }, Relaxed);
        }
        Ok(self.objects_decide.load(Relaxed) == YES)
    }

    /// Whether an object of this type may yet be an instance of `target`, after [`Ty::casts_to`] has said no.
    #[inline]
    pub fn leaves_cast_to_object(self, target: Ty) -> bool {
        self.objects_decide.load(Relaxed) == YES && target.is_interface()
    }
}

const UNKNOWN: u8 = 0;
const NO: u8 = 1;
const YES: u8 = 2;

impl Thread {
    /// Whether an object is an instance of `target`, or says so itself. If it `must` be, no is an exception.
    #[inline]
    pub fn is_instance(&self, object: Object, target: Ty, must: bool) -> Result<bool> {
        match object.ty().casts_to(target)? {
            false if object.ty().leaves_cast_to_object(target) => self.ask_about_interface(object, target, must),
            false if must => Err(Error::invalid_cast(object.ty(), target)),
            passes => Ok(passes),
        }
    }

    #[cold]
    fn ask_about_interface(&self, object: Object, interface: Ty, must: bool) -> Result<bool> {
        let ask = helpers(self)?.find_method("IsInterfaceImplemented", 3)?;
        Ok(self.call(ask, &[object.into(), interface.object()?.into(), must.into()])? as u8 != 0)
    }

    /// What runs for an interface's method that the receiver's class lacks.
    fn ask_for_target(&self, receiver: Object, method: Method) -> Result<Method> {
        let ask = helpers(self)?.find_method("GetInterfaceImplementation", 2)?;
        let answer = self.call_for_object(ask, &[receiver.into(), method.owner.object()?.into()])?;
        let field = self.runtime().core().fields().type_handle;
        // SAFETY: the answer is a `RuntimeType`, which has its handle in this field.
        let implementer = answer.and_then(|answer| unsafe { Ty::from_handle(answer.read(field)) });
        implementer.ok_or_else(|| Error::invalid_cast(receiver.ty(), method.owner))?.call_target(method)
    }
}

fn helpers(thread: &Thread) -> Result<Ty> {
    thread.runtime().corelib_type(INTEROP, "DynamicInterfaceCastableHelpers")
}

impl Method {
    /// The stub that asks each receiver for its implementation of this interface method, and calls that.
    pub(super) fn asking_entry(self) -> Result<Method> {
        self.stub("<dynamic interface>", || {
            let (inner, core) = (self.signature()?, self.runtime().core());
            // SAFETY: the native has the signature that it is given below.
            let find = Native::new(move |thread, arguments| unsafe {
                thread.ask_for_target(arguments.read(0), self).map(|target| arguments.write(0, target))
            });
            let mut il = IlBuilder::default();
            il.arguments(0..inner.slots.len()).argument(0);
            il.call(find.into_method(self.owner, "<implementation>", &[core.object], core.isize));
            il.with(Opcode::Calli, Member::Signature(self.shared_signature()?)).op(Opcode::Ret);
            Ok((il, Signature::new(Some(Scalar::Ref), inner.parameters.clone(), inner.returns)))
        })
    }
}

impl Thread {
    /// The method itself that a virtual call on an object enters, for a delegate to hold.
    pub fn target_for(&self, receiver: Object, method: Method) -> Result<Method> {
        let target = receiver.ty().call_target(method)?;
        let is_asking = target.origin == Origin::Generated && receiver.ty().leaves_cast_to_object(method.owner);
        if is_asking { self.ask_for_target(receiver, method) } else { Ok(target) }
    }
}

impl Ty {
    /// Whether a call of this method is up to each object.
    pub fn lacks_but_asks(self, method: Method) -> Result<bool> {
        // No class of CoreLib does this.
        let may_ask = method.owner.is_interface() && !self.assembly.is_corelib();
        Ok(may_ask && !self.casts_to(method.owner)? && self.leaves_cast_to_object(method.owner))
    }
}
