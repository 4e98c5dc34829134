//! CoreLib's `Signature`: the types of a method, property or field, and the modifiers on them.

use super::methods::is_array_constructor;
use super::objects::*;
use crate::arguments::{ObjectSlot, Out, QCall};
use crate::fields;
use ilrun_metadata::flags::signatures::{EXPLICIT_THIS, FIELD, HAS_THIS, KIND_MASK, VAR_ARG};
use ilrun_metadata::{Blob, Element};
use ilrun_vm::{Fault, Field, Method, Object, Result, Scalar, Scope, Thread, Ty};
use std::sync::LazyLock;

/// `CallingConventions`, whose flags for `this` are those of a signature.
const STANDARD: u8 = 1;
const VARIADIC: u8 = 2;

natives! {
    "System.Signature" {
        /// The return type has index zero.
        fn GetParameterOffsetInternal(start: Out<u8>, length: u32, index: u32) -> Result<i32> {
            let mut blob = blob_at(start, length, 0)?;
            if is_field(blob.rest()) {
                blob.byte()?;
            } else {
                blob.method_header()?;
            }
            offset_after(blob, index, length)
        }

        /// Negative if the type at `offset` has no parts.
        fn GetTypeParameterOffsetInternal(start: Out<u8>, length: u32, offset: u32, index: u32) -> Result<i32> {
            let mut blob = blob_at(start, length, offset)?;
            match blob.element()? {
                Element::FnPtr => blob.method_header().map(drop)?,
                Element::GenericInst => blob.skip_type().and_then(|()| blob.compressed()).map(drop)?,
                Element::Array | Element::SzArray | Element::ByRef | Element::Ptr => {}
                _ => return Ok(-1),
            }
            offset_after(blob, index, length)
        }

        fn GetCallingConventionFromFunctionPointerAtOffsetInternal(
            start: Out<u8>, length: u32, offset: u32,
        ) -> Result<u8> {
            let mut blob = blob_at(start, length, offset)?;
            Ok(if blob.element()? == Element::FnPtr { blob.method_header()?.convention } else { 0 })
        }
    }

    qcall {
        fn Signature_Init(
            thread, this: ObjectSlot, start: Out<u8>, length: u32, field: Option<Field>, method: Option<Method>,
        ) -> Result<()> {
            let this = this.object()?;
            let blob = match (&method, &field) {
                (Some(method), _) if method.owner.is_array() => unmodified(method.signature()?.parameters.len()),
                (Some(method), _) => method.signature_blob(),
                (None, Some(field)) => field.signature_blob(),
                // SAFETY: CoreLib passed the address of that many.
                (None, None) => unsafe { start.slice(length as usize) },
            };
            fields::set(this, "_sig", blob.as_ptr() as usize)?;
            fields::set(this, "_csig", blob.len() as u32)?;
            fields::set(this, "_pMethod", method.map_or(0, Method::address))?;
            // A dynamic method brings its own types.
            if this.get("_returnTypeORfieldType")?.is_none() { fill_types(thread, this, blob, method) } else { Ok(()) }
        }

        fn Signature_AreEqual(
            left: Out<u8>, left_length: u32, left_owner: QCall<Ty>, right: Out<u8>, right_length: u32,
            right_owner: QCall<Ty>,
        ) -> Result<bool> {
            // SAFETY: CoreLib passed the address of that many.
            let (left, right) = (unsafe { left.slice(left_length as usize) }, unsafe { right.slice(right_length as usize) });
            left_owner.0.scope().same_signature(left, right_owner.0.scope(), right)
        }

        fn Signature_GetCustomModifiersAtOffset(
            thread, this: ObjectSlot, offset: u32, required: bool, result: ObjectSlot,
        ) -> Result<()> {
            let this = this.object()?;
            let (start, length) = (this.ty().find_field("_sig")?, this.ty().find_field("_csig")?);
            // SAFETY: `Signature_Init` put a pointer and the length of what it points to in these fields.
            let mut blob = unsafe { blob_at(this.read(start.offset), this.read(length.offset), offset) }?;
            let owner = Owner::of(this, method_of(this).ok())?;
            let (scope, mut types) = (owner.scope(), Vec::new());
            while let Some(modifier) = blob.modifier()? {
                if modifier.required == required {
                    types.insert(0, scope.ty(modifier.class)?);
                }
            }
            type_array(thread, &types).map(|array| result.set(array))
        }
    }
}

/// Stands in for the signature of an array's method, which has none in metadata. CoreLib looks only for modifiers in it.
fn unmodified(parameter_count: usize) -> &'static [u8] {
    /// Each count that fits a byte of a signature.
    const COUNTS: usize = 128;
    static SIGNATURES: LazyLock<[Vec<u8>; COUNTS]> = LazyLock::new(|| {
        std::array::from_fn(|count| [vec![HAS_THIS, count as u8], vec![Element::Object as u8; count + 1]].concat())
    });
    &SIGNATURES[parameter_count.min(COUNTS - 1)]
}

fn blob_at<'a>(start: Out<u8>, length: u32, offset: u32) -> Result<Blob<'a>> {
    // SAFETY: CoreLib passed the address of that many.
    let mut blob = Blob::new(unsafe { start.slice(length as usize) });
    blob.take(offset as usize)?;
    Ok(blob)
}

/// The offset that skipping some types leads to, in a signature of the given length.
fn offset_after(mut blob: Blob, types: u32, length: u32) -> Result<i32> {
    (0..types).try_for_each(|_| blob.skip_type())?;
    Ok(length as i32 - blob.rest().len() as i32)
}

fn is_field(blob: &[u8]) -> bool {
    blob.first() == Some(&FIELD)
}

/// What gives meaning to the generic parameters in a `Signature`.
enum Owner {
    Method(Method),
    Type(Ty),
}

impl Owner {
    fn of(signature: Object, method: Option<Method>) -> Result<Owner> {
        match method {
            Some(method) => Ok(Owner::Method(method)),
            None => type_of(signature.get("_declaringType")?.ok_or(Fault::NullReference)?).map(Owner::Type),
        }
    }

    fn scope(&self) -> Scope<'_> {
        match self {
            Owner::Method(method) => method.scope(),
            Owner::Type(ty) => ty.scope(),
        }
    }
}

fn fill_types(thread: &Thread, this: Object, blob: &[u8], method: Option<Method>) -> Result<()> {
    let owner = Owner::of(this, method)?;
    let scope = owner.scope();
    let set_result = |ty: Ty| this.set("_returnTypeORfieldType", Some(ty.object()?));
    if is_field(blob) {
        return set_result(scope.read_type(&mut Blob::new(&blob[1..]))?);
    }
    let of_property;
    let signature = match &method {
        Some(method) => method.signature()?,
        None => {
            of_property = scope.method_signature(blob, Scalar::Ref)?;
            &of_property
        }
    };
    let first = blob.first().copied().unwrap_or(HAS_THIS);
    let convention =
        first & (HAS_THIS | EXPLICIT_THIS) | if first & KIND_MASK == VAR_ARG { VARIADIC } else { STANDARD };
    fields::set(this, "_managedCallingConventionAndArgIteratorFlags", u32::from(convention))?;
    this.set("_arguments", Some(runtime_type_array(thread, &signature.parameters)?))?;
    set_result(if method.is_some_and(is_array_constructor) { thread.runtime().core().void } else { signature.returns })
}
