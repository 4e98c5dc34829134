//! Converts the arguments and the result of a call into C.
//!
//! Each value is sent, then taken back if it is `[Out]`, and then cleaned up, which happens even after an exception.
//! The result is treated as one more `out` argument.

use super::form::Form;
use super::handles::NewHandle;
use super::parameter::{Parameter, Passing};
use super::prototype::Prototype;
use super::values::{Converter, object_at, pointer_at, put_pointer, room_for};
use crate::interop::{hresults, plan};
use ilrun_vm::{Arguments, Fault, Result, Thread, memory};
use smallvec::{SmallVec, smallvec};
use std::borrow::Cow;

/// One value on its way. Every method needs the two places to hold what the parameter describes.
struct Conversion<'a> {
    parameter: &'a Parameter,
    /// The form that the C value has now.
    form: Cow<'a, Form>,
    managed: *mut u8,
    native: *mut u8,
    new_handle: Option<NewHandle>,
}

impl Conversion<'_> {
    unsafe fn send(&mut self, converter: &mut Converter) -> Result<()> {
        let Parameter { is_in, is_out, passing, .. } = *self.parameter;
        // SAFETY: see the type.
        unsafe {
            if let Form::Custom(marshaler) = &*self.form {
                marshaler.instance(converter.thread)?;
            }
            if is_in || passing == Passing::Value {
                self.form = self.parameter.form_for(self.managed)?;
            }
            match &*self.form {
                _ if is_in => converter.write(&self.form, self.managed, self.native)?,
                Form::Block(block) if passing == Passing::Value => {
                    if let Some(object) = object_at(self.managed) {
                        put_pointer(self.native, converter.allocate_block(block, object)?);
                    }
                }
                Form::Text(_) if passing == Passing::Value => converter.write(&self.form, self.managed, self.native)?,
                _ => {}
            }
            if let (Form::Handle(ty), true) = (&*self.form, is_out) {
                self.new_handle = Some(NewHandle::prepare(converter.thread, *ty, self.native, is_in)?);
            }
        }
        Ok(())
    }

    unsafe fn take_back(&mut self, converter: &mut Converter, arguments: Arguments) -> Result<()> {
        let (thread, Parameter { ty, is_in, is_out, passing, .. }) = (converter.thread, self.parameter);
        // SAFETY: see the type.
        unsafe {
            match (&*self.form, passing) {
                _ if !is_out || self.new_handle.is_some() => Ok(()),
                (Form::Block(block), Passing::Value) => object_at(self.managed)
                    .map_or(Ok(()), |object| converter.load(block, pointer_at(self.native), object)),
                (Form::Custom(marshaler), Passing::Value) => {
                    marshaler.managed_for(thread, pointer_at(self.native)).map(drop)
                }
                (_, Passing::Value) => Ok(()),
                (form, _) => {
                    match form {
                        Form::Custom(marshaler) if *is_in => {
                            marshaler.clean_up_managed(thread, object_at(self.managed))?
                        }
                        Form::Struct(_) if !is_in => memory::fill(self.managed, 0, ty.size() as usize),
                        _ => {}
                    }
                    // If its length cannot be had, only the array itself is freed.
                    self.form = self.parameter.form.with_count(0);
                    self.form = self.parameter.form_from_c(arguments.0)?;
                    converter.read(&self.form, self.native, self.managed)
                }
            }
        }
    }

    unsafe fn clean_up(&mut self, converter: &mut Converter) -> Result<()> {
        // SAFETY: see the type. What has not been written is zero.
        unsafe {
            match self.new_handle.take() {
                Some(handle) => handle.deliver(converter.thread, self.native, self.managed),
                // C may return the address of a constant.
                None if self.parameter.passing == Passing::Result && matches!(*self.form, Form::Boxed(_)) => Ok(()),
                None => converter.free(&self.form, self.native),
            }
        }
    }
}

fn current_locale(thread: &Thread) -> Result<usize> {
    let class = thread.runtime().corelib_type("System.Globalization", "CultureInfo")?;
    let culture = thread.call_for_object(class.find_method("get_CurrentCulture", 0)?, &[])?;
    let culture = culture.ok_or(Fault::NullReference)?;
    thread.call(culture.ty().call_target(class.find_method("get_LCID", 0)?)?, &[culture.into()])
}

impl Prototype {
    /// Converts managed arguments, has `call` pass them to C, and converts the result.
    ///
    /// # Safety
    /// The arguments are those that the prototype was made for, and `call` follows its plan.
    pub unsafe fn marshal_call(
        &self,
        thread: &Thread,
        arguments: Arguments,
        call: impl FnOnce(*mut u64) -> Result<()>,
    ) -> Result<()> {
        let mut room: SmallVec<[u128; 16]> = smallvec![0; self.memory_size.div_ceil(16) as usize];
        let start = room.as_mut_ptr().cast::<u8>();
        let at = |offset: u32| start.wrapping_add(offset as usize);
        // The result is made in the heap or on this stack, where the collector sees it.
        let (result, mut small) = (&self.result, [0_u64; 4]);
        let size = if result.ty.is_void() { 0 } else { result.ty.size() as usize };
        let home = if size <= size_of_val(&small) { small.as_mut_ptr().cast() } else { room_for(thread, result.ty)? };
        let mut conversions: SmallVec<[Conversion; 6]> = SmallVec::new();

        let mut converter = Converter::for_call(thread);
        // SAFETY: the caller's promise, and the memory has room for each C value at its offsets.
        let cross = || unsafe {
            for parameter in self.parameters.iter().chain((size > 0).then_some(result)) {
                let (argument, slot) = (arguments.at(parameter.managed_offset), at(parameter.native_offset));
                let managed = match (parameter.passing, &parameter.form) {
                    (Passing::Value, Form::Bits(ty)) => {
                        slot.copy_from(argument, ty.repr().frame_size() as usize);
                        continue;
                    }
                    (Passing::Value, _) => argument,
                    (Passing::Reference, _) if pointer_at(argument).is_null() => {
                        return Err(Fault::NullReference.into());
                    }
                    (Passing::Reference, _) => pointer_at(argument),
                    (Passing::Result, _) => home,
                };
                let (form, native) = (Cow::Borrowed(&parameter.form), at(parameter.room_offset));
                conversions.push(Conversion { parameter, form, managed, native, new_handle: None });
                conversions.last_mut().map_or(Ok(()), |conversion| conversion.send(&mut converter))?;
                match parameter.passing {
                    Passing::Value => slot.copy_from(native, 8 * parameter.form.c_type()?.words() as usize),
                    Passing::Result if !self.returns_status => {}
                    Passing::Reference | Passing::Result => put_pointer(slot, native),
                }
            }
            if let Some(offset) = self.locale_offset {
                at(offset).cast::<usize>().write(current_locale(thread)?);
            }
            call(start.cast())?;
            if !self.returns_status {
                at(result.room_offset).copy_from(start, 8 * self.plan.result.words() as usize);
            } else if start.cast::<i32>().read() < 0 {
                return Err(thread.throw(hresults::exception_for(thread, start.cast::<u32>().read())?));
            }
            conversions.iter_mut().try_for_each(|conversion| conversion.take_back(&mut converter, arguments))
        };
        // Cleaning up runs managed code, which cannot be done while an exception is on its way.
        let outcome = thread.catching(cross)?;
        // SAFETY: as above. The managed arguments have room for the result.
        unsafe {
            conversions.iter_mut().try_for_each(|conversion| conversion.clean_up(&mut converter))?;
            converter.finish(outcome)?;
            arguments.0.copy_from(home, size.next_multiple_of(8));
            if let (Form::Bits(_), 1 | 2) = (&result.form, size) {
                arguments.write(0, plan::widen(arguments.read(0), result.form.c_type()?.narrow));
            }
        }
        Ok(())
    }
}
