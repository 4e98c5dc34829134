//! Turns a C# file into an assembly, once.
//!
//! Each source path has a folder in the cache, since the path ends up in the program (`CallerFilePath`, stack traces).
//! In it, a build is named by a digest of all that went into it. It never changes, and is removed once there is a newer
//! one and nobody uses it. Finding it again starts no process and waits for no other build.
//!
//! A script runs from a copy of its build in `bin`, beside the builds, so that its base directory outlasts edits.

mod cache;
mod csc;
mod folder;
mod inputs;
mod msbuild;
mod source;
mod unpack;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use sha2::{Digest, Sha256};

use crate::dir_lock::DirLock;
use crate::error::IoContext;
use crate::{Error, Result, Sdk};
pub use csc::library::{Library, is_plain_source};
use folder::{Folder, Lease};
use source::Source;
pub use source::is_source;

/// The `AppContext` data that tells a script of its file and its folder.
const ENTRY_POINT_PROPERTIES: [&str; 2] = ["EntryPointFilePath", "EntryPointFileDirectoryPath"];

/// The conventions under which a file is compiled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// As `dotnet run app.cs` has it: implicit usings, nullable references, a shebang line, `#:` directives,
    /// `Directory.Build.props` and its kin, and the SDK's source generators.
    Script,
    /// A script whose IL is not optimised, so that a debugger finds every statement and local.
    Debug,
    /// A script as `dotnet publish` ships it: without `DEBUG`, and with no trace of the folder that it was in.
    Release,
    /// The file and nothing else, with unsafe code allowed and no warnings: for test programs and benchmarks.
    Plain,
}

/// A program in the cache, with its `.runtimeconfig.json` beside it. It stays there for as long as this value does.
#[derive(Debug)]
pub struct Compiled {
    pub assembly: PathBuf,
    /// The compiler's warnings. Empty if the cache had the program.
    pub warnings: String,
    /// The cache folder of the source file.
    dir: PathBuf,
    _lease: Lease,
}

impl Compiled {
    /// The program's `AppContext.BaseDirectory`, which is the same for every build of one file.
    pub fn base_directory(&self) -> PathBuf {
        self.dir.join("bin")
    }

    /// Puts the program into its base directory, and gives that copy. While an older build is running there, only
    /// the files that are not code are replaced, and this one stays where it is.
    pub fn install(self) -> Result<Compiled> {
        let (build, base) =
            (Folder(self.assembly.with_file_name("").components().collect()), Folder(self.base_directory()));
        let listing = build.listing().ok_or_else(|| Error::NoProgramBuilt(self.assembly.clone()))?;
        let installed = || base.lease(|installed| *installed == listing);
        let mut lease = installed();
        if lease.is_none() {
            let lock = DirLock::acquire(&self.dir, || ())?;
            base.update(&lock, &build.0, &listing)?;
            lease = installed();
        }
        let assembly = base.0.join(self.assembly.file_name().unwrap_or_default());
        Ok(if let Some(lease) = lease { Compiled { assembly, _lease: lease, ..self } } else { self })
    }
}

impl Sdk {
    /// Compiles the file at `path` into `cache`, unless it is there already.
    pub fn compile(&self, path: &Path, dialect: Dialect, cache: &Path) -> Result<Compiled> {
        let cache = std::path::absolute(cache).trying_to("find", cache)?;
        cache::close(&cache)?;
        let job = Job::new(self, path, dialect)?;
        let dir =
            cache.join(cache::BUILDS).join(Key::default().with(job.source.path.as_os_str().as_encoded_bytes()).name());
        let cached = || job.find(&dir, job.key.as_ref()?);
        if let Some(hit) = cached() {
            cache::note_use(&dir);
            return Ok(hit);
        }
        let lock = DirLock::acquire(&dir, || ())?;
        cached().map_or_else(|| job.build(&lock).inspect(|_| cache::prune(&cache)), Ok)
    }
}

/// A file to compile, as it was at one moment.
struct Job<'a> {
    sdk: &'a Sdk,
    source: Source,
    dialect: Dialect,
    needs_msbuild: bool,
    /// A digest of all that goes into the program, if that is known beforehand.
    key: Option<String>,
}

impl<'a> Job<'a> {
    fn new(sdk: &'a Sdk, path: &Path, dialect: Dialect) -> Result<Self> {
        let source = Source::read(path)?;
        let needs_msbuild =
            dialect != Dialect::Plain && (!source.directives().is_empty() || inputs::has_build_files(&source));
        let key = Key::default().with(env!("CARGO_PKG_VERSION")).with(sdk.version().to_string()).with(&source.bytes);
        let key = if needs_msbuild {
            msbuild::extend_key(key, &source, dialect)
        } else {
            Some(csc::extend_key(key, dialect))
        };
        Ok(Self { sdk, source, dialect, needs_msbuild, key: key.map(Key::name) })
    }

    fn folder(&self, dir: &Path, key: &str) -> Folder {
        Folder(dir.join(format!("{:?}-{key}", self.dialect)))
    }

    fn find(&self, dir: &Path, key: &str) -> Option<Compiled> {
        let folder = self.folder(dir, key);
        let lease = folder.lease(|_| true)?;
        let assembly = self.source.program_in(&folder.0)?;
        Some(Compiled { assembly, warnings: String::new(), dir: dir.to_owned(), _lease: lease })
    }

    fn build(&self, lock: &DirLock) -> Result<Compiled> {
        let Self { sdk, ref source, dialect, .. } = *self;
        let staging = lock.stage()?;
        let (scratch, output) = (staging.path(), staging.path().join("out"));
        fs::create_dir(&output).trying_to("create", &output)?;
        let mut key = self.key.clone();
        let warnings = if self.needs_msbuild {
            // The program of another SDK, such as that for the web, may use intermediate files as it runs.
            let has_sdk = source.directives().iter().any(|directive| directive.starts_with("sdk"));
            let starts_afresh = (key.is_some() && !has_sdk) || dialect == Dialect::Release;
            let warnings = msbuild::build(sdk, source, dialect, starts_afresh.then_some(scratch), &output)?;
            // MSBuild has read the files for itself, perhaps after an edit.
            key = key.filter(|_| Job::new(sdk, &source.path, dialect).is_ok_and(|now| now.key == self.key));
            warnings
        } else {
            csc::compile(sdk, source, dialect, scratch, &output)?
        };

        // A program whose inputs are not known is named by what came out.
        let listing = folder::list(&output)?;
        let key = key.unwrap_or_else(|| {
            listing.iter().flat_map(|(name, digest)| [name, digest]).fold(Key::default(), Key::with).name()
        });
        let folder = self.folder(lock.dir(), &key);
        if self.find(lock.dir(), &key).is_none() {
            folder.update(lock, &output, &listing)?;
        }
        let compiled = self.find(lock.dir(), &key).ok_or_else(|| Error::NoProgramBuilt(source.path.clone()))?;
        let prefix = self.folder(lock.dir(), "").0.into_os_string().into_encoded_bytes();
        let is_older =
            |other: &Folder| other.0 != folder.0 && other.0.as_os_str().as_encoded_bytes().starts_with(&prefix);
        Folder::all_in(lock).filter(is_older).for_each(|older| older.clear());
        Ok(Compiled { warnings, ..compiled })
    }
}

/// Runs a compiler and returns its diagnostics, after `edit`.
fn run(command: &mut Command, source: &Source, edit: impl FnOnce(&str) -> String) -> Result<String> {
    let output = command.output().trying_to("run", Path::new(command.get_program()))?;
    let diagnostics = edit(&String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
    if output.status.success() {
        Ok(diagnostics)
    } else {
        Err(Error::Compile { path: source.path.clone(), status: output.status, diagnostics })
    }
}

/// In a path map, a separator is escaped by doubling it. A quote has no escape.
fn path_map_side(dir: &Path) -> String {
    dir.join("").to_string_lossy().replace(',', ",,").replace('=', "==").replace('"', "_")
}

/// A digest of a sequence of byte strings.
#[derive(Default)]
struct Key(Sha256);

impl Key {
    fn with(self, part: impl AsRef<[u8]>) -> Self {
        let part = part.as_ref();
        Self(self.0.chain_update(part.len().to_le_bytes()).chain_update(part))
    }

    fn name(self) -> String {
        format!("{:.32x}", self.0.finalize())
    }
}
