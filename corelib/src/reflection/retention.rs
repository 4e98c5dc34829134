//! Says why the contexts that were told to unload are still there.

use super::contexts::contexts;
use ilrun_gc::Generation;
use ilrun_vm::{Result, Thread};
use std::fmt;

/// What a context holds may need to be finalized before it can go, and what that holds too.
const ROUNDS: usize = 4;

/// A collectible `AssemblyLoadContext` that has been told to unload, and what keeps it from doing so.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Retention {
    /// Its name, or else that of its class.
    pub context: String,
    /// The shortest chain of references from a root to it. Each entry holds the next. They are for people to read, and
    /// their wording may change.
    pub chain: Vec<String>,
}

impl fmt::Display for Retention {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "The context '{}' has not unloaded. It is held by\n     {}", self.context, self.chain.join("\n  -> "))
    }
}

/// Collects and finalizes until those that can go have gone, and explains the rest.
pub fn explain_unloading(thread: &Thread) -> Result<Vec<Retention>> {
    let remaining = || {
        let unloading = contexts(thread.runtime()).unloading.lock();
        unloading.iter().filter(|(_, object)| object.has_target()).cloned().collect::<Vec<_>>()
    };
    for _ in 0..ROUNDS {
        if remaining().is_empty() {
            return Ok(Vec::new());
        }
        ilrun_vm::wipe_stack();
        thread.collect(Generation::Full);
        crate::gc::wait_for_finalizers(thread)?;
    }
    let (names, objects): (Vec<_>, Vec<_>) = remaining().into_iter().unzip();
    let handles: Vec<_> = objects.iter().map(|object| object.handle()).collect();
    // SAFETY: `objects` has a share in each handle.
    let chains = unsafe { thread.chains_to(&handles, crate::threading::name_of) };
    let held = names.into_iter().zip(chains).filter(|(_, chain)| !chain.is_empty());
    Ok(held.map(|(context, chain)| Retention { context, chain }).collect())
}
