//! One runtime with its own heap, statics and threads, and the one way in to it.
//!
//! Whatever the host does that may run managed code goes through [`Instance::cross`]. That attaches the calling thread,
//! starts the time limit, and turns an exception or a stop into an [`Error`], so nothing unwinds into the host.
//!
//! The instance and each thread of the script hold a share of the runtime, and the last to go frees it. The host's
//! handles hold an [`Owner`], which is weak, so one that outlives its instance gives an error and keeps nothing alive.

use crate::host::Host;
use crate::value::{Attempt, Crossing, Failure};
use crate::{Engine, Error, ErrorKind, Object, Options, Result, Stats};
use ilrun_corelib::{Library, LibraryOptions};
use ilrun_gc::Generation;
use ilrun_tiering::Tiers;
use ilrun_vm::{Config, Lifetime, Pin, Ptr, Runtime, Stop, Thread};
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

/// How long a drop gives threads to unwind. Whichever ends last frees the instance.
const PATIENCE_OF_DROP: Duration = Duration::from_secs(2);
/// The same while a thread is in native code, which may never return.
const PATIENCE_WITH_NATIVE_CODE: Duration = Duration::from_millis(100);

/// A .NET runtime with its own heap, statics, threads and compiled code. Any thread may use it, and several at once.
///
/// Dropping it ends its threads, running no `finally` and no finalizer, closes its files and sockets, and gives back
/// its memory. A thread that is inside a host function or a native library of the script's is not waited for: it ends
/// when it returns, and frees the memory then.
pub struct Instance {
    pub(crate) runtime: Arc<Runtime>,
    host: Ptr<Arc<Host>>,
}

impl Instance {
    /// Makes an instance that holds only the core of the class library. No managed code runs.
    pub fn new(engine: &Engine, mut options: Options) -> Result<Instance> {
        let debugger = crate::host::debugging::prepare(&mut options)?;
        let (preloads, place) = (options.tiering.preloads(), crate::cache::place(engine, &options));
        if preloads && options.owns_process {
            ilrun_tiering::start_on_icu(engine.framework(), &options.properties, place.as_ref());
        }
        let beside_host = || Some(std::env::current_exe().ok()?.parent()?.to_owned());
        let folder = options.base_directory.clone().or_else(beside_host).unwrap_or_else(|| PathBuf::from("."));
        let max_bytes = options.max_heap.or_else(|| ilrun_corelib::heap_limit(&options.properties));
        let config = Config {
            framework: engine.framework().to_owned(),
            framework_images: engine.images(),
            app_folder: std::path::absolute(&folder).unwrap_or(folder),
            heap: ilrun_gc::Config {
                stress: options.gc_stress,
                max_bytes,
                is_alone: options.owns_process,
                always_blocks: !ilrun_corelib::allows_concurrent_collection(&options.properties),
                is_repeatable: options.tiering.is_deterministic,
            },
        };
        let library = Library::new(LibraryOptions {
            own_signals: options.own_signals,
            ends_with_process: options.owns_process,
            report_retentions: options.report_retentions,
            repeatable_hashes: options.tiering.is_deterministic,
            resolve_component: Some(|path| ilrun_sdk::Assets::of_component(path).map_err(|cause| cause.to_string())),
        });
        let library =
            Box::new(library.with_properties(options.properties.clone()).with_launcher(options.launcher.clone()));
        let runtime = Runtime::new(config, Box::new(Tiers::new(&options.tiering)), library).map_err(|cause| {
            let folder = engine.framework().display();
            let message =
                format!("cannot use the framework in {folder}: {cause} Name an intact .NET 10 with --framework.");
            Error::new(ErrorKind::Load, message)
        })?;
        let trusted = options.properties.iter().filter(|(name, _)| name == "TRUSTED_PLATFORM_ASSEMBLIES");
        runtime.list_assemblies(trusted.flat_map(|(_, paths)| paths.split(':')).map(Path::new));

        if let Some(place) = place {
            Tiers::start_remembering(&runtime, engine.store(), place, preloads);
        }
        if preloads {
            Tiers::start_preloading(&runtime);
        }

        let host = Arc::new(Host::new(engine, &options));
        runtime.embedder.get_or_init(|| host.clone());
        let instance = Instance { host: runtime.keep(host), runtime };
        instance.host().owner.get_or_init(|| instance.owner());
        debugger.map_or(Ok(()), |debugger| instance.start_debugger(debugger))?;
        options.budget.map_or(Ok(()), |limit| instance.start_budgets(limit))?;
        if options.has_diagnostics_port {
            instance.open_port()?;
        }
        Ok(instance)
    }

    /// Limits the time of each call from now on. One that outlasts it stops the instance with [`ErrorKind::Timeout`].
    pub fn set_timeout(&self, limit: Option<Duration>) {
        self.host().deadlines.set_limit(limit);
    }

    /// A way to stop this instance from anywhere.
    pub fn interrupter(&self) -> Interrupter {
        Interrupter(self.runtime.weak())
    }

    /// Why the instance has stopped, if it has. A thread of the script's may stop it between the host's calls.
    pub fn fault(&self) -> Option<Error> {
        self.runtime.stopped().map(|_| self.stop_error())
    }

    /// Collects all garbage now.
    pub fn collect(&self) -> Result<()> {
        self.collect_generation(Generation::Full)
    }

    /// Collects what has become garbage since the last collection, which is quick enough to do between frames. Once
    /// the survivors have piled up so far that a full collection is due, it begins that one, which goes on beside the script.
    pub fn collect_young(&self) -> Result<()> {
        self.collect_generation(Generation::Young)
    }

    /// Gives the collector some spare time, such as the rest of a frame. It does then what would soon have held up the
    /// script: a young collection, and steps of a full one that is under way or near. It returns as soon as nothing is
    /// left to do, and tells whether a full collection is still unfinished.
    ///
    /// It begins no stop that it expects to overrun the budget, but this is not a guarantee.
    pub fn collect_for(&self, budget: Duration) -> Result<bool> {
        self.enter(|thread| Ok(thread.collect_for(budget)))
    }

    fn collect_generation(&self, generation: Generation) -> Result<()> {
        self.enter(|thread| {
            thread.collect(generation);
            Ok(())
        })
    }

    /// The bytes that objects take, including garbage that has not been collected yet.
    pub fn heap_bytes(&self) -> u64 {
        self.runtime.heap.statistics().used_bytes
    }

    /// Waits until the compiler has dealt with all that has got hot.
    pub fn wait_for_compiler(&self) {
        Tiers::of(&self.runtime).wait_for_compiler();
    }

    /// What the instance has done so far.
    pub fn stats(&self) -> Stats {
        Stats::of(&self.runtime)
    }

    #[inline]
    pub(crate) fn host(&self) -> &Host {
        &self.host
    }

    pub(crate) fn owner(&self) -> Owner {
        Owner { runtime: self.runtime.weak(), host: self.host, _pin: None }
    }

    /// As [`Instance::cross`], for an action that needs only the thread.
    pub(crate) fn enter<T>(&self, action: impl FnOnce(&Thread) -> ilrun_vm::Result<T>) -> Result<T> {
        self.cross(|cx| Ok(action(cx.thread)?))
    }

    /// Runs `action` on the calling thread, as one call under the time limit. Whatever it throws becomes an error.
    #[inline]
    pub(crate) fn cross<T>(&self, action: impl FnOnce(Crossing) -> Attempt<T>) -> Result<T> {
        if self.runtime.stopped().is_some() {
            return Err(self.stop_error());
        }
        let _timed = self.host().deadlines.start(&self.runtime)?;
        // Returning these through each layer would take longer than a short call does.
        let (mut value, mut error) = (None, None);
        let visit = self.runtime.visit(|thread| {
            let budget = self.host().budgets.begin(thread);
            let outcome = thread.catching(|| {
                match action(Crossing { instance: self, thread }) {
                    Ok(result) => value = Some(result),
                    Err(Failure::Host(refusal)) => error = Some(refusal),
                    Err(Failure::Managed(thrown)) => return Err(thrown),
                }
                Ok(())
            });
            if let Ok(Err(exception)) = outcome {
                error = Some(self.thrown_error(thread, exception));
            }
            if let Some(overrun) = budget.and_then(|is_outermost| self.host().budgets.end(thread, is_outermost)) {
                (value, error) = (None, Some(overrun).filter(|_| self.runtime.stopped().is_none()));
            }
        });
        match (visit, value) {
            (Ok(()), Some(value)) => Ok(value),
            (Ok(()), None) => Err(error.unwrap_or_else(|| self.stop_error())),
            (Err(cause), _) => Err(Error::new(ErrorKind::System, format_args!("cannot run a script: {cause}"))),
        }
    }

    #[cold]
    fn thrown_error(&self, thread: &Thread, exception: ilrun_vm::Object) -> Error {
        let object = Object::new(self, exception);
        let described = self.host().sources.describe(thread, exception);
        described.map_or_else(|_| self.stop_error(), |(text, whole)| Error::thrown(&whole, text, Some(object)))
    }

    #[cold]
    pub(crate) fn stop_error(&self) -> Error {
        Error::stopped(
            self.runtime.stopped().unwrap_or(Stop::Abort),
            self.host().fault.get(),
            &self.host().last_stack(),
        )
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        self.runtime.stop(Stop::Closed);
        self.close_sockets();
        Tiers::of(&self.runtime).close();
        Tiers::of(&self.runtime).save();
        self.host().deadlines.close();
        // SAFETY: a handle reaches its pointers only through an instance, or an `Owner` that finds the runtime alive.
        unsafe { self.runtime.release() };
        // Each thread that the script started has a share in the runtime, until it has unwound.
        let start = Instant::now();
        while Arc::strong_count(&self.runtime) > 1 {
            let patience =
                if self.runtime.has_thread_in_native() { PATIENCE_WITH_NATIVE_CODE } else { PATIENCE_OF_DROP };
            if start.elapsed() > patience {
                // If this fails, the last thread still closes everything.
                let _ = self.runtime.visit(ilrun_corelib::reclaim::disconnect);
                break;
            }
            std::thread::sleep(Duration::from_micros(50));
        }
    }
}

impl std::fmt::Debug for Instance {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Instance").field("fault", &self.fault()).finish_non_exhaustive()
    }
}

/// Stops an [`Instance`] from any thread. It does not keep the instance alive.
#[derive(Clone, Debug)]
pub struct Interrupter(Weak<Runtime>);

impl Interrupter {
    /// Ends all the script's threads and calls with [`ErrorKind::Interrupted`], and does not wait for that.
    pub fn interrupt(&self) {
        if let Some(runtime) = self.0.upgrade() {
            runtime.stop(Stop::Interrupted);
        }
    }
}

/// The instance that a handle belongs to. No other can take its address while this exists.
#[derive(Clone)]
pub(crate) struct Owner {
    runtime: Weak<Runtime>,
    host: Ptr<Arc<Host>>,
    /// Keeps what the handle points at from being unloaded.
    _pin: Option<Arc<Pin>>,
}

impl PartialEq for Owner {
    fn eq(&self, other: &Owner) -> bool {
        self.runtime.ptr_eq(&other.runtime)
    }
}

impl Owner {
    /// For a handle to something of this lifetime, which the caller is keeping alive.
    pub fn pinning(self, lifetime: Lifetime) -> Owner {
        Owner { _pin: lifetime.is_collectible().then(|| lifetime.pin().map(Arc::new)).flatten(), ..self }
    }

    #[inline]
    fn is(&self, runtime: &Runtime) -> bool {
        std::ptr::eq(self.runtime.as_ptr(), runtime)
    }

    #[inline]
    pub fn check(&self, instance: &Instance) -> Result<()> {
        let refuse = || Error::new(ErrorKind::WrongInstance, "the handle belongs to another instance");
        if self.is(&instance.runtime) { Ok(()) } else { Err(refuse()) }
    }

    pub fn cross<T>(&self, action: impl FnOnce(Crossing) -> Attempt<T>) -> Result<T> {
        self.with(|instance| instance.cross(action))
    }

    /// Lends the instance, unless it is gone.
    pub fn with<T>(&self, action: impl FnOnce(&Instance) -> Result<T>) -> Result<T> {
        let runtime = self.runtime.upgrade().ok_or_else(|| Error::stopped(Stop::Closed, None, ""))?;
        self.within(&runtime, action)
    }

    /// Lends the instance to code that runs on it, at no cost.
    #[inline]
    pub fn within<T>(&self, runtime: &Runtime, action: impl FnOnce(&Instance) -> T) -> T {
        assert!(self.is(runtime));
        // SAFETY: the pointer is that of a live `Arc`, and the share that this claims is never given up.
        let runtime = unsafe { Arc::from_raw(self.runtime.as_ptr()) };
        action(&ManuallyDrop::new(Instance { runtime, host: self.host }))
    }
}
