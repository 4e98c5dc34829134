//! Redirects `System.Console` by standing in for its imports.
//!
//! The class library duplicates each standard descriptor, and uses the copy. For a redirected one it gets `/dev/null`,
//! and its reads and writes of that go to the host's stream.

use super::closure::outside;
use ilrun_vm::{Arguments, Error, Implementation, Method, Native, Result, Thread};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::IntoRawFd;
use std::sync::Arc;

#[derive(Clone)]
pub enum Stream {
    Input(Arc<Mutex<dyn Read + Send>>),
    Output(Arc<Mutex<dyn Write + Send>>),
}

impl std::fmt::Debug for Stream {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("Stream")
    }
}

pub struct Console {
    standard: [Option<Stream>; 3],
    copies: Mutex<FxHashMap<i32, Stream>>,
}

impl Console {
    pub fn new(standard: [Option<Stream>; 3]) -> Option<Arc<Console>> {
        standard.iter().any(Option::is_some).then(|| Arc::new(Console { standard, copies: Mutex::default() }))
    }

    pub fn bind(self: &Arc<Self>, method: Method) -> Result<Option<Implementation>> {
        let assembly = method.owner.assembly;
        let import = assembly.image().impl_map_of(method.row).filter(|_| assembly.name() == "System.Console");
        let serve = match import.map(|import| import.name) {
            Some("SystemNative_Dup") => Console::duplicate,
            Some("SystemNative_IsATty") => Console::is_terminal,
            Some("SystemNative_Read" | "SystemNative_Write") => Console::transfer,
            _ => return Ok(None),
        };
        let Some(Implementation::Native(real)) = method.runtime().library.bind(method)? else { return Ok(None) };
        let console = self.clone();
        Ok(Some(Implementation::Native(Native::new(move |thread, arguments| {
            // SAFETY: each of these imports takes a descriptor first.
            serve(&console, thread, unsafe { arguments.read(0) }, arguments, &real)
        }))))
    }

    fn standard(&self, descriptor: i32) -> Option<&Stream> {
        self.standard.get(usize::try_from(descriptor).ok()?)?.as_ref()
    }

    fn duplicate(&self, thread: &Thread, descriptor: i32, arguments: Arguments, real: &Native) -> Result<()> {
        let Some(stream) = self.standard(descriptor) else {
            // SAFETY: this stands in for the same method.
            unsafe { real.call(thread, arguments) }?;
            // SAFETY: the result is a descriptor, whose number a redirected stream may have had before.
            self.copies.lock().remove(&unsafe { arguments.read(0) });
            return Ok(());
        };
        let copy = File::options().read(true).write(true).open("/dev/null").map_err(failed)?.into_raw_fd();
        self.copies.lock().insert(copy, stream.clone());
        // SAFETY: the result is a native integer.
        unsafe { arguments.write(0, copy as isize) };
        Ok(())
    }

    fn is_terminal(&self, thread: &Thread, descriptor: i32, arguments: Arguments, real: &Native) -> Result<()> {
        if self.standard(descriptor).is_none() {
            // SAFETY: this stands in for the same method.
            return unsafe { real.call(thread, arguments) };
        }
        // SAFETY: the result is a 32-bit integer.
        unsafe { arguments.write(0, 0_i32) };
        Ok(())
    }

    fn transfer(&self, thread: &Thread, descriptor: i32, arguments: Arguments, real: &Native) -> Result<()> {
        let Some(stream) = self.copies.lock().get(&descriptor).cloned() else {
            // SAFETY: this stands in for the same method.
            return unsafe { real.call(thread, arguments) };
        };
        // SAFETY: a buffer and its size follow, and the caller keeps the buffer alive.
        let (start, size) = unsafe { (arguments.read::<*mut u8>(8), arguments.read::<u32>(16) as usize) };
        let count = outside(thread, || match stream {
            _ if size == 0 => Ok(0),
            // SAFETY: as above.
            Stream::Input(input) => input.lock().read(unsafe { std::slice::from_raw_parts_mut(start, size) }),
            Stream::Output(output) => {
                let mut output = output.lock();
                // SAFETY: as above.
                output
                    .write_all(unsafe { std::slice::from_raw_parts(start, size) })
                    .and_then(|()| output.flush())
                    .map(|()| size)
            }
        })?;
        // SAFETY: the result is a 32-bit integer.
        unsafe { arguments.write(0, count.map_err(failed)?.min(size) as i32) };
        Ok(())
    }
}

fn failed(cause: io::Error) -> Error {
    Error::raise("System.IO.IOException", cause.to_string())
}
