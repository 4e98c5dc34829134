//! Ambiguous roots: gathers words that might be pointers, and finds the objects they point into.

use std::ops::Range;

use crate::arena::Arena;
use crate::heap::Generation;
use crate::lines::{BLOCK, LINE, WORD};
use crate::object::Object;
use crate::space::{Role, Space};

/// Receives the roots of a collection. An object stays alive if a root points to any of its bytes.
pub struct Tracer {
    heap: Range<usize>,
    candidates: Vec<usize>,
    words: u64,
}

impl Tracer {
    pub(crate) fn new(arena: &Arena) -> Self {
        Self { heap: arena.extent_of(0..arena.block_count()), candidates: Vec::with_capacity(128), words: 0 }
    }

    /// Takes a word that may be anything: a reference, an interior or stale pointer, or a number.
    #[inline]
    pub fn ambiguous(&mut self, word: usize) {
        self.words += 1;
        if self.heap.contains(&word) {
            self.candidates.push(word);
        }
    }

    /// Takes each aligned word that lies within `memory`.
    ///
    /// # Safety
    /// The memory is readable.
    pub unsafe fn scan(&mut self, memory: Range<usize>) {
        for word in memory.start.div_ceil(WORD)..memory.end / WORD {
            // SAFETY: the word is readable. The read is volatile since stacks hold padding, and frames of other code.
            self.ambiguous(unsafe { ((word * WORD) as *const usize).read_volatile() });
        }
    }

    pub(crate) fn words(&self) -> u64 {
        self.words
    }

    /// The objects pointed into; a young collection is spared most old ones.
    ///
    /// # Safety
    /// The world is stopped, every allocator is retired, and the marks are as the last collection left them.
    pub(crate) unsafe fn resolve(mut self, arena: &Arena, space: &Space, generation: Generation) -> Vec<Object> {
        // In ascending order, a walk through young objects can go on from where the last one ended.
        self.candidates.sort_unstable();
        self.candidates.dedup();
        let mut walked = 0;
        let resolve = |address: usize| {
            let block = space.blocks().get(arena.block_of(address))?;
            let line = address % BLOCK / LINE;
            let start = match block.role {
                Role::Free => return None,
                Role::Large(slab) => space.used_cell(arena, slab, address)?,
                Role::Small if block.young_lines.contains(line) => {
                    let run = address - address % BLOCK + block.young_lines.run_start(line) * LINE;
                    // SAFETY: the run is of young lines, and an earlier walk within it ended on a boundary.
                    walked = unsafe { walk(run.max(walked), address) };
                    walked
                }
                Role::Small if generation == Generation::Young => return None,
                Role::Small => arena.marks().last_in_block(address)?,
            };
            // SAFETY: each case above yields the start of an object that has not been freed, or an unused word.
            unsafe { Object::try_at(start) }.filter(|object| object.extent().contains(&address))
        };
        self.candidates.into_iter().filter_map(resolve).collect()
    }
}

/// Returns the start of the object or the zero word that contains `target`.
///
/// # Safety
/// From `at` until past `target`, memory is a sequence of objects and zero words.
unsafe fn walk(mut at: usize, target: usize) -> usize {
    // SAFETY: the walk steps over whole objects and zero words only, and never beyond `target`.
    let object_at = |at| unsafe { Object::try_at(at) };
    loop {
        let object = object_at(at);
        let size = object.map_or(WORD, Object::size);
        // Neighbours often share a type. Assuming so frees the next step from a chain of dependent loads.
        let repeated = object.filter(|object| !object.layout().is_array()).map(Object::descriptor);
        loop {
            if target < at + size {
                return at;
            }
            at += size;
            if repeated.is_none() || object_at(at).map(Object::descriptor) != repeated {
                break;
            }
        }
    }
}
