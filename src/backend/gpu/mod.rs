//! The GPU back end: WGSL kernels, run through wgpu on Vulkan, Metal or DX12.
//!
//! A method describes a dispatch as a [`kernel::Kernel`]. That names templates from `shaders/` and the arrays and
//! numbers that they use, from which `wgsl` prints a shader the first time. `queue` records dispatches and submits
//! them in batches. Only a read waits for the device.

mod adapter;
mod attention;
mod cooperative;
mod custom;
mod elementwise;
mod fused;
mod index;
mod kernel;
mod memory;
mod optimizer;
mod product;
mod queue;
mod reduce;
mod template;
#[cfg(test)]
mod tests;
mod wgsl;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

pub use adapter::{AdapterInfo, adapters};
pub use custom::{Parameter, Role, Shader};

use super::{Array, Backend, Combine, Map, Memory, RandomStream, Window};
use crate::base::{DType, Device, Result, ensure};

/// An open device.
struct Gpu {
    device: wgpu::Device,
    abilities: adapter::Abilities,
    faults: adapter::Faults,
    // Locks are taken in this order.
    chain: Mutex<elementwise::Chain>,
    queue: Mutex<queue::Queue>,
}

/// The GPU's back end. The first call opens the adapter that `RUSHLIGHT_GPU` names, or else the best one.
pub fn backend() -> Result<&'static dyn Backend> {
    Ok(adapter::open()?)
}

#[derive(Clone, Copy)]
enum Count {
    Dispatches,
    Submissions,
    Readbacks,
    BuffersCreated,
    PipelinesCompiled,
}

static COUNTS: [AtomicU64; 5] = [const { AtomicU64::new(0) }; 5];

impl Count {
    fn raise(self) {
        COUNTS[self as usize].fetch_add(1, Relaxed);
    }
}

/// Running totals of `dispatches`, `submissions`, `readbacks`, `buffers_created` and `pipelines_compiled`.
pub fn stats() -> Vec<(&'static str, u64)> {
    settle();
    let names = ["dispatches", "submissions", "readbacks", "buffers_created", "pipelines_compiled"];
    names.into_iter().zip(COUNTS.iter().map(|count| count.load(Relaxed))).collect()
}

/// Bytes that tensors hold (`allocated`), those plus the pool's idle buffers (`reserved`), and their peaks.
pub fn memory() -> Vec<(&'static str, u64)> {
    settle();
    ["allocated", "reserved", "peak", "reserved_peak"].into_iter().zip(memory::figures()).collect()
}

/// Lowers the peaks that [`memory()`] reports to the present figures.
pub fn reset_peak() {
    settle();
    memory::reset_peak();
}

/// Gives the pool's idle buffers back to the driver.
pub fn empty_cache() -> Result<()> {
    adapter::opened()?.map_or(Ok(()), Gpu::release_idle_memory)
}

/// Waits for all work, and raises any index error that it met.
pub fn synchronize() -> Result<()> {
    adapter::opened()?.map_or(Ok(()), Backend::synchronize)
}

/// Waits for all work, and says whether there was any. Errors stay where they are, for the next read.
pub(super) fn drain() -> bool {
    let Ok(Some(gpu)) = adapter::opened() else { return false };
    let drained = gpu.queue().and_then(|mut queue| queue.is_busy().then(|| queue.finish(gpu)).transpose());
    drained.map_err(|error| gpu.faults.defer(error.to_string())).is_ok_and(|waited| waited.is_some())
}

/// Records the elementwise work that is held back, so that figures account for it.
fn settle() {
    if let Ok(Some(gpu)) = adapter::opened()
        && let Err(error) = gpu.queue()
    {
        gpu.faults.defer(error.to_string());
    }
}

/// A contiguous array whose elements are not yet set.
fn scratch(shape: &[usize], dtype: DType) -> Result<Array> {
    Array::empty(shape, dtype, Device::Gpu)
}

impl Backend for Gpu {
    fn allocate(&self, bytes: usize, dtype: DType) -> Result<Memory> {
        ensure!(
            dtype != DType::F64 || self.abilities.float64,
            Type,
            "this GPU has no float64: use float32, or keep the tensor on the CPU"
        );
        Ok(Memory::Device(Box::new(memory::allocate(self, bytes)?)))
    }

    fn upload(&self, bytes: &[u8], out: &Array) -> Result<()> {
        self.queue()?.upload(self, bytes, &out.into())
    }

    fn download(&self, input: &Array, bytes: &mut [u8]) -> Result<()> {
        self.queue()?.download(self, &input.into(), bytes)
    }

    fn synchronize(&self) -> Result<()> {
        self.queue()?.synchronize(self)
    }

    fn map(&self, map: Map, out: &Array) -> Result<()> {
        elementwise::map(self, map, out)
    }

    fn random(&self, stream: RandomStream, out: &Array) -> Result<()> {
        elementwise::random(self, stream, out)
    }

    fn reduce(&self, combine: Combine, map: Map, shape: &[usize], scale: f64, out: &Array) -> Result<()> {
        reduce::reduce(self, combine, map, shape, scale, out)
    }

    fn arg_reduce(&self, combine: Combine, input: &Array, dim: usize, out: &Array) -> Result<()> {
        reduce::arg_reduce(self, combine, input, dim, None, out)
    }

    fn scan(&self, combine: Combine, input: &Array, dim: usize, out: &Array) -> Result<()> {
        reduce::scan(self, combine, input, dim, out)
    }

    fn argsort(&self, input: &Array, dim: usize, descending: bool, out: &Array) -> Result<()> {
        let order = index::sort(self, input, dim, descending)?.order;
        out.assign(&order.narrowed(dim, 0..out.shape()[dim]))
    }

    fn gather(&self, input: &Array, dim: usize, index: &Array, out: &Array) -> Result<()> {
        index::gather(self, input, dim, index, out)
    }

    fn scatter(&self, combine: Option<Combine>, source: &Array, dim: usize, index: &Array, out: &Array) -> Result<()> {
        index::scatter(self, combine, source, dim, index, out)
    }

    fn matmul(&self, a: &Array, b: &Array, bias: Option<&Array>, out: &Array) -> Result<()> {
        product::matmul(self, self.matrix_units(out.dtype)?, a, b, bias, out)
    }

    fn conv(&self, window: &Window, input: &Array, weight: &Array, bias: Option<&Array>, out: &Array) -> Result<()> {
        product::conv(self, window, input, weight, bias, out)
    }

    fn conv_input_grad(&self, window: &Window, grad: &Array, weight: &Array, out: &Array) -> Result<()> {
        product::conv_input_grad(self, window, grad, weight, out)
    }

    fn conv_weight_grad(&self, window: &Window, grad: &Array, input: &Array, out: &Array) -> Result<()> {
        product::conv_weight_grad(self, window, grad, input, out)
    }

    fn pool(&self, window: &Window, input: &Array, scale: f64, out: &Array, indices: Option<&Array>) -> Result<()> {
        reduce::pool(self, window, input, scale, out, indices)
    }

    fn pool_grad(&self, window: &Window, grad: &Array, scale: f64, indices: Option<&Array>, out: &Array) -> Result<()> {
        reduce::pool_grad(self, window, grad, scale, indices, out)
    }
}
