//! Converts between the runtime's assembly names and CoreLib's.

use crate::arguments::{Out, Utf16};
use ilrun_vm::{AssemblyName, Object, Passed, Result, Thread};

/// CoreLib's `NativeAssemblyNameParts`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct NameParts {
    name: Utf16,
    version: [u16; 4],
    culture: Utf16,
    key: Out<u8>,
    key_length: u32,
    flags: u32,
}

impl NameParts {
    pub fn name(self) -> AssemblyName {
        AssemblyName {
            name: self.name.text().unwrap_or_default(),
            version: self.version,
            culture: self.culture.text(),
            // SAFETY: CoreLib passed the address of that many.
            key: (!self.key.is_null()).then(|| unsafe { self.key.slice(self.key_length as usize) }.to_vec()),
            flags: self.flags,
        }
    }
}

/// A managed `AssemblyName`.
pub fn name_object(thread: &Thread, name: &AssemblyName) -> Result<Object> {
    let wide = |text: &str| text.encode_utf16().chain([0]).collect::<Vec<u16>>();
    let (simple, culture) = (wide(&name.name), wide(name.culture.as_deref().unwrap_or_default()));
    let key = name.key.as_deref();
    let version = name.version.iter().rev().fold(0, |packed, &part| packed << 16 | usize::from(part));
    // The words of a `NameParts`.
    let parts = [
        simple.as_ptr() as usize,
        version,
        name.culture.as_ref().map_or(0, |_| culture.as_ptr() as usize),
        key.map_or(0, |key| key.as_ptr() as usize),
        key.map_or(0, <[u8]>::len) | (name.flags as usize) << 32,
    ];
    let class = thread.runtime().corelib_type("System.Reflection", "AssemblyName")?;
    let (constructor, object) =
        (class.find_method_where(".ctor", 1, |types| types[0].is_type_desc())?, thread.new_object(class)?);
    // SAFETY: the parts are a `NativeAssemblyNameParts`, and outlast the call with what they point at.
    thread.call(constructor, &[object.into(), unsafe { Passed::pointer(parts.as_ptr()) }]).map(|_| object)
}
