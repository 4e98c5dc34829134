//! The code that each method has, and its replacement while the program runs.
//!
//! A *version* is the code of a method, or of one of its loops. Each goes through these states.
//!
//! ```text
//! interpreted ─▶ baseline or quick ─▶ optimised ─▶ suspended ─▶ optimised again, a few times at most
//! ```
//!
//! **Installing** stores the entry word, which all calls but direct ones follow at once. The old version is *retired*: it is
//! still right, and frames that are in it go on there. **Suspending** takes a method's code out of use so that the
//! interpreter can see what has changed. It is put back while the new version is being made.
//!
//! **Freeing** takes two more steps, both with the world stopped, which a thread does as an errand at its next poll. The
//! linker points the direct calls at the new code. From then on nothing can enter the old, since no thread parks between
//! reading an entry and calling it. So whatever retired code no stack holds is freed.

use ilrun_ir::BlockId;
use ilrun_jit::{Function, Linker};
use ilrun_vm::events::Level;
use ilrun_vm::{Method, Runtime, Thread};
use parking_lot::{Mutex, MutexGuard};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

/// Looking through every stack is worth it for this much retired code.
const WORTH_FREEING: usize = 64 << 10;
/// Baseline code and code from the cache come in floods, so its callers are relinked only once this fraction of all methods need that.
const RELINKED_SHARE: u64 = 32;

pub(crate) struct Versions {
    table: Arc<Mutex<Table>>,
    /// Whether to free at every chance.
    is_eager: bool,
    /// A copy of [`Totals::methods`], which needs no lock.
    method_count: AtomicU32,
}

#[derive(Default)]
pub(crate) struct Table {
    methods: FxHashMap<Method, History>,
    /// Those whose direct calls are out of date.
    stale: Vec<Method>,
    retired: Vec<Arc<Function>>,
    /// The bytes that have been retired since the last attempt to free.
    newly_retired: usize,
    pub totals: Totals,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    /// The methods and the loops that have got code.
    pub methods: u64,
    pub loops: u64,
    /// The versions that have replaced first code, and those that have replaced optimised code.
    pub optimizations: u64,
    pub recompilations: u64,
    /// The machine code of all versions that have taken the place of another, which measures the effort put into them.
    pub replacing_bytes: u64,
    /// With their maps: the code that is in memory, and what has been freed.
    pub bytes: u64,
    pub freed_bytes: u64,
}

/// All about one method that has had code.
#[derive(Default)]
pub(crate) struct History {
    pub versions: SmallVec<[Version; 1]>,
    /// While its code is suspended, which version is to be made again: that of the method, or of this loop.
    pub suspended_for: Option<Option<BlockId>>,
    pub recompilations: u32,
}

pub(crate) struct Version {
    pub header: Option<BlockId>,
    pub level: Level,
    /// The samples that have fallen in it.
    pub samples: u32,
    /// Whether its successor has been asked for.
    pub is_outdated: bool,
    function: Arc<Function>,
}

impl Version {
    fn new(header: Option<BlockId>, level: Level, function: Arc<Function>) -> Version {
        Version { header, level, samples: 0, is_outdated: false, function }
    }

    pub fn entry(&self) -> usize {
        self.function.addresses().start
    }

    pub fn function(&self) -> Arc<Function> {
        self.function.clone()
    }

    fn withdraw(&self, method: Method) {
        self.header.map_or_else(|| method.withdraw_code(), |header| ilrun_interp::withdraw_loop(method, header));
    }

    fn put_to_use(&self, method: Method) {
        // SAFETY: the code was compiled for exactly this. Only `Versions::tidy` frees it while the method lives.
        unsafe {
            match self.header {
                Some(header) => ilrun_interp::install_loop(method, header, self.entry()),
                None => method.redirect(self.entry()),
            }
        }
    }
}

impl History {
    fn version(&mut self, header: Option<BlockId>) -> Option<&mut Version> {
        self.versions.iter_mut().find(|version| version.header == header)
    }
}

/// Frees the code of a collectible method along with it.
struct Forget(Method, Weak<Mutex<Table>>);

impl Drop for Forget {
    fn drop(&mut self) {
        let Some(table) = self.1.upgrade() else { return };
        let table = &mut *table.lock();
        let versions = table.methods.remove(&self.0).map(|history| history.versions).unwrap_or_default();
        versions.iter().for_each(|version| table.totals.count_freed(&version.function));
    }
}

impl Totals {
    fn count_freed(&mut self, function: &Function) {
        self.bytes -= function.size() as u64;
        self.freed_bytes += function.size() as u64;
    }
}

impl Table {
    pub fn history(&mut self, method: Method) -> Option<&mut History> {
        self.methods.get_mut(&method)
    }

    pub fn version(&mut self, method: Method, header: Option<BlockId>) -> Option<&mut Version> {
        self.history(method)?.version(header)
    }

    /// Takes all of a method's code out of use, in order to make one version of it again. An errand must follow.
    pub fn suspend(&mut self, method: Method, outdated: Option<BlockId>) {
        let Some(history) = self.methods.get_mut(&method) else { return };
        history.suspended_for = Some(outdated);
        history.versions.iter().for_each(|version| version.withdraw(method));
        self.mark_stale(method);
    }

    /// Puts a suspended method's code back to use, and tells which version it was suspended for.
    pub fn resume(&mut self, method: Method) -> Option<&mut Version> {
        let history = self.methods.get_mut(&method)?;
        let outdated = history.suspended_for.take()?;
        history.versions.iter().for_each(|version| version.put_to_use(method));
        history.version(outdated)
    }

    /// Retires all of a method's code, and tells whether it had any.
    pub fn discard(&mut self, method: Method) -> bool {
        let Some(history) = self.methods.get_mut(&method) else { return false };
        for version in std::mem::take(history).versions {
            version.withdraw(method);
            self.newly_retired += version.function.size();
            self.retired.push(version.function);
        }
        true
    }

    fn mark_stale(&mut self, method: Method) {
        if !method.is_collectible() {
            self.stale.push(method);
        }
    }
}

impl Versions {
    pub fn new(is_eager: bool) -> Versions {
        Versions { table: Arc::default(), is_eager, method_count: 0.into() }
    }

    /// How many methods have got code, which tells how large the program is.
    pub fn method_count(&self) -> u32 {
        self.method_count.load(Relaxed)
    }

    fn should_free(&self, table: &Table) -> bool {
        table.newly_retired >= if self.is_eager { 1 } else { WORTH_FREEING }
    }

    /// The holder must not park.
    pub fn lock(&self) -> MutexGuard<'_, Table> {
        self.table.lock()
    }

    /// As [`Versions::lock`], for those who would rather give up than wait for a holder that has lost its core.
    pub fn try_lock(&self) -> Option<MutexGuard<'_, Table>> {
        self.table.try_lock()
    }

    /// Puts new code to use, in place of any that the method or its loop had.
    ///
    /// # Safety
    /// The function was compiled for exactly this, by this linker, which outlives every call of it.
    pub unsafe fn install(
        &self,
        method: Method,
        header: Option<BlockId>,
        level: Level,
        function: Arc<Function>,
        linker: &Linker,
    ) {
        // SAFETY: the caller's promise.
        unsafe { self.put(method, Version::new(header, level, function), false, linker) };
    }

    /// As [`Versions::install`], for code from the cache. Tells whether that was better than what there was.
    ///
    /// # Safety
    /// As there.
    pub unsafe fn install_recalled(
        &self,
        method: Method,
        header: Option<BlockId>,
        level: Level,
        function: Arc<Function>,
        linker: &Linker,
    ) -> bool {
        // SAFETY: the caller's promise.
        unsafe { self.put(method, Version::new(header, level, function), true, linker) }
    }

    /// # Safety
    /// As for [`Versions::install`].
    unsafe fn put(&self, method: Method, version: Version, is_recalled: bool, linker: &Linker) -> bool {
        let mut guard = self.lock();
        let table = &mut *guard;
        let history = table.methods.entry(method).or_insert_with(|| {
            if method.is_collectible() {
                method.keep(Forget(method, Arc::downgrade(&self.table)));
            }
            History::default()
        });
        let Version { header, level, .. } = version;
        // The instances of a template hold its first code for good.
        let stays = |old: &mut Version| method.has_blanks() || old.level > level || (old.level == level && is_recalled);
        if history.version(header).is_some_and(stays) {
            return false;
        }
        table.totals.bytes += version.function.size() as u64;
        if history.suspended_for.is_none() {
            version.put_to_use(method);
        }
        let totals = &mut table.totals;
        if let Some(old) = history.version(header) {
            totals.replacing_bytes += if is_recalled { 0 } else { version.function.addresses().len() as u64 };
            let old = std::mem::replace(old, version);
            *(if old.level != Level::Optimized { &mut totals.optimizations } else { &mut totals.recompilations }) += 1;
            table.newly_retired += old.function.size();
            table.retired.push(old.function);
        } else {
            *(if header.is_some() { &mut totals.loops } else { &mut totals.methods }) += 1;
            history.versions.push(version);
            self.method_count.store(totals.methods as u32, Relaxed);
        }
        // Code from the cache may call a method directly before that has any.
        let has_callers = header.is_none() && linker.has_direct_callers(method);
        if has_callers {
            table.mark_stale(method);
        }
        let is_urgent = !(is_recalled || level == Level::Baseline)
            || table.stale.len() as u64 > table.totals.methods / RELINKED_SHARE;
        let is_due = self.should_free(table) || (has_callers && is_urgent);
        drop(guard);
        if is_due {
            method.runtime().request_errands();
        }
        true
    }

    /// Has the direct calls that are out of date seen to, however few they are.
    pub fn ask_to_relink(&self, runtime: &Runtime) {
        if !self.lock().stale.is_empty() {
            runtime.request_errands();
        }
    }

    /// Brings direct calls up to date, and frees the retired code that no stack holds.
    pub fn tidy(&self, thread: &Thread, linker: &Linker) {
        let is_tidy = |table: &Table| table.stale.is_empty() && !self.should_free(table);
        if is_tidy(&self.lock()) {
            return;
        }
        thread.stop_world(|world| {
            let table = &mut *self.lock();
            if let Err(cause) = linker.relink(&table.stale, world) {
                // Some call may still lead to retired code, which therefore stays.
                return crate::fault::check_unless_limit("relinking", &cause);
            }
            table.stale.clear();
            if self.should_free(table) {
                let running = world.running_code();
                let unused = table.retired.extract_if(.., |function| !running.contains(&function.addresses().start));
                unused.for_each(|function| table.totals.count_freed(&function));
                table.newly_retired = 0;
            }
        });
    }
}
