//! Finds the file for an assembly name: in the framework's folder, then in the app's.
//!
//! Versions are not compared, which is how programs built for an older .NET roll forward.

use super::assembly::{AssemblyData, display_name};
use crate::{Assembly, Error, MappedImage, Result, Runtime, Ty};
use parking_lot::Mutex;
use std::path::Path;
use std::sync::Arc;

pub(crate) const CORELIB: &str = "System.Private.CoreLib";

/// The assemblies mapped so far, CoreLib first.
#[derive(Default)]
pub(crate) struct Binder(Mutex<Vec<Assembly>>);

impl Runtime {
    pub fn assemblies(&self) -> Vec<Assembly> {
        self.binder.0.lock().clone()
    }

    /// Maps an assembly. If one of its name is known already, that one stands.
    pub fn load_file(&self, path: &Path) -> Result<Assembly> {
        let file = Arc::new(MappedImage::open(path)?);
        let mut known = self.binder.0.lock();
        let new = self.keep(AssemblyData::new(self, file, known.is_empty())?);
        if let Some(&first) = known.iter().find(|other| other.name().eq_ignore_ascii_case(new.name())) {
            return Ok(first);
        }
        known.push(new);
        Ok(new)
    }

    /// The assembly with this simple name, if there is a file for it.
    pub fn find_assembly(&self, name: &str) -> Result<Option<Assembly>> {
        if let Some(&known) = self.binder.0.lock().iter().find(|known| known.name().eq_ignore_ascii_case(name)) {
            return Ok(Some(known));
        }
        if name.contains('/') {
            return Ok(None);
        }
        let (framework, app) = (&self.config.framework, &self.config.app_folder);
        for (folder, extension) in [(framework, "dll"), (app, "dll"), (app, "exe")] {
            let path = folder.join(format!("{name}.{extension}"));
            if path.is_file() {
                return Ok(Some(self.load_file(&path)?).filter(|found| found.name().eq_ignore_ascii_case(name)));
            }
        }
        Ok(None)
    }

    pub(crate) fn bind_reference(&self, from: Assembly, row: u32) -> Result<Assembly> {
        let wanted = from.image().assembly_ref(row)?;
        self.find_assembly(wanted.name)?.ok_or_else(|| {
            let version = [wanted.major, wanted.minor, wanted.build, wanted.revision];
            Error::missing_assembly(&display_name(wanted.name, version, wanted.culture, wanted.public_key))
        })
    }

    /// A top-level type of CoreLib.
    pub fn corelib_type(&self, namespace: &str, name: &str) -> Result<Ty> {
        let corelib = self.core().corelib;
        corelib.find_type(namespace, name)?.ok_or_else(|| corelib.missing_type(namespace, name))
    }
}

impl Error {
    pub fn missing_assembly(display_name: &str) -> Error {
        let message =
            format!("Could not load file or assembly '{display_name}'. The system cannot find the file specified.\n");
        Error::raise("System.IO.FileNotFoundException", message).with_field("<FileName>k__BackingField", display_name)
    }
}
