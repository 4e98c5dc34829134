//! The members of the instruction sets' classes that the IR has no operation for. Compiled code calls them directly.

#[cfg(target_arch = "aarch64")]
pub use aarch64::NATIVES;
#[cfg(target_arch = "x86_64")]
pub use x86_64::NATIVES;

#[cfg(target_arch = "x86_64")]
mod x86_64 {
    use crate::arguments::Out;
    use ilrun_vm::Method;
    use ilrun_vm::processor::InstructionSet;
    use std::arch::x86_64::{__cpuid_count, _MM_HINT_NTA, _MM_HINT_T0, _MM_HINT_T1, _MM_HINT_T2, _mm_prefetch};

    fn is_supported(_: Method) -> bool {
        InstructionSet::X86Base.is_present()
    }

    #[inline(always)]
    fn prefetch<const HINT: i32>(address: usize) {
        // SAFETY: a prefetch faults at no address.
        unsafe { _mm_prefetch::<HINT>(address as *const i8) }
    }

    natives! {
        replace "System.Runtime.Intrinsics.X86.X86Base" {
            fn Pause() where is_supported { std::hint::spin_loop() }
        }

        replace "System.Runtime.Intrinsics.X86.Sse" {
            fn Prefetch0(address: usize) where is_supported { prefetch::<_MM_HINT_T0>(address) }
            fn Prefetch1(address: usize) where is_supported { prefetch::<_MM_HINT_T1>(address) }
            fn Prefetch2(address: usize) where is_supported { prefetch::<_MM_HINT_T2>(address) }
            fn PrefetchNonTemporal(address: usize) where is_supported { prefetch::<_MM_HINT_NTA>(address) }
        }

        replace "System.Runtime.Intrinsics.X86.Sse2" {
            fn MaskMove(source: [usize; 2], mask: [usize; 2], to: *mut u8) where is_supported {
                let [source, mask] = [source, mask].map(|vector| vector.map(usize::to_le_bytes));
                let bytes = source.as_flattened().iter().zip(mask.as_flattened()).enumerate();
                for (index, (&byte, _)) in bytes.filter(|(_, (_, mask))| **mask >= 0x80) {
                    // SAFETY: the program vouches for the bytes that the mask picks.
                    unsafe { to.add(index).write(byte) };
                }
            }
        }

        qcall {
            fn X86BaseCpuId(registers: Out<[u32; 4]>, leaf: u32, subleaf: u32) {
                let answer = __cpuid_count(leaf, subleaf);
                registers.set([answer.eax, answer.ebx, answer.ecx, answer.edx]);
            }
        }
    }
}

#[cfg(target_arch = "aarch64")]
mod aarch64 {
    use ilrun_vm::Method;
    use ilrun_vm::processor::InstructionSet;
    use std::arch::aarch64::{__crc32b, __crc32cb, __crc32cd, __crc32ch, __crc32cw, __crc32d, __crc32h, __crc32w};

    fn is_supported(_: Method) -> bool {
        InstructionSet::ArmBase.is_present()
    }

    /// Whether a checksum is supported, and takes so many bytes at a time.
    fn sums<const SIZE: u32>(method: Method) -> bool {
        InstructionSet::ArmCrc32.is_present() && method.signature().is_ok_and(|it| it.parameters[1].size() == SIZE)
    }

    macro_rules! checksums {
        ($($class:literal { $($name:ident($data:ty, $size:literal) = $instruction:ident;)* })*) => {
            natives! {
                replace "System.Runtime.Intrinsics.Arm.ArmBase" {
                    fn Yield() where is_supported { std::hint::spin_loop() }
                }

                $(replace $class {$(
                    fn $name(crc: u32, data: $data) -> u32 where sums::<$size> {
                        #[target_feature(enable = "crc")]
                        fn step(crc: u32, data: $data) -> u32 {
                            $instruction(crc, data)
                        }
                        // SAFETY: it is bound only where the processor has the instruction.
                        unsafe { step(crc, data) }
                    }
                )*})*
            }
        };
    }

    checksums! {
        "System.Runtime.Intrinsics.Arm.Crc32" {
            ComputeCrc32(u8, 1) = __crc32b;
            ComputeCrc32(u16, 2) = __crc32h;
            ComputeCrc32(u32, 4) = __crc32w;
            ComputeCrc32C(u8, 1) = __crc32cb;
            ComputeCrc32C(u16, 2) = __crc32ch;
            ComputeCrc32C(u32, 4) = __crc32cw;
        }
        "System.Runtime.Intrinsics.Arm.Crc32+Arm64" {
            ComputeCrc32(u64, 8) = __crc32d;
            ComputeCrc32C(u64, 8) = __crc32cd;
        }
    }
}
