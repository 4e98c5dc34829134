//! Works out which files an application uses beyond the base framework: those of its `deps.json`, and those of
//! the further frameworks that its `runtimeconfig.json` names.
//!
//! Of two copies of an assembly the higher version wins, and a framework's wins a tie.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::error::IoContext;
use crate::installation::versions_in;
use crate::runtime_config::{invalid, read_json};
use crate::{Error, Framework, Result, RuntimeConfig, is_supported};

/// The class library that a self-contained application brings. It is never mixed with another.
const RUNTIME_PACK: &str = "runtimepack.Microsoft.NETCore.App.";

/// The runtime identifiers whose assets suit this machine, best first.
const IDENTIFIERS: [&str; 5] = if cfg!(target_arch = "aarch64") {
    ["linux-arm64", "linux", "unix-arm64", "unix", "any"]
} else {
    ["linux-x64", "linux", "unix-x64", "unix", "any"]
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Assets {
    /// Each comes before a file of the same name in the base framework or beside the application.
    pub assemblies: Vec<PathBuf>,
    /// Where native libraries are looked for first.
    pub native_folders: Vec<PathBuf>,
}

/// A file that a `deps.json` lists.
struct Asset {
    path: PathBuf,
    /// The assembly's version, then the file's.
    version: [Vec<u32>; 2],
}

impl Assets {
    pub fn of(assembly: &Path, config: &RuntimeConfig, base: &Framework) -> Result<Self> {
        let mut frameworks = vec![base.dir().to_owned()];
        let mut chosen: BTreeMap<OsString, PathBuf> = BTreeMap::new();
        for name in &config.frameworks {
            let folder = further_framework(base, name, assembly)?;
            chosen.extend(assemblies_in(&folder).map(by_name));
            frameworks.push(folder);
        }

        Self::beyond(&frameworks, chosen, assembly)
    }

    /// What a plug-in brings, as `AssemblyDependencyResolver` wants it: lists of its assemblies, its folders of
    /// native libraries and its folders of satellite assemblies. With no `deps.json` its whole folder counts.
    pub fn of_component(assembly: &Path) -> Result<[String; 3]> {
        let assembly = fs::canonicalize(assembly).trying_to("read", assembly)?;
        let folder = assembly.parent().unwrap_or(&assembly).to_owned();
        let mut assets = Self::beyond(&[], BTreeMap::new(), &assembly)?;
        if assets.assemblies.is_empty() {
            assets = Self { assemblies: assemblies_in(&folder).collect(), native_folders: vec![folder.clone()] };
        }
        Ok([joined(&assets.assemblies), joined(&assets.native_folders), joined([&folder])])
    }

    /// Adds, to what is `chosen` from frameworks, the files of the assembly's `deps.json`.
    fn beyond(frameworks: &[PathBuf], mut chosen: BTreeMap<OsString, PathBuf>, assembly: &Path) -> Result<Self> {
        let assembly = std::path::absolute(assembly).unwrap_or_else(|_| assembly.to_owned());
        let manifest = assembly.with_extension("deps.json");
        let json = read_json(&manifest)?;
        let mut own = listed(json.as_ref(), &manifest, "runtime")?;
        own.sort_by(|a, b| a.version.cmp(&b.version));
        for asset in own {
            if outranks_frameworks(&asset, frameworks)? {
                chosen.extend([by_name(asset.path)]);
            }
        }
        let native = listed(json.as_ref(), &manifest, "native")?;
        let native_folders: BTreeSet<_> =
            native.iter().filter_map(|asset| Some(asset.path.parent()?.to_owned())).collect();
        Ok(Self { assemblies: chosen.into_values().collect(), native_folders: native_folders.into_iter().collect() })
    }

    /// The properties by which dotnet's host tells a runtime of these files. With no files there are none, which
    /// spares a plain program the listing of the framework.
    pub fn host_properties(&self, base: &Framework) -> Vec<(String, String)> {
        if *self == Self::default() {
            return Vec::new();
        }
        let trusted: BTreeMap<_, _> = assemblies_in(base.dir()).chain(self.assemblies.clone()).map(by_name).collect();
        vec![
            ("TRUSTED_PLATFORM_ASSEMBLIES".into(), joined(trusted.values())),
            ("NATIVE_DLL_SEARCH_DIRECTORIES".into(), joined(&self.native_folders)),
        ]
    }
}

fn joined<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> String {
    paths.into_iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>().join(":")
}

fn assemblies_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let files = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    files.filter(|path| path.extension() == Some("dll".as_ref()))
}

fn by_name(path: PathBuf) -> (OsString, PathBuf) {
    (path.file_name().unwrap_or_default().to_owned(), path)
}

/// The newest version of a framework that is installed beside the base one.
fn further_framework(base: &Framework, name: &str, assembly: &Path) -> Result<PathBuf> {
    let versions = base.dir().ancestors().nth(2).unwrap_or(base.dir()).join(name);
    let is_usable = |folder: &Path| folder.join(format!("{name}.deps.json")).is_file();
    let newest =
        versions_in(&versions).into_iter().rfind(|(version, folder)| is_supported(version) && is_usable(folder));
    newest.map(|(_, folder)| folder).ok_or_else(|| Error::OtherFramework {
        path: assembly.to_owned(),
        name: name.to_owned(),
        versions,
    })
}

fn outranks_frameworks(asset: &Asset, frameworks: &[PathBuf]) -> Result<bool> {
    let name = asset.path.file_name().unwrap_or_default();
    for folder in frameworks.iter().filter(|folder| folder.join(name).is_file()) {
        let framework = folder.parent().and_then(Path::file_name).unwrap_or_default();
        let manifest = folder.join(format!("{}.deps.json", framework.display()));
        let copies = listed(read_json(&manifest)?.as_ref(), &manifest, "runtime")?;
        if copies.iter().find(|copy| copy.path.ends_with(name)).is_none_or(|copy| copy.version >= asset.version) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The assets of one kind, `runtime` or `native`, that a manifest lists for this machine and that exist.
fn listed(json: Option<&Value>, manifest: &Path, kind: &str) -> Result<Vec<Asset>> {
    let Some(json) = json else { return Ok(Vec::new()) };
    let target = json["runtimeTarget"]["name"].as_str().or(json["runtimeTarget"].as_str());
    let libraries = target.and_then(|target| json["targets"][target].as_object());
    let libraries = libraries.ok_or_else(|| invalid(manifest, "its runtimeTarget is not among its targets"))?;

    let mut assets = Vec::new();
    for (_, library) in libraries.iter().filter(|(name, _)| !name.starts_with(RUNTIME_PACK)) {
        let entries = |key| library[key].as_object().into_iter().flatten();
        let specific = |identifier| {
            entries("runtimeTargets").filter(move |(_, entry)| entry["assetType"] == kind && entry["rid"] == identifier)
        };
        // Assets for one system keep their folder. The others were copied beside the application.
        let files: Vec<_> = match IDENTIFIERS.into_iter().find(|&identifier| specific(identifier).next().is_some()) {
            Some(best) => specific(best).map(|(path, entry)| (path.as_str(), entry)).collect(),
            None => entries(kind).map(|(path, entry)| (path.rsplit('/').next().unwrap_or(path), entry)).collect(),
        };
        assets.extend(files.into_iter().map(|(path, entry)| Asset {
            path: manifest.with_file_name(entry["localPath"].as_str().unwrap_or(path)),
            version: ["assemblyVersion", "fileVersion"].map(|key| {
                entry[key].as_str().unwrap_or_default().split('.').map_while(|part| part.parse().ok()).collect()
            }),
        }));
    }
    assets.retain(|asset| asset.path.is_file());
    Ok(assets)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    const BASE: &str = "shared/Microsoft.NETCore.App/10.0.1";

    struct Tree(tempfile::TempDir);

    impl Tree {
        fn new(files: &[&str]) -> Self {
            let tree = Tree(tempfile::tempdir().unwrap());
            tree.write(&format!("{BASE}/System.Private.CoreLib.dll"), "");
            files.iter().for_each(|file| tree.write(file, ""));
            tree
        }

        fn write(&self, path: &str, text: &str) {
            let path = self.0.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }

        fn manifest(&self, path: &str, libraries: Value) {
            let json = json!({"runtimeTarget": {"name": "net"}, "targets": {"net": libraries}});
            self.write(path, &format!("\u{feff}// saved by an editor\r\n{json}"));
        }

        /// The assemblies, then the native folders.
        fn assets(&self, frameworks: &[&str]) -> Result<Vec<String>> {
            let root = self.0.path();
            let config = RuntimeConfig {
                frameworks: frameworks.iter().map(|&name| name.into()).collect(),
                ..Default::default()
            };
            let assets = Assets::of(&root.join("app/app.dll"), &config, &Framework::at(&root.join(BASE))?)?;
            let paths = assets.assemblies.iter().chain(&assets.native_folders);
            Ok(paths.map(|path| path.strip_prefix(root).unwrap().display().to_string()).collect())
        }
    }

    #[test]
    fn the_closest_runtime_identifier_wins() {
        let native = format!("runtimes/{}/native", IDENTIFIERS[0]);
        let library = format!("app/{native}/libA.so");
        let tree = Tree::new(&[
            "app/A.dll",
            "app/B.dll",
            "app/runtimes/unix/A.dll",
            "app/runtimes/win/B.dll",
            "app/runtimes/any/libA.so",
            &library,
        ]);
        let libraries = json!({
            "A/1": {"runtime": {"lib/A.dll": {}}, "runtimeTargets": {
                "runtimes/unix/A.dll": {"rid": "unix", "assetType": "runtime"},
                "runtimes/any/libA.so": {"rid": "any", "assetType": "native"},
                format!("{native}/libA.so"): {"rid": IDENTIFIERS[0], "assetType": "native"}}},
            "B/1": {"runtime": {"lib/B.dll": {}, "lib/Absent.dll": {}},
                "runtimeTargets": {"runtimes/win/B.dll": {"rid": "win", "assetType": "runtime"}}},
        });
        tree.manifest("app/app.deps.json", libraries);
        assert_eq!(tree.assets(&[]).unwrap(), ["app/runtimes/unix/A.dll", "app/B.dll", &format!("app/{native}")]);
    }

    #[test]
    fn only_a_higher_version_replaces_the_frameworks_copy() {
        let tree = Tree::new(&["app/A.dll", "app/B.dll", "app/C.dll", "app/Old.dll"]);
        ["A", "B", "C"].iter().for_each(|name| tree.write(&format!("{BASE}/{name}.dll"), ""));
        let version = |assembly, file| json!({"assemblyVersion": assembly, "fileVersion": file});
        let ten = version("10.0.0.0", "10.0.9.0");
        tree.manifest(
            &format!("{BASE}/Microsoft.NETCore.App.deps.json"),
            json!({"F/1": {"runtime": {"A.dll": ten, "B.dll": ten, "C.dll": ten}}}),
        );
        let own =
            json!({"A.dll": version("9.0.0.0", "99.0.0.0"), "B.dll": ten, "C.dll": version("10.0.0.0", "10.0.10.0")});
        let pack = json!({"runtime": {"Old.dll": {}}});
        tree.manifest(
            "app/app.deps.json",
            json!({"P/1": {"runtime": own}, format!("{RUNTIME_PACK}linux-x64/8.0.0"): pack}),
        );
        assert_eq!(tree.assets(&[]).unwrap(), ["app/C.dll"]);
    }

    #[test]
    fn a_further_framework_is_found_or_named() {
        let tree = Tree::new(&[
            "shared/Web/10.0.3/Web.deps.json",
            "shared/Web/10.0.3/Http.dll",
            "shared/Web/11.0.0/Web.deps.json",
        ]);
        assert_eq!(tree.assets(&["Web"]).unwrap(), ["shared/Web/10.0.3/Http.dll"]);
        let message = tree.assets(&["Desktop"]).unwrap_err().to_string();
        assert!(message.contains("needs the framework Desktop") && message.contains("shared/Desktop"), "{message}");
    }

    #[test]
    fn a_malformed_manifest_is_named() {
        for text in ["{", "[]", r#"{"runtimeTarget": {"name": "net"}, "targets": {}}"#] {
            let tree = Tree::new(&[]);
            tree.write("app/app.deps.json", text);
            let message = tree.assets(&[]).expect_err(text).to_string();
            assert!(message.contains("app.deps.json: not a valid"), "{message}");
        }
    }
}
