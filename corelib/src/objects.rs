//! What every object can do: give its identity hash, be cloned and be cast.

use crate::arguments::ObjectSlot;
use ilrun_vm::{Error, Object, Result, Thread, Ty, offsets};

/// A word whose high bits are spread evenly over objects. They never move, so the address serves.
#[inline]
pub fn scatter(object: Object) -> usize {
    const GOLDEN_RATIO: usize = 0x9E37_79B9_7F4A_7C15;
    (object.address() >> 3).wrapping_mul(GOLDEN_RATIO)
}

/// Positive, except for null.
#[inline]
fn identity_hash(object: Option<Object>) -> i32 {
    object.map_or(0, |object| ((scatter(object) >> 33) as i32).max(1))
}

/// A zeroed object of the same type and dimensions.
fn blank_twin(thread: &Thread, object: Object) -> Result<Object> {
    let ty = object.ty();
    if ty == thread.runtime().core().string {
        return thread.new_blank_string(object.length());
    }
    // SAFETY: an array of this rank has a length and a lower bound for each dimension.
    let bound = |index: u32| unsafe { object.read(offsets::ELEMENTS + 4 * index) };
    match ty.rank() {
        0 if ty.is_array() => thread.new_vector(ty, object.length() as isize),
        0 => thread.new_object(ty),
        rank => thread.new_array(ty, &(0..rank).map(|index| (bound(rank + index), bound(index))).collect::<Vec<_>>()),
    }
}

/// The answers of `CastCache.TryGet`.
const CANNOT_CAST: i32 = 0;
const CAN_CAST: i32 = 1;
const MAYBE: i32 = 2;

natives! {
    "System.Runtime.CompilerServices.RuntimeHelpers" {
        fn TryGetHashCode(object: Option<Object>) -> i32 where crate::repeatable::is_unwanted { identity_hash(object) }

        /// Compares two boxes of one type.
        fn ContentEquals(left: Object, right: Object) -> bool {
            // SAFETY: a box holds a value of its type's size.
            let bytes = |boxed: Object| unsafe { std::slice::from_raw_parts(boxed.at(offsets::DATA), boxed.ty().size() as usize) };
            bytes(left) == bytes(right)
        }

        fn TryEnsureSufficientExecutionStack(thread) -> bool { thread.has_sufficient_stack() }
    }

    replace "System.Runtime.CompilerServices.CastCache" {
        /// Each type has its own cache. Whether a `T` is a `Nullable<T>` depends on who asks, so that is left open.
        fn TryGet(_table: Option<Object>, source: Ty, target: Ty) -> Result<i32> {
            Ok(match () {
                () if target.nullable_of() == Some(source) => MAYBE,
                () if source.casts_to(target)? => CAN_CAST,
                () if source.leaves_cast_to_object(target) => MAYBE,
                () => CANNOT_CAST,
            })
        }
    }

    qcall {
        fn ObjectNative_GetHashCodeSlow(object: ObjectSlot) -> i32 { identity_hash(object.get()) }

        fn ObjectNative_AllocateUninitializedClone(thread, object: ObjectSlot) -> Result<()> {
            blank_twin(thread, object.object()?).map(|twin| object.set(twin))
        }

        fn IsInstanceOf_NoCacheLookup(thread, target: Ty, throws: bool, object: ObjectSlot) -> Result<bool> {
            let object = object.object()?;
            Ok(target.nullable_of() == Some(object.ty()) || thread.is_instance(object, target, throws)?)
        }

        fn ThrowInvalidCastException(source: Ty, target: Ty) -> Result<()> { Err(Error::invalid_cast(source, target)) }
    }
}
