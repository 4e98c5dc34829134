//! Prepares, on the host's thread, all that a method can reach.

use ilrun_vm::events::Trigger;
use ilrun_vm::{Method, Thread};
use rustc_hash::FxHashSet;

use super::lookahead::{Horizon, Lookahead};
use crate::tiering::Tiers;
use crate::{Function, Instance, Result};

const EVERYTHING: Horizon = Horizon { least_odds: 0.0, per_call: 0.95, receivers: usize::MAX, is_racing: false };
/// The class library's methods are compiled if they are this likely to run. The rest are many, and mostly never do.
const WORTH_COMPILING: f32 = 0.25;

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
            Ok(warm(cx.thread, [self.method].into_iter().chain(target), warmth)?)
        })
    }
}

impl<S> crate::Method<S> {
    /// As [`Function::warm`], and for its overrides too.
    pub fn warm(&self, instance: &Instance, warmth: Warmth) -> Result<()> {
        self.owner.check(instance)?;
        instance.enter(|thread| warm(thread, [self.method], warmth))
    }
}

fn warm(thread: &Thread, roots: impl IntoIterator<Item = Method>, warmth: Warmth) -> ilrun_vm::Result<()> {
    let (runtime, tiers) = (thread.runtime(), Tiers::of(thread.runtime()));
    let (mut lookahead, mut to_compile) = (Lookahead::new(EVERYTHING), FxHashSet::default());
    lookahead.notice_instances(runtime);
    roots.into_iter().for_each(|root| lookahead.expect(root));
    while let Some(guess) = lookahead.next() {
        thread.poll()?;
        let method = guess.method;
        match tiers.preloader.0.prepare(tiers, method) {
            Ok(body) => lookahead.follow(guess, body),
            Err(ilrun_vm::Error::Unwinding) => return Err(ilrun_vm::Error::Unwinding),
            Err(_) => {
                lookahead.refuse(guess);
                continue;
            }
        }
        let is_wanted = guess.odds >= WORTH_COMPILING || !method.owner.assembly.is_trusted;
        if warmth == Warmth::Compiled && is_wanted && method.name() != ".cctor" && method.compiled_entry().is_none() {
            to_compile.insert(method);
        }
    }
    for method in to_compile.into_iter().filter(|_| tiers.tier != crate::Tier::Interp) {
        thread.blocking(|| tiers.queue.compile_now(method, None, Trigger::Demand));
        thread.poll()?;
    }
    Ok(())
}
