//! Puts to use what earlier runs have left in the cache.
//!
//! A method's stored code is linked at its first call, unless `replay` has come to it first. Code that assumes something
//! which does not hold yet is tried again: by `replay`, and before anything is compiled in its place. Meanwhile the method
//! runs its first code, or is interpreted. A loop gets its stored code only once it is hot again, since a cold frame keeps its
//! variables' objects alive, and programs lean on that.
//!
//! Compiling pays for itself over many runs. So a method that was only warm last time is compiled at its first call.

use crate::replay::{self, Replay};
use crate::{Tier, Tiers, fault};
use ilrun_cache::{Memory, Obstacle, Place, Recollection, Store, Version};
use ilrun_corelib::icu;
use ilrun_ir::{BlockId, OpenBody, PackedBody};
use ilrun_jit::Job;
use ilrun_vm::events::{Event, Level, Trigger};
use ilrun_vm::{Method, Ptr, Result, Runtime};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// A method is warm if one run called it this often, which is when dotnet compiles it, and entered its blocks this often
/// on average. Compiling it is then earned back in about five runs.
const WARM_CALLS: u32 = 30;
const WARM_TURNS: u32 = 200;
/// Compiling any method takes about as long as this many more blocks do.
const OVERHEAD_BLOCKS: usize = 5;
/// A frame cannot leave quick code, so a method whose calls take this many blocks waits until it is hot.
const LONG_CALL: u32 = 1000;

type Linked = std::result::Result<(), Obstacle>;

pub(crate) struct Recall {
    pub memory: Arc<Memory>,
    pub replay: Replay,
    /// Whether a method may get its code before it is called.
    pub installs_ahead: bool,
    uses_code: AtomicBool,
}

impl Tiers {
    /// From now on, recalls what the store has, and keeps what is made for it.
    pub fn start_remembering(runtime: &Runtime, store: Arc<Store>, place: Place, may_replay: bool) {
        let installs_ahead = !place.has_successors;
        let memory = Memory::start(runtime, store, place);
        let replay = Replay::new(may_replay && memory.expected().next().is_some());
        let tiers = Tiers::of(runtime);
        tiers.queue.keep_code_in(memory.clone());
        tiers.recall.get_or_init(|| Recall { memory, replay, installs_ahead, uses_code: true.into() });
    }

    /// Starts on the methods of an earlier run. No thread can start while ICU is being loaded, so meanwhile this one works.
    pub fn start_replaying(runtime: &Runtime) {
        if let Err(panic) = runtime.scouting(|| fault::catch(|| replay::work_while(runtime, icu::is_preloading))) {
            fault::check("replaying", panic);
        }
        Tiers::of(runtime).recall.get().inspect(|recall| recall.replay.start(runtime));
    }

    /// From now on, methods tier up as if none had been compiled in an earlier run.
    pub fn stop_recalling_code(&self) {
        self.recall.get().inspect(|recall| recall.uses_code.store(false, Relaxed));
    }

    /// Stores what has been made so far, if that is worth its time.
    pub fn save(&self) {
        let Some(Recall { memory, .. }) = self.recall.get() else { return };
        memory.note_idle_library(icu::file, icu::was_called());
        if let Err(panic) = fault::catch(|| memory.save()) {
            fault::check("writing the cache", panic);
        }
    }

    /// Whether the order of an earlier run leads the work ahead of the program.
    pub(crate) fn is_replaying(&self) -> bool {
        self.recall.get().is_some_and(|recall| recall.replay.is_wanted)
    }

    pub(crate) fn meet(&self, method: Method) -> Result<()> {
        let recall = self.recall.get();
        recall.inspect(|recall| recall.replay.start(method.runtime()));
        let found = recall.and_then(|recall| recall.memory.meet(method));
        if let Some(template) = self.template_for(method, || found.as_ref()?.was_shared()) {
            self.attach(method, template);
            return Ok(());
        }
        let Some((recall, found)) = recall.zip(found) else { return Ok(()) };
        if self.tier != Tier::Interp && recall.uses_code.load(Relaxed) {
            self.meet_with_code(recall, &found)?;
        }
        // Whatever stands in the way is met again, and told of, where the interpreter prepares it.
        _ = method.runtime().scouting(|| self.link_bytecode(recall, &found));
        Ok(())
    }

    /// Gives a method its stored bytecode, if it is about to be interpreted. The caller must be scouting.
    pub(crate) fn link_bytecode(&self, recall: &Recall, found: &Recollection) -> Linked {
        if found.method.compiled_entry().is_none() {
            recall.memory.prepare(found)?.inspect(|prepared| self.interpreter.prepare(prepared));
        }
        Ok(())
    }

    fn meet_with_code(&self, recall: &Recall, found: &Recollection) -> Result<()> {
        let (method, (calls, blocks)) = (found.method, found.work());
        let is_warm = calls >= WARM_CALLS && blocks / calls < LONG_CALL && self.tier == Tier::Tiered;
        let is_wanted = is_warm && found.versions().iter().all(|it| it.header().is_some());
        let needs_ir = |version: &Version| version.header().is_none() && (version.shares_frame || found.is_loader());
        // This may load assemblies, and fail, just as the interpreter would next.
        if (is_wanted || found.versions().iter().any(needs_ir)) && !method.bytecode.is_set() {
            self.prepare(&method)?;
        }
        let pays = |body: Ptr<PackedBody>| {
            blocks as usize >= (body.profile.blocks.len() + OVERHEAD_BLOCKS) * WARM_TURNS as usize
        };
        if is_wanted
            && PackedBody::of(method).is_some_and(pays)
            && method.has_portable_body()
            && method.compiled_entry().is_none()
        {
            let job = Job { level: Level::Quick, counts_misses: true, ..Job::final_code(method) };
            self.policy.request_ahead(job, Trigger::EarlierCalls(calls));
        }
        self.link_or_tell(recall, found, None);
        Ok(())
    }

    /// Whether a method shared a template in an earlier run, if that is known.
    pub(crate) fn was_shared(&self, method: Method) -> Option<bool> {
        self.recall.get()?.memory.find(method)?.was_shared()
    }

    /// Looks for stored code that would do for a job, and tells whether there is such code now.
    pub(crate) fn recall_for(&self, job: Job) -> bool {
        let Some(recall) = self.recall.get() else { return false };
        let Some(found) = recall.memory.find(job.method) else { return false };
        self.link_or_tell(recall, &found, job.loop_header);
        self.has_code(job.method, job.loop_header, job.level)
    }

    fn link_or_tell(&self, recall: &Recall, found: &Recollection, header: Option<BlockId>) {
        if let Err(obstacle) = found.method.runtime().scouting(|| self.link_best(recall, found, header)) {
            recall.memory.tell(found.method, ilrun_jit::unit(found.method, header).loop_offset, obstacle);
        }
    }

    fn has_code(&self, method: Method, header: Option<BlockId>, least: Level) -> bool {
        self.queue.versions().lock().version(method, header).is_some_and(|version| version.level >= least)
    }

    /// Links the best code that can be used for a method, or one of its loops. Tells what keeps it from better.
    pub(crate) fn link_best(&self, recall: &Recall, found: &Recollection, header: Option<BlockId>) -> Linked {
        let mut outcome = Ok(());
        for version in found.versions().iter().filter(|it| it.header() == header && recall.uses_code.load(Relaxed)) {
            if !self.has_code(found.method, header, version.level) {
                outcome = outcome.and(self.link(recall, found, version));
            }
        }
        outcome
    }

    fn link<'a>(&self, recall: &Recall, found: &Recollection<'a>, version: &Version<'a>) -> Linked {
        let method = found.method;
        if (version.shares_frame || found.is_loader()) && PackedBody::of(method).is_none() {
            OpenBody::prepare(method)?;
        }
        if version.shares_frame && PackedBody::of(method).is_none_or(|body| !body.is_recalled()) {
            return Err(Obstacle::OtherIr);
        }
        let code = found.code(version)?;
        if !recall.installs_ahead && !method.was_called() && !method.has_blanks() {
            return Ok(());
        }
        let (start, linker) = (method.runtime().events.start(), self.queue.linker().or(Err(Obstacle::Unloadable))?);
        // SAFETY: the cache vouches for the code and its symbols, and the linker lives as long as the runtime.
        unsafe {
            let function = linker.link(method, &code).or(Err(Obstacle::Unloadable))?;
            let addresses = function.addresses();
            if self.queue.versions().install_recalled(method, version.header(), version.level, function, linker) {
                recall.memory.count_use(found);
                if start.is_some() {
                    let unit = ilrun_jit::unit(method, version.header());
                    method.runtime().events.emit(Event::Recalled(unit, version.level, &addresses));
                }
            }
        }
        Ok(())
    }
}
