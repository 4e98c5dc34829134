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
//! | `listing` | describes the result to tools, if any ask |
//! | `link` | puts the code in executable memory, and registers it for stack walks |
//!
//! `generate` runs the first four, and its result has no address yet. Nothing here runs managed code, so it all belongs
//! on a background thread. Nor does anything here put code to use: that is for the caller to do.

mod build;
mod cfg;
mod code_memory;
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
mod settings;
mod target;
mod verify;

pub use error::{Error, ErrorKind};
pub use rehearsal::Rehearsal;
pub use settings::{MethodFilter, Optimization, Settings};

use code_memory::{CodeMemory, Packed, Paged};
use generate::Generator;
use ilrun_ir::BlockId;
use ilrun_vm::Method;
use ilrun_vm::events::{Compilation, Unit};

/// How events name a method, or its loop with this header.
pub fn unit(method: Method, loop_header: Option<BlockId>) -> Unit {
    let offset = |header| Some(ilrun_ir::prepared(method)?.block(header).il_offset);
    Unit { method, loop_offset: loop_header.and_then(offset) }
}

/// Compiles for one runtime, and owns the code. It must outlive every thread that may run that code.
pub struct Compiler {
    generator: Generator,
    memory: CodeMemory,
}

impl Compiler {
    pub fn new(settings: Settings) -> Result<Compiler, Error> {
        // A system that refuses this could never be given code.
        ilrun_vm::synchronize_cores()?;
        let memory = if settings.needs_paged_code() {
            CodeMemory::Paged(Paged::new()?)
        } else {
            CodeMemory::Packed(Packed::new()?)
        };
        Ok(Compiler { generator: Generator::new(None, settings)?, memory })
    }

    /// Compiles a method, or just its loop with this header, and describes the code, which is registered.
    ///
    /// A method's code follows its [`ilrun_vm::Abi`]. A loop's takes the address of an interpreter frame's
    /// locals, and returns the block at which the interpreter is to go on.
    pub fn compile(&mut self, method: Method, loop_header: Option<BlockId>) -> Result<Compilation, Error> {
        let is_debuggable = self.generator.settings.is_debuggable;
        let mut code = self.generator.generate(method, loop_header, method.runtime().events.wants_listing(method))?;
        let listing = listing::list(method, &code);
        let layout = is_debuggable.then(|| listing::debug_layout(&code));
        let inlining = std::mem::take(&mut code.graph.inlining);
        let addresses = link::link(method, &code, &mut self.memory)?;
        link::register(method, code, addresses.clone());
        Ok(Compilation { unit: unit(method, loop_header), addresses, inlining, listing, layout })
    }
}
