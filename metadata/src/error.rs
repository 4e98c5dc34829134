//! The crate's one error. It is a single word and is built out of line, which keeps the readers' fast paths small.

use std::borrow::Cow;
use std::fmt;

pub type Result<T> = std::result::Result<T, BadImage>;

/// Why some bytes are not valid ECMA-335. It displays the cause; naming the file is left to the caller.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BadImage(Box<Cow<'static, str>>);

impl BadImage {
    #[cold]
    #[inline(never)]
    pub fn new(cause: impl Into<Cow<'static, str>>) -> Self {
        Self(Box::new(cause.into()))
    }

    #[cold]
    #[inline(never)]
    pub(crate) fn formatted(cause: fmt::Arguments<'_>) -> Self {
        Self::new(cause.to_string())
    }
}

impl fmt::Display for BadImage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for BadImage {}

/// Builds a [`BadImage`] from a format string.
macro_rules! bad {
    ($($cause:tt)*) => { $crate::BadImage::formatted(format_args!($($cause)*)) };
}
pub(crate) use bad;
