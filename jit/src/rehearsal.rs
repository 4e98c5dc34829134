//! Compiles for any supported machine and drops the code, to show that a method can be compiled.

use crate::generate::Generator;
use crate::{Error, Job, Settings};
use ilrun_vm::Method;

/// A compiler that needs no executable memory, changes no method, and always runs the verifiers.
pub struct Rehearsal(Generator);

impl Rehearsal {
    pub const TARGETS: [&str; 2] = ["x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"];

    /// For the baseline processor of one of [`Rehearsal::TARGETS`], or else for this very one.
    pub fn new(target: Option<&str>) -> Result<Rehearsal, Error> {
        Generator::new(target, Settings { verify: true, ..Settings::default() }).map(Rehearsal)
    }

    pub fn compile(&mut self, method: Method) -> Result<(), Error> {
        let outcome = self.0.generate(Job::final_code(method), false).map(drop);
        self.0.release_memory();
        outcome
    }
}
