//! How values are held, and where a method finds its arguments.

use crate::{Abi, BriefMutex, Ptr, Runtime, Ty};
use once_cell::race::OnceBox;
use rustc_hash::FxHashSet;
use std::borrow::Borrow;
use std::hash::{Hash, Hasher};

/// A value that fits a machine register. Signedness matters only where a load must widen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scalar {
    I8,
    U8,
    I16,
    U16,
    I32,
    /// Also native integers and unmanaged pointers.
    I64,
    F32,
    F64,
    Ref,
    ByRef,
    /// No type is held so, but compiled code moves a [machine vector](Ty::is_machine_vector) in these.
    V128,
}

impl Scalar {
    #[inline]
    pub fn size(self) -> u32 {
        match self {
            Scalar::I8 | Scalar::U8 => 1,
            Scalar::I16 | Scalar::U16 => 2,
            Scalar::I32 | Scalar::F32 => 4,
            Scalar::I64 | Scalar::F64 | Scalar::Ref | Scalar::ByRef => 8,
            Scalar::V128 => 16,
        }
    }

    #[inline]
    pub fn is_float(self) -> bool {
        matches!(self, Scalar::F32 | Scalar::F64)
    }

    /// What the value becomes on the evaluation stack.
    #[inline]
    pub fn widened(self) -> Scalar {
        if self.size() < 4 { Scalar::I32 } else { self }
    }
}

/// All that execution needs to know about a value's type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Repr {
    Scalar(Scalar),
    Struct(Ty),
}

impl Repr {
    #[inline]
    pub fn size(self) -> u32 {
        match self {
            Repr::Scalar(scalar) => scalar.size(),
            Repr::Struct(ty) => ty.size(),
        }
    }

    pub fn scalar(self) -> Option<Scalar> {
        if let Repr::Scalar(scalar) = self { Some(scalar) } else { None }
    }

    /// A struct that is as large as a scalar is loaded and stored as one.
    pub fn as_moved(self) -> Repr {
        let Repr::Struct(ty) = self else { return self };
        Repr::Scalar(match ty.size() {
            8 if ty.reference_offsets().is_empty() => Scalar::I64,
            8 => Scalar::Ref,
            4 => Scalar::I32,
            2 => Scalar::U16,
            1 => Scalar::U8,
            _ => return self,
        })
    }

    /// The room that the value takes in a frame: a whole number of words.
    #[inline]
    pub fn frame_size(self) -> u32 {
        self.size().next_multiple_of(8)
    }

    #[inline]
    pub fn widened(self) -> Repr {
        match self {
            Repr::Scalar(scalar) => Repr::Scalar(scalar.widened()),
            Repr::Struct(_) => self,
        }
    }
}

/// One argument's place in a frame. Small integers are stored widened to 32 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ArgumentSlot {
    pub repr: Repr,
    pub offset: u32,
}

/// A method's parameter and return types, all loaded.
pub struct Signature {
    /// The low four bits of the ECMA-335 calling convention.
    pub convention: u8,
    pub has_this: bool,
    /// Without `this`.
    pub parameters: Box<[Ty]>,
    pub returns: Ty,
    /// With `this`, at the start of the callee's frame. The result later takes their place.
    pub slots: Box<[ArgumentSlot]>,
    pub result: Option<Repr>,
    pub arguments_size: u32,
    abi: OnceBox<Abi>,
}

impl Signature {
    /// `this` is [`Scalar::Ref`] for a class's method, and [`Scalar::ByRef`] for a struct's.
    pub fn new(this: Option<Scalar>, parameters: Box<[Ty]>, returns: Ty) -> Signature {
        let mut end = 0;
        let reprs = this.map(Repr::Scalar).into_iter().chain(parameters.iter().map(|ty| ty.repr()));
        let slots = reprs
            .map(|repr| {
                let offset = end;
                end = repr.frame_size().saturating_add(end);
                ArgumentSlot { repr, offset }
            })
            .collect();
        Signature {
            convention: 0,
            has_this: this.is_some(),
            parameters,
            returns,
            slots,
            result: (!returns.is_void()).then(|| returns.repr()),
            arguments_size: end,
            abi: OnceBox::new(),
        }
    }

    /// Room for the arguments, and for the result that replaces them.
    #[inline]
    pub fn buffer_size(&self) -> u32 {
        self.arguments_size.max(self.result.map_or(0, Repr::frame_size))
    }

    /// Whether calling through this signature enters native code.
    pub fn is_unmanaged(&self) -> bool {
        matches!(self.convention, 1..=4 | 9)
    }

    /// How compiled code passes these arguments.
    #[inline]
    pub fn abi(&self) -> &Abi {
        self.abi.get().unwrap_or_else(|| self.make_abi())
    }

    #[cold]
    fn make_abi(&self) -> &Abi {
        self.abi.get_or_init(|| Box::new(Abi::new(self)))
    }
}

impl PartialEq for Signature {
    fn eq(&self, other: &Signature) -> bool {
        let Signature { convention, has_this, parameters, returns, slots, result, arguments_size, abi: _ } = self;
        (*convention, *has_this, *returns) == (other.convention, other.has_this, other.returns)
            && (*result, *arguments_size) == (other.result, other.arguments_size)
            && (parameters, slots) == (&other.parameters, &other.slots)
    }
}

impl Eq for Signature {}

impl Hash for Signature {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.has_this, self.returns, &self.parameters).hash(state);
    }
}

/// The signatures of a runtime's methods. Most methods have one that another has too, so each is kept once.
#[derive(Default)]
pub(crate) struct Signatures(BriefMutex<FxHashSet<Shared>>);

impl Signatures {
    pub fn forget(&self, is_freed: &dyn Fn(crate::Lifetime) -> bool) {
        self.0.lock().retain(|Shared(it)| !it.parameters.iter().chain([&it.returns]).any(|ty| is_freed(ty.lifetime)));
    }
}

/// Compared by what it points to.
struct Shared(Ptr<Signature>);

impl Borrow<Signature> for Shared {
    fn borrow(&self) -> &Signature {
        &self.0
    }
}

impl PartialEq for Shared {
    fn eq(&self, other: &Shared) -> bool {
        *self.0 == *other.0
    }
}

impl Eq for Shared {}

impl Hash for Shared {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Signature::hash(&self.0, state);
    }
}

impl Runtime {
    /// The one copy of a signature.
    pub fn share(&self, signature: Signature) -> Ptr<Signature> {
        let mut all = self.signatures.0.lock();
        all.get(&signature).map(|known| known.0).unwrap_or_else(|| {
            let lifetime = signature.lifetime();
            let kept = lifetime.keep(self, signature);
            all.insert(Shared(kept));
            kept
        })
    }

    /// The memory that its signatures take.
    pub fn signature_bytes(&self) -> usize {
        let abi = |abi: &Abi| size_of::<Abi>() + size_of_val(&*abi.arguments);
        let bytes = |it: &Signature| {
            size_of::<Signature>()
                + size_of_val(&*it.parameters)
                + size_of_val(&*it.slots)
                + it.abi.get().map_or(0, abi)
        };
        self.arena.all::<Signature>().iter().map(|signature| bytes(signature)).sum()
    }
}
