//! What one runtime can recall of earlier runs, and what it has to add for later ones.

use crate::archive::Archive;
use crate::entry::{Bytecode, StoredAssumption, StoredCode};
use crate::past::{Past, Recollection};
use crate::resolver::Resolver;
use crate::store::{Place, Source, Store};
use crate::{Obstacle, encode};
use ilrun_ir::{BlockId, IrStore, PackedIr, Prepared, Recalled};
use ilrun_jit::Relocatable;
use ilrun_vm::events::{Event, Level, Unit};
use ilrun_vm::{BriefMutex, Method, Ptr, Runtime, Symbol, Unmet};
use parking_lot::Mutex;
use std::fmt::{self, Display};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::{Duration, Instant};

/// About what the front end takes for a method, beyond what recalling it would.
const COST_OF_TRANSLATION: Duration = Duration::from_micros(15);
/// The same for unpacking its IR and making bytecode of that.
const COST_OF_EMITTING: Duration = Duration::from_micros(3);
/// About what loading a large native library takes.
const COST_OF_LIBRARY: Duration = Duration::from_millis(3);

pub struct Memory {
    pub(crate) runtime: Ptr<Runtime>,
    pub(crate) store: Arc<Store>,
    pub(crate) place: Place,
    pub(crate) started: Instant,
    pub(crate) past: Option<Past>,
    /// Why archives were passed over, until observers have been told.
    refusals: Mutex<Vec<String>>,
    pub(crate) news: BriefMutex<News>,
    /// The entry of the latest method to be called that has one.
    latest: AtomicU32,
    counts: [AtomicU64; 4],
}

#[derive(Clone, Default)]
pub(crate) struct News {
    /// In the order of their first calls.
    pub calls: Vec<Call>,
    pub code: Vec<Arc<NewCode>>,
    /// Each with the number of its entry.
    pub bytecode: Vec<(u32, Arc<Vec<u8>>)>,
    pub idle_library: Option<PathBuf>,
    /// The time that the next run would save if this one were stored now.
    pub worth: Duration,
}

#[derive(Clone, Copy)]
pub(crate) struct Call {
    pub method: Method,
    /// Its own entry, or else the one after which it belongs.
    pub place: Result<u32, u32>,
}

pub(crate) struct NewCode {
    pub method: Method,
    pub header: Option<u32>,
    pub level: Level,
    pub shares_frame: bool,
    pub symbols: Box<[Symbol]>,
    pub payload: Box<[u8]>,
    /// How many bindings there had been.
    pub bindings: u32,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    /// The size of the archive that is in use.
    pub bytes: u64,
    /// The methods whose IR came from it, those of them that had bytecode there, and the functions whose code did.
    pub methods: u64,
    pub methods_with_bytecode: u64,
    pub functions: u64,
    /// The assemblies that have changed, or refer to one that has.
    pub outdated_assemblies: u64,
    /// The size of the last archive that this runtime wrote.
    pub bytes_written: u64,
}

const METHODS: usize = 0;
const FUNCTIONS: usize = 1;
const WRITTEN: usize = 2;
const WITH_BYTECODE: usize = 3;

impl Memory {
    /// Opens the best archive that the store has for a runtime whose core types are loaded, and lets the front end use it.
    pub fn start(runtime: &Runtime, store: Arc<Store>, place: Place) -> Arc<Memory> {
        let (started, mut refusals) = (Instant::now(), Vec::new());
        let accept = |archive: Arc<Archive>, source| {
            let marks = (0..archive.entry_count()).map(|_| 0.into()).collect();
            let resolver = Resolver::new(runtime, archive);
            let has_corelib = runtime.scouting(|| resolver.assembly(0)) == Ok(runtime.core().corelib);
            has_corelib.then_some(Past { resolver, source, marks }).ok_or("the class library has changed")
        };
        let past = store.open(&place, accept, &mut refusals);
        let (news, latest, counts) = Default::default();
        let (runtime, refusals) = (runtime.pointer(), Mutex::new(refusals));
        let memory = Arc::new(Memory { runtime, store, place, started, past, refusals, news, latest, counts });
        ilrun_ir::use_store(&runtime, memory.clone());
        memory.store.follow(&memory);
        memory
    }

    /// What an earlier run of this very program has left.
    pub(crate) fn own_past(&self) -> Option<&Past> {
        self.past.as_ref().filter(|past| past.source != Source::Library)
    }

    fn is_likely_to_recur(&self) -> bool {
        self.own_past().is_some() || self.place.is_awaited()
    }

    /// The entries that are worth preparing ahead of the program, in the order in which it needed them.
    pub fn expected(&self) -> impl Iterator<Item = u32> {
        let archive = self.own_past().map(|past| &past.resolver.archive);
        archive.into_iter().flat_map(|it| (0..it.entry_count()).filter(|&number| it.row(number).idle <= 1))
    }

    /// The entry that the program has come to.
    pub fn latest(&self) -> u32 {
        self.latest.load(Relaxed)
    }

    /// One of those. The caller must be scouting.
    pub fn entry(&self, number: u32) -> Result<Recollection<'_>, Obstacle> {
        self.past.as_ref().ok_or(Obstacle::Damaged)?.entry(number)
    }

    pub fn find(&self, method: Method) -> Option<Recollection<'_>> {
        let past = self.past.as_ref()?;
        past.resolver.archive.candidates(method.key()).find_map(|number| {
            let found = self.runtime.scouting(|| past.entry(number));
            found.inspect_err(|&obstacle| self.tell(method, None, obstacle)).ok().filter(|it| it.method == method)
        })
    }

    /// Notes a method's first call, and gives what is stored of it.
    pub fn meet(&self, method: Method) -> Option<Recollection<'_>> {
        if !method.is_lasting() {
            return None;
        }
        let found = self.find(method);
        if let Some(found) = &found {
            found.note_needed();
            self.latest.store(found.number, Relaxed);
        }
        let place = found.as_ref().map(|found| found.number).ok_or(self.latest.load(Relaxed));
        let mut news = self.news.lock();
        news.calls.push(Call { method, place });
        if news.calls.len() == 1 {
            drop(news);
            let refusals = std::mem::take(&mut *self.refusals.lock());
            refusals.iter().for_each(|reason| self.runtime.events.emit(Event::NotRecalled(None, reason)));
        }
        found
    }

    /// Given what has just been translated, it gives only the same again. The caller must be scouting.
    fn recall_ir<'a>(
        &self,
        found: &Recollection<'a>,
        translated: Option<&PackedIr>,
    ) -> Result<Option<Recalled<'a>>, Obstacle> {
        let Some(ir) = found.ir()?.filter(|ir| translated.is_none_or(|translated| translated == ir)) else {
            return Ok(None);
        };
        let mut profile = ir.new_profile();
        found.restore(&mut profile)?;
        if translated.is_none() {
            self.counts[METHODS].fetch_add(1, Relaxed);
            self.counts[WITH_BYTECODE].fetch_add(found.entry.bytecode.is_some().into(), Relaxed);
        }
        Ok(Some(Recalled { ir, profile, number: found.number, bytecode: found.entry.bytecode.map(|it| it.bytes) }))
    }

    /// Prepares a method that has stored bytecode, as a rule without a look at its metadata. The caller must be scouting.
    pub fn prepare<'a>(&self, found: &'a Recollection) -> Result<Option<Prepared<'a>>, Obstacle> {
        let is_wanted = !found.is_loader() && !found.method.ir.is_set();
        let Some(Bytecode { signature, needs_il, .. }) = found.entry.bytecode.filter(|_| is_wanted) else {
            return Ok(None);
        };
        if let Some(signature) = signature {
            // SAFETY: the resolver vouches that the name stands for what it did.
            unsafe { found.method.assume_signature(found.past.resolver.signature(signature)?) };
        }
        needs_il.then(|| found.method.implementation()).transpose()?;
        let recalled = self.recall_ir(found, None)?;
        Ok(recalled.map(|recalled| Prepared::adopt(&found.method, recalled)).transpose()?)
    }

    /// Notes that a version has been put to use.
    pub fn count_use(&self, recollection: &Recollection) {
        recollection.note_needed();
        self.counts[FUNCTIONS].fetch_add(1, Relaxed);
    }

    /// Keeps new code for the next archive, if another process may use it.
    pub fn keep(&self, method: Method, header: Option<BlockId>, code: &Relocatable, took: Duration) {
        // Baseline code is nearly as soon made as kept, so a program that may never run again does not pay for that.
        if code.blueprint.level() == Level::Baseline && !self.is_likely_to_recur() {
            return;
        }
        let (mut symbols, blueprint) = (code.symbols.clone(), &code.blueprint);
        let assumptions = code.assumptions.iter().map(|&it| StoredAssumption::new(it, &mut symbols)).collect();
        if !code.is_portable || !method.is_lasting() || !symbols.iter().all(|symbol| symbol.is_lasting()) {
            return;
        }
        let new = NewCode {
            method,
            header: header.map(|header| header.0),
            level: blueprint.level(),
            shares_frame: blueprint.shares_frame(),
            symbols: symbols.into(),
            payload: encode(&StoredCode { assumptions, blueprint })[..].into(),
            bindings: self.runtime.progress().bindings,
        };
        let mut news = self.news.lock();
        news.code.push(Arc::new(new));
        news.worth += took;
    }

    /// Notes a native library that is loaded, and whether it has been called. Later runs can do without it until one has.
    pub fn note_idle_library(&self, file: impl FnOnce() -> Option<PathBuf>, was_called: bool) {
        let earlier = self.own_past().map(|past| past.resolver.archive.head.idle_library.clone());
        let is_idle = !was_called && earlier != Some(None);
        let idle_library = is_idle.then(|| file().or(earlier.clone().flatten())).flatten();
        let mut news = self.news.lock();
        if earlier.is_some_and(|earlier| earlier != idle_library) {
            news.worth += COST_OF_LIBRARY;
        }
        news.idle_library = idle_library;
    }

    /// Whether what stood in the way may have gone. The caller must be scouting.
    pub fn is_lifted(&self, obstacle: Obstacle) -> bool {
        let Some(Past { resolver, .. }) = &self.past else { return false };
        match obstacle {
            Obstacle::Assembly(record) => resolver.assembly(record) != Err(obstacle),
            Obstacle::Bindings(number) => resolver.check_bindings(number).is_ok(),
            Obstacle::Assumption(Unmet::Awaits(class)) => !class.needs_initialization(),
            _ => !obstacle.is_final(),
        }
    }

    /// Tells observers why something of a method was not used.
    pub fn tell(&self, method: Method, loop_offset: Option<u32>, obstacle: Obstacle) {
        self.runtime.events.emit(Event::NotRecalled(Some(Unit { method, loop_offset }), &self.describe(obstacle)));
    }

    fn describe(&self, obstacle: Obstacle) -> impl Display {
        let name = |record: u32| {
            self.past.iter().map(move |past| &*past.resolver.archive.records[record as usize].name).collect::<String>()
        };
        fmt::from_fn(move |f| match obstacle {
            Obstacle::Assembly(record) => write!(f, "{} has not been loaded", name(record)),
            Obstacle::Changed(record) => write!(f, "{} has changed, or something that it refers to", name(record)),
            Obstacle::Bindings(_) => f.write_str("the program has not resolved the same assemblies"),
            Obstacle::Unloadable => f.write_str("a type that it needs cannot be loaded yet"),
            Obstacle::Assumption(unmet) => unmet.fmt(f),
            Obstacle::OtherIr => f.write_str("the method has been translated otherwise"),
            Obstacle::Damaged => f.write_str("its entry is damaged"),
        })
    }

    /// The machine code that earlier runs have optimised.
    pub fn optimized_bytes(&self) -> u64 {
        self.own_past().map_or(0, |past| past.resolver.archive.head.optimized_bytes)
    }

    pub(crate) fn count_written(&self, bytes: usize) {
        self.counts[WRITTEN].store(bytes as u64, Relaxed);
    }

    pub fn counts(&self) -> Counts {
        let [methods, functions, bytes_written, methods_with_bytecode] =
            self.counts.each_ref().map(|count| count.load(Relaxed));
        let resolver = self.past.as_ref().map(|past| &past.resolver);
        let outdated_assemblies =
            resolver.map_or(0, |it| self.runtime.scouting(|| it.assemblies.catch_up(&self.runtime).outdated));
        Counts {
            bytes: resolver.map_or(0, |it| it.archive.size() as u64),
            methods,
            methods_with_bytecode,
            functions,
            outdated_assemblies,
            bytes_written,
        }
    }
}

impl IrStore for Memory {
    fn recall(&self, method: Method, translated: Option<&PackedIr>) -> Option<Recalled<'_>> {
        let found = self.find(method).filter(|found| translated.is_some() || !found.is_loader());
        let recalled = match found.map(|found| self.runtime.scouting(|| self.recall_ir(&found, translated))) {
            Some(Err(obstacle)) if translated.is_none() => {
                self.tell(method, None, obstacle);
                None
            }
            outcome => outcome.and_then(Result::ok).flatten(),
        };
        let is_storable = || method.was_called() && method.is_lasting() && method.has_portable_body();
        if recalled.is_none() && translated.is_some() && is_storable() {
            self.news.lock().worth += COST_OF_TRANSLATION;
        }
        recalled
    }

    fn recall_again(&self, number: u32) -> PackedIr {
        self.entry(number).and_then(|found| found.ir()).ok().flatten().expect("all its names have been found")
    }

    /// As with baseline code, a program that may never run again does not pay for keeping it.
    fn wants_bytecode(&self) -> bool {
        self.is_likely_to_recur()
    }

    fn keep_bytecode(&self, number: u32, bytecode: Vec<u8>) {
        let (bytecode, mut news) = (Arc::new(bytecode), self.news.lock());
        news.bytecode.push((number, bytecode));
        news.worth += COST_OF_EMITTING;
    }
}
