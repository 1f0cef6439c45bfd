//! The extension module `rushlight._core`. It converts arguments and results, and leaves decisions to the crate.

mod allocator;
mod api;
mod argument;
mod autograd;
mod backend;
mod error;
mod interpreter;
mod nested;
mod numpy_exchange;
mod output;
mod profiling;
mod registry;
mod subscript;
mod tensor;
mod types;

use pyo3::prelude::*;

/// Tensors, their operations and autograd.
#[pymodule(gil_used = true)]
fn _core(module: &Bound<PyModule>) -> PyResult<()> {
    allocator::tune();
    module.add_class::<tensor::PyTensor>()?;
    module.add_class::<autograd::PyNode>()?;
    module.add("OutOfMemoryError", module.py().get_type::<error::OutOfMemoryError>())?;
    module.setattr("LinAlgError", module.py().get_type::<error::LinAlgError>())?;
    module.setattr("__version__", env!("CARGO_PKG_VERSION"))?;
    types::install(module)?;
    registry::install(module, api::functions())
}
