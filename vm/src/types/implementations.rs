//! Which method implements an interface's method for a type (ECMA-335 II.12.2).
//!
//! There are two steps. The first finds the class that settled the matter, and the method that it chose. The second
//! follows that method's overrides down to the receiver's class, as any virtual call does.
//!
//! Each class, from the most derived, is asked for the exact interface and then for its variants. It answers with a
//! MethodImpl row, which is C#'s explicit implementation, or else with a public virtual method of the same name and
//! signature. A class that brings the interface in may use an inherited method for that. One that lists it again looks
//! only at its own. One that merely inherits it has no say, even if it has a method of that name, unless an abstract
//! parent left the method open.
//!
//! Only if no class has an answer do the bodies in interfaces count: see `defaults`.

use super::{Ty, TypeKind};
use crate::stubs::IlBuilder;
use crate::{Error, Implementation, Method, MethodData, Native, Origin, Result, Scalar, Signature};
use ilrun_metadata::flags::methods::{ACCESS_MASK, PUBLIC};
use smallvec::SmallVec;

/// What a type has for a virtual method.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Resolution {
    /// This may be abstract.
    Method(Method),
    /// Several interfaces have a body, and none is more specific than all others.
    Tie,
    Nothing,
}

impl Resolution {
    pub(super) fn body(self) -> Option<Method> {
        if let Resolution::Method(method) = self { Some(method).filter(|method| !method.is_abstract()) } else { None }
    }
}

impl Ty {
    /// The method that runs when `method` is called on this type, virtually or under `constrained.`.
    pub fn implementation_of(self, method: Method) -> Result<Method> {
        self.try_implementation_of(method)?.map_err(|resolution| self.failed_call(method, resolution))
    }

    /// As [`Ty::implementation_of`], for binding a call ahead of time: what is wrong is thrown once the call is made.
    pub fn callee_for(self, method: Method) -> Result<Method> {
        let resolution = match self.try_implementation_of(method)? {
            Ok(found) => return Ok(found),
            Err(resolution) => resolution,
        };
        let fail = Native::new(move |_, _| Err(self.failed_call(method, resolution)));
        let (inner, core, mut il) = (method.signature()?, self.runtime().core(), IlBuilder::default());
        let signature = Signature::new(None, Box::default(), core.object);
        let mut fail = MethodData::generated(
            method.owner,
            "<no implementation>".into(),
            Origin::Generated,
            signature,
            Some(Implementation::Native(fail)),
        );
        fail.lifetime = self.lifetime.join(method.lifetime);
        il.call(fail.lifetime.keep(self.runtime(), fail));
        il.op(ilrun_metadata::Opcode::Throw);
        let signature = Signature::new(inner.has_this.then_some(Scalar::Ref), inner.parameters.clone(), inner.returns);
        let body = Some(Implementation::Il(il.finish()));
        Ok(Method::generate(method.owner, method.name().to_owned(), Origin::Generated, signature, body))
    }

    /// What an interface map shows for a method: a class's method, even an abstract one, or an interface's body.
    pub fn interface_target(self, method: Method) -> Result<Option<Method>> {
        match self.resolve_virtual(method)? {
            Resolution::Method(found) if !found.is_abstract() || !found.owner.is_interface() => {
                found.owner.load().map(|_| Some(found))
            }
            _ => Ok(None),
        }
    }

    fn try_implementation_of(self, method: Method) -> Result<Result<Method, Resolution>> {
        if !method.is_virtual() {
            return Ok(Ok(method));
        }
        let declared = method.generic_definition();
        let resolution = match &self.kind {
            TypeKind::Vector(element) if declared.owner.is_vector_interface() => {
                return vector_method(*element, declared).map(Ok);
            }
            _ => self.resolve_virtual(declared)?,
        };
        let Some(found) = resolution.body() else { return Ok(Err(resolution)) };
        found.owner.load()?;
        Ok(Ok(if method.arguments().is_empty() { found } else { found.instantiate(method.arguments())? }))
    }

    fn failed_call(self, method: Method, resolution: Resolution) -> Error {
        let (interface, assembly) = (method.owner, self.assembly);
        match resolution {
            Resolution::Tie => Error::raise(
                "System.Runtime.AmbiguousImplementationException",
                format!(
                    "Could not call method '{method}' on interface '{interface}' with type '{self}' from assembly \
                     '{assembly}' because there are multiple incompatible interface methods overriding this method."
                ),
            ),
            Resolution::Method(_) => Error::raise(
                "System.EntryPointNotFoundException",
                format!(
                    "Could not call method '{method}' on type '{interface}' with an instance of '{self}' from assembly \
                     '{assembly}' because there is no implementation for the method."
                ),
            ),
            Resolution::Nothing => Error::raise("System.EntryPointNotFoundException", "Entry point was not found."),
        }
    }

    /// What this type has for a virtual method that has no generic arguments of its own. No type is loaded.
    pub(super) fn resolve_virtual(self, method: Method) -> Result<Resolution> {
        if !method.owner.is_interface() {
            return self.override_of(method).map(Resolution::Method);
        }
        if let Some(body) = self.class_implementation(method, method.owner.has_variance()?)? {
            return self.override_of(body).map(Resolution::Method);
        }
        self.default_implementation(method)
    }

    fn class_implementation(self, method: Method, may_vary: bool) -> Result<Option<Method>> {
        for class in self.ancestry().filter(|class| class.is_named() && !class.is_interface()) {
            if !class.may_implement_anything()? {
                continue;
            }
            let interfaces = &class.declared_interfaces()?.all;
            if interfaces.contains(method.owner)
                && let Some(body) = class.own_implementation(method)?
            {
                return Ok(Some(body));
            }
            for variant in interfaces.like(method.owner).take_while(|_| may_vary) {
                if variant != method.owner
                    && variant.varies_to(method.owner, 0)?
                    && let Some(body) = class.own_implementation(variant.laid_out()?.method(method.row)?)?
                {
                    return Ok(Some(body));
                }
            }
        }
        Ok(None)
    }

    /// Most classes only inherit their interfaces, with all their methods.
    fn may_implement_anything(self) -> Result<bool> {
        // Generic arguments may make an interface that it adds into one that it inherits.
        let open = self.definition_ref().declared_interfaces()?;
        Ok(!open.added().is_empty()
            || !open.relisted.as_slice().is_empty()
            || self.parent().is_some_and(Ty::is_abstract)
            || !self.assembly.image().method_impls_of(self.row).is_empty())
    }

    /// What this very class decides for a method of one of its interfaces.
    fn own_implementation(self, method: Method) -> Result<Option<Method>> {
        let explicit = self.explicit_override(method)?;
        let is_settled = method.is_static() || (explicit.is_some() && self.assembly.is_framework);
        let Some(parent) = self.parent().filter(|_| !is_settled) else { return Ok(explicit) };
        let open = self.definition();
        let open_parent = open.view_of(parent)?;
        let (interfaces, inherited) = (open.declared_interfaces()?, open_parent.declared_interfaces()?);
        let views = self.open_views_of(method.owner)?;
        for &view in &views {
            let explicit = match views.len() {
                1 => explicit,
                _ => open.laid_out()?.explicit_override(view.laid_out()?.method(method.row)?)?,
            };
            if let Some(body) = explicit {
                return self.method(body.row).map(Some);
            }
            // An inherited interface is matched anew if it is listed again, or if an abstract parent left a gap.
            let classes = match () {
                () if !inherited.all.contains(view) => usize::MAX,
                () if interfaces.relisted.contains(view) => 1,
                () if parent.is_abstract() && self.method_rows_named(method.name()).next().is_some() => {
                    parent.class_implementation(method, false)?.is_none().into()
                }
                () => 0,
            };
            for class in self.ancestry().take(classes) {
                let image = class.assembly.image();
                let is_hidden = |row: &u32| image.method_flags(*row) & ACCESS_MASK != PUBLIC;
                let own_view = open.view_of(class)?;
                let rows = Ty::matching_virtuals(&own_view, &method, &view);
                if let Some(row) = rows.rev().find(|row| !row.as_ref().is_ok_and(is_hidden)) {
                    return class.method(row?).map(Some);
                }
            }
        }
        Ok(None)
    }

    /// How this class's definition spells one of its interfaces. Generic arguments may make several into one.
    fn open_views_of(self, interface: Ty) -> Result<SmallVec<[Ty; 2]>> {
        if self.definition() == self {
            return Ok(smallvec::smallvec![interface]);
        }
        let mut views: SmallVec<[Ty; 2]> = self.definition_ref().declared_interfaces()?.all.like(interface).collect();
        if views.len() > 1 {
            views.retain(|view| view.substitute(self.arguments()).is_ok_and(|exact| exact == interface));
        }
        Ok(views)
    }

    /// This type with the generic parameters of a class replaced by arguments, not loaded.
    pub(super) fn substitute(self, arguments: &[Ty]) -> Result<Ty> {
        let inner = |ty: &Ty| ty.substitute(arguments);
        let wrap = |ty: Ty, kind: &dyn Fn(Ty) -> TypeKind| ty.assembly.declare(kind(ty));
        Ok(match &self.kind {
            _ if !self.is_open() => self,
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

/// CoreLib's `SZArrayHelper` implements the generic interfaces of `T[]`, with the array as `this`.
fn vector_method(element: Ty, declared: Method) -> Result<Method> {
    let helper = element.runtime().corelib_type("System", "SZArrayHelper")?;
    let method = helper.find_method(declared.name(), declared.signature()?.parameters.len() as u32)?;
    // As on dotnet, only an enumerator tells one type of reference from another.
    let is_shared = element.is_reference() && declared.name() != "GetEnumerator";
    method.instantiate(&[if is_shared { element.runtime().core().object } else { declared.owner.arguments()[0] }])
}
