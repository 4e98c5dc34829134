//! Method bodies (ECMA-335 II.25.4): the header, the code and the exception clauses.
//!
//! A body with under 64 bytes of code, no locals, no handlers and a stack of 8 values may have a *tiny* header of one
//! byte. Any other has a *fat* one of twelve. IL has no instruction for `try`: a table after the code gives, for each
//! handler, its range and the range that it protects. That table has a small and a fat form too.
//!
//! Every offset in a clause lies within the code. Whether clauses nest properly is left to the caller.

use std::ops::Range;

use crate::blob::region;
use crate::error::bad;
use crate::{Blob, Image, Result, Token};

const FORMAT_MASK: u8 = 0x03;
pub(crate) const TINY_FORMAT: u8 = 0x02;
pub(crate) const FAT_FORMAT: u8 = 0x03;
pub(crate) const FAT_HEADER_SIZE: usize = 12;
pub(crate) const HAS_SECTIONS: u16 = 0x08;
pub(crate) const INIT_LOCALS: u16 = 0x10;

const SECTION_KIND_MASK: u8 = 0x3F;
pub(crate) const CLAUSE_SECTION: u8 = 0x01;
pub(crate) const FAT_SECTION: u8 = 0x40;
const MORE_SECTIONS: u8 = 0x80;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MethodBody<'a> {
    pub code: &'a [u8],
    pub max_stack: u16,
    pub init_locals: bool,
    /// The StandAloneSig row with the types of the locals; nil if there are none.
    pub locals: Token,
    /// In the order of the file, which puts inner clauses first.
    pub clauses: Vec<Clause>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Clause {
    pub kind: ClauseKind,
    pub try_range: Range<u32>,
    pub handler_range: Range<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClauseKind {
    Catch(Token),
    /// The offset of the filter's code, which runs up to the handler.
    Filter(u32),
    Finally,
    Fault,
}

impl<'a> Image<'a> {
    pub fn method_body(&self, rva: u32) -> Result<MethodBody<'a>> {
        MethodBody::parse(self.data_at(rva)?, rva)
    }
}

impl<'a> MethodBody<'a> {
    /// Stands in for a body that trimming has removed: `break; ldnull; throw`, which no compiler writes.
    pub const REMOVED: Self =
        Self { code: &[0x01, 0x14, 0x7A], max_stack: 8, init_locals: false, locals: Token::NIL, clauses: Vec::new() };

    /// Reads the body that starts `bytes`. Its address matters because sections are aligned in the image.
    pub fn parse(bytes: &'a [u8], rva: u32) -> Result<Self> {
        let first = Blob::new(bytes).byte()?;
        if first & FORMAT_MASK == TINY_FORMAT {
            let code = region(bytes, 1, usize::from(first >> 2), "a method's code")?;
            return Ok(Self { code, max_stack: 8, init_locals: false, locals: Token::NIL, clauses: Vec::new() });
        }
        let mut header = Blob::new(region(bytes, 0, FAT_HEADER_SIZE, "a method's header")?);
        let (flags, max_stack, code_size, locals) = (header.u16()?, header.u16()?, header.u32()?, Token(header.u32()?));
        let header_size = usize::from(flags >> 12) * 4;
        if first & FORMAT_MASK != FAT_FORMAT || header_size < FAT_HEADER_SIZE {
            return Err(bad!("invalid method header at address {rva:#x}"));
        }
        let code = region(bytes, header_size, code_size as usize, "a method's code")?;

        let mut clauses = Vec::new();
        let mut offset = header_size + code.len();
        let mut more = flags & HAS_SECTIONS != 0;
        while more {
            offset += (rva as usize).wrapping_add(offset).wrapping_neg() % 4;
            let [kind, low, middle, high] = Blob::new(region(bytes, offset, 4, "a method's data section")?).array()?;
            let is_fat = kind & FAT_SECTION != 0;
            let size = if is_fat { u32::from_le_bytes([low, middle, high, 0]) as usize } else { low.into() };
            if kind & SECTION_KIND_MASK == CLAUSE_SECTION {
                // The size ought to include the section's header; dividing also serves compilers that leave it out.
                let clause_size = if is_fat { 24 } else { 12 };
                let table = region(bytes, offset + 4, size - size % clause_size, "a method's exception table")?;
                for clause in table.chunks_exact(clause_size) {
                    clauses.push(Clause::parse(Blob::new(clause), is_fat, code_size)?);
                }
            }
            offset += size.max(4);
            more = kind & MORE_SECTIONS != 0;
        }
        Ok(Self { code, max_stack, init_locals: flags & INIT_LOCALS != 0, locals, clauses })
    }
}

impl Clause {
    /// Reads one row of an exception table, for code of the given size.
    pub fn parse(mut blob: Blob<'_>, is_fat: bool, code_size: u32) -> Result<Self> {
        let flags = if is_fat { blob.u32()? } else { blob.u16()?.into() };
        let mut range = || {
            let (start, length) =
                if is_fat { (blob.u32()?, blob.u32()?) } else { (blob.u16()?.into(), blob.byte()?.into()) };
            let end = start.checked_add(length).filter(|&end| end <= code_size);
            end.map(|end| start..end).ok_or_else(|| bad!("an exception clause lies outside its method's code"))
        };
        let (try_range, handler_range) = (range()?, range()?);
        let kind = match (flags, blob.u32()?) {
            (0, class) => ClauseKind::Catch(Token(class)),
            (1, start) if start < code_size => ClauseKind::Filter(start),
            (1, _) => return Err(bad!("an exception filter lies outside its method's code")),
            (2, _) => ClauseKind::Finally,
            (4, _) => ClauseKind::Fault,
            _ => return Err(bad!("unknown kind of exception clause {flags:#x}")),
        };
        Ok(Self { kind, try_range, handler_range })
    }
}
