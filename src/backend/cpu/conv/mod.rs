//! Convolution and its two gradients. The sizes alone pick the algorithm.

mod depthwise;
#[cfg(test)]
mod tests;
mod tiles;
mod transforms;
mod unfolded;
mod unfolding;
mod winograd;

use std::ops::Range;

use super::memory::Ptr;
use super::simd::Float;
use super::slide::{Slide, volume};
use crate::backend::{Array, Window};
use crate::base::{DType, Result};

/// The sizes of a convolution.
#[derive(Clone, Copy)]
struct Sizes {
    slide: Slide,
    batch: usize,
    groups: usize,
    /// Input channels in one group.
    channels: usize,
    /// Output channels in one group.
    filters: usize,
    /// The step between the input's cells. It is 1 unless the channels come last.
    cell_stride: usize,
}

impl Sizes {
    fn new(window: &Window, input: &Array, out: &Array) -> Self {
        let (groups, slide) = (window.groups, Slide::new(window, input, out));
        let (batch, channels, filters) = (input.shape()[0], input.shape()[1] / groups, out.shape()[1] / groups);
        Self { slide, batch, groups, channels, filters, cell_stride: 1 }
    }

    /// The step between the input's channels.
    fn channel_stride(&self) -> usize {
        if self.cell_stride == 1 { volume(self.slide.image) } else { 1 }
    }

    /// Weights in one filter.
    fn depth(&self) -> usize {
        self.channels * self.slide.taps()
    }
}

/// The dense arrays of a convolution. In a gradient, `input` or `weight` is the one to set, and `out` is read.
#[derive(Clone, Copy)]
struct Operands<T> {
    input: Ptr<T>,
    weight: Ptr<T>,
    bias: Option<Ptr<T>>,
    out: Ptr<T>,
}

impl<T> Operands<T> {
    fn new([input, weight, out]: &[Array; 3], bias: Option<&Array>) -> Self {
        Self { input: input.ptr(), weight: weight.ptr(), bias: bias.map(Array::ptr), out: out.ptr() }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Pass {
    Forward,
    InputGrad,
    WeightGrad,
}

pub fn conv(window: &Window, input: &Array, weight: &Array, bias: Option<&Array>, out: &Array) -> Result<()> {
    run(Pass::Forward, window, [input, weight, out], bias)
}

pub fn conv_input_grad(window: &Window, grad: &Array, weight: &Array, out: &Array) -> Result<()> {
    run(Pass::InputGrad, window, [out, weight, grad], None)
}

pub fn conv_weight_grad(window: &Window, grad: &Array, input: &Array, out: &Array) -> Result<()> {
    run(Pass::WeightGrad, window, [input, out, grad], None)
}

/// Runs a pass over the input, the weight and the output, in that order.
fn run(pass: Pass, window: &Window, arrays: [&Array; 3], bias: Option<&Array>) -> Result<()> {
    let target = match pass {
        Pass::InputGrad => 0,
        Pass::WeightGrad => 1,
        Pass::Forward => 2,
    };
    let (result, wide) = (arrays[target], arrays[target].dtype.widened());
    let (input, mut sizes) = (arrays[0], Sizes::new(window, arrays[0], arrays[2]));
    let has_channels_last = !input.layout.is_contiguous() && input.layout.permuted(&[0, 2, 3, 4, 1]).is_contiguous();
    if has_channels_last && input.dtype == wide && (sizes.channels, sizes.filters) != (1, 1) {
        sizes.cell_stride = input.shape()[1];
    }
    let prepare = |index: usize| match arrays[index] {
        array if index == 0 && sizes.cell_stride > 1 => Ok(array.clone()),
        array if array.dtype == wide => array.contiguous(),
        array if index == target => Array::empty(array.shape(), wide, array.device()),
        array => array.copy_as(wide),
    };
    let (arrays, bias) = ([prepare(0)?, prepare(1)?, prepare(2)?], bias.map(|bias| bias.cast(wide)).transpose()?);
    let bias = bias.as_ref();
    // SAFETY: the arrays are dense, and have these sizes.
    unsafe {
        match (wide, winograd::plan(pass, &sizes)) {
            (DType::F32, Some(scheme)) => winograd::run(pass, &sizes, scheme, Operands::new(&arrays, bias)),
            (DType::F32, None) => direct::<f32>(pass, &sizes, Operands::new(&arrays, bias)),
            _ => direct::<f64>(pass, &sizes, Operands::new(&arrays, bias)),
        }
    }
    if result.dtype == wide { Ok(()) } else { result.assign(&arrays[target]) }
}

/// # Safety
/// The arrays must have these sizes.
unsafe fn direct<T: Float>(pass: Pass, sizes: &Sizes, arrays: Operands<T>) {
    // SAFETY: passed on to the caller.
    unsafe {
        match depthwise::plan(pass, sizes) {
            Some(stencil) => depthwise::run(pass, sizes, &stencil, arrays),
            None => unfolded::run(pass, sizes, arrays),
        }
    }
}

/// `0..total` in the fewest even pieces of at most `most`, which is a multiple of `unit`, as all but the last are.
fn pieces(total: usize, most: usize, unit: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    let step = total.div_ceil(total.div_ceil(most)).next_multiple_of(unit);
    (0..total).step_by(step).map(move |first| first..total.min(first + step))
}
