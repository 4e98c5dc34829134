//! The host's functions, which scripts call.

use crate::error::ilrun_status;
use crate::foreign::{Data, ilrun_finalizer, ilrun_text, required};
use crate::value::{give, ilrun_object, ilrun_value, ilrun_value_free};
use ilrun::internal::{Dynamic, Variadic};
use ilrun::{Api, Closure, HostFunction, Instance, Result};
use std::ffi::c_void;
use std::mem::MaybeUninit;

/// What a host offers its scripts.
pub struct ilrun_api(pub Api);

/// Takes a callback's result, through `ilrun_return`.
pub struct ilrun_reply(pub Dynamic);

/// A function of the host's. The arguments, which start with any `this`, last until it returns. It may call back in.
/// The bytes of a `Span<T>` are the script's own, and may be written to.
/// An error that it returns is ilrun's to free, and becomes an exception in the script.
pub type ilrun_callback = Option<
    extern "C" fn(
        data: *mut c_void,
        instance: &Instance,
        arguments: *const ilrun_value,
        count: usize,
        reply: &mut ilrun_reply,
    ) -> ilrun_status,
>;

fn host_function(callback: ilrun_callback, data: Data) -> Result<impl HostFunction<Variadic, Signature = Variadic>> {
    let callback = required(callback, "callback")?;
    Ok(move |instance: &Instance, arguments: Vec<Dynamic>| {
        let is_lent: Vec<_> = arguments.iter().map(|argument| matches!(argument, Dynamic::Lent(..))).collect();
        let mut arguments: Vec<_> = arguments.into_iter().map(ilrun_value::owning).collect();
        let mut reply = ilrun_reply(Dynamic::Null);
        let status = callback(data.pointer(), instance, arguments.as_ptr(), arguments.len(), &mut reply);
        let owned = arguments.iter_mut().zip(is_lent).filter(|(_, is_lent)| !is_lent);
        // SAFETY: ilrun made them, and only lent them.
        owned.for_each(|(argument, _)| unsafe { ilrun_value_free(Some(argument)) });
        status.into_result().map(|()| reply.0)
    })
}

/// Copies a callback's result, as in `return ilrun_return(reply, ilrun_int(42));`.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_return(reply: Option<&mut ilrun_reply>, value: ilrun_value) -> ilrun_status {
    ilrun_status::of(|| {
        required(reply, "reply")?.0 = value.copy()?;
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn ilrun_api_new() -> Box<ilrun_api> {
    Box::new(ilrun_api(Api::new()))
}

/// Adds a method to a class, by its declaration in C#: `static int Add(int a, int b)`, `float Speed { get }` or
/// `static Path operator +(Path a, Path b)`. A class with an instance method or an operator
/// is one for `ilrun_object_from_data`. If this fails, the finalizer runs at once.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_api_function(
    api: Option<&mut ilrun_api>,
    class_name: ilrun_text,
    declaration: ilrun_text,
    callback: ilrun_callback,
    data: *mut c_void,
    finalizer: ilrun_finalizer,
) -> ilrun_status {
    ilrun_status::of(|| {
        let function = host_function(callback, Data::new(data, finalizer))?;
        let (class, declaration) = (class_name.required("class_name")?, declaration.required("declaration")?);
        required(api, "api")?.0.variadic(class, declaration, function).map(drop)
    })
}

/// Adds C# to the declarations, such as the structs that they mention.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_api_source(api: Option<&mut ilrun_api>, source: ilrun_text) -> ilrun_status {
    ilrun_status::of(|| {
        required(api, "api")?.0.source(source.required("source")?);
        Ok(())
    })
}

/// Gives the C# that declares it all, as a string.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_api_declarations(
    api: Option<&ilrun_api>,
    result: Option<&mut MaybeUninit<ilrun_value>>,
) -> ilrun_status {
    ilrun_status::of(|| give(result, || Ok(Dynamic::String(required(api, "api")?.0.declarations()))))
}

#[unsafe(no_mangle)]
pub extern "C" fn ilrun_api_free(api: Option<Box<ilrun_api>>) {
    drop(api);
}

/// Wraps a callback, to pass for a delegate of any type. It gives NULL if the callback is NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_object_from_callback(
    callback: ilrun_callback,
    data: *mut c_void,
    finalizer: ilrun_finalizer,
) -> Option<Box<ilrun_object>> {
    let function = host_function(callback, Data::new(data, finalizer)).ok()?;
    Some(Box::new(ilrun_object(Dynamic::Closure(Closure::new(function)))))
}
