//! Runs the preloader's search to its end, on a thread of the program's, which may load assemblies.

use ilrun_jit::Job;
use ilrun_vm::events::Trigger;
use ilrun_vm::{Method, Thread};
use rustc_hash::FxHashSet;

use super::lookahead::{Horizon, Lookahead};
use crate::{Tier, Tiers};

const EVERYTHING: Horizon = Horizon { least_odds: 0.0, per_call: 0.95, receivers: usize::MAX, is_racing: false };
/// The class library's methods are compiled if they are this likely to run. The rest are many, and mostly never do.
const WORTH_COMPILING: f32 = 0.25;

impl Tiers {
    /// Prepares all that the roots can reach, and if `compiles` is set, compiles what is worth it.
    pub fn warm(thread: &Thread, roots: impl IntoIterator<Item = Method>, compiles: bool) -> ilrun_vm::Result<()> {
        let (runtime, tiers) = (thread.runtime(), Tiers::of(thread.runtime()));
        let (mut lookahead, mut to_compile) = (Lookahead::new(EVERYTHING), FxHashSet::default());
        lookahead.notice_instances(runtime);
        roots.into_iter().for_each(|root| lookahead.expect(root));
        while let Some(guess) = lookahead.next() {
            thread.poll()?;
            let method = guess.method;
            match tiers.preload(&method) {
                Ok(prepared) => lookahead.follow(guess, prepared.body()),
                Err(ilrun_vm::Error::Unwinding) => return Err(ilrun_vm::Error::Unwinding),
                Err(_) => {
                    lookahead.refuse(guess);
                    continue;
                }
            }
            let is_wanted = guess.odds >= WORTH_COMPILING || !method.owner.assembly.is_framework;
            if compiles && is_wanted && method.name() != ".cctor" && method.compiled_entry().is_none() {
                to_compile.insert(method);
            }
        }
        for method in to_compile.into_iter().filter(|_| tiers.tier != Tier::Interp) {
            thread.blocking(|| tiers.queue.compile_now(Job::final_code(method), Trigger::Demand));
            thread.poll()?;
        }
        Ok(())
    }
}
