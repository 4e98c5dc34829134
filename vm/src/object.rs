//! Managed objects, as Rust code holds them.
//!
//! Objects never move, so a reference is an address, and the only question is what keeps its object alive.
//!
//! - An [`Object`] is kept by the stack that it is on, which the collector scans conservatively. That works only on a
//!   thread that collections wait for, so an `Object` is not `Send`, and only a running [`Thread`] can come by one.
//! - A [`Rooted`] is kept by something else: it is immortal, or a handle holds it. Any thread may have one, and so it is
//!   what tables, IR and machine code hold. Without a `Thread` it tells only what never changes.
//!
//! One rule is beyond the type system, as it is in every conservative collector: an `Object` that is only in a `Vec` or a
//! `Box` keeps nothing alive. Collect references in a managed array. `--gc-stress` finds code that does not.
//!
//! Other threads may use a field at the same time, so references are loaded and stored as relaxed atomics. What the safe
//! functions store is checked against the type of the field or element.

use crate::{Error, Fault, Field, Result, Runtime, Scalar, Thread, Ty, before_publishing, memory};
use ilrun_gc::{Address, HandleKind, ObjectRef, Slot};
use ilrun_metadata::Element;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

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

/// A reference that the calling thread's stack keeps alive.
///
/// It cannot be used while collections do not wait for the thread:
///
/// ```compile_fail,E0277
/// fn peek(thread: &ilrun_vm::Thread, array: ilrun_vm::Object) {
///     thread.blocking(|| array.element(0).is_ok());
/// }
/// ```
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Object(ObjectRef);

impl From<ObjectRef> for Object {
    #[inline]
    fn from(object: ObjectRef) -> Object {
        Object(object)
    }
}

impl Object {
    /// # Safety
    /// `address` is zero or the start of a live object, and collections wait for the calling thread.
    #[inline]
    pub unsafe fn from_address(address: usize) -> Option<Object> {
        // SAFETY: the caller's promise.
        unsafe { ObjectRef::from_address(Address::new(address)) }.map(Object)
    }

    /// The collector's name for it.
    #[inline]
    pub fn in_heap(self) -> ObjectRef {
        self.0
    }

    #[inline]
    pub fn address(self) -> usize {
        self.0.address().as_usize()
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
    pub unsafe fn read_reference(self, offset: u32) -> Option<Object> {
        // SAFETY: the caller's promise.
        unsafe { Slot::at(Address::from_ptr(self.at(offset))) }.load().map(Object)
    }

    /// # Safety
    /// The object holds a reference at this offset, of a type that the value has.
    #[inline]
    pub unsafe fn write_reference(self, offset: u32, value: impl Into<Reference>) {
        // SAFETY: the caller's promise.
        unsafe { value.into().store_at(self.at(offset)) }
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

    /// The address of an array's element, if it has one of this index.
    fn element_at(self, index: usize) -> Result<*mut u8> {
        let ty = self.ty();
        let element = ty.element_type().filter(|_| index < self.length()).ok_or(Fault::IndexOutOfRange)?;
        Ok(self.at(ty.elements_offset()).wrapping_add(index * element.size() as usize))
    }

    /// An element of an array of references.
    pub fn element(self, index: usize) -> Result<Option<Object>> {
        assert!(self.ty().element_type().is_some_and(Ty::is_reference));
        // SAFETY: the element exists and is a reference.
        Ok(unsafe { Slot::at(Address::from_ptr(self.element_at(index)?)) }.load().map(Object))
    }

    /// Sets an element of an array of references.
    pub fn set_element(self, index: usize, value: impl Into<Reference>) -> Result<()> {
        let element = self.ty().element_type().filter(|element| element.is_reference());
        let value = value.into().checked_as(element.expect("the array holds references"))?;
        // SAFETY: the element exists, and is a reference of a type that the value has.
        unsafe { value.store_at(self.element_at(index)?) };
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

    fn reference_field(self, name: &str) -> Result<Field> {
        let field = self.ty().find_field(name)?;
        if field.is_static() || field.held_as() != crate::Repr::Scalar(Scalar::Ref) {
            return Err(Error::type_load(format!("'{field}' is not an instance field that holds a reference.")));
        }
        Ok(field)
    }

    /// The reference in the field of this name.
    pub fn get(self, name: &str) -> Result<Option<Object>> {
        let offset = self.reference_field(name)?.offset;
        // SAFETY: the field holds a reference.
        Ok(unsafe { self.read_reference(offset) })
    }

    /// Sets the reference in the field of this name.
    pub fn set(self, name: &str, value: impl Into<Reference>) -> Result<()> {
        let field = self.reference_field(name)?;
        // SAFETY: the field holds a reference, of a type that the value has.
        unsafe { value.into().checked_as(field.ty()?)?.store_at(self.at(field.offset)) };
        Ok(())
    }

    /// Keeps it alive for as long as its runtime.
    pub fn root_for_good(self) -> Rooted {
        self.runtime().heap.new_handle(HandleKind::Runtime, Some(self.0));
        Rooted(self)
    }
}

/// A reference whose object is immortal, or is held by a handle. Any thread may have one.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Rooted(Object);

// SAFETY: no stack is needed to keep the object alive, and without a `Thread` only what never changes can be read.
unsafe impl Send for Rooted {}
// SAFETY: as above.
unsafe impl Sync for Rooted {}

impl Rooted {
    /// # Safety
    /// Something keeps the object alive for as long as any copy of the result is used.
    #[inline]
    pub unsafe fn new(object: Object) -> Rooted {
        Rooted(object)
    }

    #[inline]
    pub fn on(self, _: &Thread) -> Object {
        self.0
    }

    /// As [`Rooted::on`], where there is no thread at hand.
    ///
    /// # Safety
    /// Collections wait for the calling thread, or it reads and writes only references to immortal objects.
    #[inline]
    pub unsafe fn object(self) -> Object {
        self.0
    }

    #[inline]
    pub fn address(self) -> usize {
        self.0.address()
    }

    #[inline]
    pub fn ty(self) -> Ty {
        self.0.ty()
    }

    #[inline]
    pub fn runtime(&self) -> &Runtime {
        self.0.runtime()
    }

    #[inline]
    pub fn length(self) -> usize {
        self.0.length()
    }

    pub fn text(self) -> String {
        self.0.text()
    }
}

/// What can be stored or passed where a reference is wanted: an [`Object`], a [`Rooted`] or null.
#[derive(Clone, Copy)]
pub struct Reference(Option<Object>);

impl Reference {
    pub const NULL: Reference = Reference(None);

    #[inline]
    pub fn address(self) -> usize {
        Object::address_of(self.0)
    }

    pub(crate) fn checked_as(self, ty: Ty) -> Result<Reference> {
        match self.0 {
            Some(object) if !object.ty().casts_to(ty)? => Err(Error::invalid_cast(object.ty(), ty)),
            _ => Ok(self),
        }
    }

    /// Stores it, with the barrier.
    ///
    /// # Safety
    /// `place` is an aligned word, in the heap or not, that holds references of a type that this has.
    #[inline]
    pub unsafe fn store_at(self, place: *mut u8) {
        before_publishing();
        // SAFETY: the caller's promise.
        unsafe {
            match self.0 {
                Some(object) => {
                    object.runtime().heap.barrier().store(Slot::at(Address::from_ptr(place)), Some(object.0))
                }
                None => AtomicUsize::from_ptr(place.cast()).store(0, Relaxed),
            }
        }
    }
}

impl From<Object> for Reference {
    #[inline]
    fn from(object: Object) -> Reference {
        Reference(Some(object))
    }
}

impl From<Rooted> for Reference {
    #[inline]
    fn from(rooted: Rooted) -> Reference {
        Reference(Some(rooted.0))
    }
}

impl<T: Into<Reference>> From<Option<T>> for Reference {
    #[inline]
    fn from(object: Option<T>) -> Reference {
        object.map_or(Reference::NULL, T::into)
    }
}

impl Runtime {
    /// A zeroed object that is never collected. Any thread may ask, and no collection results.
    pub fn new_immortal(&self, ty: Ty) -> Result<Rooted> {
        self.allocate_immortal(ty, None)
    }

    fn allocate_immortal(&self, ty: Ty, length: Option<u32>) -> Result<Rooted> {
        ty.prepare_for_instances();
        // SAFETY: a type that is prepared has its layout, and lasts as long as the heap.
        let object = unsafe { self.heap.allocate_immortal(Address::new(ty.address()), length) };
        Ok(Rooted(Object(object.ok_or(Fault::OutOfMemory)?)))
    }

    /// The one immortal string with this text, as `ldstr` gives it.
    pub fn intern(&self, text: &[u16]) -> Result<Rooted> {
        if let Some(known) = self.interned(text) {
            return Ok(known);
        }
        let string = self.allocate_immortal(self.core().string, Some(text.len() as u32))?;
        // SAFETY: the string is new, and has room for the text.
        unsafe { string.0.at(offsets::CHARS).cast::<u16>().copy_from_nonoverlapping(text.as_ptr(), text.len()) };
        Ok(self.intern_object(string))
    }

    pub fn interned(&self, text: &[u16]) -> Option<Rooted> {
        self.interned_strings.lock().get(text).copied()
    }

    /// The interned string with this one's text, which is this one if there was none.
    pub fn intern_object(&self, string: Rooted) -> Rooted {
        *self.interned_strings.lock().entry(string.0.chars().into()).or_insert(string)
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
        self.heap.barrier().record_range(Address::from_ptr(to), size);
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
            self.heap.barrier().record_range(Address::from_ptr(to), ty.size() as usize);
        }
    }
}
