//! Whether generic arguments are ones that their parameters allow (ECMA-335 II.9.11).
//!
//! Compiled code was checked by its compiler, so only instantiations made by reflection come here.

use super::Ty;
use crate::{Result, Scope};
use ilrun_metadata::flags::generic_params::*;
use ilrun_metadata::flags::methods::{ACCESS_MASK, PUBLIC};

impl Ty {
    /// Whether this type may be the argument for `parameter`, given all the arguments in `scope`.
    pub fn satisfies(self, parameter: Ty, scope: Scope) -> Result<bool> {
        let image = parameter.assembly.image();
        let wanted = parameter.parameter_flags()?;
        let own = self.parameter_flags()?;
        let is_struct =
            own & NOT_NULLABLE_VALUE_TYPE_CONSTRAINT != 0 || (self.is_value_type() && self.nullable_of().is_none());
        let is_creatable = || {
            let is_public = self.default_constructor()?.is_some_and(|method| method.flags & ACCESS_MASK == PUBLIC);
            let is_promised = is_struct || own & DEFAULT_CONSTRUCTOR_CONSTRAINT != 0;
            Ok::<_, crate::Error>(is_promised || self.is_value_type() || (is_public && !self.is_abstract()))
        };
        if (wanted & NOT_NULLABLE_VALUE_TYPE_CONSTRAINT != 0 && !is_struct)
            || (wanted & REFERENCE_TYPE_CONSTRAINT != 0 && !self.is_known_reference()?)
            || (wanted & DEFAULT_CONSTRUCTOR_CONSTRAINT != 0 && !is_creatable()?)
            || (wanted & ALLOW_BY_REF_LIKE == 0 && (self.is_byref_like() || own & ALLOW_BY_REF_LIKE != 0))
        {
            return Ok(false);
        }
        let scope = Scope { assembly: parameter.assembly, ..scope };
        for row in image.constraints_of(parameter.row) {
            if !self.casts_to(scope.ty(image.generic_param_constraint(row)?.constraint)?)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The variance and special constraints of a generic parameter. Other types have none.
    pub fn parameter_flags(self) -> Result<u16> {
        Ok(if self.is_parameter() { self.assembly.image().generic_param(self.row)?.flags } else { 0 })
    }
}
