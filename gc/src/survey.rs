//! Shows the graph of objects as a collection would see it, to those who explain what keeps an object alive.

use crate::address::Address;
use crate::handles::{Handle, HandleKind};
use crate::heap::{Generation, Heap};
use crate::object::ObjectRef;
use crate::roots::Tracer;
use crate::truce::Truce;

/// A look at a heap whose world is stopped.
pub struct Survey<'a> {
    heap: &'a Heap,
    _truce: Truce<'a>,
}

impl Heap {
    /// # Safety
    /// For as long as the result lasts, the world is stopped as for [`Heap::collect`], with every allocator retired.
    pub unsafe fn survey(&self) -> Survey<'_> {
        let mut truce = self.truce();
        truce.retire();
        self.finish_sweeping();
        Survey { heap: self, _truce: truce }
    }
}

impl Survey<'_> {
    /// The objects that some roots point into.
    pub fn resolve(&self, roots: impl FnOnce(&mut Tracer)) -> Vec<ObjectRef> {
        let mut tracer = Tracer::new(&self.heap.reservation);
        roots(&mut tracer);
        // SAFETY: the world is stopped, no block is on loan, and none is unswept.
        unsafe { tracer.resolve(&self.heap.reservation, &self.heap.state.lock().space, Generation::Full) }
    }

    /// Those that can refer to others.
    pub fn immortals(&self) -> Vec<ObjectRef> {
        // SAFETY: these are objects, which are never freed.
        self.heap.state.lock().space.immortals().iter().map(|&object| unsafe { ObjectRef::at(object) }).collect()
    }

    pub fn awaiting_finalization(&self) -> Vec<ObjectRef> {
        self.heap.finalizers.lock().queued().collect()
    }

    /// Each handle that has a target, with that and its dependent.
    pub fn handles(&self) -> Vec<(Handle, HandleKind, ObjectRef, Option<ObjectRef>)> {
        // SAFETY: the table's lock keeps the handles from being freed, and no collection can come.
        let read = |(handle, kind): (Handle, _)| unsafe { Some((handle, kind, handle.target()?, handle.dependent())) };
        self.heap.handles.lock().in_use().filter_map(read).collect()
    }

    /// Visits what an object refers to, the keeper of its type included.
    pub fn references(&self, object: ObjectRef, mut visit: impl FnMut(ObjectRef)) {
        object.references_in(object.extent(), |reference| reference.into_iter().for_each(&mut visit));
        object.keeper().into_iter().for_each(visit);
    }

    /// The offset of the first word of an object that `is_wanted`.
    pub fn find_word(&self, object: ObjectRef, is_wanted: impl Fn(Address) -> bool) -> Option<usize> {
        // SAFETY: the words lie within the object, and no thread is writing.
        (0..object.size())
            .step_by(size_of::<Address>())
            .find(|&at| is_wanted(unsafe { (object.address() + at).read() }))
    }
}
