//! The two files by which a folder is known to be a bundle: the manifest, and the record of what was written.
//!
//! They are apart because whoever runs the bundle reads the manifest, while a digest can give a private file away.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::at;
use super::tree::{Entry, Tree};
use crate::Result;

pub const MANIFEST: &str = "ilrun-bundle.json";
pub const RECORD: &str = "ilrun-bundle.digests.json";
/// Format 1 has no record, and its framework lies beside the program.
const FORMAT: u64 = 2;

pub struct Manifest {
    pub format: u64,
    /// The assembly that the bundle's executable runs.
    pub program: Option<String>,
    /// The folder that holds CoreLib, within the bundle.
    pub framework: PathBuf,
    pub files: BTreeSet<String>,
}

impl Manifest {
    pub fn new(program: Option<&Path>, framework: &Path, tree: &Tree) -> Self {
        let files = tree.iter().filter(|(_, entry)| !entry.is_folder()).map(|(name, _)| key(name)).collect();
        Self { format: FORMAT, program: program.map(key), framework: framework.to_owned(), files }
    }

    pub fn read(folder: &Path) -> Result<Option<Self>> {
        let path = folder.join(MANIFEST);
        read_json(&path)?.map(|json| Self::from_json(&json).map_err(|cause| at(&path, cause))).transpose()
    }

    fn from_json(json: &Value) -> Result<Self> {
        let format = match json["format"].as_u64() {
            Some(format @ 1..=FORMAT) => format,
            Some(other) => return Err(format!("this ilrun reads bundles up to format {FORMAT}, not {other}").into()),
            None => return Err("it is not the manifest of a bundle".into()),
        };
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let files = json["files"].as_array().into_iter().flatten().filter_map(text).collect();
        Ok(Self {
            format,
            program: text(&json["program"]),
            framework: text(&json["framework"]).unwrap_or_default().into(),
            files,
        })
    }

    pub fn to_json(&self) -> Value {
        json!({
            "format": self.format,
            "ilrun": env!("CARGO_PKG_VERSION"),
            "program": self.program,
            "framework": key(&self.framework),
            "files": self.files,
        })
    }
}

/// The digest and the mode with which `bundle` wrote each file and folder.
#[derive(Default)]
pub struct Record(BTreeMap<String, Written>);

pub struct Written {
    pub digest: String,
    pub mode: u32,
}

impl Record {
    pub fn of(tree: &Tree) -> Result<Self> {
        let written = |entry: &Entry| entry.digest().map(|digest| Written { digest, mode: entry.mode() });
        tree.iter().map(|(name, entry)| Ok((key(name), written(entry)?))).collect::<Result<_>>().map(Self)
    }

    pub fn read(folder: &Path) -> Result<Self> {
        let json = read_json(&folder.join(RECORD))?.unwrap_or_default();
        let entries = json.as_object().into_iter().flatten().filter_map(|(name, entry)| {
            let mode = u32::from_str_radix(entry["mode"].as_str()?, 8).ok()?;
            Some((name.clone(), Written { digest: entry["digest"].as_str()?.to_owned(), mode }))
        });
        Ok(Self(entries.collect()))
    }

    pub fn get(&self, name: &Path) -> Option<&Written> {
        self.0.get(&key(name))
    }

    pub fn to_json(&self) -> Value {
        let entry = |Written { digest, mode }: &Written| json!({"digest": digest, "mode": format!("{mode:o}")});
        self.0.iter().map(|(name, written)| (name.as_str(), entry(written))).collect()
    }
}

/// A name as the two files spell it.
pub fn key(name: &Path) -> String {
    name.to_string_lossy().into_owned()
}

pub fn read_json(path: &Path) -> Result<Option<Value>> {
    match fs::read_to_string(path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        Err(cause) => Err(at(path, cause)),
        Ok(text) => {
            serde_json::from_str(text.trim_start_matches('\u{feff}')).map(Some).map_err(|cause| at(path, cause))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_format_opens_and_a_later_one_is_named() {
        let first = json!({"files": ["a", "a.dll"], "format": 1, "ilrun": "0.1.0", "program": "a.dll"});
        let manifest = Manifest::from_json(&first).unwrap();
        assert_eq!((manifest.program.as_deref(), manifest.files.len()), (Some("a.dll"), 2));
        assert_eq!(manifest.framework, Path::new(""));
        let refusal = Manifest::from_json(&json!({"format": 3})).err().unwrap();
        assert_eq!(refusal.to_string(), "this ilrun reads bundles up to format 2, not 3");
    }
}
