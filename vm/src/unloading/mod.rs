//! What is loaded and can be freed before its runtime is: a collectible load context, or a `RunAndCollect` assembly.
//!
//! Every assembly, type and method has a [`Lifetime`]: the runtime's, or that of a *unit*, whose arena it lies in. A unit
//! may *need* others, which then outlive it. What is built from several things, such as an instantiation, gets the
//! [shortest](Lifetime::join) of their lifetimes. One rule then keeps every pointer good:
//!
//! **What is loaded points only at what [outlives](Lifetime::outlives) it.**
//!
//! So a cache or a profile leaves out what might die first, and the runtime's tables, which cannot, are purged.
//!
//! # Alive, dead, freed
//!
//! The collector decides when a unit dies, by one object, its *keeper*. These keep that alive:
//! - an instance of one of the unit's types, through its layout;
//! - the objects that stand for its types, members and assemblies, and a delegate for one of its methods, through a field;
//! - a frame of one of its methods, or a call that is [about to have one](Thread::entering);
//! - a pointer on a stack into the data of one of its images, as a span of constants is;
//! - a stack trace that names one, and the keeper of a unit that needs it, through dependent handles;
//! - a [`Pin`], which is how a context that has not been unloaded stays, and how Rust code uses a unit.
//!
//! The keeper in turn keeps the unit's own objects, such as its statics. Those go with it, so nothing of a *dead* unit can
//! run. Its memory is [freed](Thread::free_unloaded) afterwards, once no [`Hold`](crate::Hold) is left on it.

mod chains;
mod freeing;
mod naming;
mod pins;

pub use pins::{Entering, Pin};

use crate::arena::{Aliased, Arena, Ptr};
use crate::brief::BriefMutex;
use crate::collectible::Traces;
use crate::{Assembly, Fault, LoadContext, Method, Object, Result, Rooted, Runtime, Signature, Thread, Ty};
use ilrun_gc::{Address, Handle, HandleKind, ObjectRef};
use rustc_hash::FxHashMap;
use std::any::Any;
use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

/// About what each value in an arena takes, with the IR and code that it leads to. Only a collection can give that back.
const TYPICAL_SIZE: usize = 1 << 10;
/// The heap is told of this much at a time.
const CHARGE: usize = 64 << 10;

/// How long something that is loaded stays. The default is as long as its runtime.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Lifetime(Option<Ptr<Unit>>);

/// All that is freed together.
pub(crate) struct Unit {
    /// No two of a runtime's have the same, and none has zero.
    number: u32,
    runtime: Ptr<Runtime>,
    /// It is good only while `weak_keeper` has it too.
    keeper: Rooted,
    weak_keeper: Handle,
    /// Whether its owner has let go, so that it may die.
    is_released: AtomicBool,
    holds: AtomicU32,
    needs: BriefMutex<Vec<Ptr<Unit>>>,
    handles: BriefMutex<Vec<Handle>>,
    traces: Traces,
    thread_statics: BriefMutex<Vec<usize>>,
    size: AtomicUsize,
    arena: Arena,
}

/// A runtime's units that have not been freed.
#[derive(Default)]
pub(crate) struct Units {
    all: BriefMutex<FxHashMap<u32, Aliased<Unit>>>,
    issued: AtomicU32,
    /// Whether a keeper has been made since the last collection, so that a young one could find it dead.
    has_young_keeper: AtomicBool,
    may_have_died: AtomicBool,
    /// Those that the runtime's own lifetime has come to need.
    permanent: BriefMutex<Vec<Ptr<Unit>>>,
    /// The targets of virtual calls that cannot go into the receiver's table, since the method may die first.
    pub foreign_targets: BriefMutex<FxHashMap<(Ty, Method), Method>>,
    /// The places for thread statics that freed units have left.
    spare_thread_statics: BriefMutex<Vec<usize>>,
    /// The fields in their images that code has been given the addresses of, by their start and with their end.
    exposed: BriefMutex<BTreeMap<usize, (usize, Lifetime)>>,
    gate: pins::Gate,
}

impl Thread {
    /// Makes a lifetime, which lasts at least as long as the result does. It is also a [load context](Lifetime::context).
    pub fn new_lifetime(&self) -> Result<Pin> {
        let (runtime, units) = (self.runtime(), &self.runtime().units);
        let keeper = self.new_object(runtime.corelib_type("System.Reflection", "LoaderAllocator")?)?;
        let number = units.issued.fetch_add(1, Relaxed).checked_add(1).ok_or(Fault::OutOfMemory)?;
        units.has_young_keeper.store(true, Relaxed);
        // SAFETY: the keeper is used only by those who keep the unit alive. The unit is dropped only by `freeing`, or with
        // the runtime.
        let (unit, lifetime) = unsafe {
            let unit = Aliased::from(Box::new(Unit {
                number,
                runtime: runtime.pointer(),
                keeper: Rooted::new(keeper),
                weak_keeper: runtime.heap.new_handle(HandleKind::WeakTrackResurrection, Some(keeper.in_heap())),
                is_released: false.into(),
                holds: 0.into(),
                needs: Default::default(),
                handles: Default::default(),
                traces: Default::default(),
                thread_statics: Default::default(),
                size: 0.into(),
                arena: Arena::new(),
            }));
            let lifetime = Lifetime(Some(Ptr::to(&*unit)));
            (unit, lifetime)
        };
        units.all.lock().insert(number, unit);
        Ok(lifetime.pin().expect("nothing has collected since the keeper was made"))
    }
}

impl Runtime {
    /// The methods of all units that are alive. The world is stopped.
    pub(crate) fn collectible_methods(&self) -> Vec<Method> {
        self.units.all.lock().values().filter(|unit| unit.is_alive()).flat_map(|unit| unit.arena.all()).collect()
    }
}

impl Unit {
    fn is_alive(&self) -> bool {
        // SAFETY: the unit has this handle.
        unsafe { self.weak_keeper.has_target() }
    }

    /// Makes a handle through which the keeper keeps an object.
    ///
    /// # Safety
    /// The unit is alive, and so is the object. No collection comes meanwhile.
    unsafe fn link(&self, object: ObjectRef) -> Handle {
        let heap = &self.runtime.heap;
        // SAFETY: the caller's promise, and the handle is a dependent one.
        unsafe {
            let handle = heap.new_handle(HandleKind::Dependent, Some(self.keeper.object().in_heap()));
            heap.set_dependent(handle, Some(object));
            handle
        }
    }
}

/// These units, and all that they need.
fn with_needs(mut units: Vec<Ptr<Unit>>) -> Vec<Ptr<Unit>> {
    let mut next = 0;
    while let Some(&unit) = units.get(next) {
        for needed in unit.needs.lock().iter() {
            units.extend((!units.contains(needed)).then_some(needed));
        }
        next += 1;
    }
    units
}

impl Lifetime {
    #[inline]
    pub fn is_collectible(self) -> bool {
        self.0.is_some()
    }

    /// Tells it from all others of its runtime. That of the runtime itself is zero.
    #[inline]
    pub fn number(self) -> u32 {
        self.0.map_or(0, |unit| unit.number)
    }

    /// The load context whose assemblies get this lifetime.
    pub fn context(self) -> LoadContext {
        self.0.map_or(LoadContext::DEFAULT, |unit| LoadContext((unit.number as usize) << 1 | 1))
    }

    pub fn is_alive(self) -> bool {
        self.0.is_none_or(|unit| unit.is_alive())
    }

    /// The object that keeps it alive, for a field of whatever stands for a part of it. The caller must keep it so meanwhile.
    #[inline]
    pub fn keeper(self) -> Option<Rooted> {
        self.0.map(|unit| unit.keeper)
    }

    pub(crate) fn weak_keeper(self) -> Option<Handle> {
        self.0.map(|unit| unit.weak_keeper)
    }

    /// Says that its owner has let go of it, and that the program may be waiting to see it die.
    pub fn release(self) {
        self.0.inspect(|unit| unit.is_released.store(true, Relaxed));
    }

    /// Whether it is sure to be alive for as long as `other` is.
    #[inline]
    pub fn outlives(self, other: Lifetime) -> bool {
        self.0.is_none_or(|unit| self == other || other.0.is_some_and(|other| with_needs(vec![other]).contains(&unit)))
    }

    /// Has it need another from now on. The runtime's own lifetime then keeps that for good.
    pub fn need(self, other: Lifetime) {
        let Some(needed) = other.0.filter(|_| !other.outlives(self)) else { return };
        let (heap, permanent) = (&needed.runtime.heap, &needed.runtime.units.permanent);
        let _truce = heap.truce();
        // SAFETY: no collection can come, and each keeper is used only if it is alive.
        unsafe {
            let keeper = needed.weak_keeper.target();
            if let Some(unit) = self.0 {
                unit.needs.lock().push(needed);
                unit.handles.lock().extend(keeper.filter(|_| unit.is_alive()).map(|keeper| unit.link(keeper)));
            } else if !permanent.lock().contains(&needed) {
                permanent.lock().push(needed);
                heap.new_handle(HandleKind::Runtime, keeper);
            }
        }
    }

    /// A lifetime that both outlive. If neither needs the other, the newer comes to need the older, as on dotnet.
    #[inline]
    pub fn join(self, other: Lifetime) -> Lifetime {
        if other.outlives(self) { self } else { self.join_unrelated(other) }
    }

    fn join_unrelated(self, other: Lifetime) -> Lifetime {
        let (newer, older) =
            if self.outlives(other) || self.number() < other.number() { (other, self) } else { (self, other) };
        newer.need(older);
        newer
    }

    /// The shortest of this and the lifetimes of some types.
    #[inline]
    pub fn join_types(self, types: &[Ty]) -> Lifetime {
        types.iter().fold(self, |shortest, ty| shortest.join(ty.lifetime))
    }

    /// Keeps a value, at a fixed address, for as long.
    #[inline]
    pub fn keep<T: Any + Send + Sync>(self, runtime: &Runtime, value: T) -> Ptr<T> {
        self.charge(TYPICAL_SIZE);
        self.0.as_ref().map_or(&runtime.arena, |unit| &unit.arena).keep(value)
    }

    /// Counts memory that would come back with it, so that a program which only loads and unloads still collects.
    #[inline]
    pub(crate) fn charge(self, bytes: usize) {
        let Some(unit) = self.0 else { return };
        let before = unit.size.fetch_add(bytes, Relaxed);
        let charges = (before + bytes) / CHARGE - before / CHARGE;
        if charges > 0 {
            // If a collection is now due, the next allocation finds that out.
            _ = unit.runtime.heap.add_external_bytes(charges * CHARGE);
        }
    }

    /// Keeps an object alive for as long, without keeping anything else by that.
    pub fn retain(self, object: Object) -> Rooted {
        let Some(unit) = self.0 else { return object.root_for_good() };
        // SAFETY: a thread that has an object is one that collections wait for, and the unit now keeps this one.
        unsafe {
            unit.handles.lock().extend(unit.is_alive().then(|| unit.link(object.in_heap())));
            Rooted::new(object)
        }
    }

    /// As [`Lifetime::retain`], but only until the caller frees the handle.
    pub(crate) fn retain_for_now(self, object: Object) -> Option<Handle> {
        // SAFETY: as in `retain`.
        self.0.filter(|unit| unit.is_alive()).map(|unit| unsafe { unit.link(object.in_heap()) })
    }

    /// Frees a handle when it is freed.
    ///
    /// # Safety
    /// The handle is live, and is freed by nobody else unless it is [taken back](Lifetime::disown).
    pub unsafe fn adopt(self, handle: Handle) {
        self.0.inspect(|unit| unit.handles.lock().push(handle));
    }

    pub fn disown(self, handle: Handle) {
        self.0.inspect(|unit| unit.handles.lock().retain(|&other| other != handle));
    }

    /// A zeroed object that lives as long. Any thread may ask, and no collection results. `fill` may store in it this
    /// lifetime's keeper and other such objects, and must do nothing else.
    pub fn new_object(self, ty: Ty, fill: impl FnOnce(Object)) -> Result<Rooted> {
        let Some(unit) = self.0 else {
            // SAFETY: it is given only immortal objects.
            return ty.runtime().new_immortal(ty).inspect(|object| fill(unsafe { object.object() }));
        };
        ty.prepare_for_instances();
        let mut truce = unit.runtime.heap.truce();
        let memory =
            unit.is_alive().then(|| truce.allocate(ty.allocation_size(0))).flatten().ok_or(Fault::OutOfMemory)?;
        // SAFETY: the memory is new and of the type's size, and the unit has the object before the truce ends.
        unsafe {
            let object = ObjectRef::initialize(memory, Address::new(ty.address()), None);
            unit.handles.lock().push(unit.link(object));
            fill(object.into());
            Ok(Rooted::new(object.into()))
        }
    }

    /// A place for a type's thread statics, in each thread's list.
    pub(crate) fn new_thread_statics_index(self, runtime: &Runtime) -> usize {
        let spare = runtime.units.spare_thread_statics.lock().pop();
        let index = spare.unwrap_or_else(|| runtime.next_thread_statics.fetch_add(1, Relaxed));
        self.0.inspect(|unit| unit.thread_statics.lock().push(index));
        index
    }

    /// Keeps it alive for as long as a stack points into some memory of its own.
    pub(crate) fn expose(self, data: &[u8]) {
        let Some(unit) = self.0 else { return };
        let (start, mut exposed) = (data.as_ptr() as usize, unit.runtime.units.exposed.lock());
        let (end, _) = exposed.entry(start).or_insert((start, self));
        *end = (*end).max(start + data.len());
    }

    /// Keeps it alive for as long as a stack trace is.
    pub(crate) fn outlive(self, trace: Object) {
        // SAFETY: a thread that has an object is one that collections wait for, and a frame or a trace keeps the unit alive.
        self.0.inspect(|unit| unit.traces.add(trace, Some(unsafe { unit.keeper.object() })));
    }

    pub(crate) fn add_hold(self) {
        self.0.inspect(|unit| _ = unit.holds.fetch_add(1, Relaxed));
    }

    pub(crate) fn drop_hold(self) {
        self.0.inspect(|unit| _ = unit.holds.fetch_sub(1, std::sync::atomic::Ordering::Release));
    }
}

impl Assembly {
    /// Whether it may be freed before its runtime is.
    #[inline]
    pub fn is_collectible(self) -> bool {
        self.lifetime.is_collectible()
    }

    /// Keeps a value, at a fixed address, for as long as this assembly is kept.
    pub fn keep<T: Any + Send + Sync>(self, value: T) -> Ptr<T> {
        self.lifetime.keep(self.runtime(), value)
    }
}

impl Ty {
    /// Whether it mentions an assembly that may be freed before its runtime is.
    #[inline]
    pub fn is_collectible(self) -> bool {
        self.lifetime.is_collectible()
    }

    /// Keeps a value, at a fixed address, for as long as this type is kept.
    pub fn keep<T: Any + Send + Sync>(self, value: T) -> Ptr<T> {
        self.lifetime.keep(self.runtime(), value)
    }
}

impl Signature {
    pub(crate) fn lifetime(&self) -> Lifetime {
        self.returns.lifetime.join_types(&self.parameters)
    }
}
