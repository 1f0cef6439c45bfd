//! Sorting and selection by size. The values are gathered by their indices, which gives them their gradient.

use super::promotion::args;
use crate::autograd::tracks;
use crate::backend::{Array, Combine, Rank};
use crate::base::{DType, Dims, Result, Shape, ensure};
use crate::pointwise::formula;
use crate::tensor::Tensor;

impl Tensor {
    /// Runs `kernel` on this tensor, a scalar as a line of one, with an `int64` output of length `len` along `dim`.
    fn find_indices(&self, dim: usize, len: usize, kernel: impl FnOnce(&Array, &Array) -> Result<()>) -> Result<Self> {
        if self.rank() == 0 {
            return Self::zeros(&[], DType::I64, self.device());
        }
        let mut shape = Dims::from_slice(self.shape());
        shape[dim] = len;
        let out = Array::empty(&shape, DType::I64, self.device())?;
        if out.numel() > 0 {
            kernel(self.array(), &out)?;
        }
        Ok(out.into())
    }

    fn size_along(&self, dim: usize) -> usize {
        self.shape().get(dim).copied().unwrap_or(1)
    }

    fn place_of_extreme(&self, combine: Combine, dim: isize) -> Result<Self> {
        let dim = self.wrap_dim(dim)?;
        ensure!(self.size_along(dim) > 0, Index, "expected reduction dim {dim} to have non-zero size");
        self.find_indices(dim, 1, |input, out| input.backend()?.arg_reduce(combine, input, dim, out))
    }

    fn without_unless(self, dim: isize, keepdim: bool) -> Result<Self> {
        if keepdim { Ok(self) } else { self.squeeze(Some(&[dim])) }
    }

    /// The index of the first `Max` or `Min` along one dimension, or among all elements.
    pub fn arg_extreme(&self, combine: Combine, dim: Option<isize>, keepdim: bool) -> Result<Self> {
        ensure!(
            self.dtype() != DType::Bool,
            Runtime,
            "argmax and argmin do not support bool: convert the input to an integer dtype"
        );
        match dim {
            Some(dim) => self.place_of_extreme(combine, dim)?.without_unless(dim, keepdim),
            None => {
                let shape = Dims::from_elem(1, if keepdim { self.rank() } else { 0 });
                self.reshape_to(&[self.numel()])?.place_of_extreme(combine, 0)?.reshape_to(&shape)
            }
        }
    }

    /// The values that one index for each line picks, and those indices.
    fn picked(&self, indices: Self, dim: isize, keepdim: bool) -> Result<(Self, Self)> {
        Ok((self.gather(dim, &indices)?.without_unless(dim, keepdim)?, indices.without_unless(dim, keepdim)?))
    }

    /// The first `Max` or `Min` along one dimension, and its index.
    pub fn extreme_along(&self, combine: Combine, dim: isize, keepdim: bool) -> Result<(Self, Self)> {
        self.picked(self.place_of_extreme(combine, dim)?, dim, keepdim)
    }

    fn first_in_order(&self, dim: usize, count: usize, descending: bool) -> Result<Self> {
        self.find_indices(dim, count, |input, out| input.backend()?.argsort(input, dim, descending, out))
    }

    /// The indices that sort one dimension. Equal elements keep their order, and NaN is the greatest.
    pub fn argsort(&self, dim: isize, descending: bool) -> Result<Self> {
        let dim = self.wrap_dim(dim)?;
        self.first_in_order(dim, self.size_along(dim), descending)
    }

    /// The sorted values, and [`Tensor::argsort`].
    pub fn sort(&self, dim: isize, descending: bool) -> Result<(Self, Self)> {
        let indices = self.argsort(dim, descending)?;
        Ok((self.gather(dim, &indices)?, indices))
    }

    /// The `count` largest or smallest values along one dimension, in order, and their indices.
    pub fn topk(&self, count: usize, dim: isize, largest: bool) -> Result<(Self, Self)> {
        let size = self.size_along(self.wrap_dim(dim)?);
        ensure!(count <= size, Runtime, "topk: selected index k out of range: {count} is more than the size {size}");
        let indices = self.first_in_order(self.wrap_dim(dim)?, count, largest)?;
        Ok((self.gather(dim, &indices)?, indices))
    }

    /// The value of one rank along a dimension, and its index.
    pub fn of_rank(&self, rank: Rank, dim: isize, keepdim: bool) -> Result<(Self, Self)> {
        let along = self.wrap_dim(dim)?;
        let size = self.size_along(along);
        ensure!(size > 0, Index, "dimension {along} of shape {} has no elements to choose from", Shape(self.shape()));
        if let Rank::Nth(place) = rank {
            ensure!(place < size, Runtime, "kthvalue: k must be from 1 to {size}, found {}", place as u128 + 1);
        }
        let indices = self.find_indices(along, 1, |input, out| {
            if input.backend()?.arg_rank(rank, input, along, out)? {
                return Ok(());
            }
            let order = self.argsort(dim, false)?;
            let numbers = || self.eq(self)?.sum(&[dim], true);
            let place = formula!("median", |numbers, needed| numbers.lt(needed).choose(numbers, (numbers - 1.0) / 2.0));
            let median = |needed: usize| place.apply_as(args![&numbers()?, needed as i64], DType::I64, DType::I64);
            let found = match rank {
                Rank::Nth(place) => order.narrow(dim, place as isize, 1)?,
                Rank::Median => order.gather(dim, &median(size)?)?,
                Rank::MedianOfNumbers => order.gather(dim, &median(1)?)?,
            };
            out.assign(found.array())
        })?;
        self.picked(indices, dim, keepdim)
    }

    /// The value of one rank among all elements. Those that equal it share its gradient.
    pub fn of_rank_among_all(&self, rank: Rank) -> Result<Self> {
        if self.numel() == 0 && !matches!(rank, Rank::Nth(_)) {
            let nothing = if self.dtype().is_float() { f64::NAN.into() } else { self.dtype().limits()[0] };
            return self.sum(&[], false)?.to_dtype(self.dtype())?.add(nothing);
        }
        let (value, _) = self.detach().reshape_to(&[self.numel()])?.of_rank(rank, 0, false)?;
        if !tracks([self]) {
            return Ok(value);
        }
        let only =
            formula!("median", |x, value| (x.eq(value) + x.isnan() * value.isnan()).choose(x, f64::NEG_INFINITY));
        only.apply(args![self, &value])?.amax(&[], false)
    }
}
