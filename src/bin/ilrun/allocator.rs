//! The allocator of the command line's process.
//!
//! Loading and compiling make many small allocations, which mimalloc serves in a fraction of the C library's time. But it
//! maps a gigabyte at once, and more for each thread, which under `ulimit -d` or `-v` would be taken from the program.
//! So a confined process uses the C library's. The first allocation chooses, and the choice then stands.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::LazyLock;

use mimalloc::MiMalloc;

struct Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

static IS_FRUGAL: LazyLock<bool> = LazyLock::new(|| {
    let is_confined = ilrun::internal::is_confined();
    #[cfg(target_env = "gnu")]
    if is_confined {
        // SAFETY: the call has no preconditions. Each further arena would take 64 MiB of addresses.
        unsafe { libc::mallopt(libc::M_ARENA_MAX, 1) };
    }
    is_confined
});

macro_rules! forward {
    ($(fn $name:ident($($argument:ident: $ty:ty),*) $(-> $result:ty)?;)*) => {$(
        #[inline]
        unsafe fn $name(&self, $($argument: $ty),*) $(-> $result)? {
            // SAFETY: the caller's promise.
            unsafe { if *IS_FRUGAL { System.$name($($argument),*) } else { MiMalloc.$name($($argument),*) } }
        }
    )*};
}

// SAFETY: every call goes to the same one of two sound allocators, and choosing it allocates nothing.
unsafe impl GlobalAlloc for Allocator {
    forward! {
        fn alloc(layout: Layout) -> *mut u8;
        fn alloc_zeroed(layout: Layout) -> *mut u8;
        fn dealloc(block: *mut u8, layout: Layout);
        fn realloc(block: *mut u8, layout: Layout, size: usize) -> *mut u8;
    }
}
