//! Managed objects, as Rust code holds them.
//!
//! Objects never move, and stacks are scanned conservatively, so an [`Object`] in a local variable keeps
//! its object alive. One in a `Vec` or a `Box` does not: put it in a managed array or a handle.

use crate::{Error, Fault, Result, Runtime, Scalar, Ty, before_publishing, memory};
use ilrun_metadata::Element;
use std::num::NonZeroUsize;

/// Where things are in an object.
pub mod offsets {
    /// The first field, or a box's value.
    pub const DATA: u32 = 8;
    /// The length of an array or a string.
    pub const LENGTH: u32 = 8;
    pub const CHARS: u32 = 12;
    /// The elements of a `T[]`; in other arrays, the lengths and then the lower bounds.
    pub const ELEMENTS: u32 = 16;
}

#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Object(NonZeroUsize);

impl Object {
    /// # Safety
    /// `address` is zero or the start of a live object.
    #[inline]
    pub unsafe fn from_address(address: usize) -> Option<Object> {
        NonZeroUsize::new(address).map(Object)
    }

    #[inline]
    pub fn address(self) -> usize {
        self.0.get()
    }

    /// The address of a reference that may be null.
    #[inline]
    pub fn address_of(object: Option<Object>) -> usize {
        object.map_or(0, Object::address)
    }

    #[inline]
    pub fn at(self, offset: u32) -> *mut u8 {
        (self.address() + offset as usize) as *mut u8
    }

    /// # Safety
    /// The object holds a `T` at this offset.
    #[inline]
    pub unsafe fn read<T: Copy>(self, offset: u32) -> T {
        // SAFETY: the caller's promise.
        unsafe { self.at(offset).cast::<T>().read_unaligned() }
    }

    /// Writes with no barrier.
    ///
    /// # Safety
    /// The object holds a `T` at this offset, which is no reference to a young object.
    #[inline]
    pub unsafe fn write<T: Copy>(self, offset: u32, value: T) {
        // SAFETY: the caller's promise.
        unsafe { self.at(offset).cast::<T>().write_unaligned(value) }
    }

    /// # Safety
    /// The object holds a reference at this offset.
    #[inline]
    pub unsafe fn write_reference(self, offset: u32, value: Option<Object>) {
        before_publishing();
        // SAFETY: the caller's promise, and the barrier follows.
        unsafe { self.write(offset, value) };
        self.runtime().barrier.record(self.at(offset) as usize);
    }

    #[inline]
    pub fn ty(self) -> Ty {
        // SAFETY: every object starts with its type.
        unsafe { self.read(0) }
    }

    #[inline]
    pub fn runtime(&self) -> &Runtime {
        // SAFETY: every object starts with its type, which does not change.
        unsafe { &*self.at(0).cast::<Ty>() }.runtime()
    }

    /// The number of elements or characters.
    #[inline]
    pub fn length(self) -> usize {
        assert!(self.ty().is_array() || self.ty().element == Some(Element::String), "{} has no length", self.ty());
        // SAFETY: arrays and strings have their length here.
        unsafe { self.read::<u32>(offsets::LENGTH) as usize }
    }

    /// The UTF-16 text of a string. Keep the object in use for as long as the slice.
    pub fn chars(&self) -> &[u16] {
        assert!(self.ty().element == Some(Element::String), "{} is not a string", self.ty());
        // SAFETY: a string holds that many characters, and they do not change.
        unsafe { std::slice::from_raw_parts(self.at(offsets::CHARS).cast(), self.length()) }
    }

    pub fn text(self) -> String {
        String::from_utf16_lossy(self.chars())
    }

    /// The offset of an array's element, if it has one of this index.
    fn element_at(self, index: usize) -> Result<*mut u8> {
        let ty = self.ty();
        let element = ty.element_type().filter(|_| index < self.length()).ok_or(Fault::IndexOutOfRange)?;
        Ok(self.at(ty.elements_offset()).wrapping_add(index * element.size() as usize))
    }

    /// An element of an array of references.
    pub fn element(self, index: usize) -> Result<Option<Object>> {
        assert!(self.ty().element_type().is_some_and(Ty::is_reference));
        // SAFETY: the element exists and is a reference.
        Ok(unsafe { self.element_at(index)?.cast::<Option<Object>>().read() })
    }

    /// Sets an element of an array of references. The value's type is not checked.
    pub fn set_element(self, index: usize, value: Option<Object>) -> Result<()> {
        assert!(self.ty().element_type().is_some_and(Ty::is_reference));
        let slot = self.element_at(index)?;
        before_publishing();
        // SAFETY: the element exists and is a reference.
        unsafe { slot.cast::<Option<Object>>().write(value) };
        self.runtime().barrier.record(slot as usize);
        Ok(())
    }

    /// The elements of an array of plain data. Keep the object in use for as long as the slice.
    ///
    /// # Safety
    /// The elements are `T`s, and no other thread writes them meanwhile.
    #[allow(clippy::mut_from_ref, reason = "an `Object` is a pointer, which owns nothing")]
    pub unsafe fn elements<T: Copy>(&self) -> &mut [T] {
        // SAFETY: the caller's promise.
        unsafe { std::slice::from_raw_parts_mut(self.at(self.ty().elements_offset()).cast(), self.length()) }
    }

    fn reference_field(self, name: &str) -> Result<u32> {
        let field = self.ty().find_field(name)?;
        if field.is_static() || field.held_as != crate::Repr::Scalar(Scalar::Ref) {
            return Err(Error::type_load(format!("'{field}' is not an instance field that holds a reference.")));
        }
        Ok(field.offset)
    }

    /// The reference in the field of this name.
    pub fn get(self, name: &str) -> Result<Option<Object>> {
        let offset = self.reference_field(name)?;
        // SAFETY: the field holds a reference.
        Ok(unsafe { self.read(offset) })
    }

    /// Sets the reference in the field of this name.
    pub fn set(self, name: &str, value: Option<Object>) -> Result<()> {
        let offset = self.reference_field(name)?;
        // SAFETY: the field holds a reference.
        unsafe { self.write_reference(offset, value) };
        Ok(())
    }
}

impl Runtime {
    /// A zeroed object that is never collected. Any thread may ask, and no collection results.
    pub fn new_immortal(&self, ty: Ty, length: Option<u32>) -> Result<Object> {
        ty.prepare_for_instances();
        let size = ty.allocation_size(length.unwrap_or(0) as usize);
        let address = self.heap.allocate_immortal(ty.address(), size, length);
        Ok(Object(address.and_then(NonZeroUsize::new).ok_or(Fault::OutOfMemory)?))
    }

    /// The one immortal string with this text, as `ldstr` gives it.
    pub fn intern(&self, text: &[u16]) -> Result<Object> {
        if let Some(known) = self.interned(text) {
            return Ok(known);
        }
        let string = self.new_immortal(self.core().string, Some(text.len() as u32))?;
        // SAFETY: the string is new, and has room for the text.
        unsafe { string.at(offsets::CHARS).cast::<u16>().copy_from_nonoverlapping(text.as_ptr(), text.len()) };
        Ok(self.intern_object(string))
    }

    pub fn interned(&self, text: &[u16]) -> Option<Object> {
        self.interned_strings.lock().get(text).copied()
    }

    /// The interned string with this one's text, which is this one if there was none.
    /// The caller then keeps it alive for good.
    pub fn intern_object(&self, string: Object) -> Object {
        *self.interned_strings.lock().entry(string.chars().into()).or_insert(string)
    }

    /// Copies memory that holds references, then runs the barrier.
    ///
    /// # Safety
    /// Both ranges are valid, and aligned to a word.
    #[inline]
    pub unsafe fn copy_references(&self, to: *mut u8, from: *const u8, size: usize) {
        before_publishing();
        // SAFETY: the caller's promise.
        unsafe { memory::copy(to, from, size) };
        self.barrier.record_range(to as usize, size);
    }

    /// Copies one value of a type, with the barrier if it needs one.
    ///
    /// # Safety
    /// Both addresses hold a value of the type.
    pub unsafe fn copy_value(&self, ty: Ty, to: *mut u8, from: *const u8) {
        before_publishing();
        // SAFETY: the caller's promise.
        unsafe { memory::copy(to, from, ty.size() as usize) };
        if !ty.reference_offsets().is_empty() {
            self.barrier.record_range(to as usize, ty.size() as usize);
        }
    }
}
