//! Whether code may use a type or a member, given its declared accessibility (ECMA-335 I.8.5.3).
//!
//! The runtime checks this as well as the compiler, since a library may have changed, and IL may be emitted.
//!
//! | in metadata | in C# | open to |
//! |---|---|---|
//! | private | `private` | the class, and those nested in it |
//! | family | `protected` | its subclasses too |
//! | assembly | `internal` | its assembly, and those named by `InternalsVisibleTo` |
//! | family or assembly | `protected internal` | either |
//! | family and assembly | `private protected` | both at once |
//!
//! To use a member, code must also be able to name its type, each class around that, and each generic argument. An
//! assembly may waive all this for its own code with `IgnoresAccessChecksTo`.
//!
//! Only the classes involved count: a protected member is open to a subclass, whichever object it is used on.

use super::Ty;
use crate::{Assembly, Error, Member, Method, Result};
use ilrun_metadata::flags::methods::{ACCESS_MASK, ASSEMBLY, FAM_AND_ASSEM, FAM_OR_ASSEM, FAMILY, PRIVATE, PUBLIC};
use ilrun_metadata::flags::types::VISIBILITY_MASK;
use ilrun_metadata::{Blob, Table, Token};

/// For each visibility of a type, the accessibility of a member that means the same.
const TYPE_ACCESS: [u16; 8] = [ASSEMBLY, PUBLIC, PUBLIC, PRIVATE, FAMILY, ASSEMBLY, FAM_AND_ASSEM, FAM_OR_ASSEM];

/// A class nested this deep is refused.
pub(crate) const MAX_NESTING: usize = 1024;

/// How much of another assembly one may use.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Grant {
    Public,
    Internal,
    Everything,
}

impl Assembly {
    /// Whether an attribute of the assembly, of this class, has `other`'s name as its argument.
    fn lists(self, class_name: &str, other: Assembly) -> bool {
        let image = self.image();
        let is_class = |class: Token| match class.table() {
            Some(Table::TypeDef) => image.type_def(class.row()).is_ok_and(|row| row.name == class_name),
            _ => image.type_ref(class.row()).is_ok_and(|row| row.name == class_name),
        };
        let rows = image.attributes_of(Token::new(Table::Assembly, 1));
        rows.filter(|&row| image.attribute_type(row).is_some_and(is_class))
            .filter_map(|row| Blob::new(image.custom_attribute(row).ok()?.value.get(2..)?).ser_string().ok()?)
            .any(|name| name.split(',').next().is_some_and(|name| name.trim().eq_ignore_ascii_case(other.name())))
    }

    /// A refusal is not remembered, since a dynamic assembly may yet gain the attribute.
    fn is_granted(self, other: Assembly, wanted: Grant) -> bool {
        if self.grants.lock().iter().any(|&(known, grant)| known == other && grant >= wanted) {
            return true;
        }
        let grant = match () {
            () if self.sees_private_members_of(other) => Grant::Everything,
            () if self.lists("IgnoresAccessChecksToAttribute", other) => Grant::Everything,
            () if other.lists("InternalsVisibleToAttribute", self) => Grant::Internal,
            () => Grant::Public,
        };
        self.grants
            .lock()
            .extend((grant >= wanted && other.lifetime.outlives(self.lifetime)).then_some((other, grant)));
        grant >= wanted
    }

    /// Whether its code may use what another assembly has declared `internal`.
    pub fn sees_internals_of(self, other: Assembly) -> bool {
        self == other || self.is_granted(other, Grant::Internal)
    }
}

impl Ty {
    /// Its own TypeDef row, then those of the classes around it.
    pub(super) fn nesting_rows(&self) -> impl Iterator<Item = u32> {
        let image = self.assembly.image();
        std::iter::successors(Some(self.row), |&row| image.enclosing_type(row)).take(MAX_NESTING)
    }

    /// Whether this type's code may use something with this accessibility that the TypeDef `row` of `home` declares.
    fn has_access(self, home: Assembly, row: u32, access: u16) -> Result<bool> {
        let is_inside = || self.assembly == home && self.nesting_rows().any(|own| own == row);
        let is_subclass = || {
            for own in self.nesting_rows() {
                let class = self.assembly.declare_type_def(own)?.laid_out()?;
                let mut bases = class.ancestry().chain(class.declared_interfaces()?.all.as_slice().iter().copied());
                if bases.any(|base| base.assembly == home && base.row == row) {
                    return Ok(true);
                }
            }
            Ok::<_, Error>(false)
        };
        let is_open = match access {
            PUBLIC => true,
            PRIVATE => is_inside(),
            FAMILY => is_inside() || is_subclass()?,
            FAM_AND_ASSEM => is_inside() || (self.assembly.sees_internals_of(home) && is_subclass()?),
            FAM_OR_ASSEM => self.assembly == home || is_subclass()? || self.assembly.sees_internals_of(home),
            _ => self.assembly.sees_internals_of(home),
        };
        Ok(is_open || self.assembly.is_granted(home, Grant::Everything))
    }

    /// Whether this type's code may name another, whose parts it may name if they are among `given`.
    pub(super) fn may_name(self, ty: Ty, given: [&[Ty]; 2]) -> Result<bool> {
        if ty.element.is_some() || given.iter().any(|arguments| arguments.contains(&ty)) {
            return Ok(true);
        }
        if let Some(element) = ty.element_type() {
            return self.may_name(element, given);
        }
        if !ty.is_named() {
            return Ok(true);
        }
        let image = ty.assembly.image();
        for row in ty.nesting_rows() {
            let access = TYPE_ACCESS[(image.type_flags(row) & VISIBILITY_MASK) as usize];
            let outer = if access == PUBLIC { row } else { image.enclosing_type(row).unwrap_or(row) };
            if !self.has_access(ty.assembly, outer, access)? {
                return Ok(false);
            }
        }
        self.may_name_all(ty.arguments(), given)
    }

    fn may_name_all(self, types: &[Ty], given: [&[Ty]; 2]) -> Result<bool> {
        types.iter().try_fold(true, |all, &ty| Ok(all && self.may_name(ty, given)?))
    }
}

impl Method {
    /// The exception that this method's use of a type, a method or a field throws, if the use is not allowed.
    /// Its own generic arguments were its caller's to name.
    pub fn denial_of(self, member: Member) -> Result<Option<(&'static str, String)>> {
        let (user, given) = (self.owner, [self.owner.arguments(), self.arguments()]);
        let may_use = |owner: Ty, flags: u16| {
            Ok::<_, Error>(
                user.may_name(owner, given)? && user.has_access(owner.assembly, owner.row, flags & ACCESS_MASK)?,
            )
        };
        let (class, what) = match member {
            Member::Type(ty) if !user.may_name(ty, given)? => ("TypeAccessException", format!("type '{ty}'")),
            Member::Field(field) if !may_use(field.owner, field.flags)? => {
                ("FieldAccessException", format!("field '{field}'"))
            }
            Member::Method(method)
                if !may_use(method.owner, method.flags)? || !user.may_name_all(method.arguments(), given)? =>
            {
                ("MethodAccessException", format!("method '{method}'"))
            }
            _ => return Ok(None),
        };
        Ok(Some((class, format!("Attempt by method '{self}' to access {what} failed."))))
    }
}
