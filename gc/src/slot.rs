//! Slots: the words that hold references, in an object, in a handle or anywhere else.
//!
//! A program may race on a field, and .NET promises that it then reads one whole reference or another. In Rust such a
//! race is undefined unless both sides are atomic, so every access to a slot is. A relaxed one is an ordinary move.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::address::Address;
use crate::object::ObjectRef;

/// A word that holds null or a reference. [`Barrier::store`](crate::Barrier::store) writes to one.
#[derive(Default, Debug)]
#[repr(transparent)]
pub struct Slot(AtomicUsize);

impl Slot {
    /// # Safety
    /// Throughout `'a`, `address` is an aligned word that holds null or a live object, which other threads access only
    /// whole. It is not part of a handle. What is loaded from it is bound by [the rules](ObjectRef#validity).
    #[inline(always)]
    pub unsafe fn at<'a>(address: Address) -> &'a Self {
        // SAFETY: as the caller promises.
        unsafe { &*address.as_ptr() }
    }

    #[inline(always)]
    pub fn address(&self) -> Address {
        Address::from_ptr(self)
    }

    #[inline(always)]
    pub fn load(&self) -> Option<ObjectRef> {
        self.load_with(Relaxed)
    }

    #[inline(always)]
    pub(crate) fn acquire(&self) -> Option<ObjectRef> {
        self.load_with(Acquire)
    }

    #[inline(always)]
    fn load_with(&self, ordering: Ordering) -> Option<ObjectRef> {
        // SAFETY: a slot holds null or an object.
        unsafe { ObjectRef::from_address(Address::new(self.0.load(ordering))) }
    }

    /// Stores with no barrier.
    #[inline(always)]
    pub(crate) fn store(&self, reference: Option<ObjectRef>) {
        self.0.store(Address::of(reference).as_usize(), Relaxed);
    }

    /// Stores with no barrier, and publishes the object to threads that [acquire](Self::acquire) it.
    pub(crate) fn release(&self, reference: Option<ObjectRef>) {
        self.0.store(Address::of(reference).as_usize(), Release);
    }

    /// Stores `new`, with no barrier, if the slot holds `expected`. Returns what it held.
    pub(crate) fn compare_exchange(&self, expected: Option<ObjectRef>, new: Option<ObjectRef>) -> Option<ObjectRef> {
        let [expected, new] = [expected, new].map(|reference| Address::of(reference).as_usize());
        let (Ok(held) | Err(held)) = self.0.compare_exchange(expected, new, AcqRel, Acquire);
        // SAFETY: a slot holds null or an object.
        unsafe { ObjectRef::from_address(Address::new(held)) }
    }
}
