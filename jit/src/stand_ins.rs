//! The instructions that Cranelift cannot write, by way of ones that it can.
//!
//! Lowering writes a *stand-in* that uses registers as the real instruction does, at a site that names the real one.
//! Cranelift allocates the registers, and the instruction is then exchanged. Code for another processor than the one that
//! the IR was made on keeps its stand-ins, since it is only ever a rehearsal.

use crate::emitted::Emitted;
use crate::lower::{Lowered, Role};
use iced_x86::{Code, EncodingKind, Instruction, Mnemonic, OpKind};
use ilrun_vm::processor::{MachineOp, X86};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum StandIn {
    /// For x86's `imul`, by the codes for 32 and for 64 bits.
    Integer([Code; 2]),
    /// For an addition of bytes with unsigned saturation, or for Arm's `bsl` if it updates its first operand.
    Vector(MachineOp),
}

/// The codes without and with AVX, and any immediate.
fn codes_of(instruction: X86) -> ([Code; 2], Option<u8>) {
    use Code::*;
    let carryless = [Pclmulqdq_xmm_xmmm128_imm8, VEX_Vpclmulqdq_xmm_xmm_xmmm128_imm8];
    let codes = match instruction {
        X86::Psadbw => [Psadbw_xmm_xmmm128, VEX_Vpsadbw_xmm_xmm_xmmm128],
        X86::Pmuludq => [Pmuludq_xmm_xmmm128, VEX_Vpmuludq_xmm_xmm_xmmm128],
        X86::Pmulhw => [Pmulhw_xmm_xmmm128, VEX_Vpmulhw_xmm_xmm_xmmm128],
        X86::Pmulhuw => [Pmulhuw_xmm_xmmm128, VEX_Vpmulhuw_xmm_xmm_xmmm128],
        X86::Pmuldq => [Pmuldq_xmm_xmmm128, VEX_Vpmuldq_xmm_xmm_xmmm128],
        X86::Pmulhrsw => [Pmulhrsw_xmm_xmmm128, VEX_Vpmulhrsw_xmm_xmm_xmmm128],
        X86::Psllvd => [VEX_Vpsllvd_xmm_xmm_xmmm128; 2],
        X86::Psllvq => [VEX_Vpsllvq_xmm_xmm_xmmm128; 2],
        X86::Psrlvd => [VEX_Vpsrlvd_xmm_xmm_xmmm128; 2],
        X86::Psrlvq => [VEX_Vpsrlvq_xmm_xmm_xmmm128; 2],
        X86::Psravd => [VEX_Vpsravd_xmm_xmm_xmmm128; 2],
        X86::Aesenc => [Aesenc_xmm_xmmm128, VEX_Vaesenc_xmm_xmm_xmmm128],
        X86::Aesenclast => [Aesenclast_xmm_xmmm128, VEX_Vaesenclast_xmm_xmm_xmmm128],
        X86::Aesdec => [Aesdec_xmm_xmmm128, VEX_Vaesdec_xmm_xmm_xmmm128],
        X86::Aesdeclast => [Aesdeclast_xmm_xmmm128, VEX_Vaesdeclast_xmm_xmm_xmmm128],
        X86::Aesimc => [Aesimc_xmm_xmmm128, VEX_Vaesimc_xmm_xmmm128],
        X86::Aeskeygenassist => {
            return ([Aeskeygenassist_xmm_xmmm128_imm8, VEX_Vaeskeygenassist_xmm_xmmm128_imm8], Some(0));
        }
        X86::Pclmullqlqdq => return (carryless, Some(0x00)),
        X86::Pclmulhqlqdq => return (carryless, Some(0x01)),
        X86::Pclmullqhqdq => return (carryless, Some(0x10)),
        X86::Pclmulhqhqdq => return (carryless, Some(0x11)),
    };
    (codes, None)
}

impl StandIn {
    /// The real instruction, if this one is the stand-in and not a move that the allocator has put beside it.
    pub fn exchange_x86(self, found: &Instruction) -> Option<Instruction> {
        let (codes, immediate) = match (self, found.mnemonic()) {
            (StandIn::Integer(codes), Mnemonic::Imul) => (codes, None),
            (StandIn::Vector(MachineOp::X86(real)), Mnemonic::Paddusb | Mnemonic::Vpaddusb) => codes_of(real),
            _ => return None,
        };
        let is_second_form = found.op0_register().is_gpr64() || found.encoding() == EncodingKind::VEX;
        let mut real = Instruction::with(codes[usize::from(is_second_form)]);
        let last = real.op_count() - 1 - u32::from(immediate.is_some());
        real.set_op0_register(found.op0_register());
        for operand in 1..=last {
            real.set_op_register(operand, found.op_register(found.op_count() - 1 - (last - operand)));
        }
        if let Some(immediate) = immediate {
            real.set_op_kind(last + 1, OpKind::Immediate8);
            real.set_immediate8(immediate);
        }
        Some(real)
    }
}

/// All AArch64's instructions are of one size, so they are exchanged where they lie.
pub fn exchange_arm(emitted: &mut Emitted, lowered: &Lowered) {
    const WITHOUT_REGISTERS: u32 = 0xFFE0_FC00;
    const UQADD_AND_BSL: [u32; 2] = [0x6E20_0C00, 0x6E60_1C00];
    for (range, location) in &emitted.locations {
        let Role::StandIn(StandIn::Vector(MachineOp::Neon(real))) = lowered.site(*location).role else { continue };
        for word in emitted.bytes[range.start as usize..range.end as usize].as_chunks_mut().0 {
            let found = u32::from_le_bytes(*word);
            if UQADD_AND_BSL.contains(&(found & WITHOUT_REGISTERS)) {
                *word = real.encoding(found).to_le_bytes();
            }
        }
    }
}
