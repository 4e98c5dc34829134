//! The vector instructions of x86 that the IR has no portable operation for.

use super::InstructionSet;

macro_rules! instructions {
    ($($set:ident { $($(#[$doc:meta])* $name:ident = $intrinsic:ident $(::<$immediate:literal>)? ($($operand:tt),*);)* })*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum X86 { $($($(#[$doc])* $name,)*)* }

        impl X86 {
            pub(super) const ALL: &[X86] = &[$($(X86::$name,)*)*];

            pub(super) fn set(self) -> InstructionSet {
                match self { $($(X86::$name)|* => InstructionSet::$set,)* }
            }

            /// # Safety
            /// Its set is present.
            #[cfg(target_arch = "x86_64")]
            pub(super) unsafe fn execute(self, operands: [[u8; 16]; 2]) -> [u8; 16] {
                let operands = operands.map(bytemuck::cast);
                // SAFETY: the caller's promise.
                bytemuck::cast(unsafe {
                    match self {
                        $($(X86::$name => std::arch::x86_64::$intrinsic $(::<$immediate>)? ($(operands[$operand]),*),)*)*
                    }
                })
            }
        }
    };
}

instructions! {
    X86Base {
        Psadbw = _mm_sad_epu8(0, 1);
        Pmuludq = _mm_mul_epu32(0, 1);
        Pmulhw = _mm_mulhi_epi16(0, 1);
        Pmulhuw = _mm_mulhi_epu16(0, 1);
    }
    Sse42 {
        Pmuldq = _mm_mul_epi32(0, 1);
        Pmulhrsw = _mm_mulhrs_epi16(0, 1);
    }
    Avx2 {
        Psllvd = _mm_sllv_epi32(0, 1);
        Psllvq = _mm_sllv_epi64(0, 1);
        Psrlvd = _mm_srlv_epi32(0, 1);
        Psrlvq = _mm_srlv_epi64(0, 1);
        Psravd = _mm_srav_epi32(0, 1);
    }
    Aes {
        Aesenc = _mm_aesenc_si128(0, 1);
        Aesenclast = _mm_aesenclast_si128(0, 1);
        Aesdec = _mm_aesdec_si128(0, 1);
        Aesdeclast = _mm_aesdeclast_si128(0, 1);
        Aesimc = _mm_aesimc_si128(0);
        /// With no round constant.
        Aeskeygenassist = _mm_aeskeygenassist_si128::<0>(0);
        Pclmullqlqdq = _mm_clmulepi64_si128::<0x00>(0, 1);
        Pclmulhqlqdq = _mm_clmulepi64_si128::<0x01>(0, 1);
        Pclmullqhqdq = _mm_clmulepi64_si128::<0x10>(0, 1);
        Pclmulhqhqdq = _mm_clmulepi64_si128::<0x11>(0, 1);
    }
}
