//! Writes events in the Chrome trace format, which Perfetto opens.
//!
//! Each event is written at once, over the closing brackets and followed by new ones. So the file is complete between
//! any two events, however the process ends, and no signal needs handling.

use ilrun_corelib::monotonic_nanoseconds;
use ilrun_gc::Milestone;
use ilrun_vm::events::{Compilation, Event, Observer};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

const FORMAT_VERSION: u32 = 1;
const CLOSING: &str = "\n]}\n";

/// A group of events that a trace may have or lack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Category {
    Assembly,
    Load,
    Interp,
    Jit,
    Gc,
    Cache,
}

impl Category {
    pub const ALL: [Category; 6] =
        [Category::Assembly, Category::Load, Category::Interp, Category::Jit, Category::Gc, Category::Cache];

    pub fn name(self) -> &'static str {
        match self {
            Category::Assembly => "assembly",
            Category::Load => "load",
            Category::Interp => "interp",
            Category::Jit => "jit",
            Category::Gc => "gc",
            Category::Cache => "cache",
        }
    }

    fn of(event: Event) -> Category {
        match event {
            Event::AssemblyLoaded(_) => Category::Assembly,
            Event::MethodLoaded(..) | Event::Preloaded(_) => Category::Load,
            Event::Interpreted(_) | Event::Specialized(_) => Category::Interp,
            Event::Queued(..)
            | Event::Compiled(..)
            | Event::NotCompiled(..)
            | Event::LoopEntered(_)
            | Event::Reprofiling(..) => Category::Jit,
            Event::Collected(_) | Event::Collecting(..) => Category::Gc,
            Event::Recalled(..) | Event::NotRecalled(..) => Category::Cache,
        }
    }
}

pub struct Trace {
    origin: Instant,
    categories: Vec<Category>,
    output: Mutex<Output>,
}

struct Output {
    /// Until the trace is finished, or a write fails.
    file: Option<File>,
    failure: Option<io::Error>,
    /// Where the closing brackets are.
    end: u64,
    tracks: FxHashMap<ThreadId, usize>,
}

impl Trace {
    /// Starts the trace's clock.
    pub fn create(path: &Path, program: &str, categories: &[Category]) -> io::Result<Trace> {
        // Opening a named pipe would wait for a reader, only for the first write to fail.
        if path.metadata().is_ok_and(|file| !file.is_file()) {
            return Err(io::Error::other("it is not a regular file"));
        }
        let (file, origin, clock) = (File::create(path)?, Instant::now(), monotonic_nanoseconds());
        let about = json!({ "format_version": FORMAT_VERSION, "ilrun": env!("CARGO_PKG_VERSION"), "origin_ns": clock });
        let process = json!({ "name": "process_name", "ph": "M", "pid": 1, "tid": 0, "args": { "name": program } });
        let mut output = Output { file: Some(file), failure: None, end: 0, tracks: FxHashMap::default() };
        output.append(format!("{{\"otherData\":{about},\"traceEvents\":[\n{process}"));
        output.failure.take().map_or(Ok(()), Err)?;
        Ok(Trace { origin, categories: categories.to_vec(), output: Mutex::new(output) })
    }

    /// Ends the writing, so that the process may exit, and tells whether all of it succeeded.
    pub fn finish(&self) -> io::Result<()> {
        let mut output = self.output.lock();
        output.file = None;
        output.failure.take().map_or(Ok(()), Err)
    }
}

impl Observer for Trace {
    fn remembers(&self) -> bool {
        false
    }

    fn observe(&self, event: Event) {
        let (category, now) = (Category::of(event), self.origin.elapsed());
        if !self.categories.contains(&category) {
            return;
        }
        // Naming a method may load an assembly, which is an event too, so the lock comes after.
        let Entry { kind, subject, duration, details } = Entry::of(event);
        let (name, category) = (Value::from(format!("{kind} {subject}")), category.name());
        let phase = duration.map_or(r#""i","s":"t""#.to_owned(), |span| format!(r#""X","dur":{}"#, microseconds(span)));
        let start = microseconds(now.saturating_sub(duration.unwrap_or_default()));
        let mut output = self.output.lock();
        let track = output.track();
        output.append(format!(
            ",\n{{\"name\":{name},\"cat\":\"{category}\",\"ph\":{phase},\"ts\":{start},\"pid\":1,\"tid\":{track},\"args\":{details}}}"
        ));
    }
}

impl Output {
    fn append(&mut self, text: String) {
        let Some(file) = &self.file else { return };
        let length = text.len() as u64;
        match file.write_all_at((text + CLOSING).as_bytes(), self.end) {
            Ok(()) => self.end += length,
            Err(failure) => {
                // On a full disk, the old brackets still fit where they were.
                let _ = file.write_all_at(CLOSING.as_bytes(), self.end);
                let _ = file.set_len(self.end + CLOSING.len() as u64);
                (self.file, self.failure) = (None, Some(failure));
            }
        }
    }

    /// The calling thread's number in the trace, which is given a name when it is new.
    fn track(&mut self) -> usize {
        let (thread, next) = (thread::current(), self.tracks.len() + 1);
        let track = *self.tracks.entry(thread.id()).or_insert(next);
        if track == next {
            let name = thread.name().unwrap_or("thread");
            let label = json!({ "name": "thread_name", "ph": "M", "pid": 1, "tid": track, "args": { "name": name } });
            self.append(format!(",\n{label}"));
        }
        track
    }
}

/// An event in words.
struct Entry {
    kind: &'static str,
    subject: String,
    duration: Option<Duration>,
    details: Value,
}

impl Entry {
    fn of(event: Event) -> Entry {
        let (kind, subject, duration, details) = match event {
            Event::AssemblyLoaded(assembly) => {
                ("assembly", assembly.name().to_owned(), None, json!({ "path": assembly.file.path.to_string_lossy() }))
            }
            Event::MethodLoaded(method, took) => {
                let body = ilrun_ir::OpenBody::prepared(method);
                let calls = body.iter().flat_map(|body| &body.spliced);
                let spliced: BTreeSet<_> = calls.map(|call| call.item.to_string()).collect();
                let is_recalled = body.as_ref().is_some_and(|body| body.packed().is_recalled());
                let details = json!({ "il_bytes": method.il().map(|il| il.code.len()), "spliced": spliced, "from_cache": is_recalled });
                ("load", method.to_string(), Some(took), details)
            }
            Event::Preloaded(method) => ("preload", method.to_string(), None, json!({})),
            Event::Specialized(method) => ("specialize", method.to_string(), None, json!({})),
            Event::Interpreted(method) => {
                let token = (method.row != 0).then(|| method.token().0);
                (
                    "interpret",
                    method.to_string(),
                    None,
                    json!({ "assembly": method.owner.assembly.name(), "token": token }),
                )
            }
            Event::Queued(unit, trigger) => {
                let details = trigger
                    .counter()
                    .map_or(json!({}), |(counter, count)| json!({ "counter": counter, "count": count }));
                ("queue", unit.to_string(), None, details)
            }
            Event::Compiled(code, took) => ("compile", code.unit.to_string(), Some(took), compilation(code)),
            Event::Recalled(unit, level, code) => {
                ("recall", unit.to_string(), None, json!({ "level": level.name(), "code_bytes": code.len() }))
            }
            Event::NotRecalled(unit, reason) => {
                let subject = unit.map_or("the cache".to_owned(), |unit| unit.to_string());
                ("pass over", subject, None, json!({ "reason": reason.to_string() }))
            }
            Event::NotCompiled(unit, reason) => ("refuse", unit.to_string(), None, json!({ "reason": reason })),
            Event::Reprofiling(unit, miss) => {
                let (within, reason) = (miss.method.to_string(), crate::listing::explain(miss));
                let details = json!({ "within": within, "il_offset": miss.il_offset, "reason": reason });
                ("reprofile", unit.to_string(), None, details)
            }
            Event::LoopEntered(unit) => ("enter", unit.to_string(), None, json!({})),
            Event::Collecting(phase, took) => ("cycle", phase.name().to_owned(), Some(took), json!({})),
            Event::Collected(collection) => {
                let generation = ["young", "middle", "full"][collection.generation as usize];
                let marking =
                    collection.milestone.map(|it| if it == Milestone::MarkingBegan { "began" } else { "ended" });
                let details = json!({ "freed_bytes": collection.freed_bytes, "live_bytes": collection.live_bytes, "marking": marking });
                ("collect", generation.to_owned(), Some(collection.pause), details)
            }
        };
        Entry { kind, subject, duration, details }
    }
}

fn compilation(code: &Compilation) -> Value {
    let (mut inlined, mut refused) = (Vec::new(), Vec::new());
    for call in &code.inlining {
        let (list, entry) = match call.refusal {
            None => (&mut inlined, json!(call.callee.to_string())),
            Some(reason) => (&mut refused, json!({ "callee": call.callee.to_string(), "reason": reason })),
        };
        if !list.contains(&entry) {
            list.push(entry);
        }
    }
    json!({ "level": code.level.name(), "code_bytes": code.addresses.len(), "inlined": inlined, "not_inlined": refused })
}

fn microseconds(duration: Duration) -> String {
    format!("{}.{:03}", duration.as_micros(), duration.subsec_nanos() % 1000)
}
