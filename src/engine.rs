//! What instances share.

use crate::compiler::Compiler;
use crate::{Error, ErrorKind, Result};
use ilrun_cache::Store;
use ilrun_sdk::Locator;
use ilrun_vm::SharedImages;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// An installed .NET 10 class library, which is mapped once for any number of [`Instance`](crate::Instance)s. A new
/// instance reuses what earlier ones have prepared and compiled. Clones are cheap.
#[derive(Clone)]
pub struct Engine(Arc<Shared>);

struct Shared {
    framework: PathBuf,
    images: SharedImages,
    store: Arc<Store>,
    compiler: Compiler,
}

impl Engine {
    /// Finds .NET 10 as the command line does: through `DOTNET_ROOT`, `PATH`, the usual places, then ilrun's cache.
    pub fn new() -> Result<Engine> {
        let framework = Locator::from_env().framework().map_err(|cause| Error::new(ErrorKind::Load, cause))?;
        Ok(Engine::with_framework(framework.dir()))
    }

    /// Uses the folder that holds `System.Private.CoreLib.dll`. It is checked when an instance is made.
    pub fn with_framework(folder: impl Into<PathBuf>) -> Engine {
        let folder = folder.into();
        let framework = std::path::absolute(&folder).unwrap_or(folder);
        Engine(Arc::new(Shared {
            framework,
            images: SharedImages::default(),
            store: Arc::default(),
            compiler: Compiler::default(),
        }))
    }

    /// The folder of the class library.
    pub fn framework(&self) -> &Path {
        &self.0.framework
    }

    pub(crate) fn store(&self) -> Arc<Store> {
        self.0.store.clone()
    }

    pub(crate) fn compiler(&self) -> &Compiler {
        &self.0.compiler
    }

    pub(crate) fn images(&self) -> SharedImages {
        self.0.images.clone()
    }
}

impl std::fmt::Debug for Engine {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_tuple("Engine").field(&self.0.framework).finish()
    }
}
