//! An assembly file in memory, with an index of its types' names.
//!
//! Metadata is read in place, so a [`MappedImage`] both owns bytes and holds views of them, which Rust's lifetimes cannot
//! say. The views are stored as `'static`, and that stays inside the crate: safe functions lend them only for as long as
//! the image is borrowed.
//!
//! A file's image never changes, so runtimes may share it. The only ones that they do share are the framework's, through
//! the [`SharedImages`] of the engine that made them. Those are mapped read-only, and hold nothing that a program made or
//! can alter. The draft of a dynamic assembly takes the same form, but grows, and belongs to one runtime.

use crate::{Error, Result};
use ilrun_metadata::flags::types::{PUBLIC, VISIBILITY_MASK};
use ilrun_metadata::{Draft, Image, Table, Token};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::any::Any;
use std::borrow::Cow;
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, UNIX_EPOCH};

type NameIndex = FxHashMap<(&'static [u8], &'static [u8]), Token>;

pub struct MappedImage {
    /// Empty for an image that came from bytes.
    pub path: PathBuf,
    /// The file's device, inode, size and times, if any change to its content would change those.
    pub stamp: Option<[u64; 5]>,
    /// The same, as they were when it was mapped, even if they prove nothing.
    mapped: Option<[u64; 5]>,
    /// Dropped before `source`. It is boxed, since a reference that is moved by value must outlast the call that it
    /// is passed to, and that call may be the one that drops it.
    views: Box<Views>,
    /// Unlike a `Box`, this may be moved while there are references into it.
    source: Arc<dyn Any + Send + Sync>,
}

/// All that borrows from an image's source.
struct Views {
    image: Image<'static>,
    /// Empty for a draft.
    content: &'static [u8],
    names: OnceLock<NameIndex>,
    /// For a draft, the names of its first so many types.
    drafted: Mutex<(NameIndex, u32)>,
}

/// A method's code: in its image, or made at run time. It is lent only for a borrow, since the image may be unmapped.
pub struct IlBytes(pub(crate) Cow<'static, [u8]>);

impl From<Vec<u8>> for IlBytes {
    fn from(bytes: Vec<u8>) -> IlBytes {
        IlBytes(bytes.into())
    }
}

impl std::ops::Deref for IlBytes {
    type Target = [u8];
    #[inline]
    fn deref(&self) -> &[u8] {
        &self.0
    }
}

/// Files that are mapped and indexed once, for all the runtimes that have a clone of this.
#[derive(Clone, Default)]
pub struct SharedImages(Arc<Mutex<FxHashMap<PathBuf, Arc<MappedImage>>>>);

impl SharedImages {
    pub fn get(&self, path: &Path) -> Option<Arc<MappedImage>> {
        self.0.lock().get(path).cloned()
    }

    pub fn open(&self, path: &Path) -> Result<Arc<MappedImage>> {
        if let Some(known) = self.get(path) {
            return Ok(known);
        }
        let image = Arc::new(MappedImage::open(path)?);
        Ok(self.0.lock().entry(path.to_owned()).or_insert(image).clone())
    }
}

fn stamp_of(file: &Metadata) -> [u64; 5] {
    let time = |seconds: i64, nanoseconds: i64| seconds.wrapping_mul(1_000_000_000).wrapping_add(nanoseconds) as u64;
    [file.dev(), file.ino(), file.size(), time(file.ctime(), file.ctime_nsec()), time(file.mtime(), file.mtime_nsec())]
}

/// Whether the next change to a file will show in its stamp. One within the same tick of the file system's clock would not.
/// Times in whole seconds are often made up.
fn has_settled(file: &Metadata) -> bool {
    const SETTLING: Duration = Duration::from_secs(2);
    let changed = Duration::new(file.ctime().max(0) as u64, file.ctime_nsec() as u32);
    changed.subsec_nanos() != 0 && UNIX_EPOCH.elapsed().is_ok_and(|now| now.saturating_sub(changed) > SETTLING)
}

impl MappedImage {
    pub fn open(path: &Path) -> Result<MappedImage> {
        let map = File::open(path).and_then(|file| {
            let about = file.metadata()?;
            if about.is_dir() {
                return Err(io::ErrorKind::IsADirectory.into());
            }
            // SAFETY: like dotnet, ilrun counts on an assembly not being rewritten in place while it is in use.
            unsafe { memmap2::MmapOptions::new().len(about.len() as usize).map(&file) }.map(|map| (map, about))
        });
        let (map, about) = map.map_err(|cause| {
            let missing = cause.kind() == io::ErrorKind::NotFound;
            let class = if missing { "System.IO.FileNotFoundException" } else { "System.IO.FileLoadException" };
            Error::raise(class, format!("Could not load file or assembly '{}'. {cause}", path.display()))
        })?;
        let mapped = Some(stamp_of(&about));
        Ok(MappedImage {
            stamp: mapped.filter(|_| has_settled(&about)),
            mapped,
            ..MappedImage::new(path.to_owned(), map)?
        })
    }

    /// Leaves the pages of a mapped file to the system's cache, from which they come back when they are read.
    pub fn release_pages(&self) {
        if let Some(map) = self.source.downcast_ref::<memmap2::Mmap>() {
            // SAFETY: the mapping is shared and read-only, so it reads the same afterwards.
            _ = unsafe { map.unchecked_advise(memmap2::UncheckedAdvice::DontNeed) };
        }
    }

    pub fn from_bytes(bytes: Vec<u8>) -> Result<MappedImage> {
        MappedImage::new(PathBuf::new(), bytes)
    }

    pub fn from_draft(draft: Draft) -> MappedImage {
        let draft = Arc::new(draft);
        // SAFETY: the draft does not move with its owner, and is dropped after all that borrows it.
        let image = Image::of_draft(unsafe { &*Arc::as_ptr(&draft) });
        MappedImage::holding(PathBuf::new(), image, &[], draft)
    }

    /// An image that was read from `path`.
    pub fn new(path: PathBuf, bytes: impl AsRef<[u8]> + Any + Send + Sync) -> Result<MappedImage> {
        let bytes = Arc::new(bytes);
        // SAFETY: the bytes are only ever shared, do not move with their owner, and are dropped after all that borrows them.
        let borrowed: &'static [u8] = unsafe { &*std::ptr::from_ref((*bytes).as_ref()) };
        let image = Image::parse(borrowed).map_err(|cause| {
            Error::bad_image(format!("Could not load file or assembly '{}': {cause}.", path.display()))
        })?;
        Ok(MappedImage::holding(path, image, borrowed, bytes))
    }

    fn holding(
        path: PathBuf,
        image: Image<'static>,
        content: &'static [u8],
        source: Arc<dyn Any + Send + Sync>,
    ) -> MappedImage {
        MappedImage {
            path,
            stamp: None,
            mapped: None,
            views: Box::new(Views { image, content, names: OnceLock::new(), drafted: Mutex::default() }),
            source,
        }
    }

    pub fn size(&self) -> usize {
        self.views.content.len()
    }

    /// Whether its file has been written to since it was mapped, so that it may no longer hold what was read from it.
    pub fn has_been_rewritten(&self) -> bool {
        let now = self.mapped.and_then(|_| self.path.metadata().ok()).map(|file| stamp_of(&file));
        self.mapped.zip(now).is_some_and(|(then, now)| then[..2] == now[..2] && then != now)
    }

    /// Visits all its bytes, and leaves none in memory that were not needed.
    pub fn read_through(&self, mut visit: impl FnMut(&[u8])) {
        for piece in self.views.content.chunks(1 << 20) {
            visit(piece);
            if self.mapped.is_some() {
                // SAFETY: the pages are a file's, and are read from there again when they are needed.
                unsafe { libc::madvise(piece.as_ptr().cast_mut().cast(), piece.len(), libc::MADV_DONTNEED) };
            }
        }
    }

    /// The assembly's simple name, and the identifier of this very build of it.
    pub fn identity(&self) -> Result<(&str, [u8; 16])> {
        Ok((self.views.image.assembly(1)?.name, self.views.image.module(1)?.mvid))
    }

    #[inline]
    pub fn image(&self) -> &Image<'_> {
        &self.views.image
    }

    /// The image, for keeping names and signatures from it without a copy.
    ///
    /// # Safety
    /// What it lends is not used once `self` has been dropped. That holds for what an assembly's runtime keeps in a
    /// private field, and lends on only for a borrow.
    #[inline]
    pub(crate) unsafe fn lasting_image(&self) -> &Image<'static> {
        &self.views.image
    }

    /// Builds the index of its names now, rather than at the first search.
    pub(crate) fn index(&self) {
        self.views.names.get_or_init(|| self.index_names());
    }

    /// The TypeDef or ExportedType row of a type that is not nested.
    pub(crate) fn find(&self, namespace: &str, name: &str) -> Option<Token> {
        let key = (namespace.as_bytes(), name.as_bytes());
        if self.views.image.draft().is_none() {
            return self.views.names.get_or_init(|| self.index_names()).get(&key).copied();
        }
        let (names, known) = &mut *self.views.drafted.lock();
        let count = self.views.image.row_count(Table::TypeDef);
        for row in (*known + 1..=count).filter(|&row| self.views.image.type_flags(row) & VISIBILITY_MASK <= PUBLIC) {
            names.entry(self.views.image.type_def_name(row)).or_insert(Token::new(Table::TypeDef, row));
        }
        *known = count;
        (names as &FxHashMap<(&[u8], &[u8]), Token>).get(&key).copied()
    }

    fn index_names(&self) -> NameIndex {
        let image = &self.views.image;
        let (defined, exported) = (image.row_count(Table::TypeDef), image.row_count(Table::ExportedType));
        let mut names = NameIndex::with_capacity_and_hasher((defined + exported) as usize, Default::default());
        // A nested type has no namespace, so only the few names without one need a closer look.
        for row in 1..=exported {
            let key = image.exported_type_name(row);
            let is_nested =
                || image.exported_type(row).is_ok_and(|t| t.implementation.table() == Some(Table::ExportedType));
            if !key.0.is_empty() || !is_nested() {
                names.insert(key, Token::new(Table::ExportedType, row));
            }
        }
        for row in 1..=defined {
            let key = image.type_def_name(row);
            if !key.0.is_empty() || image.type_def(row).is_ok_and(|ty| ty.flags & VISIBILITY_MASK <= PUBLIC) {
                names.insert(key, Token::new(Table::TypeDef, row));
            }
        }
        names
    }
}
