//! Whether an object of one type may stand where another is expected (ECMA-335 I.8.7).
//!
//! It may if the target is its class, a base class or one of its interfaces. Three rules go further:
//!
//! - *Variance* (II.9.5): `IEnumerable<string>` is an `IEnumerable<object>`, and `Action<object>` an `Action<string>`.
//!   It holds only between references, which need no conversion: an `IEnumerable<int>` is no `IEnumerable<object>`.
//! - Arrays are covariant in the same way, and `int[]`, `uint[]` and an array of an enum over `int` stand for each other.
//! - `T[]` has `IList<T>` and its relatives, though no metadata says so.
//!
//! Most casts never come here. Each type lists its first few ancestors by depth, so the test for a class is one load and
//! one comparison. Other answers go into a small cache in the object's type, one word each, which threads may overwrite
//! freely since an answer never changes. The answer that a newer one displaces moves to the type's `cast_table`.
//! [`QuickCast`] tells compiled code which test to make.

use super::method_table::{ANCESTORS, CAST_CACHE_SIZE};
use super::{Ty, TypeData, TypeKind};
use crate::Result;
use ilrun_metadata::Element;
use ilrun_metadata::flags::generic_params::{CONTRAVARIANT, COVARIANT};
use std::sync::atomic::Ordering::Relaxed;

/// Variance can make a cast depend on itself. One that nests deeper than this fails.
const MAX_DEPTH: u32 = ilrun_metadata::MAX_SIGNATURE_DEPTH;

/// How compiled code can test for a type without a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QuickCast {
    /// Every object passes.
    Always,
    /// An object passes if it has exactly this type.
    Exact,
    /// An object passes if its type holds the target at this offset.
    Ancestor(u32),
    /// An object passes if its type holds the target at this offset, and fails if it holds the target
    /// plus one. Otherwise the answer may be in its [`CastTable`](crate::CastTable).
    Cached(u32),
}

impl Ty {
    fn cast_cache_index(self) -> usize {
        self.key() as usize % CAST_CACHE_SIZE
    }

    pub(super) fn cast_cache_offset(self) -> u32 {
        TypeData::CAST_CACHE_OFFSET + 8 * self.cast_cache_index() as u32
    }

    /// Where the types derived from a class at this depth hold it, if they do.
    pub(super) fn ancestor_offset(self, depth: u32) -> Option<u32> {
        let is_listed = self.is_named() && !self.is_interface() && (1..=ANCESTORS as u32).contains(&depth);
        is_listed.then(|| TypeData::ANCESTORS_OFFSET + 8 * (depth - 1))
    }

    /// How to test objects against this type, which is not a `Nullable<T>`.
    pub fn quick_cast(self) -> QuickCast {
        let may_vary = self.is_array() || (self.is_delegate() && !self.arguments().is_empty());
        match self.ancestor_offset(self.shape().depth) {
            _ if self.element == Some(Element::Object) => QuickCast::Always,
            _ if self.is_sealed() && !may_vary => QuickCast::Exact,
            Some(offset) if !may_vary => QuickCast::Ancestor(offset),
            _ => QuickCast::Cached(self.cast_cache_offset()),
        }
    }

    /// Whether an object of this type is an instance of `target`. A boxed `T` is no `Nullable<T>` here.
    #[inline]
    pub fn casts_to(self, target: Ty) -> Result<bool> {
        if self == target {
            return Ok(true);
        }
        let cached = self.header.cast_cache[target.cast_cache_index()].load(Relaxed);
        if cached & !1 == target.address() {
            return Ok(cached & 1 == 0);
        }
        self.header.cast_table.answer(target).map_or_else(|| self.decide_and_cache(target), Ok)
    }

    fn decide_and_cache(self, target: Ty) -> Result<bool> {
        let passes = self.decide(target, 0)?;
        let is_settled = passes || !target.is_interface() || !self.learn_whether_objects_decide()?;
        if is_settled && target.lifetime.outlives(self.lifetime) {
            let place = &self.header.cast_cache[target.cast_cache_index()];
            let displaced = place.swap(target.address() + usize::from(!passes), Relaxed);
            // SAFETY: it outlives this type.
            if let Some(other) = unsafe { super::cast_table::target_of(displaced) } {
                self.header.cast_table.add(other, displaced);
            }
        }
        Ok(passes)
    }

    fn decide(self, target: Ty, depth: u32) -> Result<bool> {
        if self == target {
            return Ok(true);
        }
        if depth > MAX_DEPTH {
            return Ok(false);
        }
        match (&self.kind, &target.kind) {
            (TypeKind::Parameter { .. }, _) => self.parameter_casts_to(target, depth + 1),
            (TypeKind::Pointer(from), TypeKind::Pointer(to))
            | (TypeKind::ByRef(from), TypeKind::ByRef(to))
            | (TypeKind::Vector(from), TypeKind::Vector(to) | TypeKind::Array(to, 1)) => {
                from.element_casts_to(*to, depth)
            }
            (TypeKind::Array(from, rank), TypeKind::Array(to, same)) if rank == same => {
                from.element_casts_to(*to, depth)
            }
            _ if self.is_type_desc() || !target.is_named() => Ok(false),
            (TypeKind::Vector(element), _) if target.is_vector_interface() => {
                element.element_casts_to(target.arguments()[0], depth)
            }
            _ if target.is_interface() => {
                let interfaces = &self.declared_interfaces()?.all;
                if interfaces.contains(target) {
                    return Ok(true);
                }
                for interface in interfaces.like(target).chain([self]) {
                    if interface.varies_to(target, depth)? {
                        return Ok(true);
                    }
                }
                Ok(false)
            }
            _ => Ok(self.ancestry().any(|ancestor| ancestor == target) || self.varies_to(target, depth)?),
        }
    }

    /// The generic interfaces that `T[]` implements with no metadata to say so.
    pub(super) fn is_vector_interface(self) -> bool {
        matches!(self.name, "IList`1" | "ICollection`1" | "IEnumerable`1" | "IReadOnlyList`1" | "IReadOnlyCollection`1")
            && self.is_core("System.Collections.Generic", self.name)
    }

    /// Whether both are the same interface or delegate, with arguments that differ only as variance allows.
    pub(super) fn varies_to(self, target: Ty, depth: u32) -> Result<bool> {
        let definition = self.definition();
        if definition != target.definition() {
            return Ok(false);
        }
        for ((parameter, &from), &to) in definition.arguments().iter().zip(self.arguments()).zip(target.arguments()) {
            let flags = parameter.parameter_flags()?;
            let fits = match () {
                () if from == to => true,
                () if flags & COVARIANT != 0 => from.laid_out()?.reference_casts_to(to.laid_out()?, depth)?,
                () if flags & CONTRAVARIANT != 0 => to.laid_out()?.reference_casts_to(from.laid_out()?, depth)?,
                () => false,
            };
            if !fits {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn reference_casts_to(self, target: Ty, depth: u32) -> Result<bool> {
        Ok(self.is_known_reference()? && self.decide(target, depth + 1)?)
    }

    /// Arrays are covariant, and those of integers and enums of one size stand in for each other.
    pub(super) fn element_casts_to(self, target: Ty, depth: u32) -> Result<bool> {
        let signless = |ty: Ty| match ty.underlying().element {
            Some(Element::I1 | Element::U1) => Some(Element::I1),
            Some(Element::I2 | Element::U2) => Some(Element::I2),
            Some(Element::I4 | Element::U4) => Some(Element::I4),
            Some(Element::I8 | Element::U8) => Some(Element::I8),
            Some(Element::I | Element::U) => Some(Element::I),
            other => other.filter(|_| ty.is_value_type()),
        };
        let same_integer = signless(self).is_some_and(|element| signless(target) == Some(element));
        Ok(self == target || same_integer || self.reference_casts_to(target, depth)?)
    }

    fn parameter_casts_to(self, target: Ty, depth: u32) -> Result<bool> {
        for bound in self.bounds()? {
            if bound == target || (!bound.is_parameter() && bound.decide(target, depth)?) {
                return Ok(true);
            }
        }
        Ok(target.element == Some(Element::Object))
    }

    /// Whether a box of this type may be unboxed as `target`: an enum and its integer type are as one.
    #[inline]
    pub fn unboxes_to(self, target: Ty) -> bool {
        self == target || (self.is_value_type() && self.underlying() == target.underlying())
    }
}
