//! Ambiguous roots: gathers words that might be pointers, and finds the objects that they point into.
//!
//! A stack word may be a reference, an interior pointer, a stale pointer or a number, and objects have no header to
//! tell them by. So the words are gathered, sorted and resolved before any mark changes, each by where it points:
//! - In a slab, division gives the cell.
//! - In a young line, the objects are walked from the start of that run of lines, where unused space is zero.
//! - Anywhere else it belongs to the nearest marked object before it, or to nothing.
//!
//! A stale pointer can therefore revive only an object that no collection has yet found dead, and all the references
//! in such an object are still good. The dead neighbours of an old object, whose references are not, are never found.

use std::ops::Range;

use crate::address::Address;
use crate::heap::Generation;
use crate::lines::{BLOCK, LINE, WORD};
use crate::object::ObjectRef;
use crate::reservation::Reservation;
use crate::space::{Role, Space};

/// Receives the roots of a collection. An object stays alive if a root points to any of its bytes.
pub struct Tracer {
    heap: Range<Address>,
    candidates: Vec<Address>,
    words: u64,
}

impl Tracer {
    pub(crate) fn new(reservation: &Reservation) -> Self {
        Self {
            heap: reservation.extent_of(0..reservation.block_count()),
            candidates: Vec::with_capacity(128),
            words: 0,
        }
    }

    /// Takes a word that may be anything: a reference, an interior or stale pointer, or a number.
    #[inline]
    pub fn ambiguous(&mut self, word: usize) {
        self.words += 1;
        let address = Address::new(word);
        if self.heap.contains(&address) {
            self.candidates.push(address);
        }
    }

    /// Takes a word that is known to be a reference.
    #[inline]
    pub fn reference(&mut self, reference: Option<ObjectRef>) {
        self.ambiguous(Address::of(reference).as_usize());
    }

    /// Takes each aligned word that lies within `memory`.
    ///
    /// # Safety
    /// The memory is readable.
    pub unsafe fn scan(&mut self, memory: Range<Address>) {
        for word in memory.start.as_usize().div_ceil(WORD)..memory.end.as_usize() / WORD {
            // SAFETY: the word is readable. The read is volatile since stacks hold padding, and frames of other code.
            self.ambiguous(unsafe { Address::new(word * WORD).as_ptr::<usize>().read_volatile() });
        }
    }

    pub(crate) fn words(&self) -> u64 {
        self.words
    }

    /// The objects pointed into; a young collection is spared most old ones.
    ///
    /// # Safety
    /// The world is stopped, every allocator is retired, and the marks are as the last collection left them.
    pub(crate) unsafe fn resolve(
        mut self,
        reservation: &Reservation,
        space: &Space,
        generation: Generation,
    ) -> Vec<ObjectRef> {
        // In ascending order, a walk through young objects can go on from where the last one ended.
        self.candidates.sort_unstable();
        self.candidates.dedup();
        let mut walked = Address::NULL;
        let resolve = |address: Address| {
            let block = space.blocks().get(reservation.block_of(address))?;
            let line = address.offset_in(BLOCK) / LINE;
            let start = match block.role {
                Role::Free => return None,
                Role::Large(slab) => space.used_cell(reservation, slab, address)?,
                Role::Small if block.young_lines.contains(line) => {
                    let run = address.align_down(BLOCK) + block.young_lines.run_start(line) * LINE;
                    // SAFETY: the run is of young lines, and an earlier walk within it ended on a boundary.
                    walked = unsafe { walk(run.max(walked), address) };
                    walked
                }
                Role::Small if generation == Generation::Young => return None,
                Role::Small => reservation.marks().last_in_block(address)?,
            };
            // SAFETY: each case above yields the start of an object that has not been freed, or an unused word.
            unsafe { ObjectRef::try_at(start) }.filter(|object| object.extent().contains(&address))
        };
        self.candidates.into_iter().filter_map(resolve).collect()
    }
}

/// Returns the start of the object or the zero word that contains `target`.
///
/// # Safety
/// From `at` until past `target`, memory is a sequence of objects and zero words.
unsafe fn walk(mut at: Address, target: Address) -> Address {
    // SAFETY: the walk steps over whole objects and zero words only, and never beyond `target`.
    let object_at = |at| unsafe { ObjectRef::try_at(at) };
    loop {
        let object = object_at(at);
        let size = object.map_or(WORD, ObjectRef::size);
        // Neighbours often share a type. Assuming so frees the next step from a chain of dependent loads.
        let repeated = object.filter(|object| !object.layout().is_array()).map(ObjectRef::descriptor);
        loop {
            if target < at + size {
                return at;
            }
            at += size;
            if repeated.is_none() || object_at(at).map(ObjectRef::descriptor) != repeated {
                break;
            }
        }
    }
}
