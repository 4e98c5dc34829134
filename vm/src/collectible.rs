//! Methods that are freed before their runtime is: a `DynamicMethod`, with its stubs, IR and machine code.
//!
//! Each has an [owner](crate::arena) of its own, a [`Collectible`]. That ends in two steps. First the program drops
//! the method: the collector finds its resolver dead, and the finalizer thread calls [`Thread::release_dynamic`].
//! Later, with the world stopped, it is freed if nothing else needs it: no stack, no exception's trace and no [`Hold`].
//!
//! So whatever else outlasts a call, such as a profile or a cache, must hold or leave out a method that
//! [is collectible](Method::is_collectible). One that an observer has heard of is never freed.

use crate::arena::{Aliased, Arena, Ptr};
use crate::exec::safepoint::Member;
use crate::exec::stack_walk::Step;
use crate::stubs::IlBuilder;
use crate::{Implementation, Method, MethodData, Object, Origin, Resolver, Result, Signature, Thread, Ty};
use ilrun_gc::{Handle, HandleKind};
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};
use std::any::Any;
use std::ops::ControlFlow;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// About what a small method's IL, IR and bytecode take, which only a collection can give back.
const TYPICAL_SIZE: usize = 4 << 10;
/// Freeing stops every thread, so it waits until this many more methods have been dropped.
const BATCH: usize = 128;

/// All that is freed together.
pub(crate) struct Collectible {
    holds: AtomicU32,
    /// A dependent handle for each stack trace that names the method, which keeps the resolver alive meanwhile.
    traces: Mutex<Vec<Handle>>,
    arena: Arena,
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

/// Keeps a method from being freed.
pub struct Hold(Option<Ptr<Collectible>>);

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.inspect(|owner| _ = owner.holds.fetch_sub(1, Release));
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
            || self.method.collectible.is_some_and(|owner| running.contains(&owner))
            || self.method.stubs.entries().map(|(_, stub)| stub).chain([self.method]).any(is_on_stack)
            // SAFETY: the owner has these handles.
            || self.owner.traces.lock().iter().any(|&handle| unsafe { handle.target() }.is_some())
    }
}

impl Drop for DynamicMethod {
    fn drop(&mut self) {
        let runtime = self.method.runtime();
        runtime.heap.remove_external_bytes(TYPICAL_SIZE);
        let own = if let Origin::Dynamic(Resolver(handle)) = self.method.origin { Some(handle) } else { None };
        // SAFETY: these handles are the method's own, and it is going.
        self.owner.traces.lock().drain(..).chain(own).for_each(|handle| unsafe { runtime.heap.free_handle(handle) });
    }
}

impl Method {
    /// Makes the method for a `DynamicResolver`, which it does not keep alive.
    pub fn new_dynamic(class: Ty, name: String, signature: Signature, resolver: Object) -> Method {
        let runtime = class.runtime();
        let handle = runtime.heap.new_handle(HandleKind::WeakTrackResurrection, Some(resolver.in_heap()));
        // If a collection is now due, the next allocation finds that out.
        _ = runtime.heap.add_external_bytes(TYPICAL_SIZE);
        let mut data = MethodData::generated(class, name.into(), Origin::Dynamic(Resolver(handle)), signature, None);
        // SAFETY: the runtime has the owner, and drops it only when the method or the runtime has been released.
        let owner = unsafe {
            let (holds, traces) = Default::default();
            let owner = Aliased::from(Box::new(Collectible { holds, traces, arena: Arena::new() }));
            data.collectible = Some(Ptr::to(&*owner));
            owner
        };
        let method = owner.arena.keep(data);
        runtime.dynamic_methods.in_use.lock().insert(method, DynamicMethod { method, owner });
        method
    }

    /// Whether it may be freed before its runtime is.
    #[inline]
    pub fn is_collectible(self) -> bool {
        self.collectible.is_some()
    }

    /// The caller must be running the method, or be about to.
    pub fn hold(self) -> Hold {
        Hold(self.collectible.inspect(|owner| _ = owner.holds.fetch_add(1, Relaxed)))
    }

    /// Keeps a value, at a fixed address, for as long as this method is kept.
    pub fn keep<T: Any + Send + Sync>(self, value: T) -> Ptr<T> {
        self.collectible.as_ref().map_or(&self.runtime().arena, |owner| &owner.arena).keep(value)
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
            data.collectible = self.collectible;
            Ok(self.keep(data))
        };
        self.recall_stub(name, make)
    }

    #[inline]
    pub(crate) fn recall_stub(self, name: &'static str, make: impl FnOnce() -> Result<Method>) -> Result<Method> {
        self.stubs.recall(|(known, stub)| (known == name).then_some(stub), || Ok((name, make()?)))
    }

    /// Keeps the method for as long as a stack trace that names it lives.
    pub(crate) fn outlive(self, thread: &Thread, trace: Object) {
        let Some(owner) = self.collectible else { return };
        let heap = &self.runtime().heap;
        let mut traces = owner.traces.lock();
        // SAFETY: the owner has these handles, and the new one is a dependent one.
        unsafe {
            if traces.len() == traces.capacity() {
                traces.extract_if(.., |handle| handle.target().is_none()).for_each(|dead| heap.free_handle(dead));
                let alive = traces.len();
                traces.reserve(alive);
            }
            let handle = heap.new_handle(HandleKind::Dependent, Some(trace.in_heap()));
            heap.set_dependent(handle, self.resolver(thread).map(Object::in_heap));
            traces.push(handle);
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

    fn free_unneeded(&self, dropped: &mut Vec<DynamicMethod>) {
        let owners: FxHashSet<_> = dropped.iter().map(|dynamic| dynamic.method.collectible).collect();
        self.runtime().executor.abandon(&|method| owners.contains(&method.collectible));
        let unused: Option<Vec<DynamicMethod>> = self.with_world_stopped(
            || true,
            |threads| {
                let (mut running, mut words) = (FxHashSet::default(), Vec::new());
                for thread in threads.iter().map(Member::thread) {
                    thread.copy_stack_words(&mut words);
                    let _: ControlFlow<()> = thread.walk(|step| {
                        running.extend(if let Step::Frame(frame) = step { frame.method.collectible } else { None });
                        ControlFlow::Continue(())
                    });
                }
                words.sort_unstable();
                dropped.extract_if(.., |dynamic| !dynamic.is_needed(&running, &words)).collect()
            },
        );
        drop(unused);
    }
}
