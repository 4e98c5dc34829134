//! The x86 instructions that Cranelift cannot write, by way of one that it can.
//!
//! `xchg [b + displacement], a` reads two registers and leaves its result in the second, as `crc32 a, b` does, and is at
//! least as long. So lowering writes that *stand-in*, with a trap code that names the real instruction. Cranelift allocates
//! the registers and reports where each trapping instruction is, and the bytes there are then replaced. Spare bytes become
//! prefixes that do nothing.

use crate::Error;
use crate::error::internal;
use cranelift_codegen::ir::{MemFlagsData, TrapCode};
use cranelift_codegen::{Final, MachBufferFinalized};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StandIn {
    Pext,
    Pdep,
    Crc32,
    /// Cranelift has these three, but lets their result go to any register. Many processors then wait for what that held.
    Tzcnt,
    Lzcnt,
    Popcnt,
}

const FIRST_CODE: u8 = 16;
const FIRST_DISPLACEMENT: u32 = 0x5EED_0000;
const IDLE_PREFIX: u8 = 0x2E;

impl StandIn {
    const ALL: [StandIn; 6] = {
        use StandIn::*;
        [Pext, Pdep, Crc32, Tzcnt, Lzcnt, Popcnt]
    };

    pub fn flags(self) -> MemFlagsData {
        MemFlagsData::new().with_trap_code(Some(TrapCode::unwrap_user(FIRST_CODE + self as u8)))
    }

    /// It takes four bytes, and shows in a listing.
    pub fn displacement(self) -> u32 {
        FIRST_DISPLACEMENT + self as u32
    }
}

/// A line of Cranelift's listing, with any stand-in in it told as what it becomes.
pub fn explain(line: &str) -> String {
    let explained = |kind: StandIn| {
        let (_, operands) = line.trim().strip_prefix("xchg")?.split_once(' ')?;
        let (result, base) = operands.strip_suffix(')')?.split_once(&format!(", {:#x}(", kind.displacement()))?;
        Some(format!("  {} {base}, {result}", format!("{kind:?}").to_lowercase()))
    };
    StandIn::ALL.into_iter().find_map(explained).unwrap_or_else(|| line.to_owned())
}

pub fn replace_all(code: &mut MachBufferFinalized<Final>) -> Result<(), Error> {
    let kind = |code: TrapCode| StandIn::ALL.get(usize::from(code.as_raw().get().checked_sub(FIRST_CODE)?));
    let found: Vec<_> = code.traps().iter().filter_map(|trap| Some((trap.offset, *kind(trap.code)?))).collect();
    found.into_iter().try_for_each(|(offset, kind)| {
        let bytes = &mut code.data_mut()[offset as usize..];
        replace(bytes, kind).ok_or_else(|| internal(("not a stand-in", kind, bytes.first_chunk::<8>())))
    })
}

fn replace(bytes: &mut [u8], kind: StandIn) -> Option<()> {
    let has_rex = bytes[0] >> 4 == 4;
    let rex = if has_rex { bytes[0] } else { 0x40 };
    let &[0x87, operands @ 0x80..=0xBF, ref rest @ ..] = &bytes[has_rex.into()..] else { return None };
    let has_index_byte = operands & 7 == 4;
    let displacement = u32::from_le_bytes(*rest.get(has_index_byte.into()..)?.first_chunk()?);
    if displacement != kind.displacement() || rex & 2 != 0 || (has_index_byte && rest[0] != 0x24) {
        return None;
    }
    let length = usize::from(has_rex) + usize::from(has_index_byte) + 6;
    let (registers, result) = (operands | 0xC0, (rex & 4) << 1 | operands >> 3 & 7);
    let vex =
        |prefix: u8| [0xC4, !(rex << 5) & 0xE0 | 2, (rex & 8) << 4 | (!result & 0xF) << 3 | prefix, 0xF5, registers];
    let count = |opcode: u8| [0xF3, rex, 0x0F, opcode, registers];
    let real: &[u8] = match kind {
        StandIn::Pext => &vex(2),
        StandIn::Pdep => &vex(3),
        StandIn::Crc32 => &[0xF2, rex, 0x0F, 0x38, 0xF1, registers],
        StandIn::Tzcnt => &count(0xBC),
        StandIn::Lzcnt => &count(0xBD),
        StandIn::Popcnt => &count(0xB8),
    };
    let (spare, room) = bytes[..length].split_at_mut(length - real.len());
    spare.fill(IDLE_PREFIX);
    room.copy_from_slice(real);
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn replaced(start: &[u8], kind: StandIn) -> Option<Vec<u8>> {
        let mut bytes = [start, &kind.displacement().to_le_bytes()].concat();
        replace(&mut bytes, kind).map(|()| bytes)
    }

    #[test]
    fn registers_carry_over_and_any_other_instruction_is_refused() {
        // xchg [r12 + ..], r9
        let extracts = [0x2E, 0x2E, 0x2E, 0xC4, 0x42, 0xB2, 0xF5, 0xCC];
        assert_eq!(replaced(&[0x4D, 0x87, 0x8C, 0x24], StandIn::Pext).unwrap(), extracts);
        // xchg [rsi + ..], eax
        assert_eq!(replaced(&[0x87, 0x86], StandIn::Crc32).unwrap(), [0xF2, 0x40, 0x0F, 0x38, 0xF1, 0xC6]);
        assert_eq!(replaced(&[0x48, 0x8B, 0x86], StandIn::Crc32), None);
    }

    #[test]
    fn a_listing_tells_the_real_instruction() {
        assert_eq!(explain("  xchgq %r11, 0x5eed0000(%rdi)"), "  pext %rdi, %r11");
        assert_eq!(explain("  leaq 0x5eed0000(%rdi), %rax"), "  leaq 0x5eed0000(%rdi), %rax");
    }
}
