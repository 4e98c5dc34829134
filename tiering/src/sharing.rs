//! Decides which instantiations share a [template](Method::template), and until when.
//!
//! Most generic methods have one or two instantiations, and a template would only add to those. So the first two are translated
//! by themselves, and later ones share. Together those warm the template up, which gets first code and never better.
//!
//! An instance that takes enough of that code's samples, or spins in a loop, is *specialised*: it gets the template's IR with
//! its own types filled in, and starts the life of an ordinary method. The optimiser inlines such IR too. So the best code is
//! always exact, and only what is cold or lukewarm pays for looking its types up.

use crate::{Settings, Tier, Tiers};
use ilrun_ir::{PackedBody, Profile};
use ilrun_jit::{Job, Optimization};
use ilrun_vm::events::{Event, Level};
use ilrun_vm::{Method, Result, Sharing};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

const SIGHTING_WORDS: usize = 1024;
/// Each so many instances that have been specialised make the next need one more sample.
const SPECIALIZED_PER_SAMPLE: u64 = 8;

pub(crate) struct Sharer {
    is_on: bool,
    /// Whether the first instantiation shares too.
    is_eager: bool,
    /// A bit for the hash of each definition and template that has been met. A collision only makes one share sooner.
    sightings: Box<[AtomicU64; SIGHTING_WORDS]>,
    samples: Mutex<FxHashMap<Method, u32>>,
    pub shared: AtomicU64,
    pub specialized: AtomicU64,
}

impl Sharer {
    pub fn new(settings: &Settings) -> Sharer {
        let has_quick_code = settings.tier != Tier::Jit && settings.optimize_threshold != Some(0);
        let compiler = &settings.compiler;
        Sharer {
            is_on: has_quick_code && compiler.allows(Optimization::Share) && compiler.kept_interpreted.is_none(),
            is_eager: settings.is_stressed,
            sightings: Box::new([const { AtomicU64::new(0) }; _]),
            samples: Mutex::default(),
            shared: 0.into(),
            specialized: 0.into(),
        }
    }

    fn has_met_before(&self, key: u64) -> bool {
        let bit = 1 << (key % 64);
        self.sightings[(key / 64) as usize % SIGHTING_WORDS].fetch_or(bit, Relaxed) & bit != 0 || self.is_eager
    }

    /// Counts a sample of shared code, and tells whether the instance now has enough. It needs at least `least`.
    pub fn count_sample(&self, instance: Method, weight: u32, least: u32) -> bool {
        let Some(mut samples) = self.samples.try_lock() else { return false };
        let count = samples.entry(instance).and_modify(|count| *count += weight).or_insert(weight);
        let is_enough = u64::from(*count) >= u64::from(least) + self.specialized.load(Relaxed) / SPECIALIZED_PER_SAMPLE;
        is_enough && samples.remove(&instance).is_some()
    }
}

impl Tiers {
    /// The template that a method shares, which has code or bytecode. The first to ask decides, as an earlier run did if
    /// `earlier` tells.
    pub(crate) fn template_for(&self, method: Method, earlier: impl FnOnce() -> Option<bool>) -> Option<Method> {
        let (sharer, runtime) = (&self.sharer, method.runtime());
        match method.sharing() {
            Sharing::Shared => return method.shared_template(),
            Sharing::Undecided if sharer.is_on && runtime.debugger.get().is_none() && method.has_template() => {}
            _ => return None,
        }
        let (earlier, declared) = (earlier(), method.unwrapped());
        let recurs = sharer.has_met_before(declared.owner.definition().key().wrapping_add(declared.row.into()));
        // What would have to load an assembly is left to an instantiation, which does so at the usual moment.
        let template = runtime.scouting(|| {
            let template = earlier.unwrap_or(recurs).then(|| method.template().ok())??;
            let is_wanted = sharer.has_met_before(template.key()) || earlier.is_some();
            (is_wanted && template.sharing() != Sharing::Own && self.make_ready(template).is_ok()).then_some(template)
        });
        let (sharing, is_first) =
            method.decide_sharing(if template.is_some() { Sharing::Shared } else { Sharing::Own });
        sharer.shared.fetch_add((is_first && template.is_some()).into(), Relaxed);
        template.filter(|_| sharing == Sharing::Shared)
    }

    fn make_ready(&self, template: Method) -> Result<()> {
        let job = Job { level: Level::Baseline, ..Job::final_code(template) };
        if template.bytecode.is_set() || template.compiled_entry().is_some() || self.recall_for(job) {
            return Ok(());
        }
        let prepared = self.prepare(&template).map(drop);
        prepared.inspect_err(|error| _ = error.is_unshareable().then(|| template.decide_sharing(Sharing::Own)))
    }

    /// Sends an instance's calls to its template, before the first. If that fails it gets bytecode of its own.
    pub(crate) fn attach(&self, instance: Method, template: Method) {
        _ = instance.runtime().scouting(|| {
            template.note_call()?;
            // SAFETY: that is its template.
            if self.adopt(instance, template) { Ok(()) } else { unsafe { self.interpreter.share(instance, template) } }
        });
    }

    /// Sends an instance's calls to its template's machine code, and tells whether they now go to some.
    pub(crate) fn adopt(&self, instance: Method, template: Method) -> bool {
        let versions = self.queue.versions();
        let function =
            template.compiled_entry().and_then(|_| versions.lock().version(template, None)?.function().into());
        let Some(function) = function else { return false };
        let Ok(table) = instance.runtime().scouting(|| function.table_for(instance)) else { return false };
        let _no_other_change = versions.lock();
        if instance.sharing() == Sharing::Shared && instance.compiled_entry().is_none() {
            // SAFETY: the table was made for this code, and a template's code is never replaced.
            unsafe { instance.share_code(function.addresses().start, table) };
        }
        instance.compiled_entry().is_some()
    }

    /// Gives a method bytecode of its own, if it has none, and takes it off its template. `age` deals with its counts so far.
    /// The caller holds the lock of the versions.
    pub(crate) fn interpret_afresh(&self, method: Method, age: impl FnOnce(&Profile)) {
        let runtime = method.runtime();
        if !method.bytecode.is_set() && runtime.scouting(|| self.prepare(&method)).is_err() {
            return;
        }
        if method.sharing() == Sharing::Shared {
            PackedBody::of(method).inspect(|body| body.borrow_profile());
            method.stop_sharing();
            self.sharer.specialized.fetch_add(1, Relaxed);
            runtime.events.emit(Event::Specialized(method));
        }
        ilrun_interp::profile_again(method, age);
    }
}
