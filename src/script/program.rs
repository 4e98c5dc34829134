//! Runs an assembly as a program.

use crate::{Assembly, Error, ErrorKind, Instance, Result};
use ilrun_corelib::main_stack_size;
use ilrun_metadata::Table;
use ilrun_tiering::Tiers;
use ilrun_vm::{Method, Stop};
use std::convert::Infallible;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc;

/// What a first thread usually has, since this one does the work that would be left to that.
const ENDER_STACK_SIZE: usize = 8 << 20;

impl Assembly {
    /// Runs `Main` on a thread of its own, waits for the program to end, and gives its exit status. As a process does,
    /// the instance ends with it. The time limit covers the whole run, even if `Main` is blocked in native code.
    pub fn run_main(&self, args: &[String]) -> Result<i32> {
        self.with_entry_point(|instance, entry| {
            start(instance, self.inner, entry, args.to_vec()).map_err(cannot_start)?;
            outcome(instance)
        })
    }

    pub(crate) fn run_main_here(
        &self,
        args: &[String],
        end: impl FnOnce(Result<i32>) -> Infallible + Send,
    ) -> Result<Infallible> {
        self.with_entry_point(|instance, entry| {
            let (runtime, app) = (&instance.runtime, self.inner);
            // Only the first visit can fail, and it must do so before anything waits for the program.
            ilrun_vm::prepare_to_visit(main_stack_size()).and_then(|()| runtime.visit(|_| ())).map_err(cannot_start)?;
            std::thread::scope(|scope| {
                let ender = std::thread::Builder::new().name("ilrun exit".to_owned()).stack_size(ENDER_STACK_SIZE);
                let ender = ender.spawn_scoped(scope, || end(outcome(instance))).map_err(cannot_start)?;
                // A panic stops the runtime, which the other thread reports.
                let main = || runtime.visit(|thread| ilrun_corelib::run_main(thread, app, entry, args));
                _ = catch_unwind(AssertUnwindSafe(main));
                ender.join().map_err(|panic| resume_unwind(panic))
            })
        })
    }

    /// Runs `action` under the time limit.
    fn with_entry_point<T>(&self, action: impl FnOnce(&Instance, Method) -> Result<T>) -> Result<T> {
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
            action(instance, entry)
        })
    }
}

fn cannot_start(cause: std::io::Error) -> Error {
    Error::new(ErrorKind::System, format!("cannot start the main thread: {cause}"))
}

/// Waits for the program to end.
fn outcome(instance: &Instance) -> Result<i32> {
    match instance.runtime.wait_until_stopped() {
        Stop::Exit(status) => Ok(status),
        _ => Err(instance.stop_error()),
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
    std::thread::Builder::new().name("main".to_owned()).stack_size(main_stack_size()).spawn(main)?;
    failures.recv().map_or(Ok(()), Err)
}

fn entry_point(app: ilrun_vm::Assembly) -> ilrun_vm::Result<Method> {
    let token = app.image().entry_point().filter(|token| token.table() == Some(Table::MethodDef) && !token.is_nil());
    let token = token
        .ok_or_else(|| ilrun_vm::Error::bad_image("it has no entry point. Run the program that uses this library."))?;
    app.method_def(token.row())
}
