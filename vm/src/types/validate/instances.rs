//! What generic arguments can break in a definition that is sound.

use crate::types::interfaces::TypeSet;
use crate::{Result, Ty};

impl Ty {
    /// Refuses arguments that make one interface of two which the type itself brings in.
    pub(in crate::types) fn validate_instance(self) -> Result<()> {
        let interfaces = self.definition_ref().declared_interfaces()?;
        let mut exact = TypeSet::default();
        for &view in interfaces.added().iter().chain(interfaces.relisted.as_slice()) {
            if interfaces.all.like(view).nth(1).is_some() && !exact.insert(view.substitute(self.arguments())?) {
                let message = "The type $type in $assembly has a contracting interface set for some instantiations";
                return Err(self.fault(message, ""));
            }
        }
        Ok(())
    }
}
