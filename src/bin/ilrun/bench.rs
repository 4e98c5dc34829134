//! `ilrun bench`: runs methods in fresh processes, under each of several configurations.

use std::fs::{self, File};
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::value_parser;
use ilrun_jit::Optimization;
use ilrun_sdk::{Dialect, Locator};
use ilrun_tools::MethodPattern;
use ilrun_tools::bench::{
    Baseline, Comparison, Harness, MOST_ITERATIONS, Parameter, Results, Schedule, callable, cases, cautions,
};

use super::observe::{cannot_write, optimization};
use super::{Result, output, print, run, say};

const CLEAR_LINE: &str = "\r\x1b[K";

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Args {
    /// An assembly or a C# file
    program: PathBuf,

    /// A static method to call, as Type.Method. A task that it returns is waited for, and a sequence is run to its
    /// end. May be repeated
    #[arg(long, value_name = "NAME", required = true)]
    method: Vec<MethodPattern>,

    /// Run with each of these values for a parameter, or for a static field or property of the method's class. May be
    /// repeated
    #[arg(long, value_name = "NAME=VALUE,...")]
    param: Vec<Parameter>,

    /// Give each time as a multiple of that of this method, or of this configuration, such as dotnet
    #[arg(long, value_name = "NAME")]
    baseline: Option<String>,

    /// A static method to call once in each process, before the timing starts
    #[arg(long, value_name = "NAME")]
    setup_method: Option<MethodPattern>,

    /// The tiers to compare
    #[arg(long, value_name = "TIERS", value_delimiter = ',', default_value = "interp,jit,tiered")]
    #[arg(value_parser = ["interp", "jit", "tiered"])]
    tier: Vec<String>,

    /// Run `tiered` with each of these thresholds for calls
    #[arg(long, value_name = "N,...", value_delimiter = ',')]
    tier_threshold: Vec<u32>,

    /// Run `tiered` with each of these thresholds for loops
    #[arg(long, value_name = "N,...", value_delimiter = ',')]
    osr_threshold: Vec<u32>,

    /// Also run without each of these optimisations, one at a time
    #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = optimization())]
    no_opt: Vec<Optimization>,

    /// Make ilrun wait for each compilation
    #[arg(long)]
    deterministic: bool,

    /// Also run each configuration warm, with what two earlier runs have left in a cache
    #[arg(long)]
    warm: bool,

    /// Also run on dotnet, with and without its precompiled code
    #[arg(long, value_name = "RUNTIME", value_parser = ["dotnet"])]
    against: Option<String>,

    /// Fresh processes for each configuration
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = value_parser!(u32).range(1..=1000))]
    processes: u32,

    /// How long each process calls the method for
    #[arg(long, value_name = "SECONDS", default_value = "1", value_parser = run::parse_seconds)]
    time: Duration,

    /// Run this many iterations, however long they take
    #[arg(long, value_name = "N", conflicts_with = "time")]
    #[arg(value_parser = value_parser!(u32).range(1..=i64::from(MOST_ITERATIONS)))]
    iterations: Option<u32>,

    /// Calls in each iteration after the first [default: doubled until an iteration is long enough to time]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    batch: Option<u32>,

    /// By how much two speeds may differ and still count as the same
    #[arg(long, value_name = "PERCENT", default_value_t = 10, value_parser = value_parser!(u32).range(1..=1000))]
    tolerance: u32,

    /// Write the results and every iteration to FILE, as JSON
    #[arg(long, value_name = "FILE", value_parser = output::file())]
    json: Option<PathBuf>,

    /// Write a page with the warm-up curves to FILE
    #[arg(long, value_name = "FILE.html", value_parser = output::file())]
    report: Option<PathBuf>,
}

pub fn execute(args: Args) -> Result<i32> {
    run::check_is_file(&args.program)?;
    let is_source = ilrun_sdk::is_source(&args.program);
    let built = is_source.then(|| run::compile(&args.program, Dialect::Release, &Locator::from_env())).transpose()?;
    let app = run::Settings::default().load(built.as_ref().unwrap_or(&args.program))?.inner;
    let about_program = |cause: String| format!("{}: {cause}", args.program.display());
    let find = |name: &MethodPattern| callable(name, app, &args.param).map_err(about_program);
    let setup = args.setup_method.as_ref().map(find).transpose()?;
    let comparison = Comparison {
        tiers: args.tier,
        tier_thresholds: args.tier_threshold,
        osr_thresholds: args.osr_threshold,
        disabled: args.no_opt,
        is_deterministic: args.deterministic,
        includes_warm: args.warm,
        includes_dotnet: args.against.is_some(),
    };
    let runners = comparison.runners()?;
    let (mut methods, mut baseline) = (Vec::new(), None);
    match args.baseline {
        Some(name) if runners.iter().any(|(known, _)| *known == name) => baseline = Some(Baseline::Runner(name)),
        Some(name) => {
            let method =
                find(&name.parse()?).map_err(|cause| format!("--baseline is no configuration's name. {cause}"))?;
            methods.push(method);
            baseline = Some(Baseline::Method(method.to_string()));
        }
        None => {}
    }
    for name in &args.method {
        let method = find(name)?;
        methods.extend((!methods.contains(&method)).then_some(method));
    }
    let cases = cases(&methods, setup, &args.param).map_err(about_program)?;
    let outputs =
        [(&args.json, "results", Results::json as fn(&Results) -> String), (&args.report, "report", Results::html)];
    let outputs: Vec<_> =
        outputs.into_iter().filter_map(|(path, what, text)| Some((path.as_ref()?, what, text))).collect();
    for (path, what, _) in &outputs {
        check_writable(path).map_err(|cause| cannot_write(path, what, cause))?;
    }

    let Args { processes, time, iterations, batch, tolerance, .. } = args;
    let schedule = Schedule { processes, time, iterations, batch, tolerance: f64::from(tolerance) / 100.0 };
    let is_terminal = io::stderr().is_terminal();
    let (start, end) = if is_terminal { (CLEAR_LINE, "") } else { ("", "\n") };
    let show = |number, total, name: &str| say(format_args!("{start}ilrun: process {number} of {total}: {name}{end}"));
    let results = Harness::new(app, setup, schedule)?.measure(&args.program, &cases, &runners, show);
    say(start);
    let mut results = Results { cautions: cautions(app), ..results.map_err(about_program)? };
    baseline.inspect(|baseline| results.compare_with(baseline));

    let printed = print(results.table());
    for (path, what, text) in outputs {
        fs::write(path, text(&results)).map_err(|cause| cannot_write(path, what, cause))?;
    }
    printed.map(|()| 0)
}

/// Finds a bad path before the runs, and leaves the file as it was.
fn check_writable(path: &Path) -> io::Result<()> {
    match File::create_new(path) {
        Ok(_) => fs::remove_file(path),
        Err(_) if path.exists() => File::options().append(true).open(path).map(drop),
        Err(cause) => Err(cause),
    }
}
