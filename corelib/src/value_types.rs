//! Tells `ValueType.Equals` and `GetHashCode` how to treat a struct that does not override them.

use crate::arguments::{ObjectSlot, Out};
use ilrun_vm::{Error, Field, Object, Repr, Result, Scalar, Ty, offsets};
use std::sync::atomic::Ordering::Relaxed;

/// The auxiliary flags in which CoreLib looks before it asks.
const WAS_CHECKED: u32 = 0x2;
const COMPARES_BITS: u32 = 0x4;

/// What of its first field that is not null gives a struct its hash.
#[derive(Clone, Copy)]
enum Strategy {
    Nothing,
    Reference,
    Double,
    Single,
    Bytes,
    Override,
}

fn instance_fields(ty: Ty) -> impl Iterator<Item = Field> {
    ty.fields().filter(|field| !field.is_static())
}

fn overrides(ty: Ty, name: &str, parameter_count: u32) -> Result<bool> {
    Ok(ty.implementation_of(ty.runtime().core().object.find_method(name, parameter_count)?)?.owner == ty)
}

/// Whether two values are equal exactly when their bytes are.
fn compares_bits(ty: Ty) -> Result<bool> {
    if ty.inline_array_length()? > 1 {
        let message = "Calling built-in Equals() or GetHashCode() on type marked as InlineArray is invalid.";
        return Err(Error::raise("System.NotSupportedException", message));
    }
    if overrides(ty, "Equals", 1)? || overrides(ty, "GetHashCode", 0)? {
        return Ok(false);
    }
    let mut covered = 0;
    for field in instance_fields(ty) {
        let repr = field.repr()?;
        match repr {
            Repr::Scalar(Scalar::F32 | Scalar::F64 | Scalar::Ref | Scalar::ByRef) => return Ok(false),
            Repr::Struct(inner) if inner.inline_array_length()? > 1 || !compares_bits(inner)? => return Ok(false),
            _ => covered += repr.size(),
        }
    }
    Ok(covered == ty.size())
}

/// The strategy for the struct at `base` in a box's data, and the field that it applies to, with its offset.
fn hash_strategy(boxed: Object, ty: Ty, base: u32) -> Result<(Strategy, Ty, u32)> {
    for field in instance_fields(ty) {
        let offset = base + field.offset;
        let strategy = match field.repr()? {
            // SAFETY: the box holds this field, which is a reference.
            Repr::Scalar(Scalar::Ref) if unsafe { boxed.read::<usize>(offsets::DATA + offset) } == 0 => continue,
            Repr::Scalar(Scalar::Ref) => Strategy::Reference,
            Repr::Scalar(Scalar::F64) => Strategy::Double,
            Repr::Scalar(Scalar::F32) => Strategy::Single,
            Repr::Struct(inner) if overrides(inner, "GetHashCode", 0)? => Strategy::Override,
            Repr::Struct(inner) if !compares_bits(inner)? => return hash_strategy(boxed, inner, offset),
            _ => Strategy::Bytes,
        };
        return Ok((strategy, field.ty()?, offset));
    }
    Ok((Strategy::Nothing, ty, base))
}

natives! {
    qcall {
        fn MethodTable_CanCompareBitsOrUseFastGetHashCode(ty: Ty) -> Result<bool> {
            let answer = compares_bits(ty)?;
            ty.auxiliary_flags().fetch_or(WAS_CHECKED | if answer { COMPARES_BITS } else { 0 }, Relaxed);
            Ok(answer)
        }

        fn ValueType_GetHashCodeStrategy(
            ty: Ty, boxed: ObjectSlot, field_offset: Out<u32>, field_size: Out<u32>, field_type: Out<usize>,
        ) -> Result<i32> {
            let (strategy, field, offset) = hash_strategy(boxed.object()?, ty, 0)?;
            field_offset.set(offset);
            field_size.set(field.size());
            field_type.set(field.handle());
            Ok(strategy as i32)
        }
    }
}
