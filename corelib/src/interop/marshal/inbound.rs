//! Converts the arguments and the result of a call from C.
//!
//! An exception here ends the runtime, so nothing is cleaned up after one.

use super::form::Form;
use super::parameter::{Parameter, Passing};
use super::prototype::Prototype;
use super::values::{Converter, object_at, pointer_at, put_pointer, put_reference, room_for};
use crate::interop::arch::Registers;
use ilrun_vm::{Arguments, Method, Object, Result, Thread};
use smallvec::{SmallVec, smallvec};
use std::borrow::Cow;
use std::slice::from_raw_parts_mut;

/// One value on its way. Every method needs the two places to hold what the parameter describes.
struct Conversion<'a> {
    parameter: &'a Parameter,
    /// The form of the value that C passed.
    form: Cow<'a, Form>,
    managed: *mut u8,
    native: *mut u8,
}

impl Conversion<'_> {
    unsafe fn receive(&self, converter: &mut Converter) -> Result<()> {
        // SAFETY: see the type.
        unsafe {
            match (&*self.form, self.parameter.passing) {
                _ if self.parameter.is_in => converter.read(&self.form, self.native, self.managed),
                (Form::Block(block), Passing::Value) if !pointer_at(self.native).is_null() => {
                    let object = converter.new_object(block, None)?;
                    put_reference(converter.thread, self.managed, Some(object));
                    Ok(())
                }
                _ => Ok(()),
            }
        }
    }

    /// Gives C what the callback has changed. What that replaces is freed.
    unsafe fn give_back(&self, converter: &mut Converter) -> Result<()> {
        let Parameter { is_in, is_out, passing, .. } = *self.parameter;
        // SAFETY: see the type.
        unsafe {
            match (&*self.form, passing) {
                _ if !is_out => Ok(()),
                (Form::Block(block), Passing::Value) => object_at(self.managed).map_or(Ok(()), |object| {
                    if is_in {
                        converter.free_contents(block, pointer_at(self.native))?;
                    }
                    converter.store(block, object, pointer_at(self.native))
                }),
                _ => {
                    if is_in && passing != Passing::Value {
                        converter.free(&self.form, self.native)?;
                    }
                    converter.write(&*self.parameter.form_for(self.managed)?, self.managed, self.native)
                }
            }
        }
    }

    unsafe fn clean_up(&self, thread: &Thread) -> Result<()> {
        match &*self.form {
            // SAFETY: see the type.
            Form::Custom(marshaler) => marshaler.clean_up_managed(thread, unsafe { object_at(self.managed) }),
            _ => Ok(()),
        }
    }
}

impl Prototype {
    /// Calls a method with the arguments that C has passed, and gives C the result.
    ///
    /// # Safety
    /// The prototype was made for the method, and the registers and the stack hold such arguments.
    #[inline(always)]
    pub unsafe fn serve_call(
        &self,
        thread: &Thread,
        method: Method,
        this: Option<Object>,
        registers: &mut Registers,
        stack: *const u64,
    ) -> Result<()> {
        let plan = &self.plan;
        // SAFETY: the caller's promise. A direct prototype's words are the method's arguments and result.
        thread.with_arguments(
            method.signature()?,
            #[inline(always)]
            |arguments| unsafe {
                this.inspect(|&this| arguments.write(0, this));
                let first = arguments.at(if this.is_some() { 8 } else { 0 });
                if self.is_direct {
                    plan.receive(registers, stack, from_raw_parts_mut(first.cast(), plan.moves.len()));
                    thread.execute(method, arguments)?;
                    plan.reply(registers, from_raw_parts_mut(arguments.0.cast(), plan.result.words() as usize));
                } else {
                    let mut buffer: SmallVec<[u64; 16]> = smallvec![0; plan.buffer_words()];
                    plan.receive(registers, stack, &mut buffer);
                    self.serve_converted(thread, method, arguments, first, buffer.as_mut_ptr().cast())?;
                    plan.reply(registers, &buffer);
                }
                Ok(())
            },
        )
    }

    /// # Safety
    /// As for [`Prototype::serve_call`]. `first` is where the arguments after `this` go.
    #[inline(never)]
    unsafe fn serve_converted(
        &self,
        thread: &Thread,
        method: Method,
        arguments: Arguments,
        first: *mut u8,
        buffer: *mut u8,
    ) -> Result<()> {
        let places = |parameter: &Parameter| {
            (
                first.wrapping_add(parameter.managed_offset as usize),
                buffer.wrapping_add(parameter.native_offset as usize),
            )
        };
        let (signature, mut converter) = (method.signature()?, Converter::for_call(thread));
        let mut conversions: SmallVec<[Conversion; 6]> = SmallVec::new();
        // SAFETY: the caller's promise. The room for a `ref` lives while the arguments hold its address.
        unsafe {
            // These come first, since any may be the length of an array.
            for parameter in self.parameters.iter().filter(|parameter| matches!(parameter.form, Form::Bits(_))) {
                let (managed, native) = places(parameter);
                managed.copy_from(native, parameter.ty.repr().frame_size() as usize);
            }
            for parameter in self.parameters.iter().filter(|parameter| !matches!(parameter.form, Form::Bits(_))) {
                let (mut managed, mut native) = places(parameter);
                if parameter.passing == Passing::Reference {
                    native = pointer_at(native);
                    if native.is_null() {
                        continue;
                    }
                    put_pointer(managed, room_for(thread, parameter.ty)?);
                    managed = pointer_at(managed);
                }
                let conversion = Conversion { parameter, form: parameter.form_from_c(first)?, managed, native };
                conversion.receive(&mut converter)?;
                conversions.push(conversion);
            }
            // The callee may overwrite its arguments, so it gets a copy.
            thread.with_arguments(signature, |copy| {
                copy.0.copy_from(arguments.0, signature.arguments_size as usize);
                thread.execute(method, copy)?;
                conversions.iter().try_for_each(|conversion| conversion.give_back(&mut converter))?;
                buffer.write_bytes(0, 8 * self.plan.result.words() as usize);
                if let Form::Bits(_) = self.result.form {
                    buffer.copy_from(copy.0, 8 * self.plan.result.words() as usize);
                } else {
                    let (parameter, form) = (&self.result, Cow::Borrowed(&self.result.form));
                    let result = Conversion { parameter, form, managed: copy.0, native: buffer };
                    result.give_back(&mut converter)?;
                    conversions.push(result);
                }
                conversions.iter().try_for_each(|conversion| conversion.clean_up(thread))
            })?;
        }
        converter.finish(Ok(()))
    }
}
