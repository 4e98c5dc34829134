//! Tells `Stream` whether its asynchronous methods must go through a subclass's `BeginRead` or `BeginWrite`.

use ilrun_vm::{Result, Ty};
use std::sync::atomic::Ordering::Relaxed;

/// The auxiliary flags in which CoreLib looks before it asks.
const WAS_CHECKED: u32 = 0x400;
const OVERRIDES_READ: u32 = 0x800;
const OVERRIDES_WRITE: u32 = 0x1000;

natives! {
    qcall {
        fn Stream_HasOverriddenSlow(ty: Ty, of_reading: bool) -> Result<bool> {
            let stream = ty.runtime().corelib_type("System.IO", "Stream")?;
            let mut flags = WAS_CHECKED;
            for (flag, name, parameter_count) in [
                (OVERRIDES_READ, "BeginRead", 5),
                (OVERRIDES_READ, "EndRead", 1),
                (OVERRIDES_WRITE, "BeginWrite", 5),
                (OVERRIDES_WRITE, "EndWrite", 1),
            ] {
                if ty.override_of(stream.find_method(name, parameter_count)?)?.owner != stream {
                    flags |= flag;
                }
            }
            ty.auxiliary_flags().fetch_or(flags, Relaxed);
            Ok(flags & if of_reading { OVERRIDES_READ } else { OVERRIDES_WRITE } != 0)
        }
    }
}
