//! Baseline code as text, for tools.

use crate::relocatable::{Relocatable, Relocation, RelocationKind};
use crate::x86::instructions;
use ilrun_vm::events::Listing;
use ilrun_vm::{CallSite, Spot};
use std::ops::Range;

pub fn list(code: &Relocatable) -> Listing {
    let (blueprint, scopes) = (&code.blueprint, code.scopes().unwrap_or_default());
    let name = |&Relocation { kind, symbol, .. }: &Relocation| match kind {
        RelocationKind::Routine(routine) => format!("  ; {routine:?}"),
        _ => format!("  ; {}", code.symbols[symbol as usize]),
    };
    let place = |&CallSite { spot: Spot { scope, il_offset }, .. }: &CallSite| {
        let inlined = scopes.get(scope as usize).filter(|scope| scope.caller.is_some());
        format!("  ; IL_{il_offset:04x}{}", inlined.map(|scope| format!(" in {}", scope.method)).unwrap_or_default())
    };
    let line = |(offsets, text): (Range<u32>, String)| {
        let name = blueprint.relocations.iter().find(|it| offsets.contains(&it.offset)).map(name);
        let place = blueprint.layout.call_sites.iter().find(|it| it.return_offset == offsets.end).map(place);
        format!("  {:#06x}  {text}{}{}\n", offsets.start, name.unwrap_or_default(), place.unwrap_or_default())
    };
    let skipped = "  ; baseline code is written straight from the IR\n";
    Listing { ssa: skipped.into(), clif: skipped.into(), asm: instructions(&blueprint.bytes).map(line).collect() }
}
