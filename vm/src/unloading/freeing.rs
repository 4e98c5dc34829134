//! Frees the units that collections have found dead.
//!
//! No running thread can get at a dead unit, but the runtime's tables still name its parts, the heap may have instances
//! that are not yet swept, and a queued compilation or a dynamic method may [hold](crate::Hold) it. All that goes first. A
//! unit that is still held waits for a later attempt, and so do those that it needs.

use super::{CHARGE, Lifetime, Unit, with_needs};
use crate::arena::{Aliased, Ptr};
use crate::{Runtime, Thread};
use rustc_hash::FxHashSet;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

impl Runtime {
    /// Whether [`Thread::free_unloaded`] may have something to do, after the collections since the last call.
    pub fn take_news_of_dead_units(&self) -> bool {
        self.units.may_have_died.swap(false, Relaxed) && self.units.all.lock().values().any(|unit| !unit.is_alive())
    }

    /// How many collectible contexts and assemblies have been made, and how many of them freed.
    pub fn unit_counts(&self) -> (u64, u64) {
        let (left, issued) = (self.units.all.lock().len() as u64, u64::from(self.units.issued.load(Relaxed)));
        (issued, issued - left)
    }

    fn dead_units(&self) -> Vec<Ptr<Unit>> {
        // SAFETY: only the caller frees units.
        self.units.all.lock().values().filter(|unit| !unit.is_alive()).map(|unit| unsafe { Ptr::to(&**unit) }).collect()
    }

    fn purge(&self, is_freed: &dyn Fn(Lifetime) -> bool) {
        self.library.forget(is_freed);
        self.initializers.forget(is_freed);
        self.signatures.forget(is_freed);
        self.types.forget(is_freed);
        self.generic_methods.lock().retain(|_, method| !is_freed(method.lifetime));
        self.stubs.lock().retain(|_, stub| !is_freed(stub.lifetime));
        self.units.exposed.lock().retain(|_, &mut (_, lifetime)| !is_freed(lifetime));
        let mut targets = self.units.foreign_targets.lock();
        targets
            .retain(|(ty, method), target| ![ty.lifetime, method.lifetime, target.lifetime].into_iter().any(is_freed));
    }
}

impl Thread {
    /// Frees the dead units that nothing holds. This may stop every thread.
    ///
    /// # Safety
    /// No other thread is doing so. Whatever has a pointer into a unit, and will use it again, keeps that alive, holds
    /// it, or forgets it in [`CoreLibrary::forget`](crate::CoreLibrary::forget).
    pub unsafe fn free_unloaded(&self) {
        let (runtime, units) = (self.runtime(), &self.runtime().units);
        let dead = runtime.dead_units();
        if dead.is_empty() {
            return;
        }
        self.blocking(|| runtime.heap.finish_sweeping());
        runtime.executor.abandon(&|method| !method.lifetimes().into_iter().all(Lifetime::is_alive));
        self.free_dropped_methods();

        let freed: Vec<Aliased<Unit>> = {
            // A hold on a unit that may be dead is taken only under one of these locks, or by someone who has another.
            let (bindings, mut all) = (runtime.binder.freeze(), units.all.lock());
            // SAFETY: as in `dead_units`.
            let held = all.values().filter(|unit| unit.holds.load(Acquire) > 0).map(|unit| unsafe { Ptr::to(&**unit) });
            let kept: FxHashSet<_> = with_needs(held.filter(|unit| !unit.is_alive()).collect()).into_iter().collect();
            let freed: Vec<_> =
                dead.iter().filter(|unit| !kept.contains(unit)).filter_map(|unit| all.remove(&unit.number)).collect();
            bindings.unlist(|lifetime| lifetime.0.is_some_and(|unit| !all.contains_key(&unit.number)));
            freed
        };
        if freed.is_empty() {
            return;
        }
        let numbers: FxHashSet<u32> = freed.iter().map(|unit| unit.number).collect();
        let places: FxHashSet<usize> = freed.iter().flat_map(|unit| unit.thread_statics.lock().clone()).collect();
        if !places.is_empty() {
            self.with_world_stopped(
                || true,
                |threads| threads.iter().for_each(|it| it.thread().forget_statics(|at| places.contains(&at))),
            );
            units.spare_thread_statics.lock().extend(places);
        }
        self.blocking(|| {
            runtime.purge(&|lifetime| lifetime.is_collectible() && numbers.contains(&lifetime.number()));
            // What was kept last, such as a method's code, may look at what was kept before it as it goes.
            // SAFETY: the caller's promise, and the runtime's own tables have been purged.
            freed.iter().for_each(|unit| unsafe { unit.arena.drop_newest_first() });
            drop(freed);
        });
    }
}

impl Drop for Unit {
    fn drop(&mut self) {
        let heap = &self.runtime.heap;
        heap.remove_external_bytes(self.size.load(Relaxed) / CHARGE * CHARGE);
        // SAFETY: these handles are the unit's own, and it is going.
        unsafe {
            self.traces.free(heap);
            self.handles.lock().drain(..).chain([self.weak_keeper]).for_each(|handle| heap.free_handle(handle));
        }
    }
}
