//! Joins the two tiers: which one runs a method, and how it moves up.

use crate::compile_queue::CompileQueue;
use crate::{Options, Tier};
use ilrun_interp::{Interpreter, Role, Thresholds, Tiering};
use ilrun_ir::BlockId;
use ilrun_vm::{Arguments, Executor, Frame, Method, Result, Runtime, Thread};
use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

pub(crate) struct Tiers {
    pub interpreter: Interpreter,
    pub queue: Arc<CompileQueue>,
    compiles_first: bool,
}

/// Queues what is hot, and lets the program go on meanwhile.
struct InBackground(Arc<CompileQueue>);

impl Tiering for InBackground {
    fn method_is_hot(&self, _: &Thread, method: Method) {
        self.0.request(method, None);
    }

    fn loop_is_hot(&self, _: &Thread, method: Method, header: BlockId) {
        self.0.request(method, Some(header));
    }
}

impl Tiers {
    pub fn new(options: &Options) -> Tiers {
        let queue = Arc::<CompileQueue>::default();
        let thresholds = Thresholds { calls: options.tier_threshold, iterations: options.osr_threshold };
        let role = match options.tier {
            Tier::Tiered => Role::FirstTier(thresholds, Box::new(InBackground(queue.clone()))),
            Tier::Interp => Role::Only,
            Tier::Jit => Role::Fallback,
        };
        Tiers { interpreter: Interpreter::new(role), queue, compiles_first: options.tier == Tier::Jit }
    }

    pub fn of(runtime: &Runtime) -> &Tiers {
        (&*runtime.executor as &dyn Any).downcast_ref().expect("every runtime is made with these tiers")
    }
}

impl Executor for Tiers {
    fn execute(&self, thread: &Thread, method: Method, arguments: Arguments) -> Result<()> {
        // A method that the interpreter has entered is one that could not be compiled.
        if self.compiles_first && method.interpreted.load(Relaxed) == 0 {
            // Only this thread may load what the program would notice, and it must hear of a failure.
            ilrun_ir::prepare(method)?;
            thread.blocking(|| self.queue.compile_now(method));
            if method.compiled_entry().is_some() {
                return thread.execute(method, arguments);
            }
        }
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
