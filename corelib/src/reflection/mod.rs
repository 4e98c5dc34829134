//! Reflection, assembly loading and code made at run time.

use crate::binding::Group;
use ilrun_vm::{Implementation, Method, Result};

pub const TABLES: &[&[Group]] = &[];

/// What reflection keeps for one runtime.
#[derive(Default)]
pub struct State {}

/// The body of a method that has no IL and is neither an InternalCall nor a P/Invoke.
pub fn bind_extern(_method: Method) -> Result<Option<Implementation>> {
    Ok(None)
}
