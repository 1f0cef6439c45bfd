use std::fmt;

/// The result of a fallible operation.
pub type Result<T> = std::result::Result<T, Error>;

/// What went wrong. Each kind is one Python exception class.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// Shapes, dtypes or devices that do not fit the operation.
    Runtime,
    /// A dimension or an index out of range.
    Index,
    /// An argument with an impossible value.
    Value,
    /// An argument of the wrong kind.
    Type,
    /// An operation that the dtype or the device lacks.
    NotImplemented,
    /// An allocation that failed.
    OutOfMemory,
    /// A matrix that cannot be factorised.
    LinAlg,
}

/// An error: what was asked, what was found and what to do.
#[derive(Debug)]
pub struct Error(Box<(ErrorKind, Box<dyn std::error::Error + Send + Sync>)>);

impl Error {
    /// An error from a message, or from the error of a user's callback.
    #[cold]
    pub fn new(kind: ErrorKind, cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self(Box::new((kind, cause.into())))
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.0
    }

    /// The value that was given to [`Error::new`].
    pub fn into_cause(self) -> Box<dyn std::error::Error + Send + Sync> {
        self.0.1
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.1.fmt(f)
    }
}

impl std::error::Error for Error {}

/// Returns an error of the given kind with a formatted message.
macro_rules! bail {
    ($kind:ident, $($message:tt)+) => {
        return Err($crate::base::Error::new($crate::base::ErrorKind::$kind, format!($($message)+)))
    };
}

/// Returns an error unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $kind:ident, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            $crate::base::bail!($kind, $($message)+);
        }
    };
}

pub(crate) use {bail, ensure};
