//! Scatters that reduce the values which land on the same place.

use super::gather::as_runtime_error;
use super::promotion::{args, same_kind};
use crate::autograd::tracks;
use crate::backend::Combine;
use crate::base::{DType, Result};
use crate::pointwise::formula;
use crate::tensor::Tensor;

/// What becomes of the values that are sent to one place. The mean of integers is rounded down.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Merge {
    Sum,
    Product,
    Mean,
    Max,
    Min,
}

impl Tensor {
    /// [`Tensor::scatter`] with a gradient for every reduction.
    ///
    /// Without `include_self`, this tensor's values stay only where nothing is sent.
    pub fn scatter_reduce(
        &self,
        dim: isize,
        index: &Self,
        source: &Self,
        merge: Merge,
        include_self: bool,
    ) -> Result<Self> {
        same_kind("scatter_reduce", [self, source])?;
        if index.numel() == 0 {
            return self.wrap_dim(dim).and_then(|_| self.copy());
        }
        let line = |tensor: &Self| if tensor.rank() == 0 { tensor.unsqueeze(0) } else { Ok(tensor.clone()) };
        let [start, source] = [self, source].map(|tensor| line(tensor)?.to_dtype(self.dtype().widened()));
        let (start, source) = (start?, source?);
        let (dim, index, source) = start.scatter_operands(dim, &line(index)?, (&source).into())?;
        let merged =
            Sent { dim, index: &index }.merge(start, &source, merge, include_self).map_err(as_runtime_error)?;
        let out = merged.to_dtype(self.dtype())?;
        if self.rank() == 0 { out.reshape_to(&[]) } else { Ok(out) }
    }
}

/// Where values are sent.
#[derive(Clone, Copy)]
struct Sent<'a> {
    dim: usize,
    index: &'a Tensor,
}

impl Sent<'_> {
    fn sum(self, start: &Tensor, source: &Tensor) -> Result<Tensor> {
        start.scattered(Some(Combine::Sum), self.dim, self.index, source)
    }

    /// What is at the place of each value.
    fn fetch(self, from: &Tensor) -> Result<Tensor> {
        from.gather_checked(self.dim, self.index)
    }

    fn merge(self, mut start: Tensor, source: &Tensor, merge: Merge, include_self: bool) -> Result<Tensor> {
        if !include_self {
            let neutral = match merge {
                Merge::Sum | Merge::Mean => 0.into(),
                Merge::Product => 1.into(),
                Merge::Max => start.dtype().limits()[0],
                Merge::Min => start.dtype().limits()[1],
            };
            let neutral = start.new_full(&[], neutral)?.broadcast_to(source.shape())?;
            start = start.scattered(None, self.dim, self.index, &neutral)?;
        }
        match merge {
            Merge::Sum => self.sum(&start, source),
            Merge::Mean => {
                let counts = |count: bool, like: &Tensor| self.index.new_full(&[], count)?.broadcast_to(like.shape());
                let count = self.sum(&counts(include_self, &start)?, &counts(true, source)?)?.maximum(1)?;
                let total = self.sum(&start, source)?;
                if total.dtype().is_float() { total.div(&count) } else { total.floor_divide(&count) }
            }
            Merge::Product if tracks([&start, source]) => self.product_with_zeros(&start, source),
            Merge::Product => self.combine(Combine::Product, &start, source),
            Merge::Max => self.combine(Combine::Max, &start, source),
            Merge::Min => self.combine(Combine::Min, &start, source),
        }
    }

    /// A product, whose gradient holds only if no factor is zero, or an extreme, whose ties share the gradient.
    fn combine(self, combine: Combine, start: &Tensor, source: &Tensor) -> Result<Tensor> {
        let dim = self.dim;
        let out = start.detach().scattered(Some(combine), dim, self.index, &source.detach())?;
        out.record("scatter_reduce", [start, source], [start, source, self.index, &out], move |step| {
            let (start, source, sent, out) = (step.get(0), step.get(1), Sent { dim, index: step.get(2) }, step.get(3));
            if combine == Combine::Product {
                let shared = step.grad().mul(out)?;
                return Ok([shared.div(start)?, sent.fetch(&shared)?.div(source)?]);
            }
            let start_wins = start.eq(out)?.to_dtype(out.dtype())?;
            let source_wins = source.eq(&sent.fetch(&out.detach())?)?.to_dtype(out.dtype())?;
            let shared = step.grad().div(&sent.sum(&start_wins, &source_wins)?)?;
            Ok([shared.mul(&start_wins)?, sent.fetch(&shared)?.mul(&source_wins)?])
        })
    }

    /// The product of the other factors, times a polynomial in the zeros that is exact up to second derivatives.
    fn product_with_zeros(self, start: &Tensor, source: &Tensor) -> Result<Tensor> {
        let both = |formula: &crate::Formula| Ok((formula.apply(args![start])?, formula.apply(args![source])?));
        let sum_of = |formula| both(formula).and_then(|(start, source)| self.sum(&start, &source));
        let others = both(formula!("prod", |x| x.eq(0.0).choose(1.0, x)))?;
        let others = self.combine(Combine::Product, &others.0, &others.1)?;
        let count = self.sum(&start.eq(0)?.to_dtype(DType::I64)?, &source.eq(0)?.to_dtype(DType::I64)?)?;
        let total = sum_of(formula!("prod", |x| x.eq(0.0).choose(x, 0.0)))?;
        let squares = sum_of(formula!("prod", |x| x.eq(0.0).choose(x, 0.0).square()))?;
        let zeros = formula!("prod", |count, total, squares| {
            let several = count.eq(2.0) * (total.square() - squares) * 0.5;
            count.eq(0.0).choose(1.0, count.eq(1.0).choose(total, several))
        });
        others.mul(&zeros.apply(args![&count, &total, &squares])?)
    }
}
