//! Gives a script a task for a future of the host's.
//!
//! An instance polls its futures on one thread, which starts with the first. A stop ends that thread and drops them.

use super::closure::{BoxedError, Returned, as_failure, throw};
use crate::value::{Attempt, Crossing, Failure, Fit, Names};
use crate::{Error, ErrorKind, Instance, Object, Pass, Result, Task, Type, Value};
use ilrun_vm::Ty;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::task::{Context, Poll, Wake, Waker};

const TASKS: &str = "System.Threading.Tasks";
/// Keeps a script's code off the thread that polls.
const RUN_CONTINUATIONS_ASYNCHRONOUSLY: u32 = 64;

type Boxed<T> = Pin<Box<dyn Future<Output = T> + Send>>;
type Outcome<T> = Result<T, BoxedError>;

/// A future that crosses as a `Task` or a `Task<T>`. A host function returns one to be awaited.
///
/// ilrun polls it on a thread of its own, so it must not block, nor need another executor around it. An error or a panic
/// fails the task. Clones share the future, which crosses once.
pub struct Async<T>(Arc<Mutex<Option<Boxed<Outcome<T>>>>>);

impl<T: Value + Send> Async<T> {
    /// Takes a future of what a [`HostFunction`](crate::HostFunction) may return.
    pub fn new<R: Returned<Value = T>>(future: impl Future<Output = R> + Send + 'static) -> Async<T> {
        Async(Arc::new(Mutex::new(Some(Box::pin(async { future.await.into_result() })))))
    }
}

impl<T: Value + Send> Type for Async<T> {
    fn fit(ty: Ty) -> Fit {
        Task::<T>::fit(ty).when(ty.is_reference())
    }

    fn spell(names: &mut Names) -> String {
        Task::<T>::spell(names)
    }
}

impl<T: Value + Send> Pass<Async<T>> for Async<T> {
    unsafe fn give(&self, cx: Crossing, ty: Ty, to: *mut u8) -> Attempt<()> {
        let mut future = self.0.lock().take().ok_or_else(|| Failure::mismatch("the future has crossed already"))?;
        let has_result = !ty.arguments().is_empty();
        let name = if has_result { "TaskCompletionSource`1" } else { "TaskCompletionSource" };
        let class = ty.runtime().corelib_type(TASKS, name)?.instantiate(ty.arguments())?;
        let (source, constructor) =
            (cx.thread.new_object(class)?, class.find_method_where(".ctor", 1, |it| it[0].is_enum())?);
        cx.thread.call(constructor, &[source.into(), RUN_CONTINUATIONS_ASYNCHRONOUSLY.into()])?;
        let task = cx.thread.call_for_object(class.find_method("get_Task", 0)?, &[source.into()])?;

        let (source, owner) = (Object::new(cx.instance, source), cx.instance.owner());
        cx.instance.host().futures.spawn(Box::pin(std::future::poll_fn(move |context| {
            let polled = catch_unwind(AssertUnwindSafe(|| future.as_mut().poll(context)));
            // This fails only if the instance has stopped.
            let end = |outcome| _ = owner.with(|instance| complete(instance, &source, has_result, outcome));
            polled.unwrap_or_else(|_| Poll::Ready(Err("the host's future panicked".into()))).map(end)
        })))?;
        // SAFETY: the caller's promise, and the task is of the type.
        unsafe { to.cast::<Option<ilrun_vm::Object>>().write(task) };
        Ok(())
    }
}

fn complete<T: Value>(instance: &Instance, source: &Object, has_result: bool, outcome: Outcome<T>) -> Result<()> {
    let class = source.class()?;
    let set = |value: T| match has_result {
        true => class.method::<fn(T) -> bool>("TrySetResult")?.call(instance, source, value),
        false => class.method::<fn() -> bool>("TrySetResult")?.call(instance, source),
    };
    let Err(error) = outcome.and_then(|value| Ok(set(value)?)) else { return Ok(()) };
    let exception = instance.cross(|cx| {
        let thrown = cx.thread.catching(|| Err::<(), _>(throw(cx, as_failure(error))))?;
        Ok(thrown.err().map(|exception| Object::new(instance, exception)))
    })?;
    class
        .method::<fn(Option<Object>) -> bool>("TrySetException(Exception)")?
        .call(instance, source, exception)
        .map(drop)
}

impl<T> Clone for Async<T> {
    fn clone(&self) -> Self {
        Async(self.0.clone())
    }
}

impl<T> std::fmt::Debug for Async<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("Async")
    }
}

#[derive(Default)]
pub struct Futures(Mutex<Poller>);

#[derive(Default)]
enum Poller {
    #[default]
    Unstarted,
    Running(Sender<Message>),
    Closed,
}

enum Message {
    Start(Boxed<()>),
    Wake(u64),
    Close,
}

struct Signal(u64, Sender<Message>);

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        _ = self.1.send(Message::Wake(self.0));
    }
}

impl Futures {
    fn spawn(&self, future: Boxed<()>) -> Result<()> {
        let poller = &mut *self.0.lock();
        if let Poller::Unstarted = poller {
            let (sender, messages) = channel();
            let (thread, own) = (std::thread::Builder::new().name("ilrun futures".to_owned()), sender.clone());
            let refuse = |cause| Error::new(ErrorKind::System, format!("cannot start a thread for futures: {cause}"));
            thread.spawn(move || poll_all(&messages, &own)).map_err(refuse)?;
            *poller = Poller::Running(sender);
        }
        if let Poller::Running(sender) = poller {
            _ = sender.send(Message::Start(future));
        }
        Ok(())
    }

    pub fn close(&self) {
        if let Poller::Running(sender) = std::mem::replace(&mut *self.0.lock(), Poller::Closed) {
            _ = sender.send(Message::Close);
        }
    }
}

fn poll_all(messages: &Receiver<Message>, sender: &Sender<Message>) {
    let mut pending = FxHashMap::default();
    for (serial, message) in (0..).zip(messages) {
        let (number, future) = match message {
            Message::Start(future) => (serial, Some(future)),
            Message::Wake(number) => (number, pending.remove(&number)),
            Message::Close => return,
        };
        let waker = Waker::from(Arc::new(Signal(number, sender.clone())));
        if let Some(mut future) = future
            && future.as_mut().poll(&mut Context::from_waker(&waker)).is_pending()
        {
            pending.insert(number, future);
        }
    }
}
