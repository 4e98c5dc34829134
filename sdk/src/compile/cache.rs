//! Keeps the cache private, and free of what is no longer used.
//!
//! Pruning is housekeeping: where it fails, the files stay for the next time.

use std::fs::{self, File, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::folder::Folder;
use crate::Result;
use crate::dir_lock::{DirLock, OWNER_ONLY};
use crate::error::IoContext;

/// Holds a folder for each C# file.
pub(super) const BUILDS: &str = "builds";
/// Holds what hosts have compiled from texts.
pub(super) const LIBRARIES: &str = "scripts";

const DAY: Duration = Duration::from_hours(24);
const KEPT_UNUSED: Duration = Duration::from_hours(30 * 24);

/// Closes the cache to other users, if it is there and open. A compiled program tells as much as its source.
pub(super) fn close(cache: &Path) -> Result<()> {
    if !fs::metadata(cache).is_ok_and(|folder| folder.is_dir() && folder.permissions().mode() & 0o077 != 0) {
        return Ok(());
    }
    match fs::set_permissions(cache, Permissions::from_mode(OWNER_ONLY)) {
        Err(error) if error.kind() == ErrorKind::ReadOnlyFilesystem => Ok(()),
        closed => closed.trying_to("close the cache folder to other users", cache),
    }
}

fn is_unused_for(path: &Path, time: Duration) -> bool {
    let changed = fs::metadata(path).and_then(|file| file.modified());
    changed.is_ok_and(|changed| changed.elapsed().is_ok_and(|age| age > time))
}

/// Puts off the pruning of a file's builds, or of a library.
pub(super) fn note_use(path: &Path) {
    if is_unused_for(path, DAY) {
        _ = File::open(path).and_then(|file| file.set_modified(SystemTime::now()));
    }
}

pub(super) fn prune(cache: &Path) {
    for dir in unused_in(&cache.join(BUILDS)) {
        if let Some(lock) = DirLock::try_acquire(&dir) {
            Folder::all_in(&lock).for_each(|folder| folder.clear());
            lock.remove_if_empty();
        }
    }
    unused_in(&cache.join(LIBRARIES)).for_each(|file| _ = fs::remove_file(file));
}

fn unused_in(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let paths = fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.filter(|path| is_unused_for(path, KEPT_UNUSED))
}
