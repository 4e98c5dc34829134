//! The commands that mark what a program can reach: `deps` and `bundle`.

pub mod bundle;
pub mod deps;
pub mod folder;
mod libraries;

use std::fs;
use std::path::{Path, PathBuf};

use ilrun_reach::{AssemblyId, Files, Marker, Search, Trust, Warning};
use ilrun_sdk::{Assets, Dialect, Framework, Locator, RuntimeConfig};

use super::{Result, run};

/// What to mark beside the program.
#[derive(Debug, clap::Args)]
struct Roots {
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

/// What is to be marked.
#[derive(Clone, Copy)]
enum Subject<'a> {
    Program(&'a Path),
    /// Assemblies to keep whole, by their names or their files.
    Libraries(&'a [PathBuf]),
}

/// A subject with all that it reaches marked.
struct Marked<'a> {
    marker: Marker<'a>,
    program: Option<Program>,
    config: RuntimeConfig,
    framework: PathBuf,
    /// The assemblies of its `deps.json`, and of its further frameworks.
    listed: Vec<PathBuf>,
    native_folders: Vec<PathBuf>,
}

struct Program {
    id: AssemblyId,
    /// With no link in it.
    path: PathBuf,
    /// The C# file that it was built from.
    script: Option<PathBuf>,
}

impl Marked<'_> {
    /// A place from which it may reach what is not marked.
    fn blind_spot(&self) -> Option<Warning> {
        let has_hooks = self.config.properties.iter().any(|(name, hooks)| name == "STARTUP_HOOKS" && !hooks.is_empty());
        let hooks = || Warning { place: "STARTUP_HOOKS".to_owned(), message: "names code to load".to_owned() };
        self.marker.blind_spot().cloned().or_else(|| has_hooks.then(hooks))
    }
}

impl Roots {
    fn mark<'a>(&self, files: &'a Files, subject: Subject) -> Result<Marked<'a>> {
        let locator = Locator::from_env();
        let absolute = |path: &Path| fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        let (program, script, libraries) = match subject {
            Subject::Program(path) => {
                run::check_is_file(path)?;
                let script = ilrun_sdk::is_source(path).then(|| path.to_owned());
                let assembly = if script.is_some() {
                    run::compile(path, Dialect::Release, &locator)?
                } else {
                    ilrun_sdk::assembly_of(path)?
                };
                (Some(absolute(&assembly)), script, &[][..])
            }
            Subject::Libraries(libraries) => (None, None, libraries),
        };
        let kept: Vec<_> = libraries
            .iter()
            .chain(&self.keep)
            .map(|path| if path.is_file() { absolute(path) } else { path.clone() })
            .collect();
        let own_files: Vec<_> = program.iter().chain(&kept).filter(|path| path.is_file()).collect();

        let config = program.as_deref().map(RuntimeConfig::of).transpose()?.unwrap_or_default();
        let own_framework = program.as_deref().and_then(Path::parent).filter(|_| config.is_self_contained);
        let framework =
            self.framework.as_deref().or(own_framework).map_or_else(|| locator.framework(), Framework::at)?;
        // So that the folder's name is its version, and a program that lies in it is seen to.
        let framework = Framework::at(&absolute(framework.dir()))?;
        let (mut search, mut native_folders) =
            (Search { framework: framework.dir().to_owned(), ..Search::default() }, vec![]);
        for file in own_files {
            let assets = Assets::of(file, &config, &framework)?;
            search.listed.extend(assets.assemblies);
            search.app_folders.extend(file.parent().map(Path::to_owned));
            native_folders.extend(assets.native_folders);
        }

        let (listed, framework) = (search.listed.clone(), search.framework.clone());
        let trust = if self.trim { Trust::Authors(config.properties.clone()) } else { Trust::Proof };
        let mut marker = Marker::new(files, search, trust)?;
        let entry = self.follow(&mut marker, program.as_deref(), &kept)?;
        let program = entry.zip(program).map(|(id, path)| Program { id, path, script });
        Ok(Marked { marker, program, config, framework, listed, native_folders })
    }

    /// Follows each group of roots to its end before the next, so that chains start at the entry point.
    fn follow(&self, marker: &mut Marker, program: Option<&Path>, kept: &[PathBuf]) -> Result<Option<AssemblyId>> {
        let program = program.map(|path| marker.start_at_entry_point(path)).transpose()?;
        marker.finish()?;
        kept.iter().try_for_each(|assembly| marker.keep(assembly))?;
        self.preserve.iter().try_for_each(|descriptor| marker.preserve(descriptor))?;
        marker.finish()?;
        marker.start_at_runtime()?;
        marker.finish()?;
        if program.is_none() {
            marker.keep_facades()?;
            marker.finish()?;
        }
        Ok(program)
    }
}
