//! Loads a program and runs its `Main`.

use crate::tiering::Tiers;
use crate::{Options, Stats};
use ilrun_corelib::{ComponentResolver, Library, LibraryOptions};
use ilrun_metadata::Table;
use ilrun_vm::{Assembly, Config, Method, Runtime, Stop};
use std::fmt;
use std::path::Path;
use std::sync::{Arc, mpsc};

const MAJOR_VERSION: u16 = 10;
/// Crossing between the tiers takes more stack than a plain call, so `Main` gets more than dotnet's 8 MiB.
const MAIN_STACK_SIZE: usize = 64 << 20;

#[cfg(feature = "cli")]
const RESOLVE_COMPONENT: Option<ComponentResolver> =
    Some(|component| ilrun_sdk::Assets::of_component(component).map_err(|cause| cause.to_string()));
#[cfg(not(feature = "cli"))]
const RESOLVE_COMPONENT: Option<ComponentResolver> = None;

/// Why a program cannot be run. The message names the file and the cause.
#[derive(Debug)]
pub struct Error(String);

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

/// How a program ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// `Main` returned or `Environment.Exit` was called, with this status.
    Exited(i32),
    /// An unhandled exception, a stack overflow or `FailFast`. It has been reported on standard error.
    Aborted,
}

/// A .NET program with a runtime of its own.
pub struct Program {
    runtime: Arc<Runtime>,
    app: Assembly,
    entry: Method,
    properties: Vec<(String, String)>,
}

impl Program {
    /// Maps the program and the core of the class library. No managed code runs.
    pub fn load(path: &Path, options: Options) -> Result<Program, Error> {
        let refuse = |cause: &dyn fmt::Display| Error(format!("cannot run {}: {cause}", path.display()));
        let file = std::fs::canonicalize(path).map_err(|cause| refuse(&format_args!("{cause}. Check the path.")))?;
        let config = Config {
            framework: options.framework.clone(),
            app_folder: file.parent().unwrap_or(&file).to_owned(),
            heap: ilrun_gc::Config {
                stress: options.gc_stress,
                max_bytes: ilrun_corelib::heap_limit(&options.properties),
            },
        };
        let library = Library::new(LibraryOptions { own_signals: true, resolve_component: RESOLVE_COMPONENT });
        let runtime = Runtime::new(config, Box::new(Tiers::new(&options)), Box::new(library)).map_err(|cause| {
            Error(format!(
                "cannot use the framework in {}: {cause} Name an intact .NET 10 with --framework.",
                options.framework.display()
            ))
        })?;
        let trusted = options.properties.iter().filter(|(name, _)| name == "TRUSTED_PLATFORM_ASSEMBLIES");
        runtime.list_assemblies(trusted.flat_map(|(_, paths)| paths.split(':')).map(Path::new));
        let app = runtime.load_file(&file).map_err(|cause| {
            refuse(&format_args!("{cause} Give the .dll that `dotnet build` wrote, or a .cs file."))
        })?;
        let entry = entry_point(app).map_err(|cause| refuse(&cause))?;
        Ok(Program { runtime, app, entry, properties: options.properties })
    }

    /// Runs `Main`, and waits for the program to end. A program runs once: later calls give the same outcome.
    pub fn run(&self, args: &[String]) -> Outcome {
        let stop =
            self.runtime.stopped().map_or_else(|| self.start(args).map(|()| self.runtime.wait_until_stopped()), Ok);
        match stop {
            Ok(Stop::Exit(status)) => Outcome::Exited(status),
            Ok(Stop::Abort) => Outcome::Aborted,
            Err(cause) => {
                eprintln!("ilrun: cannot start the main thread: {cause}");
                Outcome::Aborted
            }
        }
    }

    /// Starts the main thread. It is not joined, since another thread may end the program while it waits for input.
    fn start(&self, args: &[String]) -> std::io::Result<()> {
        let (runtime, app, entry) = (self.runtime.clone(), self.app, self.entry);
        let (args, properties) = (args.to_vec(), self.properties.clone());
        let (failure, failures) = mpsc::channel();
        let main = move || match runtime.attach() {
            Ok(thread) => {
                drop(failure);
                ilrun_corelib::run_main(&thread, app, entry, &args, &properties);
            }
            Err(cause) => _ = failure.send(cause),
        };
        std::thread::Builder::new().name("main".to_owned()).stack_size(MAIN_STACK_SIZE).spawn(main)?;
        failures.recv().map_or(Ok(()), Err)
    }

    pub fn stats(&self) -> Stats {
        Stats::of(&self.runtime)
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        Tiers::of(&self.runtime).queue.close();
    }
}

fn entry_point(app: Assembly) -> ilrun_vm::Result<Method> {
    let image = app.image();
    for row in 1..=image.row_count(Table::AssemblyRef) {
        let reference = image.assembly_ref(row)?;
        if reference.name == "System.Runtime" && reference.major > MAJOR_VERSION {
            return Err(ilrun_vm::Error::bad_image(format!(
                "it is built for .NET {}, and ilrun runs .NET {MAJOR_VERSION} and older. Build it for net{MAJOR_VERSION}.0.",
                reference.major
            )));
        }
    }
    let token = image.entry_point().filter(|token| token.table() == Some(Table::MethodDef) && !token.is_nil());
    let token = token
        .ok_or_else(|| ilrun_vm::Error::bad_image("it has no entry point. Run the program that uses this library."))?;
    app.method_def(token.row())
}
