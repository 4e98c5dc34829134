//! The requests for compilation, and the threads that serve them.
//!
//! The first thread starts with the first request, so a short program never pays for it. More start while the backlog is
//! long and there are cores for them. Requests are not served in their order. A program's phases pass faster than the
//! compiler can follow, so the queue measures the work lately done in each waiting method, and serves first those that
//! promise most for their cost.
//!
//! Dropping a [`Request`] is what completes it, whether it was served, withdrawn or never started on. That wakes whoever
//! waits for it and releases its method, so no path can leave a thread waiting. A request that is served is dropped only
//! after its code has been installed and counted.
//!
//! The queue owns the code, which so lives as long as the runtime, in which other threads may still be unwinding through
//! it after the queue has been closed.

use crate::versions::Versions;
use crate::{Tiers, fault};
use ilrun_cache::Memory;
use ilrun_ir::{OpenBody, PackedBody};
use ilrun_jit::{Compiled, Compiler, Error, ErrorKind, Job, Linker, Settings};
use ilrun_vm::events::{Event, Level, Trigger};
use ilrun_vm::{Hold, Method, Thread};
use parking_lot::{Condvar, Mutex};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::Instant;

/// The optimiser recurses over the graphs of large methods.
const STACK_SIZE: usize = 256 << 20;
/// Under `ulimit -d` or `-v`, even a stack that is never touched is taken from the heap.
const CONFINED_STACK_SIZE: usize = 64 << 20;
/// Another thread starts when this many requests are waiting for each that there is.
const BACKLOG_PER_THREAD: usize = 64;
const MAX_THREADS: usize = 4;
/// Looking at a long backlog takes longer than a quick compilation, so one look decides at most this many.
const MAX_BATCH: usize = 32;
/// What one sample of first code promises, in instructions of the interpreter. It stands for many more, but optimising
/// costs more than quick code does, and gains less.
const WORK_PER_SAMPLE: u64 = 512;

struct Request {
    job: Job,
    trigger: Trigger,
    /// Dropped when the request has been dealt with.
    _waiter: Option<Sender<()>>,
    _hold: Hold,
    _ticket: Ticket,
}

/// Counts a request as pending until it is dropped.
struct Ticket(Arc<Pending>);

#[derive(Default)]
struct Pending {
    count: Mutex<usize>,
    progressed: Condvar,
}

impl Drop for Ticket {
    fn drop(&mut self) {
        *self.0.count.lock() -= 1;
        self.0.progressed.notify_all();
    }
}

#[derive(Default)]
pub(crate) struct CompileCounts {
    pub failures: AtomicU64,
    pub refusals: AtomicU64,
    pub microseconds: AtomicU64,
    /// The part of that time which was not for baseline code.
    pub cranelift_microseconds: AtomicU64,
}

pub(crate) struct CompileQueue {
    threads: Mutex<Threads>,
    shared: Arc<Shared>,
    pending: Arc<Pending>,
}

#[derive(Default)]
struct Threads {
    running: Vec<JoinHandle<()>>,
    /// How many there may be, once that has been asked.
    limit: Option<usize>,
}

struct Shared {
    settings: Settings,
    counts: CompileCounts,
    backlog: Mutex<Backlog>,
    has_work: Condvar,
    versions: Versions,
    linker: OnceLock<Arc<Linker>>,
    memory: OnceLock<Arc<Memory>>,
}

impl CompileQueue {
    pub fn new(settings: &crate::Settings) -> CompileQueue {
        let (counts, backlog, has_work, linker, memory) = Default::default();
        let (versions, settings) = (Versions::new(settings.is_stressed), settings.compiler.clone());
        let shared = Arc::new(Shared { settings, counts, backlog, has_work, versions, linker, memory });
        CompileQueue { threads: Mutex::default(), shared, pending: Arc::default() }
    }

    pub fn settings(&self) -> &Settings {
        &self.shared.settings
    }

    pub fn counts(&self) -> &CompileCounts {
        &self.shared.counts
    }

    pub fn versions(&self) -> &Versions {
        &self.shared.versions
    }

    pub fn linker(&self) -> Result<&Linker, Error> {
        self.shared.linker().map(Arc::as_ref)
    }

    /// From now on, gives the cache what is compiled.
    pub fn keep_code_in(&self, memory: Arc<Memory>) {
        self.shared.memory.get_or_init(|| memory);
    }

    /// The bytes that earlier runs have optimised.
    pub fn earlier_effort(&self) -> u64 {
        self.shared.memory.get().map_or(0, |memory| memory.optimized_bytes())
    }

    /// See [`Versions::tidy`].
    pub fn tidy(&self, thread: &Thread) {
        self.shared.linker.get().inspect(|linker| self.shared.versions.tidy(thread, linker));
    }

    /// Asks for a method, or one of its loops, to be compiled and put to use.
    pub fn request(&self, job: Job, trigger: Trigger) {
        self.send(job, trigger, None);
    }

    /// As [`CompileQueue::request`], and returns only when that has been dealt with.
    pub fn compile_now(&self, job: Job, trigger: Trigger) {
        let (waiter, done) = channel();
        self.send(job, trigger, Some(waiter));
        // Nothing is ever sent: this ends when the request is dropped.
        let _ = done.recv();
    }

    /// Makes a method's baseline code on the calling thread, unless that is for Cranelift to do. Tells whether it is done.
    pub fn compile_here(&self, job: Job, trigger: Trigger) -> bool {
        let (shared, runtime) = (&self.shared, job.method.runtime());
        let Some(linker) = shared.linker().ok().filter(|_| !shared.settings.keeps_interpreted(job.method)) else {
            return false;
        };
        let start = Instant::now();
        let outcome =
            runtime.scouting(|| fault::catch(|| ilrun_jit::compile_baseline(job.method, &shared.settings, linker)));
        let Some(outcome) = outcome.unwrap_or_else(|panic| Err(Error::Internal(panic))).transpose() else {
            return false;
        };
        runtime.events.emit(Event::Queued(job.unit(), trigger));
        runtime.scouting(|| shared.conclude(job, outcome, start, linker));
        true
    }

    /// Waits until every request has been dealt with.
    pub fn wait_until_idle(&self) {
        self.pending.progressed.wait_while(&mut self.pending.count.lock(), |count| *count > 0);
    }

    fn send(&self, job: Job, trigger: Trigger, waiter: Option<Sender<()>>) {
        let events = &job.method.runtime().events;
        if self.shared.settings.keeps_interpreted(job.method) {
            return events.emit(Event::NotCompiled(job.unit(), "it is kept interpreted"));
        }
        events.emit(Event::Queued(job.unit(), trigger));
        *self.pending.count.lock() += 1;
        let request =
            Request { job, trigger, _waiter: waiter, _hold: job.method.hold(), _ticket: Ticket(self.pending.clone()) };
        let mut backlog = self.shared.backlog.lock();
        if backlog.is_closed {
            return;
        }
        // A frame may be spinning for what is not to be quick code, so that is not kept behind a batch.
        if job.level == Level::Optimized && !matches!(trigger, Trigger::Samples(_)) {
            backlog.batch = 0;
        }
        let place = backlog.waiting.len() - backlog.batch;
        backlog.waiting.insert(place, Waiting { request, work: 0, urgency: 0 });
        let length = backlog.waiting.len();
        drop(backlog);
        self.shared.has_work.notify_one();
        self.add_thread_for(length);
    }

    fn add_thread_for(&self, backlog: usize) {
        let threads = &mut *self.threads.lock();
        let count = threads.running.len();
        // Half the cores are left to the program.
        let limit = || std::thread::available_parallelism().map_or(1, |cores| cores.get() / 2).clamp(1, MAX_THREADS);
        let may_add = count == 0 && threads.limit.is_none();
        if !may_add && (backlog <= count * BACKLOG_PER_THREAD || count >= *threads.limit.get_or_insert_with(limit)) {
            return;
        }
        let shared = self.shared.clone();
        let stack_size = if ilrun_gc::is_confined() { CONFINED_STACK_SIZE } else { STACK_SIZE };
        let thread = std::thread::Builder::new().name(fault::COMPILER_THREAD.to_owned()).stack_size(stack_size);
        match thread.spawn(move || shared.serve()) {
            Ok(handle) => threads.running.push(handle),
            Err(cause) => {
                threads.limit = Some(count);
                if count == 0 {
                    eprintln!("ilrun: warning: only interpreting, since the compiler's thread cannot start: {cause}");
                    self.shared.close();
                }
            }
        }
    }

    /// Drops the requests for some methods, unless they have been started on.
    pub fn withdraw(&self, is_unwanted: &dyn Fn(Method) -> bool) {
        let mut backlog = self.shared.backlog.lock();
        backlog.waiting.retain(|waiting| !is_unwanted(waiting.request.job.method));
        backlog.batch = 0;
    }

    /// Ends the threads, which must happen before the runtime that they read is dropped. The code stays.
    pub fn close(&self) {
        self.shared.close();
        let threads = std::mem::replace(&mut *self.threads.lock(), Threads { running: Vec::new(), limit: Some(0) });
        threads.running.into_iter().for_each(|thread| _ = thread.join());
    }
}

/// The requests that have not been started on.
#[derive(Default)]
struct Backlog {
    waiting: Vec<Waiting>,
    /// So many at the end are the most urgent, in rising order.
    batch: usize,
    is_closed: bool,
}

struct Waiting {
    request: Request,
    /// The work done in the method when last looked at, and a decaying sum of what has been done lately.
    work: u64,
    urgency: u64,
}

impl Shared {
    /// Waits for a request, and takes the most urgent. That leaves for last those that have meanwhile been inlined into
    /// their callers.
    fn take(&self) -> Option<Request> {
        let backlog = &mut self.backlog.lock();
        self.has_work.wait_while(backlog, |backlog| backlog.waiting.is_empty() && !backlog.is_closed);
        if backlog.batch == 0 && backlog.waiting.len() > 1 {
            for waiting in &mut backlog.waiting {
                let work = self.work_done(&waiting.request);
                waiting.urgency = waiting.urgency / 2 + work.saturating_sub(waiting.work);
                waiting.work = work;
            }
            backlog.waiting.sort_by_key(|waiting| waiting.urgency);
            backlog.batch = (backlog.waiting.len() / 8).min(MAX_BATCH);
        }
        backlog.batch = backlog.batch.saturating_sub(1);
        backlog.waiting.pop().map(|waiting| waiting.request)
    }

    fn work_done(&self, request: &Request) -> u64 {
        let Job { method, loop_header, .. } = request.job;
        if !matches!(request.trigger, Trigger::Samples(_) | Trigger::Misses(_)) {
            return PackedBody::of(method).map_or(0, |body| body.work_done());
        }
        let samples = self.versions.lock().version(method, loop_header).map(|version| version.samples);
        u64::from(samples.unwrap_or(0)) * WORK_PER_SAMPLE
    }

    /// Drops every request, now and from now on.
    fn close(&self) {
        *self.backlog.lock() = Backlog { is_closed: true, ..Backlog::default() };
        self.has_work.notify_all();
    }

    fn linker(&self) -> Result<&Arc<Linker>, Error> {
        if self.linker.get().is_none() {
            _ = self.linker.set(Arc::new(Linker::new(&self.settings)?));
        }
        Ok(self.linker.wait())
    }

    fn start_compiler(&self) -> Result<(Compiler, &Linker), Error> {
        let linker = self.linker()?;
        Ok((Compiler::new(self.settings.clone(), linker.clone())?, linker))
    }

    fn serve(&self) {
        let (mut compiler, linker) = match self.start_compiler() {
            Ok(started) => started,
            Err(cause) => {
                fault::check_unless_limit("starting the compiler", &cause);
                eprintln!("ilrun: warning: only interpreting, since {cause}");
                return self.close();
            }
        };
        while let Some(request) = self.take() {
            let Job { method, loop_header, .. } = request.job;
            let level = self.versions.lock().version(method, loop_header).map(|version| version.level);
            let is_done = match request.trigger {
                Trigger::Misses(_) => false,
                _ => level >= Some(request.job.level) || Tiers::of(method.runtime()).recall_for(request.job),
            };
            if !is_done {
                // A callee that has never run may name an assembly that the program has yet to load. Observers that put
                // methods into words are held to that too.
                method.while_loaded(|| {
                    method.runtime().scouting(|| self.compile(&mut compiler, linker, request.job));
                    compiler.release_memory();
                });
            }
        }
    }

    /// Compiles a method or one of its loops, and puts the code to use.
    fn compile(&self, compiler: &mut Compiler, linker: &Linker, job: Job) {
        let (start, events) = (Instant::now(), &job.method.runtime().events);
        // A method that has run only as code from the cache may name an assembly that the program has not needed.
        if self.memory.get().is_some() && PackedBody::of(job.method).is_none() && OpenBody::prepare(job.method).is_err()
        {
            return events.emit(Event::NotCompiled(job.unit(), "it cannot be loaded yet"));
        }
        let outcome = fault::catch(move || compiler.compile(job)).unwrap_or_else(|panic| Err(Error::Internal(panic)));
        self.conclude(job, outcome, start, linker);
    }

    fn conclude(&self, job: Job, outcome: Result<Compiled, Error>, start: Instant, linker: &Linker) {
        let (took, events) = (start.elapsed(), &job.method.runtime().events);
        self.counts.microseconds.fetch_add(took.as_micros() as u64, Relaxed);
        match outcome {
            Ok((function, compilation, code)) => {
                if compilation.level != Level::Baseline {
                    self.counts.cranelift_microseconds.fetch_add(took.as_micros() as u64, Relaxed);
                }
                self.memory.get().inspect(|memory| memory.keep(job.method, job.loop_header, &code, took));
                events.emit(Event::Compiled(&compilation, took));
                // SAFETY: the code was compiled for exactly this, and the linker lives as long as the runtime.
                unsafe { self.versions.install(job.method, job.loop_header, compilation.level, function, linker) };
            }
            Err(cause) if cause.kind() == ErrorKind::Limit => {
                events.emit(Event::NotCompiled(job.unit(), &cause.to_string()));
                self.counts.refusals.fetch_add(1, Relaxed);
            }
            Err(cause) => {
                events.emit(Event::NotCompiled(job.unit(), &format!("internal error: {cause}")));
                fault::check(format_args!("compiling {}", job.unit()), &cause);
                self.counts.failures.fetch_add(1, Relaxed);
            }
        }
    }
}
