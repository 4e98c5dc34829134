//! The least ELF file that tells gdb of functions whose code is elsewhere in memory.

use std::ops::Range;

#[cfg(target_arch = "x86_64")]
const MACHINE: u64 = 62;
#[cfg(target_arch = "aarch64")]
const MACHINE: u64 = 183;

const HEADER_SIZE: u64 = 64;
const SYMBOL_SIZE: u64 = 24;
/// The numbers of the sections that every file has.
const TEXT: u64 = 1;
const STRINGS: u64 = 2;

/// A debugging section's name and contents.
pub type Section = (&'static str, Vec<u8>);

/// Little-endian integers, each with its size in bytes.
fn record(fields: &[(u64, usize)]) -> Vec<u8> {
    fields.iter().flat_map(|&(value, size)| value.to_le_bytes().into_iter().take(size)).collect()
}

/// There is at least one function, and they are in order of address.
pub fn file(functions: &[(String, Range<usize>)], debug_sections: &[Section]) -> Vec<u8> {
    const RELOCATABLE: u64 = 1;
    const GLOBAL_FUNCTION: u64 = 0x12;
    const ALLOCATED_CODE: u64 = 6;
    let [bytes, symbol_table, string_table, no_bytes] = [1, 2, 3, 8];

    let names = [".text", ".strtab", ".symtab"].into_iter().chain(debug_sections.iter().map(|(name, _)| *name));
    let mut strings = vec![0];
    let mut intern = |name: &str| {
        let offset = strings.len() as u64;
        strings.extend(name.bytes().filter(|&byte| byte != 0).chain([0]));
        offset
    };
    let names: Vec<u64> = names.map(&mut intern).collect();
    let (code, mut symbols) =
        (functions[0].1.start..functions[functions.len() - 1].1.end, vec![0; SYMBOL_SIZE as usize]);
    for (name, addresses) in functions {
        let (offset, size) = ((addresses.start - code.start) as u64, addresses.len() as u64);
        symbols.extend(record(&[(intern(name), 4), (GLOBAL_FUNCTION, 1), (0, 1), (TEXT, 2), (offset, 8), (size, 8)]));
    }

    let (mut contents, mut headers) = (Vec::new(), vec![0; HEADER_SIZE as usize]);
    let sections = [(no_bytes, &[][..]), (string_table, &strings), (symbol_table, &symbols)];
    let sections = sections.into_iter().chain(debug_sections.iter().map(|(_, data)| (bytes, &data[..])));
    for ((kind, data), &name) in sections.zip(&names) {
        let (flags, address, size) =
            if kind == no_bytes { (ALLOCATED_CODE, code.start, code.len()) } else { (0, 0, data.len()) };
        let (link, first_global, item_size) = if kind == symbol_table { (STRINGS, 1, SYMBOL_SIZE) } else { (0, 0, 0) };
        let offset = HEADER_SIZE + contents.len() as u64;
        headers.extend(record(&[(name, 4), (kind, 4), (flags, 8), (address as u64, 8), (offset, 8), (size as u64, 8)]));
        headers.extend(record(&[(link, 4), (first_global, 4), (1, 8), (item_size, 8)]));
        contents.extend(data);
        contents.resize(contents.len().next_multiple_of(8), 0);
    }

    let identity = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0".to_vec();
    let (table, count) = (HEADER_SIZE + contents.len() as u64, headers.len() as u64 / HEADER_SIZE);
    let places = record(&[(RELOCATABLE, 2), (MACHINE, 2), (1, 4), (0, 8), (0, 8), (table, 8), (0, 4)]);
    let sizes = record(&[(HEADER_SIZE, 2), (0, 2), (0, 2), (HEADER_SIZE, 2), (count, 2), (STRINGS, 2)]);
    [identity, places, sizes, contents, headers].concat()
}
