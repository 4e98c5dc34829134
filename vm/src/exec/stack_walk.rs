//! Lists a thread's managed frames, the same way whichever tier they run in.
//!
//! The native stack alternates between Rust and stretches of interpreted or compiled frames. Each stretch
//! is announced by an [`Activation`]. Compiled frames are followed by their frame pointers.

use crate::arch::{NativeFrame, SavedRegisters};
use crate::arena::Ptr;
use crate::{CallSite, CompiledCode, FrameLocals, InlineScope, Method, Thread};
use std::cell::Cell;
use std::mem::MaybeUninit;
use std::ops::ControlFlow::{self, Continue};

/// One running method.
#[derive(Clone, Copy)]
pub struct Frame {
    pub method: Method,
    pub il_offset: u32,
    /// Tells this frame from all others on the thread, except those inlined into the same function.
    pub id: usize,
    /// Added to the index of one of the method's handlers, tells it from all others under this `id`.
    pub first_handler: u32,
    /// Its locals, as the interpreter lays them out. Compiled code may lack these, unless it has filters.
    pub locals: usize,
    /// Whether it is running one of its method's filters, to which the method's handlers do not apply.
    pub is_filter: bool,
}

impl Frame {
    /// The method that the program knows. A template's frame does not tell its instantiation.
    pub fn shown_method(&self) -> Method {
        let method = self.method.unwrapped();
        if method.has_blanks() { method.typical().expect("its instantiation has been loaded") } else { method }
    }

    /// Whether the runtime made this method for its own ends.
    pub fn is_stub(&self) -> bool {
        self.method.known_il().is_some_and(|body| body.is_stub)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ActivationKind {
    Interpreted,
    Compiled,
    /// A native that Rust code has called.
    Native,
    /// Rust code that catches every exception.
    Catching,
    /// Code that no exception may cross, so that one which reaches it is unhandled.
    Barrier,
}

/// Who makes a call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Caller {
    /// A frame of either tier, by way of code that holds no reference.
    Managed,
    /// Rust code, which may hold references of its own.
    Runtime,
}

/// A stretch of the stack.
pub struct Activation {
    pub(super) kind: ActivationKind,
    pub(super) caller: Caller,
    /// The interpreter's innermost frame, which it keeps up to date whenever it calls out.
    pub(super) top_frame: Cell<usize>,
    /// For the interpreter: the registers and the native stack of the Rust code that entered it.
    pub(super) outside: Cell<MaybeUninit<SavedRegisters>>,
    outer: Cell<*const Activation>,
    pub(super) outer_exit_frame: Cell<usize>,
}

impl Activation {
    #[inline]
    pub(super) fn new(kind: ActivationKind) -> Activation {
        Activation {
            kind,
            caller: Caller::Runtime,
            top_frame: Cell::new(0),
            outside: Cell::new(MaybeUninit::uninit()),
            outer: Cell::new(std::ptr::null()),
            outer_exit_frame: Cell::new(0),
        }
    }

    #[inline(always)]
    pub fn top_frame(&self) -> usize {
        self.top_frame.get()
    }

    /// # Safety
    /// `frame` is the innermost frame of this activation, as the executor knows its frames.
    #[inline(always)]
    pub unsafe fn set_top_frame(&self, frame: usize) {
        self.top_frame.set(frame);
    }

    #[inline]
    pub(super) fn compiled(caller: Caller) -> Activation {
        Activation { caller, ..Activation::new(ActivationKind::Compiled) }
    }
}

pub(crate) enum Step<'a> {
    Frame(Frame),
    Boundary(&'a Activation),
}

/// A compiled function that is waiting for a call to return.
pub(super) struct CompiledFrame {
    pub code: Ptr<CompiledCode>,
    pub native: NativeFrame,
}

impl CompiledFrame {
    pub fn site(&self) -> &CallSite {
        self.code.call_site(self.native.resumes_at)
    }

    /// The methods that it is running, the innermost inlined one first.
    pub fn frames(&self) -> impl Iterator<Item = Frame> {
        let (code, frame_pointer) = (&*self.code, self.native.frame_pointer);
        let address = |offset: i32| frame_pointer.wrapping_add_signed(offset as isize);
        // SAFETY: the function stored the address in this slot of its frame before any call.
        let stored = |offset: i32| unsafe { *(address(offset) as *const usize) };
        // A frame that the interpreter runs a part of has one identity throughout.
        let (id, locals) = match code.layout.locals {
            FrameLocals::Nowhere => (frame_pointer, 0),
            FrameLocals::ForFilters(offset) => (frame_pointer, stored(offset)),
            FrameLocals::Within(offset) => (address(offset), address(offset)),
            FrameLocals::Borrowed(offset) => (stored(offset), stored(offset)),
        };
        code.outward_from(self.site().spot).map(move |(&InlineScope { method, first_handler, .. }, il_offset)| Frame {
            method,
            il_offset,
            id,
            first_handler,
            locals,
            is_filter: false,
        })
    }
}

impl Thread {
    /// Runs `action` as a new stretch of interpreted frames.
    ///
    /// # Safety
    /// The caller is as said.
    #[inline(always)]
    pub unsafe fn activate_interpreter<T>(&self, caller: Caller, action: impl FnOnce(&Activation) -> T) -> T {
        let activation = Activation { caller, ..Activation::new(ActivationKind::Interpreted) };
        SavedRegisters::capture_into(&activation.outside);
        self.activate(&activation, || action(&activation))
    }

    /// Runs `action` as a new stretch of the stack.
    #[inline]
    pub(super) fn activate<T>(&self, activation: &Activation, action: impl FnOnce() -> T) -> T {
        activation.outer.set(self.activation.replace(activation));
        activation.outer_exit_frame.set(self.exit_frame.get());
        let result = action();
        self.activation.set(activation.outer.get());
        self.exit_frame.set(activation.outer_exit_frame.get());
        result
    }

    /// The native frames from an exit stub outwards, with their code as long as they are compiled.
    pub(super) fn native_frames(&self, exit_frame: usize) -> impl Iterator<Item = Result<CompiledFrame, NativeFrame>> {
        let (mut callee, mut last) = (Some(exit_frame), None::<Ptr<CompiledCode>>);
        std::iter::from_fn(move || {
            // SAFETY: exit stubs and compiled functions keep frame pointers, and the walk ends at the entry stub.
            let native = unsafe { NativeFrame::caller_of(callee?) };
            let recurs = last.filter(|code| code.addresses.contains(&(native.resumes_at - 1)));
            let code = recurs.or_else(|| self.runtime().code.find(native.resumes_at));
            last = code;
            callee = code.map(|_| native.frame_pointer);
            Some(code.map(|code| CompiledFrame { code, native }).ok_or(native))
        })
    }

    /// The stretches of the stack, innermost first.
    pub(super) fn activations(&self) -> impl Iterator<Item = &Activation> {
        // SAFETY: an activation is linked only while it is on the stack.
        let linked = |link: &Cell<*const Activation>| unsafe { link.get().as_ref() };
        std::iter::successors(linked(&self.activation), move |inner| linked(&inner.outer))
    }

    /// Visits frames and boundaries, innermost first. The visitor may run managed code.
    pub(crate) fn walk<T>(&self, mut visit: impl FnMut(Step) -> ControlFlow<T>) -> ControlFlow<T> {
        let mut exit_frame = self.exit_frame.get();
        for activation in self.activations() {
            match activation.kind {
                ActivationKind::Interpreted => {
                    let mut address = activation.top_frame.get();
                    while address != 0 {
                        // SAFETY: this is the activation's top frame, or a caller of it.
                        let (frame, caller) = unsafe { self.runtime().executor.interpreted_frame(address) };
                        frame.map_or(Continue(()), |frame| visit(Step::Frame(frame)))?;
                        address = caller;
                    }
                }
                ActivationKind::Compiled => {
                    for compiled in self.native_frames(exit_frame).flatten() {
                        compiled.frames().try_for_each(|frame| visit(Step::Frame(frame)))?;
                    }
                }
                ActivationKind::Native => {}
                ActivationKind::Catching | ActivationKind::Barrier => visit(Step::Boundary(activation))?,
            }
            exit_frame = activation.outer_exit_frame.get();
        }
        Continue(())
    }

    /// The frames of the program's own methods, innermost first.
    pub fn frames(&self) -> Vec<Frame> {
        let mut frames = Vec::new();
        let _: ControlFlow<()> = self.walk(|step| {
            if let Step::Frame(frame) = step {
                frames.extend((!frame.is_stub()).then_some(frame));
            }
            Continue(())
        });
        frames
    }
}
