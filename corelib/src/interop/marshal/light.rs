//! Converts, where they lie, the arguments of a call into C that need no cleaning up: truth values, the contents of
//! objects, and short text that C only reads.

use super::form::Form;
use super::parameter::{Parameter, Passing};
use super::prototype::Prototype;
use super::text::Encoding;
use super::values::object_at;
use ilrun_vm::{Arguments, Result, Scalar};
use std::mem::MaybeUninit;

/// For the texts of one call, on the stack.
const TEXT_ROOM: usize = 1024;

pub(super) fn suits(parameters: &[Parameter], result: &Parameter) -> bool {
    let is_light = |parameter: &Parameter| {
        parameter.passing == Passing::Value
            && matches!(parameter.form, Form::Bits(_) | Form::Bool(_) | Form::InPlace(_) | Form::Text(Encoding::Utf8))
    };
    parameters.iter().all(is_light) && matches!(result.form, Form::Bits(_) | Form::Bool(_))
}

impl Prototype {
    /// As [`Prototype::marshal_call`], for a light prototype. If the texts are too long it does nothing.
    ///
    /// # Safety
    /// The arguments are those that the prototype was made for, and `call` follows its plan.
    #[inline(always)]
    pub unsafe fn call_lightly(&self, arguments: Arguments, call: impl FnOnce() -> Result<()>) -> Option<Result<()>> {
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
            Some(call().map(|()| match self.result.form {
                Form::Bool(Scalar::U8) => arguments.write(0, u64::from(arguments.read::<u8>(0) != 0)),
                Form::Bool(_) => arguments.write(0, u64::from(arguments.read::<u32>(0) != 0)),
                _ => {}
            }))
        }
    }
}
