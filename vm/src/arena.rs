//! Who owns what is loaded, and how long a pointer to it is good.
//!
//! Types, methods and assemblies refer to each other in cycles, and managed code holds their addresses. So they are
//! not counted or borrowed: each is put in the [`Arena`] of an *owner*, and named by a [`Ptr`]. There are three kinds of
//! owner: a runtime, a [dynamic method](crate::collectible) and a [unit that can be unloaded](crate::unloading).
//!
//! **Safe code cannot end an owner**, so it cannot make a pointer outlive one. An owner that is merely forgotten lives
//! for good. The only ways out are [`Runtime::release`](crate::Runtime::release),
//! [`Thread::release_dynamic`](crate::Thread::release_dynamic) and [`Thread::free_unloaded`](crate::Thread::free_unloaded),
//! which are `unsafe` and say what must hold.
//!
//! A reference that comes from a pointer borrows that pointer, and so cannot be stored where the pointer is not. To
//! keep a part of the value, use [`Ptr::map`]. Builds with debug assertions overwrite what they free, so that a broken
//! promise fails at once.

use crate::brief::BriefMutex;
use std::alloc::Layout;
use std::any::Any;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::OnceLock;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

/// What freed memory is filled with. As a pointer it is not canonical, and so faults.
const POISON: u8 = 0xDD;

/// The address of something in an arena. Compared by identity.
///
/// What it lends cannot outlast it:
///
/// ```compile_fail,E0515
/// fn name_of(ty: ilrun_vm::Ty) -> &'static str {
///     ty.name()
/// }
/// ```
///
/// It goes to another thread only if a reference could:
///
/// ```compile_fail,E0277
/// fn share(counter: ilrun_vm::Ptr<std::cell::Cell<u32>>) {
///     std::thread::spawn(move || counter.set(1));
/// }
/// ```
#[repr(transparent)]
pub struct Ptr<T>(NonNull<T>);

impl<T> Ptr<T> {
    /// # Safety
    /// The value stays where it is, and is only shared, until its owner ends.
    #[inline]
    pub unsafe fn to(owned: &T) -> Self {
        Ptr(NonNull::from(owned))
    }

    /// A pointer to something that the value holds or leads to.
    #[inline]
    pub fn map<U>(self, part: impl FnOnce(&T) -> &U) -> Ptr<U> {
        // The closure works for a borrow of any length, so its result lasts as long as the value does.
        Ptr(part(&self).into())
    }

    /// As [`Ptr::map`], for a part that may be missing.
    #[inline]
    pub fn filter_map<U>(self, part: impl FnOnce(&T) -> Option<&U>) -> Option<Ptr<U>> {
        part(&self).map(|part| Ptr(part.into()))
    }

    /// As [`Ptr::map`], for a part that may fail to load.
    #[inline]
    pub fn try_map<U, E>(self, part: impl FnOnce(&T) -> Result<&U, E>) -> Result<Ptr<U>, E> {
        part(&self).map(|part| Ptr(part.into()))
    }

    #[inline]
    pub fn address(self) -> usize {
        self.0.as_ptr().expose_provenance()
    }

    /// # Safety
    /// `address` is zero, or came from [`Ptr::address`] for the same `T`, whose owner has not ended.
    #[inline]
    pub unsafe fn from_address(address: usize) -> Option<Self> {
        NonNull::new(std::ptr::with_exposed_provenance_mut(address)).map(Ptr)
    }
}

impl<T> Deref for Ptr<T> {
    type Target = T;
    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: whoever ends an owner has promised that its pointers are no longer used.
        unsafe { self.0.as_ref() }
    }
}

impl<T> Clone for Ptr<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Ptr<T> {}

impl<T> PartialEq for Ptr<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T> Eq for Ptr<T> {}

impl<T> Hash for Ptr<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

// SAFETY: a `Ptr` is a shared reference.
unsafe impl<T: Sync> Send for Ptr<T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for Ptr<T> {}

/// A [`Ptr`] that is found on first use, in one word. It is filled as by [`lazily`].
pub struct OncePtr<T>(AtomicPtr<T>, PhantomData<Ptr<T>>);

impl<T> Default for OncePtr<T> {
    fn default() -> Self {
        OncePtr(AtomicPtr::default(), PhantomData)
    }
}

impl<T> From<Ptr<T>> for OncePtr<T> {
    fn from(pointer: Ptr<T>) -> Self {
        OncePtr(pointer.0.as_ptr().into(), PhantomData)
    }
}

impl<T> OncePtr<T> {
    #[inline]
    pub fn get(&self) -> Option<Ptr<T>> {
        NonNull::new(self.0.load(Acquire)).map(Ptr)
    }

    #[inline]
    pub fn get_or_make(&self, make: impl FnOnce() -> crate::Result<Ptr<T>>) -> crate::Result<Ptr<T>> {
        self.get().map_or_else(|| self.fill(make), Ok)
    }

    /// As [`OncePtr::get_or_make`], for borrowing from.
    #[inline]
    pub fn lend_or_make(&self, make: impl FnOnce() -> crate::Result<Ptr<T>>) -> crate::Result<&T> {
        // SAFETY: the cell holds this pointer for good, so the reference borrows a pointer as any other does.
        self.get_or_make(make).map(|pointer| unsafe { pointer.0.as_ref() })
    }

    #[inline(never)]
    fn fill(&self, make: impl FnOnce() -> crate::Result<Ptr<T>>) -> crate::Result<Ptr<T>> {
        let made = make()?;
        let earlier = self.0.compare_exchange(std::ptr::null_mut(), made.0.as_ptr(), AcqRel, Acquire).err();
        Ok(earlier.and_then(NonNull::new).map_or(made, Ptr))
    }
}

/// A box that may be moved while there are pointers into it. Moving a `Box` would claim that there are none.
pub(crate) struct Aliased<T: ?Sized>(NonNull<T>);

// SAFETY: it owns its value as a box does, and lends it as an `Arc` does.
unsafe impl<T: ?Sized + Send + Sync> Send for Aliased<T> {}
// SAFETY: as above.
unsafe impl<T: ?Sized + Send + Sync> Sync for Aliased<T> {}

impl<T: ?Sized> From<Box<T>> for Aliased<T> {
    fn from(value: Box<T>) -> Self {
        Aliased(NonNull::new(Box::into_raw(value)).expect("a box is never null"))
    }
}

impl<T: ?Sized> Deref for Aliased<T> {
    type Target = T;
    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the value is this one's until it is dropped, and is only ever shared.
        unsafe { self.0.as_ref() }
    }
}

impl<T: ?Sized> Drop for Aliased<T> {
    fn drop(&mut self) {
        let (layout, start) = (Layout::for_value::<T>(self), self.0.cast::<u8>());
        // SAFETY: the pointer came from a box, which allocates unless its value has no size, and is freed only here.
        unsafe {
            self.0.drop_in_place();
            if cfg!(debug_assertions) {
                start.write_bytes(POISON, layout.size());
                std::hint::black_box(start);
            }
            if layout.size() != 0 {
                std::alloc::dealloc(start.as_ptr(), layout);
            }
        }
    }
}

/// Values that are dropped together, in the order in which they were kept.
pub(crate) struct Arena(BriefMutex<Vec<Aliased<dyn Any + Send + Sync>>>);

impl Arena {
    /// # Safety
    /// No pointer into it is used once it is being dropped.
    pub unsafe fn new() -> Arena {
        Arena(BriefMutex::default())
    }

    pub fn keep<T: Any + Send + Sync>(&self, value: T) -> Ptr<T> {
        let kept = Aliased::from(Box::new(value) as Box<dyn Any + Send + Sync>);
        let pointer = Ptr(kept.0.cast());
        self.0.lock().push(kept);
        pointer
    }

    /// Does what dropping it would, in the opposite order.
    ///
    /// # Safety
    /// As for [`Arena::new`].
    pub unsafe fn drop_newest_first(&self) {
        let values = std::mem::take(&mut *self.0.lock());
        values.into_iter().rev().for_each(drop);
    }

    /// Every value of one type. It takes time for all that is kept, of any type.
    pub fn all<T: Any>(&self) -> Vec<Ptr<T>> {
        self.0.lock().iter().filter(|kept| kept.is::<T>()).map(|kept| Ptr(kept.0.cast())).collect()
    }
}

/// Fills a cell from a computation that may fail or need other cells. No lock is held meanwhile, so
/// racing threads may both compute; the first result wins, and a failure is not remembered.
#[inline]
pub fn lazily<T>(cell: &OnceLock<T>, compute: impl FnOnce() -> crate::Result<T>) -> crate::Result<&T> {
    #[inline(never)]
    fn fill<T>(cell: &OnceLock<T>, compute: impl FnOnce() -> crate::Result<T>) -> crate::Result<&T> {
        let value = compute()?;
        Ok(cell.get_or_init(|| value))
    }
    cell.get().map_or_else(|| fill(cell, compute), Ok)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::Arc;

    #[test]
    fn values_keep_their_addresses_and_are_dropped_with_the_arena() {
        let witness = Arc::new(());
        // SAFETY: the pointers are not used after the drop below.
        let arena = unsafe { Arena::new() };
        let kept: Vec<_> = (0..100).map(|number| arena.keep((number, witness.clone()))).collect();
        arena.keep(());
        let moved = Box::new(arena);
        assert!(kept.iter().map(|pair| *pair.map(|pair| &pair.0)).eq(0..100));
        assert!(moved.all() == kept);
        assert_eq!(Arc::strong_count(&witness), 101);
        drop(moved);
        assert_eq!(Arc::strong_count(&witness), 1);
    }

    #[test]
    fn a_cell_forgets_a_failure_and_keeps_the_first_pointer_to_arrive() {
        // SAFETY: the arena outlasts the pointers.
        let arena = unsafe { Arena::new() };
        let cell = OncePtr::default();
        assert!(cell.get_or_make(|| Err(crate::Error::Unwinding)).is_err());
        let overtaken = || cell.get_or_make(|| Ok(arena.keep(1))).map(|_| arena.keep(2));
        assert_eq!(*cell.get_or_make(overtaken).unwrap(), 1);
        assert_eq!(cell.lend_or_make(|| unreachable!()).unwrap(), &1);
    }
}
