//! What the interpreter saw while it ran a method, for the compiler to use.
//!
//! Threads update it without locks and may lose counts. It guides optimisation and never decides results.

use crate::BlockId;
use cranelift_entity::EntityRef;
use ilrun_vm::{Method, Ty};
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
        self.blocks[block.index()].get()
    }
}

/// What a call site has seen: the type of a virtual call's receiver, or the method that a delegate entered.
#[derive(Clone, Copy)]
pub enum Receiver {
    Type(Ty),
    Method(Method),
}

/// Tells a method's address from a type's. Both are aligned, so the bit is free.
const METHOD_TAG: usize = 1;

/// The first few receivers seen at a call site.
#[derive(Default)]
pub struct Receivers {
    seen: [(AtomicUsize, Counter); 4],
    others: Counter,
}

impl Receivers {
    #[inline]
    pub fn record_type(&self, ty: Ty) {
        self.record(ty.address());
    }

    #[inline]
    fn record(&self, address: usize) {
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
        if method.is_collectible() { _ = self.others.add(1) } else { self.record(method.address() | METHOD_TAG) }
    }

    /// Each receiver with its share of all calls, the commonest first.
    pub fn shares(&self) -> Vec<(Receiver, f32)> {
        // SAFETY: only a type's address or a method's tagged one is ever recorded, and of none that can be freed.
        let receiver = |word: usize| unsafe {
            match word & METHOD_TAG {
                0 => Ty::from_address(word).map(Receiver::Type),
                _ => Method::from_address(word - METHOD_TAG).map(Receiver::Method),
            }
        };
        let counts =
            self.seen.iter().filter_map(|(word, count)| Some((receiver(word.load(Relaxed))?, count.get() as f32)));
        let mut shares: Vec<_> = counts.filter(|&(_, count)| count > 0.0).collect();
        let total = shares.iter().map(|(_, count)| count).sum::<f32>() + self.others.get() as f32;
        shares.iter_mut().for_each(|(_, count)| *count /= total);
        shares.sort_by(|a, b| b.1.total_cmp(&a.1));
        shares
    }
}
