//! Converts one value to its [`Form`] and back. What a C value points to is on the C heap, for either side to free.
//!
//! The unsafe functions here and in `blocks` share a contract: `managed` points at a value of the type that the form
//! was made for, in a place that the collector sees, and `native` at the form's C type. A form that
//! [needs fitting](Form::needs_fitting) has been fitted to the value.

use super::form::Form;
use super::handles::{self, Loans};
use super::text::BSTR_PREFIX;
use crate::interop::callbacks;
use ilrun_vm::{Fault, Object, Passed, Result, Scalar, Thread, Ty, memory, offsets};

/// Zeroed memory on the C heap.
pub fn allocate(size: usize) -> Result<*mut u8> {
    // SAFETY: `calloc` has no preconditions.
    let block = unsafe { libc::calloc(size.max(1), 1) };
    if block.is_null() { Err(Fault::OutOfMemory.into()) } else { Ok(block.cast()) }
}

/// A zeroed value in the heap, which lives as long as its address is on a stack. It is padded to a word.
pub fn room_for(thread: &Thread, ty: Ty) -> Result<*mut u8> {
    Ok(thread.new_vector(ty.vector()?, 1)?.at(offsets::ELEMENTS))
}

pub unsafe fn object_at(managed: *const u8) -> Option<Object> {
    // SAFETY: the caller knows that the value is a reference.
    unsafe { managed.cast::<Option<Object>>().read() }
}

pub unsafe fn put_reference(thread: &Thread, managed: *mut u8, object: Option<Object>) {
    // SAFETY: the caller knows that the place is for such a reference.
    unsafe { thread.runtime().copy_references(managed, (&raw const object).cast(), size_of::<usize>()) }
}

pub unsafe fn pointer_at(place: *const u8) -> *mut u8 {
    // SAFETY: the caller knows that the value is a pointer.
    unsafe { place.cast::<*mut u8>().read_unaligned() }
}

pub unsafe fn put_pointer(place: *mut u8, pointer: *mut u8) {
    // SAFETY: the caller knows that the place is for a pointer.
    unsafe { place.cast::<*mut u8>().write_unaligned(pointer) }
}

pub struct Converter<'a> {
    pub thread: &'a Thread,
    loans: Loans,
}

impl<'a> Converter<'a> {
    /// No handle that it passes is closed before [`Converter::finish`].
    pub fn for_call(thread: &'a Thread) -> Converter<'a> {
        Converter { thread, loans: Loans::new(true) }
    }

    pub fn outside_call(thread: &'a Thread) -> Converter<'a> {
        Converter { thread, loans: Loans::new(false) }
    }

    /// Ends a call, and throws the exception that was caught in it, if any.
    pub fn finish(self, outcome: Result<(), Object>) -> Result<()> {
        self.loans.end(self.thread)?;
        outcome.map_err(|exception| self.thread.throw(exception))
    }

    /// Has a static method of CoreLib convert plain data.
    unsafe fn convert(&self, (namespace, class): (&str, &str), name: &str, from: *const u8, to: *mut u8) -> Result<()> {
        let method = self.thread.runtime().corelib_type(namespace, class)?.find_method(name, 1)?;
        let signature = method.signature()?;
        // SAFETY: the caller knows that the places are for the method's argument and its result.
        self.thread.with_arguments(signature, |arguments| unsafe {
            memory::copy(arguments.0, from, signature.parameters[0].size() as usize);
            self.thread.execute(method, arguments)?;
            memory::copy(to, arguments.0, signature.returns.size() as usize);
            Ok(())
        })
    }

    pub unsafe fn write(&mut self, form: &Form, managed: *const u8, native: *mut u8) -> Result<()> {
        // SAFETY: see the module.
        unsafe {
            match form {
                Form::Bits(ty) => memory::copy(native, managed, ty.size() as usize),
                Form::Bool(Scalar::U8) => native.write((managed.read() != 0).into()),
                Form::Bool(_) => native.cast::<i32>().write_unaligned((managed.read() != 0).into()),
                Form::AnsiChar => {
                    let unit = managed.cast::<u16>().read_unaligned();
                    let letter = char::from_u32(unit.into()).unwrap_or(char::REPLACEMENT_CHARACTER);
                    native.write(letter.encode_utf8(&mut [0; 4]).as_bytes()[0]);
                }
                Form::Date => self.convert(DATES, "ConvertToNative", managed, native)?,
                Form::Currency => self.convert(DECIMAL, "ToOACurrency", managed, native)?,
                Form::Struct(layout) => self.write_fields(layout, managed, native)?,
                Form::InlineClass(_) | Form::InlineText(..) | Form::InlineArray(_) => {
                    let size = match form {
                        Form::InlineText(encoding, length) => encoding.unit().size() * length,
                        _ => form.c_type()?.size,
                    };
                    let room = std::slice::from_raw_parts_mut(native, size as usize);
                    room.fill(0);
                    match (form, object_at(managed)) {
                        (Form::InlineText(encoding, _), Some(string)) => {
                            encoding.encode_inline(string.chars(), room)?
                        }
                        (Form::InlineClass(layout), Some(inner)) => {
                            self.write_fields(layout, inner.at(offsets::DATA), native)?
                        }
                        (Form::InlineArray(elements), Some(array)) => {
                            self.write_elements(elements, array, native, room.len())?
                        }
                        _ => {}
                    }
                }
                Form::Block(block) if let Some(object) = object_at(managed) => {
                    // The pointer is stored first, so that what follows can fail.
                    put_pointer(native, self.allocate_block(block, object)?);
                    self.store(block, object, pointer_at(native))?;
                }
                _ => put_pointer(native, self.pointer_for(form, managed)?),
            }
        }
        Ok(())
    }

    /// The half of [`Converter::write`] that makes one word.
    unsafe fn pointer_for(&mut self, form: &Form, managed: *const u8) -> Result<*mut u8> {
        let thread = self.thread;
        // SAFETY: see the module.
        unsafe {
            let field = |ty: Ty, name| ty.find_field(name).map(|field| managed.add(field.offset as usize));
            Ok(match form {
                Form::Boxed(ty) => {
                    let copy = allocate(ty.size() as usize)?;
                    memory::copy(copy, managed, ty.size() as usize);
                    copy
                }
                Form::RuntimeHandle(ty) => {
                    thread.call(ty.find_method("get_Value", 0)?, &[Passed::pointer(managed)])? as *mut u8
                }
                Form::HandleRef(ty) => pointer_at(field(*ty, "_handle")?),
                Form::ArrayWithOffset(ty) => match object_at(field(*ty, "m_array")?) {
                    Some(array) => {
                        array.at(array.ty().elements_offset() + field(*ty, "m_offset")?.cast::<u32>().read())
                    }
                    None => std::ptr::null_mut(),
                },
                Form::Handle(ty) => self.loans.lend(thread, *ty, object_at(managed))? as *mut u8,
                _ => match (form, object_at(managed)) {
                    (Form::Text(encoding), Some(string)) => encoding.new_text(string.chars())?,
                    (Form::Bstr(encoding), Some(string)) => encoding.new_bstr(string.chars())?,
                    (Form::InPlace(offset), Some(object)) => object.at(*offset),
                    (Form::Delegate(_), Some(delegate)) => callbacks::function_for(delegate)? as *mut u8,
                    (Form::Custom(marshaler), object) => marshaler.native_for(thread, object)? as *mut u8,
                    _ => std::ptr::null_mut(),
                },
            })
        }
    }

    pub unsafe fn read(&mut self, form: &Form, native: *const u8, managed: *mut u8) -> Result<()> {
        // SAFETY: see the module.
        unsafe {
            match form {
                Form::Bits(ty) => memory::copy(managed, native, ty.size() as usize),
                Form::Bool(Scalar::U8) => managed.write((native.read() != 0).into()),
                Form::Bool(_) => managed.write((native.cast::<i32>().read_unaligned() != 0).into()),
                Form::AnsiChar => {
                    let letter =
                        if native.read().is_ascii() { native.read().into() } else { char::REPLACEMENT_CHARACTER };
                    managed.cast::<u16>().write_unaligned(letter as u16);
                }
                Form::Date => self.convert(DATES, "ConvertToManaged", native, managed)?,
                Form::Currency => self.convert(DECIMAL, "FromOACurrency", native, managed)?,
                Form::Struct(layout) => self.read_fields(layout, native, managed)?,
                Form::Boxed(_) if pointer_at(native).is_null() => return Err(Fault::NullReference.into()),
                Form::Boxed(ty) => memory::copy(managed, pointer_at(native), ty.size() as usize),
                Form::Handle(_) => handles::check_unchanged(object_at(managed), pointer_at(native) as usize)?,
                _ => put_reference(self.thread, managed, self.object_for(form, native)?),
            }
        }
        Ok(())
    }

    /// The half of [`Converter::read`] that makes an object.
    unsafe fn object_for(&mut self, form: &Form, native: *const u8) -> Result<Option<Object>> {
        let thread = self.thread;
        // SAFETY: see the module. Each new object has the type that is read into it.
        unsafe {
            Ok(Some(match form {
                Form::InlineText(encoding, length) => {
                    thread.new_string_utf16(&encoding.decode(native, *length as usize))?
                }
                Form::InlineClass(layout) => {
                    let object = self.new_instance(layout)?;
                    self.read_fields(layout, native, object.at(offsets::DATA)).map(|()| object)?
                }
                Form::InlineArray(elements) => {
                    let array = self.new_array(elements)?;
                    self.read_elements(elements, native, array).map(|()| array)?
                }
                _ if pointer_at(native).is_null() => return Ok(None),
                Form::Text(encoding) => thread.new_string_utf16(&encoding.decode_all(pointer_at(native)))?,
                Form::Bstr(encoding) => thread.new_string_utf16(&encoding.decode_bstr(pointer_at(native)))?,
                Form::Delegate(ty) => callbacks::delegate_for(thread, *ty, pointer_at(native) as usize)?,
                Form::Custom(marshaler) => return marshaler.checked_managed_for(thread, pointer_at(native)),
                Form::Block(block) => {
                    let object = self.new_object(block, Some(pointer_at(native)))?;
                    self.load(block, pointer_at(native), object).map(|()| object)?
                }
                _ => unreachable!("a parameter is refused if its form cannot come from C"),
            }))
        }
    }

    /// Frees a block of the C heap, whichever side has allocated it.
    unsafe fn release(&self, block: *mut u8) {
        crate::reclaim::forget_block(self.thread.runtime(), block.addr());
        // SAFETY: the caller owns the block.
        unsafe { libc::free(block.cast()) }
    }

    /// Frees what a C value points to, which nothing else may own.
    pub unsafe fn free(&mut self, form: &Form, native: *mut u8) -> Result<()> {
        // SAFETY: see the module.
        unsafe {
            let take = || {
                let pointer = pointer_at(native);
                put_pointer(native, std::ptr::null_mut());
                pointer
            };
            match form {
                Form::Struct(layout) | Form::InlineClass(layout) => self.free_fields(layout, native)?,
                Form::InlineArray(elements) => self.free_elements(elements, native)?,
                Form::Text(_) | Form::Boxed(_) => self.release(take()),
                Form::Custom(marshaler) => marshaler.clean_up_native(self.thread, take())?,
                Form::Bstr(_) | Form::Block(_) if pointer_at(native).is_null() => {}
                Form::Bstr(_) => self.release(take().sub(BSTR_PREFIX)),
                Form::Block(block) => {
                    self.free_contents(block, pointer_at(native))?;
                    self.release(take());
                }
                _ => {}
            }
        }
        Ok(())
    }
}

const DATES: (&str, &str) = ("System.StubHelpers", "DateMarshaler");
const DECIMAL: (&str, &str) = ("System", "Decimal");
