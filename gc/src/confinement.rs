//! The limits that `ulimit -d` and `ulimit -v` put on a process, and what is left under them.
//!
//! A runtime usually maps far more than it will touch, since an untouched page costs nothing. These limits count such
//! pages all the same: that on *data* counts every writable private page, and that on *addresses* every page. A process
//! under either is *confined*, and must map only what it needs.
//!
//! Rust aborts when an allocation fails, so the runtime's own allocations must never be the ones that meet the limit.
//! Whatever a program can take without end, heap and threads, asks [`has_room_for`] first, which keeps a cushion back.

use crate::os::{self, Mapping};

/// A limit above this leaves room for all the usual stacks.
const GENEROUS: usize = 64 << 30;
const LARGEST_CUSHION: usize = 64 << 20;

/// The tighter of the two limits, unless it is generous.
fn limit() -> Option<usize> {
    [os::data_limit(), os::address_limit()].into_iter().flatten().min().filter(|&bytes| bytes < GENEROUS)
}

/// Whether the process has a tight limit on its data or its addresses. It allocates nothing, so an allocator may ask.
pub fn is_confined() -> bool {
    limit().is_some()
}

/// Whether so many more bytes can be mapped, with the cushion still left.
pub fn has_room_for(bytes: usize) -> bool {
    limit().is_none_or(|limit| Mapping::new(bytes + LARGEST_CUSHION.min(limit / 8)).is_ok())
}
