//! Keeps a script's objects alive for the host.

use super::Class;
use crate::instance::Owner;
use crate::value::{Attempt, Crossing, Failure, Names, readable};
use crate::{Instance, Result, Value};
use ilrun_gc::{Handle, HandleKind};
use ilrun_vm::Rooted;
use ilrun_vm::offsets;
use std::fmt;
use std::sync::Arc;

/// An object in an [`Instance`], which is not collected while a clone of this exists. Two are equal if they are the
/// same object.
#[derive(Clone)]
pub struct Object(Arc<Root>);

struct Root {
    owner: Owner,
    handle: Handle,
    /// Objects never move.
    target: Rooted,
}

impl Drop for Root {
    fn drop(&mut self) {
        // If the instance is gone, so is the handle.
        let _ = self.owner.with(|instance| {
            // SAFETY: the handle is this heap's, and is freed only here.
            unsafe { instance.runtime.heap.free_handle(self.handle) };
            Ok(())
        });
    }
}

impl Object {
    /// The calling thread must be running on the instance.
    pub(crate) fn new(instance: &Instance, target: ilrun_vm::Object) -> Object {
        let handle = instance.runtime.heap.new_handle(HandleKind::Host, Some(target.in_heap()));
        // SAFETY: the handle is freed with this, which lends the target only while the instance lives.
        let target = unsafe { Rooted::new(target) };
        Object(Arc::new(Root { owner: instance.owner(), handle, target }))
    }

    #[inline]
    pub(crate) fn target(&self, cx: Crossing) -> Result<ilrun_vm::Object> {
        self.0.owner.check(cx.instance).map(|()| self.0.target.on(cx.thread))
    }

    /// Its exact type.
    pub fn class(&self) -> Result<Class> {
        self.0.owner.with(|instance| Ok(Class::new(instance, self.0.target.ty())))
    }

    /// Reads a field or a property. To do so often, keep the [`Class::method`] named `get_` and the name.
    pub fn get<T: Value>(&self, instance: &Instance, name: &str) -> Result<T> {
        self.class()?.method::<fn() -> T>(&format!("get_{name}"))?.call(instance, self)
    }

    /// Writes a field or a property. To do so often, keep the [`Class::method`] named `set_` and the name.
    pub fn set<T: Value>(&self, instance: &Instance, name: &str, value: T) -> Result<()> {
        self.class()?.method::<fn(T)>(&format!("set_{name}"))?.call(instance, self, value)
    }

    /// Converts it to what it really is: a boxed number or struct, a string, an array, a delegate or a task.
    pub fn cast<T: Value>(&self, instance: &Instance) -> Result<T> {
        instance.cross(|cx| cast(cx, self.target(cx)?))
    }

    /// Calls its `ToString`.
    pub fn to_string(&self, instance: &Instance) -> Result<String> {
        let to_string = instance.class("System.Object")?.method::<fn() -> Option<String>>("ToString")?;
        to_string.call(instance, self).map(Option::unwrap_or_default)
    }
}

/// See [`Object::cast`].
pub(crate) fn cast<T: Value>(cx: Crossing, object: ilrun_vm::Object) -> Attempt<T> {
    let Some(ty) = object.ty().ancestry().find(|&ty| T::fit(ty).holds()) else {
        let wanted = readable(&T::spell(&mut Names::default()));
        return Err(Failure::mismatch(format!("the object is a {}, and not a {wanted}", object.ty())));
    };
    let from = if ty.is_value_type() { object.at(offsets::DATA).cast_const() } else { (&raw const object).cast() };
    // SAFETY: this is the address of a value of the type, which a handle keeps alive.
    unsafe { T::load(cx, ty, from) }
}

impl PartialEq for Object {
    fn eq(&self, other: &Object) -> bool {
        self.0.target == other.0.target && self.0.owner == other.0.owner
    }
}

impl Eq for Object {}

impl std::hash::Hash for Object {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.0.target.hash(state);
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Object").field(&self.class().as_ref().map_or("dropped", Class::name)).finish()
    }
}
