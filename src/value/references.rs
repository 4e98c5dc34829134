//! Strings, objects, the host's own values, and null.

use super::{Attempt, Crossing, Failure, Fit, Names, Pass, Type, Value, enums, plain, spell};
use crate::Object;
use crate::host::{HostValue, can_hold_value};
use ilrun_vm::{Repr, Ty};
use std::sync::Arc;

impl Crossing<'_> {
    /// The object that a value is, or a box of it. Null is refused.
    ///
    /// # Safety
    /// As for [`Value::load`].
    pub(crate) unsafe fn load_object(self, ty: Ty, from: *const u8) -> Attempt<ilrun_vm::Object> {
        // SAFETY: the caller's promise.
        let object = unsafe { self.thread.box_value(ty, from) }?;
        object.ok_or_else(|| Failure::mismatch(format!("the {} is null, which only an Option can take", spell(ty))))
    }

    /// Stores an object, or what is in its box, if it is of the type.
    ///
    /// # Safety
    /// As for [`Value::store`].
    pub(crate) unsafe fn store_object(self, object: ilrun_vm::Object, ty: Ty, to: *mut u8) -> Attempt<()> {
        if object.ty() != ty && !object.ty().casts_to(ty.nullable_of().unwrap_or(ty))? {
            return Err(Failure::mismatch(format!("the object is a {}, and not a {ty}", object.ty())));
        }
        // SAFETY: the caller's promise.
        Ok(unsafe { self.thread.unbox_value(ty, Some(object), to) }?)
    }

    /// Stores a string, or the member of an enum that it names.
    ///
    /// # Safety
    /// As for [`Value::store`].
    unsafe fn store_text(self, text: &str, ty: Ty, to: *mut u8) -> Attempt<()> {
        // SAFETY: the caller's promise.
        unsafe {
            if ty.is_enum() {
                enums::store_name(text, ty, to)
            } else {
                self.store_object(self.thread.new_string(text)?, ty, to)
            }
        }
    }
}

impl Type for String {
    fn fit(ty: Ty) -> Fit {
        Fit::EXACT.when(ty == ty.runtime().core().string).or(Fit::CONVERTED.when(ty.is_enum()))
    }

    fn spell(_: &mut Names) -> String {
        "string".to_owned()
    }

    #[inline]
    unsafe fn widen(ty: Ty, slot: *mut u8) {
        // SAFETY: the caller's promise.
        unsafe { plain::widen(ty, slot) }
    }
}

/// A lone surrogate becomes U+FFFD.
impl Value for String {
    unsafe fn load(cx: Crossing, ty: Ty, from: *const u8) -> Attempt<String> {
        // SAFETY: the caller's promise.
        unsafe {
            if ty.is_reference() {
                cx.load_object(ty, from).map(ilrun_vm::Object::text)
            } else {
                enums::load_name(cx, ty, from)
            }
        }
    }

    unsafe fn store(&self, cx: Crossing, ty: Ty, to: *mut u8) -> Attempt<()> {
        // SAFETY: the caller's promise.
        unsafe { cx.store_text(self, ty, to) }
    }
}

macro_rules! pass_text {
    ($($ty:ty),*) => {$(
        impl Pass<$ty> for &str {
            unsafe fn give(&self, cx: Crossing, ty: Ty, to: *mut u8) -> Attempt<()> {
                // SAFETY: the caller's promise.
                unsafe { cx.store_text(self, ty, to) }
            }
        }
    )*};
}
pass_text!(String, Option<String>, Object);

impl Type for Object {
    fn fit(ty: Ty) -> Fit {
        let is_boxable = matches!(ty.repr(), Repr::Struct(_)) && !ty.is_byref_like() && !ty.is_void();
        Fit::EXACT.when(ty == ty.runtime().core().object).or(Fit::LOOSE.when(ty.is_reference() || is_boxable))
    }

    fn spell(_: &mut Names) -> String {
        "object".to_owned()
    }
}

impl Value for Object {
    unsafe fn load(cx: Crossing, ty: Ty, from: *const u8) -> Attempt<Object> {
        // SAFETY: the caller's promise.
        unsafe { cx.load_object(ty, from) }.map(|object| Object::new(cx.instance, object))
    }

    unsafe fn store(&self, cx: Crossing, ty: Ty, to: *mut u8) -> Attempt<()> {
        // SAFETY: the caller's promise.
        unsafe { cx.store_object(self.target(cx)?, ty, to) }
    }
}

/// A Rust type that scripts hold as an object of a sealed class. It crosses as an `Arc`, and the same `Arc` is the same
/// object. The script's share is dropped by the thread that collects the object, or else with the instance.
///
/// Keep a script's callbacks and objects as its [user values](crate::Instance::set_user_value), and not in its fields.
///
/// ```
/// struct Texture(Vec<u8>);
///
/// impl ilrun::HostClass for Texture {
///     const NAME: &str = "Game.Texture";
///
///     fn external_bytes(&self) -> usize {
///         self.0.capacity()
///     }
/// }
/// ```
pub trait HostClass: Send + Sync + 'static {
    /// The full name of the class in C#. An [`Api`](crate::Api) refuses two types with one name.
    const NAME: &'static str;

    /// How much memory dropping it would free. Those bytes bring the next collection nearer, as if the script had
    /// allocated them. This is asked when an instance first gets the value, and by
    /// [`Instance::remeasure`](crate::Instance::remeasure).
    fn external_bytes(&self) -> usize {
        size_of_val(self)
    }
}

impl<T: HostClass> HostValue for T {
    fn size(&self) -> usize {
        self.external_bytes()
    }
}

impl<T: HostClass> Type for Arc<T> {
    fn fit(ty: Ty) -> Fit {
        Fit::EXACT.when(can_hold_value(ty) && ty.to_string() == T::NAME)
    }

    fn spell(names: &mut Names) -> String {
        names.add_class(T::NAME, std::any::TypeId::of::<T>())
    }
}

impl<T: HostClass> Value for Arc<T> {
    unsafe fn load(cx: Crossing, ty: Ty, from: *const u8) -> Attempt<Arc<T>> {
        // SAFETY: the caller's promise.
        let value = cx.instance.host().values.value_of(unsafe { cx.load_object(ty, from) }?);
        let value = value.and_then(|value| value.downcast());
        value.ok_or_else(|| Failure::mismatch(format!("this {ty} is not one that the host made")))
    }

    unsafe fn store(&self, cx: Crossing, ty: Ty, to: *mut u8) -> Attempt<()> {
        // SAFETY: the caller's promise.
        unsafe { cx.store_object(cx.instance.host().values.object_for(cx.thread, ty, self.clone())?, ty, to) }
    }
}

/// The type of what is there when a value of `ty` is not null, and its offset.
fn present(ty: Ty) -> (Ty, usize) {
    ty.nullable_of().map_or((ty, 0), |inner| (inner, ty.nullable_value_offset() as usize))
}

impl<T: Value> Type for Option<T> {
    fn fit(ty: Ty) -> Fit {
        T::fit(present(ty).0).when(ty.is_reference() || ty.nullable_of().is_some())
    }

    fn spell(names: &mut Names) -> String {
        T::spell(names) + "?"
    }
}

impl<T: Value> Value for Option<T> {
    unsafe fn load(cx: Crossing, ty: Ty, from: *const u8) -> Attempt<Option<T>> {
        let (inner, offset) = present(ty);
        // SAFETY: the caller's promise. The value is a reference, or starts with a flag.
        unsafe {
            let is_null = if ty.is_reference() { from.cast::<usize>().read() == 0 } else { from.read() == 0 };
            (!is_null).then(|| T::load(cx, inner, from.add(offset))).transpose()
        }
    }

    unsafe fn store(&self, cx: Crossing, ty: Ty, to: *mut u8) -> Attempt<()> {
        let (inner, offset) = present(ty);
        // SAFETY: as above.
        unsafe {
            to.write_bytes(0, ty.size() as usize);
            let Some(value) = self else { return Ok(()) };
            if !ty.is_reference() {
                to.write(1);
            }
            value.store(cx, inner, to.add(offset))
        }
    }
}
