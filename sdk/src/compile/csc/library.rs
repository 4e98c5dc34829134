//! Compiles texts in memory into a library, for a host that embeds ilrun.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tempfile::NamedTempFile;

use super::{SCRIPT_PRELUDE, assemblies, extend_key, options, path_map_side, path_option, write};
use crate::compile::{Dialect, Key, Source, cache, run};
use crate::dir_lock::{OWNER_ONLY, create_private};
use crate::error::IoContext;
use crate::{Result, Sdk};

const OPTIONS: [&str; 3] = ["-target:library", "-debug:embedded", "-codepage:65001"];

impl Sdk {
    /// Compiles files, each a name and a text, with no directives. Gives the library, with
    /// its symbols inside it, and the warnings. A cache that cannot be written is done without.
    pub fn compile_library(
        &self,
        name: &str,
        files: &[(&str, &str)],
        dialect: Dialect,
        cache: Option<&Path>,
    ) -> Result<(Vec<u8>, String)> {
        let parts = [env!("CARGO_PKG_VERSION"), name].into_iter().chain(OPTIONS);
        let parts = parts.chain(files.iter().flat_map(|&(file, text)| [file, text]));
        let key = extend_key(parts.fold(Key::default().with(self.version().to_string()), Key::with), dialect);
        let cache = cache.filter(|cache| cache::close(cache).is_ok());
        let entry = cache.map(|cache| cache.join(cache::LIBRARIES).join(key.name()));
        if let Some(entry) = &entry
            && let (Ok(library), Ok(warnings)) =
                (fs::read(entry.with_extension("dll")), fs::read_to_string(entry.with_extension("txt")))
        {
            ["dll", "txt"].iter().for_each(|extension| cache::note_use(&entry.with_extension(extension)));
            return Ok((library, warnings));
        }
        let (library, warnings) = self.run_compiler(name, files, dialect)?;
        if let Some(entry) = entry {
            let _ = publish(&entry.with_extension("txt"), warnings.as_bytes())
                .and_then(|()| publish(&entry.with_extension("dll"), &library));
        }
        cache.into_iter().for_each(cache::prune);
        Ok((library, warnings))
    }

    fn run_compiler(&self, name: &str, files: &[(&str, &str)], dialect: Dialect) -> Result<(Vec<u8>, String)> {
        let pack = self.reference_pack()?;
        let scratch = tempfile::Builder::new().permissions(fs::Permissions::from_mode(OWNER_ONLY)).tempdir();
        let scratch = scratch.trying_to("create a folder", &std::env::temp_dir())?;
        let (folder, output) = (scratch.path(), scratch.path().join(format!("{name}.dll")));

        let mut csc = self.dotnet();
        csc.env("DOTNET_SYSTEM_GLOBALIZATION_INVARIANT", "1").arg(self.compiler());
        csc.args(options(dialect)).args(OPTIONS).arg(path_option("out", &output));
        csc.args(assemblies(&pack.join("ref/net10.0"))?.map(|dll| path_option("reference", &dll)));
        csc.args(assemblies(&pack.join("analyzers/dotnet/cs"))?.map(|dll| path_option("analyzer", &dll)));
        csc.arg(format!("-pathmap:\"{}=./\"", path_map_side(folder)));
        for (file, text) in files.iter().chain(&[("+Prelude.g.cs", SCRIPT_PRELUDE)]) {
            write(&folder.join(file), text)?;
            csc.arg(format!("\"{}\"", folder.join(file).display()));
        }
        let source = Source { path: name.into(), bytes: Vec::new() };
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
