//! Looks into a script's collections and classes.

use crate::error::ilrun_status;
use crate::foreign::{ilrun_text, required};
use crate::value::{give, ilrun_object, ilrun_value};
use ilrun::internal::{Dynamic, Spread};
use ilrun::{ErrorKind, Field, Instance, Object};
use std::mem::MaybeUninit;

fn objects(all: Vec<Object>) -> Dynamic {
    Dynamic::Array(all.into_iter().map(Dynamic::Object).collect())
}

/// Gives an array of the items of a list or any other sequence, or of the parts of a tuple. An entry of a dictionary is
/// an array of its key and its value.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_object_items(
    instance: Option<&Instance>,
    object: Option<&ilrun_object>,
    result: Option<&mut MaybeUninit<ilrun_value>>,
) -> ilrun_status {
    let list = || {
        let (instance, object) = (required(instance, "instance")?, required(object, "object")?.managed()?);
        match object.cast::<Vec<Spread>>(instance) {
            Ok(items) => Ok(Dynamic::Array(items.into_iter().map(|item| item.0).collect())),
            Err(error) if error.kind() != ErrorKind::Mismatch => Err(error),
            Err(error) => {
                Some(object.cast::<Spread>(instance)?.0).filter(|it| matches!(it, Dynamic::Array(_))).ok_or(error)
            }
        }
    };
    ilrun_status::of(|| give(result, list))
}

/// Gives an array with an array for each field and property: its name, its type's name, whether it is static, public and
/// writable, and an array of its attributes as objects.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_class_fields(
    instance: Option<&Instance>,
    class_name: ilrun_text,
    result: Option<&mut MaybeUninit<ilrun_value>>,
) -> ilrun_status {
    let describe = |field: Field| {
        let names = [field.name, field.type_name].map(Dynamic::String).into_iter();
        let flags = [field.is_static, field.is_public, field.is_writable].map(Dynamic::Bool);
        Dynamic::Array(names.chain(flags).chain([objects(field.attributes)]).collect())
    };
    let list = || required(instance, "instance")?.class(class_name.required("class_name")?)?.fields();
    ilrun_status::of(|| give(result, || Ok(Dynamic::Array(list()?.into_iter().map(describe).collect()))))
}

/// Gives an array of a class's attributes as objects.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_class_attributes(
    instance: Option<&Instance>,
    class_name: ilrun_text,
    result: Option<&mut MaybeUninit<ilrun_value>>,
) -> ilrun_status {
    let list = || required(instance, "instance")?.class(class_name.required("class_name")?)?.attributes().map(objects);
    ilrun_status::of(|| give(result, list))
}
