//! Puts the files of a single-file application into the cache, where they are kept and pruned as a build's are.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::folder::{self, Folder};
use super::{Compiled, Key, cache};
use crate::dir_lock::DirLock;
use crate::error::IoContext;
use crate::{Error, Result, SingleFile};

impl SingleFile {
    /// Unpacks it into `cache`, unless it is there already.
    pub fn unpack(&self, cache: &Path) -> Result<Compiled> {
        let cache = std::path::absolute(cache).trying_to("find", cache)?;
        cache::close(&cache)?;
        let dir = cache.join(cache::BUILDS).join(Key::default().with(self.path.as_os_str().as_encoded_bytes()).name());
        // The id alone would not tell a damaged copy from a sound one.
        let file = fs::metadata(&self.path).trying_to("read", &self.path)?;
        let stamp = format!("{} {} {}", file.len(), file.ctime(), file.ctime_nsec());
        let folder = Folder(dir.join(format!("Unpacked-{}", Key::default().with(&self.id).with(stamp).name())));
        let find = || {
            let (assembly, _lease) = (folder.0.join(&self.assembly), folder.lease(|_| true)?);
            Some(Compiled { assembly, warnings: String::new(), dir: dir.clone(), _lease })
        };
        if let Some(hit) = find() {
            cache::note_use(&dir);
            return Ok(hit);
        }
        let lock = DirLock::acquire(&dir, || ())?;
        if find().is_none() {
            let staging = lock.stage()?;
            self.write_files(staging.path())?;
            folder.update(&lock, staging.path(), &folder::list(staging.path())?)?;
            Folder::all_in(&lock).filter(|other| other.0 != folder.0).for_each(|older| older.clear());
            cache::prune(&cache);
        }
        find().ok_or_else(|| Error::NoProgramBuilt(self.path.clone()))
    }
}
