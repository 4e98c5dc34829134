//! Makes objects, strings, arrays and boxes. Any of these may collect.
//!
//! An allocation takes the next bytes of the thread's own buffer, which are zero already, and writes the type into the first
//! word. Compiled code does the same inline. When the buffer is empty the heap refills it, or answers that a collection is due:
//! the heap never collects by itself, since only the runtime can stop the threads. A collection therefore comes before the new
//! object exists, and never between that and the writing of its type and length. A new object is young, so stores into it need no
//! barrier until the next safepoint.

use crate::{Error, Fault, Object, Result, Thread, Ty, TypeKind, memory, offsets};
use ilrun_gc::{Address, Allocator, Exhausted, Finalizer, Heap, ObjectRef, ObjectSize};

const MAX_ARRAY_LENGTH: usize = 0x7FFF_FFC7;
const MAX_STRING_LENGTH: usize = 0x3FFF_FFDF;

/// One of the heap's slow paths.
type Refill = fn(&Heap, &mut Allocator, ObjectSize) -> Result<Address, Exhausted>;

impl Thread {
    #[inline]
    fn allocate(&self, ty: Ty, length: usize, refill: Refill) -> Result<Object> {
        ty.prepare_for_instances();
        let size = ty.allocation_size(length);
        // SAFETY: this is the calling thread, of which the allocator knows nothing.
        let memory = match unsafe { self.with_allocator(|allocator| allocator.bump(size)) } {
            Some(memory) => memory,
            None => self.allocate_slowly(size, refill)?,
        };
        // SAFETY: the memory is new and of the type's size. A length is written before anything can collect.
        Ok(unsafe { ObjectRef::initialize(memory, Address::new(ty.address()), None) }.into())
    }

    #[inline(never)]
    fn allocate_slowly(&self, size: ObjectSize, refill: Refill) -> Result<Address> {
        loop {
            // SAFETY: this is the calling thread, of which the heap knows nothing.
            match unsafe { self.with_allocator(|allocator| refill(&self.runtime().heap, allocator, size)) } {
                Ok(address) => return Ok(address),
                Err(Exhausted::Collect(generation)) => self.collect_for_room(generation),
                Err(Exhausted::OutOfMemory) => return Err(Fault::OutOfMemory.into()),
            }
        }
    }

    #[inline]
    fn allocate_sequence(&self, ty: Ty, length: usize, refill: Refill) -> Result<Object> {
        let object = self.allocate(ty, length, refill)?;
        // SAFETY: arrays and strings have their length here.
        unsafe { object.write(offsets::LENGTH, length as u32) };
        Ok(object)
    }

    /// A zeroed instance of a class, or box of a struct. No constructor runs.
    #[inline]
    pub fn new_object(&self, ty: Ty) -> Result<Object> {
        let object = self.allocate(ty, 0, Heap::allocate)?;
        if ty.has_finalizer() {
            self.register_finalizer(object)?;
        }
        Ok(object)
    }

    pub fn register_finalizer(&self, object: Object) -> Result<()> {
        let is_critical = |ty: Ty| ty.is_core("System.Runtime.ConstrainedExecution", "CriticalFinalizerObject");
        let (ty, heap) = (object.ty(), &self.runtime().heap);
        if ty.is_core("System", "WeakReference`1") || ty.is_core("System", "WeakReference") {
            // SAFETY: that field is zero or a tagged handle, which only this object uses.
            unsafe { heap.register_handle_owner(object.in_heap(), ty.find_field("_taggedHandle")?.offset) };
        } else {
            let finalizer = if ty.ancestry().any(is_critical) { Finalizer::Critical } else { Finalizer::Ordinary };
            heap.register_finalizer(object.in_heap(), finalizer);
        }
        Ok(())
    }

    /// Counts memory that an object owns outside the heap, and collects if that is then due. Whoever frees it calls
    /// [`Heap::remove_external_bytes`].
    pub fn add_external_bytes(&self, bytes: usize) {
        self.runtime().heap.add_external_bytes(bytes).into_iter().for_each(|due| self.collect_for_room(due));
    }

    /// A zeroed array, given the type `T[]`.
    #[inline]
    pub fn new_vector(&self, ty: Ty, length: isize) -> Result<Object> {
        assert!(matches!(ty.kind, TypeKind::Vector(_)), "not the type of a vector");
        self.allocate_sequence(ty, checked_length(length)?, Heap::allocate)
    }

    /// As [`Thread::new_vector`], but elements without references may start as anything.
    pub fn new_unzeroed_vector(&self, ty: Ty, length: isize) -> Result<Object> {
        assert!(matches!(ty.kind, TypeKind::Vector(_)), "not the type of a vector");
        let is_plain = ty.element_type().is_some_and(|it| !it.is_reference() && it.reference_offsets().is_empty());
        self.allocate_sequence(
            ty,
            checked_length(length)?,
            if is_plain { Heap::allocate_unzeroed } else { Heap::allocate },
        )
    }

    /// A zeroed array of any rank, given the lower bound and length of each dimension.
    pub fn new_array(&self, ty: Ty, dimensions: &[(i32, i32)]) -> Result<Object> {
        if let ([(0, length)], Some(element)) = (dimensions, ty.element_type()) {
            return self.new_vector(element.vector()?, *length as isize);
        }
        let mut total = 1_usize;
        for &(lower, length) in dimensions {
            total = total.saturating_mul(usize::try_from(length).map_err(|_| Fault::Overflow)?);
            if length > 0 && lower.checked_add(length - 1).is_none() {
                let message = "Higher indices will exceed Int32.MaxValue because of large lower bound and/or length.";
                return Err(Error::raise("System.ArgumentOutOfRangeException", message));
            }
        }
        if total > MAX_ARRAY_LENGTH || dimensions.iter().any(|&(_, length)| length as usize > MAX_ARRAY_LENGTH) {
            return Err(too_large());
        }
        assert!(ty.is_array() && dimensions.len() == ty.rank() as usize, "not the type of such an array");
        let array = self.allocate_sequence(ty, total, Heap::allocate)?;
        for (index, &(lower, length)) in (0..).zip(dimensions) {
            // SAFETY: an array of this rank has a length and a lower bound for each dimension.
            unsafe {
                array.write(offsets::ELEMENTS + 4 * index, length);
                array.write(offsets::ELEMENTS + 4 * (ty.rank() + index), lower);
            }
        }
        Ok(array)
    }

    /// An array of plain data, given its element type.
    pub fn new_vector_of<T: Copy>(&self, element: Ty, values: &[T]) -> Result<Object> {
        assert!(element.size() as usize == size_of::<T>() && element.reference_offsets().is_empty());
        let array = self.new_vector(element.vector()?, values.len() as isize)?;
        // SAFETY: the array is new, and its elements are plain data of the size of `T`.
        unsafe { array.elements() }.copy_from_slice(values);
        Ok(array)
    }

    /// A string of NULs, to be filled in.
    #[inline]
    pub fn new_blank_string(&self, length: usize) -> Result<Object> {
        if length > MAX_STRING_LENGTH {
            return Err(Fault::OutOfMemory.into());
        }
        self.allocate_sequence(self.runtime().core().string, length, Heap::allocate)
    }

    pub fn new_string(&self, text: &str) -> Result<Object> {
        if !text.is_ascii() {
            return self.new_string_utf16(&text.encode_utf16().collect::<Vec<u16>>());
        }
        let string = self.new_blank_string(text.len())?;
        // SAFETY: the string is new, and has a character for each byte.
        let characters = unsafe { std::slice::from_raw_parts_mut(string.at(offsets::CHARS).cast::<u16>(), text.len()) };
        characters.iter_mut().zip(text.bytes()).for_each(|(character, byte)| *character = byte.into());
        Ok(string)
    }

    pub fn new_string_utf16(&self, text: &[u16]) -> Result<Object> {
        let string = self.new_blank_string(text.len())?;
        // SAFETY: the string is new, and has room for the text.
        unsafe { string.at(offsets::CHARS).cast::<u16>().copy_from_nonoverlapping(text.as_ptr(), text.len()) };
        Ok(string)
    }

    /// What `box` does, for any type: a reference stays as it is, and a `Nullable<T>` becomes a `T` or null.
    ///
    /// # Safety
    /// `value` points at a value of the type, whose references are kept alive.
    pub unsafe fn box_value(&self, ty: Ty, value: *const u8) -> Result<Option<Object>> {
        // SAFETY: the caller's promise. A nullable starts with its flag, and a new box needs no barrier.
        unsafe {
            if ty.is_reference() {
                return Ok(value.cast::<Option<Object>>().read());
            }
            let (ty, value) = match ty.nullable_of() {
                Some(_) if value.read() == 0 => return Ok(None),
                Some(inner) => (inner, value.add(ty.nullable_value_offset() as usize)),
                None => (ty, value),
            };
            let boxed = self.new_object(ty)?;
            memory::copy(boxed.at(offsets::DATA), value, ty.size() as usize);
            Ok(Some(boxed))
        }
    }

    /// What `unbox.any` does, for any type.
    ///
    /// # Safety
    /// `to` has room for a value of the type.
    pub unsafe fn unbox_value(&self, ty: Ty, boxed: Option<Object>, to: *mut u8) -> Result<()> {
        let runtime = self.runtime();
        // SAFETY: the caller's promise, and each box is checked to hold what is copied from it.
        unsafe {
            match (boxed, ty.nullable_of()) {
                (Some(object), _) if ty.is_reference() && !object.ty().casts_to(ty)? => {
                    return Err(Error::invalid_cast(object.ty(), ty));
                }
                _ if ty.is_reference() => runtime.copy_value(ty, to, (&raw const boxed).cast()),
                (None, Some(_)) => memory::fill(to, 0, ty.size() as usize),
                (None, None) => return Err(Fault::NullReference.into()),
                (Some(object), Some(inner)) if object.ty() == inner => {
                    to.write_bytes(0, ty.nullable_value_offset() as usize);
                    to.write(1);
                    runtime.copy_value(inner, to.add(ty.nullable_value_offset() as usize), object.at(offsets::DATA));
                }
                (Some(object), _) if object.ty().unboxes_to(ty) => runtime.copy_value(ty, to, object.at(offsets::DATA)),
                (Some(object), _) => return Err(Error::invalid_cast(object.ty(), ty)),
            }
        }
        Ok(())
    }
}

#[inline]
fn checked_length(length: isize) -> Result<usize> {
    match usize::try_from(length) {
        Ok(length) if length <= MAX_ARRAY_LENGTH => Ok(length),
        Ok(length) if length <= i32::MAX as usize => Err(too_large()),
        _ => Err(Fault::Overflow.into()),
    }
}

fn too_large() -> Error {
    Error::raise("System.OutOfMemoryException", "Array dimensions exceeded supported range.")
}

impl Error {
    #[cold]
    pub fn invalid_cast(from: Ty, to: Ty) -> Error {
        let (from, to) = (from.unnested_name(), to.unnested_name());
        Error::raise("System.InvalidCastException", format!("Unable to cast object of type '{from}' to type '{to}'."))
    }
}
