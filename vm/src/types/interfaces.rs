//! Which interfaces a type implements.

use super::Ty;
use crate::Result;
use crate::arena::lazily;

/// More than any real type has; an interface that expands for ever runs into it.
const MAX_INTERFACES: usize = 4096;

impl Ty {
    /// Every interface that it implements, inherited ones first.
    pub fn interfaces<'a>(self) -> Result<&'a [Ty]> {
        let all = self.declared_interfaces()?;
        all.iter().try_for_each(|interface| interface.load().map(drop))?;
        Ok(all)
    }

    /// As [`Ty::interfaces`], without loading them.
    pub(super) fn declared_interfaces<'a>(self) -> Result<&'a [Ty]> {
        let all = lazily(&self.get().interfaces, || {
            let parent = if self.is_named() || self.is_array() { self.declared_parent()? } else { None };
            let mut all = parent.map(Ty::declared_interfaces).transpose()?.unwrap_or_default().to_vec();
            for interface in self.own_interfaces()? {
                if !all.contains(&interface) {
                    all.push(interface);
                }
            }
            Ok(all.into())
        })?;
        Ok(all)
    }

    /// Those that it lists itself, and theirs, not loaded.
    pub(super) fn own_interfaces(self) -> Result<Vec<Ty>> {
        let mut found = Vec::new();
        let mut next = 0;
        let mut lister = self.is_named().then_some(self);
        while let Some(ty) = lister {
            let image = ty.assembly.image();
            for row in image.interface_impls_of(ty.row) {
                let interface = ty.scope().declare_token(image.interface_impl(row)?.interface)?;
                if !interface.is_interface() || found.len() > MAX_INTERFACES {
                    return Err(self.load_error("it implements a class, or endlessly many interfaces"));
                }
                if !found.contains(&interface) {
                    found.push(interface);
                }
            }
            lister = found.get(next).copied();
            next += 1;
        }
        Ok(found)
    }
}
