//! What the compiler must know about a processor, beyond what Cranelift sees to.

use crate::error::internal;
use crate::relocatable::RelocationKind;
use crate::{Error, Settings};
use cranelift_codegen::isa::{self, OwnedTargetIsa, TargetIsa};
use cranelift_codegen::settings::{Configurable, Flags};
use std::hash::{Hash, Hasher};

#[derive(Clone, Copy)]
pub struct Target {
    /// Whether other threads may see plain loads and stores out of order.
    pub is_weakly_ordered: bool,
    /// Whether a direct call reaches all of code memory. If not, calls go through entry cells.
    pub calls_directly: bool,
    /// Whether it has instructions that round a float to a whole number, as x86-64 has only with SSE4.1.
    pub can_round: bool,
    /// Whether it is an x86-64 with SSSE3, for which Cranelift has operations of their own.
    pub has_ssse3: bool,
    pub is_x86: bool,
    /// How many integer registers a call preserves, beside those of the frame and the thread.
    pub callee_saved: usize,
}

impl Target {
    pub fn of(isa: &dyn TargetIsa, settings: &Settings) -> Target {
        let is_arm = isa.name() == "aarch64";
        // AArch64's calls reach 128 MiB, which covers packed code memory but not paged.
        Target {
            is_weakly_ordered: is_arm,
            calls_directly: !(is_arm && settings.needs_paged_code()),
            can_round: isa.has_round(),
            callee_saved: if is_arm { 9 } else { 4 },
            is_x86: isa.name() == "x64",
            has_ssse3: isa.has_x86_pshufb_lowering(),
        }
    }
}

/// Cranelift's back end for the baseline processor of a target triple, or else for this very processor.
pub fn isa(triple: Option<&str>, settings: &Settings) -> Result<OwnedTargetIsa, Error> {
    let builder = match triple {
        Some(triple) => isa::lookup_by_name(triple).map_err(|cause| Error::NoBackEnd(format!("{triple}: {cause}")))?,
        None => cranelift_native::builder().map_err(|cause| Error::NoBackEnd(format!("this processor: {cause}")))?,
    };
    let mut flags = cranelift_codegen::settings::builder();
    for (name, value) in [
        // Our own passes have done the optimising, and Cranelift's would hide pointers from the collector.
        ("opt_level", "none"),
        ("regalloc_algorithm", "backtracking"),
        ("preserve_frame_pointers", "true"),
        ("enable_pinned_reg", "true"),
        ("unwind_info", "false"),
        ("enable_verifier", if settings.verify { "true" } else { "false" }),
    ] {
        flags.set(name, value).map_err(internal)?;
    }
    builder.finish(Flags::new(flags)).map_err(internal)
}

/// Hashes all about this processor that the code for it depends on.
pub fn hash_processor(hasher: &mut impl Hasher) {
    let isa = isa(None, &Settings::default()).ok();
    (isa.as_ref().map(|isa| isa.isa_flags_hash_key()), ilrun_ir::has_fused_multiply_add()).hash(hasher);
    ilrun_vm::processor::instruction_sets().hash(hasher);
}

/// Points the direct call whose four bytes these are at what lies `distance` after them.
pub fn link_call(kind: RelocationKind, bytes: &mut [u8; 4], distance: i64) -> Result<(), Error> {
    let linked = match kind {
        RelocationKind::X86Call if let Ok(distance) = i32::try_from(distance) => distance as u32,
        RelocationKind::Arm64Call if (-1 << 27..1 << 27).contains(&distance) => {
            u32::from_le_bytes(*bytes) & !((1 << 26) - 1) | (distance >> 2) as u32 & ((1 << 26) - 1)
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
            let mut call = 0x9400_0123_u32.to_le_bytes();
            link_call(RelocationKind::Arm64Call, &mut call, distance).ok().map(|()| u32::from_le_bytes(call))
        };
        assert_eq!([-4, (1 << 27) - 4, -1 << 27].map(link), [0x97FF_FFFF, 0x95FF_FFFF, 0x9600_0000].map(Some));
        assert_eq!([1 << 27, (-1 << 27) - 4].map(link), [None; 2]);
    }
}
