//! Spares paths their jumps, and makes a jump through a table as quick as it can be.

use super::lines::{Editor, Flow, Function, Label, Line, Move};
use super::places;
use iced_x86::{Code, Instruction, Mnemonic};

/// The most lines that are copied in place of a jump, to save one that follows them.
const SHORT_DETOUR: usize = 2;
/// The same where a jump through a table follows. In an interpreter, each copy of that is then predicted by itself.
const SHORT_DISPATCH: usize = 20;
/// The lines that a function may grow by.
const MAX_COPIED: usize = 1500;

/// Cranelift keeps a table's index in range by a conditional move, against speculation, which delays the jump.
pub fn test_ranges(function: &mut Function, editor: &mut Editor) {
    for block in &mut function.blocks {
        let [.., compare, clamp, _, _, _, Line { flow: Flow::Dispatch(table), .. }] = &mut block[..] else { continue };
        let (cases, index) = (&function.tables[*table as usize], compare.instruction.op0_register());
        let (to, from) = (clamp.instruction.op0_register(), clamp.instruction.op1_register());
        if compare.instruction.mnemonic() != Mnemonic::Cmp || clamp.instruction.code() != Code::Cmovb_r32_rm32 {
            continue;
        }
        let (count, default) = (cases.len() as i32 - 1, cases[cases.len() - 1]);
        let code = if i8::try_from(count).is_ok() { Code::Cmp_rm32_imm8 } else { Code::Cmp_rm32_imm32 };
        let mut lines = || {
            let moved = Move { to: places::of_register(to)?, from: places::of_register(from)?, is_narrow: true };
            let (test, leave) =
                (Instruction::with2(code, index, count), Instruction::with_branch(Code::Jae_rel32_64, 0));
            let mut line = |instruction: Instruction| editor.encode(&instruction, 0, clamp.location);
            let mut lines = [line(test.ok()?)?, line(leave.ok()?)?, line(moved.between_registers(&clamp.instruction))?];
            lines[1].flow = Flow::Branch(default);
            Some(lines)
        };
        if let Some(lines) = lines() {
            let start = block.len() - 6;
            block.splice(start..start + 2, lines);
        }
    }
}

pub fn shorten_paths(function: &mut Function) {
    let destinations: Vec<Label> = (0..function.blocks.len() as Label).map(|it| destination(function, it)).collect();
    let lines = function.blocks.iter_mut().flatten();
    let targets = lines.filter_map(|line| match &mut line.flow {
        Flow::Branch(target) | Flow::Jump(target) => Some(target),
        _ => None,
    });
    targets.chain(function.tables.iter_mut().flatten()).for_each(|it| *it = destinations[*it as usize]);
    empty_unreached(function);

    let mut budget = MAX_COPIED;
    for index in 0..function.blocks.len() {
        let Some(&Line { flow: Flow::Jump(target), location, .. }) = function.blocks[index].last() else { continue };
        let is_slow_anyway = function.blocks[index].iter().any(|line| matches!(line.flow, Flow::Call(_)));
        if !is_slow_anyway
            && !follows(function, index as Label, target)
            && let Some(tail) = short_tail(function, target).filter(|tail| tail.len() <= budget)
        {
            budget -= tail.len();
            function.blocks[index].pop();
            function.blocks[index].extend(tail.into_iter().map(|line| line.at(location)));
        }
    }
    empty_unreached(function);
}

/// Where a block leads if it only jumps.
fn destination(function: &Function, block: Label) -> Label {
    let onward = |&block: &Label| match function.blocks[block as usize][..] {
        [Line { flow: Flow::Jump(target), .. }] => Some(target),
        _ => None,
    };
    // Jumps may go in a circle.
    std::iter::successors(Some(block), onward).take(8).last().unwrap_or(block)
}

/// Whether a jump from one block to another costs nothing.
fn follows(function: &Function, first: Label, second: Label) -> bool {
    first < second && function.blocks[first as usize + 1..second as usize].iter().all(Vec::is_empty)
}

/// What to copy in place of a jump to a block.
fn short_tail(function: &Function, start: Label) -> Option<Vec<Line>> {
    let (mut tail, mut block): (Vec<&Line>, _) = (Vec::new(), start);
    let mut detour = None;
    for _ in 0..SHORT_DISPATCH {
        let (last, rest) = function.blocks[block as usize].split_last()?;
        if tail.len() + rest.len() > SHORT_DISPATCH || rest.iter().any(|line| matches!(line.flow, Flow::Call(_))) {
            break;
        }
        tail.extend(rest);
        let whole = || tail.iter().copied().chain([last]).cloned().collect();
        match last.flow {
            Flow::Dispatch(_) => return Some(whole()),
            Flow::Jump(target) if tail.len() <= SHORT_DETOUR && block == start && !follows(function, block, target) => {
                (detour, block) = (Some(whole()), target)
            }
            Flow::Jump(target) => block = target,
            _ => break,
        }
    }
    detour
}

fn empty_unreached(function: &mut Function) {
    let (mut is_reached, mut pending) = (vec![false; function.blocks.len()], vec![0]);
    while let Some(block) = pending.pop() {
        if !std::mem::replace(&mut is_reached[block as usize], true) {
            pending.extend(function.blocks[block as usize].iter().flat_map(|line| function.targets(line)));
        }
    }
    function.blocks.iter_mut().zip(is_reached).filter(|(_, is_reached)| !is_reached).for_each(|(it, _)| it.clear());
}
