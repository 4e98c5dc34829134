//! Why a method was not compiled. Whatever the reason, it can go on being interpreted.

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The method itself cannot run. Its callers hear of that when they call it.
    #[error(transparent)]
    Unloadable(#[from] ilrun_vm::Error),
    #[error("there is no compiler for {0}")]
    NoBackEnd(String),
    #[error("executable memory is not available: {0}")]
    NoMemory(#[from] std::io::Error),
    #[error("it is too large to compile well")]
    TooLarge,
    #[error("code memory is full")]
    MemoryFull,
    /// A fault in ilrun or in Cranelift, such as one that a verifier has found.
    #[error("{0}")]
    Internal(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The compiler is wrong. No input should cause this.
    Bug,
    /// The compiler has reached a limit, its own or the system's, as a correct program may make it.
    Limit,
    /// The method or the machine is one that no code can be made for.
    Unsupported,
}

impl Error {
    pub fn kind(&self) -> ErrorKind {
        match self {
            Error::Internal(_) => ErrorKind::Bug,
            Error::TooLarge | Error::MemoryFull | Error::NoMemory(_) => ErrorKind::Limit,
            Error::Unloadable(_) | Error::NoBackEnd(_) => ErrorKind::Unsupported,
        }
    }
}

pub(crate) fn internal(cause: impl std::fmt::Debug) -> Error {
    Error::Internal(format!("{cause:?}"))
}
