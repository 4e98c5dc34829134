//! Works out which files an application uses beyond the base framework: those of its `deps.json`, and those of
//! the further frameworks that its `runtimeconfig.json` names.
//!
//! Of two copies of an assembly the higher version wins, and a framework's wins a tie.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use semver::Version;

use crate::error::IoContext;
use crate::installation::versions_in;
use crate::manifest::{Asset, Manifest, Search};
use crate::runtime_config::BASE_FRAMEWORK;
use crate::{Error, Framework, Result, RuntimeConfig, is_supported};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Assets {
    /// Each comes before a file of the same name in the base framework or beside the application.
    pub assemblies: Vec<PathBuf>,
    /// Where native libraries are looked for first.
    pub native_folders: Vec<PathBuf>,
    /// The folders that have a folder of satellite assemblies for each culture.
    pub resource_roots: Vec<PathBuf>,
    /// The folders of packages that were searched.
    packages: Vec<PathBuf>,
    /// The application's manifests, if it has others than the one beside it.
    manifests: Vec<PathBuf>,
}

impl Assets {
    pub fn of(assembly: &Path, config: &RuntimeConfig, base: &Framework) -> Result<Self> {
        let mut frameworks = vec![base.dir().to_owned()];
        let mut chosen: BTreeMap<OsString, PathBuf> = BTreeMap::new();
        for name in &config.frameworks {
            let folder = further_framework(base, name, config, assembly)?;
            chosen.extend(assemblies_in(&folder).map(by_name));
            frameworks.push(folder);
        }

        let deps_file = config.host.deps_file_of(assembly);
        let deps_file = std::path::absolute(&deps_file).unwrap_or(deps_file);
        let folder = deps_file.parent().unwrap_or(&deps_file);
        let own = Manifest::read(&deps_file)?;
        let additional = additional_manifests(config, &frameworks)?;
        let is_redirected = config.host.deps_file.is_some() || !additional.is_empty();
        let is_unlisted = own.is_none();
        let manifests: Vec<_> = own.into_iter().chain(additional).collect();
        if manifests.is_empty() && config.host.probing_paths.is_empty() {
            return Ok(Self { assemblies: chosen.into_values().collect(), ..Self::default() });
        }
        if is_unlisted && is_redirected {
            let is_own = |(name, _): &(OsString, _)| frameworks.iter().all(|folder| !folder.join(name).exists());
            chosen.extend(assemblies_in(folder).map(by_name).filter(is_own));
        }
        let search = Search::for_application(folder, config, base)?;
        let mut assets = Self::beyond(&frameworks, chosen, &manifests, &search)?;
        if is_redirected {
            assets.native_folders.extend(is_unlisted.then(|| folder.to_owned()));
            assets.manifests = manifests.into_iter().map(|manifest| manifest.path).collect();
        }
        Ok(Self { packages: search.packages, ..assets })
    }

    /// What a plug-in brings, as `AssemblyDependencyResolver` wants it: lists of its assemblies, its folders of
    /// native libraries and its folders of satellite assemblies. With no `deps.json` its whole folder counts.
    pub fn of_component(assembly: &Path) -> Result<[String; 3]> {
        let assembly = fs::canonicalize(assembly).trying_to("read", assembly)?;
        let folder = assembly.parent().unwrap_or(&assembly).to_owned();
        let manifest = Manifest::read(&assembly.with_extension("deps.json"))?;
        let mut assets = Self::beyond(&[], BTreeMap::new(), manifest.as_slice(), &Search::within(&folder))?;
        if assets.assemblies.is_empty() {
            (assets.assemblies, assets.native_folders) = (assemblies_in(&folder).collect(), vec![folder.clone()]);
        }
        Ok([joined(&assets.assemblies), joined(&assets.native_folders), joined([&folder])])
    }

    /// Adds, to what is `chosen` from frameworks, the files of some manifests.
    fn beyond(
        frameworks: &[PathBuf],
        mut chosen: BTreeMap<OsString, PathBuf>,
        manifests: &[Manifest],
        search: &Search,
    ) -> Result<Self> {
        let listed = |kind| -> Result<Vec<Asset>> {
            let lists: Result<Vec<_>> = manifests.iter().map(|manifest| manifest.assets(kind, search)).collect();
            Ok(lists?.into_iter().flatten().collect())
        };
        let mut own = listed("runtime")?;
        own.sort_by(|a, b| a.version.cmp(&b.version));
        for asset in own {
            if outranks_frameworks(&asset, frameworks)? {
                chosen.extend([by_name(asset.path)]);
            }
        }
        let folders = |kind, levels_up| -> Result<Vec<PathBuf>> {
            let folder = |asset: Asset| asset.path.ancestors().nth(levels_up).map(Path::to_owned);
            Ok(listed(kind)?.into_iter().filter_map(folder).collect::<BTreeSet<_>>().into_iter().collect())
        };
        let (native_folders, resource_roots) = (folders("native", 1)?, folders("resources", 2)?);
        Ok(Self { assemblies: chosen.into_values().collect(), native_folders, resource_roots, ..Self::default() })
    }

    /// The properties by which dotnet's host tells a runtime of these files. One with nothing to tell is left to its
    /// default, which spares a plain program the listing of the framework.
    pub fn host_properties(&self, base: &Framework) -> Vec<(String, String)> {
        let mut properties = Vec::new();
        let mut tell = |name: &str, value| properties.push((name.to_owned(), value));
        if !self.assemblies.is_empty() {
            let all = assemblies_in(base.dir()).chain(self.assemblies.clone());
            tell("TRUSTED_PLATFORM_ASSEMBLIES", joined(all.map(by_name).collect::<BTreeMap<_, _>>().values()));
        }
        for (name, folders, last) in [
            ("NATIVE_DLL_SEARCH_DIRECTORIES", &self.native_folders, Some(base.dir())),
            ("PLATFORM_RESOURCE_ROOTS", &self.resource_roots, None),
            ("PROBING_DIRECTORIES", &self.packages, None),
        ] {
            if !folders.is_empty() {
                let folders = folders.iter().map(PathBuf::as_path).chain(last);
                tell(name, folders.map(|folder| format!("{}:", folder.join("").display())).collect());
            }
        }
        if !self.manifests.is_empty() {
            let framework = base.dir().join(format!("{BASE_FRAMEWORK}.deps.json"));
            let files = self.manifests.iter().chain([&framework]).map(|file| file.to_string_lossy());
            tell("APP_CONTEXT_DEPS_FILES", files.collect::<Vec<_>>().join(";"));
        }
        properties
    }
}

/// Those that `--additional-deps` names. A folder has them under `shared/FRAMEWORK/VERSION`, where the newest version
/// counts that is no newer than the framework in use.
fn additional_manifests(config: &RuntimeConfig, frameworks: &[PathBuf]) -> Result<Vec<Manifest>> {
    let is_manifest = |path: &Path| path.as_os_str().as_encoded_bytes().ends_with(b".deps.json");
    let folder_for = |root: &Path, framework: &Path| {
        let used: Version = framework.file_name()?.to_str()?.parse().ok()?;
        let versions = versions_in(&root.join("shared").join(framework.parent()?.file_name()?));
        versions.into_iter().rfind(|(version, _)| is_supported(version) && *version <= used).map(|(_, folder)| folder)
    };
    let mut files = Vec::new();
    for named in &config.host.additional_deps {
        if is_manifest(named) {
            files.push(named.clone());
            continue;
        }
        let folders = frameworks.iter().filter_map(|framework| folder_for(named, framework));
        let entries = folders.flat_map(fs::read_dir).flatten().flatten().map(|entry| entry.path());
        files.extend(entries.filter(|file| is_manifest(file)).collect::<BTreeSet<_>>());
    }
    files.iter().filter_map(|file| Manifest::read(file).transpose()).collect()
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

/// A framework that is installed beside the base one: its newest version, unless the host's options choose.
fn further_framework(base: &Framework, name: &str, config: &RuntimeConfig, assembly: &Path) -> Result<PathBuf> {
    let versions = base.dir().ancestors().nth(2).unwrap_or(base.dir()).join(name);
    if let Some(chosen) = config.chosen_version(name, &versions, assembly)? {
        return Ok(chosen);
    }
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
        let copies = Manifest::read(&manifest)?.map(|manifest| manifest.assets("runtime", &Search::within(folder)));
        let copies = copies.transpose()?.unwrap_or_default();
        if copies.iter().find(|copy| copy.path.ends_with(name)).is_none_or(|copy| copy.version >= asset.version) {
            return Ok(false);
        }
    }
    Ok(true)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    const IDENTIFIER: &str = if cfg!(target_arch = "aarch64") { "linux-arm64" } else { "linux-x64" };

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
        let native = format!("runtimes/{IDENTIFIER}/native");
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
                format!("{native}/libA.so"): {"rid": IDENTIFIER, "assetType": "native"}}},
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
            json!({"P/1": {"runtime": own}, "runtimepack.Microsoft.NETCore.App.Runtime.linux-x64/8.0.0": pack}),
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
