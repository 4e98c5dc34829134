//! Converts, where they lie, the arguments of a call into C that need no memory of their own: truth values, the contents of
//! objects, short text that C only reads, and one `SafeHandle`.

use super::form::Form;
use super::parameter::{Parameter, Passing};
use super::prototype::Prototype;
use super::table::inherits_interop;
use super::text::Encoding;
use super::values::object_at;
use crate::interop::arch::Place;
use crate::interop::shortcut::{FLOATS, INTEGERS};
use ilrun_vm::{Arguments, CCall, CValue, Conversion, Error, Result, Scalar, Thread};
use std::mem::MaybeUninit;

/// For the texts of one call, on the stack.
const TEXT_ROOM: usize = 1024;

/// The one parameter that is a `SafeHandle`, if there is just one.
pub(super) fn only_handle(parameters: &[Parameter]) -> Option<&Parameter> {
    let mut handles = parameters.iter().filter(|it| matches!(it.form, Form::Handle(_)));
    let is_safe =
        |only: &&Parameter| inherits_interop(only.ty, "SafeHandle") && only.passing == Passing::Value && !only.is_out;
    handles.next().filter(is_safe).filter(|_| handles.next().is_none())
}

pub(super) fn suits(parameters: &[Parameter], result: &Parameter, has_only_handle: bool) -> bool {
    let is_light = |parameter: &Parameter| {
        parameter.passing == Passing::Value
            && match parameter.form {
                Form::Bits(_) | Form::Bool(_) | Form::InPlace(_) | Form::Text(Encoding::Utf8) => true,
                Form::Handle(_) => has_only_handle,
                _ => false,
            }
    };
    parameters.iter().all(is_light) && matches!(result.form, Form::Bits(_) | Form::Bool(_))
}

impl Prototype {
    /// How compiled code can make the call by itself, if no value needs memory.
    pub fn in_registers(&self) -> Option<CCall> {
        let describe = |parameter: &Parameter, places: &mut dyn Iterator<Item = Place>, used: &mut [u32; 2]| {
            let conversion = match parameter.form {
                Form::Bits(_) => Conversion::None,
                Form::Bool(scalar) => Conversion::Bool(scalar),
                Form::InPlace(offset) => Conversion::Contents(offset),
                _ => return None,
            };
            let next = |place: Place| {
                let (is_float, number) = place.register()?;
                let (used, most) = (&mut used[usize::from(is_float)], [INTEGERS, FLOATS][usize::from(is_float)]);
                *used += 1;
                (number + 1 == *used && (number as usize) < most).then_some(is_float)
            };
            let words = places.take(parameter.form.c_type().ok()?.words() as usize).map(next).collect::<Option<_>>()?;
            Some(CValue { conversion, words })
        };
        let is_simple = self.is_direct || self.is_light;
        let returned = self.plan.result_registers.as_ref().filter(|places| is_simple && places.len() <= 2)?;
        let (mut places, mut used) = (self.plan.moves.iter().map(|step| step.place), [0; 2]);
        let parameters = self.parameters.iter().map(|parameter| describe(parameter, &mut places, &mut used));
        Some(CCall {
            parameters: parameters.collect::<Option<_>>()?,
            result: describe(&self.result, &mut returned.iter().copied(), &mut [0; 2])?,
            sets_last_error: self.sets_last_error,
        })
    }

    /// As [`Prototype::marshal_call`], for a light prototype. If the texts are too long, or the handle is null, it
    /// does nothing.
    ///
    /// # Safety
    /// The arguments are those that the prototype was made for, and `call` follows its plan.
    #[inline(always)]
    pub unsafe fn call_lightly(
        &self,
        thread: &Thread,
        arguments: Arguments,
        call: impl FnOnce() -> Result<()>,
    ) -> Option<Result<()>> {
        let mut room = MaybeUninit::<[u8; TEXT_ROOM]>::uninit();
        let mut free = room.as_mut_ptr().cast::<u8>();
        // SAFETY: each argument has its parameter's type, and a word in which C's form fits too. A pointer into an object
        // keeps that alive as the reference did.
        unsafe {
            let object = |parameter: &Parameter| object_at(arguments.at(parameter.managed_offset));
            let texts = self.parameters.iter().filter(|it| matches!(it.form, Form::Text(_))).filter_map(object);
            if texts.map(|text| Encoding::Utf8.room_for(text.length())).sum::<usize>() > TEXT_ROOM {
                return None;
            }
            let mut loan = None;
            if let Some((offset, lender)) = &self.lender {
                let handle = object_at(arguments.at(*offset))?;
                match lender.lend(thread, handle) {
                    Ok(value) => arguments.write(*offset, value),
                    Err(error) => return Some(Err(error)),
                }
                loan = Some((lender, handle));
            }
            for parameter in &self.parameters {
                let word = match parameter.form {
                    Form::Bool(_) => (arguments.read::<u8>(parameter.managed_offset) != 0).into(),
                    Form::InPlace(offset) => object(parameter).map_or(0, |object| object.at(offset) as usize),
                    Form::Text(encoding) if let Some(text) = object(parameter) => {
                        let start = free;
                        free = free.add(encoding.encode(text.chars(), start) + 1);
                        start as usize
                    }
                    _ => continue,
                };
                arguments.write(parameter.managed_offset, word);
            }
            let outcome = call();
            let taken_back = match loan {
                Some((lender, handle)) if !matches!(outcome, Err(Error::Unwinding)) => lender.take_back(thread, handle),
                _ => Ok(()),
            };
            Some(taken_back.and(outcome).map(|()| match self.result.form {
                Form::Bool(Scalar::U8) => arguments.write(0, u64::from(arguments.read::<u8>(0) != 0)),
                Form::Bool(_) => arguments.write(0, u64::from(arguments.read::<u32>(0) != 0)),
                _ => {}
            }))
        }
    }
}
