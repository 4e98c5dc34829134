//! What a heap reports about itself and about each collection.
#![forbid(unsafe_code)]

use std::time::Duration;

use crate::heap::Generation;

/// Totals over the life of a heap. Sizes are those of objects, except for `committed_bytes`.
#[derive(Clone, Copy, Default, Debug)]
pub struct Statistics {
    /// Young and full collections together.
    pub collections: u64,
    pub young_collections: u64,
    /// Lags by a few blocks for each allocator that is not retired.
    pub allocated_bytes: u64,
    /// What the last collection left. After a young one, that includes every old object.
    pub live_bytes: u64,
    /// `live_bytes`, and all that has been allocated since.
    pub used_bytes: u64,
    /// The blocks that have been used and not given back to the system. The side tables add about 2.5%.
    pub committed_bytes: u64,
    pub immortal_bytes: u64,
    pub total_pause: Duration,
    pub longest_pause: Duration,
}

/// What one collection did.
#[derive(Clone, Copy, Debug)]
pub struct Collection {
    pub generation: Generation,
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
