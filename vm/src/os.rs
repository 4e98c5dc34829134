//! What the virtual machine asks of Linux.

use memmap2::{MmapMut, MmapOptions};
use std::io;
use std::mem::MaybeUninit;
use std::ops::Range;

/// The addresses of the calling thread's stack.
pub fn native_stack() -> io::Result<Range<usize>> {
    let mut attributes = MaybeUninit::uninit();
    let (mut start, mut size) = (std::ptr::null_mut(), 0);
    // SAFETY: the attributes are read and destroyed only after the first call has initialised them.
    unsafe {
        match libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) {
            0 => {}
            code => return Err(io::Error::from_raw_os_error(code)),
        }
        libc::pthread_attr_getstack(attributes.as_ptr(), &mut start, &mut size);
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
    }
    Ok(start as usize..start as usize + size)
}

/// Zeroed memory that costs nothing until it is touched.
pub fn reserve(size: usize) -> io::Result<MmapMut> {
    MmapOptions::new().len(size).no_reserve_swap().map_anon()
}

/// When this is dropped, the C library gives its free memory back to the system. By itself it keeps the most that each
/// of its arenas has ever held, so a host that reloads would seem to leak.
pub struct TrimOnDrop;

impl Drop for TrimOnDrop {
    fn drop(&mut self) {
        #[cfg(target_env = "gnu")]
        // SAFETY: the call has no preconditions.
        unsafe {
            libc::malloc_trim(0);
        }
    }
}

/// A native stack, with a guard below it.
pub struct Stack(MmapMut);

impl Stack {
    const GUARD_SIZE: usize = 64 << 10;

    pub fn new(size: usize) -> io::Result<Stack> {
        let mut map = MmapOptions::new().len(Stack::GUARD_SIZE + size).no_reserve_swap().stack().map_anon()?;
        // SAFETY: the range is the start of a new map, to which nothing refers.
        unsafe { region::protect(map.as_mut_ptr(), Stack::GUARD_SIZE, region::Protection::NONE) }
            .map_err(io::Error::other)?;
        Ok(Stack(map))
    }

    pub fn addresses(&self) -> Range<usize> {
        let start = self.0.as_ptr() as usize;
        start + Stack::GUARD_SIZE..start + self.0.len()
    }
}

/// Tells the calling thread from all others that are alive.
pub fn thread_id() -> libc::pthread_t {
    // SAFETY: the call has no preconditions.
    unsafe { libc::pthread_self() }
}
