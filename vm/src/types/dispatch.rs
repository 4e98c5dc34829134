//! The tables that make virtual and interface calls quick. They start empty and fill as calls are made.
//!
//! An object's first word points to its type, and that to a *dispatch table*: [`BUCKETS`] buckets, then the slots.
//!
//! A class's virtual method has a *slot*, at the same index in every subclass. The usual scheme has an override share the
//! slot of what it overrides (ECMA-335 II.10.3), and so must match names and signatures when a class is loaded. Here an
//! override gets a slot of its own as well, so that numbering is only counting. Both slots come to hold the same target,
//! and the matching is done for just the methods that are called.
//!
//! An interface's method cannot have one index in all classes, and a generic virtual method has no end of instantiations.
//! Each of those is assigned a *bucket*, which holds a chain of pairs: the method that was called, and its target.
//!
//! The table is only a cache of [`Ty::implementation_of`]. An entry is complete before a releasing store publishes it, and
//! is never changed or freed while the type lives, so callers read with no lock. A method that may be unloaded before the
//! type is therefore left out, and each call of it on such a receiver asks the runtime.

use super::Ty;
use crate::arena::Ptr;
use crate::{Method, Result, Runtime};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const BUCKETS: u32 = 16;
/// Stands for the word of a method that has not been given one.
pub(crate) const UNASSIGNED: u32 = u32::MAX;

/// Which word of the receiver's dispatch table leads to the target of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dispatch {
    /// The word is the target, or zero if that is not yet known.
    Slot(u32),
    /// The word points at a chain of [`InterfaceEntry`], never empty.
    Bucket(u32),
}

#[repr(C)]
pub struct InterfaceEntry {
    /// The address of the method that was called.
    pub declared: usize,
    pub target: Option<Method>,
    pub next: Option<Ptr<InterfaceEntry>>,
}

static END_OF_CHAIN: InterfaceEntry = InterfaceEntry { declared: 0, target: None, next: None };

pub(super) struct DispatchTable(pub(super) Box<[AtomicUsize]>);

impl Method {
    /// Where receivers keep their implementation of this virtual method.
    #[inline]
    pub fn dispatch(self) -> Dispatch {
        let known = self.dispatch.load(Relaxed);
        let index = if known == UNASSIGNED { self.assign_word() } else { known };
        if index < BUCKETS { Dispatch::Bucket(index) } else { Dispatch::Slot(index) }
    }

    #[cold]
    fn assign_word(self) -> u32 {
        let index = if self.owner.is_interface() || !self.arguments().is_empty() {
            // Code holds this number, so every process must come to the same. One interface's methods never collide.
            (crate::symbol::key_from(self.owner.key(), self.arguments()) as u32).wrapping_add(self.row) % BUCKETS
        } else {
            BUCKETS + self.slot()
        };
        self.dispatch.store(index, Relaxed);
        index
    }

    /// The number of this virtual method among those of its owner, inherited ones first.
    pub fn slot(self) -> u32 {
        self.owner.first_own_slot() + self.owner.virtual_rows().partition_point(|&row| row < self.row) as u32
    }
}

impl Runtime {
    /// The types that have had instances, in the order of their first, without the `known` earliest or any collectible one.
    pub fn instantiated_since(&self, known: usize) -> Vec<Ty> {
        self.instantiated.lock()[known..].to_vec()
    }
}

impl Ty {
    /// How many virtual methods it and its ancestors declare.
    pub fn slot_count(self) -> u32 {
        self.shape().slot_count
    }

    fn first_own_slot(self) -> u32 {
        self.parent().map_or(0, Ty::slot_count)
    }

    /// The method, here or in an ancestor, whose own slot this is.
    pub fn method_of_slot(self, slot: u32) -> Result<Option<Method>> {
        let owner = self.ancestry().find(|owner| owner.first_own_slot() <= slot).unwrap_or(self);
        owner.virtual_rows().get((slot - owner.first_own_slot()) as usize).map(|&row| owner.method(row)).transpose()
    }

    /// Gives the type its dispatch table. This comes before its first instance.
    #[inline]
    pub fn prepare_for_instances(self) {
        if self.header.dispatch_table.load(Acquire) == 0 {
            self.publish_dispatch_table();
        }
    }

    #[cold]
    fn publish_dispatch_table(self) {
        self.header.dispatch_table.store(self.dispatch_words().as_ptr() as usize, Release);
        self.runtime().instantiated.lock().extend((!self.is_collectible()).then_some(self));
    }

    #[inline]
    fn dispatch_words(&self) -> &[AtomicUsize] {
        self.dispatch_table.get().map_or_else(|| self.make_dispatch_words(), |table| &table.0)
    }

    #[cold]
    fn make_dispatch_words(&self) -> &[AtomicUsize] {
        let table = self.dispatch_table.get_or_init(|| {
            let word = |index| if index < BUCKETS { &raw const END_OF_CHAIN as usize } else { 0 };
            Box::new(DispatchTable((0..BUCKETS + self.shape().slot_count).map(|index| word(index).into()).collect()))
        });
        &table.0
    }

    /// What a virtual call of `method` enters on an object of this type, if that is known already.
    #[inline]
    pub fn known_target(self, method: Method) -> Option<Method> {
        match method.dispatch() {
            Dispatch::Slot(index) => {
                let word = self.dispatch_words().get(index as usize)?.load(Acquire);
                // SAFETY: a slot holds zero or a method.
                unsafe { Method::from_address(word) }
            }
            Dispatch::Bucket(index) => {
                let mut chain = std::iter::successors(self.first_entry(index), |entry| entry.next);
                chain.find(|entry| entry.declared == method.address())?.target
            }
        }
    }

    #[inline]
    fn first_entry(self, bucket: u32) -> Option<Ptr<InterfaceEntry>> {
        // SAFETY: a bucket holds the address of an entry.
        unsafe { Ptr::from_address(self.dispatch_words()[bucket as usize].load(Acquire)) }
    }

    /// What a virtual call of `method` enters on an object of this type. A struct's method is entered
    /// through a stub that steps over the box.
    #[inline]
    pub fn call_target(self, method: Method) -> Result<Method> {
        self.known_target(method).map_or_else(|| self.learn_target(method), Ok)
    }

    #[cold]
    fn learn_target(self, method: Method) -> Result<Method> {
        let is_foreign = matches!(method.dispatch(), Dispatch::Bucket(_)) && !method.lifetime.outlives(self.lifetime);
        let foreign_targets = &self.runtime().units.foreign_targets;
        if is_foreign && let Some(&known) = foreign_targets.lock().get(&(self, method)) {
            return Ok(known);
        }
        let is_asked = self.lacks_but_asks(method)?;
        let target = if is_asked { method.asking_entry()? } else { self.implementation_of(method)?.boxed_entry()? };
        if is_foreign {
            foreign_targets.lock().insert((self, method), target);
            return Ok(target);
        }
        // An entry that a racing thread overwrites is merely learned again.
        let (index, word) = match method.dispatch() {
            Dispatch::Slot(index) => (index, target.address()),
            Dispatch::Bucket(index) => {
                let entry =
                    InterfaceEntry { declared: method.address(), target: Some(target), next: self.first_entry(index) };
                (index, self.keep(entry).address())
            }
        };
        if let Some(cell) = self.dispatch_words().get(index as usize) {
            cell.store(word, Release);
        }
        Ok(target)
    }
}

impl Method {
    /// The way into this method for a caller whose `this` is an object.
    pub fn boxed_entry(self) -> Result<Method> {
        if self.is_static() || !self.owner.is_value_type() || matches!(self.origin, crate::Origin::Unboxing(_)) {
            return Ok(self);
        }
        self.recall_stub("<unboxing>", || crate::stubs::unboxing(self))
    }
}
