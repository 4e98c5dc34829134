//! From a method's IR to machine code that has no address yet. This changes no method, and needs no executable memory.

use crate::build::{Bodies, build};
use crate::cfg::Cfg;
use crate::emitted::Emitted;
use crate::error::internal;
use crate::graph::Graph;
use crate::lower::{Lowered, lower};
use crate::optimize::optimize;
use crate::target::{self, Target};
use crate::{Error, Job, Optimization, Settings, stand_ins, x86};
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::{CodegenError, Context, FinalizedMachReloc, FinalizedRelocTarget, ir as clif};
use ilrun_vm::Method;
use ilrun_vm::events::Level;

/// A stack check comes after the frame is allocated, so frames must fit in the stack's reserve.
const MAX_FRAME_SIZE: u32 = 128 << 10;

pub struct Generator {
    pub settings: Settings,
    isa: OwnedTargetIsa,
    /// Is kept only so that Cranelift can use its memory again.
    context: Context,
    bodies: Bodies,
}

/// A function that is still to be linked, with what each stage has said about it.
pub struct MachineCode<'a> {
    pub level: Level,
    pub graph: Graph,
    pub cfg: Cfg,
    pub lowered: Lowered,
    pub function: &'a clif::Function,
    /// The function as text, as it was before Cranelift rewrote it, if it is to be listed.
    pub clif: Option<String>,
    pub emitted: Emitted,
}

impl Generator {
    /// For the baseline processor of a target triple, or else for this very one.
    pub fn new(triple: Option<&str>, settings: Settings) -> Result<Generator, Error> {
        Ok(Generator {
            isa: target::isa(triple, &settings)?,
            settings,
            context: Context::new(),
            bodies: Bodies::default(),
        })
    }

    pub fn generate(&mut self, mut job: Job, is_listed: bool) -> Result<MachineCode<'_>, Error> {
        let mut graph = build(job, &mut self.bodies, &self.settings)?;
        if job.level == Level::Quick && !graph.is_provisional && !graph.assumptions.has_held_back {
            // With nothing more to inline, the best code costs about the same, and needs no second compilation.
            job.level = Level::Optimized;
            graph = build(job, &mut self.bodies, &self.settings)?;
        }
        let cfg = optimize(&mut graph, job.level, &self.settings)?;
        let lowered = self.lower(&graph, &cfg, job.loop_header.is_none().then_some(job.method))?;
        let clif = is_listed.then(|| self.context.func.to_string());
        let emitted = self.emit(&lowered, job.level, is_listed)?;
        Ok(MachineCode { level: job.level, graph, cfg, lowered, function: &self.context.func, clif, emitted })
    }

    /// Cranelift keeps its buffers from one function to the next, and after a large one they take megabytes.
    pub fn release_memory(&mut self) {
        const LARGE_FUNCTION: usize = 2000;
        self.bodies.trim();
        if self.context.func.dfg.num_insts() > LARGE_FUNCTION {
            self.context = Context::new();
        }
    }

    fn lower(&mut self, graph: &Graph, cfg: &Cfg, own_method: Option<Method>) -> Result<Lowered, Error> {
        self.context.clear();
        let lowered = lower(graph, cfg, own_method, Target::of(&*self.isa, &self.settings), &mut self.context.func);
        let frame_size: u64 = self.context.func.sized_stack_slots.values().map(|slot| u64::from(slot.size)).sum();
        if frame_size > MAX_FRAME_SIZE.into() { Err(Error::TooLarge) } else { Ok(lowered) }
    }

    fn emit(&mut self, lowered: &Lowered, level: Level, is_listed: bool) -> Result<Emitted, Error> {
        let is_x86 = self.isa.name() == "x64";
        self.context.set_disasm(is_listed && !is_x86);
        self.context.compile(&*self.isa, &mut ControlPlane::default()).map_err(|error| match error.inner {
            CodegenError::ImplLimitExceeded | CodegenError::CodeTooLarge => Error::TooLarge,
            cause => internal(cause),
        })?;
        let mut emitted = Emitted::new(self.context.take_compiled_code().expect("compiled just above"))?;
        if is_x86 {
            x86::finish(
                &mut emitted,
                lowered,
                level == Level::Optimized && self.settings.allows(Optimization::Polish),
            )?;
        } else {
            stand_ins::exchange_arm(&mut emitted, lowered);
        }
        Ok(emitted)
    }
}

impl MachineCode<'_> {
    /// An index into [`Lowered::symbols`].
    pub fn symbol_of(&self, relocation: &FinalizedMachReloc) -> Option<u32> {
        let FinalizedRelocTarget::ExternalName(clif::ExternalName::User(name)) = relocation.target else { return None };
        Some(self.function.params.user_named_funcs()[name].index)
    }
}
