//! The marker. Each visit of an [`Item`] marks the items that it needs.
//!
//! Trimming keeps all metadata, so marking a type or a field only promises that the runtime can load it: the assemblies
//! that define its parts are kept. Marking a method also keeps its body.

mod blind_spots;
mod descriptors;
mod marshalling;
mod methods;
mod overrides;
mod reflection;
mod roots;
mod types;
mod values;

use std::collections::BTreeSet;
use std::fmt;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::Result;
use crate::annotations::{Annotations, Kinds};
use crate::linker_xml::Features;
use crate::marks::Marks;
use crate::substitutions::Substitutions;
use crate::world::{AssemblyId, FieldId, Files, MethodId, Missing, Search, TypeId, World};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Item<'a> {
    Assembly(AssemblyId),
    Type(TypeId),
    Method(MethodId),
    Field(FieldId),
    /// There can be objects of this type, or of one that derives from it.
    Instances(TypeId),
    /// The method is called virtually.
    Slot(MethodId),
    /// Reflection can reach these members.
    Members(TypeId, Kinds),
    /// Those members, in the hands of code that may call any of them with anything.
    Exposed(TypeId, Kinds),
    /// The method relies on annotations that some caller does not see.
    Unchecked(MethodId),
    /// All that a type declares.
    WholeType(TypeId),
    /// Expression trees are in use, and they find operators by name.
    Operators,
    /// A native library, as an assembly's imports name it.
    Library(AssemblyId, &'a str),
    Missing(Missing<'a>),
}

/// How an item's cause leads to it, worded to stand before the item's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Edge(pub &'static str);

impl Edge {
    const ENTRY_POINT: Self = Self("entry point");
    const RUNTIME: Self = Self("the runtime uses");
    const PRESERVED: Self = Self("a descriptor preserves");
    const KEPT: Self = Self("kept whole");
    const CALLS: Self = Self("calls");
    const POINTS_TO: Self = Self("points to");
    const USES: Self = Self("uses");
    const MEMBER_OF: Self = Self("belongs to");
    const FORWARDED: Self = Self("is forwarded by");
    const INHERITS: Self = Self("inherits");
    const CREATES: Self = Self("creates");
    const DISPATCHES: Self = Self("dispatches to");
    const INITIALISER: Self = Self("is initialised by");
    const ATTRIBUTE: Self = Self("has an attribute that uses");
    const LAYOUT: Self = Self("lays out");
    const SERIALIZATION: Self = Self("is serialized by");
    const REFLECTION: Self = Self("reflects on");
    const IMPORTS: Self = Self("imports");
}

/// A place where the marker cannot tell what the program will need.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Warning {
    /// A method of the program, or a file.
    pub place: String,
    pub message: String,
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.place, self.message)
    }
}

/// What a marker accepts as a reason to leave something unmarked.
#[derive(Clone, Debug)]
pub enum Trust {
    /// Only that it cannot run, whatever the program's settings are by then.
    Proof,
    /// Also the word of each assembly's author, as the .NET linker does: suppressed warnings, substitutions, and the
    /// feature switches among these `configProperties`.
    Authors(Vec<(String, String)>),
}

/// What an assembly says about how to mark it.
pub(crate) struct Hints {
    pub annotations: Annotations,
    pub substitutions: Substitutions,
}

pub struct Marker<'a> {
    pub(crate) world: World<'a>,
    pub(crate) marks: Marks<Item<'a>, Edge>,
    pub(crate) warnings: BTreeSet<Warning>,
    /// With whether it is in the program's own code. One in a framework gets no warning.
    blind_spot: Option<(Warning, bool)>,
    trust: Trust,
    features: Features,
    hints: FxHashMap<AssemblyId, Rc<Hints>>,
    /// Those whose embedded descriptors are still to be read. That waits, so that chains prefer real calls.
    undescribed: Vec<AssemblyId>,
}

impl<'a> Marker<'a> {
    pub fn new(files: &'a Files, search: Search, trust: Trust) -> Result<Self> {
        let (marks, warnings, blind_spot, hints, undescribed) = Default::default();
        let features = Features(if let Trust::Authors(properties) = &trust { properties.clone() } else { Vec::new() });
        Ok(Self { world: World::new(files, search)?, marks, warnings, blind_spot, trust, features, hints, undescribed })
    }

    /// Visits at most `budget` items, and tells whether all that the roots reach is marked.
    pub fn advance(&mut self, budget: usize) -> Result<bool> {
        for _ in 0..budget {
            let item = match (self.marks.visit_next(), self.undescribed.last()) {
                (Some(item), _) => item,
                (None, Some(&assembly)) => {
                    self.undescribed.pop();
                    self.reading(assembly, |marker| marker.apply_embedded_descriptors(assembly))?;
                    continue;
                }
                (None, None) => return Ok(true),
            };
            self.reading(item.assembly(), |marker| marker.visit(item))?;
        }
        Ok(false)
    }

    /// Marks all that the roots reach. More roots may follow: a chain then starts at the earliest root that it can.
    pub fn finish(&mut self) -> Result<()> {
        self.advance(usize::MAX).map(drop)
    }

    fn visit(&mut self, item: Item<'a>) -> Result<()> {
        match item {
            Item::Assembly(assembly) => self.visit_assembly(assembly),
            Item::Type(ty) => self.visit_type(ty),
            Item::Method(method) => self.visit_method(method),
            Item::Field(field) => self.visit_field(field),
            Item::Instances(ty) => self.visit_instances(ty),
            Item::Members(ty, kinds) => self.visit_members(ty, kinds, Item::Members),
            Item::Exposed(ty, kinds) => self.visit_members(ty, kinds, Item::Exposed),
            Item::Unchecked(method) => {
                self.visit_unchecked(method);
                Ok(())
            }
            Item::WholeType(ty) => self.visit_whole_type(ty),
            Item::Slot(_) | Item::Operators | Item::Library(..) | Item::Missing(_) => Ok(()),
        }
    }

    /// Names the assembly's file in any error.
    pub(crate) fn blaming<T>(&mut self, assembly: AssemblyId, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        work(self).map_err(|error| error.in_file(&self.world.assembly(assembly).path))
    }

    pub(crate) fn hints(&mut self, assembly: AssemblyId) -> Result<Rc<Hints>> {
        if let Some(known) = self.hints.get(&assembly) {
            return Ok(known.clone());
        }
        let hints = self.blaming(assembly, |Self { world, features, trust, .. }| {
            let annotations = Annotations::of(&world.image(assembly))?;
            let substitutions = match trust {
                Trust::Proof => Substitutions::default(),
                Trust::Authors(_) => Substitutions::of(world, assembly, features)?,
            };
            Ok(Rc::new(Hints { annotations, substitutions }))
        })?;
        self.hints.insert(assembly, hints.clone());
        Ok(hints)
    }
}

impl Item<'_> {
    fn assembly(self) -> AssemblyId {
        match self {
            Item::Assembly(assembly) | Item::Library(assembly, _) => assembly,
            Item::Type(ty)
            | Item::Instances(ty)
            | Item::Members(ty, _)
            | Item::Exposed(ty, _)
            | Item::WholeType(ty) => ty.assembly,
            Item::Method(method) | Item::Slot(method) | Item::Unchecked(method) => method.assembly,
            Item::Field(field) => field.assembly,
            Item::Operators | Item::Missing(_) => World::CORELIB,
        }
    }
}
