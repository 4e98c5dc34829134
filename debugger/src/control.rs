//! Stops threads, and lets them go.
//!
//! A *stop* is in force or not. While it is, each thread is *held* as it reaches a watched instruction, which is to say the
//! user's code. One that is in the class library goes on until it comes back. So the program's state stands still, but no
//! thread is frozen with a lock of the class library's, for which an evaluation would wait in vain.
//!
//! A held thread counts as blocked, so collections go ahead. It wakes to run *jobs*: each request that touches the heap
//! is one, and runs on the thread that it is about, with that thread's locks and statics. A thread that is not held has a
//! new one stand in for it.
//!
//! A thread that has a reason to stop while another's stop is in force waits for that to end, and then has its turn.
//! The lock on the [`State`] is never held across a safepoint.

use crate::breakpoints::{Breakpoint, ExceptionFilter, Hit, ends_program};
use crate::frames::FrameId;
use crate::limit::{self, Watchdog};
use crate::memory::{Inspector, Kept};
use crate::protocol::Sender;
use crate::sources::{Module, Moment, Paths};
use crate::stepping::{Progress, Step};
use crate::variables::Node;
use crate::{Outcome, fail};
use ilrun_corelib::PrivateSocket;
use ilrun_vm::{Assembly, Course, MappedImage, Method, Object, Origin, Result, Runtime, Thread, Watch};
use parking_lot::{Condvar, Mutex, MutexGuard, RwLock};
use rustc_hash::FxHashMap;
use serde_json::{Value, json};
use std::collections::VecDeque;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, OnceLock, mpsc};
use std::time::{Duration, Instant};

/// How often those who wait look whether the runtime has stopped.
pub const TICK: Duration = Duration::from_millis(50);
const MARKS: usize = 1 << 13;
const STAND_IN_STACK: usize = 8 << 20;

type Job = Box<dyn FnOnce(&Thread) + Send>;
/// The file is held so that no other takes its address.
type Examined = (Arc<MappedImage>, Option<Arc<Module>>);

/// The debugger of one runtime. It serves one editor at a time.
pub struct Debugger {
    pub(crate) socket: PrivateSocket,
    modules: RwLock<FxHashMap<usize, Examined>>,
    state: Mutex<State>,
    changed: Condvar,
    /// Whether a stop or a step is in force, so that every watched instruction matters.
    is_alert: AtomicBool,
    /// By a hash of its place, whether a statement may have a breakpoint.
    marks: Box<[AtomicBool]>,
    pub(crate) watchdog: Watchdog,
    on_stop: OnceLock<Box<dyn Fn(bool) + Send + Sync>>,
}

/// All of it goes when the editor does.
#[derive(Default)]
pub(crate) struct State {
    pub editor: Option<Arc<Sender>>,
    pub settings: Settings,
    pub is_configured: bool,
    pub paths: Paths,
    pub breakpoints: Vec<Arc<Breakpoint>>,
    pub exception_filters: Vec<ExceptionFilter>,
    /// The address of the exception that is ending the program, which is reported once.
    last_unhandled: usize,
    pub stop: Option<Stop>,
    pub step: Option<Step>,
    /// Counts the changes of the step, so that a thread can tell whether the one that it followed still stands.
    step_number: u64,
    /// How many references earlier stops have used up.
    spent_references: usize,
    held: FxHashMap<u32, Mailbox>,
}

#[derive(Clone, Copy)]
pub(crate) struct Settings {
    pub is_just_my_code: bool,
    pub time_limit: Duration,
    /// What to add to the editor's lines and columns.
    pub origin: [u32; 2],
}

impl Default for Settings {
    fn default() -> Settings {
        Settings { is_just_my_code: true, time_limit: Duration::from_secs(5), origin: [0; 2] }
    }
}

#[derive(Default)]
pub(crate) struct Stop {
    pub thread: u32,
    /// With the mode of the filter that it met.
    pub exception: Option<(Kept, &'static str)>,
    /// What the editor has been given a number for.
    nodes: Vec<Node>,
}

#[derive(Default)]
struct Mailbox {
    jobs: VecDeque<Job>,
    /// Whether its thread is in a job that was given up.
    is_stuck: bool,
}

impl State {
    pub fn describe(&self, breakpoint: &Breakpoint) -> Value {
        let ([lines, columns], id) = (self.settings.origin, breakpoint.id);
        match breakpoint.sites.lock().first().map(|site| site.point) {
            Some(at) => {
                let (line, column) = (at.line.unwrap_or(1).saturating_sub(lines), at.column.saturating_sub(columns));
                json!({ "id": id, "verified": true, "line": line, "column": column })
            }
            None => {
                let message = "No code with symbols has been loaded for this line.";
                json!({ "id": id, "verified": false, "reason": "pending", "message": message })
            }
        }
    }

    /// Gives a node a number, which lasts as long as the stop.
    pub fn number(&mut self, node: Node) -> usize {
        let Some(stop) = &mut self.stop else { return 0 };
        stop.nodes.push(node);
        self.spent_references + stop.nodes.len()
    }

    pub fn node(&self, number: u64) -> Outcome<Node> {
        let nodes = &self.stop.as_ref().ok_or("the program is running")?.nodes;
        let node = (number as usize).checked_sub(self.spent_references + 1).and_then(|index| nodes.get(index));
        node.cloned().ok_or_else(|| format!("nothing has the number {number} at this stop").into())
    }
}

impl Debugger {
    /// Makes the socket. Editors that connect wait until it is [started](Debugger::start).
    pub fn new(socket: &Path) -> std::io::Result<Arc<Debugger>> {
        Ok(Arc::new(Debugger {
            socket: PrivateSocket::open(socket)?,
            modules: RwLock::default(),
            state: Mutex::default(),
            changed: Condvar::new(),
            is_alert: false.into(),
            marks: (0..MARKS).map(|_| false.into()).collect(),
            watchdog: Watchdog::default(),
            on_stop: OnceLock::new(),
        }))
    }

    /// The runtime has run nothing yet, and keeps interpreted what the debugger [follows](ilrun_vm::Debugger::follows).
    /// `on_stop` hears when a stop begins and when it ends.
    pub fn start(
        self: &Arc<Self>,
        runtime: &Runtime,
        on_stop: impl Fn(bool) + Send + Sync + 'static,
    ) -> std::io::Result<()> {
        self.on_stop.get_or_init(|| Box::new(on_stop));
        runtime.debugger.get_or_init(|| self.clone());
        let (this, runtime) = (self.clone(), runtime.weak());
        let thread = std::thread::Builder::new().name("ilrun debugger".to_owned());
        thread.spawn(move || crate::session::listen(&this, &runtime)).map(drop)
    }

    /// Waits until an editor has set its breakpoints, or the runtime has stopped, and tells whether the former came in time.
    pub fn wait_for_editor(&self, runtime: &Runtime, limit: Option<Duration>) -> bool {
        let (start, mut state) = (Instant::now(), self.lock());
        while !state.is_configured && runtime.stopped().is_none() && limit.is_none_or(|limit| start.elapsed() < limit) {
            self.changed.wait_for(&mut state, TICK);
        }
        state.is_configured
    }

    /// Removes the socket. An editor that is attached stays so until the runtime stops.
    pub fn close(&self) {
        self.socket.close();
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Changes the state, and tells all who depend on it.
    pub(crate) fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let state = &mut *self.lock();
        let was_stopped = state.stop.is_some();
        let result = change(state);
        self.is_alert.store(state.stop.is_some() || state.step.is_some(), SeqCst);
        if let Some(on_stop) = self.on_stop.get().filter(|_| state.stop.is_some() != was_stopped) {
            on_stop(!was_stopped);
        }
        self.changed.notify_all();
        result
    }

    pub(crate) fn resume(&self, step: Option<Step>) {
        self.change(|state| {
            state.spent_references += state.stop.take().map_or(0, |stop| stop.nodes.len());
            (state.step, state.step_number) = (step, state.step_number + 1);
        });
    }

    /// Forgets the editor and all that it asked for.
    pub(crate) fn detach(&self) {
        self.change(|state| *state = State { held: std::mem::take(&mut state.held), ..State::default() });
        self.mark_breakpoints(&self.lock());
    }

    fn mark_index(row: u32, il_offset: u32) -> usize {
        (row as usize * 509 + il_offset as usize) % MARKS
    }

    /// A mark that stays is never off in between, since threads are running.
    pub(crate) fn mark_breakpoints(&self, state: &State) {
        let mut wanted = vec![false; MARKS];
        for breakpoint in &state.breakpoints {
            breakpoint
                .sites
                .lock()
                .iter()
                .for_each(|site| wanted[Debugger::mark_index(site.row, site.point.il_offset)] = true);
        }
        self.marks.iter().zip(wanted).for_each(|(mark, is_wanted)| mark.store(is_wanted, SeqCst));
    }

    pub(crate) fn modules(&self) -> Vec<Arc<Module>> {
        self.modules.read().values().filter_map(|(_, module)| module.clone()).collect()
    }

    /// The first time, this reads the symbols and binds the breakpoints that were waiting for them.
    pub(crate) fn module(&self, assembly: Assembly) -> Option<Arc<Module>> {
        let key = Arc::as_ptr(&assembly.file) as usize;
        if assembly.is_framework || assembly.image().draft().is_some() {
            return None;
        } else if let Some((_, known)) = self.modules.read().get(&key) {
            return known.clone();
        }
        let read = Module::read(assembly).map(|module| module.map(Arc::new));
        let state = self.lock();
        if let Some((_, known)) = self.modules.read().get(&key) {
            return known.clone();
        }
        let module = read.as_ref().ok().cloned().flatten();
        let is_bound = |it: &&Arc<Breakpoint>| module.as_ref().is_some_and(|module| it.bind(module, &state.paths));
        let bound: Vec<_> = state.breakpoints.iter().filter(is_bound).map(|it| state.describe(it)).collect();
        self.mark_breakpoints(&state);
        self.modules.write().insert(key, (assembly.file.clone(), module.clone()));
        if let Some(editor) = state.editor.clone() {
            drop(state);
            bound.iter().for_each(|it| editor.event("breakpoint", json!({ "reason": "changed", "breakpoint": it })));
            if let Err(cause) = read {
                editor.output("console", &format!("{} has no symbols: {}\n", assembly.name(), cause.0));
            }
        }
        module
    }

    /// The module of a method that has source.
    pub(crate) fn source_of(&self, method: Method) -> Option<Arc<Module>> {
        let is_from_metadata = matches!(method.origin, Origin::Definition | Origin::Instance(_));
        self.module(method.owner.assembly).filter(|module| is_from_metadata && module.points.contains_key(&method.row))
    }

    pub(crate) fn is_users(&self, method: Method, settings: Settings) -> bool {
        self.source_of(method).is_some_and(|module| !settings.is_just_my_code || module.is_users(method))
    }

    fn inspector<'a>(&'a self, thread: &'a Thread, settings: Settings) -> Inspector<'a> {
        Inspector { thread, watchdog: &self.watchdog, deadline: Instant::now() + settings.time_limit, depth: 0.into() }
    }

    /// Runs a job on a thread if that is held, and otherwise on a new one, and waits for it no longer than it may take.
    pub(crate) fn run_job<T: Send + 'static>(
        self: &Arc<Self>,
        runtime: &Arc<Runtime>,
        on: u32,
        work: impl FnOnce(&Debugger, &Inspector) -> Outcome<T> + Send + 'static,
    ) -> Outcome<T> {
        let (this, settings, (report, outcome)) = (self.clone(), self.lock().settings, mpsc::channel());
        let job: Job = Box::new(move |thread| _ = report.send(work(&this, &this.inspector(thread, settings))));
        let homeless = self.change(|state| match state.held.get_mut(&on).filter(|mailbox| !mailbox.is_stuck) {
            Some(mailbox) => {
                mailbox.jobs.push_back(job);
                None
            }
            None => Some(job),
        });
        let is_posted = homeless.is_none();
        if let Some(job) = homeless {
            let (runtime, thread) = (runtime.clone(), std::thread::Builder::new().stack_size(STAND_IN_STACK));
            thread.name("ilrun evaluator".to_owned()).spawn(move || _ = runtime.attach().map(|thread| job(&thread)))?;
        }
        outcome.recv_timeout(settings.time_limit + 4 * limit::GRACE).unwrap_or_else(|_| {
            self.lock().held.get_mut(&on).into_iter().for_each(|mailbox| mailbox.is_stuck |= is_posted);
            fail!("the evaluation timed out, and goes on in native code")
        })
    }

    /// Keeps the calling thread for as long as a stop is in force.
    fn hold(&self, thread: &Thread) -> Result<()> {
        let (id, runtime) = (thread.kernel_id, thread.runtime());
        let next_job = || {
            let mut state = self.lock();
            loop {
                let mailbox = state.held.entry(id).or_default();
                mailbox.is_stuck = false;
                if let Some(job) = mailbox.jobs.pop_front() {
                    return Some(job);
                } else if state.stop.is_none() || runtime.stopped().is_some() {
                    state.held.remove(&id);
                    return None;
                }
                self.changed.wait_for(&mut state, TICK);
            }
        };
        while let Some(job) = thread.blocking(next_job) {
            job(thread);
        }
        runtime.stopped().map_or(Ok(()), |reason| Err(thread.stop(reason)))
    }

    /// Makes a stop of the calling thread's own, if it is still wanted when its turn comes.
    fn stop(&self, thread: &Thread, mut event: Value, stop: Stop, is_wanted: impl Fn(&State) -> bool) -> Result<()> {
        let (id, mut stop) = (thread.kernel_id, Some(stop));
        (event["threadId"], event["allThreadsStopped"]) = (id.into(), true.into());
        while stop.is_some() {
            let editor = self.change(|state| {
                let editor = state.editor.clone().filter(|_| is_wanted(state));
                if editor.is_some() && state.stop.is_some() {
                    return None;
                } else if let Some(stop) = stop.take().filter(|_| editor.is_some()) {
                    (state.stop, state.step) = (Some(Stop { thread: id, ..stop }), None);
                    state.step_number += 1;
                    state.held.entry(id).or_default();
                }
                editor
            });
            editor.inspect(|editor| thread.blocking(|| editor.event("stopped", event.clone())));
            self.hold(thread)?;
        }
        Ok(())
    }

    fn say(&self, thread: &Thread, text: &str) {
        let editor = self.lock().editor.clone();
        editor.inspect(|editor| thread.blocking(|| editor.output("console", text)));
    }

    #[cold]
    fn consider(&self, thread: &Thread, method: Method, watch: Watch) -> Result<()> {
        let (moment, state) = (Moment::of(watch), self.lock());
        let is_here = |it: &&Arc<Breakpoint>| moment == Moment::Statement && it.is_at(method, watch.il_offset);
        let breakpoints: Vec<_> = state.breakpoints.iter().filter(is_here).cloned().collect();
        let (settings, step, step_number) = (state.settings, state.step.clone(), state.step_number);
        drop(state);
        let (Some(module), Some(frame)) = (self.source_of(method), thread.find_frame(|_| true)) else { return Ok(()) };
        let (here, inspector) = (FrameId::new(thread, frame), self.inspector(thread, settings));

        let stops_here = |breakpoint: &&Arc<Breakpoint>| {
            let hit = breakpoint.hit(&inspector, &|| inspector.scope_of(&here, Some(&module)));
            match &hit {
                Ok(Hit::Log(text)) => self.say(thread, text),
                Err(cause) => self.say(thread, &format!("The breakpoint's condition failed: {}\n", cause.0)),
                Ok(_) => {}
            }
            matches!(hit, Ok(Hit::Stop) | Err(_))
        };
        let hit: Vec<_> = breakpoints.iter().filter(stops_here).map(|breakpoint| breakpoint.id).collect();
        if !hit.is_empty() {
            let stands = |state: &State| state.breakpoints.iter().any(|it| it.is_at(method, watch.il_offset));
            return self.stop(
                thread,
                json!({ "reason": "breakpoint", "hitBreakpointIds": hit }),
                Stop::default(),
                stands,
            );
        }
        let is_shown = || module.statement_at(method.row, watch.il_offset).is_some() && self.is_users(method, settings);
        let stands = |state: &State| state.step_number == step_number;
        match step.as_ref().map(|step| (step.advance(&inspector, &here, moment, is_shown), step.reason())) {
            Some((Progress::Ended, reason)) => {
                return self.stop(thread, json!({ "reason": reason }), Stop::default(), stands);
            }
            Some((Progress::Became(next), _)) => self.change(|state| {
                // Once an async method has moved on, what its last thread has to say is out of date.
                let is_superseded = |now: &Step| match now {
                    Step::From { origin, .. } => moment == Moment::Return && origin.thread != here.thread,
                    _ => true,
                };
                if stands(state) && !state.step.as_ref().is_none_or(is_superseded) {
                    state.step = Some(next);
                }
            }),
            _ => {}
        }
        if self.lock().stop.is_some() { self.hold(thread) } else { Ok(()) }
    }
}

impl ilrun_vm::Debugger for Debugger {
    fn follows(&self, method: Method) -> bool {
        self.source_of(method).is_some()
    }

    fn watches(&self, method: Method) -> Vec<Watch> {
        self.source_of(method).map(|module| module.watches(method)).unwrap_or_default()
    }

    fn reach(&self, thread: &Thread, method: Method, watch: Watch) -> Result<()> {
        let matters =
            self.is_alert.load(Relaxed) || self.marks[Debugger::mark_index(method.row, watch.il_offset)].load(Relaxed);
        if matters && !limit::is_calling() { self.consider(thread, method, watch) } else { Ok(()) }
    }

    fn before_unwinding(&self, thread: &Thread, exception: Object, course: &dyn Fn() -> Course) -> Result<()> {
        let state = self.lock();
        let (filters, settings) = (state.exception_filters.clone(), state.settings);
        drop(state);
        if filters.is_empty() || limit::is_calling() {
            return Ok(());
        }
        let (course, is_users) = (course(), |method| !settings.is_just_my_code || self.is_users(method, settings));
        let Some(filter) = filters.iter().find(|filter| filter.stops(exception, &course, is_users)) else {
            return Ok(());
        };
        let mode = if ends_program(&course) { "unhandled" } else { filter.mode };
        if mode == "unhandled"
            && std::mem::replace(&mut self.lock().last_unhandled, exception.address()) == exception.address()
        {
            return Ok(());
        }
        let event = json!({ "reason": "exception", "text": exception.ty().to_string() });
        self.stop(thread, event, Stop { exception: Some((Kept::new(exception), mode)), ..Stop::default() }, |_| true)
    }

    fn at_poll(&self, thread: &Thread) -> Result<()> {
        limit::at_poll(thread)
    }

    fn takes_overflow(&self) -> bool {
        limit::is_calling()
    }

    fn is_attached(&self) -> bool {
        self.lock().editor.is_some()
    }

    fn user_break(&self, thread: &Thread) -> Result<()> {
        let event = json!({ "reason": "pause", "description": "Paused on Debugger.Break" });
        if limit::is_calling() { Ok(()) } else { self.stop(thread, event, Stop::default(), |_| true) }
    }

    fn log(&self, thread: &Thread, text: &str) {
        self.say(thread, text);
    }
}
