//! Numbers, `bool`, and structs of them, whose bytes are the same on both sides.

use super::names::keyword;
use super::{Attempt, Crossing, Fit, Names, Pass, Type, Value};
use crate::{Instance, Object};
use ilrun_corelib::reclaim;
use ilrun_vm::{Repr, Scalar, Ty};

/// A number, a `bool`, or a struct that [`plain_struct!`](crate::plain_struct) defines.
///
/// # Safety
/// Only that macro implements it.
pub unsafe trait Plain: Copy + 'static {
    #[doc(hidden)]
    const LAYOUT: &'static Layout;
}

/// A primitive, by its C# keyword, or a struct with the name and offset of each field.
#[derive(PartialEq)]
pub struct Layout {
    pub name: &'static str,
    pub size: usize,
    pub fields: &'static [(&'static str, usize, &'static Layout)],
}

/// Defines structs that cross by value. Each matches any C# struct that has the same fields in the same order, such as
/// `System.Numerics.Vector2` here. Names are compared without regard to case and underscores.
///
/// ```
/// ilrun::plain_struct! {
///     #[derive(Debug, PartialEq)]
///     pub struct Vec2 { pub x: f32, pub y: f32 }
/// }
/// ```
///
/// The structs are `Copy` and `#[repr(C)]`, and their fields must be [`Plain`]. An [`Api`](crate::Api) refuses two that
/// have one name and different fields.
///
/// An attribute cannot put another definition in the place of the one that is given:
///
/// ```compile_fail,E0308
/// #[derive(Clone, Copy)]
/// struct Name { text: &'static u8 }
///
/// ilrun::plain_struct! {
///     #[cfg(false)]
///     struct Name { text: usize }
/// }
/// ```
#[macro_export]
macro_rules! plain_struct {
    ($($(#[$meta:meta])* $visibility:vis struct $name:ident {
        $($(#[$field_meta:meta])* $field_visibility:vis $field:ident: $ty:ty),+ $(,)?
    })*) => {$(
        $(#[$meta])*
        #[derive(Clone, Copy)]
        #[repr(C)]
        $visibility struct $name { $($(#[$field_meta])* $field_visibility $field: $ty),+ }

        const _: fn($name) = |value| {
            let $name { $($field: _),+ } = value;
            $(let _: *const $ty = &raw const value.$field;)+
        };

        // SAFETY: the layout lists every field with its type, as the closure proves, and each is plain.
        unsafe impl $crate::Plain for $name {
            const LAYOUT: &'static $crate::internal::Layout = &$crate::internal::Layout {
                name: stringify!($name),
                size: ::core::mem::size_of::<$name>(),
                fields: &[$(
                    (stringify!($field), ::core::mem::offset_of!($name, $field), <$ty as $crate::Plain>::LAYOUT)
                ),+],
            };
        }
    )*};
}

macro_rules! primitives {
    ($($ty:ty = $name:literal $class:literal),*) => {$(
        // SAFETY: the primitive of this name has the same bytes.
        unsafe impl Plain for $ty {
            const LAYOUT: &'static Layout = &Layout { name: $name, size: size_of::<$ty>(), fields: &[] };
        }

        /// It is put in a box.
        impl Pass<Object> for $ty {
            unsafe fn give(&self, cx: Crossing, ty: Ty, to: *mut u8) -> Attempt<()> {
                // SAFETY: the caller's promise, and the class is the primitive with these bytes.
                unsafe {
                    let boxed = cx.load_object(ty.runtime().corelib_type("System", $class)?, std::ptr::from_ref(self).cast())?;
                    cx.store_object(boxed, ty, to)
                }
            }
        }
    )*};
}

primitives! {
    bool = "bool" "Boolean", i8 = "sbyte" "SByte", u8 = "byte" "Byte", i16 = "short" "Int16", u16 = "ushort" "UInt16",
    i32 = "int" "Int32", u32 = "uint" "UInt32", i64 = "long" "Int64", u64 = "ulong" "UInt64", isize = "nint" "IntPtr",
    usize = "nuint" "UIntPtr", f32 = "float" "Single", f64 = "double" "Double"
}

impl Layout {
    fn fit(&self, ty: Ty) -> Fit {
        if self.fields.is_empty() {
            let is_like =
                |ty| keyword(ty).is_some_and(|name| name == self.name || (name, self.name) == ("char", "ushort"));
            return Fit::EXACT.when(keyword(ty) == Some(self.name)).or(Fit::LOOSE.when(is_like(ty.underlying())));
        }
        if !matches!(ty.repr(), Repr::Struct(_)) || ty.size() as usize != self.size {
            return Fit::NONE;
        }
        let fields: Vec<_> = ty.fields().filter(|field| !field.is_static()).collect();
        let is_same = fields.len() == self.fields.len()
            && fields.iter().zip(self.fields).all(|(field, &(name, offset, layout))| {
                field.offset as usize == offset
                    && letters(field.name()).eq(letters(name))
                    && field.ty().is_ok_and(|ty| layout.fit(ty).holds())
            });
        (if ty.name() == self.name { Fit::EXACT } else { Fit::LOOSE }).when(is_same)
    }

    fn spell(&'static self, names: &mut Names) -> String {
        self.fields.iter().for_each(|(_, _, layout)| _ = layout.spell(names));
        if self.fields.is_empty() { self.name.to_owned() } else { names.add_struct(self) }
    }
}

/// What matters of a field's name. That of an auto-property is `<Name>k__BackingField`.
fn letters(name: &str) -> impl Iterator<Item = char> {
    let name = name.trim_start_matches("r#").split('>').next().unwrap_or_default();
    name.chars().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase)
}

/// Widens a small integer to 32 bits, and clears the rest of its slot.
///
/// # Safety
/// `slot` is a slot that holds a value of the type.
#[inline]
pub(super) unsafe fn widen(ty: Ty, slot: *mut u8) {
    // SAFETY: the caller's promise, and a slot has room for a word.
    unsafe {
        let wide: i32 = match ty.repr() {
            Repr::Scalar(Scalar::I8) => slot.cast::<i8>().read().into(),
            Repr::Scalar(Scalar::U8) => slot.read().into(),
            Repr::Scalar(Scalar::I16) => slot.cast::<i16>().read_unaligned().into(),
            Repr::Scalar(Scalar::U16) => slot.cast::<u16>().read_unaligned().into(),
            _ => return,
        };
        slot.cast::<u64>().write_unaligned(wide.cast_unsigned().into());
    }
}

impl<T: Plain> Type for T {
    fn fit(ty: Ty) -> Fit {
        T::LAYOUT.fit(ty)
    }

    fn spell(names: &mut Names) -> String {
        T::LAYOUT.spell(names)
    }

    #[inline]
    unsafe fn widen(ty: Ty, slot: *mut u8) {
        // SAFETY: the caller's promise, and a slot has room for a word.
        unsafe {
            match size_of::<T>() {
                ..4 => widen(ty, slot),
                // The slot is read as a word, which stalls the processor unless it was written as one.
                4 => slot.cast::<u64>().write_unaligned(slot.cast::<u32>().read_unaligned().into()),
                _ => {}
            }
        }
    }
}

impl<T: Plain> Value for T {
    const IS_BITWISE: bool = true;
    const IS_ANY_BYTES: bool = !T::LAYOUT.has(Primitive::Bool);

    #[inline]
    unsafe fn load(cx: Crossing, _: Ty, from: *const u8) -> Attempt<T> {
        // SAFETY: the type fits, so its bytes are those of a `T`, once they have been received.
        unsafe {
            let mut value = from.cast::<std::mem::MaybeUninit<T>>().read_unaligned();
            receive(cx.instance, value.as_mut_ptr(), 1);
            Ok(value.assume_init())
        }
    }

    #[inline]
    unsafe fn store(&self, _: Crossing, _: Ty, to: *mut u8) -> Attempt<()> {
        // SAFETY: the caller's promise.
        unsafe { to.cast::<T>().write_unaligned(*self) };
        Ok(())
    }
}

/// The primitives that need care on their way from a script.
#[derive(Clone, Copy)]
enum Primitive {
    /// To .NET any byte but zero is true, and to Rust only 1.
    Bool,
    /// It may be the address of native memory, which must then outlast the instance.
    Word,
}

impl Layout {
    const fn is(&self, primitive: Primitive) -> bool {
        self.fields.is_empty()
            && matches!(
                (primitive, self.name.as_bytes()),
                (Primitive::Bool, b"bool") | (Primitive::Word, b"long" | b"ulong" | b"nint" | b"nuint")
            )
    }

    const fn has(&self, primitive: Primitive) -> bool {
        let mut index = 0;
        while index < self.fields.len() {
            if self.fields[index].2.has(primitive) {
                return true;
            }
            index += 1;
        }
        self.is(primitive)
    }

    /// Visits each such primitive in the value at this address.
    #[inline]
    fn for_each(&self, primitive: Primitive, value: *mut u8, visit: &impl Fn(*mut u8)) {
        if self.is(primitive) {
            visit(value);
        }
        self.fields.iter().for_each(|&(_, offset, inner)| inner.for_each(primitive, value.wrapping_add(offset), visit));
    }
}

/// Makes what a script has written into values that are Rust's to use.
///
/// # Safety
/// `start` is the address of `count` values, in which any field may have any bytes.
#[inline]
pub(super) unsafe fn receive<T: Plain>(instance: &Instance, start: *mut T, count: usize) {
    let values = || (0..count).map(|index| start.wrapping_add(index).cast::<u8>());
    if const { T::LAYOUT.has(Primitive::Bool) } {
        // SAFETY: the caller's promise.
        let settle = |at: *mut u8| unsafe { *at = (*at).min(1) };
        values().for_each(|value| T::LAYOUT.for_each(Primitive::Bool, value, &settle));
    }
    if const { T::LAYOUT.has(Primitive::Word) } && reclaim::has_blocks(&instance.runtime) {
        // SAFETY: the caller's promise.
        let take = |at: *mut u8| reclaim::hand_over(&instance.runtime, unsafe { at.cast::<usize>().read_unaligned() });
        values().for_each(|value| T::LAYOUT.for_each(Primitive::Word, value, &take));
    }
}

impl Type for () {
    fn fit(ty: Ty) -> Fit {
        Fit::EXACT.when(ty.is_void())
    }

    fn spell(_: &mut Names) -> String {
        "void".to_owned()
    }
}

impl Value for () {
    #[inline]
    unsafe fn load(_: Crossing, _: Ty, _: *const u8) -> Attempt<()> {
        Ok(())
    }

    #[inline]
    unsafe fn store(&self, _: Crossing, _: Ty, _: *mut u8) -> Attempt<()> {
        Ok(())
    }
}
