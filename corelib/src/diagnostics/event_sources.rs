//! Starts the class library's event sources only once something could tell.
//!
//! Starting one takes hundreds of methods, and the thread pool, tasks and array pools each have their own. Until it
//! starts, a source is simply not enabled. Nothing but a listener, a tool or `EventSource.GetSources` can get hold of these,
//! so their base constructors are put off until the first of those. A program's own sources start as they are made.

use crate::Library;
use crate::binding::{Entry, Group, Key, Source};
use crate::gc::handles::Root;
use ilrun_gc::HandleKind;
use ilrun_metadata::Opcode;
use ilrun_vm::stubs::IlBuilder;
use ilrun_vm::{
    Arguments, Assembly, Implementation, Method, Native, Object, Origin, Repr, Result, Scalar, Signature, Thread, Ty,
};
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

pub const NATIVES: &[Group] = &[
    Group {
        key: Key::Member("System.Diagnostics.Tracing.EventSource"),
        entries: &[
            Entry { name: ".ctor", source: Source::Generated(constructor) },
            Entry { name: "GetSources", source: Source::Generated(|method| guarded(method, start_all)) },
        ],
    },
    Group {
        key: Key::Member("System.Diagnostics.Tracing.EventListener"),
        entries: &[
            Entry {
                name: "CallBackForExistingEventSources",
                source: Source::Generated(|method| guarded(method, start_all)),
            },
            Entry { name: "DisposeOnShutdown", source: Source::Generated(|method| guarded(method, is_any_started)) },
        ],
    },
];

#[derive(Default)]
pub struct State {
    is_observed: AtomicBool,
    is_any_started: AtomicBool,
    postponed: Mutex<VecDeque<Call>>,
}

fn state(thread: &Thread) -> &State {
    &Library::of(thread).diagnostics.event_sources
}

/// A call that is yet to be made.
struct Call {
    method: Method,
    words: Vec<usize>,
    _objects: Vec<Root>,
}

/// Given a method's own IL and its arguments, tells whether to run it now.
type Guard = fn(&Thread, Method, Arguments) -> Result<bool>;

/// A body that asks `guard` first. A method with a result runs whatever the answer.
fn guarded(method: Method, guard: Guard) -> Result<Option<Implementation>> {
    let signature = method.signature()?;
    let twin = |returns: Ty, body| {
        let signature =
            Signature::new(signature.has_this.then_some(Scalar::Ref), signature.parameters.clone(), returns);
        Method::generate(method.owner, method.name().to_owned(), Origin::Generated, signature, Some(body))
    };
    let own = twin(signature.returns, Implementation::Il(method.stored_il()?));
    let ask = Native::new(move |thread, arguments| {
        // SAFETY: the result is a `bool`, which is stored widened.
        guard(thread, own, arguments).map(|runs| unsafe { arguments.write(0, u32::from(runs)) })
    });

    let (mut il, all) = (IlBuilder::default(), 0..signature.slots.len());
    let end = il.label();
    il.arguments(all.clone()).call(twin(method.runtime().core().bool, Implementation::Native(ask)));
    if signature.result.is_some() {
        il.op(Opcode::Pop)
    } else {
        il.branch(Opcode::Brfalse, end)
    };
    il.arguments(all).call(own).place(end).op(Opcode::Ret);
    Ok(Some(Implementation::Il(il.finish())))
}

/// Every constructor leads to one of those that take the settings and traits last.
fn constructor(method: Method) -> Result<Option<Implementation>> {
    match &*method.signature()?.parameters {
        [_, traits] | [_, _, _, traits] if traits.is_array() => guarded(method, starts_now),
        _ => Ok(None),
    }
}

/// Whether it is part of a shared framework. A self-contained program has its own assemblies in the same folder.
fn is_class_library(assembly: Assembly) -> bool {
    let (framework, path) = (&assembly.runtime().config.framework, &assembly.file.path);
    let is_shared =
        || framework.ancestors().nth(2).is_some_and(|shared| shared.ends_with("shared") && path.starts_with(shared));
    assembly.is_corelib() || (path.starts_with(framework) && assembly.name().starts_with("System.")) || is_shared()
}

fn starts_now(thread: &Thread, method: Method, arguments: Arguments) -> Result<bool> {
    let (state, signature) = (state(thread), method.signature()?);
    let references = signature.slots.iter().filter(|slot| slot.repr == Repr::Scalar(Scalar::Ref));
    // SAFETY: these are the method's arguments, each of which takes whole words.
    let (words, objects): (Vec<usize>, Vec<Object>) = unsafe {
        let words = (0..signature.arguments_size).step_by(8).map(|offset| arguments.read::<usize>(offset));
        (words.collect(), references.filter_map(|slot| arguments.read::<Option<Object>>(slot.offset)).collect())
    };
    let is_the_librarys = |source: &Object| source.ty() != method.owner && is_class_library(source.ty().assembly);
    let mut postponed = state.postponed.lock();
    if state.is_observed.load(SeqCst) || !objects.first().is_some_and(is_the_librarys) {
        state.is_any_started.store(true, SeqCst);
        return Ok(true);
    }
    let _objects = objects.into_iter().map(|object| Root::new(HandleKind::Strong, object)).collect();
    postponed.push_back(Call { method, words, _objects });
    Ok(false)
}

fn start_all(thread: &Thread, _: Method, _: Arguments) -> Result<bool> {
    start(thread).map(|()| true)
}

/// Makes the sources that CoreLib would on first use. Making one takes the lock of all sources, and switching the metrics
/// off waits, under that lock, for the thread that reads them. So that thread must never be the first to use one.
pub fn make_late_ones(thread: &Thread) -> Result<()> {
    const LATE: [(&str, &str); 3] = [
        ("System.Diagnostics.Tracing", "FrameworkEventSource"),
        ("System.Threading.Tasks", "TplEventSource"),
        ("System.Buffers", "ArrayPoolEventSource"),
    ];
    // A bundle may lack any of them.
    let mut classes = LATE.iter().filter_map(|(namespace, name)| thread.runtime().corelib_type(namespace, name).ok());
    classes.try_for_each(|class| thread.catching(|| thread.initialize(class)).map(drop))
}

pub fn start(thread: &Thread) -> Result<()> {
    let state = state(thread);
    state.is_any_started.store(true, SeqCst);
    if !state.is_observed.swap(true, SeqCst) {
        // What dotnet calls before `Main`.
        let class = thread.runtime().corelib_type("System.Diagnostics.Tracing", "EventSource")?;
        thread.call(class.find_method("InitializeDefaultEventSources", 0)?, &[])?;
    }
    let next = || state.postponed.lock().pop_front();
    while let Some(Call { method, words, _objects }) = next() {
        thread.with_arguments(method.signature()?, |arguments| {
            // SAFETY: these words were this method's arguments, and the objects among them have been kept.
            unsafe {
                words.iter().zip((0..).step_by(8)).for_each(|(&word, offset)| arguments.write(offset, word));
                thread.execute(method, arguments)
            }
        })?;
    }
    Ok(())
}

fn is_any_started(thread: &Thread, _: Method, _: Arguments) -> Result<bool> {
    Ok(state(thread).is_any_started.load(SeqCst))
}
