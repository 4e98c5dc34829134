//! Calls a managed method from Rust, with arguments that are checked against its signature.

use crate::{Method, Object, Reference, Repr, Result, Rooted, Scalar, Thread, Ty};

/// One argument of [`Thread::call`]. Make it with `into`, from a reference or an integer.
///
/// No integer becomes a reference or a pointer that way.
#[derive(Clone, Copy)]
pub struct Passed(Kind);

#[derive(Clone, Copy)]
enum Kind {
    Reference(Reference),
    Int32(u32),
    NativeInt(usize),
    Unchecked(usize),
}

impl Passed {
    pub const NULL: Passed = Passed(Kind::Reference(Reference::NULL));

    /// A pointer, a managed pointer, or the bits of a struct of one word.
    ///
    /// # Safety
    /// The word is a valid value of the parameter that it is passed for, throughout the call.
    pub unsafe fn unchecked(word: usize) -> Passed {
        Passed(Kind::Unchecked(word))
    }

    /// # Safety
    /// As for [`Passed::unchecked`].
    pub unsafe fn pointer<T>(pointer: *const T) -> Passed {
        Passed(Kind::Unchecked(pointer as usize))
    }

    /// Its bits, if it is a value of this type.
    fn word_for(self, ty: Ty, repr: Repr) -> Result<Option<usize>> {
        Ok(match (self.0, repr.widened()) {
            (Kind::Reference(reference), Repr::Scalar(Scalar::Ref)) => Some(reference.checked_as(ty)?.address()),
            (Kind::Int32(bits), Repr::Scalar(Scalar::I32)) => Some(bits as usize),
            (Kind::NativeInt(bits), Repr::Scalar(Scalar::I64)) if !ty.is_type_desc() => Some(bits),
            (Kind::Unchecked(bits), _) if repr.frame_size() == 8 => Some(bits),
            _ => None,
        })
    }
}

macro_rules! passed_from {
    ($($kind:ident: $($ty:ty),* = |$value:ident| $convert:expr;)*) => {$($(
        impl From<$ty> for Passed {
            #[inline]
            fn from($value: $ty) -> Passed {
                Passed(Kind::$kind($convert))
            }
        }
    )*)*};
}

passed_from! {
    Reference: Object, Option<Object>, Rooted, Option<Rooted> = |object| object.into();
    Int32: bool = |flag| flag.into();
    Int32: u32 = |bits| bits;
    NativeInt: usize = |bits| bits;
}

impl Thread {
    /// Calls a method, not virtually, whose arguments fit a word each. `this` comes first. Gives the first word of the
    /// result, whose upper half is undefined if it is narrower.
    ///
    /// A reference of the wrong class is an `InvalidCastException`, and any other mismatch a panic.
    pub fn call(&self, method: Method, passed: &[Passed]) -> Result<usize> {
        let signature = method.signature()?;
        assert!(signature.slots.len() == passed.len(), "{method} does not take {} arguments", passed.len());
        let types = signature.has_this.then_some(method.owner).into_iter();
        let parameters = types.chain(signature.parameters.iter().copied()).zip(&signature.slots);
        self.with_arguments(signature, |arguments| {
            for (index, (argument, (ty, slot))) in passed.iter().zip(parameters).enumerate() {
                let word = argument.word_for(ty, slot.repr)?;
                let word = word.unwrap_or_else(|| panic!("argument {index} of {method} is of another kind"));
                // SAFETY: the argument is this one word.
                unsafe { arguments.write(slot.offset, word) };
            }
            // SAFETY: each argument has been checked, and the result is read only if there is one.
            unsafe {
                self.execute(method, arguments)?;
                Ok(if signature.result.is_some() { arguments.read(0) } else { 0 })
            }
        })
    }

    /// As [`Thread::call`], for a method that returns a reference.
    pub fn call_for_object(&self, method: Method, passed: &[Passed]) -> Result<Option<Object>> {
        assert_eq!(method.signature()?.result, Some(Repr::Scalar(Scalar::Ref)), "{method} returns no object");
        let result = self.call(method, passed)?;
        // SAFETY: the method returns a reference.
        Ok(unsafe { Object::from_address(result) })
    }
}
