//! Ways to watch a program: first-chance exceptions, `Debugger`, and events.
//!
//! Events come from the class library's sources (`event_sources`, `providers`) and from the runtime (`runtime_events`),
//! and go to `sessions`. One may serve the program's own `EventListener`s. The others are those of .NET's tools, which
//! connect to the `port`, and to which `streaming` writes `nettrace`, with `stacks` and a `heap_dump` if they ask.

pub mod event_sources;
mod heap_dump;
mod nettrace;
pub mod port;
pub mod providers;
pub mod record;
mod runtime_events;
mod sessions;
pub mod socket;
mod stacks;
mod streaming;

pub use runtime_events::session_writer;

use crate::Library;
use crate::arguments::{ObjectSlot, Out, Utf16};
use crate::local::Local;
use ilrun_vm::events::CompiledTotals;
use ilrun_vm::{Object, Result, StaticPlace, Thread};
use std::sync::OnceLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Default)]
pub struct State {
    exceptions: AtomicU32,
    event_sources: event_sources::State,
    providers: providers::State,
    sessions: sessions::Sessions,
    /// Is held while sources are switched for a tool, since the class library cannot do that for two at once.
    switching: parking_lot::Mutex<()>,
    /// Is done once the runtime's events are passed on to sessions.
    relay: OnceLock<()>,
    /// Where `AppContext.FirstChanceException` is.
    first_chance: OnceLock<StaticPlace>,
}

/// Raises `AppDomain.FirstChanceException`.
pub fn before_throw(thread: &Thread, exception: Object) -> Result<()> {
    let (runtime, state) = (thread.runtime(), &Library::of(thread).diagnostics);
    state.exceptions.fetch_add(1, Relaxed);
    if state.sessions.is_any() {
        runtime_events::exception_thrown(thread, exception);
    }
    if state.first_chance.get().is_none() {
        let place = runtime.corelib_type("System", "AppContext")?.find_field("FirstChanceException")?.static_place()?;
        state.first_chance.get_or_init(|| place);
    }
    let Some(&StaticPlace::Address(address)) = state.first_chance.get() else { return Ok(()) };
    // SAFETY: the static field holds a delegate or null.
    let Some(handlers) = (unsafe { *(address as *const Option<Object>) }) else { return Ok(()) };

    // What a handler throws is dropped, as on dotnet.
    thread
        .catching(|| {
            let class = runtime.corelib_type("System.Runtime.ExceptionServices", "FirstChanceExceptionEventArgs")?;
            let event = thread.new_object(class)?;
            thread.call(class.find_method(".ctor", 1)?, &[event.into(), exception.into()])?;
            let domain = thread.call_for_object(
                runtime.corelib_type("System", "AppDomain")?.find_method("get_CurrentDomain", 0)?,
                &[],
            )?;
            thread.call(handlers.ty().invoke_method()?, &[handlers.into(), domain.into(), event.into()])
        })
        .map(drop)
}

/// A version 4 GUID.
fn new_activity() -> [u8; 16] {
    use std::hash::{BuildHasher, RandomState};
    let half = |index: u8| u128::from(RandomState::new().hash_one(index));
    let mut id = (half(0) << 64 | half(1)).to_le_bytes();
    (id[7], id[8]) = (id[7] & 0x0F | 0x40, id[8] & 0x3F | 0x80);
    id
}

/// What has been compiled, of which a thread of the program's has done nothing itself.
fn compiled(thread: &Thread, by_this_thread: bool) -> CompiledTotals {
    if by_this_thread { CompiledTotals::default() } else { *thread.runtime().events.compiled.lock() }
}

fn debugger(thread: &Thread) -> Option<&dyn ilrun_vm::Debugger> {
    thread.runtime().debugger.get().map(|debugger| &**debugger).filter(|debugger| debugger.is_attached())
}

natives! {
    "System.Runtime.JitInfo" {
        fn GetCompiledMethodCount(thread, by_this_thread: bool) -> u64 { compiled(thread, by_this_thread).units }
        fn GetCompiledILBytes(thread, by_this_thread: bool) -> u64 { compiled(thread, by_this_thread).il_bytes }

        fn GetCompilationTimeInTicks(thread, by_this_thread: bool) -> i64 {
            crate::gc::ticks(compiled(thread, by_this_thread).time)
        }
    }

    "System.Exception" {
        fn GetExceptionCount(thread) -> u32 { Library::of(thread).diagnostics.exceptions.load(Relaxed) }
    }

    replace "System.Diagnostics.Tracing.XplatEventLogger" {
        /// The listener that sends events to LTTng, which ilrun does not support.
        fn InitializePersistentListener() -> Option<Object> { None }
    }

    qcall {
        fn DebugDebugger_IsManagedDebuggerAttached(thread) -> bool { debugger(thread).is_some() }
        fn DebugDebugger_IsLoggingHelper(thread) -> bool { debugger(thread).is_some() }
        fn DebugDebugger_Launch(thread) -> bool { debugger(thread).is_some() }
        fn DebugDebugger_Break(thread) -> Result<()> { debugger(thread).map_or(Ok(()), |it| it.user_break(thread)) }
        /// Asks for other threads to run during an evaluation, which those in the class library always do.
        fn DebugDebugger_CustomNotification(_data: ObjectSlot) {}

        fn DebugDebugger_Log(thread, _level: i32, _category: Utf16, message: Utf16) {
            debugger(thread).inspect(|debugger| debugger.log(thread, &message.text().unwrap_or_default()));
        }

        fn EventPipeInternal_EventActivityIdControl(thread, operation: u32, id: Out<[u8; 16]>) -> i32 {
            let activity = &Local::of(thread).activity;
            match operation {
                1 => id.set(activity.get()),
                2 => activity.set(id.get()),
                3 => id.set(new_activity()),
                4 => id.set(activity.replace(id.get())),
                5 => id.set(activity.replace(new_activity())),
                _ => return 1,
            }
            0
        }
    }
}
