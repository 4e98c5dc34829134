//! The instructions that Cranelift cannot write, by way of ones that it can.
//!
//! Lowering writes a *stand-in* that uses registers as the real instruction does, at a site that names the real one.
//! Cranelift allocates the registers, and the instruction is then exchanged.

use iced_x86::{Code, Instruction, Mnemonic, OpKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum StandIn {
    /// For `imul` or `paddusb`. An instruction that has one source takes the second.
    X86 { code: Code, immediate: Option<u8> },
}

impl From<Code> for StandIn {
    fn from(code: Code) -> StandIn {
        StandIn::X86 { code, immediate: None }
    }
}

impl StandIn {
    /// The real instruction, if this one is the stand-in and not a move that the allocator has put beside it.
    pub fn exchange_x86(self, found: &Instruction) -> Option<Instruction> {
        let StandIn::X86 { code, immediate } = self;
        if !matches!(found.mnemonic(), Mnemonic::Imul | Mnemonic::Paddusb | Mnemonic::Vpaddusb) {
            return None;
        }
        let mut real = Instruction::with(code);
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
