//! Decodes the arguments of custom attributes (ECMA-335 II.23.3).
//!
//! An attribute's value holds the arguments of its constructor, and then values for named fields and properties. The
//! first kind are stored bare, so only the constructor's signature tells how to read them, and an enum's size only its
//! definition. A `typeof` is stored as the type's name, so an attribute can need a type that no token mentions.

use ilrun_metadata::flags::fields::STATIC;
use ilrun_metadata::{Blob, Element, Image, Table};

use crate::world::{AssemblyId, Shape, TypeId, World};
use crate::{Error, Result};

const TYPE: u8 = 0x50;
const BOXED: u8 = 0x51;
const ENUM: u8 = 0x55;
const MAX_NESTING: u32 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Argument<'a> {
    Number(u32),
    Text(&'a str),
    /// The name of a type.
    Type(&'a str),
    Other,
}

#[derive(Default)]
pub(crate) struct Arguments<'a> {
    pub fixed: Vec<Argument<'a>>,
    /// The values for fields and properties.
    pub named: Vec<(&'a str, Argument<'a>)>,
    /// Every name of a type in them, however deep.
    pub types: Vec<&'a str>,
}

/// How a value is stored.
#[derive(Clone)]
enum Form {
    Bytes(usize),
    Text,
    Type,
    Boxed,
    Array(Box<Form>),
}

/// The simple name of an attribute's type.
pub(crate) fn name_of<'a>(image: &Image<'a>, row: u32) -> &'a str {
    let name = image.attribute_type(row).and_then(|class| match class.table() {
        Some(Table::TypeDef) => image.type_def(class.row()).ok().map(|class| class.name),
        _ => image.type_ref(class.row()).ok().map(|class| class.name),
    });
    name.unwrap_or_default()
}

/// The arguments as far as they can be read. The program itself meets the damage only if it asks for the attribute.
pub(crate) fn arguments_of<'a>(world: &mut World<'a>, assembly: AssemblyId, row: u32) -> Arguments<'a> {
    let mut reader = Reader { world, assembly, blob: Blob::new(&[]), read: Arguments::default() };
    let _ = reader.read_all(row);
    reader.read
}

struct Reader<'w, 'a> {
    world: &'w mut World<'a>,
    assembly: AssemblyId,
    blob: Blob<'a>,
    read: Arguments<'a>,
}

fn unreadable() -> Error {
    Error::new("an attribute's argument has an unknown type")
}

impl<'a> Reader<'_, 'a> {
    fn read_all(&mut self, row: u32) -> Result<()> {
        let image = self.world.image(self.assembly);
        let attribute = image.custom_attribute(row)?;
        let mut generic_arguments = Vec::new();
        if attribute.constructor.table() == Some(Table::MemberRef)
            && let Shape::Named { arguments, .. } =
                self.world.shape(self.assembly, image.member_ref(attribute.constructor.row())?.parent)?
        {
            generic_arguments = arguments;
        }
        self.blob = Blob::new(attribute.value);
        self.blob.u16()?;
        for parameter in &self.world.signature(self.assembly, image.call_signature(attribute.constructor)?)?.types[1..]
        {
            let form = self.form_of(parameter, &generic_arguments)?;
            let value = self.value(&form, 0)?;
            self.read.fixed.push(value);
        }
        for _ in 0..self.blob.u16()? {
            self.blob.byte()?;
            let (form, name) = (self.stated_form(0)?, self.blob.ser_string()?.unwrap_or_default());
            let value = self.value(&form, 0)?;
            self.read.named.push((name, value));
        }
        Ok(())
    }

    fn form_of(&mut self, shape: &Shape<'a>, generic_arguments: &[Shape<'a>]) -> Result<Form> {
        match shape.unmodified() {
            Shape::TypeParameter(n) => self.form_of(generic_arguments.get(*n as usize).ok_or_else(unreadable)?, &[]),
            Shape::Compound(_, _, parts) => Ok(Form::Array(self.form_of(&parts[0], generic_arguments)?.into())),
            _ => {
                let ty = shape.definition().ok_or_else(unreadable)?;
                match self.world.element_of(ty) {
                    Some(element) => form_of_element(element),
                    None if Some(ty) == self.world.system("Type") => Ok(Form::Type),
                    None => self.form_of_enum(ty),
                }
            }
        }
    }

    fn form_of_enum(&mut self, ty: TypeId) -> Result<Form> {
        let image = self.world.image(ty.assembly);
        let field = self.world.fields_of(ty).find(|field| image.field_flags(field.row) & STATIC == 0);
        let underlying = self.world.type_of_field(field.ok_or_else(unreadable)?)?.definition();
        form_of_element(underlying.and_then(|ty| self.world.element_of(ty)).ok_or_else(unreadable)?)
    }

    /// Reads the type that precedes a named or a boxed value.
    fn stated_form(&mut self, depth: u32) -> Result<Form> {
        match self.blob.byte()? {
            TYPE => Ok(Form::Type),
            BOXED => Ok(Form::Boxed),
            ENUM => {
                let name = self.blob.ser_string()?.unwrap_or_default();
                self.read.types.push(name);
                let found = self.world.types_in_name(self.assembly, name)?.swap_remove(0);
                self.form_of_enum(found.and_then(|found| found.ty.ok()).ok_or_else(unreadable)?)
            }
            byte if byte == Element::SzArray as u8 && depth == 0 => Ok(Form::Array(self.stated_form(1)?.into())),
            byte => form_of_element(Element::from_byte(byte).ok_or_else(unreadable)?),
        }
    }

    fn value(&mut self, form: &Form, depth: u32) -> Result<Argument<'a>> {
        Ok(match form {
            _ if depth > MAX_NESTING => return Err(unreadable()),
            Form::Bytes(4) => Argument::Number(self.blob.u32()?),
            Form::Bytes(size) => self.blob.take(*size).map(|_| Argument::Other)?,
            Form::Text => self.blob.ser_string()?.map_or(Argument::Other, Argument::Text),
            Form::Type => {
                let name = self.blob.ser_string()?;
                self.read.types.extend(name);
                name.map_or(Argument::Other, Argument::Type)
            }
            Form::Boxed => {
                let inner = self.stated_form(0)?;
                self.value(&inner, depth + 1)?
            }
            Form::Array(element) => {
                // A null array has the length -1.
                for _ in 0..self.blob.u32()? as i32 {
                    self.value(element, depth + 1)?;
                }
                Argument::Other
            }
        })
    }
}

fn form_of_element(element: Element) -> Result<Form> {
    use Element::*;
    Ok(match element {
        Boolean | I1 | U1 => Form::Bytes(1),
        Char | I2 | U2 => Form::Bytes(2),
        I4 | U4 | R4 => Form::Bytes(4),
        I8 | U8 | R8 => Form::Bytes(8),
        String => Form::Text,
        Object => Form::Boxed,
        _ => return Err(unreadable()),
    })
}
