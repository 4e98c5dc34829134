//! Fields, statics, pointers, arrays and blocks of memory.

use super::Translator;
use super::stack::{Source, Value};
use crate::{BinaryOp, Cond, Inst, LOCALLOC_ALIGNMENT, Num, Operand, Place, UnaryOp};
use ilrun_metadata::Opcode;
use ilrun_vm::{Fault, Field, Helper, Method, NULL_PAGE_SIZE, Repr, Result, Scalar, StaticPlace, Ty, offsets};

/// What a field or element instruction does with its place.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Load,
    Store,
    Address,
}

impl Translator<'_> {
    /// The place at an offset from an object, an address or a struct.
    pub(super) fn place_in(&mut self, base: Value, offset: u32, size: u32) -> Result<Place> {
        if let Source::Address(reg, start) = base.source
            && start + offset + size <= self.regs[reg].size
        {
            return Ok(self.local_place(reg, start + offset));
        }
        Ok(match (base.repr, self.operand(base)?) {
            (Repr::Struct(ty), Operand::Reg(reg)) if offset + size <= ty.size() => self.local_place(reg, offset),
            (Repr::Scalar(Scalar::Ref), object) => Place::Field { object, offset },
            _ => Place::Pointer { address: self.coerce(base, Repr::Scalar(Scalar::I64))?, offset },
        })
    }

    /// Pops an address, and gives the place that it points to.
    pub(super) fn pop_pointee(&mut self, repr: Repr) -> Result<Place> {
        let mut address = self.pop()?;
        match &mut address.repr {
            Repr::Scalar(scalar @ Scalar::Ref) => *scalar = Scalar::ByRef,
            Repr::Scalar(_) => {}
            Repr::Struct(_) => return Err(self.invalid("a struct is used as an address")),
        }
        self.place_in(address, 0, repr.size())
    }

    pub(super) fn load(&mut self, place: Place, repr: Repr) {
        let dst = self.push_result(repr);
        self.emit(Inst::Load { dst, place, repr, volatile: self.prefixes.volatile });
    }

    pub(super) fn store(&mut self, place: Place, repr: Repr, src: Operand) {
        self.spill_aliased();
        self.emit(Inst::Store { place, repr, src, volatile: self.prefixes.volatile });
    }

    /// Pops a value to store. The store itself cuts a small integer down.
    fn pop_stored(&mut self, repr: Repr) -> Result<Operand> {
        self.pop_as(repr.widened())
    }

    pub(super) fn load_indirect(&mut self, repr: Repr) -> Result<()> {
        let place = self.pop_pointee(repr)?;
        self.load(place, repr);
        Ok(())
    }

    pub(super) fn store_indirect(&mut self, repr: Repr) -> Result<()> {
        let (src, place) = (self.pop_stored(repr)?, self.pop_pointee(repr)?);
        self.store(place, repr, src);
        Ok(())
    }

    pub(super) fn clear_indirect(&mut self, repr: Repr) -> Result<()> {
        let place = self.pop_pointee(repr)?;
        self.spill_aliased();
        self.emit(Inst::Clear { place, repr });
        Ok(())
    }

    fn access(&mut self, access: Access, place: Place, repr: Repr, src: Option<Operand>) {
        match (src, place) {
            (Some(src), _) => self.store(place, repr, src),
            _ if access == Access::Load => self.load(place, repr),
            (_, Place::Local { reg, offset }) => {
                self.stack.push(Value { repr: Repr::Scalar(Scalar::ByRef), source: Source::Address(reg, offset) });
            }
            _ => {
                let dst = self.push_result(Repr::Scalar(Scalar::ByRef));
                self.emit(Inst::AddressOf { dst, place });
            }
        }
    }

    /// `ldfld`, `stfld` and `ldflda`, or their static forms if there is no object on the stack.
    pub(super) fn field(&mut self, access: Access, field: Field, has_object: bool) -> Result<()> {
        let repr = field.repr()?;
        if field.is_static() {
            self.note_modules(field.owner);
            if !(field.owner == self.method.owner && self.initializes_on_entry()) {
                self.initialize(field.owner);
            }
        } else if !has_object {
            return Err(self.invalid("the field is not static"));
        }
        let src = (access == Access::Store).then(|| self.pop_stored(repr)).transpose()?;
        let base = has_object.then(|| self.pop()).transpose()?;
        let place = match base.filter(|_| !field.is_static()) {
            Some(base @ Value { repr: Repr::Struct(_), .. }) if access != Access::Load => {
                // The struct is a copy, whose address must outlast its place on the stack.
                let (src, dst) = (self.operand(base)?, self.new_reg(base.repr));
                self.emit(Inst::Move { dst, src });
                self.place_in(Value::of(base.repr, dst), field.offset, repr.size())?
            }
            // A primitive or an enum is its own only field.
            Some(base)
                if access == Access::Load
                    && base.repr.widened() == field.owner.repr().widened()
                    && field.owner.is_value_type()
                    && base.num().is_some_and(|num| num != Num::I64) =>
            {
                self.stack.push(base);
                return Ok(());
            }
            Some(base) => self.place_in(base, field.offset, repr.size())?,
            None => self.static_place(field)?,
        };
        if let (Access::Address, Place::Pointer { address, .. }, Some(Repr::Scalar(Scalar::ByRef))) =
            (access, place, base.map(|b| b.repr))
        {
            self.check(Cond::LtU, Num::I64, address, Operand::Const(NULL_PAGE_SIZE as i64), Fault::NullReference);
        }
        self.access(access, place, repr, src);
        Ok(())
    }

    fn static_place(&mut self, field: Field) -> Result<Place> {
        match field.static_place()? {
            StaticPlace::Address(_) => Ok(Place::Static { field }),
            StaticPlace::PerThread(offset) => {
                let block = self.scratch(Repr::Scalar(Scalar::Ref));
                self.helper_into(Some(block), Helper::ThreadStatics, &[Operand::Type(field.owner)]);
                Ok(Place::Field { object: block.into(), offset })
            }
            StaticPlace::None => Err(self.invalid("a constant has no storage")),
        }
    }

    pub(super) fn check_not_null(&mut self, value: Operand) {
        self.check(Cond::Eq, Num::I64, value, Operand::ZERO, Fault::NullReference);
    }

    pub(super) fn length_at(&mut self, object: Operand, offset: u32) -> Operand {
        self.compute(Scalar::I32, |dst| Inst::Length { dst, object, offset })
    }

    pub(super) fn array_length(&mut self) -> Result<()> {
        let array = self.pop_scalar(Scalar::Ref)?;
        let length = self.length_at(array, offsets::LENGTH);
        if self.following().is_some_and(|next| next.opcode == Opcode::ConvI4) {
            self.push(Repr::Scalar(Scalar::I32), length);
        } else {
            let length = self.unary(UnaryOp::ToU64, Num::I32, length);
            self.push(Repr::Scalar(Scalar::I64), length);
        }
        Ok(())
    }

    /// `ldelem` and `stelem`.
    pub(super) fn element(&mut self, access: Access, repr: Repr) -> Result<()> {
        let src = (access == Access::Store).then(|| self.pop_stored(repr)).transpose()?;
        let (index, array) = (self.pop_index()?, self.pop_scalar(Scalar::Ref)?);
        match src {
            Some(value) if repr == Repr::Scalar(Scalar::Ref) && value != Operand::ZERO => {
                self.emit(Inst::StoreChecked { array, index, value });
            }
            _ => self.access(access, Place::Element { array, index, size: repr.size() }, repr, src),
        }
        Ok(())
    }

    pub(super) fn element_address(&mut self, element: Ty) -> Result<()> {
        let (index, array) = (self.pop_index()?, self.pop_scalar(Scalar::Ref)?);
        let place = Place::Element { array, index, size: element.size() };
        let address = self.compute(Scalar::ByRef, |dst| Inst::AddressOf { dst, place });
        self.check_exact_array(array, element, Ty::vector)?;
        self.push(Repr::Scalar(Scalar::ByRef), address);
        Ok(())
    }

    /// A writable address in an array of references needs the exact type, since arrays are covariant.
    fn check_exact_array(&mut self, array: Operand, element: Ty, ty: impl FnOnce(Ty) -> Result<Ty>) -> Result<()> {
        if element.is_reference() && !self.prefixes.readonly {
            let actual = self.compute(Scalar::I64, |dst| Inst::TypeOf { dst, object: array });
            self.check(Cond::Ne, Num::I64, actual, Operand::Type(ty(element)?), Fault::ArrayTypeMismatch);
        }
        Ok(())
    }

    /// `Get`, `Set` and `Address` of an array of any rank.
    pub(super) fn array_accessor(&mut self, accessor: Method) -> Result<()> {
        let (ty, rank) = (accessor.owner, accessor.owner.rank());
        let element = ty.element_type().expect("an array has an element type");
        let repr = element.repr();
        let access = match accessor.name() {
            "Get" => Access::Load,
            "Set" => Access::Store,
            _ => Access::Address,
        };
        if rank == 0 {
            return if access == Access::Address { self.element_address(element) } else { self.element(access, repr) };
        }
        let src = (access == Access::Store).then(|| self.pop_stored(repr)).transpose()?;
        let indexes = (0..rank).map(|_| self.pop_scalar(Scalar::I32)).collect::<Result<Vec<_>>>()?;
        let array = self.pop_scalar(Scalar::Ref)?;
        let mut position = Operand::ZERO;
        for (dimension, &index) in (0..).zip(indexes.iter().rev()) {
            let lower = self.length_at(array, offsets::ELEMENTS + 4 * (rank + dimension));
            let length = self.length_at(array, offsets::ELEMENTS + 4 * dimension);
            let index = self.binary(BinaryOp::Sub, Num::I32, index, lower);
            self.check(Cond::GeU, Num::I32, index, length, Fault::IndexOutOfRange);
            let before = if dimension == 0 { position } else { self.binary(BinaryOp::Mul, Num::I32, position, length) };
            position = self.binary(BinaryOp::Add, Num::I32, index, before);
        }
        match src {
            Some(value) if element.is_reference() => self.helper_into(None, Helper::CheckElement, &[array, value]),
            None if access == Access::Address => self.check_exact_array(array, element, |_| Ok(ty))?,
            _ => {}
        }
        let place = Place::Field { object: array, offset: ty.elements_offset() };
        let base = self.compute(Scalar::ByRef, |dst| Inst::AddressOf { dst, place });
        let (length, size) = (Operand::Const(-1), repr.size());
        let address = self.compute(Scalar::ByRef, |dst| Inst::Index { dst, base, index: position, length, size });
        self.access(access, Place::Pointer { address, offset: 0 }, repr, src);
        Ok(())
    }

    /// Pops a size in bytes, which is unsigned.
    fn pop_size(&mut self) -> Result<Operand> {
        let (num, size) = self.pop_number()?;
        match num {
            Num::I32 => Ok(self.unary(UnaryOp::ToU64, num, size)),
            Num::I64 => Ok(size),
            _ => Err(self.invalid("a size is a float")),
        }
    }

    /// `cpblk`, `initblk` and their kin: a destination, a source or a value, and a size.
    pub(super) fn block_operation(&mut self, helper: Helper) -> Result<()> {
        let (size, source, to) = (self.pop_size()?, self.pop_scalar(Scalar::I64)?, self.pop_scalar(Scalar::I64)?);
        self.helper(helper, &[to, source, size]);
        Ok(())
    }

    pub(super) fn allocate_local(&mut self) -> Result<()> {
        let size = self.pop_size()?;
        let Some(size) = size.number().filter(|&size| self.fits_frame(size, self.offset)) else {
            let dst = self.push_result(Repr::Scalar(Scalar::I64));
            self.helper_into(Some(dst), Helper::AllocateScratch, &[size]);
            return Ok(());
        };
        // A frame is aligned to a word, so of two neighbouring words one is aligned as `localloc` must be.
        let reg = self.new_sized_reg(Repr::Scalar(Scalar::I64), (size as u32).next_multiple_of(8) + 8);
        let second = self.operand(Value { repr: Repr::Scalar(Scalar::I64), source: Source::Address(reg, 8) })?;
        let address = self.binary(BinaryOp::And, Num::I64, second, Operand::Const(-i64::from(LOCALLOC_ALIGNMENT)));
        if self.il.init_locals {
            self.helper_into(None, Helper::FillBytes, &[address, Operand::ZERO, Operand::Const(size)]);
        }
        self.push(Repr::Scalar(Scalar::I64), address);
        Ok(())
    }
}
