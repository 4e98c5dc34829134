//! Gives every line of a source file an address, before its method has one.
//!
//! gdb moves a breakpoint on a line without code to the next line that has some. While methods are compiled one by one,
//! that would be in another method, and the program would stop there. A word that never runs holds it instead.

use super::unit::{self, Row};
use super::{Result, elf, gdb};
use std::collections::BTreeSet;
use std::sync::atomic::AtomicU32;

/// An instruction's worth, on any architecture.
const STRIDE: usize = size_of::<AtomicU32>();

pub struct StandIn {
    _registration: gdb::Registration,
    /// gdb writes its breakpoints here.
    _room: Vec<AtomicU32>,
}

impl StandIn {
    pub fn new(path: &str, lines: &BTreeSet<u32>) -> Result<StandIn> {
        let room: Vec<_> = lines.iter().map(|_| AtomicU32::new(0)).collect();
        let addresses = room.as_ptr_range().start as usize..room.as_ptr_range().end as usize;
        let rows: Vec<_> = (0..).step_by(STRIDE).zip(lines).map(|(offset, &line)| Row { offset, path, line }).collect();
        let sections = unit::sections(unit::new(&addresses, &rows))?;
        let file = elf::file(&[("stand_in_for_uncompiled_lines".to_owned(), addresses)], &sections);
        Ok(StandIn { _registration: gdb::Registration::new(file), _room: room })
    }
}
