//! Decodes and encodes single CIL instructions.
//!
//! A decoded instruction lies wholly within the code, and so do its targets. Whether a target is the start of an
//! instruction is left to the caller.

use crate::error::bad;
use crate::opcode::{ESCAPE, FORMS};
use crate::{BadImage, Blob, Opcode, Operand, Result, Token};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction {
    pub opcode: Opcode,
    /// An integer, an index, a raw token, a float's bits, a branch's absolute target, a switch's case count, or 0.
    pub operand: i64,
    /// The offset of the instruction that follows.
    pub next: u32,
}

impl Instruction {
    #[inline]
    pub const fn token(&self) -> Token {
        Token(self.operand as u32)
    }

    /// The absolute targets of a `switch` that was decoded from `code`. Other instructions have none.
    pub fn switch_targets<'a>(&self, code: &'a [u8]) -> impl ExactSizeIterator<Item = u32> + Clone + use<'a> {
        let next = self.next;
        let cases = if self.opcode == Opcode::Switch { self.operand as usize } else { 0 };
        let (_, words) = code.get(..next as usize).unwrap_or_default().as_rchunks();
        let table = &words[words.len().saturating_sub(cases)..];
        table.iter().map(move |&distance| next.wrapping_add(u32::from_le_bytes(distance)))
    }
}

/// Decodes the instruction at `offset`. Short and implied forms come back as the long form that they stand for.
#[inline]
pub fn decode(code: &[u8], offset: u32) -> Result<Instruction> {
    let (form, operand_bytes) = match code.get(offset as usize..) {
        Some([ESCAPE, second, rest @ ..]) => (FORMS[0x100 + usize::from(*second)], rest),
        Some([ESCAPE] | []) | None => return Err(fault("truncated: the code ends", offset)),
        Some([first, rest @ ..]) => (FORMS[usize::from(*first)], rest),
    };
    let Some(form) = form else { return Err(fault("unknown opcode", offset)) };
    let mut rest = Blob::new(operand_bytes);
    let operand = match form.operand {
        Operand::None => Ok(form.implied.into()),
        Operand::U8 => rest.byte().map(i64::from),
        Operand::I8 | Operand::ShortBranch => rest.byte().map(|byte| (byte as i8).into()),
        Operand::U16 => rest.u16().map(i64::from),
        Operand::I32 | Operand::Branch => rest.u32().map(|word| (word as i32).into()),
        Operand::F32 | Operand::Token => rest.u32().map(i64::from),
        Operand::I64 | Operand::F64 => rest.array().map(i64::from_le_bytes),
        Operand::Switch => {
            rest.u32().and_then(|cases| rest.take((cases as usize).saturating_mul(4)).map(|_| cases.into()))
        }
    };
    let operand = operand.map_err(|_| fault("truncated: the code ends in the operand", offset))?;
    let mut instruction = Instruction { opcode: form.opcode, operand, next: (code.len() - rest.rest().len()) as u32 };

    let is_inside = |target: i64| (0..code.len() as i64).contains(&target);
    let stays_inside = match form.operand {
        Operand::ShortBranch | Operand::Branch => {
            instruction.operand += i64::from(instruction.next);
            is_inside(instruction.operand)
        }
        Operand::Switch => instruction.switch_targets(code).all(|target| is_inside(target.into())),
        _ => true,
    };
    if stays_inside { Ok(instruction) } else { Err(fault("a branch leaves the code", offset)) }
}

#[cold]
fn fault(cause: &str, offset: u32) -> BadImage {
    bad!("{cause} at IL_{offset:04x}")
}

/// Appends the long form of an instruction to the code in `out`, cutting the operand to that form's width.
///
/// The operand means what it does in an [`Instruction`]. So a `switch` gets only its count: see [`encode_switch`].
pub fn encode(out: &mut Vec<u8>, opcode: Opcode, operand: i64) {
    match opcode.encoding().to_be_bytes() {
        [0, only] => out.push(only),
        escaped => out.extend(escaped),
    }
    let width = match opcode.operand() {
        Operand::None => 0,
        Operand::U8 | Operand::I8 | Operand::ShortBranch => 1,
        Operand::U16 => 2,
        Operand::I32 | Operand::F32 | Operand::Token | Operand::Branch | Operand::Switch => 4,
        Operand::I64 | Operand::F64 => 8,
    };
    let origin = if opcode.is_branch() { out.len() + width } else { 0 };
    out.extend(&operand.wrapping_sub(origin as i64).to_le_bytes()[..width]);
}

/// Appends a `switch` with its table of absolute targets.
pub fn encode_switch(out: &mut Vec<u8>, targets: &[u32]) {
    encode(out, Opcode::Switch, targets.len() as i64);
    let next = (out.len() + 4 * targets.len()) as u32;
    out.extend(targets.iter().flat_map(|target| target.wrapping_sub(next).to_le_bytes()));
}
