//! Decides when each method is prepared, interpreted and compiled. The tiers do not know each other, and meet here.
//!
//! # The life of a method
//!
//! 1. **Prepared.** Its IL becomes IR and then bytecode. That happens at its first call, unless `preload` has guessed
//!    that the call was coming and done it on another core.
//! 2. **Interpreted.** The interpreter counts its calls and its loops' iterations, and records the receivers of its
//!    virtual calls. Most methods end their lives here.
//! 3. **Hot.** A counter reaches its threshold, and `policy` chooses what to compile: the whole method, or only the loop
//!    that is running.
//! 4. **Queued.** The request waits in `queue` for the compiler's thread, while the method goes on being interpreted.
//!    Baseline code does not wait: the preloader's thread writes it, or the one that asks.
//! 5. **Compiled.** New calls of a compiled method go to its code, and frames that are running stay in the interpreter.
//!    A compiled loop is entered by any frame that reaches its header, which is on-stack replacement.
//! 6. **Optimised.** A method's first code is as a rule *baseline* or *quick* code, which costs little and samples itself. If
//!    time is still being spent there, it is compiled again with inlining and the whole optimiser.
//! 7. **Recompiled.** If optimised code keeps missing its guesses, the method is profiled and compiled once more.
//!
//! With the cache, a method may start at any step that an earlier run has reached: see `recall`. An instantiation of a generic
//! method may spend the first five in code that it shares with others: see `sharing`.
//!
//! `versions` puts each piece of code to use and frees what it replaces. If the compiler refuses a method for a limit, or
//! fails, the method stays as it is, and `fault` says who hears of that. [`Tier::Interp`] stops at the second step, and
//! [`Tier::Jit`] goes from the first to the sixth.
//!
//! # Background work
//!
//! The compiler's thread and the preloader's are not attached to the runtime, so they cannot run managed code, and
//! both work within [`Runtime::scouting`](ilrun_vm::Runtime::scouting), so they load no assembly. What a program
//! does therefore does not depend on how far they have come. Which tier runs a given call does, unless
//! [`Settings::is_deterministic`] is set.
//!
//! Start reading at [`Tiers`], which is the runtime's [`Executor`](ilrun_vm::Executor).

mod fault;
mod footprint;
mod policy;
mod preload;
mod queue;
mod recall;
mod replay;
mod settings;
mod sharing;
mod tiers;
mod versions;

pub use fault::silence_background_panics;
pub use footprint::Footprint;
pub use ilrun_jit::MethodFilter;
pub use preload::start_on_icu;
pub use settings::{Settings, Tier};
pub use tiers::{Counts, Tiers};
pub use versions::Totals;
