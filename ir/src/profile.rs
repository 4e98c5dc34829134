//! What the interpreter saw while it ran a method, for the compiler to use.
//!
//! Threads update it without locks and may lose counts. It guides optimisation and never decides results.

use crate::BlockId;
use ilrun_vm::Method;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};

#[derive(Default)]
pub struct Counter(AtomicU32);

impl Counter {
    /// Adds to the count, and gives the sum.
    #[inline(always)]
    pub fn add(&self, amount: u32) -> u32 {
        let sum = self.get().saturating_add(amount);
        self.0.store(sum, Relaxed);
        sum
    }

    #[inline(always)]
    pub fn get(&self) -> u32 {
        self.0.load(Relaxed)
    }
}

#[derive(Default)]
pub struct Profile {
    /// How often each block was entered. The first counts calls.
    pub blocks: Box<[Counter]>,
    /// For each virtual call the types it was made on, and for each delegate call the methods it entered.
    pub receivers: Box<[Receivers]>,
}

impl Profile {
    pub(crate) fn new(blocks: usize, sites: u32) -> Profile {
        Profile {
            blocks: (0..blocks).map(|_| Counter::default()).collect(),
            receivers: (0..sites).map(|_| Receivers::default()).collect(),
        }
    }

    pub fn count(&self, block: BlockId) -> u32 {
        self.blocks[block.0 as usize].get()
    }
}

/// The first few addresses seen at a call site.
#[derive(Default)]
pub struct Receivers {
    seen: [(AtomicUsize, Counter); 4],
    others: Counter,
}

impl Receivers {
    #[inline]
    pub fn record(&self, address: usize) {
        for (known, count) in &self.seen {
            if known.load(Relaxed) == 0 {
                known.store(address, Relaxed);
            }
            if known.load(Relaxed) == address {
                count.add(1);
                return;
            }
        }
        self.others.add(1);
    }

    /// How many calls were recorded.
    pub fn total(&self) -> u64 {
        self.seen.iter().map(|(_, count)| count).chain([&self.others]).map(|count| u64::from(count.get())).sum()
    }

    /// A profile outlasts a method that can be freed, so it must not name one.
    #[inline]
    pub fn record_method(&self, method: Method) {
        if method.is_collectible() { _ = self.others.add(1) } else { self.record(method.address()) }
    }

    /// Each address with its share of all calls, the commonest first.
    pub fn shares(&self) -> Vec<(usize, f32)> {
        let counts = self.seen.iter().map(|(address, count)| (address.load(Relaxed), count.get() as f32));
        let mut shares: Vec<_> = counts.filter(|&(address, count)| address != 0 && count > 0.0).collect();
        let total = shares.iter().map(|(_, count)| count).sum::<f32>() + self.others.get() as f32;
        shares.iter_mut().for_each(|(_, count)| *count /= total);
        shares.sort_by(|a, b| b.1.total_cmp(&a.1));
        shares
    }
}
