//! Interpreter frames: a header, then the registers as the IR lays them out, arguments first.
//!
//! ```text
//! | header | arguments | locals, temporaries | scratch | callee's header | callee's arguments ...
//!          ^ locals                                    ^ end
//! ```
//!
//! A caller writes the arguments where the callee's frame will have them, and the callee puts its header below. So a call
//! copies each argument once. The result goes straight to the address in the header, which is a register of the caller's. A
//! frame never moves, so a managed pointer into one stays good, and compiled code for a loop can work on it in place.

use crate::bytecode::{FrameOffset, Op};
use crate::code::{Code, Prologue};
use crate::emit::Origin;
use ilrun_ir::BlockId;
use ilrun_vm::{Arguments, FRAME_HEADER_SIZE, Frame, Ptr, Result, Thread};

#[repr(C)]
pub struct Header {
    /// Null in the first frame of an activation.
    pub caller: *mut Header,
    pub code: Ptr<Code>,
    /// Within the instruction being run: at its start, or during a call at its last four bytes. It is kept up to date only
    /// where the frame can be looked at.
    pub ip: *const Op,
    /// Just above the header, unless they are [borrowed](Header::borrowing).
    pub locals: Locals,
    /// Where a callee's header goes.
    pub end: usize,
    pub result: *mut u8,
    pub is_filter: bool,
    /// Whether compiled code is running one of its loops.
    pub is_replaced: bool,
}

const _: () = assert!(size_of::<Header>() == FRAME_HEADER_SIZE);

impl Header {
    /// Makes a frame around arguments.
    ///
    /// # Safety
    /// The arguments lie on the interpreter's stack, with room for a header below and nothing in use above.
    #[inline(always)]
    pub unsafe fn push(
        thread: &Thread,
        prologue: Ptr<Prologue>,
        locals: *mut u8,
        caller: *mut Header,
        result: *mut u8,
    ) -> Option<*mut Header> {
        let end = locals as usize + prologue.frame_size as usize;
        if end + FRAME_HEADER_SIZE > thread.frames_limit() {
            return None;
        }
        // SAFETY: the caller's promise.
        unsafe {
            let header = locals.cast::<Header>().sub(1);
            let (code, ip, locals) = (prologue.code, Prologue::first(prologue), Locals(locals));
            header.write(Header { caller, code, ip, locals, end, result, is_filter: false, is_replaced: false });
            Some(header)
        }
    }

    /// The first frame of an activation.
    ///
    /// # Safety
    /// As for [`Header::push`].
    #[inline(always)]
    pub unsafe fn for_call(thread: &Thread, prologue: Ptr<Prologue>, arguments: Arguments) -> Result<*mut Header> {
        // SAFETY: the caller's promise.
        unsafe { Header::push(thread, prologue, arguments.0, std::ptr::null_mut(), arguments.0) }
            .ok_or_else(|| thread.overflow_stack())
    }

    /// The first frame of an activation that works on another frame's registers, from the start of a block.
    ///
    /// # Safety
    /// The registers are as the code has them there, and the result has room.
    pub unsafe fn borrowing(
        thread: &Thread,
        code: Ptr<Code>,
        locals: *mut u8,
        block: BlockId,
        result: *mut u8,
    ) -> Result<*mut Header> {
        let end = thread.frames_top() + FRAME_HEADER_SIZE;
        // SAFETY: the header goes above all that is in use, and is ours to change.
        unsafe {
            let header = Header::for_call(thread, code.prologue(), Arguments(end as *mut u8))?;
            *header = Header { ip: code.start_of(block), locals: Locals(locals), end, result, ..*header };
            Ok(header)
        }
    }

    /// That of the instruction being run.
    pub fn origin(&self) -> &Origin {
        self.code.origin_of(self.ip)
    }

    pub fn describe(&self) -> Frame {
        let (code, locals) = (self.code, self.locals.0 as usize);
        let (method, il_offset) = (code.body.method, self.origin().il_offset);
        Frame { method, il_offset, id: locals, first_handler: 0, locals, is_filter: self.is_filter }
    }
}

/// A frame's registers. Every method needs the slot to be one that this frame's bytecode names.
#[derive(Clone, Copy)]
pub struct Locals(pub *mut u8);

impl Locals {
    #[inline(always)]
    pub fn at(self, slot: FrameOffset) -> *mut u8 {
        self.0.wrapping_add(slot as usize)
    }

    #[inline(always)]
    pub unsafe fn get<T>(self, slot: FrameOffset) -> T {
        // SAFETY: the slot is within the frame, and holds a `T`.
        unsafe { self.at(slot).cast::<T>().read_unaligned() }
    }

    #[inline(always)]
    pub unsafe fn set(self, slot: FrameOffset, bits: i64) {
        // SAFETY: the slot is a word of the frame.
        unsafe { self.at(slot).cast::<i64>().write_unaligned(bits) }
    }
}
