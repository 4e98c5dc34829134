//! Portable PDBs: the source lines of IL offsets, and the names of locals.
//!
//! A portable PDB is metadata with no PE file around it, and with tables of its own, numbered from 0x30. One of them
//! has a row for each MethodDef row of the assembly, which holds its *sequence points*: the IL offset and the place in
//! the source of each statement, each as a difference from the one before. Rows mean nothing for another build, so the
//! assembly and its PDB carry the same identifier, which the caller must compare.

use std::ops::Range;

use crate::blob::{until_nul, utf8};
use crate::error::bad;
use crate::image::{Streams, heap_entry};
use crate::pe::Directory;
use crate::{Blob, Image, Result, Table};

const DOCUMENT: usize = 0x30;
const METHOD: usize = 0x31;
const SCOPE: usize = 0x32;
const VARIABLE: usize = 0x33;
const CONSTANT: usize = 0x34;
const IMPORT: usize = 0x35;
const STATE_MACHINE: usize = 0x36;
const CUSTOM: usize = 0x37;
/// The tables whose rows may have custom information.
const PARENTS: [usize; 27] = [
    0x06, 0x04, 0x01, 0x02, 0x08, 0x09, 0x0A, 0x00, 0x0E, 0x17, 0x14, 0x11, 0x1A, 0x1B, 0x20, 0x23, 0x26, 0x27, 0x28,
    0x2A, 0x2C, 0x2B, DOCUMENT, SCOPE, VARIABLE, CONSTANT, IMPORT,
];
const PARENT_TAG_BITS: u32 = 5;
/// The kind of custom information that has the scopes of a state machine's locals.
const HOISTED_SCOPES: [u8; 16] = *b"\x1E\xA6\xA9\x6D\xC7\xF8\x74\x48\xBE\x62\x68\xBC\x56\x30\xDF\x71";

/// A view of a PDB file.
pub struct Symbols<'a> {
    id: [u8; 16],
    streams: Streams<'a>,
    documents: Rows<'a, 4>,
    methods: Rows<'a, 2>,
    scopes: Rows<'a, 6>,
    variables: Rows<'a, 3>,
    custom: Rows<'a, 3>,
}

/// Where the IL of a statement starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SequencePoint {
    pub il_offset: u32,
    pub document: u32,
    /// Code that the compiler added has none.
    pub line: Option<u32>,
    pub column: u32,
    /// Just after its end.
    pub end_line: u32,
    pub end_column: u32,
}

/// A block of the source, with the index and name of each local that it declares.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LocalScope<'a> {
    pub il_range: Range<u32>,
    pub locals: Vec<(u16, &'a str)>,
}

struct Rows<'a, const COLUMNS: usize> {
    data: &'a [u8],
    widths: [usize; COLUMNS],
}

impl<'a, const COLUMNS: usize> Rows<'a, COLUMNS> {
    fn take(stream: &mut Blob<'a>, count: u32, widths: [usize; COLUMNS]) -> Result<Self> {
        Ok(Rows { data: stream.take(count as usize * widths.iter().sum::<usize>())?, widths })
    }

    fn get(&self, row: u32) -> Option<[u32; COLUMNS]> {
        let mut cells = self.data.chunks(self.widths.iter().sum()).nth(row.checked_sub(1)? as usize)?.iter();
        Some(self.widths.map(|width| (0..width).zip(&mut cells).map(|(at, &byte)| u32::from(byte) << (8 * at)).sum()))
    }
}

impl<'a> Image<'a> {
    /// What tells the PDB of this build from those of others.
    pub fn symbols_id(&self) -> Option<[u8; 16]> {
        self.code_view()?.first_chunk().copied()
    }

    /// The file name that the compiler gave the PDB, which stays when the assembly is renamed.
    pub fn symbols_name(&self) -> Option<&'a str> {
        const ID_AND_AGE: usize = 20;
        let path = std::ffi::CStr::from_bytes_until_nul(self.code_view()?.get(ID_AND_AGE..)?).ok()?.to_bytes();
        str::from_utf8(path.rsplit(|byte| b"/\\".contains(byte)).next()?).ok()
    }

    fn code_view(&self) -> Option<&'a [u8]> {
        const CODE_VIEW: u32 = 2;
        self.debug_data(CODE_VIEW)?.strip_prefix(b"RSDS")
    }

    /// The PDB within the file, still deflated.
    pub fn embedded_symbols(&self) -> Option<&'a [u8]> {
        const EMBEDDED_PORTABLE_PDB: u32 = 17;
        self.debug_data(EMBEDDED_PORTABLE_PDB)?.strip_prefix(b"MPDB")?.get(4..)
    }

    fn debug_data(&self, kind: u32) -> Option<&'a [u8]> {
        let [_, _, _, _, size, rva, _] = self.pe.debug_entries().find(|entry| entry[3] == kind)?;
        self.pe.contents(Directory { rva, size }, "a debug entry").ok()
    }
}

impl<'a> Symbols<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let streams = Streams::parse(bytes)?;
        let mut header = Blob::new(streams.pdb);
        let id = header.array()?;
        header.take(8)?; // time stamp and entry point
        let referenced = header.u64()?;
        let outside = row_counts(referenced, &mut header)?;
        let method_defs = outside[Table::MethodDef as usize];

        let mut stream = Blob::new(streams.tables);
        let [_, _, _, _, _, _, heap_flags, _] = stream.array()?;
        let (present, _sorted) = (stream.u64()?, stream.u64()?);
        if present.trailing_zeros() < DOCUMENT as u32 {
            return Err(bad!("not a portable PDB"));
        }
        let rows = row_counts(present, &mut stream)?;
        let [string, guid, blob] = [1, 2, 4].map(|wide| if heap_flags & wide != 0 { 4 } else { 2 });
        let index = |count: u32| if count >= 1 << 16 { 4 } else { 2 };
        let scope = [index(method_defs), index(rows[IMPORT]), index(rows[VARIABLE]), index(rows[CONSTANT]), 4, 4];
        let parents = PARENTS.iter().map(|&table| rows[table].max(outside[table])).max().unwrap_or(0);
        let parent = index(parents.saturating_mul(1 << PARENT_TAG_BITS));
        Ok(Symbols {
            documents: Rows::take(&mut stream, rows[DOCUMENT], [blob, guid, blob, guid])?,
            methods: Rows::take(&mut stream, rows[METHOD], [index(rows[DOCUMENT]), blob])?,
            scopes: Rows::take(&mut stream, rows[SCOPE], scope)?,
            variables: Rows::take(&mut stream, rows[VARIABLE], [2, 2, string])?,
            custom: {
                Rows::take(&mut stream, rows[CONSTANT], [string, blob])?;
                Rows::take(&mut stream, rows[IMPORT], [index(rows[IMPORT]), blob])?;
                Rows::take(&mut stream, rows[STATE_MACHINE], [index(method_defs); 2])?;
                Rows::take(&mut stream, rows[CUSTOM], [parent, guid, blob])?
            },
            id,
            streams,
        })
    }

    /// Equal to [`Image::symbols_id`] of the assembly that was built with it.
    pub fn id(&self) -> [u8; 16] {
        self.id
    }

    fn blob(&self, offset: u32) -> Result<&'a [u8]> {
        heap_entry(self.streams.blobs, offset, "#Blob")
    }

    /// The path of a source file, as the compiler saw it.
    pub fn document(&self, row: u32) -> Result<String> {
        let [name, ..] = self.documents.get(row).ok_or_else(|| bad!("there is no document {row}"))?;
        let mut name = Blob::new(self.blob(name)?);
        let (separator, mut parts) = (name.take(1)?, Vec::new());
        while !name.is_empty() {
            parts.push(utf8(self.blob(name.compressed()?)?)?);
        }
        Ok(parts.join(utf8(separator)?.trim_matches('\0')))
    }

    /// Those of a MethodDef row, in order of offset.
    pub fn sequence_points(&self, method: u32) -> Result<Vec<SequencePoint>> {
        let Some([mut document, points @ 1..=u32::MAX]) = self.methods.get(method) else { return Ok(Vec::new()) };
        let mut blob = Blob::new(self.blob(points)?);
        blob.compressed()?; // the signature of the locals
        if document == 0 {
            document = blob.compressed()?;
        }
        let (mut points, mut il_offset, mut last) = (Vec::new(), 0u32, None::<(u32, u32)>);
        while !blob.is_empty() {
            let step = blob.compressed()?;
            if step == 0 && !points.is_empty() {
                document = blob.compressed()?;
                continue;
            }
            il_offset = il_offset.saturating_add(step);
            let lines = blob.compressed()?;
            let columns = if lines == 0 { blob.compressed()? as i32 } else { blob.compressed_signed()? };
            let is_hidden = (lines, columns) == (0, 0);
            if !is_hidden {
                last = Some(match last {
                    Some((line, column)) => (
                        line.saturating_add_signed(blob.compressed_signed()?),
                        column.saturating_add_signed(blob.compressed_signed()?),
                    ),
                    None => (blob.compressed()?, blob.compressed()?),
                });
            }
            let (line, column) = last.filter(|_| !is_hidden).unwrap_or_default();
            let (end_line, end_column) = (line.saturating_add(lines), column.saturating_add_signed(columns));
            points.push(SequencePoint {
                il_offset,
                document,
                line: (!is_hidden).then_some(line),
                column,
                end_line,
                end_column,
            });
        }
        Ok(points)
    }

    /// Of the body of an async method or an iterator: where each local is in scope that has become a field. The field
    /// `<name>5__N` has the Nth, counting from 1.
    pub fn hoisted_scopes(&self, method: u32) -> Result<Vec<Range<u32>>> {
        let is_kind =
            |guid: u32| self.streams.guids.as_chunks().0.get(guid.wrapping_sub(1) as usize) == Some(&HOISTED_SCOPES);
        let mut rows = (1..).map_while(|row| self.custom.get(row));
        let found = rows.find(|&[parent, kind, _]| parent == method << PARENT_TAG_BITS && is_kind(kind));
        let (mut blob, mut scopes) = (Blob::new(self.blob(found.map_or(0, |[.., value]| value))?), Vec::new());
        while !blob.is_empty() {
            let (start, length) = (blob.u32()?, blob.u32()?);
            scopes.push(start..start.saturating_add(length));
        }
        Ok(scopes)
    }

    /// Those of a MethodDef row. Each comes before the ones inside it.
    pub fn local_scopes(&self, method: u32) -> Result<Vec<LocalScope<'a>>> {
        let rows = (1..).map_while(|row| Some((row, self.scopes.get(row)?))).filter(|(_, cells)| cells[0] == method);
        let scope = |(row, [_, _, first, _, start, length]): (u32, [u32; 6])| {
            let end = self.scopes.get(row + 1).map_or(u32::MAX, |next| next[2]);
            let locals = (first..end).map_while(|row| self.variables.get(row)).map(|[_, index, name]| {
                let name = self.streams.strings.get(name as usize..).and_then(until_nul);
                Ok((index as u16, utf8(name.ok_or_else(|| bad!("a local has no name"))?)?))
            });
            Ok(LocalScope { il_range: start..start.saturating_add(length), locals: locals.collect::<Result<_>>()? })
        };
        rows.map(scope).collect()
    }
}

/// Reads a count for each table whose bit is set.
fn row_counts(present: u64, stream: &mut Blob) -> Result<[u32; 64]> {
    let mut counts = [0; 64];
    for (_, count) in counts.iter_mut().enumerate().filter(|(table, _)| present >> table & 1 != 0) {
        *count = stream.u32()?;
    }
    Ok(counts)
}
