//! Prepares methods on another core before the program needs them.
//!
//! The program tells the preloader of each method that it enters for the first time, and the preloader's thread looks
//! ahead from there. Like the compiler's, that thread is not attached to the runtime: it can run no managed code, it is
//! told "not now" where an assembly would have to be loaded, and its failures are dropped.

mod edges;
mod lookahead;
mod warm;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use ilrun_vm::events::{Event, Observer, Trigger};
use ilrun_vm::{Method, Runtime};
use parking_lot::{Condvar, Mutex};
use rustc_hash::FxHashSet;

use crate::Tier;
use crate::tiering::Tiers;
use lookahead::{Guess, Horizon, Lookahead};
pub use warm::Warmth;

const HORIZON: Horizon = Horizon { least_odds: 0.15, per_call: 0.95, receivers: 3 };
/// Loading recurses over types, and must not run out of stack where the program's thread would not.
const STACK_SIZE: usize = 64 << 20;
/// With nothing to do, the thread looks for news this long before it sleeps, since waking it costs the program time.
const SPIN: Duration = Duration::from_micros(200);
/// After sleeping this long, it ends. It is started again when there is news.
const LINGER: Duration = Duration::from_millis(100);
/// How long it keeps out of the compiler's way before it asks again.
const PAUSE: Duration = Duration::from_micros(500);

#[derive(Clone, Copy, Default)]
pub(crate) struct Counts {
    pub preloaded: u64,
    /// Methods that the program found ready, and those that it had to prepare itself.
    pub used: u64,
    pub missed: u64,
}

#[derive(Clone, Default)]
pub(crate) struct Preloader(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    /// Whether the state has news, which can be asked without the lock.
    has_news: AtomicBool,
    woken: Condvar,
    cores: OnceLock<usize>,
}

#[derive(Default)]
struct State {
    news: Vec<News>,
    /// Preloaded, and not yet entered.
    ready: FxHashSet<Method>,
    counts: Counts,
    thread: Option<JoinHandle<()>>,
    is_working: bool,
    /// From the start until it is closed, or finds that there is no core to spare.
    is_on: bool,
    /// Kept here while no thread has it.
    memory: Option<Box<Memory>>,
}

#[derive(Clone, Copy)]
enum News {
    Expected(Method),
    Entered(Method),
    AssemblyLoaded,
}

struct Memory {
    lookahead: Lookahead,
    /// What could not be prepared, perhaps for want of an assembly.
    refused: Vec<Guess>,
}

impl Preloader {
    pub fn start(&self, runtime: &Runtime) {
        self.0.state.lock().is_on = true;
        runtime.observe(Arc::new(self.clone()));
    }

    pub fn counts(&self) -> Counts {
        self.0.state.lock().counts
    }

    /// Starts on a method that is about to be called.
    pub fn expect(&self, method: Method) {
        self.tell(&mut self.0.state.lock(), method.runtime(), News::Expected(method));
    }

    /// Ends the thread, which takes no longer than preparing one method.
    pub fn close(&self) {
        let mut state = self.0.state.lock();
        state.is_on = false;
        self.0.has_news.store(true, Relaxed);
        self.0.woken.notify_one();
        let thread = state.thread.take();
        drop(state);
        thread.map(JoinHandle::join);
    }

    fn tell(&self, state: &mut State, runtime: &Runtime, news: News) {
        if !state.is_on {
            return;
        }
        state.news.push(news);
        self.0.has_news.store(true, Relaxed);
        if std::mem::replace(&mut state.is_working, true) {
            self.0.woken.notify_one();
            return;
        }
        let (shared, runtime) = (self.0.clone(), runtime.shared());
        let builder = thread::Builder::new().name("ilrun preloader".to_owned()).stack_size(STACK_SIZE);
        state.thread = builder.spawn(move || runtime.scouting(|| shared.work(&runtime))).ok();
        state.is_on = state.thread.is_some();
    }
}

impl Observer for Preloader {
    fn follows_mortals(&self) -> bool {
        false
    }

    fn observe(&self, event: Event) {
        let method = match event {
            Event::Interpreted(method) => method,
            Event::Queued(unit, Trigger::Demand) => unit.method,
            Event::AssemblyLoaded(_) => return self.0.state.lock().news.push(News::AssemblyLoaded),
            _ => return,
        };
        let mut state = self.0.state.lock();
        *if state.ready.remove(&method) { &mut state.counts.used } else { &mut state.counts.missed } += 1;
        self.tell(&mut state, method.runtime(), News::Entered(method));
    }
}

impl Shared {
    fn work(&self, runtime: &Runtime) {
        let cores = *self.cores.get_or_init(|| thread::available_parallelism().map_or(1, usize::from));
        let mut memory = {
            let mut state = self.state.lock();
            state.is_on &= cores > 1;
            state
                .memory
                .take()
                .unwrap_or_else(|| Box::new(Memory { lookahead: Lookahead::new(HORIZON), refused: vec![] }))
        };
        let (tiers, mut news) = (Tiers::of(runtime), Vec::new());
        while runtime.stopped().is_none() {
            if self.has_news.swap(false, Relaxed) {
                let mut state = self.state.lock();
                if !state.is_on {
                    return;
                }
                std::mem::swap(&mut news, &mut state.news);
            }
            if cores == 2 && tiers.queue.is_busy() && tiers.tier != Tier::Jit {
                news.clear();
                thread::sleep(PAUSE);
                continue;
            }
            if !news.is_empty() {
                memory.lookahead.notice_instances(runtime);
            }
            news.drain(..).for_each(|news| memory.hear(news));
            if let Some(guess) = memory.lookahead.next() {
                self.preload(tiers, guess, &mut memory);
            } else if !self.wait_for_news() {
                let mut state = self.state.lock();
                if !self.has_news.load(Relaxed) {
                    (state.memory, state.is_working) = (Some(memory), false);
                    return;
                }
            }
        }
    }

    fn preload(&self, tiers: &Tiers, guess: Guess, memory: &mut Memory) {
        let (method, events) = (guess.method, &guess.method.runtime().events);
        let is_new = ilrun_ir::prepared(method).is_none();
        let Ok(body) = tiers.prepare(method) else { return memory.refused.push(guess) };
        if is_new && method.interpreted.load(Relaxed) == 0 {
            let mut state = self.state.lock();
            state.ready.insert(method);
            state.counts.preloaded += 1;
            drop(state);
            events.emit(Event::Preloaded(method));
        }
        memory.lookahead.follow(guess, body);
    }

    /// Tells whether any came.
    fn wait_for_news(&self) -> bool {
        let start = Instant::now();
        while start.elapsed() < SPIN && !self.has_news.load(Relaxed) {
            thread::yield_now();
        }
        let mut state = self.state.lock();
        self.has_news.load(Relaxed) || !self.woken.wait_for(&mut state, LINGER).timed_out()
    }
}

impl Memory {
    fn hear(&mut self, news: News) {
        match news {
            News::Expected(method) => self.lookahead.expect(method),
            News::Entered(method) => self.lookahead.enter(method),
            News::AssemblyLoaded => self.refused.drain(..).for_each(|guess| self.lookahead.retry(guess)),
        }
    }
}
