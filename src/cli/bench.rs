//! `ilrun bench`: runs a method in fresh processes, under each of several configurations.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use clap::value_parser;
use ilrun_jit::Optimization;
use ilrun_sdk::{Dialect, Locator, Sdk};
use ilrun_tools::bench::{Configuration, HARNESS, MOST_ITERATIONS, Results, Run, describe_machine};
use ilrun_tools::{MethodPattern, monotonic_nanoseconds};
use ilrun_vm::{Assembly, Method};
use tempfile::TempDir;

use super::observe::{cannot_write, optimization};
use super::{Result, output, print, run, say};

const HARNESS_NAME: &str = "Ilrun.Harness";

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Args {
    /// An assembly or a C# file
    program: PathBuf,

    /// The static method to call, as Type.Method. It takes no arguments. If it returns a Task, that is waited for
    #[arg(long, value_name = "NAME")]
    method: MethodPattern,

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

/// How a configuration's processes are started.
#[derive(Clone)]
enum Runner {
    Ilrun(Vec<String>),
    Dotnet { is_precompiled: bool },
}

pub fn execute(args: Args) -> Result<i32> {
    let (instance, program) = run::Settings::default().load(&args.program)?;
    let about_program = |cause: String| format!("{}: {cause}", args.program.display());
    let method = callable(&args.method, program.inner).map_err(about_program)?;
    let setup =
        args.setup_method.as_ref().map(|name| callable(name, program.inner)).transpose().map_err(about_program)?;
    let runners = args.runners()?;
    let outputs =
        [(&args.json, "results", Results::json as fn(&Results) -> String), (&args.report, "report", Results::html)];
    let outputs: Vec<_> =
        outputs.into_iter().filter_map(|(path, what, text)| Some((path.as_ref()?, what, text))).collect();
    for (path, what, _) in &outputs {
        check_writable(path).map_err(|cause| cannot_write(path, what, cause))?;
    }

    let harness = Harness::new(&args, method, setup, &instance.runtime.config.framework)?;
    let mut results = Results {
        program: args.program.display().to_string(),
        method: method.to_string(),
        setup: setup.map(|setup| setup.to_string()),
        tolerance: harness.tolerance,
        environment: [describe_machine(), harness.versions()].concat(),
        configurations: runners
            .iter()
            .map(|(name, _)| Configuration { name: name.clone(), runs: Vec::new() })
            .collect(),
    };
    // Configurations take turns, so that a change in the machine's load falls on all of them.
    let (total, is_terminal) = (args.processes as usize * runners.len(), io::stderr().is_terminal());
    for (done, (index, (name, runner))) in runners.iter().enumerate().cycle().take(total).enumerate() {
        say(format_args!("ilrun: process {} of {total}: {name}{}", done + 1, if is_terminal { "" } else { "\n" }));
        let run = harness.run(runner);
        say(if is_terminal { "\r\x1b[K" } else { "" });
        let run = run.map_err(|cause| about_program(format!("{method} failed under {name}: {cause}")))?;
        results.configurations[index].runs.push(run);
    }

    let printed = print(results.table());
    for (path, what, text) in outputs {
        fs::write(path, text(&results)).map_err(|cause| cannot_write(path, what, cause))?;
    }
    printed.map(|()| 0)
}

/// The one method of this name that the harness can call.
fn callable(name: &MethodPattern, app: Assembly) -> std::result::Result<Method, String> {
    let fits = |method: &&Method| {
        let is_plain = method.is_static() && !method.name().starts_with('.') && method.require_instantiated().is_ok();
        is_plain && method.owner.assembly == app && method.signature().is_ok_and(|it| it.parameters.is_empty())
    };
    let list = |methods: &[Method]| methods.iter().take(20).map(|method| format!("\n  {method}")).collect::<String>();
    let named = name.find(app)?;
    let method = match named.iter().filter(fits).copied().collect::<Vec<_>>()[..] {
        [only] => only,
        [] => {
            let need = "must be a static method of the program, with no parameters and not generic";
            return Err(format!("{name} {need}. Write one that calls what you mean to time:{}", list(&named)));
        }
        ref several => return Err(format!("{name} could be any of these. Give more of its name:{}", list(several))),
    };
    let result = method.signature().map_err(|cause| cause.to_string())?.returns;
    let is_value_task = ["ValueTask", "ValueTask`1"].contains(&result.definition().name());
    if is_value_task || result.is_byref_like() || !(result.is_named() || result.is_array()) {
        return Err(format!(
            "{method} returns {result}, which cannot be kept or waited for. Return a value or a Task."
        ));
    }
    Ok(method)
}

/// Finds a bad path before the runs, and leaves the file as it was.
fn check_writable(path: &Path) -> io::Result<()> {
    match File::create_new(path) {
        Ok(_) => fs::remove_file(path),
        Err(_) if path.exists() => File::options().append(true).open(path).map(drop),
        Err(cause) => Err(cause),
    }
}

impl Args {
    /// Each configuration's name, and how to run it.
    fn runners(&self) -> Result<Vec<(String, Runner)>> {
        if !self.tier.iter().any(|tier| tier == "tiered") && self.tier_threshold.len() + self.osr_threshold.len() > 0 {
            return Err("thresholds apply only to the tier `tiered`. Add it to --tier.".into());
        }
        let flags = |flag: &str, values: Vec<String>| {
            values.iter().map(|value| format!("--{flag}={value}")).collect::<Vec<_>>()
        };
        let counts = |flag, counts: &[u32]| flags(flag, counts.iter().map(u32::to_string).collect());
        let switches = flags("no-opt", self.no_opt.iter().map(|it| it.name().to_owned()).collect());
        let each_with = |variants: &[Vec<String>], choices: &[String]| -> Vec<Vec<String>> {
            variants
                .iter()
                .flat_map(|base| choices.iter().map(|flag| [&base[..], std::slice::from_ref(flag)].concat()))
                .collect()
        };
        let mut runners = Vec::new();
        for tier in &self.tier {
            let mut variants = vec![Vec::new()];
            for choices in
                [counts("tier-threshold", &self.tier_threshold), counts("osr-threshold", &self.osr_threshold)]
            {
                if tier == "tiered" && !choices.is_empty() {
                    variants = each_with(&variants, &choices);
                }
            }
            if tier != "interp" {
                variants.extend(each_with(&variants, &switches));
            }
            for mut flags in variants {
                let name = flags.iter().fold(tier.clone(), |name, flag| format!("{name} {flag}"));
                flags.push(format!("--tier={tier}"));
                flags.extend(self.deterministic.then(|| "--deterministic".to_owned()));
                runners.push((name, Runner::Ilrun(flags)));
            }
        }
        if self.against.is_some() {
            runners.push(("dotnet".to_owned(), Runner::Dotnet { is_precompiled: true }));
            runners.push(("dotnet ReadyToRun=0".to_owned(), Runner::Dotnet { is_precompiled: false }));
        }
        Ok(runners)
    }
}

/// The compiled harness, in a folder of its own with the program's settings.
struct Harness {
    folder: TempDir,
    sdk: Sdk,
    framework: PathBuf,
    args: Vec<OsString>,
    tolerance: f64,
}

impl Harness {
    fn new(args: &Args, method: Method, setup: Option<Method>, framework: &Path) -> Result<Harness> {
        let locator = Locator::from_env();
        let sdk = locator.sdk().map_err(|cause| format!("bench needs the C# compiler, for its harness: {cause}"))?;
        let cache = locator.cache()?;
        let source = cache.join(format!("{HARNESS_NAME}.cs"));
        publish(&source, HARNESS).map_err(|cause| cannot_write(&source, "harness", cause))?;
        let compiled = sdk.compile(&source, Dialect::Plain, cache)?.assembly;

        let (folder, app) = (TempDir::new()?, std::path::absolute(&method.owner.assembly.file.path)?);
        let config = |assembly: &Path| assembly.with_extension("runtimeconfig.json");
        let copy = folder.path().join(format!("{HARNESS_NAME}.dll"));
        fs::copy(&compiled, &copy)?;
        fs::copy(config(if config(&app).exists() { &app } else { &compiled }), config(&copy))?;

        let token = |method: Method| method.token().0.to_string().into();
        let limits = [
            args.time.as_nanos().min(i64::MAX as u128),
            args.iterations.unwrap_or(0).into(),
            args.batch.unwrap_or(0).into(),
        ];
        let words = [
            copy.into(),
            app.into(),
            token(method),
            setup.map_or("0".into(), token),
            folder.path().join("samples").into(),
        ];
        let words = words.into_iter().chain(limits.map(|limit| limit.to_string().into())).collect();
        Ok(Harness {
            folder,
            sdk,
            framework: framework.to_owned(),
            args: words,
            tolerance: f64::from(args.tolerance) / 100.0,
        })
    }

    fn versions(&self) -> Vec<(&'static str, String)> {
        let build = if cfg!(debug_assertions) { " (debug build)" } else { "" };
        vec![
            ("ilrun", format!("{}{build}", env!("CARGO_PKG_VERSION"))),
            ("framework", self.framework.file_name().unwrap_or_default().to_string_lossy().into_owned()),
            ("sdk", self.sdk.version().to_string()),
        ]
    }

    fn run(&self, runner: &Runner) -> Result<Run> {
        let [samples, trace] = ["samples", "trace"].map(|name| self.folder.path().join(name));
        for file in [&samples, &trace] {
            fs::write(file, "")?;
        }
        let mut command;
        match runner {
            Runner::Ilrun(flags) => {
                command = Command::new(std::env::current_exe()?);
                command
                    .args(flags)
                    .arg("--framework")
                    .arg(&self.framework)
                    .args(["--trace-only=jit", "--trace"])
                    .arg(&trace);
            }
            Runner::Dotnet { is_precompiled } => {
                // The SDK's own way to start it is tuned for short-lived tools.
                command = Command::new(self.sdk.root().join("dotnet"));
                command.env("DOTNET_ReadyToRun", if *is_precompiled { "1" } else { "0" });
                command.env("DOTNET_ROLL_FORWARD", "Major");
            }
        }
        let is_dotnet = matches!(runner, Runner::Dotnet { .. });
        command.args(&self.args).arg(is_dotnet.to_string()).stdin(Stdio::null()).stdout(Stdio::null());

        let launched = monotonic_nanoseconds();
        let output = command.output()?;
        let events = if is_dotnet { Ok(Default::default()) } else { serde_json::from_slice(&fs::read(&trace)?) };
        let run = Run::read(&fs::read(&samples)?, &events.unwrap_or_default(), launched, self.tolerance);
        let said = String::from_utf8_lossy(&output.stderr);
        let failure =
            || format!("its process ended before the timing did, with {}\n{said}", output.status).trim_end().into();
        run.filter(|_| output.status.success()).ok_or_else(failure)
    }
}

/// Writes a file so that a concurrent reader sees all of it.
fn publish(path: &Path, text: &str) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let draft = tempfile::NamedTempFile::new_in(folder)?;
    fs::write(&draft, text)?;
    Ok(draft.persist(path).map(drop)?)
}
