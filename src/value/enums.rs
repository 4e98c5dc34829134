//! Enums by the names of their members, so that neither side depends on the other's numbers.

use super::{Attempt, Crossing, Failure, Fit, Names, plain, spell};
use crate::script::bits_of;
use ilrun_vm::Ty;

/// Defines enums that cross by the names of their variants. Each matches any C# enum that has all those names.
///
/// ```
/// ilrun::plain_enum! {
///     #[derive(Debug, PartialEq)]
///     pub enum Team { Red, Blue }
/// }
/// ```
///
/// The enums are `Copy`. A value that the Rust enum has no name for is an error.
#[macro_export]
macro_rules! plain_enum {
    ($($(#[$meta:meta])* $visibility:vis enum $name:ident { $($(#[$variant_meta:meta])* $variant:ident),+ $(,)? })*) => {$(
        $(#[$meta])*
        #[derive(Clone, Copy)]
        $visibility enum $name { $($(#[$variant_meta])* $variant),+ }

        const _: () = {
            use $crate::internal::crossing::{Attempt, Crossing, Fit, Names, Ty, Variants};
            const VARIANTS: Variants = Variants { name: stringify!($name), names: &[$(stringify!($variant)),+] };

            impl $crate::Type for $name {
                fn fit(ty: Ty) -> Fit {
                    VARIANTS.fit(ty)
                }

                fn spell(names: &mut Names) -> String {
                    VARIANTS.spell(names)
                }

                unsafe fn widen(ty: Ty, slot: *mut u8) {
                    // SAFETY: the caller's promise.
                    unsafe { Variants::widen(ty, slot) }
                }
            }

            impl $crate::Value for $name {
                unsafe fn load(_: Crossing, ty: Ty, from: *const u8) -> Attempt<Self> {
                    // SAFETY: the caller's promise.
                    unsafe { VARIANTS.load(ty, from) }.map(|index| [$($name::$variant),+][index])
                }

                unsafe fn store(&self, cx: Crossing, ty: Ty, to: *mut u8) -> Attempt<()> {
                    // SAFETY: the caller's promise.
                    unsafe { VARIANTS.store(cx, *self as usize, ty, to) }
                }
            }
        };
    )*};
}

/// A Rust enum's name, and those of its variants in order.
#[derive(Clone, Copy, PartialEq)]
pub struct Variants {
    pub name: &'static str,
    pub names: &'static [&'static str],
}

/// The members of an enum, each with its value.
fn members(ty: &Ty) -> impl Iterator<Item = (ilrun_vm::Field, i64)> {
    ty.fields().filter_map(|field| Some((field, bits_of(&ty.assembly.image().constant_of(field.token())?))))
}

/// The name of an enum's value. As in .NET, a combination of flags has those of its parts, and any other is its number.
///
/// # Safety
/// `from` holds a value of the enum.
pub(super) unsafe fn load_name(cx: Crossing, ty: Ty, from: *const u8) -> Attempt<String> {
    // SAFETY: the caller's promise.
    let boxed = unsafe { cx.load_object(ty, from) }?;
    let to_string = ty.call_target(ty.runtime().core().object.find_method("ToString", 0)?)?;
    Ok(cx.thread.call_for_object(to_string, &[boxed.into()])?.map(ilrun_vm::Object::text).unwrap_or_default())
}

/// # Safety
/// `to` has room for a value of the enum.
pub(super) unsafe fn store_name(text: &str, ty: Ty, to: *mut u8) -> Attempt<()> {
    let value_of = |name: &str| {
        let found = members(&ty).find(|(field, _)| field.is_named(name)).map(|(_, bits)| bits);
        found.or_else(|| name.parse().ok()).ok_or_else(|| {
            let all: Vec<_> = members(&ty).map(|(field, _)| field.name().to_owned()).collect();
            Failure::mismatch(format!("{} has no member {name:?}. It has {}", spell(ty), all.join(", ")))
        })
    };
    let bits = text.split(',').try_fold(0_i64, |bits, name| value_of(name.trim()).map(|more| bits | more))?;
    // SAFETY: the caller's promise.
    unsafe { to.copy_from_nonoverlapping(bits.to_le_bytes().as_ptr(), ty.size() as usize) };
    Ok(())
}

impl Variants {
    pub fn fit(self, ty: Ty) -> Fit {
        let has_all =
            ty.is_enum() && self.names.iter().all(|&name| members(&ty).any(|(field, _)| field.is_named(name)));
        (if ty.name() == self.name { Fit::EXACT } else { Fit::LOOSE }).when(has_all)
    }

    pub fn spell(self, names: &mut Names) -> String {
        names.add_enum(self)
    }

    /// # Safety
    /// As for [`Type::widen`](super::Type::widen).
    pub unsafe fn widen(ty: Ty, slot: *mut u8) {
        // SAFETY: the caller's promise.
        unsafe { plain::widen(ty, slot) }
    }

    /// Gives the index of the variant.
    ///
    /// # Safety
    /// As for [`Value::load`](super::Value::load).
    pub unsafe fn load(self, ty: Ty, from: *const u8) -> Attempt<usize> {
        // SAFETY: the caller's promise.
        let bytes = unsafe { std::slice::from_raw_parts(from, ty.size() as usize) };
        let mut equal = members(&ty).filter(|(_, bits)| bits.to_le_bytes().starts_with(bytes));
        let index = equal.find_map(|(field, _)| self.names.iter().position(|&name| name == field.name()));
        index.ok_or_else(|| Failure::mismatch(format!("the {} is none of {}", spell(ty), self.names.join(", "))))
    }

    /// # Safety
    /// As for [`Value::store`](super::Value::store).
    pub unsafe fn store(self, _: Crossing, index: usize, ty: Ty, to: *mut u8) -> Attempt<()> {
        // SAFETY: the caller's promise.
        unsafe { store_name(self.names[index], ty, to) }
    }
}
