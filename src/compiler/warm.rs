//! Keeps the SDK's C# compiler running on ilrun, in an instance of its own.
//!
//! It takes longer to start than one run of `csc` under `dotnet` does, and then compiles in a small part of that time. So a
//! script's first build goes to `csc`, and this starts with the first edit. Both get the same options.

use crate::{Engine, Error, ErrorKind, Function, Instance, Options, Result};
use ilrun_sdk::{Dialect, Library, Locator, Sdk};
use parking_lot::Mutex;
use rustc_hash::FxHashSet;

/// A library and the compiler's warnings.
pub(super) type Output = (Vec<u8>, String);

type Compile = fn(
    String,
    Vec<String>,
    Vec<(String, String)>,
    Vec<Vec<u8>>,
    Vec<(String, Vec<u8>)>,
    bool,
) -> (Option<Vec<u8>>, String);

/// The compiler of one [`Engine`].
#[derive(Default)]
pub(crate) struct Compiler {
    /// The names of the scripts that it has been asked for.
    known: Mutex<FxHashSet<String>>,
    running: Mutex<Option<Running>>,
}

struct Running {
    instance: Instance,
    compile: Function<Compile>,
}

impl Compiler {
    /// Gives a library from the cache, or else from whichever compiler suits.
    pub(super) fn compile(&self, library: &Library) -> Result<Output> {
        let locator = Locator::from_env();
        let (sdk, cache) = (locator.sdk().map_err(sdk_error)?, locator.cache().ok());
        let is_edit = !self.known.lock().insert(library.name.clone());
        sdk.cached_library(library, cache, || match is_edit || self.running.lock().is_some() {
            true => self.compile_warm(library, false),
            false => sdk.compile_library(library, cache).map_err(|cause| match cause {
                ilrun_sdk::Error::Compile { diagnostics, .. } => super::refusal(library, &diagnostics),
                other => sdk_error(other),
            }),
        })
    }

    /// What is typed at a console is C# script, which may end with an expression.
    pub(crate) fn compile_warm(&self, library: &Library, is_console: bool) -> Result<Output> {
        let (locator, mut running) = (Locator::from_env(), self.running.lock());
        let sdk = locator.sdk().map_err(sdk_error)?;
        // A script that is nested deeply enough overflows the compiler's stack.
        let known = running.take().filter(|known| known.instance.fault().is_none());
        let is_new = known.is_none();
        let Running { instance, compile } = running.insert(known.map_or_else(|| Running::start(&sdk, &locator), Ok)?);

        let count = if is_console { library.files.len() } else { usize::MAX };
        let files: Vec<_> =
            library.all_files().take(count).map(|(file, text)| (file.to_owned(), text.to_owned())).collect();
        let (name, arguments) = (&library.name, sdk.arguments_for(library).map_err(sdk_error)?);
        let outcome =
            compile.call(instance, name, arguments, files, &library.references, &library.resources, is_console);
        if is_new {
            // A host may never drop its engine.
            crate::internal::save_cache(instance);
        }
        match outcome
            .map_err(|cause| Error::new(ErrorKind::Compile, format!("the compiler failed on {name}: {cause}")))?
        {
            (Some(bytes), warnings) => Ok((bytes, warnings)),
            (None, diagnostics) => Err(super::refusal(library, &diagnostics)),
        }
    }
}

impl Running {
    fn start(sdk: &Sdk, locator: &Locator) -> Result<Running> {
        let mut driver = Library::new("ilrun.Compiler", Dialect::Release);
        (driver.files, driver.options) =
            (vec![("driver.cs".into(), include_str!("driver.cs").into())], sdk.references_to_compiler());
        let cache = locator.cache().ok();
        let (bytes, _) =
            sdk.cached_library(&driver, cache, || sdk.compile_library(&driver, cache)).map_err(sdk_error)?;

        // The host's class library may have been trimmed, and its instances have no use for the compiler's archive.
        let framework = sdk.framework().map_or_else(|| locator.framework(), Ok).map_err(sdk_error)?;
        let options =
            Options::new().base_directory(sdk.compiler_folder()).property("System.Globalization.Invariant", "true");
        let options = crate::internal::for_program(options, sdk.compiler_folder().join(&driver.name), None);
        let instance = Instance::new(&Engine::with_framework(framework.dir()), options)?;
        let compile = instance.load_bytes(bytes)?.class("Driver")?.function("Compile")?;
        Ok(Running { instance, compile })
    }
}

fn sdk_error(cause: ilrun_sdk::Error) -> Error {
    match &cause {
        ilrun_sdk::Error::Compile { diagnostics, .. } => Error::new(ErrorKind::Load, format!("{cause}\n{diagnostics}")),
        _ => Error::new(ErrorKind::Load, cause),
    }
}
