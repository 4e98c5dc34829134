//! Decides when a collection is due, and of which generation. It counts bytes and never time, so runs repeat.
//!
//! Two budgets are kept. The *nursery* is how much may be allocated between collections. A small one stays in the
//! cache, and a large one gives objects longer to die, so it doubles while collections trace much and halves while they
//! do not. The *headroom* is how far the old generation may grow before the collection that is due must be a full one.
//! It follows what the last full collection found live, so the cost of tracing the heap is spread over as much
//! allocation.
#![forbid(unsafe_code)]

use crate::heap::Generation;
use crate::lines::{BLOCK, WORD};
use crate::statistics::Collection;

const MIB: usize = 1 << 20;
/// While little survives, the nursery is small enough to stay in the cache.
const MIN_NURSERY: usize = 2 * MIB;
const MAX_NURSERY: usize = 16 * MIB;
/// The nursery doubles when a collection traces more than this fraction of it, and halves below a quarter of that.
const COSTLY_FRACTION: usize = 64;
/// The least that the old generation may grow between full collections.
const MIN_HEADROOM: usize = 8 * MIB;
/// An old generation that does not grow is still collected once this many times its limit has been allocated, so
/// that what died in it is finalized and given back in the end.
const TURNOVER: usize = 128;
/// Under stress the nursery doubles from the first size to the second, so that even a tiny program collects.
const FIRST_STRESS_NURSERY: usize = 1 << 10;
const STRESS_NURSERY: usize = 64 << 10;
const STRESS_FULL_EVERY: u64 = 32;

/// The bytes that objects own outside the heap. Their owners free them some time after the collection that finds them
/// dead.
#[derive(Default)]
struct External {
    young: usize,
    old: usize,
    /// The least that `old` has been since the last full collection.
    settled: usize,
}

impl External {
    /// Like the heap, it may grow by half before that counts.
    fn growth(&self) -> usize {
        self.old.saturating_sub(self.settled.saturating_add(self.settled / 2))
    }
}

pub(crate) struct Pacer {
    stress: bool,
    nursery: usize,
    /// The space used since the last collection. A block counts when its loan ends.
    young_bytes: usize,
    /// The same, but with huge objects discounted.
    charged_bytes: usize,
    /// How many allocators have been at work since the last collection.
    allocators: usize,
    /// The size of the old generation at which a full collection is due.
    old_limit: usize,
    /// How far the last full collection left it below that.
    headroom: usize,
    external: External,
    /// What handles and finalizer registrations took after the last collection, which counts as old.
    table_bytes: usize,
    bytes_since_full: usize,
    collections_since_full: u64,
    /// No collection is due until this much has been handed out.
    pub grace: usize,
}

impl Pacer {
    pub fn new(stress: bool) -> Self {
        Self {
            stress,
            nursery: if stress { FIRST_STRESS_NURSERY } else { MIN_NURSERY },
            young_bytes: 0,
            charged_bytes: 0,
            allocators: 0,
            old_limit: MIN_HEADROOM,
            headroom: MIN_HEADROOM,
            external: External::default(),
            table_bytes: 0,
            bytes_since_full: 0,
            collections_since_full: 0,
            grace: 0,
        }
    }

    pub fn nursery(&self) -> usize {
        self.nursery
    }

    /// If a huge object filled the nursery by itself, the next allocation would promote it, however brief its life.
    fn cost(&self, bytes: usize) -> usize {
        if self.stress { bytes } else { bytes.min(self.nursery / 4) }
    }

    pub fn charge(&mut self, bytes: usize) {
        self.young_bytes = self.young_bytes.saturating_add(bytes);
        self.charged_bytes = self.charged_bytes.saturating_add(self.cost(bytes));
    }

    pub fn count_allocator(&mut self) {
        self.allocators += 1;
    }

    pub fn add_external(&mut self, bytes: usize) {
        self.charge(bytes);
        self.external.young = self.external.young.saturating_add(bytes);
    }

    /// Whose bytes they were is not known. Mostly a collection has just found their owner dead, so they are old.
    pub fn remove_external(&mut self, bytes: usize) {
        let External { young, old, settled } = &mut self.external;
        *young = young.saturating_sub(bytes.saturating_sub(*old));
        *old = old.saturating_sub(bytes);
        *settled = (*settled).min(*old);
    }

    pub fn headroom_percent(&self, old_bytes: usize) -> usize {
        self.old_limit.saturating_sub(self.old_size(old_bytes)) * 100 / self.headroom
    }

    /// The old generation, with what it holds outside the heap.
    fn old_size(&self, old_bytes: usize) -> usize {
        (old_bytes + self.table_bytes).saturating_add(self.external.growth())
    }

    /// The collection to run before `bytes` more are handed out.
    pub fn due(&self, bytes: usize, old_bytes: usize) -> Option<Generation> {
        let is_full = self.charged_bytes.saturating_add(self.cost(bytes)) > self.nursery;
        let is_bloated = bytes > BLOCK && self.young_bytes.saturating_add(bytes) > MAX_NURSERY;
        ((is_full || is_bloated) && self.young_bytes.saturating_add(bytes) > self.grace)
            .then(|| self.next_generation(old_bytes))
    }

    pub fn next_generation(&self, old_bytes: usize) -> Generation {
        let needs_full = self.old_size(old_bytes) > self.old_limit
            || self.bytes_since_full / TURNOVER > self.old_limit
            || self.stress && self.collections_since_full + 1 >= STRESS_FULL_EVERY;
        if needs_full { Generation::Full } else { Generation::Young }
    }

    pub fn finish(&mut self, collection: &Collection, old_bytes: usize, table_bytes: usize) {
        self.table_bytes = table_bytes;
        if self.stress {
            self.nursery = STRESS_NURSERY.min(2 * self.nursery);
        }
        self.external.old = self.external.old.saturating_add(std::mem::take(&mut self.external.young));
        match collection.generation {
            Generation::Young => {
                self.bytes_since_full = self.bytes_since_full.saturating_add(self.young_bytes);
                self.collections_since_full += 1;
                // A collection that was asked for early says little about the nursery's size.
                if !self.stress && self.charged_bytes > self.nursery / 2 {
                    self.resize_nursery(collection);
                }
            }
            Generation::Full => {
                (self.bytes_since_full, self.collections_since_full) = (0, 0);
                // A small heap may double or more. For a big one, memory matters more, and it grows by about half.
                // Space lost between survivors makes tracing no dearer, so it earns no headroom.
                let live = collection.live_bytes as usize;
                self.headroom = live.min(16 * MIB + live / 2).max((4 * live).clamp(MIN_HEADROOM, 2 * MIN_HEADROOM));
                (self.old_limit, self.external.settled) = (old_bytes + table_bytes + self.headroom, self.external.old);
            }
        }
        (self.young_bytes, self.charged_bytes, self.allocators, self.grace) = (0, 0, 0, 0);
    }

    fn resize_nursery(&mut self, collection: &Collection) {
        // A huge buffer that happens to be in use costs little to mark, and would be in use in a larger nursery too.
        let marked = collection.marked_bytes.min(collection.work.marked_objects * BLOCK as u64);
        let traced = (marked + collection.work.card_bytes) as usize + collection.work.root_words as usize * WORD;
        // Stopping several threads costs more than a small nursery saves.
        if traced > self.nursery / COSTLY_FRACTION || self.allocators > 1 {
            self.nursery = MAX_NURSERY.min(self.nursery * 2);
        } else if traced < self.nursery / COSTLY_FRACTION / 4 {
            self.nursery = MIN_NURSERY.max(self.nursery / 2);
        }
    }
}
