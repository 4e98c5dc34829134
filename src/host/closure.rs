//! Calls from a script into the host's closures.
//!
//! The thread is parked while the host's code runs, so a host that blocks holds up no collection. Arguments are therefore
//! converted before, and the result after. The host may call back in, which unparks the thread for that long.
//!
//! Neither side's unwinding crosses into the other. An error from the host becomes an exception, and an exception that came from
//! the script is thrown again as it was. A panic is caught here, and stops the instance.

use crate::script::find_class;
use crate::value::{
    Attempt, Crossing, Dynamic, Failure, Fit, Names, ReadOnlySpan, Variadic, elements_at, for_each_arity,
};
use crate::{Error, ErrorKind, Function, Instance, Pass, Plain, Signature, Span, Type, Value};
use ilrun_vm::{
    Arguments, Cause, Implementation, Method, Native, Origin, Report, Scalar, Thread, Ty, assume_unmanaged, stubs,
};
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

pub(super) type BoxedError = Box<dyn std::error::Error + Send + Sync>;

/// A closure that scripts can call: `Fn(A, B, ..) -> R`, or `Fn(&Instance, A, B, ..) -> R` to call back in.
///
/// The parameters are [`Value`]s. It returns a value or a `Result` of one, whose error the script gets as an exception:
/// the very one that a call back in threw, the one that [`Error::throw`] names, or else an `InvalidOperationException`
/// with the error's text. A panic stops the instance.
///
/// Without an `&Instance`, the last parameter may be a `&[T]` or a `&mut [T]` of [`Plain`] values with no `bool` in them.
/// It borrows the script's `ReadOnlySpan<T>` or `Span<T>`, which nothing else may write to meanwhile.
///
/// `Shape` only tells the forms apart, and is always inferred.
pub trait HostFunction<Shape>: Send + Sync + 'static {
    /// What the script sees.
    type Signature: Signature;

    /// # Safety
    /// The frame fits the signature, and the arguments are laid out as it says.
    #[doc(hidden)]
    unsafe fn serve(&self, cx: Crossing, frame: &Frame, arguments: Arguments) -> Attempt<()>;
}

/// Where a host function finds its arguments.
pub struct Frame {
    parameters: Box<[(Ty, u32)]>,
    returns: Ty,
}

impl Frame {
    /// The parameters are the last of the signature's slots.
    pub(super) fn new(signature: &ilrun_vm::Signature, parameters: &[Ty]) -> Frame {
        let offsets = signature.slots[signature.slots.len() - parameters.len()..].iter().map(|slot| slot.offset);
        Frame { parameters: parameters.iter().copied().zip(offsets).collect(), returns: signature.returns }
    }

    /// Runs the closure outside the runtime, and puts its result in the arguments' place.
    ///
    /// # Safety
    /// The result fits.
    #[inline(always)]
    unsafe fn finish<R: Returned>(&self, cx: Crossing, arguments: Arguments, call: impl FnOnce() -> R) -> Attempt<()> {
        let result = outside(cx.thread, || call().into_result())?.map_err(as_failure)?;
        // SAFETY: the caller's promise.
        unsafe { result.give(cx, self.returns, arguments.0).map(|()| R::Value::widen(self.returns, arguments.0)) }
    }
}

/// What a [`HostFunction`] may return.
pub trait Returned {
    type Value: Type + Pass<Self::Value>;

    fn into_result(self) -> Result<Self::Value, BoxedError>;
}

impl<T: Type + Pass<T>> Returned for T {
    type Value = T;

    #[inline(always)]
    fn into_result(self) -> Result<T, BoxedError> {
        Ok(self)
    }
}

impl<T: Type + Pass<T>, E: Into<BoxedError>> Returned for Result<T, E> {
    type Value = T;

    #[inline(always)]
    fn into_result(self) -> Result<T, BoxedError> {
        self.map_err(Into::into)
    }
}

macro_rules! host_function {
    ($($ty:ident $name:ident),*) => {
        host_function!([] [] fn($($ty),*) -> R; $($ty $name),*);
        host_function!([&Instance,] [instance] (Instance, fn($($ty),*) -> R); $($ty $name),*);
        host_function!(@borrowing ReadOnlySpan [] from_raw_parts; $($ty $name),*);
        host_function!(@borrowing Span [mut] from_raw_parts_mut; $($ty $name),*);
    };
    (@borrowing $span:ident [$($mutable:tt)?] $slice:ident; $($ty:ident $name:ident),*) => {
        impl<T, $($ty: Value,)* P: Plain, R: Returned> HostFunction<($span<P>, fn($($ty),*) -> R)> for T
        where
            T: Fn($($ty,)* &$($mutable)? [P]) -> R + Send + Sync + 'static,
            fn($($ty,)* $span<P>) -> R::Value: Signature,
        {
            type Signature = fn($($ty,)* $span<P>) -> R::Value;

            #[inline]
            unsafe fn serve(&self, cx: Crossing, frame: &Frame, arguments: Arguments) -> Attempt<()> {
                const { assert!(P::IS_ANY_BYTES, "a script may store any byte in a bool, so take a Vec") };
                let &[$($name,)* span] = &*frame.parameters else { unreachable!("the frame fits") };
                // SAFETY: the caller's promise. Objects never move, and the address on this stack keeps the span's alive.
                unsafe {
                    $(let $name = $ty::load(cx, $name.0, arguments.at($name.1))?;)*
                    let (start, length) = elements_at(cx, span.0, arguments.at(span.1))?;
                    let start = if length == 0 { std::ptr::dangling_mut() } else { start.cast::<P>().cast_mut() };
                    if !start.is_aligned() {
                        return Err(Failure::mismatch("the span is not aligned"));
                    }
                    let outcome = frame.finish(cx, arguments, || self($($name,)* std::slice::$slice(start, length)));
                    std::hint::black_box(start);
                    outcome
                }
            }
        }
    };
    ([$($first:tt)*] [$($instance:ident)?] $shape:ty; $($ty:ident $name:ident),*) => {
        impl<T, $($ty: Value,)* R: Returned> HostFunction<$shape> for T
        where
            T: Fn($($first)* $($ty),*) -> R + Send + Sync + 'static,
        {
            type Signature = fn($($ty),*) -> R::Value;

            #[inline]
            unsafe fn serve(&self, cx: Crossing, frame: &Frame, arguments: Arguments) -> Attempt<()> {
                let &[$($name),*] = &*frame.parameters else { unreachable!("the frame fits") };
                // SAFETY: the caller's promise.
                unsafe {
                    $(let $name = $ty::load(cx, $name.0, arguments.at($name.1))?;)*
                    frame.finish(cx, arguments, || self($(cx.$instance,)? $($name),*))
                }
            }
        }
    };
}
for_each_arity!(host_function);

impl<T, E: Into<BoxedError>> HostFunction<Variadic> for T
where
    T: Fn(&Instance, Vec<Dynamic>) -> Result<Dynamic, E> + Send + Sync + 'static,
{
    type Signature = Variadic;

    unsafe fn serve(&self, cx: Crossing, frame: &Frame, arguments: Arguments) -> Attempt<()> {
        // SAFETY: the caller's promise.
        unsafe {
            let values = frame.parameters.iter().map(|&(ty, offset)| Dynamic::borrow(cx, ty, arguments.at(offset)));
            let values = values.collect::<Attempt<_>>()?;
            frame.finish(cx, arguments, || self(cx.instance, values))
        }
    }
}

type Serve = dyn Fn(Crossing, &Frame, Arguments) -> Attempt<()> + Send + Sync;

/// A host function of any type.
pub(super) struct Erased {
    pub fit: fn(&[Ty], Ty) -> Fit,
    serve: Box<Serve>,
}

impl super::HostValue for Erased {}

impl Erased {
    pub fn new<Shape, F: HostFunction<Shape>>(function: F) -> Erased {
        // SAFETY: this is called only by `Erased::serve`, on its terms.
        let serve = move |cx: Crossing, frame: &Frame, arguments| unsafe { function.serve(cx, frame, arguments) };
        Erased { fit: F::Signature::fit, serve: Box::new(serve) }
    }

    /// # Safety
    /// As for [`HostFunction::serve`].
    #[inline]
    pub unsafe fn serve(&self, cx: Crossing, frame: &Frame, arguments: Arguments) -> ilrun_vm::Result<()> {
        (self.serve)(cx, frame, arguments).map_err(|failure| throw(cx, failure))
    }
}

/// Runs the host's code, which may block, panic, or stop the instance.
#[inline(always)]
pub(super) fn outside<T>(thread: &Thread, action: impl FnOnce() -> T) -> ilrun_vm::Result<T> {
    // SAFETY: the host has objects only behind handles, which take the thread back in to use them.
    match thread.in_native(unsafe { assume_unmanaged(|| catch_unwind(AssertUnwindSafe(action))) }) {
        Ok(value) => thread.poll().map(|()| value),
        Err(panic) => Err(thread.abort(report(&*panic, &thread.describe_stack()))),
    }
}

/// Drops the host's values, at a point where the thread cannot unwind.
pub(super) fn drop_outside<T: Send>(thread: &Thread, values: T) {
    if let Err(panic) = thread.in_native(|| catch_unwind(AssertUnwindSafe(|| drop(values)))) {
        thread.report(report(&*panic, ""));
        let runtime = thread.runtime();
        thread.blocking(|| runtime.stop(ilrun_vm::Stop::Abort));
    }
}

#[cold]
fn report(panic: &(dyn std::any::Any + Send), stack: &str) -> Report {
    let message = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref().copied());
    Report::new(Cause::Panic, format!("The host panicked: {}\n{stack}", message.unwrap_or("no message")))
}

#[cold]
pub(super) fn as_failure(error: BoxedError) -> Failure {
    error.downcast().map_or_else(|other| Error::new(ErrorKind::System, other), |own| *own).into()
}

/// Makes a failure into something that managed frames can pass on.
#[cold]
pub(super) fn throw(cx: Crossing, failure: Failure) -> ilrun_vm::Error {
    let error = match failure {
        Failure::Managed(error) => return error,
        Failure::Host(error) => error,
    };
    let Some(exception) = error.exception().filter(|_| error.kind() == ErrorKind::Exception) else {
        let is_argument = matches!(error.kind(), ErrorKind::Mismatch | ErrorKind::WrongInstance);
        let class = if is_argument { "System.ArgumentException" } else { "System.InvalidOperationException" };
        return ilrun_vm::Error::raise(class, error.to_string());
    };
    if let Some(Ok(original)) = exception.object().map(|object| object.target(cx)) {
        cx.thread.continues_trace.set(true);
        return cx.thread.throw(original);
    }
    match new_exception(cx, exception.type_name(), exception.message()) {
        Ok(object) => cx.thread.throw(object),
        Err(Failure::Managed(error)) => error,
        Err(Failure::Host(_)) => ilrun_vm::Error::raise("System.InvalidOperationException", error.to_string()),
    }
}

fn new_exception(cx: Crossing, class: &str, message: &str) -> Attempt<ilrun_vm::Object> {
    let (class, core) = (find_class(cx, class)?, cx.thread.runtime().core());
    if class.is_abstract() || class.is_open() || !class.casts_to(core.exception)? {
        return Err(Failure::mismatch("not an exception"));
    }
    let (exception, message) = (cx.thread.new_object(class)?, cx.thread.new_string(message)?);
    // A constructor's one string is not always the message.
    match class.default_constructor()? {
        Some(constructor) => cx.thread.call(constructor, &[exception.into()])?,
        None => cx.thread.call(class.find_overload(".ctor", &[core.string])?, &[exception.into(), message.into()])?,
    };
    Ok(exception.set("_message", Some(message)).map(|()| exception)?)
}

/// A Rust closure that crosses as a delegate, and is dropped when no such delegate is left. Pass it for a
/// [`Function`], or return it from a host function.
pub struct Closure<S> {
    function: Arc<Erased>,
    signature: PhantomData<fn() -> S>,
}

impl<S: Signature> Closure<S> {
    /// Takes any [`HostFunction`].
    pub fn new<Shape>(function: impl HostFunction<Shape, Signature = S>) -> Closure<S> {
        Closure { function: Arc::new(Erased::new(function)), signature: PhantomData }
    }
}

/// The method behind the delegates of one type. Its `this` stands for a closure that fits them.
fn closure_entry(instance: &Instance, delegate: Ty) -> ilrun_vm::Result<Method> {
    instance.runtime.stub(delegate.address(), "<closure>", || {
        let invoke = delegate.invoke_method()?.shared_signature()?;
        let (frame, owner) = (Frame::new(&invoke, &invoke.parameters), instance.owner());
        let native = Native::new(move |thread, arguments| {
            owner.within(thread.runtime(), |instance| {
                // SAFETY: `this` is a reference.
                let value =
                    unsafe { arguments.read::<Option<_>>(0) }.and_then(|this| instance.host().values.value_of(this));
                let function = value.and_then(|value| value.downcast::<Erased>());
                let function = function.ok_or(ilrun_vm::Fault::NullDelegateTarget)?;
                // SAFETY: only a closure that fits is bound to this method.
                unsafe { function.serve(Crossing { instance, thread }, &frame, arguments) }
            })
        });
        let signature = ilrun_vm::Signature::new(Some(Scalar::Ref), invoke.parameters.clone(), invoke.returns);
        Ok(Method::generate(delegate, "<closure>", Origin::Generated, signature, Some(Implementation::Native(native))))
    })
}

impl<S: Signature> Type for Closure<S> {
    fn fit(ty: Ty) -> Fit {
        Function::<S>::fit(ty)
    }

    fn spell(names: &mut Names) -> String {
        Function::<S>::spell(names)
    }
}

macro_rules! pass_closure {
    ($($closure:ty => $parameter:ty),*) => {$(
        impl<S: Signature> Pass<$parameter> for $closure {
            unsafe fn give(&self, cx: Crossing, ty: Ty, to: *mut u8) -> Attempt<()> {
                // SAFETY: the caller's promise.
                unsafe { cx.store_object(self.function.clone().into_delegate(cx, ty)?, ty, to) }
            }
        }
    )*};
}
pass_closure!(Closure<S> => Closure<S>, Closure<S> => Function<S>, &Closure<S> => Function<S>);

impl Erased {
    fn into_delegate(self: Arc<Self>, cx: Crossing, ty: Ty) -> ilrun_vm::Result<ilrun_vm::Object> {
        let target = cx.instance.host().values.object_for(cx.thread, ty.runtime().core().object, self)?;
        let delegate = cx.thread.new_object(ty)?;
        stubs::bind_closed(delegate, Some(target), closure_entry(cx.instance, ty)?).map(|()| delegate)
    }
}

impl<S> Clone for Closure<S> {
    fn clone(&self) -> Self {
        Closure { function: self.function.clone(), signature: PhantomData }
    }
}

impl<S> std::fmt::Debug for Closure<S> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("Closure")
    }
}
