//! A cell of one word for a value of any type.
//!
//! The crates above this one attach what they make of a method to the method, in types that this one cannot name. A
//! `OnceLock<Box<dyn Any>>` takes three words for that, and most methods never use it. Here the value's type is recorded in
//! its own allocation.

use std::any::{Any, TypeId};
use std::ptr::NonNull;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

#[derive(Default)]
pub struct OnceAny(AtomicPtr<&'static Kind>);

/// Room for the value, which stays at its address once it is in the cell.
#[repr(C)]
pub struct Parcel<T> {
    kind: &'static Kind,
    pub value: T,
}

struct Kind {
    id: TypeId,
    drop: unsafe fn(NonNull<&'static Kind>),
}

impl<T: Any + Send + Sync> Parcel<T> {
    pub fn new(value: T) -> Box<Parcel<T>> {
        Box::new(Parcel { kind: const { &Kind { id: TypeId::of::<T>(), drop: Self::free } }, value })
    }

    /// # Safety
    /// This is the start of a boxed parcel of this type, which is not used again.
    unsafe fn free(start: NonNull<&'static Kind>) {
        // SAFETY: the caller's promise.
        drop(unsafe { Box::from_raw(start.cast::<Self>().as_ptr()) });
    }
}

impl OnceAny {
    #[inline]
    pub fn is_set(&self) -> bool {
        !self.0.load(Acquire).is_null()
    }

    #[inline]
    pub fn get<T: Any>(&self) -> Option<&T> {
        let start = NonNull::new(self.0.load(Acquire))?;
        // SAFETY: the cell owns a parcel, which begins with its kind, and that says which type it has.
        unsafe { (start.read().id == TypeId::of::<T>()).then(|| &start.cast::<Parcel<T>>().as_ref().value) }
    }

    /// Tells whether this was the first value. A later one is dropped.
    pub fn set<T: Any + Send + Sync>(&self, parcel: Box<Parcel<T>>) -> bool {
        let parcel = Box::into_raw(parcel);
        let is_first = self.0.compare_exchange(std::ptr::null_mut(), parcel.cast(), AcqRel, Acquire).is_ok();
        if !is_first {
            // SAFETY: nothing else has seen it.
            drop(unsafe { Box::from_raw(parcel) });
        }
        is_first
    }
}

impl Drop for OnceAny {
    fn drop(&mut self) {
        if let Some(start) = NonNull::new(*self.0.get_mut()) {
            // SAFETY: the cell owns a parcel of that kind.
            unsafe { (start.read().drop)(start) }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::Arc;

    #[test]
    fn it_keeps_the_first_value_gives_it_only_as_its_own_type_and_drops_each_once() {
        let (cell, witness) = (OnceAny::default(), Arc::new(7_u128));
        assert!(!cell.is_set() && cell.get::<u8>().is_none());
        assert!(cell.set(Parcel::new((1_u128, witness.clone()))) && !cell.set(Parcel::new(witness.clone())));
        assert!(cell.is_set() && cell.get::<Arc<u128>>().is_none());
        assert_eq!(cell.get(), Some(&(1_u128, witness.clone())));
        assert_eq!(Arc::strong_count(&witness), 2);
        drop(cell);
        assert_eq!(Arc::strong_count(&witness), 1);
    }
}
