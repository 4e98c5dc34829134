//! Joins the tiers into the runtime's executor, which is asked to run whatever method has no compiled code.

use crate::policy::Policy;
use crate::preload::Preloader;
use crate::queue::CompileQueue;
use crate::recall::Recall;
use crate::sharing::Sharer;
use crate::{Settings, Tier, Totals};
use ilrun_interp::{Interpreter, Role};
use ilrun_ir::{BlockId, OpenBody, Prepared};
use ilrun_jit::{Job, Optimization};
use ilrun_vm::events::Trigger;
use ilrun_vm::{Arguments, Caller, Executor, Frame, Implementation, Method, Result, Runtime, Sample, Thread};
use std::any::Any;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

/// A method's IL is read once, so most pages of the assemblies are done with after so many more methods have been called.
/// A program that calls fewer than twice as many is small, and soon over.
const CALLS_PER_RELEASE: u32 = 3000;

/// The interpreter, the compiler and the preloader of one runtime. [Close](Tiers::close) it before that is dropped.
pub struct Tiers {
    pub(crate) interpreter: Interpreter,
    pub(crate) sharer: Sharer,
    pub(crate) policy: Arc<Policy>,
    pub(crate) recall: OnceLock<Recall>,
    pub(crate) queue: Arc<CompileQueue>,
    pub(crate) preloader: Preloader,
    pub(crate) tier: Tier,
    first_calls: AtomicU32,
}

/// What the tiers have done so far.
#[derive(Clone, Copy, Debug)]
pub struct Counts {
    pub methods_interpreted: u64,
    /// The instantiations that have run a template's code, and those of them that have since got their own.
    pub methods_shared: u64,
    pub methods_specialized: u64,
    pub code: Totals,
    pub osr_entries: u64,
    /// Compilations that met a fault in ilrun.
    pub failures: u64,
    /// Compilations that met a limit: the method's size, or the memory for code.
    pub refusals: u64,
    pub compile_microseconds: u64,
    pub preloaded: u64,
    /// Methods that the program found ready, and those that it had to prepare itself.
    pub preloads_used: u64,
    pub preloads_missed: u64,
    pub cache: ilrun_cache::Counts,
}

impl Tiers {
    pub fn new(settings: &Settings) -> Tiers {
        let (tier, queue) = (settings.tier, Arc::new(CompileQueue::new(settings)));
        let policy = Arc::new(Policy::new(queue.clone(), settings));
        let role = match tier {
            Tier::Tiered => Role::FirstTier(settings.thresholds, policy.clone()),
            Tier::Interp => Role::Only,
            Tier::Jit => Role::Fallback,
        };
        Tiers {
            interpreter: Interpreter::new(role),
            sharer: Sharer::new(settings),
            policy,
            recall: OnceLock::new(),
            queue,
            preloader: Preloader::default(),
            tier,
            first_calls: 0.into(),
        }
    }

    pub fn of(runtime: &Runtime) -> &Tiers {
        (&*runtime.executor as &dyn Any).downcast_ref().expect("every runtime is made with these tiers")
    }

    /// From now on, looks ahead from each method that the runtime's program enters.
    pub fn start_preloading(runtime: &Runtime) {
        Tiers::of(runtime).preloader.start(runtime);
    }

    /// Tells the preloader of a method that is about to be called.
    pub fn expect(&self, method: Method) {
        match self.recall.get().filter(|recall| recall.replay.is_wanted) {
            Some(recall) => recall.replay.start(method.runtime()),
            None => self.preloader.expect(method),
        }
    }

    /// Compiles a method whether or not it is hot, and waits for that. A collection waits as long for the calling thread,
    /// unless that is blocking or is not attached.
    pub fn compile_now(&self, method: Method) -> Result<()> {
        OpenBody::prepare(method)?;
        self.queue.compile_now(Job::final_code(method), Trigger::Demand);
        Ok(())
    }

    /// Waits until the compiler has dealt with every request.
    pub fn wait_for_compiler(&self) {
        self.queue.wait_until_idle();
    }

    /// Ends the background threads. The code stays.
    pub fn close(&self) {
        // The preloader may be waiting for the compiler, which therefore ends first.
        self.queue.close();
        self.policy.close();
        self.preloader.close();
        self.recall.get().inspect(|recall| recall.replay.close());
    }

    pub fn counts(&self) -> Counts {
        let (compiled, preloads) = (self.queue.counts(), self.preloader.counts());
        Counts {
            methods_interpreted: self.interpreter.methods_entered(),
            methods_shared: self.sharer.shared.load(Relaxed),
            methods_specialized: self.sharer.specialized.load(Relaxed),
            code: self.queue.versions().lock().totals,
            osr_entries: self.interpreter.osr_entries(),
            failures: compiled.failures.load(Relaxed),
            refusals: compiled.refusals.load(Relaxed),
            compile_microseconds: compiled.microseconds.load(Relaxed),
            preloaded: preloads.preloaded,
            preloads_used: preloads.used,
            preloads_missed: preloads.missed,
            cache: self.recall.get().map(|recall| recall.memory.counts()).unwrap_or_default(),
        }
    }

    /// Does what a method's first call would have to, short of compiling it.
    pub(crate) fn prepare<'a>(&self, method: &'a Method) -> Result<Prepared<'a>> {
        let prepared = Prepared::new(method)?;
        if self.tier != Tier::Jit {
            self.interpreter.prepare(&prepared);
        }
        Ok(prepared)
    }

    /// Compiles a method if that comes before its first call, and tells whether it then has code.
    #[inline]
    fn compile_first(&self, thread: &Thread, method: Method) -> Result<bool> {
        // A method that the interpreter has entered is one that could not be compiled.
        if self.tier != Tier::Jit || method.interpreted_entry() != 0 {
            return Ok(false);
        }
        // Only this thread may load what the program would notice, and it must hear of a failure.
        OpenBody::prepare(method)?;
        thread.blocking(|| self.queue.compile_now(Job::final_code(method), Trigger::Demand));
        Ok(method.compiled_entry().is_some())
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

    unsafe fn interpret(&self, thread: &Thread, entry: NonZeroUsize, arguments: Arguments) -> Result<()> {
        // SAFETY: the caller's promise is passed on.
        unsafe { self.interpreter.enter(thread, entry, arguments) }
    }

    fn before_first_call(&self, method: Method) -> Result<()> {
        let calls = self.first_calls.fetch_add(1, Relaxed) + 1;
        if calls > CALLS_PER_RELEASE && calls.is_multiple_of(CALLS_PER_RELEASE) {
            method.runtime().release_images();
        }
        self.meet(method)
    }

    fn compile_ahead(&self, thread: &Thread, method: Method) {
        if method.compiled_entry().is_none() && matches!(method.implementation(), Ok(Implementation::Il(_))) {
            let _ = self.compile_first(thread, method);
        }
    }

    fn prepare_ahead(&self, thread: &Thread, method: Method) {
        if method.compiled_entry().is_none()
            && method.interpreted_entry() == 0
            && matches!(method.implementation(), Ok(Implementation::Il(_)))
        {
            let _ = self.prepare(&method).and_then(|_| self.compile_first(thread, method));
        }
    }

    fn discard_code(&self, methods: &[Method]) {
        let mut table = self.queue.versions().lock();
        methods
            .iter()
            .filter(|&&method| table.discard(method))
            .for_each(|&method| ilrun_interp::profile_again(method, |profile| profile.fade(0)));
    }

    fn may_splice(&self, method: Method) -> bool {
        let settings = self.queue.settings();
        settings.allows(Optimization::Splice) && !settings.keeps_interpreted(method)
    }

    unsafe fn run_filter(&self, thread: &Thread, frame: &Frame, handler: usize) -> Result<bool> {
        // SAFETY: the caller's promise is the interpreter's need.
        unsafe { self.interpreter.run_filter(thread, frame, handler) }
    }

    unsafe fn take_over(
        &self,
        thread: &Thread,
        method: Method,
        locals: Arguments,
        block: u32,
        fingerprint: u32,
    ) -> Result<bool> {
        let body = method.runtime().scouting(|| self.prepare(&method));
        if !body.is_ok_and(|body| body.packed().fingerprint() == fingerprint) {
            return Ok(false);
        }
        // SAFETY: the caller's promise, and that is the IR.
        unsafe { self.interpreter.take_over(thread, method, locals, BlockId(block)) }.map(|()| true)
    }

    unsafe fn interpreted_frame(&self, frame: usize) -> (Option<Frame>, usize) {
        // SAFETY: the caller's promise is the interpreter's need.
        unsafe { self.interpreter.describe(frame) }
    }

    unsafe fn trace_frame(&self, frame: usize, visit: &mut dyn FnMut(Range<usize>)) -> (Range<usize>, usize) {
        // SAFETY: the caller's promise is the interpreter's need.
        unsafe { self.interpreter.trace_frame(frame, visit) }
    }

    fn sample(&self, thread: &Thread, sample: Sample) -> u32 {
        self.policy.sample(thread, sample)
    }

    fn run_errands(&self, thread: &Thread) {
        self.policy.run_errands(thread);
    }

    fn abandon(&self, is_dropped: &dyn Fn(Method) -> bool) {
        self.queue.withdraw(is_dropped);
    }
}
