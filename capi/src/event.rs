//! What the tiers and the collector do.

use crate::foreign::terminated;
use ilrun::{Event, Instance};
use std::ffi::{CString, c_char};
use std::sync::mpsc::Receiver;
use std::time::Duration;

/// Later versions may add kinds.
#[repr(C)]
pub enum ilrun_event_kind {
    ILRUN_EVENT_ASSEMBLY_LOADED,
    /// The interpreter has entered a method for the first time.
    ILRUN_EVENT_INTERPRETED,
    /// It is waiting for the compiler.
    ILRUN_EVENT_QUEUED,
    ILRUN_EVENT_COMPILED,
    ILRUN_EVENT_NOT_COMPILED,
    /// A running loop has moved into its compiled code for the first time.
    ILRUN_EVENT_LOOP_ENTERED,
    ILRUN_EVENT_COLLECTED,
}

/// Later versions may add fields at its end.
#[repr(C)]
pub struct ilrun_event {
    kind: ilrun_event_kind,
    /// The assembly or the method. For a collection, `young` or `full`.
    name: *const c_char,
    /// The IL offset of a loop when that alone is meant, or -1.
    loop_offset: i64,
    /// How long the compilation or the collection took.
    nanoseconds: u64,
    /// The size of the code, or of what was freed.
    bytes: u64,
}

/// Queues an instance's events until they are taken.
pub struct ilrun_events {
    receiver: Receiver<Event>,
    last: Option<(ilrun_event, CString)>,
}

fn translate(event: Event) -> Option<(ilrun_event, CString)> {
    use ilrun_event_kind::*;
    let no_cost = (Duration::ZERO, 0);
    let (kind, name, loop_offset, (time, bytes)) = match event {
        Event::AssemblyLoaded { name, .. } => (ILRUN_EVENT_ASSEMBLY_LOADED, name, None, no_cost),
        Event::Interpreted { method, .. } => (ILRUN_EVENT_INTERPRETED, method, None, no_cost),
        Event::Queued { method, loop_offset, .. } => (ILRUN_EVENT_QUEUED, method, loop_offset, no_cost),
        Event::Compiled { method, loop_offset, time, code_bytes, .. } => {
            (ILRUN_EVENT_COMPILED, method, loop_offset, (time, code_bytes as u64))
        }
        Event::NotCompiled { method, loop_offset, .. } => (ILRUN_EVENT_NOT_COMPILED, method, loop_offset, no_cost),
        Event::LoopEntered { method, loop_offset, .. } => (ILRUN_EVENT_LOOP_ENTERED, method, loop_offset, no_cost),
        Event::Collected { is_full, pause, freed_bytes, .. } => {
            (ILRUN_EVENT_COLLECTED, if is_full { "full" } else { "young" }.to_owned(), None, (pause, freed_bytes))
        }
        _ => return None,
    };
    let (name, loop_offset) = (terminated(&name), loop_offset.map_or(-1, i64::from));
    Some((ilrun_event { kind, name: name.as_ptr(), loop_offset, nanoseconds: time.as_nanos() as u64, bytes }, name))
}

#[unsafe(no_mangle)]
pub extern "C" fn ilrun_events_new(instance: &Instance) -> Box<ilrun_events> {
    Box::new(ilrun_events { receiver: instance.events(), last: None })
}

/// The next event, which lasts until the next call, or NULL if there is none now.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_events_next(events: &mut ilrun_events) -> Option<&ilrun_event> {
    events.last = events.receiver.try_iter().find_map(translate);
    events.last.as_ref().map(|(event, _)| event)
}

#[unsafe(no_mangle)]
pub extern "C" fn ilrun_events_free(events: Option<Box<ilrun_events>>) {
    drop(events);
}
