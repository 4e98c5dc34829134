//! Counts calls and loop iterations for the tiering policy, and moves a running loop into compiled code.
//!
//! The interpreter decides nothing here. It compares its counters with the [`Thresholds`] inline, since that is cheap,
//! and when one trips it hands them to its [`Tiering`].
//!
//! On-stack replacement works on one loop at a time. The code that [`install_loop`] is given takes the interpreter's
//! frame as it is, and returns the block at which it left the loop, where interpreting goes on. No state is translated,
//! because both tiers keep a variable at the same offset.
//!
//! A loop's header makes a single comparison, of the loop's count with `next_look`. While the loop has no code, that is
//! the count at which to ask the policy again. Once it has, `next_look` is zero, so every arrival enters the code.

use crate::bytecode::Op;
use crate::code::Code;
use crate::frame::Header;
use crate::instances::{Head, Instance};
use crate::{Interpreter, Role};
use ilrun_ir::{BlockId, Counter, PackedBody, Profile};
use ilrun_vm::events::{Event, Unit};
use ilrun_vm::{Caller, Method, Ptr, Registers, Result, Thread};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

/// The counts at which the interpreter turns to its [`Tiering`].
#[derive(Clone, Copy, Debug)]
pub struct Thresholds {
    /// Of a method's [heat](MethodCounters::heat).
    pub calls: u32,
    pub iterations: u32,
}

/// Decides what to compile. It is called on the thread that runs the method, which may be made to wait.
pub trait Tiering: Send + Sync {
    /// A call has found the method's heat at the threshold. This repeats until the method is claimed.
    fn method_is_hot(&self, thread: &Thread, method: MethodCounters);
    /// A loop has reached the threshold. This repeats after as many iterations again, until the loop has code.
    fn loop_is_hot(&self, thread: &Thread, method: MethodCounters, hot_loop: LoopCounters);
    /// An interpreted frame of the method is about to enter the compiled code of one of its loops.
    fn loop_is_entered(&self, thread: &Thread, method: MethodCounters);
    /// An instance is being interpreted though its template has machine code. This must not park the thread.
    fn template_has_code(&self, instance: Method, template: Method);
    /// One instance has made a loop of its template hot by itself.
    fn instance_is_hot(&self, instance: Method);
}

/// What the interpreter has counted of a method. Threads count without locks, and may lose some counts.
#[derive(Clone, Copy)]
pub struct MethodCounters<'a>(&'a Code);

impl MethodCounters<'_> {
    pub fn method(self) -> Method {
        self.0.body.method
    }

    pub fn calls(self) -> u32 {
        self.0.body.profile.count_in_this_run(BlockId(0))
    }

    /// One for each call, and whatever [`MethodCounters::add_heat`] has added.
    pub fn heat(self) -> u32 {
        self.0.prologue().heat.get()
    }

    /// Gives the sum.
    pub fn add_heat(self, amount: u32) -> u32 {
        self.0.prologue().heat.add(amount)
    }

    /// Has the method count up to the threshold once more.
    pub fn cool(self) {
        self.0.prologue().heat.reset();
    }

    /// How often it has entered any block in this run.
    pub fn blocks_run(self) -> u64 {
        let profile = &self.0.body.profile;
        (0..profile.blocks.len() as u32).map(|block| u64::from(profile.count_in_this_run(BlockId(block)))).sum()
    }

    /// The size of its IR, in bytes of the packed form.
    pub fn size(self) -> usize {
        self.0.body.packed_size()
    }

    /// Answers true only the first time that it is asked.
    pub fn offer(self) -> bool {
        !self.0.was_offered.swap(true, Relaxed)
    }

    pub fn is_claimed(self) -> bool {
        self.0.was_requested.load(Relaxed)
    }

    /// Answers true only once for each time that it gets hot, to the thread that is then to ask for the method's compilation.
    pub fn claim(self) -> bool {
        !self.0.was_requested.swap(true, Relaxed)
    }
}

/// What the interpreter has counted of a loop, over all calls of its method.
#[derive(Clone, Copy)]
pub struct LoopCounters<'a>(&'a Loop, u32);

impl LoopCounters<'_> {
    pub fn header(self) -> BlockId {
        self.0.header
    }

    pub fn iterations(self) -> u32 {
        self.1
    }

    /// As [`MethodCounters::claim`].
    pub fn claim(self) -> bool {
        !self.0.was_requested.swap(true, Relaxed)
    }
}

pub struct Loop {
    pub header: BlockId,
    pub iterations: Ptr<Counter>,
    /// The count at which to look at the loop next.
    pub next_look: AtomicU32,
    entry: AtomicUsize,
    /// In a template, the address of the instance that was running at the last look.
    last_instance: AtomicUsize,
    was_requested: AtomicBool,
    was_entered: AtomicBool,
}

impl Loop {
    pub fn new(body: Ptr<PackedBody>, header: BlockId) -> Loop {
        let iterations = body.map(|body| &body.profile.blocks[header.0 as usize]);
        let (was_requested, was_entered) = (false.into(), false.into());
        Loop {
            header,
            iterations,
            next_look: 0.into(),
            entry: 0.into(),
            last_instance: 0.into(),
            was_requested,
            was_entered,
        }
    }
}

/// Makes interpreted frames that reach a loop's header go on in compiled code.
///
/// # Safety
/// `entry` is registered code for this loop: it takes the address of the frame's locals, and returns a block. It
/// stays as long as [`Method::redirect`] asks.
pub unsafe fn install_loop(method: Method, header: BlockId, entry: usize) {
    let code = Code::of(method);
    let mut loops = code.iter().flat_map(|code| code.loops());
    if let Some(state) = loops.find(|state| state.header == header) {
        state.entry.store(entry, Release);
        state.next_look.store(0, Release);
    }
}

/// As [`MethodCounters::claim`], for any thread. Also gives the method's calls.
pub fn claim(method: Method) -> Option<u32> {
    Code::of(method).and_then(|code| MethodCounters(&code).claim().then(|| MethodCounters(&code).calls()))
}

/// Makes interpreted frames stay in the interpreter at a loop's header.
pub fn withdraw_loop(method: Method, header: BlockId) {
    let code = Code::of(method);
    let loops = code.iter().flat_map(|code| code.loops());
    loops.filter(|state| state.header == header).for_each(|state| state.entry.store(0, Release));
}

/// Makes interpreted callers interpret a method, whatever code it has, until it gets hot again. `age` is to see
/// to it that its counts so far do not make it so.
pub fn profile_again(method: Method, age: impl FnOnce(&Profile)) {
    let Some(code) = Code::of(method) else { return };
    age(&code.body.profile);
    code.prologue().heat.reset();
    code.loops().iter().for_each(|state| state.next_look.store(0, Relaxed));
    code.was_requested.store(false, Relaxed);
    code.make_enterable();
}

impl Interpreter {
    #[inline(always)]
    pub(crate) fn call_threshold(&self) -> u32 {
        self.warm_calls.load(Relaxed)
    }

    /// From now on, turns to its [`Tiering`] at these counts, and not only at those of its role.
    pub fn lower_thresholds(&self, thresholds: Thresholds) {
        self.warm_calls.store(thresholds.calls, Relaxed);
        self.warm_iterations.store(thresholds.iterations, Relaxed);
    }

    /// Reports a method whose heat has reached the threshold for calls.
    #[cold]
    pub(crate) fn request_method(&self, thread: &Thread, code: &Code) {
        if let Role::FirstTier(_, tiering) = &self.role {
            tiering.method_is_hot(thread, MethodCounters(code));
        }
    }

    #[cold]
    pub(crate) fn offer_shared_code(&self, instance: &Head) {
        if let Role::FirstTier(_, tiering) = &self.role {
            tiering.template_has_code(instance.method, instance.prologue.code.body.method);
        }
    }

    /// Looks at a loop whose count has reached [`Loop::next_look`]. If the frame has moved on, gives where to.
    ///
    /// # Safety
    /// `frame` is the thread's top frame, and is at this loop's header.
    #[inline(never)]
    pub(crate) unsafe fn look_at_loop(
        &self,
        thread: &Thread,
        frame: *mut Header,
        state: &Loop,
    ) -> Result<Option<*const Op>> {
        // SAFETY: the caller's promise.
        let (code, locals, is_filter) = unsafe { ((*frame).code, (*frame).locals, (*frame).is_filter) };
        let (Role::FirstTier(thresholds, tiering), false) = (&self.role, is_filter) else { return Ok(None) };
        let (body, entry) = (code.body, state.entry.load(Acquire));
        if entry == 0 {
            let (count, warm) = (body.profile.count_in_this_run(state.header), self.warm_iterations.load(Relaxed));
            // Installing code may race with this store; the next look then finds it.
            let ahead = [warm, thresholds.iterations].into_iter().find(|&threshold| count < threshold);
            let step = ahead.map_or(thresholds.iterations, |threshold| threshold - count);
            state.next_look.store(state.iterations.get().saturating_add(step), Relaxed);
            if count >= warm {
                tiering.loop_is_hot(thread, MethodCounters(&code), LoopCounters(state, count));
            }
            if count >= thresholds.iterations && body.method.has_blanks() {
                // SAFETY: it is a template's frame.
                return Ok(unsafe { leave_template(&**tiering, frame, state) });
            }
            return Ok(None);
        }

        state.next_look.store(0, Relaxed);
        self.osr_entries.fetch_add(1, Relaxed);
        let events = &thread.runtime().events;
        if events.is_observed() && !state.was_entered.swap(true, Relaxed) {
            let loop_offset = Some(PackedBody::open(body).block(state.header).il_offset);
            events.emit(Event::LoopEntered(Unit { method: body.method, loop_offset }));
        }
        tiering.loop_is_entered(thread, MethodCounters(&code));
        // The thread may have parked meanwhile, and the code been replaced.
        let entry = state.entry.load(Acquire);
        if entry == 0 {
            return Ok(None);
        }
        let mut registers = Registers::default();
        registers.integers[0] = locals.0 as u64;
        // SAFETY: this is what `install_loop` was promised, and the frame is ours.
        unsafe {
            (*frame).is_replaced = true;
            thread.enter_compiled(Caller::Managed, entry, &mut registers)?;
            (*frame).is_replaced = false;
        }
        thread.note_loop_left();
        Ok(Some(code.start_of(BlockId(registers.integers[0] as u32))))
    }
}

/// A template's loops get no code. So a frame that spins in one moves to its instance's own bytecode, which has the same
/// blocks and registers. Gives where it goes on.
///
/// # Safety
/// `frame` is the thread's top frame, runs a template, and is at this loop's header.
unsafe fn leave_template(tiering: &dyn Tiering, frame: *mut Header, state: &Loop) -> Option<*const Op> {
    // SAFETY: the caller's promise.
    let instance = unsafe { Instance::of(frame) }.head().method;
    if state.last_instance.swap(instance.address(), Relaxed) == instance.address() {
        tiering.instance_is_hot(instance);
    }
    let own = Code::of(instance)?;
    let next = own.start_of(state.header);
    // SAFETY: the frame is ours.
    unsafe { ((*frame).code, (*frame).ip) = (own, next) };
    Some(next)
}
