//! Addresses, in MMTk's manner: arithmetic on one is safe, and access through one is not.
//!
//! An [`Address`] promises nothing about what lies there. The promises are in other types: an
//! [`ObjectRef`] is the start of an object, and a [`Slot`](crate::Slot) is a word that holds a reference.

use std::ops::{Add, AddAssign, Range, Sub};
use std::{fmt, ptr};

use crate::object::ObjectRef;

/// Any address, in a heap or not. The default is null.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct Address(usize);

impl Address {
    pub const NULL: Self = Self(0);

    #[inline(always)]
    pub const fn new(address: usize) -> Self {
        Self(address)
    }

    #[inline(always)]
    pub fn from_ptr<T>(pointer: *const T) -> Self {
        Self(pointer.expose_provenance())
    }

    /// Where a reference points, which may be null.
    #[inline(always)]
    pub fn of(reference: Option<ObjectRef>) -> Self {
        reference.map_or(Self::NULL, ObjectRef::address)
    }

    #[inline(always)]
    pub const fn as_usize(self) -> usize {
        self.0
    }

    #[inline(always)]
    pub fn as_ptr<T>(self) -> *mut T {
        ptr::with_exposed_provenance_mut(self.0)
    }

    /// How far this lies above `base`. If it lies below, the answer is huge, so one comparison checks both bounds.
    #[inline(always)]
    pub const fn offset_from(self, base: Self) -> usize {
        self.0.wrapping_sub(base.0)
    }

    /// How far this lies above a multiple of `alignment`.
    #[inline(always)]
    pub(crate) const fn offset_in(self, alignment: usize) -> usize {
        self.0 % alignment
    }

    #[inline(always)]
    pub(crate) const fn align_down(self, alignment: usize) -> Self {
        Self(self.0 - self.0 % alignment)
    }

    #[inline(always)]
    pub(crate) const fn align_up(self, alignment: usize) -> Self {
        Self(self.0.next_multiple_of(alignment))
    }

    /// # Safety
    /// There is an aligned `T` here, which no other thread is writing.
    #[inline(always)]
    pub unsafe fn read<T: Copy>(self) -> T {
        // SAFETY: as the caller promises.
        unsafe { self.as_ptr::<T>().read() }
    }

    /// # Safety
    /// There is aligned room for a `T` here, which no other thread is using.
    #[inline(always)]
    pub unsafe fn write<T: Copy>(self, value: T) {
        // SAFETY: as the caller promises.
        unsafe { self.as_ptr::<T>().write(value) }
    }
}

impl Add<usize> for Address {
    type Output = Self;

    #[inline(always)]
    fn add(self, bytes: usize) -> Self {
        Self(self.0 + bytes)
    }
}

impl AddAssign<usize> for Address {
    #[inline(always)]
    fn add_assign(&mut self, bytes: usize) {
        self.0 += bytes;
    }
}

impl Sub<usize> for Address {
    type Output = Self;

    #[inline(always)]
    fn sub(self, bytes: usize) -> Self {
        Self(self.0 - bytes)
    }
}

impl Sub for Address {
    type Output = usize;

    #[inline(always)]
    fn sub(self, lower: Self) -> usize {
        self.0 - lower.0
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:#x}", self.0)
    }
}

/// What a range of integers can do and, in stable Rust, a range of addresses cannot.
pub(crate) trait Extent {
    /// Its size, which is zero if it ends before it starts.
    fn bytes(&self) -> usize;
    fn every(self, bytes: usize) -> impl Iterator<Item = Address>;
}

impl Extent for Range<Address> {
    #[inline(always)]
    fn bytes(&self) -> usize {
        self.end.0.saturating_sub(self.start.0)
    }

    #[inline(always)]
    fn every(self, bytes: usize) -> impl Iterator<Item = Address> {
        (self.start.0..self.end.0).step_by(bytes).map(Address)
    }
}

/// Sets every byte of `memory`.
///
/// # Safety
/// The memory is in a heap, holds no live object, and is the caller's alone.
#[inline]
pub(crate) unsafe fn fill(memory: Range<Address>, byte: u8) {
    // SAFETY: as the caller promises.
    unsafe { memory.start.as_ptr::<u8>().write_bytes(byte, memory.bytes()) }
}
