//! The extension module `rushlight._core`. It converts arguments and results, and leaves decisions to the crate.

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

/// A tiny operation makes several small allocations, which this serves faster than the system does.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Tensors, their operations and autograd.
#[pymodule(gil_used = true)]
fn _core(module: &Bound<PyModule>) -> PyResult<()> {
    // The crate keeps the blocks that are worth keeping, so others go back to the system in 20 ms and not in a second.
    const PURGE_DELAY: libmimalloc_sys::mi_option_t = 15;
    // SAFETY: the option is only a number that the allocator reads, and 15 is its place in mimalloc.h.
    unsafe { libmimalloc_sys::mi_option_set_default(PURGE_DELAY, 20) };
    module.add_class::<tensor::PyTensor>()?;
    module.add_class::<autograd::PyNode>()?;
    module.add("OutOfMemoryError", module.py().get_type::<error::OutOfMemoryError>())?;
    module.setattr("LinAlgError", module.py().get_type::<error::LinAlgError>())?;
    module.setattr("__version__", env!("CARGO_PKG_VERSION"))?;
    types::install(module)?;
    registry::install(module, api::functions())
}
