//! The procedure call standard of AArch64, as Linux has it.
//!
//! A struct of up to four floats of one kind takes a float register for each. Any other value of at most 16 bytes takes
//! integer registers, and a larger one is copied by the caller and passed by address. A value goes on the stack whole
//! if it does not fit in the registers that are left. A large result is written through the address in `x8`.
//!
//! The stubs know nothing of signatures. They load or save every argument register, and a `Plan` says which mean
//! anything.

use crate::interop::plan::{CType, Move, Plan};
use ilrun_vm::Scalar;
use smallvec::SmallVec;
use std::arch::naked_asm;

const INTEGERS: u32 = 8;
const FLOATS: u32 = 8;
const FIRST_FLOAT: u32 = 10;

/// `x0`-`x8`, a spare word, and `d0`-`d7`. Results come back where a first argument would go.
pub type Registers = [u64; (FIRST_FLOAT + FLOATS) as usize];

/// Where a large result's address is passed.
pub const RESULT_ADDRESS: usize = 8;

/// The largest value that may travel in registers: four doubles.
pub const MAX_IN_REGISTERS: u32 = 32;
const MAX_IN_INTEGERS: u32 = 16;

/// A register, or a word of the stack, that carries an argument.
#[derive(Clone, Copy)]
pub enum Home {
    Register(u32),
    Stack(u32),
}

/// Where one word of a value travels.
#[derive(Clone, Copy)]
pub enum Place {
    Whole(Home),
    /// Two floats, in this register and the next.
    Halves(u32),
    /// A word of a copy whose address is passed. A caller keeps the copy this far from the end of its stack words.
    Copied {
        address: Home,
        from_end: u32,
        word: u32,
        size: u32,
    },
}

impl Place {
    /// If it is one whole register: whether that is for floats, and its number among its kind.
    pub fn register(self) -> Option<(bool, u32)> {
        let Place::Whole(Home::Register(register)) = self else { return None };
        Some(register.checked_sub(FIRST_FLOAT).map_or((false, register), |number| (true, number)))
    }

    #[inline]
    pub fn put(self, bits: u64, registers: &mut Registers, stack: &mut [u64]) {
        let (home, bits) = match self {
            Place::Whole(home) => (home, bits),
            Place::Halves(first) => {
                registers[first as usize + 1] = bits >> 32;
                (Home::Register(first), bits)
            }
            Place::Copied { address, from_end, word, .. } => {
                let start = stack.len() - from_end as usize;
                stack[start + word as usize] = bits;
                (address, stack[start..].as_mut_ptr() as u64)
            }
        };
        match home {
            Home::Register(register) => registers[register as usize] = bits,
            Home::Stack(index) => stack[index as usize] = bits,
        }
    }

    /// # Safety
    /// The registers and the stack are those of a call that has this place.
    #[inline]
    pub unsafe fn get(self, registers: &Registers, stack: *const u64) -> u64 {
        let read = |home| match home {
            Home::Register(register) => registers[register as usize],
            // SAFETY: the caller's promise.
            Home::Stack(index) => unsafe { stack.add(index as usize).read() },
        };
        match self {
            Place::Whole(home) => read(home),
            Place::Halves(first) => registers[first as usize + 1] << 32 | u64::from(registers[first as usize] as u32),
            Place::Copied { address, word, size, .. } => {
                let (mut bytes, from) = ([0; 8], (read(address) + u64::from(8 * word)) as *const u8);
                // SAFETY: the copy has `size` bytes.
                unsafe { from.copy_to(bytes.as_mut_ptr(), (size - 8 * word).min(8) as usize) };
                u64::from_le_bytes(bytes)
            }
        }
    }
}

/// The type and the count of the floats, if the value is one to four of the same type and nothing else.
fn homogeneous_floats(ty: &CType) -> Option<(Scalar, u32)> {
    let &(_, float) = ty.parts.first().filter(|(_, scalar)| scalar.is_float())?;
    let count = ty.size / float.size();
    let is_pure = ty.parts.iter().all(|&(offset, scalar)| scalar == float && offset.is_multiple_of(float.size()));
    let is_full = (0..ty.size).step_by(float.size() as usize).all(|offset| ty.parts.contains(&(offset, float)));
    (count <= 4 && is_pure && is_full).then_some((float, count))
}

type Places = SmallVec<[Place; 2]>;

#[derive(Default)]
struct Assigner {
    integers: u32,
    floats: u32,
    stack_words: u32,
    copied_words: u32,
}

impl Assigner {
    /// A place for each word of the value, or none if it is too large to be passed itself.
    fn by_value(&mut self, ty: &CType) -> Option<Places> {
        let alignment = ty.alignment.div_ceil(8).min(2);
        // A value that misses its registers also closes them to all later ones.
        if let Some((float, count)) = homogeneous_floats(ty) {
            let (first, per_word) = (FIRST_FLOAT + self.floats, 8 / float.size());
            self.floats += count;
            if self.floats <= FLOATS {
                let place = |index| match per_word.min(count - index) {
                    2 => Place::Halves(first + index),
                    _ => Place::Whole(Home::Register(first + index)),
                };
                return Some((0..count).step_by(per_word as usize).map(place).collect());
            }
        } else if ty.size <= MAX_IN_INTEGERS {
            let first = self.integers.next_multiple_of(alignment);
            self.integers = first + ty.words();
            if self.integers <= INTEGERS {
                return Some((first..self.integers).map(Home::Register).map(Place::Whole).collect());
            }
        } else {
            return None;
        }
        let first = self.stack_words.next_multiple_of(alignment);
        self.stack_words = first + ty.words();
        Some((first..self.stack_words).map(Home::Stack).map(Place::Whole).collect())
    }

    fn by_address(&mut self, ty: &CType) -> Places {
        let Some(&[Place::Whole(address)]) = self.by_value(&CType::scalar(Scalar::I64)).as_deref() else {
            unreachable!("an address is one word")
        };
        self.copied_words += ty.words();
        (0..ty.words())
            .map(|word| Place::Copied { address, from_end: self.copied_words, word, size: ty.size })
            .collect()
    }
}

pub fn plan(parameters: &[CType], result: &CType) -> Plan {
    let (mut assigner, mut moves) = (Assigner::default(), Vec::new());
    for ty in parameters {
        let places = assigner.by_value(ty).unwrap_or_else(|| assigner.by_address(ty));
        moves.extend(places.into_iter().map(|place| Move { place, narrow: ty.narrow }));
    }
    let (stack_words, result_registers) =
        (assigner.stack_words + assigner.copied_words, Assigner::default().by_value(result));
    Plan { moves: moves.into(), stack_words, result: result.clone(), result_registers }
}

/// # Safety
/// The registers and the `count` words at `stack` are what the function expects.
#[unsafe(naked)]
pub unsafe extern "C" fn call(function: usize, registers: &mut Registers, stack: *const u64, count: usize) {
    naked_asm!(
        "stp x29, x30, [sp, -32]!; mov x29, sp; str x1, [sp, 16]",
        "sub x9, x29, x3, lsl 3; and sp, x9, -16; b 3f",
        "2: ldr x9, [x2, x3, lsl 3]; str x9, [sp, x3, lsl 3]",
        "3: subs x3, x3, 1; b.hs 2b",
        "mov x16, x0; mov x9, x1",
        "ldp x0, x1, [x9]; ldp x2, x3, [x9, 16]; ldp x4, x5, [x9, 32]; ldp x6, x7, [x9, 48]; ldr x8, [x9, 64]",
        "ldp d0, d1, [x9, 80]; ldp d2, d3, [x9, 96]; ldp d4, d5, [x9, 112]; ldp d6, d7, [x9, 128]",
        "blr x16",
        "ldr x9, [x29, 16]",
        "stp x0, x1, [x9]; stp d0, d1, [x9, 80]; stp d2, d3, [x9, 96]",
        "mov sp, x29; ldp x29, x30, [sp], 32; ret",
    )
}

/// Where every thunk leads, with its context in `x16`.
#[unsafe(naked)]
unsafe extern "C" fn enter() {
    naked_asm!(
        "stp x29, x30, [sp, -16]!; mov x29, sp; sub sp, sp, 144",
        "stp x0, x1, [sp]; stp x2, x3, [sp, 16]; stp x4, x5, [sp, 32]; stp x6, x7, [sp, 48]; stp x8, xzr, [sp, 64]",
        "stp d0, d1, [sp, 80]; stp d2, d3, [sp, 96]; stp d4, d5, [sp, 112]; stp d6, d7, [sp, 128]",
        "mov x0, x16; mov x1, sp; add x2, x29, 16",
        "bl {serve}",
        "ldp x0, x1, [sp]; ldp d0, d1, [sp, 80]; ldp d2, d3, [sp, 96]",
        "mov sp, x29; ldp x29, x30, [sp], 16; ret",
        serve = sym crate::interop::callbacks::serve,
    )
}

pub const THUNK_SIZE: usize = 16;
/// A multiple of every page size.
pub const THUNK_AREA_SIZE: usize = 64 << 10;

/// The code of a thunk whose data lies `distance` bytes after it.
pub fn thunk_code(distance: u32) -> [u8; THUNK_SIZE] {
    let load = |register: u32, ahead: u32| 0x5800_0000 | (ahead / 4) << 5 | register;
    // ldr x16, [data]; ldr x17, [data + 8]; br x17; brk 0
    let instructions = [load(16, distance), load(17, distance + 8 - 4), 0xD61F_0220, 0xD420_0000].map(u32::to_le_bytes);
    std::array::from_fn(|index| instructions.as_flattened()[index])
}

pub fn thunk_data(context: usize) -> [usize; 2] {
    [context, enter as *const () as usize]
}
