//! Converts the arguments and the result of one call, into C or from it.

use super::form::{Form, MarshalAs};
use super::prototype::{Parameter, Passing, Prototype};
use super::text::Encoding;
use super::values::{Converter, allocate};
use ilrun_vm::{Arguments, Error, Method, Object, Result, Thread, Ty, offsets};
use smallvec::{SmallVec, smallvec};

type Buffer = SmallVec<[u64; 16]>;

/// An argument's two places: in a managed frame, and in a plan's buffer.
#[derive(Clone, Copy)]
struct Pair<'a> {
    parameter: &'a Parameter,
    managed: *mut u8,
    native: *mut u8,
}

/// Every method here needs the places to hold what the parameter describes.
impl Pair<'_> {
    unsafe fn object(self) -> Option<Object> {
        // SAFETY: the caller knows that the argument is a reference.
        unsafe { self.managed.cast::<Option<Object>>().read() }
    }

    /// The managed argument and the C one, as addresses.
    unsafe fn pointers(self) -> (*mut u8, *mut u8) {
        // SAFETY: each place has at least a word.
        unsafe { (self.managed.cast::<*mut u8>().read(), self.native.cast::<*mut u8>().read()) }
    }

    unsafe fn point_at(self, target: *mut u8) -> *mut u8 {
        // SAFETY: the place has at least a word.
        unsafe { self.native.cast::<*mut u8>().write(target) };
        target
    }

    /// Makes the C argument. Plain arrays and UTF-16 text are passed in place, since nothing moves.
    unsafe fn send(self, converter: &mut Converter) -> Result<()> {
        let is_in = self.parameter.is_in;
        // SAFETY: each block is allocated with the size of what is written to it.
        unsafe {
            let (source, _) = self.pointers();
            match (&self.parameter.passing, self.object()) {
                (Passing::Value(Form::Bits(ty)), _) => {
                    self.native.copy_from(self.managed, ty.repr().frame_size() as usize)
                }
                (Passing::Value(Form::Text(Encoding::Utf16)), Some(string)) => {
                    _ = self.point_at(string.at(offsets::CHARS))
                }
                (Passing::Value(form), _) => converter.write(form, self.managed, self.native)?,
                (Passing::AddressOfValue, _) => _ = self.point_at(self.managed),
                (Passing::HandleRef, _) => {
                    let class =
                        converter.thread.runtime().corelib_type("System.Runtime.InteropServices", "HandleRef")?;
                    self.native
                        .copy_from(self.managed.add(class.find_field("_handle")?.offset as usize), size_of::<usize>());
                }
                (_, None) => {}
                (Passing::Reference(_, form), _) => {
                    let copy = self.point_at(allocate(form.c_type()?.size as usize)?);
                    if is_in {
                        converter.write(form, source, copy)?
                    }
                }
                (Passing::Array(_, Form::Bits(_), _), Some(array)) => {
                    _ = self.point_at(array.at(array.ty().elements_offset()))
                }
                (Passing::Array(_, form, _), Some(array)) => {
                    let copy = self.point_at(allocate(array.length() * form.c_type()?.size as usize)?);
                    if is_in {
                        converter.write_elements(form, array, array.length(), copy)?
                    }
                }
                (Passing::Builder(encoding), Some(builder)) => {
                    let size = encoding.room_for(capacity(converter.thread, builder)?);
                    // The spare unit ends the text even if C fills all its room.
                    let copy = self.point_at(allocate(size + 2)?);
                    let text = converter
                        .thread
                        .call_for_object(builder.ty().find_method("ToString", 0)?, &[builder.address()])?;
                    text.filter(|_| is_in)
                        .inspect(|text| encoding.encode(text.chars(), std::slice::from_raw_parts_mut(copy, size)));
                }
            }
        }
        Ok(())
    }

    /// Brings back what C has changed.
    unsafe fn take_back(self, converter: &mut Converter) -> Result<()> {
        let thread = converter.thread;
        // SAFETY: `send` has made the copy for this very argument.
        unsafe {
            let (target, copy) = self.pointers();
            match (&self.parameter.passing, self.object().filter(|_| self.parameter.is_out)) {
                (Passing::Value(Form::Class(layout)), Some(object)) => {
                    converter.read_fields(layout, copy, object.at(offsets::DATA))
                }
                (Passing::Value(Form::Custom(marshaler)), Some(_)) => {
                    marshaler.call(thread, "MarshalNativeToManaged", copy as usize).map(drop)
                }
                (Passing::Reference(ty, form), Some(_)) => {
                    if !self.parameter.is_in {
                        target.write_bytes(0, ty.size() as usize);
                    }
                    converter.read(form, copy, target)
                }
                (Passing::Array(_, form, _), Some(array)) if !matches!(form, Form::Bits(_)) => {
                    converter.read_elements(form, copy, array)
                }
                (Passing::Builder(encoding), Some(builder)) => {
                    let text = thread.new_string_utf16(&encoding.decode(copy, isize::MAX as usize))?;
                    thread.call(builder.ty().find_method("Clear", 0)?, &[builder.address()])?;
                    thread
                        .call(builder.ty().find_overload("Append", &[text.ty()])?, &[builder.address(), text.address()])
                        .map(drop)
                }
                _ => Ok(()),
            }
        }
    }

    /// Frees what `send` allocated, even if it got only part of the way.
    unsafe fn clean_up(self, converter: &mut Converter) -> Result<()> {
        // SAFETY: what `send` has not written is zero.
        unsafe {
            let (_, copy) = self.pointers();
            match &self.parameter.passing {
                Passing::Value(Form::Text(Encoding::Utf16)) | Passing::Array(_, Form::Bits(_), _) => return Ok(()),
                Passing::Value(form) => return converter.free(form, self.native),
                Passing::AddressOfValue | Passing::HandleRef => return Ok(()),
                _ if copy.is_null() => {}
                Passing::Reference(_, form) => converter.free(form, copy)?,
                Passing::Array(_, form, _) => {
                    converter.free_elements(form, self.object().map_or(0, Object::length), copy)?
                }
                Passing::Builder(_) => {}
            }
            libc::free(copy.cast());
        }
        Ok(())
    }

    /// Makes the managed argument of a callback.
    unsafe fn receive(self, converter: &mut Converter, length: impl Fn(MarshalAs) -> isize) -> Result<()> {
        let thread = converter.thread;
        // SAFETY: each new array has the type and length of what is read into it.
        unsafe {
            let (_, source) = self.pointers();
            let argument = match &self.parameter.passing {
                Passing::Value(Form::Bits(ty)) => {
                    self.managed.copy_from(self.native, ty.repr().frame_size() as usize);
                    return Ok(());
                }
                Passing::Value(form) => return converter.read(form, self.native, self.managed),
                _ if source.is_null() => return Ok(()),
                Passing::Reference(ty, form) => {
                    let home = room_for(thread, *ty)?;
                    if self.parameter.is_in {
                        converter.read(form, source, home)?
                    }
                    home as usize
                }
                Passing::Array(ty, form, declared) => {
                    let array = thread.new_vector(*ty, length(*declared))?;
                    if self.parameter.is_in {
                        converter.read_elements(form, source, array)?
                    }
                    array.address()
                }
                _ => {
                    return Err(Error::unimplemented("StringBuilder, HandleRef or LPStruct as a callback's parameter"));
                }
            };
            self.managed.cast::<usize>().write(argument);
        }
        Ok(())
    }

    /// Gives C what a callback has changed.
    unsafe fn give_back(self, converter: &mut Converter) -> Result<()> {
        // SAFETY: `receive` has made the managed argument from this very memory.
        unsafe {
            let (source, target) = self.pointers();
            match (&self.parameter.passing, self.object().filter(|_| self.parameter.is_out)) {
                (Passing::Value(Form::Class(layout)), Some(object)) => {
                    converter.write_fields(layout, object.at(offsets::DATA), target)
                }
                (Passing::Reference(_, form), Some(_)) => converter.write(form, source, target),
                (Passing::Array(_, form, _), Some(array)) => {
                    converter.write_elements(form, array, array.length(), target)
                }
                _ => Ok(()),
            }
        }
    }
}

fn capacity(thread: &Thread, builder: Object) -> Result<usize> {
    Ok(thread.call(builder.ty().find_method("get_Capacity", 0)?, &[builder.address()])? as u32 as usize)
}

/// A zeroed value in the heap, which lives as long as its address is on a stack.
fn room_for(thread: &Thread, ty: Ty) -> Result<*mut u8> {
    Ok(thread.new_vector(ty.vector()?, 1)?.at(offsets::ELEMENTS))
}

impl Prototype {
    fn pairs(&self, managed: *mut u8, native: *mut u64) -> impl Iterator<Item = Pair<'_>> + Clone {
        self.parameters.iter().map(move |parameter| Pair {
            parameter,
            managed: managed.wrapping_add(parameter.managed_offset as usize),
            native: native.cast::<u8>().wrapping_add(parameter.native_offset as usize),
        })
    }

    /// Converts managed arguments, has `call` pass them to C, and converts the result.
    ///
    /// # Safety
    /// The arguments are those that the prototype was made for, and `call` follows its plan.
    pub unsafe fn marshal_call<T>(
        &self,
        thread: &Thread,
        arguments: Arguments,
        call: impl FnOnce(*mut u64) -> Result<T>,
    ) -> Result<T> {
        let mut sent: Buffer = smallvec![0; self.plan.buffer_words()];
        let mut returned = sent.clone();
        let (start, result) = (sent.as_mut_ptr(), returned.as_mut_ptr());
        let pairs = self.pairs(arguments.0, start);
        // SAFETY: the caller's promise. The result is converted in the heap or on this stack, where the collector sees it.
        unsafe {
            let mut small = [0_usize; 4];
            let size = if self.returns.is_void() { 0 } else { self.returns.size() as usize };
            let home =
                if size <= size_of_val(&small) { small.as_mut_ptr().cast() } else { room_for(thread, self.returns)? };
            let cross = |converter: &mut Converter| {
                pairs.clone().try_for_each(|pair| pair.send(converter))?;
                result.copy_from(start, self.plan.buffer_words());
                let outcome = call(result)?;
                pairs.clone().try_for_each(|pair| pair.take_back(converter))?;
                if !matches!(self.result, Form::Bits(_)) {
                    converter.read(&self.result, result.cast(), home)?;
                    converter.free(&self.result, result.cast())?;
                }
                Ok(outcome)
            };
            let clean_up = |converter: &mut Converter| pairs.clone().try_for_each(|pair| pair.clean_up(converter));
            let outcome = Converter::run_then(thread, cross, clean_up)?;
            let from = if let Form::Bits(_) = self.result { result.cast() } else { home };
            arguments.0.copy_from(from, size.next_multiple_of(8));
            Ok(outcome)
        }
    }

    /// Calls a method with the C arguments in a plan's buffer, and leaves the C result there.
    ///
    /// # Safety
    /// The prototype was made for the method, and the buffer holds such arguments.
    pub unsafe fn serve_call(
        &self,
        thread: &Thread,
        method: Method,
        this: Option<Object>,
        buffer: &mut [u64],
    ) -> Result<()> {
        let (signature, native) = (method.signature()?, buffer.as_mut_ptr());
        let (this_size, result_words) = (if this.is_some() { 8 } else { 0 }, self.plan.result.words() as usize);
        // SAFETY: the caller's promise.
        thread.with_arguments(signature, |arguments| unsafe {
            this.inspect(|&this| arguments.write(0, this));
            let first = arguments.at(this_size);
            if self.is_direct {
                first.cast::<u64>().copy_from(native, self.plan.moves.len());
                thread.execute(method, arguments)?;
                native.copy_from(arguments.0.cast(), result_words);
                return Ok(());
            }
            Converter::run(thread, |converter| {
                let length = |declared: MarshalAs| {
                    let counter = declared.size_parameter.and_then(|index| self.parameters.get(index as usize));
                    let count =
                        counter.map(|counter| native.byte_add(counter.native_offset as usize).cast::<i32>().read());
                    declared.size.unwrap_or(count.is_none().into()) as isize + count.unwrap_or(0) as isize
                };
                self.pairs(first, native).try_for_each(|pair| pair.receive(converter, length))?;
                // The callee may overwrite its arguments, so it gets a copy.
                thread.with_arguments(signature, |copy| {
                    copy.0.copy_from(arguments.0, signature.arguments_size as usize);
                    thread.execute(method, copy)?;
                    self.pairs(first, native).try_for_each(|pair| pair.give_back(converter))?;
                    native.write_bytes(0, result_words);
                    if self.returns.is_void() { Ok(()) } else { converter.write(&self.result, copy.0, native.cast()) }
                })
            })
        })
    }
}
