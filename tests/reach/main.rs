//! `deps`, `bundle` and preloading, from the outside: what `docs/reachability.md` promises.

mod bundle;
mod deps;
mod folder;
mod format_1;
mod made;
mod marker;
mod preload;
mod roots;
mod soundness;
#[allow(dead_code, reason = "each test binary uses a part of it")]
#[path = "../support/mod.rs"]
mod support;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use ilrun_sdk::Dialect;
use support::{Run, Sandbox};

/// Compiles a file of `programs`.
fn program(name: &str) -> PathBuf {
    support::compile(&in_repository(&format!("tests/reach/programs/{name}.cs")), Dialect::Plain)
}

/// Writes the folder `out`.
fn bundle(sandbox: &Sandbox, program: &Path, options: &[&str]) -> Run {
    Run::of(sandbox.ilrun().arg("bundle").arg(program).args(["-o", "out"]).args(options))
}

/// A bundle's executable, where no .NET can be found.
fn launcher(sandbox: &Sandbox, name: impl AsRef<Path>) -> Command {
    let mut command = Command::new(sandbox.path("out").join(name));
    command.env_clear().envs([("LANG", "C.UTF-8"), ("TZ", "UTC"), ("PATH", "/usr/bin:/bin")]);
    command.current_dir(sandbox.path("")).stdin(Stdio::null());
    command
}

/// The folder of the bundle `out` that holds CoreLib.
fn framework_of(sandbox: &Sandbox) -> PathBuf {
    let manifest = std::fs::read(sandbox.path("out/ilrun-bundle.json")).unwrap();
    let manifest: serde_json::Value = serde_json::from_slice(&manifest).unwrap();
    sandbox.path("out").join(manifest["framework"].as_str().unwrap())
}

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}
