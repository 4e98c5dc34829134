//! Chooses what to compile, and how well, from the interpreter's counters and the samples of compiled code.
//!
//! **What.** A method that is called often is compiled whole. A hot loop leaves a choice. If its method has been called only
//! a few times, as `Main` is, the loop alone is compiled, since the rest may never run again. Otherwise the method is
//! compiled, which serves all its later calls, and the loop gets code of its own only if a frame is still spinning in it
//! once that has arrived, or has waited very long. A method whose loops are compiled may still be slow in between them. So
//! each entry into a compiled loop adds to the method's *heat*, the count that is compared with the threshold for calls.
//!
//! **How well.** Optimising costs a hundred times what baseline code does, and most warm methods of a large program never
//! repay that. So a method gets baseline code first, or Cranelift's quick code where there is none, and is optimised once
//! enough samples have fallen in it. How many are enough grows with the effort spent so far: a small program has its best
//! code almost at once, and a large one pays only where the time goes. A loop, and a method whose calls are long, is
//! optimised straight away.
//!
//! **When.** Baseline code costs about as much as a few dozen interpreted calls. A small program still waits for the full
//! threshold, which gives it a better profile. The threshold falls as more methods get code.
//!
//! **Again.** Optimised code samples the paths that it took to be rare. Those samples show that the profile is wrong, but
//! not what is right. So the method, with those inlined on the way to the miss, goes back to the interpreter until it is
//! hot again, and is then compiled from what that saw. A large method is watched for longer. One that is caught out twice
//! has phases, so from then on its earlier counts are kept. Each further time takes more evidence, and there is a last.

use crate::queue::CompileQueue;
use crate::versions::Table;
use crate::{Settings, Tiers};
use ilrun_interp::{LoopCounters, MethodCounters, Thresholds, Tiering};
use ilrun_ir::{BlockId, PackedBody, Receiver};
use ilrun_jit::Job;
use ilrun_vm::events::{Event, Level, Trigger};
use ilrun_vm::{Hold, Method, Runtime, Sample, Seen, Sharing, Thread};
use parking_lot::Mutex;
use std::sync::Arc;

/// A method that has been called this often will likely be called again.
const RECURRING_CALLS: u32 = 4;
/// Running one of its loops compiled warms a method as much as this many calls.
const HEAT_OF_LOOP_ENTRY: u32 = 8;
/// A loop waits for its method's code until its count is this many times the threshold.
const PATIENCE: u32 = 64;
/// A call that goes round a loop this often is a long one.
const LONG_CALL: u32 = 200;

/// The threshold for calls has halved once so many methods have baseline code, and falls no further than this.
const METHODS_TO_HALVE: u32 = 16;
const LEAST_CALLS: u32 = 64;
const ITERATIONS_PER_CALL: u32 = 5;

/// A dynamic method is never inlined or stored, and is often dropped soon. If its IR is this small, Cranelift takes as
/// long as interpreting so many times the usual number of calls.
const TRIFLING_SIZE: usize = 256;
const TRIFLING_PATIENCE: u32 = 8;

/// The work between two samples, in instructions of the IR: some 20 µs of first code. And the same under stress.
const SAMPLE_PERIOD: u32 = 1 << 15;
const STRESSED_PERIOD: u32 = 1 << 6;
/// The samples that the first method needs to be optimised. Each so many bytes of optimised code add one, up to a limit.
const FIRST_SAMPLES: u64 = 8;
const BYTES_PER_SAMPLE: u64 = 2 << 10;
const MAX_SAMPLES: u64 = 1 << 10;
/// Any compiled method counts as so many bytes, since a program with many warm methods seldom has a few hot ones.
const BYTES_PER_METHOD: u64 = 128;
/// Each so many bytes add one to what the budgets for inlining are divided by, up to a limit.
const BYTES_PER_THRIFT: u64 = 128 << 10;
const MAX_THRIFT: u64 = 4;
/// Each so many compiled methods add one to what a sample stands for, up to a limit.
const METHODS_PER_WEIGHT: u32 = 512;
const MAX_WEIGHT: u32 = 8;
/// What earlier runs have optimised counts for this fraction, so each run adds less than the one before.
const EARLIER_DISCOUNT: u64 = 2;
/// An instance leaves its template with this fraction of those samples, so that it has a profile of its own by the time
/// that its callers are optimised.
const SPECIALIZING_SHARE: u32 = 4;
/// What a sampled receiver counts for in a profile.
const CALLS_PER_SAMPLE: u32 = 64;

/// The sampled misses that lead to the first recompilation. Half a million misses cost about what it does.
const MISSES: u32 = 128;
const MAX_RECOMPILATIONS: u32 = 4;
/// An outdated profile shrinks to this fraction of the threshold for calls.
const FADING: u32 = 8;
/// A new profile takes at least so many blocks for each byte of packed IR, which is about as long as compiling will.
const BLOCKS_PER_BYTE: u64 = 64;

pub(crate) struct Policy {
    queue: Arc<CompileQueue>,
    settings: Settings,
    /// The requests of a deterministic run that were made where the thread could not wait. None once closed.
    deferred: Mutex<Option<Vec<(Job, Trigger, Hold)>>>,
}

impl Policy {
    pub fn new(queue: Arc<CompileQueue>, settings: &Settings) -> Policy {
        Policy { queue, settings: settings.clone(), deferred: Mutex::new(Some(Vec::new())) }
    }

    /// Lets go of every method, which must happen before the runtime frees them.
    pub fn close(&self) {
        self.deferred.lock().take();
    }

    fn job(&self, method: Method, loop_header: Option<BlockId>, level: Level) -> Job {
        let table = &mut self.queue.versions().lock();
        let recompilations = table.history(method).map_or(0, |history| history.recompilations);
        let thrift = (1 + self.effort(table) / BYTES_PER_THRIFT).min(MAX_THRIFT) as u8;
        let level = if self.settings.optimize_threshold == Some(0) { Level::Optimized } else { level };
        Job { method, loop_header, level, thrift, counts_misses: recompilations < MAX_RECOMPILATIONS }
    }

    fn request(&self, thread: &Thread, job: Job, trigger: Trigger) {
        if !matches!(trigger, Trigger::Misses(_)) && Tiers::of(thread.runtime()).recall_for(job) {
            return;
        }
        let Some(job) = thread.uncharged(|| self.try_baseline(job, trigger)) else { return };
        if self.settings.is_deterministic {
            thread.uncharged(|| thread.blocking(|| self.queue.compile_now(job, trigger)));
        } else {
            self.queue.request(job, trigger);
        }
    }

    /// Does a job on this thread if baseline code will do, and otherwise gives the job for Cranelift.
    fn try_baseline(&self, job: Job, trigger: Trigger) -> Option<Job> {
        if job.level == Level::Baseline && self.queue.compile_here(job, trigger) {
            self.lower_thresholds(job.method.runtime());
            return None;
        }
        Some(Job { level: job.level.max(Level::Quick), ..job })
    }

    /// A small program loses nothing by waiting for a good profile. A large one would spend most of its time so.
    fn lower_thresholds(&self, runtime: &Runtime) {
        let compiled = self.queue.versions().method_count();
        if self.settings.lowers_thresholds && self.first_level() == Level::Baseline {
            let Thresholds { calls, .. } = self.settings.thresholds;
            let calls = (calls * METHODS_TO_HALVE / METHODS_TO_HALVE.saturating_add(compiled)).max(LEAST_CALLS);
            let thresholds = Thresholds { calls, iterations: calls * ITERATIONS_PER_CALL };
            Tiers::of(runtime).interpreter.lower_thresholds(thresholds);
        }
    }

    /// Compiles a method that was offered to another core, on that core, unless its own has got there first.
    pub fn compile_offered(&self, method: Method) {
        let Some(calls) = ilrun_interp::claim(method) else { return };
        let (job, trigger) = (self.job(method, None, Level::Baseline), Trigger::Calls(calls));
        if method.compiled_entry().is_some() || Tiers::of(method.runtime()).recall_for(job) {
            method.prefer_compiled();
        } else if let Some(job) = self.try_baseline(job, trigger) {
            self.queue.request(job, trigger);
        }
    }

    /// How much has gone into compiling so far, in bytes of optimised code.
    fn effort(&self, table: &Table) -> u64 {
        let of_baseline = table.totals.methods * BYTES_PER_METHOD;
        table.totals.replacing_bytes + of_baseline + self.queue.earlier_effort() / EARLIER_DISCOUNT
    }

    fn first_level(&self) -> Level {
        if self.settings.compiler.has_baseline() { Level::Baseline } else { Level::Quick }
    }

    /// Asks for code from where the thread cannot wait for it.
    pub fn request_ahead(&self, job: Job, trigger: Trigger) {
        if !self.settings.is_deterministic {
            return self.queue.request(job, trigger);
        }
        self.deferred.lock().iter_mut().for_each(|deferred| deferred.push((job, trigger, job.method.hold())));
        job.method.runtime().request_errands();
    }

    /// Asks for the first code of a method that has been claimed.
    fn request_method(&self, thread: &Thread, method: Method, level: Level, trigger: Trigger) {
        // It may have got hot once more only because it was profiled again, for the sake of a caller.
        method.prefer_compiled();
        if method.compiled_entry().is_none() {
            self.request(thread, self.job(method, None, level), trigger);
        }
    }

    /// If so, it is being interpreted for the sake of a new profile, which takes the full thresholds.
    fn has_had_code(&self, method: Method) -> bool {
        self.queue.versions().lock().history(method).is_some_and(|history| !history.versions.is_empty())
    }

    /// Tells whether the method was suspended. Once it has its new profile, it is compiled again.
    fn resume(&self, thread: &Thread, counters: MethodCounters) -> bool {
        let method = counters.method();
        let mut table = self.queue.versions().lock();
        let is_suspended = table.history(method).is_some_and(|history| history.suspended_for.is_some());
        let wanted = counters.size() as u64 * BLOCKS_PER_BYTE;
        if is_suspended && !self.settings.is_stressed && counters.blocks_run() < wanted {
            counters.cool();
            return true;
        }
        let Some((header, misses)) = table.resume(method).map(|version| (version.header, version.samples)) else {
            return false;
        };
        drop(table);
        if method.compiled_entry().is_some() {
            counters.claim();
        }
        self.request(thread, self.job(method, header, Level::Optimized), Trigger::Misses(misses));
        true
    }

    /// See [`ilrun_vm::Executor::sample`].
    pub fn sample(&self, thread: &Thread, sample: Sample) -> u32 {
        let seen = match sample.seen {
            Seen::Receiver { site, ty } => Some((site, Receiver::Type(ty))),
            Seen::Target { site, method } => Some((site, Receiver::Method(method))),
            Seen::Work | Seen::Instance(_) | Seen::Miss => None,
        };
        if let Some((site, receiver)) = seen
            && let Some(body) = sample.inlining().next().and_then(PackedBody::of)
            // Code from the cache may have been made from other IR.
            && let Some(receivers) = body.profile.receivers.get(site as usize)
        {
            receivers.record_sample(receiver, CALLS_PER_SAMPLE);
        }
        // Where many samples are needed, fewer will do that each stand for more.
        let weight = (1 + self.queue.versions().method_count() / METHODS_PER_WEIGHT).min(MAX_WEIGHT);
        self.count(thread, &sample, weight);
        if self.settings.is_stressed { STRESSED_PERIOD } else { weight * SAMPLE_PERIOD }
    }

    fn count(&self, thread: &Thread, sample: &Sample, weight: u32) {
        let (method, Some(mut table)) = (sample.method(), self.queue.versions().try_lock()) else { return };
        let (tiers, kept) = (Tiers::of(thread.runtime()), self.settings.thresholds.calls / FADING);
        let effort = self.effort(&table);
        if let Seen::Instance(instance) = sample.seen {
            let least =
                self.settings.optimize_threshold.unwrap_or_else(|| samples_to_optimize(effort)) / SPECIALIZING_SHARE;
            if instance.sharing() == Sharing::Shared && tiers.sharer.count_sample(instance, weight, least) {
                tiers.interpret_afresh(instance, |profile| profile.fade(kept));
            }
            if instance.sharing() == Sharing::Specialized {
                thread.ask_to_leave_loop();
            }
            return;
        }
        let Some(history) = table.history(method) else { return };
        let (is_suspended, recompilations) = (history.suspended_for.is_some(), history.recompilations);
        let version = history.versions.iter_mut().find(|version| version.entry() == sample.entry());
        let Some(version) = version.filter(|_| !is_suspended) else { return thread.ask_to_leave_loop() };
        version.samples = version.samples.saturating_add(weight);
        let (header, samples) = (version.header, version.samples);
        let enough = match version.level {
            _ if self.settings.is_stressed => 1,
            Level::Baseline | Level::Quick => {
                self.settings.optimize_threshold.unwrap_or_else(|| samples_to_optimize(effort))
            }
            Level::Optimized => MISSES.max(samples_to_optimize(effort)) << recompilations.min(MAX_RECOMPILATIONS),
        };
        if samples < enough || std::mem::replace(&mut version.is_outdated, true) {
            return;
        }
        if version.level != Level::Optimized {
            drop(table);
            return self.request_ahead(self.job(method, header, Level::Optimized), Trigger::Samples(samples));
        }
        history.recompilations += 1;
        table.suspend(method, header);
        // Under the lock, so that no thread resumes the method before this is done.
        sample.inlining().for_each(|within| {
            let has_phases = within == method && recompilations > 0;
            tiers.interpret_afresh(
                within,
                |profile| if has_phases { profile.set_aside(kept) } else { profile.fade(kept) },
            )
        });
        drop(table);
        method.runtime().events.emit(Event::Reprofiling(ilrun_jit::unit(method, header), sample.place()));
        thread.ask_to_leave_loop();
        thread.request_errands();
    }

    /// See [`ilrun_vm::Executor::run_errands`].
    pub fn run_errands(&self, thread: &Thread) {
        let deferred = self.deferred.lock().as_mut().map(std::mem::take).unwrap_or_default();
        deferred.into_iter().for_each(|(job, trigger, _hold)| self.request(thread, job, trigger));
        self.queue.tidy(thread);
    }
}

fn samples_to_optimize(effort: u64) -> u32 {
    (FIRST_SAMPLES + effort / BYTES_PER_SAMPLE).min(MAX_SAMPLES) as u32
}

impl Tiering for Policy {
    fn method_is_hot(&self, thread: &Thread, counters: MethodCounters) {
        let calls = counters.calls();
        let is_trifling = counters.method().is_dynamic() && counters.size() < TRIFLING_SIZE && counters.heat() <= calls;
        if is_trifling
            && self.first_level() == Level::Quick
            && calls / TRIFLING_PATIENCE < self.settings.thresholds.calls
        {
            return counters.cool();
        }
        let (level, trigger) = match counters.heat().saturating_sub(calls) / HEAT_OF_LOOP_ENTRY {
            0 => (self.first_level(), Trigger::Calls(calls)),
            entries => (Level::Optimized, Trigger::LoopEntries(entries)),
        };
        if counters.heat() < self.settings.thresholds.calls
            && (level == Level::Optimized || self.has_had_code(counters.method()))
        {
            return;
        }
        // If another core has not come to it by the time that it is as warm again, it is compiled here.
        let (method, preloader) = (counters.method(), &Tiers::of(thread.runtime()).preloader);
        if level == Level::Baseline
            && calls < self.settings.thresholds.calls / 2
            && method.is_lasting()
            && counters.offer()
            && preloader.offer(method)
        {
            return counters.cool();
        }
        if !self.resume(thread, counters) && counters.claim() {
            self.request_method(thread, counters.method(), level, trigger);
        }
    }

    fn loop_is_hot(&self, thread: &Thread, counters: MethodCounters, hot_loop: LoopCounters) {
        let (method, iterations) = (counters.method(), hot_loop.iterations());
        let is_hot = iterations >= self.settings.thresholds.iterations;
        if (!is_hot && self.has_had_code(method)) || self.resume(thread, counters) {
            return;
        }
        let (recurs, trigger) = (counters.calls() >= RECURRING_CALLS, Trigger::Iterations(iterations));
        let level =
            if iterations / counters.calls().max(1) >= LONG_CALL { Level::Optimized } else { self.first_level() };
        // A template is never optimised. Its long calls are for its instances to take on.
        let is_template = method.has_blanks();
        if recurs && (level != Level::Optimized || (is_hot && !is_template)) && counters.claim() {
            return self.request_method(thread, method, level, trigger);
        }
        let awaits_method =
            recurs && method.compiled_entry().is_none() && iterations / PATIENCE < self.settings.thresholds.iterations;
        if is_hot && !awaits_method && !is_template && hot_loop.claim() {
            self.request(thread, self.job(method, Some(hot_loop.header()), Level::Optimized), trigger);
        }
    }

    fn template_has_code(&self, instance: Method, template: Method) {
        Tiers::of(instance.runtime()).adopt(instance, template);
    }

    fn instance_is_hot(&self, instance: Method) {
        let _no_other_change = self.queue.versions().lock();
        if instance.sharing() == Sharing::Shared {
            Tiers::of(instance.runtime())
                .interpret_afresh(instance, |profile| profile.fade(self.settings.thresholds.calls / FADING));
        }
    }

    fn loop_is_entered(&self, thread: &Thread, counters: MethodCounters) {
        // Code for the whole method helps only later calls, and one that has been called once may have none.
        if counters.calls() > 1
            && counters.add_heat(HEAT_OF_LOOP_ENTRY) >= self.settings.thresholds.calls
            && !counters.is_claimed()
        {
            self.method_is_hot(thread, counters);
        }
    }
}
