//! Stores a method body (II.25.4), with the smallest header and exception table that hold it.

use super::Append;
use crate::body::{CLAUSE_SECTION, FAT_FORMAT, FAT_HEADER_SIZE, FAT_SECTION, HAS_SECTIONS, INIT_LOCALS, TINY_FORMAT};
use crate::{Clause, MethodBody};

impl MethodBody<'_> {
    pub(crate) fn is_tiny(&self) -> bool {
        let is_plain = self.locals.is_nil() && self.clauses.is_empty() && !self.init_locals;
        is_plain && self.code.len() < 64 && self.max_stack <= 8
    }

    /// The header, the code and the exception table, to be put at an address that is a multiple of four.
    pub fn to_bytes(&self) -> Vec<u8> {
        if self.is_tiny() {
            return [&[(self.code.len() as u8) << 2 | TINY_FORMAT], self.code].concat();
        }
        let mut flags = (FAT_HEADER_SIZE as u16 / 4) << 12 | u16::from(FAT_FORMAT);
        flags |= if self.init_locals { INIT_LOCALS } else { 0 };
        flags |= if self.clauses.is_empty() { 0 } else { HAS_SECTIONS };
        let mut out = Vec::new();
        out.halves(&[flags, self.max_stack]);
        out.words(&[self.code.len() as u32, self.locals.0]);
        out.extend(self.code);
        if !self.clauses.is_empty() {
            out.align(4);
            out.extend(small_table(&self.clauses).unwrap_or_else(|| fat_table(&self.clauses)));
        }
        out
    }
}

fn small_table(clauses: &[Clause]) -> Option<Vec<u8>> {
    let mut out = vec![CLAUSE_SECTION, u8::try_from(4 + 12 * clauses.len()).ok()?, 0, 0];
    for [flags, try_start, try_length, handler_start, handler_length, last] in clauses.iter().map(Clause::words) {
        out.halves(&[flags as u16]);
        for (start, length) in [(try_start, try_length), (handler_start, handler_length)] {
            out.halves(&[start.try_into().ok()?]);
            out.push(length.try_into().ok()?);
        }
        out.words(&[last]);
    }
    Some(out)
}

fn fat_table(clauses: &[Clause]) -> Vec<u8> {
    let mut out = Vec::new();
    out.words(&[u32::from(CLAUSE_SECTION | FAT_SECTION) | (4 + 24 * clauses.len() as u32) << 8]);
    clauses.iter().for_each(|clause| out.words(&clause.words()));
    out
}
