//! Managed threads, and all the ways in which they wait.
//!
//! Every wait ends in [`parking`], so every wait lets collections go ahead and ends when the runtime stops. The locks
//! in these modules are held briefly and never across a safepoint, so a running thread may take them.

mod monitor;
mod outside;
mod parking;
mod pumping;
mod registry;
mod shared_lock;
mod stack_sizes;
mod threads;
mod wait_handles;

pub use outside::{WaitBreaker, thread_name};
pub use parking::{Condition, Patience, wait_for_stop};
pub use registry::{Current, claim_first_id, name_of, spawn_service, wait_for_foreground};
pub use stack_sizes::main_stack_size;

use crate::Library;
use crate::binding::Group;
use ilrun_gc::Tracer;
use ilrun_vm::Thread;

pub const TABLES: &[&[Group]] = &[monitor::NATIVES, threads::NATIVES, wait_handles::NATIVES];

#[derive(Default)]
pub struct State {
    registry: registry::Registry,
    monitors: monitor::Monitors,
    handles: wait_handles::Handles,
}

impl State {
    pub fn trace(&self, tracer: &mut Tracer) {
        self.monitors.trace(tracer);
    }

    pub fn wake_all(&self) {
        self.registry.wake_all();
    }
}

#[inline]
fn state(thread: &Thread) -> &State {
    &Library::of(thread).threading
}
