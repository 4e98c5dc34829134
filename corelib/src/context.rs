//! The data of `AppContext`: the app's properties, ilrun's defaults, and what the program sets.
//!
//! CoreLib would copy all of it into a dictionary before `Main`. Here a value is made when it is first asked for.

use crate::Library;
use crate::gc::handles::Root;
use ilrun_gc::HandleKind;
use ilrun_vm::{Error, Object, Result, Runtime, Thread};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::path::Path;
use std::sync::OnceLock;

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

fn default_for(runtime: &Runtime, name: &str) -> Option<String> {
    let absolute = |path: &Path| std::path::absolute(path).as_deref().unwrap_or(path).to_string_lossy().into_owned();
    let app = Library::of_runtime(runtime).reflection.entry_assembly.get().copied();
    let framework_manifest = runtime.config.framework.join("Microsoft.NETCore.App.deps.json");
    Some(match name {
        "APP_CONTEXT_BASE_DIRECTORY" => absolute(&runtime.config.app_folder.join("")),
        "RUNTIME_IDENTIFIER" => (if cfg!(target_arch = "aarch64") { "linux-arm64" } else { "linux-x64" }).to_owned(),
        "FX_DEPS_FILE" => absolute(&framework_manifest),
        "APP_CONTEXT_DEPS_FILES" => {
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
    let name = name.text();
    let text = context.property(&name).map(str::to_owned).or_else(|| default_for(thread.runtime(), &name));
    text.map(|text| thread.new_string(&text)).transpose()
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
