//! The host's own pointers, as objects that scripts hold.

use crate::error::{ilrun_status, mismatch};
use crate::foreign::{Data, ilrun_finalizer, ilrun_text, required};
use crate::value::{give, ilrun_object, ilrun_value};
use ilrun::internal::Dynamic;
use ilrun::{Instance, Result};
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

fn data_of(object: Option<&ilrun_object>) -> Result<Arc<Data>> {
    let data = if let Dynamic::Host(value) = &required(object, "object")?.0 { value.clone().downcast() } else { None };
    data.ok_or_else(|| mismatch("the object does not wrap a pointer of the host's"))
}

/// Wraps a pointer for scripts to hold, as an object of a sealed class that has no fields. The finalizer runs when the
/// host has freed its handles to it, and those objects have been collected. Keep a script's callbacks and objects with
/// `ilrun_set_user_value`, and not in `data`.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_object_from_data(data: *mut c_void, finalizer: ilrun_finalizer) -> Box<ilrun_object> {
    ilrun_object_from_sized_data(data, 0, finalizer)
}

/// The same, for data whose finalizer frees `size` bytes. Those bring the next collection nearer, as if the script had
/// allocated them.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_object_from_sized_data(
    data: *mut c_void,
    size: usize,
    finalizer: ilrun_finalizer,
) -> Box<ilrun_object> {
    let data = Data::new(data, finalizer);
    data.size.store(size, Relaxed);
    Box::new(ilrun_object(Dynamic::Host(Arc::new(data))))
}

/// Says that the data which an object wraps has grown or shrunk to `size` bytes.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_set_size(
    instance: Option<&Instance>,
    object: Option<&ilrun_object>,
    size: usize,
) -> ilrun_status {
    ilrun_status::of(|| {
        let (instance, data) = (required(instance, "instance")?, data_of(object)?);
        data.size.store(size, Relaxed);
        instance.remeasure(&data)
    })
}

/// The pointer that it wraps, or NULL if it is another kind of object.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_object_data(object: &ilrun_object) -> *mut c_void {
    data_of(Some(object)).map_or(std::ptr::null_mut(), |data| data.pointer())
}

/// Attaches a value to an object that wraps a pointer, under a name, for as long as the script or the host holds that
/// object. Unlike a handle, it is collected with the object even if it leads back there, as a callback often does. It
/// may be an object, a string, a number or a bool. Null removes it.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_set_user_value(
    instance: Option<&Instance>,
    object: Option<&ilrun_object>,
    name: ilrun_text,
    value: ilrun_value,
) -> ilrun_status {
    ilrun_status::of(|| {
        let (instance, owner, name) = (required(instance, "instance")?, data_of(object)?, name.required("name")?);
        match value.copy()? {
            Dynamic::Null => instance.remove_user_value(&owner, name),
            value => instance.set_user_value(&owner, name, &value),
        }
    })
}

/// Gives what was attached under that name in this instance, or null.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_user_value(
    instance: Option<&Instance>,
    object: Option<&ilrun_object>,
    name: ilrun_text,
    result: Option<&mut MaybeUninit<ilrun_value>>,
) -> ilrun_status {
    let find = || required(instance, "instance")?.user_value(&data_of(object)?, name.required("name")?);
    ilrun_status::of(|| give(result, || Ok(find()?.unwrap_or(Dynamic::Null))))
}
