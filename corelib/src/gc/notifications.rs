//! `GC.RegisterForFullGCNotification`: lets a thread hear that a full collection is near, and that it is over.
//!
//! After each young collection the heap's headroom is compared with the program's threshold. An approach and a
//! completion are each one piece of news, which the first waiter takes. They always alternate: a full collection that
//! nothing announced is announced as it ends.

use super::state;
use crate::threading::{Condition, Patience};
use ilrun_gc::Generation;
use ilrun_vm::{Result, Thread};
use parking_lot::Mutex;

/// The values of `GCNotificationStatus`.
const SUCCEEDED: i32 = 0;
const CANCELED: i32 = 2;
const TIMEOUT: i32 = 3;
const NOT_APPLICABLE: i32 = 4;

#[derive(Default)]
pub struct Notifications {
    registration: Mutex<Option<Registration>>,
    changed: Condition,
}

#[derive(Default)]
struct Registration {
    /// A collection is near once no more than this share of the heap's headroom is left, in per cent.
    threshold: usize,
    /// Whether the coming collection has been announced.
    is_announced: bool,
    /// The news that no thread has taken yet.
    has_approach: bool,
    has_completion: bool,
}

pub fn after_collection(thread: &Thread, generation: Generation) {
    let notifications = &state(thread).notifications;
    let Some(registration) = &mut *notifications.registration.lock() else { return };
    let is_full = generation == Generation::Full;
    // One that comes with no warning is announced late, so that a loop which waits for each in turn keeps step.
    if !registration.is_announced && (is_full || thread.runtime().heap.headroom_percent() <= registration.threshold) {
        (registration.is_announced, registration.has_approach, registration.has_completion) = (true, true, false);
    }
    if is_full {
        (registration.is_announced, registration.has_completion) = (false, true);
    }
    notifications.changed.notify();
}

fn wait(thread: &Thread, timeout: i32, news: fn(&mut Registration) -> &mut bool) -> Result<i32> {
    let Notifications { registration, changed } = &state(thread).notifications;
    if registration.lock().is_none() {
        return Ok(NOT_APPLICABLE);
    }
    let has_come = || registration.lock().as_mut().is_none_or(|registered| std::mem::take(news(registered)));
    let is_in_time = changed.wait_with(thread, Patience::of(timeout).uninterruptible(), has_come)?;
    Ok(match () {
        () if !is_in_time => TIMEOUT,
        () if registration.lock().is_none() => CANCELED,
        () => SUCCEEDED,
    })
}

natives! {
    "System.GC" {
        /// Large objects have no generation of their own, so the earlier of the two warnings is given.
        fn _RegisterForFullGCNotification(thread, generation_threshold: u32, large_threshold: u32) -> bool {
            let threshold = generation_threshold.max(large_threshold) as usize;
            *state(thread).notifications.registration.lock() = Some(Registration { threshold, ..Default::default() });
            true
        }

        fn _CancelFullGCNotification(thread) -> bool {
            let notifications = &state(thread).notifications;
            *notifications.registration.lock() = None;
            notifications.changed.notify();
            true
        }
    }

    qcall {
        fn GCInterface_WaitForFullGCApproach(thread, timeout: i32) -> Result<i32> { wait(thread, timeout, |it| &mut it.has_approach) }
        fn GCInterface_WaitForFullGCComplete(thread, timeout: i32) -> Result<i32> { wait(thread, timeout, |it| &mut it.has_completion) }
    }
}
