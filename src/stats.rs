//! What the runtime has done so far.

use crate::tiering::Tiers;
use ilrun_vm::Runtime;

/// Counts of a program's run.
#[derive(Clone, Debug)]
pub struct Stats(Vec<(&'static str, u64)>);

impl Stats {
    pub(crate) fn of(runtime: &Runtime) -> Stats {
        let (tiers, heap) = (Tiers::of(runtime), runtime.heap.statistics());
        Stats(vec![
            ("methods_interpreted", tiers.interpreter.methods_entered()),
            ("osr_entries", tiers.interpreter.osr_entries()),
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
