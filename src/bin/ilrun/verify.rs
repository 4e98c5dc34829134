//! `ilrun verify`: checks every method of some assemblies, and runs none.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use ilrun::{Engine, Instance, Options};
use ilrun_metadata::Token;
use ilrun_sdk::{Assets, Framework, Locator, RuntimeConfig};
use ilrun_tools::verify::{self, CORELIB, Depth, TARGETS, Tally};

use super::{Result, print};

#[derive(Debug, clap::Args)]
#[command(after_help = "The exit status is 0 if there is no fault, and 1 if there is any.")]
pub struct Args {
    /// The assemblies. What they refer to must be in the framework or beside them
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,

    /// Also compile each method that needs no type arguments
    #[arg(long)]
    compile: bool,

    /// The machine to compile for [default: this one]
    #[arg(long, value_name = "TRIPLE", requires = "compile", value_parser = TARGETS)]
    target: Option<String>,

    /// The folder that holds System.Private.CoreLib.dll [default: as for running]
    #[arg(long, value_name = "DIR")]
    framework: Option<PathBuf>,
}

pub fn execute(args: Args) -> Result<i32> {
    for path in &args.files {
        let unreadable = |cause: &dyn std::fmt::Display| format!("{}: {cause}", path.display());
        if !fs::metadata(path).map_err(|cause| unreadable(&cause))?.is_file() {
            return Err(unreadable(&"not a regular file. Name each assembly, as in bin/*.dll.").into());
        }
        File::open(path).map_err(|cause| unreadable(&cause))?;
    }
    let framework = args.framework.as_deref().map_or_else(|| Locator::from_env().framework(), Framework::at)?;
    let (mut total, mut faults) = (Tally::default(), 0);
    let depth = if args.compile { Depth::Compile { target: args.target.as_deref() } } else { Depth::Il };
    for path in &args.files {
        let mut found = check(path, &framework, depth)?;
        faults += found.faults.len();
        let line = |(_, fault): (Token, String)| format!("{}: {}\n", path.display(), printable(&fault));
        print(found.faults.drain(..).map(line).collect::<String>())?;
        total.add(found);
    }

    let Tally { checked, compiled, too_large, .. } = total;
    let summary = format!("{} checked, {}", counted(checked, "method"), counted(faults, "fault"));
    if args.compile {
        let target = args.target.as_deref().unwrap_or("this machine");
        print(format_args!(
            "{} compiled for {target}, {too_large} too large; {summary}\n",
            counted(compiled, "method")
        ))?;
    } else {
        print(format_args!("{summary}\n"))?;
    }
    Ok((faults > 0).into())
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Names come from the file, and must neither break the line nor steer a terminal.
fn printable(fault: &str) -> String {
    fault.trim_end().replace(char::is_control, "\u{fffd}")
}

fn check(path: &Path, framework: &Framework, depth: Depth) -> Result<Tally> {
    let (instance, file) = match instance_for(path, framework) {
        Ok(found) => found,
        Err(cause) => return Ok(Tally::of_unloadable(cause)),
    };
    // SAFETY: only counts and text come back.
    #[allow(unsafe_code)]
    verify::check(unsafe { ilrun::internal::runtime(&instance) }, &file, depth)
}

/// Each file gets an instance of its own, in which its name stands for it whatever the framework has.
fn instance_for(path: &Path, framework: &Framework) -> Result<(Instance, PathBuf)> {
    let file = fs::canonicalize(path)?;
    let folder = file.parent().unwrap_or(&file);
    let engine = Engine::with_framework(if file.ends_with(CORELIB) { folder } else { framework.dir() });
    let properties = Assets::of(&file, &RuntimeConfig::of(&file)?, framework)?.host_properties(framework);
    let options = properties
        .iter()
        .fold(Options::new().cache(ilrun::Cache::Off), |options, (name, value)| options.property(name, value));
    Ok((Instance::new(&engine, options.base_directory(folder))?, file))
}
