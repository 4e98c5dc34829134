//! Tuples, which cross as a `ValueTuple` or a `KeyValuePair`.

use super::{Attempt, Crossing, Fit, Names, Type, Value};
use ilrun_vm::{Ty, offsets};

/// The type and the offset of each part of a tuple.
pub(super) fn parts_of(ty: Ty) -> Option<Vec<(Ty, usize)>> {
    let is_tuple = ty.assembly.is_corelib() && (ty.name().starts_with("ValueTuple`") || ty.name() == "KeyValuePair`2");
    is_tuple.then(|| ty.fields().map(|field| Some((field.ty().ok()?, field.offset as usize))).collect())?
}

/// Has `store` store each part, given its index. They are gathered in a box, where the collector sees them.
///
/// # Safety
/// As for [`Value::store`], and the type is a tuple.
pub(super) unsafe fn store_parts(
    cx: Crossing,
    ty: Ty,
    to: *mut u8,
    store: &dyn Fn(usize, Ty, *mut u8) -> Attempt<()>,
) -> Attempt<()> {
    let boxed = cx.thread.new_object(ty)?;
    for (index, (part, offset)) in parts_of(ty).expect("the type fits").into_iter().enumerate() {
        let place = boxed.at(offsets::DATA + offset as u32);
        store(index, part, place)?;
        cx.thread.runtime().heap.barrier().record_range(ilrun_gc::Address::from_ptr(place), part.size() as usize);
    }
    // SAFETY: the caller's promise.
    unsafe { cx.store_object(boxed, ty, to) }
}

macro_rules! tuples {
    ($(($($ty:ident $index:tt),*))*) => {$(
        impl<$($ty: Value),*> Type for ($($ty,)*) {
            fn fit(ty: Ty) -> Fit {
                let parts = parts_of(ty).filter(|parts| parts.len() == [$($index),*].len());
                parts.map_or(Fit::NONE, |parts| Fit::EXACT$(.and($ty::fit(parts[$index].0)))*)
            }

            fn spell(names: &mut Names) -> String {
                format!("({})", [$($ty::spell(names)),*].join(", "))
            }
        }

        impl<$($ty: Value),*> Value for ($($ty,)*) {
            unsafe fn load(cx: Crossing, ty: Ty, from: *const u8) -> Attempt<Self> {
                let parts = parts_of(ty).expect("the type fits");
                // SAFETY: the caller's promise, which covers the parts.
                Ok(($(unsafe { $ty::load(cx, parts[$index].0, from.add(parts[$index].1)) }?,)*))
            }

            unsafe fn store(&self, cx: Crossing, ty: Ty, to: *mut u8) -> Attempt<()> {
                // SAFETY: as above.
                unsafe {
                    store_parts(cx, ty, to, &|index, ty, to| match index {
                        $($index => self.$index.store(cx, ty, to),)*
                        _ => unreachable!("the type fits"),
                    })
                }
            }
        }
    )*};
}

tuples! {
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6)
}
