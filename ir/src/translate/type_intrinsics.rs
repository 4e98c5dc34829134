//! Answers questions about types that are known, so that generic code keeps only the arms it needs.

use super::Translator;
use super::blanks::{casts, refuse_if};
use super::stack::{Source, Value};
use crate::{BinaryOp, Cond, Inst, Operand};
use ilrun_metadata::Element;
use ilrun_vm::{Helper, Method, Repr, Result, Scalar, Ty, offsets};

impl Translator<'_> {
    /// The type that a `System.Type` on the stack is known to be.
    fn known_type(&self, above: usize) -> Result<Option<Ty>> {
        Ok(if let Source::TypeObject(ty) = self.peek(above)?.source { Some(ty) } else { None })
    }

    fn push_type_object(&mut self, ty: Ty) {
        self.stack.push(Value { repr: Repr::Scalar(Scalar::Ref), source: Source::TypeObject(ty) });
    }

    /// Replaces a call's arguments with its answer.
    fn answer(&mut self, arguments: usize, answer: bool) {
        self.stack.truncate(self.stack.len() - arguments);
        self.push_bool(answer);
    }

    /// The members of `System.Type`.
    pub(super) fn type_intrinsic(&mut self, method: Method) -> Result<bool> {
        let name = method.name();
        if matches!(name, "op_Equality" | "op_Inequality" | "IsAssignableFrom" | "IsAssignableTo") {
            match (name, self.known_type(1)?, self.known_type(0)?) {
                ("op_Equality" | "op_Inequality", Some(a), Some(b)) if a == b || !a.may_equal(b) => {
                    self.answer(2, (a == b) == (name == "op_Equality"))
                }
                // There is one `RuntimeType` for each type, and it equals nothing else.
                ("op_Equality", a, b) if a.or(b).is_some() => self.compare(Cond::Eq)?,
                ("op_Inequality", a, b) if a.or(b).is_some() => self.compare(Cond::Ne)?,
                ("IsAssignableFrom", Some(to), Some(from)) | ("IsAssignableTo", Some(from), Some(to))
                    if !from.is_open() && !to.is_open() =>
                {
                    refuse_if(to.nullable_of().is_some_and(|value| value != from && value.may_equal(from)))?;
                    self.answer(2, to.nullable_of() == Some(from) || casts(from, to)?);
                }
                _ => return Ok(false),
            }
            return Ok(true);
        }
        if method.signature()?.slots.len() != 1 {
            return Ok(false);
        }
        match (name, self.peek(0)?.source) {
            ("GetTypeFromHandle", Source::TypeHandle(ty)) => {
                self.pop()?;
                self.push_type_object(ty);
            }
            (_, Source::TypeObject(ty)) if !ty.is_open() => match name {
                "get_IsValueType" => self.answer(1, ty.is_value_type()),
                "get_IsEnum" => self.answer(1, ty.is_enum()),
                "get_IsPrimitive" => self.answer(1, is_primitive(ty)),
                "get_IsByRefLike" => self.answer(1, ty.is_byref_like()),
                "get_IsGenericType" if ty.is_blank() => refuse_if(true)?,
                "get_IsGenericType" => self.answer(1, !ty.arguments().is_empty()),
                "get_TypeHandle" => {
                    self.pop()?;
                    self.push_type_handle(ty);
                }
                "GetEnumUnderlyingType" if ty.is_enum() => {
                    self.pop()?;
                    self.push_type_object(ty.underlying());
                }
                _ => return Ok(false),
            },
            _ => return Ok(false),
        }
        Ok(true)
    }

    pub(super) fn type_handle_value(&mut self) -> Result<bool> {
        let Source::TypeHandle(ty) = self.peek(0)?.source else { return Ok(false) };
        self.pop()?;
        self.stack.push(Value::new(Scalar::I64, Operand::Type(ty)));
        Ok(true)
    }

    pub(super) fn get_type(&mut self) -> Result<()> {
        let value = self.pop()?;
        if let Source::Boxed(ty, _) = value.source {
            self.push_type_object(ty);
        } else {
            let (object, dst) = (self.operand(value)?, self.push_result(Repr::Scalar(Scalar::Ref)));
            self.helper_into(Some(dst), Helper::TypeOf, &[object]);
        }
        Ok(())
    }

    /// `Enum.HasFlag` on two new boxes of one type.
    pub(super) fn has_flag(&mut self) -> Result<bool> {
        let (Source::Boxed(ty, value), Source::Boxed(same, flag)) = (self.peek(1)?.source, self.peek(0)?.source) else {
            return Ok(false);
        };
        let Some(num) = Value::of(ty.repr(), value).num().filter(|num| ty == same && !num.is_float()) else {
            return Ok(false);
        };
        self.stack.truncate(self.stack.len() - 2);
        let masked = self.binary(BinaryOp::And, num, value, flag);
        let dst = self.push_result(Repr::Scalar(Scalar::U8));
        self.emit(Inst::Compare { cond: Cond::Eq, num, dst, a: masked, b: flag });
        Ok(true)
    }

    /// The members of `RuntimeHelpers`.
    pub(super) fn runtime_helper(&mut self, method: Method) -> Result<bool> {
        match (method.name(), method.arguments()) {
            ("IsReferenceOrContainsReferences", &[ty]) => self.push_bool(holds_pointers(ty)?),
            ("IsBitwiseEquatable", &[ty]) => {
                let is_integer = is_primitive(ty.underlying())
                    && !matches!(ty.underlying().element, Some(Element::R4 | Element::R8));
                self.push_bool(is_integer || ty.is_core("System.Text", "Rune"));
            }
            ("IsKnownConstant", _) => self.peek(0).map(|_| self.answer(1, false))?,
            ("GetMethodTable", _) => {
                let (object, dst) = (self.pop_scalar(Scalar::Ref)?, self.push_result(Repr::Scalar(Scalar::I64)));
                self.emit(Inst::TypeOf { dst, object });
            }
            ("EnumEquals", &[ty]) if matches!(ty.repr(), Repr::Scalar(scalar) if !scalar.is_float()) => {
                self.compare(Cond::Eq)?
            }
            ("EnumCompareTo", &[ty]) if ty.is_enum() => {
                let (other, value) = (self.pop_as(ty.repr())?, self.pop_as(ty.repr())?);
                let (dst, integer) = (self.new_reg(ty.repr().widened()), ty.underlying());
                self.emit(Inst::Move { dst, src: value });
                self.stack.push(Value { repr: Repr::Scalar(Scalar::ByRef), source: Source::Address(dst, 0) });
                self.stack.push(Value::of(ty.repr(), other));
                self.call_direct(integer.find_overload("CompareTo", &[integer])?)?;
            }
            ("CreateSpan", &[element]) => {
                let Source::FieldHandle(field) = self.peek(0)?.source else { return Ok(false) };
                let data = field.initial_data()?;
                self.pop()?;
                let length = Operand::Const(data.len() as i64 / i64::from(element.size()));
                self.push_pair(method.signature()?.returns, Operand::Data(field, 0), Repr::Scalar(Scalar::I32), length);
            }
            ("InitializeArray", _) => return self.initialize_array(),
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// `InitializeArray`, on an array that was made just before with a constant size.
    fn initialize_array(&mut self) -> Result<bool> {
        let (Source::Operand(array), Source::FieldHandle(field)) = (self.peek(1)?.source, self.peek(0)?.source) else {
            return Ok(false);
        };
        let (ty, length) = match self.block().insts.last().map(|last| &last.item) {
            Some(&Inst::NewVector { dst, ty, length }) if array == dst.into() => (ty, length.bits()),
            Some(Inst::Call(call)) if call.dst.map(Operand::Reg) == Some(array) => match call.callee {
                crate::Callee::Direct(made)
                    if made.owner.rank() as usize == call.args.len() && made.owner.is_array() =>
                {
                    (made.owner, call.args.iter().try_fold(1_i64, |total, length| total.checked_mul(length.bits()?)))
                }
                _ => return Ok(false),
            },
            _ => return Ok(false),
        };
        let data = field.initial_data()?;
        let element = ty.element_type().filter(|element| is_primitive(element.underlying()));
        let size = element.zip(length).and_then(|(element, length)| length.checked_mul(element.size().into()));
        let Some(size) = size.filter(|&size| (0..=data.len() as i64).contains(&size)) else { return Ok(false) };
        self.stack.truncate(self.stack.len() - 2);
        let place = crate::Place::Field { object: array, offset: offsets::ELEMENTS + 8 * ty.rank() };
        let elements = self.compute(Scalar::ByRef, |dst| Inst::AddressOf { dst, place });
        self.helper(Helper::CopyBytes, &[elements, Operand::Data(field, 0), Operand::Const(size)]);
        Ok(true)
    }
}

fn is_primitive(ty: Ty) -> bool {
    !matches!(ty.element, None | Some(Element::Void | Element::String | Element::Object | Element::TypedByRef))
}

/// Whether values of a type are or contain references or byrefs.
fn holds_pointers(ty: Ty) -> Result<bool> {
    if ty.is_byref_like() {
        for field in ty.fields().filter(|field| !field.is_static()) {
            if holds_pointers(field.ty()?)? {
                return Ok(true);
            }
        }
    }
    Ok(!ty.reference_offsets().is_empty() || ty.repr() == Repr::Scalar(Scalar::ByRef))
}
