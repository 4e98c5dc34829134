//! Memory for machine code. It is mapped twice, to write and to run, so that no address allows both.

use ilrun_vm::Method;
use memmap2::{Mmap, MmapMut};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::fs::File;
use std::io;
use std::os::fd::FromRawFd;
use std::sync::Arc;

/// Within this distance every function can call every other directly.
const SIZE: usize = 128 << 20;
const ALIGNMENT: usize = 32;

pub struct CodeMemory {
    writable: MmapMut,
    executable: Mmap,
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

impl CodeMemory {
    pub fn new() -> io::Result<CodeMemory> {
        // SAFETY: the name is a C string.
        let descriptor = unsafe { libc::memfd_create(c"ilrun-code".as_ptr(), libc::MFD_CLOEXEC) };
        if descriptor < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the descriptor is new and ours alone, so nothing else can change the file under the maps.
        unsafe {
            let file = File::from_raw_fd(descriptor);
            file.set_len(SIZE as u64)?;
            Ok(CodeMemory {
                writable: MmapMut::map_mut(&file)?,
                executable: memmap2::MmapOptions::new().map_exec(&file)?,
                used: 0,
                vacant: Vacancies::default(),
            })
        }
    }

    /// As [`CodeMemory::new`], but backed by no file, since only for such memory does `perf` read a map of names.
    /// It is not the rule because emulators cannot map anonymous memory twice.
    pub fn anonymous() -> io::Result<CodeMemory> {
        use libc::{MAP_ANONYMOUS, MAP_FIXED, MAP_NORESERVE, MAP_SHARED, MREMAP_FIXED, MREMAP_MAYMOVE};
        let (mut writable, mut twin) = (MmapMut::map_anon(SIZE)?, MmapMut::map_anon(SIZE)?);
        let (first, second) = (writable.as_mut_ptr().cast(), twin.as_mut_ptr());
        let flags = MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED;
        // SAFETY: each call replaces a mapping that was made just above, and that nothing refers to, with its like.
        let is_mapped = unsafe {
            libc::mmap(first, SIZE, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) != libc::MAP_FAILED
                && libc::mremap(first, 0, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, second) != libc::MAP_FAILED
        };
        if !is_mapped {
            return Err(io::Error::last_os_error());
        }
        Ok(CodeMemory { writable, executable: twin.make_exec()?, used: 0, vacant: Vacancies::default() })
    }

    /// Room for a function, and the address at which it will run. There is none once the memory is full.
    pub fn allocate(&mut self, method: Method, size: usize) -> Option<(&mut [u8], usize)> {
        let taken = if method.is_mortal() { size.next_power_of_two() } else { size };
        let vacancy = method.is_mortal().then(|| self.vacant.lock().get_mut(&taken)?.pop()).flatten();
        let start = vacancy.unwrap_or(self.used.next_multiple_of(ALIGNMENT));
        let room = &mut self.writable.get_mut(start..start + taken)?[..size];
        self.used = self.used.max(start + taken);
        if method.is_mortal() {
            method.keep(Lease { size: taken, start, vacant: self.vacant.clone() });
        }
        Some((room, self.executable.as_ptr() as usize + start))
    }
}
