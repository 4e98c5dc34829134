//! Resolves the tokens in IL.

use crate::arena::Ptr;
use crate::{Assembly, Error, Field, Method, Object, Result, Scalar, Signature, Ty, stubs};
use ilrun_metadata::{Blob, Table, Token};

const FIELD_SIGNATURE: u8 = 6;
const USER_STRING: u32 = 0x70;

/// What a token stands for.
#[derive(Clone, Copy)]
pub enum Member {
    Type(Ty),
    Method(Method),
    Field(Field),
    /// An object that lives as long as the method, as a rule a string.
    Object(Object),
    Signature(Ptr<Signature>),
}

/// The source of meaning for a body's tokens: metadata, or a table for IL that was made at run time.
pub trait Tokens {
    fn resolve(&self, token: Token) -> Result<Member>;
}

impl Tokens for Vec<Member> {
    fn resolve(&self, token: Token) -> Result<Member> {
        self.get(token.0 as usize).copied().ok_or_else(|| Error::invalid_program("Generated IL has a bad token."))
    }
}

/// An assembly's metadata, with arguments for the generic parameters that it may mention.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub assembly: Assembly,
    pub type_arguments: &'a [Ty],
    pub method_arguments: &'a [Ty],
}

impl Tokens for Scope<'_> {
    fn resolve(&self, token: Token) -> Result<Member> {
        let (assembly, image) = (self.assembly, self.assembly.image());
        let row = image.draft().map_or(token, |draft| draft.latest(token)).row();
        let owner = |row: Option<u32>| assembly.type_def(row.ok_or_else(|| self.bad_token(token))?);
        Ok(match token.table() {
            Some(Table::TypeDef | Table::TypeRef | Table::TypeSpec) => Member::Type(self.ty(token)?),
            Some(Table::MethodDef) => Member::Method(owner(image.method_owner(row))?.method(row)?),
            Some(Table::Field) => Member::Field(owner(image.field_owner(row))?.field(row)?),
            Some(Table::MemberRef) => self.member_ref(row)?,
            Some(Table::MethodSpec) => {
                let spec = image.method_spec(row)?;
                let mut blob = Blob::new(spec.instantiation);
                blob.byte()?;
                let count = blob.compressed()?;
                Member::Method(self.method(spec.method)?.instantiate(&self.read_types(&mut blob, count)?)?)
            }
            Some(Table::StandAloneSig) => {
                let signature = self.method_signature(image.stand_alone_sig(row)?.signature, Scalar::ByRef)?;
                Member::Signature(assembly.runtime().keep(signature))
            }
            _ if token.0 >> 24 == USER_STRING => {
                let (pairs, _) = image.user_string(row)?.as_chunks();
                let text: Vec<u16> = pairs.iter().copied().map(u16::from_le_bytes).collect();
                Member::Object(assembly.runtime().intern(&text)?)
            }
            _ => return Err(self.bad_token(token)),
        })
    }
}

impl Scope<'_> {
    fn bad_token(self, token: Token) -> Error {
        Error::bad_image(format!("'{}' has a bad token, {:#010x}.", self.assembly.name(), token.0))
    }

    pub fn ty(self, token: Token) -> Result<Ty> {
        self.declare_token(token)?.load()
    }

    pub fn method(self, token: Token) -> Result<Method> {
        if let Member::Method(method) = self.resolve(token)? { Ok(method) } else { Err(self.bad_token(token)) }
    }

    pub fn field(self, token: Token) -> Result<Field> {
        if let Member::Field(field) = self.resolve(token)? { Ok(field) } else { Err(self.bad_token(token)) }
    }

    fn member_ref(self, row: u32) -> Result<Member> {
        let member = self.assembly.image().member_ref(row)?;
        if member.parent.table() == Some(Table::MethodDef) {
            return Err(Error::invalid_program("Vararg calling convention not supported."));
        }
        let parent = self.ty(member.parent)?;
        if member.signature.first() == Some(&FIELD_SIGNATURE) {
            return parent.search_field(member.name).map(Member::Field);
        }
        if parent.is_array() {
            let count = Blob::new(member.signature).method_header()?.param_count;
            if let Some(method) = stubs::array_member(parent, member.name, count)? {
                return Ok(Member::Method(method));
            }
        }
        for class in parent.ancestry() {
            let image = class.assembly.image();
            // The owner's parameters stay open on both sides, but an inherited member must be seen from below.
            let arguments = |ty: Ty| if class == parent { &[][..] } else { ty.arguments() };
            let mine = Scope { type_arguments: arguments(parent), ..self.assembly.scope() };
            let theirs = Scope { type_arguments: arguments(class), ..class.assembly.scope() };
            for row in class.method_rows_named(member.name) {
                let candidate = image.method_def(row)?.signature;
                let is_same_blob = std::ptr::eq(candidate, member.signature) && class == parent;
                if is_same_blob || mine.same_signature(member.signature, theirs, candidate)? {
                    return class.method(row).map(Member::Method);
                }
            }
        }
        Err(Error::raise("System.MissingMethodException", format!("Method not found: '{parent}.{}'.", member.name)))
    }
}
