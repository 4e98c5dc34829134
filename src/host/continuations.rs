//! Lets the host run a script's continuations on its own thread, through a `SynchronizationContext` that queues them.
//!
//! The class is defined here, in an assembly of its own, since `await` ignores a context that is not a subclass.

use super::closure::{outside, throw};
use super::waiters::block_on;
use crate::instance::Owner;
use crate::value::{Attempt, Crossing};
use crate::{Instance, Object, Result};
use ilrun_metadata::flags::{method_impls, methods, types};
use ilrun_metadata::{Draft, Element, Table, Token, Value};
use ilrun_vm::{Arguments, Implementation, LoadContext, MappedImage, Method, Native, Runtime, Ty};
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};
use std::task::Poll;
use std::thread::ThreadId;

#[derive(Default)]
pub struct Continuations {
    /// The one context, and its class.
    context: OnceLock<(Object, Ty)>,
    /// Who captured them last.
    thread: Mutex<Option<ThreadId>>,
    queue: Mutex<VecDeque<Posted>>,
}

struct Posted {
    callback: Object,
    state: Option<Object>,
    /// Set when it has run, for a `Send` that waits.
    outcome: Option<Arc<OnceLock<Result<()>>>>,
}

impl Instance {
    /// Makes each `await` in a call from this thread resume only in [`Instance::run_continuations`], as on a user
    /// interface's thread. Otherwise a script resumes on the thread pool.
    pub fn capture_continuations(&self) -> Result<()> {
        self.cross(|cx| {
            let (runtime, continuations) = (cx.thread.runtime(), &self.host().continuations);
            if continuations.context.get().is_none() {
                let class = define_context(runtime)?;
                let context = Object::new(self, cx.thread.new_object(class)?);
                continuations.context.get_or_init(|| (context, class));
            }
            let (context, class) = continuations.context.wait();
            let install = class.parent().expect("it has a base class").find_method("SetSynchronizationContext", 1)?;
            cx.thread.call(install, &[context.target(cx)?.into()])?;
            *continuations.thread.lock() = Some(std::thread::current().id());
            Ok(())
        })
    }

    /// Runs the continuations that are ready, as one call, and counts them. Those that become ready meanwhile are left
    /// for the next time, so `await Task.Yield()` waits for one frame.
    ///
    /// An exception from an `async void` method is the error, and the continuations after it stay queued.
    pub fn run_continuations(&self) -> Result<usize> {
        let (host, _timed) = (self.host(), self.host().deadlines.start(&self.runtime)?);
        let ready = host.continuations.queue.lock().len();
        let mut count = 0;
        for posted in std::iter::from_fn(|| host.continuations.queue.lock().pop_front()).take(ready) {
            let result = self.cross(|cx| posted.run(cx));
            match &posted.outcome {
                Some(outcome) => {
                    outcome.get_or_init(|| result);
                    host.waiters.wake_all();
                }
                None => result?,
            }
            count += 1;
        }
        self.fault().map_or(Ok(count), Err)
    }

    pub(crate) fn run_own_continuations(&self) -> Result<()> {
        if self.host().continuations.are_this_threads() { self.run_continuations().map(drop) } else { Ok(()) }
    }
}

impl Posted {
    fn run(&self, cx: Crossing) -> Attempt<()> {
        let (callback, state) =
            (self.callback.target(cx)?, self.state.as_ref().map(|state| state.target(cx)).transpose()?);
        cx.thread.call(callback.ty().invoke_method()?, &[callback.into(), state.into()])?;
        Ok(())
    }
}

impl Continuations {
    fn are_this_threads(&self) -> bool {
        *self.thread.lock() == Some(std::thread::current().id())
    }

    /// The body of the context's `Post` or `Send`.
    pub fn bind(&self, method: Method, owner: &Owner) -> Option<Implementation> {
        self.context.get().filter(|(_, class)| *class == method.owner)?;
        let (owner, waits) = (owner.clone(), method.name() == "Send");
        Some(Implementation::Native(Native::new(move |thread, arguments| {
            owner.within(thread.runtime(), |instance| {
                let cx = Crossing { instance, thread };
                post(cx, arguments, waits).map_err(|failure| throw(cx, failure))
            })
        })))
    }
}

fn post(cx: Crossing, arguments: Arguments, waits: bool) -> Attempt<()> {
    let (instance, host) = (cx.instance, cx.instance.host());
    // SAFETY: two references follow `this`.
    let [callback, state] =
        unsafe { arguments.read::<[Option<_>; 2]>(8) }.map(|it| it.map(|it| Object::new(instance, it)));
    let callback = callback.ok_or_else(|| ilrun_vm::Error::plain("System.ArgumentNullException"))?;
    let outcome = waits.then(Arc::<OnceLock<Result<()>>>::default);
    let posted = Posted { callback, state, outcome: outcome.clone() };
    if waits && host.continuations.are_this_threads() {
        return posted.run(cx);
    }
    host.continuations.queue.lock().push_back(posted);
    outside(cx.thread, || host.waiters.wake_all())?;

    let Some(outcome) = outcome else { return Ok(()) };
    let waiter = host.waiters.add();
    let has_run = std::future::poll_fn(|context| {
        waiter.set_waker(context.waker());
        outcome.get().cloned().or_else(|| instance.fault().map(Err)).map_or(Poll::Pending, Poll::Ready)
    });
    let result = cx.thread.blocking(|| block_on(has_run));
    cx.thread.poll()?;
    Ok(result?)
}

fn define_context(runtime: &Runtime) -> ilrun_vm::Result<Ty> {
    use Value::{Bytes, Number, Text, Token as Row};
    const HAS_THIS: u8 = 0x20;
    const SECOND_TYPE_REF: u8 = 2 << 2 | 1;
    let draft = Draft::default();
    let add = |table, values: &[Value]| draft.add(table, Token::NIL, values);
    let named = |numbers, name| [&vec![Number(0); numbers][..], &[Bytes(&[]), Text(name), Text("")]].concat();
    add(Table::Module, &[Number(0), Text("ilrun.Host"), Bytes(&[0; 16])]);
    add(Table::Assembly, &named(6, "ilrun.Host"));
    let corelib = add(Table::AssemblyRef, &named(5, runtime.core().corelib.name()));
    let [base, _] = ["SynchronizationContext", "SendOrPostCallback"]
        .map(|name| add(Table::TypeRef, &[Row(corelib), Text(name), Text("System.Threading")]));
    draft.finish(add(Table::TypeDef, &[Number(0), Text("<Module>"), Text(""), Row(Token::NIL)]));

    let class = add(Table::TypeDef, &[Number(types::SEALED), Text("HostContext"), Text("ilrun"), Row(base)]);
    let signature = [HAS_THIS, 2, Element::Void as u8, Element::Class as u8, SECOND_TYPE_REF, Element::Object as u8];
    let flags = [method_impls::INTERNAL_CALL, methods::PUBLIC | methods::VIRTUAL | methods::HIDE_BY_SIG];
    let [implementation, flags] = flags.map(|bits| Number(bits.into()));
    for name in ["Post", "Send"] {
        draft.add(Table::MethodDef, class, &[Number(0), implementation, flags, Text(name), Bytes(&signature)]);
    }
    draft.finish(class);
    runtime
        .add_unnamed_assembly(LoadContext::DEFAULT, Default::default(), Arc::new(MappedImage::from_draft(draft)))?
        .type_def(class.row())
}
