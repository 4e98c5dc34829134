//! Converts one value to its [`Form`] and back. What a C value points to is on the C heap, for either side to free.
//!
//! All functions here share a contract: `managed` points at a value of the type that the form was made for, in a place
//! that the collector sees, and `native` at the form's C type.

use super::form::{Form, inherits_interop};
use super::layout::Layout;
use crate::fields;
use crate::gc::handles::Root;
use crate::interop::callbacks;
use ilrun_gc::HandleKind;
use ilrun_vm::{Error, Fault, Object, Result, Scalar, Thread, Ty, offsets};

/// Zeroed memory on the C heap.
pub fn allocate(size: usize) -> Result<*mut u8> {
    // SAFETY: `calloc` has no preconditions.
    let block = unsafe { libc::calloc(size.max(1), 1) };
    if block.is_null() { Err(Fault::OutOfMemory.into()) } else { Ok(block.cast()) }
}

pub struct Converter<'a> {
    pub thread: &'a Thread,
    /// The `SafeHandle`s whose values C has been given.
    borrowed: Vec<Root>,
}

impl Converter<'_> {
    /// Runs conversions. No handle that they pass is closed before they are done.
    pub fn run<T>(thread: &Thread, action: impl FnOnce(&mut Converter) -> Result<T>) -> Result<T> {
        Converter::run_then(thread, action, |_| Ok(()))
    }

    /// As [`Converter::run`], and then cleans up, even after an exception.
    pub fn run_then<T>(
        thread: &Thread,
        action: impl FnOnce(&mut Converter) -> Result<T>,
        clean_up: impl FnOnce(&mut Converter) -> Result<()>,
    ) -> Result<T> {
        let mut converter = Converter { thread, borrowed: Vec::new() };
        // Cleaning up runs managed code, which cannot be done while an exception is on its way.
        let outcome = thread.catching(|| action(&mut converter))?;
        clean_up(&mut converter)?;
        for handle in converter.borrowed.iter().filter_map(Root::target) {
            converter.call_interop("SafeHandle", "DangerousRelease", 0, &[handle.address()])?;
        }
        outcome.map_err(|exception| thread.throw(exception))
    }

    fn call_interop(&self, class: &str, name: &str, count: u32, words: &[usize]) -> Result<usize> {
        let class = self.thread.runtime().corelib_type("System.Runtime.InteropServices", class)?;
        self.thread.call(class.find_method(name, count)?, words)
    }

    fn call_date(&self, name: &str, count: u32, word: usize) -> Result<usize> {
        self.thread.call(self.thread.runtime().corelib_type("System", "DateTime")?.find_method(name, count)?, &[word])
    }

    fn borrow_handle(&mut self, handle: Option<Object>) -> Result<usize> {
        let null = || {
            Error::raise("System.ArgumentNullException", "SafeHandle cannot be null.")
                .with_field("_paramName", "pHandle")
        };
        let handle = handle.ok_or_else(null)?;
        if inherits_interop(handle.ty(), "SafeHandle") {
            let mut succeeded = false;
            self.call_interop("SafeHandle", "DangerousAddRef", 1, &[handle.address(), &raw mut succeeded as usize])?;
            self.borrowed.push(Root::new(HandleKind::Strong, handle));
        }
        fields::get(handle, "handle")
    }

    fn new_handle(&self, ty: Ty, value: usize) -> Result<Object> {
        let constructor = ty.default_constructor()?.filter(|_| !ty.is_abstract()).ok_or_else(|| {
            Error::raise(
                "System.MissingMethodException",
                format!("No parameterless constructor defined for type '{ty}'."),
            )
        })?;
        let handle = self.thread.new_object(ty)?;
        self.thread.call(constructor, &[handle.address()])?;
        fields::set(handle, "handle", value).map(|()| handle)
    }

    /// # Safety
    /// See the module.
    pub unsafe fn write(&mut self, form: &Form, managed: *const u8, native: *mut u8) -> Result<()> {
        // SAFETY: the caller's promise; a new block has the size that is written to it.
        unsafe {
            let object = || managed.cast::<Option<Object>>().read();
            let put = |word: usize| native.cast::<usize>().write_unaligned(word);
            match form {
                Form::Bits(ty) => native.copy_from(managed, ty.size() as usize),
                Form::Bool(Scalar::U8) => native.write((managed.read() != 0).into()),
                Form::Bool(_) => native.cast::<i32>().write_unaligned((managed.read() != 0).into()),
                Form::VariantBool => native.cast::<i16>().write_unaligned(-i16::from(managed.read() != 0)),
                Form::AnsiChar => native.write(
                    u8::try_from(managed.cast::<u16>().read_unaligned()).ok().filter(u8::is_ascii).unwrap_or(b'?'),
                ),
                Form::Date => put(self.call_date("ToOADate", 0, managed as usize)?),
                Form::Text(_) | Form::Delegate(_) | Form::Class(_) if object().is_none() => put(0),
                Form::Text(encoding) => {
                    let string = object().unwrap_unchecked();
                    let size = encoding.room_for(string.length());
                    let block = allocate(size)?;
                    encoding.encode(string.chars(), std::slice::from_raw_parts_mut(block, size));
                    put(block as usize);
                }
                Form::Bstr => put(self.call_interop("Marshal", "StringToBSTR", 1, &[Object::address_of(object())])?),
                Form::Delegate(_) => put(callbacks::function_for(object().unwrap_unchecked())?),
                Form::Custom(marshaler) => {
                    put(marshaler.call(self.thread, "MarshalManagedToNative", Object::address_of(object()))?)
                }
                Form::Handle(_) => put(self.borrow_handle(object())?),
                Form::Struct(layout) => self.write_fields(layout, managed, native)?,
                Form::Class(layout) => {
                    let block = allocate(layout.c_type.size as usize)?;
                    put(block as usize);
                    self.write_fields(layout, object().unwrap_unchecked().at(offsets::DATA), block)?;
                }
                Form::InlineClass(_) | Form::InlineText(..) | Form::InlineArray { .. } => {
                    let room = std::slice::from_raw_parts_mut(native, form.c_type()?.size as usize);
                    room.fill(0);
                    match (form, object()) {
                        (Form::InlineClass(layout), Some(inner)) => {
                            self.write_fields(layout, inner.at(offsets::DATA), native)?
                        }
                        (Form::InlineText(encoding, _), Some(string)) => encoding.encode(string.chars(), room),
                        (Form::InlineArray { element, length, .. }, Some(array)) => {
                            self.write_elements(element, array, *length as usize, native)?
                        }
                        _ => {}
                    }
                }
            }
        }
        Ok(())
    }

    /// # Safety
    /// See the module.
    pub unsafe fn read(&mut self, form: &Form, native: *const u8, managed: *mut u8) -> Result<()> {
        let thread = self.thread;
        // SAFETY: the caller's promise; each new object has the type that is read into it.
        unsafe {
            let word = || native.cast::<usize>().read_unaligned();
            let object = match form {
                Form::Bits(_) | Form::Bool(_) | Form::VariantBool | Form::AnsiChar | Form::Date | Form::Struct(_) => {
                    return self.read_value(form, native, managed);
                }
                Form::Text(_) | Form::Bstr | Form::Delegate(_) | Form::Class(_) if word() == 0 => None,
                Form::Text(encoding) => {
                    Some(thread.new_string_utf16(&encoding.decode(word() as *const u8, isize::MAX as usize))?)
                }
                Form::InlineText(encoding, length) => {
                    Some(thread.new_string_utf16(&encoding.decode(native, *length as usize))?)
                }
                Form::Bstr => Object::from_address(self.call_interop("Marshal", "PtrToStringBSTR", 1, &[word()])?),
                Form::Delegate(ty) => Some(callbacks::delegate_for(thread, *ty, word())?),
                Form::Custom(marshaler) => {
                    Object::from_address(marshaler.call(thread, "MarshalNativeToManaged", word())?)
                }
                Form::Handle(ty) => match managed.cast::<Option<Object>>().read() {
                    Some(old) if fields::get::<usize>(old, "handle")? == word() => Some(old),
                    _ => Some(self.new_handle(*ty, word())?),
                },
                Form::Class(layout) | Form::InlineClass(layout) => {
                    let (object, data) = (
                        thread.new_object(layout.ty)?,
                        if let Form::Class(_) = form { word() as *const u8 } else { native },
                    );
                    self.read_fields(layout, data, object.at(offsets::DATA))?;
                    Some(object)
                }
                Form::InlineArray { array, element, length } => {
                    let array = thread.new_vector(*array, *length as isize)?;
                    self.read_elements(element, native, array)?;
                    Some(array)
                }
            };
            thread.runtime().copy_references(managed, (&raw const object).cast(), size_of::<usize>());
        }
        Ok(())
    }

    /// The half of [`Converter::read`] that gives no reference.
    unsafe fn read_value(&mut self, form: &Form, native: *const u8, managed: *mut u8) -> Result<()> {
        // SAFETY: see the module.
        unsafe {
            match form {
                Form::Bits(ty) => managed.copy_from(native, ty.size() as usize),
                Form::AnsiChar => managed.cast::<u16>().write_unaligned(if native.read().is_ascii() {
                    native.read().into()
                } else {
                    0xFFFD
                }),
                Form::Date => managed.cast::<usize>().write_unaligned(self.call_date(
                    "FromOADate",
                    1,
                    native.cast::<usize>().read_unaligned(),
                )?),
                Form::Struct(layout) => self.read_fields(layout, native, managed)?,
                boolean => managed
                    .write((0..boolean.c_type()?.size as usize).any(|index| native.add(index).read() != 0).into()),
            }
        }
        Ok(())
    }

    /// Frees what a C value points to.
    ///
    /// # Safety
    /// See the module. Nothing else owns that memory.
    pub unsafe fn free(&mut self, form: &Form, native: *mut u8) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            let take = || {
                let pointer = native.cast::<*mut u8>().read_unaligned();
                native.cast::<usize>().write_unaligned(0);
                pointer
            };
            match form {
                Form::Text(_) => libc::free(take().cast()),
                Form::Bstr => drop(self.call_interop("Marshal", "FreeBSTR", 1, &[take() as usize])?),
                Form::Custom(marshaler) => drop(marshaler.call(self.thread, "CleanUpNativeData", take() as usize)?),
                Form::Class(layout) => {
                    let block = take();
                    if !block.is_null() {
                        self.free_fields(layout, block)?;
                        libc::free(block.cast());
                    }
                }
                Form::Struct(layout) | Form::InlineClass(layout) => self.free_fields(layout, native)?,
                Form::InlineArray { element, length, .. } => self.free_elements(element, *length as usize, native)?,
                _ => {}
            }
        }
        Ok(())
    }
}

/// The same three conversions, for all fields of a struct or all elements of an array, under the same contract.
impl Converter<'_> {
    pub unsafe fn write_fields(&mut self, layout: &Layout, managed: *const u8, native: *mut u8) -> Result<()> {
        // SAFETY: each member lies at its offsets.
        layout.members.iter().try_for_each(|member| unsafe {
            self.write(
                &member.form,
                managed.add(member.managed_offset as usize),
                native.add(member.native_offset as usize),
            )
        })
    }

    pub unsafe fn read_fields(&mut self, layout: &Layout, native: *const u8, managed: *mut u8) -> Result<()> {
        // SAFETY: each member lies at its offsets.
        layout.members.iter().try_for_each(|member| unsafe {
            self.read(
                &member.form,
                native.add(member.native_offset as usize),
                managed.add(member.managed_offset as usize),
            )
        })
    }

    pub unsafe fn free_fields(&mut self, layout: &Layout, native: *mut u8) -> Result<()> {
        // SAFETY: each member lies at its offset.
        layout
            .members
            .iter()
            .try_for_each(|member| unsafe { self.free(&member.form, native.add(member.native_offset as usize)) })
    }

    pub unsafe fn write_elements(&mut self, form: &Form, array: Object, count: usize, native: *mut u8) -> Result<()> {
        if array.length() < count {
            let message = "Type could not be marshaled because the length of an embedded array instance does not match the declared length in the layout.";
            return Err(Error::raise("System.ArgumentException", message));
        }
        // SAFETY: both sides have that many elements.
        elements(form, array, native)?
            .take(count)
            .try_for_each(|(managed, native)| unsafe { self.write(form, managed, native) })
    }

    pub unsafe fn read_elements(&mut self, form: &Form, native: *const u8, array: Object) -> Result<()> {
        // SAFETY: C has as many elements as the array.
        elements(form, array, native.cast_mut())?
            .try_for_each(|(managed, native)| unsafe { self.read(form, native, managed) })
    }

    pub unsafe fn free_elements(&mut self, form: &Form, count: usize, native: *mut u8) -> Result<()> {
        let size = form.c_type()?.size as usize;
        // SAFETY: C has that many elements.
        (0..count).try_for_each(|index| unsafe { self.free(form, native.add(index * size)) })
    }
}

/// The address of each element of an array, and of its counterpart in C.
fn elements(form: &Form, array: Object, native: *mut u8) -> Result<impl Iterator<Item = (*mut u8, *mut u8)> + use<>> {
    let (first, native_size) = (array.at(array.ty().elements_offset()), form.c_type()?.size as usize);
    let managed_size = array.ty().element_type().map_or(0, Ty::size) as usize;
    Ok((0..array.length())
        .map(move |index| (first.wrapping_add(index * managed_size), native.wrapping_add(index * native_size))))
}
