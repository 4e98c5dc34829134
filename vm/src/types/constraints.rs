//! Whether generic arguments are ones that their parameters allow (ECMA-335 II.9.11).
//!
//! Generic code is checked once against its constraints, and then trusts them: it calls `CompareTo` on a `T` with no
//! test. A parameter has flags (`class`, `struct`, `new()`, `allows ref struct`), and types that its argument must cast
//! to. Those may mention the parameters themselves, as in `T : IComparable<T>`, so they are read with the arguments in
//! place. An argument may be another parameter, which then has only what its own constraints promise: its *bounds*.
//!
//! Instantiating checks nothing, since the class library's were checked by its compiler. Reflection and the front end ask
//! here about the others.

use super::implementations::Resolution;
use super::interfaces::TypeSet;
use super::{Ty, TypeKind};
use crate::{Error, Member, Method, Result, Scope};
use ilrun_metadata::Table;
use ilrun_metadata::flags::generic_params::*;
use ilrun_metadata::flags::methods::{ABSTRACT, ACCESS_MASK, PUBLIC, STATIC};
use std::sync::atomic::Ordering::Relaxed;

/// What a generic parameter says of itself.
impl Ty {
    /// The variance and special constraints of a generic parameter. Other types have none.
    pub fn parameter_flags(self) -> Result<u16> {
        Ok(if self.is_parameter() { self.assembly.image().generic_param(self.row)?.flags } else { 0 })
    }

    pub(super) fn variance(self) -> Result<u16> {
        Ok(self.parameter_flags()? & VARIANCE_MASK)
    }

    /// Whether one of this type's parameters is variant.
    pub(super) fn has_variance(self) -> Result<bool> {
        self.definition().arguments().iter().try_fold(false, |any, parameter| Ok(any || parameter.variance()? != 0))
    }

    /// The types that a generic parameter is constrained to, in terms of its owner's own parameters.
    pub fn constraints(self) -> Result<Vec<Ty>> {
        self.declared_constraints()?.into_iter().map(Ty::load).collect()
    }

    pub(super) fn declared_constraints(self) -> Result<Vec<Ty>> {
        let TypeKind::Parameter { owner, .. } = self.kind else { return Ok(Vec::new()) };
        match owner.table() {
            _ if self.assembly.image().constraints_of(self.row).is_empty() => Ok(Vec::new()),
            Some(Table::MethodDef) => self.constraints_in(self.assembly.scope().declare_method(owner)?.scope()),
            _ => self.constraints_in(self.assembly.declare_own_type(owner.row())?.scope()),
        }
    }

    /// With the scope's arguments, where it has any. They are not loaded.
    pub(super) fn constraints_in(self, scope: Scope) -> Result<Vec<Ty>> {
        let (image, scope) = (self.assembly.image(), Scope { assembly: self.assembly, ..scope });
        let declare = |row| scope.declare_open_token(image.generic_param_constraint(row)?.constraint);
        image.constraints_of(self.row).map(declare).collect()
    }

    /// This type and, if it is a parameter, all that it is constrained to, also through other parameters.
    pub(super) fn bounds(self) -> Result<Vec<Ty>> {
        let (mut found, mut next) = (TypeSet::default(), 0);
        found.insert(self);
        while let Some(&bound) = found.as_slice().get(next) {
            next += 1;
            if bound.laid_out()?.parameter_flags()? & NOT_NULLABLE_VALUE_TYPE_CONSTRAINT != 0 {
                found.insert(self.runtime().core().value_type);
            }
            bound.declared_constraints()?.into_iter().for_each(|constraint| _ = found.insert(constraint));
        }
        Ok(found.as_slice().to_vec())
    }

    /// A generic parameter is a reference only if its own flag says so, or a class among its bounds.
    pub(super) fn is_known_reference(self) -> Result<bool> {
        if !self.is_parameter() {
            return Ok(self.is_reference());
        }
        let core = self.runtime().core();
        let has_structs_below = |ty: &Ty| ty.is_interface() || [core.object, core.value_type, core.r#enum].contains(ty);
        let is_class = |ty: &Ty| !ty.is_parameter() && ty.is_reference() && !has_structs_below(ty);
        Ok(self.parameter_flags()? & REFERENCE_TYPE_CONSTRAINT != 0 || self.bounds()?.iter().any(is_class))
    }

    /// Whether it is certain to be a value type other than `Nullable<T>`.
    fn is_known_struct(self) -> Result<bool> {
        let is_struct = |ty: Ty| ty.is_value_type() && ty.nullable_of().is_none();
        if !self.is_parameter() {
            return Ok(is_struct(self));
        }
        self.bounds()?.into_iter().try_fold(false, |any, bound| {
            Ok(any || is_struct(bound) || bound.parameter_flags()? & NOT_NULLABLE_VALUE_TYPE_CONSTRAINT != 0)
        })
    }
}

impl Ty {
    /// Whether this type may be the argument for `parameter`, given all the arguments in `scope`.
    pub fn satisfies(self, parameter: Ty, scope: Scope) -> Result<bool> {
        let wanted = parameter.parameter_flags()?;
        if (wanted & NOT_NULLABLE_VALUE_TYPE_CONSTRAINT != 0 && !self.is_known_struct()?)
            || (wanted & REFERENCE_TYPE_CONSTRAINT != 0 && !self.is_known_reference()?)
            || (wanted & DEFAULT_CONSTRUCTOR_CONSTRAINT != 0 && !self.is_creatable()?)
            || (wanted & ALLOW_BY_REF_LIKE == 0 && self.is_byref_like())
        {
            return Ok(false);
        }
        for constraint in parameter.constraints_in(scope)? {
            if !self.casts_to(constraint.laid_out()?)? || self.lacks_static_method_of(constraint)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn is_creatable(self) -> Result<bool> {
        Ok(match self.default_constructor()? {
            Some(constructor) => constructor.flags & ACCESS_MASK == PUBLIC && !self.is_abstract(),
            None if self.is_value_type() => true,
            None => self.parameter_flags()? & DEFAULT_CONSTRUCTOR_CONSTRAINT != 0 || self.is_known_struct()?,
        })
    }

    /// An abstract class or an interface has instances that implement all else, but a static call would find nothing.
    fn lacks_static_method_of(self, constraint: Ty) -> Result<bool> {
        if !self.is_abstract() || !constraint.is_interface() {
            return Ok(false);
        }
        let image = constraint.assembly.image();
        for &row in constraint.virtual_rows().iter().filter(|&&row| !image.method_flags(row) & (STATIC | ABSTRACT) == 0)
        {
            let resolution = self.resolve_virtual(constraint.method(row)?)?;
            if resolution != Resolution::Tie && resolution.body().is_none() {
                return Ok(true);
            }
        }
        Ok(false)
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

    /// Refuses a type that is or mentions an instantiation which its constraints do not allow.
    pub fn check_constraints(self) -> Result<()> {
        if !self.meets_constraints.load(Relaxed) {
            self.kind.parts().iter().try_for_each(|part| part.check_constraints())?;
            if self.definition() != self {
                self.check_arguments(self.arguments())?;
            }
            self.meets_constraints.store(true, Relaxed);
        }
        Ok(())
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
        if !argument.laid_out()?.satisfies(parameter, scope)? {
            return Ok(Some((index, parameter)));
        }
    }
    Ok(None)
}
