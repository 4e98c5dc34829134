//! Works through an earlier run's methods on another core, in the order in which that run needed them.
//!
//! Each gets its machine code, or else its bytecode. Like the preloader's, this thread can load no assembly and run no static
//! constructor, so it soon comes to entries that it cannot finish. Those wait under their obstacle until the program has
//! removed it. Waking a thread would cost the program time, so this one looks by itself, ever more seldom, and then ends.
//!
//! A program runs through its methods faster than they can be prepared. Once it has caught up, both threads would prepare the
//! same ones. So this one then leaves the next few to the program, and goes on beyond them.

use crate::preload::start_apart;
use crate::recall::Recall;
use crate::{Tiers, fault};
use ilrun_cache::Obstacle;
use ilrun_vm::{Implementation, Runtime};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::JoinHandle;
use std::time::Duration;

const FIRST_PAUSE: Duration = Duration::from_micros(50);
const LAST_PAUSE: Duration = Duration::from_secs(1);
/// While there is other work, obstacles are looked at after this many entries.
const STRETCH: usize = 64;
/// The program has caught up if it is this close to an entry. So many are then left to it.
const HEELS: u32 = 2;
const LEAP: usize = 24;
/// How often an entry is tried whose types could not be loaded, since nothing says what those are waiting for.
const MAX_ATTEMPTS: u8 = 12;

pub(crate) struct Replay {
    pub is_wanted: bool,
    was_started: AtomicBool,
    is_closed: AtomicBool,
    thread: Mutex<Option<JoinHandle<()>>>,
}

/// The entries that are still to do, by their numbers.
struct Agenda {
    ready: BinaryHeap<Reverse<u32>>,
    /// Left to the program, in order. Their code may still need another try afterwards.
    passed: Vec<u32>,
    waiting: FxHashMap<Obstacle, Vec<u32>>,
    attempts: FxHashMap<u32, u8>,
}

impl Replay {
    pub fn new(is_wanted: bool) -> Replay {
        Replay { is_wanted, was_started: false.into(), is_closed: false.into(), thread: Mutex::default() }
    }

    pub fn start(&self, runtime: &Runtime) {
        if !self.is_wanted || self.was_started.load(Relaxed) || self.was_started.swap(true, Relaxed) {
            return;
        }
        let (mut thread, runtime) = (self.thread.lock(), runtime.shared());
        let work = move || {
            if let Err(panic) = runtime.scouting(|| fault::catch(|| work(&runtime))) {
                fault::check("replaying", panic);
            }
        };
        *thread = (!self.is_closed.load(Relaxed)).then(|| start_apart(fault::PRELOADER_THREAD, work)).flatten();
    }

    /// Ends the thread, which takes no longer than one entry.
    pub fn close(&self) {
        self.is_closed.store(true, Relaxed);
        if let Some(thread) = self.thread.lock().take() {
            thread.thread().unpark();
            _ = thread.join();
        }
    }
}

fn work(runtime: &Runtime) {
    let tiers = Tiers::of(runtime);
    let recall = tiers.recall.wait();
    let ready = recall.memory.expected().map(Reverse).collect();
    let mut agenda =
        Agenda { ready, passed: Vec::new(), waiting: FxHashMap::default(), attempts: FxHashMap::default() };
    let (mut seen, mut pause) = (runtime.progress(), FIRST_PAUSE);
    let is_on = || runtime.stopped().is_none() && !recall.replay.is_closed.load(Relaxed);
    while is_on() && pause <= LAST_PAUSE && !(agenda.is_idle() && agenda.waiting.is_empty()) {
        for _ in (0..STRETCH).take_while(|_| is_on()) {
            let Some(number) = agenda.next(recall.memory.latest()) else { break };
            if let Err(obstacle) = prepare(tiers, recall, number) {
                agenda.put_off(number, obstacle);
            }
            pause = FIRST_PAUSE;
        }
        if agenda.is_idle() {
            tiers.queue.versions().ask_to_relink(runtime);
            std::thread::park_timeout(pause);
            pause += pause / 2;
        }
        let now = runtime.progress();
        if now != seen {
            let has_loaded = now.loads != seen.loads;
            let is_lifted = |&obstacle: &Obstacle, _: &mut _| match obstacle {
                Obstacle::Unloadable => has_loaded,
                _ => recall.memory.is_lifted(obstacle),
            };
            agenda.ready.extend(agenda.waiting.extract_if(is_lifted).flat_map(|(_, numbers)| numbers).map(Reverse));
            (seen, pause) = (now, FIRST_PAUSE);
        }
    }
}

/// What it cannot finish is left to the thread.
pub(crate) fn work_while(runtime: &Runtime, is_on: impl Fn() -> bool) {
    let tiers = Tiers::of(runtime);
    if let Some(recall) = tiers.recall.get().filter(|recall| recall.replay.is_wanted) {
        recall.memory.expected().take_while(|_| is_on()).for_each(|number| _ = prepare(tiers, recall, number));
    }
}

impl Agenda {
    fn is_idle(&self) -> bool {
        self.ready.is_empty() && self.passed.is_empty()
    }

    /// Given the entry that the program is at.
    fn next(&mut self, latest: u32) -> Option<u32> {
        if self.passed.last().is_some_and(|&last| last <= latest) {
            self.ready.extend(self.passed.drain(..).map(Reverse));
        }
        let is_caught = self.ready.peek().is_some_and(|&Reverse(next)| (latest + 1..=latest + HEELS).contains(&next));
        if is_caught && self.passed.is_empty() {
            self.passed.extend(std::iter::from_fn(|| self.ready.pop()).take(LEAP).map(|Reverse(number)| number));
        }
        self.ready.pop().map(|Reverse(number)| number).or_else(|| self.passed.pop())
    }

    fn put_off(&mut self, number: u32, obstacle: Obstacle) {
        let attempts = (obstacle == Obstacle::Unloadable)
            .then(|| self.attempts.entry(number).and_modify(|it| *it += 1).or_insert(1));
        if !obstacle.is_final() && attempts.is_none_or(|attempts| *attempts < MAX_ATTEMPTS) {
            self.waiting.entry(obstacle).or_default().push(number);
        }
    }
}

fn prepare(tiers: &Tiers, recall: &Recall, number: u32) -> Result<(), Obstacle> {
    let found = recall.memory.entry(number)?;
    let method = found.method;
    // Only the program's own thread can do what this one does at its first call.
    if found.is_loader() && !method.was_called() {
        return Ok(());
    }
    if let Some(template) = tiers.template_for(method, || found.was_shared()) {
        if recall.installs_ahead && method.compiled_entry().is_none() && tiers.adopt(method, template) {
            found.note_needed();
        }
        return Ok(());
    }
    let linked = tiers.link_best(recall, &found, None);
    let is_ready = || method.compiled_entry().is_some() || method.was_called() || method.bytecode.is_set();
    if found.was_interpreted() && !is_ready() {
        tiers.link_bytecode(recall, &found)?;
        if method.bytecode.is_set() {
            tiers.count_preloaded(method);
        }
    }
    if !is_ready() {
        match method.implementation()? {
            Implementation::Native(_) => _ = method.signature()?.abi(),
            Implementation::Il(_) if found.was_interpreted() => {
                found.check_ir()?;
                tiers.preload(&method)?;
            }
            Implementation::Il(_) => {}
        }
    }
    linked
}
