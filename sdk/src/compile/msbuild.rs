//! Builds a file through `dotnet build`, which needs a network only to fetch packages.

use std::path::{Path, PathBuf};
use std::{env, fs};

use super::{Dialect, ENTRY_POINT_PROPERTIES, Key, Source, inputs, path_map_side, run};
use crate::error::IoContext;
use crate::runtime_config::read_json;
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

fn options(dialect: Dialect) -> impl Iterator<Item = &'static &'static str> {
    OPTIONS.iter().chain(match dialect {
        Dialect::Debug => &["-property:Optimize=false"][..],
        // Source Link would put the repository's folder into the symbols.
        Dialect::Release => &["--configuration:Release", "-property:EnableSourceLink=false"],
        Dialect::Script | Dialect::Plain => &["-property:Optimize=true"],
    })
}

/// None if only MSBuild can tell whether the program is up to date.
pub(super) fn extend_key(key: Key, source: &Source, dialect: Dialect) -> Option<Key> {
    inputs::extend_key(options(dialect).fold(key, Key::with), source)
}

/// Fills `output`, and returns the warnings. With a `scratch` folder the build starts afresh, since MSBuild would
/// overlook a file that was replaced with an older one.
pub(super) fn build(
    sdk: &Sdk,
    source: &Source,
    dialect: Dialect,
    scratch: Option<&Path>,
    output: &Path,
) -> Result<String> {
    let path = source.path.to_str().ok_or_else(|| Error::PathNotUnicode(source.path.clone()))?;
    let mut build = sdk.dotnet();
    build.current_dir(source.dir()).args(["build", path]).args(options(dialect));
    build.arg(property("OutDir", &output.join("").to_string_lossy()));
    build.args(scratch.map(|scratch| property("ArtifactsPath", &scratch.to_string_lossy())));
    if dialect == Dialect::Release {
        build.arg(property("PathMap", &anonymous_paths(source, scratch)));
    }
    let warnings = run(&mut build, source, str::to_owned)?;
    if let (Dialect::Release, Some(program)) = (dialect, source.program_in(output)) {
        forget_entry_point(&program.with_extension("runtimeconfig.json"))?;
    }
    Ok(warnings)
}

fn property(name: &str, value: &str) -> String {
    let escape = |c: char| if r#"%$@';,?*""#.contains(c) { format!("%{:02X}", c as u8) } else { c.into() };
    format!("-property:{name}={}", value.chars().map(escape).collect::<String>())
}

/// A path map that makes every path relative to the source's folder. The first prefix that fits is taken.
fn anonymous_paths(source: &Source, scratch: Option<&Path>) -> String {
    let ancestors =
        source.dir().ancestors().enumerate().map(|(up, dir)| (dir.to_owned(), format!("./{}", "../".repeat(up))));
    let mut prefixes: Vec<(PathBuf, String)> = ancestors.collect();
    let others =
        scratch.map(Path::to_owned).into_iter().chain(env::home_dir().filter(|home| !source.path.starts_with(home)));
    prefixes.splice(..0, others.map(|dir| (dir, "./".to_owned())));
    prefixes.iter().map(|(from, to)| format!("{}={to}", path_map_side(from))).collect::<Vec<_>>().join(",")
}

/// `dotnet publish` leaves out where the source was.
fn forget_entry_point(config: &Path) -> Result<()> {
    let Some(mut json) = read_json(config)? else { return Ok(()) };
    if let Some(properties) = json.pointer_mut("/runtimeOptions/configProperties").and_then(|it| it.as_object_mut()) {
        properties.retain(|name, _| !ENTRY_POINT_PROPERTIES.contains(&name.as_str()));
    }
    fs::write(config, format!("{json:#}\n")).trying_to("write", config)
}
