//! Kernels that a back end may offer. Each has a plain composition in `ops`, which defines it and stands in for it.

use super::{Array, Combine, Runs};
use crate::base::Result;

/// Layer or RMS normalisation of each row.
#[derive(Clone, Copy)]
pub struct Norm<'a> {
    /// `[rows, n]`.
    pub input: &'a Array,
    /// `[n]`.
    pub weight: Option<&'a Array>,
    /// Whether the mean is subtracted. If not, it is taken to be 0.
    pub centered: bool,
    /// `[rows, 2]` in the widened dtype: each row's mean and inverse deviation. The forward pass sets it.
    pub statistics: &'a Array,
}

/// Batch normalisation of each channel by its own statistics.
#[derive(Clone, Copy)]
pub struct ChannelNorm<'a> {
    /// `[batch, channels, n]`.
    pub input: &'a Array,
    /// An element for each channel.
    pub weight: Option<&'a Array>,
    /// An element for each channel. The forward pass sets it.
    pub mean: &'a Array,
    /// The same, without Bessel's correction.
    pub variance: &'a Array,
    /// Added to the variance.
    pub epsilon: f64,
}

/// An LSTM layer over a sequence. Its four gates are the input, forget, cell and output gates.
#[derive(Clone, Copy)]
pub struct Lstm<'a> {
    /// `[4 * units, units]`, from the hidden state to the gates.
    pub weight: &'a Array,
    /// `[batch, units]`.
    pub first_cell: &'a Array,
    /// Whether the last step is taken first.
    pub reverse: bool,
    /// `[steps, batch, 4 * units]`, after their activations. The forward pass sets it.
    pub gates: &'a Array,
    /// `[steps, batch, units]`. The forward pass sets it.
    pub cells: &'a Array,
}

/// A GRU layer over a sequence. Its three gates are the reset, update and new gates.
#[derive(Clone, Copy)]
pub struct Gru<'a> {
    /// `[3 * units, units]`, from the hidden state to the gates.
    pub weight: &'a Array,
    /// `[batch, units]`.
    pub first_hidden: &'a Array,
    /// Whether the last step is taken first.
    pub reverse: bool,
    /// `[steps, batch, 4 * units]`, for whatever the forward pass wants to tell the backward pass.
    pub notes: &'a Array,
    /// `[steps, batch, units]`: the hidden states. The forward pass sets it.
    pub out: &'a Array,
}

/// Cross entropy of logits and class indices.
#[derive(Clone, Copy)]
pub struct CrossEntropy<'a> {
    /// `[rows, classes]`.
    pub logits: &'a Array,
    /// `[rows]` of `int64`. A class out of range is an index error, as in `gather`.
    pub target: &'a Array,
    /// Rows with this target have no loss and no gradient.
    pub ignore_index: i64,
    /// Whether the loss is the scalar mean over the rows that count, and not `[rows]`.
    pub mean: bool,
    /// `[2 * rows + 1]` in the widened dtype, for whatever the forward pass wants to tell the backward pass.
    pub notes: &'a Array,
}

/// `softmax(scale * query @ keyᵀ + mask) @ value`. A row that is masked throughout gives zeros.
///
/// The arrays, outputs too, are `[batch, heads, length, width]`. They are not contiguous, but their last stride is 1.
#[derive(Clone, Copy)]
pub struct Attention<'a> {
    /// The queries.
    pub query: &'a Array,
    /// The keys.
    pub key: &'a Array,
    /// The values, whose width may differ.
    pub value: &'a Array,
    /// `[batch, heads, queries, keys]` in the same dtype, with any strides.
    pub mask: Option<&'a Array>,
    /// Whether query `i` sees only the keys up to `i`.
    pub causal: bool,
    /// The factor on the scores.
    pub scale: f64,
    /// The result. The forward pass sets it.
    pub out: &'a Array,
    /// A contiguous `[batch, heads, queries]` in the widened dtype, which the forward pass sets for the backward pass.
    pub log_sums: &'a Array,
}

/// The settings of Adam and AdamW.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct AdamSettings {
    pub learning_rate: f64,
    pub betas: (f64, f64),
    pub epsilon: f64,
    pub weight_decay: f64,
    /// Whether decay shrinks the parameter directly (AdamW), and does not join the gradient.
    pub decoupled: bool,
    pub maximize: bool,
}

/// One parameter's part in an Adam step. `T` is a tensor or an array.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct AdamUpdate<'a, T = Array> {
    pub parameter: &'a T,
    pub grad: &'a T,
    pub mean: &'a T,
    pub mean_square: &'a T,
    /// The number of this step, from 1.
    pub step: f64,
}

impl Default for AdamSettings {
    /// PyTorch's defaults for Adam.
    fn default() -> Self {
        let betas = (0.9, 0.999);
        Self { learning_rate: 1e-3, betas, epsilon: 1e-8, weight_decay: 0.0, decoupled: false, maximize: false }
    }
}

impl AdamSettings {
    /// The factors in `g = sign * g + coupled * p` and `p = shrink * p - ..`, as `[sign, coupled, shrink]`.
    pub fn decay_factors(&self) -> [f64; 3] {
        let sign = if self.maximize { -1.0 } else { 1.0 };
        if self.decoupled {
            [sign, 0.0, 1.0 - self.learning_rate * self.weight_decay]
        } else {
            [sign, self.weight_decay, 1.0]
        }
    }

    /// The factors in `p -= size * mean / (correction * sqrt(mean_square) + epsilon)`, as `[size, correction]`.
    pub fn step_factors(&self, step: f64) -> [f64; 2] {
        [self.learning_rate / (1.0 - self.betas.0.powf(step)), (1.0 - self.betas.1.powf(step)).sqrt().recip()]
    }
}

/// The settings of stochastic gradient descent.
#[derive(Clone, Copy, Debug, Default)]
#[allow(missing_docs)]
pub struct SgdSettings {
    pub learning_rate: f64,
    pub momentum: f64,
    pub dampening: f64,
    pub weight_decay: f64,
    pub nesterov: bool,
    pub maximize: bool,
    /// Whether the velocities are not yet set, and start as the gradient.
    pub first_step: bool,
}

/// One parameter's part in a step of gradient descent. `T` is a tensor or an array.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct SgdUpdate<'a, T = Array> {
    pub parameter: &'a T,
    pub grad: &'a T,
    /// Present when there is momentum.
    pub velocity: Option<&'a T>,
}

/// The arguments of [`Backend::scatter`](super::Backend::scatter), apart from its destination.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Scatter<'a> {
    pub combine: Option<Combine>,
    pub source: &'a Array,
    pub dim: usize,
    pub index: &'a Array,
}

/// A place in ascending order, in which equal elements keep their order and NaN comes last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rank {
    /// This one, counted from 0.
    Nth(usize),
    /// The middle one, or the lower of the two. If there is a NaN, that of the first NaN.
    Median,
    /// The median of the elements that are not NaN.
    MedianOfNumbers,
}

/// Each method returns whether it did the work. One that declines has written nothing.
///
/// Arrays are contiguous, not empty and of one floating-point dtype, unless their description says otherwise.
/// If a back end runs a forward pass, it runs the matching backward pass too.
#[allow(unused_variables)]
pub trait Fused {
    /// The softmax of each row of `[rows, n]`, or its logarithm.
    fn softmax(&self, log: bool, input: &Array, out: &Array) -> Result<bool> {
        Ok(false)
    }

    /// The gradient of `softmax`, from its result.
    fn softmax_grad(&self, log: bool, grad: &Array, result: &Array, out: &Array) -> Result<bool> {
        Ok(false)
    }

    /// `(input - mean) / sqrt(variance + epsilon) * weight + bias`.
    fn norm(&self, norm: Norm, bias: Option<&Array>, epsilon: f64, out: &Array) -> Result<bool> {
        Ok(false)
    }

    /// The gradients of `norm`: `out` for the input, and `[2, n]` for the weight and the bias together.
    fn norm_grad(&self, norm: Norm, grad: &Array, out: &Array, affine: Option<&Array>) -> Result<bool> {
        Ok(false)
    }

    /// `(input - mean) / sqrt(variance + epsilon) * weight + bias`.
    fn batch_norm(&self, norm: ChannelNorm, bias: Option<&Array>, out: &Array) -> Result<bool> {
        Ok(false)
    }

    /// The gradients of `batch_norm`: `out` for the input, and `[2, channels]` for the weight and the bias together.
    fn batch_norm_grad(&self, norm: ChannelNorm, grad: &Array, out: Option<&Array>, affine: &Array) -> Result<bool> {
        Ok(false)
    }

    /// The hidden state of each step, from the input's share of the gates.
    fn lstm(&self, lstm: Lstm, input_gates: &Array, first_hidden: &Array, out: &Array) -> Result<bool> {
        Ok(false)
    }

    /// The gradients for the gates, the first hidden state and the first cell state, from that of `out`.
    ///
    /// The third holds the gradient of the last cell state to begin with.
    fn lstm_grad(&self, lstm: Lstm, grad: &Array, outs: [&Array; 3]) -> Result<bool> {
        Ok(false)
    }

    /// The hidden state of each step, from the input's share of the gates and the bias of the hidden state's share.
    fn gru(&self, gru: Gru, input_gates: &Array, bias: Option<&Array>) -> Result<bool> {
        Ok(false)
    }

    /// The gradients for the input's share of the gates, the hidden state's share, and the first hidden state.
    fn gru_grad(&self, gru: Gru, grad: &Array, outs: [&Array; 3]) -> Result<bool> {
        Ok(false)
    }

    /// The loss.
    fn cross_entropy(&self, loss: CrossEntropy, out: &Array) -> Result<bool> {
        Ok(false)
    }

    /// The gradient for the logits. `grad` has the shape of the loss.
    fn cross_entropy_grad(&self, loss: CrossEntropy, grad: &Array, out: &Array) -> Result<bool> {
        Ok(false)
    }

    /// Attention that never stores all the scores.
    fn attention(&self, attention: Attention) -> Result<bool> {
        Ok(false)
    }

    /// The gradients for the query, the key and the value.
    fn attention_grad(&self, attention: Attention, grad: &Array, outs: [&Array; 3]) -> Result<bool> {
        Ok(false)
    }

    /// One step for several parameters of one dtype, in place.
    fn adam_step(&self, settings: &AdamSettings, updates: &[AdamUpdate]) -> Result<bool> {
        Ok(false)
    }

    /// One step for several parameters of one dtype, in place.
    fn sgd_step(&self, settings: &SgdSettings, updates: &[SgdUpdate]) -> Result<bool> {
        Ok(false)
    }

    /// Sets the scalar `total` to the 2-norm of all the gradients together, then multiplies each in place by
    /// `min(1, limit / (total + 1e-6))`, which is NaN if the total is.
    fn clip_norm(&self, grads: &[&Array], limit: f64, total: &Array) -> Result<bool> {
        Ok(false)
    }

    /// `[count, rank]`, which the back end allocates: the `int64` indices of each set element of a `bool` mask.
    fn nonzero(&self, mask: &Array) -> Result<Option<Array>> {
        Ok(None)
    }

    /// Sets `out`, which is dense, to `start`, and scatters into it. The arrays have any dtype and strides.
    fn scatter_onto(&self, start: &Array, scatter: Scatter, out: &Array) -> Result<bool> {
        Ok(false)
    }

    /// Takes, along each dimension at once, the indices that its runs name. `input` has any dtype and strides.
    fn rearrange(&self, input: &Array, runs: &[Runs], out: &Array) -> Result<bool> {
        Ok(false)
    }

    /// Copies `[count, rows, columns]`, of any dtype and strides, with zeros where `column - row` is above `diagonal`,
    /// or below it if `upper`.
    fn triangle(&self, input: &Array, upper: bool, diagonal: i64, out: &Array) -> Result<bool> {
        Ok(false)
    }

    /// `out[i, j, k]` is the sum over `t` of `input[i, places[t, j], k] * weights[t, j]`. `places` is `int64`, and one
    /// out of range is an index error, as in `gather`.
    fn resample(&self, input: &Array, places: &Array, weights: &Array, out: &Array) -> Result<bool> {
        Ok(false)
    }

    /// For each element along `dim`, the last `int64` index up to it of the `Max` or `Min` so far, or of a NaN.
    /// `input` has any dtype and strides.
    fn arg_scan(&self, combine: Combine, input: &Array, dim: usize, out: &Array) -> Result<bool> {
        Ok(false)
    }

    /// The `int64` index of the element of one rank along `dim`. `input` has any dtype and strides.
    fn arg_rank(&self, rank: Rank, input: &Array, dim: usize, out: &Array) -> Result<bool> {
        Ok(false)
    }

    /// For each of `[rows, m]` values, the `int64` number of elements in its row of the ascending `[rows, n]` that are
    /// less, or if `right` not greater. Both have one dtype, which may be any, and any strides.
    fn search_sorted(&self, sorted: &Array, values: &Array, right: bool, out: &Array) -> Result<bool> {
        Ok(false)
    }

    /// How often each index of `out` occurs in `values`. Both are vectors of `int64`.
    fn bincount(&self, values: &Array, out: &Array) -> Result<bool> {
        Ok(false)
    }
}
