//! Names compiled code for Linux `perf`, which reads a line for each function from a file named after the process.

use ilrun_vm::events::{Event, Observer};
use parking_lot::Mutex;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

pub struct PerfMap(Mutex<Output>);

struct Output {
    file: File,
    written: io::Result<()>,
}

impl PerfMap {
    /// `perf` looks nowhere else, whatever `TMPDIR` says.
    pub fn path() -> PathBuf {
        format!("/tmp/perf-{}.map", std::process::id()).into()
    }

    pub fn create() -> io::Result<PerfMap> {
        // What an earlier process of this number left is replaced, and never written through: it could be a link.
        let _ = fs::remove_file(Self::path());
        Ok(PerfMap(Mutex::new(Output { file: File::create_new(Self::path())?, written: Ok(()) })))
    }

    /// Tells whether every line was written.
    pub fn finish(&self) -> io::Result<()> {
        std::mem::replace(&mut self.0.lock().written, Ok(()))
    }
}

impl Observer for PerfMap {
    fn observe(&self, event: Event) {
        let Event::Compiled(code, _) = event else { return };
        let name = code.unit.to_string().replace(char::is_control, " ");
        let line = format!("{:x} {:x} {name}\n", code.addresses.start, code.addresses.len());
        let output = &mut *self.0.lock();
        if output.written.is_ok() {
            output.written = output.file.write_all(line.as_bytes());
        }
    }
}
