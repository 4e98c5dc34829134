//! Values whose types are known only at run time, for bindings to other languages.

use super::collections::{item_of, store_items};
use super::sequences::{element_of, elements_at, span_element, store_all, store_array};
use super::tuples::{parts_of, store_parts};
use super::{Attempt, Crossing, Failure, Fit, Names, Pass, Signature, Type, Value, plain, spell};
use crate::host::{Shared, can_hold_value};
use crate::{Async, Closure, Object};
use ilrun_corelib::reclaim;
use ilrun_metadata::Element;
use ilrun_vm::{Repr, Scalar, Ty, offsets};

/// Any value. It is checked against the managed type each time that it crosses.
#[derive(Clone)]
pub enum Dynamic {
    /// Also what `void` gives.
    Null,
    Bool(bool),
    /// Any integer, `char` or enum. A `ulong` keeps its bits.
    Int(i64),
    Float(f64),
    String(String),
    /// A struct that holds no references, or an array of primitives or of such structs.
    Bytes(Vec<u8>),
    /// Any other array.
    Array(Vec<Dynamic>),
    Object(Object),
    Host(Shared),
    /// It becomes a delegate, which comes back as an object.
    Closure(Closure<Variadic>),
    /// It becomes a task.
    Async(Async<Dynamic>),
    /// The address and the size of a `Span` of plain values, which a script lends to a host function.
    Lent(usize, usize),
}

/// As a [`Dynamic`], but a tuple is an array of its parts.
pub struct Spread(pub Dynamic);

impl Type for Spread {
    fn fit(ty: Ty) -> Fit {
        Dynamic::fit(ty)
    }

    fn spell(names: &mut Names) -> String {
        Dynamic::spell(names)
    }
}

impl Value for Spread {
    unsafe fn load(cx: Crossing, ty: Ty, from: *const u8) -> Attempt<Spread> {
        // SAFETY: the caller's promise, which covers the parts.
        let load = |(ty, offset)| unsafe { Dynamic::load(cx, ty, from.add(offset)) };
        let spread = |parts: Vec<_>| parts.into_iter().map(load).collect::<Attempt<_>>().map(Dynamic::Array);
        parts_of(ty).map_or_else(|| load((ty, 0)), spread).map(Spread)
    }

    unsafe fn store(&self, cx: Crossing, ty: Ty, to: *mut u8) -> Attempt<()> {
        // SAFETY: the caller's promise.
        unsafe { self.0.store(cx, ty, to) }
    }
}

/// The signature that takes any number of [`Dynamic`]s and gives one.
pub enum Variadic {}

impl Signature for Variadic {
    fn fit(parameters: &[Ty], returns: Ty) -> Fit {
        let fit = |ty| Fit::EXACT.when(Dynamic::fit(ty).holds()).or(Fit::CONVERTED.when(lent_element(ty).is_some()));
        parameters.iter().fold(Fit::EXACT.when(Dynamic::fit(returns).holds()), |all, &ty| all.and(fit(ty)))
    }

    fn spell(_: &mut Names) -> (Vec<String>, String) {
        (vec!["...".to_owned()], "dynamic".to_owned())
    }
}

/// `void`, or what stands for it in the task of an `async` method.
fn is_nothing(ty: Ty) -> bool {
    ty.is_void() || ty.is_core("System.Threading.Tasks", "VoidTaskResult")
}

fn is_plain(ty: Ty) -> bool {
    ty.is_value_type() && !ty.is_void() && !ty.is_byref_like() && ty.reference_offsets().is_empty()
}

fn lent_element(ty: Ty) -> Option<Ty> {
    span_element(ty, "Span`1").filter(|&element| is_plain(element))
}

/// Whether it is a signed integer, if it is an integer.
fn signedness(ty: Ty) -> Option<bool> {
    match ty.underlying().element? {
        Element::I1 | Element::I2 | Element::I4 | Element::I8 | Element::I => Some(true),
        Element::U1 | Element::U2 | Element::U4 | Element::U8 | Element::U | Element::Char => Some(false),
        _ => None,
    }
}

/// The integer in the low bytes of `bits`.
fn extend(bits: i64, size: usize, is_signed: bool) -> i64 {
    let unused = 64 - 8 * size;
    if is_signed { bits << unused >> unused } else { ((bits as u64) << unused >> unused) as i64 }
}

/// # Safety
/// `start` is the address of `count` plain values of the type.
unsafe fn load_bytes(cx: Crossing, ty: Ty, start: *const u8, count: usize) -> Dynamic {
    // SAFETY: the caller's promise.
    let mut bytes: Vec<u8> = (0..count * ty.size() as usize).map(|index| unsafe { start.add(index).read() }).collect();
    receive(cx, ty, &mut bytes);
    Dynamic::Bytes(bytes)
}

/// As [`plain::receive`], for a run of values whose type only the script knows.
fn receive(cx: Crossing, ty: Ty, bytes: &mut [u8]) {
    let (size, runtime) = (ty.size() as usize, &cx.instance.runtime);
    if size >= size_of::<usize>() && !matches!(ty.repr(), Repr::Scalar(Scalar::F64)) && reclaim::has_blocks(runtime) {
        bytes.as_chunks().0.iter().for_each(|&word| reclaim::hand_over(runtime, usize::from_ne_bytes(word)));
    }
    for offset in bool_offsets(ty) {
        bytes.iter_mut().skip(offset).step_by(size).for_each(|byte| *byte = (*byte).min(1));
    }
}

/// Where a plain value has `bool`s that share their byte with no other field.
fn bool_offsets(ty: Ty) -> Vec<usize> {
    if !matches!(ty.repr(), Repr::Struct(_)) {
        return Vec::from_iter((ty.element == Some(Element::Boolean)).then_some(0));
    }
    let fields = ty.fields().filter(|field| !field.is_static());
    let fields: Vec<_> = fields.filter_map(|field| Some((field.offset as usize, field.ty().ok()?))).collect();
    let covers = |&(start, ty): &(usize, Ty), offset| (start..start + ty.size() as usize).contains(&offset);
    let offsets = fields.iter().flat_map(|&(start, ty)| bool_offsets(ty).into_iter().map(move |offset| start + offset));
    offsets.filter(|&offset| fields.iter().filter(|field| covers(field, offset)).count() == 1).collect()
}

impl Type for Dynamic {
    fn fit(ty: Ty) -> Fit {
        Fit::LOOSE.when(ty.is_void() || element_of(ty).is_some() || is_plain(ty) || Object::fit(ty).holds())
    }

    fn spell(_: &mut Names) -> String {
        "dynamic".to_owned()
    }

    unsafe fn widen(ty: Ty, slot: *mut u8) {
        // SAFETY: the caller's promise.
        unsafe { plain::widen(ty, slot) }
    }
}

impl Value for Dynamic {
    unsafe fn load(cx: Crossing, ty: Ty, from: *const u8) -> Attempt<Dynamic> {
        // SAFETY: the caller's promise, and each arm reads what the type says is there.
        unsafe {
            if is_nothing(ty) || ty.is_reference() && from.cast::<usize>().read() == 0 {
                return Ok(Dynamic::Null);
            }
            let size = ty.size() as usize;
            Ok(match (ty.element, signedness(ty), element_of(ty)) {
                (Some(Element::Boolean), ..) => Dynamic::Bool(from.read() != 0),
                (Some(Element::R4), ..) => Dynamic::Float(f32::load(cx, ty, from)?.into()),
                (Some(Element::R8), ..) => Dynamic::Float(f64::load(cx, ty, from)?),
                (_, Some(is_signed), _) => {
                    let mut bytes = [0; 8];
                    bytes.as_mut_ptr().copy_from_nonoverlapping(from, size);
                    receive(cx, ty, &mut bytes[..size]);
                    Dynamic::Int(extend(i64::from_le_bytes(bytes), size, is_signed))
                }
                (.., Some(element)) if is_plain(element) => {
                    let (start, length) = elements_at(cx, ty, from)?;
                    load_bytes(cx, element, start, length)
                }
                (.., Some(_)) => Dynamic::Array(Vec::load(cx, ty, from)?),
                _ if ty.nullable_of().is_some() => Option::load(cx, ty, from)?.unwrap_or(Dynamic::Null),
                _ if is_plain(ty) => load_bytes(cx, ty, from, 1),
                _ => {
                    let object = cx.load_object(ty, from)?;
                    match object.ty().element {
                        Some(Element::String) => Dynamic::String(object.text()),
                        Some(_) if object.ty().is_value_type() => {
                            Dynamic::load(cx, object.ty(), object.at(offsets::DATA))?
                        }
                        _ => match cx.instance.host().values.value_of(object).filter(|_| can_hold_value(object.ty())) {
                            Some(value) => Dynamic::Host(value),
                            None => Dynamic::Object(Object::new(cx.instance, object)),
                        },
                    }
                }
            })
        }
    }

    unsafe fn store(&self, cx: Crossing, ty: Ty, to: *mut u8) -> Attempt<()> {
        if ty.is_void() {
            return Ok(());
        }
        let (core, size) = (ty.runtime().core(), ty.size() as usize);
        // SAFETY: the caller's promise, and each arm has checked that what it writes is a value of the type.
        unsafe {
            let in_box = |inner: Ty| {
                let mut value = 0_u64;
                self.store(cx, inner, (&raw mut value).cast())?;
                cx.store_object(cx.load_object(inner, (&raw const value).cast())?, ty, to)
            };
            let copy = |bytes: &[u8], to: *mut u8| {
                to.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
                Ok(())
            };
            let is_whole =
                |bytes: &[u8], element| is_plain(element) && bytes.len().is_multiple_of(element.size() as usize);
            match (self, element_of(ty)) {
                (Dynamic::Null, _) if ty.is_reference() || ty.nullable_of().is_some() => {
                    None::<Dynamic>.store(cx, ty, to)
                }
                (Dynamic::Object(object), _) if !ty.is_byref_like() => object.store(cx, ty, to),
                _ if let Some(inner) = ty.nullable_of() => {
                    to.write(1);
                    self.store(cx, inner, to.add(ty.nullable_value_offset() as usize))
                }
                (Dynamic::Bool(value), _) if ty == core.bool => value.store(cx, ty, to),
                (&Dynamic::Int(value), _)
                    if signedness(ty).is_some_and(|signed| extend(value, size, signed) == value) =>
                {
                    copy(&value.to_le_bytes()[..size], to)
                }
                (&Dynamic::Int(value), _) if ty == core.f32 || ty == core.f64 => {
                    Dynamic::Float(value as f64).store(cx, ty, to)
                }
                (&Dynamic::Float(value), _) if ty == core.f32 => (value as f32).store(cx, ty, to),
                (Dynamic::Float(value), _) if ty == core.f64 => value.store(cx, ty, to),
                (Dynamic::Bool(_), _) if ty == core.object => in_box(core.bool),
                (&Dynamic::Int(value), _) if ty == core.object => {
                    in_box(if i32::try_from(value).is_ok() { core.i32 } else { core.i64 })
                }
                (Dynamic::Float(_), _) if ty == core.object => in_box(core.f64),
                (Dynamic::String(text), _) if ty.is_reference() || ty.is_enum() => text.store(cx, ty, to),
                (Dynamic::Bytes(bytes), _) if is_plain(ty) && bytes.len() == size => copy(bytes, to),
                (Dynamic::Bytes(bytes), Some(element)) if is_whole(bytes, element) => {
                    store_array(cx, ty, to, bytes.len() / element.size() as usize, |_, start| copy(bytes, start))
                }
                (Dynamic::Array(items), Some(element)) if Dynamic::fit(element).holds() => {
                    store_all::<Dynamic, Dynamic>(cx, items, ty, to)
                }
                (Dynamic::Array(_) | Dynamic::Bytes(_), _) if let Some(item) = item_of(ty) => {
                    store_items(cx, (ty, item), to, &|array, to| self.store(cx, array, to))
                }
                (Dynamic::Array(parts), _) if parts_of(ty).is_some_and(|all| all.len() == parts.len()) => {
                    store_parts(cx, ty, to, &|index, ty, to| parts[index].store(cx, ty, to))
                }
                (Dynamic::Async(future), _) if Async::<Dynamic>::fit(ty).holds() => future.give(cx, ty, to),
                (Dynamic::Host(value), _) if can_hold_value(ty) => {
                    cx.store_object(cx.instance.host().values.object_for(cx.thread, ty, value.clone())?, ty, to)
                }
                (Dynamic::Closure(closure), _) if Closure::<Variadic>::fit(ty).holds() => {
                    Pass::<Closure<Variadic>>::give(closure, cx, ty, to)
                }
                _ => Err(Failure::mismatch(format!("{} is no value of type {}", self.describe(), spell(ty)))),
            }
        }
    }
}

impl Dynamic {
    /// As [`Value::load`], for an argument of a host function.
    ///
    /// # Safety
    /// As there.
    pub(crate) unsafe fn borrow(cx: Crossing, ty: Ty, from: *const u8) -> Attempt<Dynamic> {
        // SAFETY: the caller's promise.
        unsafe {
            let Some(element) = lent_element(ty) else { return Dynamic::load(cx, ty, from) };
            elements_at(cx, ty, from)
                .map(|(start, length)| Dynamic::Lent(start as usize, length * element.size() as usize))
        }
    }

    fn describe(&self) -> String {
        match self {
            Dynamic::Null => "null".to_owned(),
            Dynamic::Bool(value) => value.to_string(),
            Dynamic::Int(value) => value.to_string(),
            Dynamic::Float(value) => format!("{value:?}"),
            Dynamic::String(_) => "a string".to_owned(),
            Dynamic::Bytes(bytes) => format!("a run of {} bytes", bytes.len()),
            Dynamic::Array(_) => "an array".to_owned(),
            Dynamic::Object(_) => "an object".to_owned(),
            Dynamic::Host(_) => "a host value".to_owned(),
            Dynamic::Closure(_) => "a closure".to_owned(),
            Dynamic::Async(_) => "a promise".to_owned(),
            Dynamic::Lent(..) => "a span".to_owned(),
        }
    }
}
