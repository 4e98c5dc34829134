//! The life of a managed thread: its id, its state, and the system thread that runs it.
//!
//! A thread has up to three parts, which come and go apart. The `Thread` object exists before a thread is started, or
//! is made only when one that the runtime did not start first asks for it. `ManagedThread` is the state that other
//! threads share. `Current` belongs to the system thread, and dropping it is what ends the managed one: its mutexes are
//! abandoned, and joiners wake.
//!
//! Ids are reused, the lowest first, but only once the thread has ended and its object is gone. Small ids fit in a
//! monitor's word.

use super::Condition;
use super::stack_sizes::thread_stack_size;
use super::wait_handles::Event;
use crate::gc::handles::Root;
use crate::local::Local;
use crate::{Library, fields};
use ilrun_gc::HandleKind;
use ilrun_vm::{Error, Object, Ptr, Result, Runtime, Thread};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, OnceLock, mpsc};

/// The bits of `ThreadState`.
pub const BACKGROUND: u32 = 4;
pub const UNSTARTED: u32 = 8;
pub const STOPPED: u32 = 16;
pub const WAITING: u32 = 32;

const NORMAL_PRIORITY: i32 = 2;

/// The native side of a `Thread` object, or of a thread that has not needed one yet.
#[derive(Default)]
pub struct ManagedThread {
    pub id: u32,
    pub state: AtomicU32,
    /// Whether someone has begun to start it.
    pub is_claimed: AtomicBool,
    pub is_interrupted: AtomicBool,
    pub has_ended: Condition,
    /// One for each wait that its context is [pumping](super::pumping) in, the innermost last.
    pub events: Mutex<Vec<Event>>,
    system: OnceLock<std::thread::Thread>,
}

impl ManagedThread {
    pub fn wake(&self) {
        if let Some(system) = self.system.get() {
            system.unpark();
        }
    }

    /// Wakes it, also from a wait that its context makes for it.
    pub fn notify(&self) {
        self.events.lock().iter().for_each(Event::set);
        self.wake();
    }

    pub fn is(&self, bits: u32) -> bool {
        self.state.load(SeqCst) & bits != 0
    }
}

#[derive(Default)]
pub struct Registry {
    threads: Mutex<Threads>,
    /// Notified when a thread ends or goes to the background.
    pub foreground_changed: Condition,
}

/// Each thread is listed, and its id taken, until it has ended and its object is finalized.
#[derive(Default)]
struct Threads {
    by_id: FxHashMap<u32, Arc<ManagedThread>>,
    free_ids: BinaryHeap<Reverse<u32>>,
}

impl Registry {
    pub fn add(&self, state: u32) -> Arc<ManagedThread> {
        let mut threads = self.threads.lock();
        let id = threads.free_ids.pop().map_or(threads.by_id.len() as u32 + 1, |Reverse(id)| id);
        let managed = Arc::new(ManagedThread { id, state: state.into(), ..Default::default() });
        threads.by_id.insert(id, managed.clone());
        managed
    }

    pub fn find(&self, id: usize) -> Result<Arc<ManagedThread>> {
        let found = self.threads.lock().by_id.get(&(id as u32)).cloned();
        found.ok_or_else(|| Error::raise("System.Threading.ThreadStateException", "The thread has been finalized."))
    }

    pub fn remove(&self, id: u32) {
        let mut threads = self.threads.lock();
        if threads.by_id.remove(&id).is_some() {
            threads.free_ids.push(Reverse(id));
        }
    }

    pub fn wake_all(&self) {
        self.threads.lock().by_id.values().for_each(|managed| managed.wake());
    }
}

/// Ties a managed thread to the system thread that runs it. Dropping it ends the managed thread.
pub struct Current {
    managed: Arc<ManagedThread>,
    object: OnceCell<Root>,
    runtime: Ptr<Runtime>,
}

impl Current {
    fn new(thread: &Thread, managed: Arc<ManagedThread>) -> Current {
        managed.system.get_or_init(std::thread::current);
        Current { managed, object: OnceCell::new(), runtime: thread.runtime().pointer() }
    }

    /// A thread that the runtime did not start is a background thread.
    #[inline]
    fn of(thread: &Thread) -> &Current {
        Local::of(thread).current.get_or_init(|| Current::new(thread, super::state(thread).registry.add(BACKGROUND)))
    }
}

impl Drop for Current {
    fn drop(&mut self) {
        let state = &Library::of_runtime(&self.runtime).threading;
        state.handles.abandon_mutexes(self.managed.id);
        match self.object.get().and_then(Root::target) {
            Some(object) => fields::set(object, "_isDead", true).expect("`describe` has found this field"),
            None => state.registry.remove(self.managed.id),
        }
        self.managed.state.store(STOPPED, SeqCst);
        self.managed.has_ended.notify();
        state.registry.foreground_changed.notify();
    }
}

#[inline]
pub fn current(thread: &Thread) -> &Arc<ManagedThread> {
    &Current::of(thread).managed
}

/// Makes the calling thread the main one, if it comes before all others.
pub fn claim_first_id(thread: &Thread) {
    current(thread).state.store(0, SeqCst);
}

/// The calling thread's `Thread`.
pub fn current_object(thread: &Thread) -> Result<Option<Object>> {
    let current = Current::of(thread);
    if current.object.get().is_none() {
        let object = thread.new_object(thread.runtime().corelib_type("System.Threading", "Thread")?)?;
        describe(object, &current.managed)?;
        current.object.get_or_init(|| Root::new(HandleKind::Strong, object));
    }
    Ok(known_object(thread))
}

/// What a person would know a parked thread by.
pub fn name_of(thread: &Thread) -> String {
    let Some(current) = Local::of(thread).current.get() else { return "a thread of the host's".to_owned() };
    let name = current.object.get().and_then(|root| root.target()?.get("_name").ok()?);
    format!("thread {}{}", current.managed.id, name.map(|name| format!(" '{}'", name.text())).unwrap_or_default())
}

/// The calling thread's `Thread`, if anything has needed it yet.
pub fn known_object(thread: &Thread) -> Option<Object> {
    Current::of(thread).object.get().and_then(Root::target)
}

const HANDLE_FIELD: &str = "_DONT_USE_InternalThread";

/// Fills in a new `Thread`. Its native handle is its id.
pub fn describe(object: Object, managed: &ManagedThread) -> Result<()> {
    fields::set(object, HANDLE_FIELD, managed.id as usize)?;
    fields::set(object, "_managedThreadId", managed.id)?;
    fields::set(object, "_isDead", false)?;
    fields::set(object, "_priority", NORMAL_PRIORITY)
}

/// Takes a `Thread` that is being finalized off the list.
pub fn forget(thread: &Thread, object: Object) -> Result<()> {
    super::state(thread).registry.remove(handle_of(object)? as u32);
    fields::set(object, HANDLE_FIELD, 0_usize)
}

pub fn handle_of(object: Object) -> Result<usize> {
    fields::get(object, HANDLE_FIELD)
}

/// Runs `body` as `managed`, on a new system thread, and returns once that has joined the runtime.
pub fn spawn(
    thread: &Thread,
    managed: Arc<ManagedThread>,
    object: Option<Object>,
    (name, stack_size): (Option<String>, usize),
    body: fn(&Thread) -> Result<()>,
) -> Result<()> {
    let runtime = thread.runtime().shared();
    let (report, outcome) = mpsc::sync_channel(1);
    let object = object.map(|object| Root::new(HandleKind::Strong, object));
    let run = move || {
        let Ok(thread) = runtime.attach().map_err(|cause| report.send(Err(cause))) else { return };
        managed.state.fetch_and(!UNSTARTED, SeqCst);
        let mut current = Current::new(&thread, managed);
        current.object = object.map(OnceCell::from).unwrap_or_default();
        Local::of(&thread).current.get_or_init(|| current);
        if report.send(Ok(())).is_ok() {
            // If the runtime stops, its owner learns why from the runtime.
            let _ = thread.outermost(|| body(&thread));
        }
    };

    let stack_size = thread_stack_size(thread.runtime(), stack_size);
    // The interpreter's stacks take as much again.
    if !ilrun_gc::has_room_for(2 * stack_size) {
        return Err(Error::raise("System.OutOfMemoryException", "Cannot start a thread: the process is at its limit."));
    }
    let builder = name.into_iter().fold(std::thread::Builder::new().stack_size(stack_size), |new, name| new.name(name));
    let started =
        thread.blocking(move || builder.spawn(run).and_then(|_| outcome.recv().map_err(std::io::Error::other)?));
    started.map_err(|cause| Error::raise("System.OutOfMemoryException", format!("Cannot start a thread: {cause}.")))
}

/// Starts a background thread of the runtime's own.
pub fn spawn_service(thread: &Thread, name: &str, body: fn(&Thread) -> Result<()>) -> Result<()> {
    let registry = &super::state(thread).registry;
    let managed = registry.add(BACKGROUND);
    let id = managed.id;
    spawn(thread, managed, None, (Some(name.to_owned()), 0), body).inspect_err(|_| registry.remove(id))
}

/// Waits until no foreground thread is left. The calling thread has ended, as far as others can see.
pub fn wait_for_foreground(thread: &Thread) -> Result<()> {
    let (registry, managed) = (&super::state(thread).registry, current(thread));
    managed.state.store(BACKGROUND | STOPPED, SeqCst);
    managed.has_ended.notify();
    let is_done = || registry.threads.lock().by_id.values().all(|other| other.is(BACKGROUND | UNSTARTED | STOPPED));
    registry.foreground_changed.wait(thread, is_done)
}
