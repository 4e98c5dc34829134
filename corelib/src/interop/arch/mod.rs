//! What depends on the processor: where C wants its arguments, and the stubs into and out of it.

#[cfg(target_arch = "x86_64")]
mod x86_64;
#[cfg(target_arch = "x86_64")]
pub use x86_64::*;
