//! Runs `ilrun` from the outside, on a .NET that is provisioned as `--setup` would.

pub mod building;
pub mod program;

use std::env;
use std::fs::{self, File};
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::LazyLock;
use std::thread;
use std::time::{Duration, Instant};

use ilrun_sdk::{Dialect, Locator, Sdk};
use tempfile::TempDir;

/// Ends a run that hangs. It is far above what any test needs, and measures nothing.
const TIME_LIMIT: Duration = Duration::from_secs(180);

pub fn sdk() -> &'static Sdk {
    static SDK: LazyLock<Sdk> =
        LazyLock::new(|| Locator::from_env().set_up().unwrap_or_else(|error| panic!("{error}")));
    &SDK
}

/// Compiles into the user's cache, which outlives `cargo clean`.
pub fn compile(source: &Path, dialect: Dialect) -> PathBuf {
    match Locator::from_env().cache().and_then(|cache| sdk().compile(source, dialect, cache)) {
        Ok(compiled) => compiled.assembly,
        Err(ilrun_sdk::Error::Compile { diagnostics, .. }) => panic!("{diagnostics}"),
        Err(error) => panic!("{error}"),
    }
}

/// An empty folder for `ilrun` to run in.
pub struct Sandbox(TempDir);

impl Sandbox {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    /// `ILRUN_UNDER_TEST` may name another build, such as an emulated one.
    pub fn ilrun(&self) -> Command {
        let mut command = Command::new(env::var_os("ILRUN_UNDER_TEST").unwrap_or(env!("CARGO_BIN_EXE_ilrun").into()));
        command.current_dir(&self.0).stdin(Stdio::null());
        command.env("DOTNET_ROOT", sdk().root()).env("XDG_CACHE_HOME", self.path(".cache"));
        command.env_remove("ILRUN_NO_CACHE").env_remove("ILRUN_CACHE_DIR").env_remove("ILRUN_CACHE_SIZE");
        command.env("LANG", "C.UTF-8").env_remove("LC_ALL").env_remove("LC_MESSAGES").env("TZ", "UTC");
        command
    }

    /// Compiles `X.c` into `X.so` with `$CC`, if the program `X.cs` has one beside it.
    pub fn build_c_half(&self, program: &Path) {
        let (source, library) = (program.with_extension("c"), program.with_extension("so"));
        if source.exists() {
            let mut cc = Command::new(env::var_os("CC").unwrap_or("cc".into()));
            cc.args(["-shared", "-fPIC", "-O1", "-Wall", "-Werror", "-o"]).arg(self.path(library.file_name().unwrap()));
            Run::of(cc.arg(source)).exits(0);
        }
    }

    /// One count from the file that `--stats-json stats.json` wrote.
    pub fn stat(&self, name: &str) -> u64 {
        let stats: serde_json::Value = serde_json::from_slice(&fs::read(self.path("stats.json")).unwrap()).unwrap();
        stats[name].as_u64().unwrap_or_else(|| panic!("no count {name} in {stats}"))
    }
}

pub struct Run {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    /// Runs `command` to its end, or to the time limit. Output goes through files, which never fill as a pipe does.
    #[track_caller]
    pub fn of(command: &mut Command) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| tempfile::tempfile().unwrap());
        let mut child =
            command.stdout(stdout.try_clone().unwrap()).stderr(stderr.try_clone().unwrap()).spawn().unwrap();
        let deadline = Instant::now() + TIME_LIMIT;
        while child.try_wait().unwrap().is_none() {
            if Instant::now() > deadline {
                child.kill().unwrap();
                child.wait().unwrap();
                panic!("still running after {TIME_LIMIT:?}: {command:?}\n{}", text_of(stderr));
            }
            thread::sleep(Duration::from_millis(5));
        }
        Self { status: child.wait().unwrap(), stdout: text_of(stdout), stderr: text_of(stderr) }
    }

    /// Requires a plain exit with `code`: death by a signal is never right.
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        let Self { status, stdout, stderr } = &self;
        assert!(status.code() == Some(code), "expected exit status {code}, got {status}\n{stdout}\n{stderr}");
        self
    }

    #[track_caller]
    pub fn prints(self, expected: &str) -> Self {
        let lines = |text| str::split_inclusive(text, '\n').chain(["<the end>"]);
        for (number, (expected, actual)) in (1..).zip(lines(expected).zip(lines(&self.stdout))) {
            assert!(actual == expected, "line {number}\nexpected {expected:?}\n     got {actual:?}\n{}", self.stderr);
        }
        self
    }
}

fn text_of(mut file: File) -> String {
    let mut bytes = Vec::new();
    file.rewind().and_then(|()| file.read_to_end(&mut bytes)).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}
