//! Calls a script's methods and delegates.

use super::Object;
use super::adapters::returns_several;
use crate::instance::Owner;
use crate::value::{Attempt, Crossing, Dynamic, Failure, Fit, Loan, Names, Spread, Variadic, for_each_arity};
use crate::{Instance, Pass, Result, Signature, Type, Value};
use ilrun_vm::{ArgumentSlot, Arguments, Ty, stubs};
use std::fmt;
use std::marker::PhantomData;

/// A static method, a constructor or a delegate, whose signature has been checked to be `S`.
///
/// Its `call` takes the instance and then each argument, as anything that can [`Pass`] for it.
pub struct Function<S> {
    pub(crate) owner: Owner,
    pub(crate) method: ilrun_vm::Method,
    /// The delegate whose `Invoke` the method is.
    pub(crate) delegate: Option<Object>,
    signature: PhantomData<fn() -> S>,
}

/// An instance method, whose signature without `this` has been checked to be `S`.
///
/// Its `call` takes the instance, the object, and then each argument, as anything that can [`Pass`] for it.
pub struct Method<S> {
    pub(crate) owner: Owner,
    pub(crate) method: ilrun_vm::Method,
    signature: PhantomData<fn() -> S>,
}

impl<S> Function<S> {
    pub(super) fn new(owner: Owner, method: ilrun_vm::Method, delegate: Option<Object>) -> Function<S> {
        Function { owner, method, delegate, signature: PhantomData }
    }

    #[inline(always)]
    fn invoke<R: Value>(&self, instance: &Instance, pass: impl FnOnce(&mut Writer) -> Attempt<()>) -> Result<R> {
        self.owner.check(instance)?;
        instance.cross(|cx| {
            let this = self.delegate.as_ref().map(|delegate| delegate.target(cx)).transpose()?;
            invoke(cx, self.method, self.method, this, pass)
        })
    }
}

impl<S> Method<S> {
    pub(super) fn new(owner: Owner, method: ilrun_vm::Method) -> Method<S> {
        Method { owner, method, signature: PhantomData }
    }

    #[inline(always)]
    fn invoke<R: Value>(
        &self,
        instance: &Instance,
        this: &Object,
        pass: impl FnOnce(&mut Writer) -> Attempt<()>,
    ) -> Result<R> {
        self.owner.check(instance)?;
        instance.cross(|cx| {
            let (this, declared) = (this.target(cx)?, self.method);
            if this.ty() != declared.owner && !this.ty().casts_to(declared.owner.original()?)? {
                return Err(Failure::mismatch(format!("the object is a {}, and not a {}", this.ty(), declared.owner)));
            }
            let target = if declared.is_virtual() { this.ty().call_target(declared) } else { declared.boxed_entry() };
            invoke(cx, declared, target?, Some(this), pass)
        })
    }
}

/// Puts a call's arguments in their slots, in order.
pub(super) struct Writer<'a> {
    cx: Crossing<'a>,
    arguments: Arguments,
    types: &'a [Ty],
    slots: &'a [ArgumentSlot],
}

impl Writer<'_> {
    /// # Safety
    /// The parameter fits `T`, and the value outlives the call.
    #[inline(always)]
    unsafe fn put<T: Type>(&mut self, index: usize, value: &mut impl Pass<T>) -> Attempt<()> {
        let (ty, slot) = (self.types[index], self.arguments.at(self.slots[index].offset));
        // SAFETY: the caller's promise.
        unsafe { value.lend(self.cx, ty, slot).map(|()| T::widen(ty, slot)) }
    }

    fn put_all(&mut self, values: &[Dynamic]) -> Attempt<()> {
        if values.len() != self.types.len() {
            return Err(Failure::mismatch(format!(
                "it takes {} arguments, and not {}",
                self.types.len(),
                values.len()
            )));
        }
        // SAFETY: a dynamic value checks its type, and lends nothing.
        values.iter().enumerate().try_for_each(|(index, mut value)| unsafe { self.put::<Dynamic>(index, &mut value) })
    }
}

/// Calls `target`, which is `declared` or stands for it. `R` fits its result.
#[inline(always)]
pub(super) fn invoke<R: Value>(
    cx: Crossing,
    declared: ilrun_vm::Method,
    target: ilrun_vm::Method,
    this: Option<ilrun_vm::Object>,
    pass: impl FnOnce(&mut Writer) -> Attempt<()>,
) -> Attempt<R> {
    let signature = declared.signature()?;
    let call = |arguments: Arguments| {
        let slots = &signature.slots[usize::from(this.is_some())..];
        if let Some(this) = this {
            // SAFETY: `this` is the first argument.
            unsafe { arguments.write(0, this) };
        }
        pass(&mut Writer { cx, arguments, types: &signature.parameters, slots })?;
        // SAFETY: the writer has stored each argument as its type. The result takes their place, where the collector sees it.
        unsafe {
            cx.thread.execute(target, arguments)?;
            R::load(cx, signature.returns, arguments.0)
        }
    };
    cx.thread.with_arguments(signature, |arguments| Ok(call(arguments)))?
}

macro_rules! calls {
    (@pass $($ty:ident $name:ident),*) => {
        #[allow(unused, reason = "there may be no arguments")]
        |writer| {
            let mut indexes = 0..;
            // SAFETY: the signature was checked, and the arguments live until the call returns.
            $(unsafe { writer.put::<$ty>(indexes.next().unwrap_or_default(), &mut $name.argument) }?;)*
            Ok(())
        }
    };
    ($($ty:ident $name:ident),*) => {
        #[allow(clippy::too_many_arguments, reason = "they are the script's")]
        impl<$($ty: Type,)* R: Value> Function<fn($($ty),*) -> R> {
            /// Calls it on this thread.
            #[inline]
            pub fn call(&self, instance: &Instance $(, $name: impl Pass<$ty>)*) -> Result<R> {
                $(let mut $name = Loan::<$ty, _>::new(instance, $name);)*
                self.invoke(instance, calls!(@pass $($ty $name),*))
            }
        }

        #[allow(clippy::too_many_arguments, reason = "they are the script's")]
        impl<$($ty: Type,)* R: Value> Method<fn($($ty),*) -> R> {
            /// Calls it on this thread.
            #[inline]
            pub fn call(&self, instance: &Instance, this: &Object $(, $name: impl Pass<$ty>)*) -> Result<R> {
                $(let mut $name = Loan::<$ty, _>::new(instance, $name);)*
                self.invoke(instance, this, calls!(@pass $($ty $name),*))
            }
        }
    };
}
for_each_arity!(calls);

#[doc(hidden)]
impl Function<Variadic> {
    pub fn call(&self, instance: &Instance, arguments: &[Dynamic]) -> Result<Dynamic> {
        self.owner.check(instance)?;
        let pass = |writer: &mut Writer| writer.put_all(arguments);
        if returns_several(self.method) {
            self.invoke(instance, pass).map(|Spread(all)| all)
        } else {
            self.invoke(instance, pass)
        }
    }
}

#[doc(hidden)]
impl Method<Variadic> {
    pub fn call(&self, instance: &Instance, this: &Object, arguments: &[Dynamic]) -> Result<Dynamic> {
        self.owner.check(instance)?;
        let pass = |writer: &mut Writer| writer.put_all(arguments);
        if returns_several(self.method) {
            self.invoke(instance, this, pass).map(|Spread(all)| all)
        } else {
            self.invoke(instance, this, pass)
        }
    }
}

impl<S: Signature> Type for Function<S> {
    fn fit(ty: Ty) -> Fit {
        let invoke = ty.is_delegate().then(|| ty.invoke_method()?.shared_signature()).and_then(Result::ok);
        invoke.map_or(Fit::NONE, |invoke| S::fit(&invoke.parameters, invoke.returns))
    }

    fn spell(names: &mut Names) -> String {
        let (mut types, returns) = S::spell(names);
        let class = if returns == "void" { "global::System.Action" } else { "global::System.Func" };
        types.extend(Some(returns).filter(|returns| returns != "void"));
        if types.is_empty() { class.to_owned() } else { format!("{class}<{}>", types.join(", ")) }
    }
}

impl<S: Signature> Value for Function<S> {
    unsafe fn load(cx: Crossing, ty: Ty, from: *const u8) -> Attempt<Function<S>> {
        // SAFETY: the caller's promise.
        let delegate = unsafe { Object::load(cx, ty, from) }?;
        Ok(Function::new(cx.instance.owner(), ty.invoke_method()?, Some(delegate)))
    }

    unsafe fn store(&self, cx: Crossing, ty: Ty, to: *mut u8) -> Attempt<()> {
        self.owner.check(cx.instance)?;
        let delegate = match self.delegate.as_ref().map(|delegate| delegate.target(cx)).transpose()? {
            Some(delegate) if delegate.ty().casts_to(ty)? => delegate,
            target if can_serve(self.method, ty)? => {
                let delegate = cx.thread.new_object(ty)?;
                stubs::construct_delegate(delegate, target, Some(self.method)).map(|()| delegate)?
            }
            _ => return Err(Failure::mismatch(format!("{} does not match the delegate {ty}", self.method))),
        };
        // SAFETY: the caller's promise.
        unsafe { cx.store_object(delegate, ty, to) }
    }
}

/// Whether a delegate of this type may lead to the method.
fn can_serve(method: ilrun_vm::Method, delegate: Ty) -> ilrun_vm::Result<bool> {
    let (inner, outer) = (method.signature()?, delegate.invoke_method()?.shared_signature()?);
    for (&from, &to) in outer.parameters.iter().zip(&inner.parameters).chain([(&inner.returns, &outer.returns)]) {
        if from != to && !(from.is_reference() && from.casts_to(to)?) {
            return Ok(false);
        }
    }
    Ok(inner.parameters.len() == outer.parameters.len())
}

impl<S> Clone for Function<S> {
    fn clone(&self) -> Self {
        Function::new(self.owner.clone(), self.method, self.delegate.clone())
    }
}

impl<S> Clone for Method<S> {
    fn clone(&self) -> Self {
        Method::new(self.owner.clone(), self.method)
    }
}

fn describe(f: &mut fmt::Formatter, kind: &str, owner: &Owner, method: ilrun_vm::Method) -> fmt::Result {
    f.debug_tuple(kind).field(&owner.with(|_| Ok(method.to_string())).as_deref().unwrap_or("dropped")).finish()
}

impl<S> fmt::Debug for Function<S> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        describe(f, "Function", &self.owner, self.method)
    }
}

impl<S> fmt::Debug for Method<S> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        describe(f, "Method", &self.owner, self.method)
    }
}
