//! Default interface methods: the bodies that interfaces give to each other's methods, for a type whose classes give none.
//!
//! They are newer than ECMA-335. An interface may give a body to its own method, or with a MethodImpl row to one that it
//! inherits. Of the bodies for the exact interface, one must be *more specific* than all others: its interface derives
//! from theirs. If two unrelated interfaces each have one, that is a tie. A body may also be abstract, which takes an
//! inherited default away again. Neither stops the type from loading, but the call throws.
//!
//! If the exact interface has no body, its variants are tried. Among those there is no tie: the first that the most
//! derived class lists wins, or a more specific one.

use super::Ty;
use super::implementations::Resolution;
use super::interfaces::ByDefinition;
use crate::arena::lazily;
use crate::{Method, Result};

impl Ty {
    pub(super) fn default_implementation(self, method: Method) -> Result<Resolution> {
        let exact = most_specific(&self.bodies_for(method)?, |_, _| true)?;
        match exact[..] {
            [] if method.owner.has_variance()? => self.variant_default(method),
            [] => Ok(Resolution::Nothing),
            [only] => Ok(Resolution::Method(only)),
            _ => Ok(Resolution::Tie),
        }
    }

    fn variant_default(self, method: Method) -> Result<Resolution> {
        let mut bodies = Vec::new();
        for variant in [self].into_iter().chain(self.declared_interfaces()?.all.like(method.owner)) {
            if variant.varies_to(method.owner, 0)? {
                bodies.extend(self.bodies_for(variant.laid_out()?.method(method.row)?)?);
            }
        }
        self.sort_by_listing(&mut bodies)?;
        let are_unlike = |one: Ty, other: Ty| one.definition() != other.definition();
        for body in most_specific(&bodies, are_unlike)? {
            let first = bodies[0];
            if body == first || (are_unlike(body.owner, first.owner) && body.owner.casts_to(first.owner)?) {
                return Ok(Resolution::Method(body));
            }
        }
        Ok(Resolution::Nothing)
    }

    /// The method's own, if this type has its interface, and each that overrides it. Those may be abstract.
    fn bodies_for(self, method: Method) -> Result<Vec<Method>> {
        let is_own = self == method.owner || self.declared_interfaces()?.all.contains(method.owner);
        let mut bodies = Vec::from_iter((is_own && !method.is_abstract()).then_some(method));
        for interface in self.is_interface().then_some(&self).into_iter().chain(self.overriders_of(method.owner)?) {
            bodies.extend(interface.laid_out()?.explicit_override(method)?);
        }
        Ok(bodies)
    }

    /// Puts the methods of the interfaces that this class adds before those of its parent's, and so on.
    fn sort_by_listing(self, methods: &mut [Method]) -> Result<()> {
        let mut order = vec![self];
        for class in self.ancestry() {
            order.extend(class.declared_interfaces()?.added());
        }
        methods.sort_by_cached_key(|method| order.iter().position(|&interface| interface == method.owner));
        Ok(())
    }

    /// This type's interfaces that derive from some instantiation of `base`, and have MethodImpl rows.
    fn overriders_of(&self, base: Ty) -> Result<&[Ty]> {
        let interfaces = self.declared_interfaces()?;
        let by_base = lazily(&interfaces.overriders, || {
            let mut by_base = Box::<ByDefinition>::default();
            let has_rows = |interface: &&Ty| !interface.assembly.image().method_impls_of(interface.row).is_empty();
            for &interface in interfaces.all.as_slice().iter().filter(has_rows) {
                for base in interface.declared_interfaces()?.all.as_slice() {
                    let known = by_base.entry(base.definition()).or_default();
                    known.extend((known.last() != Some(&interface)).then_some(interface));
                }
            }
            Ok(by_base)
        })?;
        Ok(by_base.get(&base.definition()).map_or(&[], |found| found))
    }
}

/// Those whose interface no other's casts to, of the pairs that `compete`.
fn most_specific(bodies: &[Method], compete: impl Fn(Ty, Ty) -> bool) -> Result<Vec<Method>> {
    let mut kept = Vec::new();
    for &body in bodies {
        let mut rivals =
            bodies.iter().map(|other| other.owner).filter(|&it| it != body.owner && compete(it, body.owner));
        let refinement =
            rivals.find_map(|rival| rival.casts_to(body.owner).map(|casts| casts.then_some(())).transpose());
        kept.extend(refinement.transpose()?.is_none().then_some(body));
    }
    Ok(kept)
}
