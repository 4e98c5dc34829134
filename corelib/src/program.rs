//! Runs a program from `Main` to its exit status.
//!
//! The order is dotnet's: the calling thread becomes the main one, the command line is set, start-up hooks run, and
//! then `Main`. Its return does not end the program, which lasts until the last foreground thread has ended. Any thread
//! may end it sooner, and the others then unwind at their next poll.

use crate::process::Launcher;
use crate::{Library, threading};
use ilrun_vm::{Assembly, Method, Object, Passed, Result, Stop, Thread};
use std::path::Path;
use std::sync::Arc;

impl Library {
    /// Gives the data of `AppContext`, which overrides ilrun's defaults.
    pub fn with_properties(self, properties: Vec<(String, String)>) -> Library {
        self.context.properties.get_or_init(|| properties);
        self
    }

    pub fn with_launcher(self, launcher: Option<Arc<dyn Launcher>>) -> Library {
        Library { launcher, ..self }
    }

    /// The file that a program sees an assembly as coming from, which is empty if there is none.
    pub(crate) fn location_of<'a>(&self, assembly: &'a Assembly) -> &'a Path {
        let unpacked = self.launcher.as_ref().and_then(|launcher| launcher.unpacked_folder());
        let path = &*assembly.file.path;
        if unpacked.is_some_and(|folder| path.starts_with(folder)) { Path::new("") } else { path }
    }
}

/// Runs an app's entry point and waits for its foreground threads. The runtime has stopped when this returns.
pub fn run_main(thread: &Thread, app: Assembly, entry: Method, args: &[String]) -> Stop {
    let outcome = thread.outermost(|| {
        threading::claim_first_id(thread);
        let library = Library::of(thread);
        library.reflection.entry_assembly.get_or_init(|| app);
        let single_file = library.launcher.as_ref().and_then(|it| it.unpacked_folder().and(it.process_path()));
        let arguments = set_command_line(thread, single_file.unwrap_or(&app.file.path), args)?;
        run_startup_hooks(thread)?;

        let signature = entry.signature()?;
        let status = thread.call(entry, &[arguments.into()][..signature.slots.len().min(1)])?;
        if signature.result.is_some() {
            library.exit.set_code(status as i32);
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
