//! Compiles for any supported machine and drops the code, to show that a method can be compiled.

use crate::target::Target;
use crate::{Error, Settings, build, check_frame, finish_isa, internal, lower, optimized};
use cranelift_codegen::Context;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::isa::{self, OwnedTargetIsa};
use ilrun_vm::Method;

/// A compiler that needs no executable memory, and changes no method.
pub struct Rehearsal {
    isa: OwnedTargetIsa,
    context: Context,
    flows: build::FlowCache,
}

impl Rehearsal {
    pub const TARGETS: [&str; 2] = ["x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"];

    /// For the baseline processor of one of [`Rehearsal::TARGETS`], or else for this very one.
    pub fn new(target: Option<&str>) -> Result<Rehearsal, Error> {
        let builder = match target {
            Some(triple) => isa::lookup_by_name(triple).map_err(internal)?,
            None => cranelift_native::builder().map_err(internal)?,
        };
        Ok(Rehearsal { isa: finish_isa(builder)?, context: Context::new(), flows: Default::default() })
    }

    pub fn compile(&mut self, method: Method) -> Result<(), Error> {
        let settings = Settings::default();
        let graph = optimized(method, None, &mut self.flows, &settings)?;
        self.context.clear();
        lower::lower(&graph, Some(method), Target::of(&*self.isa, &settings), &mut self.context.func);
        check_frame(&self.context.func)?;
        self.context.compile(&*self.isa, &mut ControlPlane::default()).map(drop).map_err(|error| internal(error.inner))
    }
}
