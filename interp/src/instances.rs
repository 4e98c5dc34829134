//! Runs the instantiations that share a [template](Method::template) on that one's bytecode.
//!
//! Each has a stream of its own, which callers enter as they would any method's:
//!
//! ```text
//! | prologue | EnterShared | the method | a word for each of the template's symbols with blanks
//! ```
//!
//! Its one instruction leaves the stream's address in an extra word at the end of the frame, and goes on in the template.
//! From there on it is the template's frame, for stack walks and counters too. A word is filled in when it is first needed.

use crate::bytecode::Op;
use crate::code::{Code, Prologue};
use crate::frame::Header;
use ilrun_ir::Counter;
use ilrun_vm::{Error, Filling, Method, Ptr, Result};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};

/// The start of an instance's stream.
#[repr(C)]
pub struct Head {
    pub prologue: Prologue,
    /// The tag of [`Op::EnterShared`], which has no operand.
    instruction: u8,
    pub method: Method,
}

const HEAD_WORDS: usize = size_of::<Head>() / 8;

#[derive(Clone, Copy)]
pub struct Instance(*const Head);

impl Instance {
    /// Makes interpreted calls of a method go to the code of its template.
    ///
    /// # Safety
    /// The code is that of the method's template.
    pub unsafe fn attach(method: Method, code: Ptr<Code>) {
        let words: Box<[AtomicUsize]> = (0..HEAD_WORDS + code.blanks().len()).map(|_| 0.into()).collect();
        let start = method.keep(words).as_ptr().cast::<Head>().cast_mut();
        let prologue = Prologue { code, frame_size: code.prologue().frame_size + 8, heat: Counter::default() };
        // SAFETY: the words are cells with room for a head, which nothing else has yet, and they stay as long as the method.
        unsafe {
            start.write(Head { prologue, instruction: Op::EnterShared.tag(), method });
            method.set_interpreted_entry(start.expose_provenance());
        }
    }

    /// # Safety
    /// The frame has just been made for an instance, and is at that one's instruction.
    #[inline(always)]
    pub unsafe fn enter(frame: *mut Header, instruction: *const Op) -> Instance {
        // SAFETY: the instruction follows its prologue, which has asked for one more word of frame.
        unsafe {
            let instance = Instance(instruction.byte_sub(size_of::<Prologue>()).cast());
            ((*frame).end as *mut Instance).sub(1).write(instance);
            instance
        }
    }

    /// # Safety
    /// The frame is running a template.
    #[inline(always)]
    pub unsafe fn of(frame: *const Header) -> Instance {
        // SAFETY: only `enter` leads into a template.
        unsafe { ((*frame).end as *const Instance).sub(1).read() }
    }

    #[inline(always)]
    pub fn head(&self) -> &Head {
        // SAFETY: its method has a frame, and is never freed before the runtime.
        unsafe { &*self.0 }
    }

    /// The word for one of the template's [symbols](Code::blanks).
    ///
    /// # Safety
    /// The template has one with this index.
    #[inline(always)]
    pub unsafe fn word(self, index: u32) -> Result<usize> {
        // SAFETY: the stream has a word for each.
        let cell = unsafe { &*self.0.cast::<AtomicUsize>().add(HEAD_WORDS + index as usize) };
        match cell.load(Acquire) {
            0 => self.find(index).inspect(|&word| cell.store(word, Release)),
            word => Ok(word),
        }
    }

    /// It runs no managed code and never waits for a collection, so the frame need not be published.
    #[cold]
    fn find(self, index: u32) -> Result<usize> {
        let Head { prologue, method, .. } = self.head();
        let (runtime, filling) = (method.runtime(), Filling::of(*method).ok_or_else(Error::unshareable)?);
        let symbol = runtime.scouting(|| filling.symbol(prologue.code.blanks()[index as usize]))?;
        Ok(symbol.word(runtime).expect("filling keeps a symbol's kind"))
    }
}
