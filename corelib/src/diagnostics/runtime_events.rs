//! The events of the runtime's own provider, in the forms that .NET's tools and `EventListener` know.

use super::record::{Bytes, Kind, Record, now};
use super::sessions::Sessions;
use crate::{Library, fields};
use ilrun_gc::{Collection, Generation};
use ilrun_vm::events::{Compilation, Event, Level, Observer};
use ilrun_vm::{Arguments, Assembly, Implementation, Method, Native, Object, Ptr, Runtime, Thread};
use std::ops::Range;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

pub const PROVIDER: &str = "Microsoft-Windows-DotNETRuntime";
/// Tells the runtimes of one process apart.
pub const INSTANCE: u16 = 0;
const ERROR: u32 = 2;
const INFORMATIONAL: u32 = 4;
const VERBOSE: u32 = 5;
/// Names are cut to this many letters, so that an event is never too large.
const LONGEST_NAME: usize = 4000;

pub mod keywords {
    pub const GC: u64 = 0x1;
    pub const LOADER: u64 = 0x8;
    pub const JIT: u64 = 0x10;
    pub const CONTENTION: u64 = 0x4000;
    pub const EXCEPTION: u64 = 0x8000;
    pub const THREADING: u64 = 0x1_0000;
    pub const HEAP_DUMP: u64 = 0x10_0000;
    pub const HEAP_COLLECT: u64 = 0x80_0000;
    pub const WAIT_HANDLE: u64 = 0x400_0000_0000;
    /// Those of the events that the class library writes.
    pub const MANAGED: u64 = CONTENTION | THREADING | WAIT_HANDLE;
}

macro_rules! kinds {
    ($($name:ident = $id:literal v $version:literal, $keyword:ident, $level:ident;)*) => {$(
        pub static $name: LazyLock<Arc<Kind>> = LazyLock::new(|| Kind::known(PROVIDER, $id, $version, keywords::$keyword, $level));
    )*};
}

kinds! {
    GC_START = 1 v 2, GC, INFORMATIONAL;
    GC_END = 2 v 1, GC, INFORMATIONAL;
    RESTART_END = 3 v 1, GC, INFORMATIONAL;
    HEAP_STATS = 4 v 2, GC, INFORMATIONAL;
    RESTART_BEGIN = 7 v 1, GC, INFORMATIONAL;
    SUSPEND_END = 8 v 1, GC, INFORMATIONAL;
    SUSPEND_BEGIN = 9 v 1, GC, INFORMATIONAL;
    BULK_TYPE = 15 v 0, HEAP_DUMP, INFORMATIONAL;
    BULK_ROOT = 16 v 0, HEAP_DUMP, INFORMATIONAL;
    BULK_NODE = 18 v 0, HEAP_DUMP, INFORMATIONAL;
    BULK_EDGE = 19 v 0, HEAP_DUMP, INFORMATIONAL;
    EXCEPTION_THROWN = 80 v 1, EXCEPTION, ERROR;
    METHOD_LOADED = 143 v 2, JIT, INFORMATIONAL;
    JIT_STARTED = 145 v 1, JIT, VERBOSE;
    MODULE_LOADED = 152 v 2, LOADER, INFORMATIONAL;
    ASSEMBLY_LOADED = 154 v 1, LOADER, INFORMATIONAL;
}

/// The events that the class library writes through a native of their own, whose arguments are the payload.
const WRITTEN_BY_LIBRARY: [(&str, u32, u32, u64); 16] = [
    ("ThreadPoolWorkerThreadStart", 50, 0, keywords::THREADING),
    ("ThreadPoolWorkerThreadStop", 51, 0, keywords::THREADING),
    ("ThreadPoolWorkerThreadAdjustmentSample", 54, 0, keywords::THREADING),
    ("ThreadPoolWorkerThreadAdjustmentAdjustment", 55, 0, keywords::THREADING),
    ("ThreadPoolWorkerThreadAdjustmentStats", 56, 0, keywords::THREADING),
    ("ThreadPoolWorkerThreadWait", 57, 0, keywords::THREADING),
    ("ThreadPoolMinMaxThreads", 59, 0, keywords::THREADING),
    ("ThreadPoolWorkingThreadCount", 60, 0, keywords::THREADING),
    ("ThreadPoolIOEnqueue", 63, 0, keywords::THREADING),
    ("ThreadPoolIODequeue", 64, 0, keywords::THREADING),
    ("ThreadPoolIOPack", 65, 0, keywords::THREADING),
    ("ContentionStart", 81, 2, keywords::CONTENTION),
    ("ContentionLockCreated", 90, 0, keywords::CONTENTION),
    ("ContentionStop", 91, 1, keywords::CONTENTION),
    ("WaitHandleWaitStart", 301, 0, keywords::WAIT_HANDLE),
    ("WaitHandleWaitStop", 302, 0, keywords::WAIT_HANDLE),
];

/// The body of such a native.
pub fn session_writer(method: Method) -> Option<Implementation> {
    let name = crate::binding::native_name(&method).strip_prefix("NativeRuntimeEventSource_Log")?;
    let &(_, id, version, keyword) = WRITTEN_BY_LIBRARY.iter().find(|event| event.0 == name)?;
    let (kind, signature) =
        (Kind::known(PROVIDER, id, version, keyword, INFORMATIONAL), method.shared_signature().ok()?);
    let write = move |thread: &Thread, arguments: Arguments| {
        // SAFETY: each argument is a number, whose low bytes come first.
        let bytes = |slot: &ilrun_vm::ArgumentSlot| unsafe {
            std::slice::from_raw_parts(arguments.at(slot.offset), slot.repr.size() as usize)
        };
        let payload = || signature.slots.iter().map(bytes).fold(Bytes::new(), Bytes::raw);
        Library::of(thread).diagnostics.sessions.write(&kind, Some(thread), || Record::new(&kind, payload()));
        Ok(())
    };
    Some(Implementation::Native(Native::new(write)))
}

pub fn shortened(mut name: String) -> String {
    name.truncate(name.char_indices().nth(LONGEST_NAME).map_or(name.len(), |(end, _)| end));
    name
}

/// Its class, name and signature. No assembly is loaded for these.
fn with_names(bytes: Bytes, method: Method) -> Bytes {
    let signature = method.runtime().scouting(|| {
        let signature = method.signature().ok()?;
        let parameters: Vec<_> = signature.parameters.iter().map(ToString::to_string).collect();
        Some(format!("{}  ({})", signature.returns, parameters.join(",")))
    });
    let names = [method.owner.to_string(), method.name().to_owned(), signature.unwrap_or("?  (?)".to_owned())];
    names.map(shortened).iter().fold(bytes, |bytes, name| bytes.text(name)).u16(INSTANCE)
}

pub fn method_payload(method: Method, id: u64, code: Range<u64>, compiled: Option<&Compilation>) -> Bytes {
    const HAS_CODE: u32 = 8;
    const TIER_SHIFT: u32 = 7;
    let tier = compiled.map_or(0, |it| match (it.level, it.unit.loop_offset) {
        (Level::Baseline | Level::Quick, _) => 3,
        (Level::Optimized, None) => 4,
        (Level::Optimized, Some(_)) => 5,
    });
    let place = Bytes::new()
        .u64(id)
        .u64(method.owner.assembly.address() as u64)
        .u64(code.start)
        .u32((code.end - code.start) as u32);
    with_names(place.u32(method.token().0).u32(HAS_CODE | tier << TIER_SHIFT), method).u64(0)
}

pub fn module_payload(assembly: Assembly) -> Bytes {
    const IS_MANIFEST: u32 = 8;
    let (id, path) = (assembly.address() as u64, assembly.file.path.to_string_lossy());
    let path = if path.is_empty() { format!("{}.dll", assembly.name()) } else { path.into_owned() };
    let paths = Bytes::new().u64(id).u64(id).u32(IS_MANIFEST).u32(0).text(&path).text("").u16(INSTANCE);
    let (symbols, name) = (assembly.image().symbols_id().unwrap_or_default(), assembly.image().symbols_name());
    paths.raw(&symbols).u32(name.is_some().into()).text(name.unwrap_or_default()).raw(&[0; 16]).u32(0).text("")
}

/// The payloads of a collection's start and end.
pub fn collection_payloads(number: u32, generation: Generation, is_induced: bool) -> [Bytes; 2] {
    const IS_BLOCKING: u32 = 0;
    let head = || Bytes::new().u32(number).u32(depth_of(generation));
    [head().u32(is_induced.into()).u32(IS_BLOCKING).u16(INSTANCE).u64(0), head().u16(INSTANCE)]
}

fn depth_of(generation: Generation) -> u32 {
    if generation == Generation::Full { 2 } else { (generation != Generation::Young).into() }
}

pub fn exception_thrown(thread: &Thread, exception: Object) {
    const IS_COMPLIANT: u16 = 0x10;
    Library::of(thread).diagnostics.sessions.write(&EXCEPTION_THROWN, Some(thread), || {
        let message = exception.get("_message").ok().flatten().map(Object::text).unwrap_or_default();
        let texts = Bytes::new().text(&shortened(exception.ty().to_string())).text(&shortened(message));
        let code = fields::get(exception, "_HResult").unwrap_or(0);
        Record::new(&EXCEPTION_THROWN, texts.u64(0).u32(code).u16(IS_COMPLIANT).u16(INSTANCE))
    });
}

/// Turns the runtime's events into its provider's.
struct Relay(Ptr<Runtime>);

/// From now on, for good.
pub fn start_relaying(runtime: &Runtime) {
    Library::of_runtime(runtime).diagnostics.relay.get_or_init(|| runtime.observe(Arc::new(Relay(runtime.pointer()))));
}

impl Relay {
    fn sessions(&self) -> &Sessions {
        &Library::of_runtime(&self.0).diagnostics.sessions
    }

    fn write(&self, kind: &Arc<Kind>, ago: Duration, payload: impl FnOnce() -> Bytes) {
        let time = now().saturating_sub(ago.as_nanos() as u64);
        self.sessions().write(kind, None, || Record { time, ..Record::new(kind, payload()) });
    }

    fn collected(&self, collection: Collection) {
        const FOR_COLLECTION: u32 = 1;
        let (number, plain) = (self.0.heap.statistics().collections as u32, || Bytes::new().u16(INSTANCE));
        let [start, end] = collection_payloads(number, collection.generation, false);
        // Each generation has its size and what survived in it. Whatever survives is old.
        let sizes = [0, 0, 0, 0, collection.live_bytes, collection.marked_bytes, 0, 0, 0, 0]
            .into_iter()
            .fold(Bytes::new(), Bytes::u64);
        self.write(&SUSPEND_BEGIN, collection.pause, || Bytes::new().u32(FOR_COLLECTION).u32(number).u16(INSTANCE));
        self.write(&SUSPEND_END, collection.pause, plain);
        self.write(&GC_START, collection.pause, || start);
        self.write(&GC_END, Duration::ZERO, || end);
        self.write(&HEAP_STATS, Duration::ZERO, || sizes.raw(&[0; 12]).u16(INSTANCE).u64(0).u64(0));
        self.write(&RESTART_BEGIN, Duration::ZERO, plain);
        self.write(&RESTART_END, Duration::ZERO, plain);
    }
}

impl Observer for Relay {
    fn observe(&self, event: Event) {
        match event {
            _ if !self.sessions().is_any() => {}
            Event::Collected(collection) => self.collected(collection),
            Event::Compiled(code, took) => {
                let (method, range) = (code.unit.method, code.addresses.start as u64..code.addresses.end as u64);
                let (id, size) = (method.address() as u64, method.il().map_or(0, |il| il.code.len() as u32));
                let head =
                    || Bytes::new().u64(id).u64(method.owner.assembly.address() as u64).u32(method.token().0).u32(size);
                self.write(&JIT_STARTED, took, || with_names(head(), method));
                self.write(&METHOD_LOADED, Duration::ZERO, || method_payload(method, id, range, Some(code)));
            }
            Event::AssemblyLoaded(assembly) => {
                let head = || Bytes::new().u64(assembly.address() as u64).u64(0).u64(0).u32(0);
                self.write(&ASSEMBLY_LOADED, Duration::ZERO, || head().text(assembly.name()).u16(INSTANCE));
                self.write(&MODULE_LOADED, Duration::ZERO, || module_payload(assembly));
            }
            _ => {}
        }
    }

    fn remembers(&self) -> bool {
        false
    }
}
