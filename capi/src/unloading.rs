//! Tells why a script's plug-ins do not unload.

use crate::error::ilrun_status;
use crate::foreign::required;
use crate::value::{give, ilrun_value};
use ilrun::Instance;
use ilrun::internal::Dynamic;
use std::mem::MaybeUninit;

/// Gives an array with a string for each collectible `AssemblyLoadContext` that has been told to unload and is still
/// there: its name, and the shortest chain of references from a root to it. It collects first, and stops every thread.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_explain_unloading(
    instance: Option<&Instance>,
    result: Option<&mut MaybeUninit<ilrun_value>>,
) -> ilrun_status {
    let explain = || {
        let retentions = required(instance, "instance")?.explain_unloading()?;
        Ok(Dynamic::Array(retentions.iter().map(|retention| Dynamic::String(retention.to_string())).collect()))
    };
    ilrun_status::of(|| give(result, explain))
}
