//! The Rust values that scripts hold. Each is tied by a weak handle to an empty object, and dropped after the
//! collection that finds that object dead.

use ilrun_gc::{Generation, HandleKind};
use ilrun_vm::{Object, Result, Thread, Ty};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::any::Any;
use std::sync::Arc;

type Shared = Arc<dyn Any + Send + Sync>;
/// The address of a value, and the class that it is held as.
type Key = (usize, Ty);

#[derive(Default)]
pub struct Values(Mutex<Table>);

#[derive(Default)]
struct Table {
    /// The entries whose objects a young collection may find dead, and the rest.
    young: Vec<Entry>,
    old: Vec<Entry>,
    /// These two may name a dead object until the next sweep, so a hit is checked against its handle.
    by_object: FxHashMap<Object, (Handle, Shared)>,
    by_value: FxHashMap<Key, Handle>,
}

struct Entry {
    handle: Handle,
    object: Object,
    key: Key,
    value: Shared,
}

#[derive(Clone, Copy, PartialEq)]
struct Handle(usize);

impl Handle {
    fn target(self) -> Option<Object> {
        // SAFETY: the table holds only live handles, each the address of its target.
        unsafe { *(self.0 as *const Option<Object>) }
    }
}

/// Whether an object of this class is complete when no constructor has run.
pub fn can_hold_value(ty: Ty) -> bool {
    let is_empty = || ty.parent() == Some(ty.runtime().core().object) && ty.fields().all(|field| field.is_static());
    ty.is_named() && ty.is_sealed() && !ty.is_abstract() && is_empty()
}

/// All of these are for a thread that is running on the instance.
impl Values {
    pub fn value_of(&self, object: Object) -> Option<Shared> {
        let table = self.0.lock();
        table.by_object.get(&object).filter(|(handle, _)| handle.target().is_some()).map(|(_, value)| value.clone())
    }

    pub fn object_for(&self, thread: &Thread, ty: Ty, value: Shared) -> Result<Object> {
        let key = (Arc::as_ptr(&value).addr(), ty);
        let known = |table: &Table| table.by_value.get(&key)?.target();
        if let Some(object) = known(&self.0.lock()) {
            return Ok(object);
        }
        let object = thread.new_object(ty)?;
        let mut table = self.0.lock();
        Ok(known(&table).unwrap_or_else(|| {
            let handle = Handle(thread.runtime().heap.new_handle(HandleKind::WeakTrackResurrection, object.address()));
            table.by_value.insert(key, handle);
            table.by_object.insert(object, (handle, value.clone()));
            table.young.push(Entry { handle, object, key, value });
            object
        }))
    }

    pub fn sweep(&self, thread: &Thread, generation: Generation) {
        let (heap, mut dead) = (&thread.runtime().heap, Vec::new());
        let mut table = self.0.lock();
        let mut entries = std::mem::take(&mut table.young);
        if generation == Generation::Full {
            entries.append(&mut table.old);
        }
        for entry in entries {
            match entry.handle.target() {
                Some(object) if heap.is_old(object.address()) => table.old.push(entry),
                Some(_) => table.young.push(entry),
                None => {
                    if table.by_value.get(&entry.key) == Some(&entry.handle) {
                        table.by_value.remove(&entry.key);
                    }
                    if table.by_object.get(&entry.object).is_some_and(|(handle, _)| *handle == entry.handle) {
                        table.by_object.remove(&entry.object);
                    }
                    // SAFETY: nothing in the table names the handle any more.
                    unsafe { heap.free_handle(entry.handle.0) };
                    dead.push(entry.value);
                }
            }
        }
        drop(table);
        if !dead.is_empty() {
            // If a drop panics the instance stops, and this thread unwinds at its next poll.
            super::closure::drop_outside(thread, dead);
        }
    }
}
