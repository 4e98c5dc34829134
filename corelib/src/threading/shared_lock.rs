//! The half of a named mutex that other processes see: a file, whose locks the kernel drops when a process dies.
//!
//! All who have the mutex open share a lock on the first byte, and its owner has a lock on the second. The file is
//! not empty while the mutex is owned, so the next owner can tell that it was abandoned.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::PathBuf;

const PRESENCE: i64 = 0;
const OWNERSHIP: i64 = 1;

/// Where the processes that share a mutex meet. As on dotnet, `TMPDIR` has no say in it.
#[derive(Clone, PartialEq)]
pub struct Name {
    path: PathBuf,
    is_private: bool,
}

impl Name {
    /// A name without the prefix `Global\` is known within the session only.
    pub fn new(name: &str, is_private: bool) -> Name {
        // SAFETY: neither call has preconditions.
        let (session, user) = unsafe { (libc::getsid(0), libc::geteuid()) };
        let local = || format!("{session}/{}", name.strip_prefix("Local\\").unwrap_or(name));
        let scoped = if name.starts_with("Global\\") { name.to_owned() } else { local() };
        let digest = sha1_smol::Sha1::from(format!("{:?}/{scoped}", is_private.then_some(user))).digest();
        Name { path: format!("/tmp/.ilrun-mutex-{digest}").into(), is_private }
    }

    fn open(&self, creates: bool) -> io::Result<File> {
        let mut options = File::options();
        options.read(true).write(true).mode(0o600).custom_flags(libc::O_NOFOLLOW);
        match options.open(&self.path) {
            Err(cause) if creates && cause.kind() == io::ErrorKind::NotFound => {
                let file = options.create(true).open(&self.path)?;
                if !self.is_private {
                    file.set_permissions(Permissions::from_mode(0o666))?;
                }
                Ok(file)
            }
            opened => opened,
        }
    }
}

pub struct SharedLock {
    pub name: Name,
    file: File,
}

impl SharedLock {
    /// Opens the mutex, and tells whether it is new. `created` says to make it if it is not there, and whether owned.
    pub fn open(name: Name, created: Option<bool>) -> io::Result<(SharedLock, bool)> {
        loop {
            let shared = SharedLock { file: name.open(created.is_some())?, name: name.clone() };
            let is_new = shared.lock(libc::F_OFD_SETLK, libc::F_WRLCK, PRESENCE).is_ok();
            if is_new {
                shared.file.set_len(0)?;
                if created.ok_or(io::ErrorKind::NotFound)? {
                    shared.try_acquire();
                }
            }
            shared.lock(libc::F_OFD_SETLKW, libc::F_RDLCK, PRESENCE)?;
            // The last one to leave may have removed the file meanwhile.
            if shared.file.metadata()?.nlink() > 0 {
                return Ok((shared, is_new));
            }
        }
    }

    fn lock(&self, command: i32, kind: i32, byte: i64) -> io::Result<()> {
        let range = libc::flock { l_type: kind as i16, l_whence: 0, l_start: byte, l_len: 1, l_pid: 0 };
        // SAFETY: the descriptor is open, and each command used here takes such a range.
        let status = unsafe { libc::fcntl(self.file.as_raw_fd(), command, &range) };
        if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }

    /// Takes it if it is free, and tells whether it had been abandoned.
    pub fn try_acquire(&self) -> Option<bool> {
        self.lock(libc::F_OFD_SETLK, libc::F_WRLCK, OWNERSHIP).ok()?;
        let was_abandoned = self.file.metadata().is_ok_and(|file| file.len() > 0);
        // Without the mark the mutex still excludes.
        let _ = self.file.set_len(1);
        Some(was_abandoned)
    }

    pub fn release(&self) {
        let _ = self.file.set_len(0);
        self.abandon();
    }

    pub fn abandon(&self) {
        // Unlocking what is open cannot fail.
        let _ = self.lock(libc::F_OFD_SETLK, libc::F_UNLCK, OWNERSHIP);
    }
}

impl Drop for SharedLock {
    fn drop(&mut self) {
        let is_last = self.lock(libc::F_OFD_SETLK, libc::F_WRLCK, PRESENCE).is_ok();
        if is_last && self.file.metadata().is_ok_and(|file| file.nlink() > 0) {
            // A file that stays does no harm.
            let _ = fs::remove_file(&self.name.path);
        }
    }
}
