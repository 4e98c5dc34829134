//! The natives of `EventPipeInternal`: event sources as the providers of sessions, and the session of `EventListener`s.
//!
//! A source is switched on and off by a callback, which tells it the sum of what all sessions want of it.

use super::record::{Kind, Record, TICKS_PER_SECOND, now};
use super::runtime_events::{self, start_relaying};
use super::sessions::{Session, Sessions, Subscription};
use crate::arguments::{Argument, Out, Utf16};
use crate::gc::handles::Root;
use crate::local::Local;
use crate::threading::Patience;
use crate::{Library, fields};
use ilrun_gc::HandleKind;
use ilrun_vm::{Object, Passed, Result, Thread};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

/// The handle of the runtime's own provider. Those of event sources, and of their events, come after.
const RUNTIME_PROVIDER: usize = 1;

#[derive(Default)]
pub struct State(Mutex<Registry>);

#[derive(Default)]
struct Registry {
    handles_given: usize,
    /// Each with its `EventPipeEventProvider`.
    providers: FxHashMap<usize, (Arc<str>, Root)>,
    /// Each with the handle of its provider.
    kinds: FxHashMap<usize, (usize, Arc<Kind>)>,
}

impl Registry {
    fn next_handle(&mut self) -> usize {
        self.handles_given += 1;
        RUNTIME_PROVIDER + self.handles_given
    }
}

fn registry(thread: &Thread) -> parking_lot::MutexGuard<'_, Registry> {
    Library::of(thread).diagnostics.providers.0.lock()
}

fn sessions(thread: &Thread) -> &Sessions {
    &Library::of(thread).diagnostics.sessions
}

/// `EventData`, and `EVENT_FILTER_DESCRIPTOR`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Piece {
    address: usize,
    size: u32,
    _kind: u32,
}

/// `EventPipeProviderConfigurationNative`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Configuration {
    name: usize,
    keywords: u64,
    level: u32,
    arguments: usize,
}

/// Tells the sources that a session is for that it has started or ended.
pub fn announce(thread: &Thread, session: &Session, has_started: bool) -> Result<()> {
    let is_its = |(&handle, (name, _)): (&usize, &(Arc<str>, Root))| session.subscription(name).map(|_| handle);
    let handles: Vec<_> = registry(thread).providers.iter().filter_map(is_its).collect();
    handles.into_iter().try_for_each(|handle| call_back(thread, handle, has_started.then_some(session)))
}

fn call_back(thread: &Thread, handle: usize, started: Option<&Session>) -> Result<()> {
    let found = registry(thread).providers.get(&handle).and_then(|(name, root)| Some((name.clone(), root.target()?)));
    let Some((name, provider)) = found else { return Ok(()) };
    let all = sessions(thread).matching(|_| true);
    let wanted: Vec<_> = all.iter().filter_map(|session| session.subscription(&name)).collect();
    let keywords = wanted.iter().fold(0, |all, it| all | it.keywords);
    let level = wanted.iter().map(|it| if it.level == 0 { 5 } else { it.level.min(5) }).max().unwrap_or(0);
    let arguments =
        started.and_then(|session| session.subscription(&name)).map(|it| pairs(&it.arguments)).unwrap_or_default();
    let filter = Piece { address: arguments.as_ptr() as usize, size: arguments.len() as u32, _kind: 0 };
    let source = [started.map_or(0, |session| session.id), 0];

    let Some(weak) = provider.get("_eventProvider")? else { return Ok(()) };
    let mut target = None::<Object>;
    // SAFETY: it takes the address of a reference, which the stack keeps alive.
    let result = unsafe { Passed::pointer(&raw mut target) };
    thread.call(weak.ty().find_method("TryGetTarget", 1)?, &[weak.into(), result])?;
    let Some(target) = target else { return Ok(()) };
    let callback = provider.ty().parent().unwrap_or(provider.ty()).find_method("ProviderCallback", 7)?;
    // SAFETY: it takes the address of a GUID, and that of a filter or null.
    let (source, filter) = unsafe {
        (Passed::pointer(&source), if arguments.is_empty() { Passed::unchecked(0) } else { Passed::pointer(&filter) })
    };
    let (is_on, keywords) = (!wanted.is_empty(), keywords as usize);
    let passed =
        [provider.into(), target.into(), source, is_on.into(), level.into(), keywords.into(), 0_usize.into(), filter];
    // What a source throws is dropped, as on dotnet.
    thread.catching(|| thread.call(callback, &passed)).map(drop)
}

/// `a=1;b="x;y"` as its names and values, each with a NUL after it.
fn pairs(arguments: &str) -> Vec<u8> {
    let mut is_quoted = false;
    let translate = |byte: u8| {
        is_quoted ^= byte == b'"';
        (byte != b'"').then_some(if b"=;".contains(&byte) && !is_quoted { 0 } else { byte })
    };
    arguments.bytes().filter_map(translate).chain((!arguments.is_empty()).then_some(0)).collect()
}

/// Fills in an `EventPipeEventInstanceData`, by the names of its fields.
fn lend(thread: &Thread, record: &Record, instance: Out<u8>) -> Result<()> {
    let ty = thread.runtime().corelib_type("System.Diagnostics.Tracing", "EventPipeEventInstanceData")?;
    let provider = if *record.kind.provider == *runtime_events::PROVIDER { RUNTIME_PROVIDER } else { 0 };
    let values = [
        ("ProviderID", provider as u128),
        ("EventID", record.kind.id.into()),
        ("ThreadID", record.thread.into()),
        ("TimeStamp", record.time.into()),
        ("ActivityId", u128::from_le_bytes(record.activities[0])),
        ("ChildActivityId", u128::from_le_bytes(record.activities[1])),
        ("Payload", record.payload.as_ptr() as u128),
        ("PayloadLength", record.payload.len() as u128),
    ];
    // SAFETY: CoreLib passed the address of such a struct, which holds no reference.
    let bytes = unsafe { instance.slice_mut(ty.size() as usize) };
    for (name, value) in values {
        let field = ty.find_field(name)?;
        let size = field.ty()?.size() as usize;
        bytes[field.offset as usize..][..size].copy_from_slice(&value.to_le_bytes()[..size]);
    }
    Ok(())
}

natives! {
    replace "System.Diagnostics.Tracing.EventPipeEventProvider" {
        /// CoreLib's makes a callback for C, which would cost every source a page of machine code.
        fn Register(thread, provider: Object, _id: [usize; 2], name: Object) -> Result<()> {
            let (name, mut all) = (name.text(), registry(thread));
            let handle = all.next_handle();
            all.providers.insert(handle, (name.as_str().into(), Root::new(HandleKind::Strong, provider)));
            drop(all);
            fields::set(provider, "_provHandle", handle)?;
            let waiting = sessions(thread).matching(|session| session.subscription(&name).is_some());
            waiting.iter().try_for_each(|session| call_back(thread, handle, Some(session)))
        }
    }

    qcall {
        fn EventPipeInternal_DeleteProvider(thread, handle: usize) {
            let mut all = registry(thread);
            all.providers.remove(&handle);
            all.kinds.retain(|_, (provider, _)| *provider != handle);
        }

        fn EventPipeInternal_GetProvider(name: Utf16) -> usize {
            if name.text().is_some_and(|name| name == runtime_events::PROVIDER) { RUNTIME_PROVIDER } else { 0 }
        }

        fn EventPipeInternal_DefineEvent(
            thread, owner: usize, id: u32, keywords: u64, version: u32, level: u32, description: Out<u8>, size: u32,
        ) -> usize {
            let mut all = registry(thread);
            let (handle, Some((provider, _))) = (all.next_handle(), all.providers.get(&owner)) else { return 0 };
            let kind = if description.is_null() || size == 0 {
                Kind::known(provider, id, version, keywords, level)
            } else {
                // SAFETY: CoreLib passed the address of that many.
                let description = unsafe { description.slice(size as usize) }.to_vec();
                Arc::new(Kind { provider: provider.clone(), id, keywords, level, description })
            };
            all.kinds.insert(handle, (owner, kind));
            handle
        }

        fn EventPipeInternal_WriteEventData(
            thread, handle: usize, pieces: Out<Piece>, count: u32, activity: Out<[u8; 16]>, related: Out<[u8; 16]>,
        ) {
            let Some(kind) = registry(thread).kinds.get(&handle).map(|(_, kind)| kind.clone()) else { return };
            sessions(thread).write(&kind, Some(thread), || {
                let mut record = Record::new(&kind, Default::default());
                let given = |id: Out<[u8; 16]>| (!id.is_null()).then(|| id.get());
                record.activities = [given(activity).unwrap_or(Local::of(thread).activity.get()), given(related).unwrap_or_default()];
                // SAFETY: CoreLib passed that many pieces, each the address of so many bytes.
                unsafe {
                    for piece in pieces.slice(count as usize).iter().filter(|piece| piece.size > 0 && piece.address != 0) {
                        record.payload.extend_from_slice(std::slice::from_raw_parts(piece.address as *const u8, piece.size as usize));
                    }
                }
                record
            });
        }

        /// Only the dispatcher for listeners calls this, and names no file.
        fn EventPipeInternal_Enable(thread, file: Utf16, _format: u32, megabytes: u32, wanted: Out<Configuration>, count: u32) -> Result<u64> {
            if file.chars().is_some() {
                return Err(ilrun_vm::Error::unimplemented("a trace session that writes its own file"));
            }
            // SAFETY: each is null or a text.
            let text = |address| unsafe { Utf16::from_raw(address as _) }.map(|text| text.text().unwrap_or_default());
            let read = |it: &Configuration| {
                Ok(Subscription { provider: text(it.name)?, keywords: it.keywords, level: it.level, arguments: text(it.arguments)? })
            };
            // SAFETY: CoreLib passed the address of that many.
            let subscriptions = unsafe { wanted.slice(count as usize) }.iter().map(read).collect::<Result<_>>()?;
            start_relaying(thread.runtime());
            Ok(sessions(thread).start(subscriptions, megabytes, None).id)
        }

        fn EventPipeInternal_Disable(thread, id: u64) { sessions(thread).end(id) }

        /// Gives the time at which it started as a `FILETIME` and on the events' clock, and that clock's frequency.
        fn EventPipeInternal_GetSessionInfo(thread, id: u64, info: Out<[u64; 3]>) -> bool {
            const UNIX_EPOCH: u64 = 116_444_736_000_000_000;
            let Some(session) = sessions(thread).find(id) else { return false };
            let since = std::time::SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
            info.set([UNIX_EPOCH + since.saturating_sub(now() - session.started) / 100, session.started, TICKS_PER_SECOND]);
            true
        }

        fn EventPipeInternal_GetNextEvent(thread, id: u64, instance: Out<u8>) -> Result<bool> {
            let Some(session) = sessions(thread).find(id) else { return Ok(false) };
            let next = session.queue.lock().pop();
            let outcome = next.as_ref().map(|record| lend(thread, record, instance)).transpose();
            session.queue.lock().lent = next;
            Ok(outcome?.is_some())
        }

        fn EventPipeInternal_SignalSession(thread, id: u64) -> bool { sessions(thread).find(id).inspect(|it| it.signal()).is_some() }

        fn EventPipeInternal_WaitForSessionSignal(thread, id: u64, timeout: i32) -> Result<bool> {
            let Some(session) = sessions(thread).find(id) else { return Ok(false) };
            let has_news = || session.is_signalled.load(SeqCst) || !session.queue.lock().is_empty();
            session.changed.wait_with(thread, Patience::of(timeout).uninterruptible(), has_news)
        }
    }
}
