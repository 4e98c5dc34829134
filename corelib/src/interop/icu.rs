//! Loads ICU, which belongs to the process and not to a runtime.
//!
//! The framework's shim searches for ICU through static variables, so two searches must not overlap. One is enough, and
//! it takes a quarter of a short program's time, so another thread may make it ahead of the program.

use super::libraries;
use ilrun_vm::{Method, Native};
use libloading::os::unix::{Library as Handle, RTLD_LAZY};
use parking_lot::{Mutex, Once, OnceState};
use std::path::Path;

const SHIM: &str = "libSystem.Globalization.Native";
const LOAD: &str = "GlobalizationNative_LoadICU";

/// What each shim's function has answered, by its address. Shims are never unloaded.
static ANSWERS: Mutex<Vec<(usize, i32)>> = Mutex::new(Vec::new());
/// It is over, or called off, before any program opens a library.
static PRELOAD: Once = Once::new();

/// # Safety
/// `function` is the address of a shim's [`LOAD`].
unsafe fn load(function: usize) -> i32 {
    let mut answers = ANSWERS.lock();
    answers.iter().find(|known| known.0 == function).map(|known| known.1).unwrap_or_else(|| {
        // SAFETY: the caller's promise, and the lock keeps other searches out.
        let answer = unsafe { std::mem::transmute::<usize, extern "C" fn() -> i32>(function)() };
        answers.push((function, answer));
        answer
    })
}

/// What stands in for the class library's import of [`LOAD`].
pub(super) fn stand_in(method: Method) -> Option<Native> {
    let is_load = method.owner.assembly.is_corelib() && crate::binding::native_name(&method) == LOAD;
    (is_load && method.signature().ok()?.returns.size() == 4).then(|| {
        Native::new(move |thread, arguments| {
            let function = libraries::resolve(thread, method, SHIM, LOAD)?;
            // SAFETY: that is the shim's function, and the result is a 32-bit integer.
            unsafe { arguments.write(0, thread.blocking(|| load(function))) };
            Ok(())
        })
    })
}

/// Loads ICU on this thread, unless the settings do without the system's. A failure is left for the program to meet.
pub fn preload(framework: &Path, properties: &[(String, String)]) {
    let setting = |name: &str| {
        let variable = std::env::var(format!("DOTNET_{}", name.to_uppercase().replace('.', "_")));
        let property = properties.iter().find(|property| property.0 == name).map(|property| property.1.clone());
        variable.ok().into_iter().chain(property)
    };
    let is_invariant = setting("System.Globalization.Invariant").any(|on| on == "1" || on.eq_ignore_ascii_case("true"));
    if is_invariant || setting("System.Globalization.AppLocalIcu").next().is_some() {
        return;
    }
    PRELOAD.call_once(|| {
        // SAFETY: this is the framework's own library, and its function.
        unsafe {
            let shim = Handle::open(Some(framework.join(format!("{SHIM}.so"))), RTLD_LAZY);
            shim.ok().and_then(|shim| libraries::export(shim.into_raw() as usize, LOAD)).map(|function| load(function));
        }
    });
}

/// Waits for [`preload`] if it has begun, and calls it off if not.
pub fn end_preload() {
    PRELOAD.call_once(|| ());
}

/// As [`end_preload`], but it never waits: it tells whether the preloading is over.
pub(crate) fn try_end_preload() -> bool {
    let is_under_way = PRELOAD.state() == OnceState::InProgress;
    if !is_under_way {
        end_preload();
    }
    !is_under_way
}
