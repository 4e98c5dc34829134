//! The classes that stand for instruction sets: which are supported, and who expands their members.
//!
//! A `Vector256` is two halves, so AVX is no faster than SSE. It is offered for the sake of code that has no other vector
//! path. CoreLib always has one, and is told that AVX is not there.

mod avx;
mod avx_memory;
mod bits;
mod neon;
mod neon_moves;
mod parts;
mod sse;
mod sse_floats;

use super::Translator;
use crate::Operand;
use ilrun_vm::processor::InstructionSet;
use ilrun_vm::{Error, Fault, Helper, Implementation, Method, Result, Ty};
pub(super) use parts::{Member, Parts, Shape};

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
    Some(match (class.namespace().rsplit('.').next()?, class.name()) {
        ("X86", "X86Base" | "Sse" | "Sse2") => InstructionSet::X86Base,
        ("X86", "Sse3" | "Ssse3" | "Sse41" | "Sse42" | "Popcnt") => InstructionSet::Sse42,
        ("X86", "Avx" | "Avx2" | "Fma" | "Bmi1" | "Bmi2" | "Lzcnt") => InstructionSet::Avx2,
        ("X86", "Aes" | "Pclmulqdq") => InstructionSet::Aes,
        ("Arm", "ArmBase" | "AdvSimd") => InstructionSet::ArmBase,
        ("Arm", "Crc32") => InstructionSet::ArmCrc32,
        ("Arm", "Aes") => InstructionSet::ArmAes,
        _ => return None,
    })
}

impl Translator<'_> {
    /// Whether the method being translated is told that there is AVX.
    pub(super) fn is_offered_avx(&self) -> bool {
        // Reflection asks through the getter's own body, or through a stub.
        let is_asked_directly =
            self.method.row == 0 || matches!(self.method.name(), "get_IsSupported" | "get_IsHardwareAccelerated");
        InstructionSet::Avx2.is_present() && (is_asked_directly || !self.method.owner.assembly.is_corelib())
    }

    /// Expands a member of a class, unless that is to be called.
    pub(super) fn machine_instruction(&mut self, class: Ty, method: Method) -> Result<bool> {
        let is_avx = matches!(class.name(), "Avx" | "Avx2" | "Fma");
        let is_supported =
            set_of(class).is_some_and(InstructionSet::is_present) && !matches!(method.owner.name(), "V256" | "V512");
        if method.name() == "get_IsSupported" {
            self.push_bool(is_supported && (!is_avx || self.is_offered_avx()));
            return Ok(true);
        } else if !is_supported {
            self.throw_with(Helper::Raise, &[Operand::Const(Fault::PlatformNotSupported as i64)]);
            return Ok(true);
        }
        let takes_vectors = match class.namespace() {
            _ if is_avx => self.expand_in_parts(method, |it, member| Ok(it.avx(member)))?,
            "System.Runtime.Intrinsics.Arm" => self.expand_in_parts(method, |it, member| Ok(it.neon(member)))?,
            _ => self.expand_on_vectors(method, |it, name, shape, values| it.sse(method, name, shape, values))?,
        };
        if takes_vectors || self.bit_instruction(method)? {
            return Ok(true);
        }
        // The IL of any other only calls itself.
        let has_body = method.name() == "CpuId" || matches!(method.implementation()?, Implementation::Native(_));
        if has_body { Ok(false) } else { Err(Error::unimplemented(method)) }
    }
}
