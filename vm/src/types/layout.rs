//! Lays a declared type out: finds its parent, and gives each instance field its offset (ECMA-335 II.10.1.2, II.10.7).
//!
//! A class's fields follow its parent's, so that code for the parent works on it unchanged. A struct's start at zero, and
//! it lies whole inside whatever holds it. So layout needs the parent and the structs among the fields to be laid out
//! first. A reference is a word whatever it points to, which is why classes may refer to each other and structs may not.
//!
//! | the type asks for | its fields go |
//! |---|---|
//! | auto, as a C# class does | the largest scalars first, references leading, then structs. Small ones fill the gap that the parent left |
//! | sequential, as a C# struct does | in order, each aligned as in C, or to the stated packing. With a reference in it, as for auto |
//! | explicit | at their stated offsets, which may overlap: see `overlaps` |
//!
//! The standard leaves auto layout to the runtime. This follows dotnet's, since programs can see sizes and offsets.
//!
//! The other result is the *reference map*: the offset of every object reference in an instance, with those in its
//! structs and its parent. The collector knows an object by nothing else, so a reference that the map misses is freed
//! while in use, and a number that it includes is followed. References are always aligned to a word.

use super::{Shape, Ty, TypeKind};
use crate::{Error, FieldData, Repr, Result, Scalar, offsets};
use ilrun_metadata::flags::types::{EXPLICIT_LAYOUT, LAYOUT_MASK, SEQUENTIAL_LAYOUT};
use ilrun_metadata::{Blob, Element, Token};
use smallvec::SmallVec;

/// How deep base classes, base interfaces and struct fields may nest. A cycle runs into this too.
pub(super) const MAX_DEPTH: u32 = 256;
pub(super) const TOO_DEEP: &str = "it inherits from or contains itself, or is nested too deeply";
const MAX_SIZE: u64 = 1 << 27;
const COMPILER_SERVICES: &str = "System.Runtime.CompilerServices";

/// What layout needs to know of a field.
#[derive(Clone, Copy)]
pub(crate) struct Extent {
    pub size: u32,
    pub alignment: u32,
    pub repr: Repr,
}

impl Extent {
    /// Where the field holds object references.
    pub fn references(&self) -> &[u32] {
        match &self.repr {
            Repr::Struct(ty) => ty.reference_offsets(),
            Repr::Scalar(Scalar::Ref) => &[0],
            Repr::Scalar(_) => &[],
        }
    }

    fn is_struct(&self) -> bool {
        matches!(self.repr, Repr::Struct(_))
    }

    fn is_for_stack_only(&self) -> bool {
        self.repr == Repr::Scalar(Scalar::ByRef) || matches!(self.repr, Repr::Struct(ty) if ty.is_byref_like())
    }
}

impl Ty {
    /// Gives it a shape, which is less than loading it: it may be invalid, and its arguments may have none.
    #[inline]
    pub(crate) fn laid_out(self) -> Result<Ty> {
        self.lay_out(0).map(|_| self)
    }

    pub(crate) fn load_error(self, cause: &str) -> Error {
        // The name of an instantiation can be far longer than anything in the file.
        let name = std::iter::successors(Some(self), |ty| ty.element_type()).last().unwrap_or(self);
        let name = name.short_name();
        Error::type_load(format!("Could not load type '{name}' from assembly '{}' because {cause}.", self.assembly))
            .with_field("_className", name)
    }

    fn lay_out(&self, depth: u32) -> Result<&Shape> {
        if let Some(shape) = self.shape.get() {
            return Ok(shape);
        }
        if depth > MAX_DEPTH {
            return Err(self.load_error(TOO_DEEP));
        }
        self.check_generic_depth()?;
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
            TypeKind::Blank(_) => self.bare_shape(Some(core.object), Scalar::Ref),
            TypeKind::Parameter { .. } | TypeKind::Placeholder { .. } | TypeKind::Statics => {
                self.bare_shape(None, Scalar::Ref)
            }
        };
        Ok(self.publish(shape, has_default_constructor))
    }

    pub(super) fn publish(&self, shape: Shape, has_default_constructor: bool) -> &Shape {
        self.shape.get_or_init(|| {
            // SAFETY: the cell runs one initialiser at a time, and none after this has returned.
            unsafe { self.write_header(&shape, has_default_constructor) };
            shape
        })
    }

    /// The shape of a type that adds nothing to its parent.
    pub(super) fn bare_shape(self, parent: Option<Ty>, scalar: Scalar) -> Shape {
        let inherited = parent.as_ref().map(|parent| parent.shape());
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
        (!extends.is_nil()).then(|| self.declare_base(extends)).transpose()
    }

    /// A base class or an interface. What can be neither is given even if it mentions a generic parameter that is not
    /// in scope, since its kind is what the caller should report.
    pub(super) fn declare_base(self, token: Token) -> Result<Ty> {
        self.scope().declare_token(token).or_else(|error| {
            if !error.is("System.BadImageFormatException") {
                return Err(error);
            }
            self.scope().declare_open_token(token).ok().filter(|ty| !ty.is_named() || ty.is_sealed()).ok_or(error)
        })
    }

    fn lay_out_named(self, depth: u32) -> Result<Shape> {
        let (core, image) = (self.runtime().core(), self.assembly.image());
        let parent = self.declared_parent()?;
        if let Some(parent) = parent {
            let cause = match () {
                () if parent.is_interface() => "the parent type is an interface",
                () if !parent.is_named() => "the parent type is not a class",
                () if parent.is_sealed() || parent == core.array => "the parent type is sealed",
                () if parent.lay_out(depth)?.is_value_type => "the parent type is sealed",
                () => "",
            };
            if !cause.is_empty() {
                return Err(self.load_error(cause));
            }
        }
        let mut shape = self.bare_shape(parent, Scalar::Ref);
        let is_enum = parent == Some(core.r#enum);
        shape.is_value_type = is_enum || (parent == Some(core.value_type) && self != core.r#enum);
        shape.has_finalizer |= self.members().has_finalizer && self != core.object && !shape.is_value_type;
        shape.slot_count += self.members().virtual_count;
        shape.fields = image.fields_of(self.row).map(|row| FieldData::new(self, row)).collect::<Result<_>>()?;

        // A primitive contains itself, so its layout cannot come from its field.
        if let Some(scalar) = self.element.and_then(primitive_scalar) {
            shape.fields.iter_mut().for_each(|field| field.hold_as(Repr::Scalar(scalar)));
            return Ok(Shape { scalar: Some(scalar), data_size: scalar.size(), alignment: scalar.size(), ..shape });
        }
        shape.is_byref_like = shape.is_value_type && !is_enum && self.is_marked_byref_like();
        self.place_fields(&mut shape, depth)?;
        if shape.depth.max(shape.struct_depth) > MAX_DEPTH {
            return Err(self.load_error(TOO_DEEP));
        }
        if is_enum {
            let underlying = self.enum_value_type(&shape)?;
            (shape.scalar, shape.underlying) = (underlying.shape().scalar, Some(underlying));
        } else if shape.is_value_type {
            shape.scalar = None;
        }
        Ok(shape)
    }

    pub(super) fn is_marked_byref_like(self) -> bool {
        self.assembly.image().find_attribute(self.token(), COMPILER_SERVICES, "IsByRefLikeAttribute").is_some()
    }

    /// The primitive type in an enum's one instance field, which may itself be an enum.
    fn enum_value_type(self, shape: &Shape) -> Result<Ty> {
        let mut fields = shape.fields.iter().filter(|field| !field.is_static());
        let field = fields.next().ok_or_else(|| self.fault("No Instance Field in an Enum.", ""))?;
        let ty = self.scope().declare_open_type(&mut Blob::new(field.signature_blob().get(1..).unwrap_or_default()))?;
        let ty = ty.shape.get().and_then(|shape| shape.underlying).unwrap_or(ty);
        if fields.next().is_some() || ty.is_void() || ty.element.and_then(primitive_scalar).is_none() {
            return Err(self.fault("Type $type from $assembly has a field of an illegal type.", ""));
        }
        ty.laid_out()
    }

    /// How much room a field takes. Only value types are loaded to find out.
    pub(crate) fn field_extent(self, field: &FieldData, depth: u32) -> Result<Extent> {
        let word = |scalar| Ok(Extent { size: 8, alignment: 8, repr: Repr::Scalar(scalar) });
        let mut blob = Blob::new(field.signature_blob());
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
        let ty = self.scope().declare_field_type(field.signature_blob())?;
        // A class may be an argument of a struct that it contains.
        if ty.shape.get().is_none() && !ty.declares_value_type()? {
            return if ty.is_named() || ty.is_array() || ty.is_parameter() {
                word(Scalar::Ref)
            } else {
                word(Scalar::I64)
            };
        }
        ty.lay_out(depth)?;
        Ok(Extent { size: ty.size(), alignment: ty.alignment(), repr: ty.repr() })
    }

    /// Whether it is a struct or an enum. Only a parent that has the name of their base classes is looked for.
    pub(crate) fn declares_value_type(self) -> Result<bool> {
        if let Some(shape) = self.shape.get() {
            return Ok(shape.is_value_type);
        }
        let core = self.runtime().core();
        if !self.is_named() || self == core.r#enum {
            return Ok(false);
        }
        let parent = self.assembly.image().type_def(self.row)?.extends;
        Ok(!parent.is_nil()
            && matches!(self.assembly.name_in(parent)?, ("System", "ValueType" | "Enum"))
            && self.declared_parent()?.is_some_and(|parent| parent.assembly.is_corelib()))
    }

    fn place_fields(self, shape: &mut Shape, depth: u32) -> Result<()> {
        let image = self.assembly.image();
        let mut fields: SmallVec<[(usize, Extent); 8]> = SmallVec::new();
        for (index, field) in shape.fields.iter().enumerate().filter(|(_, field)| !field.is_static()) {
            fields.push((index, self.field_extent(field, depth)?));
        }
        let mode = self.attributes & LAYOUT_MASK;
        let explicit = mode == EXPLICIT_LAYOUT;
        let has_references = !shape.references.is_empty() || fields.iter().any(|(_, e)| !e.references().is_empty());
        // As on dotnet, a type with references is reordered even if it asks for sequential layout.
        let in_order = explicit || (mode == SEQUENTIAL_LAYOUT && !has_references) || self.keeps_field_order();
        let stated = (in_order && mode != 0).then(|| image.class_layout_of(self.row)).flatten();
        let packing = stated.as_ref().map(|row| u32::from(row.packing)).filter(|&packing| packing != 0);
        if !in_order {
            fields.sort_by_key(
                |(_, e)| if e.is_struct() { (1, 0, false) } else { (0, 8 - e.size, e.references().is_empty()) },
            );
            fill_gap(&mut fields, shape.data_size);
        }

        let start = shape.data_size;
        let mut end = u64::from(start);
        let mut references = shape.references.to_vec();
        let repeats = self.check_fields(shape, &fields)?;
        for &(index, extent) in &fields {
            let field = &mut shape.fields[index];
            let alignment =
                if extent.references().is_empty() { extent.alignment.min(packing.unwrap_or(64)) } else { 8 };
            let offset = if explicit {
                let lacking = || self.load_error(&format!("field '{}' was not given an explicit offset", field.name()));
                let stated = image.field_offset_of(field.row).ok_or_else(lacking)?;
                u64::from(start) + u64::from(stated)
            } else {
                end.next_multiple_of(alignment.into())
            };
            end = end.max(offset + u64::from(extent.size) * u64::from(repeats));
            if end > MAX_SIZE {
                return Err(self.load_error("it is too large"));
            }
            field.hold_as(extent.repr);
            if let Repr::Struct(inner) = extent.repr {
                shape.struct_depth = shape.struct_depth.max(inner.shape().struct_depth + 1);
            }
            field.offset = offset as u32 + if shape.is_value_type { 0 } else { offsets::DATA };
            shape.alignment = shape.alignment.max(alignment);
            for base in (0..repeats).map(|repeat| offset as u32 + repeat * extent.size) {
                references.extend(extent.references().iter().map(|inner| base + inner));
            }
        }
        references.sort_unstable();
        references.dedup();
        if explicit {
            self.check_overlaps(shape, &fields)?;
        }

        let mut size = end as u32;
        if !shape.is_value_type && mode == SEQUENTIAL_LAYOUT && references.is_empty() && !self.keeps_field_order() {
            // It may be passed to C in place, so its end is padded as a struct's is.
            let inherited = shape.parent.map_or(1, |parent| parent.shape().alignment);
            shape.alignment = shape.alignment.max(inherited.min(packing.unwrap_or(64)));
            size = size.next_multiple_of(shape.alignment);
        }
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

    /// Refuses fields that cannot be laid out as the type asks, and gives how often they repeat.
    fn check_fields(self, shape: &Shape, fields: &[(usize, Extent)]) -> Result<u32> {
        let is_explicit = self.attributes & LAYOUT_MASK == EXPLICIT_LAYOUT;
        if is_explicit && !self.arguments().is_empty() && self.assembly.needs_validation {
            return Err(self.load_error("generic types cannot have explicit layout"));
        }
        if !shape.is_byref_like && self.assembly.needs_validation && fields.iter().any(|(_, it)| it.is_for_stack_only())
        {
            let message =
                "A ByRef or ByRef-like type cannot be used as the type for an instance field in a non-ByRef-like type.";
            return Err(self.fault(message, ""));
        }
        let may_repeat = shape.is_value_type && (fields.len() == 1 || self.assembly.needs_validation);
        let Some(repeats) = may_repeat.then(|| self.stated_repeats()).flatten() else { return Ok(1) };
        let demand = match () {
            () if fields.len() != 1 => "requires that the target type has a single instance field",
            () if repeats <= 0 => "requires that the length argument is greater than 0",
            () if is_explicit => "cannot be applied to a type with explicit layout",
            () => return Ok(repeats as u32),
        };
        Err(self.fault(&format!("InlineArrayAttribute {demand}. Type: $type. Assembly: $home."), ""))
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
        Ok(self.stated_repeats().map_or(1, |repeats| repeats as u32))
    }

    fn stated_repeats(self) -> Option<i32> {
        let value = self.assembly.image().find_attribute(self.token(), COMPILER_SERVICES, "InlineArrayAttribute")?;
        Some(if let &[1, 0, a, b, c, d, ..] = value { i32::from_le_bytes([a, b, c, d]) } else { 0 })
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
