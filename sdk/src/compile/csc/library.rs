//! Compiles texts in memory into a library, for a host that embeds ilrun.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::{SCRIPT_PRELUDE, assemblies, extend_key, options, path_map_side, path_option, write};
use crate::compile::{Dialect, Key, Source, cache, inputs, run};
use crate::dir_lock::{OWNER_ONLY, create_private};
use crate::error::IoContext;
use crate::{Result, Sdk};

const OPTIONS: [&str; 3] = ["-target:library", "-debug:embedded", "-codepage:65001"];
const ROSLYN: [&str; 2] = ["Microsoft.CodeAnalysis.dll", "Microsoft.CodeAnalysis.CSharp.dll"];

/// What goes into a library. Its files have no directives, and its symbols are put inside it.
#[derive(Clone)]
pub struct Library {
    pub name: String,
    pub dialect: Dialect,
    /// Each a relative path and a text.
    pub files: Vec<(String, String)>,
    /// The content of each assembly that it may use, beyond the class library.
    pub references: Vec<Vec<u8>>,
    pub resources: Vec<(String, Vec<u8>)>,
    /// The compiler's own, which override those of the dialect.
    pub options: Vec<String>,
}

impl Library {
    pub fn new(name: &str, dialect: Dialect) -> Library {
        let (files, references, resources, options) = Default::default();
        Library { name: name.to_owned(), dialect, files, references, resources, options }
    }

    /// Its files, and the one with the implicit usings.
    pub fn all_files(&self) -> impl Iterator<Item = (&str, &str)> {
        self.files.iter().map(|(file, text)| (&**file, &**text)).chain([("+Prelude.g.cs", SCRIPT_PRELUDE)])
    }
}

/// Whether a C# file is compiled from its own text alone, with no directive and no file of MSBuild's.
pub fn is_plain_source(path: &Path) -> bool {
    Source::read(path).is_ok_and(|source| source.directives().is_empty() && !inputs::has_build_files(&source))
}

impl Sdk {
    /// The folder of the C# compiler's assemblies.
    pub fn compiler_folder(&self) -> PathBuf {
        self.compiler().with_file_name("")
    }

    /// The compiler's options for a library that uses the compiler itself.
    pub fn references_to_compiler(&self) -> Vec<String> {
        ROSLYN.iter().map(|file| path_option("reference", &self.compiler_folder().join(file))).collect()
    }

    /// The compiler's command line, but for what is only in memory.
    pub fn arguments_for(&self, library: &Library) -> Result<Vec<String>> {
        let pack = self.reference_pack()?;
        let fixed = options(library.dialect).chain(&OPTIONS).map(|&option| option.to_owned());
        let references = assemblies(&pack.join("ref/net10.0"))?.map(|dll| path_option("reference", &dll));
        let analyzers = assemblies(&pack.join("analyzers/dotnet/cs"))?.map(|dll| path_option("analyzer", &dll));
        Ok(fixed.chain(library.options.iter().cloned()).chain(references).chain(analyzers).collect())
    }

    /// Gives a library and its warnings from the cache, or else from `compile`. A cache that cannot be written is done
    /// without.
    pub fn cached_library<E>(
        &self,
        library: &Library,
        cache: Option<&Path>,
        compile: impl FnOnce() -> std::result::Result<(Vec<u8>, String), E>,
    ) -> std::result::Result<(Vec<u8>, String), E> {
        let Library { name, dialect, files, references, resources, options } = library;
        let counts = format!("{} {:?}", self.version(), [files.len(), references.len(), resources.len()]);
        let parts = [env!("CARGO_PKG_VERSION"), &counts, name].into_iter().chain(OPTIONS);
        let key = options.iter().fold(parts.fold(Key::default(), Key::with), Key::with);
        let key = files.iter().fold(key, |key, (file, text)| key.with(file).with(text));
        let key = resources.iter().fold(key, |key, (name, bytes)| key.with(name).with(bytes));
        let key = extend_key(references.iter().fold(key, Key::with), *dialect);
        let Some(cache) = cache.filter(|cache| cache::close(cache).is_ok()) else { return compile() };
        let entry = cache.join(cache::LIBRARIES).join(key.name());
        let [dll, txt] = ["dll", "txt"].map(|extension| entry.with_extension(extension));
        if let (Ok(bytes), Ok(warnings)) = (fs::read(&dll), fs::read_to_string(&txt)) {
            [dll, txt].iter().for_each(|file| cache::note_use(file));
            return Ok((bytes, warnings));
        }
        let (bytes, warnings) = compile()?;
        let _ = publish(&txt, warnings.as_bytes()).and_then(|()| publish(&dll, &bytes));
        Ok((bytes, warnings))
    }

    /// Runs the compiler in a process of its own, beside which it takes no time to prune the cache.
    pub fn compile_library(&self, library: &Library, cache: Option<&Path>) -> Result<(Vec<u8>, String)> {
        cache.into_iter().for_each(cache::prune);
        let scratch = tempfile::Builder::new().permissions(fs::Permissions::from_mode(OWNER_ONLY)).tempdir();
        let scratch = scratch.trying_to("create a folder", &std::env::temp_dir())?;
        let (folder, output) = (scratch.path().join("source"), scratch.path().join(format!("{}.dll", library.name)));

        let mut csc = self.dotnet();
        csc.env("DOTNET_SYSTEM_GLOBALIZATION_INVARIANT", "1").arg(self.compiler());
        csc.args(self.arguments_for(library)?).arg(path_option("out", &output));
        csc.arg(format!("-pathmap:\"{}=./\"", path_map_side(&folder)));
        for (file, text) in library.all_files().map(|(file, text)| (folder.join(file), text)) {
            fs::create_dir_all(file.with_file_name("")).trying_to("create the folder of", &file)?;
            write(&file, text)?;
            csc.arg(format!("\"{}\"", file.display()));
        }
        let references = library.references.iter().map(|bytes| ("reference", String::new(), bytes));
        let resources = library.resources.iter().map(|(name, bytes)| ("resource", format!(",{name}"), bytes));
        for (index, (option, suffix, bytes)) in references.chain(resources).enumerate() {
            let file = scratch.path().join(format!("+{index}.dll"));
            write(&file, bytes)?;
            csc.arg(path_option(option, &file) + &suffix);
        }
        let source = Source { path: library.name.clone().into(), bytes: Vec::new() };
        let warnings = run(&mut csc, &source, |text| text.replace(&*folder.join("").to_string_lossy(), ""))?;
        Ok((fs::read(&output).trying_to("read", &output)?, warnings))
    }
}

/// Makes a file appear whole.
fn publish(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    create_private(folder)?;
    let mut file = NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    file.persist(path)?;
    Ok(())
}
