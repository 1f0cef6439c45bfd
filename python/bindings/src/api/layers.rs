//! What `nn.functional` and `optim` are built on.

use rushlight::backend::{AdamSettings, AdamUpdate, SgdSettings, SgdUpdate};
use rushlight::ops::{self, BatchNorm, Convolution, Padding, Pooling};
use rushlight::{Generator, Scalar, Tensor};

use crate::argument::{Ints, each};
use crate::error::{fail, require};
use crate::registry::{Function, KERNEL, define};

pub fn declare(list: &mut Vec<Function>) {
    define! { list;
        /// `input @ weight.T + bias`.
        [KERNEL] fn linear(input: Tensor, weight: Tensor, bias: Option<Tensor> = None) -> Tensor { input.linear(&weight, bias.as_ref())? }
        /// The rows of `weight` that the input names.
        [KERNEL] fn embedding(input: Tensor, weight: Tensor, padding_idx: Option<i64> = None) -> Tensor { weight.embedding(&input, padding_idx)? }
        /// Zeroes each element with chance `p`, and scales the others to keep the mean.
        [KERNEL] fn dropout(input: Tensor, p: f64) -> Tensor { input.dropout(p, Generator::global())? }
        /// Pads with a value, or crops.
        [KERNEL] fn constant_pad(input: Tensor, pad: Ints, value: Scalar) -> Tensor { input.constant_pad(&pad, value)? }
        /// Pads with copies of the elements, or crops. `mode` is "reflect", "symmetric", "replicate" or "circular".
        [KERNEL] fn pad(input: Tensor, pad: Ints, mode: String) -> Tensor {
            let padding = match mode.as_str() {
                "reflect" => Padding::Reflect,
                "symmetric" => Padding::Symmetric,
                "replicate" => Padding::Replicate,
                "circular" => Padding::Circular,
                other => fail!(NotImplemented, "pad: there is no mode '{other}'"),
            };
            input.pad(&pad, padding)?
        }
        /// Slice `j` along `dim` becomes the sum over `t` of slice `places[t, j]` times `weights[t, j]`.
        [KERNEL] fn resample(input: Tensor, dim: isize, places: Tensor, weights: Tensor) -> Tensor { input.resample(dim, &places, &weights)? }
        /// Normalises the trailing dimensions.
        [KERNEL] fn layer_norm(input: Tensor, normalized_shape: Ints, weight: Option<Tensor> = None, bias: Option<Tensor> = None, eps: f64 = 1e-5) -> Tensor {
            input.layer_norm(&normalized_shape.sizes()?, weight.as_ref(), bias.as_ref(), eps)?
        }
        /// Divides the trailing dimensions by their root mean square.
        [KERNEL] fn rms_norm(input: Tensor, normalized_shape: Ints, weight: Option<Tensor>, eps: f64) -> Tensor {
            input.rms_norm(&normalized_shape.sizes()?, weight.as_ref(), eps)?
        }
        /// Normalises each channel, and in training updates the running statistics.
        [KERNEL] fn batch_norm(
            input: Tensor, running_mean: Option<Tensor>, running_var: Option<Tensor>, weight: Option<Tensor>, bias: Option<Tensor>,
            training: bool, momentum: f64, eps: f64
        ) -> Tensor {
            require!(running_mean.is_some() == running_var.is_some(), Value, "running_mean and running_var must either both be None or neither be None");
            let running = running_mean.as_ref().zip(running_var.as_ref());
            input.batch_norm(BatchNorm { weight: weight.as_ref(), bias: bias.as_ref(), running, training, momentum, epsilon: eps })?
        }
        /// The loss of each row of logits against its class, or the mean of those that are not ignored.
        [KERNEL] fn cross_entropy(input: Tensor, target: Tensor, ignore_index: i64, mean: bool) -> Tensor { input.cross_entropy(&target, ignore_index, mean)? }
        /// `cross_entropy` of rows that already hold log-probabilities.
        [KERNEL] fn nll_loss(input: Tensor, target: Tensor, ignore_index: i64, mean: bool) -> Tensor { input.nll_loss(&target, ignore_index, mean)? }
        /// Scaled dot-product attention.
        [KERNEL] fn attention(query: Tensor, key: Tensor, value: Tensor, mask: Option<Tensor> = None, is_causal: bool = False, scale: Option<f64> = None) -> Tensor {
            query.attention(&key, &value, mask.as_ref(), is_causal, scale)?
        }
        /// Convolution over 1 to 3 dimensions.
        [KERNEL] fn conv(input: Tensor, weight: Tensor, bias: Option<Tensor>, stride: Ints, padding: Ints, dilation: Ints, groups: usize) -> Tensor {
            input.conv(&weight, bias.as_ref(), Convolution { stride: &stride.sizes()?, padding: &padding.sizes()?, dilation: &dilation.sizes()?, groups })?
        }
        /// Transposed convolution over 1 to 3 dimensions.
        [KERNEL] fn conv_transpose(
            input: Tensor, weight: Tensor, bias: Option<Tensor>, stride: Ints, padding: Ints, output_padding: Ints, dilation: Ints, groups: usize
        ) -> Tensor {
            let settings = Convolution { stride: &stride.sizes()?, padding: &padding.sizes()?, dilation: &dilation.sizes()?, groups };
            input.conv_transpose(&weight, bias.as_ref(), settings, &output_padding.sizes()?)?
        }
        /// The greatest value in each window, and its index.
        [KERNEL] fn max_pool(input: Tensor, kernel: Ints, stride: Ints, padding: Ints, dilation: Ints, ceil_mode: bool) -> (Tensor, Tensor) {
            input.max_pool(Pooling { size: &kernel.sizes()?, stride: &stride.sizes()?, padding: &padding.sizes()?, dilation: &dilation.sizes()?, ceil_mode })?
        }
        /// The sum of each window, times `scale` if the input is floating-point.
        [KERNEL] fn sum_pool(input: Tensor, kernel: Ints, stride: Ints, padding: Ints, ceil_mode: bool, scale: f64 = 1) -> Tensor {
            let pooling = Pooling { size: &kernel.sizes()?, stride: &stride.sizes()?, padding: &padding.sizes()?, dilation: &vec![1; kernel.len()], ceil_mode };
            input.sum_pool(pooling, scale)?
        }
        /// The new hidden and cell states of an LSTM, from its gates.
        [KERNEL] fn lstm_cell(gates: Tensor, cell: Tensor) -> (Tensor, Tensor) { gates.lstm_cell(&cell)? }
        /// The hidden state of each step of an LSTM layer and its last cell state, from the input's share of the gates.
        [KERNEL] fn lstm(input_gates: Tensor, hidden: Tensor, cell: Tensor, weight: Tensor, reverse: bool) -> (Tensor, Tensor) {
            input_gates.lstm(&hidden, &cell, &weight, reverse)?
        }
        /// The new hidden state of a GRU, from the input's and the hidden state's shares of its gates.
        [KERNEL] fn gru_cell(input_gates: Tensor, hidden_gates: Tensor, hidden: Tensor) -> Tensor { input_gates.gru_cell(&hidden_gates, &hidden)? }
        /// The hidden state of each step of a GRU layer, from the input's share of the gates.
        [KERNEL] fn gru(input_gates: Tensor, hidden: Tensor, weight: Tensor, bias: Option<Tensor>, reverse: bool) -> Tensor {
            input_gates.gru(&hidden, &weight, bias.as_ref(), reverse)?
        }
        /// One step of Adam or AdamW for each parameter. It adds 1 to each of `steps`.
        [KERNEL] fn adam_step(
            params: Vec<Tensor>, grads: Vec<Tensor>, exp_avgs: Vec<Tensor>, exp_avg_sqs: Vec<Tensor>, steps: Vec<Tensor>,
            lr: f64, beta1: f64, beta2: f64, eps: f64, weight_decay: f64, decoupled: bool, maximize: bool
        ) -> () {
            require!([&grads, &exp_avgs, &exp_avg_sqs, &steps].iter().all(|list| list.len() == params.len()), Runtime, "adam_step: the lists differ in length");
            let mut updates = Vec::with_capacity(params.len());
            for (index, parameter) in params.iter().enumerate() {
                let step = steps[index].item()?.to::<f64>() + 1.0;
                updates.push(AdamUpdate { parameter, grad: &grads[index], mean: &exp_avgs[index], mean_square: &exp_avg_sqs[index], step });
            }
            ops::adam_step(&AdamSettings { learning_rate: lr, betas: (beta1, beta2), epsilon: eps, weight_decay, decoupled, maximize }, &updates)?;
            steps.iter().zip(&updates).try_for_each(|(count, update)| count.fill_(update.step))?
        }
        /// One step of gradient descent for each parameter.
        [KERNEL] fn sgd_step(
            params: Vec<Tensor>, grads: Vec<Tensor>, momentum_buffers: Vec<Tensor>,
            lr: f64, momentum: f64, dampening: f64, weight_decay: f64, nesterov: bool, maximize: bool, first_step: bool
        ) -> () {
            if grads.len() != params.len() || ![0, params.len()].contains(&momentum_buffers.len()) {
                fail!(Runtime, "sgd_step: the lists differ in length");
            }
            let update = |index| SgdUpdate { parameter: &params[index], grad: &grads[index], velocity: momentum_buffers.get(index) };
            let settings = SgdSettings { learning_rate: lr, momentum, dampening, weight_decay, nesterov, maximize, first_step };
            ops::sgd_step(&settings, &(0..params.len()).map(update).collect::<Vec<_>>())?
        }
        /// The norm of all the tensors' elements taken as one vector.
        [KERNEL] fn total_norm(tensors: Vec<Tensor>, ord: f64) -> Tensor { ops::total_norm(&each(&tensors), ord)? }
        /// Scales gradients whose joint norm is `total` in place, to a norm of at most `max_norm`.
        [KERNEL] fn clip_with_norm(grads: Vec<Tensor>, max_norm: f64, total: Tensor) -> () { ops::clip_with_norm(&each(&grads), max_norm, &total)? }
        /// Scales the gradients in place to a joint 2-norm of at most `max_norm`, and returns the norm they had.
        [KERNEL] fn clip_grad_norm(grads: Vec<Tensor>, max_norm: f64) -> Tensor { ops::clip_grad_norm(&each(&grads), max_norm)? }
    }
}
