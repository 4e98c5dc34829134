//! Runs random programs on the heap and on a shadow graph. After each collection the two must agree exactly: on
//! which objects are left, on what they hold, on the handles, and on what is finalized.

use std::collections::{BTreeMap, BTreeSet};

use ilrun_gc::Finalizer::{Critical, Ordinary};
use ilrun_gc::Generation::{self, Full, Young};
use ilrun_gc::{Config, Exhausted, HandleKind};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{self, RngSeed};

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
}

fn step() -> impl Strategy<Value = Step> {
    let n = || 0..1_usize << 20;
    let kind = prop_oneof![Just(Type::Node), select(&Type::ALL[..])];
    let length = prop_oneof![6 => 0..20_usize, 3 => 0..700_usize, 1 => 0..20_000_usize];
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
        1 => Just(Step::Collect(Full)),
    ]
}

struct Shadow {
    kind: Type,
    length: usize,
    size: usize,
    is_old: bool,
    is_immortal: bool,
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
}

impl Model {
    fn new(stress: bool) -> Self {
        let mut runtime = Runtime::with(Config { stress, ..Config::default() });
        runtime.stack = vec![0; ROOTS];
        let (objects, history, handles, finalizable) = Default::default();
        let mut model = Self { runtime, objects, history, handles, finalizable };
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
            Step::Store { object, slot, target } => {
                let (object, target) = (self.pick(object), self.pick_or_null(target));
                let shadow = self.objects.get_mut(&object).unwrap();
                if let Some(offset) = shadow.kind.slot(shadow.length, slot) {
                    shadow.references.insert(offset, target);
                    self.runtime.store(object + offset, target);
                }
            }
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
        let shadow = Shadow { kind, length, size, is_old: is_immortal, is_immortal, references: BTreeMap::new() };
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
        let exempt = self.objects.iter().filter(|(_, s)| s.is_immortal || s.is_old && generation == Young);
        let held = self.handles.iter().filter(|handle| handle.kind == HandleKind::Strong).map(|handle| handle.target);
        pointed_at.chain(exempt).map(|(&object, _)| object).chain(held).collect()
    }

    fn collect(&mut self, generation: Generation) {
        let mut live = BTreeSet::new();
        self.close(&mut live, self.roots(generation));
        self.clear_handles(&live, &[HandleKind::Weak]);
        let doomed = self.finalizable.extract_if(.., |object| !live.contains(object)).collect::<Vec<_>>();
        self.close(&mut live, doomed.clone());
        self.clear_handles(&live, &HANDLE_KINDS);
        self.objects.retain(|object, _| live.contains(object));

        assert_eq!(self.runtime.verify(), Ok(()));
        let collection = self.runtime.collect(generation);
        assert_eq!(self.runtime.verify(), Ok(()));
        assert_eq!(collection.live_bytes, self.objects.values().map(|shadow| shadow.size as u64).sum::<u64>());
        let mut finalized = self.runtime.finalize_all();
        finalized.sort_unstable();
        assert_eq!(finalized, doomed);
        for handle in &self.handles {
            assert_eq!(
                (read(handle.address), self.runtime.dependent(handle.address)),
                (handle.target, handle.dependent)
            );
        }
        for (&object, shadow) in &mut self.objects {
            shadow.is_old = true;
            assert!(self.runtime.heap.is_old(object_at(object)));
            assert_eq!(read(object), self.runtime.types.descriptor(shadow.kind));
            assert!(shadow.references.iter().all(|(offset, &target)| read(object + offset) == target));
        }
    }
}

proptest! {
    #![proptest_config(test_runner::Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..test_runner::Config::default()
    })]

    #[test]
    fn the_heap_agrees_with_its_shadow(stress: bool, steps in proptest::collection::vec(step(), 1..1200)) {
        let mut model = Model::new(stress);
        steps.into_iter().for_each(|step| model.run(step));
        model.collect(Young);
        model.collect(Full);
    }
}
