//! The files through which dotnet's processes, and ilrun's, find a named mutex.
//!
//! A mutex is `/tmp/.dotnet/shm/SCOPE/NAME`, whatever `TMPDIR` says. The scope is `global` or `sessionN`, and a mutex
//! for one user is under `.dotnet-uidN` instead. Files are made and removed under an exclusive `flock` of `shm`. All
//! who have a mutex open share a lock on its file, so one that can be locked exclusively is only left over.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

const LONGEST_NAME: usize = 255;

#[derive(Clone, PartialEq)]
pub struct Name {
    path: PathBuf,
    /// The only user who may have it.
    user: Option<u32>,
}

pub enum BadName {
    Empty,
    TooLong,
    HasSeparator,
}

impl Name {
    /// A name without the prefix `Global\` is known within the session only.
    pub fn new(name: &str, is_private: bool) -> Result<Name, BadName> {
        // SAFETY: neither call has preconditions.
        let (session, user) = unsafe { (libc::getsid(0), is_private.then(|| libc::geteuid())) };
        let (scope, name) = match name.strip_prefix("Global\\") {
            Some(name) => ("global".to_owned(), name),
            None => (format!("session{session}"), name.strip_prefix("Local\\").unwrap_or(name)),
        };
        let suffix = user.map(|user| format!("-uid{user}")).unwrap_or_default();
        match name.len() {
            0 => Err(BadName::Empty),
            length if length > LONGEST_NAME => Err(BadName::TooLong),
            _ if name.contains(['/', '\\']) => Err(BadName::HasSeparator),
            _ => Ok(Name { path: format!("/tmp/.dotnet{suffix}/shm/{scope}/{name}").into(), user }),
        }
    }

    /// The folder of the scope, then `shm`, then the one in `/tmp`.
    fn folder(&self, levels_up: usize) -> &Path {
        // Not `ancestors`, which would overlook a name of ".".
        let path = self.path.to_str().and_then(|path| path.rsplitn(levels_up + 2, '/').last());
        Path::new(path.expect("it was made from text"))
    }

    fn mode(&self, for_all: u32) -> u32 {
        if self.user.is_some() { for_all & 0o700 } else { for_all }
    }

    /// Refuses, for a mutex of one user, what another could have put there or could change.
    fn check_is_private(&self, found: &Metadata) -> io::Result<()> {
        let is_exposed = self.user.is_some_and(|user| found.uid() != user || found.mode() & 0o022 != 0);
        if is_exposed { Err(ErrorKind::PermissionDenied.into()) } else { Ok(()) }
    }

    fn ensure_folder(&self, folder: &Path) -> io::Result<()> {
        let mode = self.mode(0o777);
        match fs::DirBuilder::new().mode(mode).create(folder) {
            // The umask has had its say.
            Ok(()) => fs::set_permissions(folder, Permissions::from_mode(mode)),
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => self.check_is_private(&fs::metadata(folder)?),
            Err(cause) => Err(cause),
        }
    }

    /// Keeps all others from making and removing mutexes.
    fn lock_folder(&self) -> io::Result<FolderLock> {
        self.ensure_folder(self.folder(2))?;
        self.ensure_folder(self.folder(1))?;
        let folder = File::open(self.folder(1))?;
        loop {
            match folder.lock() {
                Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
                locked => return locked.map(|()| FolderLock(folder)),
            }
        }
    }

    fn open(&self, creates: bool) -> io::Result<File> {
        let mut options = File::options();
        options.read(true).write(true).mode(self.mode(0o666)).custom_flags(libc::O_NOFOLLOW);
        match options.open(&self.path) {
            Err(cause) if creates && cause.kind() == ErrorKind::NotFound => {
                self.ensure_folder(self.folder(0))?;
                let file = options.create_new(true).open(&self.path)?;
                file.set_permissions(Permissions::from_mode(self.mode(0o666))).map(|()| file)
            }
            Err(cause) if !creates && cause.kind() == ErrorKind::IsADirectory => Err(ErrorKind::NotFound.into()),
            opened => opened.and_then(|file| self.check_is_private(&file.metadata()?).map(|()| file)),
        }
    }
}

struct FolderLock(File);

impl Drop for FolderLock {
    /// Closing would not do while a child that has just been forked has the descriptor too.
    fn drop(&mut self) {
        _ = self.0.unlock();
    }
}

/// This process's hold on the file of a mutex. The last to let go removes it.
pub struct Presence {
    pub name: Name,
    file: File,
}

impl Presence {
    /// Opens the file. `prepare` is told whether it is new, and runs before any other process can open it.
    pub fn enter<T>(
        name: Name,
        creates: bool,
        prepare: impl FnOnce(&File, bool) -> io::Result<T>,
    ) -> io::Result<(Presence, T)> {
        let _folder = name.lock_folder()?;
        let file = name.open(creates)?;
        let is_new = file.try_lock().is_ok();
        if is_new && !creates {
            return Err(ErrorKind::NotFound.into());
        }
        file.try_lock_shared()?;
        let prepared = prepare(&file, is_new)?;
        Ok((Presence { name, file }, prepared))
    }
}

impl Drop for Presence {
    /// A file that stays does no harm.
    fn drop(&mut self) {
        let folder = self.name.lock_folder();
        if folder.is_ok() && self.file.try_lock().is_ok() {
            _ = fs::remove_file(&self.name.path).and_then(|()| fs::remove_dir(self.name.folder(0)));
        }
        _ = self.file.unlock();
    }
}
