//! Arrays and spans. A slice of plain values is lent to a span for the length of a call, and anything else is copied.
//!
//! A script can store any byte in a `bool`, even through a read-only span. So a shared slice with `bool`s in it is
//! copied too, and those of a mutable one are made 0 or 1 before Rust sees them again.

use super::collections::{item_of, load_items, store_items};
use super::{Attempt, Crossing, Failure, Fit, Names, Pass, Plain, Type, Value, plain};
use crate::Instance;
use ilrun_vm::{Ty, TypeKind, offsets};
use std::marker::PhantomData;

/// Stands for a `Span<T>` parameter in a signature. The caller passes a `&mut [T]`, which the script writes in place.
pub struct Span<T>(PhantomData<T>);

/// Stands for the `&[T]` that a host function borrows.
pub struct ReadOnlySpan<T>(PhantomData<T>);

/// The fields of a span.
#[repr(C)]
struct Fields {
    start: *const u8,
    length: i32,
}

pub(super) fn span_element(ty: Ty, class: &str) -> Option<Ty> {
    ty.is_core("System", class).then(|| ty.arguments()[0])
}

/// The `T` of `T[]` or `ReadOnlySpan<T>`.
pub(super) fn element_of(ty: Ty) -> Option<Ty> {
    if let TypeKind::Vector(element) = ty.kind { Some(element) } else { span_element(ty, "ReadOnlySpan`1") }
}

fn checked_length(length: usize) -> Attempt<i32> {
    length.try_into().map_err(|_| Failure::mismatch(format!("{length} elements are more than .NET can index")))
}

/// The address of the first element, and their number.
///
/// # Safety
/// `from` holds an array or a span of this type.
pub(crate) unsafe fn elements_at(cx: Crossing, ty: Ty, from: *const u8) -> Attempt<(*const u8, usize)> {
    // SAFETY: the caller's promise.
    unsafe {
        if ty.is_reference() {
            return cx.load_object(ty, from).map(|array| (array.at(offsets::ELEMENTS).cast_const(), array.length()));
        }
        let span = from.cast::<Fields>().read();
        Ok((span.start, span.length as usize))
    }
}

/// Makes an array, has `fill` write at the address of its elements, and stores it or a span of it.
///
/// # Safety
/// `to` has room for this type of array or span.
pub(super) unsafe fn store_array(
    cx: Crossing,
    ty: Ty,
    to: *mut u8,
    length: usize,
    fill: impl FnOnce(Ty, *mut u8) -> Attempt<()>,
) -> Attempt<()> {
    let (element, length) = (element_of(ty).expect("the type fits"), checked_length(length)?);
    let array = cx.thread.new_vector(element.vector()?, length as isize)?;
    let start = array.at(offsets::ELEMENTS);
    // SAFETY: the caller's promise. The array is stored first, where the collector sees it.
    unsafe {
        if ty.is_reference() {
            to.cast::<ilrun_vm::Object>().write(array);
        } else {
            to.cast::<Fields>().write(Fields { start, length });
        }
    }
    let filled = fill(element, start);
    // `to` may be in an old array, whose barrier runs only afterwards.
    std::hint::black_box(array);
    filled
}

/// # Safety
/// As for [`Value::store`].
pub(super) unsafe fn store_all<T: Value, P: Pass<T>>(cx: Crossing, items: &[P], ty: Ty, to: *mut u8) -> Attempt<()> {
    // SAFETY: the caller's promise, and the array has an element that fits for each item.
    unsafe {
        if let Some(item) = item_of(ty) {
            return store_items(cx, (ty, item), to, &|array, to| store_all(cx, items, array, to));
        }
        store_array(cx, ty, to, items.len(), |element, start| {
            if P::IS_BITWISE {
                start.copy_from_nonoverlapping(items.as_ptr().cast(), size_of_val(items));
                return Ok(());
            }
            let size = element.size() as usize;
            for (index, item) in items.iter().enumerate() {
                let place = start.add(index * size);
                item.give(cx, element, place)?;
                cx.thread.runtime().heap.barrier().record_range(ilrun_gc::Address::from_ptr(place), size);
            }
            Ok(())
        })
    }
}

impl<T: Value> Type for Vec<T> {
    fn fit(ty: Ty) -> Fit {
        match element_of(ty) {
            Some(element) => T::fit(element).and(if ty.is_array() { Fit::EXACT } else { Fit::LOOSE }),
            None => item_of(ty).map_or(Fit::NONE, T::fit).and(Fit::CONVERTED),
        }
    }

    fn spell(names: &mut Names) -> String {
        T::spell(names) + "[]"
    }
}

impl<T: Value> Value for Vec<T> {
    unsafe fn load(cx: Crossing, ty: Ty, from: *const u8) -> Attempt<Vec<T>> {
        let Some(element) = element_of(ty) else {
            // SAFETY: the caller's promise.
            return unsafe { load_items(cx, ty, item_of(ty).expect("the type fits"), from) };
        };
        let size = if <T as Value>::IS_BITWISE { size_of::<T>() } else { element.size() as usize };
        // SAFETY: the caller's promise, which covers the elements.
        unsafe {
            let (start, length) = elements_at(cx, ty, from)?;
            let mut items = Vec::with_capacity(length);
            for index in 0..length {
                items.push(T::load(cx, element, start.add(index * size))?);
            }
            Ok(items)
        }
    }

    unsafe fn store(&self, cx: Crossing, ty: Ty, to: *mut u8) -> Attempt<()> {
        // SAFETY: the caller's promise.
        unsafe { store_all::<T, T>(cx, self, ty, to) }
    }
}

macro_rules! pass_slices {
    ($([$($length:ident)?] $shared:ty, $mutable:ty;)*) => {$(
        impl<T: Value, P: Pass<T> $(, const $length: usize)?> Pass<Vec<T>> for &$shared {
            unsafe fn give(&self, cx: Crossing, ty: Ty, to: *mut u8) -> Attempt<()> {
                // SAFETY: the caller's promise.
                unsafe { store_all(cx, &self[..], ty, to) }
            }

            unsafe fn lend(&mut self, cx: Crossing, ty: Ty, to: *mut u8) -> Attempt<()> {
                // SAFETY: the caller's promise, and the span is read-only.
                unsafe {
                    if !(P::IS_BITWISE && T::IS_ANY_BYTES) || ty.is_reference() {
                        return store_all(cx, &self[..], ty, to);
                    }
                    to.cast::<Fields>().write(Fields { start: self.as_ptr().cast(), length: checked_length(self.len())? });
                }
                Ok(())
            }
        }

        impl<T: Plain $(, const $length: usize)?> Pass<Span<T>> for &mut $mutable {
            unsafe fn give(&self, _: Crossing, _: Ty, _: *mut u8) -> Attempt<()> {
                Err(Failure::mismatch("a Span can only be lent to a call"))
            }

            unsafe fn lend(&mut self, _: Crossing, _: Ty, to: *mut u8) -> Attempt<()> {
                let length = checked_length(self.len())?;
                // SAFETY: the caller's promise.
                unsafe { to.cast::<Fields>().write(Fields { start: self.as_mut_ptr().cast_const().cast(), length }) };
                Ok(())
            }

            #[inline]
            fn recover(&mut self, instance: &Instance) {
                // SAFETY: these are the elements that were lent.
                unsafe { plain::receive(instance, self.as_mut_ptr(), self.len()) }
            }
        }
    )*};
}
pass_slices! { [] [P], [T]; [N] [P; N], [T; N]; }

impl<T: Plain> Type for Span<T> {
    fn fit(ty: Ty) -> Fit {
        span_element(ty, "Span`1").map_or(Fit::NONE, T::fit)
    }

    fn spell(names: &mut Names) -> String {
        format!("global::System.Span<{}>", T::spell(names))
    }
}

impl<T: Plain> Type for ReadOnlySpan<T> {
    fn fit(ty: Ty) -> Fit {
        span_element(ty, "ReadOnlySpan`1").map_or(Fit::NONE, T::fit)
    }

    fn spell(names: &mut Names) -> String {
        format!("global::System.ReadOnlySpan<{}>", T::spell(names))
    }
}
