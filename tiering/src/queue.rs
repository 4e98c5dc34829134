//! The requests for compilation, and the thread that serves them.
//!
//! The thread starts with the first request, so a short program never pays for it. It does not serve requests in their
//! order. A program's phases pass faster than the compiler can follow, so before each compilation it measures what the
//! interpreter has lately done in each waiting method, and takes the busiest.
//!
//! Dropping a [`Request`] is what completes it, whether it was served, withdrawn or never started on. That wakes whoever
//! waits for it and releases its method, so no path can leave a thread waiting. A request that is served is dropped only
//! after its code has been installed and counted.
//!
//! The compiler owns the code. So when the queue is closed the thread hands the compiler back, to live as long as the
//! runtime, in which other threads may still be unwinding through that code.

use crate::fault;
use ilrun_ir::BlockId;
use ilrun_jit::{Compiler, Error, Settings, unit};
use ilrun_vm::events::{Event, Trigger};
use ilrun_vm::{Hold, Method};
use parking_lot::{Condvar, Mutex};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Sender, channel};
use std::thread::JoinHandle;
use std::time::Instant;

/// The optimiser recurses over the graphs of large methods.
const STACK_SIZE: usize = 256 << 20;

struct Request {
    method: Method,
    /// To compile only this loop.
    header: Option<BlockId>,
    /// Dropped when the request has been dealt with.
    _waiter: Option<Sender<()>>,
    _hold: Hold,
    _ticket: Ticket,
}

/// Counts a request as pending until it is dropped.
struct Ticket(Arc<Shared>);

impl Drop for Ticket {
    fn drop(&mut self) {
        *self.0.pending.lock() -= 1;
        self.0.progressed.notify_all();
    }
}

#[derive(Default)]
pub(crate) struct CompileCounts {
    pub methods: AtomicU64,
    pub loops: AtomicU64,
    pub failures: AtomicU64,
    pub refusals: AtomicU64,
    pub microseconds: AtomicU64,
}

pub(crate) struct CompileQueue {
    worker: Mutex<Worker>,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    settings: Settings,
    counts: CompileCounts,
    backlog: Mutex<Backlog>,
    has_work: Condvar,
    pending: Mutex<usize>,
    progressed: Condvar,
}

#[derive(Default)]
enum Worker {
    #[default]
    NotStarted,
    /// The thread gives back the compiler, which owns the code.
    Running(JoinHandle<Option<Compiler>>),
    Closed {
        _code: Option<Box<Compiler>>,
    },
}

impl CompileQueue {
    pub fn new(settings: Settings) -> CompileQueue {
        CompileQueue { worker: Mutex::default(), shared: Arc::new(Shared { settings, ..Shared::default() }) }
    }

    pub fn settings(&self) -> &Settings {
        &self.shared.settings
    }

    pub fn counts(&self) -> &CompileCounts {
        &self.shared.counts
    }

    /// Asks for a method, or one of its loops, to be compiled and put to use.
    pub fn request(&self, method: Method, header: Option<BlockId>, trigger: Trigger) {
        self.send(Request { method, header, _waiter: None, _hold: method.hold(), _ticket: self.ticket() }, trigger);
    }

    /// As [`CompileQueue::request`], and returns only when that has been dealt with.
    pub fn compile_now(&self, method: Method, header: Option<BlockId>, trigger: Trigger) {
        let (waiter, done) = channel();
        self.send(
            Request { method, header, _waiter: Some(waiter), _hold: method.hold(), _ticket: self.ticket() },
            trigger,
        );
        // Nothing is ever sent: this ends when the request is dropped.
        let _ = done.recv();
    }

    /// Waits until every request has been dealt with.
    pub fn wait_until_idle(&self) {
        self.shared.progressed.wait_while(&mut self.shared.pending.lock(), |pending| *pending > 0);
    }

    fn ticket(&self) -> Ticket {
        *self.shared.pending.lock() += 1;
        Ticket(self.shared.clone())
    }

    fn send(&self, request: Request, trigger: Trigger) {
        let (events, unit) = (&request.method.runtime().events, unit(request.method, request.header));
        if self.shared.settings.keeps_interpreted(request.method) {
            return events.emit(Event::NotCompiled(unit, "it is kept interpreted"));
        }
        events.emit(Event::Queued(unit, trigger));
        let mut worker = self.worker.lock();
        if let Worker::NotStarted = *worker {
            let shared = self.shared.clone();
            let thread = std::thread::Builder::new().name(fault::COMPILER_THREAD.to_owned()).stack_size(STACK_SIZE);
            *worker = match thread.spawn(move || serve(&shared)) {
                Ok(handle) => Worker::Running(handle),
                Err(cause) => {
                    eprintln!("ilrun: warning: only interpreting, since the compiler's thread cannot start: {cause}");
                    Worker::Closed { _code: None }
                }
            };
        }
        let mut backlog = self.shared.backlog.lock();
        // If the compiler could not start, the method stays interpreted.
        if matches!(*worker, Worker::Running(_)) && !backlog.is_closed {
            backlog.waiting.push(Waiting { request, work: 0, urgency: 0 });
            self.shared.has_work.notify_one();
        }
    }

    /// Drops the requests for some methods, unless they have been started on.
    pub fn withdraw(&self, is_unwanted: &dyn Fn(Method) -> bool) {
        self.shared.backlog.lock().waiting.retain(|waiting| !is_unwanted(waiting.request.method));
    }

    /// Ends the thread, which must happen before the runtime that it reads is dropped. The code stays.
    pub fn close(&self) {
        self.shared.close();
        let mut worker = self.worker.lock();
        *worker = match std::mem::take(&mut *worker) {
            Worker::Running(thread) => Worker::Closed { _code: thread.join().ok().flatten().map(Box::new) },
            Worker::NotStarted => Worker::Closed { _code: None },
            closed => closed,
        };
    }
}

/// The requests that have not been started on.
#[derive(Default)]
struct Backlog {
    waiting: Vec<Waiting>,
    is_closed: bool,
}

struct Waiting {
    request: Request,
    /// The interpreter's work in the method when last looked at, and a decaying sum of what it has done lately.
    work: u64,
    urgency: u64,
}

impl Shared {
    /// Waits for a request. Of several, it takes the one that the interpreter is now spending most time on,
    /// which leaves for last those that have meanwhile been inlined into their callers.
    fn take_hottest(&self) -> Option<Request> {
        /// Looking at a long backlog would take longer than compiling, so only its two ends are looked at.
        const LOOKED_AT: usize = 512;
        let mut backlog = self.backlog.lock();
        self.has_work.wait_while(&mut backlog, |backlog| backlog.waiting.is_empty() && !backlog.is_closed);
        let all = &mut backlog.waiting;
        let middle = LOOKED_AT / 2..all.len().saturating_sub(LOOKED_AT / 2);
        for (_, waiting) in all.iter_mut().enumerate().filter(|(index, _)| !middle.contains(index)) {
            let work = ilrun_ir::prepared(waiting.request.method).map_or(0, |body| body.work_done());
            waiting.urgency = waiting.urgency - waiting.urgency / 4 + work.saturating_sub(waiting.work);
            waiting.work = work;
        }
        let hottest = (0..all.len()).max_by_key(|&index| all[index].urgency)?;
        Some(all.swap_remove(hottest).request)
    }

    /// Drops every request, now and from now on.
    fn close(&self) {
        *self.backlog.lock() = Backlog { waiting: Vec::new(), is_closed: true };
        self.has_work.notify_one();
    }
}

fn serve(shared: &Shared) -> Option<Compiler> {
    let mut compiler = match Compiler::new(shared.settings.clone()) {
        Ok(compiler) => compiler,
        Err(cause) => {
            if !is_limit(&cause) {
                fault::check("starting the compiler", &cause);
            }
            eprintln!("ilrun: warning: only interpreting, since {cause}");
            shared.close();
            return None;
        }
    };
    while let Some(request) = shared.take_hottest() {
        let Request { method, header, .. } = request;
        if header.is_some() || method.compiled_entry().is_none() {
            // A callee that has never run may name an assembly that the program has yet to load. Observers that put
            // methods into words are held to that too.
            method.runtime().scouting(|| compile(&mut compiler, method, header, &shared.counts));
        }
    }
    Some(compiler)
}

/// Compiles a method or one of its loops, and puts the code to use.
fn compile(compiler: &mut Compiler, method: Method, header: Option<BlockId>, counts: &CompileCounts) {
    let (start, events) = (Instant::now(), &method.runtime().events);
    let outcome = fault::catch(|| compiler.compile(method, header)).unwrap_or_else(|panic| Err(Error::Internal(panic)));
    let took = start.elapsed();
    counts.microseconds.fetch_add(took.as_micros() as u64, Relaxed);
    let count = match outcome {
        Ok(compilation) => {
            events.emit(Event::Compiled(&compilation, took));
            let entry = compilation.addresses.start;
            // SAFETY: the code was compiled for exactly this, and lives as long as the queue and so the runtime.
            unsafe {
                match header {
                    Some(header) => ilrun_interp::install_loop(method, header, entry),
                    None => method.redirect(entry),
                }
            }
            if header.is_some() { &counts.loops } else { &counts.methods }
        }
        Err(cause) if is_limit(&cause) => {
            events.emit(Event::NotCompiled(unit(method, header), &cause.to_string()));
            &counts.refusals
        }
        Err(cause) => {
            let unit = unit(method, header);
            events.emit(Event::NotCompiled(unit, &format!("internal error: {cause}")));
            fault::check(format_args!("compiling {unit}"), &cause);
            &counts.failures
        }
    };
    count.fetch_add(1, Relaxed);
}

/// Whether the compiler is right to give up. A method is prepared before it is requested, so even a failure to load it
/// is a fault.
fn is_limit(error: &Error) -> bool {
    matches!(error, Error::TooLarge | Error::MemoryFull | Error::NoMemory(_))
}
