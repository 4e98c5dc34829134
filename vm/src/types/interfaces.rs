//! Which interfaces a type implements (ECMA-335 II.12.2.1).
//!
//! Its InterfaceImpl rows need not list them all. It also has its parent's, and those that each listed one extends. The
//! order matters, since it decides between variants that both fit a call, and reflection shows it. So does whether an
//! inherited interface is listed again, which makes the class match its methods anew.
//!
//! The interfaces are only declared here. `class A : I<A>` is common, and would otherwise need itself to be loaded first.

use super::Ty;
use super::layout::{MAX_DEPTH, TOO_DEEP};
use crate::Result;
use crate::loader::index::SHORT_RUN;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use std::sync::OnceLock;

/// More than any real type has.
const MAX_INTERFACES: usize = 4096;

pub(super) type ByDefinition = FxHashMap<Ty, SmallVec<[Ty; 1]>>;

/// Types in the order of their first mention, which are hashed once they are many.
#[derive(Clone, Default)]
pub(super) struct TypeSet {
    in_order: Vec<Ty>,
    hashed: Option<Box<(FxHashSet<Ty>, ByDefinition)>>,
}

impl TypeSet {
    pub fn as_slice(&self) -> &[Ty] {
        &self.in_order
    }

    pub fn contains(&self, ty: Ty) -> bool {
        self.hashed.as_ref().map_or_else(|| self.in_order.contains(&ty), |hashed| hashed.0.contains(&ty))
    }

    /// Those that have the same definition as `ty`.
    pub fn like(&self, ty: Ty) -> impl Iterator<Item = Ty> {
        let definition = ty.definition();
        let candidates = match &self.hashed {
            Some(hashed) => hashed.1.get(&definition).map_or(&[][..], |found| found),
            None => &self.in_order,
        };
        candidates.iter().copied().filter(move |other| other.definition() == definition)
    }

    /// Tells whether it is new.
    pub fn insert(&mut self, ty: Ty) -> bool {
        if self.contains(ty) {
            return false;
        }
        self.in_order.push(ty);
        if self.in_order.len() > SHORT_RUN {
            let (members, by_definition) = &mut **self.hashed.get_or_insert_default();
            for &ty in &self.in_order[members.len()..] {
                members.insert(ty);
                by_definition.entry(ty.definition()).or_default().push(ty);
            }
        }
        true
    }
}

/// None of them need be loaded.
#[derive(Default)]
pub(super) struct Interfaces {
    /// The parent's, then each that the type lists, followed by its own.
    pub all: TypeSet,
    /// How many are the parent's.
    inherited: usize,
    /// Those of the parent's that the type lists again.
    pub relisted: TypeSet,
    /// How long a chain of interfaces leads from the type.
    depth: u32,
    /// For each interface, those derived from it that give bodies to inherited methods.
    pub overriders: OnceLock<Box<ByDefinition>>,
}

impl Interfaces {
    /// Those that the parent lacks.
    pub fn added(&self) -> &[Ty] {
        &self.all.as_slice()[self.inherited..]
    }
}

impl Ty {
    /// Every interface that it implements, inherited ones first.
    pub fn interfaces(&self) -> Result<&[Ty]> {
        let all = self.declared_interfaces()?.all.as_slice();
        all.iter().try_for_each(|interface| interface.load().map(drop))?;
        Ok(all)
    }

    pub(super) fn declared_interfaces(&self) -> Result<&Interfaces> {
        self.interfaces_within(2 * MAX_DEPTH)
    }

    /// The allowance is for both classes and interfaces. A cycle, or an interface that expands for ever, uses it up.
    fn interfaces_within(&self, allowance: u32) -> Result<&Interfaces> {
        self.interfaces.get_or_try_init(|| {
            let allowance = allowance.checked_sub(1).ok_or_else(|| self.load_error(TOO_DEEP))?;
            let has_parent = (self.is_named() && !self.is_interface()) || self.is_array();
            let parent = if has_parent { self.declared_parent()? } else { None };
            let inherited = parent.as_ref().map(|parent| parent.interfaces_within(allowance)).transpose()?;
            let all = inherited.map(|inherited| inherited.all.clone()).unwrap_or_default();
            let mut found = Box::new(Interfaces { inherited: all.as_slice().len(), all, ..Interfaces::default() });
            for interface in self.listed_interfaces() {
                let interface = interface?;
                if found.all.insert(interface) {
                    let bases = interface.interfaces_within(allowance)?;
                    bases.all.as_slice().iter().for_each(|&base| _ = found.all.insert(base));
                    found.depth = found.depth.max(bases.depth + 1);
                } else if inherited.is_some_and(|inherited| inherited.all.contains(interface)) {
                    found.relisted.insert(interface);
                }
                if found.all.as_slice().len() > MAX_INTERFACES {
                    return Err(self.load_error(&format!("it has more than {MAX_INTERFACES} interfaces")));
                }
            }
            if found.depth > MAX_DEPTH { Err(self.load_error(TOO_DEEP)) } else { Ok(found) }
        })
    }

    /// Those that its own rows of metadata name.
    pub(super) fn listed_interfaces(&self) -> impl Iterator<Item = Result<Ty>> {
        let image = self.assembly.image();
        let rows = if self.is_named() { image.interface_impls_of(self.row) } else { 0..0 };
        rows.map(move |row| match self.declare_base(image.interface_impl(row)?.interface)? {
            interface if interface.is_interface() => Ok(interface),
            _ => Err(self.load_error("it attempts to implement a class as an interface")),
        })
    }
}
