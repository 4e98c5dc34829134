//! Memory for machine code. No address ever allows both writing and running.
//!
//! Ordinarily it is one file that is mapped twice, so a function can be written while its neighbours on the same page run,
//! with no system call. Tools need private pages instead, which are written and then sealed. Either way it is one
//! reservation, so that functions can call each other directly.
//!
//! Each function holds a [`Lease`], and its room is used again once that is dropped. Tools keep names for addresses, so
//! theirs never is. Whoever makes a method enter this code promises that the memory outlives each call.

use crate::Error;
use crate::placement::CACHE_LINE;
use memmap2::{MmapMut, MmapOptions, MmapRaw, UncheckedAdvice};
use parking_lot::Mutex;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::FromRawFd;
use std::sync::Arc;

/// Within this distance every function can call every other directly.
const SIZE: usize = 128 << 20;
/// Where each function takes at least a page. A call on x86-64 reaches this far too.
const PAGED_SIZE: usize = 1 << 30;

const MAX_TOUCHED: usize = 512 << 10;
/// What changing a call counts for. It touches a page, but as a rule one that other changes do too.
const PATCH_COST: usize = 128;

/// That of the vector constants within a function.
const ALIGNMENT: usize = 16;

pub enum CodeMemory {
    Packed(Packed),
    Paged(Paged),
}

impl CodeMemory {
    /// Has `write` fill in a function, given its room and the address at which it will run, and gives that address. With
    /// a `shift` it begins that many bytes into a cache line.
    pub fn place(
        &mut self,
        size: usize,
        shift: Option<usize>,
        write: impl FnOnce(&mut [u8], usize) -> Result<(), Error>,
    ) -> Result<(usize, Lease), Error> {
        let (entry, lease) = match self {
            CodeMemory::Packed(memory) => {
                let (start, lease) = memory.allocate(size, shift).ok_or(Error::MemoryFull)?;
                let entry = memory.executable.as_ptr() as usize + start;
                write(&mut memory.writable[start..start + size], entry)?;
                memory.note_written(size);
                (entry, lease)
            }
            CodeMemory::Paged(memory) => {
                let shift = shift.unwrap_or(0);
                let (room, start) = memory.allocate(shift + size).ok_or(Error::MemoryFull)?;
                write(&mut room[shift..], start + shift)?;
                memory.seal()?;
                (start + shift, Lease(None))
            }
        };
        ilrun_vm::flush_code(entry..entry + size);
        ilrun_vm::synchronize_cores()?;
        Ok((entry, lease))
    }

    /// As [`CodeMemory::place`], for code that runs anywhere as it is.
    pub fn place_complete(&mut self, code: &[u8]) -> Result<(usize, Lease), Error> {
        self.place(code.len(), None, |room, _| {
            room.copy_from_slice(code);
            Ok(())
        })
    }

    /// Changes the four bytes at an address. Other cores see that after [`ilrun_vm::synchronize_cores`].
    ///
    /// # Safety
    /// They lie in a function that was placed here and has its lease, and no thread is running managed code.
    pub unsafe fn patch(
        &mut self,
        at: usize,
        change: impl FnOnce(&mut [u8; 4]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        match self {
            CodeMemory::Packed(memory) => {
                let offset = at - memory.executable.as_ptr() as usize;
                change(memory.writable[offset..].first_chunk_mut().expect("a call lies within its function"))?;
                memory.note_written(PATCH_COST);
            }
            // SAFETY: the caller's promise, and the pages can be run again before any thread goes on.
            CodeMemory::Paged(_) => unsafe {
                let bytes = at as *mut [u8; 4];
                let _writable =
                    region::protect_with_handle(bytes, 4, region::Protection::READ_WRITE).map_err(io::Error::other)?;
                change(&mut *bytes)?;
            },
        }
        ilrun_vm::flush_code(at..at + 4);
        Ok(())
    }
}

/// One file that is mapped twice, to write and to run.
pub struct Packed {
    writable: MmapMut,
    executable: MmapRaw,
    used: usize,
    /// About how much of the writable view has been touched since its pages were last given back.
    touched: usize,
    vacant: Arc<Mutex<Vacancies>>,
}

/// The room that functions have left. Neighbours are joined, and a function takes the smallest that fits it.
#[derive(Default)]
struct Vacancies {
    /// Each size with its start, and each end with its start.
    by_size: BTreeSet<(usize, usize)>,
    by_end: BTreeMap<usize, usize>,
}

impl Vacancies {
    fn add(&mut self, mut room: Range<usize>) {
        if room.is_empty() {
            return;
        }
        if let Some(&start) = self.by_end.get(&room.start) {
            self.remove(start..room.start);
            room.start = start;
        }
        if let Some((&end, _)) = self.by_end.range(room.end..).next().filter(|&(_, &start)| start == room.end) {
            self.remove(room.end..end);
            room.end = end;
        }
        self.by_size.insert((room.len(), room.start));
        self.by_end.insert(room.end, room.start);
    }

    fn remove(&mut self, room: Range<usize>) {
        self.by_size.remove(&(room.len(), room.start));
        self.by_end.remove(&room.end);
    }

    fn take(&mut self, least: usize) -> Option<Range<usize>> {
        let &(size, start) = self.by_size.range((least, 0)..).next()?;
        self.remove(start..start + size);
        Some(start..start + size)
    }
}

/// The room of a function, which is vacant again when this is dropped.
pub struct Lease(Option<(Range<usize>, Arc<Mutex<Vacancies>>)>);

impl Drop for Lease {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(|(room, vacant)| vacant.lock().add(room));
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
                touched: 0,
                vacant: Arc::default(),
            })
        }
    }

    /// A page that is in both views counts twice towards the process's memory, so the writable one lets go now and then.
    fn note_written(&mut self, size: usize) {
        self.touched += size;
        if self.touched > MAX_TOUCHED {
            self.touched = 0;
            // SAFETY: the pages are a file's, which keeps what was written.
            _ = unsafe { self.writable.unchecked_advise_range(UncheckedAdvice::DontNeed, 0, self.used) };
        }
    }

    /// The offset of room for a function. There is none once the memory is full.
    fn allocate(&mut self, size: usize, shift: Option<usize>) -> Option<(usize, Lease)> {
        let (alignment, shift) = shift.map_or((ALIGNMENT, 0), |shift| (CACHE_LINE, shift));
        let taken = (shift + size).next_multiple_of(ALIGNMENT);
        let mut vacant = self.vacant.lock();
        let room = vacant.take(taken + alignment - ALIGNMENT).or_else(|| {
            let end = Some(self.used.next_multiple_of(alignment) + taken).filter(|&end| end <= self.writable.len())?;
            Some(std::mem::replace(&mut self.used, end)..end)
        })?;
        let start = room.start.next_multiple_of(alignment);
        vacant.add(room.start..start);
        vacant.add(start + taken..room.end);
        Some((start + shift, Lease(Some((start..start + taken, self.vacant.clone())))))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn functions_never_overlap_and_all_their_room_comes_back_in_one_piece() {
        let (mut memory, mut live) = (Packed::new().unwrap(), Vec::<(Range<usize>, Lease)>::new());
        for step in 0..2000_usize {
            let (size, shift) = (1 + step * 7919 % 900, step.is_multiple_of(3).then_some(step % 4 * 16));
            let (start, lease) = memory.allocate(size, shift).unwrap();
            assert_eq!(start % shift.map_or(ALIGNMENT, |_| CACHE_LINE), shift.unwrap_or(0));
            assert!(live.iter().all(|(other, _)| other.end <= start || start + size <= other.start));
            live.push((start..start + size, lease));
            if live.len() > 50 {
                live.swap_remove(step * 31 % 50);
            }
        }
        assert!(memory.used < 60 << 10, "{} bytes were taken for some 25 KB of code", memory.used);
        live.clear();
        assert!(memory.vacant.lock().by_size.iter().eq(&[(memory.used, 0)]));
    }
}
