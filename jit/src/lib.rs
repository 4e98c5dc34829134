//! The second tier: compiles a hot method, or one hot loop of it, to machine code.
//!
//! `build` turns the IR into SSA and inlines by the interpreter's profile, `optimize` removes what C#
//! leaves behind (struct copies, boxes, checks), and `lower` hands the rest to Cranelift. Nothing here runs
//! managed code or can be noticed by the program, so it all belongs on a background thread.

mod build;
mod cfg;
mod code_memory;
mod graph;
mod listing;
mod lower;
mod optimize;
mod placement;
mod polls;
mod rehearsal;
mod settings;
mod target;

pub use rehearsal::Rehearsal;
pub use settings::{MethodFilter, Optimization, Settings};

use code_memory::{CodeMemory, Packed, Paged};
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::{ExternalName, Function, StackSlot};
use cranelift_codegen::isa::{self, OwnedTargetIsa};
use cranelift_codegen::settings::{Configurable, Flags};
use cranelift_codegen::{Context, FinalizedMachExceptionHandler, FinalizedRelocTarget};
use graph::Graph;
use ilrun_ir::BlockId;
use ilrun_vm::events::{Compilation, Listing, Unit};
use ilrun_vm::{CallSite, CompiledCode, LandingPad, Method};
use lower::{Area, Site};
use target::Target;

/// A method with more IR than this stays interpreted, and so does one whose analysis would take more bits.
const MAX_INSTRUCTIONS: usize = 40_000;
const MAX_LIVENESS_BITS: usize = 1 << 28;
/// A stack check comes after the frame is allocated, so frames must fit in the stack's reserve.
const MAX_FRAME_SIZE: u32 = 128 << 10;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The method itself cannot run. Its callers hear of that when they call it.
    #[error(transparent)]
    Unloadable(#[from] ilrun_vm::Error),
    #[error("it is too large to compile well")]
    TooLarge,
    #[error("code memory is full")]
    MemoryFull,
    #[error("executable memory is not available: {0}")]
    NoMemory(#[from] std::io::Error),
    /// A fault in ilrun or in Cranelift.
    #[error("{0}")]
    Internal(String),
}

fn internal(cause: impl std::fmt::Debug) -> Error {
    Error::Internal(format!("{cause:?}"))
}

fn finish_isa(builder: isa::Builder) -> Result<OwnedTargetIsa, Error> {
    let mut flags = cranelift_codegen::settings::builder();
    for (name, value) in [
        // Our own passes have done the optimising, and Cranelift's would hide pointers from the collector.
        ("opt_level", "none"),
        ("regalloc_algorithm", "backtracking"),
        ("preserve_frame_pointers", "true"),
        ("enable_pinned_reg", "true"),
        ("unwind_info", "false"),
        ("enable_verifier", if cfg!(debug_assertions) { "true" } else { "false" }),
    ] {
        flags.set(name, value).map_err(internal)?;
    }
    builder.finish(Flags::new(flags)).map_err(internal)
}

fn check_frame(function: &Function) -> Result<(), Error> {
    let size: u64 = function.sized_stack_slots.values().map(|slot| u64::from(slot.size)).sum();
    if size > MAX_FRAME_SIZE.into() { Err(Error::TooLarge) } else { Ok(()) }
}

/// How events name a method, or its loop with this header.
pub fn unit(method: Method, loop_header: Option<BlockId>) -> Unit {
    let offset = |header| Some(ilrun_ir::prepared(method)?.block(header).il_offset);
    Unit { method, loop_offset: loop_header.and_then(offset) }
}

/// Compiles for one runtime, and owns the code. It must outlive every thread that may run that code.
pub struct Compiler {
    isa: OwnedTargetIsa,
    context: Context,
    memory: CodeMemory,
    flows: build::FlowCache,
    settings: Settings,
}

impl Compiler {
    pub fn new(settings: Settings) -> Result<Compiler, Error> {
        let isa = finish_isa(cranelift_native::builder().map_err(internal)?)?;
        // A system that refuses this could never be given code.
        ilrun_vm::synchronize_cores()?;
        let memory = if settings.needs_paged_code() {
            CodeMemory::Paged(Paged::new()?)
        } else {
            CodeMemory::Packed(Packed::new()?)
        };
        Ok(Compiler { isa, context: Context::new(), memory, flows: Default::default(), settings })
    }

    /// Compiles a method, or just its loop with this header, and describes the code, which is registered.
    ///
    /// A method's code follows its [`ilrun_vm::Abi`]. A loop's takes the address of an interpreter frame's
    /// locals, and returns the block at which the interpreter is to go on.
    pub fn compile(&mut self, method: Method, loop_header: Option<BlockId>) -> Result<Compilation, Error> {
        let graph = optimized(method, loop_header, &mut self.flows, &self.settings)?;
        self.context.clear();
        let own_method = loop_header.is_none().then_some(method);
        let lowered = lower::lower(&graph, own_method, Target::of(&*self.isa, &self.settings), &mut self.context.func);
        check_frame(&self.context.func)?;
        let clif = method.runtime().events.wants_listing(method).then(|| self.context.func.to_string());
        self.context.set_disasm(clif.is_some());
        self.context.compile(&*self.isa, &mut ControlPlane::default()).map_err(|error| internal(error.inner))?;
        let code = self.context.compiled_code().expect("compiled just above");
        let buffer = &code.buffer;
        let listing = clif.zip(code.vcode.as_ref()).map(|(clif, asm)| {
            let symbols = listing::Symbols::of(method, &graph, &lowered);
            Listing {
                ssa: graph.to_string(),
                clif: symbols.annotate(&clif),
                asm: symbols.annotate(&listing::tidy(asm)),
            }
        });
        let layout = self.settings.is_debuggable.then(|| listing::debug_layout(&graph, &lowered, code));

        let shift = lowered.hot_loops.best_shift(buffer);
        let addresses = self.memory.place(method, buffer.data().len(), shift, |room, entry| {
            room.copy_from_slice(buffer.data());
            for relocation in buffer.relocs() {
                let FinalizedRelocTarget::ExternalName(ExternalName::User(name)) = &relocation.target else {
                    return Err(internal(relocation));
                };
                let callee =
                    lowered.callees[self.context.func.params.user_named_funcs()[*name].index as usize].unwrap_or(entry);
                let (offset, distance) = (relocation.offset as usize, callee as i64 + relocation.addend - entry as i64);
                let call = room[offset..].first_chunk_mut().expect("a call lies within its function");
                target::link_call(relocation.kind, call, distance - offset as i64)?;
            }
            Ok(())
        })?;

        let (locations, frame) =
            (buffer.get_srclocs_sorted(), buffer.frame_layout().expect("every function has a frame"));
        let call_sites = buffer.call_sites().map(|site| {
            let location = &locations[locations.partition_point(|location| location.end < site.ret_addr)];
            let pad = site.exception_handlers.iter().find_map(|handler| match *handler {
                FinalizedMachExceptionHandler::Default(offset) => {
                    Some(LandingPad { offset, frame_size: site.frame_offset? })
                }
                _ => None,
            });
            let Site { position, live } = lowered.sites[placement::site_of(location.loc) as usize];
            CallSite { return_offset: site.ret_addr, position, landing_pad: pad, live }
        });
        let in_frame = |slot: StackSlot, offset: u32| {
            (frame.stackslots[slot].offset + offset) as i32 - frame.frame_to_fp_offset as i32
        };
        let located = |areas: &[Area]| {
            areas.iter().map(|(slot, it)| in_frame(*slot, it.start)..in_frame(*slot, it.end)).collect()
        };
        method.register_code(CompiledCode {
            addresses: addresses.clone(),
            call_sites: call_sites.collect(),
            positions: graph.positions,
            locals_slot: lowered.locals_slot.map(|slot| in_frame(slot, 0)),
            is_osr: loop_header.is_some(),
            areas: located(&lowered.areas),
            lasting_areas: located(&lowered.lasting_areas),
        });
        let unit = unit(method, loop_header);
        Ok(Compilation { unit, addresses, inlining: graph.inlining, listing, layout })
    }
}

fn optimized(
    method: Method,
    loop_header: Option<BlockId>,
    flows: &mut build::FlowCache,
    settings: &Settings,
) -> Result<Graph, Error> {
    let body = ilrun_ir::prepare(method)?;
    if body.size() > MAX_INSTRUCTIONS || body.blocks.len() * body.regs.len() > MAX_LIVENESS_BITS {
        return Err(Error::TooLarge);
    }
    let mut graph = build::build(body, loop_header, flows, settings);
    optimize::optimize(&mut graph, settings);
    graph.polls = polls::place(&mut graph);
    Ok(graph)
}
