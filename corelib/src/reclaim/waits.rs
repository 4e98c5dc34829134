//! Makes the class library's blocking calls return when the runtime stops, with no signal to interrupt them.
//!
//! - A socket that the program made is shut down under the call.
//! - Any other descriptor may be shared with the host, so it is left as it is. The thread first polls it together with the
//!   *bell*, an `eventfd` that rings at a stop, and then transfers no more than it can without blocking.
//! - `poll` and the socket engine's `epoll` listen to the bell too.
//! - A FIFO that is being opened gets the peer that it waits for.
//!
//! A thread polls for a stop after it has listed its wait or fetched the bell, so it cannot miss one.

use super::call::{Call, Watcher, uninterrupted};
use ilrun_vm::Result;
use libc::{POLLIN, POLLOUT, c_int, c_short, pollfd};
use parking_lot::{Condvar, Mutex};
use std::ffi::{CStr, OsStr};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::PathBuf;

/// The class library's flags for urgent data, for not waiting, and for the queue of errors.
const FLAGS_THAT_NEVER_WAIT: usize = 0x1 | 0x1000 | 0x2000;

#[derive(Default)]
pub struct Waits {
    table: Mutex<Table>,
    has_ended: Condvar,
}

#[derive(Default)]
struct Table {
    waits: Vec<Wait>,
    bell: Option<OwnedFd>,
}

#[derive(Clone, PartialEq)]
enum Wait {
    Socket(RawFd),
    Opening(PathBuf),
    /// Threads take turns at each direction of a descriptor, or one would use up what the poll had promised another.
    Turn(RawFd, c_short),
}

impl Waits {
    pub fn end_all(&self) {
        let table = self.table.lock();
        // SAFETY: the bell is ours.
        table.bell.as_ref().map(|bell| unsafe { libc::eventfd_write(bell.as_raw_fd(), 1) });
        for wait in &table.waits {
            match wait {
                // SAFETY: the socket is the program's, and stays open while a call uses it.
                &Wait::Socket(socket) => _ = unsafe { libc::shutdown(socket, libc::SHUT_RDWR) },
                Wait::Opening(path) if path.metadata().is_ok_and(|file| file.file_type().is_fifo()) => {
                    drop(std::fs::File::options().read(true).write(true).custom_flags(libc::O_NONBLOCK).open(path));
                }
                _ => {}
            }
        }
    }

    /// It is -1, which polls ignore, if the process has no descriptor to spare.
    fn bell(&self) -> RawFd {
        let mut table = self.table.lock();
        if table.bell.is_none() {
            // SAFETY: the descriptor is new.
            table.bell = unsafe {
                let bell = libc::eventfd(0, libc::EFD_CLOEXEC | libc::EFD_NONBLOCK);
                (bell >= 0).then(|| OwnedFd::from_raw_fd(bell))
            };
        }
        table.bell.as_ref().map_or(-1, AsRawFd::as_raw_fd)
    }

    /// Runs `action` with the wait listed.
    fn during(&self, call: &Call, wait: Wait, action: impl FnOnce(&Call) -> Result<()>) -> Result<()> {
        let is_turn = matches!(wait, Wait::Turn(..));
        call.thread.blocking(|| {
            let mut table = self.table.lock();
            self.has_ended.wait_while(&mut table, |table| is_turn && table.waits.contains(&wait));
            table.waits.push(wait.clone());
        });
        let outcome = call.thread.poll().and_then(|()| action(call));
        let waits = &mut self.table.lock().waits;
        waits.iter().position(|other| *other == wait).map(|index| waits.swap_remove(index));
        if is_turn {
            self.has_ended.notify_all();
        }
        outcome
    }
}

/// How an import reads or writes the descriptor that is its first argument.
#[derive(Clone, Copy)]
pub struct Transfer {
    direction: c_short,
    /// Which arguments are the number of bytes, and a socket's flags.
    length: Option<usize>,
    flags: Option<usize>,
}

impl Transfer {
    pub const IN: Transfer = Transfer { direction: POLLIN, length: None, flags: None };
    pub const OUT: Transfer = Transfer { direction: POLLOUT, ..Transfer::IN };

    pub fn length(self, index: usize) -> Transfer {
        Transfer { length: Some(index), ..self }
    }

    pub fn flags(self, index: usize) -> Transfer {
        Transfer { flags: Some(index), ..self }
    }
}

pub fn transfer(call: &Call, how: Transfer, run: Watcher) -> Result<()> {
    let descriptor = call.descriptor();
    if call.state().descriptors.is_own_socket(descriptor) {
        return call.state().waits.during(call, Wait::Socket(descriptor), run);
    }
    let length = how.length.map(|index| (index, call.word(index) as i32));
    if matches!(length, Some((_, 0))) || how.flags.is_some_and(|index| call.word(index) & FLAGS_THAT_NEVER_WAIT != 0) {
        return run(call);
    }
    when_ready(call, descriptor, how.direction, |call, has_polled| {
        // Every caller goes on after a short write.
        if let Some((index, length)) = length
            && (has_polled && how.direction == POLLOUT && length > libc::PIPE_BUF as i32 && is_stream(descriptor))
        {
            call.replace(index, libc::PIPE_BUF);
        }
        run(call)
    })
}

pub fn read_standard_input(call: &Call) -> Result<()> {
    when_ready(call, libc::STDIN_FILENO, POLLIN, |call, _| call.run())
}

/// Tells `run` whether there was anything to wait for.
fn when_ready(call: &Call, fd: RawFd, events: c_short, run: impl FnOnce(&Call, bool) -> Result<()>) -> Result<()> {
    if !may_block_for_ever(fd, events) {
        return run(call, false);
    }
    let waits = &call.state().waits;
    let mut both = [pollfd { fd, events, revents: 0 }, listener(waits.bell())];
    waits.during(call, Wait::Turn(fd, events), |call| {
        // SAFETY: there are two entries.
        call.thread.blocking(|| uninterrupted(|| unsafe { libc::poll(both.as_mut_ptr(), 2, -1) }));
        call.thread.poll().and_then(|()| run(call, true))
    })
}

pub fn connect(call: &Call, run: Watcher) -> Result<()> {
    let (state, socket) = (call.state(), call.descriptor());
    if state.descriptors.is_own_socket(socket) {
        state.waits.during(call, Wait::Socket(socket), run)
    } else {
        run(call)
    }
}

pub fn open(call: &Call, run: Watcher) -> Result<()> {
    // SAFETY: the first argument is the path.
    let path = unsafe { CStr::from_ptr(call.word(0) as *const _) };
    call.state().waits.during(call, Wait::Opening(OsStr::from_bytes(path.to_bytes()).into()), run)
}

/// The arguments are the entries, their number and the timeout. An entry is a `pollfd` in all but name.
pub fn poll(call: &Call) -> Result<()> {
    let (start, count) = (call.word(0) as *mut pollfd, call.word(1) as u32 as usize);
    if call.word(2) as i32 == 0 || count == 0 {
        return call.run();
    }
    // SAFETY: the caller has that many entries, and lends them to this call.
    let entries = unsafe { std::slice::from_raw_parts_mut(start, count) };
    let mut with_bell = [entries, &[listener(call.state().waits.bell())][..]].concat();
    call.replace(0, with_bell.as_mut_ptr() as usize);
    call.replace(1, count + 1);
    call.thread.poll().and_then(|()| call.run())?;
    entries.copy_from_slice(&with_bell[..count]);
    Ok(())
}

/// Adds the bell to the `epoll` that has just been made. No managed code will see its event.
pub fn ring_in_port(call: &Call) -> Result<()> {
    if call.result() as i32 == 0 {
        let mut event = libc::epoll_event { events: libc::EPOLLIN as u32, u64: 0 };
        // SAFETY: the argument is the place of the new port.
        unsafe {
            let port = call.pointee::<isize>(0) as RawFd;
            libc::epoll_ctl(port, libc::EPOLL_CTL_ADD, call.state().waits.bell(), &mut event);
        }
    }
    Ok(())
}

fn listener(bell: RawFd) -> pollfd {
    pollfd { fd: bell, events: POLLIN, revents: 0 }
}

fn may_block_for_ever(descriptor: RawFd, direction: c_short) -> bool {
    let (refusing_mode, timeout) =
        if direction == POLLIN { (libc::O_WRONLY, libc::SO_RCVTIMEO) } else { (libc::O_RDONLY, libc::SO_SNDTIMEO) };
    // SAFETY: it only answers.
    let flags = unsafe { libc::fcntl(descriptor, libc::F_GETFL) };
    flags >= 0
        && flags & libc::O_NONBLOCK == 0
        && flags & libc::O_ACCMODE != refusing_mode
        && socket_option(descriptor, timeout).is_none_or(|limit| limit == [0; 4])
}

/// Whether it is a pipe, or a socket that keeps no bounds between writes.
fn is_stream(descriptor: RawFd) -> bool {
    // SAFETY: it only answers.
    let is_pipe = unsafe { libc::fcntl(descriptor, libc::F_GETPIPE_SZ) } > 0;
    is_pipe || socket_option(descriptor, libc::SO_TYPE).is_some_and(|value| value[0] == libc::SOCK_STREAM)
}

/// An option of up to 16 bytes, if it is a socket.
fn socket_option(descriptor: RawFd, name: c_int) -> Option<[c_int; 4]> {
    let mut value = [0; 4];
    let mut size = size_of_val(&value) as libc::socklen_t;
    // SAFETY: the value has room for that size.
    let status = unsafe { libc::getsockopt(descriptor, libc::SOL_SOCKET, name, value.as_mut_ptr().cast(), &mut size) };
    (status == 0).then_some(value)
}
