//! What depends on the platform: mapping address space, advising the kernel about it, and prefetching.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::OnceLock;

use memmap2::{Advice, MmapOptions, MmapRaw, UncheckedAdvice};

use crate::address::{Address, Extent};

/// Readable, writable address space that is zero and costs nothing until it is touched.
pub(crate) struct Mapping(MmapRaw);

impl Mapping {
    pub fn new(size: usize) -> io::Result<Self> {
        Ok(Self(MmapOptions::new().len(size).no_reserve_swap().map_anon()?.into()))
    }

    /// Address space that is not yet writable, and so does not count as the process's data.
    pub fn read_only(size: usize) -> io::Result<Self> {
        let zeros = File::open("/dev/zero")?;
        // SAFETY: a private map of this device is anonymous memory, which nothing else can change.
        Ok(Self(unsafe { MmapOptions::new().len(size).no_reserve_swap().map_copy_read_only(&zeros) }?.into()))
    }

    pub fn make_writable(&self, extent: Range<Address>) -> io::Result<()> {
        assert!(self.start() <= extent.start && extent.end <= self.start() + self.0.len());
        // SAFETY: the pages are this mapping's, and they lose no access.
        unsafe { region::protect(extent.start.as_ptr::<u8>(), extent.bytes(), region::Protection::READ_WRITE) }
            .map_err(io::Error::other)
    }

    pub fn start(&self) -> Address {
        Address::from_ptr(self.0.as_mut_ptr())
    }

    /// Asks for small pages below `boundary` and huge pages above. A kernel without huge pages refuses, harmlessly.
    pub fn use_huge_pages_from(&self, boundary: Address) {
        let below = boundary - self.start();
        _ = self.0.advise_range(Advice::NoHugePage, 0, below);
        _ = self.0.advise_range(Advice::HugePage, below, self.0.len() - below);
    }

    /// Gives memory back to the system. If that succeeds, it is zero again.
    ///
    /// # Safety
    /// `pages` are whole pages, and nothing in them is in use.
    pub unsafe fn discard(&self, pages: Range<Address>) -> bool {
        assert!(self.start() <= pages.start && pages.end <= self.start() + self.0.len());
        let offset = pages.start - self.start();
        // SAFETY: the pages are this mapping's, and the caller has no use for their contents.
        unsafe { self.0.unchecked_advise_range(UncheckedAdvice::DontNeed, offset, pages.bytes()) }.is_ok()
    }
}

pub(crate) fn page_size() -> usize {
    region::page::size()
}

/// How many threads can run at once.
pub(crate) fn cores() -> usize {
    static CORES: OnceLock<usize> = OnceLock::new();
    *CORES.get_or_init(|| std::thread::available_parallelism().map_or(1, usize::from))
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

pub(crate) fn data_limit() -> Option<usize> {
    soft_limit(libc::RLIMIT_DATA as _)
}

pub(crate) fn address_limit() -> Option<usize> {
    soft_limit(libc::RLIMIT_AS as _)
}

fn soft_limit(resource: u32) -> Option<usize> {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: the call only fills in the structure.
    unsafe { libc::getrlimit(resource as _, &mut limit) };
    (limit.rlim_cur != libc::RLIM_INFINITY).then_some(limit.rlim_cur as usize)
}

pub(crate) const CACHE_LINE: usize = 64;

/// Starts loading the cache line at `address`.
#[inline(always)]
pub(crate) fn prefetch(address: Address) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch cannot fault, and SSE is part of x86-64.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.as_ptr());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch cannot fault.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address.as_usize(), options(nostack, readonly, preserves_flags));
    }
}
