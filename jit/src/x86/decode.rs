//! Reads machine code into blocks, by following it from its entry. Tables and constants lie among the instructions.

use super::lines::{Editor, Effects, Flow, Function, Label, Line, Reference};
use super::places::{ALWAYS_LIVE, ARGUMENTS, CALLEE_SAVED, CALLER_SAVED, FLAGS, REGISTERS, RESULTS, carrying, only};
use crate::Error;
use crate::emitted::Emitted;
use crate::error::internal;
use crate::lower::{Lowered, Preserved, Role};
use cranelift_codegen::ir::SourceLoc;
use fixedbitset::FixedBitSet;
use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic};
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// From the end of the `lea` that takes a table's address, to the table: a load, an addition and the jump.
const MAX_DISPATCH_SIZE: u64 = 16;

struct Reader<'a> {
    emitted: &'a Emitted,
    lowered: &'a Lowered,
    editor: &'a mut Editor,
    /// Until all is read, a label is an offset.
    tables: Vec<Vec<Label>>,
    /// The nearest comes first, so that lines are mostly read in order.
    pending: BinaryHeap<Reverse<Label>>,
}

pub fn decode(emitted: &Emitted, lowered: &Lowered, editor: &mut Editor) -> Result<Function, Error> {
    let mut reader = Reader { emitted, lowered, editor, tables: Vec::new(), pending: [Reverse(0)].into() };
    let mut decoder = Decoder::new(64, &emitted.bytes, DecoderOptions::NONE);
    let [mut is_read, mut is_target] = [(); 2].map(|()| FixedBitSet::with_capacity(emitted.bytes.len()));
    let mut lines: Vec<(u32, Line)> = Vec::with_capacity(emitted.bytes.len() / 4);
    while let Some(Reverse(start)) = reader.pending.pop() {
        is_target.insert(start as usize);
        decoder.set_position(start as usize).map_err(internal)?;
        decoder.set_ip(start.into());
        while !is_read.put(decoder.position()) {
            let (offset, line) = (decoder.position() as u32, reader.line(decoder.decode(), &mut lines)?);
            if matches!(lines.push_mut((offset, line)).1.flow, Flow::Jump(_) | Flow::Dispatch(_) | Flow::Leave) {
                break;
            }
        }
    }
    lines.sort_by_key(|&(offset, _)| offset);

    let starts: Vec<u32> = is_target.ones().map(|offset| offset as u32).collect();
    let relabel = |label: &mut Label| *label = starts.partition_point(|start| start < label) as Label;
    let mut blocks: Vec<Vec<Line>> = Vec::with_capacity(starts.len());
    for (offset, mut line) in lines {
        if is_target[offset as usize] {
            let next = blocks.len() as Label;
            if let Some(block) = blocks.last_mut()
                && let Some(&Line { flow: Flow::Next | Flow::Call(_) | Flow::Branch(_), location, .. }) = block.last()
            {
                block.push(Line::jump(next, location));
            }
            blocks.push(Vec::new());
        }
        if let Flow::Call(Some(label)) | Flow::Branch(label) | Flow::Jump(label) = &mut line.flow {
            relabel(label);
        }
        blocks.last_mut().expect("the entry is a target").push(line);
    }
    reader.tables.iter_mut().flatten().for_each(relabel);
    Ok(Function { blocks, tables: reader.tables })
}

impl Reader<'_> {
    fn line(&mut self, instruction: Instruction, earlier: &mut [(u32, Line)]) -> Result<Line, Error> {
        let (emitted, span) = (self.emitted, instruction.ip32()..instruction.next_ip32());
        let located = emitted.location_at(span.start);
        let location = located.map_or(SourceLoc::default(), |&(_, location)| location);
        let role = located.map_or(Role::Plain, |_| self.lowered.site(location).role);
        if let Role::StandIn(stand_in) = role
            && let Some(real) = stand_in.exchange_x86(&instruction)
        {
            return self.editor.encode(&real, 0, location).ok_or_else(|| internal(("not a stand-in", stand_in)));
        }
        let bytes = &emitted.bytes[span.start as usize..span.end as usize];
        let mut line = Line::new(instruction, bytes, self.editor.effects(&instruction), location);
        let index = emitted.relocations.partition_point(|relocation| relocation.offset < span.start);
        line.reference = match emitted.relocations.get(index).filter(|relocation| relocation.offset < span.end) {
            Some(relocation) => Some(Reference::Relocation(index as u32, (relocation.offset - span.start) as u8)),
            None => {
                instruction.is_ip_rel_memory_operand().then(|| Reference::Constant(instruction.memory_displacement32()))
            }
        };
        line.flow = match (instruction.flow_control(), role) {
            (FlowControl::Next, _) => Flow::Next,
            (FlowControl::ConditionalBranch, _) => Flow::Branch(instruction.near_branch64() as Label),
            (FlowControl::UnconditionalBranch, _) if line.reference.is_none() => {
                Flow::Jump(instruction.near_branch64() as Label)
            }
            (FlowControl::IndirectBranch, _) if let Some(table) = self.table_after(&instruction, earlier) => {
                Flow::Dispatch(table)
            }
            (FlowControl::UnconditionalBranch | FlowControl::IndirectBranch, _) => {
                line.effects.reads = REGISTERS;
                Flow::Leave
            }
            (FlowControl::Return, _) => {
                line.effects.reads = carrying(RESULTS, self.lowered.result_registers) | CALLEE_SAVED | ALWAYS_LIVE;
                Flow::Leave
            }
            (FlowControl::Exception, _) if instruction.mnemonic() == Mnemonic::Ud2 => Flow::Leave,
            (FlowControl::Call | FlowControl::IndirectCall, Role::Call { arguments, preserved }) => {
                let clobbered = if preserved == Preserved::AsUsual { CALLER_SAVED } else { 0 };
                let reads = line.effects.reads | carrying(ARGUMENTS, arguments) | ALWAYS_LIVE;
                line.effects = Effects { reads, writes: clobbered | only(FLAGS), ..Effects::default() };
                let call = emitted.calls[emitted.calls.partition_point(|call| call.return_offset < span.end)];
                Flow::Call(call.landing_pad.map(u32::from))
            }
            _ => return Err(internal(("an unexpected instruction", instruction.code()))),
        };
        if let Flow::Call(Some(target)) | Flow::Branch(target) | Flow::Jump(target) = line.flow {
            self.pending.push(Reverse(target));
        }
        Ok(line)
    }

    /// Reads the table that follows a jump, if an instruction just before has taken its address. It ends with its block.
    fn table_after(&mut self, jump: &Instruction, earlier: &mut [(u32, Line)]) -> Option<u32> {
        let (start, number) = (jump.next_ip32(), self.tables.len() as u32);
        let [.., (_, address), _, _] = earlier else { return None };
        let is_near = jump.next_ip().wrapping_sub(address.instruction.next_ip()) <= MAX_DISPATCH_SIZE;
        address.reference.take_if(|reference| is_near && *reference == Reference::Constant(start))?;
        address.reference = Some(Reference::Table(number));
        let end = self.emitted.location_at(start)?.0.end;
        let (entries, _) = self.emitted.bytes[start as usize..end as usize].as_chunks();
        let table: Vec<Label> = entries.iter().map(|&entry| start.wrapping_add(u32::from_le_bytes(entry))).collect();
        self.pending.extend(table.iter().copied().map(Reverse));
        self.tables.push(table);
        Some(number)
    }
}
