//! The x86 instructions that Cranelift lacks, by way of one that it has.
//!
//! `xchg [b + displacement], a` reads two registers and leaves its result in the second, as `crc32 a, b` does, and is
//! longer. So lowering writes that with a trap code that names the real instruction. Cranelift allocates the registers and
//! reports where each trapping instruction is, and the bytes there are then replaced. Spare bytes become prefixes that do
//! nothing.

use crate::Error;
use crate::error::internal;
use cranelift_codegen::ir::TrapCode;
use cranelift_codegen::{Final, MachBufferFinalized};
use ilrun_ir::{BinaryOp, Num};

/// In the order of their trap codes.
pub const INSTRUCTIONS: [(BinaryOp, Num); 4] = [
    (BinaryOp::ExtractBits, Num::I64),
    (BinaryOp::DepositBits, Num::I64),
    (BinaryOp::Crc32C, Num::I64),
    (BinaryOp::Crc32C, Num::I32),
];
const FIRST_CODE: u8 = 16;
/// Plus the instruction's index. It takes four bytes, and shows in a listing.
const DISPLACEMENT: i64 = 0x5EED_0000;
const IDLE_PREFIX: u8 = 0x2E;

/// The trap code and the displacement of an instruction's stand-in.
pub fn marks(op: BinaryOp, num: Num) -> (TrapCode, i64) {
    let index = INSTRUCTIONS.iter().position(|&known| known == (op, num)).or_else(|| {
        // These give the same on operands that have been widened.
        INSTRUCTIONS.iter().position(|&known| known == (op, Num::I64))
    });
    let index = index.expect("it has a stand-in");
    (TrapCode::unwrap_user(FIRST_CODE + index as u8), DISPLACEMENT + index as i64)
}

/// What a line of Cranelift's listing stands for.
pub fn meant_by(line: &str) -> Option<(BinaryOp, Num)> {
    let is_in_line = |index: &usize| line.contains(&format!("{:#x}(", DISPLACEMENT + *index as i64));
    (0..INSTRUCTIONS.len()).filter(|_| line.contains("xchg")).find(is_in_line).map(|index| INSTRUCTIONS[index])
}

pub fn replace_all(code: &mut MachBufferFinalized<Final>) -> Result<(), Error> {
    let meant = |code: TrapCode| INSTRUCTIONS.get(usize::from(code.as_raw().get().checked_sub(FIRST_CODE)?));
    let found: Vec<_> = code.traps().iter().filter_map(|trap| Some((trap.offset, *meant(trap.code)?))).collect();
    found
        .into_iter()
        .try_for_each(|(offset, instruction)| replace(&mut code.data_mut()[offset as usize..], instruction))
}

fn replace(bytes: &mut [u8], instruction: (BinaryOp, Num)) -> Result<(), Error> {
    let (rex, operands, length) = match *bytes {
        [rex @ (0x48 | 0x49 | 0x4C | 0x4D), 0x87, operands @ 0x80..=0xBF, 0x24, ..] if operands & 7 == 4 => {
            (rex, operands, 8)
        }
        [rex @ (0x48 | 0x49 | 0x4C | 0x4D), 0x87, operands @ 0x80..=0xBF, ..] if operands & 7 != 4 => {
            (rex, operands, 7)
        }
        _ => return Err(internal(("not a stand-in", bytes.first_chunk::<4>()))),
    };
    let (registers, result) = (operands | 0xC0, (rex & 4) << 1 | operands >> 3 & 7);
    let vex = |prefix: u8| [0xC4, !(rex << 5) & 0xE0 | 2, 0x80 | (!result & 0xF) << 3 | prefix, 0xF5, registers];
    let real: &[u8] = match instruction {
        (BinaryOp::ExtractBits, _) => &vex(2),
        (BinaryOp::DepositBits, _) => &vex(3),
        (_, num) => &[0xF2, if num == Num::I64 { rex } else { rex & !8 }, 0x0F, 0x38, 0xF1, registers],
    };
    let (spare, room) = bytes[..length].split_at_mut(length - real.len());
    spare.fill(IDLE_PREFIX);
    room.copy_from_slice(real);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn registers_carry_over_and_any_other_instruction_is_refused() {
        // xchg [r12 + 0], r9
        let mut bytes = [0x4D, 0x87, 0x8C, 0x24, 0, 0, 0, 0];
        replace(&mut bytes, (BinaryOp::ExtractBits, Num::I64)).unwrap();
        assert_eq!(bytes, [0x2E, 0x2E, 0x2E, 0xC4, 0x42, 0xB2, 0xF5, 0xCC]);
        // xchg [rsi + 0], rax
        let mut bytes = [0x48, 0x87, 0x86, 0, 0, 0, 0];
        replace(&mut bytes, (BinaryOp::Crc32C, Num::I32)).unwrap();
        assert_eq!(bytes, [0x2E, 0xF2, 0x40, 0x0F, 0x38, 0xF1, 0xC6]);
        assert!(replace(&mut bytes, (BinaryOp::Crc32C, Num::I32)).is_err());
    }
}
