//! Removes the instructions whose results nothing reads, and joins an instruction to the only one that reads its result.

use super::lines::{Editor, Flow, Function, Line, Move};
use super::places::{self, ALWAYS_LIVE, FIRST_VECTOR, PlaceSet, only};
use iced_x86::{Code, Instruction, Mnemonic, OpKind, Register};

/// The frame pointer is for profilers too, and the thread for whoever comes next.
const NEVER_DEAD: PlaceSet = ALWAYS_LIVE & !only(Register::RSP as u8 - Register::RAX as u8);

pub fn remove_waste(function: &mut Function, editor: &mut Editor) {
    let on_entry = live_on_entry(function);
    let mut kept: Vec<(Line, PlaceSet)> = Vec::new();
    for index in 0..function.blocks.len() {
        let (mut block, mut live) = (std::mem::take(&mut function.blocks[index]), 0);
        for mut line in block.drain(..).rev() {
            let mut after = live_after(function, &on_entry, &line, live);
            if is_dead(&line, after) {
                continue;
            }
            if let Some((next, after_next)) = kept.last()
                && let Some(instruction) = joined(&line, next, *after_next)
                && editor.change(&mut line, &instruction)
            {
                after = *after_next;
                kept.pop();
            }
            if let Some(instruction) = with_short_immediate(&line.instruction) {
                editor.change(&mut line, &instruction);
            }
            live = live_before(&line, after);
            kept.push((line, after));
        }
        block.extend(kept.drain(..).rev().map(|(line, _)| line));
        function.blocks[index] = block;
    }
}

fn is_dead(line: &Line, after: PlaceSet) -> bool {
    line.effects.is_pure && line.effects.writes & (after | NEVER_DEAD) == 0
}

/// Given what is live before the next line.
pub fn live_after(function: &Function, on_entry: &[PlaceSet], line: &Line, onward: PlaceSet) -> PlaceSet {
    function.targets(line).iter().fold(onward, |live, &target| live | on_entry[target as usize])
}

pub fn live_before(line: &Line, after: PlaceSet) -> PlaceSet {
    after & !line.effects.writes | line.effects.reads
}

pub fn live_on_entry(function: &Function) -> Vec<PlaceSet> {
    let (mut on_entry, mut has_changed) = (vec![0; function.blocks.len()], true);
    while std::mem::take(&mut has_changed) {
        for (index, block) in function.blocks.iter().enumerate().rev() {
            let live = block.iter().rev().fold(0, |live, line| match live_after(function, &on_entry, line, live) {
                after if is_dead(line, after) => after,
                after => live_before(line, after),
            });
            has_changed |= std::mem::replace(&mut on_entry[index], live) != live;
        }
    }
    on_entry
}

/// One instruction for two, where the first only makes an integer for the second.
fn joined(first: &Line, second: &Line, live: PlaceSet) -> Option<Instruction> {
    use Mnemonic::*;
    let (made, mut user) = (first.instruction.op0_register(), second.instruction);
    let place = places::of_register(made).filter(|&place| place < FIRST_VECTOR && only(place) & ALWAYS_LIVE == 0)?;
    let is_only_result = first.effects.is_pure && first.effects.writes == only(place) && made.size() >= 4;
    let is_last_use = second.effects.reads & only(place) != 0 && live & !second.effects.writes & only(place) == 0;
    if !is_only_result || !is_last_use || second.flow != Flow::Next || second.reference.is_some() {
        return Option::None;
    }
    if let Some(Move { to: to @ ..FIRST_VECTOR, is_narrow, .. }) = second.effects.moves
        && (!is_narrow || made.size() == 4)
    {
        let mut maker = first.instruction;
        maker.set_op0_register(places::register(to, made.size()));
        return Some(maker);
    }
    let is_load = first.instruction.mnemonic() == Mov && first.instruction.op1_kind() == OpKind::Memory;
    let can_load = matches!(user.mnemonic(), Cmp | Add | Sub | And | Or | Xor | Imul | Movzx | Movsx | Movsxd);
    if !is_load || !can_load || user.op_count() < 2 || user.op_kinds().any(|kind| kind == OpKind::Memory) {
        return Option::None;
    }
    let mut uses = (0..user.op_count()).filter(|&it| places::of_register(user.op_register(it)) == Some(place));
    let operand = uses.rfind(|&operand| second.effects.sources >> operand & 1 != 0)?;
    // `movzx eax, al` only writes its first operand.
    if uses.next().is_some() && !matches!(user.mnemonic(), Movzx | Movsx | Movsxd)
        || user.op_register(operand).size() > made.size()
    {
        return Option::None;
    }
    user.set_code(match (user.code(), operand) {
        (Code::Cmp_r32_rm32, 0) => Code::Cmp_rm32_r32,
        (Code::Cmp_r64_rm64, 0) => Code::Cmp_rm64_r64,
        (Code::Cmp_rm32_r32, 1) => Code::Cmp_r32_rm32,
        (Code::Cmp_rm64_r64, 1) => Code::Cmp_r64_rm64,
        (code, _) => code,
    });
    let load = &first.instruction;
    user.set_op_kind(operand, OpKind::Memory);
    user.set_op_register(operand, Register::None);
    user.set_memory_base(load.memory_base());
    user.set_memory_index(load.memory_index());
    user.set_memory_index_scale(load.memory_index_scale());
    user.set_memory_displacement64(load.memory_displacement64());
    user.set_memory_displ_size(load.memory_displ_size());
    Some(user)
}

fn with_short_immediate(instruction: &Instruction) -> Option<Instruction> {
    let (code, kind) = match instruction.code() {
        Code::Add_rm32_imm32 => (Code::Add_rm32_imm8, OpKind::Immediate8to32),
        Code::Add_rm64_imm32 => (Code::Add_rm64_imm8, OpKind::Immediate8to64),
        _ => return None,
    };
    let mut short = *instruction;
    short.set_code(code);
    short.set_op1_kind(kind);
    short.set_immediate_i32(1, i8::try_from(instruction.immediate(1) as i32).ok()?.into());
    Some(short)
}
