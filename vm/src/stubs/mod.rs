//! Methods that the runtime writes itself. They are IL, so they pass through the one front end, tier up,
//! and are inlined like any other.
//!
//! A stub that only passes a call on marks it `tail.`. The front end heeds that if the callee makes tail calls of
//! its own, so that a chain of them leaves no stubs on the stack.

mod arrays;
mod builder;
mod delegates;

pub use arrays::array_member;
pub use builder::{IlBuilder, Label};
pub(crate) use delegates::delegate_member;
pub use delegates::{
    bind_closed, bind_open, construct_delegate, delegate_entry, is_open_binding, multicast_invoke, open_entry,
    opened_by,
};

use crate::{Handler, HandlerKind, IlBody, Implementation, Member, Method, Origin, Result, Runtime, Scalar, Signature};
use ilrun_metadata::Opcode;

impl Runtime {
    /// The stub of this name for any subject, which `make` is asked for once. [`crate::Ty::stub`] and
    /// [`Method::stub`] are quicker.
    pub fn stub(&self, subject: usize, name: &'static str, make: impl FnOnce() -> Result<Method>) -> Result<Method> {
        if let Some(&known) = self.stubs.lock().get(&(subject, name)) {
            return Ok(known);
        }
        let made = make()?;
        Ok(*self.stubs.lock().entry((subject, name)).or_insert(made))
    }
}

/// A body that passes its arguments to `target`. It gives an intrinsic something to point at.
pub fn forwarder(target: Method) -> Result<IlBody> {
    let mut il = IlBuilder::default();
    il.arguments(0..target.signature()?.slots.len()).call(target).op(Opcode::Ret);
    Ok(il.finish())
}

pub(crate) fn unboxing(target: Method) -> Result<Method> {
    let inner = target.signature()?;
    let mut il = IlBuilder::default();
    il.argument(0).int(crate::offsets::DATA as i32).op(Opcode::Add);
    il.arguments(1..inner.slots.len()).op(Opcode::Tail).call(target).op(Opcode::Ret);
    let signature = Signature::new(Some(Scalar::Ref), inner.parameters.clone(), inner.returns);
    let body = Some(Implementation::Il(il.finish()));
    Ok(Method::generate(target.owner, target.name().to_owned(), Origin::Unboxing(target), signature, body))
}

/// Calls `inner` holding the monitor of `this`, or of the type.
pub(crate) fn synchronized(inner: Method) -> Result<IlBody> {
    let (runtime, signature) = (inner.runtime(), inner.signature()?);
    let monitor = runtime.corelib_type("System.Threading", "Monitor")?;
    let type_object = inner.is_static().then(|| inner.owner.object()).transpose()?;
    let mut il = IlBuilder::default();
    let locking = |il: &mut IlBuilder, action: &str| {
        match type_object {
            Some(object) => il.with(Opcode::Ldstr, Member::Object(object)),
            None => il.argument(0),
        };
        il.call(monitor.find_method(action, 1)?);
        Ok::<(), crate::Error>(())
    };
    let result = signature.result.map(|_| il.local(signature.returns));
    let done = il.label();

    locking(&mut il, "Enter")?;
    let start = il.offset();
    il.arguments(0..signature.slots.len()).call(inner);
    if let Some(local) = result {
        il.store(local);
    }
    il.branch(Opcode::Leave, done);
    let finally = il.offset();
    locking(&mut il, "Exit")?;
    il.op(Opcode::Endfinally);
    il.handler(Handler { kind: HandlerKind::Finally, protected: start..finally, body: finally..il.offset() });
    il.place(done);
    if let Some(local) = result {
        il.load(local);
    }
    il.op(Opcode::Ret);
    Ok(il.finish())
}
