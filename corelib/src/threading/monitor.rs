//! `Monitor`: a recursive lock and a wait queue for any object, though objects have no header.
//!
//! An object's address picks a *stripe*. A stripe's word is free, or *thin*: it names one locked object with its owner
//! and depth, so that entering and leaving take one compare-and-swap each. When that is not enough, because of a
//! waiter or a second object, the stripe is *inflated* to a list of monitors under a mutex, until the list is empty.
//!
//! A locked object is a root, or a new object at its address would be born locked.

use super::parking::{Patience, check_interrupt};
use super::pumping::park_or_pump;
use super::registry::{ManagedThread, current};
use crate::arguments::ObjectSlot;
use ilrun_gc::Tracer;
use ilrun_vm::{Error, Object, Result, Thread};
use parking_lot::{Mutex, MutexGuard};
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

const STRIPE_BITS: u32 = 8;
/// How often a thread looks at a taken lock, waiting twice as long each time, before it goes to sleep.
const SPINS: u32 = 8;

const FREE: u64 = 0;
const INFLATED: u64 = u64::MAX;

/// The word of a thin stripe: 44 bits of address, 16 of owner, and 4 of further entries.
#[derive(Clone, Copy)]
struct Thin(u64);

impl Thin {
    const DEPTH: u64 = 0xF;

    #[inline]
    fn new(object: Object, owner: u32) -> Option<Thin> {
        let address = object.address() as u64;
        (address >> 47 == 0 && owner < 0xFFFF).then(|| Thin(address << 17 | u64::from(owner) << 4))
    }

    fn address(self) -> usize {
        (self.0 >> 20 << 3) as usize
    }

    fn inflate(self) -> Monitor {
        Monitor {
            owner: (self.0 >> 4) as u16 as u32,
            depth: (self.0 & Thin::DEPTH) as u32 + 1,
            ..Monitor::new(self.address())
        }
    }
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

struct Monitor {
    address: usize,
    /// Zero if it is free.
    owner: u32,
    depth: u32,
    /// A thread keeps its place here until it has woken, so a busy owner wakes one thread and not all.
    entering: Queue,
    waiting: Queue,
}

impl Monitor {
    fn new(address: usize) -> Monitor {
        Monitor { address, owner: 0, depth: 0, entering: Queue::default(), waiting: Queue::default() }
    }

    fn try_enter(&mut self, id: u32, depth: u32) -> bool {
        let may_enter = self.owner == 0 || self.owner == id;
        if may_enter {
            (self.owner, self.depth) = (id, self.depth + depth);
        }
        may_enter
    }

    fn check_owner(&self, thread: &Thread) -> Result<()> {
        let message = "Object synchronization method was called from an unsynchronized block of code.";
        let is_owner = self.owner == current(thread).id;
        if is_owner { Ok(()) } else { Err(Error::raise("System.Threading.SynchronizationLockException", message)) }
    }

    /// Leaves it so many times.
    fn exit(&mut self, depth: u32) {
        self.depth -= depth;
        if self.depth == 0 {
            self.owner = 0;
        }
    }
}

#[derive(Default)]
#[repr(align(64))]
struct Stripe {
    word: AtomicU64,
    monitors: Mutex<Vec<Monitor>>,
}

impl Stripe {
    #[inline]
    fn swap(&self, old: u64, new: u64, order: std::sync::atomic::Ordering) -> Result<u64, u64> {
        self.word.compare_exchange(old, new, order, Relaxed)
    }

    #[inline]
    fn try_enter_thin(&self, mine: Thin) -> bool {
        match self.swap(FREE, mine.0, Acquire) {
            Ok(_) => true,
            Err(word) => word.wrapping_sub(mine.0) < Thin::DEPTH && self.swap(word, word + 1, Relaxed).is_ok(),
        }
    }

    #[inline]
    fn try_exit_thin(&self, mine: Thin) -> bool {
        match self.swap(mine.0, FREE, Release) {
            Ok(_) => true,
            Err(word) => word & !Thin::DEPTH == mine.0 && self.swap(word, word - 1, Relaxed).is_ok(),
        }
    }

    fn inflate(&self) -> MutexGuard<'_, Vec<Monitor>> {
        let mut monitors = self.monitors.lock();
        match self.word.swap(INFLATED, Acquire) {
            FREE | INFLATED => {}
            word => monitors.push(Thin(word).inflate()),
        }
        monitors
    }

    /// Lends an object's monitor. Afterwards, if it is free, the next thread is told to try for it.
    fn with_monitor<T>(&self, object: Object, action: impl FnOnce(&mut Monitor) -> T) -> T {
        let mut monitors = self.inflate();
        let index = monitors.iter().position(|monitor| monitor.address == object.address()).unwrap_or_else(|| {
            monitors.push(Monitor::new(object.address()));
            monitors.len() - 1
        });
        let monitor = &mut monitors[index];
        let result = action(monitor);
        let next = monitor.entering.0.front().filter(|_| monitor.owner == 0).cloned();
        if monitor.owner == 0 && next.is_none() && monitor.waiting.0.is_empty() {
            monitors.swap_remove(index);
        }
        if monitors.is_empty() {
            self.word.store(FREE, Release);
        }
        drop(monitors);
        next.inspect(|ticket| ticket.call());
        result
    }
}

pub struct Monitors {
    stripes: Box<[Stripe; 1 << STRIPE_BITS]>,
    contentions: AtomicU64,
}

impl Default for Monitors {
    fn default() -> Monitors {
        Monitors { stripes: Box::new(std::array::from_fn(|_| Stripe::default())), contentions: 0.into() }
    }
}

impl Monitors {
    pub fn trace(&self, tracer: &mut Tracer) {
        for stripe in self.stripes.iter() {
            match stripe.word.load(Relaxed) {
                FREE => {}
                INFLATED => stripe.monitors.lock().iter().for_each(|monitor| tracer.ambiguous(monitor.address)),
                word => tracer.ambiguous(Thin(word).address()),
            }
        }
    }
}

#[inline]
fn stripe_of(thread: &Thread, object: Object) -> &Stripe {
    &super::state(thread).monitors.stripes[crate::objects::scatter(object) >> (usize::BITS - STRIPE_BITS)]
}

#[inline]
fn try_enter_thin(thread: &Thread, object: Object) -> bool {
    Thin::new(object, current(thread).id).is_some_and(|mine| stripe_of(thread, object).try_enter_thin(mine))
}

/// Enters `depth` times, and tells whether it could before its patience ran out.
fn enter(thread: &Thread, object: Object, depth: u32, patience: Patience) -> Result<bool> {
    let (stripe, id) = (stripe_of(thread, object), current(thread).id);
    for round in 0..if depth == 1 && !patience.has_run_out() { SPINS } else { 0 } {
        // Only another thread's hold on this very object is worth spinning for.
        let is_taken = match stripe.word.load(Relaxed) {
            FREE if try_enter_thin(thread, object) => return Ok(true),
            FREE => true,
            INFLATED if stripe.with_monitor(object, |monitor| monitor.try_enter(id, 1)) => return Ok(true),
            INFLATED => true,
            word => Thin(word).address() == object.address() && Thin(word).inflate().owner != id,
        };
        if !is_taken {
            break;
        }
        (0..2 << round).for_each(|_| std::hint::spin_loop());
    }

    let mut ticket = None;
    loop {
        let is_late = patience.has_run_out();
        let has_entered = stripe.with_monitor(object, |monitor| {
            ticket.take().inspect(|old| monitor.entering.leave(old));
            let has_entered = monitor.try_enter(id, depth);
            ticket = (!has_entered && !is_late).then(|| monitor.entering.join(thread));
            has_entered
        });
        let Some(place) = &ticket else { return Ok(has_entered) };
        super::state(thread).monitors.contentions.fetch_add(1, Relaxed);
        place
            .wait(thread, patience)
            .inspect_err(|_| stripe.with_monitor(object, |monitor| monitor.entering.leave(place)))?;
    }
}

fn wait(thread: &Thread, object: Object, timeout: i32) -> Result<bool> {
    let stripe = stripe_of(thread, object);
    let (ticket, depth) = stripe.with_monitor(object, |monitor| {
        monitor.check_owner(thread)?;
        check_interrupt(thread)?;
        let depth = monitor.depth;
        monitor.exit(depth);
        Ok::<_, Error>((monitor.waiting.join(thread), depth))
    })?;
    let outcome = ticket.wait(thread, Patience::of(timeout));
    if !matches!(outcome, Ok(true)) {
        stripe.with_monitor(object, |monitor| monitor.waiting.leave(&ticket));
    }
    // A context that pumps may have thrown, and the handler expects to hold the lock.
    if !matches!(outcome, Err(Error::Unwinding)) || thread.runtime().stopped().is_none() {
        enter(thread, object, depth, Patience::ENDLESS)?;
    }
    // A pulse may have come between the timeout and leaving the queue.
    outcome.map(|_| ticket.is_called.load(Acquire))
}

fn pulse(thread: &Thread, object: ObjectSlot, count: usize) -> Result<()> {
    let object = object.object()?;
    stripe_of(thread, object).with_monitor(object, |monitor| {
        monitor.check_owner(thread)?;
        let waiting = &mut monitor.waiting.0;
        waiting.drain(..count.min(waiting.len())).for_each(|ticket| ticket.call());
        Ok(())
    })
}

/// What the fast halves tell CoreLib.
const ENTERED: i32 = 1;
const ENTER_SLOWLY: i32 = 2;
const EXITED: i32 = 0;
const EXIT_SLOWLY: i32 = 1;

natives! {
    "System.Threading.Monitor" {
        fn TryEnter_FastPath(thread, object: Object) -> bool { try_enter_thin(thread, object) }

        fn TryEnter_FastPath_WithTimeout(thread, object: Object, _timeout: i32) -> i32 {
            if try_enter_thin(thread, object) { ENTERED } else { ENTER_SLOWLY }
        }

        fn Exit_FastPath(thread, object: Object) -> i32 {
            let mine = Thin::new(object, current(thread).id);
            if mine.is_some_and(|mine| stripe_of(thread, object).try_exit_thin(mine)) { EXITED } else { EXIT_SLOWLY }
        }

        fn IsEnteredNative(thread, object: Object) -> bool {
            let (stripe, id) = (stripe_of(thread, object), current(thread).id);
            match stripe.word.load(Relaxed) {
                INFLATED => stripe.with_monitor(object, |monitor| monitor.owner == id),
                word => Thin::new(object, id).is_some_and(|mine| word & !Thin::DEPTH == mine.0),
            }
        }
    }

    qcall {
        fn Monitor_Enter_Slowpath(thread, object: ObjectSlot) -> Result<()> {
            enter(thread, object.object()?, 1, Patience::of(-1)).map(drop)
        }

        fn Monitor_TryEnter_Slowpath(thread, object: ObjectSlot, timeout: i32) -> Result<bool> {
            enter(thread, object.object()?, 1, Patience::of(timeout))
        }

        fn Monitor_Exit_Slowpath(thread, object: ObjectSlot, _advice: i32) -> Result<()> {
            let object = object.object()?;
            stripe_of(thread, object).with_monitor(object, |monitor| monitor.check_owner(thread).map(|()| monitor.exit(1)))
        }

        fn Monitor_Wait(thread, object: ObjectSlot, timeout: i32) -> Result<bool> { wait(thread, object.object()?, timeout) }
        fn Monitor_Pulse(thread, object: ObjectSlot) -> Result<()> { pulse(thread, object, 1) }
        fn Monitor_PulseAll(thread, object: ObjectSlot) -> Result<()> { pulse(thread, object, usize::MAX) }
        fn Monitor_GetLockContentionCount(thread) -> u64 { super::state(thread).monitors.contentions.load(Relaxed) }
    }
}
