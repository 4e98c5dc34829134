//! Tells the host what the tiers and the collector do.

use crate::Instance;
use ilrun_gc::Generation;
use ilrun_vm::events::{self, Observer};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

/// Something that has happened in an instance. A `method` is named in full, with its parameter types, and `loop_offset`
/// is the IL offset of a loop when that alone is meant.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    #[non_exhaustive]
    AssemblyLoaded { name: String },
    /// The interpreter has entered a method for the first time.
    #[non_exhaustive]
    Interpreted { method: String },
    /// It is waiting for the compiler.
    #[non_exhaustive]
    Queued { method: String, loop_offset: Option<u32> },
    #[non_exhaustive]
    Compiled { method: String, loop_offset: Option<u32>, time: Duration, code_bytes: usize },
    /// It stays interpreted.
    #[non_exhaustive]
    NotCompiled { method: String, loop_offset: Option<u32>, reason: String },
    /// A running loop has moved into its compiled code for the first time.
    #[non_exhaustive]
    LoopEntered { method: String, loop_offset: Option<u32> },
    #[non_exhaustive]
    Collected { is_full: bool, pause: Duration, freed_bytes: u64 },
}

struct Forwarder {
    sender: Sender<Event>,
    is_heard: AtomicBool,
}

impl Instance {
    /// The events from now on, after one for each assembly that is loaded already. They queue until they are received,
    /// so no host code runs inside the runtime. So that they tell the whole story, no more code is taken from the cache.
    pub fn events(&self) -> Receiver<Event> {
        let (sender, receiver) = channel();
        ilrun_tiering::Tiers::of(&self.runtime).stop_recalling_code();
        self.runtime.observe(Arc::new(Forwarder { sender, is_heard: true.into() }));
        receiver
    }
}

impl Observer for Forwarder {
    fn remembers(&self) -> bool {
        false
    }

    fn observe(&self, event: events::Event) {
        if self.is_heard.load(Relaxed) && translate(event).is_some_and(|event| self.sender.send(event).is_err()) {
            self.is_heard.store(false, Relaxed);
        }
    }
}

fn translate(event: events::Event) -> Option<Event> {
    use events::Event as Inner;
    Some(match event {
        Inner::AssemblyLoaded(assembly) => Event::AssemblyLoaded { name: assembly.name().to_owned() },
        Inner::Interpreted(method) => Event::Interpreted { method: method.to_string() },
        Inner::Queued(unit, _) => Event::Queued { method: unit.method.to_string(), loop_offset: unit.loop_offset },
        Inner::Compiled(code, time) => Event::Compiled {
            method: code.unit.method.to_string(),
            loop_offset: code.unit.loop_offset,
            time,
            code_bytes: code.addresses.len(),
        },
        Inner::NotCompiled(unit, reason) => Event::NotCompiled {
            method: unit.method.to_string(),
            loop_offset: unit.loop_offset,
            reason: reason.to_owned(),
        },
        Inner::LoopEntered(unit) => {
            Event::LoopEntered { method: unit.method.to_string(), loop_offset: unit.loop_offset }
        }
        Inner::Collected(collection) => Event::Collected {
            is_full: collection.generation == Generation::Full,
            pause: collection.pause,
            freed_bytes: collection.freed_bytes,
        },
        _ => return None,
    })
}
