//! A lock on a cache folder, under which entries appear whole or not at all.
//!
//! A writer takes the lock, fills a staging folder inside the locked one, and renames it into place. A rename within
//! one file system is atomic, so readers need no lock. The system releases the lock of a killed writer, and the next
//! writer removes what it left.
//!
//! The holder may remove the folder, lock file and all. So whoever gets the lock checks that its file is still there,
//! and else starts again.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::Result;
use crate::error::IoContext;

const STAGING_PREFIX: &str = "partial-";
const LOCK: &str = "lock";
/// The mode of a folder that other users cannot look into.
pub(crate) const OWNER_ONLY: u32 = 0o700;

/// Creates a folder, and those that are missing above it, for this user alone.
pub(crate) fn create_private(dir: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(OWNER_ONLY).create(dir)
}

fn is_removed(file: &File) -> bool {
    file.metadata().is_ok_and(|file| file.nlink() == 0)
}

/// The exclusive right to add entries to one folder.
pub(crate) struct DirLock {
    dir: PathBuf,
    _file: File,
}

impl DirLock {
    /// Calls `on_wait` before it waits for another writer.
    pub fn acquire(dir: &Path, on_wait: impl FnOnce()) -> Result<Self> {
        let (path, mut on_wait) = (dir.join(LOCK), Some(on_wait));
        // Whoever held the lock may have removed the folder.
        let lock = loop {
            create_private(dir).trying_to("create the cache folder", dir)?;
            let lock = match File::create(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound && !path.is_symlink() => continue,
                lock => lock.trying_to("create", &path)?,
            };
            match lock.try_lock() {
                Err(TryLockError::WouldBlock) => {
                    on_wait.take().into_iter().for_each(|on_wait| on_wait());
                    lock.lock()
                }
                result => result.map_err(Into::into),
            }
            .trying_to("lock", &path)?;
            if !is_removed(&lock) {
                break lock;
            }
        };
        Ok(Self::swept(dir, lock))
    }

    /// Locks a folder that is there and has no writer.
    pub fn try_acquire(dir: &Path) -> Option<Self> {
        let lock = File::options().write(true).open(dir.join(LOCK)).ok()?;
        (lock.try_lock().is_ok() && !is_removed(&lock)).then(|| Self::swept(dir, lock))
    }

    fn swept(dir: &Path, lock: File) -> Self {
        for entry in fs::read_dir(dir).into_iter().flatten().flatten() {
            if entry.file_name().as_encoded_bytes().starts_with(STAGING_PREFIX.as_bytes()) {
                // A killed writer's child may still be filling it. Nothing reads it, so it can wait for next time.
                let _ = fs::remove_dir_all(entry.path());
            }
        }
        Self { dir: dir.to_owned(), _file: lock }
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn remove_if_empty(self) {
        if fs::read_dir(&self.dir).is_ok_and(|entries| entries.count() == 1) {
            // If this fails, another writer has just come.
            _ = fs::remove_file(self.dir.join(LOCK)).and_then(|()| fs::remove_dir(&self.dir));
        }
    }

    /// An empty folder on the same file system, removed when dropped.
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
