//! An assembly file in memory. It never changes, so runtimes may share it.

use crate::{Error, Result};
use ilrun_metadata::flags::types::{PUBLIC, VISIBILITY_MASK};
use ilrun_metadata::{Image, Table, Token};
use rustc_hash::FxHashMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

type NameIndex = FxHashMap<(&'static [u8], &'static [u8]), Token>;

pub struct MappedImage {
    /// Empty for an image that came from bytes.
    pub path: PathBuf,
    // These two borrow from `_bytes`, and are dropped before it.
    image: Image<'static>,
    names: OnceLock<NameIndex>,
    _bytes: Box<dyn AsRef<[u8]> + Send + Sync>,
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
        MappedImage::new(path.to_owned(), Box::new(map))
    }

    pub fn from_bytes(bytes: Vec<u8>) -> Result<MappedImage> {
        MappedImage::new(PathBuf::new(), Box::new(bytes))
    }

    fn new(path: PathBuf, bytes: Box<dyn AsRef<[u8]> + Send + Sync>) -> Result<MappedImage> {
        // SAFETY: the bytes do not move with their owner, and are dropped after all that borrows them.
        let borrowed: &'static [u8] = unsafe { &*std::ptr::from_ref((*bytes).as_ref()) };
        let image = Image::parse(borrowed).map_err(|cause| {
            Error::bad_image(format!("Could not load file or assembly '{}': {cause}.", path.display()))
        })?;
        Ok(MappedImage { path, image, names: OnceLock::new(), _bytes: bytes })
    }

    /// The assembly's simple name, and the identifier of this very build of it.
    pub fn identity(&self) -> Result<(&str, [u8; 16])> {
        Ok((self.image.assembly(1)?.name, self.image.module(1)?.mvid))
    }

    pub(crate) fn image(&self) -> &Image<'static> {
        &self.image
    }

    /// The TypeDef or ExportedType row of a type that is not nested.
    pub(crate) fn find(&self, namespace: &str, name: &str) -> Option<Token> {
        self.names.get_or_init(|| self.index_names()).get(&(namespace.as_bytes(), name.as_bytes())).copied()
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
