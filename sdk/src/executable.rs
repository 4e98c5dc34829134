//! Tells apart the native executables that the SDK builds, and finds the assembly that an apphost launches.
//!
//! An *apphost* is the small launcher beside `app.dll`. The SDK makes it by copying a blank one and writing the
//! assembly's path into a zeroed field. A single-file application is an apphost with its files appended, and a
//! NativeAOT one has no IL at all. Neither of those can be run, so each is recognised only to be named in the error.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use memchr::memmem;

use crate::error::IoContext;
use crate::{Error, Result};

const ELF: &[u8] = b"\x7FELF";
/// Every apphost has these bytes, after the offset of the files bundled into it, or zero.
const BUNDLE_MARK: &[u8] = b"\x8B\x12\x02\xB9\x6A\x61\x20\x38\x72\x7B\x93\x02\x14\xD7\xA0\x32";
/// The size of the zeroed field into which the SDK writes the assembly's path.
const PATH_FIELD_SIZE: usize = 1024;
/// The section that holds the code of a NativeAOT program.
const NATIVE_AOT_SECTION: &[u8] = b"__managedcode\0";
/// The host's own code comes first, and ends well before this.
const MOST_READ: u64 = 256 << 20;

/// The file to load for a program: the assembly that it launches if it is an apphost, and else itself. A link is
/// followed, since the program's settings and libraries lie beside the real file.
pub fn assembly_of(program: &Path) -> Result<PathBuf> {
    let assembly = launched_through(program)?;
    if assembly.is_symlink() { assembly.canonicalize().trying_to("read", &assembly) } else { Ok(assembly) }
}

fn launched_through(program: &Path) -> Result<PathBuf> {
    if program.extension() == Some("dll".as_ref()) {
        return Ok(program.to_owned());
    }
    let (file, mut bytes) = (File::open(program).trying_to("read", program)?, Vec::new());
    (&file).take(ELF.len() as u64).read_to_end(&mut bytes).trying_to("read", program)?;
    if bytes != ELF {
        return Ok(program.to_owned());
    }
    file.take(MOST_READ).read_to_end(&mut bytes).trying_to("read", program)?;

    let kind = match memmem::find(&bytes, BUNDLE_MARK) {
        Some(mark) if !bytes[..mark].ends_with(&[0; 8]) => "a single-file application",
        Some(_) => match launched_by(&bytes) {
            // Like the apphost itself, look beside the file that a link leads to.
            Some(name) => return Ok(program.canonicalize().trying_to("read", program)?.with_file_name(name)),
            None => "an apphost that names no assembly",
        },
        None if memmem::find(&bytes, NATIVE_AOT_SECTION).is_some() => "a NativeAOT executable",
        None => "a native executable",
    };
    Err(Error::Executable { path: program.to_owned(), kind })
}

fn launched_by(apphost: &[u8]) -> Option<&OsStr> {
    memmem::find_iter(apphost, b".dll\0").find_map(|at| {
        let start = memchr::memrchr(0, &apphost[..at])? + 1;
        let (name, padding) = apphost.get(start..start + PATH_FIELD_SIZE)?.split_at_checked(at + 4 - start)?;
        padding.iter().all(|&byte| byte == 0).then(|| OsStr::from_bytes(name))
    })
}
