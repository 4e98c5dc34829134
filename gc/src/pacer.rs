//! Decides when a collection is due, and of which generation. It counts bytes and never time, so runs repeat.
//!
//! Two budgets are kept. The *nursery* is how much may be allocated between collections. A small one stays in the
//! cache, and a large one gives objects longer to die, so it doubles while collections trace much and halves while they
//! do not. The *headroom* is how far the old generation may grow before the collection that is due must be a full one.
//! It follows what the last full collection found live, so the cost of tracing the heap is spread over as much
//! allocation.
//!
//! A [cycle](crate::cycle) begins where a blocking full collection would be. The old generation may then grow by a *runway*,
//! and marking must keep pace with that, or allocators assist. If it outruns even them, a blocking collection takes over.
//! In a large heap the nursery is also kept so small that a young collection does a bounded amount of work.
#![forbid(unsafe_code)]

use crate::heap::{Config, Generation};
use crate::lines::{BLOCK, WORD};
use crate::os::machine_memory;
use crate::space::Thrift;
use crate::statistics::Collection;

const MIB: usize = 1 << 20;
/// While little survives, the nursery is small enough to stay in the cache.
const MIN_NURSERY: usize = 2 * MIB;
const MAX_NURSERY: usize = 16 * MIB;
/// A heap up to this size can be gone through in one short stop.
const SMALL_HEAP: usize = 32 * MIB;
/// If no more than this was live in one, it is collected in one stop, which takes no longer than a young collection.
const LITTLE_LIVE: usize = 4 * MIB;
/// In a larger one, the nursery shrinks until a collection takes about as long as marking this many objects.
const PAUSE_WORK: u64 = 96 << 10;
const SHORT_PAUSE_NURSERY: usize = MIB / 2;
/// The nursery doubles when a collection traces more than this fraction of it, and halves below a quarter of that.
const COSTLY_FRACTION: usize = 64;
/// The least that the old generation may grow between full collections.
const MIN_HEADROOM: usize = 8 * MIB;
/// An old generation that does not grow is still collected once this many times its limit has been allocated, so
/// that what died in it is finalized and given back in the end.
const TURNOVER: usize = 128;
/// The same, once a full collection has left much memory unused, so that the next one soon gives it back.
const SURPLUS_TURNOVER: usize = 8;
/// Memory is a surplus if there is this much more than is needed, and half as much again.
const LEAST_SURPLUS: usize = 16 * MIB;
/// So many bytes of allocation count as one of growth, so that marking ends even if nothing is promoted.
const ALLOCATION_PER_GROWTH: usize = 32;
/// A cycle is given up once the old generation has grown by this many runways.
const OVERRUN: usize = 4;
/// Under stress the nursery doubles from the first size to the second, so that even a tiny program collects.
const FIRST_STRESS_NURSERY: usize = 1 << 10;
const STRESS_NURSERY: usize = 64 << 10;
const STRESS_FULL_EVERY: u64 = 32;

/// What a program will put up with. These are .NET's latency modes.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Latency {
    /// Full collections block, and nothing is done for the sake of short stops.
    Batch,
    /// Full collections run beside the program, unless it outruns them or next to nothing is live.
    Interactive,
    /// No full collection begins until memory runs short.
    Low,
    /// As `Interactive`, but a full collection blocks only if memory runs short.
    SustainedLow,
}

/// The full collection that is under way.
#[derive(Clone, Copy)]
struct Run {
    /// The size of the old generation at its start, without and with what that holds outside the heap.
    old_bytes: usize,
    old_size: usize,
    /// The most that there can be to mark.
    object_bytes: u64,
    allocated_bytes: usize,
    /// Once marking has ended: what it found live, and what was promoted meanwhile.
    outcome: Option<(usize, usize)>,
}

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
    pub latency: Latency,
    always_blocks: bool,
    max_bytes: usize,
    run: Option<Run>,
    /// Whether the next young collection is to begin a cycle, due or not.
    pub is_cycle_requested: bool,
    /// Under stress, every other full collection blocks.
    is_turn_to_block: bool,
    turnover: usize,
    /// What the last full collection found live.
    live_bytes: usize,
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
    pub fn new(Config { stress, max_bytes, always_blocks, .. }: Config) -> Self {
        Self {
            stress,
            latency: if always_blocks { Latency::Batch } else { Latency::Interactive },
            always_blocks,
            max_bytes: max_bytes.unwrap_or(usize::MAX),
            run: None,
            is_cycle_requested: false,
            is_turn_to_block: false,
            turnover: TURNOVER,
            live_bytes: 0,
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

    pub fn is_under_stress(&self) -> bool {
        self.stress
    }

    /// Under stress no heap is small, so that every one takes the long way.
    pub fn is_small(&self, bytes: usize) -> bool {
        bytes <= SMALL_HEAP && !self.stress
    }

    /// How much of the nursery has been used, in per cent.
    pub fn nursery_percent(&self) -> usize {
        self.charged_bytes.saturating_mul(100) / self.nursery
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

    /// The generation of the next stop.
    pub fn next_generation(&self, old_bytes: usize) -> Generation {
        let must_block = match self.run {
            None => self.is_full_due(old_bytes) && self.blocks(old_bytes),
            Some(Run { outcome: Some(_), .. }) => false,
            Some(run) => {
                self.old_size(old_bytes).saturating_sub(run.old_size) > OVERRUN * self.runway()
                    && (self.latency != Latency::SustainedLow || is_memory_short(old_bytes))
            }
        };
        if must_block { Generation::Full } else { Generation::Young }
    }

    pub fn is_cycle_due(&self, old_bytes: usize) -> bool {
        self.run.is_none() && (self.is_cycle_requested || self.is_full_due(old_bytes) && !self.blocks(old_bytes))
    }

    pub fn may_begin_cycles(&self, old_bytes: usize) -> bool {
        !self.blocks(old_bytes) && self.latency != Latency::Low
    }

    fn blocks(&self, old_bytes: usize) -> bool {
        let is_brief =
            self.latency == Latency::Interactive && self.is_small(old_bytes) && self.live_bytes <= LITTLE_LIVE;
        is_brief || self.always_blocks || self.latency == Latency::Batch || self.is_turn_to_block
    }

    fn is_full_due(&self, old_bytes: usize) -> bool {
        let is_due = self.old_size(old_bytes) > self.old_limit
            || self.bytes_since_full / self.turnover > self.old_limit
            || self.stress && self.collections_since_full + 1 >= STRESS_FULL_EVERY;
        is_due && (self.latency != Latency::Low || is_memory_short(old_bytes))
    }

    fn runway(&self) -> usize {
        (self.headroom / 2).max(MIN_HEADROOM)
    }

    pub fn begin_cycle(&mut self, old_bytes: usize) {
        let old_size = self.old_size(old_bytes);
        self.run = Some(Run { old_bytes, old_size, object_bytes: 0, allocated_bytes: 0, outcome: None });
        self.is_cycle_requested = false;
    }

    /// Begins a blocking full collection, and tells whether that was not the pacer's idea.
    pub fn begin_blocking(&mut self, old_bytes: usize) -> bool {
        let was_asked_for = self.next_generation(old_bytes) != Generation::Full;
        self.begin_cycle(old_bytes);
        was_asked_for
    }

    pub fn begin_marking(&mut self, old_bytes: usize, object_bytes: u64) {
        self.begin_cycle(old_bytes);
        self.run.iter_mut().for_each(|run| run.object_bytes = object_bytes);
    }

    /// Whether a greater share of the runway has been used than of the marking done.
    pub fn is_marking_behind(&self, old_bytes: usize, marked_bytes: u64) -> bool {
        self.run.is_some_and(|run| {
            let allocated = run.allocated_bytes.saturating_add(self.young_bytes) / ALLOCATION_PER_GROWTH;
            let used = self.old_size(old_bytes).saturating_sub(run.old_size).saturating_add(allocated);
            let is_behind = used as f64 / self.runway() as f64 >= marked_bytes as f64 / run.object_bytes.max(1) as f64;
            is_behind || self.stress
        })
    }

    /// Hears of the size of the objects that a full collection has reached, and of those that it had no need to.
    pub fn finish_marking(&mut self, live_bytes: u64, promoted_bytes: u64) {
        self.run.iter_mut().for_each(|run| run.outcome = Some((live_bytes as usize, promoted_bytes as usize)));
        (self.bytes_since_full, self.collections_since_full) = (0, 0);
        self.external.settled = self.external.old;
        self.is_turn_to_block = self.stress && !self.is_turn_to_block;
    }

    /// Sets the next limit once a full collection has swept, and says how much memory to keep. If it `is_eager`, memory
    /// that was in use until just now may go too.
    pub fn finish_sweep(&mut self, old_bytes: usize, committed_bytes: usize, is_eager: bool) -> Thrift {
        let Some(Run { old_bytes: at_start, outcome: Some((live, promoted)), .. }) = self.run.take() else {
            unreachable!("a sweep follows marking")
        };
        self.live_bytes = live;
        // A small heap may double or more. For a big one, memory matters more, and it grows by about half.
        // Space lost between survivors makes tracing no dearer, so it earns no headroom.
        self.headroom = live.min(16 * MIB + live / 2).max((4 * live).clamp(MIN_HEADROOM, 2 * MIN_HEADROOM));
        if self.latency != Latency::Batch {
            // The cycle needs room to run in, before the heap is full.
            self.headroom = self.headroom.min((self.max_bytes.saturating_sub(old_bytes) / 2).max(MIN_HEADROOM));
        }
        // What was promoted meanwhile has not been looked at, so it has used up some of the headroom.
        let unexamined = promoted.min(self.headroom / 2);
        self.old_limit = old_bytes + self.table_bytes + self.headroom - unexamined;

        let is_surplus = |needed: usize| committed_bytes > needed + self.nursery + LEAST_SURPLUS.max(needed / 2);
        let needed = if is_eager { old_bytes } else { old_bytes.max(at_start + promoted) };
        let is_thorough = is_surplus(needed);
        self.turnover = if !is_thorough && is_surplus(self.old_limit) { SURPLUS_TURNOVER } else { TURNOVER };
        let keep_bytes = if is_thorough { needed - old_bytes + MIN_NURSERY } else { self.nursery };
        Thrift { keep_bytes, is_thorough }
    }

    /// Hears of what a stop has traced.
    pub fn finish(&mut self, collection: &Collection, old_bytes: usize, table_bytes: usize) {
        self.table_bytes = table_bytes;
        if self.stress {
            self.nursery = STRESS_NURSERY.min(2 * self.nursery);
        }
        self.external.old = self.external.old.saturating_add(std::mem::take(&mut self.external.young));
        self.bytes_since_full = self.bytes_since_full.saturating_add(self.young_bytes);
        self.collections_since_full += 1;
        self.run.iter_mut().for_each(|run| run.allocated_bytes = run.allocated_bytes.saturating_add(self.young_bytes));
        // A collection that was asked for early says little about the nursery's size.
        if collection.generation == Generation::Young && !self.stress && self.charged_bytes > self.nursery / 2 {
            self.resize_nursery(collection, old_bytes);
        }
        (self.young_bytes, self.charged_bytes, self.allocators, self.grace) = (0, 0, 0, 0);
    }

    fn resize_nursery(&mut self, collection: &Collection, old_bytes: usize) {
        let work = collection.work;
        // A huge buffer that happens to be in use costs little to mark, and would be in use in a larger nursery too.
        let marked = collection.marked_bytes.min(work.marked_objects * BLOCK as u64);
        let traced = (marked + work.card_bytes) as usize + work.root_words as usize * WORD;
        let last = self.nursery;
        // Stopping several threads costs more than a small nursery saves.
        if traced > last / COSTLY_FRACTION || self.allocators > 1 || last < MIN_NURSERY {
            self.nursery = MAX_NURSERY.min(last * 2);
        } else if traced < last / COSTLY_FRACTION / 4 {
            self.nursery = MIN_NURSERY.max(last / 2);
        }
        let wants_short_stops = matches!(self.latency, Latency::Low | Latency::SustainedLow);
        if wants_short_stops || self.latency == Latency::Interactive && !self.is_small(old_bytes) {
            // Cards may be dirty however little was allocated, and collecting sooner then only scans them more often.
            let cards = (work.card_bytes / 16).min(8 * work.marked_objects);
            let cost = work.marked_objects + cards + work.handles + work.finalizable_objects;
            let bearable = (last as u64 * PAUSE_WORK / cost.max(1)) as usize;
            self.nursery = self.nursery.min(bearable.max(SHORT_PAUSE_NURSERY));
        }
    }
}

fn is_memory_short(old_bytes: usize) -> bool {
    old_bytes > machine_memory() / 2
}
