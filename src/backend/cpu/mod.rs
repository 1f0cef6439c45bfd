//! The CPU back end: vector instructions picked at run time, on a pool of threads.

mod attention;
mod batch_norm;
mod conv;
mod convert;
mod evaluator;
mod gemm;
mod index;
pub(crate) mod linalg;
mod lines;
mod map;
mod matmul;
mod memory;
mod norm;
mod optimizer;
mod parts;
mod pool;
mod primitives;
mod random;
mod rearrange;
mod recurrent;
mod reduce;
mod resample;
mod simd;
mod slide;
mod softmax;
mod sort;
mod tally;
#[cfg(test)]
mod testing;
mod threads;
mod twice;

pub use simd::instructions;
pub use threads::{num_threads, set_num_threads};

use super::{
    AdamSettings, AdamUpdate, Array, Attention, Backend, ChannelNorm, Combine, CrossEntropy, Fused, Gru, HostMemory,
    Lstm, Map, Memory, Norm, RandomStream, Rank, Runs, Scatter, SgdSettings, SgdUpdate, Window,
};
use crate::base::{DType, Result};

pub(super) struct Cpu;

impl Backend for Cpu {
    fn allocate(&self, bytes: usize, _: DType) -> Result<Memory> {
        HostMemory::new(bytes).map(Memory::Host)
    }

    fn upload(&self, bytes: &[u8], out: &Array) -> Result<()> {
        assert_eq!(bytes.len(), out.numel() * out.dtype.size());
        // SAFETY: `out` is contiguous and of that size.
        unsafe { std::ptr::copy(bytes.as_ptr(), out.bytes().0, bytes.len()) };
        Ok(())
    }

    fn download(&self, input: &Array, bytes: &mut [u8]) -> Result<()> {
        assert_eq!(bytes.len(), input.numel() * input.dtype.size());
        // SAFETY: `input` is contiguous and of that size.
        unsafe { std::ptr::copy(input.bytes().0, bytes.as_mut_ptr(), bytes.len()) };
        Ok(())
    }

    fn map(&self, map: Map, out: &Array) -> Result<()> {
        map::map(map, out);
        Ok(())
    }

    fn random(&self, stream: RandomStream, out: &Array) -> Result<()> {
        random::random(stream, out);
        Ok(())
    }

    fn reduce(&self, combine: Combine, map: Map, shape: &[usize], scale: f64, out: &Array) -> Result<()> {
        reduce::reduce(combine, map, shape, scale, out);
        Ok(())
    }

    fn arg_reduce(&self, combine: Combine, input: &Array, dim: usize, out: &Array) -> Result<()> {
        lines::arg_reduce(combine, input, dim, out)
    }

    fn scan(&self, combine: Combine, input: &Array, dim: usize, out: &Array) -> Result<()> {
        lines::scan(combine, input, dim, out)
    }

    fn argsort(&self, input: &Array, dim: usize, descending: bool, out: &Array) -> Result<()> {
        sort::argsort(input, dim, descending, out)
    }

    fn gather(&self, input: &Array, dim: usize, index: &Array, out: &Array) -> Result<()> {
        index::gather(input, dim, index, out)
    }

    fn scatter(&self, combine: Option<Combine>, source: &Array, dim: usize, index: &Array, out: &Array) -> Result<()> {
        index::check_indices(index, out.shape()[dim], None)?;
        index::scatter(None, Scatter { combine, source, dim, index }, out)
    }

    fn matmul(&self, a: &Array, b: &Array, bias: Option<&Array>, out: &Array) -> Result<()> {
        matmul::matmul(a, b, bias, out)
    }

    fn conv(&self, window: &Window, input: &Array, weight: &Array, bias: Option<&Array>, out: &Array) -> Result<()> {
        conv::conv(window, input, weight, bias, out)
    }

    fn conv_input_grad(&self, window: &Window, grad: &Array, weight: &Array, out: &Array) -> Result<()> {
        conv::conv_input_grad(window, grad, weight, out)
    }

    fn conv_weight_grad(&self, window: &Window, grad: &Array, input: &Array, out: &Array) -> Result<()> {
        conv::conv_weight_grad(window, grad, input, out)
    }

    fn pool(&self, window: &Window, input: &Array, scale: f64, out: &Array, indices: Option<&Array>) -> Result<()> {
        pool::pool(window, input, scale, out, indices)
    }

    fn pool_grad(&self, window: &Window, grad: &Array, scale: f64, indices: Option<&Array>, out: &Array) -> Result<()> {
        pool::pool_grad(window, grad, scale, indices, out)
    }
}

/// Runs a kernel in `f32` or `f64`, and declines the 16-bit floats, which operations then widen.
macro_rules! fused {
    ($array:expr, $T:ident => $kernel:expr) => {{
        match $array.dtype {
            DType::F32 => {
                type $T = f32;
                $kernel
            }
            DType::F64 => {
                type $T = f64;
                $kernel
            }
            _ => return Ok(false),
        };
        Ok(true)
    }};
}

impl Fused for Cpu {
    fn softmax(&self, log: bool, input: &Array, out: &Array) -> Result<bool> {
        fused!(out, T => softmax::softmax::<T>(log, input, out))
    }

    fn softmax_grad(&self, log: bool, grad: &Array, result: &Array, out: &Array) -> Result<bool> {
        fused!(out, T => softmax::softmax_grad::<T>(log, grad, result, out))
    }

    fn norm(&self, norm: Norm, bias: Option<&Array>, epsilon: f64, out: &Array) -> Result<bool> {
        fused!(out, T => norm::norm::<T>(norm, bias, epsilon, out))
    }

    fn norm_grad(&self, norm: Norm, grad: &Array, out: &Array, affine: Option<&Array>) -> Result<bool> {
        fused!(out, T => norm::norm_grad::<T>(norm, grad, out, affine))
    }

    fn batch_norm(&self, norm: ChannelNorm, bias: Option<&Array>, out: &Array) -> Result<bool> {
        if !batch_norm::suits(norm.input) {
            return Ok(false);
        }
        fused!(out, T => batch_norm::batch_norm::<T>(norm, bias, out))
    }

    fn batch_norm_grad(&self, norm: ChannelNorm, grad: &Array, out: Option<&Array>, affine: &Array) -> Result<bool> {
        fused!(grad, T => batch_norm::batch_norm_grad::<T>(norm, grad, out, affine))
    }

    fn lstm(&self, lstm: Lstm, input_gates: &Array, first_hidden: &Array, out: &Array) -> Result<bool> {
        fused!(out, T => recurrent::lstm::<T>(lstm, input_gates, first_hidden, out))
    }

    fn lstm_grad(&self, lstm: Lstm, grad: &Array, outs: [&Array; 3]) -> Result<bool> {
        fused!(grad, T => recurrent::lstm_grad::<T>(lstm, grad, outs))
    }

    fn gru(&self, gru: Gru, input_gates: &Array, bias: Option<&Array>) -> Result<bool> {
        fused!(gru.out, T => recurrent::gru::<T>(gru, input_gates, bias))
    }

    fn gru_grad(&self, gru: Gru, grad: &Array, outs: [&Array; 3]) -> Result<bool> {
        fused!(grad, T => recurrent::gru_grad::<T>(gru, grad, outs))
    }

    fn cross_entropy(&self, loss: CrossEntropy, out: &Array) -> Result<bool> {
        fused!(out, T => softmax::cross_entropy::<T>(loss, out)?)
    }

    fn cross_entropy_grad(&self, loss: CrossEntropy, grad: &Array, out: &Array) -> Result<bool> {
        fused!(out, T => softmax::cross_entropy_grad::<T>(loss, grad, out))
    }

    fn attention(&self, attention: Attention) -> Result<bool> {
        if attention.mask.is_some_and(|mask| mask.strides()[3] > 1) {
            return Ok(false);
        }
        fused!(attention.out, T => attention::attention::<T>(attention))
    }

    fn attention_grad(&self, attention: Attention, grad: &Array, outs: [&Array; 3]) -> Result<bool> {
        fused!(grad, T => attention::attention_grad::<T>(attention, grad, outs))
    }

    fn adam_step(&self, settings: &AdamSettings, updates: &[AdamUpdate]) -> Result<bool> {
        fused!(updates[0].parameter, T => optimizer::adam_step::<T>(settings, updates))
    }

    fn sgd_step(&self, settings: &SgdSettings, updates: &[SgdUpdate]) -> Result<bool> {
        fused!(updates[0].parameter, T => optimizer::sgd_step::<T>(settings, updates))
    }

    fn clip_norm(&self, grads: &[&Array], limit: f64, total: &Array) -> Result<bool> {
        fused!(total, T => optimizer::clip_norm::<T>(grads, limit, total))
    }

    fn nonzero(&self, mask: &Array) -> Result<Option<Array>> {
        tally::nonzero(mask).map(Some)
    }

    fn scatter_onto(&self, start: &Array, scatter: Scatter, out: &Array) -> Result<bool> {
        index::scatter(Some(start), scatter, out).map(|()| true)
    }

    fn rearrange(&self, input: &Array, runs: &[Runs], out: &Array) -> Result<bool> {
        rearrange::rearrange(input, runs, out);
        Ok(true)
    }

    fn triangle(&self, input: &Array, upper: bool, diagonal: i64, out: &Array) -> Result<bool> {
        rearrange::triangle(input, upper, diagonal, out);
        Ok(true)
    }

    fn resample(&self, input: &Array, places: &Array, weights: &Array, out: &Array) -> Result<bool> {
        index::check_indices(places, input.shape()[1], None)?;
        fused!(out, T => resample::resample::<T>(input, places, weights, out))
    }

    fn arg_scan(&self, combine: Combine, input: &Array, dim: usize, out: &Array) -> Result<bool> {
        lines::arg_scan(combine, input, dim, out).map(|()| true)
    }

    fn arg_rank(&self, rank: Rank, input: &Array, dim: usize, out: &Array) -> Result<bool> {
        sort::arg_rank(rank, input, dim, out).map(|()| true)
    }

    fn search_sorted(&self, sorted: &Array, values: &Array, right: bool, out: &Array) -> Result<bool> {
        sort::search_sorted(sorted, values, right, out).map(|()| true)
    }

    fn bincount(&self, values: &Array, out: &Array) -> Result<bool> {
        tally::bincount(values, out).map(|()| true)
    }
}
