//! The PE container (II.25) of an assembly that holds only IL: one section, for any machine, with no native stub.

use super::Append;
use crate::error::bad;
use crate::flags::cli::IL_ONLY;
use crate::pe::{CLI_DIRECTORY, DEBUG_DIRECTORY, DEBUG_ENTRY_SIZE};
use crate::{Result, Token};

const FILE_ALIGNMENT: u32 = 0x200;
const SECTION_ALIGNMENT: u32 = 0x2000;
/// The section follows the headers, both in the file and in memory.
const SECTION_OFFSET: u32 = FILE_ALIGNMENT;
const SECTION_RVA: u32 = SECTION_ALIGNMENT;
const CLI_HEADER_SIZE: u32 = 72;
const PE_HEADER_OFFSET: u32 = 0x80;

/// All that a file holds beside its metadata.
#[derive(Default, Hash)]
pub(super) struct Contents {
    section: Vec<u8>,
    resources: Vec<u8>,
    /// The debug directory.
    debug_entries: Vec<u8>,
    pub entry_point: Token,
}

impl Contents {
    /// Gives the address of the bytes.
    pub fn add_data(&mut self, bytes: &[u8], alignment: usize) -> u32 {
        self.section.align(alignment);
        self.section.extend(bytes);
        SECTION_RVA + (self.section.len() - bytes.len()) as u32
    }

    /// Gives the offset that the resource's row must hold.
    pub fn add_resource(&mut self, bytes: &[u8]) -> u32 {
        self.resources.align(8);
        let offset = self.resources.len() as u32;
        self.resources.words(&[bytes.len() as u32]);
        self.resources.extend(bytes);
        offset
    }

    /// Adds an entry to the debug directory, given its first four words.
    pub fn add_debug_entry(&mut self, header: [u32; 4], data: &[u8]) {
        let rva = self.add_data(data, 4);
        let place = [data.len() as u32, rva, rva - SECTION_RVA + SECTION_OFFSET];
        self.debug_entries.words(&header);
        self.debug_entries.words(&if data.is_empty() { [0; 3] } else { place });
        debug_assert!(self.debug_entries.len().is_multiple_of(DEBUG_ENTRY_SIZE));
    }

    /// Stores the bytes, and gives their address and size. Both are zero if there are none.
    fn directory(&mut self, bytes: &[u8]) -> [u32; 2] {
        if bytes.is_empty() { [0; 2] } else { [self.add_data(bytes, 8), bytes.len() as u32] }
    }

    pub fn file(mut self, metadata: &[u8]) -> Result<Vec<u8>> {
        if self.section.len() + self.resources.len() + metadata.len() > i32::MAX as usize {
            return Err(bad!("the assembly would be larger than 2 GiB"));
        }
        let (resources, debug_entries) = (std::mem::take(&mut self.resources), std::mem::take(&mut self.debug_entries));
        let mut cli = Vec::new();
        cli.words(&[CLI_HEADER_SIZE]);
        cli.halves(&[2, 5]);
        cli.words(&self.directory(metadata));
        cli.words(&[IL_ONLY, self.entry_point.0]);
        cli.words(&self.directory(&resources));
        cli.resize(CLI_HEADER_SIZE as usize, 0);

        let mut directories = [[0; 2]; 16];
        directories[DEBUG_DIRECTORY] = self.directory(&debug_entries);
        directories[CLI_DIRECTORY] = self.directory(&cli);
        let mut out = headers(self.section.len() as u32, &directories, self.entry_point.is_nil());
        out.extend(self.section);
        out.align(FILE_ALIGNMENT as usize);
        Ok(out)
    }
}

fn headers(section_size: u32, directories: &[[u32; 2]; 16], is_library: bool) -> Vec<u8> {
    const ANY_MACHINE: u16 = 0x014C;
    const OPTIONAL_HEADER_SIZE: u16 = 224;
    const EXECUTABLE_WITH_LARGE_ADDRESSES: u16 = 0x0022;
    const DLL: u16 = 0x2000;
    const PE32: u16 = 0x010B;
    const IMAGE_BASE: u32 = 0x40_0000;
    const CONSOLE: u16 = 3;
    const MOVABLE_WITH_NO_NATIVE_HANDLERS: u16 = 0x8540;
    const STACK_AND_HEAP_SIZES: [u32; 4] = [0x10_0000, 0x1000, 0x10_0000, 0x1000];
    const READABLE_CODE: u32 = 0x6000_0020;
    let stored_size = section_size.next_multiple_of(FILE_ALIGNMENT);
    let image_size = SECTION_RVA + section_size.next_multiple_of(SECTION_ALIGNMENT);

    let mut out = b"MZ".to_vec();
    out.resize(0x3C, 0);
    out.words(&[PE_HEADER_OFFSET]);
    out.resize(PE_HEADER_OFFSET as usize, 0);

    out.extend(b"PE\0\0");
    out.halves(&[ANY_MACHINE, 1]);
    out.words(&[0; 3]); // time stamp and symbol table
    out.halves(&[OPTIONAL_HEADER_SIZE, EXECUTABLE_WITH_LARGE_ADDRESSES | if is_library { DLL } else { 0 }]);

    out.halves(&[PE32, 48]); // with the linker's version
    out.words(&[stored_size, 0, 0, 0, SECTION_RVA, 0, IMAGE_BASE, SECTION_ALIGNMENT, FILE_ALIGNMENT]);
    out.halves(&[4, 0, 0, 0, 4, 0]); // versions of the system, the image and the subsystem
    out.words(&[0, image_size, SECTION_OFFSET, 0]);
    out.halves(&[CONSOLE, MOVABLE_WITH_NO_NATIVE_HANDLERS]);
    out.words(&STACK_AND_HEAP_SIZES);
    out.words(&[0, directories.len() as u32]);
    out.words(directories.as_flattened());

    out.extend(b".text\0\0\0");
    out.words(&[section_size, SECTION_RVA, stored_size, SECTION_OFFSET, 0, 0, 0, READABLE_CODE]);
    out.resize(SECTION_OFFSET as usize, 0);
    out
}
