//! Loads a declared type: finds its parent, and gives each instance field its offset.

use super::access::MAX_NESTING;
use super::{Shape, Ty, TypeKind};
use crate::{Error, FieldData, Repr, Result, Scalar, offsets};
use ilrun_metadata::flags::types::{EXPLICIT_LAYOUT, LAYOUT_MASK, SEQUENTIAL_LAYOUT};
use ilrun_metadata::{Blob, Element};
use smallvec::SmallVec;
use std::sync::atomic::Ordering::{Acquire, Release};

/// How deep base classes and struct fields may nest. A cycle runs into this too.
const MAX_DEPTH: u32 = 256;
const MAX_GENERIC_DEPTH: u32 = 1024;
const TOO_DEEP: &str = "it inherits from or contains itself, or is nested too deeply";
/// How many types one load may bring in. A generic type that expands for ever runs into this.
const MAX_CLOSURE: usize = 20_000;
const MAX_SIZE: u64 = 1 << 27;
const COMPILER_SERVICES: &str = "System.Runtime.CompilerServices";

/// What layout needs to know of a field.
#[derive(Clone, Copy)]
pub(crate) struct Extent<'a> {
    pub size: u32,
    pub alignment: u32,
    pub references: &'a [u32],
    pub repr: Repr,
}

impl Extent<'_> {
    fn is_struct(&self) -> bool {
        matches!(self.repr, Repr::Struct(_))
    }
}

impl Ty {
    /// Lays out this type and all that CoreLib can reach from it without asking.
    #[inline]
    pub(crate) fn load(self) -> Result<Ty> {
        if !self.loaded.load(Acquire) {
            self.load_closure()?;
        }
        Ok(self)
    }

    fn load_closure(self) -> Result<()> {
        let mut closure: SmallVec<[Ty; 8]> = smallvec::smallvec![self];
        let mut next = 0;
        while let Some(&ty) = closure.get(next) {
            next += 1;
            let parent = ty.lay_out(0)?.parent;
            for part in ty.get().kind.parts().iter().copied().chain(parent) {
                if !part.loaded.load(Acquire) && !closure.contains(&part) {
                    closure.push(part);
                }
            }
            if closure.len() > MAX_CLOSURE {
                return Err(self.load_error("it has a recursive generic definition"));
            }
        }
        closure.iter().for_each(|ty| ty.loaded.store(true, Release));
        Ok(())
    }

    pub(crate) fn load_error(self, cause: &str) -> Error {
        // The name of an instantiation can be far longer than anything in the file.
        let name = std::iter::successors(Some(self), |ty| ty.element_type()).last().unwrap_or(self).definition();
        Error::type_load(format!("Could not load type '{name}' from assembly '{}' because {cause}.", self.assembly))
    }

    fn lay_out<'a>(self, depth: u32) -> Result<&'a Shape> {
        if let Some(shape) = self.get().shape.get() {
            return Ok(shape);
        }
        if depth > MAX_DEPTH {
            return Err(self.load_error(TOO_DEEP));
        }
        if self.generic_depth > MAX_GENERIC_DEPTH {
            return Err(self.load_error(&format!("its arguments nest more than {MAX_GENERIC_DEPTH} deep")));
        }
        let core = self.runtime().core();
        let mut has_default_constructor = false;
        let shape = match self.kind {
            TypeKind::Definition { .. } | TypeKind::Instance { .. } => {
                has_default_constructor = self.members().default_constructor.is_some();
                self.lay_out_named(depth + 1)?
            }
            TypeKind::Vector(element) | TypeKind::Array(element, _) => {
                let shape = element.lay_out(depth + 1)?;
                if shape.is_byref_like || element.is_void() || matches!(element.kind, TypeKind::ByRef(_)) {
                    return Err(element.load_error("it cannot be the element of an array"));
                }
                if element.size() > u16::MAX.into() {
                    return Err(element.load_error("it is too large to be the element of an array"));
                }
                core.array.lay_out(depth + 1)?;
                self.bare_shape(Some(core.array), Scalar::Ref)
            }
            TypeKind::Pointer(_) | TypeKind::FunctionPointer(_) => self.bare_shape(None, Scalar::I64),
            TypeKind::ByRef(_) => self.bare_shape(None, Scalar::ByRef),
            TypeKind::Parameter { .. } | TypeKind::Placeholder { .. } | TypeKind::Statics => {
                self.bare_shape(None, Scalar::Ref)
            }
        };
        Ok(self.publish(shape, has_default_constructor))
    }

    pub(super) fn publish<'a>(self, shape: Shape, has_default_constructor: bool) -> &'a Shape {
        self.get().shape.get_or_init(|| {
            self.write_header(&shape, has_default_constructor);
            shape
        })
    }

    /// The shape of a type that adds nothing to its parent.
    pub(super) fn bare_shape(self, parent: Option<Ty>, scalar: Scalar) -> Shape {
        let inherited = parent.map(Ty::shape);
        Shape {
            parent,
            depth: inherited.map_or(0, |shape| shape.depth + 1),
            struct_depth: 0,
            is_value_type: false,
            is_byref_like: false,
            has_finalizer: inherited.is_some_and(|shape| shape.has_finalizer),
            scalar: Some(scalar),
            underlying: None,
            data_size: inherited.map_or(0, |shape| shape.data_size),
            alignment: 1,
            references: inherited.map(|shape| shape.references.clone()).unwrap_or_default(),
            is_opaque: false,
            fields: Box::default(),
            slot_count: inherited.map_or(0, |shape| shape.slot_count),
        }
    }

    /// The base class that metadata names, not loaded.
    pub(crate) fn declared_parent(self) -> Result<Option<Ty>> {
        if let Some(shape) = self.shape.get() {
            return Ok(shape.parent);
        }
        if self.is_interface() {
            return Ok(Some(self.runtime().core().object));
        }
        let extends = self.assembly.image().type_def(self.row)?.extends;
        (!extends.is_nil()).then(|| self.scope().declare_token(extends)).transpose()
    }

    fn lay_out_named(self, depth: u32) -> Result<Shape> {
        let (core, image) = (self.runtime().core(), self.assembly.image());
        let parent = self.declared_parent()?;
        if let Some(parent) = parent {
            if !parent.is_named() || parent.is_interface() || parent.is_sealed() {
                return Err(self.load_error("the parent type is sealed or is not a class"));
            }
            parent.lay_out(depth)?;
        }
        let mut shape = self.bare_shape(parent, Scalar::Ref);
        let is_enum = parent == Some(core.r#enum);
        shape.is_value_type = is_enum || (parent == Some(core.value_type) && self != core.r#enum);
        shape.has_finalizer |= self.members().has_finalizer && self != core.object && !shape.is_value_type;
        shape.slot_count += self.members().virtual_count;
        shape.fields = image.fields_of(self.row).map(|row| FieldData::new(self, row)).collect::<Result<_>>()?;

        // A primitive contains itself, so its layout cannot come from its field.
        if let Some(scalar) = self.element.and_then(primitive_scalar) {
            shape.fields.iter_mut().for_each(|field| field.held_as = Repr::Scalar(scalar));
            return Ok(Shape { scalar: Some(scalar), data_size: scalar.size(), alignment: scalar.size(), ..shape });
        }
        self.place_fields(&mut shape, depth)?;
        if shape.depth.max(shape.struct_depth) > MAX_DEPTH {
            return Err(self.load_error(TOO_DEEP));
        }
        if !self.assembly.is_trusted && image.draft().is_none() {
            self.check_for_cycles()?;
        }
        if is_enum {
            let value = shape.fields.iter().find(|field| !field.is_static());
            let value = value.map(|field| self.scope().declare_field_type(field.signature)).transpose()?;
            let scalar = value.and_then(|ty| ty.element).and_then(primitive_scalar);
            shape.scalar = Some(scalar.ok_or_else(|| self.load_error("an enum must have one integer field"))?);
            shape.underlying = value.map(Ty::load).transpose()?;
        } else if shape.is_value_type {
            shape.scalar = None;
            shape.is_byref_like =
                image.find_attribute(self.token(), COMPILER_SERVICES, "IsByRefLikeAttribute").is_some();
        }
        Ok(shape)
    }

    /// Those that layout would not run into.
    fn check_for_cycles(self) -> Result<()> {
        let is_own_heir =
            self.is_interface() && self.own_interfaces()?.iter().any(|base| base.definition() == self.definition());
        if is_own_heir || self.nesting_rows().count() == MAX_NESTING { Err(self.load_error(TOO_DEEP)) } else { Ok(()) }
    }

    /// How much room a field takes. Only value types are loaded to find out.
    pub(crate) fn field_extent<'a>(self, field: &FieldData, depth: u32) -> Result<Extent<'a>> {
        let word = |scalar| {
            let references: &[u32] = if scalar == Scalar::Ref { &[0] } else { &[] };
            Ok(Extent { size: 8, alignment: 8, references, repr: Repr::Scalar(scalar) })
        };
        let mut blob = Blob::new(field.signature);
        blob.byte()?;
        match blob.element()? {
            Element::Class | Element::String | Element::Object | Element::SzArray | Element::Array => {
                return word(Scalar::Ref);
            }
            Element::GenericInst if blob.element()? == Element::Class => return word(Scalar::Ref),
            Element::Ptr | Element::FnPtr => return word(Scalar::I64),
            Element::ByRef => return word(Scalar::ByRef),
            _ => {}
        }
        let ty = self.scope().declare_field_type(field.signature)?;
        // A class may be an argument of a struct that it contains.
        if ty.shape.get().is_none() && !ty.declares_value_type()? {
            return if ty.is_named() || ty.is_array() || ty.is_parameter() {
                word(Scalar::Ref)
            } else {
                word(Scalar::I64)
            };
        }
        ty.lay_out(depth)?;
        Ok(Extent { size: ty.size(), alignment: ty.alignment(), references: ty.reference_offsets(), repr: ty.repr() })
    }

    fn declares_value_type(self) -> Result<bool> {
        let core = self.runtime().core();
        let parent = if self.is_named() && self != core.r#enum { self.declared_parent()? } else { None };
        Ok(parent == Some(core.value_type) || parent == Some(core.r#enum))
    }

    fn place_fields(self, shape: &mut Shape, depth: u32) -> Result<()> {
        let image = self.assembly.image();
        let mut fields: SmallVec<[(usize, Extent); 8]> = SmallVec::new();
        for (index, field) in shape.fields.iter().enumerate().filter(|(_, field)| !field.is_static()) {
            fields.push((index, self.field_extent(field, depth)?));
        }
        let mode = self.attributes & LAYOUT_MASK;
        let explicit = mode == EXPLICIT_LAYOUT;
        let has_references = !shape.references.is_empty() || fields.iter().any(|(_, e)| !e.references.is_empty());
        // As on dotnet, a type with references is reordered even if it asks for sequential layout.
        let in_order = explicit || (mode == SEQUENTIAL_LAYOUT && !has_references) || self.keeps_field_order();
        let stated = (in_order && mode != 0).then(|| image.class_layout_of(self.row)).flatten();
        let packing = stated.as_ref().map(|row| u32::from(row.packing)).filter(|&packing| packing != 0);
        if !in_order {
            fields.sort_by_key(
                |(_, e)| if e.is_struct() { (1, 0, false) } else { (0, 8 - e.size, e.references.is_empty()) },
            );
            fill_gap(&mut fields, shape.data_size);
        }

        let start = shape.data_size;
        let mut end = u64::from(start);
        let mut references = shape.references.to_vec();
        let repeats = if shape.is_value_type && fields.len() == 1 { self.inline_array_length()? } else { 1 };
        for &(index, extent) in &fields {
            let field = &mut shape.fields[index];
            let alignment = if extent.references.is_empty() { extent.alignment.min(packing.unwrap_or(64)) } else { 8 };
            let offset = if explicit {
                let stated =
                    image.field_offset_of(field.row).ok_or_else(|| self.load_error("a field has no offset"))?;
                u64::from(start) + u64::from(stated)
            } else {
                end.next_multiple_of(alignment.into())
            };
            end = end.max(offset + u64::from(extent.size) * u64::from(repeats));
            if end > MAX_SIZE {
                return Err(self.load_error("it is too large"));
            }
            field.held_as = extent.repr;
            if let Repr::Struct(inner) = extent.repr {
                shape.struct_depth = shape.struct_depth.max(inner.shape().struct_depth + 1);
            }
            field.offset = offset as u32 + if shape.is_value_type { 0 } else { offsets::DATA };
            shape.alignment = shape.alignment.max(alignment);
            for base in (0..repeats).map(|repeat| offset as u32 + repeat * extent.size) {
                references.extend(extent.references.iter().map(|inner| base + inner));
            }
        }
        references.sort_unstable();
        references.dedup();
        if explicit {
            self.check_overlaps(shape, &fields, &references)?;
        }

        let mut size = end as u32;
        if shape.is_value_type {
            shape.alignment = shape.alignment.max(self.vector_alignment());
            let (once, natural) = ((size / repeats).max(1), shape.alignment);
            if !in_order {
                shape.alignment = auto_alignment(once, natural, &fields);
            }
            size = once.next_multiple_of(shape.alignment) * repeats;
            if !in_order && shape.alignment == once.min(8) {
                shape.alignment = size.next_power_of_two().min(8);
            }
        }
        if let Some(stated) = stated.map(|row| u64::from(start) + u64::from(row.size)).filter(|&s| s > start.into()) {
            if stated > MAX_SIZE {
                return Err(self.load_error("it is too large"));
            }
            shape.is_opaque = stated > end.max(1);
            size = (stated.max(end) as u32).next_multiple_of(if references.is_empty() { 1 } else { 8 });
        }
        shape.is_opaque |= explicit || repeats > 1;
        shape.data_size = size;
        shape.references = references.into();
        Ok(())
    }

    /// In an explicit layout a reference must be aligned, and may overlap only other references.
    fn check_overlaps(self, shape: &Shape, fields: &[(usize, Extent)], references: &[u32]) -> Result<()> {
        let header = if shape.is_value_type { 0 } else { offsets::DATA };
        for &reference in references {
            let clashes = fields.iter().any(|(index, extent)| {
                let start = shape.fields[*index].offset - header;
                let overlaps = start < reference + 8 && reference < start + extent.size;
                overlaps && !extent.references.contains(&reference.wrapping_sub(start))
            });
            if clashes || reference % 8 != 0 {
                return Err(self.load_error(&format!(
                    "it contains an object field at offset {reference} that is incorrectly aligned \
                     or overlapped by a non-object field"
                )));
            }
        }
        Ok(())
    }

    /// CoreLib counts on the declared order of these, whatever they hold.
    fn keeps_field_order(self) -> bool {
        self.assembly.is_corelib() && matches!(self.name, "Nullable`1" | "String" | "RawData" | "RawArrayData")
    }

    fn vector_alignment(self) -> u32 {
        match self.name {
            _ if !self.assembly.is_corelib() => 1,
            "Int128" | "UInt128" | "Vector128`1" => 16,
            "Vector256`1" => 32,
            "Vector512`1" => 64,
            _ => 1,
        }
    }

    /// How often `[InlineArray]` repeats the only field: once, without the attribute.
    pub fn inline_array_length(self) -> Result<u32> {
        match self.assembly.image().find_attribute(self.token(), COMPILER_SERVICES, "InlineArrayAttribute") {
            None => Ok(1),
            Some(&[1, 0, a, b, c, d, ..]) if i32::from_le_bytes([a, b, c, d]) > 0 => {
                Ok(u32::from_le_bytes([a, b, c, d]))
            }
            Some(_) => Err(self.load_error("the length of an inline array must be greater than zero")),
        }
    }
}

/// The alignment of a struct whose fields the runtime has ordered. dotnet rounds a small one up to a power of two,
/// and a larger one to a word unless it holds only structs.
fn auto_alignment(size: u32, natural: u32, fields: &[(usize, Extent)]) -> u32 {
    let holds_scalars = fields.iter().any(|(_, extent)| !extent.is_struct());
    natural.max(if size <= 8 || holds_scalars { size.next_power_of_two().min(8) } else { 1 })
}

/// Moves to the front the small fields that fit between the end of the parent's data and the next word.
fn fill_gap(fields: &mut [(usize, Extent)], mut end: u32) {
    for placed in 0..fields.len() {
        let fits = |extent: &Extent| !extent.is_struct() && !end.is_multiple_of(8) && end.is_multiple_of(extent.size);
        let Some(index) = fields[placed..].iter().position(|(_, extent)| fits(extent)) else { return };
        fields[placed..=placed + index].rotate_right(1);
        end += fields[placed].1.size;
    }
}

fn primitive_scalar(element: Element) -> Option<Scalar> {
    Some(match element {
        Element::I1 => Scalar::I8,
        Element::Boolean | Element::U1 | Element::Void => Scalar::U8,
        Element::I2 => Scalar::I16,
        Element::Char | Element::U2 => Scalar::U16,
        Element::I4 | Element::U4 => Scalar::I32,
        Element::I8 | Element::U8 | Element::I | Element::U => Scalar::I64,
        Element::R4 => Scalar::F32,
        Element::R8 => Scalar::F64,
        _ => return None,
    })
}
