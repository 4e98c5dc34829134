//! What the runtime has done so far.

use ilrun_tiering::{Footprint, Tiers};
use ilrun_vm::Runtime;

/// Counts of what an instance has done.
#[derive(Clone, Debug)]
pub struct Stats(Vec<(&'static str, u64)>);

impl Stats {
    pub(crate) fn of(runtime: &Runtime) -> Stats {
        let (tiers, heap) = (Tiers::of(runtime).counts(), runtime.heap.statistics());
        let bytes = Footprint::of(runtime);
        Stats(
            [
                ("methods_interpreted", tiers.methods_interpreted),
                ("methods_shared", tiers.methods_shared),
                ("methods_specialized", tiers.methods_specialized),
                ("methods_compiled", tiers.code.methods),
                ("loops_compiled", tiers.code.loops),
                ("methods_optimized", tiers.code.optimizations),
                ("recompilations", tiers.code.recompilations),
                ("code_bytes", tiers.code.bytes),
                ("code_bytes_freed", tiers.code.freed_bytes),
                ("osr_entries", tiers.osr_entries),
                ("jit_failures", tiers.failures),
                ("jit_refusals", tiers.refusals),
                ("jit_microseconds", tiers.compile_microseconds),
                ("preloaded", tiers.preloaded),
                ("preloads_used", tiers.preloads_used),
                ("preloads_missed", tiers.preloads_missed),
                ("cache_bytes", tiers.cache.bytes),
                ("cache_methods_used", tiers.cache.methods),
                ("cache_bytecode_used", tiers.cache.methods_with_bytecode),
                ("cache_code_used", tiers.cache.functions),
                ("cache_assemblies_outdated", tiers.cache.outdated_assemblies),
                ("cache_bytes_written", tiers.cache.bytes_written),
                ("assemblies_loaded", runtime.assemblies().len() as u64),
                ("collectibles_made", runtime.unit_counts().0),
                ("collectibles_freed", runtime.unit_counts().1),
                ("gc_collections", heap.collections),
                ("gc_young_collections", heap.young_collections),
                ("gc_pause_microseconds", heap.total_pause.as_micros() as u64),
                ("type_bytes", bytes.types),
                ("method_bytes", bytes.methods),
                ("packed_ir_bytes", bytes.packed_ir),
                ("unpacked_ir_bytes", bytes.unpacked_ir),
                ("bytecode_bytes", bytes.bytecode),
                ("profile_bytes", bytes.profiles),
            ]
            .into_iter()
            .chain(heap.phase_counts())
            .collect(),
        )
    }

    /// Each count with its name, in the order to show them. Later versions may add more.
    pub fn counts(&self) -> Vec<(&'static str, u64)> {
        self.0.clone()
    }
}
