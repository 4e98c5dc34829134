//! `GCHandle` and `DependentHandle`.

use crate::arguments::{Argument, ObjectSlot};
use ilrun_gc::{HandleKind, Heap};
use ilrun_vm::{Object, Ptr, Result, Runtime, Thread};

/// CoreLib keeps flags in a handle's low bits.
const TAGS: usize = 3;

/// A handle that the program owns, and is trusted not to have freed.
#[derive(Clone, Copy)]
struct Handle(usize);

impl Argument for Handle {
    type Raw = usize;
    const IS_PLAIN: bool = true;

    unsafe fn from_raw(raw: usize) -> Result<Handle> {
        Ok(Handle(raw & !TAGS))
    }
}

impl Handle {
    fn target(self) -> Option<Object> {
        // SAFETY: a live handle is the address of its target.
        unsafe { *(self.0 as *const Option<Object>) }
    }

    fn set_target(self, heap: &Heap, target: Option<Object>) {
        // SAFETY: the handle is live.
        unsafe { heap.set_handle(self.0, Object::address_of(target)) }
    }

    fn dependent(self, heap: &Heap) -> Option<Object> {
        // SAFETY: the handle is live, and keeps its dependent alive.
        unsafe { Object::from_address(heap.dependent(self.0)) }
    }

    fn set_dependent(self, heap: &Heap, dependent: Option<Object>) {
        // SAFETY: the handle is live, and only `DependentHandle` asks for this.
        unsafe { heap.set_dependent(self.0, Object::address_of(dependent)) }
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
        let runtime = target.runtime();
        Root { handle: Handle(runtime.heap.new_handle(kind, target.address())), runtime: runtime.pointer() }
    }

    pub fn target(&self) -> Option<Object> {
        self.handle.target()
    }
}

impl Drop for Root {
    fn drop(&mut self) {
        self.handle.free(&self.runtime.heap);
    }
}

fn heap(thread: &Thread) -> &Heap {
    &thread.runtime().heap
}

natives! {
    "System.Runtime.InteropServices.GCHandle" {
        fn _InternalAlloc(thread, target: Option<Object>, kind: u32) -> usize {
            use HandleKind::{Pinned, Strong, Weak, WeakTrackResurrection};
            heap(thread).new_handle([Weak, WeakTrackResurrection, Strong, Pinned][kind as usize], Object::address_of(target))
        }

        fn _InternalFree(thread, handle: Handle) -> bool {
            handle.free(heap(thread));
            true
        }

        fn InternalSet(thread, handle: Handle, target: Option<Object>) { handle.set_target(heap(thread), target) }

        fn InternalCompareExchange(thread, handle: Handle, target: Option<Object>, expected: Option<Object>) -> usize {
            // SAFETY: the handle is live.
            unsafe { heap(thread).compare_exchange_handle(handle.0, Object::address_of(target), Object::address_of(expected)) }
        }
    }

    "System.Runtime.DependentHandle" {
        fn InternalAlloc(thread, target: Option<Object>, dependent: Option<Object>) -> usize {
            let handle = Handle(heap(thread).new_handle(HandleKind::Dependent, Object::address_of(target)));
            handle.set_dependent(heap(thread), dependent);
            handle.0
        }

        fn InternalFree(thread, handle: Handle) -> bool {
            handle.free(heap(thread));
            true
        }

        fn InternalGetTargetAndDependent(thread, handle: Handle, dependent: ObjectSlot) -> Option<Object> {
            let target = handle.target();
            dependent.set(target.and_then(|_| handle.dependent(heap(thread))));
            target
        }

        fn InternalGetDependent(thread, handle: Handle) -> Option<Object> { handle.dependent(heap(thread)) }
        fn InternalSetDependent(thread, handle: Handle, dependent: Option<Object>) { handle.set_dependent(heap(thread), dependent) }
        fn InternalSetTargetToNull(thread, handle: Handle) { handle.set_target(heap(thread), None) }
    }
}
