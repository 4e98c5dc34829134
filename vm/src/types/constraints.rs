//! Whether generic arguments are ones that their parameters allow (ECMA-335 II.9.11).
//!
//! Instantiating checks nothing, since the class library's were checked by its compiler. Reflection and the front
//! end ask here about the others.

use super::Ty;
use crate::{Error, Member, Method, Result, Scope};
use ilrun_metadata::flags::generic_params::*;
use ilrun_metadata::flags::methods::{ACCESS_MASK, PUBLIC};
use std::sync::atomic::Ordering::Relaxed;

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
            Ok::<_, Error>(is_promised || self.is_value_type() || (is_public && !self.is_abstract()))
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

    /// Refuses arguments that this generic type does not allow.
    pub fn check_arguments(self, arguments: &[Ty]) -> Result<()> {
        let (definition, scope) = (self.definition(), Scope { type_arguments: arguments, ..self.scope() });
        let Some((index, parameter)) = first_violation(definition.arguments(), arguments, scope)? else {
            return Ok(());
        };
        Err(Error::type_load(format!(
            "GenericArguments[{index}], '{}', on '{definition}' violates the constraint of type parameter '{parameter}'.",
            arguments[index]
        )))
    }

    fn check_constraints(self) -> Result<()> {
        if !self.meets_constraints.load(Relaxed) {
            self.kind.parts().iter().try_for_each(|part| part.check_constraints())?;
            if !self.arguments().is_empty() && !self.is_open() {
                self.check_arguments(self.arguments())?;
            }
            self.meets_constraints.store(true, Relaxed);
        }
        Ok(())
    }

    /// The variance and special constraints of a generic parameter. Other types have none.
    pub fn parameter_flags(self) -> Result<u16> {
        Ok(if self.is_parameter() { self.assembly.image().generic_param(self.row)?.flags } else { 0 })
    }
}

impl Method {
    /// Refuses arguments that this generic method does not allow.
    pub fn check_arguments(self, arguments: &[Ty]) -> Result<()> {
        let (definition, scope) = (self.generic_definition(), Scope { method_arguments: arguments, ..self.scope() });
        let Some((index, parameter)) = first_violation(definition.arguments(), arguments, scope)? else {
            return Ok(());
        };
        let (owner, name, argument) = (self.owner, self.name(), arguments[index]);
        let message = format!(
            "Method {owner}.{name}: type argument '{argument}' violates the constraint of type parameter '{parameter}'."
        );
        Err(Error::raise("System.Security.VerificationException", message))
    }
}

impl Member {
    /// Refuses what mentions an instantiation that its constraints do not allow.
    pub fn check_constraints(self) -> Result<()> {
        match self {
            Member::Type(ty) => ty.check_constraints(),
            Member::Field(field) => field.owner.check_constraints(),
            Member::Method(method) => {
                method.arguments().iter().copied().chain([method.owner]).try_for_each(Ty::check_constraints)?;
                if method.generic_definition() == method { Ok(()) } else { method.check_arguments(method.arguments()) }
            }
            Member::Object(_) | Member::Signature(_) => Ok(()),
        }
    }
}

/// The first parameter that does not allow its argument, with its index.
fn first_violation(parameters: &[Ty], arguments: &[Ty], scope: Scope) -> Result<Option<(usize, Ty)>> {
    for (index, (&parameter, argument)) in parameters.iter().zip(arguments).enumerate() {
        if !argument.satisfies(parameter, scope)? {
            return Ok(Some((index, parameter)));
        }
    }
    Ok(None)
}
