//! Carries what the user has done to an earlier bundle over to the one that replaces it.
//!
//! | a file that was | and that the new bundle | is |
//! |---|---|---|
//! | left as written | | replaced, or dropped |
//! | added or edited | lacks, or has as it was first written | kept |
//! | added or edited | has in some third form | a conflict, and nothing is replaced |
//!
//! A kept file is linked into the new folder, so a program that has it open goes on writing to the right one.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::at;
use super::manifest::{MANIFEST, Manifest, RECORD, Record, key, read_json};
use super::tree::{self, Entry, Tree};
use crate::Result;

/// What format 1 added to a program's properties by itself.
const INJECTED: [&str; 3] =
    ["System.Diagnostics.Tracing.EventSource.IsSupported", "EntryPointFilePath", "EntryPointFileDirectoryPath"];

/// The folder that a bundle is to replace. It may be empty, or not exist.
pub struct Earlier {
    root: PathBuf,
    manifest: Option<Manifest>,
    record: Record,
    tree: Tree,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    Replaced,
    Added,
    Edited,
    Conflict,
}

impl Earlier {
    /// Gives the folder's manifest, and refuses a folder that holds something and has none.
    pub fn check(folder: &Path) -> Result<Option<Manifest>> {
        let is_empty = match fs::read_dir(folder) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => true,
            entries => entries.map_err(|cause| at(folder, cause))?.next().is_none(),
        };
        match Manifest::read(folder)? {
            None if !is_empty => {
                Err(at(folder, "this folder is not empty, and is not a bundle. Move it away, or name another folder."))
            }
            manifest => Ok(manifest),
        }
    }

    pub fn at(folder: &Path) -> Result<Self> {
        let manifest = Self::check(folder)?;
        Ok(Self { root: folder.to_owned(), manifest, record: Record::read(folder)?, tree: tree::survey(folder)? })
    }

    /// Puts the user's files and permissions into the new bundle, and gives the edited files that now stand in for its own.
    pub fn carry_into(&self, staged: &Path, new: &Tree, new_record: &Record) -> Result<Vec<PathBuf>> {
        let mut fates = Vec::new();
        for (name, entry) in &self.tree {
            if entry.metadata.dev() != self.tree[Path::new("")].metadata.dev() && entry.is_folder() {
                return Err(at(&entry.path, "another file system is mounted here, so the bundle cannot be replaced"));
            }
            let fate = self.fate_of(name, entry, new, new_record)?;
            let is_blocked = name.ancestors().skip(1).any(|folder| new.get(folder).is_some_and(|new| !new.is_folder()));
            fates.push((name, if is_blocked && fate != Fate::Replaced { Fate::Conflict } else { fate }));
        }
        let having = |wanted| fates.iter().filter(move |&&(_, fate)| fate == wanted).map(|&(name, _)| name);
        let conflicts: String = having(Fate::Conflict).map(|name| format!("  {}\n", name.display())).collect();
        if !conflicts.is_empty() {
            let advice = "Nothing was changed. Make the program's copy of each agree, or delete it from the bundle.";
            let message = format!(
                "these differ from the new bundle's, and may hold edits that would be lost:\n{conflicts}{advice}"
            );
            return Err(at(&self.root, message));
        }

        for name in having(Fate::Added).chain(having(Fate::Edited)) {
            carry(&self.tree[name], &staged.join(name))
                .map_err(|cause| at(&self.tree[name].path, format!("cannot keep it: {cause}")))?;
        }
        // Inner ones first, in case a folder is read-only.
        for &(name, fate) in fates.iter().rev() {
            let (entry, successor) = (&self.tree[name], staged.join(name));
            let is_alike =
                fs::symlink_metadata(&successor).is_ok_and(|new| new.file_type() == entry.metadata.file_type());
            if is_alike && (entry.is_folder() || fate == Fate::Replaced && entry.metadata.is_file()) {
                entry
                    .hand_access_to(&successor, self.mode_for(name, entry, new))
                    .map_err(|cause| at(&entry.path, cause))?;
            }
        }
        Ok(having(Fate::Edited).filter(|&name| new.contains_key(name)).cloned().collect())
    }

    fn fate_of(&self, name: &Path, entry: &Entry, new: &Tree, new_record: &Record) -> Result<Fate> {
        let (written, coming) = (self.record.get(name), new_record.get(name));
        let is_listed = self.manifest.as_ref().is_some_and(|manifest| match entry.is_folder() {
            true => written.is_some() || manifest.files.iter().any(|file| Path::new(file).starts_with(name)),
            false => manifest.files.contains(&key(name)),
        });
        if name == MANIFEST || name == RECORD || name == super::ARCHIVE || entry.is_folder() && is_listed {
            return Ok(Fate::Replaced);
        }
        if !is_listed && coming.is_none() {
            return Ok(Fate::Added);
        }
        let digest = entry.digest()?;
        if [written, coming].into_iter().flatten().any(|known| known.digest == digest) {
            return Ok(Fate::Replaced);
        }
        let holds_files = new.keys().any(|inner| inner.parent() == Some(name));
        Ok(match (written, coming) {
            (None, _) if is_listed => self.fate_without_record(name, entry, new.get(name))?,
            (_, None) => Fate::Edited,
            (Some(written), Some(coming)) if written.digest == coming.digest && !holds_files => Fate::Edited,
            _ => Fate::Conflict,
        })
    }

    /// Format 1 has no digests. But its manifest was written last, so whatever has changed after that was edited.
    fn fate_without_record(&self, name: &Path, entry: &Entry, new: Option<&Entry>) -> Result<Fate> {
        let times = |Entry { metadata: m, .. }: &Entry| [(m.mtime(), m.mtime_nsec()), (m.ctime(), m.ctime_nsec())];
        let ([modified, changed], [finished, placed]) = (times(entry), times(&self.tree[Path::new(MANIFEST)]));
        // In a bundle that was unpacked, the time of the last change says nothing.
        let is_edited = modified > finished || placed == finished && changed > finished;
        let is_format_1 = self.manifest.as_ref().is_some_and(|manifest| manifest.format == 1);
        if !(is_format_1 && key(name).ends_with(".runtimeconfig.json")) {
            return Ok(if !is_edited {
                Fate::Replaced
            } else if new.is_none() {
                Fate::Edited
            } else {
                Fate::Conflict
            });
        }

        // Settings are what people edit, and a copy of the bundle has lost its times, so the contents decide.
        let new = new.and_then(|new| read_json(&new.path).ok().flatten()).unwrap_or_default();
        let is_covered = read_json(&entry.path).ok().flatten().is_some_and(|old| has_properties_of(&new, &old));
        // Format 1 left out the further frameworks, which the program now has to name.
        let names_frameworks = !new["runtimeOptions"]["frameworks"].is_null()
            || new["runtimeOptions"]["framework"]["name"].as_str().is_some_and(|name| name != super::BASE_FRAMEWORK);
        Ok(match (is_edited, is_covered) {
            (false, true) => Fate::Replaced,
            (true, _) if !names_frameworks => Fate::Edited,
            _ => Fate::Conflict,
        })
    }

    /// A mode that the user has set stands. Where that cannot be told, nobody gains access.
    fn mode_for(&self, name: &Path, entry: &Entry, new: &Tree) -> u32 {
        match (self.record.get(name), new.get(name).filter(|_| name != "")) {
            (Some(written), Some(new)) if written.mode == entry.mode() => new.mode(),
            (None, Some(new)) if !entry.is_folder() => new.mode() & entry.mode(),
            _ => entry.mode(),
        }
    }

    /// Moves on what was written to the earlier bundle, now at `retired`, while it was being replaced.
    pub fn rescue_latecomers(&self, retired: &Path) -> Result<()> {
        for (name, entry) in tree::survey(retired)?.iter().filter(|(_, entry)| !entry.is_folder()) {
            if self.tree.get(name).is_none_or(|seen| !entry.is_still(seen)) {
                carry(entry, &self.root.join(name)).map_err(|cause| at(&self.root.join(name), cause))?;
            }
        }
        Ok(())
    }
}

/// Whether one `runtimeconfig.json` has every property of another, in which booleans and numbers may be text.
fn has_properties_of(new: &Value, old: &Value) -> bool {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let [new, old] = [new, old].map(|config| &config["runtimeOptions"]["configProperties"]);
    let mut properties = old.as_object().into_iter().flatten();
    properties.all(|(name, value)| INJECTED.contains(&name.as_str()) || text(value) == text(&new[name]))
}

fn carry(entry: &Entry, to: &Path) -> io::Result<()> {
    if entry.is_folder() {
        return fs::create_dir_all(to);
    }
    to.parent().map(fs::create_dir_all).transpose()?;
    if let Ok(present) = fs::symlink_metadata(to) {
        if present.is_dir() { fs::remove_dir(to) } else { fs::remove_file(to) }?;
    }
    // Some file systems have no links, and Linux allows none to another user's file.
    fs::hard_link(&entry.path, to).or_else(|cause| match entry.metadata.is_file() {
        true => fs::copy(&entry.path, to).and_then(|_| entry.hand_access_to(to, entry.mode())),
        false => Err(cause),
    })
}
