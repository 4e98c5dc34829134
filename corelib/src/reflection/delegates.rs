//! Binds delegates to methods that reflection found, and finds the method behind a delegate.

use crate::arguments::{ObjectSlot, QCall, Utf8};
use ilrun_vm::{Error, Fault, Method, Object, Result, Ty, TypeKind, stubs};

/// CoreLib's `DelegateBindingFlags`.
const STATIC_ONLY: u32 = 0x01;
const INSTANCE_ONLY: u32 = 0x02;
const OPEN_ONLY: u32 = 0x04;
const CLOSED_ONLY: u32 = 0x08;
const NEVER_CLOSE_OVER_NULL: u32 = 0x10;
const IGNORE_CASE: u32 = 0x20;
const RELAXED: u32 = 0x40;

/// The `_invocationCount` of a delegate that wraps native code.
const WRAPS_NATIVE_CODE: isize = -1;

natives! {
    "System.Delegate" {
        fn GetMulticastInvoke(ty: Ty) -> Result<Method> { stubs::multicast_invoke(ty) }
        fn GetInvokeMethod(ty: Ty) -> Result<Method> { ty.invoke_method() }
    }

    qcall {
        fn Delegate_FindMethodHandle(thread, delegate: ObjectSlot, result: ObjectSlot) -> Result<()> {
            thread.method_handle(target_method(delegate.object()?)?).map(|info| result.set(info))
        }

        fn Delegate_InternalEqualMethodHandles(left: ObjectSlot, right: ObjectSlot) -> Result<bool> {
            Ok(target_method(left.object()?)? == target_method(right.object()?)?)
        }

        fn Delegate_BindToMethodInfo(
            thread, delegate: ObjectSlot, target: ObjectSlot, method: Method, _owner: QCall<Option<Ty>>, flags: u32,
        ) -> Result<bool> {
            if !method.arguments().is_empty() && method.generic_definition() == method {
                let message = "Cannot bind to the target method because its signature is not compatible with that of \
                    the delegate type.";
                return Err(Error::raise("System.ArgumentException", message));
            }
            thread.initialize_modules(method.owner)?;
            try_bind(delegate.object()?, target.get(), method, flags)
        }

        fn Delegate_BindToMethodName(
            delegate: ObjectSlot, target: ObjectSlot, ty: QCall<Ty>, name: Utf8, flags: u32,
        ) -> Result<bool> {
            let name = name.text().unwrap_or_default();
            let is_named = |found: &str| {
                found == name || (flags & IGNORE_CASE != 0 && found.to_lowercase() == name.to_lowercase())
            };
            for owner in ty.0.ancestry() {
                for row in owner.method_rows() {
                    let method = owner.method(row)?;
                    let is_candidate = is_named(method.name()) && method.arguments().is_empty();
                    if is_candidate && try_bind(delegate.object()?, target.get(), method, flags)? {
                        return Ok(true);
                    }
                }
            }
            Ok(false)
        }
    }
}

/// The method that a delegate with a single target calls.
fn target_method(delegate: Object) -> Result<Method> {
    let (ty, fields) = (delegate.ty(), delegate.runtime().core().fields());
    let count = ty.find_field("_invocationCount")?;
    // SAFETY: a delegate has these fields, and unless it wraps native code the last two hold methods or null.
    let method = unsafe {
        if delegate.read::<isize>(count.offset) == WRAPS_NATIVE_CODE {
            return ty.invoke_method();
        }
        delegate.read::<Option<Method>>(fields.delegate_auxiliary).or(delegate.read(fields.delegate_method))
    };
    Ok(method.ok_or(Fault::NullReference)?.unwrapped())
}

/// Binds a new delegate, if the method suits its type.
fn try_bind(delegate: Object, target: Option<Object>, method: Method, flags: u32) -> Result<bool> {
    let (wanted, offered) = (delegate.ty().invoke_method()?.shared_signature()?, method.signature()?);
    let owner = method.owner;
    let this = if owner.is_value_type() { owner.byref()? } else { owner };
    let parameters: Vec<Ty> =
        offered.has_this.then_some(this).into_iter().chain(offered.parameters.iter().copied()).collect();
    let (bound, passed) = match parameters.len().checked_sub(wanted.parameters.len()) {
        Some(0) if flags & CLOSED_ONLY == 0 && target.is_none() => (None, &parameters[..]),
        Some(1) if flags & OPEN_ONLY == 0 => (Some(parameters[0]), &parameters[1..]),
        _ => return Ok(false),
    };
    let excluded_by = if method.is_static() { INSTANCE_ONLY } else { STATIC_ONLY };
    if flags & excluded_by != 0 || offered.convention != wanted.convention {
        return Ok(false);
    }
    for (&from, &to) in wanted.parameters.iter().zip(passed).chain([(&offered.returns, &wanted.returns)]) {
        if !passes_as(from, to, flags & RELAXED != 0)? {
            return Ok(false);
        }
    }
    if method.is_static() {
        method.require_instantiated()?;
    }
    let Some(bound) = bound else { return stubs::bind_open(delegate, method).map(|()| true) };

    // A struct's own method takes a box, but any other first argument must be a reference already.
    let receiver = if offered.has_this { Some(owner) } else { bound.is_reference().then_some(bound) };
    let method = match (receiver, target) {
        (Some(_), None) if flags & NEVER_CLOSE_OVER_NULL == 0 => method,
        (Some(receiver), Some(target)) if target.ty().casts_to(receiver)? => target.ty().implementation_of(method)?,
        _ => return Ok(false),
    };
    stubs::bind_closed(delegate, target, method).map(|()| true)
}

/// Whether a value of one type may be handed on as the other with no conversion.
fn passes_as(from: Ty, to: Ty, relaxed: bool) -> Result<bool> {
    if let (TypeKind::ByRef(_), _) | (_, TypeKind::ByRef(_)) = (&from.kind, &to.kind) {
        return Ok(from == to);
    }
    Ok(from.underlying() == to.underlying() || (relaxed && !from.is_value_type() && from.casts_to(to)?))
}
