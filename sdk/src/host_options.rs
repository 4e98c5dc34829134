//! The options of dotnet's host, which override what lies beside a program.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use semver::Version;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HostOptions {
    /// In place of `app.runtimeconfig.json`.
    pub runtime_config: Option<PathBuf>,
    /// In place of `app.deps.json`. Its folder is then the application's.
    pub deps_file: Option<PathBuf>,
    /// Folders of packages, laid out as NuGet's cache is.
    pub probing_paths: Vec<PathBuf>,
    /// Further `deps.json` files, or folders that have some for each framework.
    pub additional_deps: Vec<PathBuf>,
    /// With none, any .NET 10 will do.
    pub roll_forward: Option<RollForward>,
    /// The very version to use of the first framework that the program names.
    pub framework_version: Option<Version>,
}

impl HostOptions {
    pub(crate) fn deps_file_of(&self, assembly: &Path) -> PathBuf {
        self.deps_file.clone().unwrap_or_else(|| assembly.with_extension("deps.json"))
    }
}

/// How much newer a framework may be than the one that a program asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RollForward {
    Disable,
    LatestPatch,
    Minor,
    LatestMinor,
    Major,
    LatestMajor,
}

impl RollForward {
    pub(crate) fn allows(self, wanted: &Version, found: &Version) -> bool {
        found >= wanted
            && match self {
                Self::Disable => found == wanted,
                Self::LatestPatch => (found.major, found.minor) == (wanted.major, wanted.minor),
                Self::Minor | Self::LatestMinor => found.major == wanted.major,
                Self::Major | Self::LatestMajor => true,
            }
    }
}

impl FromStr for RollForward {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        [Self::Disable, Self::LatestPatch, Self::Minor, Self::LatestMinor, Self::Major, Self::LatestMajor]
            .into_iter()
            .find(|policy| format!("{policy:?}").eq_ignore_ascii_case(text))
            .ok_or("give Disable, LatestPatch, Minor, LatestMinor, Major or LatestMajor")
    }
}
