//! The interface between operations and devices. A back end computes, and knows nothing of autograd.
//!
//! Operations validate before they call: shapes fit, dtypes agree and all arrays are on the back end's device. Inputs
//! have any strides. Unless a method says otherwise, an output is freshly allocated, contiguous and not empty, and the
//! method sets all of it. 16-bit floats are computed in `float32`. No result depends on how work was scheduled.

mod array;
pub mod cpu;
mod fused;
#[cfg(feature = "gpu")]
pub mod gpu;
mod host_memory;
pub mod profiler;
mod registry;
mod runs;
pub(crate) mod tracer;
mod window;

pub use array::{Array, Buffer, Memory};
pub use fused::{
    AdamSettings, AdamUpdate, Attention, ChannelNorm, CrossEntropy, Fused, Gru, Lstm, Norm, Rank, Scatter, SgdSettings,
    SgdUpdate,
};
pub use host_memory::{HostMemory, cache_blocks_up_to, check_room};
pub use registry::register;
pub use runs::{Run, Runs};
pub use window::Window;

use crate::base::{DType, Device, Error, ErrorKind, Result, Scalar};
use crate::pointwise::{Class, Formula};

/// One argument of a formula.
#[derive(Clone, Copy)]
pub enum Operand<'a> {
    /// An array that broadcasts to the shape being computed.
    Array(&'a Array),
    /// One number for all elements. A back end treats it as data, never as code.
    Scalar(Scalar),
    /// Each element's row-major index in the shape being computed.
    Position,
}

/// A formula with its arguments.
#[derive(Clone, Copy)]
pub struct Map<'a> {
    /// What to compute.
    pub formula: &'a Formula,
    /// The type to compute in.
    pub class: Class,
    /// One for each argument of the formula, of any dtype.
    pub inputs: &'a [Operand<'a>],
}

/// A way to merge two elements. `Max` and `Min` keep NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Combine {
    Sum,
    Product,
    Max,
    Min,
    /// `log(exp(a) + exp(b))`. Only scans of floating-point arrays use it.
    LogAddExp,
}

/// A stretch of Philox-4x32-10's output. Block `b` is the cipher of the counter `[low(b), high(b), 0, 0]` under the key
/// `[low(seed), high(seed)]`, and gives four 32-bit words.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct RandomStream {
    pub seed: u64,
    pub first_block: u64,
}

/// What a device can do. Four methods are required. An operation that needs one of the others fails without it.
#[allow(unused_variables)]
pub trait Backend: Fused + Send + Sync {
    /// The error for a method that this back end does not have.
    fn lacks(&self, method: &str) -> Error {
        Error::new(
            ErrorKind::NotImplemented,
            format!("this operation needs `{method}`, which the device's back end lacks"),
        )
    }

    /// Memory for `bytes` bytes, which may be 0. Refuses a dtype that the device lacks.
    fn allocate(&self, bytes: usize, dtype: DType) -> Result<Memory>;

    /// Sets `out` from the host's bytes.
    fn upload(&self, bytes: &[u8], out: &Array) -> Result<()>;

    /// Reads a contiguous array, at any offset, once all work on it is done. Raises deferred index errors.
    fn download(&self, input: &Array, bytes: &mut [u8]) -> Result<()>;

    /// Waits for all work. Raises deferred index errors.
    fn synchronize(&self) -> Result<()> {
        Ok(())
    }

    /// Evaluates a formula at each element of `out`, which has any dtype and any strides that do not overlap.
    /// An input shares elements with `out` only if it is the very same view. It may lie elsewhere in the same buffer.
    fn map(&self, map: Map, out: &Array) -> Result<()>;

    /// Draws uniformly. In `float32`, element `i` is word `i` of the stream, shifted right by 8 bits, over 2²⁴.
    /// Wider elements join word `2i` (low) and word `2i + 1` (high): `float64` shifts that right by 11 bits and
    /// divides by 2⁵³, and `int64` shifts it right by 1.
    ///
    /// By default the host draws, and the numbers are uploaded.
    fn random(&self, stream: RandomStream, out: &Array) -> Result<()> {
        let drawn = Array::empty(out.shape(), out.dtype, Device::Cpu)?;
        cpu::Cpu.random(stream, &drawn)?;
        let mut bytes = vec![0; drawn.buffer.len];
        cpu::Cpu.download(&drawn, &mut bytes)?;
        self.upload(&bytes, out)
    }

    /// Evaluates a formula over the non-empty `shape` and merges the values along each dimension where `out`, of the
    /// same rank and any dtype, has size 1. The merged value is multiplied by `scale` if the class is floating-point.
    fn reduce(&self, combine: Combine, map: Map, shape: &[usize], scale: f64, out: &Array) -> Result<()> {
        Err(self.lacks("reduce"))
    }

    /// The index of the first `Max` or `Min` along `dim`, or of the first NaN. `out` is `int64`, with size 1 there.
    fn arg_reduce(&self, combine: Combine, input: &Array, dim: usize, out: &Array) -> Result<()> {
        Err(self.lacks("arg_reduce"))
    }

    /// Running merges along `dim`, each including its own element. `out` has the shape and dtype of `input`.
    fn scan(&self, combine: Combine, input: &Array, dim: usize, out: &Array) -> Result<()> {
        Err(self.lacks("scan"))
    }

    /// The `int64` indices that sort `input` along `dim`, with equal elements in their original order and NaN as the
    /// greatest. If `out` is shorter along `dim`, it takes the first of them.
    fn argsort(&self, input: &Array, dim: usize, descending: bool, out: &Array) -> Result<()> {
        Err(self.lacks("argsort"))
    }

    /// `out[.., j, ..] = input[.., index[.., j, ..], ..]` along `dim`.
    ///
    /// `index` is `int64`, has the shape of `out` and is often broadcast. `input` has that shape apart from `dim`,
    /// where it is not empty. An index outside `0..size` is an index error, which may be deferred to the next read.
    fn gather(&self, input: &Array, dim: usize, index: &Array, out: &Array) -> Result<()> {
        Err(self.lacks("gather"))
    }

    /// Merges `source[.., j, ..]` into the existing `out[.., index[.., j, ..], ..]` along `dim`. Without `combine` it
    /// overwrites, and the greatest `j` wins.
    ///
    /// `out` has any strides that do not overlap, and shares no buffer with the inputs. The shapes are as for `gather`,
    /// with `source` in the place of its `out`. An index out of range writes nothing, and is an error as in `gather`.
    fn scatter(&self, combine: Option<Combine>, source: &Array, dim: usize, index: &Array, out: &Array) -> Result<()> {
        Err(self.lacks("scatter"))
    }

    /// `[.., m, k] @ [.., k, n] + bias`, for any dtype but `bool`, with `k > 0`. The leading dimensions of `a` and `b`
    /// are those of `out`, perhaps with strides of 0. `bias` is a contiguous `[n]`.
    fn matmul(&self, a: &Array, b: &Array, bias: Option<&Array>, out: &Array) -> Result<()> {
        Err(self.lacks("matmul"))
    }

    /// Correlates floating-point `[batch, channels, d, h, w]` images with `[filters, channels / groups, d, h, w]`
    /// weights, and adds the contiguous `[filters]` bias. No array is empty.
    fn conv(&self, window: &Window, input: &Array, weight: &Array, bias: Option<&Array>, out: &Array) -> Result<()> {
        Err(self.lacks("conv"))
    }

    /// The gradient of `conv` for its input, which has the shape of `out`.
    fn conv_input_grad(&self, window: &Window, grad: &Array, weight: &Array, out: &Array) -> Result<()> {
        Err(self.lacks("conv_input_grad"))
    }

    /// The gradient of `conv` for its weight, which has the shape of `out`.
    fn conv_weight_grad(&self, window: &Window, grad: &Array, input: &Array, out: &Array) -> Result<()> {
        Err(self.lacks("conv_weight_grad"))
    }

    /// Pools `[batch, channels, d, h, w]` images of any dtype but `bool`. Cells outside the image are left out.
    ///
    /// Without `indices` each window is summed and multiplied by `scale`. With them it yields its first maximum (or its
    /// last NaN), and that cell's row-major `int64` index within `[d, h, w]`.
    fn pool(&self, window: &Window, input: &Array, scale: f64, out: &Array, indices: Option<&Array>) -> Result<()> {
        Err(self.lacks("pool"))
    }

    /// The gradient of `pool` for its floating-point input, which has the shape of `out`.
    fn pool_grad(&self, window: &Window, grad: &Array, scale: f64, indices: Option<&Array>, out: &Array) -> Result<()> {
        Err(self.lacks("pool_grad"))
    }
}
