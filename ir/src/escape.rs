//! Escape analysis for the address of a local: whether it can outlast the call that it was taken for.
//!
//! If it cannot, the local dies with its last use, and the code of a loop may work on its own copy of it. The analysis
//! follows the address through its block, and a few calls deep into callees whose IR exists already. It loads nothing,
//! and whatever it cannot follow counts as an escape.

use crate::{Block, Body, Callee, Inst, OpenBody, Operand, Place, Reg};

/// How many calls, and addresses of fields, to follow.
const MAX_DEPTH: u32 = 4;

fn is_read(reg: Reg, for_each_use: impl FnOnce(&mut dyn FnMut(Reg))) -> bool {
    let mut found = false;
    for_each_use(&mut |used| found |= used == reg);
    found
}

/// Whether the address that this instruction of a block gives may be kept.
pub fn result_escapes(body: &Body, block: &Block, index: usize, depth: u32) -> bool {
    let Inst::AddressOf { dst: address, .. } = block.insts[index].item else { return true };
    if !body.reg(address).is_temporary {
        return true;
    }
    for later in index + 1..block.insts.len() {
        if keeps(body, block, later, address, depth) {
            return true;
        }
        if is_read(address, |visit| block.insts[later].item.for_each_def(visit)) {
            return false;
        }
    }
    block.keeps_temporaries || is_read(address, |visit| block.terminator.for_each_use(visit))
}

/// The later instructions of a block that use the address which this one gives, or that of a field there.
pub(crate) fn uses_of_address(block: &Block, index: usize) -> Vec<usize> {
    let (mut holders, mut uses) = (Vec::new(), Vec::new());
    block.insts[index].item.for_each_def(|reg| holders.push(reg));
    for (later, inst) in block.insts.iter().enumerate().skip(index + 1) {
        let is_use = holders.iter().any(|&holder| is_read(holder, |visit| inst.item.for_each_use(visit)));
        uses.extend(is_use.then_some(later));
        inst.item.for_each_def(|reg| holders.retain(|&holder| holder != reg));
        match inst.item {
            Inst::AddressOf { dst, .. } if is_use => holders.push(dst),
            _ if holders.is_empty() => break,
            _ => {}
        }
    }
    uses
}

/// Whether an instruction may keep the address that is in a register.
fn keeps(body: &Body, block: &Block, index: usize, address: Reg, depth: u32) -> bool {
    let (inst, operand) = (&block.insts[index].item, Operand::Reg(address));
    match *inst {
        _ if !is_read(address, |visit| inst.for_each_use(visit)) => false,
        _ if depth == MAX_DEPTH => true,
        Inst::Check { .. } => false,
        Inst::Load { place, .. } | Inst::Clear { place, .. } => !matches!(place, Place::Pointer { .. }),
        Inst::Store { place, src, .. } => src == operand || !matches!(place, Place::Pointer { .. }),
        Inst::AddressOf { place: Place::Pointer { .. }, .. } => result_escapes(body, block, index, depth + 1),
        Inst::Call(ref call) if let Callee::Direct(method) = call.callee => {
            let mut parameters = (0..).zip(&call.args).filter(|(_, arg)| **arg == operand);
            let callee = OpenBody::prepared(method).or_else(|| OpenBody::prepared(method.shared_template()?));
            let callee = callee.filter(|_| !method.is_editable());
            callee.is_none_or(|callee| parameters.any(|(number, _)| parameter_escapes(&callee, Reg(number), depth + 1)))
        }
        _ => true,
    }
}

fn parameter_escapes(body: &Body, parameter: Reg, depth: u32) -> bool {
    body.blocks.values().any(|block| {
        is_read(parameter, |visit| block.terminator.for_each_use(visit))
            || (0..block.insts.len()).any(|index| keeps(body, block, index, parameter, depth))
    })
}
