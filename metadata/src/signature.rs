//! Signatures (ECMA-335 II.23.2), pulled piece by piece from a [`Blob`] so that the caller builds only what it needs.
//!
//! A signature spells types in prefix notation. Each starts with an [`Element`], and what follows depends on that:
//!
//! | type | how it is spelled |
//! |---|---|
//! | `int` | `I4` |
//! | `string[]` | `SzArray String` |
//! | `List<T>`, in a generic class | `GenericInst Class` *token* `1 Var 0` |
//!
//! A method's signature is a [`MethodHeader`], the return type and the parameters' types. No type has a stated length,
//! so the only way past one is to read it. A *custom modifier* (II.7.1.1) may come before a type: it changes no value,
//! but makes two signatures differ.

use crate::error::bad;
use crate::flags::signatures;
use crate::token::Coded;
use crate::{Blob, Result, Token};

/// How deeply types may nest in one signature. It bounds the recursion of whoever walks one.
pub const MAX_SIGNATURE_DEPTH: u32 = 256;

macro_rules! elements {
    ($($(#[$doc:meta])* $name:ident = $byte:literal,)*) => {
        /// The byte that starts a type in a signature (II.23.1.16).
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[repr(u8)]
        pub enum Element { $($(#[$doc])* $name = $byte),* }

        impl Element {
            #[inline]
            pub const fn from_byte(byte: u8) -> Option<Self> {
                match byte {
                    $($byte => Some(Self::$name),)*
                    _ => None,
                }
            }
        }
    };
}

elements! {
    Void = 0x01, Boolean = 0x02, Char = 0x03,
    I1 = 0x04, U1 = 0x05, I2 = 0x06, U2 = 0x07, I4 = 0x08, U4 = 0x09, I8 = 0x0A, U8 = 0x0B, R4 = 0x0C, R8 = 0x0D,
    String = 0x0E, Ptr = 0x0F, ByRef = 0x10, ValueType = 0x11, Class = 0x12, Var = 0x13, Array = 0x14,
    GenericInst = 0x15, TypedByRef = 0x16, I = 0x18, U = 0x19, FnPtr = 0x1B, Object = 0x1C, SzArray = 0x1D,
    MVar = 0x1E, CModReqd = 0x1F, CModOpt = 0x20,
    /// Followed by a type handle as wide as a pointer. Only signatures built at run time may hold one.
    Internal = 0x21,
    Sentinel = 0x41, Pinned = 0x45,
}

/// What precedes the return type in the signature of a method or a property.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MethodHeader {
    /// One of the kinds in [`signatures`].
    pub convention: u8,
    pub has_this: bool,
    pub explicit_this: bool,
    pub generic_count: u32,
    /// No more than the bytes that are left, so it is safe to allocate by.
    pub param_count: u32,
}

/// A `modreq` or a `modopt`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Modifier {
    pub required: bool,
    pub class: Token,
}

impl Blob<'_> {
    /// Reads a TypeDef, TypeRef or TypeSpec token.
    #[inline]
    pub fn type_token(&mut self) -> Result<Token> {
        Coded::TypeDefOrRef.decode(self.compressed()?)
    }

    /// Reads a custom modifier, if one comes next.
    #[inline]
    pub fn modifier(&mut self) -> Result<Option<Modifier>> {
        let required = match self.rest().first().copied().and_then(Element::from_byte) {
            Some(Element::CModReqd) => true,
            Some(Element::CModOpt) => false,
            _ => return Ok(None),
        };
        self.byte()?;
        Ok(Some(Modifier { required, class: self.type_token()? }))
    }

    /// Reads the element that follows any custom modifiers.
    #[inline]
    pub fn element(&mut self) -> Result<Element> {
        loop {
            let byte = self.byte()?;
            match Element::from_byte(byte) {
                Some(Element::CModReqd | Element::CModOpt) => self.type_token()?,
                Some(element) => return Ok(element),
                None => return Err(bad!("unknown element type {byte:#04x} in a signature")),
            };
        }
    }

    /// What [`element`](Self::element) would return.
    #[inline]
    pub fn peek_element(&self) -> Result<Element> {
        { *self }.element()
    }

    /// Reads the shape that follows an array's element type, and returns the rank.
    pub fn array_shape(&mut self) -> Result<u32> {
        let rank = self.compressed()?;
        // The sizes, then the lower bounds. Skipping a number does not depend on its sign.
        for _ in 0..2 {
            for _ in 0..self.compressed()? {
                self.compressed()?;
            }
        }
        if rank == 0 { Err(bad!("an array has rank 0")) } else { Ok(rank) }
    }

    #[inline]
    pub fn method_header(&mut self) -> Result<MethodHeader> {
        let first = self.byte()?;
        let convention = first & signatures::KIND_MASK;
        if !matches!(convention, 0..=signatures::VAR_ARG | signatures::PROPERTY | signatures::UNMANAGED) {
            return Err(bad!("a signature of kind {convention:#x} is not a method's"));
        }
        let generic_count = if first & signatures::GENERIC != 0 { self.compressed()? } else { 0 };
        let param_count = self.compressed()?;
        if param_count as usize >= self.rest().len() {
            return Err(bad!("truncated: a signature is too short for a return type and {param_count} parameters"));
        }
        let (has_this, explicit_this) = (first & signatures::HAS_THIS != 0, first & signatures::EXPLICIT_THIS != 0);
        Ok(MethodHeader { convention, has_this, explicit_this, generic_count, param_count })
    }

    /// Skips one type, with any modifiers, sentinel or `pinned` before it.
    pub fn skip_type(&mut self) -> Result<()> {
        self.skip_nested(MAX_SIGNATURE_DEPTH)
    }

    fn skip_nested(&mut self, allowance: u32) -> Result<()> {
        use Element::*;
        let Some(allowance) = allowance.checked_sub(1) else {
            return Err(bad!("a signature nests types more than {MAX_SIGNATURE_DEPTH} deep"));
        };
        match self.element()? {
            Ptr | ByRef | SzArray | Sentinel | Pinned => self.skip_nested(allowance),
            ValueType | Class => self.type_token().map(drop),
            Var | MVar => self.compressed().map(drop),
            Internal => self.take(size_of::<usize>()).map(drop),
            Array => {
                self.skip_nested(allowance)?;
                self.array_shape().map(drop)
            }
            GenericInst => {
                self.skip_nested(allowance)?;
                (0..self.compressed()?).try_for_each(|_| self.skip_nested(allowance))
            }
            FnPtr => (0..=self.method_header()?.param_count).try_for_each(|_| self.skip_nested(allowance)),
            _ => Ok(()),
        }
    }
}
