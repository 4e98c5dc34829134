//! The build of ilrun that is running, which may be part of a host's executable or a library of its own.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::hash::Hash;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::sync::LazyLock;
use xxhash_rust::xxh3::Xxh3Default;

/// A hash of all that decides what is made of the same assemblies. An archive serves only a runtime with its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key(pub(crate) u128);

impl Key {
    /// That of this build and processor with these settings. There is none if the build cannot be told from others.
    pub fn new(settings: impl Hash) -> Option<Key> {
        let mut hasher = Xxh3Default::new();
        (BUILD.as_ref()?.identity.as_ref()?, settings).hash(&mut hasher);
        ilrun_jit::hash_processor(&mut hasher);
        Some(Key(hasher.digest128()))
    }
}

struct Build {
    identity: Option<Vec<u8>>,
    code: Range<usize>,
}

static BUILD: LazyLock<Option<Build>> = LazyLock::new(|| {
    let mut found = None::<Build>;
    // SAFETY: the callback takes its data to be just this.
    unsafe { libc::dl_iterate_phdr(Some(look_at), (&raw mut found).cast()) };
    found
});

/// Where a function is within this build's code, if it is part of that.
pub(crate) fn offset_of(function: usize) -> Option<u32> {
    let code = &BUILD.as_ref()?.code;
    code.contains(&function).then(|| (function - code.start).try_into().ok())?
}

pub(crate) fn function_at(offset: u32) -> usize {
    BUILD.as_ref().expect("there is a key, and so a build").code.start + offset as usize
}

/// # Safety
/// It is called by `dl_iterate_phdr`, with an `Option<Build>` to fill in.
unsafe extern "C" fn look_at(object: *mut libc::dl_phdr_info, _: usize, found: *mut c_void) -> c_int {
    // SAFETY: the caller's promise. An object's segments are mapped where its headers say, and this one stays loaded.
    unsafe {
        let object = &*object;
        let segments = std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into());
        let of_kind = |kind| {
            let start = |segment: &libc::Elf64_Phdr| (object.dlpi_addr + segment.p_vaddr) as usize;
            segments
                .iter()
                .filter(move |it| it.p_type == kind)
                .map(move |it| start(it)..start(it) + it.p_memsz as usize)
        };
        let Some(code) = of_kind(libc::PT_LOAD).find(|code| code.contains(&ilrun_vm::exit_stub())) else { return 0 };
        let mut notes = of_kind(libc::PT_NOTE).map(|it| std::slice::from_raw_parts(it.start as *const u8, it.len()));
        let identity = notes.find_map(build_id).or_else(|| file_identity(CStr::from_ptr(object.dlpi_name)));
        *found.cast() = Some(Build { identity, code });
    }
    1
}

/// The hash that the linker has made of the whole file.
fn build_id(mut notes: &[u8]) -> Option<Vec<u8>> {
    const BUILD_ID: usize = 3;
    loop {
        let (header, rest) = notes.split_first_chunk::<12>()?;
        let [name_size, size, kind] = [0, 1, 2].map(|at| u32::from_ne_bytes(header.as_chunks().0[at]) as usize);
        let (name, rest) = rest.split_at_checked(name_size.next_multiple_of(4))?;
        if kind == BUILD_ID && name == b"GNU\0" {
            return Some(rest.get(..size)?.to_vec());
        }
        notes = rest.get(size.next_multiple_of(4)..)?;
    }
}

/// For an executable that was linked without a build ID. A library's file may have been replaced since it was loaded.
fn file_identity(name: &CStr) -> Option<Vec<u8>> {
    let is_executable = OsStr::from_bytes(name.to_bytes()).is_empty();
    let file = std::fs::metadata("/proc/self/exe").ok().filter(|_| is_executable)?;
    Some(crate::encode(&(file.dev(), file.ino(), file.size(), file.ctime(), file.ctime_nsec())))
}
