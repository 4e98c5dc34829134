//! The System V convention of x86-64.
//!
//! A value of at most 16 bytes travels word by word: in the next float register if the word holds only floats, and else
//! in the next integer register. If its words do not all fit, or it is larger, all of it goes on the stack. A large
//! result is written through an address that the caller passes first.
//!
//! The stubs know nothing of signatures. They load or save every argument register, and a `Plan` says which mean
//! anything.

use crate::interop::plan::{CType, Move, Plan};
use smallvec::SmallVec;
use std::arch::naked_asm;

const INTEGERS: u32 = 6;
const FLOATS: u32 = 8;

/// The integer argument registers and then the float ones. Results come back in the first two of each.
pub type Registers = [u64; (INTEGERS + FLOATS) as usize];

/// Where a large result's address is passed, and given back.
pub const RESULT_ADDRESS: usize = 0;

/// The largest value that may travel in registers.
pub const MAX_IN_REGISTERS: u32 = 16;

/// Where one word of a value travels.
#[derive(Clone, Copy)]
pub enum Place {
    Register(u32),
    Stack(u32),
}

impl Place {
    /// If it is one whole register: whether that is for floats, and its number among its kind.
    pub fn register(self) -> Option<(bool, u32)> {
        let Place::Register(register) = self else { return None };
        Some(register.checked_sub(INTEGERS).map_or((false, register), |number| (true, number)))
    }

    #[inline(always)]
    pub fn put(self, word: u64, registers: &mut Registers, stack: &mut [u64]) {
        match self {
            Place::Register(register) => registers[register as usize] = word,
            Place::Stack(slot) => stack[slot as usize] = word,
        }
    }

    /// # Safety
    /// The registers and the stack are those of a call that has this place.
    #[inline(always)]
    pub unsafe fn get(self, registers: &Registers, stack: *const u64) -> u64 {
        match self {
            Place::Register(register) => registers[register as usize],
            // SAFETY: the caller's promise.
            Place::Stack(slot) => unsafe { stack.add(slot as usize).read() },
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Assigner {
    integers: u32,
    floats: u32,
}

impl Assigner {
    /// A register for each word of the value, or none if it must go to memory.
    fn assign(&mut self, ty: &CType) -> Option<SmallVec<[Place; 2]>> {
        if ty.size > MAX_IN_REGISTERS || ty.parts.iter().any(|(offset, scalar)| !offset.is_multiple_of(scalar.size())) {
            return None;
        }
        let mut after = *self;
        let registers = (0..ty.words()).map(|word| {
            let mut parts = ty.parts.iter().filter(|(offset, _)| offset / 8 == word).peekable();
            let is_float = parts.peek().is_some() && parts.all(|(_, scalar)| scalar.is_float());
            let (used, first) = if is_float { (&mut after.floats, INTEGERS) } else { (&mut after.integers, 0) };
            Place::Register(first + std::mem::replace(used, *used + 1))
        });
        let registers = registers.collect();
        (after.integers <= INTEGERS && after.floats <= FLOATS).then(|| *self = after).map(|()| registers)
    }
}

pub fn plan(parameters: &[CType], result: &CType) -> Plan {
    let result_registers = Assigner::default().assign(result);
    let mut assigner = Assigner { integers: result_registers.is_none().into(), floats: 0 };
    let (mut moves, mut stack_words) = (Vec::new(), 0_u32);
    for ty in parameters {
        let places = assigner.assign(ty).unwrap_or_else(|| {
            let first = stack_words.next_multiple_of(ty.alignment.div_ceil(8));
            stack_words = first + ty.words();
            (first..stack_words).map(Place::Stack).collect()
        });
        moves.extend(places.into_iter().map(|place| Move { place, narrow: ty.narrow }));
    }
    Plan { moves: moves.into(), stack_words, result: result.clone(), result_registers }
}

/// # Safety
/// The registers and the `count` words at `stack` are what the function expects.
#[unsafe(naked)]
pub unsafe extern "C" fn call(function: usize, registers: &mut Registers, stack: *const u64, count: usize) {
    naked_asm!(
        "push rbp; mov rbp, rsp; push rsi; push rdi",
        "test cl, 1; jz 3f; push rax; jmp 3f",
        "2: push qword ptr [rdx + 8*rcx]",
        "3: sub rcx, 1; jae 2b",
        "mov r11, rdi; mov rax, rsi",
        "mov rdi, [rax]; mov rsi, [rax + 8]; mov rdx, [rax + 16]",
        "mov rcx, [rax + 24]; mov r8, [rax + 32]; mov r9, [rax + 40]",
        ".irp n, 0,1,2,3,4,5,6,7; movsd xmm\\n, [rax + 48 + 8*\\n]; .endr",
        // A variadic function asks how many float registers may be in use.
        "mov eax, 8",
        "call r11",
        "mov rsi, [rbp - 8]",
        "mov [rsi], rax; mov [rsi + 8], rdx; movsd [rsi + 48], xmm0; movsd [rsi + 56], xmm1",
        "leave; ret",
    )
}

/// Where every thunk leads, with its context in `r10`.
#[unsafe(naked)]
unsafe extern "C" fn enter() {
    naked_asm!(
        "push rbp; mov rbp, rsp; sub rsp, 112",
        "mov [rsp], rdi; mov [rsp + 8], rsi; mov [rsp + 16], rdx",
        "mov [rsp + 24], rcx; mov [rsp + 32], r8; mov [rsp + 40], r9",
        ".irp n, 0,1,2,3,4,5,6,7; movsd [rsp + 48 + 8*\\n], xmm\\n; .endr",
        "mov rdi, r10; mov rsi, rsp; lea rdx, [rbp + 16]",
        "call {serve}",
        "mov rax, [rsp]; mov rdx, [rsp + 8]; movsd xmm0, [rsp + 48]; movsd xmm1, [rsp + 56]",
        "leave; ret",
        serve = sym crate::interop::callbacks::serve,
    )
}

pub const THUNK_SIZE: usize = 16;
/// A multiple of every page size.
pub const THUNK_AREA_SIZE: usize = 16 << 10;

/// The code of a thunk whose data lies `distance` bytes after it.
pub fn thunk_code(distance: u32) -> [u8; THUNK_SIZE] {
    let [a, b, c, d] = (distance - 7).to_le_bytes();
    let [e, f, g, h] = (distance + 8 - 13).to_le_bytes();
    // mov r10, [data]; jmp [data + 8]; int3
    [0x4C, 0x8B, 0x15, a, b, c, d, 0xFF, 0x25, e, f, g, h, 0xCC, 0xCC, 0xCC]
}

pub fn thunk_data(context: usize) -> [usize; 2] {
    [context, enter as *const () as usize]
}
