//! `Monitor`: a recursive lock and a wait queue for any object, though objects have no header.
//!
//! An object's address picks a *stripe*, whose word is free or names one locked object with its owner. Entering takes it
//! with a compare-and-swap, and leaving frees it with a plain store, since only the owner writes a word that is taken.
//!
//! The rest is in a *room*, under a mutex, which several stripes share: the threads that sleep until a lock is free, those
//! that wait for a pulse, and the owner of a *guest*, an object that was locked while its word named another. Two flags
//! in the stripe send the quick paths there:
//!
//! - Whoever has taken the word reads `has_guests`, since the object may be one. That flag is set before the word is read
//!   on behalf of a guest, so one of the two sees the other.
//! - Whoever has freed the word reads `has_sleepers`. A sleeper sets that and then reads the word again, with the two
//!   halves of a [fence](ilrun_vm::fences) between, so no wake is lost.
//!
//! A locked object is a root, or a new object at its address would be born locked.

use super::parking::{Patience, check_interrupt};
use super::pumping::park_or_pump;
use super::registry::{ManagedThread, current};
use crate::arguments::ObjectSlot;
use ilrun_gc::Tracer;
use ilrun_vm::{Error, Object, Result, Thread, fences};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, OnceLock};

const STRIPE_BITS: u32 = 10;
const ROOMS: usize = 64;
/// How often a thread looks at a taken lock, waiting twice as long each time, before it goes to sleep.
const SPINS: u32 = 8;

/// A word that is taken has 44 bits of address, and then those of the owner.
const FREE: u64 = 0;
const OWNER_BITS: u32 = 20;

fn address_in(word: u64) -> usize {
    (word >> OWNER_BITS << 3) as usize
}

/// A sleeping thread's place in a queue.
struct Ticket {
    thread: Arc<ManagedThread>,
    is_called: AtomicBool,
}

#[derive(Default)]
struct Queue(VecDeque<Arc<Ticket>>);

impl Queue {
    fn join(&mut self, thread: &Thread) -> Arc<Ticket> {
        let ticket = Arc::new(Ticket { thread: current(thread).clone(), is_called: false.into() });
        self.0.push_back(ticket.clone());
        ticket
    }

    fn leave(&mut self, ticket: &Arc<Ticket>) {
        self.0.retain(|other| !Arc::ptr_eq(other, ticket));
    }
}

impl Ticket {
    fn call(&self) {
        if !self.is_called.swap(true, Release) {
            self.thread.notify();
        }
    }

    fn wait(&self, thread: &Thread, patience: Patience) -> Result<bool> {
        park_or_pump(thread, patience, || self.is_called.load(Acquire))
    }
}

/// What a room knows of one object's lock.
struct Monitor {
    address: usize,
    stripe: usize,
    /// Zero unless it is locked as a guest.
    owner: u32,
    depth: u32,
    /// A thread keeps its place here until it has woken, so a busy owner wakes one thread and not all.
    entering: Queue,
}

impl Monitor {
    fn has_sleeper(&self) -> bool {
        self.entering.0.front().is_some_and(|first| !first.is_called.load(Relaxed))
    }

    fn wake_first(&mut self) {
        self.entering.0.front().inspect(|first| first.call());
    }
}

struct Stripe {
    word: AtomicU64,
    /// How many more times the owner has entered. Only it uses this.
    reentries: AtomicU32,
    has_guests: AtomicBool,
    has_sleepers: AtomicBool,
}

#[derive(Default)]
struct Room {
    monitors: Mutex<Vec<Monitor>>,
    /// By the object's address. Each thread in a queue keeps that object alive.
    waiting: Mutex<FxHashMap<usize, Queue>>,
    /// Whether there are any. A waiter sets it while it still holds its lock.
    has_waiters: AtomicBool,
}

pub struct Monitors {
    stripes: Box<[Stripe; 1 << STRIPE_BITS]>,
    rooms: OnceLock<Box<[Room; ROOMS]>>,
    contentions: AtomicU64,
}

impl Default for Monitors {
    fn default() -> Monitors {
        // SAFETY: a stripe is all atomics, and free when they are zero. Pages that no lock uses stay untouched.
        let stripes = unsafe { Box::new_zeroed().assume_init() };
        Monitors { stripes, rooms: OnceLock::new(), contentions: 0.into() }
    }
}

impl Monitors {
    pub fn trace(&self, tracer: &mut Tracer) {
        let words = self.stripes.iter().map(|stripe| stripe.word.load(Relaxed));
        words.filter(|&word| word != FREE).for_each(|word| tracer.ambiguous(address_in(word)));
        for room in self.rooms.get().into_iter().flat_map(|rooms| rooms.iter()) {
            room.monitors.lock().iter().for_each(|monitor| tracer.ambiguous(monitor.address));
        }
    }
}

/// One object's lock, as one thread sees it.
#[derive(Clone, Copy)]
struct Lock<'a> {
    all: &'a Monitors,
    index: usize,
    address: usize,
    id: u32,
}

impl<'a> Lock<'a> {
    #[inline(always)]
    fn of(thread: &'a Thread, object: Object) -> Lock<'a> {
        let (all, index) = (&super::state(thread).monitors, crate::objects::scatter(object));
        Lock { all, index: index >> (usize::BITS - STRIPE_BITS), address: object.address(), id: current(thread).id }
    }

    #[inline(always)]
    fn stripe(self) -> &'a Stripe {
        &self.all.stripes[self.index]
    }

    fn room(self) -> &'a Room {
        &self.all.rooms.get_or_init(|| Box::new(std::array::from_fn(|_| Room::default())))[self.index % ROOMS]
    }

    /// The word that says that this thread holds it, unless that cannot be said in a word.
    #[inline(always)]
    fn mine(self) -> Option<u64> {
        (self.address >> 47 == 0 && self.id >> OWNER_BITS == 0)
            .then(|| (self.address as u64) << (OWNER_BITS - 3) | u64::from(self.id))
    }

    #[inline(always)]
    fn holds_word(self) -> bool {
        Some(self.stripe().word.load(Relaxed)) == self.mine()
    }

    fn is_in_word(self) -> bool {
        address_in(self.stripe().word.load(SeqCst)) == self.address
    }

    #[inline(always)]
    fn take_word(self) -> bool {
        self.mine().is_some_and(|mine| self.stripe().word.compare_exchange(FREE, mine, SeqCst, SeqCst).is_ok())
    }

    #[inline(always)]
    fn try_enter_quickly(self) -> bool {
        let stripe = self.stripe();
        if stripe.word.load(Relaxed) == FREE {
            return self.take_word() && (!stripe.has_guests.load(SeqCst) || self.may_keep_word());
        }
        let is_again = self.holds_word();
        if is_again {
            stripe.reentries.store(stripe.reentries.load(Relaxed) + 1, Relaxed);
        }
        is_again
    }

    /// Gives the word back if the object is locked as a guest.
    #[cold]
    fn may_keep_word(self) -> bool {
        self.with_monitor(|monitor| {
            if monitor.owner != 0 {
                self.stripe().word.store(FREE, Release);
            }
            monitor.owner == 0
        })
    }

    #[inline(always)]
    fn try_exit_quickly(self) -> bool {
        let stripe = self.stripe();
        if !self.holds_word() {
            return false;
        }
        match stripe.reentries.load(Relaxed) {
            0 => {
                stripe.word.store(FREE, Release);
                fences::light();
                if stripe.has_sleepers.load(Relaxed) {
                    self.wake_first();
                }
            }
            more => stripe.reentries.store(more - 1, Relaxed),
        }
        true
    }

    #[cold]
    fn wake_first(self) {
        self.with_monitor(Monitor::wake_first);
    }

    /// Lends the object's monitor, and then brings the stripe's flags up to date.
    fn with_monitor<T>(self, action: impl FnOnce(&mut Monitor) -> T) -> T {
        let (Lock { address, index: stripe, .. }, mut monitors) = (self, self.room().monitors.lock());
        let index = monitors.iter().position(|monitor| monitor.address == address).unwrap_or_else(|| {
            monitors.push(Monitor { address, stripe, owner: 0, depth: 0, entering: Queue::default() });
            monitors.len() - 1
        });
        let result = action(&mut monitors[index]);
        if monitors[index].owner == 0 && monitors[index].entering.0.is_empty() {
            monitors.swap_remove(index);
        }
        let neighbours = || monitors.iter().filter(|monitor| monitor.stripe == stripe);
        self.stripe().has_guests.store(neighbours().any(|monitor| monitor.owner != 0), Release);
        self.stripe().has_sleepers.store(neighbours().any(|it| it.owner == 0 && it.has_sleeper()), Release);
        result
    }

    /// Enters so many times, if no other thread holds it. This one does not hold the word.
    fn try_enter(self, monitor: &mut Monitor, depth: u32) -> bool {
        if monitor.owner == 0 {
            self.stripe().has_guests.store(true, SeqCst);
            if self.take_word() {
                self.stripe().reentries.store(depth - 1, Relaxed);
                return true;
            }
        }
        let may_enter = monitor.owner == self.id || (monitor.owner == 0 && !self.is_in_word());
        if may_enter {
            (monitor.owner, monitor.depth) = (self.id, monitor.depth + depth);
        }
        may_enter
    }

    /// How often this thread has entered.
    fn depth(self) -> u32 {
        match self.holds_word() {
            true => self.stripe().reentries.load(Relaxed) + 1,
            false if !self.stripe().has_guests.load(Acquire) => 0,
            false => self.with_monitor(|monitor| if monitor.owner == self.id { monitor.depth } else { 0 }),
        }
    }

    fn required_depth(self) -> Result<u32> {
        let message = "Object synchronization method was called from an unsynchronized block of code.";
        let depth = self.depth();
        if depth > 0 { Ok(depth) } else { Err(Error::raise("System.Threading.SynchronizationLockException", message)) }
    }

    /// Leaves it once. This thread holds it.
    fn exit(self) {
        if !self.try_exit_quickly() {
            self.with_monitor(|monitor| {
                monitor.depth -= 1;
                if monitor.depth == 0 {
                    monitor.owner = 0;
                    monitor.wake_first();
                }
            });
        }
    }

    fn with_waiting<T>(self, action: impl FnOnce(&mut Queue) -> T) -> T {
        let mut waiting = self.room().waiting.lock();
        let queue = waiting.entry(self.address).or_default();
        let result = action(queue);
        if queue.0.is_empty() {
            waiting.remove(&self.address);
        }
        self.room().has_waiters.store(!waiting.is_empty(), Relaxed);
        result
    }
}

/// Enters `depth` times, and tells whether it could before its patience ran out.
fn enter(thread: &Thread, lock: Lock, depth: u32, patience: Patience) -> Result<bool> {
    for round in 0..=if patience.has_run_out() { 0 } else { SPINS } {
        if lock.try_enter_quickly() {
            let reentries = &lock.stripe().reentries;
            reentries.store(reentries.load(Relaxed) + depth - 1, Relaxed);
            return Ok(true);
        }
        // Only another thread's hold on this very object is worth spinning for.
        let word = lock.stripe().word.load(Relaxed);
        if address_in(word) != lock.address && (word != FREE || lock.stripe().has_guests.load(Relaxed)) {
            break;
        }
        (0..(1 << round) - 1).for_each(|_| std::hint::spin_loop());
    }

    let mut ticket = None;
    loop {
        let is_late = patience.has_run_out();
        let has_entered = lock.with_monitor(|monitor| {
            let old = ticket.take().inspect(|old| monitor.entering.leave(old));
            let has_entered = lock.try_enter(monitor, depth);
            match (has_entered, is_late) {
                (false, false) => ticket = Some(monitor.entering.join(thread)),
                // The wake that it may have taken is passed on.
                (false, true) if old.is_some() => monitor.wake_first(),
                _ => {}
            }
            has_entered
        });
        let Some(place) = &ticket else { return Ok(has_entered) };
        fences::heavy();
        lock.with_monitor(|monitor| (monitor.owner == 0 && !lock.is_in_word()).then(|| monitor.wake_first()));
        lock.all.contentions.fetch_add(1, Relaxed);
        place.wait(thread, patience).inspect_err(|_| {
            lock.with_monitor(|monitor| {
                monitor.entering.leave(place);
                monitor.wake_first();
            })
        })?;
    }
}

fn wait(thread: &Thread, lock: Lock, timeout: i32) -> Result<bool> {
    let depth = lock.required_depth()?;
    check_interrupt(thread)?;
    let ticket = lock.with_waiting(|queue| queue.join(thread));
    (0..depth).for_each(|_| lock.exit());
    let outcome = ticket.wait(thread, Patience::of(timeout));
    if !matches!(outcome, Ok(true)) {
        lock.with_waiting(|queue| queue.leave(&ticket));
    }
    // A context that pumps may have thrown, and the handler expects to hold the lock.
    if !matches!(outcome, Err(Error::Unwinding)) || thread.runtime().stopped().is_none() {
        enter(thread, lock, depth, Patience::ENDLESS)?;
    }
    // A pulse may have come between the timeout and leaving the queue.
    outcome.map(|_| ticket.is_called.load(Acquire))
}

fn pulse(lock: Lock, count: usize) -> Result<()> {
    lock.required_depth()?;
    if lock.room().has_waiters.load(Relaxed) {
        lock.with_waiting(|Queue(queue)| queue.drain(..count.min(queue.len())).for_each(|ticket| ticket.call()));
    }
    Ok(())
}

/// What the fast halves tell CoreLib.
const ENTERED: i32 = 1;
const ENTER_SLOWLY: i32 = 2;
const EXITED: i32 = 0;
const EXIT_SLOWLY: i32 = 1;

natives! {
    "System.Threading.Monitor" {
        fn TryEnter_FastPath(thread, object: Object) -> bool { Lock::of(thread, object).try_enter_quickly() }

        fn TryEnter_FastPath_WithTimeout(thread, object: Object, _timeout: i32) -> i32 {
            if Lock::of(thread, object).try_enter_quickly() { ENTERED } else { ENTER_SLOWLY }
        }

        fn Exit_FastPath(thread, object: Object) -> i32 {
            if Lock::of(thread, object).try_exit_quickly() { EXITED } else { EXIT_SLOWLY }
        }

        fn IsEnteredNative(thread, object: Object) -> bool { Lock::of(thread, object).depth() > 0 }
    }

    qcall {
        fn Monitor_Enter_Slowpath(thread, object: ObjectSlot) -> Result<()> {
            enter(thread, Lock::of(thread, object.object()?), 1, Patience::of(-1)).map(drop)
        }

        fn Monitor_TryEnter_Slowpath(thread, object: ObjectSlot, timeout: i32) -> Result<bool> {
            enter(thread, Lock::of(thread, object.object()?), 1, Patience::of(timeout))
        }

        fn Monitor_Exit_Slowpath(thread, object: ObjectSlot, _advice: i32) -> Result<()> {
            let lock = Lock::of(thread, object.object()?);
            lock.required_depth().map(|_| lock.exit())
        }

        fn Monitor_Wait(thread, object: ObjectSlot, timeout: i32) -> Result<bool> {
            wait(thread, Lock::of(thread, object.object()?), timeout)
        }

        fn Monitor_Pulse(thread, object: ObjectSlot) -> Result<()> { pulse(Lock::of(thread, object.object()?), 1) }
        fn Monitor_PulseAll(thread, object: ObjectSlot) -> Result<()> { pulse(Lock::of(thread, object.object()?), usize::MAX) }
        fn Monitor_GetLockContentionCount(thread) -> u64 { super::state(thread).monitors.contentions.load(Relaxed) }
    }
}
