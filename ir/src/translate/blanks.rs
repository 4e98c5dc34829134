//! Keeps the IR of a [template](Method::template) right for every way of filling it.
//!
//! Nearly all that the front end decides follows from how values are held, which a blank tells. Where an answer would need
//! the real type, the template is refused and each instantiation is translated by itself. So no instantiation loses a fold
//! that the compiler could not make up for.

use super::Translator;
use crate::Operand;
use ilrun_metadata::Token;
use ilrun_vm::{Error, HandlerKind, Member, Method, Result, Symbol, Tokens, Ty};

/// The interpreter fetches a call's arguments with blanks into scratch words, and keeps one for the callee.
const MAX_FILLED_ARGUMENTS: usize = crate::Body::SCRATCH_SIZE as usize / 8 - 1;

pub(super) fn refuse_if(depends_on_filling: bool) -> Result<()> {
    if depends_on_filling { Err(Error::unshareable()) } else { Ok(()) }
}

/// Whether an object of one type is an instance of another. What casts with blanks does so with any filling.
pub(super) fn casts(actual: Ty, target: Ty) -> Result<bool> {
    let passes = actual.casts_to(target)?;
    let is_plain = target.is_named() && target.arguments().is_empty() && !actual.is_blank();
    let is_other_struct = target.is_value_type() && !actual.may_equal(target);
    refuse_if(!passes && (actual.has_blanks() || target.has_blanks()) && !is_plain && !is_other_struct)?;
    Ok(passes)
}

/// As [`Ty::callee_for`]. Filling may make two interfaces into one, or let one vary to another.
pub(super) fn callee_for(ty: Ty, method: Method) -> Result<Method> {
    if !ty.has_blanks() && !method.owner.has_blanks() {
        return ty.callee_for(method);
    }
    refuse_if(ty.is_blank() || ty.is_array())?;
    if method.owner.is_interface() {
        let alike = ty.interfaces()?.iter().filter(|it| it.definition() == method.owner.definition());
        refuse_if(!alike.eq([&method.owner]))?;
    }
    let callee = ty.callee_for(method)?;
    refuse_if(callee.owner.is_interface()).map(|()| callee)
}

pub(super) fn check_arguments(arguments: &[Operand]) -> Result<()> {
    refuse_if(arguments.iter().filter(|argument| argument.has_blanks()).count() > MAX_FILLED_ARGUMENTS)
}

impl Translator<'_> {
    /// The search for a handler does not know which instantiation a frame is running.
    pub(super) fn check_handlers_of_template(&self) -> Result<()> {
        refuse_if(self.il.handlers.iter().any(|handler| match handler.kind {
            HandlerKind::Catch(class) => class.has_blanks(),
            HandlerKind::Filter(_) => true,
            HandlerKind::Finally | HandlerKind::Fault => false,
        }))
    }

    /// A blank meets no constraint. But what meets them with the method's own parameters does so in every instantiation.
    pub(super) fn check_constraints_of(&self, token: Token, member: Member) -> Result<()> {
        if !Symbol::from(member).has_blanks() {
            return member.check_constraints();
        }
        refuse_if(self.method.typical()?.scope().resolve(token).and_then(Member::check_constraints).is_err())
    }

    /// The same for parameters and locals.
    pub(super) fn check_variables_of_template(&self) -> Result<()> {
        let typical = self.method.typical()?;
        let (locals, parameters) = (typical.stored_il()?.locals, &typical.signature()?.parameters);
        refuse_if(locals.iter().map(|local| &local.ty).chain(parameters).any(|ty| ty.check_constraints().is_err()))
    }
}
