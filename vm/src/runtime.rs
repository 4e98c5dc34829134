//! One instance of the runtime, and the traits through which it reaches the crates above it.
//!
//! A [`Runtime`] owns all that a program can change: its types, statics, heap, threads and code. So several can live in one
//! process, and each can be dropped whole. It knows what a method is, but not how to run one. That is up to its [`Executor`]. Its
//! [`CoreLibrary`] supplies the methods that have no IL, and an [`Embedder`] adds those of a host.
//!
//! Each thread that runs on a runtime has a share in it, and the last to let go frees it. The fields are declared in the order in
//! which they must be dropped: what holds handles before the heap, and the arena last, since all else points into it.

use crate::arena::{Arena, Ptr};
use crate::brief::BriefMutex;
use crate::collectible::DynamicMethods;
use crate::events::Events;
use crate::exec::code_map::CodeMap;
use crate::exec::foreign::ForeignThreads;
use crate::exec::safepoint::World;
use crate::exec::type_init::Initializers;
use crate::loader::binder::Binder;
use crate::types::intern::TypeTable;
use crate::{
    Arguments, Assembly, AssemblyName, CoreTypes, Error, Frame, Implementation, Method, Object, Report, Result, Rooted,
    Signature, Stop, Thread, Ty,
};
use ilrun_gc::{Collection, Heap, Tracer};
use rustc_hash::FxHashMap;
use std::any::{Any, TypeId};
use std::num::NonZeroUsize;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock, Weak};

pub struct Config {
    /// The folder that holds `System.Private.CoreLib.dll`.
    pub framework: PathBuf,
    pub framework_images: crate::SharedImages,
    /// Where assemblies that the framework lacks are looked for.
    pub app_folder: PathBuf,
    pub heap: ilrun_gc::Config,
}

/// The tiers, as the virtual machine sees them.
pub trait Executor: Any + Send + Sync {
    /// Runs a method that has IL and no compiled code yet.
    ///
    /// # Safety
    /// As for [`Thread::execute_for`].
    unsafe fn execute(
        &self,
        thread: &Thread,
        caller: crate::Caller,
        method: Method,
        arguments: Arguments,
    ) -> Result<()>;

    /// As [`Executor::execute`] for a managed caller, given what the method's [interpreted entry](Method::interpreted_entry) is.
    ///
    /// # Safety
    /// As there, and the thread has not parked since it read that.
    unsafe fn interpret(&self, thread: &Thread, entry: NonZeroUsize, arguments: Arguments) -> Result<()>;

    /// Hears of a method that is about to be called for the first time, and may give it code. A failure is the call's.
    fn before_first_call(&self, _: Method) -> Result<()> {
        Ok(())
    }

    /// Compiles a method that is about to be called, if it would be on entry. A failure is left for the call to report.
    fn compile_ahead(&self, _: &Thread, _: Method) {}

    /// Does what a method's first call would have to before any of it runs. A failure is left for the call to report.
    fn prepare_ahead(&self, _: &Thread, _: Method) {}

    /// Takes all code of these methods out of use. The world is stopped, and none of them is being compiled.
    fn discard_code(&self, _: &[Method]) {}

    /// Whether the front end may replace a call of this method with its body.
    fn may_splice(&self, _: Method) -> bool {
        true
    }

    /// Runs the filter of one of a suspended frame's handlers, on that frame's locals.
    ///
    /// # Safety
    /// The frame is one of this thread's, as a walk of its stack described it.
    unsafe fn run_filter(&self, thread: &Thread, frame: &Frame, handler: usize) -> Result<bool>;

    /// Interprets the rest of a compiled frame from the start of a block, and leaves the result at the start of its locals.
    /// Declines, and gives false, unless the method's IR has the fingerprint of that which the code was made from.
    ///
    /// # Safety
    /// The locals are as that IR has them there, and belong to the frame that is calling. The method makes no tail call.
    unsafe fn take_over(
        &self,
        thread: &Thread,
        method: Method,
        locals: Arguments,
        block: u32,
        fingerprint: u32,
    ) -> Result<bool>;

    /// Describes an interpreter frame, unless compiled code has replaced it, and gives its caller or zero.
    ///
    /// # Safety
    /// `frame` is the top frame of a live interpreter activation, or a caller that this returned.
    unsafe fn interpreted_frame(&self, frame: usize) -> (Option<Frame>, usize);

    /// Visits the addresses in an interpreter frame that may hold pointers which it still needs. Gives all that belong
    /// to it, and its caller or zero.
    ///
    /// # Safety
    /// As for [`Executor::interpreted_frame`].
    unsafe fn trace_frame(&self, frame: usize, visit: &mut dyn FnMut(Range<usize>)) -> (Range<usize>, usize);

    /// Hears from a [probe](crate::Probe) that has used up the thread's fuel, and says how much to refill on average.
    /// The thread is not at a safepoint, so this must not park or collect.
    fn sample(&self, _: &Thread, _: crate::Sample) -> u32 {
        unreachable!("this executor has made no probes")
    }

    /// Does, at a safepoint, what it has [asked for](Runtime::request_errands).
    fn run_errands(&self, _: &Thread) {}

    /// Gives up work that is waiting to be done for these methods, which the program has dropped.
    fn abandon(&self, _is_dropped: &dyn Fn(Method) -> bool) {}
}

/// The native half of the class library, as the virtual machine sees it.
pub trait CoreLibrary: Any + Send + Sync {
    /// Supplies the body of a method that has none in metadata, or replaces that of a CoreLib method.
    /// It may be called on a background thread, so it must do nothing that the program could notice.
    fn bind(&self, method: Method) -> Result<Option<Implementation>>;

    /// The assembly that a reference in `from` stands for. On a background thread this fails if the answer is
    /// up to the program.
    fn bind_assembly(&self, from: Assembly, name: &AssemblyName) -> Result<Assembly> {
        from.runtime().find_assembly(&name.name)?.ok_or_else(|| Error::missing_assembly(name))
    }

    /// Whether a file that the default context has for a name stands for that name whatever the program does.
    fn owns_file(&self, _: &Runtime, _: &std::path::Path) -> bool {
        false
    }

    /// The C entry point of an `[UnmanagedCallersOnly]` method.
    fn native_entry(&self, thread: &Thread, method: Method) -> Result<usize>;

    /// Why C could not call this method back.
    fn refusal_of(&self, callback: Method) -> crate::Error;

    /// A static method that takes the signature's arguments, then a C function pointer, and calls it.
    fn unmanaged_call(&self, caller: Method, signature: &Signature) -> Result<Method>;

    /// Reports an exception that no frame will catch. The stack that threw it is still in place.
    fn report_unhandled(&self, thread: &Thread, exception: Object) -> Result<()>;

    /// Tells that an exception is about to be thrown, or thrown again.
    fn before_throw(&self, thread: &Thread, exception: Object) -> Result<()>;

    /// Names the objects that the library holds outside handles. The world is stopped.
    fn trace(&self, tracer: &mut Tracer);

    /// Tells that a collection has just ended, and the world is running again.
    fn after_collection(&self, thread: &Thread, collection: Collection);

    /// Has it forget all that has one of these lifetimes, which are about to be freed.
    fn forget(&self, is_freed: &dyn Fn(crate::Lifetime) -> bool);

    /// Tells that the runtime has stopped, so that every wait must end.
    fn after_stop(&self);
}

/// The program that a runtime is embedded in, as the virtual machine sees it.
pub trait Embedder: Send + Sync {
    /// Supplies the body of a method that has none in metadata, ahead of [`CoreLibrary::bind`] and on its terms.
    fn bind(&self, method: Method) -> Result<Option<Implementation>>;

    /// As [`CoreLibrary::trace`], for a collection of this generation.
    fn trace(&self, _: &mut Tracer, _: ilrun_gc::Generation) {}

    /// As [`CoreLibrary::after_collection`].
    fn after_collection(&self, thread: &Thread, collection: Collection);

    /// Hears of a fault, after which the runtime stops.
    fn report(&self, report: Report);

    /// Hears that a thread's call has run past its budget, while its stack is still in place.
    fn after_overrun(&self, _: &Thread) -> Result<()> {
        Ok(())
    }

    /// Hears that a limit is about to unwind a thread. It may do so more than once, and must run no managed code.
    fn before_termination(&self, _: &Thread) {}

    /// As [`CoreLibrary::after_stop`].
    fn after_stop(&self);

    /// Tells that nothing runs any more, and that the heap is about to go.
    fn before_drop(&self, runtime: &Runtime);
}

/// A set of loaded types with their statics, heap and threads.
pub struct Runtime {
    pub config: Config,
    pub library: Box<dyn CoreLibrary>,
    library_type: TypeId,
    /// These free their handles when they are dropped, so they come before the heap.
    pub(crate) dynamic_methods: DynamicMethods,
    pub(crate) units: crate::unloading::Units,
    pub heap: Heap,
    pub executor: Box<dyn Executor>,
    pub events: Events,
    itself: Weak<Runtime>,
    /// The share that keeps it alive until it is released.
    own_share: BriefMutex<Option<Arc<Runtime>>>,
    pub embedder: OnceLock<Arc<dyn Embedder>>,
    pub debugger: OnceLock<Arc<dyn crate::Debugger>>,
    pub(crate) core: OnceLock<CoreTypes>,
    pub(crate) binder: Binder,
    pub(crate) history: crate::loader::history::History,
    /// Where the front end looks for IR before it makes any.
    pub ir_store: OnceLock<Box<dyn Any + Send + Sync>>,
    pub(crate) types: TypeTable,
    pub(crate) signatures: crate::signature::Signatures,
    pub(crate) instantiated: BriefMutex<Vec<Ty>>,
    pub(crate) generic_methods: BriefMutex<FxHashMap<MethodKey, Method>>,
    pub(crate) stubs: BriefMutex<FxHashMap<(usize, &'static str), Method>>,
    pub(crate) interned_strings: BriefMutex<FxHashMap<Box<[u16]>, Rooted>>,
    pub(crate) initializers: Initializers,
    pub(crate) world: World,
    pub(crate) collector: crate::exec::collection::Collector,
    /// The address of the [`Thread`] of each system thread that is attached.
    pub(crate) attached: BriefMutex<FxHashMap<libc::pthread_t, usize>>,
    pub(crate) foreign_threads: ForeignThreads,
    pub(crate) code: Arc<CodeMap>,
    /// Whether the next thread to poll is to call [`Executor::run_errands`].
    pub(crate) has_errands: AtomicBool,
    pub(crate) has_budgets: AtomicBool,
    pub(crate) stop: OnceLock<Stop>,
    is_being_dropped: bool,
    pub(crate) out_of_memory: OnceLock<Rooted>,
    pub(crate) next_thread_statics: AtomicUsize,
    pub(crate) arena: Arena,
    _last: crate::os::TrimOnDrop,
}

type MethodKey = (Method, Box<[Ty]>);

impl Runtime {
    /// Its heap may then be gone already, with all its handles.
    pub fn is_being_dropped(&self) -> bool {
        self.is_being_dropped
    }

    /// Maps CoreLib and loads its core types. No managed code runs. It lives at least until it is
    /// [released](Runtime::release).
    pub fn new(config: Config, executor: Box<dyn Executor>, library: Box<dyn CoreLibrary>) -> Result<Arc<Runtime>> {
        let heap = Heap::new(config.heap)
            .map_err(|cause| Error::raise("System.OutOfMemoryException", format!("cannot reserve a heap: {cause}")))?;
        let runtime = Arc::new_cyclic(|itself| Runtime {
            config,
            heap,
            executor,
            library_type: (&*library as &dyn Any).type_id(),
            library,
            events: Events::default(),
            itself: itself.clone(),
            own_share: BriefMutex::default(),
            dynamic_methods: DynamicMethods::default(),
            units: Default::default(),
            embedder: OnceLock::new(),
            debugger: OnceLock::new(),
            core: OnceLock::new(),
            binder: Binder::default(),
            history: Default::default(),
            ir_store: OnceLock::new(),
            types: TypeTable::default(),
            signatures: Default::default(),
            instantiated: BriefMutex::default(),
            generic_methods: BriefMutex::default(),
            stubs: BriefMutex::default(),
            interned_strings: BriefMutex::default(),
            initializers: Initializers::default(),
            world: World::default(),
            collector: Default::default(),
            attached: BriefMutex::default(),
            foreign_threads: ForeignThreads::default(),
            code: Arc::default(),
            is_being_dropped: false,
            has_errands: false.into(),
            has_budgets: false.into(),
            stop: OnceLock::new(),
            out_of_memory: OnceLock::new(),
            next_thread_statics: AtomicUsize::new(0),
            // SAFETY: it is dropped last, and only if the runtime has been released or never came to be.
            arena: unsafe { Arena::new() },
            _last: crate::os::TrimOnDrop,
        });
        CoreTypes::bootstrap(&runtime)?;
        *runtime.own_share.lock() = Some(runtime.clone());
        Ok(runtime)
    }

    /// Lets the runtime be freed, with all that it has loaded, when the last `Arc` of it is dropped.
    ///
    /// # Safety
    /// From now on its [`Ptr`]s and objects are used only by those who have such an `Arc`, or are lent the runtime.
    pub unsafe fn release(self: &Arc<Runtime>) {
        self.own_share.lock().take();
    }

    #[inline]
    pub fn core(&self) -> &CoreTypes {
        self.core.get().expect("core types are declared before any is loaded")
    }

    /// The library, as the type that it is.
    #[inline]
    pub fn library_as<T: CoreLibrary>(&self) -> &T {
        assert!(self.library_type == TypeId::of::<T>(), "the runtime has another library");
        // SAFETY: just checked, without the call that a downcast makes.
        unsafe { &*std::ptr::from_ref(&*self.library).cast() }
    }

    pub fn pointer(&self) -> Ptr<Runtime> {
        // SAFETY: a runtime exists only in the `Arc` that it was made in, and is its own owner.
        unsafe { Ptr::to(self) }
    }

    /// A share in the runtime, for a thread that may outlive its other owners.
    pub fn shared(&self) -> Arc<Runtime> {
        self.itself.upgrade().expect("nothing runs on a runtime that is being dropped")
    }

    pub fn weak(&self) -> Weak<Runtime> {
        self.itself.clone()
    }

    /// Keeps a value, at a fixed address, as long as the runtime lives.
    pub fn keep<T: Any + Send + Sync>(&self, value: T) -> Ptr<T> {
        self.arena.keep(value)
    }

    /// Whether some thread is in code that a stop cannot end.
    pub fn has_thread_in_native(&self) -> bool {
        self.world.has_thread_in_native()
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        self.foreign_threads.detach_all();
        self.embedder.get().inspect(|embedder| embedder.before_drop(self));
        self.is_being_dropped = true;
    }
}
