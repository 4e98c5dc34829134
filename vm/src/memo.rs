//! A short list of answers that only grows, and is read without a lock.

use crate::Result;
use once_cell::race::OnceBox;

pub(crate) struct Memo<T>(OnceBox<(T, Memo<T>)>);

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Memo(OnceBox::new())
    }
}

impl<T: Copy> Memo<T> {
    #[inline]
    pub fn entries(&self) -> impl Iterator<Item = T> {
        std::iter::successors(self.0.get(), |link| link.1.0.get()).map(|link| link.0)
    }

    /// What `read` gives for the first entry that suits it. Without one, `make` is asked for such an entry.
    /// Racing threads may each make one, and all get the same answer.
    #[inline]
    pub fn recall<R>(&self, read: impl Fn(T) -> Option<R>, make: impl FnOnce() -> Result<T>) -> Result<R> {
        self.entries().find_map(&read).map_or_else(|| Ok(self.add(read, make()?)), Ok)
    }

    #[cold]
    fn add<R>(&self, read: impl Fn(T) -> Option<R>, entry: T) -> R {
        assert!(read(entry).is_some(), "an entry answers the question that it was made for");
        let mut rest = self;
        loop {
            let link = rest.0.get_or_init(|| Box::new((entry, Memo::default())));
            match read(link.0) {
                Some(answer) => return answer,
                None => rest = &link.1,
            }
        }
    }
}
