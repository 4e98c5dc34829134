//! The half of a named mutex that other processes see, laid out and used as dotnet does, so that each excludes the
//! other.
//!
//! It is a robust mutex of the C library in a mapped [file](files). The system tells the next owner if a process has
//! died with it. A thread that merely ends, or closes it, says so in a flag. Only the system's thread that took it can
//! give it up, and it must stay mapped until then.

mod files;

use std::fs::File;
use std::io;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use files::Presence;
pub use files::{BadName, Name};
use memmap2::MmapRaw;

/// The kind of object, a mutex, and the version of its layout.
const FORMAT: [u8; 2] = [0, 1];

#[repr(C)]
struct Contents {
    format: [u8; 2],
    mutex: libc::pthread_mutex_t,
    state: State,
}

/// Guarded by the mutex.
#[repr(C)]
struct State {
    process: u32,
    thread: u64,
    is_abandoned: u8,
}

impl State {
    fn unowned(is_abandoned: bool) -> State {
        State { process: u32::MAX, thread: u64::MAX, is_abandoned: is_abandoned.into() }
    }
}

fn this_thread() -> i32 {
    // SAFETY: `gettid` has no preconditions.
    unsafe { libc::gettid() }
}

struct Mapping {
    memory: MmapRaw,
    /// The thread of this process that has the mutex, or zero.
    holder: AtomicI32,
}

impl Mapping {
    fn of(file: &File, is_new: bool) -> io::Result<Mapping> {
        if is_new {
            file.set_len(0)?;
            // SAFETY: `sysconf` has no preconditions.
            file.set_len(unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as u64)?;
        }
        let mapping = Mapping { memory: MmapRaw::map_raw(file)?, holder: 0.into() };
        let contents = mapping.contents();
        // SAFETY: the contents are used only if they fit, and nobody else has a new file open.
        let is_valid = mapping.memory.len() >= size_of::<Contents>()
            && unsafe {
                if is_new {
                    let mut attributes = MaybeUninit::uninit();
                    let attributes = attributes.as_mut_ptr();
                    libc::pthread_mutexattr_init(attributes);
                    libc::pthread_mutexattr_setpshared(attributes, libc::PTHREAD_PROCESS_SHARED);
                    libc::pthread_mutexattr_setrobust(attributes, libc::PTHREAD_MUTEX_ROBUST);
                    libc::pthread_mutexattr_settype(attributes, libc::PTHREAD_MUTEX_RECURSIVE);
                    let status = libc::pthread_mutex_init(&raw mut (*contents).mutex, attributes);
                    libc::pthread_mutexattr_destroy(attributes);
                    if status != 0 {
                        return Err(io::Error::from_raw_os_error(status));
                    }
                    ((*contents).format, (*contents).state) = (FORMAT, State::unowned(false));
                }
                (*contents).format == FORMAT
            };
        if is_valid { Ok(mapping) } else { Err(io::ErrorKind::InvalidData.into()) }
    }

    fn contents(&self) -> *mut Contents {
        self.memory.as_mut_ptr().cast()
    }

    fn acquire(&self, patience: Duration) -> io::Result<Option<bool>> {
        let end = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default() + patience;
        let end = libc::timespec { tv_sec: end.as_secs() as _, tv_nsec: end.subsec_nanos().into() };
        let (contents, thread) = (self.contents(), this_thread());
        // SAFETY: the contents are valid, and the state is touched only once the mutex is held.
        unsafe {
            let mutex = &raw mut (*contents).mutex;
            let owner_died = match libc::pthread_mutex_timedlock(mutex, &end) {
                0 => false,
                libc::EOWNERDEAD => libc::pthread_mutex_consistent(mutex) == 0,
                libc::ETIMEDOUT => return Ok(None),
                status => return Err(io::Error::from_raw_os_error(status)),
            };
            self.holder.store(thread, Relaxed);
            let owned = State { process: std::process::id(), thread: thread as u64, is_abandoned: 0 };
            Ok(Some((&raw mut (*contents).state).replace(owned).is_abandoned != 0 || owner_died))
        }
    }

    fn give_up(&self, is_abandoned: bool) {
        if self.holder.compare_exchange(this_thread(), 0, Relaxed, Relaxed).is_ok() {
            // SAFETY: the contents are valid, and this thread has the mutex.
            unsafe {
                (*self.contents()).state = State::unowned(is_abandoned);
                libc::pthread_mutex_unlock(&raw mut (*self.contents()).mutex);
            }
        }
    }
}

pub struct SharedLock(ManuallyDrop<(Presence, Mapping)>);

impl SharedLock {
    /// Opens the mutex, and tells whether it is new. `created` says to make it if it is not there, and whether owned.
    pub fn open(name: Name, created: Option<bool>) -> io::Result<(SharedLock, bool)> {
        let (presence, (mapping, is_new)) = Presence::enter(name, created.is_some(), |file, is_new| {
            let mapping = Mapping::of(file, is_new)?;
            if is_new && created == Some(true) {
                mapping.acquire(Duration::ZERO)?;
            }
            Ok((mapping, is_new))
        })?;
        Ok((SharedLock(ManuallyDrop::new((presence, mapping))), is_new))
    }

    pub fn name(&self) -> &Name {
        &self.0.0.name
    }

    /// Takes it if it comes free in time, and tells whether it had been abandoned.
    pub fn acquire(&self, patience: Duration) -> io::Result<Option<bool>> {
        self.0.1.acquire(patience)
    }

    pub fn release(&self) {
        self.0.1.give_up(false);
    }

    pub fn abandon(&self) {
        self.0.1.give_up(true);
    }
}

impl Drop for SharedLock {
    fn drop(&mut self) {
        self.abandon();
        // Another thread that still has it keeps it in its list of robust mutexes, until it ends.
        if self.0.1.holder.load(Relaxed) == 0 {
            // SAFETY: it is not used again.
            unsafe { ManuallyDrop::drop(&mut self.0) }
        }
    }
}
