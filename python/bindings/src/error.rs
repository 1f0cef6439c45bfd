//! The crate's errors as Python exceptions, and back.

use pyo3::exceptions::{PyIndexError, PyNotImplementedError, PyRuntimeError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use rushlight::{Error, ErrorKind};

pyo3::create_exception!(rushlight, OutOfMemoryError, PyRuntimeError, "An allocation failed.");
pyo3::create_exception!(
    rushlight.linalg,
    LinAlgError,
    PyRuntimeError,
    "A matrix is singular, is not positive definite, or defeated an iteration."
);

/// An error from either side, so that `?` works on both.
pub struct Failure(Error);

pub type Fallible<T> = Result<T, Failure>;

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl From<PyErr> for Failure {
    fn from(error: PyErr) -> Self {
        Self(Error::new(ErrorKind::Runtime, error))
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        failure.0
    }
}

impl From<Failure> for PyErr {
    fn from(Failure(error): Failure) -> Self {
        let kind = error.kind();
        let message = match error.into_cause().downcast::<Self>() {
            Ok(raised) => return *raised,
            Err(cause) => cause.to_string(),
        };
        match kind {
            ErrorKind::Runtime => PyRuntimeError::new_err(message),
            ErrorKind::Index => PyIndexError::new_err(message),
            ErrorKind::Value => PyValueError::new_err(message),
            ErrorKind::Type => PyTypeError::new_err(message),
            ErrorKind::NotImplemented => PyNotImplementedError::new_err(message),
            ErrorKind::LinAlg => LinAlgError::new_err(message),
            ErrorKind::OutOfMemory => OutOfMemoryError::new_err(message),
        }
    }
}

/// Returns an error of the given kind with a formatted message.
macro_rules! fail {
    ($kind:ident, $($message:tt)+) => {
        return Err(rushlight::Error::new(rushlight::ErrorKind::$kind, format!($($message)+)).into())
    };
}

/// Returns an error unless the condition holds.
macro_rules! require {
    ($condition:expr, $kind:ident, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            $crate::error::fail!($kind, $($message)+);
        }
    };
}

pub(crate) use {fail, require};

/// Runs `body`, and turns a panic into an ordinary exception.
#[inline]
pub fn guarded<T>(body: impl FnOnce() -> Fallible<T>) -> Fallible<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(body)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        fail!(Runtime, "internal error, please report it: {}", text.unwrap_or("no message"))
    })
}

pub fn type_name(object: &Bound<PyAny>) -> String {
    object.get_type().name().map_or_else(|_| "object".into(), |name| name.to_string())
}
