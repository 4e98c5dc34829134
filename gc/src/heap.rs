//! The heap: its parts, and the slow paths of allocation. Collection, handles and finalization add their own methods.

use std::io;

use parking_lot::Mutex;

use crate::allocator::Allocator;
use crate::arena::Arena;
use crate::barrier::Barrier;
use crate::finalizers::Finalizers;
use crate::handles::HandleTable;
use crate::layout::{LENGTH_OFFSET, MIN_OBJECT_SIZE};
use crate::lines::{BLOCK, WORD};
use crate::marker::WorkLists;
use crate::pacer::Pacer;
use crate::space::Space;
use crate::statistics::Statistics;

/// With a limit on the heap's size, this many times the limit is reserved, so that large objects find room.
const RESERVATION_FACTOR: usize = 8;
/// How many collections an allocation waits through while other threads keep taking what they free.
const PATIENCE: u64 = 16;

#[derive(Clone, Copy, Default, Debug)]
pub struct Config {
    /// The most memory that the blocks in use may take.
    pub max_bytes: Option<usize>,
    /// Collect at least every 64 KiB, fully every 32nd time, and overwrite dead objects at once.
    pub stress: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub enum Generation {
    /// The objects allocated since the last collection.
    Young,
    Full,
}

/// Why an allocation was refused.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Exhausted {
    /// Collect, then try again with the same allocator. One allocation asks only a few times.
    Collect(Generation),
    OutOfMemory,
}

/// A garbage-collected heap. Dropping it unmaps all its objects, and finalizes none.
pub struct Heap {
    pub(crate) arena: Arena,
    pub(crate) stress: bool,
    // A collection takes these locks in this order. Nothing else holds two of them.
    pub(crate) state: Mutex<State>,
    pub(crate) handles: Mutex<HandleTable>,
    pub(crate) finalizers: Mutex<Finalizers>,
}

pub(crate) struct State {
    pub space: Space,
    pub pacer: Pacer,
    pub work_lists: WorkLists,
    pub statistics: Statistics,
    /// The size of the marked mortal objects.
    pub old_object_bytes: u64,
    /// The number of the last full collection, counting all collections from 1.
    pub last_full: u64,
}

impl Heap {
    /// Reserves address space, and touches none of it.
    pub fn new(config: Config) -> io::Result<Self> {
        let max_bytes = config.max_bytes.unwrap_or(usize::MAX);
        let arena = Arena::reserve(max_bytes.saturating_mul(RESERVATION_FACTOR))?;
        let state = Mutex::new(State {
            space: Space::new(&arena, max_bytes),
            pacer: Pacer::new(config.stress),
            work_lists: WorkLists::default(),
            statistics: Statistics::default(),
            old_object_bytes: 0,
            last_full: 0,
        });
        Ok(Self { arena, stress: config.stress, state, handles: Mutex::default(), finalizers: Mutex::default() })
    }

    /// Allocates a zeroed young object; the slow path behind [`Allocator::bump`]. The size comes from
    /// [`crate::Layout::size`]. The caller writes the descriptor and length before the next collection.
    pub fn allocate(&self, allocator: &mut Allocator, size: usize) -> Result<usize, Exhausted> {
        debug_assert!(size >= MIN_OBJECT_SIZE && size.is_multiple_of(WORD), "{size} is not the size of an object");
        if size > BLOCK {
            return self.allocate_large(allocator, size);
        }
        match allocator.bump(size).or_else(|| allocator.bump_in_next_hole(size)) {
            Some(object) => Ok(object),
            None => self.allocate_in_new_block(allocator, size),
        }
    }

    #[inline(never)]
    fn allocate_in_new_block(&self, allocator: &mut Allocator, size: usize) -> Result<usize, Exhausted> {
        let mut state = self.state.lock();
        state.retire(&self.arena, allocator);
        let loan = state.grant(allocator, BLOCK, |space| space.lend(&self.arena, size))?;
        state.pacer.charge(loan.holes.bytes());
        drop(state);
        allocator.begin_loan(loan);
        Ok(allocator.bump_in_next_hole(size).expect("the block was chosen for having such a hole"))
    }

    #[inline(never)]
    fn allocate_large(&self, allocator: &mut Allocator, size: usize) -> Result<usize, Exhausted> {
        let mut state = self.state.lock();
        if !state.space.could_ever_hold(size) {
            return Err(Exhausted::OutOfMemory);
        }
        let footprint = size.next_multiple_of(BLOCK);
        let placement = state.grant(allocator, footprint, |space| space.place_large(&self.arena, size))?;
        state.pacer.charge(footprint);
        allocator.count_large(size);
        state.count_allocation(allocator.report());
        drop(state);
        Ok(placement.zeroed())
    }

    /// Takes back the allocator's buffer, as is necessary before a collection and when its thread ends. The allocator
    /// can be used again afterwards.
    pub fn retire(&self, allocator: &mut Allocator) {
        self.state.lock().retire(&self.arena, allocator);
    }

    /// Allocates a zeroed object that is old from the start, is never freed and keeps what it refers to alive. Stores
    /// into it need the barrier. Any thread may call this, even during a collection, whose end it then waits for.
    ///
    /// Returns `None` if the address space is exhausted, or immortal objects alone would exceed the heap's limit.
    pub fn allocate_immortal(&self, descriptor: usize, size: usize, length: Option<u32>) -> Option<usize> {
        let size = size.checked_next_multiple_of(WORD)?.max(MIN_OBJECT_SIZE);
        let mut state = self.state.lock();
        let object = state.space.place_immortal(&self.arena, size)?;
        // SAFETY: the object is new and has at least 16 bytes, and the lock keeps collections away from it.
        unsafe {
            *(object as *mut usize) = descriptor;
            *((object + LENGTH_OFFSET) as *mut u32) = length.unwrap_or(0);
        }
        state.count_allocation(size as u64);
        state.statistics.immortal_bytes += size as u64;
        Some(object)
    }

    pub fn barrier(&self) -> Barrier {
        self.arena.barrier()
    }

    /// How much may be allocated between two young collections.
    pub fn nursery_size(&self) -> usize {
        self.state.lock().pacer.nursery()
    }

    /// Puts the next collection off until this much has been allocated since the last, or the heap is full.
    pub fn postpone_collection(&self, bytes: usize) {
        self.state.lock().pacer.grace = bytes;
    }

    pub fn statistics(&self) -> Statistics {
        let state = self.state.lock();
        Statistics { committed_bytes: state.space.committed_bytes() as u64, ..state.statistics }
    }

    /// Whether `object` is immortal or has survived a collection.
    #[inline]
    pub fn is_old(&self, object: usize) -> bool {
        self.contains(object) && !self.arena.marks().lacks(object)
    }

    /// Whether `address` lies in the heap's address range, in an object or not.
    #[inline]
    pub fn contains(&self, address: usize) -> bool {
        self.arena.contains(address)
    }
}

impl State {
    fn count_allocation(&mut self, bytes: u64) {
        self.statistics.allocated_bytes += bytes;
        self.statistics.used_bytes += bytes;
    }

    fn retire(&mut self, arena: &Arena, allocator: &mut Allocator) {
        if let Some(loan) = allocator.end_loan() {
            self.pacer.refund(loan.holes.bytes());
            self.space.take_back(arena, loan);
        }
        self.count_allocation(allocator.report());
    }

    /// Takes about `bytes` of space with `take`, unless a collection should come first. An allocator that has waited
    /// for one is not made to wait again just because other threads have filled the nursery meanwhile.
    fn grant<T>(
        &mut self,
        allocator: &mut Allocator,
        bytes: usize,
        take: impl FnOnce(&mut Space) -> Option<T>,
    ) -> Result<T, Exhausted> {
        let collections = self.statistics.collections;
        if allocator.last_active.replace(collections) != Some(collections) {
            self.pacer.count_allocator();
        }
        let waiting_since = allocator.waiting_since.take().unwrap_or(collections);
        let has_waited = waiting_since < collections;
        let generation = match self.pacer.due(bytes, self.space.old_bytes()) {
            Some(generation) if !has_waited => generation,
            _ => match take(&mut self.space) {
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
        let is_undisturbed = self.last_full == collections && self.pacer.young_bytes() == 0;
        waiting_since < self.last_full && (is_undisturbed || collections - waiting_since >= PATIENCE)
    }
}
