//! Copies and fills of memory that other threads may be reading or writing.
//!
//! .NET promises that an aligned word is never seen half written (ECMA-335 I.12.6.6), and a torn reference is a wild
//! pointer. The C library promises no such thing: it moves long runs with `rep movsb`. So managed memory is moved in
//! *chunks* of one instruction each, which the processor may split between aligned words but never inside one.
//! Chunks may overlap. Their ends lie a power of two from an end of the range, or are aligned, so none cuts an element.

use std::arch::asm;

const WORD: usize = 8;
/// From this size on, the widest chunks repay the test for them.
#[cfg(target_arch = "x86_64")]
const WIDE: usize = 256;

/// What one instruction loads or stores, at any address.
trait Chunk: Copy {
    const SIZE: usize = size_of::<Self>();
    /// # Safety
    /// The bytes can be read, and the processor has the instruction.
    unsafe fn load(from: *const u8) -> Self;
    /// # Safety
    /// The bytes can be written, and the processor has the instruction.
    unsafe fn store(self, to: *mut u8);
}

/// Assembly keeps the compiler from splitting an access, or making `memmove` of a loop again, and a race on it is defined.
macro_rules! chunks {
    ($($(#[$needs:meta])* $ty:ty: $class:ident, $load:literal, $store:literal;)*) => {$(
        impl Chunk for $ty {
            #[inline]
            $(#[$needs])*
            unsafe fn load(from: *const u8) -> $ty {
                let chunk;
                // SAFETY: the caller's promise.
                unsafe { asm!($load, out($class) chunk, in(reg) from, options(nostack, readonly, preserves_flags)) };
                chunk
            }

            #[inline]
            $(#[$needs])*
            unsafe fn store(self, to: *mut u8) {
                // SAFETY: the caller's promise.
                unsafe { asm!($store, in($class) self, in(reg) to, options(nostack, preserves_flags)) }
            }
        }
    )*};
}

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::{__m128i as Vector, __m256i as WideVector};
#[cfg(target_arch = "x86_64")]
chunks! {
    u8: reg_byte, "mov {0}, [{1}]", "mov [{1}], {0}";
    u16: reg, "movzx {0:e}, word ptr [{1}]", "mov [{1}], {0:x}";
    u32: reg, "mov {0:e}, [{1}]", "mov [{1}], {0:e}";
    u64: reg, "mov {0}, [{1}]", "mov [{1}], {0}";
    Vector: xmm_reg, "movups {0}, [{1}]", "movups [{1}], {0}";
    #[target_feature(enable = "avx")]
    WideVector: ymm_reg, "vmovups {0}, [{1}]", "vmovups [{1}], {0}";
}

// Only accesses to 64-bit lanes are promised to keep words whole at an address that is aligned to 8 and not to 16.
#[cfg(target_arch = "aarch64")]
use std::arch::aarch64::uint64x2_t as Vector;
#[cfg(target_arch = "aarch64")]
chunks! {
    u8: reg, "ldrb {0:w}, [{1}]", "strb {0:w}, [{1}]";
    u16: reg, "ldrh {0:w}, [{1}]", "strh {0:w}, [{1}]";
    u32: reg, "ldr {0:w}, [{1}]", "str {0:w}, [{1}]";
    u64: reg, "ldr {0}, [{1}]", "str {0}, [{1}]";
    Vector: vreg, "ld1 {{{0:v}.2d}}, [{1}]", "st1 {{{0:v}.2d}}, [{1}]";
}

/// Where the bytes come from.
trait Source: Copy {
    /// # Safety
    /// As for [`Chunk::load`], at this offset.
    unsafe fn chunk<C: Chunk>(self, offset: usize) -> C;
    fn skipping(self, bytes: usize) -> Self;
    /// Whether storing from the start on would overwrite what is still to be read.
    fn is_overrun_by(self, to: *mut u8, size: usize) -> bool;
}

impl Source for *const u8 {
    #[inline(always)]
    unsafe fn chunk<C: Chunk>(self, offset: usize) -> C {
        // SAFETY: the caller's promise.
        unsafe { C::load(self.wrapping_add(offset)) }
    }

    #[inline(always)]
    fn skipping(self, bytes: usize) -> Self {
        self.wrapping_add(bytes)
    }

    #[inline(always)]
    fn is_overrun_by(self, to: *mut u8, size: usize) -> bool {
        (to as usize).wrapping_sub(self as usize) < size
    }
}

impl Source for u8 {
    #[inline(always)]
    unsafe fn chunk<C: Chunk>(self, _: usize) -> C {
        // SAFETY: any bytes make a chunk, and none is longer.
        unsafe { std::mem::transmute_copy(&[self; 32]) }
    }

    #[inline(always)]
    fn skipping(self, _: usize) -> Self {
        self
    }

    #[inline(always)]
    fn is_overrun_by(self, _: *mut u8, _: usize) -> bool {
        false
    }
}

/// Copies bytes, which may overlap their copy. What is aligned at both ends, up to a word, stays whole.
///
/// # Safety
/// Both ranges are valid.
#[inline]
pub unsafe fn copy(to: *mut u8, from: *const u8, size: usize) {
    // SAFETY: the caller's promise.
    unsafe { transfer(to, from, size, (to as usize ^ from as usize).is_multiple_of(WORD)) }
}

/// Sets bytes. What is aligned, up to a word, stays whole.
///
/// # Safety
/// The range is valid.
#[inline]
pub unsafe fn fill(to: *mut u8, byte: u8, size: usize) {
    // SAFETY: the caller's promise.
    unsafe { transfer(to, byte, size, true) }
}

/// # Safety
/// Here and below, `size` bytes can be read from the source and written at `to`.
#[inline(always)]
unsafe fn transfer(to: *mut u8, from: impl Source, size: usize, has_words: bool) {
    let is_ragged = has_words && size > WORD && !(to as usize | size).is_multiple_of(WORD);
    // SAFETY: the caller's promise.
    unsafe { if is_ragged { transfer_ragged(to, from, size) } else { transfer_chunks(to, from, size) } }
}

/// Moves the whole words apart from the bytes before and after them.
#[inline(never)]
unsafe fn transfer_ragged(to: *mut u8, from: impl Source, size: usize) {
    let start = (to as usize).wrapping_neg() % WORD;
    let end = size - (size - start) % WORD;
    let (first, last) = ((0, start), (end, size - end));
    let (first, last) = if from.is_overrun_by(to, size) { (last, first) } else { (first, last) };
    // SAFETY: the three parts make up the range.
    unsafe {
        transfer_short(to.add(first.0), from.skipping(first.0), first.1);
        transfer_chunks(to.add(start), from.skipping(start), end - start);
        transfer_short(to.add(last.0), from.skipping(last.0), last.1);
    }
}

#[inline(always)]
unsafe fn transfer_chunks(to: *mut u8, from: impl Source, size: usize) {
    // SAFETY: the caller's promise, and each size is one that its function takes.
    unsafe {
        match size {
            ..8 => transfer_short(to, from, size),
            8..16 => transfer_ends::<u64, 1>(to, from, size),
            16..=32 => transfer_ends::<Vector, 1>(to, from, size),
            33..=64 => transfer_ends::<Vector, 2>(to, from, size),
            _ => transfer_long(to, from, size),
        }
    }
}

/// Moves less than a word.
#[inline(always)]
unsafe fn transfer_short(to: *mut u8, from: impl Source, size: usize) {
    // SAFETY: as in `transfer_chunks`.
    unsafe {
        match size {
            0 => {}
            1 => from.chunk::<u8>(0).store(to),
            2..4 => transfer_ends::<u16, 1>(to, from, size),
            _ => transfer_ends::<u32, 1>(to, from, size),
        }
    }
}

/// Moves more than 64 bytes.
#[inline(never)]
unsafe fn transfer_long(to: *mut u8, from: impl Source, size: usize) {
    // SAFETY: as in `transfer_chunks`, and the processor is asked first.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        if size >= WIDE && is_x86_feature_detected!("avx") {
            return transfer_wide(to, from, size);
        }
        if size <= 128 {
            transfer_ends::<Vector, 4>(to, from, size)
        } else {
            transfer_in_loop::<Vector>(to, from, size)
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx")]
unsafe fn transfer_wide(to: *mut u8, from: impl Source, size: usize) {
    // SAFETY: the caller's promise.
    unsafe { transfer_in_loop::<WideVector>(to, from, size) }
}

#[inline(always)]
unsafe fn load_run<C: Chunk, const N: usize>(from: impl Source, offset: usize) -> [C; N] {
    // SAFETY: the run lies within the range.
    unsafe {
        let mut run = [from.chunk(offset); N];
        for (index, chunk) in run.iter_mut().enumerate().skip(1) {
            *chunk = from.chunk(offset + index * C::SIZE);
        }
        run
    }
}

#[inline(always)]
unsafe fn store_run<C: Chunk, const N: usize>(to: *mut u8, offset: usize, run: [C; N]) {
    for (index, chunk) in run.into_iter().enumerate() {
        // SAFETY: the run lies within the range.
        unsafe { chunk.store(to.add(offset + index * C::SIZE)) };
    }
}

/// Moves from `N` chunks to twice that, all of which it reads before it writes.
#[inline(always)]
unsafe fn transfer_ends<C: Chunk, const N: usize>(to: *mut u8, from: impl Source, size: usize) {
    let last = size - N * C::SIZE;
    // SAFETY: both runs lie within the range.
    unsafe {
        let (head, tail) = (load_run::<C, N>(from, 0), load_run::<C, N>(from, last));
        store_run(to, 0, head);
        store_run(to, last, tail);
    }
}

/// Moves more than eight chunks. The ends are read first and written last, and the stores between them are aligned.
#[inline(always)]
unsafe fn transfer_in_loop<C: Chunk>(to: *mut u8, from: impl Source, size: usize) {
    const N: usize = 4;
    let stride = N * C::SIZE;
    let last = size - stride;
    // SAFETY: every run lies within the range.
    unsafe {
        let (head, tail) = (load_run::<C, N>(from, 0), load_run::<C, N>(from, last));
        if from.is_overrun_by(to, size) {
            let mut end = size - (to as usize + size) % C::SIZE;
            while end > stride {
                end -= stride;
                store_run(to, end, load_run::<C, N>(from, end));
            }
        } else {
            let mut start = stride - to as usize % C::SIZE;
            while start < last {
                store_run(to, start, load_run::<C, N>(from, start));
                start += stride;
            }
        }
        store_run(to, 0, head);
        store_run(to, last, tail);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sizes() -> impl Iterator<Item = usize> {
        (0..300).chain([511, 512, 513, 1000])
    }

    fn pattern() -> Vec<u8> {
        (0..1400_usize).map(|index| (index % 251) as u8).collect()
    }

    #[test]
    fn a_copy_is_right_at_every_size_alignment_and_overlap() {
        let offsets = || (0..18).chain([32, 63, 200, 399]);
        for (size, from, to) in
            sizes().flat_map(|size| offsets().flat_map(move |a| offsets().map(move |b| (size, a, b))))
        {
            let (mut actual, mut expected) = (pattern(), pattern());
            expected.copy_within(from..from + size, to);
            let start = actual.as_mut_ptr();
            // SAFETY: both ranges lie in the vector.
            unsafe { copy(start.add(to), start.add(from), size) };
            assert!(actual == expected, "{size} bytes from {from} to {to}");
        }
    }

    #[test]
    fn a_fill_is_right_at_every_size_and_alignment() {
        for (size, to) in sizes().flat_map(|size| (0..40).map(move |to| (size, to))) {
            let (mut actual, mut expected) = (pattern(), pattern());
            expected[to..to + size].fill(0xFD);
            // SAFETY: the range lies in the vector.
            unsafe { fill(actual.as_mut_ptr().add(to), 0xFD, size) };
            assert!(actual == expected, "{size} bytes at {to}");
        }
    }
}
