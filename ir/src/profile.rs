//! What the interpreter saw while it ran a method, for the compiler to use.
//!
//! Threads update it without locks and may lose counts. It guides optimisation and never decides results.

use crate::BlockId;
use cranelift_entity::EntityRef;
use ilrun_vm::{Lifetime, Method, Ty};
use once_cell::race::OnceBox;
use smallvec::SmallVec;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};

/// Earlier runs count for no more than this, so that no count reaches its limit.
const MAX_RECALLED: u32 = 1 << 24;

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

    /// Divides the count, but leaves at least one of any.
    fn divide(&self, by: u32) {
        self.0.store(self.get().div_ceil(by), Relaxed);
    }

    fn set(&self, count: u32) {
        self.0.store(count, Relaxed);
    }

    pub fn reset(&self) {
        self.set(0);
    }
}

#[derive(Default)]
pub struct Profile {
    /// How often each block was entered. The first counts calls.
    pub blocks: Box<[Counter]>,
    /// For each virtual call the types it was made on, and for each delegate call the methods it entered.
    pub receivers: Box<[Receivers]>,
    /// The part of each count that earlier runs made, or that has been set aside.
    earlier: OnceBox<Box<[Counter]>>,
}

impl Profile {
    pub(crate) fn new(blocks: usize, sites: u32) -> Profile {
        Profile {
            blocks: (0..blocks).map(|_| Counter::default()).collect(),
            receivers: (0..sites).map(|_| Receivers::default()).collect(),
            earlier: OnceBox::new(),
        }
    }

    /// Lets it name the types and methods that are freed along with its own.
    pub(crate) fn within(mut self, lifetime: Lifetime) -> Profile {
        self.receivers.iter_mut().for_each(|site| site.lifetime = lifetime.number());
        self
    }

    pub fn count(&self, block: BlockId) -> u32 {
        self.blocks[block.index()].get()
    }

    /// Starts from the counts of earlier runs. They guide the compiler, but do not make anything hot.
    pub fn recall(&mut self, counts: &[u32]) {
        let by = counts.iter().max().map_or(1, |most| most.div_ceil(MAX_RECALLED).max(1));
        self.blocks.iter().zip(counts).for_each(|(block, count)| _ = block.add(count.div_ceil(by)));
        self.mark_as_earlier();
    }

    /// Takes the counts of another with the same shape.
    pub(crate) fn copy_from(&self, other: &Profile) {
        self.blocks.iter().zip(&other.blocks).for_each(|(own, other)| own.set(other.get()));
        for (own, other) in self.receivers.iter().zip(&other.receivers) {
            own.others.set(other.others.get());
            for (own, other) in own.seen.iter().zip(&other.seen) {
                own.0.store(other.0.load(Relaxed), Relaxed);
                own.1.set(other.1.get());
            }
        }
    }

    pub fn count_in_this_run(&self, block: BlockId) -> u32 {
        self.count(block).saturating_sub(self.earlier_count(block.index()))
    }

    /// Whether this run has entered some block much more often than all earlier ones did.
    pub fn has_news(&self) -> bool {
        self.blocks.iter().enumerate().any(|(index, count)| count.get() > self.earlier_count(index).saturating_mul(3))
    }

    /// Keeps the counts of blocks to guide the compiler, as if an earlier run had made them. Those of receivers fade.
    pub fn set_aside(&self, most: u32) {
        self.mark_as_earlier();
        self.receivers.iter().for_each(|site| site.fade(most));
    }

    fn mark_as_earlier(&self) {
        let earlier = self.earlier.get_or_init(|| Box::new(self.blocks.iter().map(|_| Counter::default()).collect()));
        earlier.iter().zip(&self.blocks).for_each(|(earlier, count)| earlier.set(count.get()));
    }

    fn earlier_count(&self, index: usize) -> u32 {
        self.earlier.get().map_or(0, |earlier| earlier[index].get())
    }

    /// Shrinks all counts in proportion until none is above `most`, so that what comes next outweighs them. What has
    /// run is still known to have.
    pub fn fade(&self, most: u32) {
        let by = self.blocks.iter().map(Counter::get).max().unwrap_or(0).div_ceil(most.max(1)).max(1);
        self.blocks.iter().for_each(|count| count.divide(by));
        self.receivers.iter().for_each(|site| site.fade(most));
        self.earlier.get().into_iter().flatten().for_each(Counter::reset);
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
    /// The number of its method's lifetime. It must not name what could be freed before that ends.
    lifetime: u32,
}

impl Receivers {
    #[inline]
    pub fn record_type(&self, ty: Ty) {
        self.record(ty.address(), 1, || ty.lifetime);
    }

    #[inline]
    fn record(&self, address: usize, calls: u32, lifetime: impl Fn() -> Lifetime) {
        for (known, count) in &self.seen {
            if known.load(Relaxed) == 0 {
                if ![0, self.lifetime].contains(&lifetime().number()) {
                    break;
                }
                known.store(address, Relaxed);
            }
            if known.load(Relaxed) == address {
                count.add(calls);
                return;
            }
        }
        self.others.add(calls);
    }

    /// Records a sample, which stands for several calls.
    #[inline]
    pub fn record_sample(&self, receiver: Receiver, calls: u32) {
        match receiver {
            Receiver::Type(ty) => self.record(ty.address(), calls, || ty.lifetime),
            Receiver::Method(method) if method.is_dynamic() => _ = self.others.add(calls),
            Receiver::Method(method) => self.record(method.address() | METHOD_TAG, calls, || method.lifetime),
        }
    }

    /// Adds what an earlier run has [counted](Receivers::counts).
    pub fn recall(&self, receiver: Option<Receiver>, calls: u32) {
        let calls = calls.min(MAX_RECALLED);
        receiver.map_or_else(|| _ = self.others.add(calls), |receiver| self.record_sample(receiver, calls));
    }

    /// Keeps only the two commonest receivers, which leaves room for new ones.
    fn fade(&self, most: u32) {
        let by = u32::try_from(self.total().div_ceil(most.max(1).into())).unwrap_or(u32::MAX).max(1);
        let mut old = self.seen.each_ref().map(|(word, count)| (count.get(), word.load(Relaxed)));
        old.sort_by_key(|&(count, _)| std::cmp::Reverse(count));
        for (place, (word, count)) in self.seen.iter().enumerate() {
            let (calls, address) = if place < 2 { old[place] } else { (0, 0) };
            word.store(address, Relaxed);
            count.0.store(calls.div_ceil(by), Relaxed);
        }
        self.others.reset();
    }

    /// How many calls were recorded.
    pub fn total(&self) -> u64 {
        self.seen.iter().map(|(_, count)| count).chain([&self.others]).map(|count| u64::from(count.get())).sum()
    }

    #[inline]
    pub fn record_method(&self, method: Method) {
        self.record_sample(Receiver::Method(method), 1);
    }

    /// The calls on each receiver, and on all others.
    pub fn counts(&self) -> impl Iterator<Item = (Option<Receiver>, u32)> {
        // SAFETY: only a type's address or a method's tagged one is ever recorded, and of none that can be freed first.
        let receiver = |word: usize| unsafe {
            match word & METHOD_TAG {
                0 => Ty::from_address(word).map(Receiver::Type),
                _ => Method::from_address(word - METHOD_TAG).map(Receiver::Method),
            }
        };
        let known =
            self.seen.iter().filter_map(move |(word, count)| Some((Some(receiver(word.load(Relaxed))?), count.get())));
        known.chain([(None, self.others.get())]).filter(|&(_, count)| count > 0)
    }

    /// Each receiver with its share of all calls, the commonest first.
    pub fn shares(&self) -> Vec<(Receiver, f32)> {
        let counts: SmallVec<[_; 5]> = self.counts().collect();
        let total: f32 = counts.iter().map(|&(_, count)| count as f32).sum();
        let mut shares: Vec<_> =
            counts.iter().filter_map(|&(receiver, count)| Some((receiver?, count as f32 / total))).collect();
        shares.sort_by(|a, b| b.1.total_cmp(&a.1));
        shares
    }
}
