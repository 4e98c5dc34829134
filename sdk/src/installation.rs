//! The layout of a .NET installation: where its frameworks, SDKs and reference assemblies are.
//!
//! | under the root | what it is |
//! |---|---|
//! | `dotnet` | the host, which runs the SDK's tools |
//! | `shared/Microsoft.NETCore.App/VERSION` | the framework: the class library, which ilrun runs |
//! | `sdk/VERSION` | the C# compiler and MSBuild |
//! | `packs/Microsoft.NETCore.App.Ref/VERSION` | reference assemblies: the API with no code, which programs are compiled against |
//!
//! Versions lie side by side. A framework or an SDK counts only if it has the one file that marks it as complete.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use semver::Version;

use crate::{Error, Result, is_supported};

pub(crate) const FRAMEWORKS: &str = "shared/Microsoft.NETCore.App";
pub(crate) const SDKS: &str = "sdk";
const REFERENCE_PACKS: &str = "packs/Microsoft.NETCore.App.Ref";
const CORELIB: &str = "System.Private.CoreLib.dll";
const COMPILER: &str = "Roslyn/bincore/csc.dll";

/// A folder that holds the .NET 10 class library.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Framework {
    dir: PathBuf,
}

impl Framework {
    /// Accepts a folder that the user named. It may be a copy under any name, without CoreCLR's own libraries.
    pub fn at(dir: &Path) -> Result<Self> {
        if !dir.join(CORELIB).is_file() {
            return Err(Error::NotAFramework(dir.to_owned()));
        }
        // A copy may lack this file, which leaves the check of the version to the loader.
        let stamp = fs::read_to_string(dir.join(".version")).unwrap_or_default();
        match stamp.lines().find_map(|line| Version::parse(line.trim()).ok()) {
            Some(version) if !is_supported(&version) => Err(Error::WrongFramework { dir: dir.to_owned(), version }),
            _ => Ok(Self { dir: std::path::absolute(Path::new(".").join(dir)).unwrap_or_else(|_| dir.to_owned()) }),
        }
    }

    pub(crate) fn newest_in(root: &Path) -> Option<Self> {
        newest_holding(&root.join(FRAMEWORKS), CORELIB).map(|(_, dir)| Self { dir })
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }
}

/// A .NET 10 SDK, with the `dotnet` that runs its tools.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sdk {
    root: PathBuf,
    dir: PathBuf,
    version: Version,
}

impl Sdk {
    pub(crate) fn newest_in(root: &Path) -> Option<Self> {
        let (version, dir) = newest_holding(&root.join(SDKS), COMPILER)?;
        root.join("dotnet").is_file().then(|| Self { root: root.to_owned(), dir, version })
    }

    /// The SDK that an assembly is a part of, given its path with links followed.
    pub fn holding(assembly: &Path) -> Option<Self> {
        let dir = assembly.ancestors().find(|dir| dir.parent().is_some_and(|parent| parent.ends_with(SDKS)))?;
        let (root, version) = (dir.ancestors().nth(2)?, dir.file_name()?.to_str()?.parse().ok()?);
        root.join("dotnet").is_file().then(|| Self { root: root.to_owned(), dir: dir.to_owned(), version })
    }

    /// The newest .NET 10 of its installation.
    pub fn framework(&self) -> Option<Framework> {
        Framework::newest_in(&self.root)
    }

    /// The program that `dotnet` runs for a command such as `build`.
    pub fn command_line(&self) -> PathBuf {
        self.dir.join("dotnet.dll")
    }

    /// The library through which its tools list and choose SDKs.
    pub fn resolver_library(&self) -> Option<PathBuf> {
        let mut libraries = versions_in(&self.root.join("host/fxr")).into_iter().map(|it| it.1.join("libhostfxr.so"));
        libraries.rfind(|library| library.is_file())
    }

    /// The installation that it belongs to: what `DOTNET_ROOT` would name.
    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn version(&self) -> &Version {
        &self.version
    }

    /// The installation's `dotnet`, with no greeting, telemetry, update check or server left running.
    pub fn dotnet(&self) -> Command {
        let mut command = Command::new(self.root.join("dotnet"));
        // Standard input is the program's: a tool must not consume it.
        command.stdin(Stdio::null()).env("DOTNET_ROOT", &self.root).envs([
            ("DOTNET_NOLOGO", "1"),
            ("DOTNET_CLI_TELEMETRY_OPTOUT", "1"),
            ("DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE", "1"),
            ("DOTNET_GENERATE_ASPNET_CERTIFICATE", "false"),
            ("MSBUILDDISABLENODEREUSE", "1"),
            ("UseSharedCompilation", "false"),
            // Profiling does not pay in a process that lives for a second.
            ("DOTNET_TieredPGO", "0"),
        ]);
        command
    }

    pub(crate) fn compiler(&self) -> PathBuf {
        self.dir.join(COMPILER)
    }

    /// The folder of reference assemblies and source generators.
    pub(crate) fn reference_pack(&self) -> Result<PathBuf> {
        let packs = self.root.join(REFERENCE_PACKS);
        newest_holding(&packs, "ref/net10.0/System.Runtime.dll")
            .map(|(_, dir)| dir)
            .ok_or(Error::NoReferencePack(packs))
    }
}

/// The entries of `parent` that are named after a version, oldest first.
pub(crate) fn versions_in(parent: &Path) -> Vec<(Version, PathBuf)> {
    let entries = fs::read_dir(parent).into_iter().flatten().flatten();
    let mut versions: Vec<_> =
        entries.filter_map(|entry| Some((entry.file_name().to_str()?.parse().ok()?, entry.path()))).collect();
    versions.sort();
    versions
}

/// Uninstallers leave empty version folders behind, so a version counts only if it holds `marker`.
fn newest_holding(parent: &Path, marker: &str) -> Option<(Version, PathBuf)> {
    versions_in(parent).into_iter().rfind(|(version, dir)| is_supported(version) && dir.join(marker).is_file())
}
