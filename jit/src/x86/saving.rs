//! Keeps the promise that a seldom made call preserves every register, by saving around it those that are in use.

use super::lines::{Editor, Flow, Function, Line};
use super::liveness::{live_after, live_before, live_on_entry};
use super::places::{self, CALLER_SAVED, FIRST_VECTOR, FLAGS, Place, PlaceSet, RESULTS, only};
use crate::Error;
use crate::error::internal;
use crate::lower::{Lowered, Preserved, RegisterCounts, Role};
use iced_x86::{Code, IcedError, Instruction, MemoryOperand, Register};
use ilrun_vm::{Location, Registers, Thread};

pub fn save_around_calls(function: &mut Function, lowered: &Lowered, editor: &mut Editor) -> Result<(), Error> {
    let results_of = |line: &Line| match matches!(line.flow, Flow::Call(_)).then(|| lowered.site(line.location).role) {
        Some(Role::Call { preserved: Preserved::ByCaller { results }, .. }) => Some(results),
        _ => None,
    };
    if !function.blocks.iter().flatten().any(|line| results_of(line).is_some()) {
        return Ok(());
    }
    let on_entry = live_on_entry(function);
    for block in 0..function.blocks.len() {
        let mut live = 0;
        for index in (0..function.blocks[block].len()).rev() {
            let line = &function.blocks[block][index];
            let (after, location) = (live_after(function, &on_entry, line, live), line.location);
            live = live_before(line, after);
            let Some(results) = results_of(line) else { continue };
            let [before, following] = around_call(after & CALLER_SAVED, results).map_err(internal)?.map(|all| {
                let encode = |it: &Instruction| editor.encode(it, 0, location).ok_or_else(|| internal(it.code()));
                all.iter().map(encode).collect::<Result<Vec<Line>, Error>>()
            });
            function.blocks[block].splice(index + 1..index + 1, following?);
            function.blocks[block].splice(index..index, before?);
        }
    }
    Ok(())
}

/// What comes before a call, and what after. The results go to the thread's buffer, where lowering looks for them.
fn around_call(saved: PlaceSet, (integers, floats): RegisterCounts) -> Result<[Vec<Instruction>; 2], IcedError> {
    let saved_among = |range: std::ops::Range<Place>| range.filter(move |&place| saved & only(place) != 0);
    let at = |base, offset: u32| MemoryOperand::with_base_displ(base, offset.into());
    let result = |location| at(Register::R15, Thread::SPILL_OFFSET + Registers::offset_of(location));
    let (mut before, mut undoing) = (Vec::new(), Vec::new());
    for register in saved_among(0..FIRST_VECTOR).map(|place| places::register(place, 8)) {
        before.push(Instruction::with1(Code::Push_r64, register)?);
        undoing.push(Instruction::with1(Code::Pop_r64, register)?);
    }
    // The stack must be aligned to 16 bytes at a call.
    let room = (16 * saved_among(FIRST_VECTOR..FLAGS).count() + 8 * (before.len() % 2)) as i32;
    if room > 0 {
        let codes = if room < 128 {
            [Code::Sub_rm64_imm8, Code::Add_rm64_imm8]
        } else {
            [Code::Sub_rm64_imm32, Code::Add_rm64_imm32]
        };
        before.push(Instruction::with2(codes[0], Register::RSP, room)?);
        undoing.push(Instruction::with2(codes[1], Register::RSP, room)?);
    }
    for (index, place) in (0..).zip(saved_among(FIRST_VECTOR..FLAGS)) {
        let (register, slot) = (places::register(place, 16), at(Register::RSP, 16 * index));
        before.push(Instruction::with2(Code::Movups_xmmm128_xmm, slot, register)?);
        undoing.push(Instruction::with2(Code::Movups_xmm_xmmm128, register, slot)?);
    }
    for index in 0..integers {
        undoing.push(Instruction::with2(
            Code::Mov_rm64_r64,
            result(Location::Integer(index)),
            RESULTS[usize::from(index)],
        )?);
    }
    for index in 0..floats {
        let register = places::register(FIRST_VECTOR + index, 16);
        undoing.push(Instruction::with2(Code::Movups_xmmm128_xmm, result(Location::Float(index)), register)?);
    }
    undoing.reverse();
    Ok([before, undoing])
}
