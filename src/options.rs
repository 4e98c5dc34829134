//! How an instance is set up.

use crate::host::Stream;
use crate::{Api, Cache, Tier};
use parking_lot::Mutex;
use std::io::{Read, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

/// The settings of an [`Instance`](crate::Instance).
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub(crate) tiering: ilrun_tiering::Settings,
    /// Whether the process runs this one program. It may then preload ICU, which outlives it, and take many addresses.
    pub(crate) owns_process: bool,
    pub(crate) launcher: Option<Arc<dyn ilrun_corelib::process::Launcher>>,
    pub(crate) cache: Option<Cache>,
    /// The program that the cache is kept for, if that is not the host, and an archive that came with it.
    pub(crate) program: Option<(PathBuf, Option<PathBuf>)>,
    pub(crate) report_retentions: Option<fn(&[crate::Retention])>,
    pub(crate) gc_stress: bool,
    pub(crate) max_heap: Option<usize>,
    pub(crate) budget: Option<Duration>,
    pub(crate) base_directory: Option<PathBuf>,
    pub(crate) debug_socket: Option<PathBuf>,
    pub(crate) has_diagnostics_port: bool,
    pub(crate) own_signals: bool,
    pub(crate) print_faults: bool,
    pub(crate) api: Api,
    /// Standard input, output and error.
    pub(crate) console: [Option<Stream>; 3],
    pub(crate) properties: Vec<(String, String)>,
}

impl Options {
    /// The defaults.
    pub fn new() -> Options {
        Options::default()
    }

    /// What runs the methods.
    pub fn tier(mut self, tier: Tier) -> Options {
        self.tiering.tier = tier;
        self
    }

    /// How many calls make a method hot.
    pub fn tier_threshold(mut self, calls: u32) -> Options {
        (self.tiering.thresholds.calls, self.tiering.lowers_thresholds) = (calls, false);
        self
    }

    /// How many iterations make a loop hot.
    pub fn osr_threshold(mut self, iterations: u32) -> Options {
        (self.tiering.thresholds.iterations, self.tiering.lowers_thresholds) = (iterations, false);
        self
    }

    /// Makes a single-threaded script tier up alike in every run: the thread that trips a counter waits for the
    /// compiler, nothing is preloaded, and hashes have fixed seeds, which leaves hash tables open to flooding.
    pub fn deterministic(mut self, is_deterministic: bool) -> Options {
        self.tiering.is_deterministic = is_deterministic;
        self
    }

    /// Whether a thread on another core prepares methods just ahead of the script. It is on by default.
    pub fn preload(mut self, preloads: bool) -> Options {
        self.tiering.allows_preloading = preloads;
        self
    }

    /// Where what the instance prepares and compiles is kept for later ones. The default is [`Cache::Disk`], or
    /// [`Cache::Off`] for a [deterministic](Options::deterministic) instance.
    pub fn cache(self, cache: Cache) -> Options {
        Options { cache: Some(cache), ..self }
    }

    /// Collects at least every 64 KiB allocated, and fully every 32nd time, to find faults in ilrun.
    pub fn gc_stress(self, gc_stress: bool) -> Options {
        Options { gc_stress, ..self }
    }

    /// Caps the managed heap. An allocation that finds no room under it throws `OutOfMemoryException`.
    pub fn max_heap(self, bytes: usize) -> Options {
        Options { max_heap: Some(bytes), ..self }
    }

    /// Gives each call this much time, not counting what loading and compiling take. One that runs past it ends with
    /// [`ErrorKind::Budget`](crate::ErrorKind::Budget), and the instance lives on.
    ///
    /// Scripts' loops and calls then test a flag, so an instance that is made without this cannot get a budget later.
    pub fn budget(self, limit: Duration) -> Options {
        Options { budget: Some(limit), ..self }
    }

    /// `AppContext.BaseDirectory`, where assemblies that the framework lacks are looked for. The default is the folder of
    /// the host's executable.
    pub fn base_directory(self, folder: impl Into<PathBuf>) -> Options {
        Options { base_directory: Some(folder.into()), ..self }
    }

    /// Lets the class library install its process-wide signal handlers and set up the terminal, as it does under
    /// dotnet. They outlive the instance, so this is for a process that runs one program and then exits.
    pub fn own_signals(self, own_signals: bool) -> Options {
        Options { own_signals, ..self }
    }

    /// Also prints an unhandled exception, a stack overflow or `FailFast` to standard error at once, as dotnet does.
    pub fn print_faults(self, print_faults: bool) -> Options {
        Options { print_faults, ..self }
    }

    /// Lets an editor attach through a Unix socket at this path, which only the process's user can use. Scripts that have
    /// symbols are then never compiled to machine code. The time that they stand at a breakpoint counts towards no limit.
    pub fn debug_socket(self, path: impl Into<PathBuf>) -> Options {
        Options { debug_socket: Some(path.into()), ..self }
    }

    /// Opens the process's diagnostics port, so that `dotnet-stack`, `dotnet-counters`, `dotnet-trace` and `dotnet-gcdump`
    /// see this instance. Only one instance can have it at a time. `DOTNET_EnableDiagnostics=0` overrides this.
    pub fn diagnostics_port(self, has_diagnostics_port: bool) -> Options {
        Options { has_diagnostics_port, ..self }
    }

    /// The functions that the script may call.
    pub fn api(self, api: &Api) -> Options {
        Options { api: api.clone(), ..self }
    }

    /// What `System.Console` reads, in place of the process's standard input.
    pub fn stdin(mut self, input: impl Read + Send + 'static) -> Options {
        self.console[0] = Some(Stream::Input(Arc::new(Mutex::new(input))));
        self
    }

    /// Where `System.Console` writes, in place of the process's standard output. It is flushed after each write.
    pub fn stdout(mut self, output: impl Write + Send + 'static) -> Options {
        self.console[1] = Some(Stream::Output(Arc::new(Mutex::new(output))));
        self
    }

    /// As [`Options::stdout`], for `Console.Error`.
    pub fn stderr(mut self, output: impl Write + Send + 'static) -> Options {
        self.console[2] = Some(Stream::Output(Arc::new(Mutex::new(output))));
        self
    }

    /// Sets a property of `AppContext`, as `configProperties` in a `runtimeconfig.json` does.
    pub fn property(mut self, name: &str, value: &str) -> Options {
        self.properties.push((name.to_owned(), value.to_owned()));
        self
    }
}
