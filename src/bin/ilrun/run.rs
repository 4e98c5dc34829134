//! Running a program, which is what `ilrun` does when given no other command.

use std::convert::Infallible;
use std::ffi::OsString;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use clap::ValueEnum;
use ilrun::internal::Launcher;
use ilrun::{Assembly, Cache, Engine, ErrorKind as Fault, Instance, Options, Tier};
use ilrun_sdk::{Compiled, Dialect, Framework, LaunchProfile, Locator};

use super::application::{self, Application};
use super::watch::Watched;
use super::{ABORTED, Result, observe, say, stats};

/// The status after `--timeout`, as `timeout` has it.
const TIMED_OUT: i32 = 124;

#[derive(Debug, Default, clap::Args)]
pub struct Args {
    /// An assembly or a C# file, then its arguments. Everything after the program belongs to it
    #[arg(value_name = "PROGRAM", trailing_var_arg = true, required_unless_present = "setup")]
    command: Vec<OsString>,

    /// Apply this launch profile to a C# file [default: the first]
    #[arg(long, value_name = "NAME")]
    launch_profile: Option<String>,

    /// Apply none
    #[arg(long, conflicts_with = "launch_profile")]
    no_launch_profile: bool,

    /// Give a running C# file each version that is saved, keeping its state, and restart it when that cannot be done
    #[arg(long)]
    watch: bool,

    #[command(flatten)]
    settings: Settings,
}

/// How a program is found and run.
#[derive(Debug, Default, clap::Args)]
#[group(skip)]
pub struct Settings {
    /// How methods run: `tiered` interprets and then compiles what is hot, `interp` never compiles, and `jit` compiles
    /// every method before its first call
    #[arg(long, value_enum, default_value_t, value_name = "tiered|interp|jit", hide_possible_values = true)]
    tier: TierName,

    /// Calls of a method before it is compiled [default: 1000, and fewer as more is compiled]
    #[arg(long, value_name = "N")]
    tier_threshold: Option<u32>,

    /// Iterations of a loop before it is compiled and entered
    #[arg(long, value_name = "N")]
    osr_threshold: Option<u32>,

    /// Samples of a method's first code before it is optimised. 0 optimises at once [default: 8, and more as more is compiled]
    #[arg(long, value_name = "N")]
    optimize_threshold: Option<u32>,

    /// Replace and free compiled code as often as possible, to test the runtime
    #[arg(long)]
    tier_stress: bool,

    /// Cap the managed heap, as in 64M or 2G. Past it the program gets an OutOfMemoryException
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    max_heap: Option<usize>,

    /// Stop the program after this long, with exit status 124
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    timeout: Option<Duration>,

    /// Do not prepare methods ahead of the program on another core
    #[arg(long)]
    no_preload: bool,

    /// Neither use what earlier runs have prepared and compiled, nor keep anything for later ones
    #[arg(long, overrides_with = "cache")]
    no_cache: bool,

    /// Use the cache even with --deterministic, or in a tool that starts cold
    #[arg(long, overrides_with = "no_cache")]
    cache: bool,

    #[command(flatten)]
    stats: stats::Args,

    /// The folder that holds System.Private.CoreLib.dll [default: found through DOTNET_ROOT, dotnet on PATH, the usual
    /// install places, then ilrun's cache]
    #[arg(long, value_name = "DIR")]
    framework: Option<PathBuf>,

    /// At exit, say what holds each collectible AssemblyLoadContext that was told to unload and is still there
    #[arg(long)]
    explain_unloading: bool,

    /// Collect garbage at least every 64 KiB allocated, to find faults in the runtime
    #[arg(long)]
    gc_stress: bool,

    /// Install the .NET 10 SDK into ilrun's cache, if what the program needs is not found
    #[arg(long)]
    setup: bool,

    #[command(flatten)]
    observe: observe::Args,

    #[command(flatten)]
    host: application::Args,
}

#[derive(Clone, Copy, Debug, Default, ValueEnum)]
enum TierName {
    #[default]
    Tiered,
    Interp,
    Jit,
}

/// A program that is ready to run.
pub struct Program {
    /// It is never dropped, since the system takes its heap and threads back faster.
    instance: &'static Instance,
    assembly: Assembly,
    /// The same assembly, as the tools see it.
    pub inner: ilrun_vm::Assembly,
}

/// Ends the process, unless ilrun itself fails.
pub fn execute(args: Args) -> Result<Infallible> {
    let Some((path, program_args)) = args.command.split_first() else {
        let sdk = Locator::from_env().set_up()?;
        say(format_args!("ilrun: the .NET SDK {} is in {}\n", sdk.version(), sdk.root().display()));
        super::exit(0)
    };

    let (path, settings) = (Path::new(path), &args.settings);
    let watched = args
        .watch
        .then(|| Ok::<_, Box<dyn std::error::Error>>((Watched::new(path)?, std::env::current_dir()?)))
        .transpose()?;
    let application = match (settings.find(path), &watched) {
        (Err(error), Some((file, folder))) => {
            super::report(&*error);
            return file.clone().restart_after_save(folder);
        }
        (found, _) => found?,
    };
    let mut program_args = texts(program_args);
    if let Some(profile) = args.profile(path)? {
        for (name, value) in profile.variables {
            // SAFETY: no other thread has been started yet.
            #[allow(unsafe_code)]
            unsafe {
                std::env::set_var(name, value);
            }
        }
        if program_args.is_empty() {
            program_args = profile.arguments;
        }
    }
    application.launch.process_path().inspect(|executable| ilrun::internal::pose_as(executable));
    let program = settings.instantiate(path, application, None, args.watch)?;
    if let Some((file, folder)) = watched {
        let (assembly, dialect) = (program.assembly.clone(), settings.dialect());
        let follow = move || super::end(file.follow(&assembly, dialect, &folder).map(|never| match never {}));
        let watcher = std::thread::Builder::new().name("ilrun watch".to_owned()).spawn(follow)?;
        let status = settings.begin(&program, path)?(program.assembly.run_main(&program_args))?;
        say(format_args!("ilrun: exited with status {status}, and waiting for a change\n"));
        return watcher.join().map_err(|_| "the watcher has panicked".into());
    }
    let finish = settings.begin(&program, path)?;
    let Err(error) =
        ilrun::internal::run_main_here(&program.assembly, &program_args, |outcome| super::end(finish(outcome)));
    ilrun::internal::close_sockets(program.instance);
    Err(error.into())
}

impl Args {
    /// What a command line with no options stands for. Building the parser would take a twentieth of a short run.
    pub fn without_options(command: &[OsString]) -> Option<Args> {
        let has_options = command.first()?.as_encoded_bytes().starts_with(b"-");
        (!has_options).then(|| Args { command: command.to_vec(), ..Args::default() })
    }

    fn profile(&self, path: &Path) -> Result<Option<LaunchProfile>> {
        if self.no_launch_profile || !ilrun_sdk::is_source(path) {
            return Ok(None);
        }
        match LaunchProfile::of(path, self.launch_profile.as_deref()) {
            // As under `dotnet run`, a file that nobody asked for does not keep the program from running.
            Err(error) if self.launch_profile.is_none() => {
                say(format_args!("ilrun: warning: {error}\n"));
                Ok(None)
            }
            profile => Ok(profile?),
        }
    }
}

/// Managed strings are Unicode. Like dotnet, this replaces what is not.
fn texts(args: &[OsString]) -> Vec<String> {
    args.iter().map(|arg| arg.to_string_lossy().into_owned()).collect()
}

impl Settings {
    /// Runs a program that [`Settings::load`] gave, on a thread of its own, and gives the exit status.
    pub fn run(&self, program: &Program, path: &Path, program_args: &[OsString]) -> Result<i32> {
        let finish = self.begin(program, path)?;
        finish(program.assembly.run_main(&texts(program_args)))
    }

    /// Prepares for a run. What it gives writes the reports afterwards, and makes the outcome an exit status.
    fn begin(&self, program: &Program, path: &Path) -> Result<impl FnOnce(ilrun::Result<i32>) -> Result<i32> + Send> {
        let report = self.stats.open()?;
        let watch = self.observe.watch(program.inner, path)?;
        ilrun::internal::start_replaying(program.instance);
        ilrun::internal::raise_open_file_limit();
        program.instance.wait_for_debugger(None);
        ilrun::internal::open_port(program.instance);
        program.instance.set_timeout(self.timeout);
        Ok(move |outcome: ilrun::Result<i32>| {
            ilrun::internal::save_cache(program.instance);
            ilrun::internal::close_sockets(program.instance);
            watch.finish(program.inner)?;
            report.write(|| program.instance.stats())?;
            Ok(match outcome {
                Ok(status) => status,
                Err(error) if error.kind() == Fault::Timeout => {
                    say(format_args!("ilrun: {}: stopped by --timeout\n", path.display()));
                    TIMED_OUT
                }
                Err(error) if error.kind().is_fatal() => ABORTED,
                Err(error) => return Err(error.into()),
            })
        })
    }

    /// For a tool, which sees every compilation unless the user asks for the cache.
    pub fn load(&self, path: &Path) -> Result<Program> {
        self.instantiate(path, self.find(path)?, Some(Cache::Off), false)
    }

    fn find(&self, path: &Path) -> Result<Application> {
        let locator = &Locator::from_env();
        // What the user typed is checked first, so that a slip does not cost a download.
        check_is_file(path)?;
        let is_source = ilrun_sdk::is_source(path);
        let named = self.framework.as_deref().map(Framework::at).transpose()?;
        if self.setup && (is_source || (named.is_none() && locator.framework().is_err())) {
            locator.set_up()?;
        }
        Application::find(path, is_source.then_some(self.dialect()), named, &self.host, locator)
    }

    fn dialect(&self) -> Dialect {
        if self.observe.is_debugging() { Dialect::Debug } else { Dialect::Script }
    }

    fn instantiate(
        &self,
        path: &Path,
        application: Application,
        usual: Option<Cache>,
        is_watched: bool,
    ) -> Result<Program> {
        let Application { assembly, folder, framework, properties, launch } = application;
        let single_file =
            launch.unpacked_folder().and(launch.process_path()).map(|file| format!("{}: ", file.display()));
        let options = ilrun::internal::with_launcher(self.options(&properties), Arc::new(launch));
        let mut options =
            ilrun::internal::for_program(options, std::path::absolute(path)?, ilrun_bundle::archive_in(&folder));
        if let Some(cache) = self.cache.then_some(Cache::Disk).or(self.no_cache.then_some(Cache::Off)).or(usual) {
            options = options.cache(cache);
        }
        let instance = Instance::new(&Engine::with_framework(framework.dir()), options.base_directory(folder))?;
        let instance = &*Box::leak(Box::new(instance));
        let loaded =
            if is_watched { ilrun::internal::load_mod_file(instance, &assembly) } else { instance.load(&assembly) };
        let assembly = loaded.map_err(|error| format!("{}cannot run {error}", single_file.unwrap_or_default()))?;
        Ok(Program { instance, inner: ilrun::internal::inner_assembly(instance, &assembly)?, assembly })
    }

    fn options(&self, properties: &[(String, String)]) -> Options {
        let tier = match self.tier {
            TierName::Tiered => Tier::Tiered,
            TierName::Interp => Tier::Interp,
            TierName::Jit => Tier::Jit,
        };
        let mut options = Options::new().tier(tier).gc_stress(self.gc_stress).own_signals(true).print_faults(true);
        // In a confined process, the preloader's stack would be taken from the program.
        options = ilrun::internal::own_process(options.preload(!self.no_preload && !ilrun::internal::is_confined()));
        if self.explain_unloading {
            options = ilrun::internal::reporting_retentions(options, |retentions| match retentions {
                [] => crate::say("Every context that was told to unload has.\n"),
                _ => retentions.iter().for_each(|retention| crate::say(format!("{retention}\n"))),
            });
        }
        if let Some(bytes) = self.max_heap {
            options = options.max_heap(bytes);
        }
        let tiering = ilrun::internal::tiering_settings(&mut options);
        (tiering.optimize_threshold, tiering.is_stressed) = (self.optimize_threshold, self.tier_stress);
        if let Some(calls) = self.tier_threshold {
            options = options.tier_threshold(calls);
        }
        if let Some(iterations) = self.osr_threshold {
            options = options.osr_threshold(iterations);
        }
        properties.iter().fold(self.observe.tune(options), |options, (name, value)| options.property(name, value))
    }
}

fn parse_size(text: &str) -> std::result::Result<usize, &'static str> {
    const SMALLEST: usize = 1 << 20;
    let bytes = ilrun::internal::parse_size(text);
    bytes.filter(|&bytes| bytes >= SMALLEST).ok_or("give a whole number of bytes, K, M, G or T, and at least 1M")
}

pub fn parse_seconds(text: &str) -> std::result::Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or("give a number of seconds above zero, such as 30 or 0.5")
}

pub fn check_is_file(path: &Path) -> Result<()> {
    let cause = match fs::metadata(path) {
        Ok(file) if file.is_file() => return Ok(()),
        Ok(file) if file.is_dir() => "this is a folder".to_owned(),
        Ok(_) => "not a regular file".to_owned(),
        Err(error) if error.kind() == ErrorKind::NotFound => "no such file".to_owned(),
        Err(error) => error.to_string(),
    };
    Err(format!("{}: {cause}\nGive the path of a program: a .dll, an .exe or a .cs file.", path.display()).into())
}

pub fn compile(source: &Path, dialect: Dialect, locator: &Locator) -> Result<PathBuf> {
    Ok(kept(build(source, dialect, locator)?).assembly.clone())
}

/// Keeps a build from being replaced or pruned until the process ends.
pub fn kept(compiled: Compiled) -> &'static Compiled {
    Box::leak(Box::new(compiled))
}

pub fn build(source: &Path, dialect: Dialect, locator: &Locator) -> Result<Compiled> {
    let sdk = locator.sdk().map_err(|error| cannot_run(source, error))?;
    let compiled = sdk.compile(source, dialect, locator.cache().map_err(|error| cannot_run(source, error))?)?;
    say(&compiled.warnings);
    Ok(compiled)
}

/// Names the program in an error that is about the machine.
pub fn cannot_run(path: &Path, error: ilrun_sdk::Error) -> String {
    format!("{}: {error}", path.display())
}
