//! Where C has the fields of a struct, or of a class with a declared layout.
//!
//! This *native layout* is apart from the managed one, since a field may have another size in C: a `bool` takes four
//! bytes, and a string may lie inline. Where every field has the same bits at the same offset in both, the value needs
//! no conversion.

use super::declaration::MarshalAs;
use super::form::Form;
use super::table::{Site, refuse, restate};
use super::text::Encoding;
use crate::interop::plan::CType;
use ilrun_metadata::flags::types::{AUTO_LAYOUT, EXPLICIT_LAYOUT, LAYOUT_MASK, STRING_FORMAT_MASK, UNICODE_CLASS};
use ilrun_vm::{Error, Field, Repr, Result, Ty, offsets};
use std::sync::Arc;

/// A class that holds itself runs into this.
const MAX_DEPTH: u32 = 64;
const MAX_SIZE: u32 = 1 << 30;

#[derive(Clone)]
pub struct Member {
    pub field: Field,
    pub form: Form,
    /// From the start of the data, in a class too.
    pub managed_offset: usize,
    pub native_offset: usize,
}

pub struct Layout {
    pub ty: Ty,
    pub c_type: CType,
    /// Inherited ones first. An inline array has one for each element.
    pub members: Vec<Member>,
    /// Whether the managed data needs no conversion at all.
    pub is_managed_layout: bool,
    /// Whether it also holds no `decimal`, which dotnet does not count as blittable in a field.
    pub is_blittable: bool,
}

impl Layout {
    pub fn exists_for(ty: Ty) -> bool {
        ty.is_named() && ty.attributes & LAYOUT_MASK != AUTO_LAYOUT
    }

    /// For a type that is about to cross.
    pub fn of(ty: Ty) -> Result<Arc<Layout>> {
        Layout::nested(ty, 0).map_err(|error| restate(error, Some("System.TypeLoadException"), str::to_owned))
    }

    /// For a type that a program has asked about.
    pub fn sized(ty: Ty) -> Result<Arc<Layout>> {
        let message = |_: &str| {
            format!(
                "Type '{ty}' cannot be marshaled as an unmanaged structure; no meaningful size or offset can be computed."
            )
        };
        Layout::nested(ty, 0).map_err(|error| restate(error, Some("System.ArgumentException"), message))
    }

    pub fn nested(ty: Ty, depth: u32) -> Result<Arc<Layout>> {
        super::cached(&super::cache(&ty).layouts, ty, || Layout::new(ty, depth).map(Arc::new))
    }

    fn new(ty: Ty, depth: u32) -> Result<Layout> {
        if !Layout::exists_for(ty) {
            return refuse(format!("'{ty}' has no sequential or explicit layout."));
        }
        if depth > MAX_DEPTH {
            return Err(Error::type_load(format!("Cannot marshal '{ty}', whose native layout holds itself.")));
        }
        let image = ty.assembly.image();
        let declared = image.class_layout_of(ty.row);
        let packing =
            declared.as_ref().map(|row| row.packing.into()).filter(|&packing| packing != 0).unwrap_or(u32::MAX);
        let charset =
            if ty.attributes & STRING_FORMAT_MASK == UNICODE_CLASS { Encoding::Utf16 } else { Encoding::Utf8 };
        // An empty base takes no room.
        let parent = ty.parent().filter(|&parent| ty.is_reference() && parent.data_size() > 0);
        let parent = parent.map(|parent| Layout::nested(parent, depth + 1)).transpose()?;

        let mut members = parent.as_ref().map(|parent| parent.members.clone()).unwrap_or_default();
        let (start, mut alignment) =
            parent.map_or((0, 1), |parent| (parent.c_type.size, parent.c_type.alignment.min(packing)));
        let mut end = start;
        for field in ty.fields().filter(|field| !field.is_static()) {
            let blame = |reason: &str| format!("Cannot marshal field '{}' of type '{ty}': {reason}", field.name());
            let form = Site { charset, depth: depth + 1 }.form(field.ty()?, MarshalAs::of(ty.assembly, field.token()));
            let form = form.map_err(|error| restate(error, None, blame))?;
            let c_type = form.c_type()?;
            alignment = alignment.max(c_type.alignment.min(packing));
            for index in 0..ty.inline_array_length()? {
                let offset = match image.field_offset_of(field.row) {
                    Some(offset) => start.saturating_add(offset),
                    None => end.next_multiple_of(c_type.alignment.min(packing)),
                };
                end = end.max(offset.saturating_add(c_type.size));
                if end > MAX_SIZE {
                    return refuse(format!("'{ty}' is too large."));
                }
                let header = if ty.is_reference() { offsets::DATA } else { 0 };
                let managed_offset = (field.offset - header + index * field.repr().map(Repr::size)?) as usize;
                members.push(Member { field, form: form.clone(), managed_offset, native_offset: offset as usize });
            }
        }

        let is_in_place =
            |member: &Member| matches!(member.form, Form::Bits(_)) && member.managed_offset == member.native_offset;
        let is_same = members.iter().all(is_in_place);
        let (size, alignment) = match declared.map_or(0, |row| row.size) {
            _ if is_same && ty.is_value_type() => (ty.size(), ty.alignment()),
            0 if is_same && ty.attributes & LAYOUT_MASK == EXPLICIT_LAYOUT => (end.max(1), alignment),
            0 => (end.next_multiple_of(alignment).max(1), alignment),
            size => (end.max(start + size), alignment),
        };
        let is_managed_layout = is_same && size <= ty.data_size();
        let is_blittable = is_managed_layout && members.iter().all(|member| is_blittable_field(&member.form));
        let part = |member: &Member| Ok((member.native_offset as u32, member.form.c_type()?));
        let c_type =
            CType::aggregate(size, alignment, members.iter().map(part).collect::<Result<Vec<_>>>()?.into_iter());
        Ok(Layout { ty, c_type, members, is_managed_layout, is_blittable })
    }
}

fn is_blittable_field(form: &Form) -> bool {
    match form {
        Form::Bits(ty) if matches!(ty.repr(), Repr::Struct(_)) => {
            !ty.is_core("System", "Decimal") && Layout::of(*ty).is_ok_and(|layout| layout.is_blittable)
        }
        _ => true,
    }
}
