//! Runs a program from `Main` to its exit status.

use crate::{Library, threading};
use ilrun_vm::{Assembly, Method, Object, Result, Stop, Thread};
use std::collections::BTreeMap;
use std::path::Path;

/// Runs an app's entry point and waits for its foreground threads. The runtime has stopped when this returns.
///
/// `properties` become the data of `AppContext`, and override ilrun's defaults.
pub fn run_main(
    thread: &Thread,
    app: Assembly,
    entry: Method,
    args: &[String],
    properties: &[(String, String)],
) -> Stop {
    let outcome = thread.outermost(|| {
        threading::claim_first_id(thread);
        Library::of(thread).reflection.entry_assembly.get_or_init(|| app);
        Library::of(thread).properties.get_or_init(|| properties.to_vec());
        set_up_context(thread, app, properties)?;
        let arguments = set_command_line(thread, &app.file.path, args)?;

        let signature = entry.signature()?;
        let status = thread.call(entry, &[Object::address_of(arguments)][..signature.slots.len().min(1)])?;
        if signature.result.is_some() {
            Library::of(thread).exit.set_code(status as i32);
        }
        threading::wait_for_foreground(thread)?;
        Ok(crate::exit::shut_down(thread))
    });
    outcome.unwrap_or_else(|stop| stop)
}

fn set_up_context(thread: &Thread, app: Assembly, properties: &[(String, String)]) -> Result<()> {
    let runtime = thread.runtime();
    let base = std::path::absolute(runtime.config.app_folder.join(".")).unwrap_or_default();
    let base = format!("{}/", base.to_string_lossy().trim_end_matches('/'));
    let mut data = BTreeMap::from([
        ("APP_CONTEXT_BASE_DIRECTORY", base.as_str()),
        ("RUNTIME_IDENTIFIER", "linux-x64"),
        ("System.Diagnostics.Tracing.EventSource.IsSupported", if uses_tracing(app) { "true" } else { "false" }),
        ("Switch.System.Reflection.ForceInterpretedInvoke", "true"),
    ]);
    data.extend(properties.iter().map(|(name, value)| (name.as_str(), value.as_str())));

    let (names, values) = (WideList::new(data.keys()), WideList::new(data.values()));
    let setup = runtime.corelib_type("System", "AppContext")?.find_method("Setup", 3)?;
    thread.call(setup, &[names.address(), values.address(), data.len()]).map(drop)
}

/// Event sources are slow to start, and only a listener in the process can hear them.
fn uses_tracing(app: Assembly) -> bool {
    let image = app.image();
    let mut references = (1..=image.row_count(ilrun_metadata::Table::TypeRef)).flat_map(|row| image.type_ref(row));
    references.any(|reference| reference.namespace == "System.Diagnostics.Tracing")
}

/// Gives the `string[]` for `Main`.
fn set_command_line(thread: &Thread, app: &Path, args: &[String]) -> Result<Option<Object>> {
    let path = wide(&std::path::absolute(app).as_deref().unwrap_or(app).to_string_lossy());
    let list = WideList::new(args);
    let initialize =
        thread.runtime().corelib_type("System", "Environment")?.find_method("InitializeCommandLineArgs", 3)?;
    thread.call_for_object(initialize, &[path.as_ptr() as usize, args.len(), list.address()])
}

fn wide(text: &str) -> Vec<u16> {
    text.encode_utf16().chain([0]).collect()
}

/// A `char**`.
struct WideList {
    pointers: Vec<*const u16>,
    _texts: Vec<Vec<u16>>,
}

impl WideList {
    fn new(texts: impl IntoIterator<Item = impl AsRef<str>>) -> WideList {
        let texts: Vec<_> = texts.into_iter().map(|text| wide(text.as_ref())).collect();
        WideList { pointers: texts.iter().map(|text| text.as_ptr()).collect(), _texts: texts }
    }

    fn address(&self) -> usize {
        self.pointers.as_ptr() as usize
    }
}
