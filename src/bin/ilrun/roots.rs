//! The arguments that `deps` and `bundle` share.

use std::path::{Path, PathBuf};

use ilrun_bundle::{Roots, Subject};
use ilrun_sdk::{Dialect, Locator};

use super::{Result, run};

/// What to mark beside the program.
#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Args {
    /// Trim as the .NET linker does: the program's own assemblies too, even where reflection cannot be followed, and with
    /// its feature switches fixed. A removed method that is called ends the process
    #[arg(long)]
    trim: bool,

    /// Also keep what a linker descriptor lists
    #[arg(long, value_name = "FILE.xml")]
    preserve: Vec<PathBuf>,

    /// Also keep a whole assembly, given by its name or its file
    #[arg(long, value_name = "ASSEMBLY")]
    keep: Vec<PathBuf>,

    /// The folder that holds System.Private.CoreLib.dll [default: as for a run]
    #[arg(long, value_name = "DIR")]
    framework: Option<PathBuf>,
}

impl From<Args> for Roots {
    fn from(Args { trim, preserve, keep, framework }: Args) -> Roots {
        Roots { trim, preserve, keep, framework }
    }
}

/// The program that the user has named, compiled if it is a C# file.
pub struct Program {
    assembly: PathBuf,
    script: Option<PathBuf>,
}

impl Program {
    pub fn at(path: &Path) -> Result<Program> {
        run::check_is_file(path)?;
        Ok(if ilrun_sdk::is_source(path) {
            Program {
                assembly: run::compile(path, Dialect::Release, &Locator::from_env())?,
                script: Some(path.to_owned()),
            }
        } else {
            Program { assembly: ilrun_sdk::assembly_of(path)?, script: None }
        })
    }

    pub fn subject(&self) -> Subject<'_> {
        Subject::Program { assembly: &self.assembly, script: self.script.as_deref() }
    }
}
