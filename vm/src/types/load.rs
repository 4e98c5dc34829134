//! Loads a declared type, along with all that must be sound before it can be used.
//!
//! That is what CoreLib reaches from it without asking: its parent, arguments and element. A type that is to be validated
//! also brings in its definition, and that its interfaces and the structs that it holds, as on dotnet. All are laid out,
//! then the definitions among them are validated, and only then is any marked as loaded. Neither step loads a type, so
//! cycles among them need no care, and no thread ever sees a loaded type that leads to one which will fail.
//!
//! The set may have no end: `class A<T> : I<A<A<T>>>` needs ever deeper instantiations of itself, which ECMA-335 II.9.2
//! forbids. Such a type is refused when the search has gone too deep or too wide.

use super::interfaces::TypeSet;
use super::{Ty, TypeKind};
use crate::{Repr, Result};
use std::sync::atomic::Ordering::{Acquire, Release};

const MAX_GENERIC_DEPTH: u32 = 1024;
/// How many types one load may bring in whose arguments nest deeper than any that it could have named.
const MAX_EXPANSIONS: usize = 20_000;
const USUAL_DEPTH: u32 = 4;

impl Ty {
    #[inline]
    pub(crate) fn load(self) -> Result<Ty> {
        if !self.loaded.load(Acquire) {
            self.load_closure()?;
        }
        Ok(self)
    }

    fn load_closure(self) -> Result<()> {
        let mut validated = smallvec::SmallVec::<[Ty; 4]>::new();
        let (outcome, has_loaded) = self.runtime().watching_loads(|| self.load_all(|valid| validated.push(valid)));
        validated.into_iter().filter(|_| outcome.is_ok() && !has_loaded).for_each(Ty::note_valid);
        outcome
    }

    fn load_all(self, mut on_valid: impl FnMut(Ty)) -> Result<()> {
        self.check_generic_depth()?;
        let (mut closure, mut next, mut expansions) = (TypeSet::default(), 0, 0);
        closure.insert(self);
        while let Some(&ty) = closure.as_slice().get(next) {
            next += 1;
            expansions += usize::from(ty.generic_depth > self.generic_depth + USUAL_DEPTH);
            if expansions > MAX_EXPANSIONS || ty.generic_depth > MAX_GENERIC_DEPTH {
                return Err(self.load_error("it has recursive generic definition"));
            }
            ty.laid_out()?.for_each_need(|need| _ = !need.loaded.load(Acquire) && closure.insert(need))?;
        }
        // A base class's fault explains those of its subclasses.
        for ty in closure.as_slice().iter().rev() {
            match ty.kind {
                _ if !ty.assembly.needs_validation => {}
                TypeKind::Definition { .. } if ty.is_trusted() => {}
                TypeKind::Definition { .. } => match ty.validate() {
                    // Only members that are never used mention an assembly that a bundle has left out.
                    Err(error) if error.is("System.IO.FileNotFoundException") && ty.runtime().is_bundled() => {}
                    outcome => outcome.map(|()| on_valid(*ty))?,
                },
                TypeKind::Instance { .. } => ty.validate_instance()?,
                _ => {}
            }
        }
        closure.as_slice().iter().for_each(|ty| ty.loaded.store(true, Release));
        Ok(())
    }

    pub(super) fn check_generic_depth(self) -> Result<()> {
        if self.generic_depth > MAX_GENERIC_DEPTH {
            return Err(self.load_error(&format!("its arguments nest more than {MAX_GENERIC_DEPTH} deep")));
        }
        Ok(())
    }

    fn for_each_need(self, mut visit: impl FnMut(Ty)) -> Result<()> {
        self.kind.parts().iter().copied().chain(self.parent()).for_each(&mut visit);
        if !self.is_named() || !self.assembly.needs_validation {
            return Ok(());
        }
        visit(self.definition());
        // What holds for a definition holds for all arguments, unless it expands for ever.
        if (self.definition() == self || self.is_open()) && !self.is_trusted() {
            self.declared_interfaces()?.added().iter().copied().chain(self.held_structs()).for_each(visit);
        }
        Ok(())
    }

    /// The types of its instance fields that are structs.
    pub(super) fn held_structs(self) -> impl Iterator<Item = Ty> {
        self.fields().filter_map(|field| if let Repr::Struct(ty) = field.held_as() { Some(ty) } else { None })
    }
}
