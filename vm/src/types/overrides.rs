//! Which method implements a virtual or interface method for a type (ECMA-335 II.10.3 and II.12.2).
//!
//! Signatures are compared as the overriding class wrote them, with its own generic parameters open,
//! so that `M(T)` and `M(int)` stay apart even where `T` is `int`.

use super::{Ty, TypeKind};
use crate::{Error, Method, Result};
use ilrun_metadata::Table;
use ilrun_metadata::flags::methods::{ACCESS_MASK, NEW_SLOT, PUBLIC, VIRTUAL};

impl Ty {
    /// The method that runs when `method` is called on this type, virtually or under `constrained.`.
    pub fn implementation_of(self, method: Method) -> Result<Method> {
        if !method.is_virtual() {
            return Ok(method);
        }
        let declared = method.generic_definition();
        let found = match &self.kind {
            TypeKind::Vector(element) if declared.owner.is_vector_interface() => {
                return vector_method(*element, declared);
            }
            _ if declared.owner.is_interface() => self.interface_implementation(declared)?,
            _ => self.override_of(declared)?,
        };
        if found.is_abstract() {
            return Err(Error::raise("System.EntryPointNotFoundException", "Entry point was not found."));
        }
        if method.arguments().is_empty() { Ok(found) } else { found.instantiate(method.arguments()) }
    }

    /// The most derived override of a class's virtual method.
    pub fn override_of(self, method: Method) -> Result<Method> {
        if method.is_final() || !method.is_virtual() || method.is_static() {
            return Ok(method);
        }
        let root = method.base_definition()?;
        let mut below: Vec<Ty> = self.ancestry().take_while(|&class| class != root.owner).collect();
        if below.len() as u32 > self.shape().depth {
            // CoreLib calls methods on objects of unrelated classes, and variant delegates do likewise.
            return Ok(method);
        }
        // An explicit override joins its own slot to the one that it overrides.
        let mut slots = vec![root];
        let mut same_slot = vec![root];
        let mut best = root;
        while let Some(class) = below.pop() {
            for slot in std::mem::take(&mut slots) {
                match class.virtual_like(slot)? {
                    Some(hiding) if hiding.flags & NEW_SLOT != 0 => continue,
                    Some(overriding) => {
                        best = overriding;
                        same_slot.push(overriding);
                    }
                    None => {}
                }
                slots.push(slot);
            }
            for declaration in same_slot.clone() {
                if let Some(body) = class.explicit_override(declaration)? {
                    best = body;
                    slots.push(body);
                    same_slot.push(body);
                }
            }
        }
        Ok(best)
    }

    /// This class's virtual method with the name and signature of an ancestor's.
    fn virtual_like(self, inherited: Method) -> Result<Option<Method>> {
        if self.virtual_rows_named(inherited.name()).next().is_none() {
            return Ok(None);
        }
        let open = self.definition();
        self.matching_virtual(open, inherited, open.view_of(inherited.owner)?)
    }

    fn virtual_rows_named(self, name: &str) -> impl DoubleEndedIterator<Item = u32> {
        let image = self.assembly.image();
        self.method_rows_named(name).filter(move |&row| image.method_flags(row) & VIRTUAL != 0)
    }

    /// Finds this class's virtual method that matches `wanted`. Each side's signature is read in the given
    /// view of its owner. If that makes several alike, the last counts, as on dotnet.
    fn matching_virtual(self, own_view: Ty, wanted: Method, wanted_view: Ty) -> Result<Option<Method>> {
        for row in self.virtual_rows_named(wanted.name()).rev() {
            let candidate = self.assembly.image().method_def(row)?.signature;
            if own_view.scope().same_signature(candidate, wanted_view.scope(), wanted.signature_blob())? {
                return self.method(row).map(Some);
            }
        }
        Ok(None)
    }

    /// The instantiation of `ancestor` that this type derives from.
    fn view_of(self, ancestor: Ty) -> Result<Ty> {
        if ancestor.arguments().is_empty() {
            return Ok(ancestor);
        }
        let mut view = self;
        while view.definition() != ancestor.definition() {
            let Some(parent) = view.declared_parent()? else { return Ok(ancestor) };
            view = parent;
        }
        Ok(view)
    }

    /// The body that this type's MethodImpl rows give to `method`.
    fn explicit_override(self, method: Method) -> Result<Option<Method>> {
        let image = self.assembly.image();
        for row in image.method_impls_of(self.row) {
            let pair = image.method_impl(row)?;
            let may_match = match pair.declaration.table() {
                Some(Table::MemberRef) => image.member_ref(pair.declaration.row())?.name == method.name(),
                _ => pair.declaration.row() == method.row,
            };
            if may_match && self.scope().method(pair.declaration)? == method {
                return match pair.body.table() {
                    Some(Table::MethodDef) if self.method_rows().contains(&pair.body.row()) => {
                        self.method(pair.body.row())
                    }
                    _ => self.scope().method(pair.body),
                }
                .map(Some);
            }
        }
        Ok(None)
    }

    /// What this type offers for an interface's method, which may be abstract.
    pub fn interface_implementation(self, method: Method) -> Result<Method> {
        let interface = method.owner;
        // Each class, from the most derived, offers the exact interface and then its variants.
        for class in self.ancestry().filter(|class| class.is_named()) {
            if let Some(body) = class.explicit_override(method)? {
                return self.override_of(body);
            }
            if !class.declared_interfaces()?.iter().any(|other| other.definition() == interface.definition()) {
                continue;
            }
            let inherited = class.parent().map(Ty::declared_interfaces).transpose()?.unwrap_or_default();
            let mut own = class.own_interfaces()?;
            own.retain(|other| other.definition() == interface.definition());
            let mut offers = Vec::new();
            for other in own {
                if other.varies_to(interface, 0)?
                    && let Some(body) = class.listed_implementation(other.load()?.method(method.row)?)?
                {
                    // An inherited interface comes first if this class implements it anew, and otherwise last.
                    let rank = if inherited.contains(&other) { 2 * u8::from(body.owner != class) } else { 1 };
                    offers.push(((other != interface, rank), body));
                }
            }
            if let Some(&(_, body)) = offers.iter().min_by_key(|(order, _)| order) {
                return self.override_of(body);
            }
        }
        let interfaces = self.declared_interfaces()?;
        if self != interface && !interfaces.contains(&interface) {
            for &variant in interfaces {
                if variant.varies_to(interface, 0)? {
                    return self.default_implementation(variant.load()?.method(method.row)?);
                }
            }
        }
        self.default_implementation(method)
    }

    /// What a class that lists the method's interface, or one of its ancestors, supplies for it.
    fn listed_implementation(self, method: Method) -> Result<Option<Method>> {
        let open = self.definition();
        let mut views = vec![method.owner];
        if open != self {
            views = open.own_interfaces()?;
            views.retain(|view| view.definition() == method.owner.definition());
            if views.len() > 1 {
                views.retain(|view| view.substitute(self.arguments()).is_ok_and(|exact| exact == method.owner));
            }
        }
        for class in self.ancestry().filter(|class| class.is_named()) {
            if let Some(body) = class.explicit_override(method)? {
                return Ok(Some(body));
            }
            for &view in views.iter().filter(|_| !method.is_static() && !self.is_interface()) {
                let found = class.matching_virtual(open.view_of(class)?, method, view)?;
                if found.is_some_and(|found| found.flags & ACCESS_MASK == PUBLIC) {
                    return Ok(found);
                }
            }
        }
        Ok(None)
    }

    /// The most specific body that this type's interfaces give to `method`.
    fn default_implementation(self, method: Method) -> Result<Method> {
        let mut candidates: Vec<Method> = Vec::new();
        for &interface in self.declared_interfaces()? {
            candidates.extend(interface.load()?.explicit_override(method)?);
        }
        let mut most_specific = Vec::new();
        for &candidate in &candidates {
            let mut shadowed = false;
            for other in &candidates {
                shadowed |= other.owner.declared_interfaces()?.contains(&candidate.owner);
            }
            most_specific.extend((!shadowed).then_some(candidate));
        }
        match most_specific[..] {
            [] => Ok(method),
            [only] => Ok(only),
            _ => Err(Error::raise(
                "System.Runtime.AmbiguousImplementationException",
                format!(
                    "Could not call method '{method}' on interface '{}' with type '{self}' from assembly '{}' \
                     because there are multiple incompatible interface methods overriding this method.",
                    method.owner, self.assembly
                ),
            )),
        }
    }

    /// This type with the generic parameters of a class replaced by arguments, not loaded.
    fn substitute(self, arguments: &[Ty]) -> Result<Ty> {
        let inner = |ty: &Ty| ty.substitute(arguments);
        let wrap = |ty: Ty, kind: &dyn Fn(Ty) -> TypeKind| ty.assembly.declare(kind(ty));
        Ok(match &self.kind {
            TypeKind::Parameter { index, .. } => arguments.get(*index as usize).copied().unwrap_or(self),
            TypeKind::Definition { .. } | TypeKind::Instance { .. } => {
                self.declare_instance(self.arguments().iter().map(inner).collect::<Result<_>>()?)?
            }
            TypeKind::Vector(element) => wrap(inner(element)?, &TypeKind::Vector),
            TypeKind::Array(element, rank) => inner(element)?.declare_array(*rank)?,
            TypeKind::Pointer(target) => wrap(inner(target)?, &TypeKind::Pointer),
            _ => self,
        })
    }
}

impl Method {
    /// The method that introduced the virtual slot which this one overrides by name; else itself.
    pub fn base_definition(self) -> Result<Method> {
        let mut root = self;
        for ancestor in self.owner.ancestry().skip(1) {
            if root.flags & (NEW_SLOT | VIRTUAL) != VIRTUAL {
                break;
            }
            let open = root.owner.definition();
            root = ancestor.matching_virtual(open.view_of(ancestor)?, root, open)?.unwrap_or(root);
        }
        Ok(root)
    }
}

/// CoreLib's `SZArrayHelper` implements the generic interfaces of `T[]`, with the array as `this`.
fn vector_method(element: Ty, declared: Method) -> Result<Method> {
    let helper = element.runtime().corelib_type("System", "SZArrayHelper")?;
    let method = helper.find_method(declared.name(), declared.signature()?.parameters.len() as u32)?;
    // As on dotnet, only an enumerator tells one type of reference from another.
    let is_shared = element.is_reference() && declared.name() != "GetEnumerator";
    method.instantiate(&[if is_shared { element.runtime().core().object } else { declared.owner.arguments()[0] }])
}
