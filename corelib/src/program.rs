//! Runs a program from `Main` to its exit status.

use crate::{Library, threading};
use ilrun_vm::{Assembly, Method, Object, Passed, Result, Stop, Thread};
use std::path::Path;

impl Library {
    /// Gives the data of `AppContext`, which overrides ilrun's defaults.
    pub fn with_properties(self, properties: Vec<(String, String)>) -> Library {
        self.context.properties.get_or_init(|| properties);
        self
    }
}

/// Runs an app's entry point and waits for its foreground threads. The runtime has stopped when this returns.
pub fn run_main(thread: &Thread, app: Assembly, entry: Method, args: &[String]) -> Stop {
    let outcome = thread.outermost(|| {
        threading::claim_first_id(thread);
        Library::of(thread).reflection.entry_assembly.get_or_init(|| app);
        let arguments = set_command_line(thread, &app.file.path, args)?;
        run_startup_hooks(thread)?;

        let signature = entry.signature()?;
        let status = thread.call(entry, &[arguments.into()][..signature.slots.len().min(1)])?;
        if signature.result.is_some() {
            Library::of(thread).exit.set_code(status as i32);
        }
        threading::wait_for_foreground(thread)?;
        Ok(crate::exit::shut_down(thread))
    });
    outcome.unwrap_or_else(|stop| stop)
}

fn run_startup_hooks(thread: &Thread) -> Result<()> {
    let (runtime, context) = (thread.runtime(), &Library::of(thread).context);
    if context.property("STARTUP_HOOKS").is_some() {
        let start = runtime.corelib_type("System", "StartupHookProvider")?.find_method("ManagedStartup", 1)?;
        // SAFETY: the list of further hooks may be null.
        thread.call(start, &[unsafe { Passed::unchecked(0) }])?;
    }
    Ok(())
}

/// Gives the `string[]` for `Main`.
fn set_command_line(thread: &Thread, app: &Path, args: &[String]) -> Result<Option<Object>> {
    let wide = |text: &str| text.encode_utf16().chain([0]).collect::<Vec<u16>>();
    let path = wide(&std::path::absolute(app).as_deref().unwrap_or(app).to_string_lossy());
    let texts: Vec<_> = args.iter().map(|text| wide(text)).collect();
    let pointers: Vec<_> = texts.iter().map(|text| text.as_ptr()).collect();
    let initialize =
        thread.runtime().corelib_type("System", "Environment")?.find_method("InitializeCommandLineArgs", 3)?;
    // SAFETY: it takes a text, and so many more, each with its NUL.
    let passed =
        unsafe { [Passed::pointer(path.as_ptr()), (args.len() as u32).into(), Passed::pointer(pointers.as_ptr())] };
    thread.call_for_object(initialize, &passed)
}
