//! Joins the two tiers: which one runs a method, and how it moves up.

use crate::compile_queue::CompileQueue;
use crate::preload::Preloader;
use crate::{Options, Tier};
use ilrun_interp::{Interpreter, Role, Thresholds, Tiering};
use ilrun_ir::{BlockId, Body};
use ilrun_jit::Optimization;
use ilrun_vm::events::Trigger;
use ilrun_vm::{Arguments, Caller, Executor, Frame, Implementation, Method, Result, Runtime, Thread};
use std::any::Any;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

pub(crate) struct Tiers {
    pub interpreter: Interpreter,
    pub queue: Arc<CompileQueue>,
    pub preloader: Preloader,
    pub tier: Tier,
}

/// Sends what is hot to the compiler.
struct Promoter {
    queue: Arc<CompileQueue>,
    /// Whether the thread then waits for the code, or goes on meanwhile.
    waits: bool,
}

impl Promoter {
    fn promote(&self, thread: &Thread, method: Method, header: Option<BlockId>, trigger: Trigger) {
        if self.waits {
            thread.blocking(|| self.queue.compile_now(method, header, trigger));
        } else {
            self.queue.request(method, header, trigger);
        }
    }
}

impl Tiering for Promoter {
    fn method_is_hot(&self, thread: &Thread, method: Method, trigger: Trigger) {
        self.promote(thread, method, None, trigger);
    }

    fn loop_is_hot(&self, thread: &Thread, method: Method, header: BlockId, trigger: Trigger) {
        self.promote(thread, method, Some(header), trigger);
    }
}

impl Tiers {
    pub fn new(options: &Options) -> Tiers {
        let queue = Arc::new(CompileQueue::new(options.compiler.clone()));
        let thresholds = Thresholds { calls: options.tier_threshold, iterations: options.osr_threshold };
        let role = match options.tier {
            Tier::Tiered => Role::FirstTier(
                thresholds,
                Box::new(Promoter { queue: queue.clone(), waits: options.is_deterministic }),
            ),
            Tier::Interp => Role::Only,
            Tier::Jit => Role::Fallback,
        };
        Tiers { interpreter: Interpreter::new(role), queue, preloader: Preloader::default(), tier: options.tier }
    }

    /// Does what a method's first call would have to, short of compiling it.
    pub fn prepare<'a>(&self, method: Method) -> Result<&'a Body> {
        if self.tier != Tier::Jit {
            self.interpreter.prepare(method)?;
        }
        ilrun_ir::prepare(method)
    }

    /// Compiles a method if that comes before its first call, and tells whether it then has code.
    #[inline]
    fn compile_first(&self, thread: &Thread, method: Method) -> Result<bool> {
        // A method that the interpreter has entered is one that could not be compiled.
        if self.tier != Tier::Jit || method.interpreted.load(Relaxed) != 0 {
            return Ok(false);
        }
        // Only this thread may load what the program would notice, and it must hear of a failure.
        ilrun_ir::prepare(method)?;
        thread.blocking(|| self.queue.compile_now(method, None, Trigger::Demand));
        Ok(method.compiled_entry().is_some())
    }

    pub fn of(runtime: &Runtime) -> &Tiers {
        (&*runtime.executor as &dyn Any).downcast_ref().expect("every runtime is made with these tiers")
    }
}

impl Executor for Tiers {
    unsafe fn execute(&self, thread: &Thread, caller: Caller, method: Method, arguments: Arguments) -> Result<()> {
        // SAFETY: the caller's promise is passed on.
        unsafe {
            if self.compile_first(thread, method)? {
                return thread.execute_for(caller, method, arguments);
            }
            self.interpreter.run(thread, caller, method, arguments)
        }
    }

    fn compile_ahead(&self, thread: &Thread, method: Method) {
        if method.compiled_entry().is_none() && matches!(method.implementation(), Ok(Implementation::Il(_))) {
            let _ = self.compile_first(thread, method);
        }
    }

    fn may_splice(&self, method: Method) -> bool {
        let settings = self.queue.settings();
        settings.allows(Optimization::Splice) && !settings.keeps_interpreted(method)
    }

    fn run_filter(&self, thread: &Thread, frame: &Frame, handler: usize) -> Result<bool> {
        self.interpreter.run_filter(thread, frame, handler)
    }

    unsafe fn interpreted_frame(&self, frame: usize) -> (Option<Frame>, usize) {
        // SAFETY: the caller's promise is the interpreter's need.
        unsafe { self.interpreter.describe(frame) }
    }

    unsafe fn trace_frame(&self, frame: usize, visit: &mut dyn FnMut(Range<usize>)) -> (Range<usize>, usize) {
        // SAFETY: the caller's promise is the interpreter's need.
        unsafe { self.interpreter.trace_frame(frame, visit) }
    }

    fn abandon(&self, is_dropped: &dyn Fn(Method) -> bool) {
        self.queue.withdraw(is_dropped);
    }
}
