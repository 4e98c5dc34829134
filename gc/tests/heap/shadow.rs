//! Runs random programs on the heap and on a shadow graph. After each collection the two must agree exactly: on
//! which objects are left, on what they hold, on the handles, and on what is finalized.
//!
//! The programs also take the steps of cycles, between any two of their own. A cycle may keep what died while it ran, so
//! there the shadow only bounds what may go, and learns from a weak handle to each object what did. Quiet cycles at the end
//! must leave exactly what is reachable.

use std::collections::{BTreeMap, BTreeSet};

use ilrun_gc::Finalizer::{Critical, Ordinary};
use ilrun_gc::Generation::{self, Full, Middle, Young};
use ilrun_gc::{Age, Config, Exhausted, HandleKind, Milestone, Phase};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::{self, RngSeed, TestRunner};

use crate::mock::*;

const ROOTS: usize = 12;
const HANDLE_KINDS: [HandleKind; 4] =
    [HandleKind::Weak, HandleKind::WeakTrackResurrection, HandleKind::Strong, HandleKind::Dependent];

/// The numbers choose among whatever exists when the step runs.
#[derive(Clone, Debug)]
enum Step {
    Allocate {
        kind: Type,
        length: usize,
        root: usize,
        immortal: bool,
    },
    Store {
        object: usize,
        slot: usize,
        target: usize,
    },
    /// Points a root near an object that may be long dead.
    Point {
        root: usize,
        object: usize,
        offset: usize,
    },
    NewHandle {
        kind: HandleKind,
        target: usize,
        dependent: usize,
    },
    SetHandle {
        handle: usize,
        target: usize,
    },
    FreeHandle(usize),
    Register(usize),
    Suppress(usize),
    Retire,
    Collect(Generation),
    RequestCycle,
    /// Takes so many steps of the cycle.
    Mark(usize),
    /// Moves a reference from one object to another, which is what can hide it from a marker.
    Move {
        from: usize,
        to: usize,
        slot: usize,
    },
}

fn step(with_cycles: bool) -> impl Strategy<Value = Step> {
    let n = || 0..1_usize << 20;
    let kind = prop_oneof![Just(Type::Node), select(&Type::ALL[..])];
    let length = prop_oneof![6 => 0..20_usize, 3 => 0..700_usize, 1 => 0..20_000_usize];
    let mark = move |count| if with_cycles { Step::Mark(count) } else { Step::Retire };
    prop_oneof![
        40 => (kind, length, 0..ROOTS, proptest::bool::weighted(0.02))
            .prop_map(|(kind, length, root, immortal)| Step::Allocate { kind, length, root, immortal }),
        50 => (n(), n(), n()).prop_map(|(object, slot, target)| Step::Store { object, slot, target }),
        10 => (0..ROOTS, n(), n()).prop_map(|(root, object, offset)| Step::Point { root, object, offset }),
        6 => (select(&HANDLE_KINDS[..]), n(), n())
            .prop_map(|(kind, target, dependent)| Step::NewHandle { kind, target, dependent }),
        3 => (n(), n()).prop_map(|(handle, target)| Step::SetHandle { handle, target }),
        2 => n().prop_map(Step::FreeHandle),
        3 => n().prop_map(Step::Register),
        1 => n().prop_map(Step::Suppress),
        2 => Just(Step::Retire),
        3 => Just(Step::Collect(Young)),
        1 => (0..5).prop_map(move |choice| Step::Collect(if with_cycles && choice > 0 { Young } else { Full })),
        1 => (0..5).prop_map(move |choice| Step::Collect(if with_cycles && choice > 0 { Young } else { Middle })),
        3 => Just(if with_cycles { Step::RequestCycle } else { Step::Retire }),
        if with_cycles { 30 } else { 1 } => (1..3_usize).prop_map(mark),
        10 => (n(), n(), n()).prop_map(|(from, to, slot)| Step::Move { from, to, slot }),
    ]
}

struct Shadow {
    kind: Type,
    length: usize,
    size: usize,
    age: Age,
    is_immortal: bool,
    /// A weak handle that tracks resurrection.
    witness: usize,
    /// The references stored so far, by offset.
    references: BTreeMap<usize, usize>,
}

struct Handle {
    address: usize,
    kind: HandleKind,
    target: usize,
    dependent: usize,
}

struct Model {
    runtime: Runtime,
    /// The objects that no collection has freed, by address.
    objects: BTreeMap<usize, Shadow>,
    /// The address and size of every object there ever was.
    history: Vec<(usize, usize)>,
    handles: Vec<Handle>,
    finalizable: BTreeSet<usize>,
    /// Whether the barrier is left out for a store of an old object, which no young collection needs.
    skips_barrier: bool,
}

impl Model {
    fn new(stress: bool) -> Self {
        let mut runtime = Runtime::with(Config { stress, ..Config::default() });
        runtime.stack = vec![0; ROOTS];
        let (objects, history, handles, finalizable) = Default::default();
        let mut model = Self { runtime, objects, history, handles, finalizable, skips_barrier: false };
        model.allocate(Type::Leaf, 0, true);
        model
    }

    fn pick(&self, choice: usize) -> usize {
        *self.objects.keys().nth(choice % self.objects.len()).unwrap()
    }

    fn pick_or_null(&self, choice: usize) -> usize {
        if choice.is_multiple_of(11) { 0 } else { self.pick(choice) }
    }

    fn run(&mut self, step: Step) {
        match step {
            Step::Allocate { kind, length, root, immortal } => {
                self.runtime.stack[root] = self.allocate(kind, length, immortal);
            }
            Step::Store { object, slot, target } => self.store(self.pick(object), slot, self.pick_or_null(target)),
            Step::Move { from, to, slot } => {
                let from = self.pick(from);
                if let Some((offset, target)) = self.objects.get_mut(&from).unwrap().references.pop_first() {
                    write(from + offset, 0);
                    self.store(self.pick(to), slot, target);
                }
            }
            Step::RequestCycle => self.runtime.heap.request_cycle(),
            Step::Mark(count) => (0..count).for_each(|_| _ = self.runtime.heap.step()),
            Step::Point { root, object, offset } => {
                let (address, size) = self.history[object % self.history.len()];
                self.runtime.stack[root] = address + offset % (size + 16) - 8;
            }
            Step::NewHandle { kind, target, dependent } => {
                let target = self.pick_or_null(target);
                let (address, dependent) = match kind {
                    HandleKind::Dependent => {
                        (self.runtime.ephemeron(target, self.pick(dependent)), self.pick(dependent))
                    }
                    _ => (self.runtime.new_handle(kind, target), 0),
                };
                self.handles.push(Handle { address, kind, target, dependent });
            }
            Step::SetHandle { handle, target } => {
                let (count, target) = (self.handles.len().max(1), self.pick_or_null(target));
                if let Some(handle) = self.handles.get_mut(handle % count) {
                    // As in .NET, a dependent handle's target can only be cleared.
                    handle.target = if handle.kind == HandleKind::Dependent { 0 } else { target };
                    self.runtime.set_handle(handle.address, handle.target);
                }
            }
            Step::FreeHandle(handle) => {
                if let Some(index) = handle.checked_rem(self.handles.len()) {
                    self.runtime.free_handle(self.handles.swap_remove(index).address);
                }
            }
            Step::Register(object) => {
                if self.finalizable.insert(self.pick(object)) {
                    self.runtime
                        .register_finalizer(self.pick(object), if object % 3 == 0 { Critical } else { Ordinary });
                }
            }
            Step::Suppress(object) => {
                self.finalizable.remove(&self.pick(object));
                self.runtime.suppress_finalizer(self.pick(object));
            }
            Step::Retire => self.runtime.heap.retire(&mut self.runtime.allocator),
            Step::Collect(generation) => self.collect(generation),
        }
    }

    fn store(&mut self, object: usize, slot: usize, target: usize) {
        let skips_barrier = self.skips_barrier && self.objects.get(&target).is_some_and(|it| it.age == Age::Tenured);
        let shadow = self.objects.get_mut(&object).unwrap();
        if let Some(offset) = shadow.kind.slot(shadow.length, slot) {
            shadow.references.insert(offset, target);
            if skips_barrier { write(object + offset, target) } else { self.runtime.store(object + offset, target) }
        }
    }

    fn allocate(&mut self, kind: Type, length: usize, is_immortal: bool) -> usize {
        let object = loop {
            match if is_immortal { Ok(self.runtime.immortal(kind, length)) } else { self.runtime.attempt(kind, length) }
            {
                Ok(object) => break object,
                Err(Exhausted::Collect(generation)) => self.collect(generation),
                Err(Exhausted::OutOfMemory) => panic!("out of memory"),
            }
        };
        let size = self.runtime.types.size(kind, length).bytes();
        assert!((object + DATA..object + size).step_by(8).all(|word| read(word) == 0), "not zeroed");
        let neighbour = self.objects.range(..object + size).next_back();
        assert!(neighbour.is_none_or(|(start, shadow)| start + shadow.size <= object), "overlaps a live object");
        if kind != Type::Record && kind != Type::Wide {
            // The last word of these is plain data, which must not be taken for a reference.
            write(object + size - 8, self.history.last().map_or(0, |&(address, _)| address));
        }
        let witness = self.runtime.new_handle(HandleKind::WeakTrackResurrection, object);
        let age = if is_immortal { Age::Tenured } else { Age::Young };
        let shadow = Shadow { kind, length, size, age, is_immortal, witness, references: BTreeMap::new() };
        self.objects.insert(object, shadow);
        self.history.push((object, size));
        object
    }

    /// Adds to `live` all that `work` reaches, through fields and dependent handles.
    fn close(&self, live: &mut BTreeSet<usize>, mut work: Vec<usize>) {
        while let Some(object) = work.pop() {
            if object != 0 && live.insert(object) {
                work.extend(self.objects[&object].references.values());
                work.extend(self.handles.iter().filter(|handle| handle.target == object).map(|h| h.dependent));
            }
        }
    }

    fn clear_handles(&mut self, live: &BTreeSet<usize>, kinds: &[HandleKind]) {
        for handle in self.handles.iter_mut().filter(|h| kinds.contains(&h.kind) && !live.contains(&h.target)) {
            (handle.target, handle.dependent) = (0, 0);
        }
    }

    fn roots(&self, generation: Generation) -> Vec<usize> {
        let pointed_at = self.runtime.stack.iter().filter_map(|&word| {
            self.objects.range(..=word).next_back().filter(|&(start, shadow)| word < start + shadow.size)
        });
        let is_exempt = |age| generation == Young && age != Age::Young || generation == Middle && age == Age::Tenured;
        let exempt = self.objects.iter().filter(|(_, shadow)| shadow.is_immortal || is_exempt(shadow.age));
        let held = self.handles.iter().filter(|handle| handle.kind == HandleKind::Strong).map(|handle| handle.target);
        pointed_at.chain(exempt).map(|(&object, _)| object).chain(held).collect()
    }

    fn reachable(&self, generation: Generation) -> BTreeSet<usize> {
        let mut live = BTreeSet::new();
        self.close(&mut live, self.roots(generation));
        live
    }

    fn forget_all_but(&mut self, live: &BTreeSet<usize>) {
        for (object, shadow) in self.objects.extract_if(.., |object, _| !live.contains(object)) {
            assert_eq!(read(shadow.witness), 0, "{object:#x} is still there");
            self.runtime.free_handle(shadow.witness);
        }
    }

    fn collect(&mut self, wanted: Generation) {
        assert_eq!(self.runtime.verify(), Ok(()));
        let collection = self.runtime.collect(wanted);
        assert_eq!(self.runtime.verify(), Ok(()));
        let has_ended_marking = collection.milestone == Some(Milestone::MarkingEnded);
        let generation = if has_ended_marking { Young } else { collection.generation };

        let mut live = self.reachable(generation);
        self.clear_handles(&live, &[HandleKind::Weak]);
        let doomed = self.finalizable.extract_if(.., |object| !live.contains(object)).collect::<Vec<_>>();
        self.close(&mut live, doomed.clone());
        self.clear_handles(&live, &HANDLE_KINDS);
        self.forget_all_but(&live);
        for shadow in self.objects.values_mut() {
            let is_tenured = has_ended_marking || generation != Young && shadow.age != Age::Young;
            shadow.age = if is_tenured || shadow.age == Age::Tenured { Age::Tenured } else { Age::Promoted };
        }

        let mut finalized = self.runtime.finalize_all();
        finalized.sort_unstable();
        if has_ended_marking || self.runtime.heap.phase() == Phase::Marking {
            self.follow_cycle(&finalized, &doomed, has_ended_marking);
            finalized.retain(|object| doomed.contains(object));
        }
        assert_eq!(finalized, doomed);
        assert_eq!(collection.live_bytes, self.objects.values().map(|shadow| shadow.size as u64).sum::<u64>());
        for handle in &self.handles {
            assert_eq!(
                (read(handle.address), self.runtime.dependent(handle.address)),
                (handle.target, handle.dependent)
            );
        }
        for (&object, shadow) in &self.objects {
            assert_eq!((read(shadow.witness), self.runtime.heap.age(object_at(object))), (object, shadow.age));
            assert_eq!(read(object), self.runtime.types.descriptor(shadow.kind));
            assert!(shadow.references.iter().all(|(offset, &target)| read(object + offset) == target));
        }
    }

    /// Accepts what a cycle has done in a stop, if it was allowed to. `doomed` are those of the `finalized` that were young.
    fn follow_cycle(&mut self, finalized: &[usize], doomed: &[usize], has_ended_marking: bool) {
        let reachable = self.reachable(Full);
        for object in finalized.iter().filter(|object| !doomed.contains(object)) {
            assert!(self.finalizable.remove(object) && !reachable.contains(object), "{object:#x} was finalized");
            let is_short = |handle: &&Handle| handle.kind == HandleKind::Weak && handle.target == *object;
            assert!(self.handles.iter().filter(is_short).all(|handle| read(handle.address) == 0));
        }
        for handle in self.handles.iter_mut().filter(|it| it.kind == HandleKind::Weak && read(it.address) == 0) {
            assert!(!reachable.contains(&std::mem::take(&mut handle.target)), "a weak handle was cleared");
        }
        if has_ended_marking {
            let survivors = self.objects.iter().filter(|(_, shadow)| read(shadow.witness) != 0);
            let survivors = survivors.map(|(&object, _)| object).collect::<BTreeSet<_>>();
            let mut needed = reachable;
            self.close(&mut needed, survivors.iter().chain(finalized).chain(&self.finalizable).copied().collect());
            assert_eq!(needed, survivors, "marking has missed an object");
            self.clear_handles(&survivors, &HANDLE_KINDS);
            self.forget_all_but(&survivors);
        }
    }

    /// Goes through cycles with nothing else between their steps, until just what is reachable is left.
    fn settle(&mut self) {
        // One may be under way. A finalizable object takes two more.
        for _ in 0..4 {
            self.runtime.heap.request_cycle();
            self.collect(Young);
            while self.runtime.heap.phase() != Phase::Idle {
                if self.runtime.heap.step() == ilrun_gc::Step::AwaitsCollection {
                    self.collect(Young);
                }
            }
        }
        assert!(self.objects.keys().eq(&self.reachable(Full)), "garbage is left");
    }
}

fn program(with_cycles: bool) -> impl Strategy<Value = Vec<Step>> {
    proptest::collection::vec(step(with_cycles), 1..1200)
}

fn seeded(cases: u32) -> test_runner::Config {
    test_runner::Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases, ..Default::default() }
}

proptest! {
    #![proptest_config(seeded(192))]

    #[test]
    fn the_heap_agrees_with_its_shadow(stress: bool, steps in program(false)) {
        let mut model = Model::new(stress);
        steps.into_iter().for_each(|step| model.run(step));
        model.collect(Young);
        model.collect(Full);
    }

    /// Without stress, so small a heap is marked within one stop, and only its sweep runs beside the program.
    #[test]
    fn it_agrees_wherever_the_steps_of_a_cycle_fall(stress in proptest::bool::weighted(0.85), steps in program(true)) {
        let mut model = Model::new(stress);
        steps.into_iter().for_each(|step| model.run(step));
        model.settle();
    }
}

#[test]
#[should_panic(expected = "which marking has missed")]
fn it_does_not_agree_without_the_barrier() {
    let mut runner = TestRunner::new(seeded(1));
    for _ in 0..192 {
        let mut model = Model { skips_barrier: true, ..Model::new(true) };
        program(true).new_tree(&mut runner).unwrap().current().into_iter().for_each(|step| model.run(step));
    }
}
