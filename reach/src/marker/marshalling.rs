//! What the runtime makes and calls when values cross to native code and back.
//!
//! An import, a callback, a `calli` or `Marshal` may do that to any type that is fit for it, so these rules go by type.

use ilrun_metadata::flags::types;
use ilrun_metadata::{Blob, Token};

use super::{Edge, Item, Marker};
use crate::Result;
use crate::world::{AssemblyId, TypeId};

/// The `MarshalAs` whose third string names a marshaler's type.
const CUSTOM_MARSHALER: u8 = 0x2C;
const HANDLES: [&str; 2] =
    ["System.Runtime.InteropServices.SafeHandle", "System.Runtime.InteropServices.CriticalHandle"];

impl Marker<'_> {
    pub(super) fn mark_marshalling(&mut self, ty: TypeId) -> Result<()> {
        let ancestry = self.world.ancestry(ty)?;
        let is_delegate = ancestry.get(1).is_some_and(|&base| Some(base) == self.world.system("MulticastDelegate"));
        let is_handle = ancestry.iter().any(|&class| HANDLES.contains(&self.world.type_name(class).as_str()));
        let has_layout = self.world.type_flags(ty) & types::LAYOUT_MASK != types::AUTO_LAYOUT;
        // `Array.Initialize` too runs the constructor of a struct.
        if is_delegate || is_handle || has_layout || self.world.is_value_type(ty)? {
            self.marks.mark(Item::Instances(ty), Edge::CREATES);
            for constructor in self.world.methods_named(ty, ".ctor") {
                if self.world.signature_of(constructor)?.header.param_count == 0 {
                    self.marks.mark(Item::Method(constructor), Edge::CREATES);
                }
            }
        }
        if is_delegate {
            self.world
                .methods_named(ty, "Invoke")
                .into_iter()
                .for_each(|invoke| self.mark_callable(invoke, Edge::USES));
        }
        Ok(())
    }

    /// That of a parameter or a field, if it has one.
    pub(super) fn mark_custom_marshaler(&mut self, assembly: AssemblyId, owner: Token) -> Result<()> {
        let form = self.world.image(assembly).marshal_of(owner).map(|row| row.native_type);
        let Some([CUSTOM_MARSHALER, rest @ ..]) = form else { return Ok(()) };
        let mut strings = Blob::new(rest);
        let [_, _, name] = [(); 3].map(|()| strings.ser_string().ok().flatten());
        if let Some(marshaler) = self.mark_type_name(assembly, name.unwrap_or_default(), Edge::USES)? {
            // It may inherit `GetInstance`.
            self.world.ancestry(marshaler)?.into_iter().for_each(|ty| self.marks.mark(Item::WholeType(ty), Edge::USES));
        }
        Ok(())
    }
}
