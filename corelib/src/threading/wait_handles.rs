//! Events, semaphores and mutexes, with the rules of Windows that CoreLib counts on.
//!
//! One lock covers them all, which makes waiting for several atomic. A signal is handed to a waiter at once, so it
//! cannot be taken back or stolen before that thread wakes. A named mutex is taken here first, and then from other
//! processes.

use super::parking::{Patience, check_interrupt, park};
use super::registry::{ManagedThread, current};
use super::shared_lock::{BadName, Name, SharedLock};
use crate::Library;
use crate::arguments::{Out, Utf16};
use crate::local::{fail, win32};
use ilrun_vm::{Error, Ptr, Result, Runtime, Thread};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

/// The results of a wait. The index of the handle is added to the first two.
const SIGNALLED: u32 = 0;
const ABANDONED: u32 = 0x80;
pub const TIMED_OUT: u32 = 0x102;

enum Kind {
    Event { is_set: bool, is_manual: bool },
    Semaphore { count: i32, maximum: i32 },
    Mutex { owner: u32, depth: u32, is_abandoned: bool, shared: Option<Arc<SharedLock>> },
}

impl Kind {
    fn admits(&self, id: u32) -> bool {
        match *self {
            Kind::Event { is_set, .. } => is_set,
            Kind::Semaphore { count, .. } => count > 0,
            Kind::Mutex { owner, depth, .. } => depth == 0 || owner == id,
        }
    }

    /// Whether it is a named mutex that another thread has. That keeps processes out even if its handle is finalized.
    fn is_held_for_another(&self, id: u32) -> bool {
        matches!(self, Kind::Mutex { shared: Some(_), .. }) && !self.admits(id)
    }

    /// Tells whether it was abandoned.
    fn acquire(&mut self, id: u32) -> bool {
        match self {
            Kind::Event { is_set, is_manual } => *is_set = *is_manual,
            Kind::Semaphore { count, .. } => *count -= 1,
            Kind::Mutex { owner, depth, is_abandoned, .. } => {
                (*owner, *depth) = (id, *depth + 1);
                return std::mem::take(is_abandoned);
            }
        }
        false
    }

    /// Sets an event, or releases a mutex or a semaphore. Gives the semaphore's previous count.
    fn release(&mut self, id: u32, amount: i32) -> Result<i32, i32> {
        match self {
            Kind::Event { is_set, .. } => *is_set = true,
            Kind::Semaphore { count, maximum } if amount > *maximum - *count => return Err(win32::TOO_MANY_POSTS),
            Kind::Semaphore { count, .. } => return Ok(std::mem::replace(count, *count + amount)),
            Kind::Mutex { owner, depth, .. } if *depth == 0 || *owner != id => return Err(win32::NOT_OWNER),
            Kind::Mutex { depth, shared, .. } => {
                *depth -= 1;
                shared.iter().filter(|_| *depth == 0).for_each(|shared| shared.release());
            }
        }
        Ok(0)
    }
}

struct Waitable {
    kind: Kind,
    /// How often it has been created or opened, and not closed. A named mutex outlasts these while it is owned.
    openings: u32,
    waits: VecDeque<Arc<Wait>>,
}

struct Wait {
    thread: Arc<ManagedThread>,
    handles: SmallVec<[usize; 2]>,
    needs_all: bool,
    outcome: OnceLock<u32>,
}

#[derive(Default)]
struct Table {
    waitables: FxHashMap<usize, Waitable>,
    last_handle: usize,
    has_mutexes: bool,
}

impl Table {
    fn create(&mut self, kind: Kind) -> usize {
        self.has_mutexes |= matches!(kind, Kind::Mutex { .. });
        self.last_handle += 4;
        self.waitables.insert(self.last_handle, Waitable { kind, openings: 1, waits: VecDeque::new() });
        self.last_handle
    }

    fn open_mutex(&mut self, wanted: &Name) -> Option<usize> {
        let is_wanted =
            |kind: &Kind| matches!(kind, Kind::Mutex { shared: Some(shared), .. } if shared.name() == wanted);
        let (&handle, mutex) = self.waitables.iter_mut().find(|(_, waitable)| is_wanted(&waitable.kind))?;
        mutex.openings += 1;
        Some(handle)
    }

    /// The other half of a named mutex, with how often the mutex is held here.
    fn shared_half(&self, handle: usize) -> Option<(&Arc<SharedLock>, u32)> {
        match &self.waitables.get(&handle)?.kind {
            Kind::Mutex { shared, depth, .. } => shared.as_ref().zip(Some(*depth)),
            _ => None,
        }
    }

    /// Acquires what a wait asks for, if it can be had now.
    fn try_acquire(&mut self, handles: &[usize], needs_all: bool, id: u32) -> Option<u32> {
        let admits = |handle| self.waitables.get(handle).is_some_and(|waitable| waitable.kind.admits(id));
        let chosen = if needs_all {
            handles.iter().all(admits).then_some(0..handles.len())?
        } else {
            handles.iter().position(admits).map(|index| index..index + 1)?
        };
        let mut outcome = SIGNALLED + chosen.start as u32;
        for index in chosen {
            if self.waitables.get_mut(&handles[index])?.kind.acquire(id) {
                outcome = ABANDONED + index as u32;
            }
        }
        Some(outcome)
    }

    fn withdraw(&mut self, wait: &Arc<Wait>) {
        for handle in &wait.handles {
            if let Some(waitable) = self.waitables.get_mut(handle) {
                waitable.waits.retain(|other| !Arc::ptr_eq(other, wait));
            }
        }
    }

    /// Completes the waits that a handle's signal allows, in order, and gives them.
    fn serve(&mut self, handle: usize) -> SmallVec<[Arc<Wait>; 2]> {
        let (mut served, mut index) = (SmallVec::new(), 0);
        while let Some(wait) = self.waitables.get(&handle).and_then(|waitable| waitable.waits.get(index)).cloned() {
            let Some(outcome) = self.try_acquire(&wait.handles, wait.needs_all, wait.thread.id) else {
                index += 1;
                continue;
            };
            wait.outcome.get_or_init(|| outcome);
            self.withdraw(&wait);
            served.push(wait);
        }
        served
    }
}

#[derive(Default)]
pub struct Handles(Mutex<Table>);

impl Handles {
    /// Frees the mutexes of a thread that has ended.
    pub fn abandon_mutexes(&self, id: u32) {
        let mut table = self.0.lock();
        if !table.has_mutexes {
            return;
        }
        let mut freed = Vec::new();
        for (&handle, waitable) in &mut table.waitables {
            if let Kind::Mutex { owner, depth: depth @ 1.., is_abandoned, shared } = &mut waitable.kind
                && *owner == id
            {
                (*depth, *is_abandoned) = (0, true);
                shared.iter().for_each(|shared| shared.abandon());
                freed.push(handle);
            }
        }
        freed.into_iter().flat_map(|handle| table.serve(handle)).for_each(|wait| wait.thread.wake());
        table.waitables.retain(|_, waitable| waitable.openings > 0 || waitable.kind.is_held_for_another(id));
    }
}

/// An event of the runtime's own, which resets itself and is closed when this is dropped.
pub struct Event {
    pub handle: usize,
    runtime: Ptr<Runtime>,
}

impl Event {
    pub fn new(thread: &Thread) -> Event {
        let handle = table(thread).lock().create(Kind::Event { is_set: false, is_manual: false });
        Event { handle, runtime: thread.runtime().pointer() }
    }

    fn table(&self) -> &Mutex<Table> {
        &Library::of_runtime(&self.runtime).threading.handles.0
    }

    pub fn set(&self) {
        let mut table = self.table().lock();
        if let Some(Waitable { kind: Kind::Event { is_set, .. }, .. }) = table.waitables.get_mut(&self.handle) {
            *is_set = true;
        }
        table.serve(self.handle).iter().for_each(|wait| wait.thread.wake());
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        self.table().lock().waitables.remove(&self.handle);
    }
}

fn table(thread: &Thread) -> &Mutex<Table> {
    &super::state(thread).handles.0
}

/// Changes a handle's state and serves its waiters. A failure's code goes to `errno`.
fn change<T>(thread: &Thread, handle: usize, action: impl FnOnce(&mut Kind) -> Result<T, i32>) -> Option<T> {
    let mut table = table(thread).lock();
    let result =
        table.waitables.get_mut(&handle).map_or(Err(win32::INVALID_HANDLE), |waitable| action(&mut waitable.kind));
    let served = table.serve(handle);
    drop(table);
    served.iter().for_each(|wait| wait.thread.wake());
    result.map_or_else(|code| fail(thread, code), Some)
}

fn release(thread: &Thread, handle: usize, amount: i32) -> Option<i32> {
    let id = current(thread).id;
    change(thread, handle, |kind| kind.release(id, amount))
}

fn invalid_handle() -> Error {
    Error::raise("System.InvalidOperationException", "The handle is invalid.")
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    First,
    Last,
}

fn wait(thread: &Thread, handles: &[usize], needs_all: bool, place: Place, patience: Patience) -> Result<u32> {
    let managed = current(thread);
    let mut guard = table(thread).lock();
    if !handles.iter().all(|handle| guard.waitables.contains_key(handle)) {
        return Err(invalid_handle());
    }
    if needs_all && (1..handles.len()).any(|index| handles[..index].contains(&handles[index])) {
        return Err(Error::plain("System.DuplicateWaitObjectException"));
    }
    if let Some(outcome) = guard.try_acquire(handles, needs_all, managed.id) {
        return Ok(outcome);
    }
    let wait = Arc::new(Wait { thread: managed.clone(), handles: handles.into(), needs_all, outcome: OnceLock::new() });
    for handle in handles {
        let waits = &mut guard.waitables.get_mut(handle).expect("checked above").waits;
        waits.insert(if place == Place::First { 0 } else { waits.len() }, wait.clone());
    }
    drop(guard);

    let parked = park(thread, patience, || wait.outcome.get().is_some());
    if wait.outcome.get().is_none() {
        table(thread).lock().withdraw(&wait);
    }
    match (parked, wait.outcome.get()) {
        // What was acquired must be reported, so the interrupt is left for the next wait.
        (Err(Error::Raise(_)), Some(&outcome)) => {
            managed.is_interrupted.store(true, std::sync::atomic::Ordering::SeqCst);
            Ok(outcome)
        }
        (parked, outcome) => parked.map(|_| outcome.copied().unwrap_or(TIMED_OUT)),
    }
}

fn wait_interruptibly(thread: &Thread, handles: &[usize], needs_all: bool, timeout: i32) -> Result<u32> {
    check_interrupt(thread)?;
    let (patience, is_named) =
        (Patience::of(timeout), |&handle: &usize| table(thread).lock().shared_half(handle).is_some());
    if handles.len() > 1 && handles.iter().any(is_named) {
        let message = "Wait operations on multiple wait handles including a named synchronization primitive are not \
            supported on this platform.";
        return Err(Error::raise("System.PlatformNotSupportedException", message));
    }
    match (wait(thread, handles, needs_all, Place::Last, patience)?, handles) {
        (outcome @ (SIGNALLED | ABANDONED), &[handle]) => win_from_other_processes(thread, handle, outcome, patience),
        (outcome, _) => Ok(outcome),
    }
}

/// Completes the first acquisition of a named mutex, or else undoes it.
fn win_from_other_processes(thread: &Thread, handle: usize, outcome: u32, patience: Patience) -> Result<u32> {
    // Nothing but the mutex ends a wait for it, so interrupts are looked for between short ones.
    const TURN: Duration = Duration::from_millis(10);
    let shared =
        table(thread).lock().shared_half(handle).filter(|&(_, depth)| depth == 1).map(|(shared, _)| shared.clone());
    let Some(shared) = shared else { return Ok(outcome) };
    let failure = loop {
        let (is_last, result) = (patience.has_run_out(), OnceLock::new());
        let acquire = || shared.acquire(if is_last { Duration::ZERO } else { TURN }).transpose();
        let parked = park(thread, Patience::of(0), || acquire().is_some_and(|acquired| result.set(acquired).is_ok()));
        match (result.into_inner(), parked) {
            (Some(Ok(was_abandoned)), parked) => {
                return parked.map(|_| if was_abandoned { ABANDONED } else { SIGNALLED });
            }
            (Some(Err(cause)), _) => {
                break Err(Error::raise("System.IO.IOException", format!("Cannot take the named mutex: {cause}")));
            }
            (None, Err(error)) => break Err(error),
            (None, Ok(_)) if is_last => break Ok(TIMED_OUT),
            (None, Ok(_)) => {}
        }
    };
    change(thread, handle, |kind| {
        if let Kind::Mutex { depth, .. } = kind {
            *depth = 0;
        }
        Ok(())
    });
    failure
}

/// Opens the mutex of a name, or gives zero. `created` is as for [`SharedLock::open`].
fn open_named(thread: &Thread, name: &str, is_private: bool, created: Option<bool>) -> usize {
    let owner = current(thread).id;
    let name = match Name::new(name, is_private) {
        Ok(name) => name,
        Err(BadName::Empty) => return fail(thread, win32::INVALID_PARAMETER),
        Err(BadName::TooLong) => return fail(thread, win32::NAME_TOO_LONG),
        Err(BadName::HasSeparator) => return fail(thread, win32::INVALID_NAME),
    };
    let mut table = table(thread).lock();
    let opened = table.open_mutex(&name).map_or_else(
        || {
            let (shared, is_new) = SharedLock::open(name, created)?;
            let (depth, shared) = ((is_new && created == Some(true)).into(), Some(shared.into()));
            Ok((table.create(Kind::Mutex { owner, depth, is_abandoned: false, shared }), is_new))
        },
        |handle| Ok((handle, false)),
    );
    let (handle, code) = match opened.map_err(|cause: io::Error| cause.kind()) {
        Ok((handle, is_new)) => (handle, if is_new { 0 } else { win32::ALREADY_EXISTS }),
        Err(io::ErrorKind::NotFound) => (0, win32::FILE_NOT_FOUND),
        Err(io::ErrorKind::PermissionDenied) => (0, win32::ACCESS_DENIED),
        Err(io::ErrorKind::InvalidData) => (0, win32::INVALID_HANDLE),
        Err(_) => (0, win32::OPEN_FAILED),
    };
    thread.c.errno.set(code);
    handle
}

natives! {
    qcall {
        fn CreateEventExW(thread, _security: usize, _name: Utf16, flags: u32, _access: u32) -> usize {
            table(thread).lock().create(Kind::Event { is_manual: flags & 1 != 0, is_set: flags & 2 != 0 })
        }

        fn CreateSemaphoreExW(thread, _security: usize, count: i32, maximum: i32, _name: Utf16, _flags: u32, _access: u32) -> usize {
            table(thread).lock().create(Kind::Semaphore { count, maximum })
        }

        fn PAL_CreateMutexW(thread, is_owned: bool, name: Utf16, is_private: bool, details: Out<u8>, _room: u32) -> usize {
            details.set(0);
            let unnamed = Kind::Mutex { owner: current(thread).id, depth: is_owned.into(), is_abandoned: false, shared: None };
            match name.text().filter(|name| !name.is_empty()) {
                Some(name) => open_named(thread, &name, is_private, Some(is_owned)),
                None => table(thread).lock().create(unnamed),
            }
        }

        fn PAL_OpenMutexW(thread, name: Utf16, is_private: bool, details: Out<u8>, _room: u32) -> usize {
            details.set(0);
            open_named(thread, &name.text().unwrap_or_default(), is_private, None)
        }

        fn CloseHandle(thread, handle: usize) -> bool {
            let (id, mut table) = (current(thread).id, table(thread).lock());
            let Some(waitable) = table.waitables.get_mut(&handle) else { return fail(thread, win32::INVALID_HANDLE) };
            waitable.openings = waitable.openings.saturating_sub(1);
            if waitable.openings == 0 && !waitable.kind.is_held_for_another(id) {
                table.waitables.remove(&handle);
            }
            true
        }

        /// Describes a failure of these natives. Gives the text's length, or zero for a code that has none.
        fn FormatMessageW(_flags: u32, _source: usize, code: i32, _language: u32, buffer: Out<u16>, room: u32, _arguments: usize) -> u32 {
            let text: Vec<u16> = win32::describe(code).unwrap_or_default().encode_utf16().collect();
            // SAFETY: CoreLib passed the address of that many.
            unsafe { buffer.slice_mut(room as usize) }.get_mut(..text.len()).map(|to| to.copy_from_slice(&text)).map_or(0, |()| text.len() as u32)
        }

        fn SetEvent(thread, handle: usize) -> bool { release(thread, handle, 1).is_some() }
        fn ReleaseMutex(thread, handle: usize) -> bool { release(thread, handle, 1).is_some() }

        fn ReleaseSemaphore(thread, handle: usize, amount: i32, previous: Out<i32>) -> bool {
            release(thread, handle, amount).map(|count| previous.set(count)).is_some()
        }

        fn ResetEvent(thread, handle: usize) -> bool {
            let reset = |kind: &mut Kind| match kind {
                Kind::Event { is_set, .. } => Ok(std::mem::take(is_set)),
                _ => Err(win32::INVALID_HANDLE),
            };
            change(thread, handle, reset).is_some()
        }

        fn WaitHandle_WaitOneCore(thread, handle: usize, timeout: i32, is_trivial: bool) -> Result<u32> {
            if is_trivial {
                return wait(thread, &[handle], false, Place::Last, Patience::of(timeout).uninterruptible());
            }
            wait_interruptibly(thread, &[handle], false, timeout)
        }

        /// The thread pool wakes the worker that slept last, whose caches are warm.
        fn WaitHandle_WaitOnePrioritized(thread, handle: usize, timeout: i32) -> Result<u32> {
            wait(thread, &[handle], false, Place::First, Patience::of(timeout).uninterruptible())
        }

        fn WaitHandle_WaitMultipleIgnoringSyncContext(thread, handles: Out<usize>, count: u32, needs_all: bool, timeout: i32) -> Result<u32> {
            // SAFETY: CoreLib passed the address of that many.
            wait_interruptibly(thread, unsafe { handles.slice(count as usize) }, needs_all, timeout)
        }

        fn WaitHandle_SignalAndWait(thread, signalled: usize, awaited: usize, timeout: i32) -> Result<u32> {
            if release(thread, signalled, 1).is_some() {
                return wait_interruptibly(thread, &[awaited], false, timeout);
            }
            match thread.c.errno.get() {
                win32::NOT_OWNER => Err(Error::raise("System.ApplicationException", "Attempt to release mutex not owned by caller.")),
                win32::INVALID_HANDLE => Err(invalid_handle()),
                code => Ok(code as u32),
            }
        }
    }
}
