//! One call of an import, as its watcher sees it. Each argument takes one word, and so does the result.

use ilrun_vm::{Arguments, Native, Result, Runtime, Thread};
use smallvec::SmallVec;
use std::os::fd::RawFd;

pub type Watcher = fn(&Call) -> Result<()>;

pub struct Call<'a> {
    pub thread: &'a Thread,
    real: &'a Native,
    arguments: Arguments,
    /// The arguments as they came, since the result takes their place.
    words: SmallVec<[usize; 6]>,
}

/// `real` takes `arity` words.
pub fn wrap(real: Native, arity: usize, watcher: Watcher) -> Native {
    Native::new(move |thread, arguments| {
        // SAFETY: there are that many words.
        let words = (0..arity as u32).map(|index| unsafe { arguments.read(8 * index) }).collect();
        watcher(&Call { thread, real: &real, arguments, words })
    })
}

/// Repeats a system call for as long as the host's signal handlers interrupt it.
pub fn uninterrupted(mut call: impl FnMut() -> libc::c_int) {
    while call() < 0 && std::io::Error::last_os_error().kind() == std::io::ErrorKind::Interrupted {}
}

impl Call<'_> {
    pub fn runtime(&self) -> &Runtime {
        self.thread.runtime()
    }

    pub fn state(&self) -> &super::State {
        super::state(self.runtime())
    }

    pub fn word(&self, index: usize) -> usize {
        self.words[index]
    }

    /// The first argument, as a file descriptor.
    pub fn descriptor(&self) -> RawFd {
        self.word(0) as RawFd
    }

    /// What an argument points at.
    ///
    /// # Safety
    /// It is the address of a `T`.
    pub unsafe fn pointee<T>(&self, index: usize) -> T {
        // SAFETY: the caller's promise.
        unsafe { (self.word(index) as *const T).read() }
    }

    /// Changes what [`Call::run`] passes.
    pub fn replace(&self, index: usize, word: usize) {
        assert!(index < self.words.len());
        // SAFETY: the argument is a word.
        unsafe { self.arguments.write(8 * index as u32, word) };
    }

    /// The upper half of a narrower result is undefined.
    pub fn result(&self) -> usize {
        // SAFETY: a call's buffer always has room for a word.
        unsafe { self.arguments.read(0) }
    }

    pub fn set_result(&self, word: usize) {
        // SAFETY: as above.
        unsafe { self.arguments.write(0, word) };
    }

    /// Calls the real import.
    pub fn run(&self) -> Result<()> {
        // SAFETY: these are the import's own arguments.
        unsafe { self.real.call(self.thread, self.arguments) }
    }

    /// As [`Call::run`], and shows `note` the result, even if the thread is unwinding and the program will never see
    /// it.
    pub fn run_noting(&self, note: impl FnOnce(usize)) -> Result<()> {
        let before = self.result();
        let outcome = self.run();
        // A call that did not get as far as C has left its arguments alone.
        if outcome.is_ok() || self.result() != before {
            note(self.result());
        }
        outcome
    }
}
