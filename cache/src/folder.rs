//! The archives on disk. They hold code that will be run, so only their owner may read or write them.
//!
//! A file is written under another name, and then renamed. So a reader sees a whole archive or none, runs that race need no
//! lock, and a file that is mapped never changes. Nothing is flushed, since the checksums tell of what a crash has torn.

use crate::archive::{HEAD_ROOM, Head};
use memmap2::Mmap;
use std::borrow::Cow;
use std::fs::{self, DirBuilder, File, Metadata};
use std::io::{self, BufWriter, ErrorKind, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

pub(crate) const PROGRAM: &str = ".program";
pub(crate) const LIBRARY: &str = ".library";
const UNFINISHED: &str = ".unfinished";

/// Each write lists the folder, so the number of files is bounded too.
const MAX_FILES: usize = 256;
/// An unfinished file of this age was left by a run that was killed.
const ABANDONED: Duration = Duration::from_secs(60);

#[derive(Clone, Debug)]
pub struct Folder {
    pub path: PathBuf,
    /// In bytes.
    pub limit: u64,
}

/// One of its files.
pub struct Listed {
    pub path: PathBuf,
    /// Zero for a second name of the file before.
    pub bytes: u64,
    pub last_used: SystemTime,
    inode: u64,
}

impl Listed {
    /// The program that it is the archive of.
    pub fn program(&self) -> Option<String> {
        self.has_suffix(PROGRAM).then(|| head_of(&self.path))?.map(|head| head.program)
    }

    pub fn is_library(&self) -> bool {
        self.has_suffix(LIBRARY)
    }

    fn has_suffix(&self, suffix: &str) -> bool {
        self.path.as_os_str().as_encoded_bytes().ends_with(suffix.as_bytes())
    }
}

type Mapped = Result<Option<Mmap>, Cow<'static, str>>;

fn user() -> u32 {
    // SAFETY: it has no requirements.
    unsafe { libc::geteuid() }
}

fn is_private(file: &Metadata) -> bool {
    file.uid() == user() && file.mode() & 0o077 == 0
}

/// Opening a named pipe would wait for a writer.
fn open(path: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)
}

fn map(
    path: &Path,
    is_trusted: impl FnOnce(&Metadata) -> io::Result<bool>,
) -> Result<Option<(Mmap, File)>, Cow<'static, str>> {
    let attempt = open(path).and_then(|file| {
        let about = file.metadata()?;
        // SAFETY: ilrun never changes an archive, and nobody else can.
        let map = (about.is_file() && is_trusted(&about)?).then(|| unsafe { Mmap::map(&file) });
        Ok(map.transpose()?.map(|map| (map, file)))
    });
    match attempt {
        Ok(mapped) => mapped.map(Some).ok_or("it is not private, so someone else could have written it".into()),
        Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        Err(cause) => Err(format!("it cannot be read: {cause}").into()),
    }
}

/// Maps one of the user's own archives, if it is there, and notes that it has been used.
pub(crate) fn map_private(path: &Path) -> Mapped {
    let folder = path.parent().expect("it is in a folder");
    let mapped = map(path, |file| Ok(is_private(file) && is_private(&folder.metadata()?)))?;
    Ok(mapped.map(|(map, file)| {
        _ = file.set_modified(SystemTime::now());
        map
    }))
}

/// Maps an archive that came with the running executable, if only those can write it who can write that.
pub(crate) fn map_bundled(path: &Path) -> Mapped {
    let is_trusted = |file: &Metadata| {
        let executable = fs::metadata("/proc/self/exe")?;
        Ok(file.uid() == executable.uid() && file.mode() & 0o022 & !executable.mode() == 0)
    };
    Ok(map(path, is_trusted)?.map(|(map, _)| map))
}

fn head_of(path: &Path) -> Option<Head> {
    let (mut file, mut end) = (open(path).ok()?, Vec::with_capacity(HEAD_ROOM));
    file.seek(SeekFrom::Start(file.metadata().ok()?.len().saturating_sub(HEAD_ROOM as u64))).ok()?;
    file.take(HEAD_ROOM as u64).read_to_end(&mut end).ok()?;
    Head::read(&end).map(|(head, _)| head)
}

/// Writes an archive, and gives its head.
pub(crate) type Fill<'a> = &'a dyn Fn(&mut dyn Write) -> io::Result<Head>;

/// Refuses to write more than there is room for.
struct Bounded<W> {
    out: W,
    room: u64,
}

impl<W: Write> Write for Bounded<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.room = self.room.checked_sub(bytes.len() as u64).ok_or(ErrorKind::FileTooLarge)?;
        self.out.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

/// Writing past it would raise a fatal signal.
fn largest_file() -> u64 {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: it only fills `limit`.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    limit.rlim_cur
}

impl Folder {
    pub const DEFAULT_LIMIT: u64 = 512 << 20;

    pub(crate) fn path_of(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    /// Writes a program's archive, and gives its size. It also becomes the library archive of this name, if it has more of
    /// the library.
    pub(crate) fn write(&self, name: &str, library: &str, fill: Fill) -> io::Result<usize> {
        self.create()?;
        let unfinished = || {
            let mut builder = tempfile::Builder::new();
            builder.suffix(UNFINISHED);
            builder
        };
        let room = self.limit.min(largest_file());
        let mut out = BufWriter::with_capacity(64 << 10, Bounded { out: unfinished().tempfile_in(&self.path)?, room });
        let methods = fill(&mut out)?.library_methods;
        let (Bounded { out: file, room: left }, library) = (out.into_inner()?, self.path_of(library));
        if head_of(&library).is_none_or(|head| head.library_methods <= methods) {
            _ = unfinished()
                .make_in(&self.path, |link| fs::hard_link(file.path(), link))
                .map(|link| link.persist(library));
        }
        file.persist(self.path_of(name))?;
        self.trim().map(|()| (room - left) as usize)
    }

    fn create(&self) -> io::Result<()> {
        // Under `sudo`, root must not make folders in a user's home that the user then cannot write in.
        let nearest = self.path.ancestors().find_map(|folder| folder.metadata().ok());
        if user() == 0 && nearest.is_some_and(|folder| folder.uid() != 0) {
            return Err(ErrorKind::PermissionDenied.into());
        }
        DirBuilder::new().recursive(true).mode(0o700).create(&self.path)?;
        is_private(&self.path.metadata()?).then_some(()).ok_or(ErrorKind::PermissionDenied.into())
    }

    /// Its files, the most lately used first. It lists only what ilrun has put there.
    pub fn list(&self) -> io::Result<Vec<Listed>> {
        let entries = match fs::read_dir(&self.path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?,
        };
        // Another run may remove a file meanwhile.
        let describe = |entry: fs::DirEntry| {
            let about = entry.metadata().ok().filter(Metadata::is_file)?;
            Some(Listed {
                path: entry.path(),
                bytes: about.len(),
                last_used: about.modified().ok()?,
                inode: about.ino(),
            })
        };
        let is_ours = |file: &Listed| [PROGRAM, LIBRARY, UNFINISHED].iter().any(|suffix| file.has_suffix(suffix));
        let mut all: Vec<_> = entries.flatten().filter_map(describe).filter(is_ours).collect();
        all.sort_by_key(|file| (std::cmp::Reverse(file.last_used), file.inode, file.is_library()));
        for twins in all.chunk_by_mut(|a, b| a.inode == b.inode) {
            twins[1..].iter_mut().for_each(|twin| twin.bytes = 0);
        }
        Ok(all)
    }

    /// Removes every archive, and gives how many bytes they had.
    pub fn clear(&self) -> io::Result<u64> {
        self.list()?.iter().map(|file| remove(file).map(|()| file.bytes)).sum()
    }

    /// Drops what was used longest ago, until the rest is within the limits.
    fn trim(&self) -> io::Result<()> {
        let mut total = 0;
        for (count, file) in self.list()?.iter().enumerate() {
            let is_abandoned = file.has_suffix(UNFINISHED) && file.last_used.elapsed().is_ok_and(|age| age > ABANDONED);
            total += if is_abandoned { 0 } else { file.bytes };
            if is_abandoned || total > self.limit || count >= MAX_FILES {
                remove(file)?;
            }
        }
        Ok(())
    }
}

fn remove(file: &Listed) -> io::Result<()> {
    fs::remove_file(&file.path).or_else(|cause| if cause.kind() == ErrorKind::NotFound { Ok(()) } else { Err(cause) })
}
