//! Memory for machine code. No address ever allows both writing and running.
//!
//! Ordinarily it is one file that is mapped twice, so a function can be written while its neighbours on the same page run,
//! with no system call. Tools need private pages instead, which are written and then sealed. Either way it is one
//! reservation, so that functions can call each other directly.
//!
//! The code of a collectible method holds a lease, and its room is used again once the method has been freed. Other code
//! stays until the memory is dropped. Whoever makes a method enter this code promises that the memory outlives each call.

use crate::Error;
use crate::placement::CACHE_LINE;
use ilrun_vm::Method;
use memmap2::{MmapMut, MmapOptions, MmapRaw};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::FromRawFd;
use std::sync::Arc;

/// Within this distance every function can call every other directly.
const SIZE: usize = 128 << 20;
/// Where each function takes at least a page. A call on x86-64 reaches this far too.
const PAGED_SIZE: usize = 1 << 30;

pub enum CodeMemory {
    Packed(Packed),
    Paged(Paged),
}

impl CodeMemory {
    /// Has `write` fill in a function, given its room and the address at which it will run, and gives those addresses.
    /// It begins `shift` bytes into a cache line.
    pub fn place(
        &mut self,
        method: Method,
        size: usize,
        shift: usize,
        write: impl FnOnce(&mut [u8], usize) -> Result<(), Error>,
    ) -> Result<Range<usize>, Error> {
        let (room, entry) = match self {
            CodeMemory::Packed(memory) => memory.allocate(method, shift + size),
            CodeMemory::Paged(memory) => memory.allocate(shift + size),
        }
        .ok_or(Error::MemoryFull)?;
        let entry = entry + shift;
        write(&mut room[shift..], entry)?;
        if let CodeMemory::Paged(memory) = self {
            memory.seal()?;
        }
        ilrun_vm::flush_code(entry..entry + size);
        ilrun_vm::synchronize_cores()?;
        Ok(entry..entry + size)
    }
}

/// One file that is mapped twice, to write and to run.
pub struct Packed {
    writable: MmapMut,
    executable: MmapRaw,
    used: usize,
    vacant: Vacancies,
}

/// The room that freed methods have left: for each size, which is a power of two, where it starts.
type Vacancies = Arc<Mutex<FxHashMap<usize, Vec<usize>>>>;

/// The room of a method that can be freed, which is vacant again when this is dropped.
struct Lease {
    size: usize,
    start: usize,
    vacant: Vacancies,
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.vacant.lock().entry(self.size).or_default().push(self.start);
    }
}

impl Packed {
    pub fn new() -> io::Result<Packed> {
        // SAFETY: the name is a C string.
        let descriptor = unsafe { libc::memfd_create(c"ilrun-code".as_ptr(), libc::MFD_CLOEXEC) };
        if descriptor < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the descriptor is new and ours alone, so nothing else can change the file under the maps.
        unsafe {
            let file = File::from_raw_fd(descriptor);
            // Growing any file past the process's limit would raise a fatal signal.
            let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
            libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit);
            file.set_len(limit.rlim_cur.min(SIZE as u64))?;
            Ok(Packed {
                writable: MmapMut::map_mut(&file)?,
                executable: MmapOptions::new().map_exec(&file)?.into(),
                used: 0,
                vacant: Vacancies::default(),
            })
        }
    }

    /// Room for a function, and the address at which it will run. There is none once the memory is full.
    fn allocate(&mut self, method: Method, size: usize) -> Option<(&mut [u8], usize)> {
        let taken = if method.is_collectible() { size.next_power_of_two() } else { size };
        let vacancy = method.is_collectible().then(|| self.vacant.lock().get_mut(&taken)?.pop()).flatten();
        let start = vacancy.unwrap_or(self.used.next_multiple_of(CACHE_LINE));
        let room = &mut self.writable.get_mut(start..start + taken)?[..size];
        self.used = self.used.max(start + taken);
        if method.is_collectible() {
            method.keep(Lease { size: taken, start, vacant: self.vacant.clone() });
        }
        Some((room, self.executable.as_ptr() as usize + start))
    }
}

/// Private pages that are written and then sealed, for tools: gdb can put a breakpoint in no shared mapping, and `perf`
/// reads a map of names only for memory with no file behind it. A sealed page takes no second function.
pub struct Paged {
    pages: MmapRaw,
    page_size: usize,
    /// All before this can be run, and all after it written.
    sealed: usize,
    used: usize,
}

impl Paged {
    pub fn new() -> io::Result<Paged> {
        let pages = MmapOptions::new().len(PAGED_SIZE).no_reserve_swap().map_anon()?.into();
        Ok(Paged { pages, page_size: region::page::size(), sealed: 0, used: 0 })
    }

    fn allocate(&mut self, size: usize) -> Option<(&mut [u8], usize)> {
        // If all began their pages, they would compete for a few sets of the cache, and a profile would mislead.
        let start = self.sealed + self.used.next_multiple_of(CACHE_LINE) % self.page_size;
        self.used = Some(start + size).filter(|&end| end <= PAGED_SIZE)?;
        let entry = self.pages.as_mut_ptr().wrapping_add(start);
        // SAFETY: the bytes are in the mapping and not sealed, so nothing else refers to them.
        Some((unsafe { std::slice::from_raw_parts_mut(entry, size) }, entry as usize))
    }

    fn seal(&mut self) -> io::Result<()> {
        let (start, end) =
            (self.pages.as_mut_ptr().wrapping_add(self.sealed), self.used.next_multiple_of(self.page_size));
        // SAFETY: the pages are ours, and are never written again.
        unsafe { region::protect(start, end - self.sealed, region::Protection::READ_EXECUTE) }
            .map_err(io::Error::other)?;
        self.sealed = end;
        Ok(())
    }
}
