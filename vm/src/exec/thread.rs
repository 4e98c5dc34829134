//! The state of one thread that runs managed code. Compiled code keeps its address in a register.
//!
//! **Three stacks.** Rust and compiled code share the *native* stack. Interpreter frames, and the arguments of any call that
//! crosses tiers, lie on the *frame* stack, so that deep interpreted recursion takes no native stack. `localloc` takes from
//! the *scratch* stack, which spares compiled frames a variable size. What is below the top of each is in use, and is a root.
//!
//! **One word for every interruption.** Prologues and loops compare the stack pointer with `stack_limit`. A full stack fails
//! that test, and so does every stack once another thread has raised the limit to ask for a poll. So one comparison serves
//! stack overflow, collections and stopping, and no signal is needed.
//!
//! **Who may touch it.** A `Thread` is not `Sync`. Other threads use `stack_limit`, `is_parked` and `is_in_native`, and the
//! collector reads the rest only while this thread is [parked](super::safepoint). The fields that compiled code uses come
//! first, so that their offsets are short.

use super::abi::SPILL_WORDS;
use super::c_side::CSide;
use super::stack_walk::Activation;
use crate::arch::{Landing, SavedRegisters};
use crate::arena::{Aliased, Ptr};
use crate::{Cause, Error, Fault, Object, Report, Result, Runtime, Stop, Ty, os};
use ilrun_gc::Allocator;
use memmap2::MmapMut;
use std::any::{Any, TypeId};
use std::cell::{Cell, OnceCell, RefCell, UnsafeCell};
use std::io;
use std::mem::{MaybeUninit, offset_of};
use std::ops::{Deref, Range};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

/// The interpreter's stack is as large as the native one, within these bounds.
const SMALLEST_FRAME_STACK: usize = 64 << 20;
const LARGEST_FRAME_STACK: usize = 4 << 30;
/// Native stack that is kept for the runtime and for native code, which do not check.
const NATIVE_RESERVE: usize = 512 << 10;
/// What `TryEnsureSufficientExecutionStack` wants to be left of each stack.
const SUFFICIENT_STACK: usize = 128 << 10;

#[repr(C)]
pub struct Thread {
    /// The lowest stack pointer allowed. Another thread raises it to the maximum to ask for a poll.
    pub(super) stack_limit: AtomicUsize,
    /// What [probes](super::sampling) take from.
    pub(super) fuel: Cell<i32>,
    pub(super) should_leave_loop: Cell<u32>,
    /// The method that an indirect call is entering, or the result of a helper that preserved all registers.
    pub(super) callee: Cell<usize>,
    pub(super) allocator: UnsafeCell<Allocator>,
    /// The frame of the stub through which compiled code last entered the runtime.
    pub(super) exit_frame: Cell<usize>,
    /// The exception on its way to a handler, and where it will be caught.
    pub(super) exception: Cell<Option<Object>>,
    pub(super) target: Cell<u64>,
    /// Which of a compiled function's handlers a landing pad should enter.
    pub(super) handler: Cell<u32>,
    pub(crate) landing: Cell<Landing>,
    /// The end of what is in use of the interpreter's stack, and of the stack for `localloc`.
    pub(super) frames_top: Cell<usize>,
    pub(super) scratch_top: Cell<usize>,
    pub(crate) activation: Cell<*const Activation>,
    /// The activation whose callee is [holding no references](Thread::holding_no_references), or null.
    pub(crate) empty_handed_callee_of: Cell<*const Activation>,
    runtime: Ptr<Runtime>,
    pub(super) frames: Range<usize>,
    pub(super) scratch: Range<usize>,
    pub(super) native_stack: Range<usize>,
    /// Whether the collector need not wait for it, and what its registers then held.
    pub(crate) is_parked: AtomicBool,
    pub(crate) parked_registers: Cell<MaybeUninit<SavedRegisters>>,
    /// Whether it is in code that the runtime cannot make return.
    pub(crate) is_in_native: AtomicBool,
    pub c: CSide,
    system_id: libc::pthread_t,
    /// What tools know it by.
    pub kernel_id: u32,
    pub(super) statics: RefCell<Vec<Option<Object>>>,
    /// The blocks among those that are roots.
    pub(super) lasting_statics: RefCell<Vec<Object>>,
    /// The places of the others, whose types can be unloaded, with the handles through which their keepers keep them.
    collectible_statics: RefCell<Vec<(usize, ilrun_gc::Handle)>>,
    /// The collectible methods that it is [on its way into](Thread::entering).
    pub(crate) entering: RefCell<Vec<crate::Method>>,
    /// The address and length of `statics`, for compiled code.
    statics_slice: Cell<[usize; 2]>,
    /// Whether the next throw adds to its exception's stack trace, as after an `await`.
    pub continues_trace: Cell<bool>,
    pub(super) raise_depth: Cell<u32>,
    pub(super) budget: super::budget::Budget,
    /// Decides the size of the next refill of fuel.
    pub(super) refills: Cell<u32>,
    /// What the class library's native half keeps for each thread.
    library_state: OnceCell<(TypeId, Box<dyn Any>)>,
    _stacks: MmapMut,
    pub(super) spill: UnsafeCell<MaybeUninit<[u64; SPILL_WORDS]>>,
}

/// Where compiled code finds the fields.
impl Thread {
    pub const STACK_LIMIT_OFFSET: u32 = offset_of!(Thread, stack_limit) as u32;
    pub const CURSORS_OFFSET: u32 = (offset_of!(Thread, allocator) + Allocator::CURSORS_OFFSET) as u32;
    pub const LIMITS_OFFSET: u32 = (offset_of!(Thread, allocator) + Allocator::LIMITS_OFFSET) as u32;
    pub const FUEL_OFFSET: u32 = offset_of!(Thread, fuel) as u32;
    pub const LEAVE_LOOP_OFFSET: u32 = offset_of!(Thread, should_leave_loop) as u32;
    pub const CALLEE_OFFSET: u32 = offset_of!(Thread, callee) as u32;
    pub const EXCEPTION_OFFSET: u32 = offset_of!(Thread, exception) as u32;
    pub const TARGET_OFFSET: u32 = offset_of!(Thread, target) as u32;
    pub const HANDLER_OFFSET: u32 = offset_of!(Thread, handler) as u32;
    pub const SCRATCH_TOP_OFFSET: u32 = offset_of!(Thread, scratch_top) as u32;
    pub const STATICS_OFFSET: u32 = offset_of!(Thread, statics_slice) as u32;
    pub const SPILL_OFFSET: u32 = offset_of!(Thread, spill) as u32;
    pub const EXIT_FRAME_OFFSET: u32 = offset_of!(Thread, exit_frame) as u32;
    pub const ERRNO_OFFSET: u32 = offset_of!(Thread, c.errno) as u32;
    pub const LAST_ERROR_OFFSET: u32 = offset_of!(Thread, c.last_error) as u32;
    pub const C_STUB_OFFSET: u32 = offset_of!(Thread, c.stub) as u32;
    pub const C_FUNCTION_OFFSET: u32 = offset_of!(Thread, c.function) as u32;
}

/// The calling thread's membership of a runtime. Dropping it leaves the runtime.
pub struct Attached<'runtime> {
    thread: Aliased<Thread>,
    runtime: &'runtime Runtime,
}

impl Deref for Attached<'_> {
    type Target = Thread;
    fn deref(&self) -> &Thread {
        &self.thread
    }
}

impl Drop for Attached<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            // Other threads may be waiting for this one.
            self.thread.stop(Stop::Abort);
        }
        self.runtime.leave(&self.thread);
    }
}

impl Runtime {
    /// Lets the calling thread run managed code. From now on collections wait for it, so it must do
    /// whatever may take long inside [`Thread::blocking`].
    pub fn attach(&self) -> io::Result<Attached<'_>> {
        let stack = os::native_stack()?;
        super::foreign::offer_own_stack(stack.clone());
        Ok(Attached { thread: self.join(stack)?, runtime: self })
    }

    /// Its frame is large, and must not become part of one on a small stack.
    #[inline(never)]
    pub(super) fn join(&self, native_stack: Range<usize>) -> io::Result<Aliased<Thread>> {
        let [frames_size, scratch_size] = side_stack_sizes(native_stack.len());
        let mut stacks = os::reserve(frames_size + scratch_size)?;
        let frames = stacks.as_mut_ptr() as usize;
        let scratch = frames + frames_size;
        let thread = Aliased::from(Box::new(Thread {
            // The first check polls, which sets the true limit.
            stack_limit: usize::MAX.into(),
            allocator: UnsafeCell::default(),
            callee: Cell::new(0),
            exit_frame: Cell::new(0),
            exception: Cell::new(None),
            target: Cell::new(0),
            handler: Cell::new(0),
            landing: Cell::default(),
            frames_top: Cell::new(frames),
            scratch_top: Cell::new(scratch),
            activation: Cell::new(std::ptr::null()),
            empty_handed_callee_of: Cell::new(std::ptr::null()),
            runtime: self.pointer(),
            frames: frames..scratch,
            scratch: scratch..scratch + scratch_size,
            native_stack,
            is_parked: false.into(),
            parked_registers: Cell::new(MaybeUninit::new(SavedRegisters::default())),
            is_in_native: false.into(),
            c: CSide::new(),
            system_id: os::thread_id(),
            // SAFETY: it has no requirements.
            kernel_id: unsafe { libc::gettid() } as u32,
            statics: RefCell::default(),
            lasting_statics: RefCell::default(),
            collectible_statics: RefCell::default(),
            entering: RefCell::default(),
            statics_slice: Cell::default(),
            continues_trace: Cell::new(false),
            raise_depth: Cell::new(0),
            budget: Default::default(),
            fuel: Cell::new(0),
            should_leave_loop: Cell::new(0),
            refills: Cell::new(0),
            library_state: OnceCell::new(),
            _stacks: stacks,
            spill: UnsafeCell::new(MaybeUninit::uninit()),
        }));
        self.world.add(&thread);
        self.attached.lock().insert(thread.system_id, thread.id());
        Ok(thread)
    }

    pub(super) fn leave(&self, thread: &Thread) {
        thread.retire_allocator();
        thread.forget_statics(|_| true);
        self.attached.lock().remove(&thread.system_id);
        self.world.remove(thread);
    }

    /// Runs `action` with the calling thread's [`Thread`], or with none if it may not run managed code now.
    pub fn with_current_thread<T>(&self, action: impl FnOnce(Option<&Thread>) -> T) -> T {
        let address = self.attached.lock().get(&os::thread_id()).copied();
        // SAFETY: the address is that of the calling thread's own state, which is listed only while it lives.
        let thread = address.map(|address| unsafe { &*(address as *const Thread) });
        action(thread.filter(|thread| !thread.is_parked.load(Relaxed) && !self.is_scouting()))
    }
}

/// The sizes of the frame stack and the scratch stack that go with a native one. A confined process pays for stack that
/// it never touches, so there the two together are only as large as the native one.
fn side_stack_sizes(native: usize) -> [usize; 2] {
    let sizes = if ilrun_gc::is_confined() {
        [native / 4 * 3, native / 4]
    } else {
        [native.max(SMALLEST_FRAME_STACK), (native / 2).max(SMALLEST_FRAME_STACK / 4)]
    };
    sizes.map(|size| size.min(LARGEST_FRAME_STACK).next_multiple_of(64))
}

/// Near enough to the stack pointer.
#[inline(always)]
pub(super) fn stack_position() -> usize {
    let marker = MaybeUninit::<u8>::uninit();
    marker.as_ptr() as usize
}

impl Thread {
    #[inline]
    pub fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    /// Tells this thread from all others that are alive.
    #[inline]
    pub fn id(&self) -> usize {
        std::ptr::from_ref(self) as usize
    }

    /// # Safety
    /// This is the calling thread, or a parked one and the world is stopped. `action` does not use the thread.
    #[inline]
    pub(super) unsafe fn with_allocator<T>(&self, action: impl FnOnce(&mut Allocator) -> T) -> T {
        // SAFETY: the caller's promise.
        action(unsafe { &mut *self.allocator.get() })
    }

    /// Gives its allocation buffers back, so that the heap's figures count all that it has allocated.
    pub fn retire_allocator(&self) {
        // SAFETY: only its own thread and the collector have a `Thread`, and the heap knows nothing of threads.
        unsafe { self.with_allocator(|allocator| self.runtime().heap.retire(allocator)) }
    }

    pub fn allocated_bytes(&self) -> u64 {
        // SAFETY: as in `retire_allocator`.
        unsafe { self.with_allocator(|allocator| allocator.allocated_bytes()) }
    }

    /// How many of those the heap's counters lack.
    pub fn unreported_bytes(&self) -> u64 {
        // SAFETY: as in `retire_allocator`.
        unsafe { self.with_allocator(|allocator| allocator.unreported_bytes()) }
    }

    /// Lets it allocate a little past the heap's limit, as the thread that frees memory must.
    pub fn allow_overdraft(&self) {
        // SAFETY: as in `retire_allocator`.
        unsafe { self.with_allocator(|allocator| allocator.may_overdraw = true) }
    }

    /// What the class library's native half keeps for this thread.
    #[inline]
    pub fn library_state<T: Any + Default>(&self) -> &T {
        let (ty, state) = self.library_state.get_or_init(|| (TypeId::of::<T>(), Box::<T>::default()));
        assert!(*ty == TypeId::of::<T>(), "the thread has another library's state");
        // SAFETY: just checked, without the call that a downcast makes.
        unsafe { &*std::ptr::from_ref(&**state).cast() }
    }

    /// The end of what is in use of the frame stack.
    #[inline(always)]
    pub fn frames_top(&self) -> usize {
        self.frames_top.get()
    }

    /// # Safety
    /// `top` is in the frame stack, with all that is in use below it.
    #[inline(always)]
    pub unsafe fn set_frames_top(&self, top: usize) {
        self.frames_top.set(top);
    }

    /// The end of what is in use of the scratch stack.
    #[inline(always)]
    pub fn scratch_top(&self) -> usize {
        self.scratch_top.get()
    }

    /// # Safety
    /// `top` came from [`Thread::scratch_top`], and what was allocated since is no longer used.
    #[inline(always)]
    pub unsafe fn release_scratch(&self, top: usize) {
        self.scratch_top.set(top);
    }

    pub(super) fn true_stack_limit(&self) -> usize {
        self.native_stack.start + NATIVE_RESERVE.min(self.native_stack.len() / 2)
    }

    /// The end of the interpreter's stack, less the argument registers that a call may take with it.
    #[inline]
    pub fn frames_limit(&self) -> usize {
        self.frames.end - size_of::<crate::Registers>()
    }

    /// Whether [`Thread::poll`] has something to do.
    #[inline(always)]
    pub fn should_poll(&self) -> bool {
        stack_position() < self.stack_limit.load(Relaxed)
    }

    /// A safepoint: waits for a collection, and unwinds if the stack is full or the runtime is stopping.
    #[inline]
    pub fn poll(&self) -> Result<()> {
        if self.should_poll() { self.answer_poll() } else { Ok(()) }
    }

    #[cold]
    pub(super) fn answer_poll(&self) -> Result<()> {
        self.stack_limit.store(self.true_stack_limit(), std::sync::atomic::Ordering::SeqCst);
        self.blocking(|| ());
        if let Some(reason) = self.runtime().stopped() {
            return Err(self.stop(reason));
        }
        if self.runtime().has_errands.swap(false, std::sync::atomic::Ordering::SeqCst) {
            self.runtime().executor.run_errands(self);
        }
        self.runtime().debugger.get().map_or(Ok(()), |debugger| debugger.at_poll(self))?;
        if stack_position() < self.true_stack_limit() { Err(self.overflow_stack()) } else { Ok(()) }
    }

    /// Whether there is room on both stacks for a typical chain of calls.
    pub fn has_sufficient_stack(&self) -> bool {
        stack_position() > self.true_stack_limit() + SUFFICIENT_STACK.min(self.native_stack.len() / 4)
            && self.frames_top.get() + SUFFICIENT_STACK < self.frames.end
    }

    /// How much of the native stack is in use.
    pub fn native_stack_used(&self) -> usize {
        self.native_stack.end - stack_position()
    }

    /// Reports a full stack, and stops the runtime.
    #[cold]
    pub fn overflow_stack(&self) -> Error {
        if self.runtime().debugger.get().is_some_and(|debugger| debugger.takes_overflow()) {
            return self.terminate();
        }
        self.abort(Report::new(Cause::StackOverflow, format!("Stack overflow.\n{}", self.describe_stack())))
    }

    /// Zeroed memory for `localloc`. It is freed by putting `scratch_top` back.
    pub(super) fn allocate_scratch(&self, size: usize) -> Result<usize> {
        let start = self.scratch_top.get();
        if size > self.scratch.end - start {
            return Err(self.overflow_stack());
        }
        self.scratch_top.set(start + size.next_multiple_of(16));
        // SAFETY: the range lies in the scratch stack, above all that is in use.
        unsafe { (start as *mut u8).write_bytes(0, size) };
        Ok(start)
    }

    /// Lets go of the blocks of collectible types at some places. This is the calling thread, or a parked one.
    pub(crate) fn forget_statics(&self, is_unwanted: impl Fn(usize) -> bool) {
        for (index, handle) in
            self.collectible_statics.borrow_mut().extract_if(.., |&mut (index, _)| is_unwanted(index))
        {
            self.statics.borrow_mut()[index] = None;
            // SAFETY: the handle is this thread's own, and has just been forgotten.
            unsafe { self.runtime().heap.free_handle(handle) };
        }
    }

    /// The object that holds this thread's copy of a type's `[ThreadStatic]` fields.
    pub fn statics_of(&self, owner: Ty) -> Result<Object> {
        let (ty, index) = owner.statics()?.per_thread.ok_or(Fault::NullReference)?;
        if let Some(&Some(block)) = self.statics.borrow().get(index) {
            return Ok(block);
        }
        let block = self.new_object(ty)?;
        match owner.lifetime.retain_for_now(block) {
            Some(handle) => self.collectible_statics.borrow_mut().push((index, handle)),
            None => self.lasting_statics.borrow_mut().push(block),
        }
        let mut blocks = self.statics.borrow_mut();
        let length = blocks.len().max(index + 1);
        blocks.resize(length, None);
        self.statics_slice.set([blocks.as_ptr() as usize, length]);
        Ok(*blocks[index].insert(block))
    }
}
