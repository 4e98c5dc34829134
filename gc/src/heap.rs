//! The heap: its parts, and the slow paths of allocation. Collection, handles and finalization add their own methods.

use std::io;
use std::num::NonZeroU64;
use std::ops::RangeInclusive;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};

use crate::address::Address;
use crate::allocator::{Allocator, MAX_SMALL_SIZE, size_class};
use crate::barrier::Barrier;
use crate::cycle::{Agenda, Cycle};
use crate::finalizers::Finalizers;
use crate::handles::HandleTable;
use crate::layout::{Layout, MIN_OBJECT_SIZE, ObjectSize};
use crate::lines::BLOCK;
use crate::marker::WorkLists;
use crate::object::ObjectRef;
use crate::os::machine_memory;
use crate::pacer::{Latency, Pacer};
use crate::reservation::Reservation;
use crate::slab::Cut;
use crate::space::{Loan, Placement, Space, Taker};
use crate::statistics::{Counters, Statistics};

/// With a limit on the heap's size, this many times the limit is reserved, so that large objects find room.
const RESERVATION_FACTORS: RangeInclusive<usize> = 2..=8;
/// A heap that shares its process reserves as much as the machine has memory, within these bounds. A thousand then fit.
const SHARED_RESERVATION: RangeInclusive<usize> = 8 << 30..=64 << 30;
/// How many entries of a table are charged to the nursery at once.
const ENTRIES_PER_CHARGE: usize = 256;
/// How many collections an allocation waits through while other threads keep taking what they free.
const PATIENCE: u64 = 16;

#[derive(Clone, Copy, Default, Debug)]
pub struct Config {
    /// The most memory that the blocks in use may take.
    pub max_bytes: Option<usize>,
    /// Collect at least every 64 KiB, fully every 32nd time or so, and overwrite dead objects at once.
    pub stress: bool,
    /// Whether it is the only heap of its process, and so need not spare addresses.
    pub is_alone: bool,
    /// Whether the pacer begins no cycle, whatever the [latency](Latency).
    pub always_blocks: bool,
    /// Whether it [wants](Heap::helpers_wanted) no helpers, whose timing would make runs differ.
    pub is_repeatable: bool,
}

impl Config {
    fn reservation(&self) -> usize {
        let (least, most) = SHARED_RESERVATION.into_inner();
        let usual = if self.is_alone { usize::MAX } else { machine_memory().clamp(least, most) };
        let (least, most) = RESERVATION_FACTORS.into_inner();
        self.max_bytes.map_or(usual, |limit| usual.clamp(limit.saturating_mul(least), limit.saturating_mul(most)))
    }
}

/// What collections an object has been through.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Age {
    Young,
    /// The one that made it old, and perhaps young ones since.
    Promoted,
    /// A middle or full one while it was old. An immortal object starts so.
    Tenured,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub enum Generation {
    /// The objects allocated since the last collection.
    Young,
    /// Those and the [promoted](Age::Promoted) ones. The heap never asks for this.
    Middle,
    Full,
}

/// Why an allocation was refused.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Exhausted {
    /// Collect, then try again with the same allocator. One allocation asks only a few times.
    Collect(Generation),
    OutOfMemory,
}

/// Tells heaps apart. An address would not, since a new heap may be mapped where a dropped one was.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) struct HeapId(NonZeroU64);

impl HeapId {
    fn unique() -> Self {
        static ISSUED: AtomicU64 = AtomicU64::new(0);
        Self(NonZeroU64::MIN.saturating_add(ISSUED.fetch_add(1, Relaxed)))
    }
}

/// A garbage-collected heap. Dropping it unmaps all its objects, and finalizes none.
pub struct Heap {
    id: HeapId,
    barrier: Barrier,
    pub(crate) reservation: Reservation,
    pub(crate) stress: bool,
    pub(crate) is_repeatable: bool,
    pub(crate) counters: Counters,
    /// Whether a cycle is marking. It changes only while the world is stopped.
    pub(crate) is_marking: AtomicBool,
    /// The number and size of the objects that this cycle has scanned.
    pub(crate) reprieved_objects: AtomicU64,
    pub(crate) reprieved_bytes: AtomicU64,
    pub(crate) marking_nanoseconds: AtomicU64,
    // Whoever holds several of these locks has taken them in this order.
    /// For [those whom no stop waits for](crate::Truce). A stop holds it throughout.
    pub(crate) own_allocator: Mutex<Allocator>,
    pub(crate) state: Mutex<State>,
    pub(crate) handles: Mutex<HandleTable>,
    pub(crate) finalizers: Mutex<Finalizers>,
    pub(crate) agenda: Mutex<Agenda>,
}

pub(crate) struct State {
    pub space: Space,
    pub pacer: Pacer,
    pub cycle: Cycle,
    pub work_lists: WorkLists,
    pub statistics: Statistics,
    /// The size of the old objects, less the immortal ones.
    pub old_object_bytes: u64,
    /// The number of the last blocking full collection, counting all collections from 1.
    pub last_full: u64,
}

impl Heap {
    /// Reserves address space, and touches none of it.
    pub fn new(config: Config) -> io::Result<Self> {
        let max_bytes = config.max_bytes.unwrap_or(usize::MAX);
        let reservation = Reservation::reserve(config.reservation())?;
        let state = Mutex::new(State {
            space: Space::new(&reservation, max_bytes),
            pacer: Pacer::new(config),
            cycle: Cycle::default(),
            work_lists: WorkLists::default(),
            statistics: Statistics::default(),
            old_object_bytes: 0,
            last_full: 0,
        });
        // SAFETY: the heap owns both, and only lends the barrier.
        let barrier = unsafe { reservation.barrier() };
        Ok(Self {
            id: HeapId::unique(),
            barrier,
            reservation,
            stress: config.stress,
            is_repeatable: config.is_repeatable,
            counters: Counters::default(),
            is_marking: false.into(),
            reprieved_objects: 0.into(),
            reprieved_bytes: 0.into(),
            marking_nanoseconds: 0.into(),
            own_allocator: Mutex::new(Allocator::own()),
            state,
            agenda: Mutex::default(),
            handles: Mutex::default(),
            finalizers: Mutex::default(),
        })
    }

    /// Allocates zeroed memory for a young object; the slow path behind [`Allocator::bump`]. It is lost at the next
    /// collection unless it has been [initialised](ObjectRef::initialize).
    ///
    /// # Panics
    /// If the allocator has served another heap.
    pub fn allocate(&self, allocator: &mut Allocator, size: ObjectSize) -> Result<Address, Exhausted> {
        allocator.serve(self.id);
        if size.bytes() > MAX_SMALL_SIZE {
            return self.place_large(allocator, size.bytes()).map(Placement::zeroed);
        }
        match allocator.bump(size).or_else(|| allocator.bump_in_next_hole(size.bytes())) {
            Some(object) => Ok(object),
            None => self.allocate_in_new_block(allocator, size.bytes()),
        }
    }

    /// As [`Heap::allocate`], for an array without references whose elements may start as anything.
    pub fn allocate_unzeroed(&self, allocator: &mut Allocator, size: ObjectSize) -> Result<Address, Exhausted> {
        if size.bytes() <= MAX_SMALL_SIZE {
            return self.allocate(allocator, size);
        }
        allocator.serve(self.id);
        self.place_large(allocator, size.bytes()).map(|placement| placement.zeroed_to(MIN_OBJECT_SIZE))
    }

    #[inline(never)]
    fn allocate_in_new_block(&self, allocator: &mut Allocator, size: usize) -> Result<Address, Exhausted> {
        let (reservation, class, mut state) = (&self.reservation, size_class(size), self.state.lock());
        allocator.end_loan(class).into_iter().for_each(|loan| state.take_back(reservation, loan));
        let loan = state.grant(self, allocator, BLOCK, |space, taker| space.lend(reservation, size, taker));
        self.finish_grant(state, allocator);
        let loan = loan?;
        allocator.begin_loan(class, loan);
        Ok(allocator.bump_in_next_hole(size).expect("the block was chosen for having such a hole"))
    }

    #[inline(never)]
    fn place_large(&self, allocator: &mut Allocator, size: usize) -> Result<Placement, Exhausted> {
        let (reservation, mut state) = (&self.reservation, self.state.lock());
        if !state.space.could_ever_hold(size) {
            return Err(Exhausted::OutOfMemory);
        }
        let cut = Cut::fitting(size);
        let placement = state.grant(self, allocator, cut.cell_size(), |space, taker| {
            [cut, Cut::whole(size)].into_iter().find_map(|cut| space.place_large(reservation, size, cut, taker))
        })?;
        state.pacer.charge(cut.cell_size());
        allocator.count_large(size);
        self.finish_grant(state, allocator);
        Ok(placement)
    }

    /// Counts what an allocator has handed out, lets go of the lock, and has it do the marking that it owes.
    #[inline]
    fn finish_grant(&self, mut state: MutexGuard<State>, allocator: &mut Allocator) {
        state.count_allocation(self, allocator.report());
        drop(state);
        if allocator.owed_steps > 0 {
            self.assist(std::mem::take(&mut allocator.owed_steps));
        }
    }

    /// Takes back the allocator's buffers, as is necessary before a collection and when its thread ends. The allocator
    /// can be used again afterwards.
    ///
    /// # Panics
    /// If the allocator has served another heap.
    pub fn retire(&self, allocator: &mut Allocator) {
        allocator.serve(self.id);
        self.state.lock().retire(self, allocator);
    }

    /// Allocates a zeroed object that is old from the start, is never freed and keeps what it refers to alive. Stores
    /// into it need the barrier. Any thread may call this, even during a collection, whose end it then waits for.
    ///
    /// Returns `None` if the address space is exhausted, or immortal objects alone would exceed the heap's limit.
    ///
    /// # Safety
    /// `descriptor` has a [`Layout`] at [`LAYOUT_OFFSET`](crate::LAYOUT_OFFSET), which stays there unchanged while the
    /// heap is in use. `length` is `None` unless that is an array's. [The rules](ObjectRef#validity) are kept.
    pub unsafe fn allocate_immortal(&self, descriptor: Address, length: Option<u32>) -> Option<ObjectRef> {
        // SAFETY: as the caller promises.
        let layout = unsafe { Layout::of(descriptor) };
        let size = layout.size(length.unwrap_or(0) as usize).bytes();
        let mut state = self.state.lock();
        let memory = state.space.place_immortal(&self.reservation, size, layout.has_references())?;
        // SAFETY: the memory is new, zeroed and of the layout's size, and the lock keeps collections away from it.
        let object = unsafe { ObjectRef::initialize(memory, descriptor, length) };
        state.count_allocation(self, size as u64);
        state.statistics.immortal_bytes += size as u64;
        Some(object)
    }

    #[inline]
    pub fn barrier(&self) -> &Barrier {
        &self.barrier
    }

    /// How much may be allocated between two young collections.
    pub fn nursery_size(&self) -> usize {
        self.state.lock().pacer.nursery()
    }

    /// How much of that has been, in per cent.
    pub fn nursery_percent(&self) -> usize {
        self.state.lock().pacer.nursery_percent()
    }

    pub fn latency(&self) -> Latency {
        self.state.lock().pacer.latency
    }

    /// A cycle that is under way goes on, whatever the new mode.
    pub fn set_latency(&self, latency: Latency) {
        self.state.lock().pacer.latency = latency;
    }

    /// Whether the configuration and the latency mode let the pacer begin one.
    pub fn may_begin_cycles(&self) -> bool {
        let state = self.state.lock();
        state.pacer.may_begin_cycles(state.space.old_bytes())
    }

    /// Has the next young collection begin a cycle, or the first after the one that is under way.
    pub fn request_cycle(&self) {
        self.state.lock().pacer.is_cycle_requested = true;
    }

    /// Puts the next collection off until this much has been allocated since the last, or the heap is full.
    pub fn postpone_collection(&self, bytes: usize) {
        self.state.lock().pacer.grace = bytes;
    }

    /// The least that a collection must now cover. Whoever asks for young ones must heed this, or old garbage piles up.
    pub fn generation_due(&self) -> Generation {
        let state = self.state.lock();
        state.pacer.next_generation(state.space.old_bytes())
    }

    /// How much of the growth that makes a full collection due is still to come, in per cent.
    pub fn headroom_percent(&self) -> usize {
        let state = self.state.lock();
        state.pacer.headroom_percent(state.space.old_bytes())
    }

    /// Counts memory that an object owns outside the heap as if it had been allocated, though not against the limit.
    /// Gives the collection that is then due.
    #[must_use]
    pub fn add_external_bytes(&self, bytes: usize) -> Option<Generation> {
        let mut state = self.state.lock();
        let due = state.pacer.due(bytes, state.space.old_bytes());
        state.pacer.add_external(bytes);
        due
    }

    /// Undoes [`Heap::add_external_bytes`], once that memory has been freed.
    pub fn remove_external_bytes(&self, bytes: usize) {
        self.state.lock().pacer.remove_external(bytes);
    }

    /// Notes that a list of young entries has reached this length. Each may take more than the object that it is for.
    pub(crate) fn charge_for_entry(&self, length: usize, entry_size: usize) {
        if length.is_multiple_of(ENTRIES_PER_CHARGE) {
            self.state.lock().pacer.charge(ENTRIES_PER_CHARGE * entry_size);
        }
    }

    pub fn statistics(&self) -> Statistics {
        let state = self.state.lock();
        Statistics {
            committed_bytes: state.space.committed_bytes() as u64,
            released_bytes: state.space.released_bytes(),
            marking: Duration::from_nanos(self.marking_nanoseconds.load(Relaxed)),
            ..state.statistics
        }
    }

    #[inline]
    pub fn counters(&self) -> &Counters {
        &self.counters
    }

    /// Whether `object` is immortal or has survived a collection.
    #[inline]
    pub fn is_old(&self, object: ObjectRef) -> bool {
        self.contains(object.address()) && !self.reservation.marks().lacks(object.address())
    }

    /// Of an object of this heap.
    pub fn age(&self, object: ObjectRef) -> Age {
        if self.is_old(object) { self.state.lock().space.age(&self.reservation, object.address()) } else { Age::Young }
    }

    /// Whether `address` lies in the heap's address range, in an object or not.
    #[inline]
    pub fn contains(&self, address: Address) -> bool {
        self.reservation.contains(address)
    }
}

impl State {
    fn count_allocation(&mut self, heap: &Heap, bytes: u64) {
        self.statistics.allocated_bytes += bytes;
        self.statistics.used_bytes += bytes;
        heap.counters.publish_sizes(&self.statistics);
    }

    fn retire(&mut self, heap: &Heap, allocator: &mut Allocator) {
        allocator.end_loans().for_each(|loan| self.take_back(&heap.reservation, loan));
        self.count_allocation(heap, allocator.report());
    }

    fn take_back(&mut self, reservation: &Reservation, loan: Loan) {
        self.pacer.charge(loan.bytes - loan.holes.bytes());
        self.space.take_back(reservation, loan);
    }

    /// Takes about `bytes` of space with `take`, unless a collection should come first. An allocator that has waited
    /// for one is not made to wait again just because other threads have filled the nursery meanwhile.
    fn grant<T>(
        &mut self,
        heap: &Heap,
        allocator: &mut Allocator,
        bytes: usize,
        take: impl Fn(&mut Space, Taker) -> Option<T>,
    ) -> Result<T, Exhausted> {
        if allocator.is_own {
            return take(&mut self.space, Taker::Unlimited).ok_or(Exhausted::OutOfMemory);
        }
        let collections = self.statistics.collections;
        if allocator.last_active.replace(collections) != Some(collections) {
            self.pacer.count_allocator();
        }
        let waiting_since = allocator.waiting_since.take().unwrap_or(collections);
        let has_waited = waiting_since < collections;
        let taker = if allocator.may_overdraw { Taker::Overdrawing } else { Taker::Ordinary };
        let mut take_anyhow = |state: &mut State| {
            allocator.owed_steps = state.pay_for(heap, bytes);
            // The last room in the heap may lie in the buffers of other sizes, or in blocks that are not yet swept.
            take(&mut state.space, taker).or_else(|| {
                state.retire(heap, allocator);
                state.finish_sweeping(&heap.reservation);
                take(&mut state.space, taker)
            })
        };
        let generation = match self.pacer.due(bytes, self.space.old_bytes()) {
            Some(generation) if !has_waited => generation,
            _ => match take_anyhow(self) {
                Some(granted) => return Ok(granted),
                None if self.is_hopeless(waiting_since) => return Err(Exhausted::OutOfMemory),
                None if has_waited => Generation::Full,
                None => self.pacer.next_generation(self.space.old_bytes()),
            },
        };
        allocator.waiting_since = Some(waiting_since);
        Err(Exhausted::Collect(generation))
    }

    /// Whether a full collection has failed to make room. If other threads have taken the room since, it may be
    /// garbage again, which is worth a few more attempts.
    fn is_hopeless(&self, waiting_since: u64) -> bool {
        let collections = self.statistics.collections;
        let is_undisturbed = self.last_full == collections && !self.space.has_young();
        waiting_since < self.last_full && (is_undisturbed || collections - waiting_since >= PATIENCE)
    }
}
