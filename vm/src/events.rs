//! What a runtime tells those who watch it: the life of each method, assembly loads and collections.
//!
//! While nobody watches, an event costs one load and a branch, and none is raised on a hot path.

use crate::{Assembly, Method, Runtime};
use ilrun_gc::{Collection, Phase};
use parking_lot::{Mutex, RwLock};
use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// Something that has just happened, or has just ended if it has a duration.
#[derive(Clone, Copy)]
pub enum Event<'a> {
    AssemblyLoaded(Assembly),
    /// Its IL has been read, the types that it needs loaded, and its IR made.
    MethodLoaded(Method, Duration),
    /// It has been made ready ahead of its first call.
    Preloaded(Method),
    /// The interpreter is entering it for the first time.
    Interpreted(Method),
    /// It has got hot in the code that it shared with other instantiations, and now has bytecode of its own.
    Specialized(Method),
    Queued(Unit, Trigger),
    /// The code is complete, and has not yet run.
    Compiled(&'a Compilation, Duration),
    /// It has got this code from the cache.
    Recalled(Unit, Level, &'a Range<usize>),
    /// What the cache has of it, or of more than one method, cannot be used now, for this reason.
    NotRecalled(Option<Unit>, &'a dyn fmt::Display),
    /// It stays interpreted, for this reason.
    NotCompiled(Unit, &'a str),
    /// Its optimised code has often gone where it was not expected to, so it is interpreted for a while, for a new profile.
    Reprofiling(Unit, Miss),
    /// A running loop is moving into its compiled code for the first time.
    LoopEntered(Unit),
    /// A stop of the collector's.
    Collected(Collection),
    /// A thread has been at work on a full collection that runs beside the program.
    Collecting(Phase, Duration),
}

impl Event<'_> {
    fn method(self) -> Option<Method> {
        match self {
            Event::MethodLoaded(method, _) | Event::Preloaded(method) => Some(method),
            Event::Interpreted(method) | Event::Specialized(method) => Some(method),
            Event::Queued(unit, _)
            | Event::NotCompiled(unit, _)
            | Event::LoopEntered(unit)
            | Event::Recalled(unit, ..)
            | Event::Reprofiling(unit, _) => Some(unit.method),
            Event::Compiled(compilation, _) => Some(compilation.unit.method),
            Event::NotRecalled(unit, _) => unit.map(|unit| unit.method),
            Event::AssemblyLoaded(_) | Event::Collected(_) | Event::Collecting(..) => None,
        }
    }
}

/// Hears each event on the thread where it happens, which may be the compiler's. It must not run managed code, and
/// while it takes its time a collection may be waiting.
pub trait Observer: Send + Sync {
    fn observe(&self, event: Event);

    /// Whether it hears of methods and assemblies that could be freed.
    fn follows_collectibles(&self) -> bool {
        true
    }

    /// Whether it may use their pointers afterwards, so that their memory is never freed.
    fn remembers(&self) -> bool {
        true
    }

    /// Whether it shows a user what it hears, so that the front end should note the calls that it splices.
    fn is_for_users(&self) -> bool {
        true
    }

    /// Whether compilations of this method should come with their [`Listing`].
    fn wants_listing(&self, _: Method) -> bool {
        false
    }

    /// Hears, from code that was compiled to be debugged, of a call that it is about to make.
    fn before_call(&self, _callee: Method) {}
}

/// What is compiled at a time: a method, or one of its loops.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Unit {
    pub method: Method,
    /// The IL offset of the loop's header.
    pub loop_offset: Option<u32>,
}

/// Where the last of the samples fell that showed a guess to be wrong. The method may be an inlined one.
#[derive(Clone, Copy)]
pub struct Miss {
    pub method: Method,
    pub il_offset: u32,
}

/// The counter that tripped, with its count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trigger {
    Calls(u32),
    Iterations(u32),
    /// Entries into the compiled code of its loops, which warm a method faster than calls.
    LoopEntries(u32),
    /// Samples that fell in its first code.
    Samples(u32),
    /// Samples that fell on paths which its optimised code took to be rare.
    Misses(u32),
    /// Its calls in an earlier run.
    EarlierCalls(u32),
    /// No counter: it is compiled before it runs.
    Demand,
}

/// How much effort goes into a compilation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub enum Level {
    /// One pass from the IR to machine code. It takes samples, as quick code does.
    Baseline,
    /// Little inlining and few passes. The code takes samples, which tell whether it is worth more.
    Quick,
    Optimized,
}

impl Level {
    pub fn name(self) -> &'static str {
        match self {
            Level::Baseline => "baseline",
            Level::Quick => "quick",
            Level::Optimized => "optimized",
        }
    }
}

pub struct Compilation {
    pub unit: Unit,
    pub level: Level,
    pub addresses: Range<usize>,
    /// In the order of the code, with the calls in an inlined method after the call to it.
    pub inlining: Vec<Inlining>,
    pub listing: Option<Listing>,
    /// For code that was compiled to be debugged.
    pub layout: Option<DebugLayout>,
}

/// What became of one call.
pub struct Inlining {
    pub callee: Method,
    /// How many inlined methods the call is within.
    pub depth: u32,
    /// Where the call is in the innermost of them.
    pub il_offset: u32,
    /// Why it is still a call, if it is.
    pub refusal: Option<&'static str>,
}

/// The compiler's stages as text.
pub struct Listing {
    pub ssa: String,
    pub clif: String,
    pub asm: String,
}

pub struct DebugLayout {
    /// For each argument and then each local, where it is from the frame pointer, unless it is never used.
    pub variables: Vec<Option<i32>>,
    /// Offsets in the code, rising, each with the IL offset of what begins there. The prologue has none.
    pub il_offsets: Vec<(u32, u32)>,
}

impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.method.fmt(f)?;
        self.loop_offset.map_or(Ok(()), |offset| write!(f, " loop at IL_{offset:04x}"))
    }
}

impl Trigger {
    /// The counter's name and count.
    pub fn counter(self) -> Option<(&'static str, u32)> {
        match self {
            Trigger::Calls(count) => Some(("calls", count)),
            Trigger::Iterations(count) => Some(("iterations", count)),
            Trigger::LoopEntries(count) => Some(("loop entries", count)),
            Trigger::Samples(count) => Some(("samples", count)),
            Trigger::Misses(count) => Some(("misses", count)),
            Trigger::EarlierCalls(count) => Some(("calls in an earlier run", count)),
            Trigger::Demand => None,
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct CompiledTotals {
    pub units: u64,
    pub il_bytes: u64,
    pub time: Duration,
}

#[derive(Default)]
pub struct Events {
    /// Kept whether or not anybody watches, since a program may ask.
    pub compiled: Mutex<CompiledTotals>,
    is_observed: AtomicBool,
    is_shown: AtomicBool,
    observers: RwLock<Vec<Arc<dyn Observer>>>,
}

impl Events {
    #[inline]
    pub fn is_observed(&self) -> bool {
        self.is_observed.load(Relaxed)
    }

    /// Whether some observer [is for users](Observer::is_for_users).
    #[inline]
    pub fn is_shown(&self) -> bool {
        self.is_shown.load(Relaxed)
    }

    #[inline]
    pub fn emit(&self, event: Event) {
        if let Event::Compiled(compilation, time) = event {
            let mut totals = self.compiled.lock();
            totals.units += 1;
            totals.il_bytes += compilation.unit.method.known_il().map_or(0, |il| il.code.len() as u64);
            totals.time += time;
        }
        if self.is_observed() {
            self.tell(event);
        }
    }

    /// The start of something whose duration an event will carry. The clock is read only if a user watches.
    #[inline]
    pub fn start(&self) -> Option<Instant> {
        self.is_shown().then(Instant::now)
    }

    pub fn wants_listing(&self, method: Method) -> bool {
        self.is_observed() && self.observers.read_recursive().iter().any(|observer| observer.wants_listing(method))
    }

    pub(crate) fn before_call(&self, callee: Method) {
        self.observers.read_recursive().iter().for_each(|observer| observer.before_call(callee));
    }

    #[cold]
    fn tell(&self, event: Event) {
        // An observer that names a method may load an assembly, and so come back here.
        let observers = self.observers.read_recursive();
        let method = event.method().filter(|method| method.is_collectible());
        let unit = if let Event::AssemblyLoaded(assembly) = event { assembly.lifetime } else { Default::default() };
        let is_collectible = method.is_some() || unit.is_collectible();
        for observer in observers.iter().filter(|observer| !is_collectible || observer.follows_collectibles()) {
            if is_collectible && observer.remembers() {
                std::mem::forget((method.map(Method::hold), unit.hold()));
            }
            observer.observe(event);
        }
    }
}

impl Runtime {
    /// Adds an observer, which first hears of the assemblies that are loaded already.
    pub fn observe(&self, observer: Arc<dyn Observer>) {
        for (assembly, _pin) in self.pinned_assemblies() {
            if !assembly.is_collectible() || observer.follows_collectibles() {
                std::mem::forget(observer.remembers().then(|| assembly.lifetime.hold()));
                observer.observe(Event::AssemblyLoaded(assembly));
            }
        }
        self.events.is_shown.fetch_or(observer.is_for_users(), Relaxed);
        self.events.observers.write().push(observer);
        self.events.is_observed.store(true, Relaxed);
    }
}
