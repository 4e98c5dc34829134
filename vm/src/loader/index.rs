//! Finds rows of metadata by a key, so that looking up each of n members costs n steps and not n².
//!
//! Most runs of rows are short or are searched only a few times, and for those a scan is quickest. An index is built
//! once scanning has cost about as much as building it would.

use crate::brief::race;
use std::hash::{BuildHasher, Hash};
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

/// A run of up to this many rows is always scanned.
pub(crate) const SHORT_RUN: usize = 48;
const SCANS_BEFORE_INDEXING: u32 = 16;

pub(crate) fn key_of(value: impl Hash) -> u64 {
    rustc_hash::FxBuildHasher.hash_one(value)
}

/// Serves one run of rows, which must not change.
#[derive(Default)]
pub(crate) struct RowIndex {
    scans: AtomicU32,
    sorted: OnceLock<Sorted>,
}

/// Keys in order, and the row of each.
type Sorted = (Box<[u64]>, Box<[u32]>);

impl RowIndex {
    /// The rows that have the key, in order, or `None` if the caller is to scan. Different things may share a key.
    pub fn find(&self, rows: Range<u32>, key: impl FnOnce() -> u64, key_at: impl Fn(u32) -> u64) -> Option<&[u32]> {
        if self.sorted.get().is_none() && self.scans.fetch_add(1, Relaxed) < SCANS_BEFORE_INDEXING {
            return None;
        }
        let (keys, rows) = race(&self.sorted, || {
            let mut entries: Vec<_> = rows.map(|row| (key_at(row), row)).collect();
            entries.sort_unstable();
            let (keys, rows): (Vec<_>, Vec<_>) = entries.into_iter().unzip();
            (keys.into(), rows.into())
        });
        let key = key();
        Some(&rows[keys.partition_point(|&other| other < key)..keys.partition_point(|&other| other <= key)])
    }
}

/// The rows that an index has found or, without its answer, all of them.
pub(crate) fn candidates(found: Option<&[u32]>, all: Range<u32>) -> impl DoubleEndedIterator<Item = u32> + use<'_> {
    let (found, scanned) = found.map_or((&[][..], all), |found| (found, 0..0));
    scanned.chain(found.iter().copied())
}
