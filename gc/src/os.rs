//! What depends on the platform: reserving address space, advising the kernel about it, and prefetching.

use std::ops::Range;
use std::{io, ptr};

/// Readable, writable address space that is zero and costs nothing until it is touched.
pub(crate) struct Reservation {
    range: Range<usize>,
}

impl Reservation {
    pub fn new(size: usize) -> io::Result<Self> {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: an anonymous mapping at an address of the kernel's choice disturbs nothing.
        let start = unsafe { libc::mmap(ptr::null_mut(), size, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) };
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        Ok(Self { range: start as usize..start as usize + size })
    }

    pub fn start(&self) -> usize {
        self.range.start
    }

    /// Asks for small pages below `boundary` and huge pages above. A kernel without huge pages refuses, harmlessly.
    pub fn use_huge_pages_from(&self, boundary: usize) {
        // SAFETY: neither advice changes what the memory holds.
        unsafe {
            self.advise(self.range.start..boundary, libc::MADV_NOHUGEPAGE);
            self.advise(boundary..self.range.end, libc::MADV_HUGEPAGE);
        }
    }

    /// Gives whole pages back to the system. If that succeeds, they are zero again.
    ///
    /// # Safety
    /// Nothing in `pages` is in use.
    pub unsafe fn discard(&self, pages: Range<usize>) -> bool {
        // SAFETY: the caller has no use for the contents.
        unsafe { self.advise(pages, libc::MADV_DONTNEED) }
    }

    unsafe fn advise(&self, pages: Range<usize>, advice: libc::c_int) -> bool {
        assert!(self.range.start <= pages.start && pages.end <= self.range.end);
        // SAFETY: the pages are ours, and the caller answers for the effect of the advice.
        unsafe { libc::madvise(pages.start as *mut _, pages.len(), advice) == 0 }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `new` made, and its owner is gone.
        unsafe { libc::munmap(self.range.start as *mut _, self.range.len()) };
    }
}

/// The machine's memory and swap together.
pub(crate) fn machine_memory() -> usize {
    // SAFETY: the structure is plain data, and the call only fills it in.
    let machine = unsafe {
        let mut machine: libc::sysinfo = std::mem::zeroed();
        libc::sysinfo(&mut machine);
        machine
    };
    (machine.totalram + machine.totalswap) as usize * machine.mem_unit as usize
}

pub(crate) const CACHE_LINE: usize = 64;

/// Starts loading the cache line at `address`.
#[inline(always)]
pub(crate) fn prefetch(address: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch cannot fault, and SSE is part of x86-64.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address as *const i8);
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch cannot fault.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
}
