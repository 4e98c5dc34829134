//! Decides that a method or a loop is hot, and moves a running loop into compiled code.
//!
//! Compiled code for a loop covers that loop alone. It works on the interpreter's frame, and hands back
//! the block at which it left the loop.

use crate::bytecode::{Code, Op, Shared};
use crate::frame::Header;
use crate::{Interpreter, Role};
use ilrun_ir::{BlockId, Body, Counter};
use ilrun_vm::events::{Event, Trigger, Unit};
use ilrun_vm::{Caller, Method, Registers, Result, Thread};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

/// A method that has been called this often will likely be called again, so it is compiled as a whole first.
const RECURRING_CALLS: u32 = 4;
/// Running one of its loops compiled warms a method as much as this many calls.
const HEAT_OF_LOOP_ENTRY: u32 = 8;

#[derive(Clone, Copy)]
pub struct Thresholds {
    pub calls: u32,
    pub iterations: u32,
}

/// Who hears that something is hot. Each method and each loop is reported once.
pub trait Tiering: Send + Sync {
    fn method_is_hot(&self, thread: &Thread, method: Method, trigger: Trigger);
    fn loop_is_hot(&self, thread: &Thread, method: Method, header: BlockId, trigger: Trigger);
}

pub struct Loop {
    pub header: BlockId,
    pub iterations: Shared<Counter>,
    /// The count at which to look at the loop next.
    pub next_look: AtomicU32,
    entry: AtomicUsize,
    was_requested: AtomicBool,
    was_entered: AtomicBool,
}

impl Loop {
    pub fn new(body: &Body, header: BlockId) -> Loop {
        let iterations = Shared::to(&body.profile.blocks[header.0 as usize]);
        let (was_requested, was_entered) = (false.into(), false.into());
        Loop { header, iterations, next_look: 0.into(), entry: 0.into(), was_requested, was_entered }
    }
}

/// Makes interpreted frames that reach a loop's header go on in compiled code.
///
/// # Safety
/// `entry` is registered code for this loop: it takes the address of the frame's locals, and returns a block.
pub unsafe fn install_loop(method: Method, header: BlockId, entry: usize) {
    let mut loops = Code::of(method).into_iter().flat_map(|code| &code.loops);
    if let Some(state) = loops.find(|state| state.header == header) {
        state.entry.store(entry, Release);
        state.next_look.store(0, Release);
    }
}

impl Interpreter {
    #[inline(always)]
    pub(crate) fn call_threshold(&self) -> u32 {
        if let Role::FirstTier(thresholds, _) = &self.role { thresholds.calls } else { u32::MAX }
    }

    /// Reports a method whose heat has reached the threshold for calls.
    #[cold]
    pub(crate) fn request_method(&self, thread: &Thread, code: &Code) {
        let calls = code.body.get().profile.count(BlockId(0));
        let trigger = match code.heat.get().saturating_sub(calls) / HEAT_OF_LOOP_ENTRY {
            0 => Trigger::Calls(calls),
            entries => Trigger::LoopEntries(entries),
        };
        self.request_method_for(thread, code, trigger);
    }

    fn request_method_for(&self, thread: &Thread, code: &Code, trigger: Trigger) {
        if let Role::FirstTier(_, tiering) = &self.role
            && !code.was_requested.swap(true, Relaxed)
        {
            tiering.method_is_hot(thread, code.body.get().method, trigger);
        }
    }

    /// Looks at a loop whose count has reached [`Loop::next_look`]. If it ran compiled, gives where to go on.
    ///
    /// # Safety
    /// `frame` is the thread's top frame, and is at this loop's header.
    #[inline(never)]
    pub(crate) unsafe fn look_at_loop(
        &self,
        thread: &Thread,
        frame: *mut Header,
        state: &Loop,
    ) -> Result<Option<*const Op>> {
        // SAFETY: the caller's promise.
        let (code, locals, is_filter) = unsafe { ((*frame).code.get(), (*frame).locals, (*frame).is_filter) };
        let (Role::FirstTier(thresholds, tiering), false) = (&self.role, is_filter) else { return Ok(None) };
        let (body, count, entry) = (code.body.get(), state.iterations.get().get(), state.entry.load(Acquire));
        if entry == 0 {
            // Installing code may race with this store; the next look then finds it.
            let step =
                if count < thresholds.iterations { thresholds.iterations - count } else { thresholds.iterations };
            state.next_look.store(count.saturating_add(step), Relaxed);
            if count < thresholds.iterations {
                return Ok(None);
            }
            let recurs = body.profile.count(BlockId(0)) >= RECURRING_CALLS;
            let awaits_method = recurs && body.method.compiled_entry().is_none() && count / 64 < thresholds.iterations;
            if recurs && !code.was_requested.load(Relaxed) {
                self.request_method_for(thread, code, Trigger::Iterations(count));
            } else if !awaits_method && !state.was_requested.swap(true, Relaxed) {
                tiering.loop_is_hot(thread, body.method, state.header, Trigger::Iterations(count));
            }
            return Ok(None);
        }

        state.next_look.store(0, Relaxed);
        self.osr_entries.fetch_add(1, Relaxed);
        let events = &thread.runtime().events;
        if events.is_observed() && !state.was_entered.swap(true, Relaxed) {
            let loop_offset = Some(body.block(state.header).il_offset);
            events.emit(Event::LoopEntered(Unit { method: body.method, loop_offset }));
        }
        if body.profile.count(BlockId(0)) > 1 && code.heat.add(HEAT_OF_LOOP_ENTRY) >= thresholds.calls {
            self.request_method(thread, code);
        }
        let mut registers = Registers::default();
        registers.integers[0] = locals.0 as u64;
        // SAFETY: this is what `install_loop` was promised, and the frame is ours.
        unsafe {
            (*frame).is_replaced = true;
            thread.enter_compiled(Caller::Managed, entry, &mut registers)?;
            (*frame).is_replaced = false;
        }
        Ok(Some(code.start_of(BlockId(registers.integers[0] as u32))))
    }
}
