//! How an instance is set up.

use crate::api::ilrun_api;
use crate::error::{ilrun_status, mismatch};
use crate::foreign::{Data, ilrun_finalizer, ilrun_text, required};
use ilrun::{Cache, Options, Result, Tier};
use std::ffi::c_void;
use std::io;
use std::sync::Arc;

/// The settings of an instance.
pub struct ilrun_options(pub Options);

pub type ilrun_tier = u32;
/// The interpreter at first, and compiled code for what gets hot. This is the default.
pub const ILRUN_TIER_TIERED: ilrun_tier = 0;
pub const ILRUN_TIER_INTERP: ilrun_tier = 1;
pub const ILRUN_TIER_JIT: ilrun_tier = 2;

pub type ilrun_cache = u32;
/// In the engine, and in ilrun's cache folder for later processes. This is the default.
pub const ILRUN_CACHE_DISK: ilrun_cache = 0;
/// Only in the engine.
pub const ILRUN_CACHE_MEMORY: ilrun_cache = 1;
pub const ILRUN_CACHE_OFF: ilrun_cache = 2;

/// As `read` and `write`: each gives the number of bytes that it moved, or a negative one if it failed.
pub type ilrun_reader = Option<extern "C" fn(data: *mut c_void, buffer: *mut c_void, size: usize) -> isize>;
pub type ilrun_writer = Option<extern "C" fn(data: *mut c_void, buffer: *const c_void, size: usize) -> isize>;

struct Stream<Buffer>(extern "C" fn(*mut c_void, Buffer, usize) -> isize, Arc<Data>);

impl<Buffer> Stream<Buffer> {
    fn transfer(&self, buffer: Buffer, size: usize) -> io::Result<usize> {
        let count = usize::try_from(self.0(self.1.pointer(), buffer, size)).ok().filter(|&count| count <= size);
        count.ok_or_else(|| io::Error::other("the host's console has failed"))
    }
}

impl io::Read for Stream<*mut c_void> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.transfer(buffer.as_mut_ptr().cast(), buffer.len())
    }
}

impl io::Write for Stream<*const c_void> {
    fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
        self.transfer(buffer.as_ptr().cast(), buffer.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl ilrun_options {
    fn change(&mut self, change: impl FnOnce(Options) -> Options) {
        self.0 = change(std::mem::take(&mut self.0));
    }
}

fn try_change(options: Option<&mut ilrun_options>, change: impl FnOnce(Options) -> Result<Options>) -> ilrun_status {
    ilrun_status::of(|| {
        let options = required(options, "options")?;
        options.0 = change(options.0.clone())?;
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn ilrun_options_new() -> Box<ilrun_options> {
    Box::new(ilrun_options(Options::new()))
}

/// The functions that the script may call.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_options_api(options: &mut ilrun_options, api: &ilrun_api) {
    options.change(|options| options.api(&api.0));
}

#[unsafe(no_mangle)]
pub extern "C" fn ilrun_options_tier(options: Option<&mut ilrun_options>, tier: ilrun_tier) -> ilrun_status {
    try_change(options, |options| match tier {
        ILRUN_TIER_TIERED => Ok(options.tier(Tier::Tiered)),
        ILRUN_TIER_INTERP => Ok(options.tier(Tier::Interp)),
        ILRUN_TIER_JIT => Ok(options.tier(Tier::Jit)),
        _ => Err(mismatch(format!("{tier} is no tier"))),
    })
}

/// Where what the instance prepares and compiles is kept for later ones.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_options_cache(options: Option<&mut ilrun_options>, cache: ilrun_cache) -> ilrun_status {
    try_change(options, |options| match cache {
        ILRUN_CACHE_DISK => Ok(options.cache(Cache::Disk)),
        ILRUN_CACHE_MEMORY => Ok(options.cache(Cache::Memory)),
        ILRUN_CACHE_OFF => Ok(options.cache(Cache::Off)),
        _ => Err(mismatch(format!("{cache} is no kind of cache"))),
    })
}

/// How many calls make a method hot, and how many iterations a loop.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_options_thresholds(options: &mut ilrun_options, calls: u32, iterations: u32) {
    options.change(|options| options.tier_threshold(calls).osr_threshold(iterations));
}

/// Gives each call this much time. One that runs past it ends with an error, and the instance lives on.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_options_budget(options: &mut ilrun_options, microseconds: u64) {
    options.0 = std::mem::take(&mut options.0).budget(std::time::Duration::from_micros(microseconds));
}

/// Caps the managed heap. Past it the script gets an `OutOfMemoryException`.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_options_max_heap(options: &mut ilrun_options, bytes: usize) {
    options.change(|options| options.max_heap(bytes));
}

/// Lets the class library install its process-wide signal handlers, which outlive the instance.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_options_own_signals(options: &mut ilrun_options, own_signals: bool) {
    options.change(|options| options.own_signals(own_signals));
}

/// Where assemblies that the framework lacks are looked for. The default is the folder of the host's executable.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_options_base_directory(
    options: Option<&mut ilrun_options>,
    folder: ilrun_text,
) -> ilrun_status {
    try_change(options, |options| Ok(options.base_directory(required(folder.path(), "folder")?)))
}

/// Lets an editor attach through a Unix socket at this path, which only the process's user can use.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_options_debug_socket(options: Option<&mut ilrun_options>, path: ilrun_text) -> ilrun_status {
    try_change(options, |options| Ok(options.debug_socket(required(path.path(), "path")?)))
}

/// Opens the process's diagnostics port for .NET's tools. Only one instance can have it at a time.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_options_diagnostics_port(options: &mut ilrun_options, is_open: bool) {
    options.change(|options| options.diagnostics_port(is_open));
}

/// Sets a property of `AppContext`.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_options_property(
    options: Option<&mut ilrun_options>,
    name: ilrun_text,
    value: ilrun_text,
) -> ilrun_status {
    try_change(options, |options| Ok(options.property(name.required("name")?, value.required("value")?)))
}

/// Redirects `System.Console`. A stream whose function is NULL stays the process's.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_options_console(
    options: &mut ilrun_options,
    input: ilrun_reader,
    output: ilrun_writer,
    error: ilrun_writer,
    data: *mut c_void,
    finalizer: ilrun_finalizer,
) {
    let data = Arc::new(Data::new(data, finalizer));
    if let Some(read) = input {
        options.change(|options| options.stdin(Stream(read, data.clone())));
    }
    if let Some(write) = output {
        options.change(|options| options.stdout(Stream(write, data.clone())));
    }
    if let Some(write) = error {
        options.change(|options| options.stderr(Stream(write, data.clone())));
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn ilrun_options_free(options: Option<Box<ilrun_options>>) {
    drop(options);
}
