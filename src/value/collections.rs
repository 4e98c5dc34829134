//! Lists, dictionaries and other sequences, which cross as copies by way of an array.

use super::sequences::store_all;
use super::{Attempt, Crossing, Failure, Fit, Names, Type, Value, spell, tuples};
use ilrun_vm::Ty;
use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, Hash};

const GENERIC: &str = "System.Collections.Generic";

/// The `T` of a class or an interface that is an `IEnumerable<T>`, and no array or string.
pub(super) fn item_of(ty: Ty) -> Option<Ty> {
    if !ty.is_reference() || ty.is_array() || ty.element.is_some() {
        return None;
    }
    let mut all = ty.interfaces().ok()?.iter().chain([&ty]);
    all.find(|it| it.is_core(GENERIC, "IEnumerable`1"))?.arguments()[0].vector().ok()?.element_type()
}

fn generic(name: &str, arguments: &[Ty]) -> ilrun_vm::Result<Ty> {
    arguments[0].runtime().corelib_type(GENERIC, name)?.instantiate(arguments)
}

/// Makes a collection that has the items of a sequence.
fn collect(cx: Crossing, class: Ty, item: Ty, items: Option<ilrun_vm::Object>) -> Attempt<ilrun_vm::Object> {
    let constructor =
        class.find_overload(".ctor", &[generic("IEnumerable`1", &[item])?]).ok().filter(|_| !class.is_abstract());
    let constructor =
        constructor.ok_or_else(|| Failure::mismatch(format!("a {} cannot be made from a sequence", spell(class))))?;
    let collection = cx.thread.new_object(class)?;
    Ok(cx.thread.call(constructor, &[collection.into(), items.into()]).map(|_| collection)?)
}

/// # Safety
/// As for [`Value::load`], and the type is a sequence of this item, which fits `T`.
pub(super) unsafe fn load_items<T: Value>(cx: Crossing, ty: Ty, item: Ty, from: *const u8) -> Attempt<Vec<T>> {
    // SAFETY: the caller's promise, and a local keeps the array alive.
    unsafe {
        let list = collect(cx, generic("List`1", &[item])?, item, Some(cx.load_object(ty, from)?))?;
        let array = cx.thread.call_for_object(list.ty().find_method("ToArray", 0)?, &[list.into()])?;
        let items = Vec::load(cx, item.vector()?, (&raw const array).cast());
        std::hint::black_box(array);
        items
    }
}

/// Stores a collection that has the items of the array which `fill` stores.
///
/// # Safety
/// As for [`Value::store`], and the type is a sequence of this item.
pub(super) unsafe fn store_items(
    cx: Crossing,
    (ty, item): (Ty, Ty),
    to: *mut u8,
    fill: &dyn Fn(Ty, *mut u8) -> Attempt<()>,
) -> Attempt<()> {
    let class = match ty.name() {
        _ if !ty.is_interface() => ty,
        "IDictionary`2" | "IReadOnlyDictionary`2" => generic("Dictionary`2", ty.arguments())?,
        "ISet`1" | "IReadOnlySet`1" => generic("HashSet`1", &[item])?,
        _ => generic("List`1", &[item])?,
    };
    let mut array = None::<ilrun_vm::Object>;
    fill(item.vector()?, (&raw mut array).cast())?;
    // SAFETY: the caller's promise.
    unsafe { cx.store_object(collect(cx, class, item, array)?, ty, to) }
}

/// A map's entry, which is stored without a copy.
struct Entry<'a, K, V>(&'a K, &'a V);

impl<K: Value, V: Value> super::Pass<(K, V)> for Entry<'_, K, V> {
    unsafe fn give(&self, cx: Crossing, ty: Ty, to: *mut u8) -> Attempt<()> {
        // SAFETY: the caller's promise, which covers both parts.
        unsafe {
            tuples::store_parts(cx, ty, to, &|index, ty, to| {
                if index == 0 { self.0.store(cx, ty, to) } else { self.1.store(cx, ty, to) }
            })
        }
    }
}

macro_rules! maps {
    ($([$($generics:tt)*] $map:ty;)*) => {$(
        impl<$($generics)*> Type for $map {
            fn fit(ty: Ty) -> Fit {
                item_of(ty).map_or(Fit::NONE, <(K, V)>::fit).and(Fit::EXACT.when(ty.is_core(GENERIC, "Dictionary`2")).or(Fit::LOOSE))
            }

            fn spell(names: &mut Names) -> String {
                format!("global::{GENERIC}.Dictionary<{}, {}>", K::spell(names), V::spell(names))
            }
        }

        impl<$($generics)*> Value for $map {
            unsafe fn load(cx: Crossing, ty: Ty, from: *const u8) -> Attempt<Self> {
                // SAFETY: the caller's promise.
                unsafe { Vec::<(K, V)>::load(cx, ty, from) }.map(Self::from_iter)
            }

            unsafe fn store(&self, cx: Crossing, ty: Ty, to: *mut u8) -> Attempt<()> {
                let entries: Vec<_> = self.iter().map(|(key, value)| Entry(key, value)).collect();
                // SAFETY: the caller's promise.
                unsafe { store_all::<(K, V), _>(cx, &entries, ty, to) }
            }
        }
    )*};
}

maps! {
    [K: Value + Eq + Hash, V: Value, S: BuildHasher + Default + 'static] HashMap<K, V, S>;
    [K: Value + Ord, V: Value] BTreeMap<K, V>;
}
