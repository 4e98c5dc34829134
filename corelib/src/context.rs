//! The data of `AppContext`: the app's properties, ilrun's defaults, and what the program sets.
//!
//! CoreLib would copy all of it into a dictionary before `Main`. Here a value is made when it is first asked for.

use crate::Library;
use crate::gc::handles::Root;
use ilrun_gc::HandleKind;
use ilrun_vm::{Error, Object, Result, Runtime, Thread};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

const DEPS_FILES: &str = "APP_CONTEXT_DEPS_FILES";

#[derive(Default)]
pub struct Context {
    pub properties: OnceLock<Vec<(String, String)>>,
    /// What the program has set.
    data: Mutex<FxHashMap<Box<[u16]>, Option<Root>>>,
}

impl Context {
    pub fn property(&self, name: &str) -> Option<&str> {
        self.properties.get()?.iter().rfind(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }
}

/// The application's folder, if no `deps.json` says which of its files count.
pub fn unlisted_app_folder(runtime: &Runtime) -> Option<&Path> {
    let library = Library::of_runtime(runtime);
    let app = &library.reflection.entry_assembly.get()?.file.path;
    let is_listed = library.context.property(DEPS_FILES).is_some() || app.with_extension("deps.json").exists();
    app.parent().filter(|_| !is_listed)
}

/// The folders in a property of the host's, or in its default.
pub fn folders_in(runtime: &Runtime, name: &str) -> Vec<PathBuf> {
    let list = text_of(runtime, name).unwrap_or_default();
    list.split(':').filter(|folder| !folder.is_empty()).map(PathBuf::from).collect()
}

/// Whether a file lies in the application's folder, though its `deps.json` does not make it the application's.
pub fn is_stray(runtime: &Runtime, file: &Path) -> bool {
    is_unlisted(runtime, file)
        && Library::of_runtime(runtime).reflection.entry_assembly.get().is_some()
        && unlisted_app_folder(runtime).is_none()
}

/// Whether a file lies in the application's folder, and the host has given a list that lacks it.
pub fn is_unlisted(runtime: &Runtime, file: &Path) -> bool {
    let (library, config) = (Library::of_runtime(runtime), &runtime.config);
    let lacks_it = |list: &str| list.split(':').all(|trusted| Path::new(trusted).file_name() != file.file_name());
    file.parent().is_some_and(|folder| folder == config.app_folder && folder != config.framework)
        && library.context.property("TRUSTED_PLATFORM_ASSEMBLIES").is_some_and(lacks_it)
}

fn text_of(runtime: &Runtime, name: &str) -> Option<String> {
    Library::of_runtime(runtime).context.property(name).map(str::to_owned).or_else(|| default_for(runtime, name))
}

fn default_for(runtime: &Runtime, name: &str) -> Option<String> {
    let absolute = |path: &Path| std::path::absolute(path).as_deref().unwrap_or(path).to_string_lossy().into_owned();
    let app = Library::of_runtime(runtime).reflection.entry_assembly.get().copied();
    let framework_manifest = runtime.config.framework.join("Microsoft.NETCore.App.deps.json");
    Some(match name {
        "APP_CONTEXT_BASE_DIRECTORY" => absolute(&runtime.config.app_folder.join("")),
        "RUNTIME_IDENTIFIER" => (if cfg!(target_arch = "aarch64") { "linux-arm64" } else { "linux-x64" }).to_owned(),
        "FX_DEPS_FILE" => absolute(&framework_manifest),
        "PROBING_DIRECTORIES" => String::new(),
        "PLATFORM_RESOURCE_ROOTS" => absolute(&runtime.config.app_folder.join("")) + ":",
        "NATIVE_DLL_SEARCH_DIRECTORIES" => {
            let folders = unlisted_app_folder(runtime).into_iter().chain([&*runtime.config.framework]);
            folders.map(|folder| absolute(&folder.join("")) + ":").collect()
        }
        DEPS_FILES => {
            let manifests = [app?.file.path.with_extension("deps.json"), framework_manifest];
            manifests.iter().filter(|file| file.is_file()).map(|file| absolute(file)).collect::<Vec<_>>().join(";")
        }
        "TRUSTED_PLATFORM_ASSEMBLIES" => {
            let folders =
                [&runtime.config.framework, &runtime.config.app_folder].into_iter().flat_map(std::fs::read_dir);
            let files = folders.flatten().flatten().map(|entry| entry.path());
            files
                .filter(|file| file.extension() == Some("dll".as_ref()))
                .map(|file| absolute(&file))
                .collect::<Vec<_>>()
                .join(":")
        }
        "Switch.System.Reflection.ForceInterpretedInvoke" => true.to_string(),
        _ => return None,
    })
}

fn required(name: Option<Object>) -> Result<Object> {
    name.ok_or_else(|| Error::plain("System.ArgumentNullException").with_field("_paramName", "name"))
}

fn get(thread: &Thread, name: Object) -> Result<Option<Object>> {
    let context = &Library::of(thread).context;
    if let Some(value) = context.data.lock().get(name.chars()) {
        return Ok(value.as_ref().and_then(Root::target));
    }
    text_of(thread.runtime(), &name.text()).map(|text| thread.new_string(&text)).transpose()
}

natives! {
    replace "System.AppContext" {
        fn GetData(thread, name: Option<Object>) -> Result<Option<Object>> { get(thread, required(name)?) }

        fn SetData(thread, name: Option<Object>, value: Option<Object>) -> Result<()> {
            let value = value.map(|value| Root::new(HandleKind::Strong, value));
            Library::of(thread).context.data.lock().insert(required(name)?.chars().into(), value);
            Ok(())
        }
    }
}
