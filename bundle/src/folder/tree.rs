//! What a folder holds at one moment. No link is followed.

use std::collections::BTreeMap;
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};

use rustix::fs::{XattrFlags, getxattr, setxattr};
use sha2::{Digest, Sha256};
use walkdir::WalkDir;

use super::at;
use crate::Result;

const ACCESS_LISTS: [&str; 2] = ["system.posix_acl_access", "system.posix_acl_default"];
/// Linux's limit for the value of an extended attribute.
const LONGEST_ACCESS_LIST: usize = 64 << 10;

/// By their names within the folder, so that each folder comes before what it holds. The folder itself has the empty name.
pub type Tree = BTreeMap<PathBuf, Entry>;

pub struct Entry {
    pub path: PathBuf,
    pub metadata: Metadata,
}

/// A folder that does not exist has no entries.
pub fn survey(root: &Path) -> Result<Tree> {
    let entries = WalkDir::new(root).into_iter().filter(|_| root.exists()).map(|entry| {
        let entry = entry?;
        let name = entry.path().strip_prefix(root)?.to_owned();
        Ok((name, Entry { metadata: entry.metadata()?, path: entry.into_path() }))
    });
    entries.collect()
}

/// Removes a tree, even if it has folders that are read-only.
pub fn remove(root: &Path) -> io::Result<()> {
    for folder in WalkDir::new(root).into_iter().flatten().filter(|entry| entry.file_type().is_dir()) {
        // If this matters, the removal says so.
        _ = set_mode(folder.path(), 0o700);
    }
    fs::remove_dir_all(root).or_else(|cause| if cause.kind() == ErrorKind::NotFound { Ok(()) } else { Err(cause) })
}

pub fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode))
}

impl Entry {
    pub fn is_folder(&self) -> bool {
        self.metadata.is_dir()
    }

    pub fn mode(&self) -> u32 {
        self.metadata.mode() & 0o7777
    }

    /// Two entries have the same one if they have the same contents.
    pub fn digest(&self) -> Result<String> {
        let digest = || -> io::Result<_> {
            Ok(match self.metadata.file_type() {
                kind if kind.is_dir() => "folder".to_owned(),
                kind if kind.is_symlink() => format!("link:{}", fs::read_link(&self.path)?.display()),
                kind if kind.is_file() => {
                    let mut hash = Sha256::new();
                    io::copy(&mut File::open(&self.path)?, &mut hash)?;
                    format!("sha256:{:x}", hash.finalize())
                }
                _ => "special".to_owned(),
            })
        };
        digest().map_err(|cause| at(&self.path, cause))
    }

    /// Whether it is the same file as `earlier`, and has not been written since.
    pub fn is_still(&self, earlier: &Entry) -> bool {
        let state = |Entry { metadata, .. }: &Entry| (metadata.ino(), metadata.len(), metadata.modified().ok());
        state(self) == state(earlier)
    }

    /// Gives its owner, group and access lists to what takes its place, along with `mode`.
    pub fn hand_access_to(&self, successor: &Path, mut mode: u32) -> io::Result<()> {
        let (owner, group) = (Some(self.metadata.uid()), Some(self.metadata.gid()));
        if chown(successor, owner, group).or_else(|_| chown(successor, None, group)).is_err() {
            // What one group was allowed must not pass to another, which gets what everyone does.
            mode = mode & !0o070 | mode & (mode << 3) & 0o070;
        }
        let mut buffer = vec![0; LONGEST_ACCESS_LIST];
        for name in ACCESS_LISTS {
            if let Ok(length) = getxattr(&self.path, name, &mut buffer[..]) {
                setxattr(successor, name, &buffer[..length], XattrFlags::empty())?;
            }
        }
        set_mode(successor, mode)
    }
}
