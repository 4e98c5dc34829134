//! Knows which assembly a name stands for in each load context, and finds the default context's files:
//! among those that the host has listed, then in the framework's folder, then in the app's.
//!
//! An assembly serves for any version up to its own, which is how programs for an older .NET roll forward. Asking
//! the program's own resolvers is left to [`crate::CoreLibrary::bind_assembly`].

use super::assembly::AssemblyData;
use crate::brief::BriefMutex;
use crate::events::Event;
use crate::{Assembly, AssemblyName, Error, MappedImage, Result, Runtime, Ty, os};
use rustc_hash::FxHashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) const CORELIB: &str = "System.Private.CoreLib";

/// An `AssemblyLoadContext`: a scope in which each name stands for one assembly.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LoadContext(pub usize);

impl LoadContext {
    pub const DEFAULT: LoadContext = LoadContext(0);
}

#[derive(Default)]
pub(crate) struct Binder(BriefMutex<Bindings>);

#[derive(Default)]
struct Bindings {
    /// In the order of their loading, CoreLib first.
    assemblies: Vec<Assembly>,
    /// Each context's own assemblies.
    by_name: FxHashMap<(LoadContext, String), Assembly>,
    /// What the program's resolvers and the default context have answered, for each version that was asked for.
    borrowed: FxHashMap<(LoadContext, String, [u16; 4]), Assembly>,
    /// The files that the host has listed, by their name in lower case.
    listed: FxHashMap<String, PathBuf>,
    /// The thread that runs ahead of the program, and so may load nothing.
    scout: Option<libc::pthread_t>,
}

impl Runtime {
    /// Names files for the default context to try before any folder. Of two with one name the first counts.
    pub fn list_assemblies<'a>(&self, paths: impl IntoIterator<Item = &'a Path>) {
        let listed = &mut self.binder.0.lock().listed;
        for path in paths {
            let name = path.file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
            listed.entry(name).or_insert_with(|| path.to_owned());
        }
    }

    pub fn assemblies(&self) -> Vec<Assembly> {
        self.binder.0.lock().assemblies.clone()
    }

    /// Maps an assembly into the default context. If one of its name is there already, that one stands.
    pub fn load_file(&self, path: &Path) -> Result<Assembly> {
        let is_framework = path.parent() == Some(&self.config.framework);
        let shared = is_framework.then(|| self.config.framework_images.open(path)).transpose()?;
        if self.binder.0.lock().scout == Some(os::thread_id()) {
            shared.inspect(|file| file.index());
            return Err(Error::plain("System.IO.FileLoadException"));
        }
        self.add_assembly(LoadContext::DEFAULT, shared.map_or_else(|| MappedImage::open(path).map(Arc::new), Ok)?)
    }

    /// Runs `action`, which fails wherever it would have to load an assembly, since the program could notice that. A file
    /// of the framework is mapped all the same, for the program to find. One thread at a time may do this.
    pub fn scouting<T>(&self, action: impl FnOnce() -> T) -> T {
        self.binder.0.lock().scout = Some(os::thread_id());
        let result = action();
        self.binder.0.lock().scout.take_if(|scout| *scout == os::thread_id());
        result
    }

    /// Adds an assembly to a context. If that has one of its own with the same name, that one stands.
    pub fn add_assembly(&self, context: LoadContext, file: Arc<MappedImage>) -> Result<Assembly> {
        let mut bindings = self.binder.0.lock();
        let data = AssemblyData::new(self, context, file, bindings.assemblies.is_empty())?;
        let manifest = data.file.image().assembly(1)?;
        let key = (context, AssemblyName::identity(manifest.name, manifest.culture));
        if let Some(&first) = bindings.by_name.get(&key) {
            return Ok(first);
        }
        let new = self.keep(data);
        bindings.by_name.insert(key, new);
        bindings.assemblies.push(new);
        drop(bindings);
        self.events.emit(Event::AssemblyLoaded(new));
        Ok(new)
    }

    /// Adds an assembly that no name will lead to, as a dynamic one is.
    pub fn add_unnamed_assembly(&self, context: LoadContext, file: Arc<MappedImage>) -> Result<Assembly> {
        let new = self.keep(AssemblyData::new(self, context, file, false)?);
        self.binder.0.lock().assemblies.push(new);
        self.events.emit(Event::AssemblyLoaded(new));
        Ok(new)
    }

    /// The assembly that a name already stands for.
    pub fn bound_assembly(&self, context: LoadContext, name: &AssemblyName) -> Option<Assembly> {
        let bindings = self.binder.0.lock();
        let own = bindings.by_name.get(&(context, name.own_identity())).filter(|own| own.is_new_enough(name));
        own.or_else(|| bindings.borrowed.get(&(context, name.own_identity(), name.version))).copied()
    }

    /// Makes a name stand for an assembly, unless it stands for one already. Returns the one that it does.
    pub fn bind_name(&self, context: LoadContext, name: &AssemblyName, assembly: Assembly) -> Assembly {
        *self.binder.0.lock().borrowed.entry((context, name.own_identity(), name.version)).or_insert(assembly)
    }

    /// The default context's assembly with this simple name, if there is a file for it.
    pub fn find_assembly(&self, name: &str) -> Result<Option<Assembly>> {
        if let Some(&known) =
            self.binder.0.lock().by_name.get(&(LoadContext::DEFAULT, AssemblyName::identity(name, "")))
        {
            return Ok(Some(known));
        }
        if name.contains('/') {
            return Ok(None);
        }
        let (framework, app) = (&self.config.framework, &self.config.app_folder);
        let listed = self.binder.0.lock().listed.get(&name.to_lowercase()).cloned();
        let places = [(framework, "dll"), (app, "dll"), (app, "exe")].into_iter();
        let probed = places.map(|(folder, extension)| folder.join(format!("{name}.{extension}")));
        let found = listed.into_iter().chain(probed).find(|path| path.is_file()).map(|path| self.load_file(&path));
        Ok(found.transpose()?.filter(|found| found.name().eq_ignore_ascii_case(name)))
    }

    /// A top-level type of CoreLib.
    pub fn corelib_type(&self, namespace: &str, name: &str) -> Result<Ty> {
        let corelib = self.core().corelib;
        corelib.find_type(namespace, name)?.ok_or_else(|| corelib.missing_type(namespace, name))
    }
}

impl Error {
    pub fn missing_assembly(name: impl std::fmt::Display) -> Error {
        let message = format!("Could not load file or assembly '{name}'. The system cannot find the file specified.\n");
        Error::raise("System.IO.FileNotFoundException", message)
            .with_field("<FileName>k__BackingField", name.to_string())
    }
}
