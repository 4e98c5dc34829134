//! What compiled code takes for granted about the state of the program.
//!
//! Each assumption, once it holds, holds for the rest of the run. So the process that compiled the code never checks one.
//! Another process must, before it uses that code.

use crate::{Field, Implementation, Method, Object, Repr, Rooted, Scalar, Symbol, Ty};
use std::fmt;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Assumption {
    /// Its static constructor has run to its end.
    Initialized(Ty),
    /// A `static readonly` field is a number with these bits, or null.
    Bits(Field, i64),
    /// It holds this very literal or `RuntimeType`.
    Is(Field, Rooted),
    /// It holds an object of exactly this type, and if that is an array, of this length. No other field that the same code
    /// assumes this of holds the same object.
    Holds(Field, Ty, u32),
    /// The method is native, and this is its C function, or zero.
    Native(Method, usize),
}

/// Why code cannot be used.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Unmet {
    /// It may be once this class has been initialised.
    Awaits(Ty),
    Broken(Assumption),
}

impl Assumption {
    /// That a field holds this object, as far as code may depend on which it is.
    pub fn holding(field: Field, object: Rooted) -> Assumption {
        Assumption::Holds(field, object.ty(), if object.ty().is_array() { object.length() as u32 } else { 0 })
    }

    /// Checks all that one piece of code assumes.
    pub fn check(all: &[Assumption]) -> Result<(), Unmet> {
        let mut held = smallvec::SmallVec::<[Rooted; 8]>::new();
        for &assumption in all {
            let class = match assumption {
                Assumption::Initialized(ty) => Some(ty),
                Assumption::Bits(field, _) | Assumption::Is(field, _) | Assumption::Holds(field, ..) => {
                    Some(field.owner)
                }
                Assumption::Native(..) => None,
            };
            if let Some(class) = class.filter(|class| class.needs_initialization()) {
                return Err(Unmet::Awaits(class));
            }
            let holds = match assumption {
                Assumption::Initialized(_) => true,
                Assumption::Bits(field, bits) => field.settled_bits() == Some(bits),
                Assumption::Is(field, object) => field.settled_object() == Some(object),
                Assumption::Holds(field, ..) => field.settled_object().is_some_and(|object| {
                    let is_new = !held.contains(&object);
                    held.push(object);
                    is_new && Assumption::holding(field, object) == assumption
                }),
                Assumption::Native(method, leaf) => {
                    matches!(method.implementation(), Ok(Implementation::Native(it)) if it.leaf_address() == leaf)
                }
            };
            if !holds {
                return Err(Unmet::Broken(assumption));
            }
        }
        Ok(())
    }
}

impl Field {
    /// The value, as a constant's bits, of a static scalar that can no longer change.
    pub fn settled_bits(self) -> Option<i64> {
        if !self.is_static() || !self.is_readonly() || self.owner.needs_initialization() {
            return None;
        }
        let Repr::Scalar(scalar) = self.repr().ok()? else { return None };
        let address = Symbol::Static(self).word(self.owner.runtime())?;
        // SAFETY: the address is that of such a scalar, which lives as long as its class.
        Some(unsafe {
            match scalar {
                Scalar::I8 => (address as *const i8).read().into(),
                Scalar::U8 => (address as *const u8).read().into(),
                Scalar::I16 => (address as *const i16).read_unaligned().into(),
                Scalar::U16 => (address as *const u16).read_unaligned().into(),
                Scalar::I32 => (address as *const i32).read_unaligned().into(),
                Scalar::F32 => (address as *const u32).read_unaligned().into(),
                Scalar::I64 | Scalar::F64 | Scalar::Ref => (address as *const i64).read_unaligned(),
                Scalar::ByRef | Scalar::V128 => return None,
            }
        })
    }

    /// As [`Field::settled_bits`], for a reference that is not null.
    pub fn settled_object(self) -> Option<Rooted> {
        let bits = self.settled_bits().filter(|_| matches!(self.repr(), Ok(Repr::Scalar(Scalar::Ref))))?;
        // SAFETY: the field holds a reference, and goes on holding it. Objects never move.
        unsafe { Object::from_address(bits as usize).map(|object| Rooted::new(object)) }
    }
}

impl fmt::Display for Unmet {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Unmet::Awaits(class) | Unmet::Broken(Assumption::Initialized(class)) => {
                write!(f, "{class} has not been initialised")
            }
            Unmet::Broken(Assumption::Bits(field, _) | Assumption::Is(field, _) | Assumption::Holds(field, ..)) => {
                write!(f, "{field} has another value")
            }
            Unmet::Broken(Assumption::Native(method, _)) => write!(f, "{method} is bound to something else"),
        }
    }
}
