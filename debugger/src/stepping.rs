//! Follows a step until it ends.
//!
//! A step starts in one call of one method, its *origin*. A plain method's call is known by its thread and the address of
//! its frame, and deeper frames have higher addresses. When the origin returns, the step ends wherever the user's code
//! runs next on that thread.
//!
//! An async method's call outlasts its frames, so it is known by its state machine, on any thread. A return there only
//! suspends it. When it completes its task, the step goes on in the method that awaits the task.

use crate::Outcome;
use crate::frames::FrameId;
use crate::memory::{Inspector, Kept, Place, Value};
use crate::names::body_of;
use crate::sources::Moment;
use ilrun_vm::{Method, Object, Ty};

const BUILDER: &str = "<>t__builder";
/// The fields of the class library by which a task leads to what it will wake.
const LINKS: [&str; 5] = ["m_continuationObject", "_target", "m_action", "_continuation", "_stateMachineBox"];
const MOST_LINKS: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    In,
    Over,
    Out,
}

#[derive(Clone)]
pub enum Step {
    From {
        direction: Direction,
        origin: FrameId,
        /// Whether the origin is an async method that has no frame just now.
        is_suspended: bool,
        machine: Option<Kept>,
    },
    /// To the next place in the user's code on this thread, or on any.
    Next { thread: Option<u32>, reason: &'static str },
    /// To the next place in this async call.
    Awaiter(Kept),
}

pub enum Progress {
    Same,
    Became(Step),
    Ended,
}

pub fn is_async(method: Method) -> bool {
    method.name() == "MoveNext" && body_of(&method.owner).is_some() && method.owner.find_field(BUILDER).is_ok()
}

impl Step {
    pub fn reason(&self) -> &'static str {
        if let Step::Next { reason, .. } = self { reason } else { "step" }
    }

    /// The calling thread is at a watched instruction of `here`. `is_shown` tells whether a step may end there.
    pub fn advance(
        &self,
        inspector: &Inspector,
        here: &FrameId,
        moment: Moment,
        is_shown: impl Fn() -> bool,
    ) -> Progress {
        let end_if = |ends: bool| {
            if ends && moment <= Moment::AfterCall && is_shown() { Progress::Ended } else { Progress::Same }
        };
        let is_machine = |wanted: &Kept| inspector.machine_of(here, false).is_some_and(|it| it.is(wanted));
        let (direction, origin, is_suspended, machine) = match self {
            Step::Next { thread, .. } => return end_if(thread.is_none_or(|thread| thread == here.thread)),
            Step::Awaiter(machine) => return end_if(is_machine(machine)),
            Step::From { direction, origin, is_suspended, machine } => (*direction, origin, *is_suspended, machine),
        };
        let is_on_its_thread = !is_suspended && here.thread == origin.thread;
        let is_in_its_frame = is_on_its_thread && here.address == origin.address;
        if here.method != origin.method || !machine.as_ref().map_or(is_in_its_frame, is_machine) {
            let is_unwound = here.address <= origin.address;
            return end_if(
                is_on_its_thread && (is_unwound || (direction == Direction::In && moment == Moment::Statement)),
            );
        }
        let machine = machine.clone().or_else(|| inspector.machine_of(here, true));
        let onwards = Step::Next { thread: Some(here.thread), reason: "step" };
        Progress::Became(match moment {
            Moment::Statement if direction != Direction::Out => return Progress::Ended,
            Moment::Completion => inspector.awaiter_of(here).map_or(onwards, Step::Awaiter),
            Moment::Return if machine.is_none() => onwards,
            // It has been resumed on another thread already.
            Moment::Return if !is_in_its_frame => return Progress::Same,
            _ => Step::From { direction, origin: here.clone(), is_suspended: moment == Moment::Return, machine },
        })
    }
}

impl Inspector<'_> {
    fn builder_of(&self, frame: &FrameId) -> Outcome<Value> {
        self.field_named(&self.load(&Place::variable(frame, 0)?)?, BUILDER)
    }

    fn task_of(&self, builder: &Value) -> Option<Kept> {
        let inner = self.field_named(builder, "_builder").unwrap_or_else(|_| builder.clone());
        if let Ok(Value::Object(task)) = self.field_named(&inner, "m_task") { Some(task) } else { None }
    }

    /// What tells an async call from all others. A machine that is a struct is known by the task that will hold it.
    fn machine_of(&self, frame: &FrameId, makes_task: bool) -> Option<Kept> {
        if !is_async(frame.method) {
            return None;
        } else if let Value::Object(machine) = self.load(&Place::variable(frame, 0).ok()?).ok()? {
            return Some(machine);
        }
        let builder = self.builder_of(frame).ok()?;
        if makes_task {
            self.call_named(&builder, "get_ObjectIdForDebugger", &[]).ok()?;
        }
        self.task_of(&builder)
    }

    /// The nearest machine outside the class library that waits for this frame's task.
    fn awaiter_of(&self, frame: &FrameId) -> Option<Kept> {
        let next = |link: &Object| match link.get("_items") {
            Ok(Some(several)) if several.ty().element_type().is_some_and(Ty::is_reference) => {
                (0..several.length()).find_map(|index| several.element(index).ok()?)
            }
            _ => LINKS.iter().find_map(|name| link.get(name).ok()?),
        };
        let machine_in = |task: Object| {
            let declared = task.ty().find_field("StateMachine").ok()?.ty().ok()?;
            let held = if declared.is_reference() { task.get("StateMachine").ok()? } else { None };
            let ty = held.map_or(declared, Object::ty);
            (!ty.assembly.is_in_framework_folder()).then(|| held.filter(|_| ty.is_reference()).unwrap_or(task))
        };
        let task = self.task_of(&self.builder_of(frame).ok()?)?;
        let found =
            std::iter::successors(Some(task.on(self.thread)), next).skip(1).take(MOST_LINKS).find_map(machine_in);
        found.map(Kept::new)
    }
}
