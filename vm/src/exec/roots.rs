//! What a parked thread keeps alive.
//!
//! One stale word can hold the first job of a linked queue, and so every job since. So a managed frame of either tier
//! has a map of the words that it still needs, and the rest of it is not looked at. Those words are ambiguous roots,
//! since they may be interior pointers or plain numbers.
//!
//! Rust code has no maps. Its stretches of the native stack are scanned whole, with the registers that it saved there,
//! unless they are known to hold no reference. That is so for the passage from one tier to the other, which is
//! [`Caller::Managed`], and for code that says so with [`Thread::holding_no_references`].

use super::stack_walk::{Activation, ActivationKind, Caller};
use crate::arch::{Landing, SavedRegisters};
use crate::{CompiledCode, Method, Object, Ptr, Runtime, Spot, Thread};
use ilrun_gc::{Address, Tracer};
use std::ops::Range;

/// Whose some words of a stack are.
#[derive(Clone, Copy)]
pub(crate) enum Place {
    /// Rust code's, or `localloc`'s.
    Elsewhere,
    /// They are on their way to a callee.
    Arguments,
    InterpretedFrame(usize),
    /// With the call that it is in.
    CompiledFrame(Ptr<CompiledCode>, Spot),
}

impl Place {
    /// The thread is still parked.
    pub fn method(self, runtime: &Runtime) -> Option<Method> {
        match self {
            Place::Elsewhere | Place::Arguments => None,
            Place::InterpretedFrame(frame) => {
                // SAFETY: the frame has just been scanned.
                let (described, _) = unsafe { runtime.executor.interpreted_frame(frame) };
                described.map(|it| it.method)
            }
            Place::CompiledFrame(code, spot) => {
                // The program knows nothing of a stub that its method was inlined into.
                let methods = code.outward_from(spot).map(|(scope, _)| scope.method);
                let known = methods.filter(|method| !method.known_il().is_some_and(|il| il.is_stub));
                known.last().or(Some(code.scopes[0].method))
            }
        }
    }
}

type Visitor<'a> = &'a mut dyn FnMut(Range<Address>, Place);

fn visit_words(visit: Visitor, words: Range<usize>, place: Place) {
    visit(Address::new(words.start)..Address::new(words.end), place);
}

impl Thread {
    /// Runs `action`, during which collections pass over the Rust code that managed code has called.
    ///
    /// # Safety
    /// This is a native or a helper, or the interpreter. Whenever `action` waits or collects, neither holds a reference
    /// that is to be used again, but for what a native's arguments keep alive.
    #[inline(always)]
    pub unsafe fn holding_no_references<T>(&self, action: impl FnOnce() -> T) -> T {
        self.with_empty_handed_callee(self.activation.get(), action)
    }

    /// Undoes [`Thread::holding_no_references`] while other code runs within it.
    #[inline(always)]
    pub(super) fn holding_references<T>(&self, action: impl FnOnce() -> T) -> T {
        self.with_empty_handed_callee(std::ptr::null(), action)
    }

    #[inline(always)]
    fn with_empty_handed_callee<T>(&self, of: *const Activation, action: impl FnOnce() -> T) -> T {
        let outer = self.empty_handed_callee_of.replace(of);
        let result = action();
        self.empty_handed_callee_of.set(outer);
        result
    }

    fn registers_when_parked(&self) -> SavedRegisters {
        // SAFETY: the cell starts with zeroes, and is only ever overwritten whole.
        unsafe { self.parked_registers.get().assume_init() }
    }

    pub(super) fn trace(&self, tracer: &mut Tracer) {
        self.trace_state(tracer);
        // SAFETY: the thread is parked, and each range is a part of its stacks or of its own state.
        self.scan_stacks(&mut |words, _| unsafe { tracer.scan(words) });
    }

    pub(crate) fn trace_state(&self, tracer: &mut Tracer) {
        tracer.reference(self.exception.get().map(Object::in_heap));
        self.lasting_statics.borrow().iter().for_each(|block| tracer.reference(Some(block.in_heap())));
    }

    /// Visits the words that may be pointers which it still needs.
    pub(crate) fn scan_stacks(&self, visit: Visitor) {
        let scan = |visit: Visitor, words| visit_words(visit, words, Place::Elsewhere);
        scan(visit, self.scratch.start..self.scratch_top.get());

        let registers = self.registers_when_parked();
        let is_empty_handed = |innermost: &Activation| {
            std::ptr::eq(innermost, self.empty_handed_callee_of.get())
                && matches!(innermost.kind, ActivationKind::Interpreted | ActivationKind::Compiled)
        };
        // Where the stretch of Rust code that is being passed began, unless it holds nothing.
        let mut rust = (!self.activations().next().is_some_and(is_empty_handed)).then_some(registers.stack_pointer);
        if rust.is_some() {
            scan(visit, addresses_of(&registers.words));
        }
        let (mut exit_frame, mut frames_end) = (self.exit_frame.get(), self.frames_top.get());
        for activation in self.activations() {
            let start_of_caller = match activation.kind {
                ActivationKind::Interpreted => {
                    // SAFETY: they are captured before an interpreted activation is linked.
                    let outside = unsafe { activation.outside.get().assume_init() };
                    rust.inspect(|&start| scan(visit, start..outside.stack_pointer));
                    frames_end = self.trace_interpreted(activation.top_frame.get(), frames_end, visit);
                    if activation.caller == Caller::Runtime {
                        scan(visit, addresses_of(&outside.words));
                    }
                    Some(outside.stack_pointer)
                }
                ActivationKind::Compiled => {
                    rust.inspect(|&start| scan(visit, start..exit_frame));
                    self.trace_compiled(exit_frame, visit)
                }
                ActivationKind::Native | ActivationKind::Catching | ActivationKind::Barrier => rust,
            };
            rust = start_of_caller.filter(|_| activation.caller == Caller::Runtime);
            exit_frame = activation.outer_exit_frame.get();
        }
        rust.inspect(|&start| scan(visit, start..self.native_stack.end));
        visit_words(visit, self.frames.start..frames_end, Place::Arguments);
    }

    /// Scans the interpreter's stack from `end` down to the start of an activation, which it gives. Whatever lies
    /// between its frames is arguments.
    fn trace_interpreted(&self, mut frame: usize, mut end: usize, visit: Visitor) -> usize {
        while frame != 0 {
            let scan = &mut |words| visit_words(visit, words, Place::InterpretedFrame(frame));
            // SAFETY: this is the top frame of an activation, or a caller of it.
            let (extent, caller) = unsafe { self.runtime().executor.trace_frame(frame, scan) };
            visit_words(visit, extent.end..end, Place::Arguments);
            (frame, end) = (caller, extent.start);
        }
        end
    }

    /// Scans the compiled frames behind an exit stub, and gives where the stub that entered them saved the registers.
    fn trace_compiled(&self, exit_frame: usize, visit: Visitor) -> Option<usize> {
        self.native_frames(exit_frame).find_map(|frame| match frame {
            Ok(compiled) => {
                let address = |offset: i32| compiled.native.frame_pointer.wrapping_add_signed(offset as isize);
                let (areas, place) = (
                    compiled.code.live_areas(compiled.site()),
                    Place::CompiledFrame(compiled.code, compiled.site().spot),
                );
                areas.for_each(|area| visit_words(visit, address(area.start)..address(area.end), place));
                None
            }
            Err(entry_stub) => Some(Landing::at_entry_stub(entry_stub).stack_pointer),
        })
    }

    /// Adds all that a parked thread has in its registers and on its stacks, stale or not.
    pub(crate) fn copy_stack_words(&self, words: &mut Vec<usize>) {
        let registers = self.registers_when_parked();
        words.extend(registers.words);
        let native = registers.stack_pointer..self.native_stack.end;
        let stacks = [native, self.frames.start..self.frames_top.get(), self.scratch.start..self.scratch_top.get()];
        let addresses = stacks.into_iter().flat_map(|stack| stack.step_by(size_of::<usize>()));
        // SAFETY: the stacks are mapped, and their ends are aligned.
        words.extend(addresses.map(|address| unsafe { (address as *const usize).read_volatile() }));
    }
}

fn addresses_of(words: &[usize]) -> Range<usize> {
    let Range { start, end } = words.as_ptr_range();
    start as usize..end as usize
}

/// Zeroes the native stack just beyond the caller's frame, so that its next calls find nothing stale in theirs.
#[inline(never)]
pub fn wipe_stack() {
    std::hint::black_box(&mut [0_usize; 1024]);
}
