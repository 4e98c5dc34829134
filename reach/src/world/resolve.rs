//! Finds the definition that a reference stands for (ECMA-335 II.22.25, II.22.38).
//!
//! The way to a type may lead through assemblies that only forward it (II.6.8). The runtime will take the same way, so
//! those are part of the answer. What is missing is an answer too and no error, since the code that names it may never
//! run.

use ilrun_metadata::flags::signatures;
use ilrun_metadata::{Table, Token};

use super::{AssemblyId, FieldId, MAX_CHAIN, MethodId, TypeId, World};
use crate::{Error, Result};

/// What a reference names but no file has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Missing<'a> {
    Assembly(&'a str),
    Type { assembly: AssemblyId, namespace: &'a str, name: &'a str },
    Member(TypeId, &'a str),
}

/// Where the name of a type leads.
#[derive(Clone, Debug)]
pub(crate) struct Found<'a> {
    pub ty: std::result::Result<TypeId, Missing<'a>>,
    /// The assemblies that forward it on the way there.
    pub forwarders: Vec<AssemblyId>,
}

impl From<TypeId> for Found<'_> {
    fn from(ty: TypeId) -> Self {
        Self { ty: Ok(ty), forwarders: Vec::new() }
    }
}

/// What the token of a member stands for.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Target<'a> {
    Method(MethodId),
    Field(FieldId),
    Missing(Missing<'a>),
    /// A member of an array, or of a type that is missing.
    Undefined,
}

impl<'a> World<'a> {
    /// A top-level type that an assembly defines or forwards, or `None` if it does neither.
    pub fn exported(&mut self, mut assembly: AssemblyId, namespace: &str, name: &str) -> Result<Option<Found<'a>>> {
        let mut forwarders = Vec::new();
        while forwarders.len() < MAX_CHAIN {
            let Some(&token) = self.assembly(assembly).top_level.get(&(namespace, name)) else { break };
            if token.table() == Some(Table::TypeDef) {
                return Ok(Some(Found { ty: Ok(TypeId { assembly, row: token.row() }), forwarders }));
            }
            forwarders.push(assembly);
            match self.reference(assembly, self.image(assembly).exported_type(token.row())?.implementation)? {
                Ok(next) => assembly = next,
                Err(missing) => return Ok(Some(Found { ty: Err(missing), forwarders })),
            }
        }
        Ok(None)
    }

    pub fn nested_named(&self, outer: TypeId, name: &str) -> Option<TypeId> {
        let image = self.image(outer.assembly);
        self.nested_in(outer).into_iter().find(|inner| image.type_def_name(inner.row).1 == name.as_bytes())
    }

    fn reference(&mut self, from: AssemblyId, token: Token) -> Result<std::result::Result<AssemblyId, Missing<'a>>> {
        let name = self.image(from).assembly_ref(token.row())?.name;
        Ok(self.find(name)?.ok_or(Missing::Assembly(name)))
    }

    /// Resolves a TypeDef or a TypeRef.
    pub(super) fn named_type(&mut self, assembly: AssemblyId, token: Token, depth: usize) -> Result<Found<'a>> {
        let (image, row) = (self.image(assembly), token.row());
        match token.table() {
            Some(Table::TypeDef) if image.contains(token) => return Ok(TypeId { assembly, row }.into()),
            Some(Table::TypeRef) if depth < MAX_CHAIN => {}
            _ => return Err(Error::new(format_args!("{token:?} does not name a type"))),
        }
        if let Some(known) = self.assembly(assembly).type_refs.get(&row) {
            return Ok(known.clone());
        }
        let reference = image.type_ref(row)?;
        let (namespace, name, scope) = (reference.namespace, reference.name, reference.scope);
        let lacking = |assembly| Missing::Type { assembly, namespace, name };
        let failure = |missing| Found { ty: Err(missing), forwarders: Vec::new() };
        let found = if scope.table() == Some(Table::TypeRef) && !scope.is_nil() {
            let Found { ty: outer, forwarders } = self.named_type(assembly, scope, depth + 1)?;
            Found {
                ty: outer.and_then(|outer| self.nested_named(outer, name).ok_or(lacking(outer.assembly))),
                forwarders,
            }
        } else {
            let is_foreign = scope.table() == Some(Table::AssemblyRef);
            match if is_foreign { self.reference(assembly, scope)? } else { Ok(assembly) } {
                Ok(home) => self.exported(home, namespace, name)?.unwrap_or(failure(lacking(home))),
                Err(missing) => failure(missing),
            }
        };
        self.assemblies[assembly].type_refs.insert(row, found.clone());
        Ok(found)
    }

    /// Resolves the token of a method or a field.
    pub fn member(&mut self, assembly: AssemblyId, token: Token) -> Result<Target<'a>> {
        let (image, row) = (self.image(assembly), token.row());
        match token.table().filter(|_| image.contains(token)) {
            Some(Table::MethodDef) => Ok(Target::Method(MethodId { assembly, row })),
            Some(Table::Field) => Ok(Target::Field(FieldId { assembly, row })),
            Some(Table::MethodSpec) => self.member(assembly, image.method_spec(row)?.method),
            Some(Table::MemberRef) => {
                if let Some(&known) = self.assembly(assembly).member_refs.get(&row) {
                    return Ok(known);
                }
                let target = self.member_ref(assembly, row)?;
                self.assemblies[assembly].member_refs.insert(row, target);
                Ok(target)
            }
            _ => Err(Error::new(format_args!("{token:?} does not name a member"))),
        }
    }

    fn member_ref(&mut self, assembly: AssemblyId, row: u32) -> Result<Target<'a>> {
        let member = self.image(assembly).member_ref(row)?;
        let parent = match member.parent.table() {
            Some(Table::MethodDef) => return self.member(assembly, member.parent),
            Some(Table::ModuleRef) => None,
            _ => self.shape(assembly, member.parent)?.definition(),
        };
        let Some(parent) = parent else { return Ok(Target::Undefined) };
        let missing = Target::Missing(Missing::Member(parent, member.name));
        let ancestry = self.ancestry(parent)?;
        if member.signature.first() == Some(&signatures::FIELD) {
            return Ok(ancestry
                .iter()
                .find_map(|&ty| self.field_named(ty, member.name))
                .map_or(missing, Target::Field));
        }
        let wanted = self.signature(assembly, member.signature)?;
        for class in ancestry {
            for method in self.methods_named(class, member.name) {
                let candidate = self.signature_of(method)?;
                if if class == parent { candidate.is(&wanted) } else { candidate.may_be(&wanted) } {
                    return Ok(Target::Method(method));
                }
            }
        }
        Ok(missing)
    }
}
