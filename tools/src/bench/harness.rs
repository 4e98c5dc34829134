//! Times a method in fresh processes.
//!
//! Every process, of ilrun or of dotnet, runs `harness.cs`. That is given the program's path and the method's token, and
//! writes its samples to a file, which leaves the standard streams to the method. A process of ilrun also writes a trace
//! of its compilations. All read the monotonic clock, so the launch, the samples and the trace share one time line.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{fs, io};

use ilrun_sdk::{Dialect, Locator, Sdk};
use ilrun_vm::{Assembly, Method};
use tempfile::TempDir;

use super::machine::describe_machine;
use super::{Configuration, Results, Run, Runner};
use crate::trace::monotonic_nanoseconds;
use crate::{MethodPattern, Result};

const HARNESS: &str = include_str!("harness.cs");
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

/// The one method of this name that the harness can call.
pub fn callable(name: &MethodPattern, app: Assembly) -> std::result::Result<Method, String> {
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

/// The compiled harness, in a folder of its own with the program's settings.
pub struct Harness {
    folder: TempDir,
    sdk: Sdk,
    framework: PathBuf,
    args: Vec<OsString>,
    method: String,
    setup: Option<String>,
    schedule: Schedule,
}

impl Harness {
    /// The methods are [`callable`] ones. `setup` is called once in each process, before the timing starts.
    pub fn new(method: Method, setup: Option<Method>, schedule: Schedule) -> Result<Harness> {
        let locator = Locator::from_env();
        let sdk = locator.sdk().map_err(|cause| format!("bench needs the C# compiler, for its harness: {cause}"))?;
        let cache = locator.cache()?;
        let source = cache.join(format!("{HARNESS_NAME}.cs"));
        publish(&source, HARNESS)
            .map_err(|cause| format!("{}: cannot write the harness: {cause}", source.display()))?;
        let compiled = sdk.compile(&source, Dialect::Plain, cache)?.assembly;

        let (folder, app) = (TempDir::new()?, std::path::absolute(&method.owner.assembly.file.path)?);
        let config = |assembly: &Path| assembly.with_extension("runtimeconfig.json");
        let copy = folder.path().join(format!("{HARNESS_NAME}.dll"));
        fs::copy(&compiled, &copy)?;
        fs::copy(config(if config(&app).exists() { &app } else { &compiled }), config(&copy))?;

        let token = |method: Method| method.token().0.to_string().into();
        let limits = [
            schedule.time.as_nanos().min(i64::MAX as u128),
            schedule.iterations.unwrap_or(0).into(),
            schedule.batch.unwrap_or(0).into(),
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
            framework: method.runtime().config.framework.clone(),
            args: words,
            method: method.to_string(),
            setup: setup.map(|setup| setup.to_string()),
            schedule,
        })
    }

    /// Runs every process. Before each, `announce` hears its number, how many there are, and its configuration's name.
    pub fn measure(
        &self,
        program: &Path,
        runners: &[(String, Runner)],
        announce: impl Fn(usize, usize, &str),
    ) -> std::result::Result<Results, String> {
        let mut configurations: Vec<_> =
            runners.iter().map(|(name, _)| Configuration { name: name.clone(), runs: Vec::new() }).collect();
        let environment = [describe_machine(), self.versions()].concat();
        // Configurations take turns, so that a change in the machine's load falls on all of them.
        let total = self.schedule.processes as usize * runners.len();
        for (done, (index, (name, runner))) in runners.iter().enumerate().cycle().take(total).enumerate() {
            announce(done + 1, total, name);
            let run = self.run(runner).map_err(|cause| format!("{} failed under {name}: {cause}", self.method))?;
            configurations[index].runs.push(run);
        }
        Ok(Results {
            program: program.display().to_string(),
            method: self.method.clone(),
            setup: self.setup.clone(),
            tolerance: self.schedule.tolerance,
            environment,
            configurations,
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
