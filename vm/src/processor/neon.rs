//! The vector instructions of AArch64 that the IR has no portable operation for.
//!
//! Each has up to sixteen forms, by four bits of its encoding. A name lacks the `s` or `u` that those bits choose.

use super::InstructionSet;

/// The bit that usually makes lanes unsigned, and one that tells instructions on floats apart.
const U: u32 = 1 << 29;
const A: u32 = 1 << 23;

const DESTINATION: u32 = 0x1F;
const FIRST_SOURCE: u32 = 0x1F << 5;
const SECOND_SOURCE: u32 = 0x1F << 16;

/// The groups of the encoding, as the architecture's manual has them.
const fn three_same(opcode: u32) -> u32 {
    0x0E20_0400 | opcode << 11
}

const fn three_different(opcode: u32) -> u32 {
    0x0E20_0000 | opcode << 12
}

const fn two(opcode: u32) -> u32 {
    0x0E20_0800 | opcode << 12
}

const fn across(opcode: u32) -> u32 {
    0x0E30_0800 | opcode << 12
}

const fn aes(opcode: u32) -> u32 {
    0x4E28_0800 | opcode << 12
}

macro_rules! instructions {
    (either sign { $($pair:ident = $of_pair:expr;)* } one sign { $($name:ident = $encoding:expr;)* }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Neon { $($pair,)* $($name,)* }

        impl Neon {
            pub(super) const ALL: &[Neon] = &[$(Neon::$pair,)* $(Neon::$name,)*];

            /// With no registers.
            const fn encoding(self, is_unsigned: bool) -> u32 {
                match self {
                    $(Neon::$pair => $of_pair | U * is_unsigned as u32,)*
                    $(Neon::$name => $encoding,)*
                }
            }
        }
    };
}

instructions! {
    either sign {
        Hadd = three_same(0b00000);
        Qadd = three_same(0b00001);
        Rhadd = three_same(0b00010);
        Hsub = three_same(0b00100);
        Qsub = three_same(0b00101);
        Shl = three_same(0b01000);
        Qshl = three_same(0b01001);
        Rshl = three_same(0b01010);
        Qrshl = three_same(0b01011);
        Abd = three_same(0b01110);
        Maxp = three_same(0b10100);
        Minp = three_same(0b10101);
        Addl = three_different(0b0000);
        Addw = three_different(0b0001);
        Subl = three_different(0b0010);
        Subw = three_different(0b0011);
        Abdl = three_different(0b0111);
        Mull = three_different(0b1100);
        Addlp = two(0b00010);
        Suqadd = two(0b00011);
        Qxtn = two(0b10100);
        Fcvtn = two(0b11010);
        Fcvtp = two(0b11010) | A;
        Fcvtm = two(0b11011);
        Fcvtz = two(0b11011) | A;
        Fcvta = two(0b11100);
        Cvtf = two(0b11101);
        Addlv = across(0b00011);
        Maxv = across(0b01010);
        Minv = across(0b11010);
    }
    one sign {
        Cmtst = three_same(0b10001);
        Pmul = three_same(0b10011) | U;
        Sqdmulh = three_same(0b10110);
        Sqrdmulh = three_same(0b10110) | U;
        Addp = three_same(0b10111);
        Fmaxnm = three_same(0b11000);
        Fminnm = three_same(0b11000) | A;
        Fmaxnmp = three_same(0b11000) | U;
        Fminnmp = three_same(0b11000) | U | A;
        Faddp = three_same(0b11010) | U;
        Fabd = three_same(0b11010) | U | A;
        Fmulx = three_same(0b11011);
        Facge = three_same(0b11101) | U;
        Facgt = three_same(0b11101) | U | A;
        Fmax = three_same(0b11110);
        Fmin = three_same(0b11110) | A;
        Fmaxp = three_same(0b11110) | U;
        Fminp = three_same(0b11110) | U | A;
        Frecps = three_same(0b11111);
        Frsqrts = three_same(0b11111) | A;
        Addhn = three_different(0b0100);
        Raddhn = three_different(0b0100) | U;
        Subhn = three_different(0b0110);
        Rsubhn = three_different(0b0110) | U;
        Sqdmull = three_different(0b1101);
        Pmull = three_different(0b1110);
        Cls = two(0b00100);
        Clz = two(0b00100) | U;
        Cnt = two(0b00101);
        Rbit = two(0b00101) | U | 1 << 22;
        Sqabs = two(0b00111);
        Sqneg = two(0b00111) | U;
        Xtn = two(0b10010);
        Sqxtun = two(0b10010) | U;
        Fcvtnarrow = two(0b10110);
        Fcvtxn = two(0b10110) | U;
        Fcvtl = two(0b10111);
        Frinta = two(0b11000) | U;
        Urecpe = two(0b11100) | A;
        Ursqrte = two(0b11100) | U | A;
        Frecpe = two(0b11101) | A;
        Frsqrte = two(0b11101) | U | A;
        Frecpx = two(0b11111) | A | 0b101 << 28;
        Fmaxnmv = across(0b01100) | U;
        Fminnmv = across(0b01100) | U | A;
        Fmaxv = across(0b01111) | U;
        Fminv = across(0b01111) | U | A;
        Addv = across(0b11011);
        Aese = aes(0b00100);
        Aesd = aes(0b00101);
        Aesmc = aes(0b00110);
        Aesimc = aes(0b00111);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NeonForm {
    pub instruction: Neon,
    /// Whether it works on 16 bytes and not 8. One that widens then takes the upper half.
    pub is_whole: bool,
    pub is_unsigned: bool,
    /// For integers, the logarithm of a lane's size. For floats, whether they are doubles.
    pub size: u8,
}

impl NeonForm {
    pub(super) const fn number(self) -> usize {
        (self.instruction as usize) << 4
            | (self.is_whole as usize) << 3
            | (self.is_unsigned as usize) << 2
            | self.size as usize
    }

    pub(super) const fn numbered(number: usize) -> NeonForm {
        let (is_whole, is_unsigned) = (number & 8 != 0, number & 4 != 0);
        NeonForm { instruction: Neon::ALL[number >> 4], is_whole, is_unsigned, size: number as u8 & 3 }
    }

    pub(super) fn set(self) -> InstructionSet {
        match (self.instruction, self.size) {
            (Neon::Aese | Neon::Aesd | Neon::Aesmc | Neon::Aesimc, _) | (Neon::Pmull, 3) => InstructionSet::ArmAes,
            _ => InstructionSet::ArmBase,
        }
    }

    /// Whether its destination is its first operand, and its only source the second.
    pub const fn updates(self) -> bool {
        matches!(self.instruction, Neon::Suqadd | Neon::Aese | Neon::Aesd)
    }

    /// With the registers that another instruction names.
    pub const fn encoding(self, other: u32) -> u32 {
        let bare = self.instruction.encoding(self.is_unsigned);
        let has_one_source = bare >> 10 & 0b11 == 0b10;
        let registers = DESTINATION | FIRST_SOURCE | if has_one_source { 0 } else { SECOND_SOURCE };
        bare | (self.is_whole as u32) << 30 | (self.size as u32) << 22 | other & registers
    }

    /// # Safety
    /// Its set is present.
    #[cfg(target_arch = "aarch64")]
    pub(super) unsafe fn execute(self, operands: [[u8; 16]; 2]) -> [u8; 16] {
        const RETURN: u32 = 0xD65F_03C0;
        /// A function for each form, from `v0` and `v1` to `v0`.
        #[unsafe(link_section = ".text.neon")]
        static FUNCTIONS: [[u32; 2]; Neon::ALL.len() << 4] = {
            let (mut functions, mut number) = ([[RETURN; 2]; _], 0);
            while number < Neon::ALL.len() << 4 {
                let form = NeonForm::numbered(number);
                functions[number][0] = form.encoding(if form.updates() { 1 << 5 } else { 1 << 16 });
                number += 1;
            }
            functions
        };
        let [mut result, second]: [std::arch::aarch64::uint8x16_t; 2] = operands.map(bytemuck::cast);
        // SAFETY: the function is one instruction on these two registers, which at worst is undefined and traps.
        unsafe {
            std::arch::asm!(
                "blr {}",
                in(reg) &FUNCTIONS[self.number()],
                inout("v0") result,
                in("v1") second,
                out("x30") _,
                options(pure, readonly, nostack),
            );
        }
        bytemuck::cast(result)
    }
}
