//! Boxes, casts, tokens and typed references.

use super::Translator;
use super::blanks::casts;
use super::stack::{Source, Value};
use crate::{Cond, Inst, Num, Operand, Place};
use ilrun_metadata::{Opcode, Token};
use ilrun_vm::{Fault, Helper, Member, Repr, Result, Scalar, Ty};

const REFERENCE: Repr = Repr::Scalar(Scalar::Ref);
const POINTER: Repr = Repr::Scalar(Scalar::ByRef);
const HANDLE: Repr = Repr::Scalar(Scalar::I64);

impl Translator<'_> {
    /// A new register and its address, for a helper to read or write.
    fn exposed_reg(&mut self, ty: Ty) -> Result<(crate::Reg, Operand)> {
        let reg = self.new_reg(ty.repr());
        Ok((reg, self.operand(Value { repr: POINTER, source: Source::Address(reg, 0) })?))
    }

    pub(super) fn r#box(&mut self, ty: Ty) -> Result<()> {
        if !ty.is_value_type() {
            return self.peek(0).map(drop);
        }
        let value = self.pop_as(ty.repr())?;
        if ty.nullable_of().is_none() {
            self.push(ty.repr(), value);
            let held = self.pop_as(ty.repr())?;
            self.stack.push(Value { repr: REFERENCE, source: Source::Boxed(ty, held) });
        } else if self.following().is_some_and(|next| matches!(next.opcode, Opcode::Brtrue | Opcode::Brfalse)) {
            let has_value = self.place_in(Value::of(ty.repr(), value), 0, 1)?;
            self.load(has_value, Repr::Scalar(Scalar::U8));
        } else {
            let (copy, address) = self.exposed_reg(ty)?;
            self.emit(Inst::Move { dst: copy, src: value });
            let dst = self.push_result(REFERENCE);
            self.helper_into(Some(dst), Helper::BoxNullable, &[Operand::Type(ty), address]);
        }
        Ok(())
    }

    /// `isinst`, and `castclass` if it throws.
    pub(super) fn cast(&mut self, ty: Ty, throws: bool) -> Result<()> {
        let ty = ty.nullable_of().unwrap_or(ty);
        let value = self.pop()?;
        let known = match value.source {
            Source::Boxed(actual, _) => Some(casts(actual, ty)?),
            Source::TypeObject(_) => Some(casts(self.method.runtime().core().runtime_type, ty)?),
            Source::Operand(Operand::Const(0)) => Some(true),
            _ => None,
        };
        match known {
            Some(true) => self.stack.push(value),
            Some(false) if !throws => self.push_constant(Scalar::Ref, 0),
            _ => {
                let (object, dst) = (self.coerce(value, REFERENCE)?, self.push_result(REFERENCE));
                self.emit(Inst::Cast { dst, ty, object, throws });
            }
        }
        Ok(())
    }

    pub(super) fn unbox(&mut self, ty: Ty) -> Result<()> {
        let object = self.pop_as(REFERENCE)?;
        if ty.nullable_of().is_some() {
            let (_, address) = self.exposed_reg(ty)?;
            self.helper_into(None, Helper::UnboxNullable, &[Operand::Type(ty), object, address]);
            self.push(POINTER, address);
        } else {
            let dst = self.push_result(POINTER);
            self.emit(Inst::Unbox { dst, ty, object });
        }
        Ok(())
    }

    pub(super) fn unbox_any(&mut self, ty: Ty) -> Result<()> {
        if !ty.is_value_type() {
            return self.cast(ty, true);
        }
        if let Source::Boxed(actual, value) = self.peek(0)?.source
            && actual.unboxes_to(ty)
        {
            self.pop()?;
            self.stack.push(Value::of(ty.repr(), value));
            return Ok(());
        }
        if let Source::Boxed(actual, _) = self.peek(0)?.source {
            // It may be a ref struct, which must not really be boxed.
            super::blanks::refuse_if(actual.may_equal(ty))?;
        }
        self.unbox(ty)?;
        self.load_indirect(ty.repr())
    }

    pub(super) fn new_vector(&mut self, element: Ty) -> Result<()> {
        let (ty, length) = (element.vector()?, self.pop_scalar(Scalar::I64)?);
        let dst = self.push_result(REFERENCE);
        self.emit(Inst::NewVector { dst, ty, length });
        Ok(())
    }

    pub(super) fn load_string(&mut self, token: Token) -> Result<()> {
        let Member::Object(string) = self.resolve(token)? else {
            return Err(self.invalid("the token is not a string"));
        };
        self.stack.push(Value::of(REFERENCE, Operand::Object(string)));
        Ok(())
    }

    pub(super) fn load_token(&mut self, token: Token) -> Result<()> {
        let runtime = self.method.runtime();
        match self.resolve(token)? {
            Member::Type(ty) => self.push_type_handle(ty),
            Member::Field(field) => {
                let repr = runtime.corelib_type("System", "RuntimeFieldHandle")?.repr();
                self.stack.push(Value { repr, source: Source::FieldHandle(field) });
            }
            Member::Method(method) => {
                let (repr, stub) =
                    (runtime.corelib_type("System", "RuntimeMethodHandle")?.repr(), self.scratch(REFERENCE));
                self.helper_into(Some(stub), Helper::MethodHandle, &[Operand::Method(method)]);
                let handle = self.wrap_reference(repr, stub.into());
                self.push(repr, handle);
            }
            _ => return Err(self.invalid("the token is not a type, a method or a field")),
        }
        Ok(())
    }

    pub(super) fn push_type_handle(&mut self, ty: Ty) {
        let repr = ty.runtime().core().runtime_type_handle.repr();
        self.stack.push(Value { repr, source: Source::TypeHandle(ty) });
    }

    /// Pushes a struct of two fields, a byref and then a type handle or a length.
    pub(super) fn push_pair(&mut self, ty: Ty, address: Operand, repr: Repr, second: Operand) {
        let reg = self.push_result(ty.repr());
        for (offset, repr, src) in [(0, POINTER, address), (8, repr, second)] {
            let place = self.local_place(reg, offset);
            self.emit(Inst::Store { place, repr, src, volatile: false });
        }
    }

    pub(super) fn make_typed_reference(&mut self, ty: Ty) -> Result<()> {
        let address = self.pop_as(POINTER)?;
        self.push_pair(ty.runtime().core().typed_reference, address, HANDLE, Operand::Type(ty));
        Ok(())
    }

    /// Pops a `TypedReference`, and gives the place of its address, and its type handle.
    fn pop_typed_reference(&mut self) -> Result<(Place, Operand)> {
        let repr = self.method.runtime().core().typed_reference.repr();
        let value = Value::of(repr, self.pop_as(repr)?);
        let place = self.place_in(value, 8, 8)?;
        let handle = self.compute(Scalar::I64, |dst| Inst::Load { dst, place, repr: HANDLE, volatile: false });
        Ok((self.place_in(value, 0, 8)?, handle))
    }

    pub(super) fn typed_reference_address(&mut self, ty: Ty) -> Result<()> {
        let (address, handle) = self.pop_typed_reference()?;
        self.check(Cond::Ne, Num::I64, handle, Operand::Type(ty), Fault::InvalidCast);
        self.load(address, POINTER);
        Ok(())
    }

    pub(super) fn typed_reference_type(&mut self) -> Result<()> {
        let (_, handle) = self.pop_typed_reference()?;
        self.push(HANDLE, handle);
        self.call_direct(self.method.runtime().core().runtime_type_handle.find_method("FromIntPtr", 1)?)
    }
}
