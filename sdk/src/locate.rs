//! Finds .NET 10 on this machine.
//!
//! The first installation that has a 10.0.x wins, and within it the newest patch. This is on the start-up path, so
//! the search is lazy and starts no process: with `DOTNET_ROOT` set, it lists one folder and looks for one file.

use std::env;
use std::fs;
use std::iter;
use std::os::unix::fs::PermissionsExt;
use std::path::{self, Path, PathBuf};

use semver::Version;

use crate::installation::{FRAMEWORKS, SDKS, versions_in};
use crate::{Error, Framework, Result, Sdk, setup};

/// Microsoft's packages write the installation's folder into this file.
const REGISTERED_LOCATION: &str = "/etc/dotnet/install_location";

const SYSTEM_PLACES: [&str; 6] = [
    "/usr/lib/dotnet",
    "/usr/lib64/dotnet",
    "/usr/share/dotnet",
    "/usr/local/share/dotnet",
    "/opt/dotnet",
    "/snap/dotnet-sdk/current",
];

/// Where to look for .NET, in the order of the fields. The default looks nowhere.
#[derive(Clone, Debug, Default)]
pub struct Locator {
    /// The installation that the user chose.
    pub dotnet_root: Option<PathBuf>,
    /// The folders searched for `dotnet`, and for installers.
    pub path: Vec<PathBuf>,
    /// The usual install places. A file among them names an installation on its first line.
    pub places: Vec<PathBuf>,
    /// ilrun's own cache folder.
    pub cache: Option<PathBuf>,
}

impl Locator {
    /// Follows `DOTNET_ROOT`, `PATH`, `ILRUN_DOTNET_PLACES`, `XDG_CACHE_HOME` and `HOME`.
    pub fn from_env() -> Self {
        // Tools run in other folders, and a program may change its own, so every path is made absolute.
        let list = |name| {
            env::var_os(name).map(|list| env::split_paths(&list).filter_map(|dir| path::absolute(dir).ok()).collect())
        };
        let absolute = |name| env::var_os(name).map(PathBuf::from).filter(|dir| dir.is_absolute());
        let home = absolute("HOME");
        let usual_places = || {
            let system = iter::once(REGISTERED_LOCATION).chain(SYSTEM_PLACES).map(PathBuf::from);
            system.chain(home.as_ref().map(|home| home.join(".dotnet"))).collect()
        };
        let caches = absolute("XDG_CACHE_HOME").or_else(|| Some(home.as_ref()?.join(".cache")));
        Self {
            dotnet_root: env::var_os("DOTNET_ROOT").and_then(|root| path::absolute(root).ok()),
            path: list("PATH").unwrap_or_default(),
            places: list("ILRUN_DOTNET_PLACES").unwrap_or_else(usual_places),
            cache: caches.map(|caches| caches.join("ilrun")),
        }
    }

    pub fn framework(&self) -> Result<Framework> {
        self.roots().find_map(|root| Framework::newest_in(&root)).ok_or_else(|| {
            let (searched, others) = self.survey(FRAMEWORKS);
            Error::NoFramework { searched, others }
        })
    }

    pub fn sdk(&self) -> Result<Sdk> {
        self.roots().find_map(|root| Sdk::newest_in(&root)).ok_or_else(|| {
            let (searched, others) = self.survey(SDKS);
            Error::NoSdk { searched, others }
        })
    }

    /// Installs the .NET 10 SDK, with its framework, into the cache unless both are found. Progress goes to stderr.
    pub fn set_up(&self) -> Result<Sdk> {
        if self.framework().is_err() || self.sdk().is_err() {
            setup::install(self)?;
        }
        self.sdk()
    }

    pub fn cache(&self) -> Result<&Path> {
        self.cache.as_deref().ok_or(Error::NoCache)
    }

    pub(crate) fn executable(&self, name: &str) -> Option<PathBuf> {
        let runs = |file: fs::Metadata| file.is_file() && file.permissions().mode() & 0o111 != 0;
        self.path.iter().map(|dir| dir.join(name)).find(|file| fs::metadata(file).is_ok_and(runs))
    }

    fn roots(&self) -> impl Iterator<Item = PathBuf> {
        let on_path = iter::once_with(|| Some(self.executable("dotnet")?.canonicalize().ok()?.parent()?.to_owned()));
        let places = self.places.iter().map(|place| match fs::read_to_string(place) {
            Ok(text) => text.lines().next().map_or_else(|| place.clone(), |line| line.trim().into()),
            Err(_) => place.clone(),
        });
        let cached = self.cache.iter().map(|cache| setup::installed_root(cache));
        self.dotnet_root.iter().cloned().chain(on_path.flatten()).chain(places).chain(cached)
    }

    /// For an error message: every installation tried, and the versions under `folder` in each.
    fn survey(&self, folder: &str) -> (Vec<PathBuf>, Vec<(Version, PathBuf)>) {
        let mut searched = Vec::new();
        for root in self.roots() {
            if !searched.contains(&root) {
                searched.push(root);
            }
        }
        let others = searched.iter().flat_map(|root| versions_in(&root.join(folder))).collect();
        (searched, others)
    }
}
