//! Stops an instance when a call outlasts its time limit. The thread that watches starts with the first such call.
//!
//! Deadlines are on a clock of their own, which stands still while a debugger has stopped the scripts.

use crate::{Error, ErrorKind, Result};
use ilrun_vm::{Runtime, Stop};
use parking_lot::{Condvar, Mutex};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

const NO_LIMIT: u64 = u64::MAX;

pub struct Deadlines {
    nanoseconds: AtomicU64,
    watch: Arc<Watch>,
}

#[derive(Default)]
struct Watch {
    schedule: Mutex<Schedule>,
    changed: Condvar,
}

#[derive(Default)]
struct Schedule {
    /// One for each call in progress.
    deadlines: Vec<Instant>,
    /// When the watcher looks next by itself. Calls with later deadlines need not wake it.
    next_look: Option<Instant>,
    watcher: Option<JoinHandle<()>>,
    is_closed: bool,
    /// How far the clock is behind, and since when it has stood still if it does now.
    lost: Duration,
    paused_at: Option<Instant>,
}

impl Schedule {
    fn now(&self) -> Instant {
        self.paused_at.unwrap_or_else(Instant::now) - self.lost
    }
}

/// A call that is being timed, until this is dropped.
pub struct Timed<'a>(&'a Watch, Instant);

impl Drop for Timed<'_> {
    fn drop(&mut self) {
        let deadlines = &mut self.0.schedule.lock().deadlines;
        deadlines.iter().rposition(|&deadline| deadline == self.1).map(|index| deadlines.swap_remove(index));
    }
}

impl Default for Deadlines {
    fn default() -> Deadlines {
        Deadlines { nanoseconds: NO_LIMIT.into(), watch: Arc::default() }
    }
}

impl Deadlines {
    pub fn set_limit(&self, limit: Option<Duration>) {
        self.nanoseconds.store(limit.and_then(|limit| limit.as_nanos().try_into().ok()).unwrap_or(NO_LIMIT), Relaxed);
    }

    /// Starts to time a call, if there is a limit.
    #[inline]
    pub fn start(&self, runtime: &Runtime) -> Result<Option<Timed<'_>>> {
        match self.nanoseconds.load(Relaxed) {
            NO_LIMIT => Ok(None),
            limit => self.add(runtime, Duration::from_nanos(limit)).map(Some),
        }
    }

    fn add(&self, runtime: &Runtime, limit: Duration) -> Result<Timed<'_>> {
        let mut schedule = self.watch.schedule.lock();
        let deadline = schedule.now() + limit;
        if schedule.watcher.is_none() && !schedule.is_closed {
            let (watch, runtime) = (self.watch.clone(), runtime.weak());
            let thread = std::thread::Builder::new().name("ilrun deadline".to_owned());
            let started = thread.spawn(move || watch.stop_when_late(&runtime));
            let refuse = |cause| Error::new(ErrorKind::System, format!("cannot start a thread to keep time: {cause}"));
            schedule.watcher = Some(started.map_err(refuse)?);
        }
        schedule.deadlines.push(deadline);
        if schedule.next_look.is_none_or(|look| deadline < look) {
            schedule.next_look = Some(deadline);
            self.watch.changed.notify_one();
        }
        Ok(Timed(&self.watch, deadline))
    }

    /// What stops the clock and starts it again.
    pub fn pauser(&self) -> impl Fn(bool) + Send + Sync + use<> {
        let watch = self.watch.clone();
        move |pauses| {
            let schedule = &mut *watch.schedule.lock();
            let since = std::mem::replace(&mut schedule.paused_at, pauses.then(Instant::now));
            schedule.lost += since.map_or(Duration::ZERO, |since| since.elapsed());
            watch.changed.notify_one();
        }
    }

    /// Ends the thread.
    pub fn close(&self) {
        let mut schedule = self.watch.schedule.lock();
        schedule.is_closed = true;
        let watcher = schedule.watcher.take();
        drop(schedule);
        self.watch.changed.notify_one();
        // A waker that it calls may be what drops the instance.
        watcher.filter(|watcher| watcher.thread().id() != std::thread::current().id()).map(JoinHandle::join);
    }
}

impl Watch {
    fn stop_when_late(&self, runtime: &Weak<Runtime>) {
        let mut schedule = self.schedule.lock();
        while !schedule.is_closed {
            let now = schedule.now();
            let earliest = schedule.deadlines.iter().copied().min();
            if earliest.is_some_and(|deadline| deadline <= now) {
                drop(schedule);
                return runtime.upgrade().map_or((), |runtime| runtime.stop(Stop::Timeout));
            }
            // Sleeping out the deadline of a call that has ended spares the next calls a wake-up each.
            schedule.next_look = earliest.into_iter().chain(schedule.next_look.filter(|&look| look > now)).min();
            match schedule.next_look.filter(|_| schedule.paused_at.is_none()) {
                Some(look) => _ = self.changed.wait_for(&mut schedule, look - now),
                None => self.changed.wait(&mut schedule),
            }
        }
    }
}
