//! Methods that are freed before their runtime is: a `DynamicMethod`, with its stubs, IR and machine code.
//!
//! Each has an [owner](crate::arena) of its own, a [`Collectible`]. That ends in two steps. First the program drops
//! the method: the collector finds its resolver dead, and the finalizer thread calls [`Thread::release_dynamic`].
//! Later, with the world stopped, it is freed if nothing else needs it: no stack, no exception's trace and no [`Hold`].
//!
//! So whatever else outlasts a call, such as a profile or a cache, must hold or leave out a method that
//! [is collectible](Method::is_collectible). One that an observer may remember is never freed.
//!
//! It may name the types of any [units](crate::unloading). It holds each until it is freed, and its resolver keeps each alive.

use crate::arena::{Aliased, Arena, Ptr};
use crate::exec::safepoint::Member;
use crate::stubs::IlBuilder;
use crate::{
    Implementation, Lifetime, Member as Named, Method, MethodData, Object, Origin, Resolver, Result, Signature, Thread,
    Ty,
};
use ilrun_gc::{Handle, HandleKind, Heap};
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use std::any::Any;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// About what a small method's IL, IR and bytecode take, which only a collection can give back.
const TYPICAL_SIZE: usize = 4 << 10;
/// Freeing stops every thread, so it waits until this many more methods have been dropped.
const BATCH: usize = 128;

/// All that is freed together.
pub(crate) struct Collectible {
    holds: AtomicU32,
    /// These keep the resolver alive.
    traces: Traces,
    /// The units that it names, each with the handle through which the resolver keeps it alive.
    units: Mutex<Vec<(Hold, Handle)>>,
    arena: Arena,
}

/// A dependent handle for each stack trace that names something, through which that trace keeps an object alive.
#[derive(Default)]
pub(crate) struct Traces(Mutex<Vec<Handle>>);

impl Traces {
    pub fn add(&self, trace: Object, kept: Option<Object>) {
        let (heap, mut handles) = (&trace.runtime().heap, self.0.lock());
        // SAFETY: these handles are its own, and the new one is a dependent one.
        unsafe {
            if handles.last().is_some_and(|last| last.target() == Some(trace.in_heap())) {
                return;
            }
            if handles.len() == handles.capacity() {
                handles.extract_if(.., |handle| !handle.has_target()).for_each(|dead| heap.free_handle(dead));
                let alive = handles.len();
                handles.reserve(alive);
            }
            let handle = heap.new_handle(HandleKind::Dependent, Some(trace.in_heap()));
            heap.set_dependent(handle, kept.map(Object::in_heap));
            handles.push(handle);
        }
    }

    fn has_any(&self) -> bool {
        // SAFETY: these handles are its own.
        self.0.lock().iter().any(|&handle| unsafe { handle.has_target() })
    }

    /// # Safety
    /// This is the heap of the traces.
    pub unsafe fn free(&self, heap: &Heap) {
        // SAFETY: these handles are its own, and it forgets them.
        self.0.lock().drain(..).for_each(|handle| unsafe { heap.free_handle(handle) });
    }
}

/// A runtime's dynamic methods that have not been freed.
#[derive(Default)]
pub(crate) struct DynamicMethods {
    in_use: Mutex<FxHashMap<Method, DynamicMethod>>,
    /// Those that the program has dropped, and how many of them the last attempt could not free.
    dropped: Mutex<(Vec<DynamicMethod>, usize)>,
}

/// Dropping this frees the method.
struct DynamicMethod {
    method: Method,
    owner: Aliased<Collectible>,
}

/// Keeps the memory of a method or a unit from being freed. It does not keep a unit alive.
pub struct Hold(Option<Ptr<Collectible>>, Lifetime);

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.inspect(|owner| _ = owner.holds.fetch_sub(1, Release));
        self.1.drop_hold();
    }
}

impl Lifetime {
    pub(crate) fn hold(self) -> Hold {
        self.add_hold();
        Hold(None, self)
    }
}

impl DynamicMethod {
    /// Given the owners that have frames, and all the words on the stacks.
    fn is_needed(&self, running: &FxHashSet<Ptr<Collectible>>, words: &[usize]) -> bool {
        // A method that is about to be called has no frame yet.
        let is_on_stack = |method: Method| {
            let first = words.get(words.partition_point(|&word| word < method.address()));
            first.is_some_and(|word| word - method.address() < size_of::<MethodData>())
        };
        self.owner.holds.load(Acquire) > 0
            || self.method.collectible().is_some_and(|owner| running.contains(&owner))
            || self.method.stubs().map(|(_, stub)| stub).chain([self.method]).any(is_on_stack)
            || self.owner.traces.has_any()
    }
}

impl Drop for DynamicMethod {
    fn drop(&mut self) {
        let runtime = self.method.runtime();
        runtime.heap.remove_external_bytes(TYPICAL_SIZE);
        let own = if let Origin::Dynamic(Resolver(handle)) = self.method.origin { Some(handle) } else { None };
        // SAFETY: these handles are the method's own, and it is going.
        unsafe {
            self.owner.traces.free(&runtime.heap);
            let links = self.owner.units.lock();
            links.iter().map(|&(_, link)| link).chain(own).for_each(|handle| runtime.heap.free_handle(handle));
        }
    }
}

impl Method {
    /// Makes the method for a `DynamicResolver`, which it does not keep alive.
    pub fn new_dynamic(class: Ty, name: String, signature: Signature, resolver: Object) -> Method {
        let runtime = class.runtime();
        let handle = runtime.heap.new_handle(HandleKind::WeakTrackResurrection, Some(resolver.in_heap()));
        // If a collection is now due, the next allocation finds that out.
        _ = runtime.heap.add_external_bytes(TYPICAL_SIZE);
        let data = MethodData::generated(class, name.into(), Origin::Dynamic(Resolver(handle)), signature, None);
        // SAFETY: the runtime has the owner, and drops it only when the method or the runtime has been released.
        let owner = unsafe {
            let (holds, traces, units) = Default::default();
            let owner = Aliased::from(Box::new(Collectible { holds, traces, units, arena: Arena::new() }));
            data.set_collectible(Ptr::to(&*owner));
            owner
        };
        let method = owner.arena.keep(data);
        method.need(method.lifetime, resolver);
        runtime.dynamic_methods.in_use.lock().insert(method, DynamicMethod { method, owner });
        method
    }

    /// Says that a dynamic method's body names something, which must then stay for as long as the method can run.
    pub fn will_name(self, named: Named, resolver: Object) {
        self.need(named.lifetime(), resolver);
    }

    fn need(self, lifetime: Lifetime, resolver: Object) {
        let Some((owner, keeper)) = self.collectible().zip(lifetime.keeper()) else { return };
        let (heap, mut units) = (&resolver.runtime().heap, owner.units.lock());
        if units.iter().all(|(hold, _)| hold.1 != lifetime) {
            let link = heap.new_handle(HandleKind::Dependent, Some(resolver.in_heap()));
            // SAFETY: the handle is a dependent one, and a thread that has an object is one that collections wait for.
            unsafe { heap.set_dependent(link, Some(keeper.object().in_heap())) };
            units.push((lifetime.hold(), link));
        }
    }

    /// Those of the units that must be alive while it runs.
    pub(crate) fn lifetimes(self) -> SmallVec<[Lifetime; 2]> {
        match self.collectible() {
            Some(owner) => owner.units.lock().iter().map(|(hold, _)| hold.1).collect(),
            None => self.lifetime.is_collectible().then_some(self.lifetime).into_iter().collect(),
        }
    }

    /// Whether it is a dynamic method, or a stub of one.
    #[inline]
    pub fn is_dynamic(self) -> bool {
        self.collectible().is_some()
    }

    /// Whether it may be freed before its runtime is: it is dynamic, or mentions a collectible assembly.
    #[inline]
    pub fn is_collectible(self) -> bool {
        self.is_dynamic() || self.lifetime.is_collectible()
    }

    /// The caller must be running the method, or be about to.
    pub fn hold(self) -> Hold {
        self.lifetime.add_hold();
        Hold(self.collectible().inspect(|owner| _ = owner.holds.fetch_add(1, Relaxed)), self.lifetime)
    }

    /// Keeps a value, at a fixed address, for as long as this method is kept.
    pub fn keep<T: Any + Send + Sync>(self, value: T) -> Ptr<T> {
        match self.collectible() {
            Some(owner) => owner.arena.keep(value),
            None => self.lifetime.keep(self.runtime(), value),
        }
    }

    /// The `DynamicResolver` of a `DynamicMethod`, until that has been collected.
    pub fn resolver(self, _: &Thread) -> Option<Object> {
        let Origin::Dynamic(Resolver(handle)) = self.origin else { return None };
        // SAFETY: the handle lives as long as the method.
        unsafe { handle.target() }.map(Object::from)
    }

    /// The stub of this name that calls this method, and is kept as long. `write` is asked for it once.
    pub fn stub(self, name: &'static str, write: impl FnOnce() -> Result<(IlBuilder, Signature)>) -> Result<Method> {
        let make = || {
            let (il, signature) = write()?;
            let body = Some(Implementation::Il(il.finish()));
            let mut data = MethodData::generated(self.owner, name.into(), Origin::Generated, signature, body);
            data.lifetime = self.lifetime;
            self.collectible().inspect(|&owner| data.set_collectible(owner));
            Ok(self.keep(data))
        };
        self.recall_stub(name, make)
    }

    #[inline]
    pub(crate) fn recall_stub(self, name: &'static str, make: impl FnOnce() -> Result<Method>) -> Result<Method> {
        self.stub_memo().recall(|(known, stub)| (known == name).then_some(stub), || Ok((name, make()?)))
    }

    /// Keeps the method for as long as a stack trace that names it lives.
    pub(crate) fn outlive(self, thread: &Thread, trace: Object) {
        match self.collectible() {
            Some(owner) => owner.traces.add(trace, self.resolver(thread)),
            None => self.lifetime.outlive(trace),
        }
    }
}

impl Thread {
    /// Says that the program has dropped a dynamic method, so that it can be freed. Now and then this stops every thread.
    ///
    /// # Safety
    /// Its resolver is dead. Any pointer to the method, or to what it keeps, that will be used again is covered by a
    /// [`Hold`], by a frame of the method, or by the method's address on the stack of one of the runtime's threads.
    pub unsafe fn release_dynamic(&self, method: Method) {
        let all = &self.runtime().dynamic_methods;
        let (dropped, survivors) = &mut *all.dropped.lock();
        dropped.extend(all.in_use.lock().remove(&method));
        if dropped.len() >= 2 * *survivors + BATCH {
            self.free_unneeded(dropped);
            *survivors = dropped.len();
        }
    }

    /// Frees the dropped methods now if some hold a dead unit, which would otherwise wait for a whole batch.
    pub(crate) fn free_dropped_methods(&self) {
        let (dropped, survivors) = &mut *self.runtime().dynamic_methods.dropped.lock();
        if dropped.iter().any(|dynamic| !dynamic.method.lifetimes().into_iter().all(Lifetime::is_alive)) {
            self.free_unneeded(dropped);
            *survivors = dropped.len();
        }
    }

    fn free_unneeded(&self, dropped: &mut Vec<DynamicMethod>) {
        let owners: FxHashSet<_> = dropped.iter().map(|dynamic| dynamic.method.collectible()).collect();
        self.runtime().executor.abandon(&|method| owners.contains(&method.collectible()));
        let unused: Option<Vec<DynamicMethod>> = self.with_world_stopped(
            || true,
            |threads| {
                let (mut running, mut words) = (FxHashSet::default(), Vec::new());
                for thread in threads.iter().map(Member::thread) {
                    thread.copy_stack_words(&mut words);
                    thread.running_collectibles(|method| running.extend(method.collectible()));
                }
                words.sort_unstable();
                dropped.extract_if(.., |dynamic| !dynamic.is_needed(&running, &words)).collect()
            },
        );
        drop(unused);
    }
}
