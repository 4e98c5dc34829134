//! Polls, awaits and waits for a script's tasks.

use super::Object;
use super::function::invoke;
use crate::host::{Waiter, block_on};
use crate::value::{Attempt, Crossing, Fit, Names};
use crate::{Closure, Instance, Pass, Result, Type, Value};
use ilrun_vm::{Passed, Ty, offsets};
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::task::Poll;

const TASKS: &str = "System.Threading.Tasks";

/// A `Task` or `ValueTask` that a script returned, with a result of type `T`. One that failed or was cancelled gives
/// the exception that `await` would throw.
pub struct Task<T = ()> {
    object: Object,
    /// `Task`, or the `Task<T>` that `T` fits.
    ty: Ty,
    result: PhantomData<fn() -> T>,
}

impl<T: Value> Task<T> {
    /// Its result, if it has ended.
    pub fn poll(&self, instance: &Instance) -> Result<Option<T>> {
        instance.cross(|cx| {
            let (task, runtime) = (self.object.target(cx)?, cx.thread.runtime());
            let is_completed = runtime.corelib_type(TASKS, "Task")?.find_method("get_IsCompleted", 0)?;
            if cx.thread.call(is_completed, &[task.into()])? as u8 == 0 {
                return Ok(None);
            }
            // An awaiter is a struct around its task.
            let awaiter = runtime.corelib_type("System.Runtime.CompilerServices", "TaskAwaiter")?;
            let end = awaiter.find_method("GetResult", 0)?;
            // SAFETY: see above.
            cx.thread.call(end, &[unsafe { Passed::pointer(&raw const task) }])?;
            if self.ty.arguments().is_empty() {
                // SAFETY: `T` fits `void`, of which nothing is read.
                return unsafe { T::load(cx, runtime.core().void, std::ptr::null()) }.map(Some);
            }
            let result = self.ty.find_method("get_Result", 0)?;
            invoke(cx, result, result, Some(task), |_| Ok(())).map(Some)
        })
    }

    /// Its result, for any executor to await. Polled on the thread that [captures](Instance::capture_continuations)
    /// continuations, it runs them too.
    pub async fn finish(&self, instance: &Instance) -> Result<T> {
        let waiter = instance.host().waiters.add();
        let mut is_watched = false;
        std::future::poll_fn(|context| {
            waiter.set_waker(context.waker());
            instance.run_own_continuations()?;
            if let Some(result) = self.poll(instance)? {
                return Poll::Ready(Ok(result));
            }
            if !std::mem::replace(&mut is_watched, true) {
                instance.cross(|cx| self.wake_at_end(cx, waiter.clone()))?;
            }
            Poll::Pending
        })
        .await
    }

    /// Blocks for [`Task::finish`]. The time limit covers the whole wait.
    pub fn wait(&self, instance: &Instance) -> Result<T> {
        let _timed = instance.host().deadlines.start(&instance.runtime)?;
        block_on(self.finish(instance))
    }

    fn wake_at_end(&self, cx: Crossing, waiter: Arc<Waiter>) -> Attempt<()> {
        let (runtime, mut action) = (cx.thread.runtime(), None::<ilrun_vm::Object>);
        let (wake, ty) = (Closure::new(move || waiter.wake()), runtime.corelib_type("System", "Action")?);
        // SAFETY: an `Action` takes and gives nothing, and a local keeps it alive.
        unsafe { Pass::<Closure<fn()>>::give(&wake, cx, ty, (&raw mut action).cast()) }?;
        let register = runtime.corelib_type(TASKS, "Task")?.find_method("SetContinuationForAwait", 3)?;
        let (keeps_context, flows_context) = (false.into(), false.into());
        cx.thread.call(register, &[self.object.target(cx)?.into(), action.into(), keeps_context, flows_context])?;
        Ok(())
    }
}

impl<T: Value> Type for Task<T> {
    fn fit(ty: Ty) -> Fit {
        let result = ty.arguments().first().copied().unwrap_or(ty.runtime().core().void);
        let is_task = ["Task", "Task`1", "ValueTask", "ValueTask`1"].iter().any(|name| ty.is_core(TASKS, name));
        T::fit(result).when(is_task)
    }

    fn spell(names: &mut Names) -> String {
        match T::spell(names) {
            result if result == "void" => format!("global::{TASKS}.Task"),
            result => format!("global::{TASKS}.Task<{result}>"),
        }
    }
}

impl<T: Value> Value for Task<T> {
    unsafe fn load(cx: Crossing, ty: Ty, from: *const u8) -> Attempt<Task<T>> {
        // SAFETY: the caller's promise, and `AsTask` gives the type that it says.
        unsafe {
            if ty.is_reference() {
                return Ok(Task { object: Object::load(cx, ty, from)?, ty, result: PhantomData });
            }
            let as_task = ty.find_method("AsTask", 0)?;
            let task = cx.thread.call_for_object(as_task, &[Passed::pointer(from)])?;
            Task::load(cx, as_task.signature()?.returns, (&raw const task).cast())
        }
    }

    unsafe fn store(&self, cx: Crossing, ty: Ty, to: *mut u8) -> Attempt<()> {
        let mut task = self.object.target(cx)?;
        if ty.is_value_type() {
            let (constructor, boxed) = (ty.find_overload(".ctor", &[self.ty])?, cx.thread.new_object(ty)?);
            // SAFETY: the box holds the struct that is being made.
            cx.thread.call(constructor, &[unsafe { Passed::pointer(boxed.at(offsets::DATA)) }, task.into()])?;
            task = boxed;
        }
        // SAFETY: the caller's promise.
        unsafe { cx.store_object(task, ty, to) }
    }
}

impl<T> Clone for Task<T> {
    fn clone(&self) -> Self {
        Task { object: self.object.clone(), ..*self }
    }
}

impl<T> fmt::Debug for Task<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Task").field(&self.object).finish()
    }
}
