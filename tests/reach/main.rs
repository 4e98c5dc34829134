//! `deps`, `bundle` and preloading, from the outside: what `docs/reachability.md` promises.

mod bundle;
mod deps;
mod made;
mod marker;
mod preload;
mod roots;
mod soundness;
#[allow(dead_code, reason = "each test binary uses a part of it")]
#[path = "../support/mod.rs"]
mod support;

use std::path::{Path, PathBuf};

use ilrun_sdk::Dialect;

/// Compiles a file of `programs`.
fn program(name: &str) -> PathBuf {
    support::compile(&in_repository(&format!("tests/reach/programs/{name}.cs")), Dialect::Plain)
}

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}
