//! Which method overrides a class's virtual method (ECMA-335 II.10.3).
//!
//! A virtual method overrides the nearest inherited one with its name and signature, unless it is marked `newslot`, as
//! C#'s `virtual` and `new virtual` are. Then it *hides* that one: later overrides of the name are its own, and calls of
//! the hidden method do not reach them. The standard says that methods which override each other by name share a slot,
//! and here that slot is known by the first of them, the *base definition*.
//!
//! A MethodImpl row (II.22.27) puts the method of one slot into another, whatever its name, which from then on also
//! follows what overrides that method. C# uses that for covariant results.
//!
//! Signatures are compared as the overriding class wrote them, with its own generic parameters open, so that `M(T)` and
//! `M(int)` stay apart even where `T` is `int`. A *view* of a base class is its instantiation in those terms: from
//! `class B<U> : A<U[]>`, the view of `A` is `A<U[]>`. Nothing here loads a type.

use super::Ty;
use crate::arena::lazily;
use crate::loader::index::SHORT_RUN;
use crate::{Method, Result};
use ilrun_metadata::flags::methods::{NEW_SLOT, VIRTUAL};
use ilrun_metadata::{Table, Token};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

impl Ty {
    /// The most derived override of a class's virtual method.
    pub fn override_of(self, method: Method) -> Result<Method> {
        if method.is_final() || !method.is_virtual() || method.is_static() {
            return Ok(method);
        }
        let below: SmallVec<[Ty; 8]> = self.ancestry().take_while(|&class| class != method.owner).collect();
        if below.len() as u32 > self.shape().depth {
            // CoreLib calls methods on objects of unrelated classes, and variant delegates do likewise.
            return Ok(method);
        }
        let (mut named, mut best) = (method, method.replacement()?);
        for class in below.into_iter().rev() {
            let is_borrowed = best != named;
            let mut next = class.override_in_slot(&mut named)?;
            if next.is_none() && is_borrowed {
                next = class.override_in_slot(&mut { best })?;
            }
            if next.is_none() {
                next = class.override_above_covariant(best)?;
            }
            best = next.unwrap_or(best);
        }
        Ok(best)
    }

    /// What this class puts into a slot. `latest` is the slot's last method by name, before this class and after it.
    fn override_in_slot(self, latest: &mut Method) -> Result<Option<Method>> {
        let mut by_name = None;
        if self.method_rows_named(latest.name()).next().is_some() {
            let open = self.definition();
            by_name = self.matching_virtual(open, *latest, open.view_of(latest.owner)?)?;
        }
        // A method between the two may have hidden the slot.
        if let Some(candidate) = by_name
            && candidate.overridden()? == Some(*latest)
        {
            *latest = candidate;
        }
        let explicit = self.explicit_override(*latest)?.map(Method::replacement).transpose()?;
        Ok(explicit.or(by_name.filter(|candidate| candidate == latest)))
    }

    /// A method with a covariant result asks to be overridden along with those that it overrides.
    fn override_above_covariant(self, method: Method) -> Result<Option<Method>> {
        let (owner, image) = (method.owner, method.owner.assembly.image());
        if self.assembly.is_framework
            || !method.has_attribute("System.Runtime.CompilerServices", "PreserveBaseOverridesAttribute")
        {
            return Ok(None);
        }
        for row in image.method_impls_of(owner.row) {
            let pair = image.method_impl(row)?;
            let declared = (pair.body == method.token())
                .then(|| owner.scope().declare_method(pair.declaration)?.declare_original());
            if let Some(declared) = declared.transpose()?.filter(|it| it.owner != owner && !it.owner.is_interface()) {
                return match self.explicit_override(declared)? {
                    None => self.override_above_covariant(declared),
                    found => Ok(found),
                };
            }
        }
        Ok(None)
    }

    /// The rows of this class's virtual methods that may have the name and signature of `wanted`. Each side's signature
    /// is read in the given view of its owner.
    pub(super) fn matching_virtuals<'a>(
        own_view: &'a Ty,
        wanted: &'a Method,
        wanted_view: &'a Ty,
    ) -> impl DoubleEndedIterator<Item = Result<u32>> {
        let (image, scope, signature) = (own_view.assembly.image(), wanted_view.scope(), wanted.signature_blob());
        let rows = own_view.method_rows_like(wanted.name(), move || scope.fingerprint(signature));
        let matches = move |row| own_view.scope().same_signature(image.method_def(row)?.signature, scope, signature);
        rows.filter(move |&row| image.method_flags(row) & VIRTUAL != 0)
            .filter_map(move |row| matches(row).map(|is_same| is_same.then_some(row)).transpose())
    }

    /// If the views make several alike, the last counts, as on dotnet.
    fn matching_virtual(self, own_view: Ty, wanted: Method, wanted_view: Ty) -> Result<Option<Method>> {
        Ty::matching_virtuals(&own_view, &wanted, &wanted_view).next_back().map(|row| self.method(row?)).transpose()
    }

    /// The instantiation of `ancestor` that this type derives from.
    pub(crate) fn view_of(self, ancestor: Ty) -> Result<Ty> {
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

    /// The body that this type's MethodImpl rows give to an interface's method, or to the slot of a class's.
    pub(super) fn explicit_override(self, method: Method) -> Result<Option<Method>> {
        let image = self.assembly.image();
        let rows = image.method_impls_of(self.row);
        // Validation has bound them all already. Elsewhere that could load assemblies which are not needed.
        if rows.len() > SHORT_RUN && self.assembly.needs_validation {
            let bodies = lazily(&self.indexes().explicit_overrides, || {
                let pairs = rows.rev().map(|row| self.method_impl(row));
                let by_slot =
                    pairs.map(|pair| pair.and_then(|(declared, body)| Ok((declared.base_definition()?, body))));
                by_slot.collect::<Result<FxHashMap<_, _>>>()
            })?;
            return Ok(bodies.get(&method.base_definition()?).copied());
        }
        for row in rows {
            let token = image.method_impl(row)?.declaration;
            let may_match = match token.table() {
                Some(Table::MemberRef) => image.member_ref(token.row())?.name == method.name(),
                _ => image.method_name_is(token.row(), method.name()),
            };
            if may_match {
                let (declared, body) = self.method_impl(row)?;
                if declared.base_definition()? == method.base_definition()? {
                    return Ok(Some(body));
                }
            }
        }
        Ok(None)
    }

    /// The method that one of this type's MethodImpl rows overrides, and its body.
    pub(super) fn method_impl(self, row: u32) -> Result<(Method, Method)> {
        let pair = self.assembly.image().method_impl(row)?;
        let bind = |token: Token| match token.table() {
            Some(Table::MethodDef) if self.method_rows().contains(&token.row()) => self.method(token.row()),
            _ => self.scope().declare_method(token)?.declare_original(),
        };
        Ok((bind(pair.declaration)?, bind(pair.body)?))
    }
}

impl Method {
    /// The nearest method that this one overrides by name.
    pub(super) fn overridden(self) -> Result<Option<Method>> {
        if self.flags & (NEW_SLOT | VIRTUAL) != VIRTUAL || self.owner.is_interface() {
            return Ok(None);
        }
        let open = self.owner.definition();
        let mut view = open;
        for ancestor in self.owner.ancestry().skip(1) {
            view = view.view_of(ancestor)?;
            if let Some(found) = ancestor.matching_virtual(view, self, open)? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// The method that introduced the virtual slot which this one overrides by name; else itself.
    pub fn base_definition(self) -> Result<Method> {
        let mut root = self;
        while let Some(above) = root.overridden()? {
            root = above;
        }
        Ok(root)
    }

    /// What its own class has put into its slot, which is nearly always the method itself.
    fn replacement(self) -> Result<Method> {
        let (class, mut current) = (self.owner, self);
        let rows = if class.assembly.is_framework { 0..0 } else { class.assembly.image().method_impls_of(class.row) };
        for _ in rows {
            match class.explicit_override(current)? {
                Some(body) if body != current => current = body,
                _ => break,
            }
        }
        Ok(current)
    }
}
