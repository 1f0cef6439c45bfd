//! Reading and writing by a tensor of indices along one dimension.

use super::promotion::{Arg, same_device, same_kind};
use crate::autograd::{Step, tracks};
use crate::backend::{Array, Combine, Scatter};
use crate::base::{DType, Dims, Error, ErrorKind, Layout, Result, Shape, ensure};
use crate::tensor::Tensor;

/// The array as at least a line, cut down to `shape` in every dimension but `except`.
fn cropped(array: &Array, shape: &[usize], except: Option<usize>) -> Array {
    let mut layout = if array.layout.rank() == 0 { array.layout.with_unit_dim(0) } else { array.layout.clone() };
    shape.iter().enumerate().filter(|&(dim, _)| Some(dim) != except).for_each(|(dim, &size)| layout.shape[dim] = size);
    array.with_layout(layout)
}

/// Whether `index` reaches no further than `tensor` in any dimension but `except`.
fn lies_within(index: &Tensor, tensor: &Tensor, except: Option<usize>) -> bool {
    let size = |tensor: &Tensor, dim: usize| tensor.shape().get(dim).copied().unwrap_or(1);
    index.rank().max(1) == tensor.rank().max(1)
        && (0..index.rank().max(1)).all(|dim| Some(dim) == except || size(index, dim) <= size(tensor, dim))
}

fn as_index(name: &str, index: &Tensor) -> Result<Tensor> {
    let dtype = index.dtype();
    ensure!(
        matches!(dtype, DType::I64 | DType::I32) || index.numel() == 0,
        Runtime,
        "{name}: expected dtype int32 or int64 for index, not {dtype}"
    );
    index.to_dtype(DType::I64)
}

/// `gather` and `scatter` report a bad index as PyTorch's do.
pub(super) fn as_runtime_error(error: Error) -> Error {
    if error.kind() == ErrorKind::Index { Error::new(ErrorKind::Runtime, error.into_cause()) } else { error }
}

/// The gradients of a scatter that overwrites or sums, for its destination and its source. It has saved its index.
fn scatter_grads(step: &Step, combine: Option<Combine>, dim: usize) -> Result<[Option<Tensor>; 2]> {
    let (grad, index) = (step.grad(), step.get(0));
    let old = || match combine {
        Some(_) => Ok(grad.clone()),
        None => grad.scattered(None, dim, index, &grad.zeros_as(index.shape())?),
    };
    let new = || match index.numel() {
        0 => grad.new_full(step.shape(1), 0),
        _ => grad.gather_checked(dim, index)?.reshape_to(step.shape(1)),
    };
    Ok([step.when(0, old)?, step.when(1, new)?])
}

impl Tensor {
    /// `out[i][j] = self[index[i][j]][j]` for dimension 0, and likewise for the others.
    pub fn gather(&self, dim: isize, index: &Self) -> Result<Self> {
        let dim = self.wrap_dim(dim)?;
        let (ours, theirs) = (Shape(self.shape()), Shape(index.shape()));
        let fits = index.numel() == 0 || lies_within(index, self, Some(dim));
        ensure!(fits, Runtime, "gather: an index of shape {theirs} does not fit in {ours} apart from dimension {dim}");
        self.gather_checked(dim, &as_index("gather", index)?).map_err(as_runtime_error)
    }

    pub(super) fn gather_checked(&self, dim: usize, index: &Self) -> Result<Self> {
        same_device("gather", [self, index])?;
        let out = self.array().new_empty(index.shape())?;
        if out.numel() > 0 {
            ensure!(self.numel() > 0, Index, "every index is out of bounds for dimension {dim} with size 0");
            let [index, out] = [index.array(), &out].map(|array| cropped(array, &[], None));
            out.backend()?.gather(&cropped(self.array(), index.shape(), Some(dim)), dim, &index, &out)?;
        }
        Self::from(out).record("gather", [self], [index], move |step| {
            Ok([step.grad().zeros_as(step.shape(0))?.scattered(Some(Combine::Sum), dim, step.get(0), step.grad())?])
        })
    }

    /// Writes `self[index[i][j]][j] = source[i][j]` for dimension 0, and likewise for the others.
    ///
    /// With `combine` each value is merged with what is there. Without it the last of several writes wins. Only
    /// overwriting and `Sum` have a gradient.
    pub fn scatter_<'a>(
        &self,
        dim: isize,
        index: &Self,
        source: impl Into<Arg<'a>>,
        combine: Option<Combine>,
    ) -> Result<()> {
        let (dim, index, source) = self.scatter_operands(dim, index, source.into())?;
        self.check_differentiable(combine, &source)?;
        self.scatter_checked(combine, dim, &index, &source).map_err(as_runtime_error)
    }

    /// [`Tensor::scatter_`] on a copy.
    pub fn scatter<'a>(
        &self,
        dim: isize,
        index: &Self,
        source: impl Into<Arg<'a>>,
        combine: Option<Combine>,
    ) -> Result<Self> {
        let (dim, index, source) = self.scatter_operands(dim, index, source.into())?;
        self.check_differentiable(combine, &source)?;
        self.scattered(combine, dim, &index, &source).map_err(as_runtime_error)
    }

    fn check_differentiable(&self, combine: Option<Combine>, source: &Self) -> Result<()> {
        ensure!(
            matches!(combine, None | Some(Combine::Sum)) || !tracks([self, source]),
            NotImplemented,
            "scatter: this reduction has no gradient: use scatter_reduce"
        );
        Ok(())
    }

    /// The dimension, the `int64` index, and as much of the source as that covers.
    pub(super) fn scatter_operands(&self, dim: isize, index: &Self, source: Arg) -> Result<(usize, Self, Self)> {
        let dim = self.wrap_dim(dim)?;
        let source = match source {
            Arg::Tensor(source) => source.clone(),
            Arg::Scalar(value) => self.new_full(&[], value)?.broadcast_to(index.shape())?,
        };
        let fits = index.numel() == 0 || (lies_within(index, self, Some(dim)) && lies_within(index, &source, None));
        let (ours, theirs, values) = (Shape(self.shape()), Shape(index.shape()), Shape(source.shape()));
        ensure!(
            fits,
            Runtime,
            "scatter: an index of shape {theirs} must fit in src {values}, and in {ours} apart from dimension {dim}"
        );
        let source = match index.numel() > 0 && source.rank() == index.rank() && source.shape() != index.shape() {
            true => {
                source.partial_view("slice", |layout| Layout::new(index.shape(), &layout.strides, layout.offset))?
            }
            false => source,
        };
        Ok((dim, as_index("scatter", index)?, source))
    }

    pub(super) fn scatter_checked(
        &self,
        combine: Option<Combine>,
        dim: usize,
        index: &Self,
        source: &Self,
    ) -> Result<()> {
        self.check_writable([source])?;
        self.check_distinct_elements()?;
        self.scatter_into(self.array(), combine, dim, index, source)?;
        self.record_write("scatter", [self, source], [index], move |step| scatter_grads(step, combine, dim))
    }

    /// [`Tensor::scatter_checked`] on a copy.
    pub(super) fn scattered(&self, combine: Option<Combine>, dim: usize, index: &Self, source: &Self) -> Result<Self> {
        let out = Array::empty_with(self.layout().compacted(), self.dtype(), self.device())?;
        self.scatter_into(&out, combine, dim, index, source)?;
        Self::from(out).record("scatter", [self, source], [index], move |step| scatter_grads(step, combine, dim))
    }

    /// Scatters onto this tensor's values in `out`, which is its own array or a new one.
    fn scatter_into(
        &self,
        out: &Array,
        combine: Option<Combine>,
        dim: usize,
        index: &Self,
        source: &Self,
    ) -> Result<()> {
        same_kind("scatter", [self, source])?;
        same_device("scatter", [self, index])?;
        let shares_out = |array: &Array| std::sync::Arc::ptr_eq(&array.buffer, &out.buffer);
        let start = Some(self.array()).filter(|start| !shares_out(start));
        let begin = || start.map_or(Ok(()), |start| out.assign(start));
        if index.numel() == 0 {
            return begin();
        }
        ensure!(self.numel() > 0, Index, "every index is out of bounds for dimension {dim} with size 0");
        let apart = |array: &Array| match shares_out(array) || array.may_overlap(out) {
            true => array.copy_as(array.dtype),
            false => Ok(array.clone()),
        };
        let index = &cropped(&apart(index.array())?, &[], None);
        let source = &cropped(&apart(source.array())?, index.shape(), None);
        let (reached, backend) = (cropped(out, index.shape(), Some(dim)), out.backend()?);
        if let Some(start) = start.filter(|start| start.shape() == reached.shape())
            && backend.scatter_onto(start, Scatter { combine, source, dim, index }, out)?
        {
            return Ok(());
        }
        begin()?;
        backend.scatter(combine, source, dim, index, &reached)
    }

    /// A line of indices spread over this tensor's other dimensions.
    pub(super) fn spread_index(&self, name: &str, dim: usize, index: &Self) -> Result<Self> {
        ensure!(
            index.rank() <= 1,
            Index,
            "{name}: the index is supposed to be a vector, not of shape {}",
            Shape(index.shape())
        );
        let index = as_index(name, index)?;
        if self.rank() == 0 {
            ensure!(index.numel() == 1, Runtime, "{name}: a scalar takes exactly one index, not {}", index.numel());
            return index.reshape_to(&[]);
        }
        let mut layout = Layout {
            offset: index.layout().offset,
            shape: Dims::from_slice(self.shape()),
            strides: Dims::from_elem(0, self.rank()),
        };
        (layout.shape[dim], layout.strides[dim]) = index.layout().dims().next().unwrap_or((1, 0));
        layout.check_size()?;
        Ok(index.alias(layout))
    }

    /// The slices along one dimension that a line of indices names.
    pub fn index_select(&self, dim: isize, index: &Self) -> Result<Self> {
        let dim = self.wrap_dim(dim)?;
        self.gather_checked(dim, &self.spread_index("index_select", dim, index)?)
    }

    /// Adds each slice of `source` along one dimension to the slice that a line of indices names.
    pub fn index_add_(&self, dim: isize, index: &Self, source: &Self) -> Result<()> {
        let dim = self.wrap_dim(dim)?;
        self.scatter_checked(Some(Combine::Sum), dim, &self.index_of_slices(dim, index, source)?, source)
    }

    /// [`Tensor::index_add_`] on a copy.
    pub fn index_add(&self, dim: isize, index: &Self, source: &Self) -> Result<Self> {
        let dim = self.wrap_dim(dim)?;
        self.scattered(Some(Combine::Sum), dim, &self.index_of_slices(dim, index, source)?, source)
    }

    fn index_of_slices(&self, dim: usize, index: &Self, source: &Self) -> Result<Self> {
        let spread = self.spread_index("index_add", dim, index)?;
        let (found, expected) = (Shape(source.shape()), Shape(spread.shape()));
        ensure!(
            source.shape() == spread.shape(),
            Runtime,
            "index_add: the source has shape {found}, but the index calls for {expected}"
        );
        Ok(spread)
    }

    /// The rows of this table that `ids` name. The row `padding` gets no gradient.
    pub fn embedding(&self, ids: &Self, padding: Option<i64>) -> Result<Self> {
        ensure!(self.rank() == 2, Runtime, "embedding: 'weight' must be 2-D, not of shape {}", Shape(self.shape()));
        let (line, width) = (as_index("embedding", ids)?.reshape_to(&[ids.numel()])?, self.shape()[1]);
        let rows = self.detach().index_select(0, &line)?;
        let out = Self::from(rows.array().reshape(&[ids.shape(), &[width]].concat())?);
        out.record("embedding", [self], [&line], move |step| {
            let (line, grad) = (step.get(0), step.grad());
            let total = grad.zeros_as(step.shape(0))?.index_add(0, line, &grad.reshape_to(&[line.numel(), width])?)?;
            if let Some(padding) = padding {
                total.select(0, padding as isize)?.fill_(0)?;
            }
            Ok([total])
        })
    }
}
