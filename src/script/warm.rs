//! Gets a function ready ahead of its first call.

use crate::{Function, Instance, Result};
use ilrun_tiering::Tiers;

/// How far [`Function::warm`] takes the methods that it reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Warmth {
    /// Their assemblies and types are loaded, and they are ready to be interpreted.
    Prepared,
    /// The script's own methods, and the library's that are likely to run, are compiled too. That code has no profile to
    /// go by, so it may be slower than what a hot method gets. Under [`Tier::Interp`](crate::Tier) nothing is compiled.
    Compiled,
}

impl<S> Function<S> {
    /// Gets it and all that it reaches ready, on this thread, so that its first call has no hitch.
    ///
    /// No static constructor runs, and a method that cannot be prepared is left for its call to report. Paths that end in
    /// a throw are left out, as are overrides in types that have no instance yet and that it does not make.
    pub fn warm(&self, instance: &Instance, warmth: Warmth) -> Result<()> {
        self.owner.check(instance)?;
        instance.cross(|cx| {
            let delegate = self.delegate.as_ref().map(|delegate| delegate.target(cx)).transpose()?;
            let target = delegate.and_then(ilrun_vm::stubs::delegate_entry);
            Ok(Tiers::warm(cx.thread, [self.method].into_iter().chain(target), warmth == Warmth::Compiled)?)
        })
    }
}

impl<S> crate::Method<S> {
    /// As [`Function::warm`], and for its overrides too.
    pub fn warm(&self, instance: &Instance, warmth: Warmth) -> Result<()> {
        self.owner.check(instance)?;
        instance.enter(|thread| Tiers::warm(thread, [self.method], warmth == Warmth::Compiled))
    }
}
