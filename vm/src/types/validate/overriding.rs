//! The rules for overrides, and that a class which can have instances lacks no method (ECMA-335 II.10.3 and II.22.27).
//!
//! A caller knows only the method that it names. So an override must accept all that this one does: it may not be less
//! accessible, ask more of its generic arguments, or return something that the caller cannot take. Nor may it override
//! what is sealed, which the compiler counts on when it turns a virtual call into a direct one.

use crate::arena::lazily;
use crate::types::implementations::Resolution;
use crate::{Error, Method, Result, Scope, Ty};
use ilrun_metadata::Blob;
use ilrun_metadata::flags::generic_params::*;
use ilrun_metadata::flags::methods::*;
use ilrun_metadata::flags::types::IMPORT;
use rustc_hash::{FxHashMap, FxHashSet};

const FINAL_DECLARATION: &str =
    "Declaration referenced in a method implementation cannot be a final method.  Type: $type.  Assembly: $home.";
const UNSEEN: &str =
    "Method $member on type $type from $assembly is overriding a method that is not visible from that assembly.";
const MISMATCH: &str =
    "Signature of the body and declaration in a method implementation do not match.  Type: $type.  Assembly: $home.";

impl Ty {
    pub(super) fn validate_overriding(self) -> Result<()> {
        let image = self.assembly.image();
        for row in self.method_rows().filter(|&row| image.method_flags(row) & (VIRTUAL | NEW_SLOT) == VIRTUAL) {
            let method = self.method(row)?;
            method.overridden()?.map_or(Ok(()), |declared| self.validate_by_name(declared, method))?;
        }
        self.validate_method_impls()?;
        if self.is_interface() || self.is_enum() || self.is_delegate() || self.attributes & IMPORT != 0 {
            return Ok(());
        }
        self.validate_generic_implementations()?;
        let unimplemented = if self.is_abstract() { Vec::new() } else { self.find_unimplemented()? };
        let Some(lacking) = unimplemented.first() else { return Ok(()) };
        let message = match lacking.is_static() {
            true => "Virtual static method $member is not implemented on type $type from $assembly.",
            false => "Method $member in type $type from $assembly does not have an implementation.",
        };
        Err(self.fault(message, lacking.name()))
    }

    /// A slot gets one body at most, and no method both gives a body and is given one.
    fn validate_method_impls(self) -> Result<()> {
        let image = self.assembly.image();
        let is_own = |row| {
            let parent = image.member_ref(image.method_impl(row)?.declaration.row())?.parent;
            Ok::<_, Error>(self.scope().declare_open_token(parent)? == self)
        };
        let bind = |row| match self.method_impl(row) {
            Err(error) if error.is("System.MissingMethodException") && is_own(row)? => {
                Err(self.fault("Could not load type $type from $assembly.", ""))
            }
            pair => pair,
        };
        let pairs = image.method_impls_of(self.row).map(bind).collect::<Result<Vec<_>>>()?;
        let bodies: FxHashSet<Method> = pairs.iter().map(|&(_, body)| body).collect();
        let mut by_slot = FxHashMap::default();
        for (declared, body) in pairs {
            self.validate_explicit(declared, body)?;
            let is_second = *by_slot.entry(declared.base_definition()?).or_insert(body) != body;
            let message =
                "Method $member on type $type from $assembly is overriding a method that has been overridden.";
            self.check_rules(body.name(), &[(is_second, message)])?;
            self.check_rules(declared.name(), &[(bodies.contains(&declared), message)])?;
        }
        Ok(())
    }

    fn validate_by_name(self, declared: Method, body: Method) -> Result<()> {
        let (from, to) = (declared.flags & ACCESS_MASK, body.flags & ACCESS_MASK);
        let home = declared.owner.assembly;
        let is_narrowed = match (from, to) {
            (_, PUBLIC) | (FAM_AND_ASSEM, FAMILY | FAM_OR_ASSEM) | (FAM_OR_ASSEM, FAM_OR_ASSEM) => false,
            (FAM_OR_ASSEM, FAMILY) => home == self.assembly,
            (ASSEMBLY, FAMILY) => true,
            (FAM_AND_ASSEM | ASSEMBLY, _) => to < from || !self.assembly.sees_internals_of(home),
            _ => to < from,
        };
        let rules = [
            (declared.is_final(), FINAL_DECLARATION),
            (!self.may_override(declared), UNSEEN),
            (is_narrowed, "Derived method $member in type $type from $assembly cannot reduce access."),
        ];
        self.check_rules(body.name(), &rules)?;
        self.validate_method_constraints(declared, body, "implicitly override a")
    }

    fn validate_explicit(self, declared: Method, body: Method) -> Result<()> {
        let (owner, of_interface) = (declared.owner, declared.owner.is_interface());
        let is_known = if of_interface {
            self.declared_interfaces()?.all.contains(owner)
        } else {
            self.ancestry().any(|it| it == owner)
        };
        let (mine, theirs) = (body.signature_blob(), declared.signature_blob());
        let is_same = self.scope().same_signature(mine, owner.scope(), theirs)?;
        let is_covariant = !is_same && !of_interface && self.scope().same_parameters(mine, owner.scope(), theirs)?;
        let inherited = self.parent().filter(|_| is_known && !of_interface && owner != self);
        let latest = inherited.map_or(Ok(declared), |parent| parent.override_of(declared))?;
        let rules = [
            (
                body.owner != self,
                "Body referenced in a method implementation must be defined in the same type.  Type: $type.  \
                 Assembly: $home.",
            ),
            (!is_same && !is_covariant, MISMATCH),
            (
                !declared.is_virtual() || !(body.is_virtual() || body.is_static()),
                "Method $member on type $type from $assembly must be virtual to implement a method on an interface \
                 or super type.",
            ),
            (
                !is_known && of_interface && owner != self,
                "Type $type from $assembly tried to override method $member but does not implement or inherit that \
                 method.",
            ),
            (
                !is_known && !of_interface,
                "Method override $member on type $type from $assembly cannot find a method to replace.",
            ),
            (declared.is_final() || (latest.is_final() && latest.name() == declared.name()), FINAL_DECLARATION),
            (
                self.is_interface() && !body.is_final() && !body.is_static(),
                "Method implementation on an interface $type from $assembly must be a final method.",
            ),
            (owner != self && !self.may_override(declared), UNSEEN),
        ];
        self.check_rules(body.name(), &rules)?;
        if is_covariant && !returns_compatibly(body, declared)? {
            let message = format!(
                "Return type in method '{body}' on type '{self}' from assembly '{}' is not compatible with base type \
                 method '{declared}'.",
                self.assembly
            );
            return Err(Error::type_load(message));
        }
        let how = if of_interface { "explicitly implement an interface" } else { "explicitly implement a parent" };
        self.validate_method_constraints(declared, body, how)
    }

    /// Only a method that is marked `strict` asks that its overriders can see it.
    fn may_override(self, declared: Method) -> bool {
        let owner = declared.owner;
        match declared.flags & ACCESS_MASK {
            _ if declared.flags & STRICT == 0 => true,
            FAMILY | FAM_OR_ASSEM | PUBLIC => true,
            FAM_AND_ASSEM | ASSEMBLY => self.assembly.sees_internals_of(owner.assembly),
            _ => self.assembly == owner.assembly && self.nesting_rows().any(|row| row == owner.row),
        }
    }

    fn validate_generic_implementations(self) -> Result<()> {
        let interfaces = self.declared_interfaces()?;
        for &interface in interfaces.added().iter().chain(interfaces.relisted.as_slice()) {
            for &row in interface.virtual_rows() {
                if !interface.is_generic_method(row)? {
                    continue;
                }
                let declared = interface.laid_out()?.method(row)?;
                if let Some(body) = self.resolve_virtual(declared)?.body().filter(|body| body.name() == declared.name())
                {
                    self.validate_method_constraints(declared, body, "implicitly implement an interface")?;
                }
            }
        }
        Ok(())
    }

    /// A generic body must accept all the arguments that the declared method does.
    fn validate_method_constraints(self, declared: Method, body: Method, how: &str) -> Result<()> {
        const DEMANDS: u16 =
            REFERENCE_TYPE_CONSTRAINT | NOT_NULLABLE_VALUE_TYPE_CONSTRAINT | DEFAULT_CONSTRUCTOR_CONSTRAINT;
        let core = self.runtime().core();
        for (given, wanted) in declared.arguments().iter().zip(body.arguments()) {
            let (mut promises, demands) = (given.parameter_flags()?, wanted.parameter_flags()?);
            let mut bounds = given.constraints_in(declared.owner.scope())?;
            bounds.push(core.object);
            if promises & NOT_NULLABLE_VALUE_TYPE_CONSTRAINT != 0 {
                promises |= DEFAULT_CONSTRUCTOR_CONSTRAINT;
                bounds.push(core.value_type);
            }
            if demands & !promises & DEMANDS != 0
                || promises & !demands & ALLOW_BY_REF_LIKE != 0
                || !wanted.constraints_in(body.owner.scope())?.iter().all(|bound| bounds.contains(bound))
            {
                let message = format!(
                    "Method $member on type $type from $assembly tried to {how} method with weaker type parameter \
                     constraints."
                );
                return Err(self.fault(&message, body.name()));
            }
        }
        Ok(())
    }

    /// The abstract methods that a class leaves to its subclasses. Each class settles only what its parent has left.
    fn find_unimplemented(self) -> Result<Vec<Method>> {
        let mut candidates = Vec::new();
        if let Some(parent) = self.parent().filter(|parent| parent.is_abstract()) {
            candidates.extend(lazily(&parent.indexes().unimplemented, || parent.find_unimplemented())?);
        }
        for &owner in [self].iter().chain(self.declared_interfaces()?.added()) {
            let image = owner.assembly.image();
            // One that is also final only makes another abstract again.
            for &row in
                owner.virtual_rows().iter().filter(|&&row| image.method_flags(row) & (ABSTRACT | FINAL) == ABSTRACT)
            {
                candidates.push(owner.laid_out()?.method(row)?);
            }
        }
        let mut unimplemented = Vec::new();
        for method in candidates {
            // An interface that makes a default abstract again, or ties with another, fails only the call.
            let is_lacking = match self.resolve_virtual(method)? {
                Resolution::Method(found) => found.is_abstract() && !method.owner.is_interface(),
                Resolution::Tie => false,
                Resolution::Nothing => true,
            };
            unimplemented.extend(is_lacking.then_some(method));
        }
        Ok(unimplemented)
    }
}

/// Whether what `body` returns can stand for what `declared` does, with no conversion.
fn returns_compatibly(body: Method, declared: Method) -> Result<bool> {
    let result = |method: Method| {
        let mut blob = Blob::new(method.signature_blob());
        blob.method_header()?;
        Scope { method_arguments: body.arguments(), ..method.scope() }.declare_open_type(&mut blob)?.laid_out()
    };
    result(body)?.element_casts_to(result(declared)?, 0)
}
