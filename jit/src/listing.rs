//! What the compiler tells tools about a function: its stages as text, and where its variables and statements are.

use crate::generate::MachineCode;
use crate::graph::StackSlot;
use crate::placement::site_of;
use crate::print::print;
use crate::stand_ins;
use ilrun_vm::Symbol;
use ilrun_vm::events::{DebugLayout, Listing};

/// Its stages as text, if the code was generated to be listed.
pub fn list(code: &MachineCode) -> Option<Listing> {
    let (clif, asm, symbols) = (code.clif.as_ref()?, code.emitted.vcode.as_ref()?, &code.lowered.symbols);
    Some(Listing {
        ssa: print(&code.graph, &code.cfg),
        clif: annotate(clif, symbols),
        asm: locate(&annotate(&tidy(asm), symbols), code),
    })
}

/// Names, at the end of each line, the symbol in it.
fn annotate(text: &str, symbols: &[Symbol]) -> String {
    let name =
        |word: &str| symbols.get(word.strip_prefix("userextname").or(word.strip_prefix("u0:"))?.parse::<usize>().ok()?);
    let annotated = |line: &str| {
        let mut words = line.split(|c: char| !c.is_ascii_alphanumeric() && !"_:".contains(c));
        words.find_map(name).map_or_else(|| format!("{line}\n"), |name| format!("{line}  ; {name}\n"))
    };
    text.lines().map(annotated).collect()
}

/// Adds the place in the IL to each call, and to each line that names a symbol. Cranelift's listing has no offsets, but
/// these lines come in the order of its calls and relocations, which do.
fn locate(asm: &str, code: &MachineCode) -> String {
    let (buffer, positions) = (&code.emitted.buffer, &code.graph.positions);
    let place = |offset: u32| {
        let ranges = buffer.get_srclocs_sorted();
        let range = ranges.iter().find(|it| (it.start..it.end).contains(&offset) && !it.loc.is_default())?;
        // The first position is that of the prologue and the polls.
        let index = Some(code.lowered.sites[site_of(range.loc) as usize].position).filter(|&index| index > 0)?;
        let at = positions[index as usize];
        let within = at.caller.map(|_| format!(" in {}", at.method)).unwrap_or_default();
        Some(format!("  ; IL_{:04x}{within}", at.il_offset))
    };
    let is_call = |line: &str| ["call", "bl", "blr"].contains(&line.split_whitespace().next().unwrap_or_default());
    let names_symbol: fn(&str) -> bool = |line| line.contains("userextname");
    let anchors: [(_, Vec<u32>); 2] = [
        (names_symbol, buffer.relocs().iter().map(|it| it.offset).collect()),
        (is_call, buffer.call_sites().map(|it| it.ret_addr - 1).collect()),
    ];
    let mut lines: Vec<_> = asm.lines().map(|line| (line, None)).collect();
    for (is_anchor, offsets) in anchors {
        let found: Vec<_> = lines.iter_mut().filter(|(line, _)| is_anchor(line)).collect();
        if found.len() == offsets.len() {
            found.into_iter().zip(offsets).for_each(|(line, offset)| line.1 = place(offset));
        }
    }
    lines.into_iter().map(|(line, place)| format!("{line}{}\n", place.unwrap_or_default())).collect()
}

/// Cranelift's listing of machine instructions, less those that only its register allocator sees.
fn tidy(asm: &str) -> String {
    let real = asm.lines().filter(|line| !line.trim_start().starts_with("uninit"));
    real.map(|line| stand_ins::explain(line).replace(" label", " block") + "\n").collect()
}

pub fn debug_layout(code: &MachineCode) -> DebugLayout {
    let MachineCode { graph, lowered, .. } = code;
    let place = |&(slot, offset): &(StackSlot, i32)| Some(code.frame_offset(lowered.slots[slot]?) + offset);
    let position_of = |location| lowered.sites[site_of(location) as usize].position;
    let located = code
        .emitted
        .buffer
        .get_srclocs_sorted()
        .iter()
        .filter(|range| !range.loc.is_default() && position_of(range.loc) > 0);
    let mut il_offsets: Vec<_> =
        located.map(|range| (range.start, graph.positions[position_of(range.loc) as usize].il_offset)).collect();
    il_offsets.dedup_by_key(|&mut (_, il_offset)| il_offset);
    DebugLayout { variables: graph.variables.iter().map(place).collect(), il_offsets }
}
