//! How much native stack a thread gets.
//!
//! A program reckons with dotnet's sizes: `ulimit -s` for the main thread, and for the others what it asks for, a
//! setting, or `ulimit -s` again. Crossing between the tiers takes more stack than a plain call, so ilrun gives twice as
//! much, which costs nothing until it is touched.
//!
//! In a [confined](ilrun_gc::is_confined) process it does cost. There a thread that asks for no size gets half of
//! dotnet's, and as much again for the interpreter, so that as many threads fit as on dotnet.

use crate::Library;
use crate::limits::{leading_number, variable};
use ilrun_vm::Runtime;

/// What dotnet takes if `ulimit -s` is unlimited.
const USUAL: usize = 8 << 20;
const SMALLEST_MAIN: usize = 64 << 20;
const LARGEST: usize = 16 << 30;
/// Room for the runtime's own frames, which even the smallest stack must have.
const EXTRA: usize = 1 << 20;

fn system_size() -> usize {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: the call only fills in the structure.
    unsafe { libc::getrlimit(libc::RLIMIT_STACK, &mut limit) };
    if limit.rlim_cur == libc::RLIM_INFINITY { USUAL } else { limit.rlim_cur as usize }
}

fn doubled(size: usize) -> usize {
    (2 * size.min(LARGEST) + EXTRA).next_multiple_of(64 << 10)
}

pub fn main_stack_size() -> usize {
    let size = doubled(system_size());
    if ilrun_gc::is_confined() { size } else { size.max(SMALLEST_MAIN) }
}

/// For a thread that asks for so much, or with zero for the default.
pub fn thread_stack_size(runtime: &Runtime, asked: usize) -> usize {
    let inherited = || variable("Thread_DefaultStackSize").map(|text| leading_number(&text, 16));
    let property = || Library::of_runtime(runtime).context.property("System.Threading.DefaultStackSize");
    let setting = || inherited().or_else(|| property().map(|text| leading_number(text, 10))).unwrap_or(0) as usize;
    match if asked == 0 { setting() } else { asked } {
        0 if ilrun_gc::is_confined() => (system_size().min(LARGEST) / 2).max(2 * EXTRA),
        0 => doubled(system_size().max(USUAL)),
        size => doubled(size),
    }
}
