//! Where a value can live: variables, statics, fields, elements, and whatever an address leads to.

use ilrun_metadata::Opcode::*;
use ilrun_metadata::Token;

use crate::method::{Generator, Variable};
use crate::types::{ARRAYS, FIELDS, Ty};

/// A place whose object, index or address is on the stack.
#[derive(Clone, Copy)]
pub enum Place {
    Variable(Variable),
    Static(Token),
    Field(Token),
    Element,
    Indirect,
}

/// The owner and the position of each field of a type.
pub fn fields_holding(ty: Ty) -> Vec<(Ty, u8)> {
    let fields = FIELDS.iter().flat_map(|&(owner, fields)| (0..).zip(fields).map(move |field| (owner, field)));
    fields.filter(|(_, (_, held))| **held == ty).map(|(owner, (position, _))| (owner, position)).collect()
}

impl Generator<'_> {
    pub fn field(&mut self, (owner, position): (Ty, u8), ty: Ty) -> Token {
        self.module.field(&format!("{owner:?}"), &char::from(b'A' + position).to_string(), ty)
    }

    pub fn shared(&mut self, ty: Ty) -> Token {
        self.module.field("Shared", &format!("{ty:?}"), ty)
    }

    /// Variables are favoured, and so are the fields and elements of variables.
    pub fn place(&mut self, ty: Ty, is_written: bool) -> Place {
        let weight = |owner: Ty| match self.variables.iter().any(|variable| variable.ty == owner) {
            _ if self.context.depth == 0 => 0,
            true => 12,
            false => 1,
        };
        let mut choices = vec![(1, Choice::Static)];
        let usable = self.variables.iter().filter(|variable| variable.ty == ty && !(is_written && variable.is_counter));
        choices.extend(usable.map(|&variable| (10, Choice::Variable(variable))));
        choices.extend(fields_holding(ty).into_iter().map(|field| (weight(field.0), Choice::Field(field))));
        choices.extend(ARRAYS.iter().filter(|row| row.1 == ty).map(|row| (weight(row.0), Choice::Element(row.0))));
        choices.extend([Choice::Either, Choice::Part].map(|choice| (self.context.depth.min(1), choice)));

        let (choice, mut place) = (self.tape.weighted(choices.iter().copied()), Place::Indirect);
        self.nested(
            |context| context.depth = context.depth.saturating_sub(1),
            |this| place = this.approach(choice, ty),
        );
        place
    }

    fn approach(&mut self, choice: Choice, ty: Ty) -> Place {
        match choice {
            Choice::Static => return Place::Static(self.shared(ty)),
            Choice::Variable(variable) if !variable.is_byref => return Place::Variable(variable),
            Choice::Variable(variable) => self.on(variable, Ldloc),
            Choice::Field(field) => {
                if field.0.is_reference() {
                    self.value(field.0)
                } else {
                    self.address(field.0)
                }
                return Place::Field(self.field(field, ty));
            }
            Choice::Element(array) => {
                self.value(array);
                self.index();
                return Place::Element;
            }
            Choice::Either => self.either(|this| this.address(ty)),
            Choice::Part if let Some(size) = ty.integer_size() => {
                let whole = self.tape.among(&[Ty::I64, Ty::I32, Ty::I16, Ty::Pair]);
                let room = whole.integer_size().unwrap_or(8);
                self.address(if room >= size { whole } else { ty });
                self.code.with(LdcI4, (size * self.tape.below((room / size).max(1))) as i64).op(Add);
            }
            Choice::Part => self.address(ty),
        }
        Place::Indirect
    }

    /// Mostly in range, and often a loop's counter.
    fn index(&mut self) {
        match self.variables.iter().rfind(|variable| variable.is_counter).copied() {
            Some(counter) if self.tape.below(3) > 0 => {
                self.on(counter, Ldloc);
                if self.takes_risk() {
                    self.code.with(LdcI4, self.tape.among(&[1, -1, 2])).op(Add);
                }
            }
            _ if self.takes_risk() => {
                let ty = self.tape.among(&[Ty::I32, Ty::Native]);
                self.value(ty);
            }
            _ => self.below_eight(),
        }
    }

    pub fn below_eight(&mut self) {
        self.value(Ty::I32);
        match self.tape.below(4) {
            0 | 1 => self.code.with(LdcI4, 7).op(And),
            2 => self.code.with(LdcI4, 8).op(RemUn),
            _ => self.code.with(LdcI4, 29).op(ShrUn),
        };
    }

    pub fn load(&mut self, place: Place, ty: Ty) {
        match (place, ty.accessors()) {
            (Place::Variable(variable), _) => self.on(variable, Ldloc),
            (Place::Static(field), _) => _ = self.code.token(Ldsfld, field),
            (Place::Field(field), _) => _ = self.code.token(Ldfld, field),
            (Place::Element, Some([_, _, opcode, _])) | (Place::Indirect, Some([opcode, ..])) => {
                _ = self.code.op(opcode)
            }
            (Place::Element, None) => self.typed(Ldelem, ty),
            (Place::Indirect, None) => self.typed(Ldobj, ty),
        }
    }

    pub fn store(&mut self, place: Place, ty: Ty) {
        match (place, ty.accessors()) {
            (Place::Variable(variable), _) => self.on(variable, Stloc),
            (Place::Static(field), _) => _ = self.code.token(Stsfld, field),
            (Place::Field(field), _) => _ = self.code.token(Stfld, field),
            (Place::Element, Some([.., opcode])) | (Place::Indirect, Some([_, opcode, ..])) => _ = self.code.op(opcode),
            (Place::Element, None) => self.typed(Stelem, ty),
            (Place::Indirect, None) => self.typed(Stobj, ty),
        }
    }

    pub fn address(&mut self, ty: Ty) {
        match self.place(ty, true) {
            Place::Variable(variable) => self.on(variable, Ldloca),
            Place::Static(field) => _ = self.code.token(Ldsflda, field),
            // Unless the address is copied, dotnet puts off the check for null until a value is ready to be stored.
            Place::Field(field) => _ = self.code.token(Ldflda, field).op(Dup).op(Pop),
            Place::Element => self.typed(Ldelema, ty),
            Place::Indirect => {}
        }
    }
}

#[derive(Clone, Copy)]
enum Choice {
    Static,
    Variable(Variable),
    Field((Ty, u8)),
    Element(Ty),
    /// One of two addresses.
    Either,
    /// Some of the bytes of a wider integer.
    Part,
}
