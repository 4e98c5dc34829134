//! What the compiler tells tools about a function: its stages as text, and where its variables and statements are.

use crate::generate::MachineCode;
use crate::graph::{Graph, Op, StackSlot};
use crate::lower::Lowered;
use crate::placement::site_of;
use crate::print::print;
use ilrun_ir::{Inst, Operand, Place};
use ilrun_vm::events::{DebugLayout, Listing};
use ilrun_vm::{Helper, Method, exit_stub, preserving_stub};
use rustc_hash::FxHashMap;

/// Its stages as text, if the code was generated to be listed.
pub fn list(method: Method, code: &MachineCode) -> Option<Listing> {
    let (clif, asm) = (code.clif.as_ref()?, code.emitted.vcode.as_ref()?);
    let symbols = Symbols::of(method, &code.graph, &code.lowered);
    Some(Listing {
        ssa: print(&code.graph, &code.cfg, &symbols.addresses),
        clif: symbols.annotate(clif),
        asm: symbols.annotate(&tidy(asm)),
    })
}

/// What the run-time addresses in a function stand for.
struct Symbols {
    addresses: FxHashMap<u64, String>,
    /// For each of Cranelift's user names.
    callees: Vec<String>,
}

impl Symbols {
    fn of(method: Method, graph: &Graph, lowered: &Lowered) -> Symbols {
        let operands = graph.nodes.values().filter_map(|node| match node.op {
            Op::Const(Operand::Const(_)) => None,
            Op::Const(operand) => Some(operand),
            Op::New(ty) | Op::NewVector(ty) | Op::Cast { ty, .. } | Op::CheckBox(ty) | Op::Initialize(ty) => {
                Some(Operand::Type(ty))
            }
            Op::Target(method) => Some(Operand::Method(method)),
            _ => None,
        });
        let mut addresses = FxHashMap::default();
        for operand in operands {
            addresses.extend(operand.bits().map(|bits| (bits as u64, operand.to_string())));
        }
        addresses
            .extend(Helper::ALL.iter().map(|helper| (helper.function() as usize as u64, format!("helper {helper:?}"))));
        addresses.extend([exit_stub(), preserving_stub()].map(|stub| (stub as u64, "into the runtime".to_owned())));
        let inlined = graph.inlining.iter().filter(|call| call.refusal.is_none()).map(|call| call.callee);
        let bodies: Vec<_> = inlined.chain([method]).filter_map(ilrun_ir::prepared).collect();
        for inst in bodies.iter().flat_map(|body| body.blocks.values()).flat_map(|block| &block.insts) {
            if let Inst::Load { place, .. } | Inst::Store { place, .. } | Inst::AddressOf { place, .. } = inst.item
                && let Place::Static { field, address } = place
            {
                addresses.insert(address as u64, field.to_string());
            }
        }
        Symbols { callees: lowered.callees.iter().map(Method::to_string).collect(), addresses }
    }

    /// Names, at the end of each line, the address or the function in it.
    fn annotate(&self, text: &str) -> String {
        let name = |word: &str| match (word.strip_prefix("0x"), word.strip_prefix("userextname")) {
            (Some(digits), _) => self.addresses.get(&u64::from_str_radix(&digits.replace('_', ""), 16).ok()?),
            (_, Some(index)) => self.callees.get(index.parse::<usize>().ok()?),
            _ => self.callees.get(word.strip_prefix("u0:")?.parse::<usize>().ok()?),
        };
        let annotated = |line: &str| {
            let mut words = line.split(|c: char| !c.is_ascii_alphanumeric() && !"_:".contains(c));
            words.find_map(name).map_or_else(|| format!("{line}\n"), |name| format!("{line}  ; {name}\n"))
        };
        text.lines().map(annotated).collect()
    }
}

/// Cranelift's listing of machine instructions, less those that only its register allocator sees.
fn tidy(asm: &str) -> String {
    let real = asm.lines().filter(|line| !line.trim_start().starts_with("uninit"));
    real.map(|line| line.replace(" label", " block") + "\n").collect()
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
