//! The least ELF file that tells gdb of functions whose code is elsewhere in memory.
//!
//! Its `.text` has no contents, only the address at which the code already lies. `object`'s high-level writer cannot
//! give a section an address, so this uses the low-level one.

use object::write::elf::{FileHeader, SectionHeader, Sym, Writer};
use object::{Endianness, elf};
use std::ops::Range;

#[cfg(target_arch = "x86_64")]
const MACHINE: elf::Machine = elf::EM_X86_64;
#[cfg(target_arch = "aarch64")]
const MACHINE: elf::Machine = elf::EM_AARCH64;

/// The index of `.text`, whose header follows the null one.
const TEXT: u32 = 1;

/// A debugging section's name and contents.
pub type Section = (&'static str, Vec<u8>);

/// There is at least one function, and they are in order of address.
pub fn file(functions: &[(String, Range<usize>)], debug_sections: &[Section]) -> Vec<u8> {
    write(functions, debug_sections).expect("the file has a few sections, and its names have no zero byte")
}

fn write(functions: &[(String, Range<usize>)], debug_sections: &[Section]) -> object::write::Result<Vec<u8>> {
    let code = functions[0].1.start..functions[functions.len() - 1].1.end;
    let names: Vec<String> = functions.iter().map(|(name, _)| name.replace('\0', "")).collect();
    let mut file = Vec::new();
    let mut writer = Writer::new_single_phase(Endianness::Little, true, &mut file);
    writer.write_file_header(&FileHeader { e_type: elf::ET_REL, e_machine: MACHINE, ..FileHeader::default() })?;

    let text = SectionHeader {
        sh_type: elf::SHT_NOBITS,
        sh_flags: elf::SHF_ALLOC | elf::SHF_EXECINSTR,
        sh_addr: code.start as u64,
        sh_offset: writer.offset(),
        sh_size: code.len() as u64,
        ..SectionHeader::default()
    };
    let mut sections = vec![(writer.add_section_name(b".text"), text)];
    for (name, data) in debug_sections {
        let (sh_offset, sh_size) = (writer.offset(), data.len() as u64);
        writer.write(data);
        let header = SectionHeader { sh_type: elf::SHT_PROGBITS, sh_offset, sh_size, ..SectionHeader::default() };
        sections.push((writer.add_section_name(name.as_bytes()), header));
    }

    writer.write_null_symbol();
    for (name, (_, addresses)) in names.iter().zip(functions) {
        let name = writer.add_string(name.as_bytes());
        writer.write_symbol(&Sym {
            section: Some(TEXT),
            st_name: writer.string_offset(Some(name)),
            st_info: elf::SymbolInfo::new(elf::STB_GLOBAL, elf::STT_FUNC),
            st_other: Default::default(),
            st_shndx: Default::default(),
            st_value: (addresses.start - code.start) as u64,
            st_size: addresses.len() as u64,
        });
    }
    writer.write_strtab()?;
    writer.write_shstrtab()?;

    writer.write_null_section_header();
    for (name, header) in sections {
        writer.write_section_header(&SectionHeader { sh_name: writer.section_name_offset(Some(name)), ..header });
    }
    writer.write_strtab_section_header();
    // Only the null symbol is local.
    writer.write_symtab_section_header(1);
    writer.write_shstrtab_section_header();

    // Only now is it known where the section headers are.
    let mut header = Vec::new();
    writer.write_file_header_to(&mut header)?;
    file[..header.len()].copy_from_slice(&header);
    Ok(file)
}
