//! The private folder in which a bundle is made, beside where it will go.
//!
//! Its maker holds a lock on it, which the system releases if the maker is killed. So one that can be locked has been
//! abandoned, and the next `bundle` in that place sweeps it. It is named after the destination, which makes two writers
//! of one bundle take turns.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;

use super::tree;

pub const PREFIX: &str = ".ilrun-bundle-";
const NEW: &str = "new";
/// Where the earlier bundle waits, on a file system that cannot exchange two folders in one step.
const OLD: &str = "old";

pub struct Staging {
    path: PathBuf,
    _lock: File,
}

impl Staging {
    /// `destination` is absolute, and its parent exists.
    pub fn beside(destination: &Path) -> io::Result<Self> {
        let (Some(parent), Some(name)) = (destination.parent(), destination.file_name()) else {
            return Err(io::Error::other("a bundle needs a folder of its own"));
        };
        let path = parent.join(OsString::from_iter([PREFIX.as_ref(), name]));
        let staging = loop {
            let is_fresh = match DirBuilder::new().mode(0o700).create(&path) {
                Err(cause) if cause.kind() == ErrorKind::AlreadyExists => false,
                made => made.map(|()| true)?,
            };
            match lock(&path, File::lock)? {
                Some(lock) if is_fresh => break Self { path, _lock: lock },
                Some(_lock) => {
                    if holds_the_only_copy(&path) {
                        fs::rename(path.join(OLD), destination)?;
                    }
                    sweep(&path)?;
                }
                None => {}
            }
        };
        for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
            if entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())
                && let Ok(Some(_lock)) = lock(&entry.path(), |folder| Ok(folder.try_lock()?))
            {
                // One that is another user's is theirs to sweep.
                _ = sweep(&entry.path());
            }
        }
        fs::create_dir(staging.new_bundle())?;
        Ok(staging)
    }

    pub fn new_bundle(&self) -> PathBuf {
        self.path.join(NEW)
    }

    /// Puts the new bundle at `destination`, and tells where that which was there now is.
    pub fn swap_with(&self, destination: &Path) -> io::Result<Option<PathBuf>> {
        let (new, old) = (self.new_bundle(), self.path.join(OLD));
        if !destination.exists() {
            return fs::rename(new, destination).map(|()| None);
        }
        match renameat_with(CWD, &new, CWD, destination, RenameFlags::EXCHANGE) {
            Ok(()) => Ok(Some(new)),
            Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => {
                fs::rename(destination, &old)?;
                fs::rename(new, destination).inspect_err(|_| _ = fs::rename(&old, destination))?;
                Ok(Some(old))
            }
            Err(cause) => Err(cause.into()),
        }
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        // What stays is swept next time.
        _ = sweep(&self.path);
    }
}

/// Locks the folder at `path`, or gives `None` if it has been swept meanwhile.
fn lock(path: &Path, acquire: fn(&File) -> io::Result<()>) -> io::Result<Option<File>> {
    let attempt = || {
        if !fs::symlink_metadata(path)?.is_dir() {
            return Err(in_the_way(path));
        }
        let folder = File::open(path)?;
        acquire(&folder)?;
        Ok((folder.metadata()?.ino() == fs::symlink_metadata(path)?.ino()).then_some(folder))
    };
    attempt().or_else(|cause| if cause.kind() == ErrorKind::NotFound { Ok(None) } else { Err(cause) })
}

/// Whether its maker ended between moving the earlier bundle away and moving the new one in.
fn holds_the_only_copy(staging: &Path) -> bool {
    staging.join(OLD).exists() && staging.join(NEW).exists()
}

fn sweep(staging: &Path) -> io::Result<()> {
    let is_foreign = fs::read_dir(staging)?.flatten().any(|entry| entry.file_name() != NEW && entry.file_name() != OLD);
    if is_foreign || holds_the_only_copy(staging) { Err(in_the_way(staging)) } else { tree::remove(staging) }
}

fn in_the_way(path: &Path) -> io::Error {
    io::Error::other(format!("{} is in the way", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_abandoned_is_swept_and_a_half_replaced_bundle_comes_back() {
        let parent = tempfile::tempdir().unwrap();
        let place = |name: &str| parent.path().join(name);
        for folder in ["out/new", "out/old/edited", "dead/new/partial", "other/new", "other/old", "mine/notes"] {
            fs::create_dir_all(place(&format!("{PREFIX}{folder}"))).unwrap();
        }
        let busy = Staging::beside(&place("busy")).unwrap();
        drop(Staging::beside(&place("out")).unwrap());

        let mut left: Vec<_> = fs::read_dir(parent.path()).unwrap().map(|entry| entry.unwrap().file_name()).collect();
        left.sort();
        assert_eq!(left, [".ilrun-bundle-busy", ".ilrun-bundle-mine", ".ilrun-bundle-other", "out"]);
        assert!(busy.new_bundle().is_dir() && place("out/edited").is_dir());
    }
}
