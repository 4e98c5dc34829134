//! Starts an assembly as a copy of another.
//!
//! Tables and heaps are copied whole, so every token and heap offset stays valid, in IL and in the PDB too. Only what
//! is found by address moves: method bodies, the data of fields, resources and debug entries.

use super::Writer;
use super::streams::Streams;
use crate::blob::region;
use crate::error::bad;
use crate::layout::column;
use crate::{Blob, Element, Image, Result, Table, Token};

/// The kind of debug entry that describes ReadyToRun code.
const PERF_MAP: u32 = 21;

impl Writer {
    /// Copies the metadata with every token unchanged, the data of fields, the resources and what leads to the symbols.
    ///
    /// Each method that had a body must be given one. Native code, Win32 resources and signatures are left behind.
    pub fn without_bodies(image: &Image<'_>) -> Result<Self> {
        let mut writer = Self::holding(Streams::copy_of(image));
        writer.contents.entry_point = image.entry_point().unwrap_or_default();
        let tokens = |table| (1..=image.row_count(table)).map(move |row| Token::new(table, row));
        for method in tokens(Table::MethodDef) {
            *writer.streams.cell(column!(MethodDef.rva), method)? = 0;
        }
        for token in tokens(Table::FieldRva) {
            let row = image.field_rva(token.row())?;
            let data = region(image.data_at(row.rva)?, 0, data_size(image, row.field)?, "a field's data")?;
            *writer.streams.cell(column!(FieldRva.rva), token)? = writer.contents.add_data(data, 8);
        }
        for token in tokens(Table::ManifestResource) {
            let row = image.manifest_resource(token.row())?;
            if row.implementation.is_nil() {
                let offset = writer.contents.add_resource(image.resource(row.offset)?);
                *writer.streams.cell(column!(ManifestResource.offset), token)? = offset;
            }
        }
        for [flags, stamp, version, kind, size, _, offset] in image.pe.debug_entries().filter(|e| e[3] != PERF_MAP) {
            let data = region(image.bytes(), offset as usize, size as usize, "a debug entry")?;
            writer.contents.add_debug_entry([flags, stamp, version, kind], data);
        }
        Ok(writer)
    }
}

/// The size of a field whose value is in the file.
fn data_size(image: &Image<'_>, field: u32) -> Result<usize> {
    use Element::*;
    let field = image.field(field)?;
    let mut signature = Blob::new(field.signature);
    signature.byte()?;
    let size = match signature.element()? {
        Boolean | I1 | U1 => Some(1),
        Char | I2 | U2 => Some(2),
        I4 | U4 | R4 => Some(4),
        I8 | U8 | R8 | I | U | Ptr | FnPtr => Some(8),
        ValueType => {
            let ty = Some(signature.type_token()?).filter(|ty| ty.table() == Some(Table::TypeDef));
            ty.and_then(|ty| image.class_layout_of(ty.row())).map(|layout| layout.size as usize)
        }
        _ => None,
    };
    size.filter(|&size| size != 0).ok_or_else(|| bad!("the data of the field {} has no stated size", field.name))
}
