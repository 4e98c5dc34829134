//! Resolves the tokens in IL (ECMA-335 III.1.9).
//!
//! | table | what the row gives |
//! |---|---|
//! | TypeDef, MethodDef, Field | a definition in this assembly |
//! | TypeRef, MemberRef | a name to look up, as a rule in another |
//! | TypeSpec, MethodSpec | a signature that builds an instantiation, an array or a pointer |
//! | StandAloneSig | the signature of a `calli` |
//!
//! What a token means depends on the generic arguments of the method that holds it, so it is resolved in a [`Scope`].
//! The result is loaded. Whether the method may use it is a separate question: see [`Method::denial_of`].

use crate::arena::Ptr;
use crate::{Assembly, Error, Field, Lifetime, Method, Result, Rooted, Scalar, Signature, Symbol, Ty};
use ilrun_metadata::flags::fields::LITERAL;
use ilrun_metadata::{Blob, Table, Token};

const USER_STRING: u32 = 0x70;

/// What a token stands for.
#[derive(Clone, Copy)]
pub enum Member {
    Type(Ty),
    Method(Method),
    Field(Field),
    /// An object that lives as long as the method, as a rule a string.
    Object(Rooted),
    Signature(Ptr<Signature>),
}

impl Member {
    pub(crate) fn lifetime(self) -> Lifetime {
        match self {
            Member::Type(ty) => ty.lifetime,
            Member::Method(method) => method.lifetime,
            Member::Field(field) => field.owner.lifetime,
            Member::Object(_) => Lifetime::default(),
            Member::Signature(signature) => signature.lifetime(),
        }
    }
}

impl From<Member> for Symbol {
    fn from(member: Member) -> Symbol {
        match member {
            Member::Type(ty) => Symbol::Type(ty),
            Member::Method(method) => Symbol::Method(method),
            Member::Field(field) => Symbol::Field(field),
            Member::Object(object) => Symbol::Object(object),
            Member::Signature(signature) => Symbol::Signature(signature),
        }
    }
}

/// The source of meaning for a body's tokens: metadata, or a table for IL that was made at run time.
pub trait Tokens {
    fn resolve(&self, token: Token) -> Result<Member>;

    /// All that the tokens stand for, if that is a list.
    fn members(&self) -> &[Member] {
        &[]
    }
}

impl Tokens for Vec<Member> {
    fn resolve(&self, token: Token) -> Result<Member> {
        self.get(token.0 as usize).copied().ok_or_else(|| Error::invalid_program("Generated IL has a bad token."))
    }

    fn members(&self) -> &[Member] {
        self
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
        let owner = |row: Option<u32>| assembly.declare_own_type(row.ok_or_else(|| self.bad_token(token))?)?.load();
        Ok(match token.table() {
            Some(Table::TypeDef | Table::TypeRef | Table::TypeSpec) => Member::Type(self.ty(token)?),
            Some(Table::MethodDef) => Member::Method(owner(image.method_owner(row))?.method(row)?).original()?,
            Some(Table::Field) => match owner(image.field_owner(row))?.field(row)? {
                // A constant has no storage for IL to name.
                field if field.flags & LITERAL != 0 => {
                    return Err(Error::missing_field(&field.owner.short_name(), field.name()));
                }
                field => Member::Field(field).original()?,
            },
            Some(Table::MemberRef) => self.member_ref(row)?.original()?,
            Some(Table::MethodSpec) => {
                let spec = image.method_spec(row)?;
                let mut blob = Blob::new(spec.instantiation);
                blob.byte()?;
                let count = blob.compressed()?;
                Member::Method(self.method(spec.method)?.instantiate(&self.read_types(&mut blob, count)?)?)
            }
            Some(Table::StandAloneSig) => {
                let signature = self.method_signature(image.stand_alone_sig(row)?.signature, Scalar::ByRef)?;
                Member::Signature(assembly.runtime().share(signature))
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
    pub(super) fn bad_token(self, token: Token) -> Error {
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
}
