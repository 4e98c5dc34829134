//! Joins the two tiers: which one runs a method, and how it moves up.

use crate::Options;
use ilrun_interp::{Interpreter, Role};
use ilrun_vm::{Arguments, Executor, Frame, Method, Result, Runtime, Thread};
use std::any::Any;

pub(crate) struct Tiers {
    pub interpreter: Interpreter,
}

impl Tiers {
    pub fn new(options: &Options) -> Tiers {
        let _ = (options.tier, options.tier_threshold, options.osr_threshold);
        Tiers { interpreter: Interpreter::new(Role::Only) }
    }

    pub fn of(runtime: &Runtime) -> &Tiers {
        (&*runtime.executor as &dyn Any).downcast_ref().expect("every runtime is made with these tiers")
    }
}

impl Executor for Tiers {
    fn execute(&self, thread: &Thread, method: Method, arguments: Arguments) -> Result<()> {
        self.interpreter.run(thread, method, arguments)
    }

    fn run_filter(&self, thread: &Thread, frame: &Frame, handler: usize) -> Result<bool> {
        self.interpreter.run_filter(thread, frame, handler)
    }

    unsafe fn interpreted_frame(&self, frame: usize) -> (Option<Frame>, usize) {
        // SAFETY: the caller's promise is the interpreter's need.
        unsafe { self.interpreter.describe(frame) }
    }
}
