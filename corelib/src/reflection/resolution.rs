//! Finds the assembly that a name stands for, asking the program in dotnet's order.
//!
//! First comes what is *settled*: CoreLib, the application's files, and any earlier answer. Then come the context's own
//! `Load`, the default context, the places for satellites, the `Resolving` events, and last `AssemblyResolve`. The first
//! answer is bound to the name, so the program is not asked twice. A failure is not remembered.
//!
//! Only the program's own threads call its resolvers and raise its events. A background thread that would have to is
//! refused, and the program meets the name again by itself.

use super::assembly_names::name_object;
use super::contexts::{announce, awaits_announcement, context_class, handle_of};
use super::objects::{assembly_object, assembly_of};
use ilrun_vm::{Assembly, AssemblyName, Error, LoadContext, Object, Result, Runtime, Thread};

pub const FILE_LOAD: &str = "System.IO.FileLoadException";

/// The assembly that a reference in metadata stands for.
pub fn bind_reference(from: Assembly, name: &AssemblyName) -> Result<Assembly> {
    let runtime = from.runtime();
    if let Some(assembly) = settled(runtime, from.context, name)?
        && !awaits_announcement(assembly)?
    {
        return Ok(assembly);
    }
    runtime.with_current_thread(|thread| {
        let found = thread.map(|thread| resolve(thread, from.context, Some(from), name)).transpose()?;
        found.flatten().ok_or_else(|| Error::missing_assembly(name))
    })
}

/// The failure to load an assembly, given what one of the program's resolvers threw.
fn failure_from(thrown: Object, name: &AssemblyName) -> Result<Error> {
    let is_a = |namespace, class| thrown.ty().ancestry().any(|ancestor| ancestor.is_core(namespace, class));
    let cause = thrown.get("_message")?.map_or_else(|| thrown.ty().to_string(), Object::text);
    let message = format!("Could not load file or assembly '{name}'. {cause}");
    let failure = match () {
        () if is_a("System.IO", "FileNotFoundException") => Error::missing_assembly(name),
        () if is_a("System", "BadImageFormatException") => Error::bad_image(message),
        () => Error::raise(FILE_LOAD, message).with_field("<FileName>k__BackingField", name.to_string()),
    };
    Ok(failure.caused_by_object(thrown))
}

/// What a name stands for, if the program has no say in it.
fn settled(runtime: &Runtime, context: LoadContext, name: &AssemblyName) -> Result<Option<Assembly>> {
    let (corelib, culture) = (runtime.core().corelib, name.culture.as_deref().unwrap_or_default());
    if name.name.eq_ignore_ascii_case(corelib.name()) {
        return Ok(Some(corelib));
    }
    let has_files = context == LoadContext::DEFAULT && culture.is_empty();
    let file = if has_files { runtime.find_assembly(&name.name)? } else { None };
    Ok(file.filter(|file| file.is_new_enough(name)).or_else(|| runtime.bound_assembly(context, name)))
}

/// A satellite in one of the host's resource roots, which need not be beside the assembly that it serves.
fn platform_satellite(runtime: &Runtime, name: &AssemblyName, culture: &str) -> Result<Option<Assembly>> {
    if name.name.contains('/') || culture.contains(['/', '.']) {
        return Ok(None);
    }
    let roots = crate::context::folders_in(runtime, "PLATFORM_RESOURCE_ROOTS");
    let mut files = roots.iter().map(|root| root.join(culture).join(format!("{}.dll", name.name)));
    let found = files.find(|file| file.is_file()).map(|file| runtime.load_file(&file)).transpose()?;
    Ok(found.filter(|satellite| satellite.is_new_enough(name)))
}

/// One means of finding an assembly.
type Step<'a> = &'a dyn Fn() -> Result<Option<Assembly>>;

/// Finds an assembly by every means, in dotnet's order, and makes the answer stand.
pub fn resolve(
    thread: &Thread,
    context: LoadContext,
    requester: Option<Assembly>,
    name: &AssemblyName,
) -> Result<Option<Assembly>> {
    let (runtime, culture) = (thread.runtime(), name.culture.as_deref().unwrap_or_default());
    // CoreLib asks for these while it words an exception, which is no time to run the program's handlers.
    if name.name.strip_suffix(".resources") == Some(runtime.core().corelib.name()) {
        return Ok(None);
    }
    if let Some(editable) = requester.and_then(|requester| requester.editable_named(&name.name)) {
        return Ok(Some(editable));
    }
    let (is_custom, _pin) = (context != LoadContext::DEFAULT, runtime.pin_context(context)?);
    // The loader may drop an error, so an exception from a resolver must not be left under way.
    let ask = |resolver: Step| thread.catching(resolver)?.or_else(|thrown| Err(failure_from(thrown, name)?));
    let own = |method| ask(&|| ask_context(thread, context, method, name));
    let steps: [(bool, Step); 8] = [
        (true, &|| settled(runtime, context, name)),
        (is_custom, &|| own("Resolve")),
        (is_custom && culture.is_empty(), &|| settled(runtime, LoadContext::DEFAULT, name)),
        (!is_custom && !culture.is_empty(), &|| platform_satellite(runtime, name, culture)),
        (!culture.is_empty(), &|| own("ResolveSatelliteAssembly")),
        (is_custom && culture.is_empty(), &|| {
            ask(&|| ask_context(thread, LoadContext::DEFAULT, "ResolveUsingResolvingEvent", name))
        }),
        (true, &|| own("ResolveUsingResolvingEvent")),
        (true, &|| ask(&|| raise_resolve_event(thread, "OnAssemblyResolve", requester, &name.to_string()))),
    ];
    let found = steps.iter().filter(|(applies, _)| *applies).find_map(|(_, step)| step().transpose()).transpose()?;
    let found = found.map(|assembly| runtime.bind_name(context, name, assembly)).transpose()?;
    found.map(|assembly| announce(thread, assembly)).transpose()
}

/// Calls one of the static methods of `AssemblyLoadContext` that take a context's handle and a name.
fn ask_context(thread: &Thread, context: LoadContext, method: &str, name: &AssemblyName) -> Result<Option<Assembly>> {
    let (runtime, class) = (thread.runtime(), context_class(thread.runtime())?);
    if context == LoadContext::DEFAULT {
        thread.call(class.find_method("get_Default", 0)?, &[])?;
    }
    let Some(handle) = handle_of(runtime, context) else { return Ok(None) };
    let words = [handle.into(), name_object(thread, name)?.into()];
    thread.call_for_object(class.find_method(method, 2)?, &words)?.map(assembly_of).transpose()
}

/// Raises `AssemblyResolve`, `TypeResolve` or `ResourceResolve`, given the method of CoreLib that does so.
pub fn raise_resolve_event(
    thread: &Thread,
    method: &str,
    requester: Option<Assembly>,
    name: &str,
) -> Result<Option<Assembly>> {
    let words = [requester.map(assembly_object).transpose()?.into(), thread.new_string(name)?.into()];
    let method = context_class(thread.runtime())?.find_method(method, 2)?;
    thread.call_for_object(method, &words)?.map(assembly_of).transpose()
}
