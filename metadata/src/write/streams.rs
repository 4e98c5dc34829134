//! The tables and heaps of an assembly that is being written, and the metadata root that lists them (ECMA-335 II.24).
//!
//! A column's width depends on the final size of what it points into, so cells are kept as 32-bit numbers and narrowed
//! only at the end. Heaps only grow, and an entry that is added twice is stored once, so an offset never changes.
//!
//! Sorting a table renumbers its rows. So a table that other rows can point into is never sorted here: if its rows came
//! out of order, that is an error. A value that does not suit its column is reported at the end too, which spares each
//! call a result.

use std::collections::BTreeMap;

use super::Append;
use crate::error::bad;
use crate::layout::{Column, Kind, SORT_KEYS, WIDE_BLOBS, WIDE_GUIDS, WIDE_STRINGS, Widths, column};
use crate::token::Coded;
use crate::{BadImage, Blob, Image, Result, Table, Token, Value};

const USER_STRING: u32 = 0x7000_0000;

#[derive(Hash)]
pub(super) struct Streams {
    version: String,
    /// For each table, its cells row after row.
    tables: Vec<Vec<u32>>,
    strings: Heap,
    user_strings: Heap,
    blobs: Heap,
    pub guids: Vec<u8>,
    /// The first value that did not suit its column.
    misuse: Option<String>,
}

#[derive(Hash)]
struct Heap {
    bytes: Vec<u8>,
    added: BTreeMap<Vec<u8>, u32>,
}

impl Heap {
    /// Every heap starts with the empty entry.
    fn starting_with(bytes: &[u8]) -> Self {
        Self { bytes: if bytes.is_empty() { vec![0] } else { bytes.to_vec() }, added: BTreeMap::from([(vec![0], 0)]) }
    }

    fn add(&mut self, entry: Vec<u8>) -> u32 {
        *self.added.entry(entry).or_insert_with_key(|entry| {
            self.bytes.extend(entry);
            (self.bytes.len() - entry.len()) as u32
        })
    }

    fn add_counted(&mut self, bytes: &[u8]) -> u32 {
        let mut entry = Vec::new();
        entry.compressed(bytes.len() as u32);
        entry.extend(bytes);
        self.add(entry)
    }
}

impl Streams {
    pub fn new() -> Self {
        Self::with_heaps("v4.0.30319", [&[]; 4])
    }

    fn with_heaps(version: &str, [strings, user_strings, blobs, guids]: [&[u8]; 4]) -> Self {
        let [strings, user_strings, blobs] = [strings, user_strings, blobs].map(Heap::starting_with);
        let (version, tables) = (version.to_owned(), vec![Vec::new(); Table::ALL.len()]);
        Self { version, tables, strings, user_strings, blobs, guids: guids.to_vec(), misuse: None }
    }

    pub fn copy_of(image: &Image<'_>) -> Self {
        let mut copy = Self::with_heaps(image.runtime_version(), image.heaps());
        for (cells, table) in copy.tables.iter_mut().zip(Table::ALL) {
            for row in 1..=image.row_count(table) {
                let columns = (0..table.column_kinds().len()).map(|index| Column { table, index });
                cells.extend(columns.map(|column| image.tables.cell(column, row).unwrap_or(0)));
            }
        }
        copy
    }

    pub fn row_count(&self, table: Table) -> u32 {
        (self.tables[table as usize].len() / table.column_kinds().len()) as u32
    }

    /// Stores the values of a row in the heaps.
    pub fn cells(&mut self, table: Table, values: &[Value<'_>]) -> Vec<u32> {
        let values = values.iter().copied().chain(std::iter::repeat(Value::Number(0)));
        let mut cells = Vec::new();
        for ((&kind, name), value) in table.column_kinds().iter().zip(table.column_names()).zip(values) {
            let cell = self.store(kind, value);
            if cell.is_none() {
                self.misuse.get_or_insert_with(|| format!("{value:?} does not suit the column {table:?}.{name}"));
            }
            cells.push(cell.unwrap_or(0));
        }
        cells
    }

    fn store(&mut self, kind: Kind, value: Value<'_>) -> Option<u32> {
        match (kind, value) {
            (_, Value::Number(number)) => Some(number),
            (_, Value::Token(Token::NIL)) => Some(0),
            (Kind::Coded(coded), Value::Token(token)) => coded.encode(token),
            (Kind::Index(table), Value::Token(token)) => (token.table() == Some(table)).then(|| token.row()),
            (Kind::String, Value::Text(text)) => Some(self.strings.add([text.as_bytes(), &[0]].concat())),
            (Kind::Blob, Value::Bytes(bytes)) => Some(self.blobs.add_counted(bytes)),
            (Kind::Guid, Value::Bytes(guid)) if guid.len() == 16 => {
                self.guids.extend(guid);
                Some(self.guids.len() as u32 / 16)
            }
            _ => None,
        }
    }

    pub fn push(&mut self, table: Table, cells: &[u32]) -> Token {
        self.tables[table as usize].extend(cells);
        Token::new(table, self.row_count(table))
    }

    pub fn user_string(&mut self, text: &str) -> Token {
        let mut bytes: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let needs_care = |c: char| !matches!(c, '\0' | '\t'..='\r' | ' '..='~') || matches!(c, '\'' | '-');
        bytes.push(text.contains(needs_care).into());
        Token(USER_STRING | self.user_strings.add_counted(&bytes))
    }

    fn position(&self, column: Column, token: Token) -> Result<usize> {
        if token.table() != Some(column.table) || !(1..=self.row_count(column.table)).contains(&token.row()) {
            return Err(bad!("{token:?} is no row of the {:?} table", column.table));
        }
        Ok((token.row() as usize - 1) * column.table.column_kinds().len() + column.index)
    }

    pub fn cell(&mut self, column: Column, token: Token) -> Result<&mut u32> {
        let position = self.position(column, token)?;
        Ok(&mut self.tables[column.table as usize][position])
    }

    /// As [`Image::call_signature`].
    pub fn call_signature(&self, token: Token) -> Result<&[u8]> {
        let read =
            |column: Column| Ok::<_, BadImage>(self.tables[column.table as usize][self.position(column, token)?]);
        let offset = read(match token.table() {
            Some(Table::MethodSpec) => {
                return self.call_signature(Coded::MethodDefOrRef.decode(read(column!(MethodSpec.method))?)?);
            }
            Some(Table::MemberRef) => column!(MemberRef.signature),
            Some(Table::StandAloneSig) => column!(StandAloneSig.signature),
            _ => column!(MethodDef.signature),
        })?;
        Blob::new(self.blobs.bytes.get(offset as usize..).unwrap_or_default()).counted()
    }

    /// The metadata root, followed by the streams.
    pub fn finish(mut self) -> Result<Vec<u8>> {
        if let Some(misuse) = self.misuse.take() {
            return Err(BadImage::new(misuse));
        }
        if self.user_strings.bytes.len() > Token::MAX_ROW as usize {
            return Err(bad!("the string literals take more than 16 MiB"));
        }
        SORT_KEYS.into_iter().try_for_each(|key| self.sort(key))?;
        let streams = [
            ("#~", self.table_stream()),
            ("#Strings", self.strings.bytes),
            ("#US", self.user_strings.bytes),
            ("#GUID", self.guids),
            ("#Blob", self.blobs.bytes),
        ];
        let padded = |text: &str| (text.len() + 1).next_multiple_of(4);
        let terminated = |out: &mut Vec<u8>, text: &str| {
            out.extend(text.bytes().chain([0]));
            out.align(4);
        };
        let mut out = b"BSJB".to_vec();
        out.halves(&[1, 1]);
        out.words(&[0, padded(&self.version) as u32]);
        terminated(&mut out, &self.version);
        out.halves(&[0, streams.len() as u16]);
        let mut offset = out.len() + streams.iter().map(|(name, _)| 8 + padded(name)).sum::<usize>();
        for (name, bytes) in &streams {
            let size = bytes.len().next_multiple_of(4);
            out.words(&[offset as u32, size as u32]);
            terminated(&mut out, name);
            offset += size;
        }
        for (_, bytes) in &streams {
            out.extend(bytes);
            out.align(4);
        }
        Ok(out)
    }

    fn sort(&mut self, key: Column) -> Result<()> {
        let cells = &mut self.tables[key.table as usize];
        let mut rows: Vec<_> = cells.chunks(key.table.column_kinds().len()).collect();
        if rows.is_sorted_by_key(|row| row[key.index]) {
            return Ok(());
        }
        if Coded::HasCustomAttribute.tables().contains(&Some(key.table)) {
            return Err(bad!("the rows of the {:?} table were not added in the order of their owners", key.table));
        }
        rows.sort_by_key(|row| row[key.index]);
        *cells = rows.concat();
        Ok(())
    }

    fn table_stream(&self) -> Vec<u8> {
        let flag = |size: usize, flag| if size > 0xFFFF { flag } else { 0 };
        let heap_flags = flag(self.strings.bytes.len(), WIDE_STRINGS)
            | flag(self.guids.len() / 16, WIDE_GUIDS)
            | flag(self.blobs.bytes.len(), WIDE_BLOBS);
        let present = Table::ALL.into_iter().filter(|&table| self.row_count(table) != 0);
        let mut out = vec![0, 0, 0, 0, 2, 0, heap_flags, 1];
        out.extend(present.clone().map(Table::bit).sum::<u64>().to_le_bytes());
        out.extend(SORT_KEYS.iter().map(|key| key.table.bit()).sum::<u64>().to_le_bytes());
        present.clone().for_each(|table| out.words(&[self.row_count(table)]));

        let widths = Widths::new(heap_flags, |table| self.row_count(table));
        for table in present {
            for (cell, &kind) in self.tables[table as usize].iter().zip(table.column_kinds().iter().cycle()) {
                out.extend(&cell.to_le_bytes()[..widths.of(kind).into()]);
            }
        }
        out
    }
}
