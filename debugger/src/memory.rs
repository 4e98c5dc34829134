//! Reads and writes the program's values, and calls its methods.
//!
//! A [`Place`] says how to find a value and not where it is, and so stays safe to keep while threads run. One in the heap
//! holds its object. One in a frame is looked up on the stack at each use, with the threads stopped unless the frame is the
//! caller's own, and gives an error once the frame has gone.

use crate::frames::FrameId;
use crate::limit::Watchdog;
use crate::{Outcome, fail};
use ilrun_gc::{Handle, HandleKind};
use ilrun_ir::Reg;
use ilrun_metadata::Element;
use ilrun_vm::{Field, Method, NULL_PAGE_SIZE, Object, Runtime, Scalar, StaticPlace, Thread, Ty, TypeKind, offsets};
use std::sync::{Arc, Weak};
use std::time::Instant;

/// An object that lives while any copy of this does.
#[derive(Clone)]
pub struct Kept(Arc<Root>);

struct Root {
    handle: Handle,
    address: usize,
    runtime: Weak<Runtime>,
}

impl Drop for Root {
    fn drop(&mut self) {
        // SAFETY: the handle is this one's own.
        self.runtime.upgrade().inspect(|runtime| unsafe { runtime.heap.free_handle(self.handle) });
    }
}

impl Kept {
    pub fn new(object: Object) -> Kept {
        let runtime = object.runtime();
        let handle = runtime.heap.new_handle(HandleKind::Strong, Some(object.in_heap()));
        Kept(Arc::new(Root { handle, address: object.address(), runtime: runtime.weak() }))
    }

    pub fn on(&self, _: &Thread) -> Object {
        // SAFETY: the handle keeps the object, which never moves.
        unsafe { Object::from_address(self.0.address) }.expect("it was made from an object")
    }

    pub fn is(&self, other: &Kept) -> bool {
        self.0.address == other.0.address
    }
}

/// A value has the type of what it is, whatever it was declared as. So no box and no `Nullable<T>` is ever one.
#[derive(Clone)]
pub enum Value {
    Void,
    Null,
    /// Also a `bool`, a `char`, an enum or a pointer.
    Integer(i128, Ty),
    Real(f64, Ty),
    Object(Kept),
    Struct(Place),
}

#[derive(Clone)]
pub struct Place {
    base: Base,
    /// From the base on, the offsets of the managed pointers that lead to it.
    hops: Vec<usize>,
    offset: usize,
    pub ty: Ty,
    /// Whether it is a whole variable, in which a small integer is held widened.
    is_variable: bool,
}

#[derive(Clone)]
enum Base {
    Object(Kept),
    Frame(FrameId),
    Static(usize),
}

impl Place {
    fn new(base: Base, offset: usize, ty: Ty) -> Place {
        Place { base, hops: Vec::new(), offset, ty, is_variable: false }.dereferenced()
    }

    /// An argument, counting `this`, or after those a local.
    pub fn variable(frame: &FrameId, index: usize) -> Outcome<Place> {
        let (method, body) = (frame.method, ilrun_ir::prepare(frame.method)?);
        let this = if method.owner.is_value_type() { method.owner.byref()? } else { method.owner };
        let arguments =
            body.signature.has_this.then_some(this).into_iter().chain(body.signature.parameters.iter().copied());
        let locals = method.known_il().into_iter().flat_map(|il| &il.locals).map(|local| local.ty);
        let ty = arguments.chain(locals).nth(index).ok_or("the symbols name a variable that the method lacks")?;
        let place = Place::new(Base::Frame(frame.clone()), body.reg(Reg(index as u32)).offset as usize, ty);
        Ok(Place { is_variable: place.hops.is_empty(), ..place })
    }

    /// What it refers to, if it holds a managed pointer.
    fn dereferenced(mut self) -> Place {
        if let TypeKind::ByRef(target) = self.ty.kind {
            self.hops.push(std::mem::take(&mut self.offset));
            self.ty = target;
        }
        self
    }

    fn part(&self, offset: usize, ty: Ty) -> Place {
        Place { offset: self.offset + offset, ty, is_variable: false, ..self.clone() }.dereferenced()
    }
}

/// The size in bits of an integer type, and whether it is signed.
pub fn integer_kind(ty: Ty) -> Option<(u32, bool)> {
    use Element::*;
    match ty.underlying().element {
        Some(I1 | I2 | I4 | I8 | I) => Some((8 * ty.size(), true)),
        Some(Boolean | Char | U1 | U2 | U4 | U8 | U) => Some((8 * ty.size(), false)),
        _ => matches!(ty.kind, TypeKind::Pointer(_) | TypeKind::FunctionPointer(_)).then_some((64, false)),
    }
}

impl Value {
    /// Cut to the size of the type.
    pub fn integer(number: i128, ty: Ty) -> Value {
        let (bits, is_signed) = integer_kind(ty).expect("it is an integer type");
        let high = number << (128 - bits);
        Value::Integer(if is_signed { high >> (128 - bits) } else { (high as u128 >> (128 - bits)) as i128 }, ty)
    }

    pub fn real(number: f64, ty: Ty) -> Value {
        Value::Real(if ty.size() == 4 { f64::from(number as f32) } else { number }, ty)
    }

    /// The number of this type that begins some bytes, if it is a type of number.
    pub fn from_bytes(bytes: &[u8], ty: Ty) -> Option<Value> {
        let bits = bytes.iter().take(8).rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        match ty.element {
            Some(Element::R4) => Some(Value::Real(f32::from_bits(bits as u32).into(), ty)),
            Some(Element::R8) => Some(Value::Real(f64::from_bits(bits), ty)),
            _ => integer_kind(ty).map(|_| Value::integer(bits.into(), ty)),
        }
    }

    /// A number as a frame holds it.
    fn word(&self) -> Option<u64> {
        match *self {
            Value::Integer(number, _) => Some(number as u64),
            Value::Real(number, ty) if ty.size() == 4 => Some((number as f32).to_bits().into()),
            Value::Real(number, _) => Some(number.to_bits()),
            _ => None,
        }
    }
}

/// Serves one request, on one of the runtime's threads.
pub struct Inspector<'a> {
    pub thread: &'a Thread,
    pub watchdog: &'a Watchdog,
    /// After this no more managed code is called.
    pub deadline: Instant,
    /// How many values are being described, one for the sake of the other.
    pub depth: std::cell::Cell<u32>,
}

impl Inspector<'_> {
    pub fn guard<T>(&self, action: impl FnOnce() -> ilrun_vm::Result<T>) -> Outcome<T> {
        self.watchdog.guard(self.thread, self.deadline, action)
    }

    pub fn type_of(&self, value: &Value) -> Option<Ty> {
        match value {
            Value::Void | Value::Null => None,
            Value::Integer(_, ty) | Value::Real(_, ty) | Value::Struct(Place { ty, .. }) => Some(*ty),
            Value::Object(object) => Some(object.on(self.thread).ty()),
        }
    }

    /// `action` must neither allocate objects nor run managed code.
    fn with_address<T>(&self, place: &Place, action: impl FnOnce(*mut u8) -> T) -> Outcome<T> {
        let from = |base: usize| {
            let hop = |at: usize, offset: &usize| {
                // SAFETY: each hop is the offset of a managed pointer in what the one before points at.
                Some(unsafe { *((at + offset) as *const usize) }).filter(|&to| to >= NULL_PAGE_SIZE)
            };
            let start = place.hops.iter().try_fold(base, hop).ok_or("the reference is null")?;
            Ok(action((start + place.offset) as *mut u8))
        };
        match &place.base {
            Base::Object(object) => from(object.on(self.thread).address()),
            Base::Static(address) => from(*address),
            Base::Frame(frame) => {
                let on = |thread: Option<&Thread>| {
                    let found =
                        thread.and_then(|it| it.find_frame(|it| it.id == frame.address && it.method == frame.method));
                    from(found.ok_or("the method has returned")?.locals)
                };
                if frame.thread == self.thread.kernel_id {
                    return on(Some(self.thread));
                }
                self.thread.inspect_threads(|all| on(all.iter().copied().find(|it| it.kernel_id == frame.thread)))
            }
        }
    }

    pub fn load(&self, place: &Place) -> Outcome<Value> {
        let ty = place.ty;
        if let Some(inner) = ty.nullable_of() {
            let has_value =
                matches!(self.load(&place.part(0, self.thread.runtime().core().bool))?, Value::Integer(1.., _));
            return if has_value {
                self.load(&place.part(ty.nullable_value_offset() as usize, inner))
            } else {
                Ok(Value::Null)
            };
        } else if ty.is_reference() {
            // SAFETY: the place holds a reference.
            let kept = self.with_address(place, |at| unsafe { at.cast::<Option<Object>>().read() }.map(Kept::new))?;
            return kept.map_or(Ok(Value::Null), |kept| self.unboxed(kept));
        } else if Value::from_bytes(&[], ty).is_none() {
            return Ok(Value::Struct(place.clone()));
        }
        let number = self.with_address(place, |at| {
            // SAFETY: the place holds a number of this size.
            Value::from_bytes(unsafe { std::slice::from_raw_parts(at, ty.size() as usize) }, ty)
        })?;
        Ok(number.expect("it is a type of number"))
    }

    fn unboxed(&self, object: Kept) -> Outcome<Value> {
        let ty = object.on(self.thread).ty();
        if ty.is_value_type() {
            self.load(&Place::new(Base::Object(object), offsets::DATA as usize, ty))
        } else {
            Ok(Value::Object(object))
        }
    }

    pub fn value_of(&self, object: Option<Object>) -> Outcome<Value> {
        object.map_or(Ok(Value::Null), |object| self.unboxed(Kept::new(object)))
    }

    /// A new box with a zero in it.
    pub fn blank(&self, ty: Ty) -> Outcome<Place> {
        if ty.is_byref_like() {
            fail!("a {} cannot be copied here", crate::names::type_name(ty));
        }
        let ty = if ty.is_named() { ty } else { self.thread.runtime().core().usize };
        Ok(Place::new(Base::Object(Kept::new(self.thread.new_object(ty)?)), offsets::DATA as usize, ty))
    }

    /// The value as a reference, in a new box if it needs one.
    pub fn boxed(&self, value: &Value) -> Outcome<Option<Object>> {
        let ty = match value {
            Value::Void => fail!("the expression has no value"),
            Value::Null => return Ok(None),
            Value::Object(object) => return Ok(Some(object.on(self.thread))),
            Value::Integer(_, ty) | Value::Real(_, ty) | Value::Struct(Place { ty, .. }) => *ty,
        };
        let Base::Object(kept) = self.blank(ty)?.base else { unreachable!("a box is an object") };
        let object = kept.on(self.thread);
        // SAFETY: the box is of the value's type.
        unsafe { self.copy(value, object.at(offsets::DATA)) }.map(|()| Some(object))
    }

    /// # Safety
    /// `to` has room for the value, which is a number or a struct.
    unsafe fn copy(&self, value: &Value, to: *mut u8) -> Outcome<()> {
        let (runtime, ty) = (self.thread.runtime(), self.type_of(value).expect("it is a number or a struct"));
        // SAFETY: the caller's promise, and a word starts with its low bytes.
        let copy_from = |from: *const u8| unsafe { runtime.copy_value(ty, to, from) };
        match value {
            Value::Struct(place) => self.with_address(place, |from| copy_from(from)),
            number => number.word().map(|word| copy_from((&raw const word).cast())).ok_or("it is no number".into()),
        }
    }

    /// Fails unless the value is of the place's type already.
    pub fn store(&self, place: &Place, value: &Value) -> Outcome<()> {
        if let Some(word) = value.word().filter(|_| self.type_of(value) == Some(place.ty)) {
            let size = if place.is_variable { 8 } else { place.ty.size() as usize };
            // SAFETY: the place holds such a number, and a variable has a whole word.
            return self
                .with_address(place, |at| unsafe { at.copy_from_nonoverlapping((&raw const word).cast(), size) });
        }
        let kept = self.boxed(value)?.map(Kept::new);
        let boxed = kept.as_ref().map(|kept| kept.on(self.thread));
        // SAFETY: the place holds a value of its type.
        Ok(self.with_address(place, |at| unsafe { self.thread.unbox_value(place.ty, boxed, at) })??)
    }

    pub fn field(&self, of: &Value, field: Field) -> Outcome<Place> {
        let is_its = self.type_of(of).is_some_and(|ty| ty.ancestry().any(|ty| ty == field.owner));
        let (offset, ty) = (field.offset as usize, field.ty()?);
        match of {
            Value::Object(object) if is_its && !field.is_static() => {
                Ok(Place::new(Base::Object(object.clone()), offset, ty))
            }
            Value::Struct(place) if is_its && !field.is_static() => Ok(place.part(offset, ty)),
            _ => fail!("{} is not a field of this value", field.name()),
        }
    }

    pub fn field_named(&self, of: &Value, name: &str) -> Outcome<Value> {
        self.load(&self.field(of, self.type_of(of).ok_or("the value is null")?.find_field(name)?)?)
    }

    pub fn static_field(&self, field: Field) -> Outcome<Place> {
        if field.owner.is_open() {
            fail!("{} lacks its type arguments", field.owner.name());
        }
        self.guard(|| self.thread.initialize(field.owner))?;
        let (base, offset) = match field.static_place()? {
            StaticPlace::Address(address) => (Base::Static(address), 0),
            StaticPlace::PerThread(offset) => (Base::Object(Kept::new(self.thread.statics_of(field.owner)?)), offset),
            StaticPlace::None => fail!("{} is not a static field", field.name()),
        };
        Ok(Place::new(base, offset as usize, field.ty()?))
    }

    /// The number of items, if the value is an array or a span.
    pub fn length(&self, value: &Value) -> Option<usize> {
        let ty = self.type_of(value)?;
        match value {
            Value::Object(array) if ty.is_array() => Some(array.on(self.thread).length()),
            _ if !ty.is_core("System", "Span`1") && !ty.is_core("System", "ReadOnlySpan`1") => None,
            _ if let Ok(Value::Integer(length, _)) = self.field_named(value, "_length") => length.try_into().ok(),
            _ => None,
        }
    }

    /// An item of an array or a span. Those of several dimensions count through, the last fastest.
    pub fn item(&self, of: &Value, index: i128) -> Outcome<Place> {
        let index = usize::try_from(index).ok().filter(|&index| self.length(of).is_some_and(|length| index < length));
        let (Some(index), Some(ty)) = (index, self.type_of(of)) else { fail!("the index is out of range") };
        let first = match (of, ty.element_type()) {
            (Value::Object(array), Some(item)) => {
                Place::new(Base::Object(array.clone()), ty.elements_offset() as usize, item)
            }
            _ => self.field(of, ty.find_field("_reference")?)?,
        };
        Ok(first.part(index * first.ty.size() as usize, first.ty))
    }

    /// Calls a method, virtually if it is virtual, with arguments that have the types of its parameters.
    pub fn call(&self, method: Method, this: Option<&Value>, arguments: &[Value]) -> Outcome<Value> {
        method.require_instantiated()?;
        let (thread, declared) = (self.thread, method.signature()?);
        if declared.has_this != this.is_some() || declared.parameters.len() != arguments.len() {
            fail!("{} cannot be called so", method.name());
        }
        let (method, receiver, _kept) = this.map_or(Ok((method, 0, None)), |this| self.receiver(method, this))?;
        let signature = method.signature()?;
        let returns = if let TypeKind::ByRef(target) = signature.returns.kind { target } else { signature.returns };
        if returns.is_byref_like() {
            fail!("{} gives a {}, which cannot be kept", method.name(), crate::names::type_name(returns));
        }
        let slots = &signature.slots[usize::from(signature.has_this)..];
        // SAFETY: each slot gets a value of its type, and the result is read as its own.
        let run = |room: ilrun_vm::Arguments| unsafe {
            room.write(0, receiver);
            for ((value, &ty), slot) in arguments.iter().zip(&signature.parameters).zip(slots) {
                match value.word() {
                    _ if self.type_of(value) != Some(ty) || ty.is_reference() => {
                        thread.unbox_value(ty, self.boxed(value)?, room.at(slot.offset))?
                    }
                    Some(word) => room.write(slot.offset, word),
                    None => self.copy(value, room.at(slot.offset))?,
                }
            }
            self.guard(|| thread.execute(method, room))?;
            let is_indirect =
                signature.result == Some(ilrun_vm::Repr::Scalar(Scalar::ByRef)) && returns != signature.returns;
            let result: *mut u8 = if is_indirect { room.read(0) } else { room.at(0) };
            match returns {
                _ if returns.is_void() => Ok(Value::Void),
                _ if result.is_null() => fail!("the reference is null"),
                _ if !returns.is_named() && !returns.is_array() => {
                    Ok(Value::integer(result.cast::<u64>().read().into(), returns))
                }
                _ => self.value_of(thread.box_value(returns, result)?),
            }
        };
        thread.with_arguments(signature, |room| Ok(run(room)))?
    }

    /// The method to enter, its `this`, and what keeps that alive.
    fn receiver(&self, method: Method, this: &Value) -> Outcome<(Method, usize, Option<Kept>)> {
        let Some(ty) = self.type_of(this) else { fail!("System.NullReferenceException: the value is null") };
        if !ty.casts_to(method.owner)? && ty != method.owner {
            fail!("{} is not a method of this value", method.name());
        }
        let is_inherited = method.is_virtual() && ty != method.owner;
        let target = if is_inherited { ty.call_target(method) } else { method.boxed_entry() }?;
        // Another thread's frame could go during the call, so its struct is copied.
        if let Value::Struct(place) = this
            && ty == target.unwrapped().owner
            && !matches!(&place.base, Base::Frame(frame) if frame.thread != self.thread.kernel_id)
        {
            return Ok((target.unwrapped(), self.with_address(place, |at| at as usize)?, None));
        }
        let object = self.boxed(this)?.expect("it is not null");
        Ok((target, object.address(), Some(Kept::new(object))))
    }
}
