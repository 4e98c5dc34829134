//! The second tier: compiles a hot method, or one hot loop of it, to machine code.
//!
//! Start at [`Compiler::compile`], which takes a method through these stages:
//!
//! | stage | what it does |
//! |---|---|
//! | `build` | turns the IR into the SSA of `graph`, and inlines by the interpreter's profile |
//! | `optimize` | removes what C# leaves behind: struct copies, boxes, checks |
//! | `lower` | writes the rest as Cranelift IR, with a map of the live pointers at each safepoint |
//! | Cranelift | selects instructions and allocates registers |
//! | `x86` | removes what that has left, on x86-64 |
//! | `listing` | describes the result to tools, if any ask |
//! | `relocatable` | takes from it what linking needs, in a form that can be stored |
//! | `link` | puts the code in executable memory, and registers it for stack walks |
//!
//! `generate` runs the first five, and its result has no address yet. Nothing here runs managed code, so it all belongs
//! on a background thread. Nor does anything here put code to use: that is for the caller to do.
//!
//! `baseline` is a second way from the IR to `relocatable`, in one pass and without Cranelift.

mod assumptions;
mod baseline;
mod build;
mod cfg;
mod code_memory;
mod emitted;
mod error;
mod generate;
mod graph;
mod link;
mod listing;
mod lower;
mod optimize;
mod placement;
mod print;
mod rehearsal;
mod relocatable;
mod settings;
mod stand_ins;
mod target;
mod verify;
mod x86;

pub use error::{Error, ErrorKind};
pub use link::{Function, Linker};
pub use rehearsal::Rehearsal;
pub use relocatable::{Blueprint, Relocatable};
pub use settings::{MethodFilter, Optimization, Settings};
pub use target::hash_processor;

use generate::Generator;
use ilrun_ir::BlockId;
use ilrun_vm::Method;
use ilrun_vm::events::{Compilation, Level, Unit};
use std::sync::Arc;

/// How events name a method, or its loop with this header.
pub fn unit(method: Method, loop_header: Option<BlockId>) -> Unit {
    let offset = |header| Some(ilrun_ir::OpenBody::prepared(method)?.block(header).il_offset);
    Unit { method, loop_offset: loop_header.and_then(offset) }
}

/// What to compile, and how.
#[derive(Clone, Copy)]
pub struct Job {
    pub method: Method,
    /// To compile only this loop.
    pub loop_header: Option<BlockId>,
    pub level: Level,
    /// What the budgets for inlining are divided by.
    pub thrift: u8,
    /// Whether optimised code tells of the guesses that fail.
    pub counts_misses: bool,
}

impl Job {
    /// The best code for a whole method, not meant to be replaced.
    pub fn final_code(method: Method) -> Job {
        Job { method, loop_header: None, level: Level::Optimized, thrift: 1, counts_misses: false }
    }

    pub fn unit(self) -> Unit {
        unit(self.method, self.loop_header)
    }
}

/// Code that has been registered, a description of it, and what it was linked from.
pub type Compiled<'a> = (Arc<Function>, Compilation, Relocatable<'a>);

/// Makes a method's baseline code, unless there is none or only Cranelift can write it. Any thread may, at any time.
pub fn compile_baseline(
    method: Method,
    settings: &Settings,
    linker: &Linker,
) -> Result<Option<Compiled<'static>>, Error> {
    if !settings.has_baseline() {
        return Ok(None);
    }
    let Some((code, inlining)) = baseline::compile(method, settings)? else { return Ok(None) };
    let listing = method.runtime().events.wants_listing(method).then(|| baseline::list(&code));
    // SAFETY: it has just been compiled for this method.
    let function = unsafe { linker.link(method, &code) }?;
    let (unit, level, addresses) = (unit(method, None), Level::Baseline, function.addresses());
    Ok(Some((function, Compilation { unit, level, addresses, inlining, listing, layout: None }, code)))
}

/// Compiles for one runtime, on one thread.
pub struct Compiler {
    generator: Generator,
    linker: Arc<Linker>,
}

impl Compiler {
    pub fn new(settings: Settings, linker: Arc<Linker>) -> Result<Compiler, Error> {
        Ok(Compiler { generator: Generator::new(None, settings)?, linker })
    }

    /// The level may be higher than the job's.
    ///
    /// A method's code follows its [`ilrun_vm::Abi`]. A loop's takes the address of an interpreter frame's
    /// locals, and returns the block at which the interpreter is to go on.
    pub fn compile(&mut self, job: Job) -> Result<Compiled<'_>, Error> {
        let (method, is_debuggable) = (job.method, self.generator.settings.is_debuggable);
        let mut code = self.generator.generate(job, method.runtime().events.wants_listing(method))?;
        let listing = listing::list(&code);
        let layout = is_debuggable.then(|| listing::debug_layout(&code));
        let (level, inlining) = (code.level, std::mem::take(&mut code.graph.inlining));
        let code = Relocatable::new(code)?;
        // SAFETY: it has just been compiled for this method.
        let function = unsafe { self.linker.link(method, &code) }?;
        let addresses = function.addresses();
        Ok((function, Compilation { unit: job.unit(), level, addresses, inlining, listing, layout }, code))
    }

    /// Frees what only a large compilation has needed.
    pub fn release_memory(&mut self) {
        self.generator.release_memory();
    }
}
