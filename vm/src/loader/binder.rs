//! Knows which assembly a name stands for in each load context, and finds the default context's files: among those that
//! the host has listed, then in the framework's folder, then in the app's.
//!
//! A reference asks for a name, a culture and a version (ECMA-335 II.6.3). Case does not count, and an assembly serves
//! for any version up to its own, which is how programs for an older .NET roll forward. A context has one assembly of its
//! own for each name, and the first stands for good: a second would give a second type for each of the first's.
//!
//! Asking the program's own resolvers is left to [`crate::CoreLibrary::bind_assembly`].
//!
//! A program can see which assemblies are loaded, so a background thread must not load any. Such a thread is *scouting*:
//! see [`Runtime::scouting`].

use super::assembly::AssemblyData;
use crate::brief::BriefMutex;
use crate::events::Event;
use crate::{Assembly, AssemblyName, Error, Lifetime, MappedImage, Pin, Result, Runtime, Ty};
use rustc_hash::FxHashMap;
use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

pub(crate) const CORELIB: &str = "System.Private.CoreLib";

/// An `AssemblyLoadContext`: a scope in which each name stands for one assembly. The number of a
/// [collectible](Lifetime::context) one is odd, and that of any other even.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LoadContext(pub usize);

impl LoadContext {
    pub const DEFAULT: LoadContext = LoadContext(0);
}

thread_local! {
    /// Whether this thread runs ahead of the program, and so may load nothing.
    static IS_SCOUTING: Cell<bool> = const { Cell::new(false) };
}

#[derive(Default)]
pub(crate) struct Binder {
    bindings: BriefMutex<Bindings>,
    /// The assemblies in the framework's folder and the app's, by their name in lower case.
    in_folders: OnceLock<FxHashMap<String, PathBuf>>,
}

#[derive(Default)]
struct Bindings {
    /// In the order of their loading, CoreLib first.
    assemblies: Vec<Assembly>,
    /// Each context's own assemblies.
    by_name: FxHashMap<(LoadContext, String), Assembly>,
    /// What the program's resolvers and the default context have answered, for each version that was asked for. Each
    /// comes with the lifetime of the context.
    borrowed: FxHashMap<(LoadContext, String, [u16; 4]), (Lifetime, Assembly)>,
    /// The files that the host has listed, by their name in lower case.
    listed: FxHashMap<String, PathBuf>,
}

/// Keeps the list of assemblies from being read.
pub(crate) struct Frozen<'a>(parking_lot::MutexGuard<'a, Bindings>);

impl Frozen<'_> {
    pub fn unlist(mut self, is_freed: impl Fn(Lifetime) -> bool) {
        let Bindings { assemblies, by_name, borrowed, .. } = &mut *self.0;
        assemblies.retain(|assembly| !is_freed(assembly.lifetime));
        by_name.retain(|_, assembly| !is_freed(assembly.lifetime));
        borrowed.retain(|_, (lifetime, _)| !is_freed(*lifetime));
    }
}

impl Binder {
    pub fn freeze(&self) -> Frozen<'_> {
        Frozen(self.bindings.lock())
    }
}

fn key_of_file(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().to_lowercase()
}

impl Runtime {
    /// Names files for the default context to try before any folder. Of two with one name the first counts.
    pub fn list_assemblies<'a>(&self, paths: impl IntoIterator<Item = &'a Path>) {
        let listed = &mut self.binder.bindings.lock().listed;
        for path in paths {
            listed.entry(key_of_file(path)).or_insert_with(|| path.to_owned());
        }
    }

    /// Whether the application is a bundle, which leaves out the assemblies that nothing reaches.
    pub fn is_bundled(&self) -> bool {
        self.config.app_folder.join("ilrun-bundle.json").is_file()
    }

    pub(super) fn is_in_framework_folder(&self, file: &Path) -> bool {
        file.parent() == Some(&self.config.framework)
    }

    /// Those that cannot be unloaded.
    pub fn assemblies(&self) -> Vec<Assembly> {
        self.binder.bindings.lock().assemblies.iter().copied().filter(|it| !it.is_collectible()).collect()
    }

    /// Gives back the pages of their files that have been read so far.
    pub fn release_images(&self) {
        self.assemblies().iter().for_each(|assembly| assembly.file.release_pages());
    }

    /// All that are loaded, each with what keeps it so.
    pub fn pinned_assemblies(&self) -> Vec<(Assembly, Pin)> {
        let held: Vec<_> = self.binder.bindings.lock().assemblies.iter().map(|&it| (it, it.lifetime.hold())).collect();
        held.into_iter().filter_map(|(assembly, _hold)| Some((assembly, assembly.lifetime.pin()?))).collect()
    }

    /// Maps an assembly into the default context. If one of its name is there already, that one stands.
    pub fn load_file(&self, path: &Path) -> Result<Assembly> {
        self.open_file(path, false)
    }

    fn open_file(&self, path: &Path, is_for_running: bool) -> Result<Assembly> {
        let is_in_framework_folder = self.is_in_framework_folder(path);
        let shared = is_in_framework_folder.then(|| self.config.framework_images.open(path)).transpose()?;
        let shared = shared.or_else(|| self.history.foreseen.get(path));
        if IS_SCOUTING.get() {
            shared.inspect(|file| file.index());
            return Err(Error::plain("System.IO.FileLoadException"));
        }
        let file = shared.map_or_else(|| MappedImage::open(path).map(Arc::new), Ok)?;
        if is_for_running && !is_in_framework_folder {
            file.check_runnable()?;
        }
        self.add_assembly(LoadContext::DEFAULT, file)
    }

    /// Runs `action`, which fails wherever it would have to load an assembly, since the program could notice that. A
    /// file of the framework is mapped all the same, for the program to find.
    pub fn scouting<T>(&self, action: impl FnOnce() -> T) -> T {
        let was_scouting = IS_SCOUTING.replace(true);
        let result = action();
        IS_SCOUTING.set(was_scouting);
        result
    }

    pub(crate) fn is_scouting(&self) -> bool {
        IS_SCOUTING.get()
    }

    /// Adds an assembly to a context. If that has one of its own with the same name, that one stands.
    pub fn add_assembly(&self, context: LoadContext, file: Arc<MappedImage>) -> Result<Assembly> {
        let pin = self.pin_context(context)?;
        let mut bindings = self.binder.bindings.lock();
        let data = AssemblyData::new(self, context, pin.lifetime(), file, bindings.assemblies.is_empty())?;
        let manifest = data.file.image().assembly(1)?;
        let key = (context, AssemblyName::identity(manifest.name, manifest.culture));
        if let Some(&first) = bindings.by_name.get(&key) {
            return Ok(first);
        }
        data.lifetime.charge(data.file.image().bytes().len());
        let new = data.lifetime.keep(self, data);
        bindings.by_name.insert(key, new);
        bindings.assemblies.push(new);
        drop(bindings);
        self.history.note_load();
        self.events.emit(Event::AssemblyLoaded(new));
        Ok(new)
    }

    /// Adds an assembly that no name will lead to, as a dynamic one is. It may have a shorter lifetime than its context.
    pub fn add_unnamed_assembly(
        &self,
        context: LoadContext,
        lifetime: Lifetime,
        file: Arc<MappedImage>,
    ) -> Result<Assembly> {
        let of_context = self.pin_context(context)?;
        let lifetime = lifetime.join(of_context.lifetime());
        let new = lifetime.keep(self, AssemblyData::new(self, context, lifetime, file, false)?);
        self.binder.bindings.lock().assemblies.push(new);
        self.events.emit(Event::AssemblyLoaded(new));
        Ok(new)
    }

    /// The assembly that a name already stands for.
    pub fn bound_assembly(&self, context: LoadContext, name: &AssemblyName) -> Option<Assembly> {
        let bindings = self.binder.bindings.lock();
        let own = bindings.by_name.get(&(context, name.own_identity())).filter(|own| own.is_new_enough(name));
        own.or_else(|| bindings.borrowed.get(&(context, name.own_identity(), name.version)).map(|(_, it)| it)).copied()
    }

    /// Makes a name stand for an assembly, unless it stands for one already. Returns the one that it does.
    pub fn bind_name(&self, context: LoadContext, name: &AssemblyName, assembly: Assembly) -> Result<Assembly> {
        let (pin, key) = (self.pin_context(context)?, (context, name.own_identity(), name.version));
        pin.lifetime().need(assembly.lifetime);
        Ok(self.binder.bindings.lock().borrowed.entry(key).or_insert((pin.lifetime(), assembly)).1)
    }

    pub(super) fn loaded_assembly(&self, name: &str) -> Option<Assembly> {
        self.binder.bindings.lock().by_name.get(&(LoadContext::DEFAULT, AssemblyName::identity(name, ""))).copied()
    }

    /// The default context's assembly with this simple name, if there is a file for it.
    pub fn find_assembly(&self, name: &str) -> Result<Option<Assembly>> {
        if let Some(known) = self.loaded_assembly(name) {
            return Ok(Some(known));
        }
        let found = self.file_of(name).map(|path| self.open_file(&path, true));
        Ok(found.transpose()?.filter(|found| found.name().to_lowercase() == name.to_lowercase()))
    }

    /// The file that the application has for a simple name, in whatever case that is written.
    pub fn file_of(&self, name: &str) -> Option<PathBuf> {
        if name.contains('/') {
            return None;
        }
        let (framework, app, key) = (&self.config.framework, &self.config.app_folder, name.to_lowercase());
        let listed = self.binder.bindings.lock().listed.get(&key).cloned();
        let places = [(framework, "dll"), (app, "dll"), (app, "exe")];
        let probed = places.iter().map(|(folder, extension)| folder.join(format!("{name}.{extension}")));
        listed.into_iter().chain(probed).find(|path| path.is_file()).or_else(|| {
            let list = |&(folder, extension): &(&PathBuf, &'static str)| {
                let paths = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
                paths.filter(move |path| path.extension().is_some_and(|found| found == extension))
            };
            let index = || places.iter().rev().flat_map(list).map(|path| (key_of_file(&path), path)).collect();
            self.binder.in_folders.get_or_init(index).get(&key).filter(|path| path.is_file()).cloned()
        })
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
