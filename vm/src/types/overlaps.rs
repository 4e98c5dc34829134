//! In an explicit layout a reference must be aligned, and may overlap only other references (ECMA-335 II.10.7).
//!
//! Otherwise a program could write a number through one field, and the collector would follow it through the other. So it
//! is with byrefs, which may not overlap references either. The rule holds word by word, inside nested structs too.

use super::layout::Extent;
use super::{Shape, Ty};
use crate::{Repr, Result, Scalar, offsets};
use std::collections::BTreeMap;

/// Adds the offset and kind of each word in a value that the collector follows.
fn find_pointers(repr: Repr, base: u32, found: &mut BTreeMap<u32, Scalar>) {
    match repr {
        Repr::Scalar(kind @ (Scalar::Ref | Scalar::ByRef)) => _ = found.insert(base, kind),
        Repr::Scalar(_) => {}
        Repr::Struct(ty) => {
            found.extend(ty.reference_offsets().iter().map(|offset| (base + offset, Scalar::Ref)));
            for field in ty.fields().take_while(|_| ty.is_byref_like()).filter(|field| !field.is_static()) {
                find_pointers(field.held_as(), base + field.offset, found);
            }
        }
    }
}

impl Ty {
    /// The fields are given by their index, in the order of their declaration. Of two that clash, the later is blamed.
    pub(super) fn check_overlaps(self, shape: &Shape, fields: &[(usize, Extent)]) -> Result<()> {
        let header = if shape.is_value_type { 0 } else { offsets::DATA };
        let start_of = |index: usize| shape.fields[index].offset - header;
        let pointers_of = |&(index, extent): &(usize, Extent)| {
            let mut found = BTreeMap::new();
            find_pointers(extent.repr, start_of(index), &mut found);
            found
        };
        let mut first_holders = BTreeMap::new();
        for field in fields.iter().rev() {
            first_holders.extend(pointers_of(field).into_iter().map(|(offset, kind)| (offset, (kind, field.0))));
        }
        for field @ &(index, extent) in fields {
            let (start, own) = (start_of(index), pointers_of(field));
            let mut overlapped = first_holders.range(start.saturating_sub(7)..start + extent.size);
            let clash = overlapped.find(|(offset, (kind, _))| *offset % 8 != 0 || own.get(offset) != Some(kind));
            if let Some((_, &(_, other))) = clash {
                return Err(self.load_error(&format!(
                    "it contains an object field at offset {} that is incorrectly aligned \
                     or overlapped by a non-object field",
                    start_of(index.max(other))
                )));
            }
        }
        Ok(())
    }
}
