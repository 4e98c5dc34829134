//! An opened assembly: its CLI header, its metadata streams and the heaps in them (ECMA-335 II.24.2, II.25.3.3).
//!
//! Metadata is a small relational database. Its rows have a fixed size, so whatever varies in length lies in a *heap*,
//! and a cell holds its place there.
//!
//! | stream | what it holds |
//! |---|---|
//! | `#~` | the tables |
//! | `#Strings` | names, in UTF-8, each ended by a NUL |
//! | `#Blob` | signatures, constants and the arguments of attributes, each after its length |
//! | `#US` | the string literals of `ldstr`, in UTF-16, each after its length |
//! | `#GUID` | the identifier of this build of the module |
//!
//! Method bodies, the initial data of fields and resources lie outside the streams, and are found by address. Opening
//! an image reads no heap, so each read checks its own bounds.

use std::fmt;

use crate::blob::{region, until_nul, utf8};
use crate::error::bad;
use crate::layout::Tables;
use crate::pe::{Directory, Pe};
use crate::{Blob, Draft, Result, Table, Token, flags};

/// A view of an assembly's file. Its sections, streams and tables are known to lie within the file.
#[derive(Clone)]
pub struct Image<'a> {
    pub(crate) pe: Pe<'a>,
    cli_flags: u32,
    entry_point: Token,
    resources: Directory,
    metadata: &'a [u8],
    streams: Streams<'a>,
    pub(crate) tables: Tables<'a>,
}

impl<'a> Image<'a> {
    /// Reads the headers of a PE32 or PE32+ file, for any machine.
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let pe = Pe::parse(bytes)?;
        let mut cli = Blob::new(pe.cli_header()?);
        cli.take(8)?; // size and version
        let metadata = pe.contents(Directory::read(&mut cli)?, "the metadata")?;
        let (cli_flags, entry_point, resources) = (cli.u32()?, Token(cli.u32()?), Directory::read(&mut cli)?);
        let streams = Streams::parse(metadata)?;
        let tables = Tables::parse(streams.tables)?;
        Ok(Self { pe, cli_flags, entry_point, resources, metadata, streams, tables })
    }

    /// Reads metadata that is still being written. It has no file, entry point or resources.
    pub fn of_draft(draft: &'a Draft) -> Self {
        Self {
            pe: Pe::default(),
            cli_flags: flags::cli::IL_ONLY,
            entry_point: Token::NIL,
            resources: Directory::default(),
            metadata: &[],
            streams: Streams { version: "v4.0.30319", ..Streams::default() },
            tables: Tables::of_draft(draft),
        }
    }

    #[inline]
    pub fn draft(&self) -> Option<&'a Draft> {
        self.tables.draft
    }

    /// What a draft has under a number, in place of a heap or a section.
    #[inline]
    fn drafted(&self, number: u32) -> Option<&'a [u8]> {
        self.draft()?.entry(number)
    }

    /// The whole file.
    pub fn bytes(&self) -> &'a [u8] {
        self.pe.bytes
    }

    /// The metadata root and its streams.
    pub fn metadata_bytes(&self) -> &'a [u8] {
        self.metadata
    }

    /// The strings, the string literals, the blobs and the GUIDs.
    pub(crate) fn heaps(&self) -> [&'a [u8]; 4] {
        [self.streams.strings, self.streams.user_strings, self.streams.blobs, self.streams.guids]
    }

    /// The COFF machine. ReadyToRun images mix their operating system into it.
    pub fn machine(&self) -> u16 {
        self.pe.machine
    }

    pub fn is_pe32_plus(&self) -> bool {
        self.pe.is_pe32_plus
    }

    /// See [`flags::cli`].
    pub fn cli_flags(&self) -> u32 {
        self.cli_flags
    }

    /// The managed entry point, which a library lacks.
    pub fn entry_point(&self) -> Option<Token> {
        let is_managed = self.cli_flags & flags::cli::NATIVE_ENTRY_POINT == 0;
        Some(self.entry_point).filter(|token| is_managed && !token.is_nil())
    }

    /// Whether the file holds its own portable PDB.
    pub fn has_embedded_symbols(&self) -> bool {
        const EMBEDDED_PORTABLE_PDB: u32 = 17;
        self.pe.debug_entries().any(|entry| entry[3] == EMBEDDED_PORTABLE_PDB)
    }

    /// The version in the metadata root, such as `v4.0.30319`.
    pub fn runtime_version(&self) -> &'a str {
        self.streams.version
    }

    /// The major and minor version of the table stream's format.
    pub fn tables_version(&self) -> (u8, u8) {
        self.tables.version
    }

    /// The bytes from an address to the end of its section.
    pub fn data_at(&self, rva: u32) -> Result<&'a [u8]> {
        self.drafted(rva).map_or_else(|| self.pe.data_at(rva), Ok)
    }

    /// The contents of the embedded resource at the offset that its manifest row gives.
    pub fn resource(&self, offset: u32) -> Result<&'a [u8]> {
        let resources = self.pe.contents(self.resources, "the resource directory")?;
        let length = Blob::new(region(resources, offset as usize, 4, "a resource")?).u32()?;
        region(resources, offset as usize + 4, length as usize, "a resource")
    }

    /// A string literal, as UTF-16LE bytes that may be unaligned.
    pub fn user_string(&self, offset: u32) -> Result<&'a [u8]> {
        let entry = self.drafted(offset).map_or_else(|| heap_entry(self.streams.user_strings, offset, "#US"), Ok)?;
        Ok(&entry[..entry.len() & !1])
    }

    #[inline]
    pub fn row_count(&self, table: Table) -> u32 {
        self.tables.row_count(table)
    }

    /// Whether the token names a row that exists.
    #[inline]
    pub fn contains(&self, token: Token) -> bool {
        token.table().is_some_and(|table| (1..=self.row_count(table)).contains(&token.row()))
    }

    #[inline]
    pub(crate) fn string(&self, offset: u32) -> Result<&'a str> {
        match self.string_bytes(offset) {
            Some(bytes) => utf8(bytes),
            None if offset == 0 => Ok(""),
            None => Err(bad!("offset {offset:#x} is no entry of the #Strings heap")),
        }
    }

    #[inline]
    pub(crate) fn string_bytes(&self, offset: u32) -> Option<&'a [u8]> {
        until_nul(self.strings_from(offset))
    }

    #[inline]
    fn strings_from(&self, offset: u32) -> &'a [u8] {
        self.streams.strings.get(offset as usize..).or_else(|| self.drafted(offset)).unwrap_or_default()
    }

    /// Compares without measuring the heap's string. Testing for the NUL first rejects most names in one load.
    #[inline]
    pub(crate) fn string_is(&self, offset: u32, expected: &str) -> bool {
        let rest = self.strings_from(offset);
        rest.get(expected.len()) == Some(&0) && rest.starts_with(expected.as_bytes()) && !expected.contains('\0')
    }

    #[inline]
    pub(crate) fn blob(&self, offset: u32) -> Result<&'a [u8]> {
        match self.drafted(offset) {
            Some(entry) => Ok(entry),
            None if offset == 0 => Ok(&[]),
            None => heap_entry(self.streams.blobs, offset, "#Blob"),
        }
    }

    /// GUIDs are numbered from 1, and 0 stands for the empty one.
    pub(crate) fn guid(&self, index: u32) -> Result<[u8; 16]> {
        let Some(position) = index.checked_sub(1) else { return Ok([0; 16]) };
        let guid =
            self.streams.guids.as_chunks().0.get(position as usize).or_else(|| self.drafted(index)?.first_chunk());
        guid.copied().ok_or_else(|| bad!("index {index} is no entry of the #GUID heap"))
    }
}

impl fmt::Debug for Image<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Image").field("module", &self.module(1).map(|module| module.name)).finish_non_exhaustive()
    }
}

#[inline]
pub(crate) fn heap_entry<'a>(heap: &'a [u8], offset: u32, name: &str) -> Result<&'a [u8]> {
    let mut entry = Blob::new(heap.get(offset as usize..).unwrap_or_default());
    entry.counted().map_err(|_| bad!("offset {offset:#x} is no entry of the {name} heap"))
}

/// What the metadata root lists. A stream that is absent is empty.
#[derive(Clone, Default)]
pub(crate) struct Streams<'a> {
    version: &'a str,
    pub tables: &'a [u8],
    pub strings: &'a [u8],
    user_strings: &'a [u8],
    pub blobs: &'a [u8],
    pub guids: &'a [u8],
    pub pdb: &'a [u8],
}

impl<'a> Streams<'a> {
    pub fn parse(metadata: &'a [u8]) -> Result<Self> {
        let mut root = Blob::new(metadata);
        if root.take(4)? != b"BSJB" {
            return Err(bad!("the metadata has no valid signature"));
        }
        root.take(8)?; // format version and a reserved word
        let version_length = root.u32()?;
        let version = root.take(version_length as usize)?;
        let mut streams = Self { version: utf8(until_nul(version).unwrap_or(version))?, ..Self::default() };
        root.take(2)?; // flags
        for _ in 0..root.u16()? {
            let contents = region(metadata, root.u32()? as usize, root.u32()? as usize, "a metadata stream")?;
            let name = until_nul(root.rest()).ok_or_else(|| bad!("truncated: a stream's name is cut short"))?;
            root.take((name.len() + 1).next_multiple_of(4))?;
            match name {
                b"#~" | b"#-" => streams.tables = contents,
                b"#Strings" => streams.strings = contents,
                b"#US" => streams.user_strings = contents,
                b"#Blob" => streams.blobs = contents,
                b"#GUID" => streams.guids = contents,
                b"#Pdb" => streams.pdb = contents,
                _ => {}
            }
        }
        if streams.tables.is_empty() {
            return Err(bad!("the metadata has no tables"));
        }
        Ok(streams)
    }
}
