//! Turns a C# file into an assembly, once.
//!
//! Each source path has a shelf in the cache, since the path ends up in the program (`CallerFilePath`, stack traces).
//! An entry is named by a digest of the content, the SDK's version and the options. It never changes, so a running
//! program is not disturbed by the next build, and a hit starts no process and takes no lock.

mod csc;
mod msbuild;
mod source;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use sha2::{Digest, Sha256};

use crate::error::IoContext;
use crate::shelf::Shelf;
use crate::{Error, Result, Sdk};
pub use source::is_source;
use source::{Needs, Source};

/// The conventions under which a file is compiled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// As `dotnet run app.cs` has it: implicit usings, nullable references, a shebang line, `#:` directives and the
    /// SDK's source generators.
    Script,
    /// A script whose IL is not optimised, so that a debugger finds every statement and local.
    Debug,
    /// The file and nothing else, with unsafe code allowed and no warnings: for test programs and benchmarks.
    Plain,
}

/// A program in the cache, with its `.runtimeconfig.json` beside it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Compiled {
    pub assembly: PathBuf,
    /// The compiler's warnings. Empty if the cache had the program.
    pub warnings: String,
}

impl Sdk {
    /// Compiles the file at `path` into `cache`, unless it is there already.
    pub fn compile(&self, path: &Path, dialect: Dialect, cache: &Path) -> Result<Compiled> {
        let source = Source::read(path)?;
        let needs = if dialect == Dialect::Plain { Needs::Compiler } else { source.needs() };
        let cache = std::path::absolute(cache).trying_to("find", cache)?;
        let dir = cache.join("programs").join(Key::default().with(source.path.as_os_str().as_encoded_bytes()).name());

        let key = Key::default().with(env!("CARGO_PKG_VERSION")).with(self.version().to_string()).with(&source.bytes);
        let key = match needs {
            Needs::Compiler => Some(csc::extend_key(key, dialect).name()),
            Needs::Build => Some(msbuild::extend_key(key, &source, dialect).name()),
            Needs::OtherFiles => None,
        };
        let cached = || Some(Compiled { assembly: source.program_in(&dir.join(key.as_ref()?))?, warnings: "".into() });
        if let Some(hit) = cached() {
            return Ok(hit);
        }
        let shelf = Shelf::lock(&dir, || ())?;
        if let Some(hit) = cached() {
            return Ok(hit);
        }

        let staging = shelf.stage()?;
        let output = staging.path().join("out");
        fs::create_dir(&output).trying_to("create", &output)?;
        let warnings = match needs {
            Needs::Compiler => csc::compile(self, &source, dialect, staging.path(), &output)?,
            Needs::Build | Needs::OtherFiles => msbuild::build(self, &source, dialect, &output)?,
        };
        let no_program = || Error::NoProgramBuilt(source.path.clone());
        source.program_in(&output).ok_or_else(no_program)?;

        // Only the build knows which other files went in, so such a program is named by what came out.
        let name = key.map_or_else(|| Key::default().with_tree(&output).map(Key::name), Ok)?;
        let entry = dir.join(&name);
        if source.program_in(&entry).is_none() {
            shelf.publish(&output, &name)?;
        }
        Ok(Compiled { assembly: source.program_in(&entry).ok_or_else(no_program)?, warnings })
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

/// The files of `dir`, in an order that does not depend on the file system.
fn sorted_entries(dir: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(dir).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut entries: Vec<_> = entries.trying_to("list", dir)?;
    entries.sort();
    Ok(entries)
}

/// A digest of a sequence of byte strings.
#[derive(Default)]
struct Key(Sha256);

impl Key {
    fn with(self, part: impl AsRef<[u8]>) -> Self {
        let part = part.as_ref();
        Self(self.0.chain_update(part.len().to_le_bytes()).chain_update(part))
    }

    fn with_tree(self, dir: &Path) -> Result<Self> {
        sorted_entries(dir)?.iter().try_fold(self, |key, path| {
            let key = key.with(path.file_name().unwrap_or_default().as_encoded_bytes());
            if path.is_dir() { key.with_tree(path) } else { Ok(key.with(fs::read(path).trying_to("read", path)?)) }
        })
    }

    fn name(self) -> String {
        format!("{:.32x}", self.0.finalize())
    }
}
