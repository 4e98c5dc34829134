//! A bundle's folder: how it appears whole or not at all, and the manifest by which it is known again.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};
use std::{env, fs, io};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::cli::Result;

const MANIFEST: &str = "ilrun-bundle.json";
const FORMAT: u64 = 1;

struct Manifest {
    /// The assembly that the bundle's executable runs.
    program: Option<String>,
    files: BTreeSet<PathBuf>,
}

impl Manifest {
    fn read(folder: &Path) -> Result<Option<Self>> {
        let path = folder.join(MANIFEST);
        match fs::read_to_string(&path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
            text => {
                text.map_err(Into::into).and_then(|text| Self::parse(&text)).map(Some).map_err(|cause| at(&path, cause))
            }
        }
    }

    fn parse(text: &str) -> Result<Self> {
        let json: Value = serde_json::from_str(text.trim_start_matches('\u{feff}'))?;
        match json["format"].as_u64() {
            Some(FORMAT) => {}
            Some(other) => return Err(format!("this ilrun reads bundles of format {FORMAT}, not {other}").into()),
            None => return Err("it is not the manifest of a bundle".into()),
        }
        let files = json["files"].as_array().into_iter().flatten().filter_map(Value::as_str).map(PathBuf::from);
        Ok(Self { program: json["program"].as_str().map(str::to_owned), files: files.collect() })
    }
}

/// If this executable is that of a bundle, the arguments with which plain `ilrun` would run its program.
pub fn launch_arguments() -> Result<Option<Vec<OsString>>> {
    let Ok(executable) = env::current_exe() else { return Ok(None) };
    let folder = executable.parent().unwrap_or(&executable);
    let Some(program) = Manifest::read(folder)?.and_then(|manifest| manifest.program) else { return Ok(None) };
    let own = ["ilrun".into(), "--framework".into(), folder.into(), "--".into(), folder.join(program).into()];
    Ok(Some(own.into_iter().chain(env::args_os().skip(1)).collect()))
}

/// A bundle that is being written, beside where it will go. Dropping it leaves nothing behind.
pub struct Draft {
    destination: PathBuf,
    staging: TempDir,
    files: BTreeSet<PathBuf>,
}

impl Draft {
    /// Refuses a folder that holds anything that `bundle` did not put there.
    pub fn check_replaceable(folder: &Path) -> Result<()> {
        let mut present = Vec::new();
        match list_files(folder, Path::new(""), &mut present) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(()),
            listed => listed.map_err(|cause| at(folder, cause))?,
        }
        let objection = match Manifest::read(folder)? {
            None if present.is_empty() => return Ok(()),
            None => "this folder is not empty, and is not a bundle".to_owned(),
            Some(manifest) => match present.iter().find(|&file| file != MANIFEST && !manifest.files.contains(file)) {
                Some(file) => format!("{} is not part of this bundle, and would be lost", file.display()),
                None => return Ok(()),
            },
        };
        Err(at(folder, format_args!("{objection}. Move it away, or name another folder.")))
    }

    pub fn new(destination: &Path) -> Result<Self> {
        let start = || -> io::Result<_> {
            let destination = fs::canonicalize(destination).or_else(|_| std::path::absolute(destination))?;
            let parent = destination.parent().unwrap_or(&destination);
            fs::create_dir_all(parent)?;
            let staging = TempDir::with_prefix_in(".ilrun-bundle-", parent)?;
            fs::create_dir(staging.path().join("new"))?;
            Ok(Self { destination, staging, files: BTreeSet::new() })
        };
        start().map_err(|cause| at(destination, cause))
    }

    pub fn write(&mut self, name: &Path, bytes: &[u8]) -> Result<()> {
        fs::write(self.claim(name)?, bytes).map_err(|cause| at(&self.destination.join(name), cause))
    }

    pub fn copy(&mut self, name: &Path, source: &Path) -> Result<()> {
        let failure = |cause| format!("cannot copy {} into the bundle: {cause}", source.display());
        Ok(fs::copy(source, self.claim(name)?).map(drop).map_err(failure)?)
    }

    /// Where a new file is to be written. Its name may come from an assembly, and so cannot be trusted.
    fn claim(&mut self, name: &Path) -> Result<PathBuf> {
        if !name.components().all(|part| matches!(part, Component::Normal(_))) || !self.files.insert(name.to_owned()) {
            return Err(format!("a bundle cannot hold a file named {}", name.display()).into());
        }
        let path = self.staging.path().join("new").join(name);
        path.parent().map(fs::create_dir_all).transpose().map_err(|cause| at(&self.destination, cause))?;
        Ok(path)
    }

    /// Puts the bundle in its place.
    pub fn publish(mut self, program: Option<&str>) -> Result<()> {
        let files = Value::from_iter(self.files.iter().map(|file| file.to_string_lossy()));
        let manifest =
            json!({"format": FORMAT, "ilrun": env!("CARGO_PKG_VERSION"), "program": program, "files": files});
        self.write(MANIFEST.as_ref(), format!("{manifest:#}\n").as_bytes())?;

        let (new, old, destination) =
            (self.staging.path().join("new"), self.staging.path().join("old"), &self.destination);
        Self::check_replaceable(destination)?;
        if destination.exists() {
            fs::rename(destination, &old).map_err(|cause| at(destination, cause))?;
        }
        fs::rename(new, destination).map_err(|cause| {
            let _ = fs::rename(old, destination);
            at(destination, cause)
        })
    }
}

/// Lists the files and empty folders under `root`. It stops early in a folder that is no bundle.
fn list_files(root: &Path, folder: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(root.join(folder))? {
        let (entry, before) = (entry?, files.len());
        let name = folder.join(entry.file_name());
        if entry.file_type()?.is_dir() && root.join(MANIFEST).is_file() {
            list_files(root, &name, files)?;
        }
        files.extend((files.len() == before).then_some(name));
    }
    Ok(())
}

fn at(path: &Path, cause: impl std::fmt::Display) -> Box<dyn std::error::Error> {
    format!("{}: {cause}", path.display()).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_format_opens_and_a_later_one_is_named() {
        let first = r#"{"files": ["a", "a.dll"], "format": 1, "ilrun": "0.1.0", "program": "a.dll"}"#;
        let manifest = Manifest::parse(first).unwrap();
        assert_eq!((manifest.program.as_deref(), manifest.files.len()), (Some("a.dll"), 2));
        let refusal = Manifest::parse(r#"{"format": 2}"#).err().unwrap();
        assert_eq!(refusal.to_string(), "this ilrun reads bundles of format 1, not 2");
    }
}
