//! Lets a callback give a task, which the host ends later.

use crate::api::ilrun_reply;
use crate::error::{ilrun_status, mismatch};
use crate::foreign::{create, required};
use crate::value::ilrun_value;
use ilrun::internal::Dynamic;
use ilrun::{Async, Result};
use std::mem::MaybeUninit;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Poll, Waker};

/// A task that the host is yet to end.
pub struct ilrun_promise(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    outcome: Option<Result<Dynamic>>,
    waker: Option<Waker>,
}

/// Makes a callback's result a `Task` or `Task<T>`, which lasts until `ilrun_promise_end`.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_return_later(
    reply: Option<&mut ilrun_reply>,
    result: Option<&mut MaybeUninit<Option<Box<ilrun_promise>>>>,
) -> ilrun_status {
    let promise = || {
        let promise = ilrun_promise(Arc::default());
        let shared = promise.0.clone();
        required(reply, "reply")?.0 = Dynamic::Async(Async::new(std::future::poll_fn(move |context| {
            let State { outcome, waker } = &mut *shared.lock().unwrap_or_else(PoisonError::into_inner);
            *waker = Some(context.waker().clone());
            outcome.take().map_or(Poll::Pending, Poll::Ready)
        })));
        Ok(promise)
    };
    ilrun_status::of(|| create(result, promise))
}

/// Ends the task from any thread: with the error unless that is NULL, and else with the value. It frees the promise and the
/// error.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_promise_end(
    promise: Option<Box<ilrun_promise>>,
    error: ilrun_status,
    value: ilrun_value,
) -> ilrun_status {
    let outcome = error.into_result().and_then(|()| value.copy());
    ilrun_status::of(|| {
        let promise = promise.ok_or_else(|| mismatch("`promise` is NULL"))?;
        let State { outcome: place, waker } = &mut *promise.0.lock().unwrap_or_else(PoisonError::into_inner);
        *place = Some(outcome);
        waker.take().into_iter().for_each(Waker::wake);
        Ok(())
    })
}
