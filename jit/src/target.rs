//! What the compiler must know about a processor, beyond what Cranelift sees to.

use crate::{Error, Settings, internal};
use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::isa::TargetIsa;

#[derive(Clone, Copy)]
pub struct Target {
    /// Whether other threads may see plain loads and stores out of order.
    pub is_weakly_ordered: bool,
    /// Whether a direct call reaches all of code memory. If not, calls go through entry cells.
    pub calls_directly: bool,
}

impl Target {
    pub fn of(isa: &dyn TargetIsa, settings: &Settings) -> Target {
        let is_arm = isa.name() == "aarch64";
        // AArch64's calls reach 128 MiB, which covers packed code memory but not paged.
        Target { is_weakly_ordered: is_arm, calls_directly: !(is_arm && settings.needs_paged_code()) }
    }
}

/// Points the direct call whose four bytes these are at what lies `distance` after them.
pub fn link_call(kind: Reloc, bytes: &mut [u8; 4], distance: i64) -> Result<(), Error> {
    let linked = match kind {
        Reloc::X86CallPCRel4 if let Ok(distance) = i32::try_from(distance) => distance as u32,
        Reloc::Arm64Call if (-1 << 27..1 << 27).contains(&distance) => {
            u32::from_le_bytes(*bytes) | (distance >> 2) as u32 & ((1 << 26) - 1)
        }
        _ => return Err(internal((kind, distance))),
    };
    *bytes = linked.to_le_bytes();
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_arm_call_is_linked_within_its_reach_and_refused_beyond() {
        let link = |distance| {
            let mut call = 0x9400_0000_u32.to_le_bytes();
            link_call(Reloc::Arm64Call, &mut call, distance).ok().map(|()| u32::from_le_bytes(call))
        };
        assert_eq!([-4, (1 << 27) - 4, -1 << 27].map(link), [0x97FF_FFFF, 0x95FF_FFFF, 0x9600_0000].map(Some));
        assert_eq!([1 << 27, (-1 << 27) - 4].map(link), [None; 2]);
    }
}
