//! Whether two signatures are the same (ECMA-335 I.8.6.1.6), each read in its own scope.
//!
//! Their bytes cannot be compared, since the same type has a different token in each assembly, and `!0` in a base class
//! is whatever the subclass gave for it. So two cursors walk the signatures in step. The calling convention, the result
//! and custom modifiers (II.7.1.1) all count, though C# cannot overload on them.
//!
//! Nothing is loaded, and a reference to a type is resolved only where both sides give the same name through different
//! tokens. So an overload or an override may mention an assembly that is missing, or a type that is yet to be created.
//!
//! A *fingerprint* is a hash of names and shapes alone. Signatures that are the same have the same one, so it can rule
//! overloads out, but never in.

use crate::loader::index::key_of;
use crate::{Assembly, Error, Result, Scope, Ty, TypeKind};
use ilrun_metadata::flags::signatures::FIELD;
use ilrun_metadata::{Blob, Element, MAX_SIGNATURE_DEPTH, MethodHeader, Table, Token};
use std::sync::atomic::Ordering::Relaxed;

/// A place in a signature.
#[derive(Clone, Copy)]
struct Cursor<'a> {
    scope: Scope<'a>,
    blob: Blob<'a>,
}

fn mix(print: u64, part: u64) -> u64 {
    key_of((print, part))
}

fn deeper(depth: u32) -> Result<u32> {
    if depth < MAX_SIGNATURE_DEPTH { Ok(depth + 1) } else { Err(Error::bad_image("A signature is nested too deeply.")) }
}

fn shape(header: &MethodHeader) -> (u8, bool, u32, u32) {
    (header.convention, header.has_this, header.generic_count, header.param_count)
}

impl Assembly {
    /// The namespace and the name that a TypeDef or a TypeRef gives. Any other token has none.
    pub(crate) fn name_in(&self, token: Token) -> Result<(&str, &str)> {
        Ok(match token.table() {
            Some(Table::TypeDef) => self.image().type_def(token.row()).map(|row| (row.namespace, row.name))?,
            Some(Table::TypeRef) => self.image().type_ref(token.row()).map(|row| (row.namespace, row.name))?,
            _ => ("", ""),
        })
    }

    /// Where a TypeRef says to look.
    fn scope_in(self, token: Token) -> Option<Token> {
        let is_reference = token.table() == Some(Table::TypeRef);
        is_reference.then(|| self.image().type_ref(token.row()).ok().map(|row| row.scope)).flatten()
    }
}

impl Ty {
    fn fingerprint(self) -> u64 {
        let known = self.fingerprint.load(Relaxed);
        if known != 0 {
            return known;
        }
        let start = match self.kind {
            TypeKind::Vector(_) => Element::SzArray as u64,
            TypeKind::Array(..) => Element::Array as u64,
            TypeKind::Pointer(_) => Element::Ptr as u64,
            TypeKind::ByRef(_) => Element::ByRef as u64,
            TypeKind::FunctionPointer(_) => Element::FnPtr as u64,
            TypeKind::Parameter { index, .. } | TypeKind::Placeholder { index, .. } => index.into(),
            _ => key_of((self.namespace(), self.name())),
        };
        let print = self.kind.parts().iter().fold(start, |print, part| mix(print, part.fingerprint()));
        self.fingerprint.store(print, Relaxed);
        print
    }
}

impl Cursor<'_> {
    /// Reads the next type. Modifiers do not count.
    fn fingerprint(&mut self, depth: u32) -> Result<u64> {
        let (element, depth) = (self.blob.element()?, deeper(depth)?);
        let (start, parts) = match element {
            Element::Class | Element::ValueType => (key_of(self.scope.assembly.name_in(self.blob.type_token()?)?), 0),
            Element::Var => {
                let index = self.blob.compressed()?;
                (self.scope.type_arguments.get(index as usize).map_or(index.into(), |ty| ty.fingerprint()), 0)
            }
            Element::MVar => (self.blob.compressed()?.into(), 0),
            Element::GenericInst => (self.fingerprint(depth)?, self.blob.compressed()?),
            Element::FnPtr => (element as u64, self.blob.method_header()?.param_count + 1),
            Element::SzArray | Element::Array | Element::Ptr | Element::ByRef => (element as u64, 1),
            _ => (self.scope.assembly.runtime().core().of_element(element).map_or(0, Ty::fingerprint), 0),
        };
        let print = self.fingerprint_all(start, parts, depth)?;
        if element == Element::Array {
            self.blob.array_shape()?;
        }
        Ok(print)
    }

    fn fingerprint_all(&mut self, start: u64, count: u32, depth: u32) -> Result<u64> {
        (0..count).try_fold(start, |print, _| Ok(mix(print, self.fingerprint(depth)?)))
    }

    /// Whether the next type is a parameter that the scope has an argument for.
    fn is_at_argument(&self) -> Result<bool> {
        Ok(!self.scope.type_arguments.is_empty() && self.blob.peek_element()? == Element::Var)
    }

    /// Modifiers go by their names, which spares loading the assemblies that define them.
    fn same_modifiers(&mut self, other: &mut Cursor) -> Result<bool> {
        loop {
            let (mine, theirs) = match (self.blob.modifier()?, other.blob.modifier()?) {
                (Some(mine), Some(theirs)) if mine.required == theirs.required => (mine.class, theirs.class),
                (mine, theirs) => return Ok(mine.is_none() && theirs.is_none()),
            };
            if self.scope.assembly.name_in(mine)? != other.scope.assembly.name_in(theirs)? {
                return Ok(false);
            }
        }
    }

    fn same_token(&mut self, other: &mut Cursor) -> Result<bool> {
        let (mine, theirs) = (self.blob.type_token()?, other.blob.type_token()?);
        let (here, there) = (self.scope.assembly, other.scope.assembly);
        if here == there && mine == theirs {
            return Ok(true);
        }
        if here.name_in(mine)? != there.name_in(theirs)? {
            return Ok(false);
        }
        let is_repeated =
            here == there && here.scope_in(mine).is_some_and(|scope| here.scope_in(theirs) == Some(scope));
        if is_repeated {
            return Ok(true);
        }
        // A type that has left its assembly is the same as no other, but one that is being built may yet be.
        let is_final = here.image().draft().is_none() && there.image().draft().is_none();
        let declare = |scope: Scope, token| match scope.declare_open_token(token) {
            Err(error) if is_final && error.is("System.TypeLoadException") => Ok(None),
            found => found.map(Some),
        };
        let ty = declare(self.scope, mine)?;
        Ok(ty.is_some() && ty == declare(other.scope, theirs)?)
    }

    /// Compares the next type of each. If they differ, both cursors are left anywhere.
    fn same_type(&mut self, other: &mut Cursor, depth: u32) -> Result<bool> {
        if !self.same_modifiers(other)? {
            return Ok(false);
        }
        if self.is_at_argument()? || other.is_at_argument()? {
            return Ok({ *self }.fingerprint(depth)? == { *other }.fingerprint(depth)?
                && self.scope.declare_open_type(&mut self.blob)? == other.scope.declare_open_type(&mut other.blob)?);
        }
        let (element, depth) = (self.blob.element()?, deeper(depth)?);
        Ok(match element {
            _ if element != other.blob.element()? => false,
            Element::Class | Element::ValueType => self.same_token(other)?,
            Element::Var | Element::MVar => self.blob.compressed()? == other.blob.compressed()?,
            Element::SzArray | Element::Ptr | Element::ByRef | Element::Sentinel => self.same_type(other, depth)?,
            Element::Array => self.same_type(other, depth)? && self.blob.array_shape()? == other.blob.array_shape()?,
            Element::GenericInst => {
                self.same_type(other, depth)? && {
                    let count = self.blob.compressed()?;
                    count == other.blob.compressed()? && self.same_types(other, count, depth)?
                }
            }
            Element::FnPtr => self.same_method(other, true, depth)?,
            _ => true,
        })
    }

    fn same_types(&mut self, other: &mut Cursor, count: u32, depth: u32) -> Result<bool> {
        for _ in 0..count {
            if !self.same_type(other, depth)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn same_method(&mut self, other: &mut Cursor, with_result: bool, depth: u32) -> Result<bool> {
        let header = self.blob.method_header()?;
        if shape(&header) != shape(&other.blob.method_header()?) {
            return Ok(false);
        }
        if !with_result {
            self.blob.skip_type()?;
            other.blob.skip_type()?;
        }
        self.same_types(other, header.param_count + u32::from(with_result), depth)
    }
}

impl<'a> Scope<'a> {
    /// A method's own parameters stand for themselves, whatever the scope has for them.
    fn cursor(self, signature: &'a [u8]) -> Cursor<'a> {
        Cursor { scope: Scope { method_arguments: &[], ..self }, blob: Blob::new(signature) }
    }

    /// Whether two methods, properties or fields have the same types and modifiers.
    pub fn same_signature(self, mine: &[u8], other: Scope, theirs: &[u8]) -> Result<bool> {
        match (mine, theirs) {
            ([FIELD, mine @ ..], [FIELD, theirs @ ..]) => self.cursor(mine).same_type(&mut other.cursor(theirs), 0),
            _ => self.cursor(mine).same_method(&mut other.cursor(theirs), true, 0),
        }
    }

    /// As [`Scope::same_signature`] for two methods, whatever they return.
    pub(crate) fn same_parameters(self, mine: &[u8], other: Scope, theirs: &[u8]) -> Result<bool> {
        self.cursor(mine).same_method(&mut other.cursor(theirs), false, 0)
    }

    /// The fingerprint of a method's signature. A damaged one, which is the same as no other, has any.
    pub(crate) fn fingerprint(self, signature: &[u8]) -> u64 {
        let mut cursor = self.cursor(signature);
        let count = cursor.blob.method_header().map_or(0, |header| header.param_count + 1);
        cursor.fingerprint_all(0, count, 0).unwrap_or(0)
    }
}
