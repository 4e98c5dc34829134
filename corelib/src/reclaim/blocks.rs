//! The blocks of the C heap that only the program knows of, and that can therefore be freed with it.
//!
//! A block that is *shared* leaves the list for good: whoever was given its address may keep it, or free it.

use super::Call;
use ilrun_vm::Result;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// Linux maps nothing below this.
pub const LOWEST_ADDRESS: usize = 1 << 12;

#[derive(Default)]
pub struct Blocks {
    /// The size of each, by its start.
    sizes: Mutex<BTreeMap<usize, usize>>,
    has_any: AtomicBool,
}

impl Blocks {
    #[inline]
    pub fn is_empty(&self) -> bool {
        !self.has_any.load(Relaxed)
    }

    fn change<T>(&self, action: impl FnOnce(&mut BTreeMap<usize, usize>) -> T) -> T {
        let mut sizes = self.sizes.lock();
        let result = action(&mut sizes);
        self.has_any.store(!sizes.is_empty(), Relaxed);
        result
    }

    fn add(&self, start: usize, size: usize) {
        if start != 0 {
            self.change(|sizes| sizes.insert(start, size));
        }
    }

    pub fn remove(&self, start: usize) -> Option<usize> {
        if self.is_empty() { None } else { self.change(|sizes| sizes.remove(&start)) }
    }

    /// Shares the block that `word` points into, and tells whether there is one. If it `may_hold_addresses`, the blocks
    /// that it leads to go with it.
    pub fn share(&self, word: usize, may_hold_addresses: bool) -> bool {
        if word < LOWEST_ADDRESS {
            return false;
        }
        self.change(|sizes| {
            let Some(first) = take_around(sizes, word) else { return false };
            let mut unread = Vec::from_iter(may_hold_addresses.then_some(first));
            while let Some((start, size)) = unread.pop().filter(|_| !sizes.is_empty()) {
                // SAFETY: the block was listed until now, and the program cannot free it without the lock.
                let read = |index| unsafe { (start as *const usize).add(index).read_volatile() };
                let words = (0..size / size_of::<usize>()).map(read).filter(|&word| word >= LOWEST_ADDRESS);
                unread.extend(words.filter_map(|word| take_around(sizes, word)));
            }
            true
        })
    }

    pub fn share_all(&self) {
        if !self.is_empty() {
            self.change(BTreeMap::clear);
        }
    }

    pub fn free_all(&self) {
        // SAFETY: each is from the C heap, and was known only to a program that has ended.
        self.change(std::mem::take).into_keys().for_each(|start| unsafe { libc::free(start as *mut _) });
    }
}

/// Takes the block that holds an address, or ends at it, off the list.
fn take_around(sizes: &mut BTreeMap<usize, usize>, address: usize) -> Option<(usize, usize)> {
    let (&start, _) = sizes.range(..=address).next_back().filter(|&(start, size)| address - start <= *size)?;
    sizes.remove_entry(&start)
}

pub fn allocate(call: &Call, size: usize) -> Result<()> {
    call.run_noting(|start| call.state().blocks.add(start, size))
}

/// A block that was shared stays so.
pub fn reallocate(call: &Call, size: usize) -> Result<()> {
    let (blocks, old) = (&call.state().blocks, call.word(0));
    match blocks.remove(old) {
        None if old == 0 => allocate(call, size),
        None => call.run(),
        Some(old_size) => {
            let outcome = call.run();
            // If the call never got to C, the old address is still in the result's place.
            match call.result() {
                0 => blocks.add(old, old_size),
                start => blocks.add(start, if outcome.is_ok() { size } else { size.min(old_size) }),
            }
            outcome
        }
    }
}

pub fn free(call: &Call) -> Result<()> {
    // Even a block that another thread is sharing at this moment must have been read before it goes.
    call.state().blocks.change(|sizes| sizes.remove(&call.word(0)));
    call.run()
}
