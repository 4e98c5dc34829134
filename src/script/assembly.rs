//! Loads a script's assemblies.

use crate::compiler::API_RESOURCE;
use crate::instance::Owner;
use crate::{Error, ErrorKind, Instance, Result};
use ilrun_metadata::{Image, Table};
use ilrun_vm::{LoadContext, MappedImage};
use std::fmt;
use std::path::Path;
use std::sync::Arc;

const MAJOR_VERSION: u16 = 10;

/// An assembly in an [`Instance`].
#[derive(Clone)]
pub struct Assembly {
    pub(crate) owner: Owner,
    pub(crate) inner: ilrun_vm::Assembly,
    name: String,
}

impl Instance {
    /// Loads a `.dll` or `.exe`. The file is copied, so it may be rebuilt while the instance runs. What it refers to is
    /// looked for in the framework, the [base directory](crate::Options::base_directory), and beside it.
    pub fn load(&self, path: impl AsRef<Path>) -> Result<Assembly> {
        let path = path.as_ref();
        let refuse = |cause| Error::new(ErrorKind::Load, format!("{}: {cause}", path.display()));
        self.load_file_with(path, |image| self.add(image).map_err(refuse))
    }

    /// Reads a file for `load`, and then makes known the libraries beside it.
    pub(crate) fn load_file_with<T>(&self, path: &Path, load: impl FnOnce(MappedImage) -> Result<T>) -> Result<T> {
        let refuse = |cause: &dyn fmt::Display| Error::new(ErrorKind::Load, format!("{}: {cause}", path.display()));
        let unreadable = |cause| refuse(&format_args!("{cause}. Check the path."));
        let file = std::fs::canonicalize(path).map_err(unreadable)?;
        if !file.is_file() {
            return Err(refuse(&"not a regular file. Check the path."));
        }
        let bytes = std::fs::read(&file).map_err(unreadable)?;
        let image = MappedImage::new(file.clone(), bytes).map_err(|cause| {
            refuse(&format_args!("{cause} Give the .dll that `dotnet build` wrote, or a .cs file."))
        })?;
        let assembly = load(image)?;

        let config = &self.runtime.config;
        if let Some(folder) = file.parent().filter(|&folder| folder != config.app_folder) {
            let files = std::fs::read_dir(folder).into_iter().flatten().flatten();
            let is_elsewhere = |name| [&config.framework, &config.app_folder].iter().any(|at| at.join(&name).exists());
            let own = files.filter(|file| !is_elsewhere(file.file_name())).map(|file| file.path());
            let own: Vec<_> = own.filter(|file| file.extension() == Some("dll".as_ref())).collect();
            self.runtime.list_assemblies(own.iter().map(AsRef::as_ref));
        }
        Ok(assembly)
    }

    /// Loads an assembly from its bytes. Assemblies that are loaded later may refer to it.
    pub fn load_bytes(&self, bytes: impl Into<Vec<u8>>) -> Result<Assembly> {
        let assembly = MappedImage::from_bytes(bytes.into()).and_then(|image| self.add(image));
        assembly.map_err(|cause| Error::new(ErrorKind::Load, cause))
    }

    fn add(&self, image: MappedImage) -> ilrun_vm::Result<Assembly> {
        let image = Arc::new(image);
        let (name, build) = image.identity()?;
        if self.host().scripts.has_mod(name) {
            return Err(ilrun_vm::Error::bad_image(format!("a mod named {name} is loaded already.")));
        }
        self.admit(&image)?;
        let inner = self.runtime.add_assembly(LoadContext::DEFAULT, image.clone())?;
        if inner.file.identity()?.1 != build {
            let message = format!("another assembly named {name} is loaded already. Load this one in a new instance.");
            return Err(ilrun_vm::Error::bad_image(message));
        }
        self.host().scripts.add(inner);
        Ok(Assembly::new(self, inner))
    }

    /// Checks that a script can run, and loads the library of its API if it carries one.
    pub(super) fn admit(&self, file: &MappedImage) -> ilrun_vm::Result<()> {
        let image = file.image();
        check_target(image)?;
        let mut resources =
            (1..=image.row_count(Table::ManifestResource)).filter_map(|row| image.manifest_resource(row).ok());
        let Some(api) = resources.find(|it| it.name == API_RESOURCE && it.implementation.is_nil()) else {
            return Ok(());
        };
        // Its name has a hash of the declarations, so one that is loaded already will do.
        let api = Arc::new(MappedImage::from_bytes(image.resource(api.offset)?.to_vec())?);
        self.runtime.add_assembly(LoadContext::DEFAULT, api).map(|api| self.host().scripts.add(api))
    }
}

fn check_target(image: &Image) -> ilrun_vm::Result<()> {
    for row in 1..=image.row_count(Table::AssemblyRef) {
        let reference = image.assembly_ref(row)?;
        if reference.name == "System.Runtime" && reference.major > MAJOR_VERSION {
            return Err(ilrun_vm::Error::bad_image(format!(
                "it is built for .NET {}, and ilrun runs .NET {MAJOR_VERSION} and older. Build it for net{MAJOR_VERSION}.0.",
                reference.major
            )));
        }
    }
    Ok(())
}

impl Assembly {
    /// The caller must be keeping it loaded.
    pub(super) fn new(instance: &Instance, inner: ilrun_vm::Assembly) -> Assembly {
        Assembly { owner: instance.owner().pinning(inner.lifetime), inner, name: inner.name().to_owned() }
    }

    /// Its simple name, such as `System.Linq`.
    pub fn name(&self) -> &str {
        &self.name
    }
}

impl fmt::Debug for Assembly {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Assembly").field(&self.name).finish()
    }
}
