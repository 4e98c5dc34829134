//! The stubs for AArch64. Compiled code follows Cranelift's `tail` convention, keeps frame pointers, and has the
//! thread in `x21`. It takes arguments in `x2`-`x7` and `q0`-`q7`, and returns in the first four of each.

use super::{Landing, NativeFrame, Registers};
use crate::exec::c_side::come_back;
use crate::exec::exceptions::find_landing;
use crate::exec::invoke::enter_runtime;
use crate::{Method, Thread};
use std::arch::{asm, naked_asm};
use std::cell::Cell;
use std::ffi::c_char;
use std::io;
use std::mem::{MaybeUninit, offset_of};
use std::ops::Range;

/// Whether other threads may see plain loads and stores out of order.
pub const IS_WEAKLY_ORDERED: bool = true;

/// What the collector must see of a parked thread's registers: those that calls preserve.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct SavedRegisters {
    pub words: [usize; 19],
    pub stack_pointer: usize,
}

/// Stores (`stp`) or loads (`ldp`) the registers that calls preserve, but for the frame pointer, in 144 bytes.
#[rustfmt::skip]
macro_rules! preserved {
    ($move:literal, $base:literal) => {
        concat!(
            $move, " x19, x20, [", $base, "]\n", $move, " x21, x22, [", $base, ", 16]\n",
            $move, " x23, x24, [", $base, ", 32]\n", $move, " x25, x26, [", $base, ", 48]\n",
            $move, " x27, x28, [", $base, ", 64]\n",
            $move, " d8, d9, [", $base, ", 80]\n", $move, " d10, d11, [", $base, ", 96]\n",
            $move, " d12, d13, [", $base, ", 112]\n", $move, " d14, d15, [", $base, ", 128]",
        )
    };
}

impl SavedRegisters {
    #[inline(always)]
    pub fn capture_into(place: &Cell<MaybeUninit<SavedRegisters>>) {
        // SAFETY: this only copies registers into the cell.
        unsafe {
            asm!(
                preserved!("stp", "x0"),
                "mov x1, sp; stp x29, x1, [x0, 144]",
                in("x0") place.as_ptr(),
                out("x1") _,
                options(nostack, preserves_flags),
            );
        }
    }
}

/// What an entry stub keeps below its frame pointer: the preserved registers, and then where the results go.
const ENTRY_FRAME_SIZE: usize = 160;

impl Landing {
    /// Makes [`enter`] return false.
    pub fn at_entry_stub(stub: NativeFrame) -> Landing {
        let address = leave_unwinding as *const () as usize;
        Landing { address, stack_pointer: stub.frame_pointer - ENTRY_FRAME_SIZE, frame_pointer: stub.frame_pointer }
    }
}

/// Calls compiled code. The result is false if it did not return but was unwound.
///
/// # Safety
/// The registers hold what the code at `entry` expects.
#[unsafe(naked)]
pub unsafe extern "C" fn enter(thread: &Thread, entry: usize, registers: &mut Registers) -> bool {
    naked_asm!(
        "stp x29, x30, [sp, -16]!; mov x29, sp; sub sp, sp, {size}",
        preserved!("stp", "sp"),
        "str x2, [sp, 144]; mov x21, x0; mov x9, x2",
        "ldp x2, x3, [x9]; ldp x4, x5, [x9, 16]; ldp x6, x7, [x9, 32]",
        "ldp q0, q1, [x9, 48]; ldp q2, q3, [x9, 80]; ldp q4, q5, [x9, 112]; ldp q6, q7, [x9, 144]",
        "blr x1",
        "ldr x9, [sp, 144]",
        "stp x2, x3, [x9]; stp x4, x5, [x9, 16]; stp q0, q1, [x9, 48]; stp q2, q3, [x9, 80]",
        "mov w0, 1; b {leave}",
        size = const ENTRY_FRAME_SIZE,
        leave = sym leave,
    )
}

/// As [`enter`], for a call that uses only the integer registers.
///
/// # Safety
/// `words` has room for six, and starts with what the code at `entry` expects. Four are then overwritten.
#[unsafe(naked)]
pub unsafe extern "C" fn enter_with_words(thread: &Thread, entry: usize, words: *mut u8) -> bool {
    naked_asm!(
        "stp x29, x30, [sp, -16]!; mov x29, sp; sub sp, sp, {size}",
        preserved!("stp", "sp"),
        "str x2, [sp, 144]; mov x21, x0; mov x9, x2",
        "ldp x2, x3, [x9]; ldp x4, x5, [x9, 16]; ldp x6, x7, [x9, 32]",
        "blr x1",
        "ldr x9, [sp, 144]",
        "stp x2, x3, [x9]; stp x4, x5, [x9, 16]",
        "mov w0, 1; b {leave}",
        size = const ENTRY_FRAME_SIZE,
        leave = sym leave,
    )
}

/// The end of an entry stub.
#[unsafe(naked)]
unsafe extern "C" fn leave() {
    naked_asm!(preserved!("ldp", "sp"), "mov sp, x29; ldp x29, x30, [sp], 16", "ret")
}

/// The other end of [`enter`].
#[unsafe(naked)]
unsafe extern "C" fn leave_unwinding() {
    naked_asm!("mov w0, 0; b {leave}", leave = sym leave)
}

/// Calls `function(argument)` on another stack.
///
/// # Safety
/// The memory below `top`, which is aligned to 16, is a stack that nothing uses.
#[unsafe(naked)]
pub unsafe extern "C" fn call_on_stack(argument: *mut u8, function: unsafe extern "C" fn(*mut u8), top: usize) {
    naked_asm!(
        ".cfi_startproc",
        "stp x29, x30, [sp, -16]!; .cfi_def_cfa_offset 16; .cfi_offset x29, -16; .cfi_offset x30, -8",
        "mov x29, sp; .cfi_def_cfa_register x29",
        "mov sp, x2",
        "blr x1",
        "mov sp, x29; ldp x29, x30, [sp], 16; .cfi_def_cfa sp, 0; .cfi_restore x29; .cfi_restore x30",
        "ret",
        ".cfi_endproc",
    )
}

/// Leaves an exit stub for the next handler. Only compiled frames are jumped over.
#[unsafe(naked)]
pub(super) unsafe extern "C" fn unwind() {
    naked_asm!(
        "mov x0, x21",
        "bl {find_landing}",
        "ldr x9, [x21, {landing} + 8]; mov sp, x9; ldr x29, [x21, {landing} + 16]",
        "ldr x9, [x21, {landing}]; br x9",
        find_landing = sym find_landing,
        landing = const offset_of!(Thread, landing),
    )
}

// The exit stubs reach `unwind` with `b`, since the linker may put it beyond the reach of a conditional branch.

#[unsafe(naked)]
pub(super) unsafe extern "C" fn call_runtime() {
    naked_asm!(
        "stp x29, x30, [sp, -16]!; mov x29, sp; str x29, [x21, {exit_frame}]",
        "sub sp, sp, 176",
        "stp x2, x3, [sp]; stp x4, x5, [sp, 16]; stp x6, x7, [sp, 32]",
        "stp q0, q1, [sp, 48]; stp q2, q3, [sp, 80]; stp q4, q5, [sp, 112]; stp q6, q7, [sp, 144]",
        "mov x0, x21; mov x1, sp",
        "bl {enter_runtime}",
        "cbnz x1, 2f",
        "ldp x2, x3, [sp]; ldp x4, x5, [sp, 16]; ldp q0, q1, [sp, 48]; ldp q2, q3, [sp, 80]",
        "mov sp, x29; ldp x29, x30, [sp], 16; ret",
        "2: b {unwind}",
        exit_frame = const Thread::EXIT_FRAME_OFFSET,
        enter_runtime = sym enter_runtime,
        unwind = sym unwind,
    )
}

#[unsafe(naked)]
pub(super) unsafe extern "C" fn call_helper() {
    naked_asm!(
        "stp x29, x30, [sp, -16]!; mov x29, sp; str x29, [x21, {exit_frame}]",
        "mov x9, x2; mov x0, x21; mov x1, x3; mov x2, x4; mov x3, x5",
        "blr x9",
        "cbnz x1, 2f",
        "mov x2, x0",
        "ldp x29, x30, [sp], 16; ret",
        "2: b {unwind}",
        exit_frame = const Thread::EXIT_FRAME_OFFSET,
        unwind = sym unwind,
    )
}

/// The [short way into C](crate::exec::c_side).
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn call_c<const NEEDS_FENCE: bool>() {
    naked_asm!(
        "stp x29, x30, [sp, -16]!; mov x29, sp; str x29, [x21, {exit_frame}]; sub sp, sp, 32",
        "mov x0, x2; mov x1, x3; mov x2, x4; mov x3, x5; mov x4, x6; mov x5, x7",
        "ldr x10, [x21, {c_errno}]; ldr w9, [x21, {errno}]; str w9, [x10]; str w9, [sp]",
        "add x9, x21, {registers}",
        preserved!("stp", "x9"),
        "stp x29, x29, [x9, 144]",
        "ldr x9, [x21, {activation}]; str x9, [x21, {empty_handed}]",
        "ldr x9, [x21, {caller}]; str x21, [x9]",
        "mov w9, 1; strb w9, [x21, {is_in_native}]; add x10, x21, {is_parked}; stlrb w9, [x10]",
        "ldr x9, [x21, {function}]; blr x9",
        "strb wzr, [x21, {is_parked}]",
        ".if {needs_fence}; dmb ish; .endif",
        "ldr x10, [x21, {c_errno}]; ldr w3, [x10]; ldr w2, [sp]",
        "cmp w3, w2; b.ne 2f; cmp x0, x10; b.eq 2f",
        "add x9, x21, {stack_limit}; ldar x9, [x9]; cmp sp, x9; b.lo 2f",
        "strb wzr, [x21, {is_in_native}]; str xzr, [x21, {empty_handed}]",
        "ldr x9, [x21, {caller}]; str xzr, [x9]",
        "mov x2, x0; mov x3, x1",
        "mov sp, x29; ldp x29, x30, [sp], 16; ret",
        "2: str x1, [sp, 8]; stp d0, d1, [sp, 16]",
        "mov x1, x0; mov x0, x21",
        "bl {come_back}",
        "cbnz x1, 3f",
        "mov x2, x0; ldr x3, [sp, 8]; ldp d0, d1, [sp, 16]",
        "mov sp, x29; ldp x29, x30, [sp], 16; ret",
        "3: b {unwind}",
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

/// Stores (`str`) or loads (`ldr`) the registers that a call may overwrite, in 640 bytes. Compiled code keeps nothing in
/// `x16`-`x18`.
#[rustfmt::skip]
macro_rules! overwritten {
    ($move:literal) => {
        concat!(
            ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15; ", $move, " x\\n, [sp, 512 + 8*\\n]; .endr\n",
            ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15; ", $move, " q\\n, [sp, 16*\\n]; .endr\n",
            ".irp n, 16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31; ", $move, " q\\n, [sp, 16*\\n]; .endr",
        )
    };
}

/// Saves every register where the collector sees it. Its arguments start at `x0`.
#[unsafe(naked)]
pub(super) unsafe extern "C" fn call_preserving() {
    naked_asm!(
        "stp x29, x30, [sp, -16]!; mov x29, sp; str x29, [x21, {exit_frame}]",
        "sub sp, sp, 640",
        overwritten!("str"),
        "mov x9, x0; mov x0, x21",
        "blr x9",
        "cbnz x1, 2f",
        "str x0, [x21, {result}]",
        overwritten!("ldr"),
        "mov sp, x29; ldp x29, x30, [sp], 16; ret",
        "2: b {unwind}",
        exit_frame = const Thread::EXIT_FRAME_OFFSET,
        result = const Thread::CALLEE_OFFSET,
        unwind = sym unwind,
    )
}

/// Its arguments start at `x0` too.
#[unsafe(naked)]
unsafe extern "C" fn call_rarely() {
    naked_asm!(
        "stp x29, x30, [sp, -16]!; mov x29, sp; sub sp, sp, 640",
        overwritten!("str"),
        "mov x7, x5; mov x6, x4; mov x5, x3; mov x4, x2; mov x3, x1; mov x2, x0",
        "ldr x9, [x21, {callee}]; ldr x9, [x9]",
        "b {finish}",
        callee = const Thread::CALLEE_OFFSET,
        finish = sym finish_rare_call,
    )
}

/// Calls the method in the thread's callee cell and preserves all registers. It leaves the results at the start of the
/// thread's buffer, laid out as [`Registers`].
pub fn rare_call_stub() -> Option<usize> {
    Some(call_rarely as *const () as usize)
}

/// The call is the first instruction of [`finish_rare_call`], so that a stack walk can know its frame.
pub(super) fn is_in_rare_call(resumes_at: usize) -> bool {
    resumes_at == finish_rare_call as *const () as usize + 4
}

#[unsafe(naked)]
unsafe extern "C" fn finish_rare_call() {
    naked_asm!(
        "blr x9",
        "mov x9, {results}; add x9, x21, x9",
        "stp x2, x3, [x9]; stp x4, x5, [x9, 16]; stp q0, q1, [x9, 48]; stp q2, q3, [x9, 80]",
        overwritten!("ldr"),
        "mov sp, x29; ldp x29, x30, [sp], 16; ret",
        results = const Thread::SPILL_OFFSET,
    )
}

/// Makes the instruction caches agree with what was written at these addresses, which can be read.
pub fn flush_code(addresses: Range<usize>) {
    unsafe extern "C" {
        fn __clear_cache(start: *mut c_char, end: *mut c_char);
    }
    // SAFETY: this changes no memory.
    unsafe { __clear_cache(addresses.start as *mut c_char, addresses.end as *mut c_char) }
}

/// Code that enters a method by its entry word, for a direct call whose callee has no code of its own just now.
pub fn forwarder(method: Method) -> Vec<u8> {
    const { assert!(Thread::CALLEE_OFFSET.is_multiple_of(8) && Thread::CALLEE_OFFSET < 8 << 12) };
    // ldr x16, the address below; str x16, [x21, callee]; ldr x16, [x16]; br x16
    let code = [0x5800_0090, 0xF900_02B0 | (Thread::CALLEE_OFFSET / 8) << 10, 0xF940_0210, 0xD61F_0200];
    [code.map(u32::to_le_bytes).as_flattened(), &method.address().to_le_bytes()].concat()
}

/// Makes every thread drop the instructions that it has fetched ahead.
pub fn synchronize_cores() -> io::Result<()> {
    // Registering again costs nothing more.
    [libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_SYNC_CORE, libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE]
        .into_iter()
        // SAFETY: the call takes no pointer.
        .try_for_each(|command| match unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        })
}
