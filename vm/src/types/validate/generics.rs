//! The rules for generic parameters: their constraints, and where a variant one may appear (ECMA-335 II.9.7).
//!
//! A cast by variance converts nothing, so it is safe only if values of a covariant parameter just come out of the
//! interface, and those of a contravariant one just go in. So each place in a signature has a direction. A result is
//! covariant, and an argument contravariant. The direction flips inside a contravariant parameter of another type, so
//! `void Each(Action<T>)` hands `T` out. What lies behind a byref or a pointer goes both ways, and may not vary.

use crate::{Result, Ty, TypeKind};
use ilrun_metadata::flags::generic_params::{CONTRAVARIANT, COVARIANT, VARIANCE_MASK};
use ilrun_metadata::flags::methods::{STATIC, VIRTUAL};
use ilrun_metadata::{Blob, Element, Table, Token};

/// A place where only a parameter with no variance may stand. The other two have the flags of those that also may.
const INVARIANT: u16 = 0;
/// A GenericParam row has 16 bits for its number.
const MAX_PARAMETERS: usize = u16::MAX as usize;

impl Ty {
    pub(super) fn validate_generics(self) -> Result<()> {
        let (image, is_variant) = (self.assembly.image(), self.has_variance()?);
        for parameter in self.arguments() {
            if parameter.variance()? == VARIANCE_MASK {
                return Err(self.load_error("it uses an illegal variance annotation on a type parameter"));
            }
        }
        if is_variant && !self.is_interface() && !self.is_delegate() {
            let cause = "it declares a covariant or contravariant type parameter and is not an interface or delegate";
            return Err(self.load_error(cause));
        }
        let enclosing = image.enclosing_type(self.row).map(|row| Token::new(Table::TypeDef, row));
        let inherited = enclosing.map_or(0, |outer| image.generic_params_of(outer).len());
        let message = "Enumerated types cannot have any generic type parameters, beyond any inherited from their \
                       enclosing type (for nested enums).";
        self.check_rules("", &[(self.is_enum() && self.arguments().len() > inherited, message)])?;
        self.validate_constraints(self.arguments())?;

        for row in self.method_rows() {
            if self.is_generic_method(row)? {
                let method = self.method(row)?;
                for parameter in method.arguments() {
                    if parameter.variance()? != INVARIANT {
                        return Err(
                            self.load_error(&format!("a type parameter of method '{}' is variant", method.name()))
                        );
                    }
                }
                self.validate_constraints(method.arguments())?;
            }
            if is_variant && image.method_flags(row) & (STATIC | VIRTUAL) != STATIC {
                self.validate_variance_in_method(row)?;
            }
        }
        for row in image.interface_impls_of(self.row).take_while(|_| is_variant) {
            if !self.token_fits(image.interface_impl(row)?.interface, COVARIANT)? {
                return Err(self.misplaced_variance("an inherited interface"));
            }
        }
        let added = self.declared_interfaces()?.added().iter().copied();
        self.parent().into_iter().chain(added).chain(self.held_structs()).try_for_each(Ty::check_constraints)
    }

    /// The types that one owner's parameters are constrained to must exist, and no parameter may lead back to itself.
    fn validate_constraints(self, parameters: &[Ty]) -> Result<()> {
        let message = "Could not load type $type from $assembly. Internal limitation: Too many generic arguments.";
        self.check_rules("", &[(parameters.len() > MAX_PARAMETERS, message)])?;
        let mut bounds = Vec::new();
        for parameter in parameters {
            let sibling = |bound: &Ty| match bound.kind {
                TypeKind::Parameter { index, .. } if parameters.get(index as usize) == Some(bound) => {
                    Some(index as usize)
                }
                _ => None,
            };
            bounds.push(parameter.declared_constraints()?.iter().filter_map(sibling).collect::<Vec<_>>());
        }
        // Parameters that nothing is bounded by are taken away, until none is left or only a cycle.
        let mut users = vec![0_usize; parameters.len()];
        bounds.iter().flatten().for_each(|&bound| users[bound] += 1);
        let mut free: Vec<usize> = (0..parameters.len()).filter(|&index| users[index] == 0).collect();
        while let Some(index) = free.pop() {
            for &bound in &bounds[index] {
                users[bound] -= 1;
                free.extend((users[bound] == 0).then_some(bound));
            }
        }
        if users.iter().any(|&count| count > 0) { Err(self.load_error("its constraints are circular")) } else { Ok(()) }
    }

    fn validate_variance_in_method(self, row: u32) -> Result<()> {
        let (image, method) = (self.assembly.image(), self.assembly.image().method_def(row)?);
        let misplaced = |place| Err(self.misplaced_variance(&format!("{place} in method '{}'", method.name)));
        let mut blob = Blob::new(method.signature);
        let count = blob.method_header()?.param_count;
        if !self.next_fits(&mut blob, COVARIANT)? {
            return misplaced("the signature for the result type");
        }
        for _ in 0..count {
            if !self.next_fits(&mut blob, CONTRAVARIANT)? {
                return misplaced("the signature for an argument");
            }
        }
        for row in image.generic_params_of(Token::new(Table::MethodDef, row)).flat_map(|row| image.constraints_of(row))
        {
            if !self.token_fits(image.generic_param_constraint(row)?.constraint, CONTRAVARIANT)? {
                return misplaced("a type parameter constraint");
            }
        }
        Ok(())
    }

    fn misplaced_variance(self, place: &str) -> crate::Error {
        self.load_error(&format!("a covariant or contravariant type parameter was used illegally in {place}"))
    }

    fn token_fits(self, token: Token, place: u16) -> Result<bool> {
        if token.table() != Some(Table::TypeSpec) {
            return Ok(true);
        }
        self.next_fits(&mut Blob::new(self.assembly.image().type_spec(token.row())?.signature), place)
    }

    /// Reads a type, and tells whether this type's parameters appear in it only as their variance allows.
    fn next_fits(self, blob: &mut Blob, place: u16) -> Result<bool> {
        let mut inside = *blob;
        // This also bounds how deep the check goes.
        blob.skip_type()?;
        let places = match inside.element()? {
            Element::Var => {
                let parameter = self.arguments().get(inside.compressed()? as usize);
                return Ok([INVARIANT, place].contains(&parameter.map_or(Ok(INVARIANT), |it| it.variance())?));
            }
            Element::SzArray | Element::Array => vec![place],
            Element::Ptr | Element::ByRef => vec![INVARIANT],
            Element::FnPtr => vec![INVARIANT; inside.method_header()?.param_count as usize + 1],
            Element::GenericInst => {
                let definition = self.scope().declare_open_type(&mut inside)?;
                let within = |parameter: &Ty| {
                    Ok(match (parameter.variance()?, place) {
                        (COVARIANT, _) => place,
                        (CONTRAVARIANT, COVARIANT | CONTRAVARIANT) => place ^ VARIANCE_MASK,
                        _ => INVARIANT,
                    })
                };
                definition.arguments().iter().take(inside.compressed()? as usize).map(within).collect::<Result<_>>()?
            }
            _ => Vec::new(),
        };
        places.into_iter().try_fold(true, |fits, place| Ok(fits && self.next_fits(&mut inside, place)?))
    }
}
