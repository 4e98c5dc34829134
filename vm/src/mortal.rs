//! Methods that are freed before their runtime is: a `DynamicMethod`, with its stubs, IR and machine code.
//!
//! One is freed once the program has dropped it and nothing else needs it: no stack, no exception's trace and no
//! [`Hold`]. So whatever else outlasts a call, such as a profile or a cache, must leave out a method that
//! [is mortal](Method::is_mortal). One that an observer has heard of is never freed.

use crate::arena::{Arena, Ptr};
use crate::exec::safepoint::Member;
use crate::exec::stack_walk::Step;
use crate::stubs::IlBuilder;
use crate::{CompiledCode, Implementation, Method, MethodData, Object, Origin, Result, Signature, Thread, Ty};
use ilrun_gc::HandleKind;
use parking_lot::Mutex;
use rustc_hash::FxHashSet;
use std::any::Any;
use std::ops::ControlFlow;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// About what a small method's IL, IR and bytecode take, which only a collection can give back.
const TYPICAL_SIZE: usize = 4 << 10;

/// All that is freed together.
#[derive(Default)]
pub(crate) struct Lifetime {
    holds: AtomicU32,
    pub code: Mutex<Vec<Ptr<CompiledCode>>>,
    /// A dependent handle for each stack trace that names the method, which keeps the resolver alive meanwhile.
    traces: Mutex<Vec<usize>>,
    arena: Arena,
}

/// Owns a `DynamicMethod`. It must not outlive its runtime, and is dropped only by [`Thread::free_unused`] before that.
pub struct Mortal {
    pub method: Method,
    lifetime: Box<Lifetime>,
}

/// Keeps a method from being freed.
pub struct Hold(Option<Ptr<Lifetime>>);

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.inspect(|lifetime| _ = lifetime.holds.fetch_sub(1, Release));
    }
}

/// # Safety
/// The handle has not been freed.
unsafe fn target_of(handle: usize) -> Option<Object> {
    // SAFETY: a handle is the address of a reference.
    unsafe { (handle as *const Option<Object>).read_volatile() }
}

impl Mortal {
    /// Makes the method for a `DynamicResolver`, which it does not keep alive.
    pub fn new(owner: Ty, name: String, signature: Signature, resolver: Object) -> Mortal {
        let handle = owner.runtime().heap.new_handle(HandleKind::WeakTrackResurrection, resolver.address());
        // If a collection is now due, the next allocation finds that out.
        _ = owner.runtime().heap.add_external_bytes(TYPICAL_SIZE);
        let lifetime = Box::<Lifetime>::default();
        let mut data = MethodData::generated(owner, name.into(), Origin::Dynamic(handle), signature, None);
        data.lifetime = Some(Ptr::to(&*lifetime));
        Mortal { method: lifetime.arena.keep(data), lifetime }
    }

    /// Given the lifetimes that have frames, and all the words on the stacks.
    fn is_needed(&self, running: &FxHashSet<Ptr<Lifetime>>, words: &[usize]) -> bool {
        // A method that is about to be called has no frame yet.
        let is_on_stack = |method: Method| {
            let first = words.get(words.partition_point(|&word| word < method.address()));
            first.is_some_and(|word| word - method.address() < size_of::<MethodData>())
        };
        let lifetime = &*self.lifetime;
        lifetime.holds.load(Acquire) > 0
            || running.contains(&Ptr::to(lifetime))
            || self.method.stubs.entries().map(|(_, stub)| stub).chain([self.method]).any(is_on_stack)
            // SAFETY: the lifetime owns these handles.
            || lifetime.traces.lock().iter().any(|&handle| unsafe { target_of(handle) }.is_some())
    }
}

impl Drop for Mortal {
    fn drop(&mut self) {
        let runtime = self.method.runtime();
        runtime.heap.remove_external_bytes(TYPICAL_SIZE);
        self.lifetime.code.lock().iter().for_each(|&code| runtime.code.remove(code));
        let own = if let Origin::Dynamic(handle) = self.method.origin { Some(handle) } else { None };
        // SAFETY: these handles are the method's own, and it is going.
        self.lifetime.traces.lock().drain(..).chain(own).for_each(|handle| unsafe { runtime.heap.free_handle(handle) });
    }
}

impl Method {
    #[inline]
    pub fn is_mortal(self) -> bool {
        self.lifetime.is_some()
    }

    /// The caller must be running the method, or be about to.
    pub fn hold(self) -> Hold {
        Hold(self.lifetime.inspect(|lifetime| _ = lifetime.holds.fetch_add(1, Relaxed)))
    }

    /// Keeps a value, at a fixed address, for as long as this method is kept.
    pub fn keep<T: Any + Send + Sync>(self, value: T) -> Ptr<T> {
        self.lifetime.map_or(&self.runtime().arena, |lifetime| &lifetime.get().arena).keep(value)
    }

    /// The `DynamicResolver` of a `DynamicMethod`, until that has been collected.
    pub fn resolver(self) -> Option<Object> {
        // SAFETY: the handle lives as long as the method.
        if let Origin::Dynamic(handle) = self.origin { unsafe { target_of(handle) } } else { None }
    }

    /// The stub of this name that calls this method, and is kept as long. `write` is asked for it once.
    pub fn stub(self, name: &'static str, write: impl FnOnce() -> Result<(IlBuilder, Signature)>) -> Result<Method> {
        let make = || {
            let (il, signature) = write()?;
            let body = Some(Implementation::Il(il.finish()));
            let mut data = MethodData::generated(self.owner, name.into(), Origin::Generated, signature, body);
            data.lifetime = self.lifetime;
            Ok(self.keep(data))
        };
        self.recall_stub(name, make)
    }

    #[inline]
    pub(crate) fn recall_stub(self, name: &'static str, make: impl FnOnce() -> Result<Method>) -> Result<Method> {
        self.stubs.recall(|(known, stub)| (known == name).then_some(stub), || Ok((name, make()?)))
    }

    /// Keeps the method for as long as a stack trace that names it lives.
    pub(crate) fn outlive(self, trace: Object) {
        let Some(lifetime) = self.lifetime else { return };
        let heap = &self.runtime().heap;
        let mut traces = lifetime.traces.lock();
        // SAFETY: the lifetime owns these handles, and the new one is a dependent one.
        unsafe {
            if traces.len() == traces.capacity() {
                traces.extract_if(.., |handle| target_of(*handle).is_none()).for_each(|dead| heap.free_handle(dead));
                let alive = traces.len();
                traces.reserve(alive);
            }
            let handle = heap.new_handle(HandleKind::Dependent, trace.address());
            heap.set_dependent(handle, Object::address_of(self.resolver()));
            traces.push(handle);
        }
    }
}

impl Thread {
    /// Frees, of the methods that the program has dropped, those that nothing else needs. It stops every thread.
    pub fn free_unused(&self, dropped: &mut Vec<Mortal>) {
        let lifetimes: FxHashSet<_> = dropped.iter().map(|mortal| mortal.method.lifetime).collect();
        self.runtime().executor.abandon(&|method| lifetimes.contains(&method.lifetime));
        let unused: Option<Vec<Mortal>> = self.with_world_stopped(
            || true,
            |threads| {
                let (mut running, mut words) = (FxHashSet::default(), Vec::new());
                for thread in threads.iter().map(Member::thread) {
                    thread.copy_stack_words(&mut words);
                    let _: ControlFlow<()> = thread.walk(|step| {
                        running.extend(if let Step::Frame(frame) = step { frame.method.lifetime } else { None });
                        ControlFlow::Continue(())
                    });
                }
                words.sort_unstable();
                dropped.extract_if(.., |mortal| !mortal.is_needed(&running, &words)).collect()
            },
        );
        drop(unused);
    }
}
