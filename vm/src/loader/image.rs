//! An assembly file in memory. It never changes, so runtimes may share it. The draft of a dynamic
//! assembly, which grows and belongs to one runtime, takes the same form.

use crate::{Error, Result};
use ilrun_metadata::flags::types::{PUBLIC, VISIBILITY_MASK};
use ilrun_metadata::{Draft, Image, Table, Token};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::any::Any;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

type NameIndex = FxHashMap<(&'static [u8], &'static [u8]), Token>;

pub struct MappedImage {
    /// Empty for an image that came from bytes.
    pub path: PathBuf,
    // These three borrow from `_source`, and are dropped before it.
    image: Image<'static>,
    names: OnceLock<NameIndex>,
    /// For a draft, the names of its first so many types.
    drafted: Mutex<(NameIndex, u32)>,
    _source: Box<dyn Any + Send + Sync>,
}

/// Files that are mapped and indexed once, for all the runtimes that have a clone of this.
#[derive(Clone, Default)]
pub struct SharedImages(Arc<Mutex<FxHashMap<PathBuf, Arc<MappedImage>>>>);

impl SharedImages {
    pub fn open(&self, path: &Path) -> Result<Arc<MappedImage>> {
        if let Some(known) = self.0.lock().get(path) {
            return Ok(known.clone());
        }
        let image = Arc::new(MappedImage::open(path)?);
        Ok(self.0.lock().entry(path.to_owned()).or_insert(image).clone())
    }
}

impl MappedImage {
    pub fn open(path: &Path) -> Result<MappedImage> {
        let map = File::open(path).and_then(|file| {
            if file.metadata()?.is_dir() {
                return Err(io::ErrorKind::IsADirectory.into());
            }
            // SAFETY: like dotnet, ilrun counts on an assembly not being rewritten in place while it is in use.
            unsafe { memmap2::Mmap::map(&file) }
        });
        let map = map.map_err(|cause| {
            let missing = cause.kind() == io::ErrorKind::NotFound;
            let class = if missing { "System.IO.FileNotFoundException" } else { "System.IO.FileLoadException" };
            Error::raise(class, format!("Could not load file or assembly '{}'. {cause}", path.display()))
        })?;
        MappedImage::new(path.to_owned(), map)
    }

    pub fn from_bytes(bytes: Vec<u8>) -> Result<MappedImage> {
        MappedImage::new(PathBuf::new(), bytes)
    }

    pub fn from_draft(draft: Draft) -> MappedImage {
        let draft = Arc::new(draft);
        // SAFETY: the draft does not move with its owner, and is dropped after all that borrows it.
        let image = Image::of_draft(unsafe { &*Arc::as_ptr(&draft) });
        MappedImage {
            path: PathBuf::new(),
            image,
            names: OnceLock::new(),
            drafted: Mutex::default(),
            _source: Box::new(draft),
        }
    }

    /// An image that was read from `path`.
    pub fn new(path: PathBuf, bytes: impl AsRef<[u8]> + Any + Send + Sync) -> Result<MappedImage> {
        let bytes = Box::new(bytes);
        // SAFETY: the bytes do not move with their owner, and are dropped after all that borrows them.
        let borrowed: &'static [u8] = unsafe { &*std::ptr::from_ref((*bytes).as_ref()) };
        let image = Image::parse(borrowed).map_err(|cause| {
            Error::bad_image(format!("Could not load file or assembly '{}': {cause}.", path.display()))
        })?;
        Ok(MappedImage { path, image, names: OnceLock::new(), drafted: Mutex::default(), _source: bytes })
    }

    /// The assembly's simple name, and the identifier of this very build of it.
    pub fn identity(&self) -> Result<(&str, [u8; 16])> {
        Ok((self.image.assembly(1)?.name, self.image.module(1)?.mvid))
    }

    pub fn metadata(&self) -> &Image<'_> {
        &self.image
    }

    pub(crate) fn image(&self) -> &Image<'static> {
        &self.image
    }

    /// Builds the index of its names now, rather than at the first search.
    pub(crate) fn index(&self) {
        self.names.get_or_init(|| self.index_names());
    }

    /// The TypeDef or ExportedType row of a type that is not nested.
    pub(crate) fn find(&self, namespace: &str, name: &str) -> Option<Token> {
        let key = (namespace.as_bytes(), name.as_bytes());
        if self.image.draft().is_none() {
            return self.names.get_or_init(|| self.index_names()).get(&key).copied();
        }
        let (names, known) = &mut *self.drafted.lock();
        let count = self.image.row_count(Table::TypeDef);
        for row in (*known + 1..=count).filter(|&row| self.image.type_flags(row) & VISIBILITY_MASK <= PUBLIC) {
            names.entry(self.image.type_def_name(row)).or_insert(Token::new(Table::TypeDef, row));
        }
        *known = count;
        (names as &FxHashMap<(&[u8], &[u8]), Token>).get(&key).copied()
    }

    fn index_names(&self) -> NameIndex {
        let image = &self.image;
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
