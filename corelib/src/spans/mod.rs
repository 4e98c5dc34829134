//! Replaces the loops over spans that CoreLib counts on SIMD for, with Rust that the compiler vectorises.
//!
//! Each has exactly the result of the IL that it replaces. None needs a thread, so compiled code calls it directly.

mod ascii;
mod compare;
mod scan;
mod search;

use crate::binding::Group;

pub const TABLES: &[&[Group]] = &[ascii::NATIVES, compare::NATIVES, search::NATIVES];
