//! Takes a move off the main path, where only a branch from there needs it. The allocator makes room for a cold path's
//! call before it knows whether that path is taken.

use super::lines::{Flow, Function, Line};
use super::liveness::{live_after, live_before, live_on_entry};
use super::places::{ALWAYS_LIVE, FLAGS, PlaceSet, only};
use iced_x86::OpKind;

/// How many lines before a branch are looked at.
const REACH: usize = 6;

pub fn sink_moves(function: &mut Function) {
    let (mut on_entry, mut ways_in) = (live_on_entry(function), vec![0_u32; function.blocks.len()]);
    ways_in[0] = 1;
    function.blocks.iter().flatten().flat_map(|line| function.targets(line)).for_each(|&it| ways_in[it as usize] += 1);
    for block in 0..function.blocks.len() {
        let (mut live, mut index) = (0, function.blocks[block].len());
        while index > 0 {
            index -= 1;
            if let Flow::Branch(target) = function.blocks[block][index].flow
                && let target = target as usize
                && ways_in[target] == 1
            {
                while let Some(found) = sinkable(&function.blocks[block][..=index], live) {
                    let line = function.blocks[block].remove(found);
                    on_entry[target] = live_before(&line, on_entry[target]);
                    let location = function.blocks[target][0].location;
                    function.blocks[target].insert(0, line.at(location));
                    index -= 1;
                }
            }
            let line = &function.blocks[block][index];
            live = live_before(line, live_after(function, &on_entry, line, live));
        }
    }
}

/// The last move among lines that end with a branch, which can be put off until after it, and is not needed onward.
fn sinkable(lines: &[Line], onward: PlaceSet) -> Option<usize> {
    let (mut used, mut written) = (onward | ALWAYS_LIVE | only(FLAGS), 0);
    for (index, line) in lines.iter().enumerate().rev().take(REACH) {
        let effects = line.effects;
        let is_move = effects.moves.is_some() || !line.instruction.op_kinds().any(|kind| kind == OpKind::Memory);
        if line.flow != Flow::Next && index + 1 < lines.len() {
            break;
        } else if effects.is_pure && is_move && effects.writes & (used | written) == 0 && effects.reads & written == 0 {
            return Some(index);
        }
        (used, written) = (used | effects.reads, written | effects.writes);
    }
    None
}
