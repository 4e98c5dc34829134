//! Calls into a script, and its tasks.

use crate::error::{ilrun_status, mismatch};
use crate::foreign::{create, ilrun_text, required, slice};
use crate::value::{give, ilrun_object, ilrun_value};
use ilrun::internal::{Dynamic, Variadic};
use ilrun::{Class, Function, Instance, Method, Result, Task, Warmth};
use std::mem::MaybeUninit;

/// A method, a constructor, the reader or writer of a field, or a delegate.
pub enum ilrun_function {
    Static(Function<Variadic>),
    Instance(Method<Variadic>),
}

fn class(instance: Option<&Instance>, name: &ilrun_text) -> Result<Class> {
    required(instance, "instance")?.class(name.required("class_name")?)
}

/// Finds a static method. To choose an overload, add its parameter types, as in `Add(int, int)`. A constructor is named
/// `.ctor`, and a field or property is the methods `get_Name` and `set_Name`. Listing fewer types leaves out
/// parameters that have defaults. The values of `ref` and `out` parameters follow the result, in an array if that makes
/// several.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_find_function(
    instance: Option<&Instance>,
    class_name: ilrun_text,
    name: ilrun_text,
    result: Option<&mut MaybeUninit<Option<Box<ilrun_function>>>>,
) -> ilrun_status {
    let find = || class(instance, &class_name)?.function(name.required("name")?).map(ilrun_function::Static);
    ilrun_status::of(|| create(result, find))
}

/// Finds an instance method, field or property in the same way. Its first argument is the object, and calls are virtual.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_find_method(
    instance: Option<&Instance>,
    class_name: ilrun_text,
    name: ilrun_text,
    result: Option<&mut MaybeUninit<Option<Box<ilrun_function>>>>,
) -> ilrun_status {
    let find = || class(instance, &class_name)?.method(name.required("name")?).map(ilrun_function::Instance);
    ilrun_status::of(|| create(result, find))
}

/// Makes a script's delegate callable.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_function_from_delegate(
    instance: Option<&Instance>,
    delegate: Option<&ilrun_object>,
    result: Option<&mut MaybeUninit<Option<Box<ilrun_function>>>>,
) -> ilrun_status {
    let cast = || required(delegate, "delegate")?.managed()?.cast(required(instance, "instance")?);
    ilrun_status::of(|| create(result, || cast().map(ilrun_function::Static)))
}

/// Calls it on this thread. `result` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ilrun_call(
    instance: Option<&Instance>,
    function: Option<&ilrun_function>,
    arguments: *const ilrun_value,
    count: usize,
    result: Option<&mut MaybeUninit<ilrun_value>>,
) -> ilrun_status {
    let call = || {
        let instance = required(instance, "instance")?;
        // SAFETY: the host's promise.
        let arguments = unsafe { slice(arguments, count, "arguments") }?;
        let arguments: Vec<_> = arguments.iter().map(ilrun_value::copy).collect::<Result<_>>()?;
        match (required(function, "function")?, &arguments[..]) {
            (ilrun_function::Static(function), all) => function.call(instance, all),
            (ilrun_function::Instance(method), [Dynamic::Object(this), rest @ ..]) => method.call(instance, this, rest),
            _ => Err(mismatch("a method's first argument must be an object of the script's")),
        }
    };
    ilrun_status::of(|| give(result, call))
}

/// Gets it and all that it reaches ready on this thread, and compiled if asked, so that its first call has no hitch.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_warm(
    instance: Option<&Instance>,
    function: Option<&ilrun_function>,
    compile: bool,
) -> ilrun_status {
    let warmth = if compile { Warmth::Compiled } else { Warmth::Prepared };
    ilrun_status::of(|| match (required(instance, "instance")?, required(function, "function")?) {
        (instance, ilrun_function::Static(function)) => function.warm(instance, warmth),
        (instance, ilrun_function::Instance(method)) => method.warm(instance, warmth),
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn ilrun_function_free(function: Option<Box<ilrun_function>>) {
    drop(function);
}

/// Gives the full name of the exact type of a script's object, as a string.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_object_class(
    object: Option<&ilrun_object>,
    result: Option<&mut MaybeUninit<ilrun_value>>,
) -> ilrun_status {
    let name = || Ok(Dynamic::String(required(object, "object")?.managed()?.class()?.name().to_owned()));
    ilrun_status::of(|| give(result, name))
}

fn as_task(instance: &Instance, task: Option<&ilrun_object>) -> Result<Task<Dynamic>> {
    required(task, "task")?.managed()?.cast(instance)
}

/// Tells whether a `Task` or `ValueTask` has ended, and then gives its result or its exception. `result` may be NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_task_poll(
    instance: Option<&Instance>,
    task: Option<&ilrun_object>,
    has_ended: Option<&mut MaybeUninit<bool>>,
    result: Option<&mut MaybeUninit<ilrun_value>>,
) -> ilrun_status {
    let poll = || {
        let (has_ended, instance) = (required(has_ended, "has_ended")?.write(true), required(instance, "instance")?);
        let value = as_task(instance, task)?.poll(instance)?;
        *has_ended = value.is_some();
        Ok(value.unwrap_or(Dynamic::Null))
    };
    ilrun_status::of(|| give(result, poll))
}

/// Waits for it, within the time limit. `result` may be NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_task_wait(
    instance: Option<&Instance>,
    task: Option<&ilrun_object>,
    result: Option<&mut MaybeUninit<ilrun_value>>,
) -> ilrun_status {
    let wait = |instance| as_task(instance, task)?.wait(instance);
    ilrun_status::of(|| give(result, || wait(required(instance, "instance")?)))
}

/// Makes each `await` in a call from this thread resume only in `ilrun_run_continuations`.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_capture_continuations(instance: Option<&Instance>) -> ilrun_status {
    ilrun_status::of(|| required(instance, "instance")?.capture_continuations())
}

/// Runs the continuations that are ready.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_run_continuations(instance: Option<&Instance>) -> ilrun_status {
    ilrun_status::of(|| required(instance, "instance")?.run_continuations().map(drop))
}
