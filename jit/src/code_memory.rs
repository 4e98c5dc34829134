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
    /// Unless the code runs where it is written.
    executable: Option<Mmap>,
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
                executable: Some(memmap2::MmapOptions::new().map_exec(&file)?),
                used: 0,
                vacant: Vacancies::default(),
            })
        }
    }

    /// Private memory that allows both, for tools: gdb can put a breakpoint in no shared mapping, and `perf` reads a
    /// map of names only for memory with no file behind it.
    pub fn exposed() -> io::Result<CodeMemory> {
        let mut writable = MmapMut::map_anon(SIZE)?;
        let all = libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC;
        // SAFETY: the mapping is ours, and loses no permission.
        if unsafe { libc::mprotect(writable.as_mut_ptr().cast(), SIZE, all) } != 0 {
            return Err(io::Error::last_os_error());
        }
        Ok(CodeMemory { writable, executable: None, used: 0, vacant: Vacancies::default() })
    }

    /// Room for a function, and the address at which it will run. There is none once the memory is full.
    pub fn allocate(&mut self, method: Method, size: usize) -> Option<(&mut [u8], usize)> {
        let taken = if method.is_mortal() { size.next_power_of_two() } else { size };
        let vacancy = method.is_mortal().then(|| self.vacant.lock().get_mut(&taken)?.pop()).flatten();
        let start = vacancy.unwrap_or(self.used.next_multiple_of(ALIGNMENT));
        let base = self.executable.as_deref().unwrap_or(&self.writable).as_ptr() as usize;
        let room = &mut self.writable.get_mut(start..start + taken)?[..size];
        self.used = self.used.max(start + taken);
        if method.is_mortal() {
            method.keep(Lease { size: taken, start, vacant: self.vacant.clone() });
        }
        Some((room, base + start))
    }
}
