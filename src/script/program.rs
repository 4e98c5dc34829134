//! Runs an assembly as a program.

use crate::{Assembly, Error, ErrorKind, Instance, Result};
use ilrun_metadata::Table;
use ilrun_tiering::Tiers;
use ilrun_vm::{Method, Stop};
use std::sync::mpsc;

/// Crossing between the tiers takes more stack than a plain call, so `Main` gets more than dotnet's 8 MiB.
const MAIN_STACK_SIZE: usize = 64 << 20;

impl Assembly {
    /// Runs `Main` on a thread of its own, waits for the program to end, and gives its exit status. As a process does,
    /// the instance ends with it. The time limit covers the whole run, even if `Main` is blocked in native code.
    pub fn run_main(&self, args: &[String]) -> Result<i32> {
        self.owner.with(|instance| {
            if let Some(fault) = instance.fault() {
                return Err(fault);
            }
            let entry = entry_point(self.inner).map_err(|cause| {
                let path = Some(&self.inner.file.path).filter(|path| !path.as_os_str().is_empty());
                let name = path.map_or_else(|| self.name().to_owned(), |path| path.display().to_string());
                Error::new(ErrorKind::Load, format!("cannot run {name}: {cause}"))
            })?;
            let _timed = instance.host().deadlines.start(&instance.runtime)?;
            Tiers::of(&instance.runtime).expect(entry);
            start(instance, self.inner, entry, args.to_vec())
                .map_err(|cause| Error::new(ErrorKind::System, format!("cannot start the main thread: {cause}")))?;
            match instance.runtime.wait_until_stopped() {
                Stop::Exit(status) => Ok(status),
                _ => Err(instance.stop_error()),
            }
        })
    }
}

/// Starts the main thread. It is not joined, since another thread may end the program while it waits for input.
fn start(instance: &Instance, app: ilrun_vm::Assembly, entry: Method, args: Vec<String>) -> std::io::Result<()> {
    let runtime = instance.runtime.clone();
    let (failure, failures) = mpsc::channel();
    let main = move || match runtime.attach() {
        Ok(thread) => {
            drop(failure);
            ilrun_corelib::run_main(&thread, app, entry, &args);
        }
        Err(cause) => _ = failure.send(cause),
    };
    std::thread::Builder::new().name("main".to_owned()).stack_size(MAIN_STACK_SIZE).spawn(main)?;
    failures.recv().map_or(Ok(()), Err)
}

fn entry_point(app: ilrun_vm::Assembly) -> ilrun_vm::Result<Method> {
    let token = app.image().entry_point().filter(|token| token.table() == Some(Table::MethodDef) && !token.is_nil());
    let token = token
        .ok_or_else(|| ilrun_vm::Error::bad_image("it has no entry point. Run the program that uses this library."))?;
    app.method_def(token.row())
}
