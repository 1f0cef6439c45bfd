//! Scaled dot-product attention.

use super::fused::{cast_optional, lowered, present, through_definition};
use super::promotion::{require_float, same_device, same_kind};
use crate::autograd::{is_grad_enabled, tracks};
use crate::backend::{Array, Attention};
use crate::base::{DType, Layout, Result, Shape, broadcast_shapes, ensure};
use crate::tensor::Tensor;

/// An output laid out as `[batch, length, heads, width]`, which makes the usual `transpose(1, 2).reshape(..)` free.
fn heads_last(like: &Array, width: usize) -> Result<Array> {
    let layout = Layout::ordered(&[like.shape()[0], like.shape()[1], like.shape()[2], width], [0, 2, 1, 3].into_iter());
    Array::empty_with(layout, like.dtype, like.device())
}

impl Tensor {
    /// `softmax(scale * self @ keyᵀ + mask) @ value` over the last two dimensions, with the others broadcast.
    ///
    /// A `bool` mask says which keys count. With `causal`, query `i` sees the keys up to `i`. The default scale is one
    /// over the square root of the width. A query that sees no key gives zeros.
    pub fn attention(
        &self,
        key: &Self,
        value: &Self,
        mask: Option<&Self>,
        causal: bool,
        scale: Option<f64>,
    ) -> Result<Self> {
        let lower = |[query, key, value, mask]: &[Option<Self>; 4]| {
            present(query).attention(present(key), present(value), mask.as_ref(), causal, scale)
        };
        if let Some(result) = lowered([Some(self), Some(key), Some(value), mask], lower) {
            return result;
        }
        require_float("attention", self)?;
        same_kind("attention", [self, key, value])?;
        same_device("attention", [Some(self), mask])?;
        let parts = [self, key, value].map(|input| input.shape().split_last_chunk());
        let [Some((a, &[queries, width])), Some((b, &[keys, key_width])), Some((c, &[values, value_width]))] = parts
        else {
            crate::base::bail!(Runtime, "attention: the query, key and value need at least 2 dimensions");
        };
        let shapes = [self, key, value].map(|input| Shape(input.shape()));
        ensure!(
            width == key_width && keys == values,
            Runtime,
            "attention: query {}, key {} and value {} do not fit together",
            shapes[0],
            shapes[1],
            shapes[2]
        );
        let batch = broadcast_shapes("attention", &broadcast_shapes("attention", a, b)?, c)?;
        let scale = scale.unwrap_or((width as f64).sqrt().recip());
        let mask = mask.map(|mask| self.additive_mask(mask)).transpose()?;
        if mask.as_ref().is_some_and(|mask| mask.dtype() != self.dtype()) {
            return in_float32([self, key, value], mask.as_ref(), |[a, b, c], mask| {
                a.attention(b, c, mask, causal, Some(scale))
            });
        }
        let is_empty = [self, key, value].iter().any(|input| input.numel() == 0);
        if is_empty || tracks([mask.as_ref()]) {
            return definition(self, key, value, mask.as_ref(), causal, scale);
        }

        // Kernels take exactly two leading dimensions.
        let heads = batch.last().copied().unwrap_or(1);
        let sequences = batch.iter().product::<usize>() / heads;
        let in_four = |input: &Self, rows: usize, columns: usize| {
            let shape = [sequences, heads, rows, columns];
            if batch.len() == 2 && input.shape() == shape {
                Ok(input.clone())
            } else {
                input.broadcast_to(&[&batch[..], &[rows, columns]].concat())?.reshape_to(&shape)
            }
        };
        let with_rows = |input: Self| if input.layout().strides[3] == 1 { Ok(input) } else { input.contiguous() };
        let query = with_rows(in_four(self, queries, width)?)?;
        let (key, value) = (with_rows(in_four(key, keys, width)?)?, with_rows(in_four(value, keys, value_width)?)?);
        let mask = mask.map(|mask| in_four(&mask, queries, keys)).transpose()?;
        let out = query.attention_of_heads(&key, &value, mask.as_ref(), causal, scale)?;
        if batch.len() == 2 { Ok(out) } else { out.reshape_to(&[&batch[..], &[queries, value_width]].concat()) }
    }

    fn additive_mask(&self, mask: &Self) -> Result<Self> {
        let dtype = mask.dtype();
        let is_known = [DType::Bool, DType::F32, self.dtype()].contains(&dtype);
        ensure!(
            is_known,
            Runtime,
            "attention: the mask must be bool, float32 or of the query's dtype {}, not {dtype}",
            self.dtype()
        );
        if dtype == DType::Bool {
            mask.choose(&self.new_full(&[], 0)?, f64::NEG_INFINITY)
        } else {
            // Half precision would turn a large finite bias into one that hides its key.
            mask.to_dtype(dtype.promote(self.dtype()))
        }
    }

    fn attention_of_heads(
        &self,
        key: &Self,
        value: &Self,
        mask: Option<&Self>,
        causal: bool,
        scale: f64,
    ) -> Result<Self> {
        let backend = self.device().backend()?;
        let out = Self::from(heads_last(self.array(), value.shape()[3])?);
        let log_sums = Self::empty(&self.shape()[..3], self.dtype().widened(), self.device())?;
        fn describe<'a>(
            [query, key, value, out, log_sums]: [&'a Tensor; 5],
            mask: Option<&'a Tensor>,
            causal: bool,
            scale: f64,
        ) -> Attention<'a> {
            let [query, key, value, out, log_sums] = [query, key, value, out, log_sums].map(Tensor::array);
            Attention { query, key, value, mask: mask.map(Tensor::array), causal, scale, out, log_sums }
        }
        if !backend.attention(describe([self, key, value, &out, &log_sums], mask, causal, scale))? {
            if !self.dtype().is_half() {
                return definition(self, key, value, mask, causal, scale);
            }
            return in_float32([self, key, value], mask, |[a, b, c], mask| {
                a.attention(b, c, mask, causal, Some(scale))
            });
        }
        let saved = [Some(self), Some(key), Some(value), Some(&out), Some(&log_sums), mask];
        out.record("scaled_dot_product_attention", [self, key, value], saved, move |step| {
            let (saved, mask) = ([0, 1, 2, 3, 4].map(|index| step.get(index)), step.saved[5].as_ref());
            let grad = step.grad().array();
            let grad = if grad.strides()[3] == 1 { grad.clone() } else { grad.contiguous()? };
            let [a, b, c] = [0, 1, 2].map(|index| heads_last(saved[index].array(), saved[index].shape()[3]));
            let outs = [a?, b?, c?];
            if !is_grad_enabled()
                && backend.attention_grad(describe(saved, mask, causal, scale), &grad, outs.each_ref())?
            {
                return Ok(outs.into_iter().map(|out| Some(out.into())).collect());
            }
            through_definition(step, |[query, key, value]| {
                definition(present(query), present(key), present(value), mask, causal, scale)
            })
        })
    }
}

/// Runs `attend` on the query, key, value and mask as `float32`, and rounds its result to the query's dtype.
fn in_float32(
    parts: [&Tensor; 3],
    mask: Option<&Tensor>,
    attend: impl FnOnce([&Tensor; 3], Option<&Tensor>) -> Result<Tensor>,
) -> Result<Tensor> {
    let [query, key, value] = parts.map(|part| part.to_dtype(DType::F32));
    attend([&query?, &key?, &value?], cast_optional(mask, DType::F32)?.as_ref())?.to_dtype(parts[0].dtype())
}

fn definition(
    query: &Tensor,
    key: &Tensor,
    value: &Tensor,
    mask: Option<&Tensor>,
    causal: bool,
    scale: f64,
) -> Result<Tensor> {
    if query.dtype().is_half() {
        // Scores rounded to half precision would lose most digits of their exponentials.
        return in_float32([query, key, value], mask, |[a, b, c], mask| definition(a, b, c, mask, causal, scale));
    }
    let mut scores = query.matmul(&key.matrix_transpose()?)?.mul(if query.numel() == 0 { 1.0 } else { scale })?;
    if let Some(mask) = mask {
        scores = scores.add(&mask.broadcast_to(scores.shape())?)?;
    }
    if causal {
        let future = Tensor::full(&scores.shape()[scores.rank() - 2..], true, DType::Bool, scores.device())?
            .triangle(true, 1)?;
        scores = scores.masked_fill(&future, f64::NEG_INFINITY)?;
    }
    let blind = scores.isneginf()?.all(&[-1], true)?;
    scores.masked_fill(&blind, 0)?.softmax(-1)?.masked_fill(&blind, 0)?.matmul(value)
}
