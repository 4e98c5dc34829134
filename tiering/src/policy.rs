//! Chooses what to compile when one of the interpreter's counters trips.
//!
//! A method that is called often is compiled whole. A hot loop leaves a choice. If its method has been called only a
//! few times, as `Main` is, the loop alone is compiled, since the rest may never run again. Otherwise the method is
//! compiled, which serves all its later calls, and the loop gets code of its own only if a frame is still spinning in it
//! once that has arrived, or has waited very long.
//!
//! A method whose loops are compiled may still be slow in between them. So each entry into a compiled loop adds to the
//! method's *heat*, the count that is compared with the threshold for calls.

use crate::queue::CompileQueue;
use ilrun_interp::{LoopCounters, MethodCounters, Thresholds, Tiering};
use ilrun_ir::BlockId;
use ilrun_vm::events::Trigger;
use ilrun_vm::{Method, Thread};
use std::sync::Arc;

/// A method that has been called this often will likely be called again.
const RECURRING_CALLS: u32 = 4;
/// Running one of its loops compiled warms a method as much as this many calls.
const HEAT_OF_LOOP_ENTRY: u32 = 8;
/// A loop waits for its method's code until its count is this many times the threshold.
const PATIENCE: u32 = 64;

pub(crate) struct Policy {
    pub queue: Arc<CompileQueue>,
    pub thresholds: Thresholds,
    /// Whether the thread waits for the code, or goes on meanwhile.
    pub waits: bool,
}

impl Policy {
    fn request(&self, thread: &Thread, method: Method, header: Option<BlockId>, trigger: Trigger) {
        if self.waits {
            thread.blocking(|| self.queue.compile_now(method, header, trigger));
        } else {
            self.queue.request(method, header, trigger);
        }
    }
}

impl Tiering for Policy {
    fn method_is_hot(&self, thread: &Thread, counters: MethodCounters) {
        let calls = counters.calls();
        let trigger = match counters.heat().saturating_sub(calls) / HEAT_OF_LOOP_ENTRY {
            0 => Trigger::Calls(calls),
            entries => Trigger::LoopEntries(entries),
        };
        if counters.claim() {
            self.request(thread, counters.method(), None, trigger);
        }
    }

    fn loop_is_hot(&self, thread: &Thread, counters: MethodCounters, hot_loop: LoopCounters) {
        let (method, iterations) = (counters.method(), hot_loop.iterations());
        let (recurs, trigger) = (counters.calls() >= RECURRING_CALLS, Trigger::Iterations(iterations));
        if recurs && counters.claim() {
            return self.request(thread, method, None, trigger);
        }
        let awaits_method =
            recurs && method.compiled_entry().is_none() && iterations / PATIENCE < self.thresholds.iterations;
        if !awaits_method && hot_loop.claim() {
            self.request(thread, method, Some(hot_loop.header()), trigger);
        }
    }

    fn loop_is_entered(&self, thread: &Thread, counters: MethodCounters) {
        // Code for the whole method helps only later calls, and one that has been called once may have none.
        if counters.calls() > 1
            && counters.add_heat(HEAT_OF_LOOP_ENTRY) >= self.thresholds.calls
            && !counters.is_claimed()
        {
            self.method_is_hot(thread, counters);
        }
    }
}
