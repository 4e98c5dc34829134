//! How one argument or result of a call crosses: its form, which way it travels, and whether that is allowed.

use super::declaration::MarshalAs;
use super::form::{Block, Form};
use super::handles::constructor_of;
use super::table::{Site, refuse};
use super::text::Encoding;
use ilrun_metadata::flags::params;
use ilrun_vm::{Error, Fault, Repr, Result, Scalar, Ty, TypeKind, offsets};
use std::borrow::Cow;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Direction {
    IntoC,
    FromC,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Passing {
    Value,
    /// C has the address of the form, and managed code that of the type.
    Reference,
    Result,
}

pub struct Parameter {
    /// With the `ref` taken off, unless the form is the address itself.
    pub ty: Ty,
    pub form: Form,
    pub passing: Passing,
    /// Whether the callee gets the caller's value, and the caller the callee's.
    pub is_in: bool,
    pub is_out: bool,
    /// The argument that adds to an array's length.
    pub counter: Option<Counter>,
    /// In the managed arguments, `this` left out, and in the plan's buffer.
    pub managed_offset: u32,
    pub native_offset: u32,
    /// Where a call into C keeps the C value, past the end of that buffer.
    pub room_offset: u32,
}

#[derive(Clone, Copy)]
pub struct Counter {
    managed_offset: u32,
    scalar: Scalar,
    is_reference: bool,
}

pub fn target_of(ty: Ty) -> Option<Ty> {
    if let TypeKind::ByRef(target) = ty.kind { Some(target) } else { None }
}

impl Counter {
    pub fn new(ty: Ty, managed_offset: u32) -> Result<Counter> {
        match target_of(ty).unwrap_or(ty).repr() {
            Repr::Scalar(scalar) if !scalar.is_float() && scalar != Scalar::Ref => {
                Ok(Counter { managed_offset, scalar, is_reference: target_of(ty).is_some() })
            }
            _ => refuse("SizeParamIndex must name an integer."),
        }
    }

    /// # Safety
    /// These are the managed arguments of a call that has this counter.
    unsafe fn read(self, arguments: *const u8) -> Result<i64> {
        // SAFETY: the caller's promise.
        unsafe {
            let argument = arguments.add(self.managed_offset as usize);
            let place = if self.is_reference { argument.cast::<*const u8>().read() } else { argument };
            Ok(match self.scalar {
                _ if place.is_null() => return Err(Fault::NullReference.into()),
                Scalar::I8 => place.cast::<i8>().read().into(),
                Scalar::U8 => place.read().into(),
                Scalar::I16 => place.cast::<i16>().read_unaligned().into(),
                Scalar::U16 => place.cast::<u16>().read_unaligned().into(),
                Scalar::I32 => place.cast::<i32>().read_unaligned().into(),
                _ => place.cast::<i64>().read_unaligned(),
            })
        }
    }
}

impl Parameter {
    fn new(ty: Ty, form: Form, passing: Passing, (is_in, is_out): (bool, bool)) -> Parameter {
        Parameter {
            ty,
            form,
            passing,
            is_in,
            is_out,
            counter: None,
            managed_offset: 0,
            native_offset: 0,
            room_offset: 0,
        }
    }

    pub fn bits(ty: Ty, passing: Passing) -> Parameter {
        Parameter::new(ty, Form::Bits(ty), passing, (passing == Passing::Value, passing == Passing::Result))
    }

    pub fn argument(ty: Ty, flags: u16, declared: MarshalAs, site: Site, direction: Direction) -> Result<Parameter> {
        let (target, passing) = target_of(ty).map_or((ty, Passing::Value), |target| (target, Passing::Reference));
        let form = site.form(target, declared)?;
        let travel = match (flags & params::IN != 0, flags & params::OUT != 0, &form) {
            (.., Form::Bits(_)) => return Ok(Parameter::bits(ty, Passing::Value)),
            (false, false, _) => {
                (true, passing == Passing::Reference || matches!(form, Form::Block(Block::Builder(_))))
            }
            (is_in, is_out, _) => (is_in, is_out),
        };
        let mut parameter = Parameter::new(target, form, passing, travel);
        parameter.check(direction)?;
        if passing == Passing::Value {
            if let Some(offset) = parameter.offset_in_place().filter(|_| direction == Direction::IntoC) {
                parameter.form = Form::InPlace(offset);
            }
            if !matches!(parameter.form, Form::Block(_) | Form::Any(_) | Form::Custom(_)) {
                (parameter.is_in, parameter.is_out) = (true, false);
            }
        }
        Ok(parameter)
    }

    pub fn result(ty: Ty, declared: MarshalAs, site: Site, direction: Direction) -> Result<Parameter> {
        if ty.is_void() {
            return Ok(Parameter::bits(ty, Passing::Result));
        }
        let result = match (target_of(ty), site.form(target_of(ty).unwrap_or(ty), declared)?) {
            (None, Form::Currency | Form::Block(Block::Array(_))) => return refuse("it cannot be a result."),
            (None, form) => Parameter::new(ty, form, Passing::Result, (false, true)),
            (Some(target), Form::Bits(_)) if matches!(target.repr(), Repr::Struct(_)) => {
                Parameter::bits(ty, Passing::Result)
            }
            (Some(_), _) => return refuse("only a blittable struct can be returned by reference."),
        };
        result.check(direction).map(|()| result)
    }

    /// Whether the managed side makes a new value from C's.
    pub fn is_read(&self, direction: Direction) -> bool {
        match direction {
            Direction::IntoC => self.is_out && self.passing != Passing::Value,
            Direction::FromC => self.is_in || self.passing == Passing::Value,
        }
    }

    fn check(&self, direction: Direction) -> Result<()> {
        let is_lent = direction == Direction::IntoC && self.passing == Passing::Value;
        match &self.form {
            Form::Text(Encoding::Utf16) if is_lent && self.is_out => {
                refuse("a string passed by value cannot be [Out].")
            }
            Form::HandleRef(_) | Form::Any(_) | Form::ArrayWithOffset(_) if !is_lent => {
                refuse("it can only be passed by value, from managed code to native.")
            }
            Form::ArrayWithOffset(_) if !(self.is_in && self.is_out) => refuse("it must be [In, Out]."),
            Form::Handle(_) if direction == Direction::FromC => refuse("a callback cannot take or return a handle."),
            Form::Handle(ty) if self.is_out && ty.is_abstract() && !is_lent => refuse(format!("'{ty}' is abstract.")),
            Form::Handle(ty) if !is_lent => constructor_of(*ty).map(drop),
            Form::RuntimeHandle(ty) if self.is_read(direction) => {
                Err(Error::type_load(format!("A '{ty}' cannot be marshaled from native code.")))
            }
            _ => Ok(()),
        }
    }

    /// Where the contents of an argument start, if C can be given those themselves.
    fn offset_in_place(&self) -> Option<u32> {
        match &self.form {
            Form::Text(Encoding::Utf16) => Some(offsets::CHARS),
            Form::Block(Block::Class(layout)) => layout.is_blittable.then_some(offsets::DATA),
            Form::Block(Block::Array(elements)) => {
                let Form::Bits(element) = *elements.form else { return None };
                // C's changes to an array of structs are seen only if it is [Out].
                let is_primitive = matches!(element.repr(), Repr::Scalar(_)) || element.is_core("System", "Decimal");
                (is_primitive || self.is_in && self.is_out).then(|| elements.array.elements_offset())
            }
            _ => None,
        }
    }

    /// The form of the value that C provides. That of an array has the length which the arguments now state.
    ///
    /// # Safety
    /// These are the managed arguments of a call that has this parameter.
    pub unsafe fn form_from_c(&self, arguments: *const u8) -> Result<Cow<'_, Form>> {
        let (Some(counter), Form::Block(Block::Array(elements))) = (self.counter, &self.form) else {
            return Ok(Cow::Borrowed(&self.form));
        };
        // SAFETY: the caller's promise.
        let count = unsafe { counter.read(arguments) }?.saturating_add(elements.count as i64);
        if (0..=i32::MAX.into()).contains(&count) {
            Ok(self.form.with_count(count as usize))
        } else {
            Err(Fault::Overflow.into())
        }
    }

    /// The form that a managed value takes.
    ///
    /// # Safety
    /// `managed` points at a value of this parameter's type.
    pub unsafe fn form_for(&self, managed: *const u8) -> Result<Cow<'_, Form>> {
        // SAFETY: the caller's promise, and those forms are of references.
        let object = self.form.needs_fitting().then(|| unsafe { super::values::object_at(managed) }).flatten();
        object.map_or(Ok(Cow::Borrowed(&self.form)), |object| self.form.fitted_to(object))
    }
}
