//! What a heap reports about itself and about each collection.
#![forbid(unsafe_code)]

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::cycle::Phase;
use crate::heap::Generation;

/// Totals over the life of a heap. Sizes are those of objects, except for `committed_bytes`.
#[derive(Clone, Copy, Default, Debug)]
pub struct Statistics {
    /// Those of every generation together, which is the number of stops.
    pub collections: u64,
    pub young_collections: u64,
    pub full_collections: u64,
    /// The full ones that marked beside the program.
    pub concurrent_collections: u64,
    /// Lags by a few blocks for each allocator that is not retired.
    pub allocated_bytes: u64,
    /// What the last collection left. After a young one, that includes every old object.
    pub live_bytes: u64,
    /// `live_bytes`, and all that has been allocated since.
    pub used_bytes: u64,
    /// The memory that has been used and not given back to the system. The side tables add 2.5 to 5%.
    pub committed_bytes: u64,
    /// All that has ever been given back.
    pub released_bytes: u64,
    pub immortal_bytes: u64,
    pub total_pause: Duration,
    pub longest_pause: Duration,
    /// The time that all threads together have spent in the steps of each phase of a cycle.
    pub condemning: Duration,
    pub marking: Duration,
    pub sweeping: Duration,
    pub releasing: Duration,
    /// How long allocations have been held up, because marking was behind.
    pub assisting: Duration,
}

impl Statistics {
    /// What `--stats` shows of the phases and stops, by name.
    pub fn phase_counts(&self) -> [(&'static str, u64); 8] {
        let microseconds = |time: Duration| time.as_micros() as u64;
        [
            ("gc_concurrent_collections", self.concurrent_collections),
            ("gc_longest_pause_microseconds", microseconds(self.longest_pause)),
            ("gc_condemning_microseconds", microseconds(self.condemning)),
            ("gc_marking_microseconds", microseconds(self.marking)),
            ("gc_sweeping_microseconds", microseconds(self.sweeping)),
            ("gc_releasing_microseconds", microseconds(self.releasing)),
            ("gc_assist_microseconds", microseconds(self.assisting)),
            ("gc_released_bytes", self.released_bytes),
        ]
    }

    pub(crate) fn count(&mut self, collection: &Collection) {
        self.collections += 1;
        self.young_collections += u64::from(collection.generation == Generation::Young);
        self.full_collections += u64::from(collection.generation == Generation::Full);
        self.concurrent_collections += u64::from(collection.milestone == Some(Milestone::MarkingEnded));
        self.total_pause += collection.pause;
        self.longest_pause = self.longest_pause.max(collection.pause);
    }

    pub(crate) fn time_in(&mut self, phase: Phase) -> &mut Duration {
        match phase {
            Phase::Condemning => &mut self.condemning,
            Phase::Marking => &mut self.marking,
            Phase::Sweeping => &mut self.sweeping,
            Phase::Releasing | Phase::Idle => &mut self.releasing,
        }
    }
}

/// The statistics that programs read in loops, which takes no lock.
#[derive(Default)]
pub struct Counters {
    collections: [AtomicU64; 3],
    allocated_bytes: AtomicU64,
    used_bytes: AtomicU64,
    pause_nanoseconds: AtomicU64,
}

impl Counters {
    pub(crate) fn publish(&self, statistics: &Statistics) {
        let Statistics { collections, young_collections, full_collections, .. } = *statistics;
        let counts = [collections, collections - young_collections, full_collections];
        self.collections.iter().zip(counts).for_each(|(counter, count)| counter.store(count, Relaxed));
        self.pause_nanoseconds.store(statistics.total_pause.as_nanos() as u64, Relaxed);
        self.publish_sizes(statistics);
    }

    pub(crate) fn publish_sizes(&self, statistics: &Statistics) {
        self.allocated_bytes.store(statistics.allocated_bytes, Relaxed);
        self.used_bytes.store(statistics.used_bytes, Relaxed);
    }

    /// How many collections have covered this generation.
    #[inline]
    pub fn collections(&self, generation: Generation) -> u64 {
        self.collections[generation as usize].load(Relaxed)
    }

    #[inline]
    pub fn allocated_bytes(&self) -> u64 {
        self.allocated_bytes.load(Relaxed)
    }

    #[inline]
    pub fn used_bytes(&self) -> u64 {
        self.used_bytes.load(Relaxed)
    }

    #[inline]
    pub fn total_pause(&self) -> Duration {
        Duration::from_nanos(self.pause_nanoseconds.load(Relaxed))
    }
}

/// What a stop has meant for the cycle.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Milestone {
    MarkingBegan,
    /// It may have begun in the same stop.
    MarkingEnded,
}

/// What one collection did.
#[derive(Clone, Copy, Debug)]
pub struct Collection {
    pub generation: Generation,
    pub milestone: Option<Milestone>,
    /// The size of the objects it marked: the young survivors, or in a full collection all but the immortal ones.
    pub marked_bytes: u64,
    pub freed_bytes: u64,
    pub live_bytes: u64,
    /// The length of the finalization queue afterwards.
    pub finalizers_pending: usize,
    pub pause: Duration,
    pub work: Work,
}

/// The steps that a collection took. For a young one, none of them depends on the size of the old generation.
#[derive(Clone, Copy, Default, PartialEq, Eq, Debug)]
pub struct Work {
    pub root_words: u64,
    pub marked_objects: u64,
    /// The chunks whose cards were searched.
    pub chunks: u64,
    /// The memory scanned because its cards were dirty.
    pub card_bytes: u64,
    pub handles: u64,
    pub finalizable_objects: u64,
    pub swept_blocks: u64,
}
