//! Looking values up among sorted ones, and counting them.

use super::promotion::{Arg, args, result_type, same_device};
use crate::backend::Array;
use crate::base::{Category, DType, Result, Shape, ensure};
use crate::pointwise::Op;
use crate::tensor::Tensor;

impl Tensor {
    /// Where each value would go in the ascending last dimension: before its equals, or after them if `right`.
    ///
    /// A vector serves values of any shape. Otherwise they have the same leading dimensions, and each row its own.
    pub fn search_sorted<'a>(&self, values: impl Into<Arg<'a>>, right: bool) -> Result<Self> {
        let values = values.into();
        let dtype = result_type(&[self.into(), values]);
        let values = match values {
            Arg::Tensor(values) => values.clone(),
            Arg::Scalar(value) => Self::full(&[], value, dtype, self.device())?,
        };
        let (ours, theirs) = (Shape(self.shape()), Shape(values.shape()));
        ensure!(self.rank() > 0, Runtime, "searchsorted: the sorted sequence needs a dimension, but is a scalar");
        let (leading, len) = (&self.shape()[..self.rank() - 1], self.shape()[self.rank() - 1]);
        ensure!(
            leading.is_empty() || (values.rank() == self.rank() && values.shape().starts_with(leading)),
            Runtime,
            "searchsorted: the shapes {ours} and {theirs} may differ only in their last dimension, unless the sequence is a vector"
        );
        // As in elementwise operations, a scalar may come from the CPU.
        let values = if values.rank() == 0 { values.to_device(self.device())? } else { values };
        same_device("searchsorted", [self, &values])?;
        if len == 0 || values.numel() == 0 {
            return Self::zeros(values.shape(), DType::I64, self.device());
        }
        let rows = leading.iter().product();
        let as_rows = |tensor: &Self| tensor.array().cast(dtype)?.reshape(&[rows, tensor.numel() / rows]);
        let (sorted, wanted) = (as_rows(self)?, as_rows(&values)?);
        let out = Array::empty(values.shape(), DType::I64, self.device())?;
        if out.backend()?.search_sorted(&sorted, &wanted, right, &out)? {
            return Ok(out.into());
        }
        // All the searches bisect in step: each answer lies between `places - span` and `places`.
        let (sorted, wanted, mut span) = (Self::from(sorted), Self::from(wanted), len);
        out.fill(len as i64)?;
        let mut places = Self::from(out.reshape(wanted.shape())?);
        while span > 0 {
            let probes = places.sub(span.div_ceil(2) as i64)?;
            let is_beyond = if right { Op::Gt } else { Op::Ge }.apply(args![&sorted.gather(1, &probes)?, &wanted])?;
            (places, span) = (is_beyond.choose(&probes, &places)?, span / 2);
        }
        Ok(places.array().reshape(values.shape())?.into())
    }

    /// How often each non-negative integer occurs in this vector, or the sum of its weights, in at least `bins` bins.
    pub fn bincount(&self, weights: Option<&Self>, bins: usize) -> Result<Self> {
        let (shape, dtype) = (Shape(self.shape()), self.dtype());
        let fits = self.rank() == 1 && dtype.category() == Category::Int;
        ensure!(fits, Runtime, "bincount: needs a vector of integers, found {dtype} of shape {shape}");
        if let Some(found) = weights.map(Self::shape) {
            ensure!(
                found == self.shape(),
                Runtime,
                "bincount: weights must have shape {shape}, found {}",
                Shape(found)
            );
        }
        if self.numel() == 0 {
            return Self::zeros(&[bins], DType::I64, self.device());
        }
        let values = self.to_dtype(DType::I64)?.contiguous()?;
        let (least, most) = (values.amin(&[], false)?, values.amax(&[], false)?);
        let (least, most): (i64, i64) = (least.item()?.to(), most.item()?.to());
        ensure!(least >= 0, Runtime, "bincount: the values cannot be negative, found {least}");
        let bins = bins.max(most as usize + 1);
        let weights = match weights {
            Some(weights) if weights.dtype() == DType::F32 => weights.clone(),
            Some(weights) => weights.to_dtype(DType::F64)?,
            None => {
                let out = values.array().new_empty(&[bins])?;
                if out.backend()?.bincount(values.array(), &out)? {
                    return Ok(out.into());
                }
                values.new_full(&[], 1)?.broadcast_to(self.shape())?
            }
        };
        weights.zeros_as(&[bins])?.index_add(0, &values, &weights)
    }
}
