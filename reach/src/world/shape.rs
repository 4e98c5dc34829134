//! Types as signatures spell them, with their names resolved, so that those of two assemblies can be compared.
//!
//! The bytes of two signatures cannot be compared, since a token means something only in its own assembly
//! (ECMA-335 II.23.2). A [`Shape`] is the same tree with definitions for tokens. Generic parameters stay as numbers, and
//! a *loose* match lets a class's parameter stand for any type, since the marker knows no instantiations.

use ilrun_metadata::{Blob, Element, MAX_SIGNATURE_DEPTH, MethodHeader, Table, Token};

use super::{AssemblyId, FieldId, Found, MethodId, TypeId, World};
use crate::{Error, Result};

#[derive(Clone, Debug)]
pub(crate) enum Shape<'a> {
    Named {
        found: Found<'a>,
        is_value: bool,
        arguments: Vec<Shape<'a>>,
    },
    TypeParameter(u32),
    MethodParameter(u32),
    /// A pointer or a reference, an array with its rank, a function pointer, or a modifier and what it modifies.
    Compound(Element, u32, Vec<Shape<'a>>),
}

/// That of a method or a property.
pub(crate) struct Signature<'a> {
    pub header: MethodHeader,
    /// The return type, then those of the parameters.
    pub types: Vec<Shape<'a>>,
}

impl<'a> Shape<'a> {
    pub fn unmodified(&self) -> &Self {
        match self {
            Shape::Compound(Element::CModReqd | Element::CModOpt, _, parts) => parts[1].unmodified(),
            _ => self,
        }
    }

    /// The type that it names or instantiates.
    pub fn definition(&self) -> Option<TypeId> {
        if let Shape::Named { found, .. } = self.unmodified() { found.ty.ok() } else { None }
    }

    /// What a reference, a pointer or an array leads to in the end.
    pub fn innermost(&self) -> &Self {
        if let Shape::Compound(_, _, parts) = self { parts[parts.len() - 1].innermost() } else { self }
    }

    fn matches(&self, other: &Self, is_loose: bool) -> bool {
        use Shape::*;
        match (self, other) {
            (TypeParameter(_), _) | (_, TypeParameter(_)) if is_loose => true,
            (TypeParameter(a), TypeParameter(b)) | (MethodParameter(a), MethodParameter(b)) => a == b,
            (Named { found: a, arguments: mine, .. }, Named { found: b, arguments: theirs, .. }) => {
                a.ty == b.ty && all_match(mine, theirs, is_loose)
            }
            (Compound(a, m, mine), Compound(b, n, theirs)) => (a, m) == (b, n) && all_match(mine, theirs, is_loose),
            _ => false,
        }
    }
}

fn all_match<'a>(mine: &[Shape<'a>], theirs: &[Shape<'a>], is_loose: bool) -> bool {
    mine.len() == theirs.len() && mine.iter().zip(theirs).all(|(a, b)| a.matches(b, is_loose))
}

impl Signature<'_> {
    pub fn is(&self, other: &Self) -> bool {
        self.header == other.header && all_match(&self.types, &other.types, false)
    }

    /// Whether some arguments for the parameters of their two types could make them the same.
    pub fn may_be(&self, other: &Self) -> bool {
        self.header == other.header && all_match(&self.types, &other.types, true)
    }
}

impl<'a> World<'a> {
    /// What a TypeDef, TypeRef or TypeSpec token stands for.
    pub fn shape(&mut self, assembly: AssemblyId, token: Token) -> Result<Shape<'a>> {
        self.shape_within(assembly, token, false, MAX_SIGNATURE_DEPTH)
    }

    pub fn signature(&mut self, assembly: AssemblyId, signature: &[u8]) -> Result<Signature<'a>> {
        let mut blob = Blob::new(signature);
        let header = blob.method_header()?;
        Ok(Signature {
            header,
            types: self.read_all(assembly, &mut blob, header.param_count + 1, MAX_SIGNATURE_DEPTH)?,
        })
    }

    pub fn signature_of(&mut self, method: MethodId) -> Result<Signature<'a>> {
        self.signature(method.assembly, self.image(method.assembly).method_def(method.row)?.signature)
    }

    pub fn type_of_field(&mut self, field: FieldId) -> Result<Shape<'a>> {
        let mut blob = Blob::new(self.image(field.assembly).field(field.row)?.signature);
        blob.byte()?;
        self.read(field.assembly, &mut blob, MAX_SIGNATURE_DEPTH)
    }

    /// The types of a method's locals, or the arguments of a generic method.
    pub fn type_list(&mut self, assembly: AssemblyId, signature: &[u8]) -> Result<Vec<Shape<'a>>> {
        let mut blob = Blob::new(signature);
        blob.byte()?;
        let count = blob.compressed()?;
        self.read_all(assembly, &mut blob, count, MAX_SIGNATURE_DEPTH)
    }

    fn shape_within(&mut self, assembly: AssemblyId, token: Token, is_value: bool, depth: u32) -> Result<Shape<'a>> {
        if token.table() == Some(Table::TypeSpec) {
            return self.read(assembly, &mut Blob::new(self.image(assembly).type_spec(token.row())?.signature), depth);
        }
        Ok(Shape::Named { found: self.named_type(assembly, token, 0)?, is_value, arguments: Vec::new() })
    }

    fn read_all(&mut self, assembly: AssemblyId, blob: &mut Blob, count: u32, depth: u32) -> Result<Vec<Shape<'a>>> {
        (0..count).map(|_| self.read(assembly, blob, depth)).collect()
    }

    fn read(&mut self, assembly: AssemblyId, blob: &mut Blob, depth: u32) -> Result<Shape<'a>> {
        use Element::*;
        let depth = depth.checked_sub(1).ok_or_else(|| Error::new("a signature nests types too deeply"))?;
        if let Some(modifier) = blob.modifier()? {
            let parts =
                vec![self.shape_within(assembly, modifier.class, false, depth)?, self.read(assembly, blob, depth)?];
            return Ok(Shape::Compound(if modifier.required { CModReqd } else { CModOpt }, 0, parts));
        }
        let element = blob.element()?;
        Ok(match element {
            Sentinel | Pinned => self.read(assembly, blob, depth)?,
            Class | ValueType => self.shape_within(assembly, blob.type_token()?, element == ValueType, depth)?,
            Var => Shape::TypeParameter(blob.compressed()?),
            MVar => Shape::MethodParameter(blob.compressed()?),
            Ptr | ByRef | SzArray | Array => {
                let inner = self.read(assembly, blob, depth)?;
                Shape::Compound(element, if element == Array { blob.array_shape()? } else { 0 }, vec![inner])
            }
            FnPtr => {
                let header = blob.method_header()?;
                let types = self.read_all(assembly, blob, header.param_count + 1, depth)?;
                Shape::Compound(FnPtr, header.convention.into(), types)
            }
            GenericInst => {
                let (mut generic, count) = (self.read(assembly, blob, depth)?, blob.compressed()?);
                let given = self.read_all(assembly, blob, count, depth)?;
                if let Shape::Named { arguments, .. } = &mut generic {
                    *arguments = given;
                }
                generic
            }
            _ => {
                let ty = PRIMITIVES.iter().find(|(known, _)| *known == element).and_then(|(_, name)| self.system(name));
                let ty = ty.ok_or_else(|| Error::new(format_args!("a signature holds the element {element:?}")))?;
                Shape::Named { found: ty.into(), is_value: !matches!(element, String | Object), arguments: Vec::new() }
            }
        })
    }

    /// The element that stands for a type of CoreLib.
    pub fn element_of(&self, ty: TypeId) -> Option<Element> {
        PRIMITIVES.iter().find(|(_, name)| self.system(name) == Some(ty)).map(|&(element, _)| element)
    }
}

const PRIMITIVES: [(Element, &str); 18] = {
    use Element::*;
    [
        (Void, "Void"),
        (Boolean, "Boolean"),
        (Char, "Char"),
        (I1, "SByte"),
        (U1, "Byte"),
        (I2, "Int16"),
        (U2, "UInt16"),
        (I4, "Int32"),
        (U4, "UInt32"),
        (I8, "Int64"),
        (U8, "UInt64"),
        (R4, "Single"),
        (R8, "Double"),
        (I, "IntPtr"),
        (U, "UIntPtr"),
        (String, "String"),
        (Object, "Object"),
        (TypedByRef, "TypedReference"),
    ]
};
