//! Loads ICU, which belongs to the process and not to a runtime.
//!
//! The framework's shim searches for ICU through static variables, so two searches must not overlap. One is enough, and
//! it takes a quarter of a short program's time, so another thread may make it ahead of the program.
//!
//! Nearly every program has the class library load ICU, and many never call it. Where an earlier run has shown that, and
//! the file that it found is still there, the search is [put off](put_off) until the first call.

use super::libraries;
use ilrun_vm::{Error, Method, Native, Result, Thread};
use libloading::os::unix::{Library as Handle, RTLD_LAZY};
use parking_lot::{Mutex, Once, OnceState};
use std::ffi::{CStr, c_int, c_void};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

const SHIM: &str = "libSystem.Globalization.Native";
const PREFIX: &str = "GlobalizationNative_";
const LOAD: &str = "GlobalizationNative_LoadICU";

/// What each shim's function has answered, by its address. Shims are never unloaded.
static ANSWERS: Mutex<Vec<(usize, i32)>> = Mutex::new(Vec::new());
/// It is over, or called off, before any program opens a library.
static PRELOAD: Once = Once::new();
static IS_PUT_OFF: AtomicBool = AtomicBool::new(false);
/// Whether the class library has been told that ICU is there, though no search has been made.
static IS_OWED: AtomicBool = AtomicBool::new(false);
static WAS_CALLED: AtomicBool = AtomicBool::new(false);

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
            IS_OWED.store(IS_PUT_OFF.load(Relaxed), Relaxed);
            let answer = if IS_OWED.load(Relaxed) { 1 } else { load_for(thread, method)? };
            // SAFETY: the result is a 32-bit integer.
            unsafe { arguments.write(0, answer) };
            Ok(())
        })
    })
}

fn load_for(thread: &Thread, import: Method) -> Result<i32> {
    let function = libraries::resolve(thread, import, SHIM, LOAD)?;
    // SAFETY: that is the shim's function.
    Ok(thread.blocking(|| unsafe { load(function) }))
}

/// Comes before the first call of any import. If a search that was put off fails, this ends the program as the class
/// library would have.
pub(super) fn before_linking(thread: &Thread, import: Method, name: &str) -> Result<()> {
    if !name.starts_with(PREFIX) {
        return Ok(());
    }
    WAS_CALLED.store(true, Relaxed);
    if IS_OWED.load(Relaxed) && load_for(thread, import)? == 0 {
        let runtime = thread.runtime();
        let settings = runtime.corelib_type("System.Globalization", "GlobalizationMode")?.find_nested("Settings")?;
        let settings = settings.ok_or_else(|| Error::unimplemented("a class library without ICU's settings"))?;
        let message = thread.call_for_object(settings.find_method("GetIcuLoadFailureMessage", 0)?, &[])?;
        thread.call(runtime.corelib_type("System", "Environment")?.find_method("FailFast", 1)?, &[message.into()])?;
    }
    Ok(())
}

/// Leaves the search to the first call, if this file of ICU's is still there. Tells whether it is.
pub fn put_off(found_earlier: &Path) -> bool {
    IS_PUT_OFF.store(found_earlier.is_file(), Relaxed);
    IS_PUT_OFF.load(Relaxed)
}

pub fn was_called() -> bool {
    WAS_CALLED.load(Relaxed)
}

/// The file that the search has found.
pub fn file() -> Option<PathBuf> {
    unsafe extern "C" fn look_at(object: *mut libc::dl_phdr_info, _: usize, found: *mut c_void) -> c_int {
        // SAFETY: a loaded object has a name, and the data is what is passed below.
        let (name, found) = unsafe { (CStr::from_ptr((*object).dlpi_name), &mut *found.cast::<Option<PathBuf>>()) };
        *found = name.to_str().ok().filter(|name| name.contains("/libicuuc.so")).map(PathBuf::from);
        found.is_some().into()
    }
    let mut found = None::<PathBuf>;
    if ANSWERS.try_lock().is_some_and(|answers| answers.iter().any(|&(_, answer)| answer != 0)) {
        // SAFETY: the callback takes its data to be just this.
        unsafe { libc::dl_iterate_phdr(Some(look_at), (&raw mut found).cast()) };
    }
    found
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

pub fn is_preloading() -> bool {
    PRELOAD.state() == OnceState::InProgress
}

/// Waits for [`preload`] if it has begun, and calls it off if not.
pub fn end_preload() {
    PRELOAD.call_once(|| ());
}

/// As [`end_preload`], but it never waits: it tells whether the preloading is over.
pub(crate) fn try_end_preload() -> bool {
    let is_under_way = is_preloading();
    if !is_under_way {
        end_preload();
    }
    !is_under_way
}
