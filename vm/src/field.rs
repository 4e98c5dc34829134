//! A field of one instantiation of a type.

use crate::arena::{OncePtr, Ptr};
use crate::{Repr, Result, Scalar, Ty, TypeData};
use ilrun_metadata::flags::fields::{INIT_ONLY, STATIC};
use ilrun_metadata::{Table, Token};
use std::fmt;

pub type Field = Ptr<FieldData>;

pub struct FieldData {
    pub owner: Ty,
    pub row: u32,
    pub flags: u16,
    /// Of an instance field: from the start of the object, or of the struct's value.
    pub offset: u32,
    pub(crate) held_as: Repr,
    name: &'static str,
    pub(crate) signature: &'static [u8],
    ty: OncePtr<TypeData>,
}

impl FieldData {
    pub(crate) fn new(owner: Ty, row: u32) -> Result<FieldData> {
        // SAFETY: the field lends its name and signature only for a borrow, and ends with its assembly.
        let field = unsafe { owner.assembly.file.lasting_image() }.field(row)?;
        let (flags, name, signature) = (field.flags, field.name, field.signature);
        Ok(FieldData {
            owner,
            row,
            flags,
            offset: 0,
            held_as: Repr::Scalar(Scalar::Ref),
            name,
            signature,
            ty: OncePtr::default(),
        })
    }

    #[inline]
    pub fn name(&self) -> &str {
        self.name
    }

    pub fn signature_blob(&self) -> &[u8] {
        self.signature
    }

    pub fn token(&self) -> Token {
        Token::new(Table::Field, self.row)
    }

    pub fn is_static(&self) -> bool {
        self.flags & STATIC != 0
    }

    pub fn is_readonly(&self) -> bool {
        self.flags & INIT_ONLY != 0
    }

    /// How its value is held. Of a class's type, nothing is loaded.
    pub fn repr(&self) -> Result<Repr> {
        let repr = if self.is_static() { self.owner.field_extent(self, 0)?.repr } else { self.held_as };
        if let Repr::Struct(ty) = repr {
            ty.load()?;
        }
        Ok(repr)
    }

    #[inline]
    pub fn ty(&self) -> Result<Ty> {
        self.ty.get_or_make(|| self.owner.scope().declare_field_type(self.signature)?.load())
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}.{}", self.owner, self.name)
    }
}

impl fmt::Debug for Field {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
