//! Lets the instantiations of a method over reference types share one body.
//!
//! All references are held alike, so `List<string>.Add` and `List<Uri>.Add` differ only in the types, methods and statics that
//! they name. Their *template* is `List<any0>.Add`: the same method, instantiated over a *blank* for each reference type. A
//! struct keeps its shape, so `List<(int, Uri)>` has the template `List<(int, any0)>`. Types with blanks are loaded and laid
//! out like any other, but have no instances, and the program never sees one.
//!
//! A template is translated, interpreted and compiled as an ordinary method is. Where that gives a [`Symbol`] with blanks,
//! its code reads a table of the *instance* that was called, in which a [`Filling`] has put the real types back.
//!
//! Two blanks may be filled alike, and either like any class. So whoever compares such types must ask [`Ty::may_equal`].

use crate::{Error, Method, Origin, Result, Signature, Symbol, Ty, TypeKind, stubs};
use smallvec::SmallVec;

/// Structs can nest so that a short name has a great many parts. A method with more than these has no template.
const MAX_PARTS: usize = 24;

/// Whose code a method runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sharing {
    Undecided,
    /// It is translated by itself. Of a template, this says that it cannot be shared.
    Own,
    /// Its template's. If it needs IR, that is the template's, filled in.
    Shared,
    /// It was shared until it got hot.
    Specialized,
}

/// The type for each blank of a template.
#[derive(Default)]
pub struct Filling(SmallVec<[Ty; 4]>);

impl Error {
    const UNSHAREABLE: &str = "a method that its instantiations cannot share";

    /// Says that what a template does would depend on how it is filled. No program sees this.
    pub fn unshareable() -> Error {
        Error::plain(Error::UNSHAREABLE)
    }

    pub fn is_unshareable(&self) -> bool {
        self.is(Error::UNSHAREABLE)
    }
}

impl Ty {
    pub fn is_blank(self) -> bool {
        matches!(self.kind, TypeKind::Blank(_))
    }

    /// Whether some filling could make the two the same.
    pub fn may_equal(self, other: Ty) -> bool {
        let has_same_form = || match (&self.kind, &other.kind) {
            (TypeKind::Instance { .. }, _) => self.definition() == other.definition(),
            (own, others) => std::mem::discriminant(own) == std::mem::discriminant(others),
        };
        match () {
            () if !self.has_blanks() && !other.has_blanks() => self == other,
            () if self.is_blank() || other.is_blank() => self.is_reference() && other.is_reference(),
            () => has_same_form() && self.kind.parts().iter().zip(other.kind.parts()).all(|(a, &b)| a.may_equal(b)),
        }
    }

    /// The same kind of type, built from what `change` makes of its parts.
    fn with_parts(self, mut change: impl FnMut(Ty) -> Result<Ty>) -> Result<Ty> {
        match self.kind {
            TypeKind::Instance { .. } => {
                self.declare_instance(self.arguments().iter().copied().map(change).collect::<Result<_>>()?)?.load()
            }
            TypeKind::Vector(element) => change(element)?.vector(),
            TypeKind::Array(element, rank) => change(element)?.array(rank),
            TypeKind::Pointer(target) => change(target)?.pointer(),
            TypeKind::ByRef(target) => change(target)?.byref(),
            _ if self.has_blanks() => Err(Error::unshareable()),
            _ => Ok(self),
        }
    }
}

impl Method {
    /// The method that metadata declares behind this one, which may be its stub for boxes or for open delegates.
    fn behind_stub(self) -> Method {
        if self.row == 0 { stubs::opened_by(self).unwrap_or(self.unwrapped()) } else { self }
    }

    /// The same method or stub, with what `change` makes of its owner's arguments and then of its own.
    fn with_arguments(self, change: &mut impl FnMut(Ty) -> Result<Ty>) -> Result<Method> {
        match self.origin {
            Origin::Definition => self.owner.with_parts(change)?.method(self.row),
            Origin::Instance(_) => {
                let definition = self.owner.with_parts(&mut *change)?.method(self.row)?;
                let arguments = self.arguments().iter().map(|&it| change(it)).collect::<Result<SmallVec<[_; 4]>>>()?;
                definition.instantiate(&arguments)
            }
            Origin::Unboxing(target) => target.with_arguments(change)?.boxed_entry(),
            _ if let Some(target) = stubs::opened_by(self) => stubs::open_entry(target.with_arguments(change)?),
            _ if self.owner.is_array() => {
                let count = self.signature()?.parameters.len() as u32;
                stubs::array_member(self.owner.with_parts(change)?, self.name(), count)?.ok_or_else(Error::unshareable)
            }
            _ => Err(Error::unshareable()),
        }
    }

    /// Whether it has a [template](Method::template), which this tells without loading anything.
    pub fn has_template(self) -> bool {
        let declared = self.behind_stub();
        // Code begins with the initialisers of the modules that it names, and a template would not know them.
        let is_plain = |ty: &Ty| !ty.is_open() && ty.initializing_assemblies().is_empty();
        !self.has_blanks()
            && declared.row != 0
            && Filling::of(self).is_some_and(|it| !it.0.is_empty() && it.0.iter().all(is_plain))
            && declared.is_lasting()
            && declared.arguments().iter().all(|ty| ty.is_lasting())
    }

    /// The same method with a blank for each reference type among its arguments.
    pub fn template(self) -> Result<Method> {
        fn blank_out(ty: Ty, count: &mut u32) -> Result<Ty> {
            if ty.is_reference() {
                return ty.runtime().blank(std::mem::replace(count, *count + 1));
            }
            if ty.is_value_type() { ty.with_parts(|part| blank_out(part, count)) } else { Ok(ty) }
        }
        let mut count = 0;
        self.with_arguments(&mut |argument| blank_out(argument, &mut count))
    }

    /// The template whose code it runs, if any. That has been loaded.
    pub fn shared_template(self) -> Option<Method> {
        (self.sharing() == Sharing::Shared).then(|| self.template().ok())?
    }

    /// The method as metadata has it, with no generic arguments of its own or of its owner.
    pub fn typical(self) -> Result<Method> {
        self.owner.loaded_definition()?.method(self.row)
    }
}

impl Filling {
    /// What makes a method of its template, unless it has too many parts.
    pub fn of(instance: Method) -> Option<Filling> {
        fn collect(types: &[Ty], found: &mut Filling, room: &mut usize) -> Option<()> {
            types.iter().try_for_each(|&ty| {
                *room = room.checked_sub(1)?;
                found.0.extend(ty.is_reference().then_some(ty));
                if ty.is_value_type() { collect(ty.arguments(), found, room) } else { Some(()) }
            })
        }
        let (declared, mut found, mut room) = (instance.behind_stub(), Filling::default(), MAX_PARTS);
        collect(declared.owner.arguments(), &mut found, &mut room)?;
        collect(declared.arguments(), &mut found, &mut room).map(|()| found)
    }

    /// A blank that it has no type for stays.
    fn ty(&self, ty: Ty) -> Result<Ty> {
        match ty.kind {
            _ if !ty.has_blanks() => Ok(ty),
            TypeKind::Blank(index) => Ok(self.0.get(index as usize).copied().unwrap_or(ty)),
            _ => ty.with_parts(|part| self.ty(part)),
        }
    }

    /// What a template's symbol stands for in the instance. That loads types, but no assembly.
    pub fn symbol(&self, symbol: Symbol) -> Result<Symbol> {
        let field = |field: crate::Field| -> Result<_> {
            let field = self.ty(field.owner)?.field(field.row)?;
            field.is_static().then(|| field.static_place()).transpose()?;
            Ok(field)
        };
        Ok(match symbol {
            _ if !symbol.has_blanks() => symbol,
            Symbol::Type(ty) => Symbol::Type(self.ty(ty)?),
            Symbol::ThreadStatics(ty) => Symbol::ThreadStatics(self.ty(ty)?),
            Symbol::Method(method) => Symbol::Method(method.with_arguments(&mut |argument| self.ty(argument))?),
            Symbol::Field(named) => Symbol::Field(field(named)?),
            Symbol::Static(named) => Symbol::Static(field(named)?),
            Symbol::Object(object) if let Some(ty) = object.as_type() => Symbol::Object(self.ty(ty)?.object()?),
            Symbol::Signature(old) => {
                let this = (old.slots.len() > old.parameters.len()).then(|| old.slots[0].repr.scalar()).flatten();
                let parameters = old.parameters.iter().map(|&ty| self.ty(ty)).collect::<Result<_>>()?;
                let mut new = Signature::new(this, parameters, self.ty(old.returns)?);
                new.convention = old.convention;
                Symbol::Signature(old.returns.runtime().share(new))
            }
            Symbol::Object(_) | Symbol::Held(_) | Symbol::Function(_) | Symbol::Heap(_) => {
                return Err(Error::unshareable());
            }
        })
    }
}

impl Symbol {
    #[inline]
    pub fn has_blanks(self) -> bool {
        match self {
            Symbol::Type(ty) | Symbol::ThreadStatics(ty) => ty.has_blanks(),
            Symbol::Method(method) => method.has_blanks(),
            Symbol::Field(field) | Symbol::Static(field) | Symbol::Held(field) => field.owner.has_blanks(),
            Symbol::Signature(signature) => signature.has_blanks(),
            Symbol::Object(object) => object.as_type().is_some_and(Ty::has_blanks),
            Symbol::Function(_) | Symbol::Heap(_) => false,
        }
    }
}

impl Signature {
    pub(crate) fn has_blanks(&self) -> bool {
        self.parameters.iter().chain([&self.returns]).any(|ty| ty.has_blanks())
    }
}
