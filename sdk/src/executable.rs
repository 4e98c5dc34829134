//! Tells apart the native executables that the SDK builds, and finds the assembly that an apphost launches.
//!
//! An *apphost* is the small launcher beside `app.dll`. The SDK makes it by copying a blank one and writing the
//! assembly's path into a zeroed field. A single-file application is an apphost with its files appended. A
//! NativeAOT one has no IL at all, so it is recognised only to be named in the error.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use memchr::memmem;

use crate::error::IoContext;
use crate::{Error, Result, SingleFile};

const ELF: &[u8] = b"\x7FELF";
/// Every apphost has these bytes, after the offset of the files bundled into it, or zero.
const BUNDLE_MARK: &[u8] = b"\x8B\x12\x02\xB9\x6A\x61\x20\x38\x72\x7B\x93\x02\x14\xD7\xA0\x32";
/// The size of the zeroed field into which the SDK writes the assembly's path.
const PATH_FIELD_SIZE: usize = 1024;
/// The section that holds the code of a NativeAOT program.
const NATIVE_AOT_SECTION: &[u8] = b"__managedcode\0";
/// The host's own code comes first, and ends before this. What is appended to it need not be read.
const LARGEST_HOST: u64 = 16 << 20;
/// How far any other executable is searched for what it is.
const MOST_READ: u64 = 256 << 20;

/// A file that can be run. Links are followed, since a program's settings and libraries lie beside the real file.
#[derive(Debug)]
pub enum Executable {
    /// Whatever is not native code. The loader checks it.
    Assembly(PathBuf),
    Apphost {
        path: PathBuf,
        assembly: PathBuf,
    },
    SingleFile(SingleFile),
}

impl Executable {
    pub fn at(program: &Path) -> Result<Executable> {
        if program.extension() == Some("dll".as_ref()) {
            return followed(program).map(Executable::Assembly);
        }
        let (file, mut bytes) = (File::open(program).trying_to("read", program)?, Vec::new());
        let read = |count, bytes: &mut Vec<u8>| (&file).take(count).read_to_end(bytes).trying_to("read", program);
        read(ELF.len() as u64, &mut bytes)?;
        if bytes != ELF {
            return followed(program).map(Executable::Assembly);
        }
        read(LARGEST_HOST, &mut bytes)?;
        let refuse = |kind| Error::Executable { path: program.to_owned(), kind };
        let Some(mark) = memmem::find(&bytes, BUNDLE_MARK) else {
            read(MOST_READ, &mut bytes)?;
            let is_aot = memmem::find(&bytes, NATIVE_AOT_SECTION).is_some();
            return Err(refuse(if is_aot { "a NativeAOT executable" } else { "a native executable" }));
        };
        let name = launched_by(&bytes).ok_or_else(|| refuse("an apphost that names no assembly"))?;
        let path = program.canonicalize().trying_to("read", program)?;
        Ok(match bytes[..mark].last_chunk().copied().map_or(0, u64::from_le_bytes) {
            0 => Executable::Apphost { assembly: followed(&path.with_file_name(name))?, path },
            offset => Executable::SingleFile(SingleFile::read(path, offset, Path::new(name))?),
        })
    }
}

/// The assembly of a program that lies in a folder: the one that it launches if it is an apphost, and else itself.
pub fn assembly_of(program: &Path) -> Result<PathBuf> {
    match Executable::at(program)? {
        Executable::Assembly(assembly) | Executable::Apphost { assembly, .. } => Ok(assembly),
        Executable::SingleFile(_) => {
            Err(Error::Executable { path: program.to_owned(), kind: "a single-file application" })
        }
    }
}

fn followed(file: &Path) -> Result<PathBuf> {
    if file.is_symlink() { file.canonicalize().trying_to("read", file) } else { Ok(file.to_owned()) }
}

fn launched_by(apphost: &[u8]) -> Option<&OsStr> {
    memmem::find_iter(apphost, b".dll\0").find_map(|at| {
        let start = memchr::memrchr(0, &apphost[..at])? + 1;
        let (name, padding) = apphost.get(start..start + PATH_FIELD_SIZE)?.split_at_checked(at + 4 - start)?;
        padding.iter().all(|&byte| byte == 0).then(|| OsStr::from_bytes(name))
    })
}
