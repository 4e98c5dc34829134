//! Writes blocks out as machine code, followed by their tables and constants.

use super::lines::{Editor, Flow, Function, Label, Line, Reference};
use crate::Error;
use crate::emitted::{Call, Emitted};
use crate::error::internal;
use cranelift_codegen::FinalizedMachReloc;
use std::num::NonZeroU32;

const SHORT_JUMP: u32 = 2;
const BREAKPOINT: u8 = 0xCC;

/// A line as it will be written.
struct Item<'a> {
    line: &'a Line,
    /// For a jump, where it leads, and the number of its condition if it has one.
    jump: Option<(Label, Option<u8>)>,
    offset: u32,
    size: u32,
}

struct Layout<'a> {
    items: Vec<Item<'a>>,
    /// The index of each block's first item.
    starts: Vec<usize>,
    size: u32,
}

impl<'a> Layout<'a> {
    /// Leaves out the jumps to what comes next, and takes the rest to be short.
    fn new(function: &'a Function) -> Layout<'a> {
        let mut items: Vec<Item> = Vec::with_capacity(function.blocks.iter().map(Vec::len).sum());
        let mut starts = Vec::with_capacity(function.blocks.len());
        for (index, block) in function.blocks.iter().enumerate() {
            starts.push(items.len());
            let next = || (index + 1..function.blocks.len()).find(|&next| !function.blocks[next].is_empty());
            let is_next = |label: Label| next() == Some(label as usize);
            for line in block {
                let jump = match (line.flow, &mut items[starts[index]..]) {
                    (Flow::Jump(target), _) if is_next(target) => continue,
                    (Flow::Jump(target), [.., Item { jump: Some((over, Some(condition))), .. }]) if is_next(*over) => {
                        (*over, *condition) = (target, *condition ^ 1);
                        continue;
                    }
                    (Flow::Jump(target), _) => Some((target, None)),
                    (Flow::Branch(target), _) => Some((target, Some(line.instruction.condition_code() as u8 - 1))),
                    _ => None,
                };
                items.push(Item {
                    line,
                    jump,
                    offset: 0,
                    size: jump.map_or(line.bytes().len() as u32, |_| SHORT_JUMP),
                });
            }
        }
        Layout { items, starts, size: 0 }
    }

    fn offset(&self, label: Label) -> u32 {
        self.items[self.starts[label as usize]].offset
    }

    /// From the end of an item.
    fn distance(&self, item: &Item, label: Label) -> i32 {
        self.offset(label).wrapping_sub(item.offset + item.size) as i32
    }

    /// Gives the items their offsets, and lengthens the jumps that do not reach. Tells whether there were any.
    fn lengthen(&mut self) -> bool {
        self.size = self.items.iter_mut().fold(0, |offset, item| {
            item.offset = offset;
            offset + item.size
        });
        let mut has_grown = false;
        for index in 0..self.items.len() {
            if let item @ &Item { jump: Some((target, condition)), size: SHORT_JUMP, .. } = &self.items[index]
                && i8::try_from(self.distance(item, target)).is_err()
            {
                (self.items[index].size, has_grown) = (5 + u32::from(condition.is_some()), true);
            }
        }
        has_grown
    }
}

pub fn assemble(function: &Function, emitted: &mut Emitted, editor: &mut Editor) -> Result<(), Error> {
    let mut layout = Layout::new(function);
    while layout.lengthen() {}

    let (mut data, mut table_offsets) = (vec![BREAKPOINT; layout.size.wrapping_neg() as usize % 4], Vec::new());
    for table in &function.tables {
        let start = *table_offsets.push_mut(layout.size + data.len() as u32);
        data.extend(table.iter().flat_map(|&case| layout.offset(case).wrapping_sub(start).to_le_bytes()));
    }
    let constant = |item: &Item| if let Some(Reference::Constant(at)) = item.line.reference { Some(at) } else { None };
    let mut constants_moved = 0;
    if let Some(first) = layout.items.iter().filter_map(constant).min() {
        let padding = first.wrapping_sub(layout.size + data.len() as u32) % emitted.alignment;
        data.resize(data.len() + padding as usize, BREAKPOINT);
        constants_moved = (layout.size + data.len() as u32).wrapping_sub(first);
        data.extend(&emitted.bytes[first as usize..]);
    }

    let relocations = std::mem::take(&mut emitted.relocations);
    emitted.data_start = Some(layout.size);
    emitted.bytes.clear();
    emitted.calls.clear();
    emitted.locations.clear();
    for item @ &Item { line, jump, offset, size } in &layout.items {
        let mut addressing = |address: u32| {
            let mut instruction = line.instruction;
            instruction.set_memory_displacement64(address.into());
            editor.encode(&instruction, offset, line.location).ok_or_else(|| internal(instruction.code()))
        };
        match (jump, line.reference) {
            (Some((target, condition)), _) => {
                write_jump(&mut emitted.bytes, condition, layout.distance(item, target), size == SHORT_JUMP)
            }
            (_, Some(Reference::Table(table))) => {
                emitted.bytes.extend(addressing(table_offsets[table as usize])?.bytes())
            }
            (_, Some(Reference::Constant(at))) => {
                emitted.bytes.extend(addressing(at.wrapping_add(constants_moved))?.bytes())
            }
            _ => emitted.bytes.extend(line.bytes()),
        }
        if emitted.bytes.len() as u32 != offset + size {
            return Err(internal(("an instruction has changed its size", line.instruction.code())));
        }
        if let Some(Reference::Relocation(index, within)) = line.reference {
            let relocation = relocations[index as usize].clone();
            emitted.relocations.push(FinalizedMachReloc { offset: offset + u32::from(within), ..relocation });
        }
        if let Flow::Call(pad) = line.flow {
            let landing_pad = pad.and_then(|pad| NonZeroU32::new(layout.offset(pad)));
            emitted.calls.push(Call { return_offset: offset + size, landing_pad });
        }
        match emitted.locations.last_mut() {
            Some((range, location)) if *location == line.location => range.end = offset + size,
            _ if line.location.is_default() => {}
            _ => emitted.locations.push((offset..offset + size, line.location)),
        }
    }
    emitted.bytes.extend(data);
    Ok(())
}

fn write_jump(bytes: &mut Vec<u8>, condition: Option<u8>, distance: i32, is_short: bool) {
    match (condition, is_short) {
        (None, true) => bytes.push(0xEB),
        (None, false) => bytes.push(0xE9),
        (Some(condition), true) => bytes.push(0x70 | condition),
        (Some(condition), false) => bytes.extend([0x0F, 0x80 | condition]),
    }
    bytes.extend(&distance.to_le_bytes()[..if is_short { 1 } else { 4 }]);
}
