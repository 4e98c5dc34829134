//! Where C has the fields of a struct, or of a class with a declared layout.

use super::form::{Form, MarshalAs, cannot_marshal};
use super::text::Encoding;
use crate::interop::plan::CType;
use ilrun_metadata::flags::types::{AUTO_LAYOUT, LAYOUT_MASK, STRING_FORMAT_MASK, UNICODE_CLASS};
use ilrun_vm::{Field, Repr, Result, Ty, offsets};
use std::sync::Arc;

/// A class that holds itself runs into this.
const MAX_DEPTH: u32 = 64;
const MAX_SIZE: u32 = 1 << 30;

#[derive(Clone)]
pub struct Member {
    pub field: Field,
    pub form: Form,
    /// From the start of the data, in a class too.
    pub managed_offset: u32,
    pub native_offset: u32,
}

pub struct Layout {
    pub ty: Ty,
    pub c_type: CType,
    /// Inherited ones first. An inline array has one for each element.
    pub members: Vec<Member>,
    /// Whether the managed data needs no conversion at all.
    pub is_managed_layout: bool,
}

impl Layout {
    pub fn exists_for(ty: Ty) -> bool {
        ty.is_named() && ty.attributes & LAYOUT_MASK != AUTO_LAYOUT
    }

    pub fn of(ty: Ty) -> Result<Arc<Layout>> {
        Layout::nested(ty, 0)
    }

    pub fn nested(ty: Ty, depth: u32) -> Result<Arc<Layout>> {
        super::cached(&super::cache(ty).layouts, ty, || Layout::new(ty, depth))
    }

    /// Whether C is expected to change an object of this type in place.
    pub fn is_blittable(&self) -> bool {
        self.members.iter().all(|member| matches!(member.form, Form::Bits(_)))
    }

    fn new(ty: Ty, depth: u32) -> Result<Layout> {
        if !Layout::exists_for(ty) || depth > MAX_DEPTH {
            return Err(cannot_marshal(ty, "it has no sequential or explicit layout"));
        }
        let image = ty.assembly.image();
        let declared = image.class_layout_of(ty.row);
        let packing =
            declared.as_ref().map(|row| row.packing.into()).filter(|&packing| packing != 0).unwrap_or(u32::MAX);
        let charset =
            if ty.attributes & STRING_FORMAT_MASK == UNICODE_CLASS { Encoding::Utf16 } else { Encoding::Utf8 };
        let parent = ty.parent().filter(|&parent| ty.is_reference() && parent.parent().is_some());
        let parent = parent
            .map(|parent| Layout::nested(parent, depth + 1))
            .transpose()?
            .filter(|found| !found.members.is_empty());

        let mut members = parent.as_ref().map(|parent| parent.members.clone()).unwrap_or_default();
        let (start, mut alignment) = parent.map_or((0, 1), |parent| (parent.c_type.size, parent.c_type.alignment));
        let mut end = start;
        for field in ty.fields().filter(|field| !field.is_static()) {
            let form = Form::of(field.ty()?, MarshalAs::of(ty.assembly, field.token()), charset, depth + 1)?;
            let c_type = form.c_type()?;
            alignment = alignment.max(c_type.alignment.min(packing));
            for index in 0..ty.inline_array_length()? {
                let native_offset = match image.field_offset_of(field.row) {
                    Some(offset) => start + offset,
                    None => end.next_multiple_of(c_type.alignment.min(packing)),
                };
                end = end.max(native_offset.saturating_add(c_type.size));
                if end > MAX_SIZE {
                    return Err(cannot_marshal(ty, "it is too large"));
                }
                let header = if ty.is_reference() { offsets::DATA } else { 0 };
                let managed_offset = field.offset - header + index * field.repr().map(Repr::size)?;
                members.push(Member { field, form: form.clone(), managed_offset, native_offset });
            }
        }

        let is_in_place =
            |member: &Member| matches!(member.form, Form::Bits(_)) && member.managed_offset == member.native_offset;
        let is_managed_layout = ty.is_value_type() && members.iter().all(is_in_place);
        let (size, alignment) = match declared.map_or(0, |row| row.size) {
            _ if is_managed_layout => (ty.size(), ty.alignment()),
            0 => (end.next_multiple_of(alignment).max(1), alignment),
            size => (end.max(start + size), alignment),
        };
        let parts: Vec<_> =
            members.iter().map(|member| Ok((member.native_offset, member.form.c_type()?))).collect::<Result<_>>()?;
        Ok(Layout { ty, c_type: CType::aggregate(size, alignment, parts.into_iter()), members, is_managed_layout })
    }
}
