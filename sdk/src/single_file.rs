//! Reads the files that `PublishSingleFile` has appended to an apphost.
//!
//! ```text
//! | apphost | file | file | ... | header | an entry for each file |
//! ```
//!
//! The apphost holds the header's offset. An entry gives a file's offset, size and relative path, and from version 6 its
//! size once deflated, or zero if it is not. Numbers are little-endian, and a text has its length before it, seven bits
//! to a byte. There is no checksum, so damage within a file is left to whatever reads that.
//!
//! Every offset, size and path is checked here before it is used, and nothing is written outside the given folder.

use std::fs::{self, File};
use std::io::{self, BufReader, ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::{Component, Path, PathBuf};

use miniz_oxide::inflate::decompress_to_vec_with_limit;

use crate::error::IoContext;
use crate::{Error, Result};

/// The flag of a program that was published with `IncludeAllContentForSelfExtract`.
const RUNS_FROM_FILES: u64 = 1;

/// A single-file application.
#[derive(Debug)]
pub struct SingleFile {
    /// With links followed.
    pub path: PathBuf,
    /// Whether it expects its base directory, and its assemblies' locations, to be where it is unpacked.
    pub runs_from_files: bool,
    /// What the SDK has made of the contents, to tell one build from another.
    pub(crate) id: String,
    /// The relative path of the assembly to run.
    pub(crate) assembly: PathBuf,
    entries: Vec<Entry>,
}

#[derive(Debug)]
struct Entry {
    name: PathBuf,
    offset: u64,
    size: u64,
    deflated_size: Option<u64>,
}

struct Reader(BufReader<File>);

impl Reader {
    fn bytes<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.0.read_exact(&mut bytes).map(|()| bytes)
    }

    fn u32(&mut self) -> io::Result<u32> {
        self.bytes().map(u32::from_le_bytes)
    }

    fn u64(&mut self) -> io::Result<u64> {
        self.bytes().map(u64::from_le_bytes)
    }

    /// No path needs more than two bytes for its length.
    fn text(&mut self) -> io::Result<String> {
        let [low] = self.bytes()?;
        let [high] = if low < 0x80 { [0] } else { self.bytes()? };
        let mut text = vec![0; usize::from(low & 0x7F) | usize::from(high) << 7];
        self.0.read_exact(&mut text)?;
        String::from_utf8(text).map_err(|_| io::Error::other("a name is not UTF-8"))
    }

    fn entry(&mut self, version: u32, end_of_files: u64) -> io::Result<Entry> {
        let (offset, size) = (self.u64()?, self.u64()?);
        let deflated_size = Some(if version >= 6 { self.u64()? } else { 0 }).filter(|&size| size != 0);
        let ([_kind], name) = (self.bytes()?, PathBuf::from(self.text()?));
        if name.file_name().is_none() || !name.components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(io::Error::other(format!("{name:?} is not a path within the application")));
        }
        if offset.checked_add(deflated_size.unwrap_or(size)).is_none_or(|end| end > end_of_files) {
            return Err(io::Error::other(format!("{name:?} lies outside the file")));
        }
        Ok(Entry { name, offset, size, deflated_size })
    }
}

impl SingleFile {
    pub(crate) fn read(path: PathBuf, header: u64, launched: &Path) -> Result<SingleFile> {
        let mut reader = Reader(BufReader::new(File::open(&path).trying_to("read", &path)?));
        let mut parse = || {
            reader.0.seek(SeekFrom::Start(header))?;
            let (version, _minor, count, id) = (reader.u32()?, reader.u32()?, reader.u32()?, reader.text()?);
            let runs_from_files = match version {
                1 => true,
                // The places of the two JSON files come first, and their entries repeat those.
                2 | 6 => reader.bytes::<32>().and_then(|_| reader.u64())? & RUNS_FROM_FILES != 0,
                _ => return Err(io::Error::other(format!("its format has the unknown version {version}"))),
            };
            let entries: Vec<_> = (0..count).map(|_| reader.entry(version, header)).collect::<io::Result<_>>()?;
            let assembly = PathBuf::from(launched.file_name().unwrap_or_default());
            if !entries.iter().any(|entry| entry.name == assembly) {
                return Err(io::Error::other(format!("it does not hold {}", assembly.display())));
            }
            Ok(SingleFile { path: path.clone(), runs_from_files, id, assembly, entries })
        };
        parse().map_err(|cause| match cause.kind() {
            ErrorKind::UnexpectedEof | ErrorKind::InvalidInput => damaged(&path, "it is cut short"),
            _ => damaged(&path, cause),
        })
    }

    pub(crate) fn write_files(&self, folder: &Path) -> Result<()> {
        let source = File::open(&self.path).trying_to("read", &self.path)?;
        for Entry { name, offset, size, deflated_size } in &self.entries {
            let mut bytes = vec![0; deflated_size.unwrap_or(*size) as usize];
            source.read_exact_at(&mut bytes, *offset).trying_to("read", &self.path)?;
            if deflated_size.is_some() {
                let inflated = decompress_to_vec_with_limit(&bytes, *size as usize).ok();
                let inflated = inflated.filter(|inflated| inflated.len() as u64 == *size);
                bytes = inflated.ok_or_else(|| damaged(&self.path, format!("{name:?} cannot be decompressed")))?;
            }
            let file = folder.join(name);
            let written = fs::create_dir_all(file.parent().unwrap_or(folder)).and_then(|()| fs::write(&file, bytes));
            written.map_err(|cause| io::Error::other(format!("{name:?}: {cause}"))).trying_to("unpack", &self.path)?;
        }
        Ok(())
    }
}

fn damaged(path: &Path, cause: impl ToString) -> Error {
    Error::DamagedSingleFile { path: path.to_owned(), cause: cause.to_string() }
}
