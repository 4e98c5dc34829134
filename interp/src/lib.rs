//! The first tier: runs a method's IR at once, and counts what it does.
//!
//! The IR is flattened into register bytecode whose operands are frame offsets. Calls between interpreted
//! methods stay inside one loop, on a stack of their own. When a counter trips, the interpreter tells its
//! [`Tiering`], and carries on; it knows nothing else of the compiler.

mod bytecode;
mod code;
mod emit;
mod frame;
mod fuse;
mod hot;
mod instances;
mod relocatable;
mod roots;
mod run;
mod tail_calls;

pub use hot::{LoopCounters, MethodCounters, Thresholds, Tiering, claim, install_loop, profile_again, withdraw_loop};

use code::{Code, Prologue};
use frame::Header;
use ilrun_ir::{BlockId, Prepared};
use ilrun_vm::events::Event;
use ilrun_vm::{Arguments, Caller, Frame, Method, Ptr, Result, Thread};
use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

/// What the interpreter is there for.
pub enum Role {
    /// It runs everything, and counts nothing.
    Only,
    /// It runs each method until that is compiled, and reports what gets hot.
    FirstTier(Thresholds, Arc<dyn Tiering>),
    /// It runs only what it is given, and sends each call back to the runtime.
    Fallback,
}

/// The memory that a method's bytecode takes, if it has any.
pub fn bytecode_bytes(method: Method) -> usize {
    Code::of(method).map_or(0, |code| code.bytes())
}

pub struct Interpreter {
    role: Role,
    /// The [`Thresholds`] as they stand now.
    warm_calls: AtomicU32,
    warm_iterations: AtomicU32,
    methods_entered: AtomicU64,
    osr_entries: AtomicU64,
}

impl Interpreter {
    pub fn new(role: Role) -> Interpreter {
        let counts = if let Role::FirstTier(it, _) = role { [it.calls, it.iterations] } else { [u32::MAX; 2] };
        let [warm_calls, warm_iterations] = counts.map(AtomicU32::new);
        Interpreter { role, warm_calls, warm_iterations, methods_entered: 0.into(), osr_entries: 0.into() }
    }

    /// Interprets a method that has IL, on the arguments at the top of the thread's stack.
    ///
    /// # Safety
    /// As for [`Thread::execute_for`].
    pub unsafe fn run(&self, thread: &Thread, caller: Caller, method: Method, arguments: Arguments) -> Result<()> {
        let prologue = self.enterable(method)?;
        // SAFETY: the arguments are the method's, with room for a header below and nothing in use above.
        unsafe { run::run(self, thread, caller, Header::for_call(thread, prologue, arguments)?) }
    }

    /// # Safety
    /// As for [`ilrun_vm::Executor::interpret`].
    #[inline(always)]
    pub unsafe fn enter(&self, thread: &Thread, entry: NonZeroUsize, arguments: Arguments) -> Result<()> {
        // SAFETY: an interpreted entry is a prologue, and the rest is as for `run`.
        unsafe {
            let prologue = Ptr::from_address(entry.get()).unwrap_unchecked();
            run::run(self, thread, Caller::Managed, Header::for_call(thread, prologue, arguments)?)
        }
    }

    /// Makes a method's code, unless it has some. Any thread may, ahead of the first call.
    pub fn prepare(&self, prepared: &Prepared) {
        let (body, counts) = (prepared.packed(), self.counts());
        if body.method.bytecode.is_set() {
            return;
        }
        body.method.bytecode.set(match prepared.stored_bytecode() {
            // SAFETY: the store vouches for both.
            Some((stored, symbols)) => unsafe { relocatable::link(stored, body, symbols, counts) },
            None => {
                let symbols = prepared.symbols_for_storing();
                let emitted = emit::emit(prepared.body(), counts, symbols.is_some());
                if let Some(stored) = symbols.and_then(|symbols| relocatable::store(&emitted, &body, symbols)) {
                    prepared.store_bytecode(stored);
                }
                emitted.into_code(body, counts)
            }
        });
    }

    /// Makes interpreted calls of an instantiation run its template.
    ///
    /// # Safety
    /// That is its [template](Method::template).
    pub unsafe fn share(&self, instance: Method, template: Method) -> Result<()> {
        // SAFETY: the caller's promise.
        self.enterable(template).map(|prologue| unsafe { instances::Instance::attach(instance, prologue.code) })
    }

    /// Runs a filter on the locals of a suspended frame of either tier.
    ///
    /// # Safety
    /// As for [`ilrun_vm::Executor::run_filter`].
    pub unsafe fn run_filter(&self, thread: &Thread, frame: &Frame, handler: usize) -> Result<bool> {
        let (code, mut verdict) = (self.code(frame.method)?, 0_i64);
        let filter = code.handlers()[handler].1.expect("the handler has a filter, and protects code that ran");
        // SAFETY: a frame whose method has a filter keeps what the filter uses in the interpreter's layout.
        unsafe {
            let header = Header::borrowing(thread, code, frame.locals as *mut u8, filter, (&raw mut verdict).cast())?;
            (*header).is_filter = true;
            run::run(self, thread, Caller::Runtime, header)?
        };
        Ok(verdict as i32 == 1)
    }

    /// # Safety
    /// As for [`ilrun_vm::Executor::take_over`], whose IR this is.
    pub unsafe fn take_over(&self, thread: &Thread, method: Method, locals: Arguments, block: BlockId) -> Result<()> {
        // SAFETY: the caller's promise, and every frame has room for its result.
        unsafe {
            let header = Header::borrowing(thread, self.code(method)?, locals.0, block, locals.0)?;
            run::run(self, thread, Caller::Managed, header)
        }
    }

    /// Describes a frame, unless compiled code has replaced it, and gives its caller or zero.
    ///
    /// # Safety
    /// `frame` is a live frame of this interpreter.
    pub unsafe fn describe(&self, frame: usize) -> (Option<Frame>, usize) {
        // SAFETY: the caller's promise.
        let header = unsafe { &*(frame as *const Header) };
        ((!header.is_replaced).then(|| header.describe()), header.caller as usize)
    }

    /// Visits the addresses in a frame that may hold pointers which it still needs. Gives all that belong to it, with
    /// the room for a callee's header, and its caller or zero.
    ///
    /// # Safety
    /// `frame` is a live frame of this interpreter.
    pub unsafe fn trace_frame(&self, frame: usize, visit: &mut dyn FnMut(Range<usize>)) -> (Range<usize>, usize) {
        // SAFETY: the caller's promise.
        let header = unsafe { &*(frame as *const Header) };
        self.trace(header, visit);
        (frame..header.end + size_of::<Header>(), header.caller as usize)
    }

    /// How many methods have been entered here.
    pub fn methods_entered(&self) -> u64 {
        self.methods_entered.load(Relaxed)
    }

    /// How often a running loop has moved into compiled code.
    pub fn osr_entries(&self) -> u64 {
        self.osr_entries.load(Relaxed)
    }

    fn counts(&self) -> bool {
        matches!(self.role, Role::FirstTier(..))
    }

    fn code(&self, method: Method) -> Result<Ptr<Code>> {
        if let Some(code) = Code::of(method) {
            return Ok(code);
        }
        self.prepare(&Prepared::new(&method)?);
        Ok(Code::of(method).expect("set just above"))
    }

    /// The method's code, which interpreted callers will from now on enter directly.
    fn enterable(&self, method: Method) -> Result<Ptr<Prologue>> {
        if let Some(prologue) = Prologue::enterable(method) {
            return Ok(prologue);
        }
        let code = self.code(method)?;
        if !code.was_entered.swap(true, Relaxed) {
            self.methods_entered.fetch_add(1, Relaxed);
            method.runtime().events.emit(Event::Interpreted(method));
            code.make_enterable();
            // It may have been compiled before it was ever entered.
            method.prefer_compiled();
        }
        Ok(code.prologue())
    }
}
