//! Turns signature blobs into types (ECMA-335 II.23.2).
//!
//! A signature is read in a [`Scope`], which gives the arguments for `!0` and `!!0`. So generics are substituted as the
//! blob is read, and the same bytes give `List<int>` in one method and `List<string>` in another.
//!
//! Reading only declares types, since layout reads signatures too and must not start another load. The public functions
//! load what they give. Nesting is limited, so no blob can exhaust the stack.
//!
//! The signatures of dynamic methods are not in an image, and hold the addresses of types in place of tokens. Only the
//! `unsafe` functions accept those. In a file they are an error.

use crate::types::{FunctionPointer, TypeKind};
use crate::{Abi, Error, Local, Result, Scalar, Scope, Signature, Ty};
use ilrun_metadata::{Blob, Element, MAX_SIGNATURE_DEPTH, Table, Token};

/// Reads types in a scope. They come out declared, not loaded.
#[derive(Clone, Copy)]
struct Reader<'a> {
    scope: Scope<'a>,
    /// Whether parameters that the scope has no argument for stand for themselves, as comparison needs.
    placeholders: bool,
    /// Whether the signature was made at run time, and so may hold type handles.
    handles: bool,
    depth: u32,
}

impl Reader<'_> {
    fn deeper(self) -> Result<Self> {
        if self.depth >= MAX_SIGNATURE_DEPTH {
            return Err(self.malformed("is nested too deeply"));
        }
        Ok(Reader { depth: self.depth + 1, ..self })
    }

    fn malformed(self, cause: &str) -> Error {
        Error::bad_image(format!("A signature in '{}' {cause}.", self.scope.assembly.name()))
    }

    fn token(self, token: Token) -> Result<Ty> {
        let assembly = self.scope.assembly;
        match token.table() {
            Some(Table::TypeDef) => assembly.declare_type_def(token.row()),
            Some(Table::TypeRef) => assembly.declare_type_ref(token.row(), 0),
            Some(Table::TypeSpec) => {
                self.deeper()?.ty(&mut Blob::new(assembly.image().type_spec(token.row())?.signature))
            }
            _ => Err(self.malformed("has a token that is not a type")),
        }
    }

    fn ty(self, blob: &mut Blob) -> Result<Ty> {
        let core = self.scope.assembly.runtime().core();
        let element = blob.element()?;
        if let Some(ty) = core.of_element(element) {
            return Ok(ty);
        }
        let inner = self.deeper()?;
        let mut wrap = |kind: fn(Ty) -> TypeKind| inner.ty(blob).map(|ty| ty.assembly.declare(kind(ty)));
        match element {
            Element::SzArray => wrap(TypeKind::Vector),
            Element::Ptr => wrap(TypeKind::Pointer),
            Element::ByRef => wrap(TypeKind::ByRef),
            Element::Class | Element::ValueType => match blob.type_token()? {
                // Specifications that each named the last one twice would take for ever to read.
                token if token.table() == Some(Table::TypeSpec) => Err(self.malformed("names another signature")),
                token => self.check_kind(inner.token(token)?, element),
            },
            Element::Var => self.parameter(self.scope.type_arguments, false, blob.compressed()?),
            Element::MVar => self.parameter(self.scope.method_arguments, true, blob.compressed()?),
            Element::Array => inner.ty(blob)?.declare_array(blob.array_shape()?),
            Element::GenericInst => {
                let definition = inner.ty(blob)?;
                let count = blob.compressed()?;
                definition.declare_instance(inner.list(blob, count)?)
            }
            Element::FnPtr => {
                let header = blob.method_header()?;
                let types = inner.list(blob, header.param_count + 1)?;
                let unmanaged = !matches!(header.convention, 0 | 5);
                Ok(core.corelib.declare(TypeKind::FunctionPointer(FunctionPointer { unmanaged, types })))
            }
            Element::Internal if self.handles => {
                // SAFETY: whoever made this reader has promised that the signature's handles are types.
                unsafe { Ty::from_handle(blob.u64()? as usize) }.ok_or_else(|| self.malformed("has a null type"))
            }
            Element::Sentinel => inner.ty(blob),
            _ => Err(self.malformed("has an unknown element type")),
        }
    }

    /// A type that has become a struct since this was compiled, or has ceased to be one, would be misread.
    fn check_kind(self, ty: Ty, stated: Element) -> Result<Ty> {
        let assembly = self.scope.assembly;
        if !assembly.needs_validation || ty.declares_value_type()? == (stated == Element::ValueType) {
            return Ok(ty);
        }
        let name = ty.short_name();
        let message = format!("Could not load type '{name}' from assembly '{assembly}' due to value type mismatch.");
        Err(Error::type_load(message).with_field("_className", name))
    }

    fn list(self, blob: &mut Blob, count: u32) -> Result<Box<[Ty]>> {
        let mut types = Vec::with_capacity((count as usize).min(blob.rest().len()));
        for _ in 0..count {
            types.push(self.ty(blob)?);
        }
        Ok(types.into())
    }

    fn loaded_list(self, blob: &mut Blob, count: u32) -> Result<Box<[Ty]>> {
        let types = self.list(blob, count)?;
        types.iter().try_for_each(|ty| ty.load().map(drop))?;
        Ok(types)
    }

    fn method(self, signature: &[u8], this: Scalar) -> Result<Signature> {
        let mut blob = Blob::new(signature);
        let header = blob.method_header()?;
        if header.param_count as usize >= Abi::MAX_ARGUMENTS {
            return Err(self.malformed("has too many parameters"));
        }
        let returns = self.ty(&mut blob)?.load()?;
        let parameters = self.loaded_list(&mut blob, header.param_count)?;
        let mut signature =
            Signature::new((header.has_this && !header.explicit_this).then_some(this), parameters, returns);
        signature.convention = header.convention;
        Ok(signature)
    }

    fn locals(self, signature: &[u8]) -> Result<Vec<Local>> {
        let mut blob = Blob::new(signature);
        blob.byte()?;
        let read = |blob: &mut Blob| {
            let pinned = blob.peek_element()? == Element::Pinned;
            if pinned {
                blob.element()?;
            }
            Ok(Local { ty: self.ty(blob)?.load()?, pinned })
        };
        (0..blob.compressed()?).map(|_| read(&mut blob)).collect()
    }

    fn parameter(self, arguments: &[Ty], of_method: bool, index: u32) -> Result<Ty> {
        match arguments.get(index as usize) {
            Some(&argument) => Ok(argument),
            None if self.placeholders => {
                Ok(self.scope.assembly.runtime().core().corelib.declare(TypeKind::Placeholder { of_method, index }))
            }
            None => Err(self.malformed("uses a generic parameter that is not in scope")),
        }
    }
}

impl<'a> Scope<'a> {
    fn reader(self) -> Reader<'a> {
        Reader { scope: self, placeholders: false, handles: false, depth: 0 }
    }

    pub(crate) fn declare_token(self, token: Token) -> Result<Ty> {
        self.reader().token(token)
    }

    /// As [`Scope::declare_token`], and a parameter that the scope has no argument for stands for itself.
    pub(crate) fn declare_open_token(self, token: Token) -> Result<Ty> {
        Reader { placeholders: true, ..self.reader() }.token(token)
    }

    /// As [`Scope::declare_open_token`], for the next type of a signature.
    pub(crate) fn declare_open_type(self, blob: &mut Blob) -> Result<Ty> {
        Reader { placeholders: true, ..self.reader() }.ty(blob)
    }

    pub(crate) fn declare_field_type(self, signature: &[u8]) -> Result<Ty> {
        let mut blob = Blob::new(signature);
        blob.byte()?;
        self.reader().ty(&mut blob)
    }

    /// Reads and loads the next type of a signature.
    pub fn read_type(self, blob: &mut Blob) -> Result<Ty> {
        self.reader().ty(blob)?.load()
    }

    pub(crate) fn read_types(self, blob: &mut Blob, count: u32) -> Result<Box<[Ty]>> {
        self.reader().loaded_list(blob, count)
    }

    /// Reads a method's signature. `this` is what its receiver is, if it has one.
    pub fn method_signature(self, signature: &[u8], this: Scalar) -> Result<Signature> {
        self.reader().method(signature, this)
    }

    pub fn locals(self, signature: &[u8]) -> Result<Vec<Local>> {
        self.reader().locals(signature)
    }

    /// Reads the signature of a dynamic method, or of a call in one.
    ///
    /// # Safety
    /// The type handles in it are of this runtime.
    pub unsafe fn dynamic_signature(self, signature: &[u8]) -> Result<Signature> {
        Reader { handles: true, ..self.reader() }.method(signature, Scalar::ByRef)
    }

    /// # Safety
    /// As for [`Scope::dynamic_signature`].
    pub unsafe fn dynamic_locals(self, signature: &[u8]) -> Result<Vec<Local>> {
        Reader { handles: true, ..self.reader() }.locals(signature)
    }
}
