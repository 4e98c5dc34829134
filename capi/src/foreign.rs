//! What C hands over. The header says what each must be, and Rust code makes none of them.
//!
//! That is why their methods can be safe. Each type's fields are private, so a value can only have come in as an argument
//! of an exported function, under the promise that the header asks of the host. What can be checked is: a null pointer
//! or text that is not UTF-8 becomes an error that names the parameter.

use crate::error::mismatch;
use ilrun::Result;
use ilrun::internal::HostValue;
use std::ffi::{CStr, OsStr, c_char, c_void};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// Text that ends with a zero. It is UTF-8, unless it is a path.
#[repr(transparent)]
pub struct ilrun_text(*const c_char);

impl ilrun_text {
    pub fn bytes(&self) -> Option<&[u8]> {
        // SAFETY: the host's promise.
        (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) }.to_bytes())
    }

    pub fn path(&self) -> Option<&Path> {
        self.bytes().map(|bytes| OsStr::from_bytes(bytes).as_ref())
    }

    pub fn optional(&self, name: &str) -> Result<Option<&str>> {
        self.bytes().map(|bytes| utf8(bytes, name)).transpose()
    }

    pub fn required(&self, name: &str) -> Result<&str> {
        required(self.optional(name)?, name)
    }
}

pub fn utf8<'a>(bytes: &'a [u8], name: &str) -> Result<&'a str> {
    str::from_utf8(bytes).map_err(|_| mismatch(format_args!("`{name}` is not UTF-8")))
}

pub fn required<T>(pointer: Option<T>, name: &str) -> Result<T> {
    pointer.ok_or_else(|| mismatch(format_args!("`{name}` is NULL")))
}

/// # Safety
/// Unless it is null, `start` points at `count` items that last for `'a`.
pub unsafe fn slice<'a, T>(start: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    let start = required((!start.is_null()).then_some(start), name)?;
    // SAFETY: the caller's promise.
    Ok(unsafe { std::slice::from_raw_parts(start, count) })
}

/// Puts a new handle in `place`, or null if there is an error.
pub fn create<T>(place: Option<&mut MaybeUninit<Option<Box<T>>>>, make: impl FnOnce() -> Result<T>) -> Result<()> {
    let place = required(place, "result")?.write(None);
    *place = Some(Box::new(make()?));
    Ok(())
}

/// Frees the `data` that came with it, when ilrun has no more use for that. It may be NULL.
pub type ilrun_finalizer = Option<extern "C" fn(data: *mut c_void)>;

/// A pointer of the host's.
pub struct Data {
    pointer: *mut c_void,
    finalizer: ilrun_finalizer,
    /// How much memory the finalizer would free.
    pub size: AtomicUsize,
}

impl HostValue for Data {
    fn size(&self) -> usize {
        self.size.load(Relaxed)
    }
}

// SAFETY: the header says that callbacks run on any thread.
unsafe impl Send for Data {}
// SAFETY: as above.
unsafe impl Sync for Data {}

impl Data {
    pub fn new(pointer: *mut c_void, finalizer: ilrun_finalizer) -> Data {
        Data { pointer, finalizer, size: 0.into() }
    }

    pub fn pointer(&self) -> *mut c_void {
        self.pointer
    }
}

impl Drop for Data {
    fn drop(&mut self) {
        self.finalizer.inspect(|finalize| finalize(self.pointer));
    }
}

/// Text for C to read, cut short at any zero in it.
pub fn terminated(text: &str) -> std::ffi::CString {
    std::ffi::CString::new(text.split('\0').next().unwrap_or_default()).unwrap_or_default()
}
