//! Lets a host's object hold a script's objects in a way that the collector can see through.

use super::HostValue;
use crate::value::{Attempt, Crossing, Dynamic, Failure};
use crate::{Function, HostClass, Instance, Object, Result, Signature, Task, Value};
use std::sync::Arc;

/// What can be a [user value](Instance::set_user_value): an [`Object`], a `String`, a [`Task`], a [`Function`] that is
/// a script's delegate, or the `Arc` of another [`HostClass`].
pub trait UserValue: Value {
    #[doc(hidden)]
    fn to_object(&self, cx: Crossing) -> Attempt<ilrun_vm::Object> {
        as_object(self, cx)
    }

    #[doc(hidden)]
    fn from_object(cx: Crossing, object: ilrun_vm::Object) -> Attempt<Self> {
        crate::script::cast(cx, object)
    }
}

fn as_object(value: &impl Value, cx: Crossing) -> Attempt<ilrun_vm::Object> {
    let (ty, mut object) = (cx.thread.runtime().core().object, 0_usize);
    // SAFETY: each of these types stores a reference or refuses, and a local keeps that alive.
    unsafe {
        value.store(cx, ty, (&raw mut object).cast()).and_then(|()| cx.load_object(ty, (&raw const object).cast()))
    }
}

impl UserValue for Object {}
impl UserValue for String {}
impl<T: Value> UserValue for Task<T> {}

impl<S: Signature> UserValue for Function<S> {
    fn to_object(&self, cx: Crossing) -> Attempt<ilrun_vm::Object> {
        let refuse =
            || Failure::mismatch("the function is not a delegate. It keeps nothing alive, so a field may hold it");
        Ok(self.delegate.as_ref().ok_or_else(refuse)?.target(cx)?)
    }
}

impl<T: HostClass> UserValue for Arc<T> {
    fn to_object(&self, cx: Crossing) -> Attempt<ilrun_vm::Object> {
        Ok(cx.instance.host().values.anchor_for(cx.thread, self.clone())?)
    }

    fn from_object(cx: Crossing, object: ilrun_vm::Object) -> Attempt<Arc<T>> {
        let value = cx.instance.host().values.value_of(object).and_then(|value| value.downcast());
        value.ok_or_else(|| Failure::mismatch(format!("the user value is not a {}", T::NAME)))
    }
}

impl UserValue for Dynamic {
    fn to_object(&self, cx: Crossing) -> Attempt<ilrun_vm::Object> {
        let Dynamic::Host(value) = self else { return as_object(self, cx) };
        Ok(cx.instance.host().values.anchor_for(cx.thread, value.clone())?)
    }

    fn from_object(cx: Crossing, object: ilrun_vm::Object) -> Attempt<Dynamic> {
        // SAFETY: this is the address of a reference.
        let load = || unsafe { Dynamic::load(cx, cx.thread.runtime().core().object, (&raw const object).cast()) };
        cx.instance.host().values.value_of(object).map_or_else(load, |value| Ok(Dynamic::Host(value)))
    }
}

/// In these, `owner` is the `Arc` of a [`HostClass`].
impl Instance {
    /// Attaches a value to a host object under a name, for as long as the script or the host holds that object.
    ///
    /// This is how a host object keeps a callback. A [`Function`] or an [`Object`] in one of its fields is a root, so a
    /// callback there that captured the object would keep both alive. A user value is collected with its owner.
    pub fn set_user_value(&self, owner: &Arc<impl HostValue>, name: &str, value: &impl UserValue) -> Result<()> {
        self.cross(|cx| Ok(self.host().values.attach(cx.thread, owner.clone(), name, value.to_object(cx)?)?))
    }

    /// The user value of this name, if the object has one in this instance.
    pub fn user_value<T: UserValue>(&self, owner: &Arc<impl HostValue>, name: &str) -> Result<Option<T>> {
        self.cross(|cx| {
            let object = self.host().values.attached(cx.thread, &**owner, name);
            object.map(|object| T::from_object(cx, object)).transpose()
        })
    }

    /// Detaches the user value of this name, if there is one.
    pub fn remove_user_value(&self, owner: &Arc<impl HostValue>, name: &str) -> Result<()> {
        self.enter(|thread| {
            self.host().values.detach(thread, &**owner, name);
            Ok(())
        })
    }

    /// Asks a host object that has grown or shrunk for its [`HostClass::external_bytes`] again.
    pub fn remeasure(&self, owner: &Arc<impl HostValue>) -> Result<()> {
        self.enter(|thread| self.host().values.remeasure(thread, &**owner))
    }
}
