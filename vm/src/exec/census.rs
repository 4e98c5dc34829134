//! Lists the objects that can be reached, for a heap dump.

use super::safepoint::Member;
use crate::{Object, Thread};
use ilrun_gc::{Generation, HandleKind, ObjectRef};
use ilrun_metadata::Element;
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum RootKind {
    /// Also whatever else a thread or the host holds.
    Stack,
    Handle,
    FinalizerQueue,
    /// Statics are.
    Immortal,
}

/// Is called with the world stopped, and so must neither load anything nor make objects.
pub trait Census {
    fn root(&mut self, object: Object, kind: RootKind);

    /// Comes once for each object. Its references include the dependents of handles that it is the target of.
    fn object(&mut self, object: Object, size: usize, references: &[Object]);
}

impl Thread {
    pub fn take_census(&self, census: &mut dyn Census) {
        let runtime = self.runtime();
        let count = |threads: &[Member]| {
            // SAFETY: every thread is parked with its allocator retired.
            let survey = unsafe { runtime.heap.survey() };
            let (mut strong, mut dependents) = (Vec::new(), FxHashMap::<ObjectRef, Vec<ObjectRef>>::default());
            for (_, kind, target, dependent) in survey.handles() {
                strong.extend(matches!(kind, HandleKind::Strong | HandleKind::Pinned).then_some(target));
                dependent.inspect(|&dependent| dependents.entry(target).or_default().push(dependent));
            }
            let roots = [
                (survey.resolve(|tracer| runtime.trace_roots(threads, tracer, Generation::Full)), RootKind::Stack),
                (strong, RootKind::Handle),
                (survey.awaiting_finalization(), RootKind::FinalizerQueue),
                (survey.immortals(), RootKind::Immortal),
            ];
            let (mut seen, mut pending, mut references) = (FxHashSet::default(), Vec::new(), Vec::<Object>::new());
            for (objects, kind) in roots {
                objects.iter().for_each(|&object| census.root(object.into(), kind));
                pending.extend(objects.into_iter().map(Object::from).filter(|&object| seen.insert(object)));
            }
            while let Some(object) = pending.pop() {
                references.clear();
                survey.references(object.in_heap(), |target| references.push(target.into()));
                references.extend(dependents.get(&object.in_heap()).into_iter().flatten().map(|&it| Object::from(it)));
                references.retain(|target| runtime.heap.contains(target.in_heap().address()));
                let ty = object.ty();
                let length = if ty.is_array() || ty.element == Some(Element::String) { object.length() } else { 0 };
                census.object(object, ty.allocation_size(length).bytes(), &references);
                pending.extend(references.iter().filter(|&&target| seen.insert(target)));
            }
        };
        self.with_world_stopped(|| true, count);
    }
}
