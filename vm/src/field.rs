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
    /// The two halves of [`FieldData::held_as`], which are smaller apart.
    scalar: Scalar,
    held_struct: Option<Ty>,
    ty: OncePtr<TypeData>,
}

const _: () = assert!(size_of::<FieldData>() <= 40);

impl FieldData {
    pub(crate) fn new(owner: Ty, row: u32) -> Result<FieldData> {
        let image = owner.assembly.image();
        // Reading the whole row checks the name too.
        let flags = if owner.assembly.needs_validation { image.field(row)?.flags } else { image.field_flags(row) };
        Ok(FieldData { owner, row, flags, offset: 0, scalar: Scalar::Ref, held_struct: None, ty: OncePtr::default() })
    }

    pub fn name(&self) -> &str {
        self.owner.assembly.image().field(self.row).map_or("", |field| field.name)
    }

    #[inline]
    pub fn is_named(&self, name: &str) -> bool {
        self.owner.assembly.image().field_name_is(self.row, name)
    }

    #[inline]
    pub fn signature_blob(&self) -> &[u8] {
        self.owner.assembly.image().field_signature(self.row)
    }

    /// Of an instance field.
    #[inline]
    pub(crate) fn held_as(&self) -> Repr {
        self.held_struct.map_or(Repr::Scalar(self.scalar), Repr::Struct)
    }

    pub(crate) fn hold_as(&mut self, repr: Repr) {
        match repr {
            Repr::Scalar(scalar) => self.scalar = scalar,
            Repr::Struct(ty) => self.held_struct = Some(ty),
        }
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
        let repr = if self.is_static() { self.owner.field_extent(self, 0)?.repr } else { self.held_as() };
        if let Repr::Struct(ty) = repr {
            ty.load()?;
        }
        Ok(repr)
    }

    #[inline]
    pub fn ty(&self) -> Result<Ty> {
        self.ty.get_or_make(|| self.owner.scope().declare_field_type(self.signature_blob())?.load())
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}.{}", self.owner, self.name())
    }
}

impl fmt::Debug for Field {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
