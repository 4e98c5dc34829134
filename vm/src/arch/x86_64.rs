//! The stubs for x86-64. Compiled code follows Cranelift's `tail` convention, keeps frame pointers, and
//! has the thread in `r15`. It takes arguments where System V does, and returns in `rax rcx rdx rsi` and
//! `xmm0`-`xmm3`.

use super::{Landing, NativeFrame, Registers};
use crate::exec::c_side::come_back;
use crate::exec::exceptions::find_landing;
use crate::exec::invoke::enter_runtime;
use crate::{Method, Thread};
use std::arch::{asm, naked_asm};
use std::cell::Cell;
use std::io;
use std::mem::{MaybeUninit, offset_of};
use std::ops::Range;

/// Whether other threads may see plain loads and stores out of order.
pub const IS_WEAKLY_ORDERED: bool = false;

/// What the collector must see of a parked thread's registers: those that calls preserve.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct SavedRegisters {
    pub words: [usize; 6],
    pub stack_pointer: usize,
}

impl SavedRegisters {
    /// A copy of what has just been stored word by word would stall the processor.
    #[inline(always)]
    pub fn capture_into(place: &Cell<MaybeUninit<SavedRegisters>>) {
        // SAFETY: this only copies registers into the cell.
        unsafe {
            asm!(
                "mov [rdi], rbx; mov [rdi + 8], rbp; mov [rdi + 16], r12",
                "mov [rdi + 24], r13; mov [rdi + 32], r14; mov [rdi + 40], r15",
                "mov [rdi + 48], rsp",
                in("rdi") place.as_ptr(),
                options(nostack, preserves_flags),
            );
        }
    }
}

impl Landing {
    /// Makes [`enter`] return false.
    pub fn at_entry_stub(stub: NativeFrame) -> Landing {
        let address = leave_unwinding as *const () as usize;
        Landing { address, stack_pointer: stub.frame_pointer - 48, frame_pointer: stub.frame_pointer }
    }
}

/// Calls compiled code. The result is false if it did not return but was unwound.
///
/// # Safety
/// The registers hold what the code at `entry` expects.
#[unsafe(naked)]
pub unsafe extern "C" fn enter(thread: &Thread, entry: usize, registers: &mut Registers) -> bool {
    naked_asm!(
        "push rbp; mov rbp, rsp",
        "push rbx; push r12; push r13; push r14; push r15; push rdx",
        "mov r15, rdi; mov r11, rsi; mov rax, rdx",
        "mov rdi, [rax]; mov rsi, [rax + 8]; mov rdx, [rax + 16]",
        "mov rcx, [rax + 24]; mov r8, [rax + 32]; mov r9, [rax + 40]",
        ".irp n, 0,1,2,3,4,5,6,7; movups xmm\\n, [rax + 48 + 16*\\n]; .endr",
        "call r11",
        "pop rdi",
        "mov [rdi], rax; mov [rdi + 8], rcx; mov [rdi + 16], rdx; mov [rdi + 24], rsi",
        ".irp n, 0,1,2,3; movups [rdi + 48 + 16*\\n], xmm\\n; .endr",
        "mov eax, 1",
        "pop r15; pop r14; pop r13; pop r12; pop rbx; pop rbp",
        "ret",
    )
}

/// As [`enter`], for a call that uses only the integer registers.
///
/// # Safety
/// `words` has room for six, and starts with what the code at `entry` expects. Four are then overwritten.
#[unsafe(naked)]
pub unsafe extern "C" fn enter_with_words(thread: &Thread, entry: usize, words: *mut u8) -> bool {
    naked_asm!(
        "push rbp; mov rbp, rsp",
        "push rbx; push r12; push r13; push r14; push r15; push rdx",
        "mov r15, rdi; mov r11, rsi; mov rax, rdx",
        "mov rdi, [rax]; mov rsi, [rax + 8]; mov rdx, [rax + 16]",
        "mov rcx, [rax + 24]; mov r8, [rax + 32]; mov r9, [rax + 40]",
        "call r11",
        "pop rdi",
        "mov [rdi], rax; mov [rdi + 8], rcx; mov [rdi + 16], rdx; mov [rdi + 24], rsi",
        "mov eax, 1",
        "pop r15; pop r14; pop r13; pop r12; pop rbx; pop rbp",
        "ret",
    )
}

/// Calls `function(argument)` on another stack.
///
/// # Safety
/// The memory below `top`, which is aligned to 16, is a stack that nothing uses.
#[unsafe(naked)]
pub unsafe extern "C" fn call_on_stack(argument: *mut u8, function: unsafe extern "C" fn(*mut u8), top: usize) {
    naked_asm!(
        ".cfi_startproc",
        "push rbp; .cfi_def_cfa_offset 16; .cfi_offset rbp, -16",
        "mov rbp, rsp; .cfi_def_cfa_register rbp",
        "mov rsp, rdx",
        "call rsi",
        "leave; .cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    )
}

/// The other end of [`enter`].
#[unsafe(naked)]
unsafe extern "C" fn leave_unwinding() {
    naked_asm!("pop rdi", "xor eax, eax", "pop r15; pop r14; pop r13; pop r12; pop rbx; pop rbp", "ret")
}

/// Leaves an exit stub for the next handler. Only compiled frames are jumped over.
#[unsafe(naked)]
pub(super) unsafe extern "C" fn unwind() {
    naked_asm!(
        "mov rdi, r15",
        "call {find_landing}",
        "mov rsp, [r15 + {landing} + 8]; mov rbp, [r15 + {landing} + 16]",
        "jmp [r15 + {landing}]",
        find_landing = sym find_landing,
        landing = const offset_of!(Thread, landing),
    )
}

#[unsafe(naked)]
pub(super) unsafe extern "C" fn call_runtime() {
    naked_asm!(
        "push rbp; mov rbp, rsp; mov [r15 + {exit_frame}], rbp",
        "sub rsp, 176",
        "mov [rsp], rdi; mov [rsp + 8], rsi; mov [rsp + 16], rdx",
        "mov [rsp + 24], rcx; mov [rsp + 32], r8; mov [rsp + 40], r9",
        ".irp n, 0,1,2,3,4,5,6,7; movups [rsp + 48 + 16*\\n], xmm\\n; .endr",
        "mov rdi, r15; mov rsi, rsp",
        "call {enter_runtime}",
        "test rdx, rdx; jnz {unwind}",
        "mov rax, [rsp]; mov rcx, [rsp + 8]; mov rdx, [rsp + 16]; mov rsi, [rsp + 24]",
        ".irp n, 0,1,2,3; movups xmm\\n, [rsp + 48 + 16*\\n]; .endr",
        "leave; ret",
        exit_frame = const Thread::EXIT_FRAME_OFFSET,
        enter_runtime = sym enter_runtime,
        unwind = sym unwind,
    )
}

#[unsafe(naked)]
pub(super) unsafe extern "C" fn call_helper() {
    naked_asm!(
        "push rbp; mov rbp, rsp; mov [r15 + {exit_frame}], rbp",
        "mov rax, rdi; mov rdi, r15",
        "call rax",
        "test rdx, rdx; jnz {unwind}",
        "pop rbp; ret",
        exit_frame = const Thread::EXIT_FRAME_OFFSET,
        unwind = sym unwind,
    )
}

/// The [short way into C](crate::exec::c_side). The argument registers are C's as they stand.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn call_c<const NEEDS_FENCE: bool>() {
    naked_asm!(
        "push rbp; mov rbp, rsp; mov [r15 + {exit_frame}], rbp; sub rsp, 32",
        "mov r10, [r15 + {c_errno}]; mov eax, [r15 + {errno}]; mov [r10], eax; mov [rsp], eax",
        "mov [r15 + {registers}], rbx; mov [r15 + {registers} + 16], r12; mov [r15 + {registers} + 24], r13",
        "mov [r15 + {registers} + 32], r14; mov [r15 + {registers} + 48], rbp",
        "mov rax, [r15 + {activation}]; mov [r15 + {empty_handed}], rax",
        "mov rax, [r15 + {caller}]; mov [rax], r15",
        "mov byte ptr [r15 + {is_in_native}], 1; mov byte ptr [r15 + {is_parked}], 1",
        // A variadic function is told how many floats there may be.
        "mov eax, 8; call [r15 + {function}]",
        "mov byte ptr [r15 + {is_parked}], 0",
        ".if {needs_fence}; lock or dword ptr [rsp + 4], 0; .endif",
        "mov r10, [r15 + {c_errno}]; mov ecx, [r10]",
        "cmp ecx, [rsp]; jne 2f; cmp rax, r10; je 2f; cmp rsp, [r15 + {stack_limit}]; jb 2f",
        "xor ecx, ecx; mov [r15 + {is_in_native}], cl; mov [r15 + {empty_handed}], rcx",
        "mov r10, [r15 + {caller}]; mov [r10], rcx",
        "mov rcx, rdx; leave; ret",
        "2: mov [rsp + 8], rdx; movsd [rsp + 16], xmm0; movsd [rsp + 24], xmm1",
        "mov rdi, r15; mov rsi, rax; mov edx, [rsp]",
        "call {come_back}",
        "test rdx, rdx; jnz {unwind}",
        "mov rcx, [rsp + 8]; movsd xmm0, [rsp + 16]; movsd xmm1, [rsp + 24]",
        "leave; ret",
        exit_frame = const Thread::EXIT_FRAME_OFFSET,
        errno = const Thread::ERRNO_OFFSET,
        c_errno = const offset_of!(Thread, c.c_errno),
        caller = const offset_of!(Thread, c.caller),
        function = const Thread::C_FUNCTION_OFFSET,
        registers = const offset_of!(Thread, parked_registers),
        activation = const offset_of!(Thread, activation),
        empty_handed = const offset_of!(Thread, empty_handed_callee_of),
        is_in_native = const offset_of!(Thread, is_in_native),
        is_parked = const offset_of!(Thread, is_parked),
        stack_limit = const Thread::STACK_LIMIT_OFFSET,
        needs_fence = const NEEDS_FENCE as u8,
        come_back = sym come_back,
        unwind = sym unwind,
    )
}

/// Saves every register where the collector sees it.
#[unsafe(naked)]
pub(super) unsafe extern "C" fn call_preserving() {
    naked_asm!(
        "push rbp; mov rbp, rsp; mov [r15 + {exit_frame}], rbp",
        ".irp r, rax,rcx,rdx,rsi,rdi,r8,r9,r10,r11; push \\r; .endr",
        "sub rsp, 264",
        ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15; movups [rsp + 16*\\n], xmm\\n; .endr",
        "mov rax, rdi; mov rdi, r15",
        "call rax",
        "test rdx, rdx; jnz {unwind}",
        "mov [r15 + {result}], rax",
        ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15; movups xmm\\n, [rsp + 16*\\n]; .endr",
        "add rsp, 264",
        ".irp r, r11,r10,r9,r8,rdi,rsi,rdx,rcx,rax; pop \\r; .endr",
        "pop rbp; ret",
        exit_frame = const Thread::EXIT_FRAME_OFFSET,
        result = const Thread::CALLEE_OFFSET,
        unwind = sym unwind,
    )
}

/// There is none, since compiled code saves its own registers.
pub fn rare_call_stub() -> Option<usize> {
    None
}

pub(super) fn is_in_rare_call(_resumes_at: usize) -> bool {
    false
}

/// Code that enters a method by its entry word, for a direct call whose callee has no code of its own just now.
pub fn forwarder(method: Method) -> Vec<u8> {
    let (method, callee) = (method.address().to_le_bytes(), Thread::CALLEE_OFFSET.to_le_bytes());
    // mov r11, method; mov [r15 + callee], r11; jmp [r11]
    [&[0x49, 0xBB], &method[..], &[0x4D, 0x89, 0x9F], &callee, &[0x41, 0xFF, 0x23]].concat()
}

/// The processor keeps its instruction caches right by itself.
pub fn flush_code(_: Range<usize>) {}

/// It sees to the instructions that it has fetched ahead, too.
pub fn synchronize_cores() -> io::Result<()> {
    Ok(())
}
