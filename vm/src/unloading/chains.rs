//! Answers "what keeps this alive?" with the shortest chain of references from a root.
//!
//! The search goes breadth first over the same edges as marking does, with the world stopped. Each object remembers only
//! the one from which it was reached. [`naming`](super::naming) then finds words for the few that are on a chain.

use super::naming::Names;
use crate::exec::roots::Place;
use crate::exec::safepoint::Member;
use crate::{Lifetime, Method, Runtime, Thread};
use ilrun_gc::{Generation, Handle, HandleKind, ObjectRef, Survey};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::collections::hash_map::Entry;

/// What has kept an object alive. The threads are indexes into the world's list.
#[derive(Clone, Copy)]
pub(super) enum Holder {
    Object(ObjectRef),
    /// A dependent handle whose target is this.
    Dependency(ObjectRef),
    Immortal,
    Handle(Handle, HandleKind),
    Stack(usize, Option<Method>),
    ThreadState(usize),
    Running(usize, Method),
    Lock,
    Host,
    FinalizationQueue,
}

#[derive(Default)]
struct Search {
    holders: FxHashMap<ObjectRef, Holder>,
    queue: VecDeque<ObjectRef>,
}

impl Search {
    fn reach(&mut self, objects: impl IntoIterator<Item = ObjectRef>, holder: Holder) {
        for object in objects {
            if let Entry::Vacant(entry) = self.holders.entry(object) {
                entry.insert(holder);
                self.queue.push_back(object);
            }
        }
    }

    /// What a program can mend comes first, and so wins among chains of one length.
    fn run(&mut self, runtime: &Runtime, survey: &Survey, threads: &[Member]) {
        self.reach(survey.immortals(), Holder::Immortal);
        for (index, thread) in threads.iter().map(Member::thread).enumerate() {
            thread.running_collectibles(|method| {
                let keepers = method.lifetimes().into_iter().filter_map(Lifetime::keeper);
                self.reach(keepers.map(|keeper| keeper.on(thread).in_heap()), Holder::Running(index, method));
            });
            thread.pointed_at_units(|lifetime, place| {
                let keeper = lifetime.keeper().map(|keeper| keeper.on(thread).in_heap());
                self.reach(keeper, Holder::Stack(index, place.method(runtime)));
            });
            self.reach(survey.resolve(|tracer| thread.trace_state(tracer)), Holder::ThreadState(index));
            thread.scan_stacks(&mut |words, place: Place| {
                // SAFETY: the thread is parked, and these are words of its stacks.
                let objects = survey.resolve(|tracer| unsafe { tracer.scan(words) });
                self.reach(objects, Holder::Stack(index, place.method(runtime)));
            });
        }
        let mut dependents = FxHashMap::<ObjectRef, Vec<ObjectRef>>::default();
        for (handle, kind, target, dependent) in survey.handles() {
            match kind {
                HandleKind::Weak | HandleKind::WeakTrackResurrection => {}
                HandleKind::Dependent => dependents.entry(target).or_default().extend(dependent),
                _ => self.reach([target], Holder::Handle(handle, kind)),
            }
        }
        self.reach(survey.resolve(|tracer| runtime.library.trace(tracer)), Holder::Lock);
        let of_host = |tracer: &mut _| _ = runtime.embedder.get().inspect(|host| host.trace(tracer, Generation::Full));
        self.reach(survey.resolve(of_host), Holder::Host);
        self.reach(survey.awaiting_finalization(), Holder::FinalizationQueue);

        while let Some(object) = self.queue.pop_front() {
            survey.references(object, |target| self.reach([target], Holder::Object(object)));
            self.reach(dependents.remove(&object).into_iter().flatten(), Holder::Dependency(object));
        }
    }

    /// Each object with its holder, from the root to `target`.
    fn chain_to(&self, target: ObjectRef) -> Vec<(ObjectRef, Holder)> {
        let link = |object| Some((object, *self.holders.get(&object)?));
        let earlier =
            |&(_, holder): &_| if let Holder::Object(it) | Holder::Dependency(it) = holder { link(it) } else { None };
        let mut chain: Vec<_> = std::iter::successors(link(target), earlier).collect();
        chain.reverse();
        chain
    }
}

impl Thread {
    /// For the target of each weak handle, the shortest chain from a root, in words. Each line says what holds the next
    /// thing, and how. A chain is empty if there is none. `name_thread` is called with the world stopped.
    ///
    /// # Safety
    /// The handles are live.
    pub unsafe fn chains_to(&self, targets: &[Handle], name_thread: impl Fn(&Thread) -> String) -> Vec<Vec<String>> {
        // The compiler could be waiting for the survey's end with a lock that naming needs.
        let (runtime, _quiet) = (self.runtime(), self.hold_off_background_work());
        let explain = |threads: &[Member]| {
            // SAFETY: every thread is parked with its allocator retired.
            let survey = unsafe { runtime.heap.survey() };
            let mut search = Search::default();
            search.run(runtime, &survey, threads);
            let threads = threads.iter().map(|member| name_thread(member.thread())).collect();
            let names = Names::new(runtime, &survey, threads, search.holders.keys().copied().collect());
            // SAFETY: the caller's promise.
            let chain = |target: &Handle| unsafe { target.target() }.map(|it| search.chain_to(it)).unwrap_or_default();
            targets.iter().map(|target| names.describe(&chain(target))).collect()
        };
        // Putting a method into words must load nothing, which could run the program's resolvers.
        runtime.scouting(|| self.with_world_stopped(|| true, explain)).expect("it is always needed")
    }
}
