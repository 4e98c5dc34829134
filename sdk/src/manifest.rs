//! Reads a `deps.json`, and finds the files that it lists.
//!
//! A manifest lists *libraries*, and for each its assemblies, native libraries and satellites. Some of those are for one
//! *runtime identifier*, such as `linux-x64`. Of each kind, a library gives the files for the best identifier that it has
//! any for, or else its portable ones.
//!
//! A file is looked for where `dotnet build` would have copied it, and then in each folder of packages. One that is
//! nowhere is left out, so that only a program which needs it fails.

use std::env;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::runtime_config::{BASE_FRAMEWORK, invalid, paths_in_variable, read_json};
use crate::{Framework, Result, RuntimeConfig};

/// The class library that a self-contained application brings. It is never mixed with another.
const RUNTIME_PACK: &str = "runtimepack.Microsoft.NETCore.App.";

const ARCHITECTURE: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "x64" };

/// A file that a manifest lists.
pub(crate) struct Asset {
    pub path: PathBuf,
    /// The assembly's version, then the file's.
    pub version: [Vec<u32>; 2],
}

/// Where listed files are looked for, and which suit this machine.
pub(crate) struct Search {
    folder: PathBuf,
    pub packages: Vec<PathBuf>,
    /// The runtime identifiers, best first.
    identifiers: Vec<String>,
}

impl Search {
    /// In one folder, for the portable identifiers.
    pub fn within(folder: &Path) -> Search {
        let chosen = env::var("DOTNET_RUNTIME_ID").ok();
        let [linux, unix] = ["linux", "unix"].map(|system| [format!("{system}-{ARCHITECTURE}"), system.to_owned()]);
        let identifiers = chosen.into_iter().chain(linux).chain(unix).chain(["any".to_owned()]).collect();
        Search { folder: folder.to_owned(), packages: Vec::new(), identifiers }
    }

    /// In an application's folder, then in the shared stores, then along its probing paths.
    pub fn for_application(folder: &Path, config: &RuntimeConfig, base: &Framework) -> Result<Search> {
        let mut search = Search::within(folder);
        if let Some(moniker) = &config.moniker {
            let own = base.dir().ancestors().nth(3).map(|root| root.join("store"));
            let stores = paths_in_variable("DOTNET_SHARED_STORE").into_iter().chain(own);
            search.packages.extend(stores.map(|store| store.join(ARCHITECTURE).join(moniker)));
        }
        let machine = format!("{ARCHITECTURE}/{}", config.moniker.as_deref().unwrap_or_default());
        let filled =
            |path: &PathBuf| path.to_str().map_or(path.clone(), |it| it.replace("|arch|/|tfm|", &machine).into());
        search.packages.extend(config.host.probing_paths.iter().map(filled));
        search.packages = search.packages.iter().flat_map(|folder| folder.canonicalize()).collect();
        if config.is_switched_on("System.Runtime.Loader.UseRidGraph") {
            search.follow_graph(base)?;
        }
        Ok(search)
    }

    /// Takes the identifiers from the framework's graph, which knows distributions and their versions.
    fn follow_graph(&mut self, base: &Framework) -> Result<()> {
        let Some(json) = read_json(&base.dir().join(format!("{BASE_FRAMEWORK}.deps.json")))? else { return Ok(()) };
        let own = env::var("DOTNET_RUNTIME_ID").ok().or_else(distribution);
        if let Some((fallbacks, own)) = own.and_then(|own| Some((json["runtimes"][&own].as_array()?, own))) {
            let fallbacks = fallbacks.iter().filter_map(Value::as_str).map(str::to_owned);
            self.identifiers = [own].into_iter().chain(fallbacks).collect();
        }
        Ok(())
    }
}

/// This machine's own identifier, such as `debian.12-x64`.
fn distribution() -> Option<String> {
    let release = std::fs::read_to_string("/etc/os-release").ok()?;
    let value = |key| release.lines().find_map(|line| line.strip_prefix(key)).map(|value| value.trim_matches('"'));
    let version = value("VERSION_ID=").map(|version| format!(".{version}")).unwrap_or_default();
    Some(format!("{}{version}-{ARCHITECTURE}", value("ID=")?))
}

pub(crate) struct Manifest {
    pub path: PathBuf,
    json: Value,
}

impl Manifest {
    /// Gives none if there is no such file.
    pub fn read(path: &Path) -> Result<Option<Manifest>> {
        let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        Ok(read_json(&path)?.map(|json| Manifest { path, json }))
    }

    /// The assets of one kind, `runtime`, `native` or `resources`, that suit this machine and that exist.
    pub fn assets(&self, kind: &str, search: &Search) -> Result<Vec<Asset>> {
        let json = &self.json;
        let target = json["runtimeTarget"]["name"].as_str().or(json["runtimeTarget"].as_str());
        let libraries = target.and_then(|target| json["targets"][target].as_object());
        let libraries = libraries.ok_or_else(|| invalid(&self.path, "its runtimeTarget is not among its targets"))?;

        let mut assets = Vec::new();
        for (name, library) in libraries.iter().filter(|(name, _)| !name.starts_with(RUNTIME_PACK)) {
            let entries = |key| library[key].as_object().into_iter().flatten();
            let specific = || entries("runtimeTargets").filter(|(_, entry)| entry["assetType"] == kind);
            let best = search.identifiers.iter().find(|&it| specific().any(|(_, entry)| entry["rid"] == *it));
            let files: Vec<_> = match best {
                Some(best) => specific().filter(|(_, entry)| entry["rid"] == *best).collect(),
                None => entries(kind).collect(),
            };
            let package = json["libraries"][name]["path"].as_str().unwrap_or(name);
            assets.extend(files.into_iter().filter_map(|(path, entry)| {
                // A build keeps the folders of assets for one system, and a satellite's culture.
                let dropped = if kind == "resources" { 1 } else { 0 };
                let flat = path.rmatch_indices('/').nth(dropped).map_or(&path[..], |(at, _)| &path[at + 1..]);
                let local = entry["localPath"].as_str().unwrap_or(if best.is_some() { path } else { flat });
                let in_packages = search.packages.iter().map(|packages| packages.join(package).join(path));
                let path = [search.folder.join(local)].into_iter().chain(in_packages).find(|file| file.is_file())?;
                let version = ["assemblyVersion", "fileVersion"].map(|key| {
                    entry[key].as_str().unwrap_or_default().split('.').map_while(|part| part.parse().ok()).collect()
                });
                Some(Asset { path, version })
            }));
        }
        Ok(assets)
    }
}
