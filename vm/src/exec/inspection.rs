//! What a debugger or a diagnostic tool needs of running threads.
//!
//! A [`Debugger`] names the instructions of a method that it wants to hear of, and the front end puts a call before each.
//! So a method that nobody debugs is the same as ever, and no tier tests for a debugger.

use super::exceptions::{UNHANDLED, parts_of_target};
use super::safepoint::Member;
use super::stack_walk::{ActivationKind, Step};
use crate::{Error, Frame, Method, Object, Result, Thread};
use std::ops::ControlFlow::{Break, Continue};

/// An instruction before which a debugger is called.
#[derive(Clone, Copy)]
pub struct Watch {
    pub il_offset: u32,
    /// The debugger's own, to which it is handed back.
    pub tag: u32,
}

/// Is called on the thread that it concerns, which it may keep waiting or use to run managed code.
pub trait Debugger: Send + Sync {
    /// Whether it may look at the method's variables, which then keep their objects until the method returns.
    fn follows(&self, method: Method) -> bool;

    /// In order of offset. Any thread may ask.
    fn watches(&self, method: Method) -> Vec<Watch>;

    fn reach(&self, thread: &Thread, method: Method, watch: Watch) -> Result<()>;

    /// Hears of an exception whose handler has been chosen. The stack that threw it is still in place.
    fn before_unwinding(&self, thread: &Thread, exception: Object, course: &dyn Fn() -> Course) -> Result<()>;

    /// May [abandon](Thread::abandon) what it has had the thread run.
    fn at_poll(&self, thread: &Thread) -> Result<()>;

    /// Whether a full stack is the fault of what it has had the calling thread run, which is then abandoned.
    fn takes_overflow(&self) -> bool;

    /// What `System.Diagnostics.Debugger` asks.
    fn is_attached(&self) -> bool;
    fn user_break(&self, thread: &Thread) -> Result<()>;
    fn log(&self, thread: &Thread, text: &str);
}

/// Where an exception is going.
pub struct Course {
    /// The frames that it reaches, innermost first.
    pub frames: Vec<Frame>,
    pub end: End,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum End {
    /// In this handler of the last frame, if that is interpreted.
    Handler(u32),
    /// In Rust code, such as a host's.
    Runtime,
    Unhandled,
}

impl Thread {
    /// The innermost frame that passes a test.
    pub fn find_frame(&self, mut accept: impl FnMut(&Frame) -> bool) -> Option<Frame> {
        let found = self.walk(|step| match step {
            Step::Frame(frame) if accept(&frame) => Break(frame),
            _ => Continue(()),
        });
        found.break_value()
    }

    /// Runs `action` on all threads while they are parked. It must not allocate objects or run managed code.
    pub fn inspect_threads<T>(&self, action: impl FnOnce(&[&Thread]) -> T) -> T {
        let all = |members: &[Member]| action(&members.iter().map(Member::thread).collect::<Vec<_>>());
        self.with_all_parked(|| true, all).expect("it is always needed")
    }

    /// Of a thread that is being inspected: whether it was running managed code, and not blocked or in native code.
    pub fn was_running(&self) -> bool {
        // Only one that has answered the poll has put its limit back.
        self.stack_limit.load(std::sync::atomic::Ordering::SeqCst) != usize::MAX
    }

    /// Starts to unwind past every `catch`, though the runtime goes on. [`Thread::catching`] gives its outer error, and
    /// whoever asked for this stops there.
    pub fn abandon(&self, runs_finally_blocks: bool) -> Error {
        if runs_finally_blocks { self.resume(None, UNHANDLED) } else { self.terminate() }
    }

    pub(super) fn course_to(&self, target: u64) -> Course {
        let (mut frames, (id, handler)) = (Vec::new(), parts_of_target(target));
        let end = self.walk(|step| match step {
            Step::Boundary(activation) if activation.kind == ActivationKind::Catching => Break(End::Runtime),
            Step::Boundary(_) => Break(End::Unhandled),
            Step::Frame(frame) => {
                frames.push(frame);
                if frame.id == id { Break(End::Handler(handler)) } else { Continue(()) }
            }
        });
        Course { frames, end: end.break_value().unwrap_or(End::Unhandled) }
    }
}
