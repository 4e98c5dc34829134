//! `GCHandle` and `DependentHandle`.
//!
//! The program holds the heap's own handle, which is the address of a word that holds the target. CoreLib relies on
//! that: it reads a target by following the address, with no call, and keeps flags in the low bits. Stores come here,
//! so that the heap hears of them.

use crate::arguments::{Argument, ObjectSlot};
use ilrun_gc::{Address, HandleKind, Heap};
use ilrun_vm::{Object, Ptr, Result, Runtime, Thread};

/// CoreLib keeps flags in a handle's low bits.
const TAGS: usize = 3;

/// A handle that the program owns, and is trusted not to have freed.
#[derive(Clone, Copy)]
struct Handle(ilrun_gc::Handle);

impl Argument for Handle {
    type Raw = usize;
    const IS_PLAIN: bool = true;

    unsafe fn from_raw(raw: usize) -> Result<Handle> {
        // SAFETY: CoreLib checks that a handle is allocated before it passes it.
        Ok(Handle(unsafe { ilrun_gc::Handle::from_address(Address::new(raw & !TAGS)).unwrap_unchecked() }))
    }
}

impl Handle {
    fn new(heap: &Heap, kind: HandleKind, target: Option<Object>) -> Handle {
        Handle(heap.new_handle(kind, target.map(Object::in_heap)))
    }

    fn address(self) -> usize {
        self.0.address().as_usize()
    }

    fn target(self) -> Option<Object> {
        // SAFETY: the handle is live.
        unsafe { self.0.target() }.map(Object::from)
    }

    fn set_target(self, heap: &Heap, target: Option<Object>) {
        // SAFETY: the handle is live.
        unsafe { heap.set_handle(self.0, target.map(Object::in_heap)) }
    }

    fn dependent(self) -> Option<Object> {
        // SAFETY: the handle is live, and keeps its dependent alive.
        unsafe { self.0.dependent() }.map(Object::from)
    }

    fn set_dependent(self, heap: &Heap, dependent: Option<Object>) {
        // SAFETY: the handle is live, and only `DependentHandle` asks for this.
        unsafe { heap.set_dependent(self.0, dependent.map(Object::in_heap)) }
    }

    fn free(self, heap: &Heap) {
        // SAFETY: the handle is live, and its owner is done with it.
        unsafe { heap.free_handle(self.0) }
    }
}

/// A handle that Rust code owns. It must not outlive its runtime.
pub struct Root {
    handle: Handle,
    runtime: Ptr<Runtime>,
}

impl Root {
    pub fn new(kind: HandleKind, target: Object) -> Root {
        let (runtime, kind) = (target.runtime(), if kind == HandleKind::Strong { HandleKind::Runtime } else { kind });
        Root { handle: Handle::new(&runtime.heap, kind, Some(target)), runtime: runtime.pointer() }
    }

    pub fn target(&self) -> Option<Object> {
        self.handle.target()
    }

    /// As [`Root::target`], but any thread may ask, and no stack is left with the object.
    pub fn has_target(&self) -> bool {
        // SAFETY: the handle is live.
        unsafe { self.handle.0.has_target() }
    }

    pub fn handle(&self) -> ilrun_gc::Handle {
        self.handle.0
    }
}

impl Drop for Root {
    fn drop(&mut self) {
        // What a method owns is dropped after the heap.
        if !self.runtime.is_being_dropped() {
            self.handle.free(&self.runtime.heap);
        }
    }
}

fn heap(thread: &Thread) -> &Heap {
    &thread.runtime().heap
}

natives! {
    "System.Runtime.InteropServices.GCHandle" {
        fn _InternalAlloc(thread, target: Option<Object>, kind: u32) -> usize {
            use HandleKind::{Pinned, Strong, Weak, WeakTrackResurrection};
            Handle::new(heap(thread), [Weak, WeakTrackResurrection, Strong, Pinned][kind as usize], target).address()
        }

        fn _InternalFree(thread, handle: Handle) -> bool {
            handle.free(heap(thread));
            true
        }

        fn InternalSet(thread, handle: Handle, target: Option<Object>) { handle.set_target(heap(thread), target) }

        fn InternalCompareExchange(thread, handle: Handle, target: Option<Object>, expected: Option<Object>) -> Option<Object> {
            let [target, expected] = [target, expected].map(|object| object.map(Object::in_heap));
            // SAFETY: the handle is live.
            unsafe { heap(thread).compare_exchange_handle(handle.0, target, expected) }.map(Object::from)
        }
    }

    "System.Runtime.DependentHandle" {
        fn InternalAlloc(thread, target: Option<Object>, dependent: Option<Object>) -> usize {
            let handle = Handle::new(heap(thread), HandleKind::Dependent, target);
            handle.set_dependent(heap(thread), dependent);
            handle.address()
        }

        fn InternalFree(thread, handle: Handle) -> bool {
            handle.free(heap(thread));
            true
        }

        fn InternalGetTargetAndDependent(_thread, handle: Handle, dependent: ObjectSlot) -> Option<Object> {
            let target = handle.target();
            dependent.set(target.and_then(|_| handle.dependent()));
            target
        }

        fn InternalGetDependent(_thread, handle: Handle) -> Option<Object> { handle.dependent() }
        fn InternalSetDependent(thread, handle: Handle, dependent: Option<Object>) { handle.set_dependent(heap(thread), dependent) }
        fn InternalSetTargetToNull(thread, handle: Handle) { handle.set_target(heap(thread), None) }
    }
}
