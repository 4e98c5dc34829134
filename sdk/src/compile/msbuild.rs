//! Builds a file with `#:` directives through `dotnet build`, which needs a network only to fetch packages.

use std::fs;
use std::path::Path;

use super::{Dialect, Key, Source, run};
use crate::{Error, Result, Sdk};

const OPTIONS: &[&str] = &[
    "--disable-build-servers",
    "--verbosity:quiet",
    "--tl:off",
    "-consoleLoggerParameters:NoSummary",
    // A file-based program is set up for native publishing by default, which would download a compiler.
    "-property:PublishAot=false",
    "-property:UseAppHost=false",
];

/// Files that `dotnet build` picks up from the source's folder and those above it.
const IMPLICIT_INPUTS: &[&str] = &[
    "Directory.Build.props",
    "Directory.Build.targets",
    "Directory.Packages.props",
    "global.json",
    "NuGet.Config",
    "NuGet.config",
    "nuget.config",
];

fn optimization(dialect: Dialect) -> String {
    format!("-property:Optimize={}", dialect != Dialect::Debug)
}

pub(super) fn extend_key(key: Key, source: &Source, dialect: Dialect) -> Key {
    let key = key.with(optimization(dialect));
    let inputs = source.dir().ancestors().flat_map(|dir| IMPLICIT_INPUTS.iter().map(|name| dir.join(name)));
    inputs.map(|file| fs::read(file).unwrap_or_default()).fold(OPTIONS.iter().fold(key, Key::with), Key::with)
}

/// Fills `output`, and returns the warnings.
pub(super) fn build(sdk: &Sdk, source: &Source, dialect: Dialect, output: &Path) -> Result<String> {
    let path = source.path.to_str().ok_or_else(|| Error::PathNotUnicode(source.path.clone()))?;
    let mut build = sdk.dotnet();
    build.current_dir(source.dir()).args(["build", path]).args(OPTIONS).arg(optimization(dialect));
    build.arg("--output").arg(output);
    let warnings = run(&mut build, source, str::to_owned)?;
    // The build read the file for itself, and its result is about to be filed under the content read earlier.
    if Source::read(&source.path)?.bytes != source.bytes {
        return Err(Error::SourceChanged(source.path.clone()));
    }
    Ok(warnings)
}
