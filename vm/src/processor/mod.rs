//! The instruction sets that this process may use. Every `IsSupported` is answered from here.
//!
//! Sets are grouped as .NET 10 groups them, and dotnet's switches, such as `DOTNET_EnableAVX2=0`, take one away with all
//! that build on it. The functions at the end are the operations that have no portable name, for the interpreter.

mod neon;
mod x86;

pub use neon::{Neon, NeonForm};
use std::sync::LazyLock;
pub use x86::X86;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InstructionSet {
    /// With SSE and SSE2.
    X86Base,
    /// With SSE3, SSSE3, SSE4.1 and POPCNT.
    Sse42,
    /// With AVX, BMI1, BMI2, FMA and LZCNT.
    Avx2,
    /// With PCLMULQDQ.
    Aes,
    /// With AdvSimd.
    ArmBase,
    ArmCrc32,
    ArmAes,
}

static PRESENT: LazyLock<u32> = LazyLock::new(|| {
    let is_enabled = |name: &&str| {
        let value = ["DOTNET_Enable", "COMPlus_Enable"].iter().find_map(|it| std::env::var([it, *name].concat()).ok());
        value.is_none_or(|value| u32::from_str_radix(value.trim_start_matches("0x"), 16) != Ok(0))
    };
    candidates().into_iter().fold(0, |present, (set, exists, base, switches)| {
        let has_base = base.is_none_or(|base| present & 1 << base as u32 != 0);
        present | u32::from(exists && has_base && switches.iter().all(is_enabled)) << set as u32
    })
});

/// A set, whether the processor has it, the earlier set that it builds on, and its switches.
type Candidate = (InstructionSet, bool, Option<InstructionSet>, &'static [&'static str]);

#[cfg(target_arch = "x86_64")]
fn candidates() -> [Candidate; 4] {
    use InstructionSet::*;
    macro_rules! has {
        ($($feature:tt),*) => { $(is_x86_feature_detected!($feature))&&* };
    }
    [
        (X86Base, true, None, &["HWIntrinsic"]),
        (Sse42, has!("sse3", "ssse3", "sse4.1", "sse4.2", "popcnt"), Some(X86Base), &["SSE42"]),
        (Avx2, has!("avx", "avx2", "bmi1", "bmi2", "fma", "lzcnt"), Some(Sse42), &["AVX", "AVX2"]),
        (Aes, has!("aes", "pclmulqdq"), Some(X86Base), &["AES"]),
    ]
}

#[cfg(target_arch = "aarch64")]
fn candidates() -> [Candidate; 3] {
    use InstructionSet::*;
    use std::arch::is_aarch64_feature_detected;
    [
        (ArmBase, true, None, &["HWIntrinsic"]),
        (ArmCrc32, is_aarch64_feature_detected!("crc"), Some(ArmBase), &["Arm64Crc32"]),
        (ArmAes, is_aarch64_feature_detected!("aes"), Some(ArmBase), &["Arm64Aes"]),
    ]
}

/// A bit for each set that is present. IR and machine code depend on these.
#[inline]
pub fn instruction_sets() -> u32 {
    *PRESENT
}

impl InstructionSet {
    #[inline]
    pub fn is_present(self) -> bool {
        instruction_sets() & 1 << self as u32 != 0
    }
}

/// An instruction on vectors, which the interpreter runs just as compiled code does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MachineOp {
    X86(X86),
    Neon(NeonForm),
}

impl From<X86> for MachineOp {
    fn from(instruction: X86) -> MachineOp {
        MachineOp::X86(instruction)
    }
}

impl From<NeonForm> for MachineOp {
    fn from(form: NeonForm) -> MachineOp {
        MachineOp::Neon(form)
    }
}

impl MachineOp {
    pub fn number(self) -> u16 {
        match self {
            MachineOp::X86(instruction) => instruction as u16,
            MachineOp::Neon(form) => (X86::ALL.len() + form.number()) as u16,
        }
    }

    pub fn numbered(number: u16) -> MachineOp {
        match usize::from(number).checked_sub(X86::ALL.len()) {
            Some(number) => NeonForm::numbered(number).into(),
            None => X86::ALL[usize::from(number)].into(),
        }
    }

    /// Its set must be present. A form that the architecture lacks ends the process.
    pub fn execute(self, operands: [[u8; 16]; 2]) -> [u8; 16] {
        let set = match self {
            MachineOp::X86(instruction) => instruction.set(),
            MachineOp::Neon(form) => form.set(),
        };
        match self {
            #[cfg(target_arch = "x86_64")]
            // SAFETY: its set is present.
            MachineOp::X86(instruction) if set.is_present() => unsafe { instruction.execute(operands) },
            #[cfg(target_arch = "aarch64")]
            // SAFETY: its set is present.
            MachineOp::Neon(form) if set.is_present() => unsafe { form.execute(operands) },
            _ => unreachable!("the front end uses {self:?} only where there is {set:?}"),
        }
    }
}

/// Returns what an instruction gives, if its set is present.
macro_rules! return_if_present {
    ($set:ident, $instruction:ident($($argument:expr),*)) => {
        #[cfg(target_arch = "x86_64")]
        if InstructionSet::$set.is_present() {
            // SAFETY: the processor has the instruction.
            return unsafe { std::arch::x86_64::$instruction($($argument),*) }.into();
        }
    };
}

/// The places of the bits that are set, lowest first.
fn places(mask: u64) -> impl Iterator<Item = u32> {
    (0..u64::BITS).filter(move |place| mask >> place & 1 != 0)
}

/// Gathers the bits that a mask picks at the low end.
pub fn extract_bits(value: u64, mask: u64) -> u64 {
    return_if_present!(Avx2, _pext_u64(value, mask));
    places(mask).enumerate().map(|(to, from)| (value >> from & 1) << to).sum()
}

/// Spreads the low bits over the places that a mask picks.
pub fn deposit_bits(value: u64, mask: u64) -> u64 {
    return_if_present!(Avx2, _pdep_u64(value, mask));
    places(mask).enumerate().map(|(from, to)| (value >> from & 1) << to).sum()
}

/// Takes the low 32 or 64 bits of `data` into a checksum with Castagnoli's polynomial.
pub fn crc32c(crc: u32, data: u64, bits: u32) -> u64 {
    if bits == 64 {
        return_if_present!(Sse42, _mm_crc32_u64(crc.into(), data));
    } else {
        return_if_present!(Sse42, _mm_crc32_u32(crc, data as u32));
    }
    let step = |crc: u32, bit| crc >> 1 ^ if (crc ^ (data >> bit) as u32) & 1 != 0 { 0x82F6_3B78 } else { 0 };
    (0..bits).fold(crc, step).into()
}

/// The quotient of a number of two words, or zero if that would not fit in one.
pub extern "C" fn divide_wide(lower: u64, upper: u64, divisor: u64) -> u64 {
    if upper >= divisor {
        return 0;
    }
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the quotient fits, so the instruction does not fault.
    unsafe {
        let mut quotient = lower;
        std::arch::asm!("div {}", in(reg) divisor, inout("rax") quotient, inout("rdx") upper => _, options(pure, nomem, nostack));
        quotient
    }
    #[cfg(not(target_arch = "x86_64"))]
    (((u128::from(upper) << 64 | u128::from(lower)) / u128::from(divisor)) as u64)
}
