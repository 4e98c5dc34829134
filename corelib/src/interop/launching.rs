//! Stands in for the two imports through which a [`Launcher`] has its say: that which gives the process's path, and that
//! which starts a child.
//!
//! A program that starts `Environment.ProcessPath` means itself, but its apphost would load CoreCLR. Every `Process.Start`
//! ends in one import, so the command is exchanged there. What a shell or native code starts is out of reach.

use crate::Library;
use crate::process::Launcher;
use ilrun_vm::{Arguments, Method, Native, Result, Thread};
use std::ffi::{CStr, CString, OsStr, OsString, c_char};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

/// Wraps an import, if it is one of the two.
pub fn wrap(method: Method, real: Native) -> Native {
    let Some(launcher) = &Library::of_runtime(method.runtime()).launcher else { return real };
    let shape = || method.signature().ok().map(|signature| (signature.slots.len(), signature.returns.size()));
    match (crate::binding::native_name(&method), launcher.process_path()) {
        ("SystemNative_GetProcessPath", Some(path)) if shape() == Some((0, 8)) => {
            let path = [path.as_os_str().as_bytes(), b"\0"].concat();
            Native::new(move |_, arguments| {
                // SAFETY: the result is a C string, which the caller frees.
                unsafe { arguments.write(0, super::copy_to_c_heap(&path) as usize) };
                Ok(())
            })
        }
        ("SystemNative_ForkAndExecProcess", _) if shape() == Some((16, 4)) => {
            let launcher = launcher.clone();
            // SAFETY: the arguments are that import's.
            Native::new(move |thread, arguments| unsafe { start(thread, arguments, &*launcher, &real) })
        }
        _ => real,
    }
}

/// # Safety
/// The arguments are those of `real`, and begin with a path and a list of words, as those of `execv` do.
unsafe fn start(thread: &Thread, arguments: Arguments, launcher: &dyn Launcher, real: &Native) -> Result<()> {
    // SAFETY: the caller's promise. The list ends with a null.
    let (program, words) = unsafe {
        let text = |text: *const c_char| OsStr::from_bytes(CStr::from_ptr(text).to_bytes()).to_owned();
        let list = arguments.read::<*const *const c_char>(8);
        let words = (0..).map(|index| list.add(index).read()).take_while(|word| !word.is_null());
        (text(arguments.read(0)), words.skip(1).map(text).collect::<Vec<OsString>>())
    };
    let command = thread.blocking(|| launcher.substitute(Path::new(&program), &words)).unwrap_or_default();
    let command: Vec<_> = command.into_iter().flat_map(|word| CString::new(word.into_vec())).collect();
    let list: Vec<_> = command.iter().map(|word| word.as_ptr() as usize).chain([0]).collect();
    // SAFETY: the new path and list outlast the call.
    unsafe {
        if !command.is_empty() {
            arguments.write(0, list[0]);
            arguments.write(8, list.as_ptr() as usize);
        }
        real.call(thread, arguments)
    }
}
