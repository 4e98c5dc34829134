//! A folder of a build's files, among which a program may save files of its own.
//!
//! A listing beside the folder names the build's files, each with a digest. Only a file that still is as listed is ever
//! removed. The listing is absent while the folder changes, so one that is there can be believed.
//!
//! A running program holds a [`Lease`], which is a shared lock on the folder. Whoever changes the folder holds the
//! [`DirLock`] of the one above, and replaces code only if nobody has a lease.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::Key;
use crate::Result;
use crate::dir_lock::DirLock;
use crate::error::IoContext;

/// The digest of each file, by its relative path.
pub(super) type Listing = BTreeMap<String, String>;

const LISTING_SUFFIX: &str = ".json";

/// Keeps the code in a folder as it is.
#[derive(Debug)]
pub(super) struct Lease(File);

pub(super) struct Folder(pub PathBuf);

impl Folder {
    /// The folders in a locked one that have a listing.
    pub fn all_in(lock: &DirLock) -> impl Iterator<Item = Folder> {
        let names = fs::read_dir(lock.dir()).into_iter().flatten().flatten().map(|entry| entry.file_name());
        names.filter_map(|name| Some(Folder(lock.dir().join(name.to_str()?.strip_suffix(LISTING_SUFFIX)?))))
    }

    fn listing_file(&self) -> PathBuf {
        let mut path = self.0.clone().into_os_string();
        path.push(LISTING_SUFFIX);
        path.into()
    }

    pub fn listing(&self) -> Option<Listing> {
        serde_json::from_slice(&fs::read(self.listing_file()).ok()?).ok()
    }

    /// Leases the folder if it has all of a listing that `is_wanted`.
    pub fn lease(&self, is_wanted: impl Fn(&Listing) -> bool) -> Option<Lease> {
        let is_whole = |listing: &Listing| listing.keys().all(|name| self.0.join(name).is_file());
        // Looking first spares a writer from taking this process for a running program.
        let listing = self.listing().filter(|listing| is_wanted(listing) && is_whole(listing))?;
        let lease = Lease(File::open(&self.0).ok()?);
        lease.0.lock_shared().ok()?;
        (self.listing()? == listing).then_some(lease)
    }

    /// Keeps programs out, unless one is running from here.
    fn vacant(&self) -> Option<File> {
        File::open(&self.0).ok().filter(|folder| folder.try_lock().is_ok())
    }

    /// Copies in what differs from the build in `source`, and removes what only the last build had. A program that is
    /// running from here keeps its code.
    pub fn update(&self, lock: &DirLock, source: &Path, wanted: &Listing) -> Result<()> {
        fs::create_dir_all(&self.0).trying_to("create", &self.0)?;
        let (vacant, staging) = (self.vacant(), lock.stage()?);
        let may_change = |name: &str| vacant.is_some() || !is_code(name);
        let (mut listing, partial) = (self.take_listing(), staging.path().join("partial"));
        for (name, digest) in listing.extract_if(.., |name, _| !wanted.contains_key(name) && may_change(name)) {
            self.remove_if_unchanged(&name, &digest);
        }
        for (name, digest) in wanted {
            let file = self.0.join(name);
            if !file.is_file() || (listing.get(name) != Some(digest) && may_change(name)) {
                let copy = || {
                    fs::create_dir_all(file.parent().unwrap_or(&self.0))?;
                    fs::copy(source.join(name), &partial)?;
                    fs::rename(&partial, &file)
                };
                copy().trying_to("write", &file)?;
                listing.insert(name.clone(), digest.clone());
            }
        }
        let (file, text) = (self.listing_file(), serde_json::json!(listing).to_string());
        fs::write(&partial, text).and_then(|()| fs::rename(&partial, &file)).trying_to("write", &file)
    }

    /// Removes the build, unless it is running, and the folder too if nothing else is in it.
    pub fn clear(&self) {
        let vacant = self.vacant();
        if vacant.is_some() || !self.0.exists() {
            self.take_listing().iter().for_each(|(name, digest)| self.remove_if_unchanged(name, digest));
            _ = fs::remove_dir(&self.0);
        }
    }

    fn take_listing(&self) -> Listing {
        let listing = self.listing().unwrap_or_default();
        _ = fs::remove_file(self.listing_file());
        listing
    }

    /// What cannot be removed only takes up room.
    fn remove_if_unchanged(&self, name: &str, listed: &str) {
        let file = self.0.join(name);
        if digest_of(&file).is_ok_and(|digest| digest == listed) && fs::remove_file(&file).is_ok() {
            let mut parents = file.ancestors().skip(1).take_while(|parent| *parent != self.0);
            _ = parents.try_for_each(fs::remove_dir);
        }
    }
}

/// Lists what a build has written to `dir`.
pub(super) fn list(dir: &Path) -> Result<Listing> {
    let mut listing = Listing::new();
    for entry in WalkDir::new(dir) {
        let entry = entry.map_err(io::Error::from).trying_to("list", dir)?;
        if let (false, Ok(name)) = (entry.file_type().is_dir(), entry.path().strip_prefix(dir)) {
            listing.insert(name.to_string_lossy().into(), digest_of(entry.path()).trying_to("read", entry.path())?);
        }
    }
    Ok(listing)
}

fn digest_of(file: &Path) -> io::Result<String> {
    Ok(Key::default().with(fs::read(file)?).name())
}

/// Whether the runtime may read a file at any time, and needs it to be of the same build as the rest.
fn is_code(name: &str) -> bool {
    [".dll", ".pdb", ".so", ".deps.json", ".runtimeconfig.json"].iter().any(|suffix| name.ends_with(suffix))
}
