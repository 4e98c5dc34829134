//! What follows from a type having instances. An override counts once its type has some and its slot is called.
//!
//! Each type answers only for what it declares, since its base types and interfaces have instances too. Signatures are
//! matched with a type's parameters standing for anything, which can keep an overload too many but never one too few.

use ilrun_metadata::flags::{methods, types};

use super::{Edge, Item, Marker};
use crate::Result;
use crate::annotations::{Kinds, Place};
use crate::attributes;
use crate::world::{MethodId, Target, TypeId};

const SERIALIZATION_CALLBACKS: [&str; 4] =
    ["OnSerializingAttribute", "OnSerializedAttribute", "OnDeserializingAttribute", "OnDeserializedAttribute"];

impl Marker<'_> {
    pub(super) fn visit_instances(&mut self, ty: TypeId) -> Result<()> {
        self.marks.mark(Item::Type(ty), Edge::USES);
        let (ancestry, interfaces) = (self.world.ancestry(ty)?, self.world.interfaces_of(ty)?);
        for &parent in ancestry.get(1).into_iter().chain(&interfaces) {
            self.marks.mark(Item::Instances(parent), Edge::INHERITS);
        }

        for method in self.world.methods_of(ty) {
            if self.world.method_flags(method) & (methods::VIRTUAL | methods::NEW_SLOT) == methods::VIRTUAL {
                self.virtuals_like(method, &ancestry[1..])?
                    .into_iter()
                    .try_for_each(|slot| self.await_slot(slot, method))?;
            }
        }
        if !self.world.is_interface(ty) {
            for slot in interfaces.iter().flat_map(|&interface| self.world.methods_of(interface)).collect::<Vec<_>>() {
                if self.world.method_flags(slot) & (methods::VIRTUAL | methods::STATIC) == methods::VIRTUAL {
                    self.virtuals_like(slot, &ancestry)?
                        .into_iter()
                        .try_for_each(|method| self.await_slot(slot, method))?;
                }
            }
        }
        self.await_listed_overrides(ty, false)?;

        // An annotation on a type holds for whatever `GetType` can give for its instances.
        for parent in ancestry.into_iter().chain(interfaces) {
            let kinds = self.hints(parent.assembly)?.annotations.at(parent.token(), Place::Itself);
            if kinds != Kinds::NONE {
                self.marks.mark(Item::Members(ty, kinds), Edge::REFLECTION);
            }
        }
        self.mark_serialization_members(ty)
    }

    /// Static members of interfaces need no instance.
    pub(super) fn await_static_overrides(&mut self, ty: TypeId) -> Result<()> {
        let image = self.world.image(ty.assembly);
        for row in image.method_impls_of(ty.row) {
            self.mark_reference(ty.assembly, image.method_impl(row)?.declaration)?;
        }
        self.await_listed_overrides(ty, true)
    }

    fn await_listed_overrides(&mut self, ty: TypeId, are_static: bool) -> Result<()> {
        let image = self.world.image(ty.assembly);
        for row in image.method_impls_of(ty.row) {
            let pair = image.method_impl(row)?;
            if let Target::Method(slot) = self.world.member(ty.assembly, pair.declaration)?
                && let Target::Method(body) = self.world.member(ty.assembly, pair.body)?
                && (self.world.method_flags(slot) & methods::STATIC != 0) == are_static
            {
                self.await_slot(slot, body)?;
            }
        }
        Ok(())
    }

    fn await_slot(&mut self, slot: MethodId, implementation: MethodId) -> Result<()> {
        for item in [Item::Method(implementation), Item::Slot(implementation)] {
            self.marks.mark_when(Item::Slot(slot), item, Edge::DISPATCHES);
        }
        self.check_override(slot, implementation)
    }

    /// The virtual methods of these types whose name and signature may be those of `method`.
    fn virtuals_like(&mut self, method: MethodId, types: &[TypeId]) -> Result<Vec<MethodId>> {
        let name = self.world.simple_name(method);
        let named = types.iter().flat_map(|&ty| self.world.methods_named(ty, name));
        let (candidates, mut found): (Vec<_>, Vec<_>) =
            (named.filter(|&other| self.is_virtual(other)).collect(), vec![]);
        if !candidates.is_empty() {
            let signature = self.world.signature_of(method)?;
            for candidate in candidates {
                found.extend(self.world.signature_of(candidate)?.may_be(&signature).then_some(candidate));
            }
        }
        Ok(found)
    }

    fn mark_serialization_members(&mut self, ty: TypeId) -> Result<()> {
        let image = self.world.image(ty.assembly);
        let is_serializable = self.world.type_flags(ty) & types::SERIALIZABLE != 0;
        for method in self.world.methods_of(ty) {
            let mut names = image.attributes_of(method.token()).map(|row| attributes::name_of(&image, row));
            let is_needed = names.any(|name| SERIALIZATION_CALLBACKS.contains(&name))
                || (is_serializable && image.method_name_is(method.row, ".ctor"))
                    && self.world.spell_signature(method)?.1
                        == "(System.Runtime.Serialization.SerializationInfo,System.Runtime.Serialization.StreamingContext)";
            if is_needed {
                self.marks.mark(Item::Method(method), Edge::SERIALIZATION);
            }
        }
        Ok(())
    }
}
