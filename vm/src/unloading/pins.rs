//! The ways in which running code keeps a unit alive: its frames, the calls that have none yet, and pins.

use super::{Lifetime, Unit};
use crate::arena::Ptr;
use crate::exec::roots::Place;
use crate::exec::stack_walk::Step;
use crate::{Error, LoadContext, Method, Result, Runtime, Thread};
use ilrun_gc::{Generation, Handle, HandleKind};
use parking_lot::{Condvar, Mutex};
use std::ops::ControlFlow;
use std::sync::Weak;
use std::sync::atomic::Ordering::Relaxed;

/// Keeps a lifetime from ending, from any thread. It does not keep the runtime alive.
#[derive(Default)]
pub struct Pin {
    lifetime: Lifetime,
    root: Option<(Handle, Weak<Runtime>)>,
}

impl Pin {
    pub fn lifetime(&self) -> Lifetime {
        self.lifetime
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        if let Some((handle, runtime)) = &self.root {
            // SAFETY: the handle is the pin's own. If the runtime is going, so is the handle.
            runtime.upgrade().inspect(|runtime| unsafe { runtime.heap.free_handle(*handle) });
        }
    }
}

impl Lifetime {
    /// Gives nothing if it is dead.
    pub fn pin(self) -> Option<Pin> {
        let Some(unit) = self.0 else { return Some(Pin::default()) };
        let _truce = unit.runtime.heap.truce();
        // SAFETY: the unit has this handle, and no collection can come.
        let keeper = unsafe { unit.weak_keeper.target() }?;
        let handle = unit.runtime.heap.new_handle(HandleKind::Runtime, Some(keeper));
        Some(Pin { lifetime: self, root: Some((handle, unit.runtime.weak())) })
    }
}

impl Runtime {
    /// Pins the lifetime of a context's assemblies, unless that has ended.
    pub fn pin_context(&self, context: LoadContext) -> Result<Pin> {
        if context.0 & 1 == 0 {
            return Ok(Pin::default());
        }
        // SAFETY: the hold keeps the unit from being freed once the list is unlocked.
        let lifetime = self
            .units
            .all
            .lock()
            .get(&((context.0 >> 1) as u32))
            .map(|unit| Lifetime(Some(unsafe { Ptr::to(&**unit) })))
            .map(|lifetime| (lifetime, lifetime.hold()));
        let gone = || {
            Error::raise(
                "System.InvalidOperationException",
                "AssemblyLoadContext is unloading or was already unloaded.",
            )
        };
        lifetime.and_then(|(lifetime, _hold)| lifetime.pin()).ok_or_else(gone)
    }

    /// Whether the program may be collecting in order to see a unit die.
    pub(crate) fn has_released_units(&self) -> bool {
        let is_waiting = |unit: &Unit| unit.is_released.load(Relaxed) && unit.is_alive();
        self.units.issued.load(Relaxed) > 0 && self.units.all.lock().values().any(|unit| is_waiting(unit))
    }

    /// Tells whether the frames' methods could decide if a unit survives a collection that needs these roots.
    pub(crate) fn may_find_units_dead(&self, generation: Generation) -> bool {
        let units = &self.units;
        let may = units.has_young_keeper.swap(false, Relaxed)
            || generation != Generation::Young && units.issued.load(Relaxed) > 0;
        units.may_have_died.fetch_or(may, Relaxed);
        may
    }
}

/// Keeps background work on units apart from the collections that a program makes in order to see them die.
#[derive(Default)]
pub(super) struct Gate {
    /// How many are at work, and how many collections want none to be.
    counts: Mutex<(usize, usize)>,
    changed: Condvar,
}

/// Takes one from a count of the gate's when it is dropped.
pub(crate) struct Passage<'a>(&'a Gate, fn(&mut (usize, usize)) -> &mut usize);

impl Drop for Passage<'_> {
    fn drop(&mut self) {
        *self.1(&mut self.0.counts.lock()) -= 1;
        self.0.changed.notify_all();
    }
}

impl Method {
    /// Lets a background thread work on a method that it [holds](Method::hold), unless that has been unloaded meanwhile.
    pub fn while_loaded<T>(self, work: impl FnOnce() -> T) -> Option<T> {
        let lifetimes = self.lifetimes();
        if lifetimes.is_empty() {
            return Some(work());
        }
        let gate = &self.runtime().units.gate;
        let mut counts = gate.counts.lock();
        gate.changed.wait_while(&mut counts, |(_, collections)| *collections > 0);
        counts.0 += 1;
        drop(counts);
        let _passage = Passage(gate, |(workers, _)| workers);
        let _pins: Vec<Pin> = lifetimes.into_iter().map(Lifetime::pin).collect::<Option<_>>()?;
        Some(work())
    }
}

/// Keeps a method's lifetimes from ending while a thread is on its way into it.
pub struct Entering<'a>(Option<&'a Thread>);

impl Drop for Entering<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.inspect(|thread| _ = thread.entering.borrow_mut().pop());
    }
}

impl Thread {
    /// Comes before whatever may collect between the choice of a callee and its frame. The delegate that led to it may be
    /// garbage already.
    #[inline]
    pub fn entering(&self, method: Method) -> Entering<'_> {
        Entering(method.is_collectible().then(|| self.entering.borrow_mut().push(method)).map(|()| self))
    }

    /// Visits the collectible methods that a parked thread is in, innermost first, and then those that it is on its way into.
    pub(crate) fn running_collectibles(&self, mut visit: impl FnMut(Method)) {
        let _: ControlFlow<()> = self.walk(|step| {
            if let Step::Frame(frame) = step
                && frame.method.is_collectible()
            {
                visit(frame.method);
            }
            ControlFlow::Continue(())
        });
        self.entering.borrow().iter().copied().for_each(visit);
    }

    /// Visits the live units whose [exposed](Lifetime::expose) data a parked thread's frames and arguments point into. Rust code
    /// is left out, whose stale words often point into an image.
    pub(crate) fn pointed_at_units(&self, mut visit: impl FnMut(Lifetime, Place)) {
        let exposed = self.runtime().units.exposed.lock();
        if exposed.is_empty() {
            return;
        }
        self.scan_stacks(&mut |words, place| {
            let words = (words.start.as_usize()..words.end.as_usize()).step_by(size_of::<usize>());
            for word in words.filter(|_| !matches!(place, Place::Elsewhere)) {
                // SAFETY: the thread is parked, and this is a word of one of its frames.
                let pointer = unsafe { (word as *const usize).read_unaligned() };
                let found =
                    exposed.range(..=pointer).next_back().filter(|(_, (end, unit))| pointer <= *end && unit.is_alive());
                found.into_iter().for_each(|(_, &(_, lifetime))| visit(lifetime, place));
            }
        });
    }

    /// Waits until the compiler has no unit pinned, and keeps it so while the result lasts.
    pub(crate) fn hold_off_background_work(&self) -> Passage<'_> {
        let gate = &self.runtime().units.gate;
        self.blocking(|| {
            let mut counts = gate.counts.lock();
            counts.1 += 1;
            gate.changed.wait_while(&mut counts, |(workers, _)| *workers > 0);
        });
        Passage(gate, |(_, collections)| collections)
    }
}
