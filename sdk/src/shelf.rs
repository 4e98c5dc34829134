//! A cache folder whose entries appear whole or not at all.
//!
//! A writer locks the shelf, fills a staging folder, and renames it into place. Readers take no lock. The system
//! releases the lock of a killed writer, and the next writer removes what it left.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::Result;
use crate::error::IoContext;

const STAGING_PREFIX: &str = "partial-";

/// The exclusive right to add entries to one folder.
pub(crate) struct Shelf {
    dir: PathBuf,
    _lock: File,
}

impl Shelf {
    /// Calls `on_wait` before it waits for another writer.
    pub fn lock(dir: &Path, on_wait: impl FnOnce()) -> Result<Self> {
        fs::create_dir_all(dir).trying_to("create the cache folder", dir)?;
        let path = dir.join("lock");
        let lock = File::create(&path).trying_to("create", &path)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {
                on_wait();
                lock.lock()
            }
            result => result.map_err(Into::into),
        }
        .trying_to("lock", &path)?;

        for entry in fs::read_dir(dir).trying_to("list", dir)?.flatten() {
            if entry.file_name().as_encoded_bytes().starts_with(STAGING_PREFIX.as_bytes()) {
                // A killed writer's child may still be filling it. Nothing reads it, so it can wait for next time.
                let _ = fs::remove_dir_all(entry.path());
            }
        }
        Ok(Self { dir: dir.to_owned(), _lock: lock })
    }

    /// An empty folder on the shelf's file system, removed when dropped.
    pub fn stage(&self) -> Result<TempDir> {
        TempDir::with_prefix_in(STAGING_PREFIX, &self.dir).trying_to("create a folder", &self.dir)
    }

    /// Moves `staged` into place as the entry `name`, in place of any damaged entry of that name.
    pub fn publish(&self, staged: &Path, name: &str) -> Result<()> {
        let entry = self.dir.join(name);
        if entry.exists() {
            fs::rename(&entry, self.stage()?.path().join(name)).trying_to("replace", &entry)?;
        }
        fs::rename(staged, &entry).trying_to("create", &entry)
    }
}
