//! The types that natives take and return.
//!
//! CoreLib is trusted to pass what its signatures promise, and that trust is spent here, once: a wrapper
//! is made only from a native's argument, and is then safe to use until that native returns.

use ilrun_vm::{Fault, Object, Ptr, Reference, Result, Rooted, Thread, Ty, TypeData};
use std::any::TypeId;
use std::ffi::CStr;

/// How a value lies in a frame, with its size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Carrier {
    Bits(u32),
    Float(u32),
}

/// A value as managed code passes it. Small integers are 32 bits wide.
pub trait Raw: Copy {
    const CARRIER: Carrier = Carrier::Bits(size_of::<Self>() as u32);
}

impl Raw for () {}
impl Raw for u32 {}
impl Raw for usize {}
impl Raw for [usize; 2] {}
impl Raw for f32 {
    const CARRIER: Carrier = Carrier::Float(4);
}
impl Raw for f64 {
    const CARRIER: Carrier = Carrier::Float(8);
}

pub trait Argument: Sized {
    type Raw: Raw;
    /// Whether it fits a register and `from_raw` cannot fail.
    const IS_PLAIN: bool;

    /// # Safety
    /// `raw` is an argument of the managed type that `Self` stands for.
    unsafe fn from_raw(raw: Self::Raw) -> Result<Self>;
}

pub trait Returned {
    type Raw: Raw;
    /// Whether it fits a register and `into_raw` cannot fail.
    const IS_PLAIN: bool = true;

    fn into_raw(self) -> Result<Self::Raw>;
}

macro_rules! plain {
    ($([$($generics:tt)*] $ty:ty: $raw:ty = |$value:ident| $from:expr $(, $into:expr)?;)*) => {
        $(plain!(@one [$($generics)*] $ty, $raw, $value, $from $(, $into)?);)*
    };
    (@one [$($generics:tt)*] $ty:ty, $raw:ty, $value:ident, $from:expr) => {
        impl<$($generics)*> Argument for $ty {
            type Raw = $raw;
            const IS_PLAIN: bool = size_of::<$raw>() <= size_of::<usize>();

            #[inline(always)]
            #[allow(unused_unsafe, reason = "most conversions are safe")]
            unsafe fn from_raw($value: $raw) -> Result<Self> {
                // SAFETY: the caller's promise.
                Ok(unsafe { $from })
            }
        }
    };
    (@one [$($generics:tt)*] $ty:ty, $raw:ty, $value:ident, $from:expr, $into:expr) => {
        plain!(@one [$($generics)*] $ty, $raw, $value, $from);

        impl<$($generics)*> Returned for $ty {
            type Raw = $raw;

            #[inline(always)]
            fn into_raw(self) -> Result<$raw> {
                let $value = self;
                Ok($into)
            }
        }
    };
}

plain! {
    // Also `Interop.BOOL`, and an `int` that is a flag.
    [] bool: u32 = |value| value != 0, value.into();
    [] u8: u32 = |value| value as u8, value.into();
    [] u16: u32 = |value| value as u16, value.into();
    [] i32: u32 = |value| value as i32, value as u32;
    [] u32: u32 = |value| value, value;
    [] i64: usize = |value| value as i64, value as usize;
    [] u64: usize = |value| value as u64, value as usize;
    [] isize: usize = |value| value as isize, value as usize;
    [] usize: usize = |value| value, value;
    [] [usize; 2]: [usize; 2] = |value| value;
    [] f32: f32 = |value| value, value;
    [] f64: f64 = |value| value, value;
    [T] *const T: usize = |value| value as *const T, value as usize;
    [T] *mut T: usize = |value| value as *mut T, value as usize;
    [] Option<Object>: usize = |value| Object::from_address(value), Object::address_of(value);
    // A `Ty` is a type handle or a `MethodTable*`. A `Method` is a method handle or a function pointer.
    [T: 'static] Option<Ptr<T>>: usize = |value| from_handle(value), value.map_or(0, to_handle);
    [T] Out<T>: usize = |value| Out(value as *mut T);
    [] ObjectSlot: usize = |value| ObjectSlot(value as *mut Option<Object>);
    [] Utf8: usize = |value| Utf8(value as *const u8);
    [] Utf16: usize = |value| Utf16(value as *const u16);
}

/// # Safety
/// `handle` is zero, or came from [`to_handle`] for the same `T`.
#[inline(always)]
unsafe fn from_handle<T>(handle: usize) -> Option<Ptr<T>> {
    // SAFETY: the caller's promise. Only a type's handle has a tag, and no address has that bit.
    unsafe { Ptr::from_address(handle & !2) }
}

#[inline(always)]
fn to_handle<T: 'static>(pointer: Ptr<T>) -> usize {
    let is_type = TypeId::of::<T>() == TypeId::of::<TypeData>();
    // SAFETY: `T` was just seen to be `TypeData`.
    let ty = is_type.then(|| unsafe { Ty::from_address(pointer.address()) }).flatten();
    ty.map_or(pointer.address(), Ty::handle)
}

macro_rules! non_null {
    ($([$($generics:tt)*] $ty:ty;)*) => {$(
        /// Null is a `NullReferenceException`.
        impl<$($generics)*> Argument for $ty {
            type Raw = usize;
            const IS_PLAIN: bool = false;

            #[inline(always)]
            unsafe fn from_raw(raw: usize) -> Result<Self> {
                // SAFETY: the caller's promise.
                unsafe { Option::<$ty>::from_raw(raw) }?.ok_or_else(|| Fault::NullReference.into())
            }
        }

        impl<$($generics)*> Returned for $ty {
            type Raw = usize;

            #[inline(always)]
            fn into_raw(self) -> Result<usize> {
                Some(self).into_raw()
            }
        }
    )*};
}

non_null! {
    [] Object;
    [T: 'static] Ptr<T>;
}

impl Returned for Rooted {
    type Raw = usize;

    #[inline(always)]
    fn into_raw(self) -> Result<usize> {
        Ok(self.address())
    }
}

impl Returned for Option<Rooted> {
    type Raw = usize;

    #[inline(always)]
    fn into_raw(self) -> Result<usize> {
        Ok(self.map_or(0, Rooted::address))
    }
}

impl Returned for () {
    type Raw = ();

    #[inline(always)]
    fn into_raw(self) -> Result<()> {
        Ok(())
    }
}

impl<T: Returned> Returned for Result<T> {
    type Raw = T::Raw;
    const IS_PLAIN: bool = false;

    #[inline(always)]
    fn into_raw(self) -> Result<T::Raw> {
        self?.into_raw()
    }
}

/// A `QCallTypeHandle`, `QCallModule` or `QCallAssembly`, reduced to its native handle.
#[derive(Clone, Copy)]
pub struct QCall<T>(pub T);

impl<T: Argument<Raw = usize>> Argument for QCall<T> {
    type Raw = [usize; 2];
    const IS_PLAIN: bool = false;

    #[inline(always)]
    unsafe fn from_raw([_object, handle]: [usize; 2]) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { T::from_raw(handle) }.map(QCall)
    }
}

/// A pointer or byref to plain data: one value, or the first of several.
#[derive(Clone, Copy)]
pub struct Out<T>(*mut T);

impl<T: Copy> Out<T> {
    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    pub fn get(self) -> T {
        assert!(!self.is_null(), "CoreLib passed a null pointer");
        // SAFETY: CoreLib passed the address of a `T`.
        unsafe { self.0.read_unaligned() }
    }

    /// Does nothing if the pointer is null.
    pub fn set(self, value: T) {
        if !self.is_null() {
            // SAFETY: CoreLib passed the address of a `T`.
            unsafe { self.0.write_unaligned(value) }
        }
    }

    /// The first so many values. Null has none.
    ///
    /// # Safety
    /// There are that many, as when CoreLib passed the count along with the pointer. They do not change while the slice
    /// is used, which is only until the native returns.
    pub unsafe fn slice<'a>(self, count: usize) -> &'a [T] {
        // SAFETY: the caller's promise.
        if self.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(self.0, count) } }
    }

    /// # Safety
    /// As for [`Out::slice`], and nothing else uses them meanwhile.
    pub unsafe fn slice_mut<'a>(self, count: usize) -> &'a mut [T] {
        // SAFETY: the caller's promise.
        if self.is_null() { &mut [] } else { unsafe { std::slice::from_raw_parts_mut(self.0, count) } }
    }
}

/// An `ObjectHandleOnStack` or a `StringHandleOnStack`: the address of a local that holds a reference.
/// It also serves an `out object` that is known to be a local.
#[derive(Clone, Copy)]
pub struct ObjectSlot(*mut Option<Object>);

impl ObjectSlot {
    pub fn get(self) -> Option<Object> {
        Out(self.0).get()
    }

    /// The reference, or a `NullReferenceException`.
    pub fn object(self) -> Result<Object> {
        self.get().ok_or_else(|| Fault::NullReference.into())
    }

    pub fn set(self, value: impl Into<Reference>) {
        if !self.0.is_null() {
            // SAFETY: CoreLib passed the address of a reference. A few callers pass that of a field.
            unsafe { value.into().store_at(self.0.cast()) }
        }
    }

    pub fn set_text(self, thread: &Thread, text: &str) -> Result<()> {
        thread.new_string(text).map(|string| self.set(string))
    }
}

/// A `byte*` to text that ends with a NUL, or null.
#[derive(Clone, Copy)]
pub struct Utf8(*const u8);

impl Utf8 {
    pub fn bytes(&self) -> Option<&[u8]> {
        // SAFETY: CoreLib passed text that ends with a NUL.
        (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0.cast()) }.to_bytes())
    }

    pub fn text(self) -> Option<String> {
        self.bytes().map(|bytes| String::from_utf8_lossy(bytes).into_owned())
    }
}

/// A `char*` to text that ends with a NUL, or null.
#[derive(Clone, Copy)]
pub struct Utf16(*const u16);

impl Utf16 {
    /// Null has none.
    pub fn length(self) -> usize {
        // SAFETY: CoreLib passed text that ends with a NUL, and nothing beyond it is read.
        (0..).take_while(|&index| !self.0.is_null() && unsafe { self.0.add(index).read_unaligned() } != 0).count()
    }

    pub fn chars(&self) -> Option<&[u16]> {
        // SAFETY: the text has that many characters.
        (!self.0.is_null()).then(|| unsafe { std::slice::from_raw_parts(self.0, self.length()) })
    }

    pub fn text(self) -> Option<String> {
        self.chars().map(String::from_utf16_lossy)
    }
}
