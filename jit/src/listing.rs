//! What the compiler tells tools about a function: its stages as text, and where its variables and statements are.

use crate::generate::MachineCode;
use crate::graph::StackSlot;
use crate::print::print;
use crate::x86;
use ilrun_vm::Symbol;
use ilrun_vm::events::{DebugLayout, Listing};
use std::ops::Range;

/// Its stages as text, if the code was generated to be listed.
pub fn list(code: &MachineCode) -> Option<Listing> {
    let (clif, symbols) = (code.clif.as_ref()?, &code.lowered.symbols);
    let asm = match &code.emitted.text {
        Some(text) => locate(&annotate(&text.replace(" label", " block"), symbols), code),
        None => disassemble(code),
    };
    Some(Listing { ssa: print(&code.graph, &code.cfg), clif: annotate(clif, symbols), asm })
}

/// The place in the IL that an offset comes from, as a comment.
fn place(code: &MachineCode, offset: u32) -> Option<String> {
    // The first position is that of the prologue and the polls.
    let index = Some(code.lowered.site(code.emitted.location_at(offset)?.1).position).filter(|&index| index > 0)?;
    let at = code.graph.positions[index as usize];
    let within = at.caller.map(|_| format!(" in {}", at.method)).unwrap_or_default();
    Some(format!("  ; IL_{:04x}{within}", at.il_offset))
}

/// x86-64 code has changed since Cranelift wrote it, so it is read from its bytes.
fn disassemble(code: &MachineCode) -> String {
    let emitted = &code.emitted;
    let line = |(offsets, text): (Range<u32>, String)| {
        let relocation = emitted.relocations.iter().find(|it| offsets.contains(&it.offset));
        let symbol = relocation.and_then(|it| code.symbol_of(it)).map(|it| code.lowered.symbols[it as usize]);
        let place = (symbol.is_some() || text.starts_with("call")).then(|| place(code, offsets.start)).flatten();
        let name = symbol.map(|symbol| format!("  ; {symbol}"));
        format!("  {:#06x}  {text}{}{}\n", offsets.start, name.unwrap_or_default(), place.unwrap_or_default())
    };
    let end = emitted.data_start.map_or(emitted.bytes.len(), |end| end as usize);
    x86::instructions(&emitted.bytes[..end]).map(line).collect()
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
    let is_call = |line: &str| ["call", "bl", "blr"].contains(&line.split_whitespace().next().unwrap_or_default());
    let names_symbol: fn(&str) -> bool = |line| line.contains("userextname");
    let anchors: [(_, Vec<u32>); 2] = [
        (names_symbol, code.emitted.relocations.iter().map(|it| it.offset).collect()),
        (is_call, code.emitted.calls.iter().map(|it| it.return_offset - 1).collect()),
    ];
    let mut lines: Vec<_> = asm.lines().map(|line| (line, None)).collect();
    for (is_anchor, offsets) in anchors {
        let found: Vec<_> = lines.iter_mut().filter(|(line, _)| is_anchor(line)).collect();
        if found.len() == offsets.len() {
            found.into_iter().zip(offsets).for_each(|(line, offset)| line.1 = place(code, offset));
        }
    }
    lines.into_iter().map(|(line, place)| format!("{line}{}\n", place.unwrap_or_default())).collect()
}

pub fn debug_layout(code: &MachineCode) -> DebugLayout {
    let MachineCode { graph, lowered, emitted, .. } = code;
    let place = |&(slot, offset): &(StackSlot, i32)| Some(emitted.frame_offset(lowered.slots[slot]?) + offset);
    let positions = emitted.locations.iter().map(|(range, location)| (range.start, lowered.site(*location).position));
    let located = positions.filter(|&(_, position)| position > 0);
    let mut il_offsets: Vec<_> = located.map(|(start, it)| (start, graph.positions[it as usize].il_offset)).collect();
    il_offsets.dedup_by_key(|&mut (_, il_offset)| il_offset);
    DebugLayout { variables: graph.variables.iter().map(place).collect(), il_offsets }
}
