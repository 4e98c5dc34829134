//! What a parked thread keeps alive: whatever a word on its stacks may point into.
//!
//! Stacks are full of words that finished calls have left behind, which as a rule costs only a little memory. But a
//! program that asks for a collection then looks at what has died, so such a collection leaves out the words that are
//! known to be stale.

use super::stack_walk::ActivationKind;
use crate::{Object, Thread};
use ilrun_gc::Tracer;
use std::ops::Range;

/// Frames further out than this are not worth the analysis.
const EXAMINED_FRAMES: usize = 64;

impl Thread {
    pub(super) fn trace(&self, tracer: &mut Tracer, skips_stale: bool) {
        let registers = self.parked_registers.get();
        registers.words.into_iter().for_each(|word| tracer.ambiguous(word));
        tracer.ambiguous(Object::address_of(self.exception.get()));
        self.statics.borrow().iter().flatten().for_each(|block| tracer.ambiguous(block.address()));

        let [native, mut frames, scratch] = self.stacks_in_use();
        // SAFETY: the thread is parked, and each range is a part of its stacks.
        let mut scan = |words: Range<usize>| unsafe { tracer.scan(words) };
        for stale in if skips_stale { self.stale_in_frames() } else { Vec::new() } {
            if frames.start < stale.start {
                scan(frames.start..stale.start.min(frames.end));
            }
            frames.start = stale.end.clamp(frames.start, frames.end);
        }
        [native, frames, scratch].into_iter().for_each(scan);
    }

    /// The parts of the interpreter's stack that its frames do not need, in order.
    fn stale_in_frames(&self) -> Vec<Range<usize>> {
        let (executor, mut stale) = (&self.runtime().executor, Vec::new());
        let activations = self.activations().filter(|activation| activation.kind == ActivationKind::Interpreted);
        let frames = activations.flat_map(|activation| {
            // SAFETY: this is the activation's top frame, or a caller of it.
            let caller = |&frame: &usize| (frame != 0).then(|| unsafe { executor.interpreted_frame(frame) }.1);
            std::iter::successors(Some(activation.top_frame.get()), caller).filter(|&frame| frame != 0)
        });
        // SAFETY: as above.
        frames.take(EXAMINED_FRAMES).for_each(|frame| stale.extend(unsafe { executor.stale_words(frame) }));
        stale.sort_unstable_by_key(|words| words.start);
        stale
    }

    /// Of a parked thread.
    fn stacks_in_use(&self) -> [Range<usize>; 3] {
        let native = self.parked_registers.get().stack_pointer..self.native_stack.end;
        [native, self.frames.start..self.frames_top.get(), self.scratch.start..self.scratch_top.get()]
    }

    /// Adds all that a parked thread has in its registers and on its stacks.
    pub(crate) fn copy_stack_words(&self, words: &mut Vec<usize>) {
        words.extend(self.parked_registers.get().words);
        let addresses = self.stacks_in_use().into_iter().flat_map(|stack| stack.step_by(size_of::<usize>()));
        // SAFETY: the stacks are mapped, and their ends are aligned.
        words.extend(addresses.map(|address| unsafe { (address as *const usize).read_volatile() }));
    }
}

/// Zeroes the native stack just beyond the caller's frame, so that its next calls find nothing stale in theirs.
#[inline(never)]
pub extern "C" fn wipe_stack() {
    std::hint::black_box(&mut [0_usize; 1024]);
}
