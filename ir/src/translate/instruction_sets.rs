//! The classes that stand for instruction sets: which are supported, and who expands their members.
//!
//! CoreLib has no portable vector code for `SearchValues`, Base64 and hexadecimal, but needs only a few operations of
//! SSE2 and SSSE3 for them. Those classes are told that both are there on any processor.

use super::Translator;
use crate::Operand;
use ilrun_vm::processor::InstructionSet;
use ilrun_vm::{Error, Fault, Helper, Implementation, Method, Result, Ty};

/// The class that stands for an instruction set, if this is one or is nested in one.
pub(super) fn instruction_class(mut class: Ty) -> Result<Option<Ty>> {
    while matches!(class.name(), "X64" | "Arm64" | "VL" | "V256" | "V512") && class.namespace().is_empty() {
        let Some(outer) = class.enclosing()? else { break };
        class = outer;
    }
    Ok((class.namespace().starts_with("System.Runtime.Intrinsics.") && !class.is_value_type()).then_some(class))
}

/// The set that a class needs, if all its members are implemented.
fn set_of(class: Ty) -> Option<InstructionSet> {
    Some(match class.name() {
        "X86Base" | "Sse" | "Sse2" => InstructionSet::X86Base,
        "Sse3" | "Ssse3" | "Sse41" | "Sse42" | "Popcnt" => InstructionSet::Sse42,
        "Bmi1" | "Bmi2" | "Lzcnt" => InstructionSet::Avx2,
        "ArmBase" => InstructionSet::ArmBase,
        "Crc32" => InstructionSet::ArmCrc32,
        _ => return None,
    })
}

fn may_use_sse(class: Ty) -> Result<bool> {
    Ok(match (class.namespace(), class.name()) {
        _ if !class.assembly.is_corelib() => false,
        ("System.Buffers" | "System.Buffers.Text", _)
        | ("System", "HexConverter" | "Guid")
        | ("", "WideningLoader") => true,
        _ => class.enclosing()?.map_or(Ok(false), may_use_sse)?,
    })
}

impl Translator<'_> {
    /// Expands a member of a class, unless that is to be called.
    pub(super) fn machine_instruction(&mut self, class: Ty, method: Method) -> Result<bool> {
        let is_supported = set_of(class).is_some_and(InstructionSet::is_present)
            || (matches!(method.owner.name(), "Sse2" | "Ssse3") && may_use_sse(self.method.owner)?);
        if method.name() == "get_IsSupported" {
            self.push_bool(is_supported);
        } else if !is_supported {
            self.throw_with(Helper::Raise, &[Operand::Const(Fault::PlatformNotSupported as i64)]);
        } else if !self.expand_on_vectors(method, |it, name, shape, values| it.sse(method, name, shape, values))?
            && !self.bit_instruction(method)?
        {
            // The IL of any other only calls itself.
            let has_body = method.name() == "CpuId" || matches!(method.implementation()?, Implementation::Native(_));
            return if has_body { Ok(false) } else { Err(Error::unimplemented(method)) };
        }
        Ok(true)
    }
}
