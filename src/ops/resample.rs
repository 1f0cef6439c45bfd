//! Resampling along one dimension, where each new slice is a weighted sum of a few old ones: its taps.

use super::promotion::{args, require_float, same_device, same_kind};
use super::reduction::Reduction;
use crate::base::{DType, Dims, Layout, Result, Shape, ensure};
use crate::pointwise::Op;
use crate::tensor::Tensor;

impl Tensor {
    /// Slice `j` along `dim` becomes the sum over `t` of slice `places[t][j]` times `weights[t][j]`.
    ///
    /// No gradient flows to the weights.
    pub fn resample(&self, dim: isize, places: &Self, weights: &Self) -> Result<Self> {
        let dim = self.real_dim("resample", dim)?;
        require_float("resample", self)?;
        same_kind("resample", [self, weights])?;
        same_device("resample", [self, places])?;
        ensure!(
            places.rank() == 2 && places.shape() == weights.shape() && places.dtype() == DType::I64,
            Runtime,
            "resample: needs int64 places and weights as matrices of one shape, found {} of {} and {}",
            places.dtype(),
            Shape(places.shape()),
            Shape(weights.shape())
        );
        let (places, weights) = (places.contiguous()?, weights.detach().contiguous()?);
        let (taps, cells, mut shape) = (places.shape()[0], places.shape()[1], Dims::from_slice(self.shape()));
        let (outer, len, inner) = (shape[..dim].iter().product(), shape[dim], shape[dim + 1..].iter().product());
        shape[dim] = cells;
        Layout::contiguous(&[outer, taps, cells, inner]).check_size()?;
        let input = self.array().contiguous()?.reshape(&[outer, len, inner])?;
        let mut out = input.new_empty(&shape)?;
        let is_empty = [&input, places.array(), &out].iter().any(|array| array.numel() == 0);
        if is_empty || !out.backend()?.resample(&input, places.array(), weights.array(), &out)? {
            let terms =
                Self::from(input).index_select(1, &places.flatten(0, 1)?)?.reshape_to(&[outer, taps, cells, inner])?;
            let (sum, weights) = (Reduction::new(terms.shape(), &[1], false)?, weights.unsqueeze(2)?);
            out = sum
                .sum_of("resample", Op::Mul.formula(), args![&terms, &weights], 1.0, self.dtype())?
                .array()
                .reshape(&shape)?;
        }
        Self::from(out).record("resample", [self], [&places, &weights], move |step| {
            let (places, weights, grad) = (step.get(0), step.get(1), step.grad());
            let shares = grad.reshape_to(&[outer, 1, cells, inner])?.mul(&weights.unsqueeze(2)?)?.flatten(1, 2)?;
            let total = grad.zeros_as(&[outer, len, inner])?.index_add(1, &places.flatten(0, 1)?, &shares)?;
            Ok([total.reshape_to(step.shape(0))?])
        })
    }
}
