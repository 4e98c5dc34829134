//! Instances, their limits, and their assemblies.

use crate::engine::ilrun_engine;
use crate::error::ilrun_status;
use crate::foreign::{create, ilrun_text, required, slice};
use crate::options::ilrun_options;
use crate::value::{give, ilrun_value};
use ilrun::internal::Dynamic;
use ilrun::{Assembly, Instance, Interrupter, Options, Result};
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::time::Duration;

/// An assembly in an instance. Freeing the handle does not unload it.
pub struct ilrun_assembly(Assembly);

/// Stops an instance from any thread. It may outlive the instance.
pub struct ilrun_interrupter(Interrupter);

/// `options` may be NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_instance_new(
    engine: Option<&ilrun_engine>,
    options: Option<&ilrun_options>,
    result: Option<&mut MaybeUninit<Option<Box<Instance>>>>,
) -> ilrun_status {
    let options = options.map_or_else(Options::new, |options| options.0.clone());
    ilrun_status::of(|| create(result, || Instance::new(&required(engine, "engine")?.0, options)))
}

/// Ends its threads and gives back its memory. No call to it may be in progress. Its handles may be freed later.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_instance_free(instance: Option<Box<Instance>>) {
    drop(instance);
}

/// Why the instance has stopped, or NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_fault(instance: Option<&Instance>) -> ilrun_status {
    ilrun_status::of(|| required(instance, "instance")?.fault().map_or(Ok(()), Err))
}

/// Limits the time of each call from now on, or with zero ends the limit. A call that outlasts it stops the instance.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_set_timeout(instance: &Instance, microseconds: u64) {
    instance.set_timeout((microseconds > 0).then(|| Duration::from_micros(microseconds)));
}

/// Waits until an editor has attached and set its breakpoints, and tells whether that came in time. Zero is no limit.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_wait_for_debugger(instance: &Instance, microseconds: u64) -> bool {
    instance.wait_for_debugger((microseconds > 0).then(|| Duration::from_micros(microseconds)))
}

/// Changes the budget of each call from now on, or with zero lifts it. The instance must have been made with one.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_set_budget(instance: Option<&Instance>, microseconds: u64) -> ilrun_status {
    let limit = (microseconds > 0).then(|| Duration::from_micros(microseconds));
    ilrun_status::of(|| required(instance, "instance")?.set_budget(limit))
}

#[unsafe(no_mangle)]
pub extern "C" fn ilrun_interrupter_new(instance: &Instance) -> Box<ilrun_interrupter> {
    Box::new(ilrun_interrupter(instance.interrupter()))
}

/// Ends all the script's threads and calls, and does not wait for that. It is not for a signal handler.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_interrupt(interrupter: &ilrun_interrupter) {
    interrupter.0.interrupt();
}

#[unsafe(no_mangle)]
pub extern "C" fn ilrun_interrupter_free(interrupter: Option<Box<ilrun_interrupter>>) {
    drop(interrupter);
}

/// Collects all garbage, or only the recent, which is quick enough to do between frames.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_collect(instance: Option<&Instance>, is_full: bool) -> ilrun_status {
    let collect = if is_full { Instance::collect } else { Instance::collect_young };
    ilrun_status::of(|| collect(required(instance, "instance")?))
}

/// Gives the collector some spare time, such as the rest of a frame, and returns as soon as it has nothing left to do.
/// `is_unfinished` may be NULL, and tells whether a full collection is still under way.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_collect_for(
    instance: Option<&Instance>,
    microseconds: u64,
    is_unfinished: Option<&mut MaybeUninit<bool>>,
) -> ilrun_status {
    ilrun_status::of(|| {
        let answer = required(instance, "instance")?.collect_for(Duration::from_micros(microseconds))?;
        is_unfinished.into_iter().for_each(|place| _ = place.write(answer));
        Ok(())
    })
}

/// The bytes that objects take, including garbage that has not been collected yet.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_heap_bytes(instance: &Instance) -> u64 {
    instance.heap_bytes()
}

/// Waits until the compiler has dealt with all that has got hot.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_wait_for_compiler(instance: &Instance) {
    instance.wait_for_compiler();
}

fn load(
    instance: Option<&Instance>,
    result: Option<&mut MaybeUninit<Option<Box<ilrun_assembly>>>>,
    load: impl FnOnce(&Instance) -> Result<Assembly>,
) -> ilrun_status {
    let load = || load(required(instance, "instance")?).map(ilrun_assembly);
    ilrun_status::of(|| if result.is_some() { create(result, load) } else { load().map(drop) })
}

/// Loads a copy of a `.dll`. `result` may be NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_load(
    instance: Option<&Instance>,
    path: ilrun_text,
    result: Option<&mut MaybeUninit<Option<Box<ilrun_assembly>>>>,
) -> ilrun_status {
    load(instance, result, |instance| instance.load(required(path.path(), "path")?))
}

/// `result` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ilrun_load_bytes(
    instance: Option<&Instance>,
    bytes: *const c_void,
    length: usize,
    result: Option<&mut MaybeUninit<Option<Box<ilrun_assembly>>>>,
) -> ilrun_status {
    // SAFETY: the host's promise.
    load(instance, result, |instance| instance.load_bytes(unsafe { slice(bytes.cast::<u8>(), length, "bytes") }?))
}

/// As `ilrun_load_bytes`, for a script that can then be reloaded and unloaded.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ilrun_load_mod(
    instance: Option<&Instance>,
    bytes: *const c_void,
    length: usize,
    result: Option<&mut MaybeUninit<Option<Box<ilrun_assembly>>>>,
) -> ilrun_status {
    // SAFETY: the host's promise.
    load(instance, result, |instance| instance.load_mod(unsafe { slice(bytes.cast::<u8>(), length, "bytes") }?))
}

/// Puts a new build of a mod in the place of the last, while its objects, statics and handles live on. Gives an array of
/// the names of the methods that are new or have changed. `result` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ilrun_reload(
    assembly: Option<&ilrun_assembly>,
    bytes: *const c_void,
    length: usize,
    result: Option<&mut MaybeUninit<ilrun_value>>,
) -> ilrun_status {
    // SAFETY: the host's promise.
    let reload = || required(assembly, "assembly")?.0.reload(unsafe { slice(bytes.cast::<u8>(), length, "bytes") }?);
    ilrun_status::of(|| give(result, || Ok(Dynamic::Array(reload()?.into_iter().map(Dynamic::String).collect()))))
}

/// Takes a mod out of its instance. Its memory comes back once nothing uses it, and this handle too has been freed.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_unload(assembly: Option<&ilrun_assembly>) -> ilrun_status {
    ilrun_status::of(|| required(assembly, "assembly")?.0.clone().unload())
}

/// Gives an array of the names of its types. Unless they are NULL, only those count that can have instances and derive
/// from or implement `base`, and that have `attribute`.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_assembly_classes(
    assembly: Option<&ilrun_assembly>,
    base: ilrun_text,
    attribute: ilrun_text,
    result: Option<&mut MaybeUninit<ilrun_value>>,
) -> ilrun_status {
    let list = || {
        let assembly = &required(assembly, "assembly")?.0;
        let mut classes = base.optional("base")?.map_or_else(|| assembly.classes(), |it| assembly.subclasses_of(it))?;
        if let Some(attribute) = attribute.optional("attribute")? {
            let marked = assembly.classes_with(attribute)?;
            classes.retain(|class| marked.contains(class));
        }
        Ok(Dynamic::Array(classes.iter().map(|class| Dynamic::String(class.name().to_owned())).collect()))
    };
    ilrun_status::of(|| give(result, list))
}

/// Runs `Main`, and gives the exit status. As a process does, the instance ends with it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ilrun_assembly_run_main(
    assembly: Option<&ilrun_assembly>,
    arguments: *const ilrun_text,
    count: usize,
    result: Option<&mut MaybeUninit<i32>>,
) -> ilrun_status {
    ilrun_status::of(|| {
        // SAFETY: the host's promise.
        let arguments = unsafe { slice(arguments, count, "arguments") }?.iter();
        let arguments: Vec<_> =
            arguments.map(|it| it.required("argument").map(str::to_owned)).collect::<Result<_>>()?;
        required(result, "result")?.write(required(assembly, "assembly")?.0.run_main(&arguments)?);
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn ilrun_assembly_free(assembly: Option<Box<ilrun_assembly>>) {
    drop(assembly);
}
