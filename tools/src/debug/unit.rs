//! A DWARF compilation unit: a range of addresses, and the source line of each.

use super::types::{number, text};
use super::{Result, elf};
use gimli::constants::*;
use gimli::write::{Address, AttributeValue, DwarfUnit, EndianVec, LineProgram, LineString, Sections};
use gimli::{Encoding, Format, LineEncoding, LittleEndian};
use std::collections::BTreeMap;
use std::ops::Range;

const ENCODING: Encoding = Encoding { address_size: 8, format: Format::Dwarf32, version: 4 };

/// Where the code of a line starts.
pub struct Row<'a> {
    pub offset: u32,
    pub path: &'a str,
    pub line: u32,
}

/// The rows are in order of offset.
pub fn new(addresses: &Range<usize>, rows: &[Row]) -> DwarfUnit {
    let mut dwarf = DwarfUnit::new(ENCODING);
    dwarf.unit.line_program = line_program(addresses, rows);
    let root = dwarf.unit.get_mut(dwarf.unit.root());
    root.set(DW_AT_producer, text(concat!("ilrun ", env!("CARGO_PKG_VERSION"))));
    root.set(DW_AT_language, AttributeValue::Language(DW_LANG_C_plus_plus));
    root.set(DW_AT_name, text(rows.first().map_or("", |row| row.path)));
    extent(addresses).into_iter().for_each(|(name, value)| root.set(name, value));
    dwarf
}

pub fn extent(addresses: &Range<usize>) -> [(DwAt, AttributeValue); 2] {
    let start = AttributeValue::Address(Address::Constant(addresses.start as u64));
    [(DW_AT_low_pc, start), (DW_AT_high_pc, number(addresses.len() as u64))]
}

pub fn sections(mut dwarf: DwarfUnit) -> Result<Vec<elf::Section>> {
    let (mut sections, mut written) = (Sections::new(EndianVec::new(LittleEndian)), Vec::new());
    dwarf.write(&mut sections)?;
    sections.for_each_mut(|id, data| {
        written.extend(Some((id.name(), data.take())).filter(|(_, data)| !data.is_empty()));
        Result::Ok(())
    })?;
    Ok(written)
}

fn line_program(addresses: &Range<usize>, rows: &[Row]) -> LineProgram {
    // gimli refuses an empty name, and one with a NUL.
    let string =
        |path: &str| LineString::String(if path.is_empty() { "?".into() } else { path.replace('\0', "?").into() });
    let mut program = LineProgram::new(ENCODING, LineEncoding::default(), string("."), None, string(""), None);
    let (directory, mut files) = (program.default_directory(), BTreeMap::new());
    program.begin_sequence(Some(Address::Constant(addresses.start as u64)));
    for &Row { offset, path, line } in rows {
        let file = *files.entry(path).or_insert_with(|| program.add_file(string(path), directory, None));
        let row = program.row();
        (row.address_offset, row.file, row.line) = (offset.into(), file, line.into());
        program.generate_row();
    }
    program.end_sequence(addresses.len() as u64);
    program
}
