//! Finds a program's frameworks and packages as a run would, and marks what it reaches in them.

use std::fs;
use std::path::{Path, PathBuf};

use ilrun_reach::{AssemblyId, Files, Marker, Search, Trust, Warning};
use ilrun_sdk::{Assets, Framework, Locator, RuntimeConfig};

use crate::Result;

/// What to mark beside the subject, and how.
pub struct Roots {
    /// Whether to believe the authors' annotations and feature switches, as the .NET linker does.
    pub trim: bool,
    /// Linker descriptors.
    pub preserve: Vec<PathBuf>,
    /// Assemblies to keep whole, by their names or their files.
    pub keep: Vec<PathBuf>,
    /// In place of the one that a run would find.
    pub framework: Option<PathBuf>,
}

/// What is to be marked.
#[derive(Clone, Copy)]
pub enum Subject<'a> {
    /// With the C# file that it was built from, if it is a script.
    Program { assembly: &'a Path, script: Option<&'a Path> },
    /// Assemblies to keep whole, by their names or their files.
    Libraries(&'a [PathBuf]),
}

/// A subject with all that it reaches marked.
pub struct Marked<'a> {
    pub marker: Marker<'a>,
    pub(crate) program: Option<Program>,
    pub(crate) config: RuntimeConfig,
    pub(crate) framework: PathBuf,
    /// The assemblies of its `deps.json`, and of its further frameworks.
    pub(crate) listed: Vec<PathBuf>,
    pub(crate) native_folders: Vec<PathBuf>,
}

pub(crate) struct Program {
    pub id: AssemblyId,
    /// With no link in it.
    pub path: PathBuf,
    /// The C# file that it was built from.
    pub script: Option<PathBuf>,
}

impl Marked<'_> {
    /// A place from which it may reach what is not marked.
    pub(crate) fn blind_spot(&self) -> Option<Warning> {
        let has_hooks = self.config.properties.iter().any(|(name, hooks)| name == "STARTUP_HOOKS" && !hooks.is_empty());
        let hooks = || Warning { place: "STARTUP_HOOKS".to_owned(), message: "names code to load".to_owned() };
        self.marker.blind_spot().cloned().or_else(|| has_hooks.then(hooks))
    }
}

impl Roots {
    pub fn mark<'a>(&self, files: &'a Files, subject: Subject) -> Result<Marked<'a>> {
        let locator = Locator::from_env();
        let absolute = |path: &Path| fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        let (program, script, libraries) = match subject {
            Subject::Program { assembly, script } => (Some(absolute(assembly)), script.map(Path::to_owned), &[][..]),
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
