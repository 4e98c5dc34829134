//! Runs the protocol between the program, the barrier and a marker under `loom`, which tries their interleavings with every
//! stale value that a weakly ordered processor could show. The bitmap and the agenda are the real ones. Slots and cards
//! lie in mapped memory that `loom` cannot see, so here they are modelled, with the orderings that the real ones have.
//!
//! ```sh
//! RUSTFLAGS="--cfg loom" cargo test -p ilrun-gc --lib --target-dir target/loom weak_memory
//! ```

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use loom::cell::UnsafeCell;
use loom::sync::Mutex;
use loom::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, AtomicUsize};
use loom::thread;

use crate::address::Address;
use crate::agenda::{Agenda, Screened};
use crate::barrier::{CARD_ARMED, CARD_DIRTY};
use crate::bitmap::Bitmap;
use crate::lines::WORD;

/// With no bound it takes minutes. `LOOM_MAX_PREEMPTIONS` overrides this.
const PREEMPTIONS: usize = 3;

/// Each object has one slot. The roots are `HOLDER` and `OWNER`, which at first has the only reference to `MOVED`.
const NULL: usize = 0;
const HOLDER: usize = 1;
const OWNER: usize = 2;
const MOVED: usize = 3;
const YOUNG: usize = 4;

#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    None,
    NoBarrier,
    /// The program says that it has stopped with a relaxed store.
    RelaxedStop,
    /// The marker reads any object that it finds, and not only condemned ones.
    ReadsYoung,
}

struct World {
    flaw: Flaw,
    /// What a marker reads of an object besides its slot.
    descriptors: [UnsafeCell<usize>; 5],
    slots: [AtomicUsize; 5],
    cards: [AtomicU8; 5],
    condemned: [AtomicU64; 1],
    agenda: Mutex<Agenda<Vec<usize>, ()>>,
    is_parked: AtomicBool,
}

impl World {
    fn new(flaw: Flaw) -> Self {
        let mut agenda = Agenda::default();
        agenda.open(());
        agenda.post(Some(vec![OWNER, HOLDER]));
        Self {
            flaw,
            descriptors: Default::default(),
            slots: [NULL, NULL, MOVED, NULL, NULL].map(AtomicUsize::new),
            cards: [0, CARD_ARMED, CARD_ARMED, CARD_ARMED, 0].map(AtomicU8::new),
            condemned: [AtomicU64::new(1 << HOLDER | 1 << OWNER | 1 << MOVED)],
            agenda: Mutex::new(agenda),
            is_parked: AtomicBool::new(false),
        }
    }

    fn condemned(&self) -> Bitmap<'_> {
        Bitmap::new(Address::NULL, &self.condemned)
    }

    fn is_condemned(&self, object: usize) -> bool {
        self.condemned().has(Address::new(object * WORD))
    }

    fn store(&self, object: usize, target: usize) {
        self.slots[object].store(target, Relaxed);
        if target != NULL && self.flaw != Flaw::NoBarrier && self.cards[object].load(Relaxed) == CARD_ARMED {
            self.cards[object].store(CARD_DIRTY, Relaxed);
        }
    }

    /// Hides `MOVED` behind `HOLDER`, directly or in a new object, and stops.
    fn run_program(&self, through_young: bool) {
        let moved = self.slots[OWNER].load(Relaxed);
        if through_young {
            self.descriptors[YOUNG].with_mut(|_| ());
            self.store(YOUNG, moved);
        }
        self.store(HOLDER, if through_young { YOUNG } else { moved });
        self.store(OWNER, NULL);
        self.is_parked.store(true, if self.flaw == Flaw::RelaxedStop { Relaxed } else { Release });
    }

    /// Takes a job if there is one, and does all of it.
    fn step(&self) -> bool {
        let Some(mut job) = self.agenda.lock().unwrap().take() else { return false };
        let mut work = job.packet.take().unwrap_or_default();
        while let Some(object) = work.pop() {
            if self.condemned().take(Address::new(object * WORD)) || self.flaw == Flaw::ReadsYoung && object == YOUNG {
                self.descriptors[object].with(|_| ());
                work.push(self.slots[object].load(Relaxed));
            }
        }
        self.agenda.lock().unwrap().give_back(job, None, Screened { is_complete: true, has_waiting: false });
        true
    }

    /// Notes what the dirty cards and the promoted object hold, and marks while there is a job to be had.
    fn collect_young(&self) {
        let dirty = [HOLDER, OWNER].into_iter().filter(|&object| self.cards[object].load(Relaxed) == CARD_DIRTY);
        let seen = dirty.map(|object| self.slots[object].load(Relaxed));
        let seen = seen.map(|target| if target == YOUNG { self.slots[YOUNG].load(Relaxed) } else { target });
        let noted = seen.filter(|&target| self.is_condemned(target)).collect();
        self.agenda.lock().unwrap().post(Some(noted));
        while self.step() {}
    }
}

fn check(flaw: Flaw, through_young: bool) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = model.preemption_bound.or(Some(PREEMPTIONS));
    model.check(move || {
        let world = Arc::new(World::new(flaw));
        let (program, marker) = (world.clone(), world.clone());
        let threads =
            [thread::spawn(move || program.run_program(through_young)), thread::spawn(move || _ = marker.step())];
        // The runs in which the program has not stopped yet show nothing.
        if world.is_parked.load(Acquire) {
            world.collect_young();
            if world.agenda.lock().unwrap().is_done() {
                assert!(!world.is_condemned(MOVED), "a reachable object would be swept");
            }
        }
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    });
}

#[test]
fn an_object_that_the_program_moves_is_reprieved() {
    [false, true].into_iter().for_each(|through_young| check(Flaw::None, through_young));
}

#[test]
#[should_panic(expected = "would be swept")]
fn it_is_lost_without_the_barrier() {
    check(Flaw::NoBarrier, false);
}

#[test]
#[should_panic(expected = "would be swept")]
fn it_is_lost_if_stopping_does_not_publish_the_cards() {
    check(Flaw::RelaxedStop, false);
}

#[test]
#[should_panic(expected = "Causality violation")]
fn a_marker_could_not_safely_read_a_young_object() {
    check(Flaw::ReadsYoung, true);
}
