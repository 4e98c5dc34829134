//! Times a method in fresh processes.
//!
//! Every process, of ilrun or of dotnet, runs `harness.cs`. That is given the program's path and the method's token, and
//! writes its samples to a file, which leaves the standard streams to the method. A process of ilrun also writes a trace
//! of its compilations. All read the monotonic clock, so the launch, the samples and the trace share one time line.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{fs, io};

use ilrun_corelib::monotonic_nanoseconds;
use ilrun_sdk::{Dialect, Locator, Sdk};
use ilrun_vm::{Assembly, Method};
use tempfile::TempDir;

use super::machine::describe_machine;
use super::{Case, Configuration, Results, Run, Runner};
use crate::Result;

const HARNESS: &str = include_str!("harness.cs");
/// The runs that fill the cache of a warm configuration, and are not shown.
const WARMING_RUNS: u32 = 2;
const HARNESS_NAME: &str = "Ilrun.Harness";

/// How much is measured.
#[derive(Clone, Copy)]
pub struct Schedule {
    /// For each configuration.
    pub processes: u32,
    /// How long each process calls the method for, unless the number of `iterations` is given.
    pub time: Duration,
    pub iterations: Option<u32>,
    /// The calls in an iteration, which the harness otherwise chooses.
    pub batch: Option<u32>,
    /// As [`Results::tolerance`].
    pub tolerance: f64,
}

/// The compiled harness, in a folder of its own with the program's settings.
pub struct Harness {
    folder: TempDir,
    sdk: Sdk,
    framework: PathBuf,
    app: PathBuf,
    setup: Option<Method>,
    schedule: Schedule,
}

impl Harness {
    /// `setup` is [`callable`](super::callable), and is called once in each process, before the timing starts.
    pub fn new(program: Assembly, setup: Option<Method>, schedule: Schedule) -> Result<Harness> {
        let locator = Locator::from_env();
        let sdk = locator.sdk().map_err(|cause| format!("bench needs the C# compiler, for its harness: {cause}"))?;
        let cache = locator.cache()?;
        let source = cache.join(format!("{HARNESS_NAME}.cs"));
        publish(&source, HARNESS)
            .map_err(|cause| format!("{}: cannot write the harness: {cause}", source.display()))?;
        let compiled = sdk.compile(&source, Dialect::Plain, cache)?.assembly;

        let (folder, app) = (TempDir::new()?, std::path::absolute(&program.file.path)?);
        let config = |assembly: &Path| assembly.with_extension("runtimeconfig.json");
        let copy = folder.path().join(format!("{HARNESS_NAME}.dll"));
        fs::copy(&compiled, &copy)?;
        fs::copy(config(if config(&app).exists() { &app } else { &compiled }), config(&copy))?;

        Ok(Harness { folder, sdk, framework: program.runtime().config.framework.clone(), app, setup, schedule })
    }

    /// Runs every process. Before each, `announce` hears its number, how many there are, and what it runs.
    pub fn measure(
        &self,
        program: &Path,
        cases: &[Case],
        runners: &[(String, Runner)],
        announce: impl Fn(usize, usize, &str),
    ) -> std::result::Result<Results, String> {
        let pairs: Vec<_> = cases.iter().flat_map(|case| runners.iter().map(move |runner| (case, runner))).collect();
        let configuration = |(case, (name, _)): &(&Case, &(String, Runner))| Configuration {
            name: name.clone(),
            method: case.method.to_string(),
            parameters: case.values.clone(),
            baseline: None,
            runs: Vec::new(),
        };
        let mut results = Results {
            program: program.display().to_string(),
            setup: self.setup.map(|setup| setup.to_string()),
            tolerance: self.schedule.tolerance,
            environment: [describe_machine(), self.versions()].concat(),
            cautions: Vec::new(),
            configurations: pairs.iter().map(configuration).collect(),
        };
        // Configurations take turns, so that a change in the machine's load falls on all of them.
        let total = self.schedule.processes as usize * pairs.len();
        for (done, (index, (case, (name, runner)))) in pairs.iter().enumerate().cycle().take(total).enumerate() {
            announce(done + 1, total, &results.label(&results.configurations[index]));
            let run = || {
                self.run(case, runner, index).map_err(|cause| format!("{} failed under {name}: {cause}", case.method))
            };
            if done == index && matches!(runner, Runner::Ilrun { is_warm: true, .. }) {
                (0..WARMING_RUNS).try_for_each(|_| run().map(drop))?;
            }
            results.configurations[index].runs.push(run()?);
        }
        Ok(results)
    }

    fn versions(&self) -> Vec<(&'static str, String)> {
        let build = if cfg!(debug_assertions) { " (debug build)" } else { "" };
        vec![
            ("ilrun", format!("{}{build}", env!("CARGO_PKG_VERSION"))),
            ("framework", self.framework.file_name().unwrap_or_default().to_string_lossy().into_owned()),
            ("sdk", self.sdk.version().to_string()),
        ]
    }

    /// Each configuration has a cache of its own, by its number.
    fn run(&self, case: &Case, runner: &Runner, number: usize) -> Result<Run> {
        let [samples, trace] = ["samples", "trace"].map(|name| self.folder.path().join(name));
        for file in [&samples, &trace] {
            fs::write(file, "")?;
        }
        let mut command;
        match runner {
            Runner::Ilrun { flags, is_warm } => {
                command = Command::new(std::env::current_exe()?);
                command.arg(if *is_warm { "--cache" } else { "--no-cache" }).env_remove("ILRUN_NO_CACHE");
                command.env("ILRUN_CACHE_DIR", self.folder.path().join(format!("cache{number}")));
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
        let Schedule { time, iterations, batch, .. } = self.schedule;
        let tokens = [Some(case.method), self.setup].map(|method| method.map_or(0, |it| it.token().0).to_string());
        let limits = [time.as_nanos().min(i64::MAX as u128), iterations.unwrap_or(0).into(), batch.unwrap_or(0).into()];
        command.arg(self.folder.path().join(format!("{HARNESS_NAME}.dll"))).arg(&self.app).args(tokens).arg(&samples);
        command.args(limits.map(|limit| limit.to_string())).arg(is_dotnet.to_string());
        command.args(case.values.iter().flat_map(|(name, value)| [name, value]));
        command.stdin(Stdio::null()).stdout(Stdio::null());

        let launched = monotonic_nanoseconds();
        let output = command.output()?;
        let events = if is_dotnet { Ok(Default::default()) } else { serde_json::from_slice(&fs::read(&trace)?) };
        let run = Run::read(&fs::read(&samples)?, &events.unwrap_or_default(), launched, self.schedule.tolerance);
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
    let temporary = tempfile::NamedTempFile::new_in(folder)?;
    fs::write(&temporary, text)?;
    Ok(temporary.persist(path).map(drop)?)
}
