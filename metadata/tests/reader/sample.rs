//! Builds a tiny assembly. Column widths are spelled out here, so that they are not the reader's own idea of them.

use ilrun_metadata::Table;

const FILE_OFFSET: u32 = 0x200;
const SECTION_RVA: u32 = 0x2000;
const CLI_HEADER_SIZE: u32 = 72;
pub const BODY_RVA: u32 = SECTION_RVA + CLI_HEADER_SIZE;
/// A tiny body (`ldc.i4.7; ret`) and its padding, then a resource.
const DATA: &[u8] = b"\x0A\x1D\x2A\0\x04\0\0\0data";
const STRINGS: &str = "\0tiny.dll\0<Module>\0System\0Object\0Demo\0Outer\0Inner\0count\0.ctor\0Main\0args\0T\0Size\0";
const BLOBS: &[u8] = b"\0\x02\x06\x08\x03\x20\0\x01\x04\x01\0\0\0";
const FIELD_SIGNATURE: u32 = 1;
const METHOD_SIGNATURE: u32 = 4;
const VALUE: u32 = 8;

/// A cell's width in bytes, and its value.
type Cell = (usize, u32);

pub struct Sample {
    pub is_pe32_plus: bool,
    /// The header's bits for the tables that it claims are sorted.
    pub sorted: u64,
    heap_flags: u8,
    tables: Vec<Vec<Vec<Cell>>>,
}

impl Sample {
    /// `class Demo.Outer<T>` with a field, two methods and a nested `Inner`, which has one method.
    pub fn new(wide_heaps: bool) -> Self {
        use Table::*;
        let heap = |offset| (if wide_heaps { 4 } else { 2 }, offset);
        let name = |text: &str| heap(STRINGS.find(&format!("{text}\0")).unwrap() as u32);
        let method =
            |text, flags, params| [(4, BODY_RVA), (2, 0), (2, flags), name(text), heap(METHOD_SIGNATURE), (2, params)];
        let heap_flags = if wide_heaps { 7 } else { 0 };
        let mut sample = Self { is_pe32_plus: false, sorted: 0, heap_flags, tables: vec![Vec::new(); 64] };
        sample.add(Module, [(2, 0), name("tiny.dll"), heap(1), heap(0), heap(0)]);
        sample.add(TypeRef, [(2, 1 << 2), name("Object"), name("System")]);
        sample.add(TypeDef, [(4, 0), name("<Module>"), name(""), (2, 0), (2, 1), (2, 1)]);
        sample.add(TypeDef, [(4, 1), name("Outer"), name("Demo"), (2, 1 << 2 | 1), (2, 1), (2, 1)]);
        sample.add(TypeDef, [(4, 2), name("Inner"), name(""), (2, 2 << 2), (2, 2), (2, 3)]);
        sample.add(Field, [(2, 1), name("count"), heap(FIELD_SIGNATURE)]);
        sample.add(MethodDef, method(".ctor", 0x06, 1));
        sample.add(MethodDef, method("Main", 0x16, 1));
        sample.add(MethodDef, method(".ctor", 0x06, 2));
        sample.add(Param, [(2, 0), (2, 1), name("args")]);
        sample.add(MemberRef, [(2, 1 << 3 | 1), name(".ctor"), heap(METHOD_SIGNATURE)]);
        sample.add(Constant, [(2, 0x08), (2, 1 << 2), heap(VALUE)]);
        sample.add(CustomAttribute, [(2, 2 << 5), (2, 1 << 3 | 2), heap(VALUE)]);
        sample.add(CustomAttribute, [(2, 2 << 5), (2, 1 << 3 | 3), heap(0)]);
        sample.add(ClassLayout, [(2, 4), (4, 16), (2, 2)]);
        sample.add(FieldLayout, [(4, 12), (2, 1)]);
        sample.add(PropertyMap, [(2, 3), (2, 1)]);
        sample.add(PropertyMap, [(2, 2), (2, 2)]);
        sample.add(Property, [(2, 0), name("Size"), heap(0)]);
        sample.add(Property, [(2, 0), name("Size"), heap(0)]);
        sample.add(NestedClass, [(2, 3), (2, 2)]);
        sample.add(GenericParam, [(2, 0), (2, 0), (2, 2 << 1), name("T")]);
        sample
    }

    pub fn add<const N: usize>(&mut self, table: Table, row: [Cell; N]) {
        self.tables[table as usize].push(row.into());
    }

    pub fn set(&mut self, table: Table, row: usize, column: usize, cell: Cell) {
        self.tables[table as usize][row - 1][column] = cell;
    }

    pub fn build(&self) -> Vec<u8> {
        let metadata = self.metadata();
        let mut section = words(&[CLI_HEADER_SIZE, 0x5_0002, BODY_RVA + DATA.len() as u32, metadata.len() as u32]);
        section.extend(words(&[1, 0x0600_0002, BODY_RVA + 4, 8]));
        section.resize(CLI_HEADER_SIZE as usize, 0);
        section.extend([DATA, &metadata].concat());

        let mut file = vec![0; FILE_OFFSET as usize];
        let mut put =
            |offset: usize, values: &[u32]| file[offset..][..4 * values.len()].copy_from_slice(&words(values));
        let (magic, directories) = if self.is_pe32_plus { (0x20B, 112) } else { (0x10B, 96) };
        let (optional, optional_size, size) = (0x58, directories + 16 * 8, section.len() as u32);
        put(0, &[u32::from_le_bytes(*b"MZ\0\0")]);
        put(0x3C, &[0x40, u32::from_le_bytes(*b"PE\0\0"), 1 << 16 | 0xFD1D, 0, 0, 0, optional_size as u32, magic]);
        put(optional + directories - 4, &[16]);
        put(optional + directories + 14 * 8, &[SECTION_RVA, CLI_HEADER_SIZE]);
        put(optional + optional_size + 8, &[size, SECTION_RVA, size, FILE_OFFSET]);
        [file, section].concat()
    }

    fn metadata(&self) -> Vec<u8> {
        let streams: [(&str, &[u8]); 5] = [
            ("#~\0\0", &self.table_stream()),
            ("#Strings\0\0\0\0", STRINGS.as_bytes()),
            ("#US\0", b"\0\x05h\0i\0\0"),
            ("#GUID\0\0\0", &[7; 16]),
            ("#Blob\0\0\0", BLOBS),
        ];
        let mut root = b"BSJB\x01\0\x01\0\0\0\0\0\x0C\0\0\0v4.0.30319\0\0\0\0\x05\0".to_vec();
        let mut offset = root.len() + streams.iter().map(|(name, _)| 8 + name.len()).sum::<usize>();
        for (name, contents) in streams {
            root.extend(words(&[offset as u32, contents.len() as u32]));
            root.extend(name.bytes());
            offset += contents.len();
        }
        root.extend(streams.iter().flat_map(|(_, contents)| *contents));
        root
    }

    fn table_stream(&self) -> Vec<u8> {
        let present = self.tables.iter().enumerate().filter(|(_, rows)| !rows.is_empty());
        let mut stream = vec![0, 0, 0, 0, 2, 0, self.heap_flags, 1];
        stream.extend(present.clone().map(|(number, _)| 1 << number).sum::<u64>().to_le_bytes());
        stream.extend(self.sorted.to_le_bytes());
        stream.extend(present.flat_map(|(_, rows)| (rows.len() as u32).to_le_bytes()));
        for &(width, value) in self.tables.iter().flatten().flatten() {
            stream.extend(&value.to_le_bytes()[..width]);
        }
        stream
    }
}

pub fn words(values: &[u32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}
