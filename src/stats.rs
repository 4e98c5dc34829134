//! What the runtime has done so far.

use crate::tiering::Tiers;
use ilrun_vm::Runtime;
use std::sync::atomic::Ordering::Relaxed;

/// Counts of what an instance has done.
#[derive(Clone, Debug)]
pub struct Stats(Vec<(&'static str, u64)>);

impl Stats {
    pub(crate) fn of(runtime: &Runtime) -> Stats {
        let (tiers, heap) = (Tiers::of(runtime), runtime.heap.statistics());
        let (compiled, preloads) = (tiers.queue.counts(), tiers.preloader.counts());
        Stats(vec![
            ("methods_interpreted", tiers.interpreter.methods_entered()),
            ("methods_compiled", compiled.methods.load(Relaxed)),
            ("loops_compiled", compiled.loops.load(Relaxed)),
            ("osr_entries", tiers.interpreter.osr_entries()),
            ("jit_failures", compiled.failures.load(Relaxed)),
            ("jit_microseconds", compiled.microseconds.load(Relaxed)),
            ("preloaded", preloads.preloaded),
            ("preloads_used", preloads.used),
            ("preloads_missed", preloads.missed),
            ("assemblies_loaded", runtime.assemblies().len() as u64),
            ("gc_collections", heap.collections),
            ("gc_young_collections", heap.young_collections),
            ("gc_pause_microseconds", heap.total_pause.as_micros() as u64),
        ])
    }

    /// Each count with its name, in the order to show them. Later versions may add more.
    pub fn counts(&self) -> Vec<(&'static str, u64)> {
        self.0.clone()
    }
}
