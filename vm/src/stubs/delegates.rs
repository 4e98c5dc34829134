//! Delegates. Invoking any of them is one thing: call `_methodPtr` with `_target` first.
//!
//! A *closed* delegate holds just that. An *open* one, which binds no first argument, and a multicast one
//! are their own `_target`, and their `_methodPtr` is a stub.

use super::IlBuilder;
use crate::{Error, Fault, Implementation, Member, Method, Native, Object, Result, Scalar, Signature, Ty};
use ilrun_metadata::Opcode;

impl Ty {
    /// A delegate type's `Invoke`.
    pub fn invoke_method(self) -> Result<Method> {
        self.stub("Invoke", || {
            let row = self.method_rows_named("Invoke").next();
            self.method(row.ok_or_else(|| self.load_error("a delegate must have an Invoke method"))?)
        })
    }
}

/// The body of a method that a delegate type declares and leaves to the runtime.
pub(crate) fn delegate_member(method: Method) -> Result<Implementation> {
    let signature = method.signature()?;
    Ok(match method.name() {
        ".ctor" if signature.arguments_size == 24 => Implementation::Native(Native::new(|_, arguments| {
            // SAFETY: a delegate's constructor takes `this`, a target and a function pointer.
            unsafe { construct_delegate(arguments.read(0), arguments.read(8), arguments.read(16)) }
        })),
        "Invoke" => {
            // The front end knows this call.
            let mut il = IlBuilder::default();
            il.arguments(0..signature.slots.len()).with(Opcode::Callvirt, Member::Method(method)).op(Opcode::Ret);
            Implementation::Il(il.finish())
        }
        _ => Implementation::Native(Native::new(|_, _| Err(Fault::PlatformNotSupported.into()))),
    })
}

/// Whether a delegate of this type passes all of the method's arguments, and so binds none.
pub fn is_open_binding(delegate: Ty, method: Method) -> Result<bool> {
    Ok(method.signature()?.slots.len() == delegate.invoke_method()?.signature()?.parameters.len())
}

pub fn construct_delegate(delegate: Object, target: Option<Object>, method: Option<Method>) -> Result<()> {
    let method =
        method.ok_or_else(|| Error::plain("System.ArgumentNullException").with_field("_paramName", "method"))?;
    if is_open_binding(delegate.ty(), method)? {
        return bind_open(delegate, method);
    }
    if target.is_none() && !method.is_static() {
        return Err(Fault::NullDelegateTarget.into());
    }
    bind_closed(delegate, target, method)
}

pub fn bind_closed(delegate: Object, target: Option<Object>, method: Method) -> Result<()> {
    fill(delegate, target, method.boxed_entry()?, 0);
    Ok(())
}

pub fn bind_open(delegate: Object, method: Method) -> Result<()> {
    fill(delegate, Some(delegate), open_entry(method)?, method.address());
    Ok(())
}

/// The method or stub that invoking a delegate calls.
pub fn delegate_entry(delegate: Object) -> Option<Method> {
    assert!(delegate.ty().is_delegate());
    // SAFETY: a delegate has this field, which holds a method.
    unsafe { delegate.read(delegate.runtime().core().fields().delegate_method) }
}

fn fill(delegate: Object, target: Option<Object>, entry: Method, auxiliary: usize) {
    assert!(delegate.ty().is_delegate());
    let fields = entry.runtime().core().fields();
    // SAFETY: a delegate has these fields.
    unsafe {
        delegate.write_reference(fields.delegate_target, target);
        if let Some(keeper) = entry.lifetime.keeper() {
            delegate.write_reference(fields.delegate_keeper, keeper);
        }
        delegate.write(fields.delegate_method, entry);
        delegate.write(fields.delegate_auxiliary, auxiliary);
    }
}

const OPEN_ENTRY: &str = "<open delegate>";

/// The method that this is the [`open_entry`] of.
pub fn opened_by(stub: Method) -> Option<Method> {
    let il = stub.known_il().filter(|_| stub.row == 0 && stub.name() == OPEN_ENTRY)?;
    let Ok(Member::Method(target)) = il.tokens.as_ref()?.resolve(ilrun_metadata::Token(0)) else { return None };
    (open_entry(target).ok()? == stub).then_some(target)
}

/// The stub that drops the delegate and calls `target`. Each target has its own, which can inline it.
pub fn open_entry(target: Method) -> Result<Method> {
    target.stub(OPEN_ENTRY, || {
        let (owner, inner) = (target.owner, target.signature()?);
        let this = if owner.is_value_type() { owner.byref()? } else { owner };
        let parameters: Box<[Ty]> =
            inner.has_this.then_some(this).into_iter().chain(inner.parameters.iter().copied()).collect();
        let call = if inner.has_this && target.is_virtual() && !owner.is_value_type() {
            Opcode::Callvirt
        } else {
            Opcode::Call
        };
        let mut il = IlBuilder::default();
        if target.is_static() && target.is_abstract() {
            let missing = owner.runtime().corelib_type("System", "EntryPointNotFoundException")?;
            il.with(Opcode::Newobj, Member::Method(missing.find_method(".ctor", 0)?)).op(Opcode::Throw);
        } else {
            il.arguments(1..parameters.len() + 1).op(Opcode::Tail).with(call, Member::Method(target)).op(Opcode::Ret);
        }
        Ok((il, Signature::new(Some(Scalar::Ref), parameters, inner.returns)))
    })
}

/// The stub that invokes each delegate of an invocation list, and returns the last result.
pub fn multicast_invoke(delegate: Ty) -> Result<Method> {
    delegate.stub("multicast", || {
        let invoke = delegate.invoke_method()?;
        let signature = invoke.signature()?;
        let field = |name| delegate.find_field(name).map(Member::Field);
        let mut il = IlBuilder::default();
        let index = il.local(delegate.runtime().core().isize);
        let result = signature.result.map(|_| il.local(signature.returns));
        let next = il.label();

        il.place(next).argument(0).with(Opcode::Ldfld, field("_invocationList")?).load(index).op(Opcode::LdelemRef);
        il.arguments(1..signature.slots.len()).with(Opcode::Callvirt, Member::Method(invoke));
        if let Some(result) = result {
            il.store(result);
        }
        il.load(index).int(1).op(Opcode::Add).store(index);
        il.load(index).argument(0).with(Opcode::Ldfld, field("_invocationCount")?).branch(Opcode::Blt, next);
        if let Some(result) = result {
            il.load(result);
        }
        il.op(Opcode::Ret);
        Ok(il.into_method(
            delegate,
            "<multicast>",
            Signature::new(Some(Scalar::Ref), signature.parameters.clone(), signature.returns),
        ))
    })
}
