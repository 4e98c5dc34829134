//! Storage for everything that lives exactly as long as its runtime: types, methods, assemblies.
//!
//! These refer to each other in cycles, and managed code holds their addresses, so they are named by
//! plain pointers. The one rule: nothing that runs on a runtime may outlive it.

use crate::brief::BriefMutex;
use std::any::Any;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::ptr::NonNull;

/// The address of something that a runtime owns. Compared by identity.
#[repr(transparent)]
pub struct Ptr<T>(NonNull<T>);

impl<T> Ptr<T> {
    /// Names a value that the runtime owns and never moves.
    pub(crate) fn to(owned: &T) -> Self {
        Ptr(NonNull::from(owned))
    }

    /// The value, for as long as the caller needs it.
    #[inline]
    pub fn get<'a>(self) -> &'a T {
        // SAFETY: the runtime frees the value only when it is dropped, after all that runs on it.
        unsafe { self.0.as_ref() }
    }

    #[inline]
    pub fn address(self) -> usize {
        self.0.as_ptr() as usize
    }

    /// # Safety
    /// `address` is zero, or came from [`Ptr::address`] for the same `T` in a live runtime.
    #[inline]
    pub unsafe fn from_address(address: usize) -> Option<Self> {
        NonNull::new(address as *mut T).map(Ptr)
    }
}

impl<T> Deref for Ptr<T> {
    type Target = T;
    #[inline]
    fn deref(&self) -> &T {
        self.get()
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

// SAFETY: a `Ptr` is a shared reference, and an arena admits only values that are `Send` and `Sync`.
unsafe impl<T> Send for Ptr<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Ptr<T> {}

#[derive(Default)]
pub(crate) struct Arena(BriefMutex<Vec<Owned>>);

/// A raw box: moving a `Box` would claim that nothing else points at its contents.
struct Owned(NonNull<dyn Any + Send + Sync>);

// SAFETY: it owns a value that is `Send`.
unsafe impl Send for Owned {}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: the pointer came from `Box::into_raw` in `Arena::keep`, and is freed only here.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}

impl Arena {
    pub fn keep<T: Any + Send + Sync>(&self, value: T) -> Ptr<T> {
        let pointer = NonNull::new(Box::into_raw(Box::new(value))).expect("a box is never null");
        self.0.lock().push(Owned(pointer));
        Ptr(pointer)
    }
}

/// Fills a cell from a computation that may fail or need other cells. No lock is held meanwhile, so
/// racing threads may both compute; the first result wins, and a failure is not remembered.
#[inline]
pub(crate) fn lazily<T>(
    cell: &std::sync::OnceLock<T>,
    compute: impl FnOnce() -> crate::Result<T>,
) -> crate::Result<&T> {
    #[inline(never)]
    fn fill<T>(cell: &std::sync::OnceLock<T>, compute: impl FnOnce() -> crate::Result<T>) -> crate::Result<&T> {
        let value = compute()?;
        Ok(cell.get_or_init(|| value))
    }
    cell.get().map_or_else(|| fill(cell, compute), Ok)
}
