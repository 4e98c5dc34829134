//! The Rust values that scripts hold. Each is dropped after the collection that finds all its *faces* dead.
//!
//! A face is an empty object that stands for the value: one for each class that it is held as, since every assembly has
//! its own declarations. The face of class `object` is the *anchor*. Dependent handles lead from the other faces to the
//! anchor, and from the anchor to the user values, so the collector sees a cycle through those as it does any other.
//! While the host has a share in the value too, the anchor is a root.

use super::closure::{drop_outside, outside};
use ilrun_gc::{Address, Generation, HandleKind, Heap, Tracer};
use ilrun_vm::{Object, Result, Thread, Ty};
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use std::any::Any;
use std::sync::Arc;

/// What scripts can hold: a [`HostClass`](crate::HostClass), a closure, or a pointer of a C host's.
pub trait HostValue: Any + Send + Sync {
    /// How much memory dropping it would free.
    fn size(&self) -> usize {
        0
    }
}

pub type Shared = Arc<dyn HostValue>;

impl dyn HostValue {
    pub fn downcast<T: HostValue>(self: Arc<Self>) -> Option<Arc<T>> {
        (self as Arc<dyn Any + Send + Sync>).downcast().ok()
    }
}

/// The address of a value.
type Key = usize;

fn key_of(value: &dyn HostValue) -> Key {
    std::ptr::from_ref(value).addr()
}

/// No host's value is larger, and the collector's sums of such sizes cannot overflow.
const LARGEST_SIZE: usize = 1 << 40;

#[derive(Default)]
pub struct Values(Mutex<Table>);

#[derive(Default)]
struct Table {
    entries: FxHashMap<Key, Entry>,
    /// Those with a face that a young collection may find dead.
    young: FxHashSet<Key>,
    /// This may name a dead face until the next sweep, so a hit is checked against its handle.
    by_face: FxHashMap<Address, (Handle, Key)>,
}

struct Entry {
    /// The table's only share.
    value: Shared,
    size: usize,
    faces: SmallVec<[Face; 1]>,
    user_values: FxHashMap<Box<str>, Handle>,
}

struct Face {
    class: Ty,
    address: Address,
    handle: Handle,
}

/// A dependent handle. The table frees each only as it forgets it.
#[derive(Clone, Copy, PartialEq)]
struct Handle(ilrun_gc::Handle);

impl Handle {
    fn new(heap: &Heap, target: Object) -> Handle {
        Handle(heap.new_handle(HandleKind::Dependent, Some(target.in_heap())))
    }

    fn target(self) -> Option<Object> {
        // SAFETY: the handle is live.
        unsafe { self.0.target() }.map(Object::from)
    }

    fn dependent(self) -> Option<Object> {
        // SAFETY: the handle is live, and holds null or an object.
        unsafe { self.0.dependent() }.map(Object::from)
    }

    fn set_dependent(self, heap: &Heap, object: Object) {
        // SAFETY: the handle is live.
        unsafe { heap.set_dependent(self.0, Some(object.in_heap())) }
    }

    fn free(self, heap: &Heap) {
        // SAFETY: the table has just forgotten it.
        unsafe { heap.free_handle(self.0) }
    }
}

impl Entry {
    fn face(&self, is_wanted: impl Fn(Ty) -> bool) -> Option<Object> {
        // The class of a dead face may have been unloaded.
        self.faces.iter().find_map(|face| face.handle.target().filter(|_| is_wanted(face.class)))
    }

    fn anchor(&self) -> Option<Object> {
        self.face(|class| class == class.runtime().core().object)
    }

    /// Gives its growth, for the caller to count once it has unlocked the table, since that may collect.
    fn resize(&mut self, heap: &Heap, size: usize) -> Option<usize> {
        let old = std::mem::replace(&mut self.size, size);
        if size < old {
            heap.remove_external_bytes(old - size);
        }
        (size > old).then(|| size - old)
    }
}

/// Whether an object of this class is complete when no constructor has run.
pub fn can_hold_value(ty: Ty) -> bool {
    let is_empty = || ty.parent() == Some(ty.runtime().core().object) && ty.fields().all(|field| field.is_static());
    ty.is_named() && ty.is_sealed() && !ty.is_abstract() && is_empty()
}

fn measure(thread: &Thread, value: &dyn HostValue) -> Result<usize> {
    outside(thread, || value.size().min(LARGEST_SIZE))
}

/// All of these are for a thread that is running on the instance.
impl Values {
    pub fn value_of(&self, object: Object) -> Option<Shared> {
        let table = self.0.lock();
        let (_, key) =
            table.by_face.get(&object.in_heap().address()).filter(|(handle, _)| handle.target().is_some())?;
        Some(table.entries[key].value.clone())
    }

    /// The value's face of this class.
    pub fn object_for(&self, thread: &Thread, class: Ty, value: Shared) -> Result<Object> {
        let (key, heap) = (key_of(&*value), &thread.runtime().heap);
        let known = self.0.lock().entries.get(&key).map(|entry| (entry.size, entry.face(|other| other == class)));
        let size = match known {
            Some((_, Some(object))) => return Ok(object),
            Some((size, None)) => size,
            None => measure(thread, &*value)?,
        };
        let object = thread.new_object(class)?;
        let mut table = self.0.lock();
        let Table { entries, young, by_face } = &mut *table;
        let new = || Entry { value, size: 0, faces: SmallVec::new(), user_values: FxHashMap::default() };
        let entry = entries.entry(key).or_insert_with(new);
        if let Some(rival) = entry.face(|other| other == class) {
            return Ok(rival);
        }
        let handle = Handle::new(heap, object);
        let address = object.in_heap().address();
        entry.faces.push(Face { class, address, handle });
        if let Some(anchor) = entry.anchor() {
            entry.faces.iter().for_each(|face| face.handle.set_dependent(heap, anchor));
        }
        let growth = entry.resize(heap, size);
        by_face.insert(address, (handle, key));
        young.insert(key);
        drop(table);
        growth.inspect(|&bytes| thread.add_external_bytes(bytes));
        Ok(object)
    }

    pub fn anchor_for(&self, thread: &Thread, value: Shared) -> Result<Object> {
        self.object_for(thread, thread.runtime().core().object, value)
    }

    pub fn attach(&self, thread: &Thread, owner: Shared, name: &str, value: Object) -> Result<()> {
        let (key, heap) = (key_of(&*owner), &thread.runtime().heap);
        let anchor = self.anchor_for(thread, owner)?;
        let handle = Handle::new(heap, anchor);
        handle.set_dependent(heap, value);
        let mut table = self.0.lock();
        let entry = table.entries.get_mut(&key).expect("its anchor is alive");
        entry.user_values.insert(name.into(), handle).inspect(|old| old.free(heap));
        Ok(())
    }

    pub fn attached(&self, _: &Thread, owner: &dyn HostValue, name: &str) -> Option<Object> {
        self.0.lock().entries.get(&key_of(owner))?.user_values.get(name)?.dependent()
    }

    pub fn detach(&self, thread: &Thread, owner: &dyn HostValue, name: &str) {
        let handle = self.0.lock().entries.get_mut(&key_of(owner)).and_then(|entry| entry.user_values.remove(name));
        handle.inspect(|handle| handle.free(&thread.runtime().heap));
    }

    pub fn remeasure(&self, thread: &Thread, value: &dyn HostValue) -> Result<()> {
        let (size, heap) = (measure(thread, value)?, &thread.runtime().heap);
        let growth = self.0.lock().entries.get_mut(&key_of(value)).and_then(|entry| entry.resize(heap, size));
        growth.inspect(|&bytes| thread.add_external_bytes(bytes));
        Ok(())
    }

    /// Names the anchors whose user values the host can still ask for. The world is stopped.
    pub fn trace(&self, tracer: &mut Tracer, generation: Generation) {
        let table = self.0.lock();
        let entries = table.concerned(generation).into_iter().map(|key| &table.entries[&key]);
        let hosts = entries.filter(|entry| !entry.user_values.is_empty() && Arc::strong_count(&entry.value) > 1);
        hosts.filter_map(Entry::anchor).for_each(|anchor| tracer.reference(Some(anchor.in_heap())));
    }

    pub fn sweep(&self, thread: &Thread, generation: Generation) {
        let mut table = self.0.lock();
        let keys = table.concerned(generation);
        table.young.clear();
        let dead: Vec<Shared> = keys.into_iter().filter_map(|key| table.sweep_entry(thread, key)).collect();
        drop(table);
        if !dead.is_empty() {
            // If a drop panics the instance stops, and this thread unwinds at its next poll.
            drop_outside(thread, dead);
        }
    }
}

impl Table {
    fn concerned(&self, generation: Generation) -> Vec<Key> {
        match generation {
            Generation::Young => self.young.iter().copied().collect(),
            Generation::Middle | Generation::Full => self.entries.keys().copied().collect(),
        }
    }

    /// Forgets a value's dead faces, and gives the value if it has no other.
    fn sweep_entry(&mut self, thread: &Thread, key: Key) -> Option<Shared> {
        let (heap, entry) = (&thread.runtime().heap, self.entries.get_mut(&key)?);
        entry.faces.retain(|face| {
            let target = face.handle.target();
            if target.is_none() {
                if self.by_face.get(&face.address).is_some_and(|&(handle, _)| handle == face.handle) {
                    self.by_face.remove(&face.address);
                }
                face.handle.free(heap);
            } else if target.is_some_and(|object| !heap.is_old(object.in_heap())) {
                self.young.insert(key);
            }
            target.is_some()
        });
        if !entry.faces.is_empty() {
            return None;
        }
        entry.resize(heap, 0);
        entry.user_values.values().for_each(|handle| handle.free(heap));
        self.entries.remove(&key).map(|entry| entry.value)
    }
}
