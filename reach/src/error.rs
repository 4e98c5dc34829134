//! Why marking or trimming failed, and in which file.

use std::fmt;
use std::path::{Path, PathBuf};

use ilrun_metadata::BadImage;

pub type Result<T> = std::result::Result<T, Error>;

/// Why marking or trimming cannot go on. It displays the file and the cause.
#[derive(Debug)]
pub struct Error {
    file: Option<PathBuf>,
    cause: String,
}

impl Error {
    pub(crate) fn new(cause: impl fmt::Display) -> Self {
        Self { file: None, cause: cause.to_string() }
    }

    /// Blames a file, unless one is blamed already.
    pub(crate) fn in_file(mut self, file: &Path) -> Self {
        self.file.get_or_insert_with(|| file.to_owned());
        self
    }
}

impl From<BadImage> for Error {
    fn from(cause: BadImage) -> Self {
        Self::new(cause)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.file.iter().try_for_each(|file| write!(f, "{}: ", file.display()))?;
        f.write_str(&self.cause)
    }
}

impl std::error::Error for Error {}
