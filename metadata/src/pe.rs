//! The PE container (ECMA-335 II.25): finds the CLI header, and maps addresses to the bytes of the file.
//!
//! An assembly is a Windows executable on every system. Its parts refer to each other by *relative virtual address*
//! (RVA): where they would be if each section were loaded at the address that its header gives. Nothing is loaded that
//! way here. [`Pe::data_at`] finds the section of an address, and gives the bytes where they lie in the file.
//!
//! Of the data directories only two matter: the CLI header, which leads to all the metadata, and the debug directory.

use crate::blob::region;
use crate::error::bad;
use crate::{Blob, Result};

const SECTION_HEADER_SIZE: usize = 40;
pub(crate) const DEBUG_DIRECTORY: usize = 6;
pub(crate) const CLI_DIRECTORY: usize = 14;
pub(crate) const DEBUG_ENTRY_SIZE: usize = 28;

/// A PE file whose sections all lie within it.
#[derive(Clone, Default)]
pub(crate) struct Pe<'a> {
    pub bytes: &'a [u8],
    pub machine: u16,
    pub is_pe32_plus: bool,
    directories: &'a [[u8; 8]],
    sections: &'a [[u8; SECTION_HEADER_SIZE]],
}

/// Where something is in the loaded image.
#[derive(Clone, Copy, Default)]
pub(crate) struct Directory {
    pub rva: u32,
    pub size: u32,
}

impl Directory {
    pub fn read(blob: &mut Blob<'_>) -> Result<Self> {
        Ok(Self { rva: blob.u32()?, size: blob.u32()? })
    }
}

struct Section {
    virtual_size: u32,
    rva: u32,
    file_size: u32,
    file_offset: u32,
}

impl Section {
    fn read(header: &[u8; SECTION_HEADER_SIZE]) -> Self {
        let word = |index: usize| u32::from_le_bytes(header.as_chunks().0[index]);
        Self { virtual_size: word(2), rva: word(3), file_size: word(4), file_offset: word(5) }
    }

    /// The size without the file's padding. Some linkers leave the virtual size at zero.
    fn size(&self) -> u32 {
        if self.virtual_size == 0 { self.file_size } else { self.virtual_size.min(self.file_size) }
    }
}

impl<'a> Pe<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        if !bytes.starts_with(b"MZ") {
            return Err(bad!("not a PE file"));
        }
        let coff_offset = Blob::new(region(bytes, 0x3C, 4, "the DOS header")?).u32()? as usize;
        let mut coff = Blob::new(region(bytes, coff_offset, 24, "the PE header")?);
        if coff.take(4)? != b"PE\0\0" {
            return Err(bad!("not a PE file"));
        }
        let (machine, section_count) = (coff.u16()?, usize::from(coff.u16()?));
        coff.take(12)?; // time stamp and symbol table
        let optional = region(bytes, coff_offset + 24, coff.u16()?.into(), "the optional header")?;
        let is_pe32_plus = match Blob::new(optional).u16()? {
            0x10B => false,
            0x20B => true,
            magic => return Err(bad!("unknown kind of PE file {magic:#x}")),
        };
        let mut directories = Blob::new(optional.get(if is_pe32_plus { 108 } else { 92 }..).unwrap_or_default());
        let directory_count = directories.u32()? as usize;
        let directories = directories.rest().as_chunks().0;
        let directories = directories.get(..directory_count).unwrap_or(directories);

        let sections_offset = coff_offset + 24 + optional.len();
        let sections = region(bytes, sections_offset, section_count * SECTION_HEADER_SIZE, "the section table")?;
        let sections = sections.as_chunks().0;
        for section in sections.iter().map(Section::read).filter(|section| section.file_size != 0) {
            region(bytes, section.file_offset as usize, section.file_size as usize, "a section")?;
        }
        Ok(Self { bytes, machine, is_pe32_plus, directories, sections })
    }

    pub fn cli_header(&self) -> Result<&'a [u8]> {
        match self.directories.get(CLI_DIRECTORY).map(|entry| Directory::read(&mut Blob::new(entry))).transpose()? {
            Some(directory) if directory.rva != 0 => self.contents(directory, "the CLI header"),
            _ => Err(bad!("a native executable with no .NET metadata")),
        }
    }

    /// The words of each entry in the debug directory, of which the fourth is its kind. A damaged one has none.
    pub fn debug_entries(&self) -> impl Iterator<Item = [u32; 7]> {
        let directory =
            self.directories.get(DEBUG_DIRECTORY).and_then(|entry| Directory::read(&mut Blob::new(entry)).ok());
        let entries = directory.and_then(|directory| self.contents(directory, "the debug directory").ok());
        let entries = entries.unwrap_or_default().as_chunks::<DEBUG_ENTRY_SIZE>().0;
        entries.iter().map(|entry| std::array::from_fn(|index| u32::from_le_bytes(entry.as_chunks().0[index])))
    }

    pub fn contents(&self, directory: Directory, what: &str) -> Result<&'a [u8]> {
        region(self.data_at(directory.rva)?, 0, directory.size as usize, what)
    }

    pub fn data_at(&self, rva: u32) -> Result<&'a [u8]> {
        let found = self.sections.iter().map(Section::read).find_map(|section| {
            let offset = rva.checked_sub(section.rva).filter(|&offset| offset < section.size())?;
            self.bytes.get(section.file_offset as usize..)?.get(offset as usize..section.size() as usize)
        });
        found.ok_or_else(|| bad!("address {rva:#x} is in no section"))
    }
}
