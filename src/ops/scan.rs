//! Running sums, products and extremes.

use super::promotion::{args, require_float};
use crate::backend::Combine;
use crate::base::{DType, Result};
use crate::pointwise::{Op, formula};
use crate::tensor::Tensor;

impl Tensor {
    /// Nothing is recorded.
    fn scan(&self, combine: Combine, dim: isize) -> Result<Self> {
        let (dim, out) = (self.wrap_dim(dim)?, self.array().new_empty(self.shape())?);
        if self.numel() <= 1 {
            out.assign(self.array())?;
        } else {
            out.backend()?.scan(combine, self.array(), dim, &out)?;
        }
        Ok(out.into())
    }

    /// The running sum along one dimension.
    pub fn cumsum(&self, dim: isize) -> Result<Self> {
        let out = self.to_dtype(self.total_dtype())?.scan(Combine::Sum, dim)?;
        out.record_linear("cumsum", self, move |grad, _| grad.sum_from_the_end(dim))
    }

    /// [`Tensor::cumsum`] that leaves out each element itself if `exclusive`, and starts from the end if `reverse`.
    pub fn cumsum_with(&self, dim: isize, exclusive: bool, reverse: bool) -> Result<Self> {
        // Shifting, unlike subtracting the element afterwards, is exact and keeps an infinity out of its own sum.
        let terms = match (exclusive, self.rank()) {
            (false, _) => self,
            (true, 0) => &self.unsqueeze(0)?.shifted(dim, 1, 0.0)?.reshape_to(&[])?,
            (true, _) if self.numel() == 0 => self,
            (true, _) => &self.shifted(dim, if reverse { -1 } else { 1 }, 0.0)?,
        };
        if reverse { terms.sum_from_the_end(dim) } else { terms.cumsum(dim) }
    }

    fn sum_from_the_end(&self, dim: isize) -> Result<Self> {
        self.flip(&[dim])?.cumsum(dim)?.flip(&[dim])
    }

    /// The running product along one dimension.
    pub fn cumprod(&self, dim: isize) -> Result<Self> {
        let out = self.to_dtype(self.total_dtype())?.scan(Combine::Product, dim)?;
        out.record("cumprod", [self], [self, &out], move |step| {
            let (input, grad) = (step.get(0), step.grad());
            if input.numel() <= 1 {
                return Ok([grad.clone()]);
            }
            if input.all(&[], false)?.is_nonzero()? {
                return Ok([grad.mul(step.get(1))?.sum_from_the_end(dim)?.div(input)?]);
            }
            Ok([input.product_before(dim)?.mul(&grad.carry_back(&input.shifted(dim, -1, 0.0)?, dim)?)?])
        })
    }

    /// The elements moved `by` places toward the end of a dimension, with `fill` coming in.
    fn shifted(&self, dim: isize, by: isize, fill: f64) -> Result<Self> {
        let mut amounts = vec![0; 2 * (self.rank() - 1 - self.wrap_dim(dim)?)];
        amounts.extend([by, -by]);
        self.constant_pad(&amounts, fill.into())
    }

    /// The product of the elements before each one.
    pub(super) fn product_before(&self, dim: isize) -> Result<Self> {
        self.shifted(dim, 1, 1.0)?.cumprod(dim)
    }

    /// Solves `s[i] = self[i] + factor[i] * s[i + 1]` by doubling the reach of each element.
    fn carry_back(&self, factor: &Self, dim: isize) -> Result<Self> {
        let (mut sum, mut factor, len) = (self.clone(), factor.clone(), self.shape()[self.wrap_dim(dim)?] as isize);
        for reach in (0..).map(|power| 1 << power).take_while(|&reach| reach < len) {
            sum = Op::MulAdd.apply(args![&factor, &sum.shifted(dim, -reach, 0.0)?, &sum])?;
            factor = factor.mul(&factor.shifted(dim, -reach, 0.0)?)?;
        }
        Ok(sum)
    }

    /// The running `log(sum(exp(x)))` along one dimension.
    pub fn logcumsumexp(&self, dim: isize) -> Result<Self> {
        require_float("logcumsumexp", self)?;
        let out = self.scan(Combine::LogAddExp, dim)?;
        out.record("logcumsumexp", [self], [self, &out], move |step| {
            let (input, total, grad) = (step.get(0), step.get(1), step.grad());
            if input.numel() <= 1 {
                return Ok([grad.clone()]);
            }
            let share = formula!("logcumsumexp", |part, total| (part - total).exp());
            let factor = share.apply(args![total, &total.shifted(dim, -1, f64::INFINITY)?])?;
            Ok([share.apply(args![input, total])?.mul(&grad.carry_back(&factor, dim)?)?])
        })
    }

    /// The running `Max` or `Min` along one dimension, and the last index at which it stands.
    pub fn running_extreme(&self, combine: Combine, dim: isize) -> Result<(Self, Self)> {
        let (input, along) = (self.detach(), self.wrap_dim(dim)?);
        let mut indices = Self::empty(self.shape(), DType::I64, self.device())?;
        if self.numel() <= 1 {
            indices.array().fill(0)?;
        } else if !self.device().backend()?.arg_scan(combine, self.array(), along, indices.array())? {
            let (wins, best) = (super::reduction::wins_formula(), input.scan(combine, dim)?);
            let wins = wins.apply_as(args![&input, &best], self.dtype(), DType::Bool)?;
            indices =
                wins.choose(&Self::indices_along(self.shape(), along, self.device())?, 0)?.scan(Combine::Max, dim)?;
        }
        Ok((self.gather(dim, &indices)?, indices))
    }
}
