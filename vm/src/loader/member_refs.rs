//! Binds a reference to the member that has its name and its whole signature (ECMA-335 II.22.25).
//!
//! Code holds no offsets or slot numbers of another assembly, only names. That lets a library add and reorder members
//! without its users being compiled again. A method may even have moved to a base class since. A constructor or a field
//! belongs to the very class that is named.
//!
//! A reference to a member of `List<int>` has that as its parent, but the signature as `List<T>` declares it: `Add(!0)`.
//! So signatures are compared with the parent's parameters left open, and the match is then taken from the instantiation.
//! An array's methods have no rows at all (II.14.2), and are generated.
//!
//! Which row matches therefore does not depend on the parent's arguments. So the first match is remembered, and serves
//! every instantiation.

use crate::arena::OncePtr;
use crate::{Assembly, Error, Field, FieldData, Member, Method, MethodData, Result, Scope, Ty, stubs};
use ilrun_metadata::flags::fields::LITERAL;
use ilrun_metadata::flags::signatures::FIELD;
use ilrun_metadata::{Blob, Element, Image, MemberRefRow, Table, Token};
use once_cell::race::OnceBox;

/// Most rows are never used, so room is made for this many at a time.
const ROWS_IN_PAGE: usize = 32;

/// For each MemberRef row, the first member that it was bound to, if the named class itself declares that.
pub(super) struct Bindings(Box<[OnceBox<[Binding; ROWS_IN_PAGE]>]>);

#[derive(Default)]
struct Binding {
    method: OncePtr<MethodData>,
    field: OncePtr<FieldData>,
}

impl Bindings {
    pub fn new(image: &Image) -> Bindings {
        let pages = image.row_count(Table::MemberRef) as usize / ROWS_IN_PAGE + 1;
        Bindings((0..pages).map(|_| OnceBox::new()).collect())
    }

    fn of(&self, row: u32) -> Option<&Binding> {
        let page = self.0.get(row as usize / ROWS_IN_PAGE)?;
        Some(&page.get_or_init(Box::default)[row as usize % ROWS_IN_PAGE])
    }
}

impl Binding {
    /// The parent is compared, since a reference may name a generic parameter, which stands for any class.
    fn recall(&self, parent: Ty) -> Option<Result<Member>> {
        let is_like = |owner: Ty| owner.definition() == parent.definition();
        let method = self.method.get().filter(|method| is_like(method.owner));
        let field = || self.field.get().filter(|field| is_like(field.owner));
        method
            .map(|method| parent.method(method.row).map(Member::Method))
            .or_else(|| Some(parent.field(field()?.row).map(Member::Field)))
    }

    fn remember(&self, parent: Ty, member: Member) {
        match member {
            Member::Method(method) if method.owner == parent => _ = self.method.get_or_make(|| Ok(method)),
            Member::Field(field) => _ = self.field.get_or_make(|| Ok(field)),
            _ => {}
        }
    }
}

impl Scope<'_> {
    pub(super) fn member_ref(self, row: u32) -> Result<Member> {
        let reference = self.assembly.image().member_ref(row)?;
        let parent = self.assembly.view_of_members(self.declare_token(parent_of(&reference)?)?.load()?)?;
        // The rows of a dynamic assembly may yet change.
        let is_settled =
            parent.is_named() && [self.assembly, parent.assembly].iter().all(|it| it.image().draft().is_none());
        let binding = is_settled.then(|| self.assembly.bindings.of(row)).flatten();
        if let Some(known) = binding.and_then(|binding| binding.recall(parent)) {
            return known;
        }
        let member = if reference.signature.first() == Some(&FIELD) {
            Member::Field(self.assembly.bind_field(parent, &reference)?)
        } else {
            Member::Method(self.assembly.bind_method(parent, &reference)?)
        };
        binding.filter(|_| parent.lifetime.outlives(self.assembly.lifetime)).inspect(|it| it.remember(parent, member));
        Ok(member)
    }

    /// The method of a MethodDef or a MemberRef. Its owner is laid out, and may not be loaded.
    pub(crate) fn declare_method(self, token: Token) -> Result<Method> {
        let (assembly, image) = (self.assembly, self.assembly.image());
        if token.table() == Some(Table::MemberRef) {
            let reference = image.member_ref(token.row())?;
            return assembly.bind_method(self.declare_open_token(parent_of(&reference)?)?.laid_out()?, &reference);
        }
        let owner = image.method_owner(token.row()).ok_or_else(|| self.bad_token(token))?;
        assembly.declare_own_type(owner)?.laid_out()?.method(token.row())
    }
}

fn parent_of(reference: &MemberRefRow) -> Result<Token> {
    if reference.parent.table() == Some(Table::MethodDef) {
        return Err(Error::invalid_program("Vararg calling convention not supported."));
    }
    Ok(reference.parent)
}

impl Assembly {
    fn bind_field(self, parent: Ty, reference: &MemberRefRow) -> Result<Field> {
        for field in parent.fields_named(reference.name).filter(|field| field.flags & LITERAL == 0) {
            if self.scope().same_signature(reference.signature, parent.assembly.scope(), field.signature_blob())? {
                return Ok(field);
            }
        }
        Err(Error::missing_field(&parent.short_name(), reference.name))
    }

    fn bind_method(self, parent: Ty, reference: &MemberRefRow) -> Result<Method> {
        let (name, signature) = (reference.name, reference.signature);
        if parent.is_array() {
            let count = Blob::new(signature).method_header()?.param_count;
            if let Some(method) = stubs::array_member(parent, name, count)? {
                return Ok(method);
            }
        }
        let open = parent.definition();
        for class in parent.ancestry().take(if matches!(name, ".ctor" | ".cctor") { 1 } else { usize::MAX }) {
            // The named class's parameters stay open on both sides, so an inherited method is seen from there.
            let view = open.view_of(class)?;
            let (mine, theirs) = if class == parent {
                (self.scope(), class.assembly.scope())
            } else {
                (self.scope_of(&open), view.scope())
            };
            for row in view.method_rows_like(name, || mine.fingerprint(signature)) {
                let candidate = class.assembly.image().method_def(row)?.signature;
                let is_same_blob = std::ptr::eq(candidate, signature) && class == parent;
                if is_same_blob || mine.same_signature(signature, theirs, candidate)? {
                    return class.method(row);
                }
            }
        }
        Err(Error::missing_method(&self.describe_method(parent, name, signature)?))
    }

    fn scope_of(self, owner: &Ty) -> Scope<'_> {
        Scope { assembly: self, ..owner.scope() }
    }

    /// As dotnet writes a method that it could not find: `System.String Shop.Widget.Find(Int32)`.
    fn describe_method(self, owner: Ty, name: &str, signature: &[u8]) -> Result<String> {
        let mut blob = Blob::new(signature);
        let count = blob.method_header()?.param_count;
        // This bounds how deep the description goes.
        (0..=count).try_fold(blob, |mut rest, _| rest.skip_type().map(|()| rest))?;
        let returns = self.describe_type(&mut blob)?;
        Ok(format!("{returns} {}.{name}({})", owner.short_name(), self.describe_types(&mut blob, count, ", ")?))
    }

    fn describe_types(self, blob: &mut Blob, count: u32, separator: &str) -> Result<String> {
        Ok((0..count).map(|_| self.describe_type(blob)).collect::<Result<Vec<_>>>()?.join(separator))
    }

    fn describe_type(self, blob: &mut Blob) -> Result<String> {
        let element = blob.element()?;
        Ok(match element {
            Element::Class | Element::ValueType => {
                let (namespace, name) = self.name_in(blob.type_token()?)?;
                super::name::qualified(namespace, name)
            }
            Element::Var => format!("!{}", blob.compressed()?),
            Element::MVar => format!("!!{}", blob.compressed()?),
            Element::SzArray => self.describe_type(blob)? + "[]",
            Element::Ptr => self.describe_type(blob)? + "*",
            Element::ByRef => self.describe_type(blob)? + " ByRef",
            Element::Sentinel => self.describe_type(blob)?,
            Element::Array => {
                format!("{}[{}]", self.describe_type(blob)?, ",".repeat(blob.array_shape()?.min(32) as usize - 1))
            }
            Element::GenericInst => {
                let (definition, count) = (self.describe_type(blob)?, blob.compressed()?);
                format!("{definition}<{}>", self.describe_types(blob, count, ",")?)
            }
            Element::FnPtr => {
                let (count, returns) = (blob.method_header()?.param_count, self.describe_type(blob)?);
                format!("{returns} ({})", self.describe_types(blob, count, ", ")?)
            }
            _ => match self.runtime().core().of_element(element) {
                Some(ty) if ty.is_reference() => ty.short_name(),
                known => known.as_ref().map_or("?", Ty::name).to_owned(),
            },
        })
    }
}

impl Error {
    pub(crate) fn missing_method(description: &str) -> Error {
        Error::raise("System.MissingMethodException", format!("Method not found: '{description}'."))
    }

    pub(crate) fn missing_field(owner: &str, name: &str) -> Error {
        Error::raise("System.MissingFieldException", format!("Field not found: '{owner}.{name}'."))
    }
}
