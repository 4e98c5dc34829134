//! Allocation, casts and static constructors. Most of each is a routine's work.

use super::assembly::Section;
use super::liveness::Words;
use super::registers::Known;
use super::x86::Gpr::{self, *};
use super::x86::{Alu, Flag, Width};
use super::{Routine, Writer};
use crate::relocatable::RelocationKind;
use ilrun_gc::MAX_SMALL_SIZE;
use ilrun_ir::{Operand, Place, Reg};
use ilrun_vm::{Helper, QuickCast, Repr, Scalar, Symbol, Ty};

impl Writer<'_, '_> {
    pub(super) fn put_type(&mut self, to: Gpr, ty: Ty) {
        self.put_symbol(to, RelocationKind::Word, Symbol::Type(ty), 0);
    }

    /// Calls a routine, and gives a register its result, of which so much is known.
    pub(super) fn assign_result_of(&mut self, routine: Routine, dst: Reg, known: Known) {
        let word = self.placed.word(dst);
        self.call_keeping(routine);
        self.assign(word, Rax);
        self.learn(word, known);
    }

    fn allocate(&mut self, routine: Routine, dst: Reg, ty: Ty) {
        self.function.instantiated.extend(ty.has_blanks().then_some(ty));
        self.put_symbol(R11, RelocationKind::Instantiated, Symbol::Type(ty), 0);
        self.assign_result_of(routine, dst, Known::Valid);
    }

    pub(super) fn new_object(&mut self, dst: Reg, ty: Ty) {
        let (size, word) = (ty.allocation_size(0).bytes(), self.placed.word(dst));
        let is_plain = !ty.has_finalizer() && size <= MAX_SMALL_SIZE;
        self.allocate(if is_plain { Routine::New(size as u16) } else { Routine::Keeping(Helper::New) }, dst, ty);
        self.state.newest = (is_plain && !self.fixed.contains(word)).then_some(word);
    }

    pub(super) fn new_vector(&mut self, dst: Reg, ty: Ty, length: Operand) {
        let size = ty.element_type().and_then(|element| u16::try_from(element.size()).ok());
        self.put(R10, length);
        self.allocate(size.map_or(Routine::Keeping(Helper::NewVector), Routine::NewVector), dst, ty);
    }

    pub(super) fn cast(&mut self, dst: Reg, ty: Ty, operand: Operand, throws: bool) {
        let known = if throws { self.known(operand) } else { Known::Nothing };
        let ancestor = match ty.quick_cast() {
            QuickCast::Always => return self.copy_operand(self.placed.words(dst), operand),
            QuickCast::Exact => None,
            QuickCast::Ancestor(offset) => Some(offset),
            QuickCast::Cached(_) => {
                self.put(R10, operand);
                self.put_type(R11, ty);
                return self.assign_result_of(Routine::Cast { throws }, dst, known);
            }
        };
        let (may_be_null, done) = (self.known(operand) == Known::Nothing, self.asm.label());
        let object = self.writable(operand);
        if may_be_null {
            self.asm.test(object);
            self.asm.jump_if(Flag::EQUAL, done);
        }
        self.put_type(R11, ty);
        ancestor.inspect(|_| self.asm.mov(Rax, object.at(0)));
        self.asm.alu(Alu::Cmp, Width::Word, R11, ancestor.map_or(object.at(0), |offset| Rax.at(offset)));
        if throws {
            self.rarely(Flag::NOT_EQUAL, |this| {
                this.asm.mov(R10, object);
                this.call_routine(Routine::Keeping(Helper::Cast));
                this.site(Words::default());
                this.asm.trap();
            });
        } else {
            self.asm.jump_if(Flag::EQUAL, done);
            self.asm.number(object, 0);
        }
        self.asm.bind(done);
        self.assign(self.placed.word(dst), object);
        self.learn(self.placed.word(dst), known);
    }

    pub(super) fn unbox(&mut self, dst: Reg, ty: Ty, object: Operand) {
        self.require(object, Known::NonNull);
        self.put(R10, object);
        self.put_type(R11, ty);
        self.assign_result_of(Routine::Unbox, dst, Known::Valid);
    }

    pub(super) fn store_checked(&mut self, array: Operand, index: Operand, value: Operand) {
        let (place, repr) = (Place::Element { array, index, size: 8 }, Repr::Scalar(Scalar::Ref));
        if value == Operand::ZERO {
            return self.store(place, repr, value);
        }
        let (element, address) = (self.place(place, 8), self.vacate());
        self.asm.lea(address, element);
        let (to, register) = (address.at(0), self.in_register(value));
        self.asm.mov(R11, element.base);
        self.asm.mov(R10, register);
        self.call_keeping(Routine::CheckElement);
        self.asm.store(8, to, register);
        self.note_stored(place, to, repr, value);
    }

    pub(super) fn initialize(&mut self, ty: Ty) {
        let is_cold = self.asm.section == Section::Cold && self.function.method.owner != ty;
        if !self.function.assumptions.is_initialized(ty, is_cold) {
            self.put_type(R11, ty);
            self.call_keeping(Routine::Initialize);
        }
    }
}
