//! The commands that mark what a program can reach: `deps` and `bundle`.

pub mod bundle;
pub mod deps;
pub mod folder;
mod libraries;

use std::fs;
use std::path::{Path, PathBuf};

use ilrun_reach::{AssemblyId, Files, Marker, Search};
use ilrun_sdk::{Assets, Dialect, Framework, Locator, RuntimeConfig};

use super::{Result, run};

const EVENT_SOURCES: &str = "System.Diagnostics.Tracing.EventSource.IsSupported";

/// What to mark beside the program.
#[derive(Debug, clap::Args)]
struct Roots {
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
    program: Option<AssemblyId>,
    config: RuntimeConfig,
    framework: PathBuf,
    native_folders: Vec<PathBuf>,
}

impl Roots {
    fn mark<'a>(&self, files: &'a Files, subject: Subject) -> Result<Marked<'a>> {
        let locator = Locator::from_env();
        let absolute = |path: &Path| fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        let (program, libraries) = match subject {
            Subject::Program(path) => {
                run::check_is_file(path)?;
                let assembly = if ilrun_sdk::is_source(path) {
                    run::compile(path, Dialect::Script, &locator)?
                } else {
                    ilrun_sdk::assembly_of(path)?
                };
                (Some(absolute(&assembly)), &[][..])
            }
            Subject::Libraries(libraries) => (None, libraries),
        };
        let kept: Vec<_> = libraries
            .iter()
            .chain(&self.keep)
            .map(|path| if path.is_file() { absolute(path) } else { path.clone() })
            .collect();
        let own_files: Vec<_> = program.iter().chain(&kept).filter(|path| path.is_file()).collect();

        let mut config = program.as_deref().map(RuntimeConfig::of).transpose()?.unwrap_or_default();
        let own_framework = program.as_deref().and_then(Path::parent).filter(|_| config.is_self_contained);
        let framework =
            self.framework.as_deref().or(own_framework).map_or_else(|| locator.framework(), Framework::at)?;
        let (mut search, mut native_folders) =
            (Search { framework: framework.dir().to_owned(), ..Search::default() }, vec![]);
        for file in own_files {
            let assets = Assets::of(file, &config, &framework)?;
            search.listed.extend(assets.assemblies);
            search.app_folders.extend(file.parent().map(Path::to_owned));
            native_folders.extend(assets.native_folders);
        }

        // A program that does not mention event sources runs with them off, which leaves much unreached.
        let mut tried = config.properties.clone();
        if program.is_some() && !tried.iter().any(|(name, _)| name == EVENT_SOURCES) {
            tried.push((EVENT_SOURCES.to_owned(), false.to_string()));
        }
        let mut marker = Marker::new(files, search.clone(), &tried)?;
        let mut entry = self.follow(&mut marker, program.as_deref(), &kept)?;
        if tried != config.properties && marker.own_code_mentions("System.Diagnostics.Tracing") {
            marker = Marker::new(files, search, &config.properties)?;
            entry = self.follow(&mut marker, program.as_deref(), &kept)?;
        } else {
            config.properties = tried;
        }
        Ok(Marked { marker, program: entry, config, framework: framework.dir().to_owned(), native_folders })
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
