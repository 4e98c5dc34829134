//! A Unix socket that only the process's own user can connect to, and that leaves no file behind.

use std::ffi::{CString, OsStr};
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

const BACKLOG: i32 = 64;

pub struct PrivateSocket {
    listener: UnixListener,
    path: PathBuf,
    is_closed: AtomicBool,
}

fn checked(result: i32) -> io::Result<i32> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

impl PrivateSocket {
    /// Takes the place of a socket that nobody listens on, but of no other file.
    pub fn open(path: &Path) -> io::Result<PrivateSocket> {
        let path = std::path::absolute(path)?;
        let is_stale = || {
            path.symlink_metadata().is_ok_and(|file| file.file_type().is_socket())
                && UnixStream::connect(&path).is_err_and(|cause| cause.kind() == ErrorKind::ConnectionRefused)
        };
        let listener = match listen(path.as_os_str()) {
            Err(cause) if cause.kind() == ErrorKind::AddrInUse && is_stale() => {
                std::fs::remove_file(&path).and_then(|()| listen(path.as_os_str()))
            }
            other => other,
        }?;
        Ok(PrivateSocket { listener, path, is_closed: false.into() })
    }

    /// Has the handlers of [`catch_fatal_signals`] remove it. Only one socket can be.
    pub(super) fn remove_on_fatal_signal(&self) {
        _ = CString::new(self.path.as_os_str().as_bytes()).map(|path| DOOMED.set(path));
    }

    /// The next client, until the socket is closed.
    pub fn accept(&self) -> Option<UnixStream> {
        while !self.is_closed.load(SeqCst) {
            match self.listener.accept() {
                Ok((client, _)) => return Some(client),
                // The program may have used up the descriptors for a while.
                Err(_) if !self.is_closed.load(SeqCst) => std::thread::sleep(Duration::from_millis(100)),
                Err(_) => {}
            }
        }
        None
    }

    /// Removes the file, and ends a wait in [`PrivateSocket::accept`].
    pub fn close(&self) {
        if !self.is_closed.swap(true, SeqCst) {
            _ = std::fs::remove_file(&self.path);
            // SAFETY: the descriptor is open.
            unsafe { libc::shutdown(self.listener.as_raw_fd(), libc::SHUT_RDWR) };
        }
    }
}

impl Drop for PrivateSocket {
    fn drop(&mut self) {
        self.close();
    }
}

static DOOMED: OnceLock<CString> = OnceLock::new();

/// Handles the signals that ask a process to end, unless they are handled or ignored already. The handler removes the
/// socket, and lets the signal end the process after all. If the class library takes one over, it comes back to this
/// handler when the program does not cancel it.
pub(super) fn catch_fatal_signals() {
    extern "C" fn remove_and_die(signal: i32) {
        // SAFETY: a handler may make these calls, and the path ends with a NUL.
        unsafe {
            DOOMED.get().inspect(|path| _ = libc::unlink(path.as_ptr()));
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
    for signal in [libc::SIGINT, libc::SIGQUIT, libc::SIGTERM] {
        // SAFETY: zeroes are a valid action, and the handler is fit to be one.
        unsafe {
            let mut action = std::mem::zeroed::<libc::sigaction>();
            if libc::sigaction(signal, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_DFL {
                libc::signal(signal, remove_and_die as *const () as usize);
            }
        }
    }
}

/// The file takes its mode from the socket, so there is no moment at which others could connect.
fn listen(path: &OsStr) -> io::Result<UnixListener> {
    let mut address = libc::sockaddr_un { sun_family: libc::AF_UNIX as _, sun_path: [0; _] };
    if path.len() >= address.sun_path.len() || path.as_bytes().contains(&0) {
        return Err(io::Error::new(ErrorKind::InvalidInput, "the path of a socket may have at most 107 bytes"));
    }
    address.sun_path.iter_mut().zip(path.as_bytes()).for_each(|(to, &byte)| *to = byte as _);
    // SAFETY: the descriptor is new, and the address has the size that is given.
    unsafe {
        let socket = checked(libc::socket(libc::AF_UNIX, libc::SOCK_STREAM | libc::SOCK_CLOEXEC, 0))?;
        let listener = UnixListener::from_raw_fd(socket);
        checked(libc::fchmod(socket, 0o600))?;
        checked(libc::bind(socket, (&raw const address).cast(), size_of_val(&address) as _))?;
        checked(libc::listen(socket, BACKLOG)).map(|_| listener)
    }
}
