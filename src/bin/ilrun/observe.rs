//! The options that watch a run, or change how it tiers so that it can be studied.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use ilrun::{Options, Tier};
use ilrun_jit::{MethodFilter, Optimization};
use ilrun_tools::{Category, Debugger, MethodPattern, PerfMap, Trace};
use ilrun_vm::Assembly;

use super::{Result, output, say};

#[derive(Debug, Default, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Watching and experimenting")]
pub struct Args {
    /// Write each load, compilation and collection to FILE, in the Chrome trace format, which Perfetto opens
    #[arg(long, value_name = "FILE", value_parser = output::file())]
    trace: Option<PathBuf>,

    /// Trace only these kinds of event
    #[arg(long, value_name = "KINDS", value_delimiter = ',', requires = "trace")]
    #[arg(value_parser = one_of(&Category::ALL, |category| category.name().into()))]
    trace_only: Vec<Category>,

    /// Name compiled methods for Linux perf
    #[arg(long)]
    perf_map: bool,

    /// Compile every method unoptimised, and describe it to gdb
    #[arg(long, conflicts_with = "tier")]
    debug: bool,

    /// Wait for an editor to attach to this Unix socket, and let it debug the program
    #[arg(long, value_name = "PATH", conflicts_with = "debug")]
    debug_socket: Option<PathBuf>,

    /// Wait for each compilation, preload nothing and fix the hash seeds, so that tiering repeats exactly
    #[arg(long)]
    deterministic: bool,

    /// Switch optimisations off
    #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = optimization())]
    no_opt: Vec<Optimization>,

    /// Never compile or inline the methods with this name, such as List.Add or 'Parser.*'. May be repeated
    #[arg(long, value_name = "NAME")]
    interpret: Vec<MethodPattern>,
}

/// Parses the name of one of `all`.
pub fn one_of<T: Copy + Send + Sync>(
    all: &'static [T],
    describe: fn(T) -> PossibleValue,
) -> impl TypedValueParser<Value = T> {
    let named = move |name: String| all.iter().copied().find(|&item| describe(item).get_name() == name);
    PossibleValuesParser::new(all.iter().copied().map(describe)).map(move |name| named(name).expect("it was possible"))
}

pub fn optimization() -> impl TypedValueParser<Value = Optimization> {
    one_of(Optimization::ALL, |optimization| optimization.name().into())
}

/// What there is to finish after a run.
pub struct Watch {
    trace: Option<(Arc<Trace>, PathBuf)>,
    perf_map: Option<Arc<PerfMap>>,
    kept_interpreted: Vec<MethodPattern>,
}

impl Args {
    pub fn is_debugging(&self) -> bool {
        self.debug || self.debug_socket.is_some()
    }

    pub fn tune(&self, options: Options) -> Options {
        let options = self.debug_socket.iter().fold(options, Options::debug_socket);
        let mut options = if self.debug { options.tier(Tier::Jit) } else { options }.deterministic(self.deterministic);
        let (compiler, patterns) =
            (&mut ilrun::internal::tiering_settings(&mut options).compiler, self.interpret.clone());
        (compiler.is_debuggable, compiler.is_profiled) = (self.debug, self.perf_map);
        compiler.disabled = self.no_opt.clone();
        if !patterns.is_empty() {
            let is_kept = move |method| patterns.iter().any(|pattern| pattern.matches(method));
            compiler.kept_interpreted = Some(MethodFilter(Arc::new(is_kept)));
        }
        options
    }

    /// Comes before the run, so that a bad path costs no run.
    pub fn watch(&self, app: Assembly, program: &Path) -> Result<Watch> {
        let mut watch = Watch { trace: None, perf_map: None, kept_interpreted: self.interpret.clone() };
        if let Some(path) = &self.trace {
            let categories = if self.trace_only.is_empty() { &Category::ALL[..] } else { &self.trace_only };
            let trace = Trace::create(path, &program.to_string_lossy(), categories);
            let trace = Arc::new(trace.map_err(|cause| cannot_write(path, "trace", cause))?);
            app.runtime().observe(trace.clone());
            watch.trace = Some((trace, path.clone()));
        }
        if self.perf_map {
            let map = Arc::new(PerfMap::create().map_err(|cause| cannot_write(&PerfMap::path(), "map", cause))?);
            app.runtime().observe(map.clone());
            watch.perf_map = Some(map);
        }
        if self.debug {
            app.runtime().observe(Debugger::start()?);
        }
        Ok(watch)
    }
}

impl Watch {
    pub fn finish(self, app: Assembly) -> Result<()> {
        // Only now is it known which assemblies a name could be in.
        for pattern in &self.kept_interpreted {
            if let Err(cause) = pattern.find_in([app].into_iter().chain(app.runtime().assemblies()), app) {
                say(format_args!("ilrun: warning: --interpret had no effect, since {cause}\n"));
            }
        }
        if let Some((trace, path)) = self.trace {
            trace.finish().map_err(|cause| cannot_write(&path, "trace", cause))?;
        }
        if let Some(map) = self.perf_map {
            map.finish().map_err(|cause| cannot_write(&PerfMap::path(), "map", cause))?;
        }
        Ok(())
    }
}

pub fn cannot_write(path: &Path, what: &str, cause: io::Error) -> String {
    format!("{}: cannot write the {what}: {cause}", path.display())
}
