//! Finds instructions that the bytecode can do without, or join. Its operands are frame offsets, so an
//! instruction can read a field of a local struct where it lies.

use crate::bytecode::Op;
use ilrun_ir::{BinaryOp, Block, Body, Inst, Located, Operand, Place, Reg};
use ilrun_vm::offsets;

/// How many instructions ahead to look.
const WINDOW: usize = 24;

fn reads(inst: &Inst, reg: Reg) -> bool {
    let mut found = false;
    inst.for_each_use(|used| found |= used == reg);
    found
}

fn assigns(inst: &Inst, reg: Reg) -> bool {
    let mut found = false;
    inst.for_each_def(|assigned| found |= assigned == reg);
    found
}

/// Whether an instruction changes part of a register, or lends it out.
fn touches(inst: &Inst, reg: Reg) -> bool {
    let (Inst::Store { place, .. } | Inst::Clear { place, .. } | Inst::AddressOf { place, .. }) = inst else {
        return false;
    };
    matches!(place, Place::Local { reg: touched, .. } if *touched == reg)
}

fn may_write_through_pointer(inst: &Inst) -> bool {
    match inst {
        Inst::Store { place, .. } | Inst::Clear { place, .. } => matches!(place, Place::Pointer { .. }),
        other => matches!(
            other,
            Inst::Call(_) | Inst::Helper { .. } | Inst::Initialize { .. } | Inst::Atomic { .. } | Inst::Fence { .. }
        ),
    }
}

/// If the instruction at `index` only copies part of the frame into a temporary, and that part stays as it
/// is for as long as the temporary is used: the temporary, and the offset that can stand for it.
pub fn needless_copy(body: &Body, block: &Block, index: usize) -> Option<(Reg, u32)> {
    let (temporary, source, offset) = match block.insts[index].item {
        Inst::Load { dst, place: Place::Local { reg, offset }, repr, .. } if repr == repr.widened() => {
            (dst, reg, offset)
        }
        Inst::Unary { op: ilrun_ir::UnaryOp::ToI32, num: ilrun_ir::Num::I64, dst, a: Operand::Reg(reg) } => {
            (dst, reg, 0)
        }
        _ => return None,
    };
    if !body.reg(temporary).is_temporary || source == temporary {
        return None;
    }
    let mut has_changed = false;
    let (rest, is_scratch) = (&block.insts[index + 1..], body.reg(temporary).is_scratch);
    let length = rest
        .iter()
        .take(WINDOW + 1)
        .take_while(|later| !is_scratch || later.il_offset == block.insts[index].il_offset)
        .count();
    let (rest, is_dead_after) = (&rest[..length], is_scratch || !block.keeps_temporaries);
    for inst in rest.iter().take(WINDOW).map(|inst| &inst.item) {
        if (has_changed && reads(inst, temporary)) || touches(inst, temporary) {
            return None;
        }
        if assigns(inst, temporary) {
            return Some((temporary, body.reg(source).offset + offset));
        }
        has_changed |= assigns(inst, source)
            || touches(inst, source)
            || (body.reg(source).is_exposed && may_write_through_pointer(inst));
    }
    let mut is_read_late = false;
    block.terminator.for_each_use(|used| is_read_late |= used == temporary && has_changed);
    (rest.len() <= WINDOW && is_dead_after && !is_read_late).then(|| (temporary, body.reg(source).offset + offset))
}

/// One instruction that does both of these. If `reads_length`, a load is of a length that only the branch uses.
pub fn fuse_with_branch(before: Op, branch: Op, reads_length: bool) -> Option<Op> {
    Some(match (before, branch) {
        (Op::Load32 { dst, base: array, .. }, Op::IfLtI32 { to, a: index, b })
            if reads_length && b == dst && index != dst =>
        {
            Op::IfBelowLength { to, index, array }
        }
        (Op::Load32 { dst, base: array, .. }, Op::IfGeI32 { to, a: index, b })
            if reads_length && b == dst && index != dst =>
        {
            Op::IfNotBelowLength { to, index, array }
        }
        (Op::AddI32K { dst, a, b: step }, _) if dst == a => match branch {
            Op::IfBelowLength { to, index, array } if index == dst => Op::StepIfBelowLength { to, index, array, step },
            Op::IfLtI32 { to, a: index, b: bound } if index == dst => Op::StepIfBelow { to, index, bound, step },
            Op::IfLtI32K { to, a: index, b } if index == dst => Op::StepIfBelowK { to, index, bound: b, step },
            _ => return None,
        },
        _ => return None,
    })
}

/// What the front end spells out for the optimiser's sake, and the bytecode has one instruction for.
pub enum Idiom {
    Char { dst: Reg, string: Operand, index: Operand },
    Cell { dst: Reg, array: Operand, row: Operand, column: Operand, size: u32 },
}

impl Idiom {
    /// The one that these instructions begin with, and how many it takes. Only one accessor each reads a string's
    /// characters or an array's lower bounds, so a few of the instructions tell.
    #[inline]
    pub fn at(body: &Body, insts: &[Located<Inst>]) -> Option<(Idiom, usize)> {
        let Inst::Length { dst: first, object, offset } = insts[0].item else { return None };
        let item = |at: usize| insts.get(at).filter(|it| it.il_offset == insts[0].il_offset).map(|it| &it.item);
        let index_at = |at| if let Inst::Binary { op: BinaryOp::Sub, a, .. } = *item(at)? { Some(a) } else { None };
        match (offset, item(1)?, item(2)?) {
            _ if !body.reg(first).is_scratch => None,
            (offsets::LENGTH, Inst::AddressOf { place, .. }, &Inst::Index { index, .. })
                if *place == (Place::Field { object, offset: offsets::CHARS })
                    && let Inst::Load { dst, volatile: false, .. } = *item(3)? =>
            {
                Some((Idiom::Char { dst, string: object, index }, 4))
            }
            (_, &Inst::Length { offset: offsets::ELEMENTS, .. }, _)
                if offset == offsets::ELEMENTS + 8
                    && let Inst::Index { dst, size, .. } = *item(11)? =>
            {
                Some((Idiom::Cell { dst, array: object, row: index_at(2)?, column: index_at(6)?, size }, 12))
            }
            _ => None,
        }
    }
}
