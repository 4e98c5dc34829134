//! Prepares methods on another core before the program needs them.
//!
//! Start-up is mostly the preparation of methods that run once. The program's threads post *news* here: each method
//! that they enter for the first time, and each assembly that they load. The preloader's thread feeds that to a
//! [`Lookahead`], and prepares whatever it names as likeliest to run next. The program never waits for this thread. If
//! both prepare one method, the first result stands.
//!
//! The thread also writes the baseline code of warm methods that are offered to it, before it guesses any further.
//!
//! The thread is not attached to the runtime, so it can run no managed code. Where an assembly would have to be loaded,
//! preparation fails, and is tried again after the program's next load. Every error is dropped, since the program meets
//! it by itself if it ever calls the method.
//!
//! Posting news must cost the program little, and waking a thread is dear. So an idle preloader spins for a moment, then
//! sleeps, and then ends, to be started again by the next news.

mod lookahead;
mod outline;
mod placement;
mod warm;

use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use ilrun_cache::Place;
use ilrun_corelib::icu;
use ilrun_ir::{PackedBody, Prepared};
use ilrun_vm::events::{Event, Observer, Trigger};
use ilrun_vm::{BriefMutex, Method, Runtime};
use parking_lot::Condvar;
use rustc_hash::FxHashSet;

use crate::{Tier, Tiers, fault};
use lookahead::{Horizon, Lookahead};
pub(crate) use placement::start_apart;
use placement::{Cores, Placement};

const HORIZON: Horizon = Horizon { least_odds: 0.1, per_call: 0.995, receivers: 3, is_racing: true };
/// Loading recurses over types, and must not run out of stack where the program's thread would not.
const STACK_SIZE: usize = 64 << 20;
/// With nothing to do, the thread looks for news this long before it sleeps, since waking it costs the program time.
const SPIN: Duration = Duration::from_millis(1);
/// After sleeping this long, it ends. It is started again when there is news.
const LINGER: Duration = Duration::from_millis(100);
/// Once Cranelift has worked this long, the scraps of a core that it leaves are not worth the memory of wrong guesses.
const BUSY_COMPILER: Duration = Duration::from_millis(500);
/// After a pause, it follows only this many of the methods that were entered meanwhile. Most of the others are over.
const MAX_BACKLOG: usize = 64;
/// A wrong guess keeps its memory. Once this many preloaded methods have not run, the search narrows, down to guesses
/// with the odds below.
const AFFORDABLE_MISSES: usize = 800;
const NARROWEST: f32 = 0.75;
/// On a warm start, each new method adds this much novelty and each known one takes one away. Guessing needs so much.
const NOVELTY_OF_METHOD: u32 = 2;
const ENOUGH_NOVELTY: u32 = 48;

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
    state: BriefMutex<State>,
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
    novelty: u32,
    thread: Option<(JoinHandle<()>, Placement)>,
    /// From the start until it is closed, or finds that there is no core to spare.
    is_on: bool,
    /// Kept here while no thread has it.
    lookahead: Option<Lookahead>,
}

#[derive(Clone, Copy)]
enum News {
    Expected(Method),
    Entered(Method),
    /// It is to get baseline code.
    Warm(Method),
    AssemblyLoaded,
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

    /// Asks for a method's baseline code, and tells whether there is a thread to hear that.
    pub fn offer(&self, method: Method) -> bool {
        let state = &mut self.0.state.lock();
        self.tell(state, method.runtime(), News::Warm(method));
        state.is_on
    }

    /// Ends the thread, which takes no longer than preparing one method.
    pub fn close(&self) {
        let mut state = self.0.state.lock();
        state.is_on = false;
        self.0.has_news.store(true, Relaxed);
        self.0.woken.notify_one();
        let thread = state.thread.take();
        drop(state);
        thread.map(|(thread, _)| thread.join());
    }

    fn tell(&self, state: &mut State, runtime: &Runtime, news: News) {
        if !state.is_on {
            return;
        }
        state.news.push(news);
        self.0.has_news.store(true, Relaxed);
        if state.thread.is_none() {
            state.thread = self.spawn(runtime).map(|thread| (thread, Placement::default()));
            state.is_on = state.thread.is_some();
        }
        if let Some((thread, placement)) = &mut state.thread {
            placement.keep_apart(thread);
            self.0.woken.notify_one();
        }
    }

    fn spawn(&self, runtime: &Runtime) -> Option<JoinHandle<()>> {
        let cores = *self.0.cores.get_or_init(|| thread::available_parallelism().map_or(1, usize::from));
        let (shared, runtime) = (self.0.clone(), runtime.shared());
        let builder = thread::Builder::new().name(fault::PRELOADER_THREAD.to_owned()).stack_size(STACK_SIZE);
        let elsewhere = Cores::others();
        let work = move || {
            // A new thread may start on its maker's core, before that can send it away.
            elsewhere.inspect(Cores::move_there);
            // The program will need ICU sooner than anything that is prepared here, so they do not share a core.
            icu::end_preload();
            let is_resting = runtime.scouting(|| fault::catch(|| shared.work(&runtime, cores)));
            let is_resting = is_resting.inspect_err(|panic| fault::check("preloading", panic));
            // A thread that has ended must not be placed.
            shared.state.lock().is_on &= is_resting.unwrap_or(false);
        };
        (cores > 1).then(|| builder.spawn(work))?.ok()
    }
}

impl Tiers {
    /// Prepares a method ahead of its first call.
    pub(crate) fn preload<'a>(&self, method: &'a Method) -> ilrun_vm::Result<Prepared<'a>> {
        let was_ready = if self.tier == Tier::Jit { &method.ir } else { &method.bytecode }.is_set();
        self.prepare(method).inspect(|_| _ = (!was_ready).then(|| self.count_preloaded(*method)))
    }

    pub(crate) fn count_preloaded(&self, method: Method) {
        if method.interpreted_entry() != 0 {
            return;
        }
        let mut state = self.preloader.0.state.lock();
        state.counts.preloaded += u64::from(state.ready.insert(method));
        drop(state);
        let events = &method.runtime().events;
        if events.is_shown() {
            events.emit(Event::Preloaded(method));
        }
    }
}

/// Loads ICU, which nearly every program needs, on another core while the runtime starts, unless earlier runs have not
/// called it.
pub fn start_on_icu(framework: &Path, properties: &[(String, String)], place: Option<&Place>) {
    if !place.and_then(Place::idle_library).is_some_and(|file| icu::put_off(&file)) {
        let (framework, properties) = (framework.to_owned(), properties.to_vec());
        start_apart("ilrun icu", move || icu::preload(&framework, &properties));
    }
}

impl Observer for Preloader {
    fn follows_collectibles(&self) -> bool {
        false
    }

    fn is_for_users(&self) -> bool {
        false
    }

    fn observe(&self, event: Event) {
        let method = match event {
            Event::Interpreted(method) => method,
            Event::Queued(unit, Trigger::Demand) => unit.method,
            Event::AssemblyLoaded(assembly) => {
                // That alone is no reason to start the thread.
                let state = &mut self.0.state.lock();
                return if state.thread.is_some() {
                    self.tell(state, assembly.runtime(), News::AssemblyLoaded)
                } else {
                    state.news.push(News::AssemblyLoaded)
                };
            }
            _ => return,
        };
        let mut state = self.0.state.lock();
        *if state.ready.remove(&method) { &mut state.counts.used } else { &mut state.counts.missed } += 1;
        // What comes after a method that an earlier run called is known, and a few others are not worth guessing from.
        if Tiers::of(method.runtime()).is_replaying() {
            let is_new = !PackedBody::of(method).is_some_and(|body| body.is_recalled());
            state.novelty = if is_new { state.novelty + NOVELTY_OF_METHOD } else { state.novelty.saturating_sub(1) };
            if !is_new || state.novelty < ENOUGH_NOVELTY {
                return;
            }
        }
        self.tell(&mut state, method.runtime(), News::Entered(method));
    }
}

impl Shared {
    /// Tells whether it ended for want of news, and so may be started again.
    fn work(&self, runtime: &Runtime, cores: usize) -> bool {
        let mut lookahead = self.state.lock().lookahead.take().unwrap_or_else(|| Lookahead::new(HORIZON));
        let (tiers, mut news) = (Tiers::of(runtime), Vec::new());
        // With only one core to spare, the compiler comes first, unless the program is waiting for it anyway.
        let yields = cores == 2 && tiers.tier == Tier::Tiered;
        while runtime.stopped().is_none() {
            if yields {
                tiers.queue.wait_until_idle();
                if tiers.queue.counts().cranelift_microseconds.load(Relaxed) > BUSY_COMPILER.as_micros() as u64 {
                    break;
                }
            }
            if self.has_news.swap(false, Relaxed) {
                let mut state = self.state.lock();
                if !state.is_on {
                    break;
                }
                std::mem::swap(&mut news, &mut state.news);
                lookahead.set_least_odds(least_odds(state.ready.len()));
                drop(state);
                for &item in &news {
                    if let News::Warm(method) = item {
                        tiers.policy.compile_offered(method);
                    }
                }
                hear(&mut lookahead, runtime, &news);
                news.clear();
            }
            if let Some(guess) = lookahead.next() {
                let method = guess.method;
                if let Some(template) = tiers.template_for(method, || tiers.was_shared(method)) {
                    lookahead.replace(guess, template);
                    continue;
                }
                let outcome = fault::catch(|| tiers.preload(&method));
                match outcome.inspect_err(|panic| fault::check(format_args!("preloading {method}"), panic)) {
                    Ok(Ok(prepared)) => lookahead.follow(guess, prepared.body()),
                    Ok(Err(_)) => lookahead.refuse(guess),
                    Err(_) => break,
                }
            } else if !self.wait_for_news() {
                let mut state = self.state.lock();
                if !self.has_news.load(Relaxed) {
                    (state.lookahead, state.thread) = (Some(lookahead), None);
                    return true;
                }
            }
        }
        false
    }

    /// Tells whether any came.
    fn wait_for_news(&self) -> bool {
        let start = Instant::now();
        while start.elapsed() < SPIN && !self.has_news.load(Relaxed) {
            std::hint::spin_loop();
        }
        let mut state = self.state.lock();
        self.has_news.load(Relaxed) || !self.woken.wait_for(&mut state, LINGER).timed_out()
    }
}

/// The odds that a guess needs, given how many methods were preloaded and have not run.
fn least_odds(unused: usize) -> f32 {
    let excess = (unused as f32 / AFFORDABLE_MISSES as f32).max(1.0);
    (HORIZON.least_odds * excess * excess).min(NARROWEST)
}

fn hear(lookahead: &mut Lookahead, runtime: &Runtime, news: &[News]) {
    lookahead.notice_instances(runtime);
    for (age, &item) in news.iter().rev().enumerate().rev() {
        match item {
            News::Expected(method) => lookahead.expect(method),
            News::Entered(_) if age >= MAX_BACKLOG => {}
            News::Entered(method) => lookahead.enter(method),
            News::AssemblyLoaded => lookahead.retry(),
            News::Warm(_) => {}
        }
    }
    lookahead.catch_up();
}
